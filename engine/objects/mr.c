#include "objects/mr.h"

#include "objects/call.h"

enum {
    REREG_ALL = ROCE_REREG_TRANSLATION | ROCE_REREG_PD | ROCE_REREG_ACCESS
};

static int pin(struct roce_engine *engine, const struct roce_mr_attr *attr)
{
    if (!engine->host.pin)
        return 0;
    return engine->host.pin(engine->context, attr->addr, attr->length,
                            attr->access & ROCE_ACCESS_LOCAL_WRITE);
}

static void unpin(struct roce_engine *engine, uint64_t addr, uint64_t length)
{
    if (engine->host.unpin)
        engine->host.unpin(engine->context, addr, length);
}

static void finalize_mr(struct roce_object *object)
{
    struct roce_mr *mr = (struct roce_mr *)object;

    if (mr->pinned)
        unpin(object->engine, mr->addr, mr->region.length);
    roce_free(object->engine, mr->staged.pages);
    roce_free(object->engine, mr->active.pages);
}

struct roce_mr *roce_mr_create(struct roce_pd *pd, enum roce_mr_kind kind, int *error)
{
    struct roce_mr *mr = roce_region_create(pd, ROCE_OBJECT_MR, sizeof(*mr), finalize_mr, error);

    if (mr) {
        mr->kind = kind;
        mr->caller_key = mr->region.key;
    }
    return mr;
}

static uint64_t first_iova(const struct roce_mr_attr *attr)
{
    return attr->access & ROCE_ACCESS_ZERO_BASED ? 0 : attr->iova;
}

static bool attr_valid(const struct roce_mr_attr *attr)
{
    return roce_access_valid(attr->access) && !roce_range_wraps(attr->addr, attr->length) &&
           !roce_range_wraps(first_iova(attr), attr->length);
}

static int check_and_pin(struct roce_engine *engine, const struct roce_mr_attr *attr)
{
    return attr_valid(attr) ? pin(engine, attr) : -EINVAL;
}

static void grant(struct roce_mr *mr, const struct roce_mr_attr *attr)
{
    mr->addr = attr->addr;
    mr->region.iova = first_iova(attr);
    mr->region.length = attr->length;
    mr->region.access = attr->access;
    mr->region.valid = true;
}

static int register_user(struct roce_pd *pd, const struct roce_mr_attr *attr, struct roce_mr **out)
{
    int error = check_and_pin(pd->object.engine, attr);

    if (error)
        return error;

    struct roce_mr *mr = roce_mr_create(pd, ROCE_MR_USER, &error);

    if (!mr) {
        unpin(pd->object.engine, attr->addr, attr->length);
        return error;
    }
    mr->pinned = true;
    grant(mr, attr);
    *out = mr;
    return 0;
}

int roce_mr_register(struct roce_pd *pd, const struct roce_mr_attr *attr, struct roce_mr **mr)
{
    int error = register_user(pd, attr, mr);

    return roce_emit_call(pd->object.engine, (struct roce_call){ROCE_VERB_MR_REGISTER, error, pd,
                                                                error ? NULL : *mr, .mr = attr});
}

int roce_mr_register_on_demand(struct roce_pd *pd, const struct roce_mr_attr *attr,
                               struct roce_mr **mr)
{
    struct roce_call call = {ROCE_VERB_MR_REGISTER, -EINVAL, pd, .value = true, .mr = attr};
    struct roce_mr *made = attr_valid(attr) ? roce_mr_create(pd, ROCE_MR_USER, &call.result) : NULL;

    if (made) {
        grant(made, attr);
        call.created = *mr = made;
    }
    return roce_emit_call(pd->object.engine, call);
}

int roce_mr_register_dma(struct roce_pd *pd, uint32_t access, struct roce_mr **mr)
{
    struct roce_call call = {ROCE_VERB_MR_REGISTER_DMA, -EINVAL, pd, .value = access};
    struct roce_mr *made = NULL;

    if (roce_access_valid(access) && !(access & (ROCE_ACCESS_MW_BIND | ROCE_ACCESS_ZERO_BASED)))
        made = roce_mr_create(pd, ROCE_MR_DMA, &call.result);
    if (made) {
        grant(made, &(struct roce_mr_attr){.length = UINT64_MAX, .access = access});
        call.created = *mr = made;
    }
    return roce_emit_call(pd->object.engine, call);
}

static int reregister(struct roce_mr *mr, unsigned flags, struct roce_pd *pd,
                      const struct roce_mr_attr *attr)
{
    struct roce_region *region = &mr->region;
    struct roce_mr_attr merged = {mr->addr, region->length, region->iova, region->access};

    if (!mr->pinned || !flags || (flags & ~(unsigned)REREG_ALL))
        return -EINVAL;
    if ((flags & ROCE_REREG_PD) && (!pd || pd->device != region->pd->device))
        return -EINVAL;
    if (region->pd->device->removed)
        return -ENODEV;
    if (mr->windows)
        return -EBUSY;
    if (flags & ROCE_REREG_TRANSLATION)
        merged = (struct roce_mr_attr){attr->addr, attr->length, attr->iova, merged.access};
    if (flags & ROCE_REREG_ACCESS)
        merged.access = attr->access;

    int error = check_and_pin(region->object.engine, &merged);

    if (error)
        return error;
    unpin(region->object.engine, mr->addr, region->length);
    grant(mr, &merged);
    if (flags & ROCE_REREG_PD) {
        roce_pd_leave(region->pd);
        region->pd = roce_pd_join(pd);
    }
    return 0;
}

int roce_mr_reregister(struct roce_mr *mr, unsigned flags, struct roce_pd *pd,
                       const struct roce_mr_attr *attr)
{
    int error = reregister(mr, flags, pd, attr);

    return roce_emit_call(mr->region.object.engine,
                          (struct roce_call){ROCE_VERB_MR_REREGISTER, error, mr, .value = flags,
                                             .pd = pd, .mr = attr});
}

int roce_mr_deregister(struct roce_mr *mr)
{
    struct roce_call call = {ROCE_VERB_MR_DEREGISTER, mr->windows ? -EBUSY : 0, .target = mr};

    if (!roce_emit_call(mr->region.object.engine, call))
        roce_region_destroy(&mr->region);
    return call.result;
}

uint32_t roce_mr_key(const struct roce_mr *mr)
{
    return mr->caller_key;
}

uint64_t roce_mr_translate(const struct roce_mr *mr, uint64_t iova, uint32_t *length)
{
    const struct roce_page_map *map = &mr->active;
    uint64_t offset = iova - mr->region.iova;

    if (mr->kind != ROCE_MR_FAST)
        return mr->addr + offset;

    offset += map->iova % map->page_size;

    uint32_t in_page = (uint32_t)(offset % map->page_size);

    *length = roce_min(*length, map->page_size - in_page);
    return map->pages[offset / map->page_size] + in_page;
}
