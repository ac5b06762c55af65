/* The life of a send request: posted, begun, sent and retired. completer.c has its responses. */
#include "oracles/model/internal.h"

#include <string.h>

enum {
    RC = MODEL_BIT(ROCE_QPT_RC),
    CONNECTED = RC | MODEL_BIT(ROCE_QPT_UC),
    ALL = CONNECTED | MODEL_BIT(ROCE_QPT_UD),
};

#define SIZE(kind) sizeof(struct roce_##kind##_wr)

static const struct model_operation operations[] = {
    [ROCE_WR_RDMA_WRITE] = {SIZE(rdma), CONNECTED, ROCE_WC_RDMA_WRITE, .gathers = true},
    [ROCE_WR_RDMA_WRITE_WITH_IMM] = {SIZE(rdma), CONNECTED, ROCE_WC_RDMA_WRITE, .gathers = true},
    [ROCE_WR_SEND] = {SIZE(send), ALL, ROCE_WC_SEND, .gathers = true},
    [ROCE_WR_SEND_WITH_IMM] = {SIZE(send), ALL, ROCE_WC_SEND, .gathers = true},
    [ROCE_WR_SEND_WITH_INV] = {SIZE(send), RC, ROCE_WC_SEND, .gathers = true},
    [ROCE_WR_RDMA_READ] = {SIZE(rdma), RC, ROCE_WC_RDMA_READ, .scatters = true,
                           .needs_answer = true},
    [ROCE_WR_ATOMIC_CMP_AND_SWP] = {SIZE(atomic), RC, ROCE_WC_COMP_SWAP, .scatters = true,
                                    .needs_answer = true, .atomic = true},
    [ROCE_WR_ATOMIC_FETCH_AND_ADD] = {SIZE(atomic), RC, ROCE_WC_FETCH_ADD, .scatters = true,
                                      .needs_answer = true, .atomic = true},
    [ROCE_WR_ATOMIC_WRITE] = {SIZE(rdma), RC, ROCE_WC_ATOMIC_WRITE, .gathers = true,
                              .needs_answer = true, .atomic = true},
    [ROCE_WR_FLUSH] = {SIZE(flush), RC, ROCE_WC_FLUSH, .needs_answer = true},
    [ROCE_WR_LOCAL_INV] = {SIZE(send), CONNECTED, ROCE_WC_LOCAL_INV, .local = true},
    [ROCE_WR_BIND_MW] = {SIZE(bind), CONNECTED, ROCE_WC_BIND_MW, .local = true},
    [ROCE_WR_REG_MR] = {SIZE(reg), CONNECTED, ROCE_WC_REG_MR, .local = true},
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

void rf_model_send_posted(struct rf_model *model, const struct roce_send_wr *wr)
{
    struct model_sender *sender = &model->qp->sender;
    struct model_send *send = rf_scratch(model->run, sizeof(*send));
    const struct model_operation *operation = rf_model_operation(wr->opcode);

    if (!operation)
        return;
    memcpy(&send->bind, wr, operation->size);
    send->operation = operation;
    send->sequence = sender->posted++;
    if (operation->gathers || operation->scatters)
        send->list = rf_model_copy_list(model, wr->sg_list, wr->num_sge,
                                        operation->scatters ? ROCE_ACCESS_LOCAL_WRITE : 0);
    if (wr->send_flags & ROCE_SEND_INLINE)
        send->inline_data = copy_inline_data(model, &send->list);
    if (wr->opcode == ROCE_WR_REG_MR)
        send->mr = find_region(model, send->reg.mr);
    if (wr->opcode == ROCE_WR_BIND_MW) {
        send->mr = find_region(model, send->bind.mr);
        send->mw = find_region(model, send->bind.mw);
    }
    *(sender->oldest ? &sender->newest->next : &sender->oldest) = send;
    sender->newest = send;
    if (!sender->waiting)
        sender->waiting = send;
}

static const char *earlier_obstacle(const struct model_qp *qp, const struct model_send *next)
{
    unsigned unanswered = 0;
    unsigned reads = 0;

    for (const struct model_send *send = qp->sender.oldest; send != next; send = send->next) {
        if (send->condemned || send->answered)
            continue;
        if (send->failed)
            return "an earlier one has failed";
        unanswered++;
        reads += send->operation->needs_answer;
    }
    if (next->wr.send_flags & ROCE_SEND_FENCE &&
        (next->wr.opcode == ROCE_WR_LOCAL_INV ? unanswered : reads) > 0)
        return "it is fenced";
    if (next->operation->needs_answer && reads > 0 && reads >= qp->attr.max_rd_atomic)
        return "too many READs and atomics are in flight";
    return NULL;
}

const char *rf_model_send_obstacle(const struct model_qp *qp)
{
    const struct model_sender *sender = &qp->sender;

    if (!sender->waiting)
        return "none is waiting";
    if (qp->attr.qp_state != ROCE_QPS_RTS)
        return "the QP is not ready to send";
    if (sender->sent < sender->assigned)
        return "an earlier one is not wholly sent";
    return earlier_obstacle(qp, sender->waiting);
}

/* Local keys are used packet by packet, and again for a retry, so no event fixes the moment. */
static void recheck(const struct model_qp *qp, struct model_send *send)
{
    if (send->operation->gathers && !send->inline_data && !send->answered && !send->failed &&
        rf_model_reach(qp, &send->list, 0, send->list.length, NULL) != MODEL_REACHED)
        send->failures |= MODEL_BIT(ROCE_WC_LOC_PROT_ERR);
}

void rf_model_recheck_sends(struct model_qp *qp)
{
    for (struct model_send *send = qp->sender.oldest; send != qp->sender.waiting; send = send->next)
        recheck(qp, send);
}

static enum roce_wc_status begin(struct model_qp *qp, const struct model_send *send)
{
    const struct model_operation *operation = send->operation;

    if (!(operation->transports & MODEL_BIT(qp->type)) ||
        (operation->needs_answer && qp->attr.max_rd_atomic == 0))
        return ROCE_WC_LOC_QP_OP_ERR;
    if (operation->local)
        return rf_model_run_local(qp, send) ? ROCE_WC_SUCCESS : ROCE_WC_MW_BIND_ERR;
    if (send->list.length > ROCE_MAX_MESSAGE ||
        (operation->atomic && send->list.length != RF_ATOMIC_BYTES))
        return ROCE_WC_LOC_LEN_ERR;
    return ROCE_WC_SUCCESS;
}

void rf_model_send_begun(struct model_qp *qp)
{
    struct model_sender *sender = &qp->sender;
    struct model_send *send = sender->waiting;

    if (!send)
        return;
    enum roce_wc_status status = begin(qp, send);
    sender->waiting = send->next;
    send->begun = true;
    send->mtu = rf_model_mtu(qp);
    send->first = sender->assigned;
    if (status != ROCE_WC_SUCCESS)
        model_fail(send, status);
    else if (send->operation->local || (qp->type == ROCE_QPT_UD && send->list.length > send->mtu))
        send->answered = true;
    else
        sender->assigned += model_packets(send->list.length, send->mtu);
    send->end = sender->assigned;
    recheck(qp, send);
}

struct model_send *rf_model_send_of(const struct model_qp *qp, const struct rf_packet *packet,
                                    uint64_t *index)
{
    const struct model_sender *sender = &qp->sender;
    uint64_t position = qp->type == ROCE_QPT_RC ? model_position(qp, packet->psn) : sender->sent;

    if (!model_sends(qp))
        return NULL;
    for (struct model_send *send = sender->oldest; send != sender->waiting; send = send->next) {
        if (!send->condemned && position >= send->first && position < send->end) {
            *index = position - send->first;
            return send->failed ? NULL : send;
        }
    }
    return NULL;
}

void rf_model_request_sent(struct model_qp *qp, const struct rf_packet *packet, uint64_t now)
{
    struct model_sender *sender = &qp->sender;
    uint64_t index;
    struct model_send *send = rf_model_send_of(qp, packet, &index);

    if (!send)
        return;
    uint64_t end = send->operation->needs_answer ? send->end : send->first + index + 1;
    if (end > sender->sent)
        sender->sent = end;
    send->resumed |= index > 0;
    sender->resend_due = false;
    sender->last_activity = now;
    if (qp->type != ROCE_QPT_RC) {
        sender->acknowledged = end;
        send->answered = end == send->end;
    }
}

uint32_t rf_model_send_statuses(const struct model_qp *qp)
{
    const struct model_send *send = qp->sender.oldest;
    uint32_t statuses = send->failures;

    if (send->condemned)
        return MODEL_BIT(ROCE_WC_WR_FLUSH_ERR);
    if (!model_sends(qp))
        statuses |= MODEL_BIT(ROCE_WC_WR_FLUSH_ERR);
    if (send->answered)
        statuses |= MODEL_BIT(ROCE_WC_SUCCESS);
    else if (qp->sender.setbacks > qp->attr.retry_cnt)
        statuses |= MODEL_BIT(ROCE_WC_RETRY_EXC_ERR);
    return statuses;
}

void rf_model_condemn_sends(struct model_qp *qp)
{
    struct model_sender *sender = &qp->sender;

    for (struct model_send *send = sender->oldest; send; send = send->next)
        send->condemned = true;
    sender->waiting = NULL;
    sender->assigned = sender->sent;
}

void rf_model_check_drained(struct model_qp *qp)
{
    if (!qp->attr.sq_draining || qp->sender.oldest != qp->sender.waiting)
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
    if (send->wr.opcode == ROCE_WR_SEND_WITH_IMM || send->wr.opcode == ROCE_WR_RDMA_WRITE_WITH_IMM)
        wc.wc_flags = ROCE_WC_WITH_IMM;
    return wc;
}

void rf_model_send_retired(struct model_qp *qp, enum roce_wc_status status)
{
    struct model_sender *sender = &qp->sender;
    const struct model_send *send = sender->oldest;

    if (!send)
        return;
    sender->oldest = send->next;
    if (sender->waiting == send)
        sender->waiting = send->next;
    sender->completion = completion_of(qp, send, status);
    sender->completion_due =
        status != ROCE_WC_SUCCESS || qp->signal_all || send->wr.send_flags & ROCE_SEND_SIGNALED;
    if (status == ROCE_WC_SUCCESS || send->condemned) {
        rf_model_check_drained(qp);
        return;
    }
    rf_model_condemn_sends(qp);
    if (model_sends(qp))
        model_require(&qp->states, qp->type == ROCE_QPT_RC ? ROCE_QPS_ERR : ROCE_QPS_SQE);
}
