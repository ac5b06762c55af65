/* The scripted peer as a requester. */
#include "program/peer.h"
#include "program/steps.h"

enum {
    HISTORY = 8,
};

/* How far the peer has come. */
struct progress {
    uint32_t psn;
    struct rf_outgoing message; /* what all packets of the latest one share */
    uint32_t sent;              /* of its bytes */
    uint32_t left;
    bool open;
};

struct sent_packet {
    struct rf_outgoing packet;
    struct progress after;
    bool in_sequence;
};

struct rf_peer_requester {
    struct progress progress;
    struct sent_packet history[HISTORY];
    uint32_t count; /* of all packets so far */
};

void rf_peer_send_from(struct rf_qp *qp, uint32_t psn)
{
    if (qp->requester)
        qp->requester->progress = (struct progress){.psn = psn & ROCE_PSN_MASK};
}

/* 0 is the latest. */
static const struct sent_packet *sent_before(const struct rf_peer_requester *peer, uint32_t back)
{
    return &peer->history[(peer->count - 1 - back) % HISTORY];
}

/* Goes back to the last packet that the QP took, as a real requester would after a NAK. */
static void resynchronize(struct rf_peer_requester *peer, uint32_t expected)
{
    for (uint32_t back = 0; back < rf_min(peer->count, HISTORY); back++) {
        const struct sent_packet *sent = sent_before(peer, back);

        if (sent->in_sequence && sent->after.psn == expected) {
            peer->progress = sent->after;
            return;
        }
    }
    peer->progress = (struct progress){.psn = expected};
}

static struct rf_peer_requester *requester_for(struct rf_app *app,
                                               const struct rf_connection *connection)
{
    struct rf_qp *qp = connection->qp;
    bool fresh = !qp->requester;

    if (fresh)
        qp->requester = rf_scratch(app->run, sizeof(*qp->requester));
    /* While packets are under way, the QP's PSN says nothing about them; and UC never goes back. */
    if (qp->requester->progress.psn != connection->attr.rq_psn &&
        (fresh || (qp->type == ROCE_QPT_RC && rf_sim_idle(app->run))))
        resynchronize(qp->requester, connection->attr.rq_psn);
    return qp->requester;
}

static void aim(struct rf_app *app, const struct rf_connection *connection,
                const Rocefuzz__Range *range, uint32_t length, struct rf_place *target)
{
    *target = rf_place_in(app, rf_region_of(app, range, connection->qp->object.pd), range, NULL,
                          (struct rf_scale){length, .mtu = connection->mtu});
}

static void fill_in_operands(struct rf_app *app, const struct rf_connection *connection,
                             const Rocefuzz__PeerRequest *step, enum roce_wr_opcode opcode,
                             uint32_t length, struct roce_headers *headers)
{
    const Rocefuzz__Operands *operands = rf_operands(step->operands);
    struct rf_place target;

    headers->immediate = operands->immediate;
    if (opcode == ROCE_WR_SEND_WITH_INV)
        headers->immediate = rf_key_to_invalidate(app, operands, connection->qp->object.pd);
    if (roce_wr_struct(opcode, false) == ROCE_SEND_WR)
        return;
    aim(app, connection, step->remote, length, &target);
    headers->address = target.address;
    headers->rkey = target.key;
    headers->dma_length = target.length;
    headers->swap_add = operands->has_swap_add ? operands->swap_add : 1;
    headers->flush_type = operands->flush_type;
    headers->flush_level = operands->flush_level;
    if (opcode == ROCE_WR_ATOMIC_CMP_AND_SWP)
        headers->compare = rf_compare_value(app, operands, &target);
}

static uint32_t length_of(struct rf_app *app, const struct rf_connection *connection,
                          const Rocefuzz__PeerRequest *step, bool atomic)
{
    const struct rf_region *region = rf_region_of(app, step->remote, connection->qp->object.pd);

    return rf_length(step->length, &(struct rf_scale){atomic ? ROCE_ATOMIC_BYTES : RF_USUAL_LENGTH,
                                                      connection->mtu, 0, region->length});
}

/* A local operation, or one that the schema lacks, becomes a SEND. */
static enum roce_wr_opcode opcode_of(const Rocefuzz__PeerRequest *step)
{
    enum roce_wr_opcode opcode = rf_wr_opcode(step->operation);
    bool known = (unsigned)step->operation < rocefuzz__operation__descriptor.n_values;

    return known && !(roce_wr_kind(opcode)->traits & ROCE_WR_LOCAL) ? opcode : ROCE_WR_SEND;
}

static void begin_message(struct rf_app *app, const struct rf_connection *connection,
                          const Rocefuzz__PeerRequest *step, struct progress *progress)
{
    enum roce_wr_opcode opcode = opcode_of(step);
    const struct roce_wr_kind *kind = roce_wr_kind(opcode);
    uint32_t length = length_of(app, connection, step, kind->traits & ROCE_WR_EIGHT_BYTES);
    struct rf_outgoing *message = &progress->message;

    *message = rf_peer_packet_to(connection);
    message->family = kind->packets;
    message->headers.opcode =
        connection->qp->type == ROCE_QPT_UC ? ROCE_TRANSPORT_UC : ROCE_TRANSPORT_RC;
    fill_in_operands(app, connection, step, opcode, length, &message->headers);
    progress->sent = 0;
    progress->left = kind->traits & ROCE_WR_GATHERS ? length : 0;
    progress->open = true;
    if (step->with_receive && kind->traits & ROCE_WR_MAY_SOLICIT)
        rf_expect_message(app, connection->qp, kind->embedded_in == ROCE_RDMA_WR ? 0 : length);
}

static bool is_read(const struct roce_headers *headers)
{
    return (headers->opcode & ~ROCE_TRANSPORT_MASK) == ROCE_OP_READ_REQUEST;
}

static struct rf_outgoing next_packet(struct progress *progress)
{
    struct rf_outgoing packet = progress->message;
    struct roce_headers *headers = &packet.headers;
    bool last = progress->left <= packet.mtu;

    headers->ack_request = last && headers->opcode == ROCE_TRANSPORT_RC;
    headers->opcode |= packet.family[roce_place(!progress->sent, last)];
    headers->psn = progress->psn;
    headers->payload_length = rf_min(progress->left, packet.mtu);
    packet.pattern = (uint64_t)headers->psn * packet.mtu;
    packet.newest_psn = headers->psn - 1;

    progress->psn += is_read(headers) ? roce_packet_count(headers->dma_length, packet.mtu) : 1;
    progress->psn &= ROCE_PSN_MASK;
    progress->sent += headers->payload_length;
    progress->left -= headers->payload_length;
    progress->open = !last;
    return packet;
}

static void send_as_datagram(struct rf_app *app, const Rocefuzz__PeerRequest *step)
{
    Rocefuzz__PeerDatagram datagram = ROCEFUZZ__PEER_DATAGRAM__INIT;

    datagram.has_qp = step->has_qp;
    datagram.qp = step->qp;
    datagram.length = step->length;
    datagram.has_immediate = step->operation == ROCEFUZZ__OPERATION__SEND_WITH_IMM;
    datagram.immediate = rf_operands(step->operands)->immediate;
    datagram.with_receive = step->with_receive;
    datagram.header = step->header;
    datagram.data = step->data;
    rf_do_peer_datagram(app, &datagram);
}

static void send_request(struct rf_app *app, const struct rf_connection *connection,
                         const Rocefuzz__PeerRequest *step)
{
    struct rf_peer_requester *peer = requester_for(app, connection);
    struct progress progress = peer->progress;
    uint32_t newest = peer->count ? sent_before(peer, 0)->packet.headers.psn : progress.psn - 1;
    uint32_t limit = rf_min(step->has_packets ? step->packets : UINT32_MAX, RF_MAX_PEER_PACKETS);

    progress.psn = rf_psn(step->psn, progress.psn, newest);

    bool in_sequence = progress.psn == peer->progress.psn;

    if (step->has_operation || !progress.open)
        begin_message(app, connection, step, &progress);
    for (uint32_t i = 0; i < limit && progress.open && rf_sim_spend(app->run); i++) {
        struct sent_packet *sent = &peer->history[peer->count++ % HISTORY];

        sent->packet = next_packet(&progress);
        sent->packet.data = step->data;
        sent->after = progress;
        sent->in_sequence = in_sequence;
        rf_peer_send(app, &sent->packet, step->header, i);
    }
    if (in_sequence)
        peer->progress = progress;
}

void rf_do_peer_request(struct rf_app *app, const Rocefuzz__PeerRequest *step)
{
    struct rf_connection connection;

    if (!rf_find_connection(app, RF_REF(step, qp), &connection))
        return;
    if (connection.qp->type == ROCE_QPT_UD)
        send_as_datagram(app, step);
    else
        send_request(app, &connection, step);
}

static void change_request(struct rf_app *app, const struct rf_connection *connection,
                           const Rocefuzz__PeerResend *step, struct rf_outgoing *packet)
{
    struct roce_headers *headers = &packet->headers;
    struct rf_place target;

    if (is_read(headers)) {
        uint32_t skipped =
            step->skip_responses % roce_packet_count(headers->dma_length, packet->mtu);

        headers->psn = (headers->psn + skipped) & ROCE_PSN_MASK;
        headers->address += skipped * packet->mtu;
        headers->dma_length -= skipped * packet->mtu;
    }
    if (!step->remote)
        return;
    aim(app, connection, step->remote, headers->dma_length, &target);
    if (step->remote->offset || step->remote->has_mr || step->remote->has_mw)
        headers->address = target.address;
    headers->rkey = target.key;
    headers->dma_length = target.length;
}

void rf_do_peer_resend(struct rf_app *app, const Rocefuzz__PeerResend *step)
{
    struct rf_connection connection;

    if (!rf_find_connection(app, RF_REF(step, qp), &connection) || !connection.qp->requester ||
        !connection.qp->requester->count)
        return;

    const struct rf_peer_requester *peer = connection.qp->requester;
    uint32_t back = step->back % rf_min(peer->count, HISTORY);

    for (uint32_t i = 0; i < step->packets && i <= back; i++) {
        struct rf_outgoing packet = sent_before(peer, back - i)->packet;

        change_request(app, &connection, step, &packet);
        rf_peer_send(app, &packet, step->header, i);
    }
}
