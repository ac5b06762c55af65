/* Plugging a device in, and pulling it out. */
#include "base/bytes.h"
#include "cm/manager.h"
#include "objects/call.h"
#include "transport/qp_state.h"

static bool attr_valid(const struct roce_device_attr *attr)
{
    if (!attr->gid_count || attr->gid_count > ROCE_MAX_GIDS || attr->pkey_count > ROCE_MAX_PKEYS ||
        (unsigned)attr->mtu > ROCE_MTU_4096)
        return false;
    for (uint32_t i = 0; i < attr->gid_count; i++)
        if (roce_gid_is_any(&attr->gids[i]) || roce_gid_is_multicast(&attr->gids[i]))
            return false;
    return true;
}

static void fill_defaults(struct roce_device_attr *attr)
{
    if (!attr->guid)
        attr->guid = roce_load64(attr->gids[0].raw) ^ roce_load64(attr->gids[0].raw + 8);
    if (!attr->pkey_count)
        attr->pkeys[attr->pkey_count++] = ROCE_DEFAULT_PKEY;
    if (!attr->mtu)
        attr->mtu = ROCE_MTU_4096;
    if (!attr->udp_port)
        attr->udp_port = ROCE_UDP_PORT;
}

static void finalize_device(struct roce_object *object)
{
    roce_free(object->engine, ((struct roce_device *)object)->cm);
}

static int add_device(struct roce_engine *engine, const struct roce_device_attr *attr,
                      struct roce_device **out)
{
    if (!attr_valid(attr))
        return -EINVAL;

    struct roce_device *device =
        roce_object_create(engine, ROCE_OBJECT_DEVICE, sizeof(*device), finalize_device);

    if (!device)
        return -ENOMEM;
    device->attr = *attr;
    fill_defaults(&device->attr);
    roce_list_init(&device->all_qps);
    roce_list_init(&device->memberships);
    roce_list_append(&engine->devices, &device->link);

    int error = roce_cm_device_add(device);

    if (error) {
        roce_list_remove(&device->link);
        roce_object_kill(&device->object);
    } else {
        *out = device;
    }
    return error;
}

int roce_device_add(struct roce_engine *engine, const struct roce_device_attr *attr,
                    struct roce_device **device)
{
    roce_lock(engine);

    int error = add_device(engine, attr, device);

    roce_emit_call(engine, (struct roce_call){ROCE_VERB_DEVICE_ADD, error, NULL,
                                              error ? NULL : *device, .device = attr});
    roce_unlock(engine);
    return error;
}

static void fail_qps(struct roce_device *device)
{
    ROCE_LIST_EACH (link, &device->all_qps) {
        struct roce_qp *qp = ROCE_CONTAINER_OF(link, struct roce_qp, link);

        if (qp->init.qp_type == ROCE_QPT_GSI)
            continue;
        if (qp->attr.qp_state != ROCE_QPS_RESET)
            roce_qp_enter(qp, ROCE_QPS_ERR);
        roce_async_raise(&qp->async, ROCE_ASYNC_DEVICE_FATAL);
    }
}

void roce_device_remove(struct roce_device *device)
{
    struct roce_engine *engine = device->object.engine;

    if (device->removed)
        return;
    roce_lock(engine);
    device->removed = true;
    roce_list_remove(&device->link);
    roce_emit_call(engine, (struct roce_call){.verb = ROCE_VERB_DEVICE_REMOVE, .target = device});
    fail_qps(device);
    roce_cm_device_remove(device);
    roce_object_kill(&device->object);
    roce_unlock(engine);
}
