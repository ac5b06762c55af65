/* Completion queues. The engine's CQ holds a completion only until it is published to the ring. */
#include "uverbs/objects.h"

enum {
    MAX_STRICT_BACKLOG = 8192,
};

static int release_cq(struct roce_uv_object *object, bool force)
{
    struct roce_uv_cq *cq = (struct roce_uv_cq *)object;
    int error = roce_cq_destroy(object->core);

    (void)force;
    if (error)
        return error;
    roce_list_remove(&cq->changed);
    roce_uv_strict_clear(cq);
    roce_uv_ring_free(object->file, &cq->ring);
    roce_uv_events_drop(cq->channel, object, NULL);
    roce_uv_file_put(cq->channel);
    return 0;
}

const struct roce_uv_type roce_uv_cq_type = {ROCE_OBJECT_CQ, sizeof(struct roce_uv_cq), release_cq,
                                             true};

void roce_uv_cq_changed(struct roce_uv_cq *cq)
{
    if (roce_list_empty(&cq->changed))
        roce_list_append(&cq->object.file->uverbs->changed_cqs, &cq->changed);
}

static void on_completion(struct roce_cq *core, void *context)
{
    struct roce_uv_cq *cq = context;

    (void)core;
    if (roce_uv_is_strict(cq->object.file->uverbs))
        return;
    cq->notify = true;
    roce_uv_cq_changed(cq);
}

/* Either queue can be the first to overflow. */
static void on_overrun(void *context, enum roce_async_type type)
{
    struct roce_uv_cq *cq = context;

    if (cq->overrun)
        return;
    cq->overrun = true;
    roce_uv_report_overrun(cq);
    roce_uv_async_event(&cq->object, type);
}

/* What the engine's queue holds came before the completion that it has lost. */
static void on_engine_overrun(void *context, enum roce_async_type type)
{
    struct roce_uv_cq *cq = context;

    if (!roce_uv_is_strict(cq->object.file->uverbs))
        roce_uv_cq_publish(cq);
    on_overrun(cq, type);
}

bool roce_uv_cq_show(struct roce_uv_cq *cq, struct roce_uv_qp *qp, const struct ib_uverbs_wc *entry)
{
    if (!cq->overrun && roce_uv_ring_count(&cq->ring) < cq->size &&
        roce_uv_ring_push(&cq->ring, entry, sizeof(*entry)))
        return true;
    on_overrun(cq, ROCE_ASYNC_CQ_ERR);
    roce_uv_qp_break(qp);
    return false;
}

void roce_uv_cq_publish(struct roce_uv_cq *cq)
{
    bool strict = roce_uv_is_strict(cq->object.file->uverbs);
    struct roce_wc wc;

    while (roce_cq_take(cq->object.core, &wc)) {
        if (strict)
            continue;

        struct ib_uverbs_wc entry = roce_uv_cq_entry(&wc);

        roce_uv_cq_show(cq, roce_qp_context(wc.qp), &entry);
    }
    if (strict)
        roce_uv_strict_publish(cq);
    if (cq->notify) {
        struct ib_uverbs_comp_event_desc event = {.cq_handle = cq->object.user_handle};

        cq->notify = false;
        roce_uv_event_add(cq->channel, &cq->object, &cq->object.notifications_read, &event,
                          sizeof(event));
    }
}

uint32_t roce_uverbs_completions(const struct roce_uverbs *uverbs, uint32_t cq_handle)
{
    const struct roce_uv_cq *cq = roce_uv_object_of(uverbs, &roce_uv_cq_type, cq_handle);

    return cq ? roce_uv_ring_count(&cq->ring) : 0;
}

int roce_uv_create_channel(const struct roce_uv_call *call)
{
    struct ib_uverbs_create_comp_channel_resp *out = call->out;
    struct roce_uv_file *channel;
    int error = roce_uv_channel_open(call->uverbs, ROCE_FILE_COMPLETIONS, &channel);

    if (!error)
        out->fd = channel->fd;
    return error;
}

static int create_ring(const struct roce_uv_file *file, uint32_t cqe, uint32_t *size,
                       struct roce_uv_ring *ring)
{
    if (cqe < 1 || roce_uv_queue_size(file->uverbs, ROCE_UV_COMPLETION_QUEUE, cqe, size))
        return -EINVAL;
    return roce_uv_ring_create(file, roce_uv_ring_capacity(*size), sizeof(struct ib_uverbs_wc),
                               ring);
}

/* A strict device's host publishes after each piece of work, so the engine's queue can be short. */
static uint32_t engine_size_of(const struct roce_uverbs *uverbs, uint32_t size)
{
    return roce_uv_is_strict(uverbs) ? roce_min(size, MAX_STRICT_BACKLOG) : size;
}

static int create_queues(struct roce_uv_cq *cq, uint32_t cqe, struct roce_cq **core)
{
    const struct roce_uv_file *file = cq->object.file;
    int error = create_ring(file, cqe, &cq->size, &cq->ring);

    if (error)
        return error;

    struct roce_cq_attr attr = {engine_size_of(file->uverbs, cq->size), cq, on_completion,
                                on_engine_overrun};

    error = roce_cq_create(file->uverbs->device, &attr, core);
    if (error)
        roce_uv_ring_free(file, &cq->ring);
    return error;
}

static int create(const struct roce_uv_call *call, const struct ib_uverbs_ex_create_cq *in)
{
    struct ib_uverbs_create_cq_resp *out = call->out;
    struct rxe_create_cq_resp *driver_out = call->driver_out;
    struct roce_uv_file *channel = roce_uv_file_find(call->uverbs, in->comp_channel);

    if (in->comp_vector >= call->uverbs->profile->completion_vectors || in->comp_mask)
        return -EINVAL;
    if (in->flags)
        return -EOPNOTSUPP;
    if (in->comp_channel >= 0 && (!channel || channel->kind != ROCE_FILE_COMPLETIONS))
        return -EBADF;

    struct roce_uv_cq *cq = roce_uv_object_new(call->file, &roce_uv_cq_type);
    struct roce_cq *core;
    int error = cq ? create_queues(cq, in->cqe, &core) : -ENOMEM;

    if (error) {
        roce_free(call->uverbs->engine, cq);
        return error;
    }
    roce_list_init(&cq->changed);
    roce_list_init(&cq->held);
    roce_list_init(&cq->shown);
    cq->object.user_handle = in->user_handle;
    cq->channel = channel;
    if (channel)
        channel->references++;
    out->cq_handle = roce_uv_object_add(&cq->object, core);
    out->cqe = cq->size;
    driver_out->mi = roce_uv_ring_info(&cq->ring);
    return 0;
}

int roce_uv_create_cq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_create_cq *in = call->in;

    return create(call, &(struct ib_uverbs_ex_create_cq){.user_handle = in->user_handle,
                                                         .cqe = in->cqe,
                                                         .comp_vector = in->comp_vector,
                                                         .comp_channel = in->comp_channel});
}

int roce_uv_create_cq_ex(const struct roce_uv_call *call)
{
    ((struct ib_uverbs_ex_create_cq_resp *)call->out)->response_length = call->out_size;
    return create(call, call->in);
}

int roce_uv_resize_cq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_resize_cq *in = call->in;
    struct roce_uv_cq *cq = roce_uv_find(call->file, &roce_uv_cq_type, in->cq_handle);
    struct roce_uv_ring ring;
    uint32_t size;
    int error = cq ? create_ring(call->file, in->cqe, &size, &ring) : -EINVAL;

    if (error)
        return error;

    uint32_t count = roce_uv_ring_count(&cq->ring);

    error = count > in->cqe ? -EINVAL
                            : roce_cq_resize(cq->object.core, engine_size_of(call->uverbs, size));
    if (error) {
        roce_uv_ring_free(call->file, &ring);
        return error;
    }
    for (uint32_t i = 0; i < count; i++)
        roce_uv_ring_push(&ring, roce_uv_ring_entry(&cq->ring, count, i),
                          sizeof(struct ib_uverbs_wc));
    roce_uv_ring_free(call->file, &cq->ring);
    cq->ring = ring;
    ((struct ib_uverbs_resize_cq_resp *)call->out)->cqe = cq->size = size;
    ((struct rxe_resize_cq_resp *)call->driver_out)->mi = roce_uv_ring_info(&ring);
    return 0;
}

int roce_uv_arm_cq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_req_notify_cq *in = call->in;
    struct roce_uv_cq *cq = roce_uv_find(call->file, &roce_uv_cq_type, in->cq_handle);

    if (!cq)
        return -EINVAL;
    call->uverbs->waits++;
    if (call->uverbs->profile->notifies_on_arming && !in->solicited_only &&
        roce_uv_ring_count(&cq->ring)) {
        cq->armed = false;
        cq->notify = true;
        roce_uv_cq_changed(cq);
        return 0;
    }
    cq->solicited_only = in->solicited_only && (cq->solicited_only || !cq->armed);
    cq->armed = true;
    roce_cq_arm(cq->object.core, in->solicited_only);
    return 0;
}

int roce_uv_destroy_cq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_destroy_cq *in = call->in;
    struct ib_uverbs_destroy_cq_resp *out = call->out;
    const struct roce_uv_cq *cq = roce_uv_find_any(call->file, &roce_uv_cq_type, in->cq_handle);

    if (!cq)
        return -ENOENT;
    out->comp_events_reported = cq->object.notifications_read;
    return roce_uv_destroy(call->file, &roce_uv_cq_type, in->cq_handle,
                           &out->async_events_reported);
}
