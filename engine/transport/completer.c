/* The completer: it takes responses and timeouts, and retires requests in order, one a step. */
#include "transport/acknowledge.h"
#include "transport/qp_state.h"
#include "transport/roles.h"
#include "transport/sender.h"

enum {
    NO_OPCODE = 0xff
};

static struct roce_wc completion_of(const struct roce_send_queue *sq, enum roce_wc_status status)
{
    const struct roce_send_wqe *wqe = roce_sq_at(sq, sq->retired);
    struct roce_wc wc = {.wr_id = wqe->wr_id,
                         .cqe = wqe->cqe,
                         .sequence = sq->retired,
                         .status = status,
                         .opcode = wqe->kind->completion};

    if (status == ROCE_WC_SUCCESS) {
        wc.byte_len = (uint32_t)wqe->length;
        wc.wc_flags = wqe->kind->traits & ROCE_WR_IMMEDIATE ? ROCE_WC_WITH_IMM : 0;
    }
    return wc;
}

static void retire(struct roce_qp *qp, enum roce_wc_status status)
{
    struct roce_send_queue *sq = &qp->sq;
    struct roce_wc wc = completion_of(sq, status);
    bool signalled =
        qp->init.sq_sig_all || (roce_sq_at(sq, sq->retired)->flags & ROCE_SEND_SIGNALED);

    /* A flush passes the other marks by. */
    sq->begun += sq->begun == sq->retired;
    sq->finished += sq->finished == sq->retired;
    sq->retired++;
    roce_ring_pop(&sq->wqes);
    if (status == ROCE_WC_WR_FLUSH_ERR && roce_qp_sends(qp)) {
        /* The QP has left SQE, and newer requests may be over already, or fenced behind this one.
         */
        roce_sender_note_finished(qp);
        roce_task_wake(&qp->requester_task);
    }
    if (status == ROCE_WC_SUCCESS)
        roce_count(qp->device, ROCE_COUNTER_MESSAGES_SENT);

    roce_qp_emit(qp, (struct roce_event){ROCE_EVENT_SEND_RETIRED, .send = {wc.sequence, status}});
    if (signalled || status != ROCE_WC_SUCCESS)
        roce_qp_complete(qp, &wc, false);
}

/* Nobody may see the completion of a failure, and then find the QP still working. */
static void retire_failed(struct roce_qp *qp, enum roce_wc_status status)
{
    roce_lock(qp->object.engine);
    retire(qp, status);
    if (roce_qp_sends(qp))
        roce_qp_enter(qp, roce_qp_is_reliable(qp) ? ROCE_QPS_ERR : ROCE_QPS_SQE);
    roce_unlock(qp->object.engine);
}

/* Whether the oldest request is over, and how it ended. */
static bool oldest_is_over(const struct roce_qp *qp, enum roce_wc_status *status)
{
    const struct roce_send_queue *sq = &qp->sq;

    if (!sq->wqes.count)
        return false;
    if (sq->retired != sq->finished) {
        *status = ROCE_WC_SUCCESS;
        return true;
    }
    *status = roce_qp_sends(qp) ? roce_sq_at(sq, sq->retired)->status : ROCE_WC_WR_FLUSH_ERR;
    return *status != ROCE_WC_SUCCESS && (sq->retired != sq->begun || !roce_qp_sends(qp));
}

static void take_packet(struct roce_qp *qp, struct roce_packet *packet)
{
    roce_packet_emit(packet, ROCE_EVENT_PACKET_TAKEN, &qp->object, false);

    enum roce_outcome outcome = roce_take_response(qp, packet);

    roce_qp_emit_step(qp, ROCE_ROLE_COMPLETER, packet->headers.opcode, outcome);
    roce_packet_release(packet);
}

bool roce_completer_step(struct roce_object *object)
{
    struct roce_qp *qp = (struct roce_qp *)object;
    enum roce_wc_status status;

    if (oldest_is_over(qp, &status)) {
        if (status == ROCE_WC_SUCCESS || status == ROCE_WC_WR_FLUSH_ERR)
            retire(qp, status);
        else
            retire_failed(qp, status);
        roce_qp_check_drained(qp);
    } else if (qp->responses.count) {
        take_packet(qp, roce_packet_queue_pop(&qp->responses));
    } else if (qp->sender.timed_out) {
        /* Last, because a response that has been waiting may make the timeout void. */
        roce_qp_emit_step(qp, ROCE_ROLE_COMPLETER, NO_OPCODE, roce_take_timeout(qp));
    }
    return qp->responses.count || qp->sender.timed_out || oldest_is_over(qp, &status);
}
