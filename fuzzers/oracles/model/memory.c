#include "oracles/model/internal.h"

#include <string.h>

uint8_t *rf_model_shadow(const struct model_node *node, uint64_t address, uint64_t length)
{
    for (struct model_buffer *buffer = node->buffers; buffer; buffer = buffer->next)
        if (model_within(buffer->address, buffer->length, address, length))
            return buffer->bytes + (address - buffer->address);
    return NULL;
}

static struct model_region *find_index(const struct model_device *device,
                                       enum roce_object_kind kind, uint32_t key)
{
    for (struct model_object *object = device->object.node->live[kind]; object;
         object = object->next) {
        struct model_region *region = (struct model_region *)object;

        if ((region->key ^ key) >> MODEL_KEY_TAG_BITS == 0 && object->device == device)
            return region;
    }
    return NULL;
}

struct model_region *rf_model_find_key(const struct model_device *device, uint32_t key)
{
    struct model_region *region = find_index(device, ROCE_OBJECT_MR, key);

    return region ? region : find_index(device, ROCE_OBJECT_MW, key);
}

static const struct model_region *granting(const struct model_qp *qp, const struct roce_sge *range,
                                           uint32_t access)
{
    const struct model_region *region = rf_model_find_key(qp->object.device, range->lkey);
    bool remote = access & MODEL_REMOTE_ACCESS;
    /* A receive from an SRQ belongs to the SRQ's domain. */
    const struct model_object *pd = access & MODEL_ACCESS_SRQ ? qp->srq->object.pd : qp->object.pd;

    access &= ~(uint32_t)MODEL_ACCESS_SRQ;
    if (!region || !region->valid || region->key != range->lkey || region->object.pd != pd)
        return NULL;
    if (region->object.kind == ROCE_OBJECT_MW && !remote)
        return NULL;
    if (region->kind == MODEL_WINDOW_2 && region->qp != qp)
        return NULL;
    if ((region->access & access) != access)
        return NULL;
    return model_within(region->iova, region->length, range->addr, range->length) ? region : NULL;
}

bool rf_model_grants(const struct model_qp *qp, const struct roce_sge *range, uint32_t access)
{
    return granting(qp, range, access) != NULL;
}

/* The first contiguous piece of a range that the region covers. */
static struct model_extent first_extent(const struct model_region *region, uint64_t iova,
                                        uint32_t length)
{
    if (region->parent) {
        iova = region->address + (iova - region->iova);
        region = region->parent;
    }
    uint64_t offset = iova - region->iova;
    if (region->kind != MODEL_REGION_FAST)
        return (struct model_extent){.address = region->address + offset, .length = length};

    uint32_t page_size = region->pages.page_size;
    offset += region->pages.iova % page_size;
    uint32_t in_page = offset % page_size;
    return (struct model_extent){
        .address = region->pages.pages[offset / page_size] + in_page,
        .length = length < page_size - in_page ? length : page_size - in_page,
    };
}

static enum model_translation translate_range(const struct model_qp *qp, struct roce_sge range,
                                              uint32_t access, struct model_extents *extents)
{
    const struct model_region *region = granting(qp, &range, access);

    if (!region)
        return MODEL_BAD_KEY;
    while (range.length > 0) {
        struct model_extent extent = first_extent(region, range.addr, range.length);

        extent.shadow = rf_model_shadow(qp->object.node, extent.address, extent.length);
        if (!extent.shadow)
            return MODEL_UNMAPPED;
        if (extents)
            extents->items[extents->count++] = extent;
        range.addr += extent.length;
        range.length -= extent.length;
    }
    return MODEL_MAPPED;
}

enum model_translation rf_model_translate(const struct model_qp *qp, const struct model_list *list,
                                          uint64_t offset, uint64_t length,
                                          struct model_extents *extents)
{
    for (uint32_t i = 0; i < list->count && length > 0; i++) {
        struct roce_sge range = list->entries[i];

        if (offset >= range.length) {
            offset -= range.length;
            continue;
        }
        if (range.addr > UINT64_MAX - offset)
            return MODEL_BAD_KEY;
        range.addr += offset;
        range.length -= offset;
        if (range.length > length)
            range.length = length;
        enum model_translation translation = translate_range(qp, range, list->access, extents);
        if (translation != MODEL_MAPPED)
            return translation;
        offset = 0;
        length -= range.length;
    }
    return MODEL_MAPPED;
}

struct model_list rf_model_remote_list(const struct roce_sge *range, uint32_t access)
{
    return (struct model_list){
        .entries = range, .count = 1, .access = access, .length = range->length};
}

enum model_translation rf_model_plan(const struct model_qp *qp, const struct model_list *list,
                                     uint64_t offset, const void *bytes, uint32_t length)
{
    struct model_plan *plan = qp->object.node->plan;
    enum model_translation translation =
        rf_model_translate(qp, list, offset, length, &plan->extents);

    if (length > 0)
        memcpy(plan->bytes + plan->length, bytes, length);
    plan->length += length;
    plan->qp = qp;
    plan->optional |= translation != MODEL_MAPPED;
    return translation;
}

void rf_model_drop_plan(struct model_node *node)
{
    struct model_plan *plan = node->plan;

    plan->extents.count = plan->next = 0;
    plan->length = plan->written = 0;
    plan->optional = false;
}

static void advance_plan(struct model_plan *plan, size_t length)
{
    while (length > 0 && plan->next < plan->extents.count) {
        struct model_extent *extent = &plan->extents.items[plan->next];
        uint32_t step = length < extent->length ? length : extent->length;

        extent->address += step;
        extent->length -= step;
        plan->written += step;
        length -= step;
        if (extent->length == 0)
            plan->next++;
    }
}

static void add_buffer(struct rf_model *model, const struct rf_event *event)
{
    struct model_buffer *buffer = rf_scratch(model->run, sizeof(*buffer) + event->memory.length);

    buffer->address = event->memory.address;
    buffer->length = event->memory.length;
    if (buffer->length > 0)
        memcpy(buffer->bytes, event->memory.bytes, buffer->length);
    buffer->next = model->node->buffers;
    model->node->buffers = buffer;
}

static void remove_buffer(struct model_node *node, uint64_t address)
{
    for (struct model_buffer **link = &node->buffers; *link; link = &(*link)->next) {
        if ((*link)->address == address) {
            *link = (*link)->next;
            rf_model_access_revoked(node);
            return;
        }
    }
}

void rf_model_memory_changed(struct rf_model *model, const struct rf_event *event)
{
    if (event->type == RF_EVENT_BUFFER_CREATED) {
        add_buffer(model, event);
    } else if (event->type == RF_EVENT_BUFFER_FREED) {
        remove_buffer(model->node, event->memory.address);
    } else if (event->memory.bytes) {
        uint8_t *shadow = rf_model_shadow(model->node, event->memory.address, event->memory.length);

        if (shadow)
            memcpy(shadow, event->memory.bytes, event->memory.length);
        if (event->type == RF_EVENT_ENGINE_WRITE)
            advance_plan(model->node->plan, event->memory.length);
    }
}
