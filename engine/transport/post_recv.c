/* Posting to the receive queue of a QP or an SRQ. */
#include "objects/qp.h"

static int post_to_qp(struct roce_object *object, const struct roce_recv_wr *wr)
{
    struct roce_qp *qp = (struct roce_qp *)object;
    bool usable = qp->attr.qp_state != ROCE_QPS_RESET && !qp->init.srq;
    int error = usable ? roce_recv_queue_push(&qp->rq, wr) : -EINVAL;

    roce_qp_emit(qp, (struct roce_event){ROCE_EVENT_POST_RECV, .post_recv = {wr, error}});
    if (!error && qp->attr.qp_state == ROCE_QPS_ERR)
        roce_task_wake(&qp->responder_task);
    return error;
}

static int post_to_srq(struct roce_object *object, const struct roce_recv_wr *wr)
{
    int error = roce_recv_queue_push(&((struct roce_srq *)object)->queue, wr);

    roce_emit(object->engine,
              &(struct roce_event){ROCE_EVENT_POST_RECV, object->handle, .post_recv = {wr, error}});
    return error;
}

static int post_chain(struct roce_object *object,
                      int (*post)(struct roce_object *object, const struct roce_recv_wr *wr),
                      const struct roce_recv_wr *wr, const struct roce_recv_wr **bad_wr)
{
    while (wr) {
        int error = post(object, wr);

        if (error) {
            if (bad_wr)
                *bad_wr = wr;
            return error;
        }
        wr = wr->next; /* before the hand-off, after which a completion may free the request */
        roce_yield(object->engine);
    }
    return 0;
}

int roce_post_recv(struct roce_qp *qp, const struct roce_recv_wr *wr,
                   const struct roce_recv_wr **bad_wr)
{
    return post_chain(&qp->object, post_to_qp, wr, bad_wr);
}

int roce_post_srq_recv(struct roce_srq *srq, const struct roce_recv_wr *wr,
                       const struct roce_recv_wr **bad_wr)
{
    return post_chain(&srq->object, post_to_srq, wr, bad_wr);
}
