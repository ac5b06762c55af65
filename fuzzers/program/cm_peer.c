/* The scripted peer's CM messages. */
#include "program/cm.h"
#include "program/peer.h"
#include "program/steps.h"

#include <limits.h>
#include <string.h>

#define PEER_GUID UINT64_C(0x020000fffe0000cc)

enum {
    FIRST_COMM_ID = 0xc000,
    FIRST_QP_NUMBER = 0x2000,
    FIRST_PORT = 60000,
    CLIENTS = 0x100, /* the serial numbers below this are for ids that have sent a request */
    FIRST_PSN = 0x8000,
    DEFAULT_PKEY = 0xffff,
    KINDS = ROCEFUZZ__PEER_CM__KIND__APR + 1,
};

void rf_cm_peer_receive(struct rf_app *app, const struct roce_headers *headers,
                        const uint8_t *payload)
{
    struct roce_mad mad;

    if (headers->dest_qp != ROCE_GSI_QPN || roce_mad_decode(payload, headers->payload_length, &mad))
        return;
    for (struct rf_object *object = app->all[RF_CM]; object; object = object->next) {
        struct rf_cm_id *id = (struct rf_cm_id *)object;

        if (rf_cm_info(id).local_comm_id == mad.local_comm_id)
            id->transaction_id = mad.transaction_id;
    }
}

static bool is_request(unsigned kind)
{
    return kind == ROCE_MAD_REQ || kind == ROCE_MAD_SIDR_REQ;
}

/* Where it is the application's turn, a correct peer can only repeat itself. */
static enum roce_mad_kind next_kind(const struct rf_cm_id *id)
{
    struct roce_cm_info info = rf_cm_info(id);

    switch (info.connection_state) {
    case ROCE_CM_REQ_SENT:
    case ROCE_CM_MRA_REQ_RCVD:
    case ROCE_CM_REP_RCVD:
    case ROCE_CM_MRA_REP_SENT:
        return ROCE_MAD_REP;
    case ROCE_CM_REP_SENT:
    case ROCE_CM_MRA_REP_RCVD:
        return ROCE_MAD_RTU;
    case ROCE_CM_ESTABLISHED:
        return id->object.live ? ROCE_MAD_DREQ : ROCE_MAD_DREP;
    case ROCE_CM_DREQ_RCVD:
    case ROCE_CM_TIMEWAIT:
        return ROCE_MAD_DREQ;
    case ROCE_CM_DREQ_SENT:
        return ROCE_MAD_DREP;
    case ROCE_CM_SIDR_REQ_SENT:
        return ROCE_MAD_SIDR_REP;
    default:
        return info.port_space == ROCE_CM_PS_TCP ? ROCE_MAD_REQ : ROCE_MAD_SIDR_REQ;
    }
}

/* The newest id, destroyed or not, whose connection is not over. */
static struct rf_cm_id *newest_connection(struct rf_app *app, bool only_with_peer)
{
    for (struct rf_object *object = app->all[RF_CM]; object; object = object->next) {
        struct roce_cm_info info = rf_cm_info((struct rf_cm_id *)object);
        bool peers_turn = rf_host_of(&info.destination.ip) == RF_HOST_PEER &&
                          info.connection_state != ROCE_CM_TIMEWAIT &&
                          (object->live || info.connection_state == ROCE_CM_ESTABLISHED);

        if (info.connection_state != ROCE_CM_IDLE && (peers_turn || !only_with_peer))
            return (struct rf_cm_id *)object;
    }
    return NULL;
}

/* Kind 0 is whatever comes next. */
static struct rf_cm_id *recipient(struct rf_app *app, const Rocefuzz__PeerCm *step, unsigned kind)
{
    enum roce_cm_port_space space = kind == ROCE_MAD_SIDR_REQ ? ROCE_CM_PS_UDP : ROCE_CM_PS_TCP;
    struct rf_cm_id *id = NULL;

    if (step->has_id)
        id = rf_find_any(app, RF_CM, RF_REF(step, id), NULL);
    if (!id && !is_request(kind))
        id = newest_connection(app, !kind);
    if (id)
        return id;
    id = rf_cm_newest(app, RF_ID_IS(LISTEN));
    if (id && (!kind || rf_cm_info(id).port_space == space))
        return id;
    return rf_cm_usual_listener(app, RF_HOST_A, space, RF_FIRST_SERVICE, NULL);
}

/* The id's view of the connection, with what it lacks made up as for a new one. */
static struct roce_cm_info view(struct rf_app *app, const struct rf_cm_id *id,
                                const Rocefuzz__PeerCm *step)
{
    struct roce_cm_info info = rf_cm_info(id);
    const struct rf_cm_id *model =
        step->has_same_qp_as ? rf_find_any(app, RF_CM, RF_REF(step, same_qp_as), NULL) : NULL;
    /* The peer's numbers stay the same through one connection, and differ between requests. */
    uint32_t serial =
        info.local_comm_id ? info.local_comm_id % CLIENTS : CLIENTS + app->peer_cm_requests++;

    if (roce_gid_is_any(&info.source.ip))
        info.source.ip = rf_host_gid(id->object.device, false);
    info.source.ip = rf_address(step->to, info.source.ip);

    bool ipv6 = !roce_gid_is_ipv4(&info.source.ip);

    if (roce_gid_is_any(&info.destination.ip) || roce_gid_is_ipv4(&info.destination.ip) == ipv6)
        info.destination =
            (struct roce_cm_address){rf_host_gid(RF_HOST_PEER, ipv6), FIRST_PORT + serial};
    if (!info.remote_comm_id)
        info.remote_comm_id = FIRST_COMM_ID + serial;
    if (model)
        info.remote_qp_num = rf_cm_info(model).remote_qp_num;
    if (!info.remote_qp_num)
        info.remote_qp_num = FIRST_QP_NUMBER + serial;
    return info;
}

static uint64_t guid_at(struct rf_app *app, const struct roce_gid *ip)
{
    unsigned host = rf_host_of(ip);
    const struct roce_device *device = host < RF_DEVICES ? rf_sim_device(app->run, host) : NULL;

    return device ? roce_device_attr(device)->guid : PEER_GUID;
}

static void put_ids(struct roce_mad *mad, const struct rf_cm_id *id,
                    const struct roce_cm_info *info, const Rocefuzz__PeerCm *step)
{
    bool starts_transaction =
        is_request(mad->kind) || mad->kind == ROCE_MAD_DREQ || mad->kind == ROCE_MAD_LAP;
    bool names_our_qp = mad->kind == ROCE_MAD_DREQ || mad->kind == ROCE_MAD_LAP;

    mad->transaction_id = rf_value(step->transaction_id,
                                   starts_transaction ? info->remote_comm_id : id->transaction_id);
    mad->local_comm_id =
        rf_value(step->local_comm_id,
                 mad->kind == ROCE_MAD_SIDR_REP ? info->local_comm_id : info->remote_comm_id);
    mad->remote_comm_id = rf_value(step->remote_comm_id, info->local_comm_id);
    mad->qp_num = rf_value(step->qp_number, names_our_qp ? info->qp_num : info->remote_qp_num);
    mad->guid = rf_value(step->guid, guid_at(id->app, &info->destination.ip));
}

static void put_offer(struct roce_mad *mad, const Rocefuzz__CmOffer *offer)
{
    size_t start = is_request(mad->kind) ? ROCE_MAD_IP_HEADER_BYTES : 0;

    mad->responder_resources = offer->responder_resources;
    mad->initiator_depth = offer->initiator_depth;
    mad->retry_count = offer->retry_count;
    mad->rnr_retry_count = offer->rnr_retry_count;
    mad->flow_control = offer->flow_control;
    mad->srq = offer->srq;
    mad->qkey = rf_value(offer->qkey, mad->kind == ROCE_MAD_SIDR_REP ? ROCE_CM_UDP_QKEY : 0);
    if (offer->data.len)
        memcpy(mad->private_data + start, offer->data.data,
               rf_min(offer->data.len, sizeof(mad->private_data) - start));
}

static void put_proposal(struct roce_mad *mad, const struct roce_cm_info *info,
                         const Rocefuzz__CmProposal *proposal)
{
    static const Rocefuzz__CmProposal plain = ROCEFUZZ__CM_PROPOSAL__INIT;

    proposal = proposal ? proposal : &plain;
    mad->starting_psn = rf_psn(proposal->starting_psn, FIRST_PSN, FIRST_PSN);
    mad->transport = proposal->transport;
    mad->mtu = proposal->has_raw_mtu ? proposal->raw_mtu : rf_mtu(proposal->mtu);
    mad->local_response_timeout = proposal->response_timeout;
    mad->remote_response_timeout = proposal->response_timeout;
    mad->max_retries = proposal->max_retries;
    mad->ack_timeout = proposal->ack_timeout;
    mad->pkey = rf_value(proposal->pkey, DEFAULT_PKEY);
    mad->local_gid = rf_address(proposal->local_gid, info->destination.ip);
    mad->remote_gid = rf_address(proposal->remote_gid, info->source.ip);
    mad->flow_label = proposal->flow_label;
    mad->traffic_class = proposal->traffic_class;
    mad->hop_limit = proposal->hop_limit;
}

static void put_reason(struct roce_mad *mad, const Rocefuzz__PeerCm *step)
{
    mad->status = step->reason == ROCEFUZZ__PEER_CM__REASON__STALE ? ROCE_REJECT_STALE_CONNECTION
                                                                   : ROCE_REJECT_CONSUMER;
    if (step->reason != ROCEFUZZ__PEER_CM__REASON__TIMEOUT)
        return;
    mad->status = ROCE_REJECT_TIMEOUT;
    mad->remote_comm_id = rf_value(step->remote_comm_id, 0);
    mad->info_length = sizeof(mad->guid);
    for (size_t i = 0; i < sizeof(mad->guid); i++)
        mad->info[i] = mad->guid >> CHAR_BIT * (sizeof(mad->guid) - 1 - i);
}

static void put_status(struct roce_mad *mad, const struct roce_cm_info *info,
                       const Rocefuzz__PeerCm *step)
{
    bool replied = info->connection_state >= ROCE_CM_REP_SENT;

    mad->subject = replied ? ROCE_SUBJECT_REP : ROCE_SUBJECT_REQ;
    mad->service_timeout = step->service_timeout;
    if (mad->kind == ROCE_MAD_REJ)
        put_reason(mad, step);
    else if (step->has_reason)
        mad->status = ROCE_SIDR_REJECT;
    if (step->has_subject)
        mad->subject = step->subject;
    if (step->has_raw_status)
        mad->status = step->raw_status;
}

static void send_mad(struct rf_app *app, const struct roce_mad *mad,
                     const struct roce_cm_info *info, const Rocefuzz__PeerCm *step)
{
    uint8_t bytes[ROCE_MAD_BYTES];
    struct rf_outgoing packet = {
        .headers = rf_peer_headers(info->destination.ip, info->source.ip, ROCE_GSI_QPN),
        .data = {sizeof(bytes), bytes},
        .mtu = ROCE_MAD_BYTES,
    };

    roce_mad_encode(mad, bytes);
    if (step->has_flip_byte)
        bytes[step->flip_byte % sizeof(bytes)] ^= step->flip;
    packet.headers.opcode = ROCE_TRANSPORT_UD | ROCE_OP_SEND_ONLY;
    packet.headers.source_qp = ROCE_GSI_QPN;
    packet.headers.qkey = rf_value(step->qkey, ROCE_GSI_QKEY);
    packet.headers.payload_length = ROCE_MAD_BYTES;
    rf_peer_send(app, &packet, step->header, 0);
}

void rf_do_peer_cm(struct rf_app *app, const Rocefuzz__PeerCm *step)
{
    /* After NEXT, the schema's kinds are in the order of the attribute ids. */
    unsigned index = (unsigned)step->kind % KINDS;
    unsigned kind = index ? ROCE_MAD_REQ + index - 1 : 0;
    const struct rf_cm_id *id = recipient(app, step, kind);

    if (!id)
        return;

    struct roce_cm_info info = view(app, id, step);
    struct roce_mad mad = {.kind = kind ? kind : next_kind(id)};

    if (is_request(mad.kind))
        roce_mad_set_addresses(&mad, mad.kind == ROCE_MAD_REQ ? ROCE_CM_PS_TCP : ROCE_CM_PS_UDP,
                               &info.destination, &info.source);
    mad.service_id = rf_value(step->service_id, mad.service_id);
    put_ids(&mad, id, &info, step);
    put_offer(&mad, rf_cm_offer(step->offer));
    put_proposal(&mad, &info, step->proposal);
    put_status(&mad, &info, step);
    send_mad(app, &mad, &info, step);
}
