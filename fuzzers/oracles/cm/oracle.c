/* The CM oracle's plugin: it collects the effects of each cause, has them judged, and keeps time.
 */
#include "oracles/cm/cm.h"

#include <inttypes.h>

RF_CHECK(wrong_result, "cm-wrong-result")
RF_CHECK(event_unexpected, "cm-event-unexpected")
RF_CHECK(message_unexpected, "cm-message-unexpected")
RF_CHECK(qp_call_unexpected, "cm-qp-call-unexpected")
RF_CHECK(timer_wrong, "cm-timer-wrong")
RF_CHECK(timer_missing, "cm-timer-missing")
RF_CHECK(handler_missing, "cm-handler-missing")
RF_CHECK(object_count, "cm-wrong-object-count")

struct oracle {
    struct cm_node *nodes;
    unsigned node_count;
};

const char *rf_cm_cause_text(const struct cm_node *node)
{
    if (!node->cause)
        return "nothing";
    if (node->cause->type != ROCE_CM_CAUSE_MESSAGE)
        return roce_cm_cause_name(node->cause->type);

    uint64_t kind = cm_read(node->cause->datagram + ROCE_GRH_BYTES, CM_ATTRIBUTE);

    return kind >= RF_CM_REQ && kind <= RF_CM_APR ? rf_cm_name(kind) : "an unknown message";
}

const struct cm_effect *rf_cm_claim(struct cm_node *node, enum cm_effect_kind kind, uint32_t object)
{
    for (struct cm_effect **link = &node->effects; *link; link = &(*link)->next) {
        struct cm_effect *effect = *link;

        if (effect->kind == kind && (!object || effect->object == object)) {
            *link = effect->next;
            effect->next = node->spare_effects;
            node->spare_effects = effect;
            return effect;
        }
    }
    return NULL;
}

static void check_no_effect_left(const struct cm_node *node)
{
    const struct cm_effect *left = node->effects;

    if (!left)
        return;
    if (left->kind == CM_RAISED)
        rf_check_event_unexpected(node->run, "`%s` on id %u, after %s",
                                  roce_cm_event_name(left->raised.type), left->object,
                                  rf_cm_cause_text(node));
    if (left->kind == CM_SENT)
        rf_check_message_unexpected(node->run, "attribute %#" PRIx64 ", after %s",
                                    cm_read(left->sent->mad, CM_ATTRIBUTE), rf_cm_cause_text(node));
    rf_check_qp_call_unexpected(node->run, "`%s` on QP %u, after %s",
                                roce_verb_name(left->call.verb), left->object,
                                rf_cm_cause_text(node));
}

static struct cm_effect *add_effect(struct cm_node *node, enum cm_effect_kind kind, uint32_t object)
{
    struct cm_effect *effect = node->spare_effects;
    struct cm_effect **link = &node->effects;

    if (effect)
        node->spare_effects = effect->next;
    else
        effect = rf_scratch(node->run, sizeof(*effect));
    effect->next = NULL;
    effect->kind = kind;
    effect->object = object;
    while (*link)
        link = &(*link)->next;
    return *link = effect;
}

void rf_cm_timer_start(const struct cm_node *node, struct cm_timer *timer, uint64_t delay)
{
    *timer = (struct cm_timer){true, node->stalls, rf_now(node->run) + delay};
}

void rf_cm_timer_fired(const struct cm_node *node, struct cm_timer *timer)
{
    uint64_t now = rf_now(node->run);

    if (!timer || !timer->running)
        rf_check_timer_wrong(node->run, "%s, but no timer runs", rf_cm_cause_text(node));
    if (now < timer->deadline || (now > timer->deadline && timer->stalls == node->stalls))
        rf_check_timer_wrong(node->run, "%s at %" PRIu64 " ns, not at %" PRIu64,
                             rf_cm_cause_text(node), now, timer->deadline);
    timer->running = false;
}

static void check_timer_runs(const struct cm_node *node, const struct cm_timer *timer)
{
    if (timer->running &&
        timer->deadline < roce_engine_next_deadline(rf_engine(node->run, node->index)))
        rf_check_timer_missing(node->run, "one is due at %" PRIu64 " ns, after %s", timer->deadline,
                               rf_cm_cause_text(node));
}

static struct cm_device *find_device(const struct cm_node *node, uint32_t handle)
{
    struct cm_device *device = node->devices;

    while (device && device->handle != handle)
        device = device->next;
    return device;
}

static void add_device(struct cm_node *node, const struct roce_device *real)
{
    struct cm_device **link = &node->devices;

    while (*link)
        link = &(*link)->next;
    *link = rf_scratch(node->run, sizeof(**link));
    (*link)->real = real;
    (*link)->handle = roce_handle(real);
    (*link)->attr = *roce_device_attr(real);
}

/* All that the rules tell apart in an id. One branch of the engine serves many of these. */
static uint16_t situation_of(const struct cm_id *id)
{
    const struct cm_connection *connection = id ? id->connection : NULL;

    if (!connection)
        return id ? id->state << 2 | id->datagram << 1 | (id->device != NULL) : 0;
    return 1 << 8 | connection->progress << 4 | connection->active << 3 | connection->delayed << 2 |
           id->datagram << 1 | (id->qp != NULL);
}

static void judge_call(struct cm_node *node, uint32_t handle)
{
    rf_sim_cm_cause(node->cause->type, situation_of(node->subject), (uint8_t)node->result);

    int expected = rf_cm_call_rule(node, node->subject);

    if (node->result != expected)
        rf_check_wrong_result(node->run, "`%s` on id %u gives %d, not %d", rf_cm_cause_text(node),
                              handle, node->result, expected);
}

static void judge_device_work(struct cm_node *node)
{
    /* A device that could not be added is removed too. */
    struct cm_device *device = find_device(node, roce_handle(node->cause->device));

    if (device && node->cause->type == ROCE_CM_CAUSE_MESSAGE)
        rf_cm_message_arrived(node, device);
    else if (device)
        rf_cm_device_removed(node, device);
}

static void judge_cause(struct cm_node *node, const struct roce_event *event)
{
    node->busy = false;
    node->cause = event->cm_work.cause;
    node->result = event->cm_work.result;
    node->subject = rf_cm_id_find(node, event->object);
    switch (node->cause->type) {
    case ROCE_CM_CAUSE_MESSAGE:
    case ROCE_CM_CAUSE_DEVICE_REMOVAL:
        judge_device_work(node);
        break;
    case ROCE_CM_CAUSE_TIMEOUT:
        rf_cm_timeout(node, node->cause->value);
        break;
    case ROCE_CM_CAUSE_RESOLUTION:
        rf_cm_timer_fired(node, node->subject ? &node->subject->resolution : NULL);
        rf_cm_resolution_due(node, node->subject);
        break;
    default:
        judge_call(node, event->object);
    }
    check_no_effect_left(node);
    if (node->subject) {
        rf_cm_check_id(node, node->subject);
        if (node->subject->connection)
            check_timer_runs(node, &node->subject->connection->timer);
    }
    node->cause = NULL;
}

static void see_verb(struct cm_node *node, const struct roce_event *event)
{
    const struct roce_call *call = &event->call;

    if (call->verb == ROCE_VERB_DEVICE_ADD && !call->result)
        add_device(node, call->created);
    if (!node->busy)
        return;

    struct cm_effect *effect = add_effect(node, CM_QP_CALL, event->object);

    effect->call.verb = call->verb;
    effect->call.result = call->result;
    effect->call.mask = call->value;
    if (call->verb == ROCE_VERB_QP_MODIFY)
        effect->call.attr = *call->qp;
    else if (call->verb == ROCE_VERB_QP_ATTACH || call->verb == ROCE_VERB_QP_DETACH)
        effect->call.group = *call->group;
}

static void see_effect(struct cm_node *node, const struct roce_event *event)
{
    if (event->type == ROCE_EVENT_CM_SEND) {
        add_effect(node, CM_SENT, event->object)->sent =
            rf_cm_handed_over(node, find_device(node, event->object), event);
    } else {
        struct cm_effect *effect = add_effect(node, CM_RAISED, event->object);

        effect->raised.id = event->cm.id;
        effect->raised.type = event->cm.type;
        effect->raised.status = event->cm.status;
    }
    if (!node->busy)
        check_no_effect_left(node);
}

static void see_state(const struct cm_node *node, const struct roce_event *event)
{
    struct cm_id *id = rf_cm_id_find(node, event->object);

    if (id)
        id->reported_state = event->state.to;
}

static void see_engine(struct cm_node *node, const struct roce_event *event)
{
    switch (event->type) {
    case ROCE_EVENT_CM_BEGIN:
        node->busy = true;
        node->faults = 0;
        break;
    case ROCE_EVENT_CM_END:
        judge_cause(node, event);
        break;
    case ROCE_EVENT_CM_SEND:
    case ROCE_EVENT_CM_EVENT:
        see_effect(node, event);
        break;
    case ROCE_EVENT_CM_STATE:
        see_state(node, event);
        break;
    case ROCE_EVENT_CM_HANDLER:
        rf_cm_check_delivery(node, event->object, event->cm.event);
        break;
    case ROCE_EVENT_CALL:
        see_verb(node, event);
        break;
    case ROCE_EVENT_PACKET_IN:
        rf_cm_packet_in(find_device(node, event->object), event->packet.data, event->packet.length);
        break;
    case ROCE_EVENT_PACKET_OUT:
        if (!event->packet.refused)
            rf_cm_packet_out(node, event->packet.data, event->packet.length);
        break;
    default:
        break;
    }
}

static void see_fault(struct cm_node *node, enum rf_fault fault)
{
    node->faults |= 1U << fault;
    node->stalls += fault == RF_FAULT_STALL;
    /* It may have been the buffer for a message. */
    for (struct cm_device *device = node->devices; device; device = device->next)
        device->must_arrive -= fault == RF_FAULT_ALLOCATION && !node->busy && device->must_arrive;
}

static void expect_objects(const struct cm_node *node, enum roce_object_kind kind, size_t expected)
{
    size_t count = roce_engine_live_objects(rf_engine(node->run, node->index), kind);

    if (count != expected)
        rf_check_object_count(node->run, "%zu of kind `%s`, not %zu", count, roce_object_name(kind),
                              expected);
}

/* As in Linux, a listening id has a connection on each device that it covers. */
static void check_nothing_lingers(const struct cm_node *node)
{
    size_t devices = 0;
    size_t ids = 0;
    size_t connections = 0;
    size_t resolutions = 0;

    for (const struct cm_device *device = node->devices; device; device = device->next)
        devices++;
    for (const struct cm_connection *each = node->connections; each; each = each->next)
        connections++;
    for (const struct cm_id *id = node->ids; id; id = id->next) {
        ids++;
        resolutions += id->resolution.running;
        connections += id->connection && id->connection->progress == CM_OVER;
        if (id->state == ROCE_CM_ID_LISTEN)
            connections += id->device ? 1 : devices;
    }
    expect_objects(node, ROCE_OBJECT_CM_CONNECTION, connections);
    expect_objects(node, ROCE_OBJECT_CM_RESOLUTION, resolutions);
    expect_objects(node, ROCE_OBJECT_CM_ID, ids);
}

static void check_settled(const struct cm_node *node)
{
    for (const struct cm_device *device = node->devices; device; device = device->next)
        rf_cm_check_qp1_idle(node, device);
    for (const struct cm_connection *each = node->connections; each; each = each->next)
        check_timer_runs(node, &each->timer);
    for (struct cm_id *id = node->ids; id; id = id->next) {
        if (id->events)
            rf_check_handler_missing(node->run, "`%s` on id %u",
                                     roce_cm_event_name(id->events->expected.type), id->handle);
        check_timer_runs(node, &id->resolution);
        rf_cm_check_id(node, id);
        rf_cm_check_qp_attr(node, id, ROCE_QPS_RESET);
        rf_cm_check_qp_attr(node, id, ROCE_QPS_SQD);
    }
    rf_cm_check_listing(node);
    check_nothing_lingers(node);
}

static void start(struct rf_run *run, struct oracle *oracle)
{
    oracle->node_count = rf_node_count(run);
    oracle->nodes = rf_scratch(run, oracle->node_count * sizeof(*oracle->nodes));
    for (unsigned i = 0; i < oracle->node_count; i++) {
        oracle->nodes[i].run = run;
        oracle->nodes[i].index = i;
    }
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    struct oracle *oracle = state;

    if (!oracle->nodes)
        start(run, oracle);
    if (event->type == RF_EVENT_ENGINE) {
        see_engine(&oracle->nodes[event->node], event->engine);
    } else if (event->type == RF_EVENT_FAULT) {
        see_fault(&oracle->nodes[event->node], event->fault);
    } else if (event->type == RF_EVENT_PHASE && event->phase == RF_PHASE_SETTLED) {
        for (unsigned i = 0; i < oracle->node_count; i++)
            check_settled(&oracle->nodes[i]);
    }
}

static const struct rf_plugin cm_oracle = {
    .version = RF_PLUGIN_VERSION,
    .name = "cm-oracle",
    .state_size = sizeof(struct oracle),
    .observe = observe,
};
RF_PLUGIN(cm_oracle)
