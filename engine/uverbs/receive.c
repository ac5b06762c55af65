/* Receive queues, shared or not. The engine gets copies of the requests when it asks for them; a
 * slot of the ring stays held until the engine is done with its copy, so both are full together. */
#include "uverbs/objects.h"

#include <string.h>

_Static_assert(sizeof(struct rxe_sge) == sizeof(struct roce_sge), "scatter lists are copied whole");

int roce_uv_receives_create(const struct roce_uv_file *file, uint32_t size, uint32_t max_sge,
                            struct roce_uv_receives *queue)
{
    size_t slot = sizeof(struct rxe_recv_wqe) + max_sge * sizeof(struct rxe_sge);

    *queue = (struct roce_uv_receives){.size = size, .max_sge = max_sge};
    return roce_uv_ring_create_for(file, size, slot, &queue->ring);
}

static int post(const struct roce_uverbs *uverbs, const struct roce_uv_receives *queue,
                const struct rxe_recv_wqe *shared, struct roce_qp *qp, struct roce_srq *srq)
{
    struct roce_sge list[ROCE_MAX_SGE];
    struct roce_recv_wr wr = {
        .wr_id = shared->wr_id,
        .sg_list = list,
        .num_sge = __atomic_load_n(&shared->dma.num_sge, __ATOMIC_RELAXED),
    };

    if (wr.num_sge <= queue->max_sge) {
        memcpy(list, shared->dma.sge, wr.num_sge * sizeof(list[0]));
        for (uint32_t i = 0; i < wr.num_sge; i++)
            list[i].lkey = roce_uv_lkey(uverbs, list[i].lkey);
    } else {
        /* No region has key 0, so the message that takes this request fails. */
        list[0] = (struct roce_sge){.length = ROCE_MAX_MESSAGE};
        wr.num_sge = roce_min(queue->max_sge, 1);
    }
    return qp ? roce_post_recv(qp, &wr, NULL) : roce_post_srq_recv(srq, &wr, NULL);
}

static void refill(const struct roce_uverbs *uverbs, struct roce_uv_receives *queue,
                   struct roce_qp *qp, struct roce_srq *srq)
{
    const struct rxe_recv_wqe *request;

    if (queue->refilling)
        return;
    queue->refilling = true;
    while ((request = roce_uv_ring_peek(&queue->ring))) {
        /* Posting may complete the request, and that releases its slot. */
        struct roce_uv_ring before = queue->ring;

        roce_uv_ring_advance(&queue->ring);
        if (post(uverbs, queue, request, qp, srq)) {
            queue->ring = before;
            break;
        }
    }
    queue->refilling = false;
}

void roce_uverbs_refill(struct roce_uverbs *uverbs, struct roce_qp *qp, struct roce_srq *srq)
{
    struct roce_entry *entry =
        roce_table_find(&uverbs->objects, roce_handle(qp ? (void *)qp : srq));

    if (!entry || uverbs->disowning)
        return;
    if (!qp) {
        refill(uverbs, &ROCE_CONTAINER_OF(entry, struct roce_uv_srq, object.entry)->queue, NULL,
               srq);
        return;
    }

    struct roce_uv_qp *owner = ROCE_CONTAINER_OF(entry, struct roce_uv_qp, object.entry);

    if (!owner->srq)
        refill(uverbs, &owner->receives, qp, NULL);
}

void roce_uverbs_posted_receive(struct roce_uverbs *uverbs, int fd, uint32_t qp_handle)
{
    const struct roce_uv_file *file = roce_uv_file_find(uverbs, fd);
    const struct roce_uv_qp *qp = file ? roce_uv_find(file, &roce_uv_qp_type, qp_handle) : NULL;

    if (qp && qp->state == ROCE_QPS_ERR)
        roce_uverbs_refill(uverbs, qp->object.core, NULL);
}

static int release_srq(struct roce_uv_object *object, bool force)
{
    int error = roce_srq_destroy(object->core);

    (void)force;
    if (!error)
        roce_uv_ring_free(object->file, &((struct roce_uv_srq *)object)->queue.ring);
    return error;
}

const struct roce_uv_type roce_uv_srq_type = {ROCE_OBJECT_SRQ, sizeof(struct roce_uv_srq),
                                              release_srq, true};

static int create_queue(const struct roce_uv_file *file, const struct roce_srq_attr *attr,
                        struct roce_uv_receives *queue)
{
    uint32_t size;

    if (attr->max_wr < 1 || attr->max_sge > roce_uv_limit(file->uverbs, ROCE_LIMIT_SGE) ||
        roce_uv_queue_size(file->uverbs, ROCE_UV_SHARED_QUEUE, attr->max_wr, &size))
        return -EINVAL;
    return roce_uv_receives_create(file, size, attr->max_sge ? attr->max_sge : 1, queue);
}

static int create_queues(struct roce_uv_srq *srq, struct roce_pd *pd, struct roce_srq_attr attr,
                         struct roce_srq **core)
{
    int error = create_queue(srq->object.file, &attr, &srq->queue);

    if (error)
        return error;
    attr.max_wr = srq->queue.size;
    attr.max_sge = srq->queue.max_sge;
    attr.context = srq;
    attr.on_event = roce_uv_async_event;
    error = roce_srq_create(pd, &attr, core);
    if (error)
        roce_uv_ring_free(srq->object.file, &srq->queue.ring);
    return error;
}

/* The limit is left out, as ibv_create_srq's manual says. */
static int create(const struct roce_uv_call *call, uint64_t user_handle, uint32_t pd_handle,
                  struct roce_srq_attr attr)
{
    struct ib_uverbs_create_srq_resp *out = call->out;
    struct rxe_create_srq_resp *driver_out = call->driver_out;
    struct roce_pd *pd = roce_uv_find_core(call->file, &roce_uv_pd_type, pd_handle);

    if (!roce_uv_limit(call->uverbs, ROCE_LIMIT_SRQ))
        return -EOPNOTSUPP;
    if (!pd)
        return -EINVAL;

    struct roce_uv_srq *srq = roce_uv_object_new(call->file, &roce_uv_srq_type);
    struct roce_srq *core;
    int error = srq ? create_queues(srq, pd, attr, &core) : -ENOMEM;

    if (error) {
        roce_free(call->uverbs->engine, srq);
        return error;
    }
    srq->object.user_handle = user_handle;
    driver_out->srq_num = out->srq_handle = roce_uv_object_add(&srq->object, core);
    driver_out->mi = roce_uv_ring_info(&srq->queue.ring);
    out->max_wr = srq->queue.size;
    out->max_sge = srq->queue.max_sge;
    return 0;
}

int roce_uv_create_srq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_create_srq *in = call->in;

    return create(call, in->user_handle, in->pd_handle,
                  (struct roce_srq_attr){.max_wr = in->max_wr, .max_sge = in->max_sge});
}

int roce_uv_create_srq_ex(const struct roce_uv_call *call)
{
    const struct ib_uverbs_create_xsrq *in = call->in;

    if (in->srq_type) /* XRC or tag matching */
        return -EOPNOTSUPP;
    return create(call, in->user_handle, in->pd_handle,
                  (struct roce_srq_attr){.max_wr = in->max_wr, .max_sge = in->max_sge});
}

static int resize(const struct roce_uv_call *call, struct roce_uv_srq *srq,
                  struct roce_srq_attr attr, unsigned mask)
{
    const struct rxe_modify_srq_cmd *driver_in = call->driver_in;
    const struct roce_uverbs *uverbs = call->uverbs;
    struct roce_uv_receives queue;
    int error = create_queue(call->file, &attr, &queue);

    if (error)
        return error;

    struct mminfo info = roce_uv_ring_info(&queue.ring);

    attr.max_wr = queue.size;
    error =
        uverbs->host.write_user(uverbs->context, driver_in->mmap_info_addr, &info, sizeof(info));
    if (!error && roce_uv_ring_peek(&srq->queue.ring)) /* the engine could not take them all */
        error = -ENOMEM;
    if (!error)
        error = roce_srq_modify(srq->object.core, &attr, mask);
    if (error) {
        roce_uv_ring_free(call->file, &queue.ring);
        return error;
    }
    roce_uv_ring_hold(&queue.ring, srq->queue.ring.held);
    roce_uv_ring_free(call->file, &srq->queue.ring);
    srq->queue = queue;
    return 0;
}

int roce_uv_modify_srq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_modify_srq *in = call->in;
    struct roce_uv_srq *srq = roce_uv_find(call->file, &roce_uv_srq_type, in->srq_handle);

    if (!srq)
        return -EINVAL;

    struct roce_srq_attr attr = {
        .max_wr = in->max_wr, .max_sge = srq->queue.max_sge, .limit = in->srq_limit};
    unsigned mask = in->attr_mask & (ROCE_SRQ_MAX_WR | ROCE_SRQ_LIMIT); /* Linux ignores others */

    refill(call->uverbs, &srq->queue, NULL, srq->object.core);
    if (mask & ROCE_SRQ_MAX_WR)
        return resize(call, srq, attr, mask);
    return roce_srq_modify(srq->object.core, &attr, mask);
}

int roce_uv_query_srq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_query_srq *in = call->in;
    const struct roce_srq *srq = roce_uv_find_core(call->file, &roce_uv_srq_type, in->srq_handle);
    struct roce_srq_attr attr;

    if (!srq)
        return -EINVAL;
    roce_srq_query(srq, &attr);
    *(struct ib_uverbs_query_srq_resp *)call->out = (struct ib_uverbs_query_srq_resp){
        .max_wr = attr.max_wr, .max_sge = attr.max_sge, .srq_limit = attr.limit};
    return 0;
}

int roce_uv_destroy_srq(const struct roce_uv_call *call)
{
    const struct ib_uverbs_destroy_srq *in = call->in;
    struct ib_uverbs_destroy_srq_resp *out = call->out;

    return roce_uv_destroy(call->file, &roce_uv_srq_type, in->srq_handle, &out->events_reported);
}
