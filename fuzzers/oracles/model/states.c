/* A QP's states and attributes: which changes are valid, and what follows from each. */
#include "oracles/model/internal.h"

enum {
    MAX_TIMER_CODE = 31,
    MAX_RETRY_COUNT = 7,
    ONLY_PORT = 1,

    FOR_DATAGRAMS = ROCE_QP_QKEY,
    FOR_CONNECTIONS =
        ROCE_QP_ACCESS_FLAGS | ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN | ROCE_QP_RQ_PSN,
    FOR_REQUESTER =
        ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT | ROCE_QP_RNR_RETRY | ROCE_QP_MAX_QP_RD_ATOMIC,
    FOR_RESPONDER = ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER,

    ADMISSION = ROCE_QP_ACCESS_FLAGS | ROCE_QP_QKEY,
    TO_INIT = ROCE_QP_PKEY_INDEX | ROCE_QP_PORT | ADMISSION,
    TO_RTS = ROCE_QP_CUR_STATE | ROCE_QP_MIN_RNR_TIMER | ADMISSION,
};

/* The transitions other than to reset and error. A QP leaves out what its transport lacks. */
static const struct transition {
    enum roce_qp_state from;
    enum roce_qp_state to;
    unsigned required;
    unsigned optional;
    unsigned optional_for_rc;
} transitions[] = {
    {ROCE_QPS_RESET, ROCE_QPS_INIT, .required = TO_INIT},
    {ROCE_QPS_INIT, ROCE_QPS_INIT, .optional = TO_INIT},
    {ROCE_QPS_INIT, ROCE_QPS_RTR, .required = (FOR_CONNECTIONS & ~ADMISSION) | FOR_RESPONDER,
     .optional = ROCE_QP_PKEY_INDEX | ADMISSION},
    {ROCE_QPS_RTR, ROCE_QPS_RTS, .required = ROCE_QP_SQ_PSN | FOR_REQUESTER, .optional = TO_RTS},
    {ROCE_QPS_RTS, ROCE_QPS_RTS, .optional = TO_RTS},
    {ROCE_QPS_RTS, ROCE_QPS_SQD, .optional = ROCE_QP_EN_SQD_ASYNC_NOTIFY},
    {ROCE_QPS_SQD, ROCE_QPS_RTS, .optional = TO_RTS},
    {ROCE_QPS_SQD, ROCE_QPS_SQD, .optional = ROCE_QP_PKEY_INDEX | ROCE_QP_AV | ADMISSION,
     .optional_for_rc = ROCE_QP_PORT | FOR_REQUESTER | FOR_RESPONDER},
    {ROCE_QPS_SQE, ROCE_QPS_RTS, .optional = TO_RTS},
};

static unsigned lacking(enum roce_qp_type type)
{
    if (type == ROCE_QPT_RC)
        return FOR_DATAGRAMS;
    return FOR_REQUESTER | FOR_RESPONDER | (type == ROCE_QPT_UC ? FOR_DATAGRAMS : FOR_CONNECTIONS);
}

static bool mask_is_valid(enum roce_qp_type type, enum roce_qp_state from, enum roce_qp_state to,
                          unsigned mask)
{
    mask &= ~(unsigned)ROCE_QP_STATE;
    if (to == ROCE_QPS_RESET || (to == ROCE_QPS_ERR && from != ROCE_QPS_RESET))
        return mask == 0;
    for (size_t i = 0; i < sizeof(transitions) / sizeof(transitions[0]); i++) {
        const struct transition *row = &transitions[i];
        unsigned required = row->required & ~lacking(type);
        unsigned optional =
            (row->optional & ~lacking(type)) | (type == ROCE_QPT_RC ? row->optional_for_rc : 0);

        if (row->from == from && row->to == to)
            return (mask & ~optional) == required;
    }
    return false;
}

/* The attributes whose values are out of range, as a mask. */
static unsigned bad_values(const struct model_device *device, const struct roce_qp_attr *attr)
{
    const struct {
        unsigned attribute;
        bool valid;
    } values[] = {
        {ROCE_QP_ACCESS_FLAGS,
         rf_model_access_is_valid(attr->qp_access_flags | ROCE_ACCESS_LOCAL_WRITE)},
        {ROCE_QP_PKEY_INDEX, attr->pkey_index < device->attr.pkey_count},
        {ROCE_QP_PORT, attr->port_num == ONLY_PORT},
        {ROCE_QP_AV, rf_model_address_is_valid(device, &attr->ah_attr) &&
                         !roce_gid_is_multicast(&attr->ah_attr.dgid)},
        {ROCE_QP_PATH_MTU, attr->path_mtu >= ROCE_MTU_256 && attr->path_mtu <= device->attr.mtu},
        {ROCE_QP_TIMEOUT, attr->timeout <= MAX_TIMER_CODE},
        {ROCE_QP_RETRY_CNT, attr->retry_cnt <= MAX_RETRY_COUNT},
        {ROCE_QP_RNR_RETRY, attr->rnr_retry <= MAX_RETRY_COUNT},
        {ROCE_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic <= ROCE_MAX_RD_ATOMIC},
        {ROCE_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic <= ROCE_MAX_RD_ATOMIC},
        {ROCE_QP_MIN_RNR_TIMER, attr->min_rnr_timer <= MAX_TIMER_CODE},
        {ROCE_QP_DEST_QPN, attr->dest_qp_num <= RF_SERIAL_MASK},
    };
    unsigned bad = 0;

    for (size_t i = 0; i < sizeof(values) / sizeof(values[0]); i++)
        bad |= values[i].valid ? 0 : values[i].attribute;
    return bad;
}

bool rf_model_modify_is_valid(const struct model_qp *qp, const struct roce_qp_attr *attr,
                              unsigned mask)
{
    enum roce_qp_state from =
        qp->object.node->unexplained == qp ? qp->state_before : qp->attr.qp_state;
    enum roce_qp_state to = mask & ROCE_QP_STATE ? attr->qp_state : from;

    if (mask & ROCE_QP_CUR_STATE && attr->cur_qp_state != from)
        return false;
    if (from == ROCE_QPS_SQD && to == ROCE_QPS_SQD && qp->attr.sq_draining)
        return false;
    return mask_is_valid(qp->type, from, to, mask) && !(mask & bad_values(qp->object.device, attr));
}

void rf_model_merge_attributes(struct roce_qp_attr *to, const struct roce_qp_attr *from,
                               unsigned mask)
{
#define MERGE(attribute, field) to->field = (mask & (attribute) ? from : to)->field
    MERGE(ROCE_QP_ACCESS_FLAGS, qp_access_flags);
    MERGE(ROCE_QP_PKEY_INDEX, pkey_index);
    MERGE(ROCE_QP_PORT, port_num);
    MERGE(ROCE_QP_QKEY, qkey);
    MERGE(ROCE_QP_PATH_MTU, path_mtu);
    MERGE(ROCE_QP_TIMEOUT, timeout);
    MERGE(ROCE_QP_RETRY_CNT, retry_cnt);
    MERGE(ROCE_QP_RNR_RETRY, rnr_retry);
    MERGE(ROCE_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    MERGE(ROCE_QP_MIN_RNR_TIMER, min_rnr_timer);
    MERGE(ROCE_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    MERGE(ROCE_QP_DEST_QPN, dest_qp_num);
#undef MERGE
    if (mask & ROCE_QP_AV)
        to->ah_attr = from->ah_attr;
}

void rf_model_modified(struct model_qp *qp, const struct roce_qp_attr *attr, unsigned mask)
{
    struct model_requester *requester = &qp->requester;

    if (qp->object.node->unexplained == qp)
        qp->object.node->unexplained = NULL;
    rf_model_merge_attributes(&qp->attr, attr, mask);
    qp->attr.en_sqd_async_notify = mask & ROCE_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify;
    qp->keys_changed |=
        qp->attr.qp_state > ROCE_QPS_RTR && mask & (ROCE_QP_PKEY_INDEX | ROCE_QP_QKEY);
    if (mask & ROCE_QP_PATH_MTU)
        requester->stream.mtu = qp->responder.stream.mtu = rf_model_mtu(qp);
    if (mask & ROCE_QP_RQ_PSN) {
        qp->responder.psn = rf_psn(attr->rq_psn);
        rf_stream_begin(&qp->responder.stream, qp->responder.psn, true);
    }
    if (mask & ROCE_QP_SQ_PSN) {
        requester->assigned = requester->sent = requester->cursor = requester->acknowledged =
            rf_psn(attr->sq_psn);
        rf_stream_begin(&requester->stream, rf_psn(attr->sq_psn), true);
    }
    rf_model_trim_resources(qp);
    rf_model_check_drained(qp);
}

void rf_model_reset(struct model_qp *qp)
{
    rf_model_purge_completions(qp);
    qp->attr = (struct roce_qp_attr){0};
    qp->keys_changed = false;
    qp->states = (struct model_expected){0};
    qp->object.events = (struct model_expected){0};
    qp->requester = (struct model_requester){0};
    qp->responder = (struct model_responder){0};
    qp->requests = qp->responses = (struct model_arrivals){0};
    qp->receives.oldest = NULL;
    qp->receives.count = 0;
}

static void enter_error(struct model_qp *qp)
{
    qp->states = (struct model_expected){0};
    qp->requests = qp->responses = (struct model_arrivals){0};
    /* No NAK may pass a response that could not be finished. */
    qp->responder.naks.due &=
        qp->reads_late && qp->responder.response.active ? 0 : MODEL_FATAL_NAKS;
    qp->responder.response.active = false;
    if (qp->srq)
        model_require(&qp->object.events, ROCE_ASYNC_QP_LAST_WQE_REACHED);
}

void rf_model_state_changed(struct model_qp *qp, enum roce_qp_state state)
{
    enum roce_qp_state from = qp->attr.qp_state;

    if (state > ROCE_QPS_ERR || !(qp->states.allowed & MODEL_BIT(state)))
        qp->object.node->unexplained = qp;
    else
        model_fulfil(&qp->states, state);
    qp->state_before = from;
    qp->object.events.due &= ~MODEL_BIT(ROCE_ASYNC_SQ_DRAINED);
    if (state == ROCE_QPS_RESET)
        rf_model_reset(qp);
    else if (state == ROCE_QPS_ERR)
        enter_error(qp);
    else if (from == ROCE_QPS_SQE)
        rf_model_flush_sends(qp);
    qp->attr.qp_state = state;
    qp->attr.sq_draining = state == ROCE_QPS_SQD;
}

void rf_model_device_removed(struct model_device *device)
{
    struct model_object *object = device->object.node->live[ROCE_OBJECT_QP];

    rf_model_destroy(&device->object);
    for (; object; object = object->next) {
        struct model_qp *qp = (struct model_qp *)object;

        if (object->device != device)
            continue;
        model_require(&object->events, ROCE_ASYNC_DEVICE_FATAL);
        if (qp->attr.qp_state != ROCE_QPS_RESET && qp->attr.qp_state != ROCE_QPS_ERR)
            model_require(&qp->states, ROCE_QPS_ERR);
    }
}
