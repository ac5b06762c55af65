/* The scripted peer as a responder: it keeps a list of the responses that are pending. */
#include "program/peer.h"
#include "program/steps.h"

enum {
    MAX_PENDING = 32, /* then the oldest is forgotten, as if it were lost */
    USUAL_RNR_DELAY = 1,
};

struct response {
    Rocefuzz__PeerResponse__Kind kind; /* ACK, READ_RESPONSE, ATOMIC_ACK or SEQUENCE_NAK */
    uint32_t first_psn;
    uint32_t psn_count;
    uint32_t sent; /* of a READ's responses */
    uint32_t length;
    uint32_t msn;
    uint64_t address;
    bool complete; /* if not, the same ACK covers the next packet too */
};

struct rf_peer_responder {
    uint32_t expected;
    uint32_t msn;
    uint32_t responded; /* the latest PSN that was */
    bool out_of_sequence;
    struct response pending[MAX_PENDING];
    uint32_t oldest;
    uint32_t count;
};

static const uint8_t read_responses[ROCE_PLACES] = {
    ROCE_OP_READ_RESPONSE_FIRST, ROCE_OP_READ_RESPONSE_MIDDLE, ROCE_OP_READ_RESPONSE_LAST,
    ROCE_OP_READ_RESPONSE_ONLY};

static bool is_before(uint32_t a, uint32_t b)
{
    return (a - b) & ROCE_PSN_HALF;
}

static struct response *pending_at(struct rf_peer_responder *peer, uint32_t index)
{
    return &peer->pending[(peer->oldest + index) % MAX_PENDING];
}

static void forget_oldest(struct rf_peer_responder *peer)
{
    peer->oldest++;
    peer->count--;
}

static void add_pending(struct rf_peer_responder *peer, const struct response *response)
{
    struct response *last = peer->count ? pending_at(peer, peer->count - 1) : NULL;

    if (last && !last->complete && response->kind == ROCEFUZZ__PEER_RESPONSE__KIND__ACK) {
        last->psn_count = ((response->first_psn - last->first_psn) & ROCE_PSN_MASK) + 1;
        last->complete = response->complete;
        last->msn = response->msn;
        return;
    }
    if (peer->count == MAX_PENDING)
        forget_oldest(peer);
    *pending_at(peer, peer->count++) = *response;
}

static struct rf_peer_responder *responder_for(struct rf_app *app, struct rf_qp *qp)
{
    if (!qp->responder) {
        qp->responder = rf_scratch(app->run, sizeof(*qp->responder));
        qp->responder->expected = qp->first_psn;
        qp->responder->responded = qp->first_psn - 1;
    }
    return qp->responder;
}

void rf_peer_expect_from(struct rf_qp *qp, uint32_t psn)
{
    qp->first_psn = psn & ROCE_PSN_MASK;
    if (qp->responder)
        *qp->responder =
            (struct rf_peer_responder){.expected = qp->first_psn, .responded = psn - 1};
}

static bool ends_message(uint8_t opcode)
{
    uint32_t traits = roce_opcode_traits(opcode);

    return !traits || traits & ROCE_IS_LAST;
}

static struct response response_to(const struct roce_headers *request, uint32_t mtu)
{
    struct response response = {ROCEFUZZ__PEER_RESPONSE__KIND__ACK, request->psn, 1,
                                .complete = request->ack_request || ends_message(request->opcode)};
    uint32_t traits = roce_opcode_traits(request->opcode);

    if (traits & ROCE_IS_ATOMIC)
        response.kind = ROCEFUZZ__PEER_RESPONSE__KIND__ATOMIC_ACK;
    else if (traits & ROCE_IS_RD_ATOMIC)
        response.kind = ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE;
    if (traits & ROCE_IS_READ) {
        response.length = request->dma_length;
        response.psn_count = roce_packet_count(response.length, mtu);
    }
    response.address = request->address;
    return response;
}

/* A retry replaces the responses from its PSN on. */
static void forget_from(struct rf_peer_responder *peer, uint32_t psn)
{
    for (; peer->count; peer->count--) {
        const struct response *last = pending_at(peer, peer->count - 1);

        if (is_before(last->first_psn + last->psn_count - 1, psn))
            return;
    }
}

static void take_request(struct rf_peer_responder *peer, const struct roce_headers *request,
                         uint32_t mtu)
{
    if (is_before(peer->expected, request->psn)) {
        if (!peer->out_of_sequence)
            add_pending(peer,
                        &(struct response){ROCEFUZZ__PEER_RESPONSE__KIND__SEQUENCE_NAK,
                                           peer->expected, 1, .msn = peer->msn, .complete = true});
        peer->out_of_sequence = true;
        return;
    }

    struct response response = response_to(request, mtu);

    forget_from(peer, request->psn);
    if (request->psn == peer->expected) {
        peer->expected = (request->psn + response.psn_count) & ROCE_PSN_MASK;
        peer->msn += ends_message(request->opcode);
        peer->out_of_sequence = false;
    }
    response.msn = peer->msn;
    add_pending(peer, &response);
}

static uint8_t syndrome_of(Rocefuzz__PeerResponse__Kind kind, const Rocefuzz__PeerResponse *step)
{
    uint8_t code = step->code & ROCE_SYNDROME_VALUE_MASK;

    if (step->has_raw_syndrome)
        return step->raw_syndrome;
    if (kind == ROCEFUZZ__PEER_RESPONSE__KIND__RNR_NAK)
        return ROCE_SYNDROME_RNR | (step->has_code ? code : USUAL_RNR_DELAY);
    if (kind >= ROCEFUZZ__PEER_RESPONSE__KIND__SEQUENCE_NAK &&
        kind <= ROCEFUZZ__PEER_RESPONSE__KIND__OPERATION_NAK)
        return ROCE_NAK_SEQUENCE + (kind - ROCEFUZZ__PEER_RESPONSE__KIND__SEQUENCE_NAK);
    return step->has_code ? code : ROCE_ACK_NO_CREDITS;
}

static bool is_nak(Rocefuzz__PeerResponse__Kind kind)
{
    return kind >= ROCEFUZZ__PEER_RESPONSE__KIND__RNR_NAK &&
           kind <= ROCEFUZZ__PEER_RESPONSE__KIND__OPERATION_NAK;
}

/* The next packet of a response, as the given kind, which need not be the right one. */
static void shape(struct rf_outgoing *packet, const struct response *response,
                  Rocefuzz__PeerResponse__Kind kind)
{
    struct roce_headers *headers = &packet->headers;
    bool read = response->kind == ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE;
    uint64_t offset = (uint64_t)response->sent * packet->mtu;

    headers->opcode = ROCE_OP_ACK;
    headers->psn =
        response->first_psn + (read || is_nak(kind) ? response->sent : response->psn_count - 1);
    headers->msn = response->msn;
    headers->payload_length = 0;
    if (kind == ROCEFUZZ__PEER_RESPONSE__KIND__ATOMIC_ACK)
        headers->opcode = ROCE_OP_ATOMIC_ACK;
    if (kind != ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE)
        return;
    headers->opcode = read_responses[roce_place(!response->sent, !read || response->sent + 1 ==
                                                                              response->psn_count)];
    headers->payload_length = rf_min(response->length - offset, packet->mtu);
    packet->family = read_responses;
    packet->pattern = response->address + offset;
}

/* Counts one correct packet as sent, and returns whether that was all of its response. */
static bool advance(struct rf_peer_responder *peer)
{
    struct response *response = pending_at(peer, 0);

    if (response->kind == ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE &&
        ++response->sent < response->psn_count) {
        peer->responded = response->first_psn + response->sent - 1;
        return false;
    }
    if (response->kind != ROCEFUZZ__PEER_RESPONSE__KIND__SEQUENCE_NAK)
        peer->responded = response->first_psn + response->psn_count - 1;
    forget_oldest(peer);
    return true;
}

/* After a NAK a responder drops all until the packet that it named comes again. */
static void go_back_to(struct rf_peer_responder *peer, const struct response *response)
{
    if (!response->sent)
        peer->expected = response->first_psn;
    peer->out_of_sequence = true;
    peer->count = 0;
}

/* Sends one packet, and returns whether that was all of its response. */
static bool respond_once(struct rf_app *app, const struct rf_connection *connection,
                         const Rocefuzz__PeerResponse *step, uint32_t index)
{
    struct rf_peer_responder *peer = responder_for(app, connection->qp);
    struct response again = {ROCEFUZZ__PEER_RESPONSE__KIND__ACK, peer->responded, 1,
                             .msn = peer->msn};
    const struct response *response = peer->count ? pending_at(peer, 0) : &again;
    Rocefuzz__PeerResponse__Kind kind = step->kind ? step->kind : response->kind;
    struct rf_outgoing packet = rf_peer_packet_to(connection);
    struct roce_headers *headers = &packet.headers;

    /* A QP's own partner receives its requests, so a forger can only aim at the latest. */
    if (connection->partner)
        again.first_psn = connection->attr.sq_psn - 1;
    shape(&packet, response, kind);
    packet.data = step->data;
    packet.newest_psn = connection->attr.sq_psn - 1;

    uint32_t correct_psn = headers->psn & ROCE_PSN_MASK;

    headers->psn = rf_psn(step->psn, correct_psn, packet.newest_psn);
    headers->syndrome = syndrome_of(kind, step);
    headers->msn = rf_value(step->msn, headers->msn);
    headers->original = step->has_original ? step->original : response->address;
    rf_peer_send(app, &packet, step->header, index);

    /* What is still pending after a wrong packet stays pending. */
    if (!peer->count || headers->psn != correct_psn)
        return true;
    if (kind == response->kind)
        return advance(peer);
    if (is_nak(kind))
        go_back_to(peer, response);
    return true;
}

static void respond(struct rf_app *app, const struct rf_connection *connection,
                    const Rocefuzz__PeerResponse *step)
{
    struct rf_peer_responder *peer = responder_for(app, connection->qp);
    uint32_t limit = rf_min(step->has_packets ? step->packets : UINT32_MAX, RF_MAX_PEER_PACKETS);

    for (uint32_t i = 0; i < rf_min(step->skip, RF_MAX_PEER_PACKETS) && peer->count; i++)
        advance(peer);
    for (uint32_t i = 0; i < limit && rf_sim_spend(app->run); i++) {
        if (respond_once(app, connection, step, i) && (!step->has_packets || !peer->count))
            return;
    }
}

void rf_do_peer_response(struct rf_app *app, const Rocefuzz__PeerResponse *step)
{
    struct rf_connection connection;

    if (rf_find_connection(app, RF_REF(step, qp), &connection))
        respond(app, &connection, step);
}

static void respond_to_all(struct rf_app *app, const struct rf_connection *connection)
{
    static const Rocefuzz__PeerResponse correct = ROCEFUZZ__PEER_RESPONSE__INIT;
    struct rf_peer_responder *peer = connection->qp->responder;

    for (uint32_t i = 0; i < RF_MAX_PEER_PACKETS && peer->count; i++) {
        if (peer->count == 1 && !pending_at(peer, 0)->complete)
            return;
        respond_once(app, connection, &correct, i);
    }
}

void rf_peer_respond_to_all(struct rf_app *app)
{
    struct rf_connection connection;

    for (struct rf_object *object = app->all[RF_QP]; object; object = object->next) {
        struct rf_qp *qp = (struct rf_qp *)object;

        if (object->live && qp->responder) {
            rf_query_connection(app, qp, &connection);
            respond_to_all(app, &connection);
        }
    }
}

static bool is_rc_request(uint8_t opcode)
{
    return (opcode & ROCE_TRANSPORT_MASK) == ROCE_TRANSPORT_RC &&
           !(roce_opcode_traits(opcode) & ROCE_IS_RESPONSE);
}

void rf_peer_receive(struct rf_app *app, const struct roce_headers *headers)
{
    struct rf_connection connection;

    if (!is_rc_request(headers->opcode))
        return;
    for (struct rf_object *object = app->all[RF_QP]; object; object = object->next) {
        if (!object->live)
            continue;
        rf_query_connection(app, (struct rf_qp *)object, &connection);
        if (connection.partner || connection.remote_number != headers->dest_qp ||
            !roce_gid_equal(&connection.local, &headers->source))
            continue;
        take_request(responder_for(app, connection.qp), headers, connection.mtu);
        if (app->healed)
            respond_to_all(app, &connection);
        return;
    }
}
