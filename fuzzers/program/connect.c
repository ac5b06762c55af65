/* The steps that move QPs through their states. */
#include "program/steps.h"
#include "program/values.h"

#include <limits.h>

#include <internal/late_reads.h>

enum {
    TIMER_VALUES = 32,
    RETRY_VALUES = 8,
    PKEYS = 3,
    PEER_FIRST_PSN = 0x8000,
};

static const Rocefuzz__QpAttributes *or_plain(const Rocefuzz__QpAttributes *attributes)
{
    static const Rocefuzz__QpAttributes plain = ROCEFUZZ__QP_ATTRIBUTES__INIT;

    return attributes ? attributes : &plain;
}

static uint8_t saturated(uint32_t value)
{
    return rf_min(value, UINT8_MAX);
}

/* All but the state and the PSNs, for the partner that is planned. */
static struct roce_qp_attr attributes_for(const struct rf_qp *qp,
                                          const Rocefuzz__QpAttributes *given, Rocefuzz__Mtu mtu)
{
    struct rf_connection plan;

    rf_planned_connection(qp, &plan);
    return (struct roce_qp_attr){
        .path_mtu = rf_mtu(mtu),
        .qkey = rf_value(given->qkey, RF_USUAL_QKEY),
        .dest_qp_num = plan.remote_number,
        .qp_access_flags = rf_access(given->access, RF_REMOTE_ACCESS),
        .ah_attr = rf_route(NULL, plan.remote),
        .pkey_index = saturated(given->pkey_index),
        .port_num = 1,
        .max_rd_atomic = saturated(given->max_rd_atomic),
        .max_dest_rd_atomic = saturated(given->max_dest_rd_atomic),
        .min_rnr_timer = saturated(given->min_rnr_timer),
        .timeout = saturated(given->timeout),
        .retry_cnt = saturated(given->retry_cnt),
        .rnr_retry = saturated(given->rnr_retry),
    };
}

static void wrap_into_range(struct roce_qp_attr *attr)
{
    attr->qp_access_flags &= RF_REMOTE_ACCESS;
    attr->pkey_index %= PKEYS;
    attr->max_rd_atomic %= ROCE_MAX_RD_ATOMIC + 1;
    attr->max_dest_rd_atomic %= ROCE_MAX_RD_ATOMIC + 1;
    attr->min_rnr_timer %= TIMER_VALUES;
    attr->timeout %= TIMER_VALUES;
    attr->retry_cnt %= RETRY_VALUES;
    attr->rnr_retry %= RETRY_VALUES;
}

static void plan(struct rf_qp *qp, struct rf_qp *partner, bool ipv6,
                 const Rocefuzz__QpAttributes *given)
{
    qp->partner = partner;
    qp->ipv6 = ipv6;
    qp->first_psn = rf_psn(given->sq_psn, qp->first_psn, qp->first_psn);
}

static void bring_up(struct rf_qp *qp, const Rocefuzz__QpAttributes *given, Rocefuzz__Mtu mtu)
{
    struct roce_qp_attr attr = attributes_for(qp, given, mtu);
    uint32_t incoming = qp->partner ? qp->partner->first_psn : PEER_FIRST_PSN;

    wrap_into_range(&attr);
    attr.sq_psn = qp->first_psn;
    attr.rq_psn = rf_psn(given->rq_psn, incoming, incoming);
    for (attr.qp_state = ROCE_QPS_INIT; attr.qp_state <= ROCE_QPS_RTS; attr.qp_state++) {
        unsigned mask = rf_required_attributes(qp->type, attr.qp_state - 1, attr.qp_state);

        if (roce_qp_modify(qp->object.live, &attr, mask))
            return;
    }
}

static void reset(struct rf_qp *qp)
{
    qp->spare_receives = 0;
    rf_ignore(roce_qp_modify(qp->object.live, &(struct roce_qp_attr){0}, ROCE_QP_STATE));
}

void rf_do_connect_qp(struct rf_app *app, const Rocefuzz__ConnectQp *step)
{
    const Rocefuzz__QpAttributes *given = or_plain(step->attributes);
    struct rf_qp *qp = rf_find(app, RF_QP, RF_REF(step, qp));

    if (!qp)
        return;

    struct rf_qp *partner = step->has_to ? rf_find(app, RF_QP, RF_REF(step, to)) : qp->partner;
    bool both = partner && partner != qp && partner->object.live;

    reset(qp);
    plan(qp, partner, step->ipv6, given);
    if (both) {
        reset(partner);
        plan(partner, qp, step->ipv6, given);
        bring_up(partner, given, step->mtu);
    }
    bring_up(qp, given, step->mtu);
}

static struct rf_qp *make_end(struct rf_app *app, unsigned device, const Rocefuzz__Pair *pair,
                              const Rocefuzz__End *end)
{
    Rocefuzz__CreateQp step = ROCEFUZZ__CREATE_QP__INIT;
    Rocefuzz__QpSizes sizes = ROCEFUZZ__QP_SIZES__INIT;
    struct rf_object *pd = rf_usual_pd(app, device);

    if (!pd)
        return NULL;
    if (end->sizes)
        sizes = *end->sizes;
    sizes.max_send_wr = rf_min(sizes.max_send_wr, RF_MAX_QUEUE_SIZE);
    sizes.max_recv_wr = rf_min(sizes.max_recv_wr, RF_MAX_QUEUE_SIZE);
    sizes.max_send_sge %= ROCE_MAX_SGE + 1;
    sizes.max_recv_sge %= ROCE_MAX_SGE + 1;
    sizes.max_inline_data %= ROCE_MAX_INLINE + 1;
    step.type = pair->type;
    step.sizes = &sizes;
    step.signal_all = end->signal_all;
    rf_usual_mr(app, pd);

    struct rf_qp *qp = rf_make_qp(app, pd, end->srq ? rf_usual_srq(app, pd) : NULL, &step);

    if (qp && qp->object.live && end->reads_late) {
        roce_qp_read_late(qp->object.live);
        rf_note(app->run, rf_node_of(pd), RF_NOTE_READS_LATE,
                &(uint64_t){roce_handle(qp->object.live)}, 1);
    }
    return qp;
}

struct rf_qp *rf_make_pair(struct rf_app *app, const Rocefuzz__Pair *pair,
                           Rocefuzz__Pair__Partner usual_partner)
{
    static const Rocefuzz__End plain = ROCEFUZZ__END__INIT;
    Rocefuzz__Pair__Partner partner = pair->has_partner ? pair->partner : usual_partner;
    const Rocefuzz__End *end_a = pair->a ? pair->a : &plain;
    const Rocefuzz__End *end_b = pair->b ? pair->b : end_a;
    struct rf_qp *a =
        partner == ROCEFUZZ__PAIR__PARTNER__NONE ? NULL : make_end(app, 0, pair, end_a);
    struct rf_qp *b = NULL;

    if (!a)
        return NULL;
    if (partner != ROCEFUZZ__PAIR__PARTNER__PEER)
        b = make_end(app, partner != ROCEFUZZ__PAIR__PARTNER__LOOPBACK, pair, end_b);
    plan(a, b, pair->ipv6, or_plain(end_a->attributes));
    if (b) {
        plan(b, a, pair->ipv6, or_plain(end_b->attributes));
        bring_up(b, or_plain(end_b->attributes), pair->mtu);
    }
    bring_up(a, or_plain(end_a->attributes), pair->mtu);
    return a;
}

void rf_do_create_pair(struct rf_app *app, const Rocefuzz__Pair *step)
{
    bool none = app->usual_partner == ROCEFUZZ__PAIR__PARTNER__NONE;

    rf_set_newest(
        app, rf_make_pair(app, step, none ? ROCEFUZZ__PAIR__PARTNER__NODE_B : app->usual_partner));
}

static enum roce_qp_state next_state(const Rocefuzz__ModifyQp *step, enum roce_qp_state state)
{
    if (step->has_raw_state)
        return step->raw_state;
    if (step->has_state)
        return (enum roce_qp_state)step->state;
    if (state == ROCE_QPS_ERR)
        return ROCE_QPS_RESET;
    return state >= ROCE_QPS_SQD ? ROCE_QPS_RTS : state + 1;
}

static unsigned given_mask(const Rocefuzz__ModifyQp *step, const Rocefuzz__QpAttributes *given)
{
#define BIT_IF(condition, bit) ((condition) ? ROCE_QP_##bit : 0)
    return BIT_IF(given->sq_psn, SQ_PSN) | BIT_IF(given->rq_psn, RQ_PSN) |
           BIT_IF(given->access, ACCESS_FLAGS) | BIT_IF(given->has_timeout, TIMEOUT) |
           BIT_IF(given->has_retry_cnt, RETRY_CNT) | BIT_IF(given->has_rnr_retry, RNR_RETRY) |
           BIT_IF(given->has_min_rnr_timer, MIN_RNR_TIMER) |
           BIT_IF(given->has_max_rd_atomic, MAX_QP_RD_ATOMIC) |
           BIT_IF(given->has_max_dest_rd_atomic, MAX_DEST_RD_ATOMIC) | BIT_IF(given->qkey, QKEY) |
           BIT_IF(given->has_pkey_index, PKEY_INDEX) | BIT_IF(step->route, AV) |
           BIT_IF(step->dest_qp, DEST_QPN) | BIT_IF(step->has_mtu, PATH_MTU) |
           BIT_IF(step->has_current_state, CUR_STATE) | BIT_IF(step->has_port, PORT) |
           BIT_IF(step->has_notify_drained, EN_SQD_ASYNC_NOTIFY);
#undef BIT_IF
}

/* The PSNs that fit the partner, however far it has come. */
static void choose_psns(const struct rf_qp *qp, const Rocefuzz__QpAttributes *given,
                        struct roce_qp_attr *attr)
{
    struct roce_qp_attr other = {0};
    uint32_t incoming = qp->partner ? qp->partner->first_psn : PEER_FIRST_PSN;
    uint32_t outgoing = qp->first_psn;

    if (qp->partner && qp->partner->object.live)
        roce_qp_query(qp->partner->object.live, &other, NULL);
    if (other.qp_state >= ROCE_QPS_RTR)
        outgoing = other.rq_psn;
    if (other.qp_state >= ROCE_QPS_RTS)
        incoming = other.sq_psn;
    attr->sq_psn = rf_psn(given->sq_psn, outgoing, outgoing - 1);
    attr->rq_psn = rf_psn(given->rq_psn, incoming, incoming - 1);
}

void rf_do_modify_qp(struct rf_app *app, const Rocefuzz__ModifyQp *step)
{
    const Rocefuzz__QpAttributes *given = or_plain(step->attributes);
    struct rf_qp *qp = rf_find(app, RF_QP, RF_REF(step, qp));
    struct roce_qp_attr now;

    if (!qp)
        return;
    if (step->has_to)
        qp->partner = rf_find(app, RF_QP, RF_REF(step, to));
    roce_qp_query(qp->object.live, &now, NULL);

    struct roce_qp_attr attr = attributes_for(qp, given, step->mtu);

    choose_psns(qp, given, &attr);
    attr.qp_state = next_state(step, now.qp_state);
    attr.cur_qp_state = (enum roce_qp_state)step->current_state;
    attr.ah_attr = rf_route(step->route, attr.ah_attr.dgid);
    attr.dest_qp_num = rf_qp_number(app, step->dest_qp, attr.dest_qp_num);
    attr.en_sqd_async_notify = step->notify_drained;
    attr.port_num = saturated(step->port);

    unsigned mask =
        rf_required_attributes(qp->type, now.qp_state, attr.qp_state) | given_mask(step, given);

    if (step->has_flip_mask_bit)
        mask ^= 1U << step->flip_mask_bit % (sizeof(mask) * CHAR_BIT);
    if (!roce_qp_modify(qp->object.live, &attr, mask) && attr.qp_state == ROCE_QPS_RESET)
        qp->spare_receives = 0;
}
