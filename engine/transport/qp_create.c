/* The life of a QP: creation, accessors and destruction. */
#include "transport/qp_create.h"

#include "objects/call.h"
#include "transport/qp_state.h"
#include "transport/roles.h"

static void on_ack_timeout(struct roce_object *object)
{
    struct roce_qp *qp = (struct roce_qp *)object;

    qp->sender.timed_out = true;
    roce_task_wake(&qp->completer_task);
}

static void on_rnr_delay_over(struct roce_object *object)
{
    roce_task_wake(&((struct roce_qp *)object)->requester_task);
}

static void on_stall_over(struct roce_object *object)
{
    struct roce_qp *qp = (struct roce_qp *)object;

    roce_task_wake(&qp->responder_task);
    roce_task_wake(&qp->requester_task);
}

static bool qp_async_step(struct roce_object *object)
{
    return roce_async_deliver(&((struct roce_qp *)object)->async);
}

static void finalize_qp(struct roce_object *object)
{
    struct roce_qp *qp = (struct roce_qp *)object;

    roce_timer_stop(&qp->ack_timer);
    roce_timer_stop(&qp->rnr_timer);
    roce_timer_stop(&qp->stall_timer);
    roce_ring_free(&qp->sq.wqes);
    roce_ring_free(&qp->rq.wqes);
    roce_ring_free(&qp->resources);
    roce_put(&qp->device->object);
}

static void init_parts(struct roce_qp *qp)
{
    struct roce_object *object = &qp->object;

    roce_task_init(&qp->requester_task, object, ROCE_WORK_TASKS, roce_requester_step);
    roce_task_init(&qp->completer_task, object, ROCE_WORK_TASKS, roce_completer_step);
    roce_task_init(&qp->responder_task, object, ROCE_WORK_TASKS, roce_responder_step);
    roce_timer_init(&qp->ack_timer, object, ROCE_TIMER_ACK, on_ack_timeout);
    roce_timer_init(&qp->rnr_timer, object, ROCE_TIMER_RNR, on_rnr_delay_over);
    roce_timer_init(&qp->stall_timer, object, ROCE_TIMER_STALL, on_stall_over);
    roce_async_init(&qp->async, object, qp_async_step, qp->init.on_event, qp->init.context);
    roce_packet_queue_init(&qp->requests);
    roce_packet_queue_init(&qp->responses);
    qp->receive = (struct roce_recv_wqe *)(qp + 1);
    qp->mtu = roce_mtu_bytes(qp->device->attr.mtu);
}

static int acquire_resources(struct roce_qp *qp, uint32_t *number)
{
    struct roce_engine *engine = qp->object.engine;
    const struct roce_qp_cap *cap = &qp->init.cap;
    int error = roce_sq_init(&qp->sq, engine, cap);

    if (!error)
        error = roce_recv_queue_init(&qp->rq, engine, cap->max_recv_wr, cap->max_recv_sge);
    if (error || qp->init.qp_type == ROCE_QPT_GSI)
        return error;
    *number = 0;
    return roce_number_claim(engine, ROCE_NUMBER_QP, roce_table_has, &qp->device->qps, number);
}

/* The CQs and the SRQ cannot be destroyed before the QP, which does not touch them afterwards. */
static void publish(struct roce_qp *qp, struct roce_pd *pd, uint32_t number)
{
    qp->pd = pd ? roce_pd_join(pd) : NULL;
    qp->init.send_cq->users++;
    qp->init.recv_cq->users++;
    if (qp->init.srq)
        qp->init.srq->users++;
    roce_table_insert(qp->object.engine, &qp->device->qps, &qp->entry, number);
    roce_list_append(&qp->device->all_qps, &qp->link);
}

static void withdraw(struct roce_qp *qp)
{
    roce_list_remove(&qp->link);
    roce_table_remove(qp->object.engine, &qp->device->qps, &qp->entry);
    if (qp->init.srq)
        qp->init.srq->users--;
    qp->init.recv_cq->users--;
    qp->init.send_cq->users--;
    if (qp->pd) {
        roce_number_release(qp->object.engine, ROCE_NUMBER_QP, qp->entry.number);
        roce_pd_leave(qp->pd);
    }
}

int roce_qp_build(struct roce_device *device, struct roce_pd *pd,
                  const struct roce_qp_init_attr *attr, struct roce_qp **qp)
{
    uint32_t receive_sge = attr->srq ? attr->srq->queue.max_sge : attr->cap.max_recv_sge;
    uint32_t number = ROCE_GSI_QPN;
    int error;
    struct roce_qp *made = roce_device_create_object(
        device, ROCE_OBJECT_QP, sizeof(*made) + roce_recv_wqe_size(receive_sge), finalize_qp,
        &error);

    if (!made)
        return error;
    roce_get(&device->object);
    made->device = device;
    made->init = *attr;
    if (attr->srq)
        made->init.cap.max_recv_wr = made->init.cap.max_recv_sge = 0;
    init_parts(made);
    error = acquire_resources(made, &number);
    if (error) {
        roce_object_kill(&made->object);
        return error;
    }
    publish(made, pd, number);
    *qp = made;
    return 0;
}

static bool init_attr_valid(const struct roce_device *device, const struct roce_qp_init_attr *attr)
{
    const struct roce_qp_cap *cap = &attr->cap;

    if (attr->qp_type < ROCE_QPT_RC || attr->qp_type > ROCE_QPT_UD)
        return false;
    if (!attr->send_cq || attr->send_cq->device != device || !attr->recv_cq ||
        attr->recv_cq->device != device)
        return false;
    if (cap->max_send_wr > ROCE_MAX_WR || cap->max_send_sge > ROCE_MAX_SGE ||
        cap->max_inline_data > ROCE_MAX_INLINE)
        return false;
    if (attr->srq)
        return attr->srq->pd->device == device;
    return cap->max_recv_wr <= ROCE_MAX_WR && cap->max_recv_sge <= ROCE_MAX_SGE;
}

int roce_qp_create(struct roce_pd *pd, const struct roce_qp_init_attr *attr, struct roce_qp **qp)
{
    int error =
        init_attr_valid(pd->device, attr) ? roce_qp_build(pd->device, pd, attr, qp) : -EINVAL;

    return roce_emit_call(
        pd->object.engine,
        (struct roce_call){ROCE_VERB_QP_CREATE, error, pd, error ? NULL : *qp, .qp_init = attr});
}

int roce_qp_destroy(struct roce_qp *qp)
{
    int error = qp->groups || qp->cm_users ? -EBUSY : 0;

    if (!error)
        roce_qp_discard_work(qp);
    roce_qp_emit(qp, (struct roce_event){ROCE_EVENT_CALL,
                                         .call = {ROCE_VERB_QP_DESTROY, error, .target = qp}});
    if (error)
        return error;

    qp->attr.qp_state = ROCE_QPS_RESET;
    withdraw(qp);
    roce_task_cancel(&qp->requester_task);
    roce_task_cancel(&qp->completer_task);
    roce_task_cancel(&qp->responder_task);
    roce_task_cancel(&qp->async.task);
    roce_object_kill(&qp->object);
    return 0;
}

uint32_t roce_qp_num(const struct roce_qp *qp)
{
    return qp->entry.number;
}

void *roce_qp_context(const struct roce_qp *qp)
{
    return qp->init.context;
}

struct roce_pd *roce_qp_pd(const struct roce_qp *qp)
{
    return qp->pd;
}
