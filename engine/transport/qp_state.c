#include "transport/qp_state.h"

#include "transport/response.h"

/* The application may already have seen a receive complete, so its sender gets the ACK. */
static void stop_traffic(struct roce_qp *qp)
{
    roce_ack_flush(qp);
    qp->receiver.responding = false;
    qp->attr.sq_draining = false;
    qp->sender.timed_out = false;
    roce_timer_stop(&qp->ack_timer);
    roce_timer_stop(&qp->rnr_timer);
    roce_packet_queue_clear(&qp->requests);
    roce_packet_queue_clear(&qp->responses);
}

void roce_qp_discard_work(struct roce_qp *qp)
{
    stop_traffic(qp);
    roce_sq_clear(&qp->sq);
    roce_ring_truncate(&qp->rq.wqes, 0);
    roce_ring_truncate(&qp->resources, 0);
    qp->sender = (struct roce_sender){0};
    qp->receiver = (struct roce_receiver){0};
    roce_cq_purge(qp->init.send_cq, qp);
    if (qp->init.recv_cq != qp->init.send_cq)
        roce_cq_purge(qp->init.recv_cq, qp);
}

/* What was posted before the QP left the SQE state is flushed, even if that has not happened yet.
 */
static void condemn_sends(struct roce_qp *qp)
{
    struct roce_send_queue *sq = &qp->sq;

    sq->begun = roce_sq_posted(sq);
    for (uint32_t sequence = sq->finished; sequence != sq->begun; sequence++)
        roce_sq_at(sq, sequence)->status = ROCE_WC_WR_FLUSH_ERR;
    qp->sender.sequence = sq->begun;
    qp->sender.offset = 0;
}

static void wake_for_state(struct roce_qp *qp)
{
    if (qp->attr.qp_state == ROCE_QPS_ERR)
        roce_task_wake(&qp->responder_task);
    if (qp->sq.wqes.count) {
        roce_task_wake(&qp->requester_task);
        roce_task_wake(&qp->completer_task);
    }
}

void roce_qp_enter(struct roce_qp *qp, enum roce_qp_state state)
{
    enum roce_qp_state from = qp->attr.qp_state;

    if (state == ROCE_QPS_RESET) {
        roce_qp_discard_work(qp);
        qp->attr = (struct roce_qp_attr){0};
    } else if (state == ROCE_QPS_ERR) {
        stop_traffic(qp);
    } else if (from == ROCE_QPS_SQE) {
        condemn_sends(qp);
    }
    qp->attr.sq_draining = state == ROCE_QPS_SQD && from == ROCE_QPS_RTS;
    qp->attr.qp_state = state;
    if (state != from)
        roce_qp_emit(
            qp, (struct roce_event){ROCE_EVENT_QP_STATE, .state = {ROCE_OBJECT_QP, from, state}});
    wake_for_state(qp);
}

void roce_qp_check_drained(struct roce_qp *qp)
{
    if (!qp->attr.sq_draining || qp->sq.retired != qp->sq.begun)
        return;
    qp->attr.sq_draining = false;
    if (qp->attr.en_sqd_async_notify)
        roce_async_raise(&qp->async, ROCE_ASYNC_SQ_DRAINED);
}

void roce_qp_complete(struct roce_qp *qp, struct roce_wc *wc, bool solicited)
{
    struct roce_cq *cq = wc->opcode & ROCE_WC_RECV ? qp->init.recv_cq : qp->init.send_cq;

    wc->qp = qp;
    wc->qp_num = qp->entry.number;
    if (roce_cq_push(cq, wc, solicited) || qp->attr.qp_state == ROCE_QPS_ERR)
        return;
    roce_qp_enter(qp, ROCE_QPS_ERR);
    roce_async_raise(&qp->async, ROCE_ASYNC_QP_FATAL);
}
