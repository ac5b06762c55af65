/* The calls of libibverbs that never reach the kernel. They go through a context's table, where we
 * put ours in front of the provider's. Without this, the device is slower and checks less. */
#include "exec/preload/preload.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>

/* There is one provider, so these are the same for every context. */
static struct ibv_context_ops provider;
static struct ibv_cq_ex *(*provider_create_cq_ex)(struct ibv_context *,
                                                  struct ibv_cq_init_attr_ex *);
static int (*provider_start_poll)(struct ibv_cq_ex *, struct ibv_poll_cq_attr *);
static int (*provider_next_poll)(struct ibv_cq_ex *);
static struct ibv_qp *(*provider_create_qp_ex)(struct ibv_context *, struct ibv_qp_init_attr_ex *);
static int (*provider_wr_complete)(struct ibv_qp_ex *);

/* The completions that this thread has begun to poll last. */
static __thread struct batch {
    const struct ibv_cq_ex *cq;
    uint32_t taken;
    uint32_t known; /* to be in the ring */
} batch __attribute__((tls_model("initial-exec")));

/* Returns 0, or the positive errno that libibverbs gives. */
static int refusal(const char *call)
{
    return -roce_engine_calls->admit(call);
}

static void work_for_engine(void)
{
    struct roce_visit visit = roce_visit_begin();

    roce_engine_calls->polled(false);
    roce_visit_end(visit);
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    int error = refusal("ibv_poll_cq");
    int found = error ? -error : provider.poll_cq(cq, count, wc);

    if (!found && !roce_inside) {
        work_for_engine();
        found = provider.poll_cq(cq, count, wc);
    }
    if (found)
        roce_engine_calls->polled(true);
    return found;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    int error = provider_start_poll(cq, attr);

    if (error == ENOENT && !roce_inside) {
        work_for_engine();
        error = provider_start_poll(cq, attr);
    }
    if (error)
        return error;
    roce_engine_calls->polled(true);
    batch = (struct batch){cq, 1, 1};
    return 0;
}

/* Once rdma-core 44's provider has found no next entry, its ibv_end_poll corrupts the ring. */
static int next_poll(struct ibv_cq_ex *cq)
{
    if (batch.cq != cq || roce_inside)
        return provider_next_poll(cq);
    if (batch.taken == batch.known) {
        struct roce_visit visit = roce_visit_begin();

        batch.known = roce_engine_calls->completions(cq->handle);
        roce_visit_end(visit);
    }
    if (batch.taken >= batch.known)
        return ENOENT;
    batch.taken++;
    return provider_next_poll(cq);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    struct ibv_cq_ex *cq = provider_create_cq_ex(context, attr);

    if (cq) {
        provider_start_poll = cq->start_poll;
        provider_next_poll = cq->next_poll;
        cq->start_poll = start_poll;
        cq->next_poll = next_poll;
    }
    return cq;
}

static void found_no_room(const struct ibv_qp *qp, const char *call, uint64_t wr_id)
{
    struct roce_visit visit = roce_visit_begin();

    roce_engine_calls->send_refused(qp->handle, call, wr_id);
    roce_visit_end(visit);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    int error = refusal("ibv_post_send");

    if (error) {
        *bad_wr = wr;
        return error;
    }
    error = provider.post_send(qp, wr, bad_wr);
    if (error == ENOMEM && *bad_wr)
        found_no_room(qp, "ibv_post_send", (*bad_wr)->wr_id);
    return error;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    int error = provider_wr_complete(qp);

    if (error == ENOSPC || error == ENOMEM)
        found_no_room(&qp->qp_base, "ibv_wr_complete", qp->wr_id);
    return error;
}

/* A QP that was made with its send operations is the start of an extended one. */
static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_qp *qp = provider_create_qp_ex(context, attr);
    struct ibv_qp_ex *extended = (struct ibv_qp_ex *)qp;

    if (qp && (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && extended->wr_complete) {
        provider_wr_complete = extended->wr_complete;
        extended->wr_complete = wr_complete;
    }
    return qp;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    int error = refusal("ibv_post_recv");

    if (error) {
        *bad_wr = wr;
        return error;
    }
    error = provider.post_recv(qp, wr, bad_wr);
    if (!roce_inside) {
        struct roce_visit visit = roce_visit_begin();

        roce_engine_calls->posted_receive(qp->context->cmd_fd, qp->handle);
        roce_visit_end(visit);
    }
    return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    int error = refusal("ibv_post_srq_recv");

    if (!error)
        return provider.post_srq_recv(srq, wr, bad_wr);
    *bad_wr = wr;
    return error;
}

static void step_in(struct ibv_context *context)
{
    struct verbs_context *extended = verbs_get_ctx_op(context, create_cq_ex);

    provider = context->ops;
    context->ops.poll_cq = poll_cq;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
    if (extended) {
        provider_create_cq_ex = extended->create_cq_ex;
        extended->create_cq_ex = create_cq_ex;
        provider_create_qp_ex = extended->create_qp_ex;
        extended->create_qp_ex = create_qp_ex;
    }
}

/* A module that was loaded privately, as Python's are, hides libibverbs from RTLD_NEXT. */
static __typeof__(&ibv_open_device) find_original(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(&ibv_open_device) original = library ? dlsym(library, "ibv_open_device") : NULL;

    if (library)
        dlclose(library);
    return original ? original : ROCE_NEXT(ibv_open_device);
}

ROCE_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(&ibv_open_device) original = find_original();

    if (!original) {
        errno = ENOSYS;
        return NULL;
    }

    struct ibv_context *context = original(device);

    if (context && roce_is_device(context->cmd_fd))
        step_in(context);
    return context;
}
