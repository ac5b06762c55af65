/* What each message that arrives must lead to (12.9.7). One that no rule takes is ignored. */
#include "oracles/cm/cm.h"

#include <string.h>

enum {
    REPLY_HOP_LIMIT = 255,
    ECN_BITS = 3,
    PARTITION_BITS = 0x7fff,
    IPV6_SOURCE_AT = 8,
    IPV4_SOURCE_AT = 12,
    IPV4_ADDRESS_BYTES = 4,
};

/* Finding a message's connection */

static struct cm_connection *by_local_id(const struct cm_node *node,
                                         const struct cm_arrival *arrival, uint32_t local_id)
{
    struct cm_connection *each = node->connections;

    while (each && (each->local_id != local_id || each->route.device != arrival->back.device))
        each = each->next;
    return each;
}

static struct cm_connection *by_remote_id(const struct cm_node *node, uint64_t guid, uint32_t id)
{
    struct cm_connection *each = node->connections;

    while (each && !(each->introduced && each->remote_guid == guid && each->remote_id == id))
        each = each->next;
    return each;
}

/* The peer's id is not known before its REP, so until then any sender may answer the REQ. */
static struct cm_connection *addressee(struct cm_node *node, const struct cm_arrival *arrival)
{
    enum rf_cm_kind kind = arrival->kind;
    struct cm_connection *found = by_local_id(node, arrival, cm_read(arrival->mad, CM_REMOTE_ID));

    if (!found || found->datagram)
        return NULL;
    if (found->introduced ? found->remote_id != cm_read(arrival->mad, CM_LOCAL_ID)
                          : found->progress != CM_REQUESTED ||
                                (kind != RF_CM_MRA && kind != RF_CM_REJ && kind != RF_CM_REP))
        return NULL;
    node->subject = found->id;
    if (found->timer.running && found->progress != CM_TIMEWAIT && !found->tries_left)
        rf_sim_bounds_reached(1U << RF_BOUND_CM_RETRIES, kind);
    return found;
}

/* Connecting */

/* A peer that offers a QP which is still connected has forgotten that connection (12.9.8.3.1). */
static bool refused_as_stale(struct cm_node *node, const struct cm_arrival *arrival, uint64_t guid,
                             uint32_t qp_num)
{
    struct cm_connection *old = node->connections;

    while (old && !(old->introduced && old->progress != CM_TIMEWAIT && old->remote_guid == guid &&
                    old->remote_qp_num == qp_num))
        old = old->next;
    if (!old)
        return false;
    rf_cm_expect_response(node, arrival, CM_REJ_STALE);
    if (old->progress == CM_CONNECTED || cm_awaits_answer(old)) {
        rf_cm_stop_qp(node, old->id);
        rf_cm_hang_up(node, old);
    }
    return true;
}

/* The answer to a REQ or REP that comes again says what became of the first. */
static void answer_repetition(struct cm_node *node, const struct cm_arrival *arrival,
                              struct cm_connection *connection)
{
    bool is_peers = connection->active == (arrival->kind == RF_CM_REP);

    node->subject = connection->id;
    if (connection->progress == CM_TIMEWAIT) {
        rf_cm_expect_response(node, arrival, CM_REJ_STALE);
    } else if (is_peers && cm_owes_answer(connection)) {
        rf_cm_expect_plain(node, connection, RF_CM_MRA);
        connection->delayed = true;
    } else if (is_peers && cm_awaits_answer(connection) && !connection->delayed) {
        rf_cm_expect_retry(node, connection);
    } else if (is_peers && connection->active && connection->progress == CM_CONNECTED) {
        rf_cm_expect_plain(node, connection, RF_CM_RTU);
    }
}

struct request {
    struct roce_cm_address local;
    struct roce_cm_address remote;
    struct cm_id *listener;
    int pkey_index;
    struct roce_cm_path path;
};

static struct request read_request(const struct cm_node *node, const struct cm_arrival *arrival)
{
    bool datagram = arrival->kind == RF_CM_SIDR_REQ;
    const struct cm_device *device = arrival->back.device;
    const uint8_t *header = arrival->mad + cm_private_data_at(arrival->kind);
    uint64_t service = cm_read(arrival->mad, CM_SERVICE_ID);
    uint64_t pkey = cm_read(arrival->mad, datagram ? CM_SIDR_REQ_PKEY : CM_REQ_PKEY);
    unsigned version = header[CM_IP_VERSION_AT] >> 4;
    struct request request = {
        .local = {rf_cm_read_ip(header + CM_IP_DESTINATION_AT, version == 4), (uint16_t)service},
        .remote = {rf_cm_read_ip(header + CM_IP_SOURCE_AT, version == 4),
                   rf_big_endian(header + CM_IP_SOURCE_PORT_AT, 2)},
        .pkey_index = -1,
    };

    if (service >> 16 == (datagram ? ROCE_CM_PS_UDP : ROCE_CM_PS_TCP) && !header[0] &&
        (version == 4 || version == 6) && rf_cm_gid_index(device, &request.local.ip) >= 0)
        request.listener = rf_cm_listener_at(node, datagram, &request.local);
    for (uint32_t i = device->attr.pkey_count; i-- > 0;)
        if (!((device->attr.pkeys[i] ^ pkey) & PARTITION_BITS))
            request.pkey_index = (int)i;
    return request;
}

/* Reads the REQ's path from this end. Returns the reason to reject the request, or 0. */
static uint16_t read_path(struct request *request, const struct cm_arrival *arrival)
{
    const uint8_t *mad = arrival->mad;
    const struct cm_device *device = arrival->back.device;
    struct roce_cm_path *path = &request->path;
    uint8_t ack_timeout = cm_read(mad, CM_REQ_ACK_TIMEOUT);
    struct roce_gid peer = rf_cm_read_ip(mad + CM_REQ_LOCAL_GID_AT, false);

    path->sgid = rf_cm_read_ip(mad + CM_REQ_REMOTE_GID_AT, false);
    path->mtu = cm_read(mad, CM_REQ_MTU);
    if (!request->listener)
        return CM_REJ_INVALID_SERVICE_ID;
    if (cm_read(mad, CM_REQ_TRANSPORT))
        return CM_REJ_INVALID_TRANSPORT;
    if (rf_cm_gid_index(device, &path->sgid) < 0 || request->pkey_index < 0 ||
        rf_cm_is_ipv4(&peer) != rf_cm_is_ipv4(&path->sgid) || rf_cm_is_wildcard(&peer) ||
        rf_cm_is_multicast(&peer))
        return CM_REJ_INVALID_GID;
    if (!path->mtu || path->mtu > device->attr.mtu)
        return CM_REJ_INVALID_MTU;
    path->pkey = device->attr.pkeys[request->pkey_index];
    path->packet_life_time = ack_timeout - (ack_timeout > 0);
    path->ah_attr = (struct roce_ah_attr){
        .dgid = peer,
        .flow_label = cm_read(mad, CM_REQ_FLOW_LABEL),
        .sgid_index = (uint8_t)rf_cm_gid_index(device, &path->sgid),
        .hop_limit = cm_read(mad, CM_REQ_HOP_LIMIT),
        .traffic_class = cm_read(mad, CM_REQ_TRAFFIC_CLASS),
    };
    return 0;
}

static bool backlog_is_full(const struct cm_node *node, const struct cm_id *listener)
{
    uint32_t waiting = 0;

    for (const struct cm_id *id = node->ids; id; id = id->next)
        waiting += id->listener == listener;
    rf_sim_nearness(RF_BOUND_BACKLOG, listener->backlog - waiting);
    return waiting >= listener->backlog;
}

/* Gives a request its id and its connection. Returns its event, or NULL if it is to be dropped. */
static struct cm_event *admit(struct cm_node *node, const struct cm_arrival *arrival,
                              const struct request *request)
{
    struct cm_id *listener = request->listener;

    if (backlog_is_full(node, listener))
        return NULL;

    const struct cm_effect *raised = rf_cm_claim(node, CM_RAISED, 0);
    struct cm_id *id =
        raised ? rf_cm_id_add(node, raised->raised.id, listener->datagram) : listener;
    struct cm_event *event = rf_cm_queue_event(node, id, raised, ROCE_CM_EVENT_CONNECT_REQUEST, 0);

    rf_cm_fill_event(node, event, arrival->mad);
    id->listener = listener;
    id->unseen = true;
    id->reported_state = ROCE_CM_ID_CONNECT;
    id->owner = listener->owner;
    memcpy(id->options, listener->options, sizeof(id->options));
    id->has_ack_timeout = listener->has_ack_timeout;
    id->source = request->local;
    id->destination = request->remote;
    id->device = arrival->back.device;

    struct cm_connection *connection = rf_cm_connection_add(node, id, false);

    connection->route.pkey_index = (uint16_t)request->pkey_index;
    connection->service_id = cm_read(arrival->mad, CM_SERVICE_ID);
    connection->transaction = cm_read(arrival->mad, CM_TRANSACTION);
    connection->remote_id = cm_read(arrival->mad, CM_LOCAL_ID);
    return event;
}

static void introduce(struct cm_connection *connection, const struct roce_cm_param *offer,
                      uint64_t guid, uint32_t psn)
{
    connection->introduced = true;
    connection->remote_guid = guid;
    connection->remote_psn = psn;
    connection->remote_qp_num = offer->qp_num;
    connection->responder_resources = offer->responder_resources;
    connection->initiator_depth = offer->initiator_depth;
    connection->rnr_retry_count = offer->rnr_retry_count;
}

static void take_new_req(struct cm_node *node, const struct cm_arrival *arrival)
{
    const uint8_t *mad = arrival->mad;
    struct request request = read_request(node, arrival);
    uint16_t reason = read_path(&request, arrival);
    const struct cm_event *event = reason ? NULL : admit(node, arrival, &request);

    if (reason)
        rf_cm_expect_response(node, arrival, reason);
    if (!event)
        return;

    struct cm_connection *connection = node->subject->connection;

    node->subject->has_path = true;
    node->subject->path = request.path;
    introduce(connection, &event->expected.param, cm_read(mad, CM_REQ_GUID),
              cm_read(mad, CM_REQ_PSN));
    connection->route.to = request.path.ah_attr;
    connection->mtu = request.path.mtu;
    connection->life_time = request.path.packet_life_time;
    connection->retry_count = event->expected.param.retry_count;
    connection->response_timeout = cm_read(mad, CM_REQ_LOCAL_RESPONSE_TIMEOUT);
    connection->max_retries = cm_read(mad, CM_REQ_MAX_RETRIES);
}

static void take_req(struct cm_node *node, const struct cm_arrival *arrival)
{
    uint64_t guid = cm_read(arrival->mad, CM_REQ_GUID);
    struct cm_connection *known = by_remote_id(node, guid, cm_read(arrival->mad, CM_LOCAL_ID));

    if (known)
        answer_repetition(node, arrival, known);
    else if (!refused_as_stale(node, arrival, guid, cm_read(arrival->mad, CM_REQ_QPN)))
        take_new_req(node, arrival);
}

/* With a QP on the id, the CM finishes the handshake; without one, the application does. */
static void take_first_rep(struct cm_node *node, const struct cm_arrival *arrival,
                           struct cm_connection *connection)
{
    struct cm_id *id = connection->id;
    struct cm_event reply = {0};
    enum roce_cm_event_type type = ROCE_CM_EVENT_CONNECT_RESPONSE;

    rf_cm_fill_event(node, &reply, arrival->mad);
    connection->remote_id = cm_read(arrival->mad, CM_LOCAL_ID);
    introduce(connection, &reply.expected.param, cm_read(arrival->mad, CM_REP_GUID),
              cm_read(arrival->mad, CM_REP_PSN));
    rf_cm_advance(node, connection, CM_REPLIED);

    int error = rf_cm_start_qp(node, id, &reply.expected.param);

    if (error) {
        type = ROCE_CM_EVENT_CONNECT_ERROR;
        rf_cm_stop_qp(node, id);
        rf_cm_refuse(node, connection, CM_REJ_NO_RESOURCES, NULL);
    } else if (id->qp) {
        type = ROCE_CM_EVENT_ESTABLISHED;
        rf_cm_expect_plain(node, connection, RF_CM_RTU);
        rf_cm_advance(node, connection, CM_CONNECTED);
    }
    rf_cm_expect_event(node, id, type, error)->expected.param = reply.expected.param;
}

static void take_rep(struct cm_node *node, const struct cm_arrival *arrival)
{
    struct cm_connection *connection = addressee(node, arrival);
    uint64_t guid = cm_read(arrival->mad, CM_REP_GUID);

    if (!connection)
        rf_cm_expect_response(node, arrival, CM_REJ_INVALID_COMM_ID);
    else if (connection->introduced)
        answer_repetition(node, arrival, connection);
    else if (!by_remote_id(node, guid, cm_read(arrival->mad, CM_LOCAL_ID)) &&
             !refused_as_stale(node, arrival, guid, cm_read(arrival->mad, CM_REP_QPN)))
        take_first_rep(node, arrival, connection);
}

static void take_mra(struct cm_node *node, const struct cm_arrival *arrival)
{
    struct cm_connection *connection = addressee(node, arrival);

    if (!connection || !cm_awaits_answer(connection) || connection->delayed ||
        cm_read(arrival->mad, CM_SUBJECT) != (connection->active ? CM_ABOUT_REQ : CM_ABOUT_REP))
        return;
    connection->delayed = true;
    connection->patience += cm_time_ns(cm_read(arrival->mad, CM_MRA_SERVICE_TIMEOUT));
    rf_cm_timer_start(node, &connection->timer, connection->patience);
}

static void take_rtu(struct cm_node *node, const struct cm_arrival *arrival)
{
    struct cm_connection *connection = addressee(node, arrival);

    if (!connection || !cm_awaits_answer(connection))
        return;
    rf_cm_advance(node, connection, CM_CONNECTED);
    rf_cm_expect_event(node, connection->id, ROCE_CM_EVENT_ESTABLISHED, 0);
}

static void take_rej(struct cm_node *node, const struct cm_arrival *arrival)
{
    const uint8_t *mad = arrival->mad;
    int reason = (int)cm_read(mad, CM_REJ_REASON);
    /* A peer that has given up before our REP names the connection by its own GUID. */
    struct cm_connection *connection =
        reason == CM_REJ_TIMEOUT && !cm_read(mad, CM_REMOTE_ID)
            ? by_remote_id(node, cm_read(mad, CM_REJ_GUID), cm_read(mad, CM_LOCAL_ID))
            : addressee(node, arrival);

    if (!connection || connection->progress > CM_LEAVING)
        return;

    /* The peer's QP can have sent only if it has been given a REP, or has sent one. */
    bool may_have_traffic =
        reason == CM_REJ_STALE ||
        connection->progress >= (connection->active ? CM_REPLIED : CM_CONNECTED);

    node->subject = connection->id;
    rf_cm_stop_qp(node, connection->id);
    rf_cm_advance(node, connection, may_have_traffic ? CM_TIMEWAIT : CM_OVER);
    if (connection->id)
        rf_cm_fill_event(
            node, rf_cm_expect_event(node, connection->id, ROCE_CM_EVENT_REJECTED, reason), mad);
}

/* Disconnecting */

static void take_dreq(struct cm_node *node, const struct cm_arrival *arrival)
{
    struct cm_connection *connection = addressee(node, arrival);

    if (connection && connection->qp_num != cm_read(arrival->mad, CM_DREQ_QPN))
        return;
    if (!connection || connection->progress == CM_TIMEWAIT) {
        rf_cm_expect_response(node, arrival, 0);
    } else if (connection->progress == CM_LEAVING) {
        rf_cm_expect_response(node, arrival, 0);
        rf_cm_advance(node, connection, CM_TIMEWAIT);
        rf_cm_disconnected(node, connection, 0);
    } else if (connection->progress == CM_CONNECTED || cm_awaits_answer(connection)) {
        connection->transaction = cm_read(arrival->mad, CM_TRANSACTION);
        rf_cm_advance(node, connection, CM_LEFT);
        rf_cm_disconnected(node, connection, 0);
    }
}

static void take_drep(struct cm_node *node, const struct cm_arrival *arrival)
{
    struct cm_connection *connection = addressee(node, arrival);

    if (!connection || connection->progress != CM_LEAVING)
        return;
    rf_cm_advance(node, connection, CM_TIMEWAIT);
    rf_cm_disconnected(node, connection, 0);
}

static void take_lap(struct cm_node *node, const struct cm_arrival *arrival)
{
    const struct cm_connection *connection = addressee(node, arrival);

    if (!connection || connection->progress == CM_CONNECTED)
        rf_cm_expect_response(node, arrival,
                              connection ? CM_APR_UNSUPPORTED : CM_APR_INVALID_COMM_ID);
}

/* Finding UD QPs (12.11) */

static void take_sidr_req(struct cm_node *node, const struct cm_arrival *arrival)
{
    struct request request = read_request(node, arrival);

    for (const struct cm_connection *each = node->connections; each; each = each->next)
        if (each->datagram && !each->active && each->route.device == arrival->back.device &&
            each->remote_id == cm_read(arrival->mad, CM_LOCAL_ID) &&
            rf_cm_same_ip(&each->route.to.dgid, &arrival->back.to.dgid))
            return;
    if (!request.listener || request.pkey_index < 0)
        rf_cm_expect_response(node, arrival, CM_SIDR_UNSUPPORTED);
    else if (admit(node, arrival, &request))
        node->subject->connection->route.to = arrival->back.to;
}

static void take_sidr_rep(struct cm_node *node, const struct cm_arrival *arrival)
{
    struct cm_connection *connection =
        by_local_id(node, arrival, cm_read(arrival->mad, CM_LOCAL_ID));
    int status = (int)cm_read(arrival->mad, CM_SIDR_REP_STATUS);

    if (!connection || !connection->datagram || !connection->active)
        return;
    node->subject = connection->id;
    connection->remote_qp_num = cm_read(arrival->mad, CM_SIDR_REP_QPN);
    rf_cm_advance(node, connection, CM_OVER);

    struct cm_event *event =
        rf_cm_expect_event(node, connection->id,
                           status ? ROCE_CM_EVENT_UNREACHABLE : ROCE_CM_EVENT_ESTABLISHED, status);

    rf_cm_fill_event(node, event, arrival->mad);
    event->expected.ah_attr = connection->route.to;
    event->data_only = status != 0;
}

/* As ibv_init_ah_from_wc. An IPv4 header lies at the end of the GRH's room. */
static struct roce_ah_attr way_back(const struct cm_device *device, const uint8_t *grh)
{
    bool ipv4 = grh[0] >> 4 != 6;
    const uint8_t *ip = ipv4 ? grh + ROCE_GRH_BYTES - RF_IPV4_BYTES : grh;
    const uint8_t *source = ip + (ipv4 ? IPV4_SOURCE_AT - CM_IPV4_IN_GID : IPV6_SOURCE_AT);
    struct roce_gid local =
        rf_cm_read_ip(source + (ipv4 ? IPV4_ADDRESS_BYTES : RF_ADDRESS_BYTES), ipv4);
    uint32_t first_word = rf_big_endian(ip, 4);

    return (struct roce_ah_attr){
        .dgid = rf_cm_read_ip(source, ipv4),
        .flow_label = ipv4 ? 0 : first_word % (1U << 20),
        .sgid_index = (uint8_t)rf_cm_gid_index(device, &local),
        .hop_limit = REPLY_HOP_LIMIT,
        .traffic_class = (uint8_t)(first_word >> (ipv4 ? 16 : 20) & ~ECN_BITS),
    };
}

void rf_cm_message_arrived(struct cm_node *node, struct cm_device *device)
{
    static void (*const rules[RF_CM_APR + 1])(struct cm_node *, const struct cm_arrival *) = {
        [RF_CM_REQ] = take_req,           [RF_CM_MRA] = take_mra, [RF_CM_REJ] = take_rej,
        [RF_CM_REP] = take_rep,           [RF_CM_RTU] = take_rtu, [RF_CM_DREQ] = take_dreq,
        [RF_CM_DREP] = take_drep,         [RF_CM_LAP] = take_lap, [RF_CM_SIDR_REQ] = take_sidr_req,
        [RF_CM_SIDR_REP] = take_sidr_rep,
    };
    const uint8_t *grh = node->cause->datagram;
    const uint8_t *mad = grh + ROCE_GRH_BYTES;
    uint64_t kind = cm_read(mad, CM_ATTRIBUTE);

    rf_cm_packet_taken(node, device, node->cause->value);
    /* A message that finds no memory is as good as lost, and its sender tries again. */
    if (cm_read(mad, CM_SIGNATURE) != CM_SIGNATURE_VALUE || kind > RF_CM_APR || !rules[kind] ||
        (cm_starved(node) && !node->effects))
        return;

    const struct cm_route back = {device, way_back(device, grh), (uint16_t)node->cause->value};

    rules[kind](node, &(struct cm_arrival){back, kind, mad});
}
