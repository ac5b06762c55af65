/* What the CM's queries must say of an id. The oracle asks after each cause. */
#include "oracles/cm/cm.h"

#include <inttypes.h>

RF_CHECK(wrong_state, "cm-wrong-state")
RF_CHECK(wrong_attribute, "cm-wrong-attribute")
RF_CHECK(wrong_listing, "cm-wrong-listing")

struct roce_cm_info rf_cm_query(const struct cm_id *id)
{
    struct roce_cm_info info;

    roce_cm_query(id->real, &info);
    return info;
}

/* Its name in the specification (12.9.6). */
static enum roce_cm_state state_of(const struct cm_connection *connection)
{
    bool delayed = connection->delayed;

    switch (connection->progress) {
    case CM_REQUESTED:
        if (connection->datagram)
            return connection->active ? ROCE_CM_SIDR_REQ_SENT : ROCE_CM_SIDR_REQ_RCVD;
        if (connection->active)
            return delayed ? ROCE_CM_MRA_REQ_RCVD : ROCE_CM_REQ_SENT;
        return delayed ? ROCE_CM_MRA_REQ_SENT : ROCE_CM_REQ_RCVD;
    case CM_REPLIED:
        if (connection->active)
            return delayed ? ROCE_CM_MRA_REP_SENT : ROCE_CM_REP_RCVD;
        return delayed ? ROCE_CM_MRA_REP_RCVD : ROCE_CM_REP_SENT;
    case CM_CONNECTED:
        return ROCE_CM_ESTABLISHED;
    case CM_LEAVING:
        return ROCE_CM_DREQ_SENT;
    case CM_LEFT:
        return ROCE_CM_DREQ_RCVD;
    case CM_TIMEWAIT:
        return ROCE_CM_TIMEWAIT;
    default:
        return ROCE_CM_IDLE;
    }
}

static void expect_value(const struct cm_node *node, const struct cm_id *id, const char *name,
                         uint64_t actual, uint64_t expected)
{
    if (actual != expected)
        rf_check_wrong_attribute(node->run,
                                 "id %u has `%s` %#" PRIx64 ", not %#" PRIx64 ", after %s",
                                 id->handle, name, actual, expected, rf_cm_cause_text(node));
}

#define EXPECT(field, expected) expect_value(node, id, #field, info->field, expected)
#define EXPECT_FIELD(field) EXPECT(field, id->field)
#define EXPECT_IP(field)                                                                           \
    expect_value(node, id, "the right " #field, rf_cm_same_ip(&info->field, &id->field), true)

static void compare_path(const struct cm_node *node, const struct cm_id *id,
                         const struct roce_cm_info *info)
{
    EXPECT_IP(path.ah_attr.dgid);
    EXPECT_FIELD(path.ah_attr.flow_label);
    EXPECT_FIELD(path.ah_attr.sgid_index);
    EXPECT_FIELD(path.ah_attr.hop_limit);
    EXPECT_FIELD(path.ah_attr.traffic_class);
    EXPECT_IP(path.sgid);
    EXPECT_FIELD(path.mtu);
    EXPECT_FIELD(path.pkey);
    EXPECT_FIELD(path.packet_life_time);
}

static void compare_attributes(const struct cm_node *node, const struct cm_id *id,
                               const struct roce_cm_info *info)
{
    static const struct cm_connection none;
    const struct cm_connection *connection = id->connection ? id->connection : &none;

    EXPECT(port_space, id->datagram ? ROCE_CM_PS_UDP : ROCE_CM_PS_TCP);
    EXPECT_IP(source.ip);
    EXPECT_FIELD(source.port);
    EXPECT_IP(destination.ip);
    EXPECT_FIELD(destination.port);
    EXPECT_FIELD(owner);
    expect_value(node, id, "device", roce_handle(info->device),
                 id->device ? id->device->handle : 0);
    expect_value(node, id, "qp", roce_handle(info->qp), roce_handle(id->qp));
    EXPECT(qp_num, id->qp ? roce_qp_num(id->qp) : connection->qp_num);
    EXPECT(remote_qp_num, connection->remote_qp_num);
    EXPECT(local_comm_id, connection->local_id);
    EXPECT(remote_comm_id, connection->remote_id);
    EXPECT(path_count, id->has_path);
    if (id->has_path)
        compare_path(node, id, info);
}

void rf_cm_check_reported_state(const struct cm_node *node, const struct cm_id *id)
{
    if (id->reported_state != id->state)
        rf_check_wrong_state(node->run, "id %u has reported %s, not %s, after %s", id->handle,
                             roce_cm_id_state_name(id->reported_state),
                             roce_cm_id_state_name(id->state), rf_cm_cause_text(node));
}

void rf_cm_check_id(const struct cm_node *node, struct cm_id *id)
{
    struct roce_cm_info info = rf_cm_query(id);
    enum roce_cm_state state = id->connection ? state_of(id->connection) : ROCE_CM_IDLE;

    if (info.state != id->state)
        rf_check_wrong_state(node->run, "id %u is in %s, not %s, after %s", id->handle,
                             roce_cm_id_state_name(info.state), roce_cm_id_state_name(id->state),
                             rf_cm_cause_text(node));
    rf_cm_check_reported_state(node, id);
    if (info.connection_state != state)
        rf_check_wrong_state(node->run, "the connection of id %u is in %s, not %s, after %s",
                             id->handle, roce_cm_state_name(info.connection_state),
                             roce_cm_state_name(state), rf_cm_cause_text(node));
    compare_attributes(node, id, &info);
    for (enum roce_qp_state to = ROCE_QPS_INIT; to <= ROCE_QPS_RTS; to++)
        rf_cm_check_qp_attr(node, id, to);
}

void rf_cm_check_listing(const struct cm_node *node)
{
    const struct roce_engine *engine = rf_engine(node->run, node->index);
    const struct roce_cm_id *listed = roce_cm_next_id(engine, NULL);

    for (const struct cm_id *id = node->ids; id; id = id->next) {
        if (id->unseen)
            continue;
        if (listed != id->real)
            rf_check_wrong_listing(node->run, "it has id %u, where %u is next", roce_handle(listed),
                                   id->handle);
        listed = roce_cm_next_id(engine, listed);
    }
    if (listed)
        rf_check_wrong_listing(node->run, "id %u is not the application's", roce_handle(listed));
}
