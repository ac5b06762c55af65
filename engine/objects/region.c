#include "objects/region.h"

void *roce_region_create(struct roce_pd *pd, enum roce_object_kind kind, size_t size,
                         void (*finalize)(struct roce_object *object), int *error)
{
    struct roce_device *device = pd->device;
    struct roce_engine *engine = pd->object.engine;
    struct roce_region *region = roce_device_create_object(device, kind, size, finalize, error);
    uint32_t index = 0;

    if (!region)
        return NULL;
    *error = roce_number_claim(engine, ROCE_NUMBER_KEY, roce_table_has, &device->regions, &index);
    if (*error) {
        roce_object_kill(&region->object);
        return NULL;
    }
    region->pd = roce_pd_join(pd);
    /* A tag that differs from one region to the next catches a stale key whose index is reused. */
    region->key = index << ROCE_KEY_TAG_BITS | (region->object.handle & ROCE_KEY_TAG_MASK);
    roce_table_insert(engine, &device->regions, &region->entry, index);
    return region;
}

void roce_region_destroy(struct roce_region *region)
{
    struct roce_engine *engine = region->object.engine;

    roce_table_remove(engine, &region->pd->device->regions, &region->entry);
    roce_number_release(engine, ROCE_NUMBER_KEY, region->entry.number);
    roce_pd_leave(region->pd);
    region->pd = NULL;
    roce_object_kill(&region->object);
}

static struct roce_region *find_index(const struct roce_pd *pd, uint32_t index)
{
    struct roce_entry *entry = roce_table_find(&pd->device->regions, index);
    struct roce_region *region = entry ? ROCE_CONTAINER_OF(entry, struct roce_region, entry) : NULL;

    return region && region->pd == pd ? region : NULL;
}

struct roce_region *roce_region_find(const struct roce_pd *pd, uint32_t key)
{
    struct roce_region *region = find_index(pd, key >> ROCE_KEY_TAG_BITS);

    return region && region->key == key ? region : NULL;
}

struct roce_region_name roce_region_name(const struct roce_region *region)
{
    return (struct roce_region_name){region->entry.number, region->object.handle};
}

struct roce_region *roce_region_resolve(const struct roce_pd *pd, struct roce_region_name name)
{
    struct roce_region *region = find_index(pd, name.index);

    return region && region->object.handle == name.handle ? region : NULL;
}

bool roce_region_covers(const struct roce_region *region, uint64_t iova, uint64_t length)
{
    return iova >= region->iova && length <= region->length &&
           iova - region->iova <= region->length - length;
}

bool roce_access_valid(uint32_t access)
{
    if (access & ~(uint32_t)ROCE_ACCESS_ALL)
        return false;
    return !(access & ROCE_ACCESS_REMOTE_CHANGE) || (access & ROCE_ACCESS_LOCAL_WRITE);
}
