#include "transport/sender.h"

void roce_sender_note_finished(struct roce_qp *qp)
{
    struct roce_send_queue *sq = &qp->sq;

    for (; sq->finished != sq->begun; sq->finished++) {
        const struct roce_send_wqe *wqe = roce_sq_at(sq, sq->finished);

        if (wqe->status != ROCE_WC_SUCCESS || wqe->acknowledged != wqe->packets)
            return;
        if (wqe->kind->traits & ROCE_WR_RD_ATOMIC)
            qp->sender.outstanding_reads--;
    }
}

void roce_sender_rewind(struct roce_qp *qp)
{
    struct roce_sender *sender = &qp->sender;
    const struct roce_send_queue *sq = &qp->sq;

    sender->sequence = sq->finished;
    sender->psn = sender->oldest_psn;
    sender->ack_req_psn = sender->oldest_psn;
    sender->offset =
        sq->finished == sq->begun ? 0 : roce_sq_at(sq, sq->finished)->acknowledged * qp->mtu;
}

void roce_sender_restart_timer(struct roce_qp *qp)
{
    struct roce_sender *sender = &qp->sender;

    sender->timed_out = false;
    if (qp->attr.timeout && sender->ack_req_psn != sender->oldest_psn)
        roce_timer_start(&qp->ack_timer, roce_exponent_ns(qp->attr.timeout));
    else
        roce_timer_stop(&qp->ack_timer);
}
