/* Receive queues and completion queues. */
#include "oracles/model/internal.h"

struct model_receive_queue *rf_model_receive_queue(struct model_object *object)
{
    if (object->kind == ROCE_OBJECT_SRQ)
        return &((struct model_srq *)object)->queue;

    struct model_qp *qp = (struct model_qp *)object;
    return qp->srq ? &qp->srq->queue : &qp->receives;
}

void rf_model_receive_posted(struct rf_model *model, const struct roce_recv_wr *wr)
{
    struct model_receive_queue *queue = rf_model_receive_queue(model->object);
    struct model_receive *receive = rf_scratch(model->run, sizeof(*receive));
    uint32_t access = ROCE_ACCESS_LOCAL_WRITE | (model->qp ? 0 : MODEL_ACCESS_SRQ);

    receive->wr_id = wr->wr_id;
    receive->cqe = wr->cqe;
    receive->list =
        (struct model_list){rf_model_copy(model, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list)),
                            wr->num_sge, access, model_length_of(wr->sg_list, wr->num_sge)};
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = receive;
    queue->newest = receive;
    queue->count++;
}

void rf_model_receive_taken(struct model_qp *qp)
{
    struct model_receive_queue *queue = rf_model_receive_queue(&qp->object);

    if (!queue->oldest)
        return;
    qp->responder.held = queue->oldest;
    qp->responder.take_due = false;
    queue->oldest = queue->oldest->next;
    queue->count--;
    if (qp->srq && queue->count < qp->srq->limit) {
        qp->srq->limit = 0;
        model_require(&qp->srq->object.events, ROCE_ASYNC_SRQ_LIMIT_REACHED);
    }
}

struct roce_wc rf_model_completion_for(const struct model_qp *qp, uint64_t wr_id,
                                       struct roce_cqe *cqe, enum roce_wc_status status)
{
    return (struct roce_wc){
        .wr_id = wr_id,
        .cqe = cqe,
        .qp = (struct roce_qp *)qp->object.real,
        .qp_num = qp->number,
        .status = status,
        .opcode = ROCE_WC_RECV,
    };
}

struct roce_wc rf_model_flushed_receive(const struct model_qp *qp)
{
    const struct model_receive *held = qp->responder.held;

    return rf_model_completion_for(qp, held->wr_id, held->cqe, ROCE_WC_WR_FLUSH_ERR);
}

struct model_qp *rf_model_qp_of(const struct rf_model *model, const struct roce_wc *wc)
{
    for (struct model_object *qp = model->node->live[ROCE_OBJECT_QP]; qp; qp = qp->next)
        if (qp->real == wc->qp)
            return (struct model_qp *)qp;
    return NULL;
}

static void overflow(struct model_cq *cq, struct model_qp *qp)
{
    if (!cq->overflowed)
        model_require(&cq->object.events, ROCE_ASYNC_CQ_ERR);
    cq->overflowed = true;
    if (qp->attr.qp_state != ROCE_QPS_ERR) {
        model_require(&qp->object.events, ROCE_ASYNC_QP_FATAL);
        model_require(&qp->states, ROCE_QPS_ERR);
    }
}

static void add_completion(struct rf_model *model, struct model_qp *qp, const struct roce_wc *wc,
                           bool solicited)
{
    struct model_cq *cq = (struct model_cq *)model->object;
    struct model_completion *completion = rf_scratch(model->run, sizeof(*completion));

    completion->wc = *wc;
    completion->qp = qp;
    *(cq->oldest ? &cq->newest->next : &cq->oldest) = completion;
    cq->newest = completion;
    cq->count++;
    if (cq->arming == MODEL_ARMED ||
        (cq->arming == MODEL_ARMED_SOLICITED && (solicited || wc->status != ROCE_WC_SUCCESS))) {
        cq->arming = MODEL_UNARMED;
        cq->notifications_due++;
    }
}

void rf_model_completed(struct rf_model *model, const struct roce_event *event)
{
    const struct roce_wc *wc = event->completion.wc;
    struct model_qp *qp = rf_model_qp_of(model, wc);
    bool solicited = false;

    if (!qp)
        return;
    if (wc->opcode & ROCE_WC_RECV) {
        solicited = qp->responder.completion_due && qp->responder.solicited;
        qp->responder.completion_due = false;
        qp->responder.held = NULL;
    } else {
        qp->requester.completion_due = false;
    }
    if (event->completion.lost)
        overflow((struct model_cq *)model->object, qp);
    else
        add_completion(model, qp, wc, solicited);
}

void rf_model_notified(struct model_cq *cq)
{
    if (cq->notifications_due > 0)
        cq->notifications_due--;
    cq->callbacks_due += cq->has_callback;
}

void rf_model_polled(struct model_cq *cq)
{
    const struct model_completion *completion = cq->oldest;

    if (!completion)
        return;
    cq->oldest = completion->next;
    cq->count--;
    if (!(completion->wc.opcode & ROCE_WC_RECV))
        completion->qp->requester.polled = completion->wc.sequence + 1;
}

static void purge(struct model_cq *cq, const struct model_qp *qp)
{
    struct model_completion **link = &cq->oldest;

    while (*link) {
        if ((*link)->qp == qp) {
            *link = (*link)->next;
            cq->count--;
        } else {
            cq->newest = *link;
            link = &(*link)->next;
        }
    }
}

void rf_model_purge_completions(const struct model_qp *qp)
{
    if (!qp->send_cq)
        return; /* the model follows only the transport */
    purge(qp->send_cq, qp);
    purge(qp->recv_cq, qp);
}
