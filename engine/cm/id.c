/* The life of an id, its options, and the listing. */
#include "cm/id.h"

#include "cm/transitions.h"
#include "objects/device.h"

ROCE_CHECK(cm_id_still_held, "cm-id-held-after-destruction")

static const struct {
    uint8_t initial;
    uint8_t max;
} options[ROCE_CM_OPTIONS] = {
    [ROCE_CM_OPTION_TOS] = {0, UINT8_MAX},
    [ROCE_CM_OPTION_REUSEADDR] = {0, 1},
    [ROCE_CM_OPTION_AFONLY] = {0, 1},
    [ROCE_CM_OPTION_ACK_TIMEOUT] = {ROCE_CM_NO_ACK_TIMEOUT, 31},
    [ROCE_CM_OPTION_RESPONSE_TIMEOUT] = {20, 31},
    [ROCE_CM_OPTION_MAX_RETRIES] = {15, 15},
};

void roce_cm_emit_state(const struct roce_object *object, unsigned from, unsigned to)
{
    if (from != to)
        roce_emit(object->engine, &(struct roce_event){ROCE_EVENT_CM_STATE, object->handle,
                                                       .state = {object->kind, from, to}});
}

void roce_cm_id_enter(struct roce_cm_id *id, enum roce_cm_id_state state)
{
    enum roce_cm_id_state before = id->state;

    id->state = state;
    roce_cm_emit_state(&id->object, before, state);
}

static void emit_work(const struct roce_engine *engine, enum roce_event_type type, int result)
{
    const struct roce_cm_cause *cause = engine->cm_ids->cause;

    roce_emit(engine,
              &(struct roce_event){type, roce_handle(cause->id), .cm_work = {cause, result}});
}

void roce_cm_begin(struct roce_engine *engine, const struct roce_cm_cause *cause)
{
    if (engine->cm_ids->causes++)
        return;
    engine->cm_ids->cause = cause;
    emit_work(engine, ROCE_EVENT_CM_BEGIN, 0);
}

int roce_cm_end(struct roce_engine *engine, int result)
{
    if (!--engine->cm_ids->causes)
        emit_work(engine, ROCE_EVENT_CM_END, result);
    return result;
}

int roce_cm_call_begin(struct roce_cm_id *id, const struct roce_cm_cause *cause)
{
    roce_lock(id->object.engine);
    roce_cm_begin(id->object.engine, cause);
    return id->state == ROCE_CM_ID_DEVICE_REMOVAL ? -ENODEV : 0;
}

int roce_cm_call_end(struct roce_cm_id *id, int result)
{
    roce_cm_end(id->object.engine, result);
    roce_unlock(id->object.engine);
    return result;
}

void roce_cm_id_take_owner(struct roce_cm_id *id)
{
    const struct roce_engine *engine = id->object.engine;

    id->owner = engine->host.owner ? engine->host.owner(engine->context) : 0;
}

void roce_cm_id_set_device(struct roce_cm_id *id, struct roce_device *device)
{
    roce_get(&device->object);
    id->device = device;
}

static void finalize(struct roce_object *object)
{
    struct roce_cm_id *id = ROCE_CONTAINER_OF(object, struct roce_cm_id, object);

    roce_cm_path_free(id);
    if (id->device)
        roce_put(&id->device->object);
}

struct roce_cm_id *roce_cm_id_create(struct roce_engine *engine, enum roce_cm_port_space port_space)
{
    struct roce_cm_id *id = roce_object_create(engine, ROCE_OBJECT_CM_ID, sizeof(*id), finalize);

    if (!id)
        return NULL;
    id->port_space = port_space;
    for (size_t i = 0; i < ROCE_CM_OPTIONS; i++)
        id->options[i] = options[i].initial;
    roce_cm_events_init(id);
    roce_list_init(&id->groups);
    roce_list_init(&id->listeners);
    roce_list_init(&id->requests);
    roce_list_append(&engine->cm_ids->ids, &id->link);
    return id;
}

int roce_cm_create_id(struct roce_engine *engine, enum roce_cm_port_space port_space,
                      roce_cm_handler *handler, void *context, struct roce_cm_id **id)
{
    struct roce_cm_cause cause = {ROCE_CM_CAUSE_CREATE_ID, .value = port_space};

    if (!handler)
        return -EINVAL;
    roce_cm_begin(engine, &cause);
    if (port_space != ROCE_CM_PS_TCP && port_space != ROCE_CM_PS_UDP)
        return roce_cm_end(engine, -EINVAL);
    struct roce_cm_id *made = roce_cm_id_create(engine, port_space);
    if (!made)
        return roce_cm_end(engine, -ENOMEM);
    made->handler = handler;
    made->context = context;
    roce_cm_id_take_owner(made);
    cause.id = *id = made;
    return roce_cm_end(engine, 0);
}

void roce_cm_destroy_id(struct roce_cm_id *id)
{
    struct roce_engine *engine = id->object.engine;

    roce_lock(engine);
    roce_cm_begin(engine, ROCE_CM_CALL(DESTROY_ID));
    roce_cm_id_enter(id, ROCE_CM_ID_DESTROYING);
    roce_list_remove(&id->link);
    roce_cm_resolve_cancel(id);
    roce_cm_listen_stop(id);
    roce_cm_leave_backlog(id);
    if (id->connection)
        roce_cm_abandon(id->connection);
    roce_cm_groups_leave(id);
    roce_cm_detach_qp(id);
    roce_cm_id_unbind(id);
    roce_cm_events_drop(id);
    /* A connection that kept its reference would keep the id until the device goes. */
    if (id->connection || !roce_list_empty(&id->listeners))
        roce_check_cm_id_still_held(engine, id->object.handle);
    roce_cm_end(engine, 0);
    roce_object_kill(&id->object);
    roce_unlock(engine);
}

void *roce_cm_context(const struct roce_cm_id *id)
{
    return id->context;
}

void roce_cm_set_context(struct roce_cm_id *id, void *context)
{
    id->context = context;
}

static bool option_allowed(const struct roce_cm_id *id, enum roce_cm_option option, uint32_t value)
{
    switch (option) {
    case ROCE_CM_OPTION_REUSEADDR:
        return id->state == ROCE_CM_ID_IDLE || (value && id->state != ROCE_CM_ID_LISTEN);
    case ROCE_CM_OPTION_AFONLY:
        return id->state == ROCE_CM_ID_IDLE || id->state == ROCE_CM_ID_ADDR_BOUND;
    case ROCE_CM_OPTION_ACK_TIMEOUT:
        return id->port_space == ROCE_CM_PS_TCP;
    default:
        return true;
    }
}

static int set_option(struct roce_cm_id *id, enum roce_cm_option option, uint32_t value)
{
    if (id->state == ROCE_CM_ID_DEVICE_REMOVAL)
        return -ENODEV;
    if ((unsigned)option >= ROCE_CM_OPTIONS || value > options[option].max ||
        !option_allowed(id, option, value))
        return -EINVAL;
    id->options[option] = value;
    return 0;
}

int roce_cm_set_option(struct roce_cm_id *id, enum roce_cm_option option, uint32_t value)
{
    roce_cm_begin(id->object.engine, ROCE_CM_CALL(SET_OPTION, .value = value, .option = option));
    return roce_cm_end(id->object.engine, set_option(id, option, value));
}

void roce_cm_query(const struct roce_cm_id *id, struct roce_cm_info *info)
{
    const struct roce_cm_connection *connection = id->connection;

    *info = (struct roce_cm_info){
        .state = id->state,
        .port_space = id->port_space,
        .source = id->source,
        .destination = id->destination,
        .device = id->device,
        .qp = id->qp,
        .owner = id->owner,
        .path_count = id->path_count,
    };
    if (id->path_count)
        info->path = id->paths[0];
    if (connection) {
        info->connection_state = connection->state;
        info->qp_num = connection->qp_num;
        info->remote_qp_num = connection->remote_qp_num;
        info->local_comm_id = connection->comm_id.number;
        info->remote_comm_id = connection->remote_comm_id;
    }
    if (id->qp)
        info->qp_num = roce_qp_num(id->qp);
}

struct roce_cm_id *roce_cm_next_id(const struct roce_engine *engine,
                                   const struct roce_cm_id *previous)
{
    const struct roce_list *ids = &engine->cm_ids->ids;

    for (struct roce_list *link = previous ? previous->link.next : ids->next; link != ids;
         link = link->next) {
        struct roce_cm_id *id = ROCE_CONTAINER_OF(link, struct roce_cm_id, link);

        if (!id->unannounced)
            return id;
    }
    return NULL;
}
