#include "objects/srq.h"

#include "objects/call.h"

static bool sizes_valid(uint32_t max_wr, uint32_t limit)
{
    return max_wr && max_wr <= ROCE_MAX_WR && limit <= max_wr;
}

static bool srq_async_step(struct roce_object *object)
{
    return roce_async_deliver(&((struct roce_srq *)object)->async);
}

static void finalize_srq(struct roce_object *object)
{
    roce_ring_free(&((struct roce_srq *)object)->queue.wqes);
}

static int create_srq(struct roce_pd *pd, const struct roce_srq_attr *attr, struct roce_srq **out)
{
    int error = -EINVAL;

    if (!sizes_valid(attr->max_wr, attr->limit) || attr->max_sge > ROCE_MAX_SGE)
        return error;

    struct roce_srq *srq =
        roce_device_create_object(pd->device, ROCE_OBJECT_SRQ, sizeof(*srq), finalize_srq, &error);

    if (!srq)
        return error;
    error = roce_recv_queue_init(&srq->queue, pd->object.engine, attr->max_wr, attr->max_sge);
    if (error) {
        roce_object_kill(&srq->object);
        return error;
    }
    srq->pd = roce_pd_join(pd);
    srq->limit = attr->limit;
    roce_async_init(&srq->async, &srq->object, srq_async_step, attr->on_event, attr->context);
    *out = srq;
    return 0;
}

int roce_srq_create(struct roce_pd *pd, const struct roce_srq_attr *attr, struct roce_srq **srq)
{
    int error = create_srq(pd, attr, srq);

    return roce_emit_call(pd->object.engine, (struct roce_call){ROCE_VERB_SRQ_CREATE, error, pd,
                                                                error ? NULL : *srq, .srq = attr});
}

static int modify_srq(struct roce_srq *srq, const struct roce_srq_attr *attr, unsigned mask)
{
    uint32_t max_wr = mask & ROCE_SRQ_MAX_WR ? attr->max_wr : srq->queue.wqes.capacity;
    uint32_t limit = mask & ROCE_SRQ_LIMIT ? attr->limit : srq->limit;

    if ((mask & ~(unsigned)(ROCE_SRQ_MAX_WR | ROCE_SRQ_LIMIT)) || !sizes_valid(max_wr, limit))
        return -EINVAL;

    int error = mask & ROCE_SRQ_MAX_WR ? roce_ring_resize(&srq->queue.wqes, max_wr) : 0;

    if (!error)
        srq->limit = limit;
    return error;
}

int roce_srq_modify(struct roce_srq *srq, const struct roce_srq_attr *attr, unsigned mask)
{
    int error = modify_srq(srq, attr, mask);

    return roce_emit_call(srq->object.engine, (struct roce_call){ROCE_VERB_SRQ_MODIFY, error, srq,
                                                                 .value = mask, .srq = attr});
}

void roce_srq_query(const struct roce_srq *srq, struct roce_srq_attr *attr)
{
    *attr = (struct roce_srq_attr){srq->queue.wqes.capacity, srq->queue.max_sge, srq->limit,
                                   srq->async.context, srq->async.handler};
}

int roce_srq_destroy(struct roce_srq *srq)
{
    struct roce_call call = {ROCE_VERB_SRQ_DESTROY, srq->users ? -EBUSY : 0, .target = srq};

    if (roce_emit_call(srq->object.engine, call))
        return call.result;
    roce_task_cancel(&srq->async.task);
    roce_pd_leave(srq->pd);
    roce_object_kill(&srq->object);
    return 0;
}

void roce_srq_check_limit(struct roce_srq *srq)
{
    if (srq->queue.wqes.count >= srq->limit)
        return;
    srq->limit = 0;
    roce_async_raise(&srq->async, ROCE_ASYNC_SRQ_LIMIT_REACHED);
}
