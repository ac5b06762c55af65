#include "objects/cq.h"

#include "objects/call.h"
#include "objects/qp.h"

static bool size_valid(uint32_t cqe)
{
    return cqe && cqe <= ROCE_MAX_CQE;
}

static void emit_plain(const struct roce_cq *cq, enum roce_event_type type)
{
    if (!cq->consumer)
        roce_emit(cq->object.engine,
                  &(struct roce_event){.type = type, .object = cq->object.handle});
}

static bool notify_step(struct roce_object *object)
{
    struct roce_cq *cq = (struct roce_cq *)object;

    if (!cq->notifications)
        return false;
    cq->notifications--;
    emit_plain(cq, ROCE_EVENT_NOTIFY_HANDLER);
    cq->attr.on_completion(cq, cq->attr.context);
    return cq->notifications > 0;
}

static bool cq_async_step(struct roce_object *object)
{
    return roce_async_deliver(&((struct roce_cq *)object)->async);
}

static void finalize_cq(struct roce_object *object)
{
    struct roce_cq *cq = (struct roce_cq *)object;

    roce_ring_free(&cq->completions);
    roce_put(&cq->device->object);
}

static int create_cq(struct roce_device *device, const struct roce_cq_attr *attr,
                     struct roce_cq **out)
{
    int error = -EINVAL;

    if (!size_valid(attr->cqe))
        return error;

    struct roce_cq *cq =
        roce_device_create_object(device, ROCE_OBJECT_CQ, sizeof(*cq), finalize_cq, &error);

    if (!cq)
        return error;
    roce_get(&device->object);
    cq->device = device;
    cq->attr = *attr;
    roce_task_init(&cq->notify_task, &cq->object, ROCE_WORK_CALLBACKS, notify_step);
    roce_async_init(&cq->async, &cq->object, cq_async_step, attr->on_event, attr->context);
    error = roce_ring_init(&cq->completions, cq->object.engine, attr->cqe, sizeof(struct roce_wc));
    if (error)
        roce_object_kill(&cq->object);
    else
        *out = cq;
    return error;
}

int roce_cq_create(struct roce_device *device, const struct roce_cq_attr *attr, struct roce_cq **cq)
{
    int error = create_cq(device, attr, cq);

    return roce_emit_call(
        device->object.engine,
        (struct roce_call){ROCE_VERB_CQ_CREATE, error, device, error ? NULL : *cq, .cq = attr});
}

int roce_cq_create_internal(struct roce_device *device, uint32_t cqe, struct roce_task *consumer,
                            struct roce_cq **cq)
{
    int error = create_cq(device, &(struct roce_cq_attr){.cqe = cqe}, cq);

    if (!error)
        (*cq)->consumer = consumer;
    return error;
}

int roce_cq_resize(struct roce_cq *cq, uint32_t cqe)
{
    int error = size_valid(cqe) ? roce_ring_resize(&cq->completions, cqe) : -EINVAL;

    return roce_emit_call(cq->object.engine,
                          (struct roce_call){ROCE_VERB_CQ_RESIZE, error, cq, .value = cqe});
}

int roce_cq_destroy(struct roce_cq *cq)
{
    struct roce_call call = {ROCE_VERB_CQ_DESTROY, cq->users ? -EBUSY : 0, .target = cq};

    if (!cq->consumer)
        roce_emit_call(cq->object.engine, call);
    if (call.result)
        return call.result;
    roce_task_cancel(&cq->notify_task);
    roce_task_cancel(&cq->async.task);
    roce_object_kill(&cq->object);
    return 0;
}

void *roce_cq_context(const struct roce_cq *cq)
{
    return cq->attr.context;
}

static void emit_completion(const struct roce_cq *cq, enum roce_event_type type,
                            const struct roce_wc *wc, bool solicited, bool lost)
{
    if (!cq->consumer)
        roce_emit(cq->object.engine, &(struct roce_event){type, cq->object.handle,
                                                          .completion = {wc, solicited, lost}});
}

static void notify(struct roce_cq *cq)
{
    cq->arming = ROCE_UNARMED;
    emit_plain(cq, ROCE_EVENT_NOTIFY);
    if (cq->attr.on_completion) {
        cq->notifications++;
        roce_task_wake(&cq->notify_task);
    }
}

bool roce_cq_push(struct roce_cq *cq, const struct roce_wc *wc, bool solicited)
{
    bool lost = cq->overflowed || roce_ring_full(&cq->completions);
    bool urgent = solicited || wc->status != ROCE_WC_SUCCESS;

    emit_completion(cq, ROCE_EVENT_COMPLETION, wc, solicited, lost);
    if (lost) {
        if (!cq->overflowed)
            roce_async_raise(&cq->async, ROCE_ASYNC_CQ_ERR);
        cq->overflowed = true;
        return false;
    }

    *(struct roce_wc *)roce_ring_push(&cq->completions) = *wc;
    wc->qp->completions++;
    if (cq->consumer)
        roce_task_wake(cq->consumer);
    if (cq->arming == ROCE_ARMED_ALL || (cq->arming == ROCE_ARMED_SOLICITED && urgent))
        notify(cq);
    roce_yield(cq->object.engine);
    return true;
}

void roce_cq_purge(struct roce_cq *cq, struct roce_qp *qp)
{
    uint32_t kept = 0;

    if (!qp->completions) /* Many QPs may share a long CQ. */
        return;
    for (uint32_t i = 0; i < cq->completions.count; i++) {
        struct roce_wc wc = *(const struct roce_wc *)roce_ring_at(&cq->completions, i);

        if (wc.qp != qp)
            *(struct roce_wc *)roce_ring_at(&cq->completions, kept++) = wc;
    }
    qp->completions -= cq->completions.count - kept;
    roce_ring_truncate(&cq->completions, kept);
}

bool roce_cq_arm(struct roce_cq *cq, bool solicited_only)
{
    if (cq->arming != ROCE_ARMED_ALL)
        cq->arming = solicited_only ? ROCE_ARMED_SOLICITED : ROCE_ARMED_ALL;
    roce_emit_call(cq->object.engine,
                   (struct roce_call){ROCE_VERB_CQ_ARM, 0, cq, .value = solicited_only});
    return cq->completions.count > 0;
}

bool roce_cq_take(struct roce_cq *cq, struct roce_wc *wc)
{
    if (!cq->completions.count) {
        emit_plain(cq, ROCE_EVENT_POLL_EMPTY);
        return false;
    }
    *wc = *(const struct roce_wc *)roce_ring_at(&cq->completions, 0);
    roce_ring_pop(&cq->completions);
    wc->qp->completions--;
    emit_completion(cq, ROCE_EVENT_POLL, wc, false, false);
    return true;
}

void roce_wc_release(const struct roce_wc *wc)
{
    struct roce_send_queue *sq = &wc->qp->sq;

    /* Only a retired request that still holds its slot can move the mark. */
    if ((wc->opcode & ROCE_WC_RECV) || wc->sequence - sq->released >= sq->retired - sq->released)
        return;
    sq->released = wc->sequence + 1;
    roce_qp_emit(wc->qp,
                 (struct roce_event){ROCE_EVENT_RELEASE, .send = {wc->sequence, wc->status}});
}

size_t roce_cq_poll(struct roce_cq *cq, size_t count, struct roce_wc *wc)
{
    size_t taken = 0;

    for (; taken < count && roce_cq_take(cq, &wc[taken]); taken++)
        roce_wc_release(&wc[taken]);
    return taken;
}

size_t roce_cq_process(struct roce_cq *cq, size_t budget)
{
    size_t taken = 0;
    struct roce_wc wc;

    roce_get(&cq->object);
    for (; taken < budget && roce_cq_poll(cq, 1, &wc); taken++)
        if (wc.cqe)
            wc.cqe->done(cq, &wc);
    roce_put(&cq->object);
    return taken;
}
