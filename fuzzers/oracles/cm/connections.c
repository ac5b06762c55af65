/* What the application's calls and the timers do to a connection. */
#include "oracles/cm/cm.h"

RF_CHECK(bad_comm_id, "cm-bad-communication-id")

struct cm_connection *rf_cm_connection_add(struct cm_node *node, struct cm_id *id, bool active)
{
    struct cm_connection *connection = rf_scratch(node->run, sizeof(*connection));
    uint32_t local_id = rf_cm_query(id).local_comm_id;
    bool is_free = local_id != 0;

    for (const struct cm_connection *other = node->connections; other; other = other->next)
        is_free &= other->local_id != local_id;
    if (!is_free)
        rf_check_bad_comm_id(node->run, "id %u gets %#x, which is not free", id->handle, local_id);
    connection->id = id;
    connection->datagram = id->datagram;
    connection->active = active;
    connection->local_id = local_id;
    connection->route.device = id->device;
    connection->next = node->connections;
    id->state = ROCE_CM_ID_CONNECT;
    return node->connections = id->connection = connection;
}

void rf_cm_advance(struct cm_node *node, struct cm_connection *connection,
                   enum cm_progress progress)
{
    struct cm_connection **link = &node->connections;

    connection->progress = progress;
    connection->delayed = false;
    connection->timer.running = false;
    connection->tries_left = 0;
    /* Its packets get time to cross the network and come back (12.9.8.4). */
    if (progress == CM_TIMEWAIT)
        rf_cm_timer_start(node, &connection->timer, cm_time_ns(connection->life_time + 1));
    if (progress != CM_OVER)
        return;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
}

void rf_cm_await(struct cm_node *node, struct cm_connection *connection, enum cm_progress progress,
                 const struct cm_datagram *message)
{
    rf_cm_advance(node, connection, progress);
    connection->unanswered = message;
    connection->tries_left = connection->max_retries;
    connection->patience = cm_time_ns(connection->response_timeout);
    rf_cm_timer_start(node, &connection->timer, connection->patience);
}

void rf_cm_hang_up(struct cm_node *node, struct cm_connection *connection)
{
    rf_cm_await(node, connection, CM_LEAVING, rf_cm_expect_dreq(node, connection));
}

/* Once this side's REP is out, the peer's QP may be sending. */
void rf_cm_refuse(struct cm_node *node, struct cm_connection *connection, uint16_t reason,
                  const struct roce_cm_param *data)
{
    bool may_have_traffic = !connection->active && connection->progress == CM_REPLIED;

    if (connection->datagram)
        rf_cm_expect_sidr_rep(node, connection, CM_SIDR_REJECTED, data);
    else
        rf_cm_expect_rej(node, connection, reason, data);
    rf_cm_advance(node, connection, may_have_traffic ? CM_TIMEWAIT : CM_OVER);
}

static void confirm_dreq(struct cm_node *node, struct cm_connection *connection)
{
    rf_cm_expect_plain(node, connection, RF_CM_DREP);
    rf_cm_advance(node, connection, CM_TIMEWAIT);
}

void rf_cm_disconnected(struct cm_node *node, struct cm_connection *connection, int status)
{
    if (!connection->id)
        return;
    connection->id->state = ROCE_CM_ID_DISCONNECT;
    rf_cm_expect_event(node, connection->id, ROCE_CM_EVENT_DISCONNECTED, status);
}

/* The peer is told in the way that suits how far the two have got. */
void rf_cm_abandon(struct cm_node *node, struct cm_connection *connection)
{
    bool unanswered = connection->active && connection->progress == CM_REQUESTED;

    connection->id = NULL;
    if (unanswered && connection->datagram)
        rf_cm_advance(node, connection, CM_OVER);
    else if (connection->progress <= CM_REPLIED)
        rf_cm_refuse(node, connection, unanswered ? CM_REJ_TIMEOUT : CM_REJ_CONSUMER, NULL);
    else if (connection->progress == CM_CONNECTED)
        rf_cm_hang_up(node, connection);
    else if (connection->progress == CM_LEFT)
        confirm_dreq(node, connection);
}

static void give_up(struct cm_node *node, struct cm_connection *connection)
{
    struct cm_id *id = connection->id;

    if (connection->progress == CM_TIMEWAIT) {
        rf_cm_advance(node, connection, CM_OVER);
        if (id && id->state == ROCE_CM_ID_DISCONNECT)
            rf_cm_expect_event(node, id, ROCE_CM_EVENT_TIMEWAIT_EXIT, 0);
    } else if (connection->progress == CM_LEAVING) {
        rf_cm_advance(node, connection, CM_TIMEWAIT);
        rf_cm_disconnected(node, connection, -ETIMEDOUT);
    } else if (connection->datagram) {
        rf_cm_advance(node, connection, CM_OVER);
        rf_cm_expect_event(node, id, ROCE_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    } else {
        rf_cm_stop_qp(node, id);
        rf_cm_refuse(node, connection, CM_REJ_TIMEOUT, NULL);
        rf_cm_expect_event(node, id, ROCE_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    }
}

void rf_cm_timeout(struct cm_node *node, uint32_t local_id)
{
    struct cm_connection *connection = node->connections;

    while (connection && connection->local_id != local_id)
        connection = connection->next;
    if (!connection)
        rf_check_bad_comm_id(node->run, "%#x has a timeout, and no connection", local_id);
    rf_cm_timer_fired(node, &connection->timer);
    node->subject = connection->id;
    if (connection->tries_left) {
        rf_sim_nearness(RF_BOUND_CM_RETRIES, --connection->tries_left);
        rf_cm_expect_retry(node, connection);
        rf_cm_timer_start(node, &connection->timer, connection->patience);
    } else if (cm_starved(node) && !node->effects) {
        /* There was no memory for the event, which must not be lost. */
        rf_cm_timer_start(node, &connection->timer, ROCE_STALL_NS);
    } else {
        give_up(node, connection);
    }
}

static bool data_fits(const struct roce_cm_param *param, enum rf_cm_kind kind)
{
    return param->private_data_len <= CM_MAD_BYTES - cm_application_data_at(kind) &&
           (param->private_data || !param->private_data_len);
}

/* A QP on the id speaks for itself (rdma_connect(3)). Returns whether the offer is valid. */
static bool complete_offer(const struct cm_id *id, struct roce_cm_param *offer,
                           enum rf_cm_kind kind)
{
    struct roce_qp_init_attr init;

    if (id->qp) {
        roce_qp_query(id->qp, NULL, &init);
        offer->qp_num = roce_qp_num(id->qp);
        offer->srq = init.srq != NULL;
    }
    offer->qkey = offer->qkey ? offer->qkey : ROCE_CM_UDP_QKEY;
    return data_fits(offer, kind) && offer->qp_num <= RF_SERIAL_MASK &&
           (id->datagram ||
            (offer->responder_resources <= CM_MAX_DEPTH && offer->initiator_depth <= CM_MAX_DEPTH));
}

static void take_offer(struct cm_connection *connection, const struct roce_cm_param *offer)
{
    connection->qp_num = offer->qp_num;
    connection->responder_resources = offer->responder_resources;
    connection->initiator_depth = offer->initiator_depth;
}

int rf_cm_connect_rule(struct cm_node *node, struct cm_id *id)
{
    struct roce_cm_param offer = *node->cause->param;

    if (id->state != ROCE_CM_ID_ROUTE_RESOLVED || rf_cm_is_multicast(&id->destination.ip) ||
        !complete_offer(id, &offer, id->datagram ? RF_CM_SIDR_REQ : RF_CM_REQ))
        return -EINVAL;
    if (node->result)
        return cm_call_starved(node) ? node->result : 0;

    struct cm_connection *connection = rf_cm_connection_add(node, id, true);

    connection->route.to = id->path.ah_attr;
    connection->mtu = id->path.mtu;
    connection->life_time = id->path.packet_life_time;
    connection->response_timeout = id->options[ROCE_CM_OPTION_RESPONSE_TIMEOUT];
    connection->max_retries = id->options[ROCE_CM_OPTION_MAX_RETRIES];
    connection->retry_count = cm_at_most(offer.retry_count, CM_MAX_RETRY_COUNT);
    if (!id->datagram)
        take_offer(connection, &offer);
    rf_cm_await(node, connection, CM_REQUESTED, rf_cm_expect_request(node, id, &offer));
    return 0;
}

int rf_cm_accept_rule(struct cm_node *node, struct cm_id *id)
{
    struct cm_connection *connection = id->connection;

    if (!connection || connection->active || !cm_owes_answer(connection))
        return -EINVAL;

    struct roce_cm_param offer = {.responder_resources = connection->responder_resources,
                                  .initiator_depth = connection->initiator_depth,
                                  .rnr_retry_count = connection->rnr_retry_count};

    if (node->cause->param)
        offer = *node->cause->param;
    if (!complete_offer(id, &offer, id->datagram ? RF_CM_SIDR_REP : RF_CM_REP))
        return -EINVAL;

    int error =
        id->datagram ? rf_cm_set_qkey(node, id, offer.qkey) : rf_cm_start_qp(node, id, &offer);

    if (error)
        return error;
    take_offer(connection, &offer);
    if (id->datagram) {
        rf_cm_expect_sidr_rep(node, connection, 0, &offer);
        rf_cm_advance(node, connection, CM_OVER);
    } else {
        rf_cm_await(node, connection, CM_REPLIED, rf_cm_expect_rep(node, connection, &offer));
    }
    id->owner = rf_sim_owner(node->run, node->index);
    id->listener = NULL;
    return 0;
}

/* Either side may reject a connection until it is established. */
int rf_cm_reject_rule(struct cm_node *node, struct cm_id *id)
{
    const struct roce_cm_cause *call = node->cause;
    struct cm_connection *connection = id->connection;

    if (!connection || connection->progress > CM_REPLIED || (id->datagram && connection->active) ||
        !data_fits(call->param, id->datagram ? RF_CM_SIDR_REP : RF_CM_REJ))
        return -EINVAL;
    rf_cm_refuse(node, connection, call->value ? call->value : CM_REJ_CONSUMER, call->param);
    id->listener = NULL;
    return 0;
}

int rf_cm_establish_rule(struct cm_node *node, struct cm_id *id)
{
    struct cm_connection *connection = id->connection;

    if (!connection || !connection->active || !cm_owes_answer(connection))
        return -EINVAL;
    rf_cm_expect_plain(node, connection, RF_CM_RTU);
    rf_cm_advance(node, connection, CM_CONNECTED);
    return 0;
}

int rf_cm_notify_rule(struct cm_node *node, struct cm_id *id)
{
    struct cm_connection *connection = id->connection;

    if (connection && connection->progress == CM_CONNECTED)
        return -EISCONN;
    if (!connection || connection->active || !cm_awaits_answer(connection))
        return -EINVAL;
    if (cm_call_starved(node))
        return node->result;
    rf_cm_advance(node, connection, CM_CONNECTED);
    rf_cm_expect_event(node, id, ROCE_CM_EVENT_ESTABLISHED, 0);
    return 0;
}

/* Both sides are to call it (rdma_disconnect(3)), so it does not mind being late or early. */
int rf_cm_disconnect_rule(struct cm_node *node, struct cm_id *id)
{
    struct cm_connection *connection = id->connection;

    if (!connection || id->datagram)
        return -EINVAL;
    rf_cm_stop_qp(node, id);
    if (connection->progress == CM_CONNECTED)
        rf_cm_hang_up(node, connection);
    else if (connection->progress == CM_LEFT)
        confirm_dreq(node, connection);
    return 0;
}
