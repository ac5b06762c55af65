/* The layer's root, and what it makes of the engine's events. */
#include "uverbs/objects.h"

#include "objects/device.h"

int roce_uverbs_create(struct roce_engine *engine, struct roce_device *device,
                       const struct roce_uverbs_host *host, void *context,
                       struct roce_uverbs **uverbs)
{
    struct roce_uverbs *made = roce_alloc(engine, sizeof(*made));

    if (!made)
        return -ENOMEM;
    *made =
        (struct roce_uverbs){.engine = engine, .device = device, .host = *host, .context = context};
    made->profile = &roce_profiles[ROCE_PROFILE_RXE];
    roce_list_init(&made->file_list);
    roce_list_init(&made->changed_qps);
    roce_list_init(&made->changed_cqs);
    *uverbs = made;
    return 0;
}

void roce_uverbs_set_profile(struct roce_uverbs *uverbs, const struct roce_profile *profile)
{
    struct roce_device_attr *attr = &uverbs->device->attr;

    uverbs->profile = profile;
    if (profile->mtu && profile->mtu < attr->mtu)
        attr->mtu = profile->mtu;
}

void roce_uverbs_destroy(struct roce_uverbs *uverbs)
{
    while (!roce_list_empty(&uverbs->file_list))
        roce_uverbs_close(uverbs,
                          ROCE_CONTAINER_OF(uverbs->file_list.next, struct roce_uv_file, link)->fd);
    roce_free(uverbs->engine, uverbs);
}

void *roce_uv_object_of(const struct roce_uverbs *uverbs, const struct roce_uv_type *type,
                        uint32_t handle)
{
    struct roce_entry *entry = roce_table_find(&uverbs->objects, handle);

    if (!entry)
        return NULL;

    struct roce_uv_object *object = ROCE_CONTAINER_OF(entry, struct roce_uv_object, entry);

    return object->type == type && object->core ? object : NULL;
}

static void note_completion(struct roce_uverbs *uverbs, const struct roce_event *event)
{
    const struct roce_wc *wc = event->completion.wc;
    struct roce_uv_cq *cq = roce_uv_object_of(uverbs, &roce_uv_cq_type, event->object);

    if (!cq)
        return;
    roce_uv_cq_changed(cq);
    if (roce_uv_is_strict(uverbs))
        roce_uv_strict_collect(cq, event);

    struct roce_uv_qp *qp = roce_qp_context(wc->qp);

    if ((wc->opcode & ROCE_WC_RECV) && !qp->srq) {
        qp->receives.ring.unusable += roce_uv_receives_await_poll(qp);
        roce_uv_ring_release(&qp->receives.ring, 1);
    }
}

static void note_qp_event(struct roce_uverbs *uverbs, const struct roce_event *event)
{
    struct roce_uv_qp *qp = roce_uv_object_of(uverbs, &roce_uv_qp_type, event->object);

    if (!qp)
        return;
    if (event->type == ROCE_EVENT_QP_STATE) {
        qp->state = event->state.to;
        if (qp->state != ROCE_QPS_RTS)
            qp->refusal.call = NULL;
    } else if (event->type == ROCE_EVENT_SEND_RETIRED) {
        qp->retired = event->send.sequence + 1;
        if (event->send.status == ROCE_WC_SUCCESS)
            roce_uv_verify_source(qp, event->send.sequence);
        if (!roce_uv_sends_await_poll(uverbs) && roce_list_empty(&qp->changed))
            roce_list_append(&uverbs->changed_qps, &qp->changed);
    } else {
        if (roce_uv_is_strict(uverbs))
            roce_uv_watch_receive(qp);
        if (qp->srq)
            roce_uv_ring_release(&qp->srq->queue.ring, 1);
    }
}

void roce_uverbs_event(struct roce_uverbs *uverbs, const struct roce_event *event)
{
    if (uverbs->disowning)
        return;
    switch (event->type) {
    case ROCE_EVENT_CALL:
        if (event->call.verb == ROCE_VERB_DEVICE_REMOVE)
            roce_uv_device_event(uverbs, ROCE_ASYNC_DEVICE_FATAL, 0);
        break;
    case ROCE_EVENT_COMPLETION:
        note_completion(uverbs, event);
        break;
    case ROCE_EVENT_QP_STATE:
    case ROCE_EVENT_SEND_RETIRED:
    case ROCE_EVENT_RECV_TAKEN:
        note_qp_event(uverbs, event);
        break;
    default:
        break;
    }
}

static struct roce_list *take_first(struct roce_list *list)
{
    struct roce_list *first = list->next;

    if (first == list)
        return NULL;
    roce_list_remove(first);
    return first;
}

void roce_uverbs_publish(struct roce_uverbs *uverbs)
{
    struct roce_list *link;

    /* Slots come first: a program that has seen a completion may post again at once. */
    for (;;) {
        if ((link = take_first(&uverbs->changed_qps)))
            roce_uv_qp_publish(ROCE_CONTAINER_OF(link, struct roce_uv_qp, changed));
        else if ((link = take_first(&uverbs->changed_cqs)))
            roce_uv_cq_publish(ROCE_CONTAINER_OF(link, struct roce_uv_cq, changed));
        else
            return;
    }
}

void roce_uv_each(const struct roce_uverbs *uverbs, enum roce_object_kind kind,
                  void (*visit)(void *context, struct roce_uv_object *object), void *context)
{
    ROCE_LIST_EACH (file, &uverbs->file_list) {
        ROCE_LIST_EACH (link, &ROCE_CONTAINER_OF(file, struct roce_uv_file, link)->objects) {
            struct roce_uv_object *object = ROCE_CONTAINER_OF(link, struct roce_uv_object, link);

            if (object->type->kind == kind && object->core)
                visit(context, object);
        }
    }
}

struct visitor {
    void (*visit)(void *context, const void *object);
    void *context;
};

static void visit_core(void *context, struct roce_uv_object *object)
{
    const struct visitor *visitor = context;

    visitor->visit(visitor->context, object->core);
}

void roce_uverbs_each(const struct roce_uverbs *uverbs, enum roce_object_kind kind,
                      void (*visit)(void *context, const void *object), void *context)
{
    roce_uv_each(uverbs, kind, visit_core, &(struct visitor){visit, context});
}

static void count_one(void *count, struct roce_uv_object *object)
{
    (void)object;
    ++*(size_t *)count;
}

size_t roce_uverbs_count(const struct roce_uverbs *uverbs, enum roce_object_kind kind)
{
    size_t count = 0;

    roce_uv_each(uverbs, kind, count_one, &count);
    return count;
}
