/* Posts receives: those that a step asks for, and those that its messages need. */
#include "program/requests.h"
#include "program/steps.h"

#include <string.h>

enum {
    USUAL_RECEIVE_MTUS = 4,
    ENDLESS_RNR_RETRIES = 7,
};

/* Where receives go: to the SRQ if there is one, else to the QP. */
struct queue {
    struct rf_qp *qp;
    struct rf_srq *srq;
    struct rf_scale scale;
};

static unsigned *spare_count(const struct queue *queue)
{
    return queue->srq ? &queue->srq->spare_receives : &queue->qp->spare_receives;
}

static void build_scatter(struct rf_app *app, const struct queue *queue,
                          const Rocefuzz__ReceiveRequest *request, struct rf_scatter *scatter)
{
    struct rf_scatter_plan plan = {request->local, request->n_local, request->length,
                                   .none = request->no_scatter_list};

    rf_build_scatter(app, queue->srq ? queue->srq->object.pd : queue->qp->object.pd, &plan,
                     queue->scale, scatter);
}

static int call_post(struct rf_app *app, const struct queue *queue,
                     const struct roce_recv_wr *first, const struct roce_recv_wr **bad)
{
    rf_begin_call(app);

    int error = queue->srq ? roce_post_srq_recv(queue->srq->object.live, first, bad)
                           : roce_post_recv(queue->qp->object.live, first, bad);

    rf_check_post(app, error, *bad);
    rf_end_call(app);
    return error;
}

static int post_chain(struct rf_app *app, const struct queue *queue, const Rocefuzz__PostRecv *step)
{
    static const Rocefuzz__ReceiveRequest plain = ROCEFUZZ__RECEIVE_REQUEST__INIT;
    size_t count = rf_min(step->n_requests ? step->n_requests : 1, RF_MAX_CHAIN);
    uint64_t first_id = app->last_wr_id + 1;
    const struct roce_recv_wr *first = NULL;
    const struct roce_recv_wr **link = &first;
    const struct roce_recv_wr *bad = NULL;
    struct rf_scatter scatter;

    for (size_t i = 0; i < count; i++) {
        build_scatter(app, queue, step->n_requests ? step->requests[i] : &plain, &scatter);

        struct rf_request_memory memory =
            RF_REQUEST_MEMORY(app, step->storage, sizeof(*first), scatter.count);
        struct roce_recv_wr *wr = memory.request;

        *wr = (struct roce_recv_wr){NULL, ++app->last_wr_id, memory.cqe, memory.entries,
                                    scatter.count};
        if (scatter.count)
            memcpy(memory.entries, scatter.entries, scatter.count * sizeof(*memory.entries));
        app->receive_memory[wr->wr_id % RF_RECENT_RECEIVES] = scatter.first_memory;
        *link = wr;
        link = &wr->next;
    }

    int error = call_post(app, queue, first, &bad);

    *spare_count(queue) += error ? (bad ? bad->wr_id - first_id : 0) : count;
    return error;
}

static struct queue queue_of(struct rf_app *app, struct rf_qp *qp)
{
    struct rf_connection connection;

    rf_query_connection(app, qp, &connection);

    uint32_t usual = USUAL_RECEIVE_MTUS * rf_min(connection.mtu, app->setup_mtu);

    return (struct queue){qp, qp->srq, {usual, connection.mtu, qp->max_inline, 0}};
}

static struct rf_qp *receiver_of(struct rf_app *app, const Rocefuzz__PostRecv *step)
{
    struct rf_connection connection;

    if (!rf_find_connection(app, RF_REF(step, qp), &connection))
        return NULL;
    if (!step->has_qp && connection.partner && connection.partner->object.live)
        return connection.partner;
    return connection.qp;
}

void rf_do_post_recv(struct rf_app *app, const Rocefuzz__PostRecv *step)
{
    struct rf_qp *qp = receiver_of(app, step);
    struct rf_srq *srq = step->has_srq ? rf_find(app, RF_SRQ, RF_REF(step, srq)) : NULL;
    struct queue queue = {.scale = {USUAL_RECEIVE_MTUS * app->setup_mtu, .mtu = app->setup_mtu}};

    if (qp)
        queue = queue_of(app, qp);
    if (srq || step->bypass_srq)
        queue.srq = srq;
    if (queue.qp || queue.srq)
        post_chain(app, &queue, step);
}

static int post_one(struct rf_app *app, struct rf_qp *qp, uint64_t length)
{
    static const Rocefuzz__PostRecv plain = ROCEFUZZ__POST_RECV__INIT;
    const struct queue queue = {qp, qp->srq, {.usual = rf_min(length, UINT32_MAX)}};

    return post_chain(app, &queue, &plain);
}

void rf_expect_message(struct rf_app *app, struct rf_qp *qp, uint64_t length)
{
    if (!qp || !qp->object.live)
        return;

    unsigned *spare = spare_count(&(struct queue){.qp = qp, .srq = qp->srq});

    if (!*spare)
        post_one(app, qp, length + (qp->type == ROCE_QPT_UD ? ROCE_GRH_BYTES : 0));
    if (*spare)
        --*spare;
}

void rf_expect_multicast(struct rf_app *app, const struct roce_gid *group, uint64_t length)
{
    for (struct rf_object *qp = app->all[RF_QP]; qp; qp = qp->next) {
        if (rf_is_member((struct rf_qp *)qp, group))
            rf_expect_message(app, (struct rf_qp *)qp, length);
    }
}

static bool partner_retries_for_ever(struct rf_app *app, struct rf_qp *qp)
{
    struct rf_connection connection;

    for (struct rf_object *other = app->all[RF_QP]; other; other = other->next) {
        if (!other->live)
            continue;
        rf_query_connection(app, (struct rf_qp *)other, &connection);
        if (connection.partner == qp && connection.attr.rnr_retry == ENDLESS_RNR_RETRIES)
            return true;
    }
    return false;
}

/* An application that never posts a receive is a fault too, and faults stop after the last step.
 * One that cannot post gives up. */
static void post_missing_receives(struct rf_run *run, struct rf_timer *timer)
{
    static const struct roce_qp_attr failed = {.qp_state = ROCE_QPS_ERR};
    struct rf_app *app = ROCE_CONTAINER_OF(timer, struct rf_app, receive_timer);

    (void)run;
    for (struct rf_object *object = app->all[RF_QP]; object; object = object->next) {
        struct rf_qp *qp = (struct rf_qp *)object;
        bool needs_receive = qp->lacks_receive && object->live && partner_retries_for_ever(app, qp);

        qp->lacks_receive = false;
        if (needs_receive && post_one(app, qp, rf_region_of(app, NULL, object->pd)->length))
            rf_ignore(roce_qp_modify(object->live, &failed, ROCE_QP_STATE));
    }
}

void rf_watch_receives(struct rf_app *app, unsigned node, const struct roce_event *event)
{
    if (event->type == ROCE_EVENT_COMPLETION && (event->completion.wc->wc_flags & ROCE_WC_GRH))
        app->latest_datagram[node] =
            app->receive_memory[event->completion.wc->wr_id % RF_RECENT_RECEIVES];
    if (!app->healed || event->type != ROCE_EVENT_STEP || event->step.role != ROCE_ROLE_RESPONDER ||
        event->step.outcome != ROCE_OUTCOME_NOT_READY)
        return;

    struct rf_qp *qp = rf_qp_by_handle(app, node, event->object);

    if (qp) {
        qp->lacks_receive = true;
        app->receive_timer.fire = post_missing_receives;
        rf_timer_start(app->run, &app->receive_timer, 0);
    }
}
