#include "objects/device.h"

#include "objects/qp.h"

enum {
    PKEY_FULL_MEMBER = 0x8000,
    PKEY_PARTITION = 0x7fff
};

struct roce_qp *roce_device_find_qp(const struct roce_device *device, uint32_t qp_num)
{
    struct roce_entry *entry = roce_table_find(&device->qps, qp_num);

    return entry ? ROCE_CONTAINER_OF(entry, struct roce_qp, entry) : NULL;
}

int roce_device_find_gid(const struct roce_device *device, const struct roce_gid *gid)
{
    for (uint32_t i = 0; i < device->attr.gid_count; i++)
        if (roce_gid_equal(&device->attr.gids[i], gid))
            return (int)i;
    return -1;
}

bool roce_pkeys_match(uint16_t a, uint16_t b)
{
    return (a & PKEY_PARTITION) && !((a ^ b) & PKEY_PARTITION) && ((a | b) & PKEY_FULL_MEMBER);
}

void *roce_device_create_object(struct roce_device *device, enum roce_object_kind kind, size_t size,
                                void (*finalize)(struct roce_object *object), int *error)
{
    if (device->removed) {
        *error = -ENODEV;
        return NULL;
    }

    void *object = roce_object_create(device->object.engine, kind, size, finalize);

    *error = object ? 0 : -ENOMEM;
    return object;
}

const struct roce_device_attr *roce_device_attr(const struct roce_device *device)
{
    return &device->attr;
}

uint64_t roce_device_counter(const struct roce_device *device, enum roce_counter counter)
{
    return (unsigned)counter < ROCE_COUNTERS ? device->counters[counter] : 0;
}
