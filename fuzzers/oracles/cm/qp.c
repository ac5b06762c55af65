/* What the CM must do to an id's QP: its attributes in each state, and its multicast groups. */
#include "oracles/cm/cm.h"

#include <inttypes.h>

RF_CHECK(qp_call_missing, "cm-qp-call-missing")
RF_CHECK(wrong_qp_attribute, "cm-wrong-qp-attribute")

struct move {
    int error; /* if the id cannot tell yet */
    unsigned mask;
    struct roce_qp_attr attr;
};

/* A peer may always write, and may use the operations that need responder resources if it has any.
 */
static uint32_t access_with(uint8_t responder_resources)
{
    const uint32_t with_response = ROCE_ACCESS_REMOTE_READ | ROCE_ACCESS_REMOTE_ATOMIC |
                                   ROCE_ACCESS_FLUSH_GLOBAL | ROCE_ACCESS_FLUSH_PERSISTENT;

    return ROCE_ACCESS_REMOTE_WRITE | (responder_resources ? with_response : 0);
}

static void connect_qp(struct move *move, const struct cm_id *id,
                       const struct roce_cm_param *depths)
{
    const struct cm_connection *connection = id->connection;
    struct roce_qp_attr *attr = &move->attr;

    if (!connection || !connection->introduced || connection->progress >= CM_TIMEWAIT) {
        move->error = -EINVAL;
    } else if (attr->qp_state == ROCE_QPS_RTR) {
        move->mask |= ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN | ROCE_QP_RQ_PSN |
                      ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER;
        attr->ah_attr = connection->route.to;
        attr->path_mtu = connection->mtu;
        attr->dest_qp_num = connection->remote_qp_num;
        attr->max_dest_rd_atomic = depths->responder_resources;
    } else {
        move->mask |= ROCE_QP_SQ_PSN | ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT | ROCE_QP_RNR_RETRY |
                      ROCE_QP_MAX_QP_RD_ATOMIC;
        attr->sq_psn = connection->remote_psn;
        attr->timeout = id->has_ack_timeout ? id->options[ROCE_CM_OPTION_ACK_TIMEOUT]
                                            : connection->life_time + 1;
        attr->retry_cnt = connection->retry_count;
        attr->rnr_retry = connection->rnr_retry_count;
        attr->max_rd_atomic = depths->initiator_depth;
    }
}

static struct move move_to(const struct cm_id *id, enum roce_qp_state state,
                           const struct roce_cm_param *depths)
{
    struct move move = {.mask = ROCE_QP_STATE, .attr.qp_state = state};

    if (id->state == ROCE_CM_ID_DEVICE_REMOVAL) {
        move.error = -ENODEV;
    } else if (!id->device || state < ROCE_QPS_INIT || state > ROCE_QPS_RTS) {
        move.error = -EINVAL;
    } else if (state == ROCE_QPS_INIT) {
        move.mask |= ROCE_QP_PORT | ROCE_QP_PKEY_INDEX |
                     (id->datagram ? ROCE_QP_QKEY : ROCE_QP_ACCESS_FLAGS);
        move.attr.port_num = 1;
        move.attr.qkey = ROCE_CM_UDP_QKEY;
        if (id->connection) {
            move.attr.pkey_index = id->connection->route.pkey_index;
            move.attr.qp_access_flags = access_with(depths->responder_resources);
        }
    } else if (!id->datagram) {
        connect_qp(&move, id, depths);
    } else if (state == ROCE_QPS_RTS) {
        move.mask |= ROCE_QP_SQ_PSN;
    }
    return move;
}

static void expect_value(const struct cm_node *node, const struct cm_id *id, const char *name,
                         uint64_t actual, uint64_t expected)
{
    if (actual != expected)
        rf_check_wrong_qp_attribute(node->run,
                                    "id %u gives `%s` %#" PRIx64 ", not %#" PRIx64 ", after %s",
                                    id->handle, name, actual, expected, rf_cm_cause_text(node));
}

#define EXPECT_FIELD(bit, field)                                                                   \
    if (mask & (bit))                                                                              \
    expect_value(node, id, #field, attr->field, move->attr.field)

static void compare(const struct cm_node *node, const struct cm_id *id, const struct move *move,
                    const struct roce_qp_attr *attr, unsigned mask)
{
    EXPECT_FIELD(ROCE_QP_STATE, qp_state);
    expect_value(node, id, "mask", mask, move->mask);
    EXPECT_FIELD(ROCE_QP_PORT, port_num);
    EXPECT_FIELD(ROCE_QP_PKEY_INDEX, pkey_index);
    EXPECT_FIELD(ROCE_QP_QKEY, qkey);
    EXPECT_FIELD(ROCE_QP_ACCESS_FLAGS, qp_access_flags);
    EXPECT_FIELD(ROCE_QP_AV, ah_attr.flow_label);
    EXPECT_FIELD(ROCE_QP_AV, ah_attr.sgid_index);
    EXPECT_FIELD(ROCE_QP_AV, ah_attr.hop_limit);
    EXPECT_FIELD(ROCE_QP_AV, ah_attr.traffic_class);
    EXPECT_FIELD(ROCE_QP_PATH_MTU, path_mtu);
    EXPECT_FIELD(ROCE_QP_DEST_QPN, dest_qp_num);
    EXPECT_FIELD(ROCE_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    EXPECT_FIELD(ROCE_QP_MIN_RNR_TIMER, min_rnr_timer);
    EXPECT_FIELD(ROCE_QP_SQ_PSN, sq_psn);
    EXPECT_FIELD(ROCE_QP_TIMEOUT, timeout);
    EXPECT_FIELD(ROCE_QP_RETRY_CNT, retry_cnt);
    EXPECT_FIELD(ROCE_QP_RNR_RETRY, rnr_retry);
    EXPECT_FIELD(ROCE_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    if (mask & ROCE_QP_AV)
        expect_value(node, id, "the right dgid",
                     rf_cm_same_ip(&attr->ah_attr.dgid, &move->attr.ah_attr.dgid), true);
    if (mask & ROCE_QP_RQ_PSN)
        expect_value(node, id, "rq_psn", attr->rq_psn,
                     cm_choose(&id->connection->psn, rf_psn(attr->rq_psn)));
}

void rf_cm_check_qp_attr(const struct cm_node *node, struct cm_id *id, enum roce_qp_state state)
{
    struct roce_cm_param depths = {0};
    struct roce_qp_attr attr;
    unsigned mask;
    int error = roce_cm_init_qp_attr(id->real, state, &attr, &mask);

    if (id->connection) {
        depths.responder_resources = id->connection->responder_resources;
        depths.initiator_depth = id->connection->initiator_depth;
    }

    struct move move = move_to(id, state, &depths);

    expect_value(node, id, "error", -error, -move.error);
    if (!error)
        compare(node, id, &move, &attr, mask);
}

static const struct cm_effect *expect_call(struct cm_node *node, const struct cm_id *id,
                                           enum roce_verb verb)
{
    const struct cm_effect *effect = rf_cm_claim(node, CM_QP_CALL, roce_handle(id->qp));

    if (!effect || effect->call.verb != verb)
        rf_check_qp_call_missing(node->run, "`%s` on the QP of id %u, after %s",
                                 roce_verb_name(verb), id->handle, rf_cm_cause_text(node));
    return effect;
}

/* Returns the call's result, which the verbs oracle has judged. */
static int expect_move(struct cm_node *node, const struct cm_id *id, const struct move *move)
{
    const struct cm_effect *effect = expect_call(node, id, ROCE_VERB_QP_MODIFY);

    compare(node, id, move, &effect->call.attr, effect->call.mask);
    return effect->call.result;
}

static int expect_moves(struct cm_node *node, const struct cm_id *id, enum roce_qp_state last,
                        const struct roce_cm_param *depths)
{
    int error = 0;

    for (enum roce_qp_state state = ROCE_QPS_INIT; id->qp && !error && state <= last; state++) {
        struct move move = move_to(id, state, depths);

        error = expect_move(node, id, &move);
    }
    return error;
}

int rf_cm_start_qp(struct cm_node *node, struct cm_id *id, const struct roce_cm_param *depths)
{
    return expect_moves(node, id, ROCE_QPS_RTS, depths);
}

int rf_cm_set_qkey(struct cm_node *node, const struct cm_id *id, uint32_t qkey)
{
    const struct move move = {.mask = ROCE_QP_STATE | ROCE_QP_QKEY,
                              .attr = {.qp_state = ROCE_QPS_RTS, .qkey = qkey}};

    return id->qp ? expect_move(node, id, &move) : 0;
}

void rf_cm_stop_qp(struct cm_node *node, const struct cm_id *id)
{
    static const struct move move = {.mask = ROCE_QP_STATE, .attr.qp_state = ROCE_QPS_ERR};

    if (id && id->qp)
        expect_move(node, id, &move);
}

int rf_cm_attach_rule(struct cm_node *node, struct cm_id *id)
{
    static const struct roce_cm_param no_depths;
    const struct roce_qp *qp = node->cause->qp;
    struct roce_qp_init_attr init;

    roce_qp_query(qp, NULL, &init);
    if (id->qp || !id->device || roce_pd_device(roce_qp_pd(qp)) != id->device->real ||
        init.qp_type != (id->datagram ? ROCE_QPT_UD : ROCE_QPT_RC))
        return -EINVAL;
    for (const struct cm_id *other = node->ids; other; other = other->next)
        if (other->qp == qp)
            return -EINVAL;
    id->qp = qp;

    int error = expect_moves(node, id, id->datagram ? ROCE_QPS_RTS : ROCE_QPS_INIT, &no_depths);

    if (error)
        id->qp = NULL;
    return error;
}

static int expect_group_call(struct cm_node *node, const struct cm_id *id, enum roce_verb verb,
                             const struct roce_gid *group)
{
    const struct cm_effect *effect = expect_call(node, id, verb);

    expect_value(node, id, "the right group", rf_cm_same_ip(&effect->call.group, group), true);
    return effect->call.result;
}

static void take_qp_out(struct cm_node *node, const struct cm_id *id, struct cm_group *group)
{
    if (group->has_qp)
        expect_group_call(node, id, ROCE_VERB_QP_DETACH, &group->address);
    group->has_qp = false;
}

void rf_cm_detach(struct cm_node *node, struct cm_id *id)
{
    for (struct cm_group *group = id->groups; group; group = group->next)
        take_qp_out(node, id, group);
    id->qp = NULL;
}

static struct cm_group **membership(struct cm_id *id, const struct roce_gid *address)
{
    struct cm_group **link = &id->groups;

    while (*link && !rf_cm_same_ip(&(*link)->address, address))
        link = &(*link)->next;
    return link;
}

static void expect_join_event(struct cm_node *node, struct cm_id *id)
{
    struct roce_cm_event *event =
        &rf_cm_expect_event(node, id, ROCE_CM_EVENT_MULTICAST_JOIN, 0)->expected;

    event->param.qp_num = RF_MULTICAST_QP;
    event->param.qkey = ROCE_CM_UDP_QKEY;
    event->ah_attr.dgid = *node->cause->group;
    event->ah_attr.sgid_index = (uint8_t)rf_cm_gid_index(id->device, &id->source.ip);
    event->ah_attr.hop_limit = CM_HOP_LIMIT;
    event->ah_attr.traffic_class = id->options[ROCE_CM_OPTION_TOS];
    event->join_context = (void *)node->cause->join_context;
}

int rf_cm_join_rule(struct cm_node *node, struct cm_id *id)
{
    const struct roce_gid *address = node->cause->group;
    struct cm_group **link = membership(id, address);
    bool ready =
        id->state == ROCE_CM_ID_ADDR_RESOLVED || (id->state == ROCE_CM_ID_ADDR_BOUND && id->device);
    bool with_qp = id->qp && !node->cause->value;

    if (!id->datagram || !ready || !rf_cm_is_multicast(address) ||
        rf_cm_is_ipv4(address) != rf_cm_is_ipv4(&id->source.ip))
        return -EINVAL;
    if (*link)
        return -EADDRINUSE;
    if (!node->effects && cm_call_starved(node))
        return node->result;

    int error = with_qp ? expect_group_call(node, id, ROCE_VERB_QP_ATTACH, address) : 0;

    if (error)
        return error;
    *link = rf_scratch(node->run, sizeof(**link));
    **link = (struct cm_group){.address = *address, .has_qp = with_qp};
    expect_join_event(node, id);
    return 0;
}

/* Leaving before the join's event has come cancels the join (rdma_leave_multicast(3)). */
int rf_cm_leave_rule(struct cm_node *node, struct cm_id *id)
{
    const struct roce_gid *address = node->cause->group;
    struct cm_group **group = membership(id, address);
    struct cm_event **event = &id->events;

    if (!*group)
        return -EADDRNOTAVAIL;
    take_qp_out(node, id, *group);
    *group = (*group)->next;
    while (*event && !((*event)->expected.type == ROCE_CM_EVENT_MULTICAST_JOIN &&
                       rf_cm_same_ip(&(*event)->expected.ah_attr.dgid, address)))
        event = &(*event)->next;
    if (*event)
        *event = (*event)->next;
    return 0;
}
