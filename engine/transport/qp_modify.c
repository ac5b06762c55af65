/* A QP's attributes. All of a change is checked before any of it is made. */
#include "objects/ah.h"
#include "objects/call.h"
#include "objects/qp_transitions.h"
#include "transport/qp_state.h"

#include <string.h>

enum {
    MAX_TIMER_CODE = 31,
    MAX_RETRY_COUNT = 7
};

static bool at_most(unsigned mask, unsigned bit, uint32_t value, uint32_t limit)
{
    return !(mask & bit) || value <= limit;
}

static bool path_valid(const struct roce_device *device, const struct roce_qp_attr *attr,
                       unsigned mask)
{
    if ((mask & ROCE_QP_AV) &&
        (!roce_ah_attr_valid(device, &attr->ah_attr) || roce_gid_is_multicast(&attr->ah_attr.dgid)))
        return false;
    if ((mask & ROCE_QP_PATH_MTU) &&
        (attr->path_mtu < ROCE_MTU_256 || attr->path_mtu > device->attr.mtu))
        return false;
    return (!(mask & ROCE_QP_PORT) || attr->port_num == ROCE_PORT_NUM) &&
           at_most(mask, ROCE_QP_PKEY_INDEX, attr->pkey_index, device->attr.pkey_count - 1) &&
           at_most(mask, ROCE_QP_DEST_QPN, attr->dest_qp_num, ROCE_MULTICAST_QPN);
}

static bool values_valid(const struct roce_qp *qp, const struct roce_qp_attr *attr, unsigned mask)
{
    if ((mask & ROCE_QP_CUR_STATE) && attr->cur_qp_state != qp->attr.qp_state)
        return false;
    if ((mask & ROCE_QP_ACCESS_FLAGS) && (attr->qp_access_flags & ~(uint32_t)ROCE_ACCESS_ALL))
        return false;
    return path_valid(qp->device, attr, mask) &&
           at_most(mask, ROCE_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic, ROCE_MAX_RD_ATOMIC) &&
           at_most(mask, ROCE_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic,
                   ROCE_MAX_RD_ATOMIC) &&
           at_most(mask, ROCE_QP_MIN_RNR_TIMER, attr->min_rnr_timer, MAX_TIMER_CODE) &&
           at_most(mask, ROCE_QP_TIMEOUT, attr->timeout, MAX_TIMER_CODE) &&
           at_most(mask, ROCE_QP_RETRY_CNT, attr->retry_cnt, MAX_RETRY_COUNT) &&
           at_most(mask, ROCE_QP_RNR_RETRY, attr->rnr_retry, MAX_RETRY_COUNT);
}

/* Linux's rxe rounds the agreed depth up to a power of two, and then has that many in flight. */
static uint32_t resource_count(uint32_t depth)
{
    uint32_t count = depth != 0;

    while (count < depth)
        count *= 2;
    return count;
}

/* Keeps the latest responses that fit. A canary's bucket id rests on this name. */
static int set_answer_depth(struct roce_qp *qp, uint32_t depth)
{
    struct roce_ring *old = &qp->resources;
    struct roce_ring resources;
    int error = roce_ring_init(&resources, qp->object.engine, depth, sizeof(struct roce_response));

    if (error)
        return error;
    for (uint32_t i = old->count - roce_min(old->count, depth); i < old->count; i++)
        memcpy(roce_ring_push(&resources), roce_ring_at(old, i), sizeof(struct roce_response));
    roce_ring_free(old);
    *old = resources;
    return 0;
}

static void store_path(struct roce_qp *qp, const struct roce_qp_attr *attr, unsigned mask)
{
    if (mask & ROCE_QP_PKEY_INDEX)
        qp->attr.pkey_index = attr->pkey_index;
    if (mask & ROCE_QP_PORT)
        qp->attr.port_num = attr->port_num;
    if (mask & ROCE_QP_QKEY)
        qp->attr.qkey = attr->qkey;
    if (mask & ROCE_QP_AV)
        qp->attr.ah_attr = attr->ah_attr;
    if (mask & ROCE_QP_DEST_QPN)
        qp->attr.dest_qp_num = attr->dest_qp_num;
    if (mask & ROCE_QP_PATH_MTU) {
        qp->attr.path_mtu = attr->path_mtu;
        qp->mtu = roce_mtu_bytes(attr->path_mtu);
    }
}

static void store_receiving(struct roce_qp *qp, const struct roce_qp_attr *attr, unsigned mask)
{
    if (mask & ROCE_QP_ACCESS_FLAGS)
        qp->attr.qp_access_flags = attr->qp_access_flags;
    if (mask & ROCE_QP_RQ_PSN)
        qp->receiver.psn = attr->rq_psn & ROCE_PSN_MASK;
    if (mask & ROCE_QP_MAX_DEST_RD_ATOMIC)
        qp->attr.max_dest_rd_atomic = attr->max_dest_rd_atomic;
    if (mask & ROCE_QP_MIN_RNR_TIMER)
        qp->attr.min_rnr_timer = attr->min_rnr_timer;
}

static void store_sending(struct roce_qp *qp, const struct roce_qp_attr *attr, unsigned mask)
{
    struct roce_sender *sender = &qp->sender;

    if (mask & ROCE_QP_SQ_PSN) {
        sender->psn = attr->sq_psn & ROCE_PSN_MASK;
        sender->oldest_psn = sender->ack_req_psn = sender->unsent_psn = sender->psn;
    }
    if (mask & ROCE_QP_MAX_QP_RD_ATOMIC)
        qp->attr.max_rd_atomic = attr->max_rd_atomic;
    if (mask & ROCE_QP_TIMEOUT)
        qp->attr.timeout = attr->timeout;
    if (mask & ROCE_QP_RETRY_CNT)
        sender->retries_left = qp->attr.retry_cnt = attr->retry_cnt;
    if (mask & ROCE_QP_RNR_RETRY)
        sender->rnr_retries_left = qp->attr.rnr_retry = attr->rnr_retry;
    qp->attr.en_sqd_async_notify =
        (mask & ROCE_QP_EN_SQD_ASYNC_NOTIFY) && attr->en_sqd_async_notify;
}

static int modify(struct roce_qp *qp, const struct roce_qp_attr *attr, unsigned mask)
{
    enum roce_qp_state from = qp->attr.qp_state;
    enum roce_qp_state to = mask & ROCE_QP_STATE ? attr->qp_state : from;

    if (!roce_qp_transition_valid(qp->init.qp_type, from, to, mask) ||
        !values_valid(qp, attr, mask))
        return -EINVAL;
    if (to == ROCE_QPS_SQD && qp->attr.sq_draining)
        return -EINVAL;
    if (qp->device->removed && to != ROCE_QPS_RESET && to != ROCE_QPS_ERR)
        return -ENODEV;
    if (mask & ROCE_QP_MAX_DEST_RD_ATOMIC) {
        int error = set_answer_depth(qp, resource_count(attr->max_dest_rd_atomic));

        if (error)
            return error;
    }

    store_path(qp, attr, mask);
    store_receiving(qp, attr, mask);
    store_sending(qp, attr, mask);
    roce_qp_enter(qp, to);
    return 0;
}

int roce_qp_modify(struct roce_qp *qp, const struct roce_qp_attr *attr, unsigned mask)
{
    int error = modify(qp, attr, mask);

    roce_emit_call(qp->object.engine,
                   (struct roce_call){ROCE_VERB_QP_MODIFY, error, qp, .value = mask, .qp = attr});
    if (!error)
        roce_qp_check_drained(qp);
    return error;
}

void roce_qp_query(const struct roce_qp *qp, struct roce_qp_attr *attr,
                   struct roce_qp_init_attr *init)
{
    if (init)
        *init = qp->init;
    if (!attr)
        return;
    *attr = qp->attr;
    attr->cur_qp_state = attr->qp_state;
    attr->rq_psn = qp->receiver.psn;
    attr->sq_psn = qp->sender.unsent_psn;
}
