/* The scripted peer as a responder: it keeps a list of the answers that it owes. */
#include "program/peer.h"
#include "program/steps.h"

enum {
    MAX_OWED = 32, /* then the oldest is forgotten, as if it were lost */
    USUAL_RNR_DELAY = 1,
};

struct answer {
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
    uint32_t answered; /* the latest PSN that was */
    bool nak_owed_or_sent;
    struct answer owed[MAX_OWED];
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

static struct answer *owed_at(struct rf_peer_responder *peer, uint32_t index)
{
    return &peer->owed[(peer->oldest + index) % MAX_OWED];
}

static void forget_oldest(struct rf_peer_responder *peer)
{
    peer->oldest++;
    peer->count--;
}

static void owe(struct rf_peer_responder *peer, const struct answer *answer)
{
    struct answer *last = peer->count ? owed_at(peer, peer->count - 1) : NULL;

    if (last && !last->complete && answer->kind == ROCEFUZZ__PEER_RESPONSE__KIND__ACK) {
        last->psn_count = ((answer->first_psn - last->first_psn) & ROCE_PSN_MASK) + 1;
        last->complete = answer->complete;
        last->msn = answer->msn;
        return;
    }
    if (peer->count == MAX_OWED)
        forget_oldest(peer);
    *owed_at(peer, peer->count++) = *answer;
}

static struct rf_peer_responder *responder_for(struct rf_app *app, struct rf_qp *qp)
{
    if (!qp->responder) {
        qp->responder = rf_scratch(app->run, sizeof(*qp->responder));
        qp->responder->expected = qp->first_psn;
        qp->responder->answered = qp->first_psn - 1;
    }
    return qp->responder;
}

void rf_peer_expect_from(struct rf_qp *qp, uint32_t psn)
{
    qp->first_psn = psn & ROCE_PSN_MASK;
    if (qp->responder)
        *qp->responder = (struct rf_peer_responder){.expected = qp->first_psn, .answered = psn - 1};
}

static bool ends_message(uint8_t opcode)
{
    uint32_t traits = roce_opcode_traits(opcode);

    return !traits || traits & ROCE_IS_LAST;
}

static struct answer answer_to(const struct roce_headers *request, uint32_t mtu)
{
    struct answer answer = {ROCEFUZZ__PEER_RESPONSE__KIND__ACK, request->psn, 1,
                            .complete = request->ack_request || ends_message(request->opcode)};
    uint32_t traits = roce_opcode_traits(request->opcode);

    if (traits & ROCE_IS_ATOMIC)
        answer.kind = ROCEFUZZ__PEER_RESPONSE__KIND__ATOMIC_ACK;
    else if (traits & ROCE_IS_ANSWERED)
        answer.kind = ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE;
    if (traits & ROCE_IS_READ) {
        answer.length = request->dma_length;
        answer.psn_count = roce_packet_count(answer.length, mtu);
    }
    answer.address = request->address;
    return answer;
}

/* A retry replaces the answers from its PSN on. */
static void forget_from(struct rf_peer_responder *peer, uint32_t psn)
{
    for (; peer->count; peer->count--) {
        const struct answer *last = owed_at(peer, peer->count - 1);

        if (is_before(last->first_psn + last->psn_count - 1, psn))
            return;
    }
}

static void take_request(struct rf_peer_responder *peer, const struct roce_headers *request,
                         uint32_t mtu)
{
    if (is_before(peer->expected, request->psn)) {
        if (!peer->nak_owed_or_sent)
            owe(peer, &(struct answer){ROCEFUZZ__PEER_RESPONSE__KIND__SEQUENCE_NAK, peer->expected,
                                       1, .msn = peer->msn, .complete = true});
        peer->nak_owed_or_sent = true;
        return;
    }

    struct answer answer = answer_to(request, mtu);

    forget_from(peer, request->psn);
    if (request->psn == peer->expected) {
        peer->expected = (request->psn + answer.psn_count) & ROCE_PSN_MASK;
        peer->msn += ends_message(request->opcode);
        peer->nak_owed_or_sent = false;
    }
    answer.msn = peer->msn;
    owe(peer, &answer);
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

/* The next packet of an answer, as the given kind, which need not be the right one. */
static void shape(struct rf_outgoing *packet, const struct answer *answer,
                  Rocefuzz__PeerResponse__Kind kind)
{
    struct roce_headers *headers = &packet->headers;
    bool read = answer->kind == ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE;
    uint64_t offset = (uint64_t)answer->sent * packet->mtu;

    headers->opcode = ROCE_OP_ACK;
    headers->psn =
        answer->first_psn + (read || is_nak(kind) ? answer->sent : answer->psn_count - 1);
    headers->msn = answer->msn;
    headers->payload_length = 0;
    if (kind == ROCEFUZZ__PEER_RESPONSE__KIND__ATOMIC_ACK)
        headers->opcode = ROCE_OP_ATOMIC_ACK;
    if (kind != ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE)
        return;
    headers->opcode =
        read_responses[roce_place(!answer->sent, !read || answer->sent + 1 == answer->psn_count)];
    headers->payload_length = rf_min(answer->length - offset, packet->mtu);
    packet->family = read_responses;
    packet->pattern = answer->address + offset;
}

/* Counts one correct packet as sent, and returns whether that was all of its answer. */
static bool advance(struct rf_peer_responder *peer)
{
    struct answer *answer = owed_at(peer, 0);

    if (answer->kind == ROCEFUZZ__PEER_RESPONSE__KIND__READ_RESPONSE &&
        ++answer->sent < answer->psn_count) {
        peer->answered = answer->first_psn + answer->sent - 1;
        return false;
    }
    if (answer->kind != ROCEFUZZ__PEER_RESPONSE__KIND__SEQUENCE_NAK)
        peer->answered = answer->first_psn + answer->psn_count - 1;
    forget_oldest(peer);
    return true;
}

/* After a NAK a responder drops all until the packet that it named comes again. */
static void go_back_to(struct rf_peer_responder *peer, const struct answer *answer)
{
    if (!answer->sent)
        peer->expected = answer->first_psn;
    peer->nak_owed_or_sent = true;
    peer->count = 0;
}

/* Sends one packet, and returns whether that was all of its answer. */
static bool respond_once(struct rf_app *app, const struct rf_connection *connection,
                         const Rocefuzz__PeerResponse *step, uint32_t index)
{
    struct rf_peer_responder *peer = responder_for(app, connection->qp);
    struct answer again = {ROCEFUZZ__PEER_RESPONSE__KIND__ACK, peer->answered, 1, .msn = peer->msn};
    const struct answer *answer = peer->count ? owed_at(peer, 0) : &again;
    Rocefuzz__PeerResponse__Kind kind = step->kind ? step->kind : answer->kind;
    struct rf_outgoing packet = rf_peer_packet_to(connection);
    struct roce_headers *headers = &packet.headers;

    /* A QP's own partner hears its requests, so a forger can only aim at the latest. */
    if (connection->partner)
        again.first_psn = connection->attr.sq_psn - 1;
    shape(&packet, answer, kind);
    packet.data = step->data;
    packet.newest_psn = connection->attr.sq_psn - 1;

    uint32_t correct_psn = headers->psn & ROCE_PSN_MASK;

    headers->psn = rf_psn(step->psn, correct_psn, packet.newest_psn);
    headers->syndrome = syndrome_of(kind, step);
    headers->msn = rf_value(step->msn, headers->msn);
    headers->original = step->has_original ? step->original : answer->address;
    rf_peer_send(app, &packet, step->header, index);

    /* What is still owed after a wrong packet stays owed. */
    if (!peer->count || headers->psn != correct_psn)
        return true;
    if (kind == answer->kind)
        return advance(peer);
    if (is_nak(kind))
        go_back_to(peer, answer);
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

    if (rf_view_ref(app, RF_REF(step, qp), &connection))
        respond(app, &connection, step);
}

static void answer_all(struct rf_app *app, const struct rf_connection *connection)
{
    static const Rocefuzz__PeerResponse correct = ROCEFUZZ__PEER_RESPONSE__INIT;
    struct rf_peer_responder *peer = connection->qp->responder;

    for (uint32_t i = 0; i < RF_MAX_PEER_PACKETS && peer->count; i++) {
        if (peer->count == 1 && !owed_at(peer, 0)->complete)
            return;
        respond_once(app, connection, &correct, i);
    }
}

void rf_peer_answer_all(struct rf_app *app)
{
    struct rf_connection connection;

    for (struct rf_object *object = app->all[RF_QP]; object; object = object->next) {
        struct rf_qp *qp = (struct rf_qp *)object;

        if (object->live && qp->responder) {
            rf_view(app, qp, &connection);
            answer_all(app, &connection);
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
        rf_view(app, (struct rf_qp *)object, &connection);
        if (connection.partner || connection.remote_number != headers->dest_qp ||
            !roce_gid_equal(&connection.local, &headers->source))
            continue;
        take_request(responder_for(app, connection.qp), headers, connection.mtu);
        if (app->healed)
            answer_all(app, &connection);
        return;
    }
}
