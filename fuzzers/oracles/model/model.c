/* The table of objects, and the way of each event to the part of the model that it concerns. */
#include "oracles/model/internal.h"

#include <string.h>

enum {
    FIRST_HANDLE_LIMIT = 64,
};

static const struct rf_plugin model_plugin = {
    .version = RF_PLUGIN_VERSION,
    .name = "model",
    .state_size = sizeof(struct rf_model),
};
RF_PLUGIN(model_plugin)

void *rf_model_copy(struct rf_model *model, const void *bytes, size_t size)
{
    return size == 0 ? NULL : memcpy(rf_scratch(model->run, size), bytes, size);
}

struct model_object *rf_model_find(const struct rf_model *model, uint32_t handle)
{
    return handle < model->node->handle_limit ? model->node->by_handle[handle] : NULL;
}

static void make_room(struct rf_model *model, uint32_t handle)
{
    struct model_node *node = model->node;
    size_t limit = 2 * (size_t)handle + FIRST_HANDLE_LIMIT;
    struct model_object **table = rf_scratch(model->run, limit * sizeof(struct model_object *));

    for (uint32_t i = 0; i < node->handle_limit; i++)
        table[i] = node->by_handle[i];
    node->by_handle = table;
    node->handle_limit = (uint32_t)limit;
}

struct model_object *rf_model_create(struct rf_model *model, const void *real,
                                     enum roce_object_kind kind, size_t size)
{
    struct model_node *node = model->node;
    struct model_object *object = rf_scratch(model->run, size);

    object->node = node;
    object->device = model->object ? model->object->device : NULL;
    object->real = real;
    object->handle = roce_handle(real);
    object->kind = kind;
    object->next = node->live[kind];
    node->live[kind] = object;
    if (object->handle >= node->handle_limit)
        make_room(model, object->handle);
    node->by_handle[object->handle] = object;
    return object;
}

void rf_model_destroy(struct model_object *object)
{
    struct model_object **link = &object->node->live[object->kind];

    if (object->destroyed)
        return;
    while (*link != object)
        link = &(*link)->next;
    *link = object->next;
    object->destroyed = true;
    if (object->pd)
        object->pd->users--;
}

void rf_model_each(const struct rf_model *model, enum roce_object_kind kind,
                   void (*visit)(const struct rf_model *model, const struct model_object *object))
{
    for (unsigned node = 0; node < model->node_count; node++)
        for (const struct model_object *o = model->nodes[node].live[kind]; o; o = o->next)
            visit(model, o);
}

void rf_model_access_revoked(struct model_node *node)
{
    for (struct model_object *qp = node->live[ROCE_OBJECT_QP]; qp; qp = qp->next) {
        rf_model_recheck_sends((struct model_qp *)qp);
        rf_model_recheck_response((struct model_qp *)qp);
    }
}

static void packet_sent(struct rf_model *model, bool refused)
{
    model->qp->may_stall |= refused;
    if (model->packet.traits & RF_IS_RESPONSE)
        rf_model_response_sent(model->qp, &model->packet, refused);
    else if (!refused)
        rf_model_request_sent(model->qp, &model->packet, model->now);
    if (model->qp->requester.outstanding_reads > model->most_reads)
        model->most_reads = model->qp->requester.outstanding_reads;
}

static void packet_taken(struct rf_model *model)
{
    if (model->sees_memory) {
        rf_model_drop_plan(model->node);
        rf_model_arrival_taken(model->qp, &model->packet);
    }
    if (model->packet.traits & RF_IS_RESPONSE)
        rf_model_response_taken(model, model->qp);
    else
        rf_model_request_taken(model, model->qp);
}

static void apply_to_qp(struct rf_model *model, const struct roce_event *event)
{
    const uint32_t occasions = MODEL_BIT(ROCE_EVENT_POST_SEND) |
                               MODEL_BIT(ROCE_EVENT_PACKET_TAKEN) | MODEL_BIT(ROCE_EVENT_TIMER);
    struct model_qp *qp = model->qp;

    if (model->sees_memory && occasions & MODEL_BIT(event->type))
        rf_model_report_bounds(model, event->type);
    switch (event->type) {
    case ROCE_EVENT_POST_SEND:
        if (event->post_send.result == 0)
            rf_model_send_posted(model, event->post_send.wr);
        break;
    case ROCE_EVENT_SEND_BEGUN:
        rf_model_send_begun(model, qp);
        break;
    case ROCE_EVENT_SEND_RETIRED:
        rf_model_send_retired(qp, event->send.status);
        break;
    case ROCE_EVENT_STEP:
        rf_model_request_decided(model, qp, event->step.outcome);
        break;
    case ROCE_EVENT_RECV_TAKEN:
        rf_model_receive_taken(qp);
        break;
    case ROCE_EVENT_PACKET_OUT:
        packet_sent(model, event->packet.refused);
        break;
    case ROCE_EVENT_PACKET_TAKEN:
        packet_taken(model);
        break;
    case ROCE_EVENT_QP_STATE:
        rf_model_state_changed(qp, event->state.to);
        break;
    case ROCE_EVENT_TIMER:
        if (event->timer == ROCE_TIMER_STALL)
            qp->may_stall = qp->responder.response.awaits_fetch = false;
        rf_model_timer_fired(qp, event->timer, model->now);
        break;
    default:
        break;
    }
}

static void apply_to_object(struct rf_model *model, const struct roce_event *event)
{
    struct model_object *object = model->object;

    switch (event->type) {
    case ROCE_EVENT_POST_RECV:
        if (event->post_recv.result == 0)
            rf_model_receive_posted(model, event->post_recv.wr);
        break;
    case ROCE_EVENT_COMPLETION:
        rf_model_completed(model, event);
        break;
    case ROCE_EVENT_POLL:
        rf_model_polled((struct model_cq *)object);
        break;
    case ROCE_EVENT_NOTIFY:
        rf_model_notified((struct model_cq *)object);
        break;
    case ROCE_EVENT_ASYNC:
        model_fulfil(&object->events, event->async);
        object->unhandled |= object->has_handler ? MODEL_BIT(event->async) : 0;
        break;
    case ROCE_EVENT_ASYNC_HANDLER:
        object->unhandled &= ~MODEL_BIT(event->async);
        break;
    case ROCE_EVENT_NOTIFY_HANDLER:
        ((struct model_cq *)object)->callbacks_due--;
        break;
    case ROCE_EVENT_PACKET_IN:
        rf_model_packet_arrived(model, object->device);
        break;
    default:
        if (model->qp)
            apply_to_qp(model, event);
    }
}

static void apply_engine_event(struct rf_model *model, const struct roce_event *event)
{
    if (event->type == ROCE_EVENT_CALL)
        rf_model_called(model, &event->call);
    else if (event->type == ROCE_EVENT_CM_END && !event->cm_work.result)
        rf_model_cm_called(model, event->object, event->cm_work.cause);
    else if (model->object)
        apply_to_object(model, event);
}

void rf_model_apply(struct rf_model *model, const struct rf_event *event)
{
    model->prepared = false;
    switch (event->type) {
    case RF_EVENT_ENGINE:
        if (model->node)
            apply_engine_event(model, event->engine);
        break;
    case RF_EVENT_BUFFER_CREATED:
    case RF_EVENT_BUFFER_FREED:
    case RF_EVENT_APP_WRITE:
    case RF_EVENT_ENGINE_WRITE:
        if (model->node)
            rf_model_memory_changed(model, event);
        break;
    case RF_EVENT_NOTE:
        if (model->sees_memory)
            rf_model_noted(model, event);
        break;
    case RF_EVENT_LINK:
        model->forged |= !model->node || event->link.fate == RF_FATE_CORRUPT;
        break;
    case RF_EVENT_FAULT:
        if (model->node && model->sees_memory)
            rf_model_fault(model->node, event->fault, event->depth);
        break;
    default:
        break;
    }
}

static bool holds_packet(enum roce_event_type type)
{
    return type == ROCE_EVENT_PACKET_IN || type == ROCE_EVENT_PACKET_TAKEN ||
           type == ROCE_EVENT_PACKET_OUT;
}

/* Every event comes through here, and a call would cost as much as the work. */
__attribute__((always_inline)) static inline void prepare(struct rf_model *model,
                                                          const struct rf_event *event)
{
    const struct roce_event *engine = event->type == RF_EVENT_ENGINE ? event->engine : NULL;

    model->prepared = true;
    model->now = event->time;
    model->depth = event->depth;
    model->node = event->node < model->node_count ? &model->nodes[event->node] : NULL;
    model->object = engine && model->node ? rf_model_find(model, engine->object) : NULL;
    model->qp = NULL;
    if (model->object && model->object->kind == ROCE_OBJECT_QP)
        model->qp = (struct model_qp *)model->object;
    if (engine && holds_packet(engine->type))
        rf_packet_parse(engine->packet.data, engine->packet.length, &model->packet);
}

/* The first event of a run shows which oracle comes last. It only makes something, so the first
 * oracle applies it at once, and none needs to judge it. */
void rf_model_attach(struct rf_run *run, struct rf_model_reader *reader,
                     const struct rf_event *event, bool sees_memory)
{
    struct rf_model *model = rf_state_of(run, &model_plugin);

    reader->model = model;
    if (!model->last_oracle) {
        model->run = run;
        model->sees_memory = sees_memory;
        model->node_count = rf_node_count(run);
        model->nodes = rf_scratch(run, model->node_count * sizeof(*model->nodes));
        for (unsigned node = 0; model->sees_memory && node < model->node_count; node++)
            model->nodes[node].plan = rf_scratch(run, sizeof(struct model_plan));
        prepare(model, event);
        rf_model_apply(model, event);
    }
    model->last_oracle = reader;
}

void rf_model_observe(struct rf_run *run, struct rf_model_reader *reader,
                      const struct rf_event *event, rf_judge *judge)
{
    struct rf_model *model = reader->model;

    if (!model) {
        rf_model_attach(run, reader, event, true);
        return;
    }
    if (!model->prepared)
        prepare(model, event);
    judge(model, event);
    if (model->last_oracle == reader)
        rf_model_apply(model, event);
}

void rf_model_prepare(struct rf_model *model, const struct rf_event *event)
{
    prepare(model, event);
}
