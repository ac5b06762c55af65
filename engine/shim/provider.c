#include "shim/provider.h"

#define FRAME __builtin_frame_address(0)

/* There is one provider, so these are the same for every object. */
static struct {
    struct ibv_context_ops ops;
    struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *, struct ibv_cq_init_attr_ex *);
    struct ibv_qp *(*create_qp_ex)(struct ibv_context *, struct ibv_qp_init_attr_ex *);
    int (*start_poll)(struct ibv_cq_ex *, struct ibv_poll_cq_attr *);
    int (*next_poll)(struct ibv_cq_ex *);
    int (*wr_complete)(struct ibv_qp_ex *);
} provider;

static uint32_t status_bit(enum ibv_wc_status status)
{
    return UINT32_C(1) << status % 32;
}

static int roce_shim_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
    struct roce_shim_poll poll = {.call = ROCE_SHIM_POLL_CQ, .cq = cq->handle};
    int error = roce_shim_on_call(poll.call, FRAME);

    if (error)
        return -error;
    poll.count = provider.ops.poll_cq(cq, room, wc);
    if (!poll.count && roce_shim_on_poll(&poll, FRAME))
        poll.count = provider.ops.poll_cq(cq, room, wc);
    for (uint32_t i = 0; i < poll.count; i++)
        poll.statuses |= status_bit(wc[i].status);
    if (poll.count)
        roce_shim_on_poll(&poll, FRAME);
    return (int)poll.count;
}

static int took_one(enum roce_shim_call call, const struct ibv_cq_ex *cq, int error,
                    const void *frame)
{
    if (!error)
        roce_shim_on_poll(&(struct roce_shim_poll){call, cq->handle, 1, status_bit(cq->status)},
                          frame);
    return error;
}

static int roce_shim_start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    const struct roce_shim_poll empty = {.call = ROCE_SHIM_START_POLL, .cq = cq->handle};
    int error = roce_shim_on_call(empty.call, FRAME);

    if (!error)
        error = provider.start_poll(cq, attr);
    if (error == ENOENT && roce_shim_on_poll(&empty, FRAME))
        error = provider.start_poll(cq, attr);
    return took_one(empty.call, cq, error, FRAME);
}

/* Once rdma-core 44's provider has found no next entry, its ibv_end_poll corrupts the ring. */
static int roce_shim_next_poll(struct ibv_cq_ex *cq)
{
    int error = roce_shim_has_next(cq->handle) ? provider.next_poll(cq) : ENOENT;

    return took_one(ROCE_SHIM_NEXT_POLL, cq, error, FRAME);
}

static struct ibv_cq_ex *roce_shim_create_cq_ex(struct ibv_context *context,
                                                struct ibv_cq_init_attr_ex *attr)
{
    struct ibv_cq_ex *cq = provider.create_cq_ex(context, attr);

    if (cq) {
        provider.start_poll = cq->start_poll;
        provider.next_poll = cq->next_poll;
        cq->start_poll = roce_shim_start_poll;
        cq->next_poll = roce_shim_next_poll;
    }
    return cq;
}

static int posted(enum roce_shim_call call, const struct ibv_qp *qp, int error,
                  const uint64_t *refused_wr_id)
{
    roce_shim_on_post(&(struct roce_shim_post){call, qp->context->cmd_fd, qp->handle, error,
                                               refused_wr_id != NULL,
                                               refused_wr_id ? *refused_wr_id : 0, 0});
    return error;
}

static int posted_receives(struct roce_shim_post post, const struct ibv_recv_wr *wr, int error)
{
    post.error = error;
    post.wr_id = wr ? wr->wr_id : 0;
    for (; wr && !error; wr = wr->next)
        post.receives++;
    roce_shim_on_post(&post);
    return error;
}

static int roce_shim_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
                               struct ibv_send_wr **bad_wr)
{
    int error = roce_shim_on_call(ROCE_SHIM_POST_SEND, FRAME);

    if (error) {
        *bad_wr = wr;
        return error;
    }
    error = provider.ops.post_send(qp, wr, bad_wr);
    return posted(ROCE_SHIM_POST_SEND, qp, error,
                  error == ENOMEM && *bad_wr ? &(*bad_wr)->wr_id : NULL);
}

static int roce_shim_wr_complete(struct ibv_qp_ex *qp)
{
    int error = roce_shim_on_call(ROCE_SHIM_WR_COMPLETE, FRAME);

    if (error) {
        ibv_wr_abort(qp);
        return error;
    }
    error = provider.wr_complete(qp);
    return posted(ROCE_SHIM_WR_COMPLETE, &qp->qp_base, error,
                  error == ENOSPC || error == ENOMEM ? &qp->wr_id : NULL);
}

/* A QP that was made with its send operations is the start of an extended one. */
static struct ibv_qp *roce_shim_create_qp_ex(struct ibv_context *context,
                                             struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_qp *qp = provider.create_qp_ex(context, attr);
    struct ibv_qp_ex *extended = (struct ibv_qp_ex *)qp;

    if (qp && (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && extended->wr_complete) {
        provider.wr_complete = extended->wr_complete;
        extended->wr_complete = roce_shim_wr_complete;
    }
    return qp;
}

static int roce_shim_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
                               struct ibv_recv_wr **bad_wr)
{
    int error = roce_shim_on_call(ROCE_SHIM_POST_RECV, FRAME);

    if (!error)
        return posted_receives(
            (struct roce_shim_post){ROCE_SHIM_POST_RECV, qp->context->cmd_fd, .qp = qp->handle}, wr,
            provider.ops.post_recv(qp, wr, bad_wr));
    *bad_wr = wr;
    return error;
}

static int roce_shim_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
                                   struct ibv_recv_wr **bad_wr)
{
    int error = roce_shim_on_call(ROCE_SHIM_POST_SRQ_RECV, FRAME);

    if (!error)
        return posted_receives((struct roce_shim_post){ROCE_SHIM_POST_SRQ_RECV, .fd = -1}, wr,
                               provider.ops.post_srq_recv(srq, wr, bad_wr));
    *bad_wr = wr;
    return error;
}

void roce_shim_attach(struct ibv_context *context)
{
    struct verbs_context *extended = verbs_get_ctx_op(context, create_cq_ex);

    provider.ops = context->ops;
    context->ops.poll_cq = roce_shim_poll_cq;
    context->ops.post_send = roce_shim_post_send;
    context->ops.post_recv = roce_shim_post_recv;
    context->ops.post_srq_recv = roce_shim_post_srq_recv;
    if (extended) {
        provider.create_cq_ex = extended->create_cq_ex;
        extended->create_cq_ex = roce_shim_create_cq_ex;
        provider.create_qp_ex = extended->create_qp_ex;
        extended->create_qp_ex = roce_shim_create_qp_ex;
    }
}
