/* The CQs of a strict device. The host decides when a completion shows, so the notifications are
 * made here; and each is remembered until it is polled, which frees its send slots. */
#include "uverbs/objects.h"

struct completion {
    struct roce_list link;
    struct ib_uverbs_wc entry;
    uint32_t qp; /* its handle, since the QP may go first */
    uint32_t resets;
    uint32_t sequence;
    bool receive;
    bool urgent;
    struct roce_uv_message message;
};

static void discard(struct roce_uverbs *uverbs, struct completion *completion)
{
    roce_list_remove(&completion->link);
    roce_free(uverbs->engine, completion);
}

/* NULL if it was destroyed or reset since. */
static struct roce_uv_qp *qp_of(const struct roce_uverbs *uverbs,
                                const struct completion *completion)
{
    struct roce_uv_qp *qp = roce_uv_object_of(uverbs, &roce_uv_qp_type, completion->qp);

    return qp && qp->resets == completion->resets ? qp : NULL;
}

void roce_uv_strict_collect(struct roce_uv_cq *cq, const struct roce_event *event)
{
    const struct roce_wc *wc = event->completion.wc;
    const struct roce_uv_qp *qp = roce_qp_context(wc->qp);
    struct completion *completion =
        roce_alloc(cq->object.file->uverbs->engine, sizeof(*completion));

    if (!completion)
        return;
    *completion = (struct completion){
        .entry = roce_uv_cq_entry(wc),
        .qp = roce_handle(wc->qp),
        .resets = qp->resets,
        .sequence = wc->sequence,
        .receive = wc->opcode & ROCE_WC_RECV,
        .urgent = event->completion.solicited || wc->status != ROCE_WC_SUCCESS,
        .message = roce_uv_checksum_message(qp, wc),
    };
    roce_list_append(&cq->held, &completion->link);
}

/* A receive waits only for a send that could overtake it. */
static bool may_wait(const struct roce_uv_qp *qp, const struct completion *completion)
{
    return !completion->receive || qp->retired - qp->released < qp->sends.held;
}

void roce_uv_strict_publish(struct roce_uv_cq *cq)
{
    struct roce_uverbs *uverbs = cq->object.file->uverbs;
    bool blocked[2] = {false, false}; /* sends and receives each keep their order */

    for (struct roce_list *link = cq->held.next; link != &cq->held;) {
        struct completion *completion = ROCE_CONTAINER_OF(link, struct completion, link);
        struct roce_uv_qp *qp = qp_of(uverbs, completion);
        bool receive = completion->receive;

        link = link->next;
        if (qp && (blocked[receive] ||
                   (may_wait(qp, completion) && uverbs->host.hold(uverbs->context, receive)))) {
            blocked[receive] = true;
        } else if (qp && roce_uv_cq_show(cq, qp, &completion->entry)) {
            roce_list_remove(&completion->link);
            roce_list_append(&cq->shown, &completion->link);
            if (cq->armed && (completion->urgent || !cq->solicited_only)) {
                cq->armed = false;
                cq->notify = true;
            }
        } else {
            discard(uverbs, completion);
        }
    }
}

static struct completion *oldest(const struct roce_list *list)
{
    return roce_list_empty(list) ? NULL : ROCE_CONTAINER_OF(list->next, struct completion, link);
}

void roce_uv_strict_clear(struct roce_uv_cq *cq)
{
    struct completion *completion;

    while ((completion = oldest(&cq->held)) || (completion = oldest(&cq->shown)))
        discard(cq->object.file->uverbs, completion);
}

void roce_uv_strict_clean(struct roce_uv_cq *cq)
{
    struct roce_uverbs *uverbs = cq->object.file->uverbs;
    uint32_t count = 0;

    ROCE_LIST_EACH (link, &cq->shown)
        count++;
    /* Otherwise another thread is in the middle of a poll. */
    if (count != roce_uv_ring_count(&cq->ring))
        return;
    roce_uv_ring_retract(&cq->ring);
    for (struct roce_list *link = cq->shown.next; link != &cq->shown;) {
        struct completion *completion = ROCE_CONTAINER_OF(link, struct completion, link);

        link = link->next;
        if (qp_of(uverbs, completion))
            roce_uv_ring_push(&cq->ring, &completion->entry, sizeof(completion->entry));
        else
            discard(uverbs, completion);
    }
}

void roce_uverbs_polled(struct roce_uverbs *uverbs, uint32_t cq_handle, uint32_t count)
{
    struct roce_uv_cq *cq = count ? roce_uv_object_of(uverbs, &roce_uv_cq_type, cq_handle) : NULL;
    struct completion *completion;

    uverbs->waits++;
    for (; cq && count && (completion = oldest(&cq->shown)); count--) {
        struct roce_uv_qp *qp = qp_of(uverbs, completion);

        if (qp && completion->receive)
            roce_uv_check_message(qp, &completion->message);
        else if (qp && roce_uv_sends_await_poll(uverbs))
            roce_uv_qp_release(qp, completion->sequence + 1);
        if (qp && completion->receive && roce_uv_receives_await_poll(qp)) {
            qp->receives.ring.unusable--;
            roce_uv_ring_release(&qp->receives.ring, 0);
        }
        discard(uverbs, completion);
    }
}

bool roce_uverbs_can_poll(const struct roce_uverbs *uverbs, uint32_t cq_handle)
{
    const struct roce_uv_cq *cq = roce_uv_object_of(uverbs, &roce_uv_cq_type, cq_handle);

    return cq && !roce_list_empty(&cq->shown);
}

bool roce_uverbs_peek(const struct roce_uverbs *uverbs, uint32_t cq_handle, uint32_t index,
                      struct roce_uverbs_completion *completion)
{
    const struct roce_uv_cq *cq = roce_uv_object_of(uverbs, &roce_uv_cq_type, cq_handle);

    if (!cq)
        return false;

    struct roce_list *link = cq->shown.next;

    for (; link != &cq->shown && index; index--)
        link = link->next;
    if (link == &cq->shown)
        return false;

    const struct ib_uverbs_wc *entry = &ROCE_CONTAINER_OF(link, struct completion, link)->entry;

    *completion = (struct roce_uverbs_completion){entry->wr_id, entry->status, entry->opcode,
                                                  entry->byte_len, entry->qp_num};
    return true;
}

bool roce_uverbs_query_cq(const struct roce_uverbs *uverbs, uint32_t cq_handle,
                          struct roce_uverbs_cq *state)
{
    const struct roce_uv_cq *cq = roce_uv_object_of(uverbs, &roce_uv_cq_type, cq_handle);

    if (cq)
        *state = (struct roce_uverbs_cq){cq->channel ? cq->channel->fd : -1, cq->armed,
                                         cq->solicited_only};
    return cq != NULL;
}

static void resume_cq(void *context, struct roce_uv_object *object)
{
    (void)context;
    roce_uv_cq_changed((struct roce_uv_cq *)object);
}

void roce_uverbs_resume(struct roce_uverbs *uverbs)
{
    roce_uv_each(uverbs, ROCE_OBJECT_CQ, resume_cq, NULL);
}
