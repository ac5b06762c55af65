/* What each response and each timeout means for the requests of an RC QP. */
#include "oracles/model/internal.h"

#include <string.h>

enum {
    RETRY_FOR_EVER = 7,
    SYNDROME_RESERVED_BIT = 0x80,
};

/* The request that has the oldest unacknowledged PSN. There must be one. */
static struct model_send *in_flight(const struct model_sender *sender)
{
    struct model_send *send = sender->oldest;

    while (send->end <= sender->acknowledged)
        send = send->next;
    return send;
}

static void make_progress(struct model_sender *sender, struct model_send *send, uint64_t end)
{
    sender->acknowledged = end;
    send->answered = end == send->end;
    sender->timeouts = sender->setbacks = sender->rnr_naks = 0;
    sender->going_back = sender->rnr_waiting = sender->resend_due = false;
}

/* Acknowledges the PSNs before `end`, but none of a request that needs an answer of its own.
 * Returns whether one of those requests may have failed meanwhile, on a local key. */
static bool acknowledge(struct model_sender *sender, uint64_t end)
{
    bool doubtful = false;

    while (sender->acknowledged < end) {
        struct model_send *send = in_flight(sender);

        if (send->failed || send->operation->needs_answer)
            break;
        doubtful |= send->failures != 0;
        make_progress(sender, send, end < send->end ? end : send->end);
    }
    return doubtful;
}

static void go_back(struct model_sender *sender)
{
    sender->setbacks++;
    sender->going_back = sender->resend_due = true;
    sender->sent_twice = sender->sent;
}

/* An answer was lost. All that follows it says so too, but counts only once. */
static void take_implied_nak(struct model_sender *sender, bool maybe_for_duplicate)
{
    if (maybe_for_duplicate)
        sender->setbacks += !sender->going_back;
    else if (!sender->going_back)
        go_back(sender);
    /* It shows that the responder is alive, which voids a timeout that is not yet acted on. */
    sender->timeouts -= sender->timeouts > 0;
}

static void wait_for_receive(struct model_qp *qp, struct model_send *send)
{
    struct model_sender *sender = &qp->sender;

    if (qp->attr.rnr_retry != RETRY_FOR_EVER && sender->rnr_naks >= qp->attr.rnr_retry) {
        model_fail(send, ROCE_WC_RNR_RETRY_EXC_ERR);
        return;
    }
    sender->rnr_naks++;
    sender->timeouts = sender->setbacks = 0;
    sender->going_back = sender->rnr_waiting = sender->resend_due = true;
    sender->sent_twice = sender->sent;
}

static void take_nak(struct model_qp *qp, struct model_send *send, enum model_nak nak)
{
    if (nak == MODEL_NAK_INVALID)
        model_fail(send, ROCE_WC_REM_INV_REQ_ERR);
    else if (nak == MODEL_NAK_ACCESS)
        model_fail(send, ROCE_WC_REM_ACCESS_ERR);
    else if (nak == MODEL_NAK_OPERATION)
        model_fail(send, ROCE_WC_REM_OP_ERR);
    else if (qp->sender.rnr_waiting)
        return; /* it is about a packet that went out before the wait began */
    else if (nak == MODEL_NAK_SEQUENCE)
        go_back(&qp->sender);
    else
        wait_for_receive(qp, send);
}

/* After a READ was resumed, its responses may either start anew or go on. */
static bool opcode_fits(const struct model_send *send, uint64_t position,
                        const struct rf_packet *packet)
{
    bool atomic = send->operation->atomic && send->operation->scatters;

    if (!send->operation->needs_answer || atomic != (packet->action == RF_ACTION_ATOMIC_ACK))
        return false;
    if ((position + 1 == send->end) != ((packet->traits & RF_ENDS) != 0))
        return false;
    if (packet->traits & RF_STARTS)
        return position == send->first || send->resumed;
    return position != send->first;
}

static enum roce_wc_status take_answer(struct model_qp *qp, struct model_send *send,
                                       const struct rf_packet *packet)
{
    uint64_t position = qp->sender.acknowledged;
    uint64_t offset = (position - send->first) * send->mtu;
    uint64_t left = send->wr.opcode == ROCE_WR_RDMA_READ ? send->list.length - offset : 0;
    uint32_t length = left < send->mtu ? (uint32_t)left : send->mtu;
    const void *bytes = packet->payload;

    if (!opcode_fits(send, position, packet))
        return ROCE_WC_BAD_RESP_ERR;
    if (packet->payload_length != length)
        return ROCE_WC_LOC_LEN_ERR;
    if (packet->action == RF_ACTION_ATOMIC_ACK) {
        bytes = &packet->original;
        length = RF_ATOMIC_BYTES;
    }
    if (rf_model_plan(qp, &send->list, offset, bytes, length) != MODEL_REACHED)
        return ROCE_WC_LOC_PROT_ERR;
    make_progress(&qp->sender, send, position + 1);
    return ROCE_WC_SUCCESS;
}

enum model_nak rf_model_nak_of(const struct rf_packet *packet)
{
    uint8_t code = rf_syndrome_value(packet->syndrome);

    if (packet->action != RF_ACTION_ACK)
        return MODEL_NAK_NONE;
    if (rf_syndrome_kind(packet->syndrome) == RF_ACK_RNR)
        return MODEL_NAK_NOT_READY;
    if (rf_syndrome_kind(packet->syndrome) == RF_ACK_NAK && code <= RF_NAK_REMOTE_OPERATION)
        return (enum model_nak)code;
    return MODEL_NAK_NONE;
}

/* A response with a reserved syndrome, or a payload that its opcode lacks, is dropped. */
static bool is_well_formed(const struct rf_packet *packet)
{
    if (packet->payload_length > 0 && !(packet->traits & RF_HAS_PAYLOAD))
        return false;
    return !(packet->syndrome & SYNDROME_RESERVED_BIT) &&
           (rf_syndrome_kind(packet->syndrome) == RF_ACK_POSITIVE ||
            rf_model_nak_of(packet) != MODEL_NAK_NONE);
}

void rf_model_response_taken(struct model_qp *qp, const struct rf_packet *packet, uint64_t now)
{
    struct model_sender *sender = &qp->sender;
    uint64_t position = model_position(qp, packet->psn);
    enum model_nak nak = rf_model_nak_of(packet);
    bool ack = packet->action == RF_ACTION_ACK && nak == MODEL_NAK_NONE;

    if (!is_well_formed(packet) || position >= sender->sent || !model_sends(qp) || qp->states.due)
        return;
    sender->last_activity = now;

    /* Each response acknowledges the PSNs before its own. */
    bool doubtful = acknowledge(sender, position + ack);
    if (sender->acknowledged > position)
        return;
    struct model_send *send = in_flight(sender);
    if (send->failed)
        return;
    if (ack || sender->acknowledged < position) {
        take_implied_nak(sender, ack && position < sender->sent_twice);
    } else if (nak != MODEL_NAK_NONE) {
        take_nak(qp, send, nak);
    } else {
        enum roce_wc_status status = take_answer(qp, send, packet);

        if (status != ROCE_WC_SUCCESS)
            model_fail(send, status);
        qp->object.node->plan.optional |= doubtful;
    }
}

void rf_model_timer_fired(struct model_qp *qp, enum roce_timer_kind timer, uint64_t now)
{
    struct model_sender *sender = &qp->sender;

    sender->last_activity = now;
    if (timer == ROCE_TIMER_RNR)
        sender->rnr_waiting = false;
    if (timer == ROCE_TIMER_ACK && sender->acknowledged < sender->sent) {
        sender->timeouts++;
        sender->setbacks++;
    }
}
