/* The calls of libibverbs that never reach the kernel. They go through tables, in which we put ours
 * in front of the provider's. The linker sends ibv_open_device here. */
#include "verbs/fiber.h"
#include "verbs/world.h"

#include <rdma/rdma_cma.h>

/* There is one provider, so these are the same for every object. */
static struct ibv_context_ops provider;
static struct ibv_cq_ex provider_cq;
static int (*provider_wr_complete)(struct ibv_qp_ex *);
static struct ibv_cq_ex *(*provider_create_cq_ex)(struct ibv_context *,
                                                  struct ibv_cq_init_attr_ex *);
static struct ibv_qp *(*provider_create_qp_ex)(struct ibv_context *, struct ibv_qp_init_attr_ex *);

/* Returns 0, or the positive errno that libibverbs gives. */
static int refusal(const char *call)
{
    RF_VB_CALL(task);

    return -rf_vb_admit(task->side, call);
}

static int begin_post(const void *frame)
{
    struct rf_vb_task *task = rf_vb_caller;

    rf_vb_stack_walk(&task->site, frame, rf_vb_fiber_top(task->fiber));
    return refusal("ibv_post_send");
}

static void begin_call(void)
{
    RF_VB_CALL(task);

    rf_vb_moment(task);
    task->tasks_at_last_verb = task->side->world->task_count;
}

static void polled(struct ibv_cq *cq, int count, const char *call, const void *frame)
{
    RF_VB_CALL(task);

    if (count)
        rf_vb_stack_walk(&task->site, frame, rf_vb_fiber_top(task->fiber));
    roce_uverbs_polled(task->side->uverbs, cq->handle, count);
    if (count)
        rf_vb_stir(task->side);
    else if (call)
        rf_vb_idle(task, (struct rf_vb_wait){call, .subject = cq, .cq = cq->handle});
}

static void note_status(const char *call, enum ibv_wc_status status)
{
    RF_VB_CALL(task);

    rf_vb_note_completion(task, call, status);
}

/* Passes on what a post gives. */
static int posted(const char *call, int error)
{
    if (error)
        rf_vb_note_error(call, error);
    return error;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    begin_call();

    int found = provider.poll_cq(cq, count, wc);

    polled(cq, found, "ibv_poll_cq", __builtin_frame_address(0));
    for (int i = 0; i < found; i++)
        note_status("ibv_poll_cq", wc[i].status);
    return found;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    begin_call();

    int error = provider_cq.start_poll(cq, attr);

    polled(ibv_cq_ex_to_cq(cq), !error, "ibv_start_poll", __builtin_frame_address(0));
    if (!error)
        note_status("ibv_start_poll", cq->status);
    return error;
}

/* Once rdma-core 44's provider has found no next entry, its ibv_end_poll corrupts the ring. */
static int next_poll(struct ibv_cq_ex *cq)
{
    if (!roce_uverbs_can_poll(rf_vb_caller->side->uverbs, cq->handle))
        return ENOENT;

    int error = provider_cq.next_poll(cq);

    polled(ibv_cq_ex_to_cq(cq), !error, NULL, __builtin_frame_address(0));
    if (!error)
        note_status("ibv_next_poll", cq->status);
    return error;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    struct ibv_cq_ex *cq = provider_create_cq_ex(context, attr);

    if (cq) {
        provider_cq = *cq;
        cq->start_poll = start_poll;
        cq->next_poll = next_poll;
    }
    return cq;
}

static void found_no_room(struct ibv_qp *qp, const char *call, uint64_t wr_id)
{
    RF_VB_CALL(task);
    struct rf_vb_object *object = rf_vb_object(task->side, qp->handle);

    if (object && !task->grace)
        rf_vb_stack_take(&object->refused);
    roce_uverbs_send_refused(task->side->uverbs, qp->handle, call, wr_id);
    rf_vb_idle(task, (struct rf_vb_wait){call, .subject = qp});
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    int error = begin_post(__builtin_frame_address(0));

    if (error) {
        *bad_wr = wr;
        return error;
    }
    error = provider.post_send(qp, wr, bad_wr);
    if (error == ENOMEM && *bad_wr)
        found_no_room(qp, "ibv_post_send", (*bad_wr)->wr_id);
    return posted("ibv_post_send", error);
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    int error = begin_post(__builtin_frame_address(0));

    if (error) {
        ibv_wr_abort(qp);
        return error;
    }
    error = provider_wr_complete(qp);
    if (error == ENOSPC || error == ENOMEM)
        found_no_room(&qp->qp_base, "ibv_wr_complete", qp->wr_id);
    return posted("ibv_wr_complete", error);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_qp *qp = provider_create_qp_ex(context, attr);
    struct ibv_qp_ex *extended = qp ? ibv_qp_to_qp_ex(qp) : NULL;

    if (extended && extended->wr_complete) {
        provider_wr_complete = extended->wr_complete;
        extended->wr_complete = wr_complete;
    }
    return qp;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    begin_call();

    int error = refusal("ibv_post_recv");

    if (error) {
        *bad_wr = wr;
        return error;
    }
    error = posted("ibv_post_recv", provider.post_recv(qp, wr, bad_wr));

    RF_VB_CALL(task);

    roce_uverbs_posted_receive(task->side->uverbs, qp->context->cmd_fd, qp->handle);
    return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    begin_call();

    int error = refusal("ibv_post_srq_recv");

    if (!error)
        return posted("ibv_post_srq_recv", provider.post_srq_recv(srq, wr, bad_wr));
    *bad_wr = wr;
    return error;
}

/* Naming a call from each part of the archives links that part, ahead of any shared library. */
void rf_vb_check_linking(void)
{
    const void *const calls[] = {ibv_get_device_list, ibv_alloc_pd,   ibv_fork_init,
                                 ibv_wc_status_str,   rdma_create_id, rdma_getaddrinfo};

    for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
        if (!rf_vb_in_rdma_core(calls[i]))
            rf_fatal(
                "the target must get rdma-core from libibverbs.a and librdmacm.a, and be linked "
                "by GNU ld or lld without link-time optimization");
    }
}

struct ibv_context *__real_ibv_open_device(struct ibv_device *device);
struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device);

struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device)
{
    if (!rf_vb_caller)
        rf_fatal("only rf_verbs_client, rf_verbs_server and their threads can open the device");

    struct ibv_context *context = __real_ibv_open_device(device);

    if (!context)
        return NULL;

    struct verbs_context *extended = verbs_get_ctx(context);

    provider = context->ops;
    context->ops.poll_cq = poll_cq;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
    provider_create_cq_ex = extended->create_cq_ex;
    extended->create_cq_ex = create_cq_ex;
    provider_create_qp_ex = extended->create_qp_ex;
    extended->create_qp_ex = create_qp_ex;
    return context;
}
