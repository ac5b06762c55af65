#include "cm/manager.h"

#include "cm/id.h"
#include "cm/transitions.h"
#include "objects/device.h"

int roce_cm_engine_init(struct roce_engine *engine)
{
    engine->cm_ids = roce_alloc_zeroed(engine, sizeof(*engine->cm_ids));
    if (!engine->cm_ids)
        return -ENOMEM;
    roce_list_init(&engine->cm_ids->ids);
    roce_list_init(&engine->cm_ids->resolutions);
    return 0;
}

void roce_cm_engine_free(struct roce_engine *engine)
{
    roce_free(engine, engine->cm_ids);
}

static int extend_wildcard_listeners(struct roce_device *device)
{
    ROCE_LIST_EACH (link, &device->object.engine->cm_ids->ids) {
        struct roce_cm_id *id = ROCE_CONTAINER_OF(link, struct roce_cm_id, link);
        bool wildcard = id->state == ROCE_CM_ID_LISTEN && !id->device;
        int error = wildcard ? roce_cm_listen_on(id, device) : 0;

        if (error)
            return error;
    }
    return 0;
}

int roce_cm_device_add(struct roce_device *device)
{
    int error = roce_cm_agent_start(device);

    if (!error)
        error = extend_wildcard_listeners(device);
    if (error)
        roce_cm_device_remove(device);
    return error;
}

/* Nothing can be sent any more, so peers learn of it by their timeouts. */
static void destroy_connections(struct roce_cm *cm)
{
    while (!roce_list_empty(&cm->connections))
        roce_cm_connection_destroy(
            ROCE_CONTAINER_OF(cm->connections.next, struct roce_cm_connection, link));
}

static void destroy_unseen_requests(const struct roce_device *device)
{
    const struct roce_list *ids = &device->object.engine->cm_ids->ids;

    for (struct roce_list *link = ids->next; link != ids;) {
        struct roce_cm_id *id = ROCE_CONTAINER_OF(link, struct roce_cm_id, link);

        link = link->next;
        if (id->device == device && id->unannounced)
            roce_cm_destroy_id(id);
    }
}

static void tell_ids(const struct roce_device *device)
{
    destroy_unseen_requests(device);
    ROCE_LIST_EACH (link, &device->object.engine->cm_ids->ids) {
        struct roce_cm_id *id = ROCE_CONTAINER_OF(link, struct roce_cm_id, link);

        if (id->device != device || id->state == ROCE_CM_ID_DEVICE_REMOVAL)
            continue;
        roce_cm_resolve_cancel(id);
        roce_cm_id_enter(id, ROCE_CM_ID_DEVICE_REMOVAL);
        roce_cm_tell_removal(id);
    }
}

bool roce_cm_close_ids(struct roce_device *device)
{
    struct roce_engine *engine = device->object.engine;
    bool had_peers = false;

    roce_lock(engine);
    ROCE_LIST_EACH (link, &engine->cm_ids->ids) {
        struct roce_cm_id *id = ROCE_CONTAINER_OF(link, struct roce_cm_id, link);

        if (id->device == device && id->connection) {
            roce_cm_abandon(id->connection);
            had_peers = true;
        }
    }
    tell_ids(device);
    roce_unlock(engine);
    return had_peers;
}

void roce_cm_device_remove(struct roce_device *device)
{
    if (!device->cm)
        return;
    roce_cm_begin(device->object.engine,
                  &(struct roce_cm_cause){ROCE_CM_CAUSE_DEVICE_REMOVAL, .device = device});
    destroy_connections(device->cm);
    tell_ids(device);
    roce_cm_end(device->object.engine, 0);
    roce_cm_agent_stop(device->cm);
}
