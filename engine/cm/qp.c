/* The attributes of an id's QP, and the moving of an attached one. */
#include "objects/qp.h"

#include "cm/id.h"

enum {
    /* What a peer may do once it was given responder resources. */
    RD_ATOMIC_ACCESS = ROCE_ACCESS_REMOTE_READ | ROCE_ACCESS_REMOTE_ATOMIC |
                       ROCE_ACCESS_FLUSH_GLOBAL | ROCE_ACCESS_FLUSH_PERSISTENT,
};

static uint32_t access_for(uint8_t responder_resources)
{
    return ROCE_ACCESS_REMOTE_WRITE | (responder_resources ? RD_ATOMIC_ACCESS : 0);
}

/* Each of these three fills in attributes, and returns their mask. */
static unsigned init_attr(const struct roce_cm_id *id, struct roce_qp_attr *attr)
{
    const struct roce_cm_connection *connection = id->connection;

    attr->port_num = ROCE_PORT_NUM;
    attr->pkey_index = connection ? connection->pkey_index : 0;
    if (id->port_space == ROCE_CM_PS_UDP) {
        attr->qkey = ROCE_CM_UDP_QKEY;
        return ROCE_QP_PORT | ROCE_QP_PKEY_INDEX | ROCE_QP_QKEY;
    }
    attr->qp_access_flags = connection ? access_for(connection->responder_resources) : 0;
    return ROCE_QP_PORT | ROCE_QP_PKEY_INDEX | ROCE_QP_ACCESS_FLAGS;
}

static unsigned rtr_attr(const struct roce_cm_id *id, struct roce_qp_attr *attr)
{
    const struct roce_cm_connection *connection = id->connection;

    if (id->port_space == ROCE_CM_PS_UDP)
        return 0;
    attr->ah_attr = connection->path.ah_attr;
    attr->path_mtu = connection->path.mtu;
    attr->dest_qp_num = connection->remote_qp_num;
    attr->rq_psn = roce_cm_connection_psn(connection);
    attr->max_dest_rd_atomic = connection->responder_resources;
    return ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN | ROCE_QP_RQ_PSN |
           ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER;
}

static unsigned rts_attr(const struct roce_cm_id *id, struct roce_qp_attr *attr)
{
    const struct roce_cm_connection *connection = id->connection;
    uint8_t timeout = id->options[ROCE_CM_OPTION_ACK_TIMEOUT];

    if (id->port_space == ROCE_CM_PS_UDP)
        return ROCE_QP_SQ_PSN;
    attr->sq_psn = connection->send_psn;
    attr->timeout =
        timeout == ROCE_CM_NO_ACK_TIMEOUT ? connection->path.packet_life_time + 1 : timeout;
    attr->retry_cnt = connection->retry_count;
    attr->rnr_retry = connection->rnr_retry_count;
    attr->max_rd_atomic = connection->initiator_depth;
    return ROCE_QP_SQ_PSN | ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT | ROCE_QP_RNR_RETRY |
           ROCE_QP_MAX_QP_RD_ATOMIC;
}

static bool knows_peer(const struct roce_cm_id *id)
{
    const struct roce_cm_connection *connection = id->connection;

    return connection && connection->peer_known && connection->state != ROCE_CM_IDLE &&
           connection->state != ROCE_CM_TIMEWAIT;
}

int roce_cm_init_qp_attr(const struct roce_cm_id *id, enum roce_qp_state state,
                         struct roce_qp_attr *attr, unsigned *mask)
{
    static unsigned (*const fill[])(const struct roce_cm_id *, struct roce_qp_attr *) = {
        [ROCE_QPS_INIT] = init_attr,
        [ROCE_QPS_RTR] = rtr_attr,
        [ROCE_QPS_RTS] = rts_attr,
    };

    if (id->state == ROCE_CM_ID_DEVICE_REMOVAL)
        return -ENODEV;
    if (!id->device || state < ROCE_QPS_INIT || state > ROCE_QPS_RTS)
        return -EINVAL;
    if (state != ROCE_QPS_INIT && id->port_space == ROCE_CM_PS_TCP && !knows_peer(id))
        return -EINVAL;
    *attr = (struct roce_qp_attr){.qp_state = state};
    *mask = ROCE_QP_STATE | fill[state](id, attr);
    return 0;
}

/* Moves a QP through each state up to `last`, with the depths that this side has settled on. */
static int move_qp(const struct roce_cm_id *id, struct roce_qp *qp, enum roce_qp_state last,
                   uint8_t responder_resources, uint8_t initiator_depth)
{
    for (enum roce_qp_state state = ROCE_QPS_INIT; state <= last; state++) {
        struct roce_qp_attr attr;
        unsigned mask;
        int error = roce_cm_init_qp_attr(id, state, &attr, &mask);

        if (error)
            return error;
        if (attr.qp_access_flags)
            attr.qp_access_flags = access_for(responder_resources);
        attr.max_dest_rd_atomic = responder_resources;
        attr.max_rd_atomic = initiator_depth;
        error = roce_qp_modify(qp, &attr, mask);
        if (error)
            return error;
    }
    return 0;
}

int roce_cm_qp_start(struct roce_cm_id *id, uint8_t responder_resources, uint8_t initiator_depth)
{
    return id->qp ? move_qp(id, id->qp, ROCE_QPS_RTS, responder_resources, initiator_depth) : 0;
}

void roce_cm_qp_stop(struct roce_cm_id *id)
{
    static const struct roce_qp_attr error_state = {.qp_state = ROCE_QPS_ERR};

    /* It fails only where the application has reset the QP, which stops it as well. */
    if (id->qp)
        (void)roce_qp_modify(id->qp, &error_state, ROCE_QP_STATE);
}

static int attach_qp(struct roce_cm_id *id, struct roce_qp *qp)
{
    bool tcp = id->port_space == ROCE_CM_PS_TCP;
    struct roce_qp_init_attr init;

    roce_qp_query(qp, NULL, &init);
    if (id->qp || qp->cm_users || qp->device != id->device ||
        init.qp_type != (tcp ? ROCE_QPT_RC : ROCE_QPT_UD))
        return -EINVAL;
    int error = move_qp(id, qp, tcp ? ROCE_QPS_INIT : ROCE_QPS_RTS, 0, 0);
    if (error)
        return error;
    qp->cm_users++;
    id->qp = qp;
    return 0;
}

int roce_cm_attach_qp(struct roce_cm_id *id, struct roce_qp *qp)
{
    int error = roce_cm_call_begin(id, ROCE_CM_CALL(ATTACH_QP, .qp = qp));

    return roce_cm_call_end(id, error ? error : attach_qp(id, qp));
}

void roce_cm_detach_qp(struct roce_cm_id *id)
{
    if (!id->qp)
        return;
    roce_lock(id->object.engine);
    roce_cm_begin(id->object.engine, ROCE_CM_CALL(DETACH_QP));
    roce_cm_groups_detach_qp(id);
    id->qp->cm_users--;
    id->qp = NULL;
    roce_cm_call_end(id, 0);
}
