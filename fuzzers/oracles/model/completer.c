/* What each response and each timeout means for the requests of an RC QP. */
#include "oracles/model/internal.h"

/* The request that has the oldest unacknowledged PSN. There must be one. */
static struct model_send *in_flight(const struct model_requester *requester)
{
    struct model_send *send = requester->oldest;

    while (send->end <= requester->acknowledged)
        send = send->next;
    return send;
}

static void make_progress(struct model_requester *requester, struct model_send *send, int64_t end)
{
    requester->acknowledged = end;
    send->done = end == send->end;
    requester->outstanding_reads -= send->done && send->operation->needs_response;
    requester->retry = (struct model_retry){0};
    requester->timer_earliest_start = requester->last_activity;
}

/* Acknowledges the PSNs before `end`, but none of a request that needs a response of its own.
 * Returns whether one of those requests may have failed meanwhile, on a local key. */
static bool acknowledge(struct model_requester *requester, int64_t end)
{
    bool doubtful = false;

    while (requester->acknowledged < end) {
        struct model_send *send = in_flight(requester);

        if (send->failed || send->operation->needs_response)
            break;
        doubtful |= send->failures != 0;
        make_progress(requester, send, end < send->end ? end : send->end);
    }
    return doubtful;
}

/* A requester that is about to go back anyway need not pay for that a second time. */
static void allow_retry(struct model_requester *requester)
{
    requester->retry.after_loss |= !requester->may_go_back;
    requester->may_go_back = true;
}

static void go_back(struct model_requester *requester)
{
    requester->retry.losses++;
    requester->retry.going_back = requester->retry.resend_due = true;
    requester->sent_twice = requester->sent;
}

/* A response was lost. All that follows it says so too, but counts only once. */
static void take_implied_nak(struct model_requester *requester, bool maybe_for_duplicate)
{
    if (maybe_for_duplicate) {
        requester->retry.losses += !requester->retry.going_back;
    } else if (!requester->retry.going_back) {
        go_back(requester);
        /* After a timeout, this may as well answer the packets that were sent before it. */
        requester->retry.resend_due = !requester->has_timed_out;
    }
    /* It shows that the responder is alive, which voids a timeout that is not yet acted on. */
    requester->retry.timeouts -= requester->retry.timeouts > 0;
}

static void wait_for_receive(struct model_qp *qp, struct model_send *send)
{
    struct model_requester *requester = &qp->requester;

    if (qp->attr.rnr_retry != MODEL_INFINITE_RNR_RETRY &&
        requester->retry.rnr_naks >= qp->attr.rnr_retry) {
        model_fail(send, ROCE_WC_RNR_RETRY_EXC_ERR);
        return;
    }
    requester->retry.rnr_naks++;
    requester->retry.timeouts = requester->retry.losses = 0;
    requester->retry.going_back = requester->retry.rnr_waiting = requester->retry.resend_due = true;
    requester->sent_twice = requester->sent;
}

static void take_nak(struct model_qp *qp, struct model_send *send, enum model_nak nak)
{
    if (nak == MODEL_NAK_INVALID)
        model_fail(send, ROCE_WC_REM_INV_REQ_ERR);
    else if (nak == MODEL_NAK_ACCESS)
        model_fail(send, ROCE_WC_REM_ACCESS_ERR);
    else if (nak == MODEL_NAK_OPERATION)
        model_fail(send, ROCE_WC_REM_OP_ERR);
    else if (qp->requester.retry.rnr_waiting)
        return; /* it is about a packet that went out before the wait began */
    else if (nak == MODEL_NAK_SEQUENCE)
        go_back(&qp->requester);
    else
        wait_for_receive(qp, send);
}

/* After a READ was resumed, its responses may either start anew or go on. */
static bool opcode_fits(const struct model_send *send, int64_t position,
                        const struct rf_packet *packet)
{
    bool atomic = send->operation->atomic && send->operation->scatters;

    if (!send->operation->needs_response || atomic != (packet->action == RF_ACTION_ATOMIC_ACK))
        return false;
    if ((position + 1 == send->end) != ((packet->traits & RF_ENDS) != 0))
        return false;
    if (packet->traits & RF_STARTS)
        return position == send->first || send->resumed;
    return position != send->first;
}

static enum roce_wc_status take_response(const struct rf_model *model, struct model_qp *qp,
                                         struct model_send *send)
{
    const struct rf_packet *packet = &model->packet;
    int64_t position = qp->requester.acknowledged;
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
    if (model->sees_memory && rf_model_plan(qp, &send->list, offset, bytes, length) != MODEL_MAPPED)
        return ROCE_WC_LOC_PROT_ERR;
    make_progress(&qp->requester, send, position + 1);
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
    return (packet->payload_length == 0 || packet->traits & RF_HAS_PAYLOAD) &&
           !rf_syndrome_fault(packet);
}

/* Further RNR NAKs during the wait are for packets that were sent before it. */
static void allow_rnr_retry(struct model_requester *requester, const struct rf_packet *nak,
                            uint64_t now)
{
    requester->retry.after_rnr_nak = requester->may_go_back = true;
    if (!requester->retry.rnr_waiting)
        requester->retry.rnr_deadline = now + rf_rnr_delay_ns(rf_syndrome_value(nak->syndrome));
}

void rf_model_response_taken(const struct rf_model *model, struct model_qp *qp)
{
    const struct rf_packet *packet = &model->packet;
    struct model_requester *requester = &qp->requester;
    int64_t position = model_position(qp, packet->psn);
    enum model_nak nak = rf_model_nak_of(packet);
    bool ack = packet->action == RF_ACTION_ACK && nak == MODEL_NAK_NONE;

    if (!is_well_formed(packet) || position >= requester->sent || !model_sends(qp) ||
        qp->states.due)
        return;
    requester->last_activity = requester->timer_latest_start = model->now;
    requester->retry.timed_out = false;

    /* Each response acknowledges the PSNs before its own. */
    bool doubtful = acknowledge(requester, position + ack);
    if (requester->acknowledged > position)
        return;
    struct model_send *send = in_flight(requester);
    bool implied_nak = ack || requester->acknowledged < position;
    if (implied_nak || nak == MODEL_NAK_SEQUENCE)
        allow_retry(requester);
    else if (nak == MODEL_NAK_NOT_READY)
        allow_rnr_retry(requester, packet, model->now);
    if (send->failed)
        return;
    if (implied_nak) {
        take_implied_nak(requester, ack && position < requester->sent_twice);
    } else if (nak != MODEL_NAK_NONE) {
        take_nak(qp, send, nak);
    } else {
        enum roce_wc_status status = take_response(model, qp, send);

        if (status != ROCE_WC_SUCCESS)
            model_fail(send, status);
        if (doubtful)
            model->node->plan->optional = true;
    }
}

void rf_model_timer_fired(struct model_qp *qp, enum roce_timer_kind timer, uint64_t now)
{
    struct model_requester *requester = &qp->requester;

    requester->last_activity = now;
    if (timer == ROCE_TIMER_RNR)
        requester->retry.rnr_waiting = false;
    if (timer != ROCE_TIMER_ACK)
        return;
    requester->timer_earliest_start = requester->timer_latest_start = now;
    allow_retry(requester);
    if (requester->acknowledged < requester->sent) {
        requester->has_timed_out = requester->retry.timed_out = true;
        requester->retry.timeouts++;
        requester->retry.losses++;
    }
}
