/* Draining: a marker that is posted in the error state is flushed after all that came before it. */
#include "objects/qp.h"

static int enter_error_state(struct roce_qp *qp)
{
    return roce_qp_modify(qp, &(struct roce_qp_attr){.qp_state = ROCE_QPS_ERR}, ROCE_QP_STATE);
}

int roce_drain_sq(struct roce_qp *qp, struct roce_cqe *done)
{
    const struct roce_rdma_wr marker = {
        .wr = {.wr_id = ROCE_DRAIN_WR_ID, .cqe = done, .opcode = ROCE_WR_RDMA_WRITE}};
    int error = roce_sq_full(&qp->sq) ? -ENOMEM : enter_error_state(qp);

    return error ? error : roce_post_send(qp, &marker.wr, NULL);
}

int roce_drain_rq(struct roce_qp *qp, struct roce_cqe *done)
{
    const struct roce_recv_wr marker = {.wr_id = ROCE_DRAIN_WR_ID, .cqe = done};

    if (qp->init.srq)
        return -EINVAL;

    int error = roce_ring_full(&qp->rq.wqes) ? -ENOMEM : enter_error_state(qp);

    return error ? error : roce_post_recv(qp, &marker, NULL);
}
