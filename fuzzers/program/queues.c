/* The steps for CQs, SRQs and address handles. */
#include "program/steps.h"
#include "program/values.h"

#include <string.h>

RF_CHECK(over_budget, "verbs-budget-exceeded")
RF_CHECK(wrong_reply, "verbs-wrong-reply-address")

enum {
    POLL_BATCH = 4,
    /* Where a GRH has the sender's address. The destination follows it. */
    GRH_IPV4_SOURCE = 32,
    GRH_IPV6_SOURCE = 8,
    IPV4_BYTES = 4,
};

/* The event stream has told the oracles; an application has nothing to add. */
void rf_ignore_async_event(void *context, enum roce_async_type type)
{
    (void)context;
    (void)type;
}

static void on_notification_only(struct roce_cq *cq, void *context)
{
    (void)cq;
    (void)context;
}

/* Arming first leaves no moment at which a completion could come unnoticed. */
static void consume_on_event(struct roce_cq *cq, void *context)
{
    (void)context;
    roce_cq_arm(cq, false);
    roce_cq_process(cq, SIZE_MAX);
}

static struct rf_cq *make_cq(struct rf_app *app, int name, struct roce_device *device,
                             unsigned index, uint32_t size, Rocefuzz__Consumer consumer)
{
    bool on_event = consumer == ROCEFUZZ__CONSUMER__ON_EVENT;
    struct roce_cq_attr attr = {size, NULL, on_event ? consume_on_event : on_notification_only,
                                rf_ignore_async_event};
    struct roce_cq *cq;

    if (!device || !rf_room_for_object(app) || roce_cq_create(device, &attr, &cq))
        return NULL;

    struct rf_cq *record = rf_add_object(app, RF_CQ, name, cq, index, NULL);

    record->consumer = consumer;
    record->device = device;
    if (on_event)
        roce_cq_arm(cq, false);
    return record;
}

struct rf_cq *rf_usual_cq(struct rf_app *app, const struct rf_object *pd)
{
    struct roce_device *device = roce_pd_device(pd->live);
    uint32_t size = rf_min(app->setup->cq_size, RF_MAX_QUEUE_SIZE);
    struct rf_cq *first = NULL;

    for (struct rf_object *cq = app->all[RF_CQ]; cq; cq = cq->next) {
        if (cq->live && ((struct rf_cq *)cq)->device == device)
            first = (struct rf_cq *)cq;
    }
    return first
               ? first
               : make_cq(app, RF_ABSENT, device, pd->device, size ? size : 1, app->setup->consumer);
}

void rf_do_create_cq(struct rf_app *app, const Rocefuzz__CreateCq *step)
{
    unsigned index = (unsigned)step->device % RF_DEVICES;

    rf_set_newest(app, make_cq(app, RF_REF(step, name), rf_app_device(app, index), index,
                               rf_queue_size(step->size, ROCE_MAX_CQE), step->consumer));
}

void rf_do_resize_cq(struct rf_app *app, const Rocefuzz__ResizeCq *step)
{
    struct rf_object *cq = rf_find(app, RF_CQ, RF_REF(step, cq));

    if (cq)
        rf_ignore(roce_cq_resize(cq->live, rf_queue_size(step->size, ROCE_MAX_CQE)));
}

void rf_do_arm_cq(struct rf_app *app, const Rocefuzz__ArmCq *step)
{
    struct rf_object *cq = rf_find(app, RF_CQ, RF_REF(step, cq));

    if (cq)
        roce_cq_arm(cq->live, step->solicited_only);
}

static void call_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    if (wc->cqe)
        wc->cqe->done(cq, wc);
}

static void poll_in_batches(struct roce_cq *cq, size_t count)
{
    struct roce_wc wc[POLL_BATCH];

    for (size_t taken = POLL_BATCH; count && taken == POLL_BATCH; count -= taken) {
        taken = roce_cq_poll(cq, rf_min(count, POLL_BATCH), wc);
        for (size_t i = 0; i < taken; i++)
            call_done(cq, &wc[i]);
    }
}

static void take_and_release(struct roce_cq *cq, size_t count)
{
    struct roce_wc wc;

    for (; count && roce_cq_take(cq, &wc); count--) {
        roce_wc_release(&wc);
        call_done(cq, &wc);
    }
}

static void process(const struct rf_app *app, struct roce_cq *cq, size_t budget)
{
    size_t taken = roce_cq_process(cq, budget);

    if (taken > budget)
        rf_check_over_budget(app->run, "%zu completions are processed, of %zu", taken, budget);
}

static void poll_one_cq(const struct rf_app *app, struct roce_cq *cq, const Rocefuzz__PollCq *step)
{
    size_t count = step->has_count ? step->count : SIZE_MAX;

    if (step->method == ROCEFUZZ__POLL_CQ__METHOD__PROCESS)
        process(app, cq, count);
    else if (step->method == ROCEFUZZ__POLL_CQ__METHOD__TAKE_AND_RELEASE)
        take_and_release(cq, count);
    else
        poll_in_batches(cq, count);
}

void rf_do_poll_cq(struct rf_app *app, const Rocefuzz__PollCq *step)
{
    struct rf_object *only = step->has_cq ? rf_find(app, RF_CQ, RF_REF(step, cq)) : NULL;

    for (struct rf_object *cq = app->all[RF_CQ]; cq; cq = cq->next) {
        if (cq->live && (!only || cq == only))
            poll_one_cq(app, cq->live, step);
    }
}

void rf_poll_cqs(struct rf_app *app, bool all)
{
    if (!all && !app->completions_added)
        return;
    app->completions_added = false;
    for (struct rf_object *cq = app->all[RF_CQ]; cq; cq = cq->next) {
        Rocefuzz__Consumer consumer = ((struct rf_cq *)cq)->consumer;

        if (cq->live && (all || consumer == ROCEFUZZ__CONSUMER__AFTER_EACH_STEP))
            poll_in_batches(cq->live, SIZE_MAX);
    }
}

static struct rf_srq *make_srq(struct rf_app *app, struct rf_object *pd,
                               const Rocefuzz__CreateSrq *step)
{
    struct roce_srq_attr attr = {rf_queue_size(step->max_wr, ROCE_MAX_WR), step->max_sge,
                                 step->limit, NULL, rf_ignore_async_event};
    struct roce_srq *srq;

    if (!pd || !rf_room_for_object(app) || roce_srq_create(pd->live, &attr, &srq))
        return NULL;
    return rf_add_object(app, RF_SRQ, RF_REF(step, name), srq, pd->device, pd);
}

struct rf_srq *rf_usual_srq(struct rf_app *app, struct rf_object *pd)
{
    static const Rocefuzz__CreateSrq plain = ROCEFUZZ__CREATE_SRQ__INIT;

    for (struct rf_object *srq = app->all[RF_SRQ]; srq; srq = srq->next) {
        if (srq->live && srq->pd == pd)
            return (struct rf_srq *)srq;
    }
    return make_srq(app, pd, &plain);
}

void rf_do_create_srq(struct rf_app *app, const Rocefuzz__CreateSrq *step)
{
    rf_set_newest(app, make_srq(app, rf_find_pd(app, RF_REF(step, pd)), step));
}

void rf_do_modify_srq(struct rf_app *app, const Rocefuzz__ModifySrq *step)
{
    struct rf_object *srq = rf_find(app, RF_SRQ, RF_REF(step, srq));
    struct roce_srq_attr attr = {.max_wr = rf_queue_size(step->max_wr, ROCE_MAX_WR),
                                 .limit = step->has_limit ? step->limit : 1};
    unsigned mask = (step->has_max_wr ? ROCE_SRQ_MAX_WR : 0) |
                    (step->has_limit || !step->has_max_wr ? ROCE_SRQ_LIMIT : 0);

    if (srq)
        rf_ignore(roce_srq_modify(srq->live, &attr, step->has_raw_mask ? step->raw_mask : mask));
}

static struct rf_ah *make_ah(struct rf_app *app, struct rf_object *pd, int name,
                             const struct roce_ah_attr *attr)
{
    struct roce_ah *ah;

    if (!rf_room_for_object(app) || roce_ah_create(pd->live, attr, &ah))
        return NULL;

    struct rf_ah *record = rf_add_object(app, RF_AH, name, ah, pd->device, pd);

    record->destination = attr->dgid;
    return record;
}

struct rf_ah *rf_usual_ah(struct rf_app *app, struct rf_object *pd, const struct roce_gid *to)
{
    for (struct rf_object *ah = app->all[RF_AH]; ah; ah = ah->next) {
        if (ah->live && ah->pd == pd && roce_gid_equal(&((struct rf_ah *)ah)->destination, to))
            return (struct rf_ah *)ah;
    }

    struct roce_ah_attr attr = rf_route(NULL, *to);

    return make_ah(app, pd, RF_ABSENT, &attr);
}

/* The sender's address is the first, and the destination the second. */
static struct roce_gid address_in(const uint8_t *grh, size_t index)
{
    struct roce_gid gid = roce_gid_from_ipv4(0);

    if (grh[0] >> 4 == 6)
        memcpy(gid.raw, grh + GRH_IPV6_SOURCE + index * sizeof(gid), sizeof(gid));
    else
        memcpy(gid.raw + sizeof(gid) - IPV4_BYTES, grh + GRH_IPV4_SOURCE + index * IPV4_BYTES,
               IPV4_BYTES);
    return gid;
}

/* A reply goes to the sender, from the address that it used; for a group, from one of its family.
 */
static bool find_reply(const struct rf_app *app, const struct roce_device *device,
                       const uint8_t *grh, struct roce_ah_attr *attr)
{
    struct roce_gid sender = address_in(grh, 0);
    struct roce_gid used = address_in(grh, 1);

    if (roce_ah_attr_from_grh(device, grh, attr))
        return false;

    const struct roce_device_attr *port = roce_device_attr(device);
    const struct roce_gid *own = &port->gids[attr->sgid_index % port->gid_count];

    if (attr->sgid_index >= port->gid_count || !roce_gid_equal(&attr->dgid, &sender) ||
        (roce_gid_is_multicast(&used) ? roce_gid_is_ipv4(own) != roce_gid_is_ipv4(&used)
                                      : !roce_gid_equal(own, &used)))
        rf_check_wrong_reply(app->run, "sgid_index=%u", attr->sgid_index);
    return true;
}

void rf_do_create_ah(struct rf_app *app, const Rocefuzz__CreateAh *step)
{
    struct rf_object *pd = rf_find_pd(app, RF_REF(step, pd));

    if (!pd)
        return;

    unsigned node = rf_node_of(pd);
    struct roce_ah_attr attr = rf_route(step->route, rf_host_gid((node + 1) % RF_NODES, false));
    const uint8_t *grh = rf_sim_peek(app->run, node, app->latest_datagram[node], ROCE_GRH_BYTES);

    if (step->reply && grh && !find_reply(app, roce_pd_device(pd->live), grh, &attr))
        return;
    rf_set_newest(app, make_ah(app, pd, RF_REF(step, name), &attr));
}

static void query_devices(struct rf_app *app)
{
    for (unsigned index = 0; index < RF_DEVICES; index++) {
        const struct roce_device *device = rf_app_device(app, index);

        if (!device)
            continue;
        roce_device_attr(device);
        for (enum roce_counter counter = 0; roce_counter_name(counter); counter++)
            roce_device_counter(device, counter);
    }
}

void rf_do_query(struct rf_app *app, const Rocefuzz__Query *step)
{
    const struct rf_object *qp = rf_find(app, RF_QP, RF_REF(step, qp));

    if (qp)
        roce_qp_query(qp->live, &(struct roce_qp_attr){0}, &(struct roce_qp_init_attr){0});
    for (const struct rf_object *srq = app->all[RF_SRQ]; srq; srq = srq->next) {
        if (srq->live)
            roce_srq_query(srq->live, &(struct roce_srq_attr){0});
    }
    for (const struct rf_object *ah = app->all[RF_AH]; ah; ah = ah->next) {
        if (ah->live)
            roce_ah_query(ah->live, &(struct roce_ah_attr){0});
    }
    query_devices(app);
}
