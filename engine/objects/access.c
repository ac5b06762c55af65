#include "objects/access.h"

#include "objects/mw.h"
#include "objects/qp.h"

#include <string.h>

ROCE_CHECK(sg_list_short, "scatter-list-too-short")

/* One direction of a copy: exactly one of the two is set. */
struct transfer {
    uint8_t *from_memory;
    const uint8_t *to_memory;
};

static struct transfer transfer_at(struct transfer transfer, uint32_t offset)
{
    if (transfer.from_memory)
        return (struct transfer){.from_memory = transfer.from_memory + offset};
    return (struct transfer){.to_memory = transfer.to_memory + offset};
}

static struct roce_region *find_granting(const struct roce_pd *pd, uint32_t key, uint32_t access)
{
    struct roce_region *region = roce_region_find(pd, key);

    return region && region->valid && (region->access & access) == access ? region : NULL;
}

static bool is_window(const struct roce_region *region)
{
    return region->object.kind == ROCE_OBJECT_MW;
}

static bool bound_to_other_qp(const struct roce_region *region, const struct roce_qp *qp)
{
    const struct roce_mw *mw = (const struct roce_mw *)region;

    return is_window(region) && region->valid && mw->type == ROCE_MW_TYPE_2 &&
           mw->qp != qp->object.handle;
}

static struct roce_region *find_remote(const struct roce_qp *qp, uint32_t rkey, uint32_t access)
{
    struct roce_region *region = find_granting(qp->pd, rkey, access);

    return region && !bound_to_other_qp(region, qp) ? region : NULL;
}

static void open_span(struct roce_span *span, const struct roce_qp *qp, struct roce_region *region,
                      uint64_t iova)
{
    span->mr = (struct roce_mr *)region;
    span->iova = iova;
    if (is_window(region)) {
        const struct roce_mw *mw = (const struct roce_mw *)region;

        span->mr = mw->mr;
        span->iova = mw->start + (iova - region->iova);
    }
    roce_get(&span->mr->region.object);
    span->who = (struct roce_memory_access){.region = span->mr->region.object.handle,
                                            .key = region->key,
                                            .qp = qp->object.handle,
                                            .qp_num = qp->entry.number};
}

bool roce_rkey_grants(const struct roce_qp *qp, uint32_t rkey, uint32_t access)
{
    return find_remote(qp, rkey, access) != NULL;
}

bool roce_span_open_remote(struct roce_span *span, const struct roce_qp *qp, uint32_t rkey,
                           uint64_t iova, uint64_t length, uint32_t access)
{
    struct roce_region *region = find_remote(qp, rkey, access);

    if (!region || !roce_region_covers(region, iova, length))
        return false;
    open_span(span, qp, region, iova);
    span->who.remote = true;
    return true;
}

void roce_span_close(struct roce_span *span)
{
    roce_put(&span->mr->region.object);
}

static bool copy_span(const struct roce_span *span, struct transfer transfer, uint32_t length)
{
    const struct roce_engine *engine = span->mr->region.object.engine;
    struct roce_memory_access access = span->who;

    for (uint32_t done = 0; done < length; done += access.length) {
        struct transfer part = transfer_at(transfer, done);

        access.length = length - done;
        access.address = roce_mr_translate(span->mr, span->iova + done, &access.length);
        if (part.from_memory ? engine->host.read_memory(engine->context, &access, part.from_memory)
                             : engine->host.write_memory(engine->context, &access, part.to_memory))
            return false;
    }
    return true;
}

bool roce_span_read(const struct roce_span *span, void *bytes, uint32_t length)
{
    return copy_span(span, (struct transfer){.from_memory = bytes}, length);
}

bool roce_span_write(const struct roce_span *span, const void *bytes, uint32_t length)
{
    return copy_span(span, (struct transfer){.to_memory = bytes}, length);
}

uint64_t roce_sg_length(const struct roce_sge *entries, uint32_t count)
{
    uint64_t length = 0;

    for (uint32_t i = 0; i < count; i++)
        length += entries[i].length;
    return length;
}

static void copy_own_memory(uint64_t address, struct transfer transfer, uint32_t length)
{
    void *memory = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */

    if (transfer.from_memory)
        memcpy(transfer.from_memory, memory, length);
    else
        memcpy(memory, transfer.to_memory, length);
}

static bool copy_entry(const struct roce_sg_list *list, const struct roce_sge *entry,
                       uint32_t offset, struct transfer transfer, uint32_t length)
{
    if (!list->pd) {
        copy_own_memory(entry->addr + offset, transfer, length);
        return true;
    }

    uint32_t access = transfer.to_memory ? ROCE_ACCESS_LOCAL_WRITE : 0;
    struct roce_region *region = find_granting(list->pd, entry->lkey, access);
    struct roce_span span;

    if (!region || is_window(region) || roce_range_wraps(entry->addr, (uint64_t)offset + length) ||
        !roce_region_covers(region, entry->addr + offset, length))
        return false;
    open_span(&span, list->qp, region, entry->addr + offset);
    span.who.wr_id = list->wr_id;

    bool copied = copy_span(&span, transfer, length);

    roce_span_close(&span);
    return copied;
}

static bool copy_list(const struct roce_sg_list *list, uint64_t offset, struct transfer transfer,
                      uint32_t length)
{
    for (uint32_t i = 0, done = 0; done < length; i++) {
        if (i == list->count)
            roce_check_sg_list_short(list->qp->object.engine, length - done);

        const struct roce_sge *entry = &list->entries[i];

        if (offset >= entry->length) {
            offset -= entry->length;
            continue;
        }

        uint32_t part = roce_min(length - done, entry->length - (uint32_t)offset);

        if (!copy_entry(list, entry, (uint32_t)offset, transfer_at(transfer, done), part))
            return false;
        done += part;
        offset = 0;
    }
    return true;
}

bool roce_gather(const struct roce_sg_list *list, uint64_t offset, void *bytes, uint32_t length)
{
    return copy_list(list, offset, (struct transfer){.from_memory = bytes}, length);
}

bool roce_scatter(const struct roce_sg_list *list, uint64_t offset, const void *bytes,
                  uint32_t length)
{
    return copy_list(list, offset, (struct transfer){.to_memory = bytes}, length);
}

bool roce_invalidate(const struct roce_qp *qp, uint32_t key, bool remote)
{
    struct roce_region *region = roce_region_find(qp->pd, key);

    if (!region || (remote && bound_to_other_qp(region, qp)))
        return false;
    if (is_window(region)) {
        struct roce_mw *mw = (struct roce_mw *)region;

        if (mw->type != ROCE_MW_TYPE_2)
            return false;
        roce_mw_unbind(mw);
        return true;
    }

    const struct roce_mr *mr = (const struct roce_mr *)region;

    if (mr->kind != ROCE_MR_FAST || mr->windows)
        return false;
    region->valid = false;
    return true;
}
