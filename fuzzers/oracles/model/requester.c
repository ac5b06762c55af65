/* The life of a send request: posted, begun, sent and retired. completer.c has its responses. */
#include "oracles/model/internal.h"

#include <string.h>

enum {
    RC = MODEL_BIT(ROCE_QPT_RC),
    CONNECTED = RC | MODEL_BIT(ROCE_QPT_UC),
    ALL = CONNECTED | MODEL_BIT(ROCE_QPT_UD),
};

/* A request's struct, the transports that have it, its completion's opcode, and its packets. */
#define ROW(kind, transports, completion, action)                                                  \
    sizeof(struct roce_##kind##_wr), transports, ROCE_WC_##completion, RF_ACTION_##action

static const struct model_operation operations[] = {
    [ROCE_WR_RDMA_WRITE] = {ROW(rdma, CONNECTED, RDMA_WRITE, WRITE), .gathers = true},
    [ROCE_WR_RDMA_WRITE_WITH_IMM] = {ROW(rdma, CONNECTED, RDMA_WRITE, WRITE), RF_HAS_IMMEDIATE,
                                     .gathers = true},
    [ROCE_WR_SEND] = {ROW(send, ALL, SEND, SEND), .gathers = true},
    [ROCE_WR_SEND_WITH_IMM] = {ROW(send, ALL, SEND, SEND), RF_HAS_IMMEDIATE, .gathers = true},
    [ROCE_WR_SEND_WITH_INV] = {ROW(send, RC, SEND, SEND), RF_HAS_IETH, .gathers = true},
    [ROCE_WR_RDMA_READ] = {ROW(rdma, RC, RDMA_READ, READ), .scatters = true,
                           .needs_response = true},
    [ROCE_WR_ATOMIC_CMP_AND_SWP] = {ROW(atomic, RC, COMP_SWAP, COMPARE_SWAP), .scatters = true,
                                    .needs_response = true, .atomic = true},
    [ROCE_WR_ATOMIC_FETCH_AND_ADD] = {ROW(atomic, RC, FETCH_ADD, FETCH_ADD), .scatters = true,
                                      .needs_response = true, .atomic = true},
    [ROCE_WR_ATOMIC_WRITE] = {ROW(rdma, RC, ATOMIC_WRITE, ATOMIC_WRITE), .gathers = true,
                              .needs_response = true, .atomic = true},
    [ROCE_WR_FLUSH] = {ROW(flush, RC, FLUSH, FLUSH), .needs_response = true},
    [ROCE_WR_LOCAL_INV] = {ROW(send, CONNECTED, LOCAL_INV, UNKNOWN), .local = true},
    [ROCE_WR_BIND_MW] = {ROW(bind, CONNECTED, BIND_MW, UNKNOWN), .local = true},
    [ROCE_WR_REG_MR] = {ROW(reg, CONNECTED, REG_MR, UNKNOWN), .local = true},
};

const struct model_operation *rf_model_operation(enum roce_wr_opcode opcode)
{
    if ((unsigned)opcode >= sizeof(operations) / sizeof(operations[0]))
        return NULL;
    return operations[opcode].size ? &operations[opcode] : NULL;
}

static const uint8_t *copy_inline_data(struct rf_model *model, const struct model_list *list)
{
    uint8_t *data = rf_scratch(model->run, list->length + 1);
    size_t done = 0;

    for (uint32_t i = 0; i < list->count; i++) {
        const struct roce_sge *entry = &list->entries[i];
        const uint8_t *shadow = rf_model_shadow(model->node, entry->addr, entry->length);

        if (shadow)
            memcpy(data + done, shadow, entry->length);
        done += entry->length;
    }
    return data;
}

static struct model_region *find_region(const struct rf_model *model, const void *real)
{
    return (struct model_region *)rf_model_find(model, roce_handle(real));
}

static void copy_sources(struct rf_model *model, struct model_send *send,
                         const struct roce_send_wr *wr)
{
    send->list.access = send->operation->scatters ? ROCE_ACCESS_LOCAL_WRITE : 0;
    send->list.entries = rf_model_copy(model, wr->sg_list, send->list.count * sizeof(*wr->sg_list));
    if (wr->send_flags & ROCE_SEND_INLINE)
        send->inline_data = copy_inline_data(model, &send->list);
    if (wr->opcode == ROCE_WR_REG_MR)
        send->mr = find_region(model, send->reg.mr);
    if (wr->opcode == ROCE_WR_BIND_MW) {
        send->mr = find_region(model, send->bind.mr);
        send->mw = find_region(model, send->bind.mw);
    }
}

bool rf_model_is_datagram(const struct model_qp *qp, const struct model_operation *operation)
{
    return qp->type == ROCE_QPT_UD && operation->transports & MODEL_BIT(ROCE_QPT_UD);
}

void rf_model_send_posted(struct rf_model *model, const struct roce_send_wr *wr)
{
    struct model_requester *requester = &model->qp->requester;
    struct model_send *send = rf_scratch(model->run, sizeof(*send));
    const struct model_operation *operation = rf_model_operation(wr->opcode);

    if (!operation)
        return;
    bool datagram = rf_model_is_datagram(model->qp, operation);
    memcpy(&send->bind, wr, datagram ? sizeof(send->ud) : operation->size);
    if (datagram) {
        send->path = rf_scratch(model->run, sizeof(*send->path));
        roce_ah_query(send->ud.ah, send->path);
    }
    send->operation = operation;
    send->sequence = requester->posted++;
    send->list.count = operation->gathers || operation->scatters ? wr->num_sge : 0;
    send->list.length = model_length_of(wr->sg_list, send->list.count);
    if (model->sees_memory)
        copy_sources(model, send, wr);
    *(requester->oldest ? &requester->newest->next : &requester->oldest) = send;
    requester->newest = send;
    if (!requester->waiting)
        requester->waiting = send;
}

static const char *earlier_obstacle(const struct model_qp *qp, const struct model_send *next)
{
    unsigned unfinished = 0;
    unsigned reads = 0;

    for (const struct model_send *send = qp->requester.oldest; send != next; send = send->next) {
        if (send->must_flush || send->done)
            continue;
        if (send->failed)
            return "an earlier one has failed";
        unfinished++;
        reads += send->operation->needs_response;
    }
    if (next->wr.send_flags & ROCE_SEND_FENCE &&
        (next->wr.opcode == ROCE_WR_LOCAL_INV ? unfinished : reads) > 0)
        return "it is fenced";
    if (next->operation->needs_response && reads > 0 && reads >= qp->attr.max_rd_atomic)
        return "too many READs and atomics are in flight";
    return NULL;
}

const char *rf_model_send_obstacle(const struct model_qp *qp)
{
    const struct model_requester *requester = &qp->requester;

    if (!requester->waiting)
        return "none is waiting";
    if (qp->attr.qp_state != ROCE_QPS_RTS)
        return "the QP is not ready to send";
    if (requester->sent < requester->assigned)
        return "an earlier one is not wholly sent";
    return earlier_obstacle(qp, requester->waiting);
}

/* Local keys are used packet by packet, and again for a retry, so no event fixes the moment. */
static void recheck(const struct model_qp *qp, struct model_send *send)
{
    if (send->operation->gathers && !send->inline_data && !send->done && !send->failed &&
        rf_model_translate(qp, &send->list, 0, send->list.length, NULL) != MODEL_MAPPED)
        send->failures |= MODEL_BIT(ROCE_WC_LOC_PROT_ERR);
}

void rf_model_recheck_sends(struct model_qp *qp)
{
    for (struct model_send *send = qp->requester.oldest; send != qp->requester.waiting;
         send = send->next)
        recheck(qp, send);
}

static enum roce_wc_status begin(const struct rf_model *model, struct model_qp *qp,
                                 const struct model_send *send)
{
    const struct model_operation *operation = send->operation;

    if (!(operation->transports & MODEL_BIT(qp->type)) ||
        (operation->needs_response && qp->attr.max_rd_atomic == 0))
        return ROCE_WC_LOC_QP_OP_ERR;
    if (operation->local)
        return !model->sees_memory || rf_model_run_local(qp, send) ? ROCE_WC_SUCCESS
                                                                   : ROCE_WC_MW_BIND_ERR;
    if (send->list.length > ROCE_MAX_MESSAGE ||
        (operation->atomic && send->list.length != RF_ATOMIC_BYTES))
        return ROCE_WC_LOC_LEN_ERR;
    return ROCE_WC_SUCCESS;
}

void rf_model_send_begun(const struct rf_model *model, struct model_qp *qp)
{
    struct model_requester *requester = &qp->requester;
    struct model_send *send = requester->waiting;

    if (!send)
        return;
    enum roce_wc_status status = begin(model, qp, send);
    requester->current = send;
    requester->waiting = send->next;
    send->begun = true;
    send->mtu = rf_model_mtu(qp);
    send->first = requester->assigned;
    if (status != ROCE_WC_SUCCESS)
        model_fail(send, status);
    else if (send->operation->local || (qp->type == ROCE_QPT_UD && send->list.length > send->mtu))
        send->done = true;
    else
        requester->assigned += model_packets(send->list.length, send->mtu);
    send->end = requester->assigned;
    if (model->sees_memory)
        recheck(qp, send);
}

struct model_send *rf_model_send_of(const struct model_qp *qp, const struct rf_packet *packet,
                                    uint64_t *index)
{
    const struct model_requester *requester = &qp->requester;
    int64_t position = qp->type == ROCE_QPT_RC ? model_position(qp, packet->psn) : requester->sent;
    bool is_current = requester->current && !requester->current->must_flush &&
                      position >= requester->current->first;
    struct model_send *send = is_current ? requester->current : requester->oldest;

    if (!model_sends(qp))
        return NULL;
    for (; send != requester->waiting; send = send->next) {
        if (!send->must_flush && position >= send->first && position < send->end) {
            *index = position - send->first;
            return send->failed ? NULL : send;
        }
    }
    return NULL;
}

/* An RNR NAK shows that the responder is there, so it renews the count for losses. */
static void count_resend(struct model_requester *requester)
{
    struct model_retry *retry = &requester->retry;

    retry->rnr_resends += retry->after_rnr_nak;
    retry->resends = retry->after_rnr_nak ? 0 : retry->resends + retry->after_loss;
    retry->after_loss = retry->after_rnr_nak = requester->may_go_back = false;
}

void rf_model_request_sent(struct model_qp *qp, const struct rf_packet *packet, uint64_t now)
{
    struct model_requester *requester = &qp->requester;
    uint64_t index;
    struct model_send *send = rf_model_send_of(qp, packet, &index);

    if (!send)
        return;
    int64_t position = send->first + (int64_t)index;
    int64_t end = position + model_psns_of(qp, packet);
    if (position < requester->cursor)
        count_resend(requester);
    if (requester->acknowledged == requester->sent)
        requester->timer_earliest_start = now;
    requester->cursor = end;
    if (position == requester->sent) {
        requester->sent = send->operation->needs_response ? send->end : end;
        requester->outstanding_reads += send->operation->needs_response;
    }
    send->resumed |= index > 0;
    requester->retry.resend_due = requester->retry.timed_out = false;
    requester->last_activity = requester->timer_latest_start = now;
    if (qp->type != ROCE_QPT_RC) {
        requester->acknowledged = end;
        send->done = end == send->end;
    }
}

uint32_t rf_model_send_statuses(const struct model_qp *qp)
{
    const struct model_send *send = qp->requester.oldest;
    uint32_t statuses = send->failures;

    if (send->must_flush)
        return MODEL_BIT(ROCE_WC_WR_FLUSH_ERR);
    if (!model_sends(qp))
        statuses |= MODEL_BIT(ROCE_WC_WR_FLUSH_ERR);
    if (send->done)
        statuses |= MODEL_BIT(ROCE_WC_SUCCESS);
    else if (qp->requester.retry.losses > qp->attr.retry_cnt)
        statuses |= MODEL_BIT(ROCE_WC_RETRY_EXC_ERR);
    return statuses;
}

void rf_model_flush_sends(struct model_qp *qp)
{
    struct model_requester *requester = &qp->requester;

    for (struct model_send *send = requester->oldest; send; send = send->next)
        send->must_flush = true;
    requester->waiting = NULL;
    requester->assigned = requester->sent;
}

void rf_model_check_drained(struct model_qp *qp)
{
    if (!qp->attr.sq_draining || qp->requester.oldest != qp->requester.waiting)
        return;
    qp->attr.sq_draining = false;
    if (qp->attr.en_sqd_async_notify)
        model_require(&qp->object.events, ROCE_ASYNC_SQ_DRAINED);
}

static struct roce_wc completion_of(const struct model_qp *qp, const struct model_send *send,
                                    enum roce_wc_status status)
{
    struct roce_wc wc = rf_model_completion_for(qp, send->wr.wr_id, send->wr.cqe, status);

    wc.sequence = send->sequence;
    wc.opcode = send->operation->completion;
    if (status != ROCE_WC_SUCCESS)
        return wc;
    wc.byte_len = (uint32_t)send->list.length;
    if (send->operation->last_traits & RF_HAS_IMMEDIATE)
        wc.wc_flags = ROCE_WC_WITH_IMM;
    return wc;
}

void rf_model_send_retired(struct model_qp *qp, enum roce_wc_status status)
{
    struct model_requester *requester = &qp->requester;
    const struct model_send *send = requester->oldest;

    if (!send)
        return;
    requester->oldest = send->next;
    if (requester->current == send)
        requester->current = NULL;
    if (requester->waiting == send)
        requester->waiting = send->next;
    requester->completion = completion_of(qp, send, status);
    requester->completion_due =
        status != ROCE_WC_SUCCESS || qp->signal_all || send->wr.send_flags & ROCE_SEND_SIGNALED;
    if (status == ROCE_WC_SUCCESS || send->must_flush) {
        rf_model_check_drained(qp);
        return;
    }
    rf_model_flush_sends(qp);
    if (model_sends(qp))
        model_require(&qp->states, qp->type == ROCE_QPT_RC ? ROCE_QPS_ERR : ROCE_QPS_SQE);
}
