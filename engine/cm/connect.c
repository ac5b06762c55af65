/* The calls that open and close a connection. */
#include "cm/id.h"
#include "cm/messages.h"
#include "objects/device.h"

static bool is_tcp(const struct roce_cm_id *id)
{
    return id->port_space == ROCE_CM_PS_TCP;
}

/* An MRA changes how long the peer waits, and not what the application may do. */
static bool connection_is(const struct roce_cm_id *id, enum roce_cm_state state)
{
    if (!id->connection)
        return false;
    switch (id->connection->state) {
    case ROCE_CM_MRA_REQ_RCVD:
        return state == ROCE_CM_REQ_SENT;
    case ROCE_CM_MRA_REQ_SENT:
        return state == ROCE_CM_REQ_RCVD;
    case ROCE_CM_MRA_REP_SENT:
        return state == ROCE_CM_REP_RCVD;
    case ROCE_CM_MRA_REP_RCVD:
        return state == ROCE_CM_REP_SENT;
    default:
        return state == id->connection->state;
    }
}

static bool is_connecting(const struct roce_cm_id *id)
{
    return connection_is(id, ROCE_CM_REQ_SENT) || connection_is(id, ROCE_CM_REQ_RCVD) ||
           connection_is(id, ROCE_CM_REP_SENT) || connection_is(id, ROCE_CM_REP_RCVD);
}

static bool data_fits(const struct roce_cm_param *param, size_t room)
{
    return param->private_data_len <= room && (param->private_data || !param->private_data_len);
}

/* Completes an offer from the attached QP, and checks it. */
static bool settle_offer(const struct roce_cm_id *id, struct roce_cm_param *offer, size_t room)
{
    if (id->qp) {
        struct roce_qp_init_attr init;

        roce_qp_query(id->qp, NULL, &init);
        offer->qp_num = roce_qp_num(id->qp);
        offer->srq = init.srq;
    }
    if (!offer->qkey)
        offer->qkey = ROCE_CM_UDP_QKEY;
    if (is_tcp(id) && (offer->responder_resources > ROCE_MAX_RD_ATOMIC ||
                       offer->initiator_depth > ROCE_MAX_RD_ATOMIC))
        return false;
    return data_fits(offer, room) && offer->qp_num <= ROCE_CM_QPN_MASK;
}

static int connect_id(struct roce_cm_id *id, struct roce_cm_param offer)
{
    if (id->state != ROCE_CM_ID_ROUTE_RESOLVED || roce_gid_is_multicast(&id->destination.ip) ||
        !settle_offer(id, &offer, is_tcp(id) ? ROCE_CM_CONNECT_DATA : ROCE_CM_UDP_CONNECT_DATA))
        return -EINVAL;
    int error = roce_cm_connection_create(id->device->cm, id, &id->connection);
    if (error)
        return error;
    id->connection->path = id->paths[0];
    id->connection->response_timeout = id->options[ROCE_CM_OPTION_RESPONSE_TIMEOUT];
    id->connection->max_retries = id->options[ROCE_CM_OPTION_MAX_RETRIES];
    roce_cm_id_enter(id, ROCE_CM_ID_CONNECT);
    roce_cm_send_request(id->connection, &offer);
    return 0;
}

int roce_cm_connect(struct roce_cm_id *id, const struct roce_cm_param *param)
{
    int error = roce_cm_call_begin(id, ROCE_CM_CALL(CONNECT, .param = param));

    return roce_cm_call_end(id, error ? error : connect_id(id, *param));
}

static int accept_req(struct roce_cm_id *id, const struct roce_cm_param *offer)
{
    int error = roce_cm_qp_start(id, offer->responder_resources, offer->initiator_depth);

    if (!error)
        roce_cm_send_rep(id->connection, offer);
    return error;
}

static int accept_sidr_req(struct roce_cm_id *id, const struct roce_cm_param *offer)
{
    const struct roce_qp_attr attr = {.qp_state = ROCE_QPS_RTS, .qkey = offer->qkey};
    int error = id->qp ? roce_qp_modify(id->qp, &attr, ROCE_QP_STATE | ROCE_QP_QKEY) : 0;

    if (!error)
        roce_cm_send_sidr_rep(id->connection, ROCE_SIDR_SUCCESS, offer);
    return error;
}

static int accept_id(struct roce_cm_id *id, const struct roce_cm_param *param)
{
    if (!connection_is(id, is_tcp(id) ? ROCE_CM_REQ_RCVD : ROCE_CM_SIDR_REQ_RCVD))
        return -EINVAL;
    struct roce_cm_param offer = {
        .responder_resources = id->connection->responder_resources,
        .initiator_depth = id->connection->initiator_depth,
        .rnr_retry_count = id->connection->rnr_retry_count,
    };

    if (param)
        offer = *param;
    if (!settle_offer(id, &offer, is_tcp(id) ? ROCE_CM_ACCEPT_DATA : ROCE_CM_UDP_ANSWER_DATA))
        return -EINVAL;
    int error = is_tcp(id) ? accept_req(id, &offer) : accept_sidr_req(id, &offer);
    if (error)
        return error;
    roce_cm_id_take_owner(id);
    roce_cm_leave_backlog(id);
    return 0;
}

int roce_cm_accept(struct roce_cm_id *id, const struct roce_cm_param *param)
{
    int error = roce_cm_call_begin(id, ROCE_CM_CALL(ACCEPT, .param = param));

    return roce_cm_call_end(id, error ? error : accept_id(id, param));
}

static int reject_id(struct roce_cm_id *id, uint16_t reason, const struct roce_cm_param *data)
{
    if (!data_fits(data, is_tcp(id) ? ROCE_CM_REJECT_DATA : ROCE_CM_UDP_ANSWER_DATA))
        return -EINVAL;
    if (connection_is(id, ROCE_CM_SIDR_REQ_RCVD))
        roce_cm_send_sidr_rep(id->connection, ROCE_SIDR_REJECT, data);
    else if (is_connecting(id))
        roce_cm_send_rej(id->connection, reason ? reason : ROCE_REJECT_CONSUMER, data);
    else
        return -EINVAL;
    roce_cm_leave_backlog(id);
    return 0;
}

int roce_cm_reject(struct roce_cm_id *id, uint16_t reason, const void *private_data,
                   size_t private_data_len)
{
    const struct roce_cm_param data = {.private_data = private_data,
                                       .private_data_len = private_data_len};
    int error = roce_cm_call_begin(id, ROCE_CM_CALL(REJECT, .value = reason, .param = &data));

    return roce_cm_call_end(id, error ? error : reject_id(id, reason, &data));
}

static int establish_id(struct roce_cm_id *id)
{
    if (!connection_is(id, ROCE_CM_REP_RCVD))
        return -EINVAL;
    roce_cm_send_rtu(id->connection);
    return 0;
}

int roce_cm_establish(struct roce_cm_id *id)
{
    int error = roce_cm_call_begin(id, ROCE_CM_CALL(ESTABLISH));

    return roce_cm_call_end(id, error ? error : establish_id(id));
}

static int notify_id(struct roce_cm_id *id)
{
    if (!connection_is(id, ROCE_CM_REP_SENT))
        return connection_is(id, ROCE_CM_ESTABLISHED) ? -EISCONN : -EINVAL;
    struct roce_cm_notice *notice = roce_cm_notice_create(id->object.engine, NULL);
    if (!notice)
        return -ENOMEM;
    roce_cm_connection_enter(id->connection, ROCE_CM_ESTABLISHED);
    roce_cm_notice_post(id, notice, ROCE_CM_EVENT_ESTABLISHED, 0);
    return 0;
}

int roce_cm_notify(struct roce_cm_id *id)
{
    int error = roce_cm_call_begin(id, ROCE_CM_CALL(NOTIFY));

    return roce_cm_call_end(id, error ? error : notify_id(id));
}

static int disconnect_id(struct roce_cm_id *id)
{
    if (!is_tcp(id) || !id->connection)
        return -EINVAL;
    roce_cm_qp_stop(id);
    if (connection_is(id, ROCE_CM_ESTABLISHED))
        roce_cm_send_dreq(id->connection);
    else if (connection_is(id, ROCE_CM_DREQ_RCVD))
        roce_cm_send_drep(id->connection);
    return 0;
}

int roce_cm_disconnect(struct roce_cm_id *id)
{
    int error = roce_cm_call_begin(id, ROCE_CM_CALL(DISCONNECT));

    return roce_cm_call_end(id, error ? error : disconnect_id(id));
}
