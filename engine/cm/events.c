/* An id's queue of events, and the task that hands them to the application. */
#include "cm/id.h"

#include <string.h>

/* The part of a message's private data that is the application's. */
static size_t application_data(const struct roce_mad *mad, const uint8_t **data)
{
    *data = mad->private_data;
    switch (mad->kind) {
    case ROCE_MAD_REQ:
    case ROCE_MAD_SIDR_REQ:
        *data += ROCE_MAD_IP_HEADER_BYTES;
        return roce_mad_private_bytes(mad->kind) - ROCE_MAD_IP_HEADER_BYTES;
    case ROCE_MAD_REP:
    case ROCE_MAD_REJ:
    case ROCE_MAD_SIDR_REP:
        return roce_mad_private_bytes(mad->kind);
    default:
        return 0;
    }
}

struct roce_cm_notice *roce_cm_notice_create(struct roce_engine *engine, const struct roce_mad *mad)
{
    const uint8_t *data = NULL;
    size_t length = mad ? application_data(mad, &data) : 0;
    struct roce_cm_notice *notice = roce_alloc_zeroed(engine, sizeof(*notice) + length);

    if (!notice)
        return NULL;
    roce_list_init(&notice->link);
    if (!length)
        return notice;
    notice->event.param = (struct roce_cm_param){
        .private_data = memcpy(notice->private_data, data, length),
        .private_data_len = length,
        .responder_resources = roce_min(mad->initiator_depth, ROCE_MAX_RD_ATOMIC),
        .initiator_depth = roce_min(mad->responder_resources, ROCE_MAX_RD_ATOMIC),
        .retry_count = mad->retry_count,
        .rnr_retry_count = mad->rnr_retry_count,
        .flow_control = mad->flow_control,
        .srq = mad->srq,
        .qp_num = mad->qp_num,
        .qkey = mad->qkey,
    };
    return notice;
}

void roce_cm_notice_free(struct roce_engine *engine, struct roce_cm_notice *notice)
{
    roce_list_remove(&notice->link);
    roce_free(engine, notice);
}

static void wake_application(struct roce_cm_id *id, enum roce_cm_event_type type, int status)
{
    struct roce_engine *engine = id->object.engine;

    roce_emit(engine, &(struct roce_event){ROCE_EVENT_CM_EVENT, id->object.handle,
                                           .cm = {type, status, id, NULL}});
    roce_task_wake(&id->delivery);
    roce_yield(engine);
}

void roce_cm_notice_post(struct roce_cm_id *id, struct roce_cm_notice *notice,
                         enum roce_cm_event_type type, int status)
{
    notice->event.type = type;
    notice->event.status = status;
    roce_list_append(&id->notices, &notice->link);
    wake_application(id, type, status);
}

void roce_cm_tell_removal(struct roce_cm_id *id)
{
    id->removal_untold = true;
    wake_application(id, ROCE_CM_EVENT_DEVICE_REMOVAL, 0);
}

static struct roce_cm_notice *oldest_notice(const struct roce_cm_id *id)
{
    if (roce_list_empty(&id->notices))
        return NULL;
    return ROCE_CONTAINER_OF(id->notices.next, struct roce_cm_notice, link);
}

static void call_handler(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    roce_emit(id->object.engine,
              &(struct roce_event){ROCE_EVENT_CM_HANDLER, id->object.handle,
                                   .cm = {event->type, event->status, id, event}});
    id->handler(id, event);
}

/* The id of a connect request becomes the application's. */
static void announce(struct roce_cm_id *id, struct roce_cm_event *event)
{
    struct roce_cm_id *listener = id->listener;

    id->unannounced = false;
    id->handler = listener->handler;
    id->context = listener->context;
    event->listener = listener;
    roce_get(&listener->object);
    call_handler(id, event);
    roce_put(&listener->object);
}

static bool deliver_event(struct roce_object *owner)
{
    struct roce_cm_id *id = ROCE_CONTAINER_OF(owner, struct roce_cm_id, object);
    struct roce_cm_notice *notice = oldest_notice(id);

    if (notice) {
        roce_list_remove(&notice->link);
        if (id->unannounced)
            announce(id, &notice->event);
        else
            call_handler(id, &notice->event);
        roce_free(owner->engine, notice);
    } else if (id->removal_untold) {
        id->removal_untold = false;
        call_handler(id, &(struct roce_cm_event){.type = ROCE_CM_EVENT_DEVICE_REMOVAL});
    }
    return id->removal_untold || !roce_list_empty(&id->notices);
}

void roce_cm_events_init(struct roce_cm_id *id)
{
    roce_list_init(&id->notices);
    roce_task_init(&id->delivery, &id->object, ROCE_WORK_CALLBACKS, deliver_event);
}

void roce_cm_events_drop(struct roce_cm_id *id)
{
    struct roce_cm_notice *notice;

    while ((notice = oldest_notice(id)))
        roce_cm_notice_free(id->object.engine, notice);
    roce_task_cancel(&id->delivery);
}
