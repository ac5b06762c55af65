/* The steps for devices, PDs, regions and windows. */
#include "program/steps.h"
#include "program/values.h"

enum {
    USUAL_REGION_MTUS = 16,
    MAX_BUFFER_PAGES = 8, /* of a FAST region */
    MAX_LISTED_PAGES = 64,
    MAX_WRITE_BYTES = 4096,
};

static void try_device(struct rf_app *app, unsigned node, const Rocefuzz__DeviceAttributes *trial)
{
    struct roce_device_attr attr = {.guid = trial->guid,
                                    .gid_count = trial->gid_count,
                                    .pkey_count = trial->pkey_count,
                                    .mtu = trial->mtu,
                                    .udp_port = trial->udp_port};
    struct roce_device *device;

    for (uint32_t i = 0; i < ROCE_MAX_GIDS; i++)
        attr.gids[i] = rf_address(i + 1 == attr.gid_count ? trial->last_gid : NULL,
                                  rf_host_gid(RF_HOST_NOWHERE, i % 2));
    for (uint32_t i = 0; i < ROCE_MAX_PKEYS; i++)
        attr.pkeys[i] = i + 1;
    /* Behind another device, it is never the one that an id's address resolves to. */
    if (rf_device(app->run, node) && !roce_device_add(rf_engine(app->run, node), &attr, &device))
        roce_device_remove(device);
}

void rf_do_add_device(struct rf_app *app, const Rocefuzz__AddDevice *step)
{
    if (step->trial)
        try_device(app, (unsigned)step->device % RF_NODES, step->trial);
    else
        rf_ignore(
            rf_sim_add_device(app->run, (unsigned)step->device % RF_DEVICES, rf_mtu(step->mtu)));
}

void rf_do_remove_device(struct rf_app *app, const Rocefuzz__RemoveDevice *step)
{
    rf_sim_remove_device(app->run, (unsigned)step->device % RF_DEVICES);
}

static struct rf_object *make_pd(struct rf_app *app, int name, unsigned index)
{
    struct roce_device *device = rf_app_device(app, index);
    struct roce_pd *pd;

    if (!device || !rf_room_for_object(app) || roce_pd_alloc(device, &pd))
        return NULL;
    return rf_add_object(app, RF_PD, name, pd, index, NULL);
}

struct rf_object *rf_usual_pd(struct rf_app *app, unsigned device)
{
    const struct roce_device *present = rf_app_device(app, device);
    struct rf_object *first = NULL;

    for (struct rf_object *pd = app->all[RF_PD]; pd; pd = pd->next) {
        if (pd->live && roce_pd_device(pd->live) == present)
            first = pd;
    }
    return first ? first : make_pd(app, RF_ABSENT, device);
}

struct rf_object *rf_find_pd(struct rf_app *app, int ref)
{
    struct rf_object *pd = rf_find(app, RF_PD, ref);

    return pd ? pd : rf_usual_pd(app, 0);
}

void rf_do_alloc_pd(struct rf_app *app, const Rocefuzz__AllocPd *step)
{
    rf_set_newest(app, make_pd(app, RF_REF(step, name), (unsigned)step->device % RF_DEVICES));
}

static struct rf_scale region_scale(const struct rf_app *app)
{
    uint32_t usual = USUAL_REGION_MTUS * app->setup_mtu;
    struct rf_scale scale = {usual, app->setup_mtu, 0, usual};

    scale.usual = rf_min(rf_length(app->setup->region_length, &scale), RF_MAX_REGION_BYTES);
    scale.rest = scale.usual;
    return scale;
}

/* The part of a buffer that a registration covers: by default, all of it. */
static struct roce_mr_attr part_of(struct rf_app *app, const struct rf_app_buffer *buffer,
                                   Rocefuzz__Offset *offset, const Rocefuzz__Length *length)
{
    static const Rocefuzz__Length rest = {.from = ROCEFUZZ__LENGTH__BASE__REST_OF_REGION};
    struct rf_region whole = {
        .memory = buffer->address, .iova = buffer->address, .length = buffer->length};
    struct rf_place place = rf_place_in(app, &whole, &(Rocefuzz__Range){.offset = offset},
                                        length ? length : &rest, region_scale(app));

    return (struct roce_mr_attr){.addr = place.address, .length = place.length};
}

static uint64_t iova_of(const struct roce_mr_attr *attr, const Rocefuzz__Value *iova)
{
    return rf_value(iova, attr->access & ROCE_ACCESS_ZERO_BASED ? 0 : attr->addr);
}

static void set_extent(struct rf_region *region, uint64_t memory, uint64_t iova, uint64_t length)
{
    region->memory = memory;
    region->iova = iova;
    region->length = length;
    region->unused = 0;
}

static void map_pages(struct rf_app *app, struct rf_region *region, const Rocefuzz__MapPages *step)
{
    uint64_t pages[MAX_LISTED_PAGES];
    uint32_t page_size = rf_value(step->page_size, RF_PAGE_SIZE);
    uint64_t stride = page_size ? page_size : RF_PAGE_SIZE;
    uint64_t start = (region->buffer.address + stride - 1) / stride * stride;
    uint64_t in_buffer = region->buffer.length / stride;
    uint32_t count = rf_min(step->n_pages ? step->n_pages : in_buffer, MAX_LISTED_PAGES);

    /* The page after the buffer can be named too: nothing is mapped there. */
    for (uint32_t i = 0; i < count; i++)
        pages[i] = start + (step->n_pages ? step->pages[i] % (in_buffer + 1) : i) * stride;

    uint64_t first_byte = step->first_byte % stride;
    uint64_t rest = count ? count * stride - first_byte : 0;
    struct rf_scale scale = {rf_min(rest, UINT32_MAX), app->setup_mtu, 0, rest};
    struct roce_page_list list = {pages, count, page_size, (count ? pages[0] : start) + first_byte,
                                  rf_length(step->length, &scale)};

    if (!roce_mr_map_pages(region->object.live, &list))
        set_extent(region, list.iova, list.iova, list.length);
}

void rf_do_map_pages(struct rf_app *app, const Rocefuzz__MapPages *step)
{
    struct rf_region *region = rf_find(app, RF_MR, RF_REF(step, mr));

    if (!step->has_mr)
        region =
            rf_newest_fast_mr(app, region ? region->object.pd : rf_find_pd(app, RF_ABSENT), true);
    if (region)
        map_pages(app, region, step);
}

static bool get_buffer(struct rf_app *app, unsigned node, const Rocefuzz__RegisterMr *step,
                       struct rf_app_buffer *buffer)
{
    struct rf_region *shared =
        step->has_share ? rf_find_any(app, RF_MR, RF_REF(step, share), NULL) : NULL;
    struct rf_scale scale = region_scale(app);

    if (shared) {
        *buffer = shared->buffer;
        return true;
    }
    buffer->node = node;
    if (step->kind == ROCEFUZZ__REGISTER_MR__KIND__FAST)
        buffer->length = rf_min(step->max_pages, MAX_BUFFER_PAGES) * RF_PAGE_SIZE;
    else
        buffer->length = rf_min(rf_length(step->length, &scale), RF_MAX_REGION_BYTES) +
                         (step->offset ? RF_PAGE_SIZE : 0);
    return !rf_buffer_create(app->run, node, buffer->length, &buffer->address);
}

static int call_register(struct roce_pd *pd, const Rocefuzz__RegisterMr *step,
                         struct roce_mr_attr *attr, struct roce_mr **mr)
{
    attr->iova = attr->addr;
    if (step->kind == ROCEFUZZ__REGISTER_MR__KIND__FAST)
        return roce_mr_alloc(pd, step->max_pages, mr);
    if (step->kind == ROCEFUZZ__REGISTER_MR__KIND__DMA)
        return roce_mr_register_dma(pd, rf_access(step->access, RF_DMA_ACCESS), mr);
    attr->access = rf_access(step->access, RF_REGION_ACCESS);
    attr->iova = iova_of(attr, step->iova);
    return roce_mr_register(pd, attr, mr);
}

static struct rf_region *make_mr(struct rf_app *app, struct rf_object *pd,
                                 const Rocefuzz__RegisterMr *step)
{
    static const Rocefuzz__MapPages all_pages = ROCEFUZZ__MAP_PAGES__INIT;
    struct rf_app_buffer buffer;
    struct roce_mr *mr;

    if (!pd || !pd->live || !rf_room_for_object(app) ||
        !get_buffer(app, rf_node_of(pd), step, &buffer))
        return NULL;

    struct roce_mr_attr attr = part_of(app, &buffer, step->offset, step->length);

    if (call_register(pd->live, step, &attr, &mr))
        return NULL;

    struct rf_region *region = rf_add_object(app, RF_MR, RF_REF(step, name), mr, pd->device, pd);

    region->kind = step->kind;
    region->buffer = buffer;
    region->key = roce_mr_key(mr);
    set_extent(region, attr.addr, attr.iova, attr.length);
    if (step->kind == ROCEFUZZ__REGISTER_MR__KIND__FAST)
        map_pages(app, region, &all_pages);
    return region;
}

void rf_do_register_mr(struct rf_app *app, const Rocefuzz__RegisterMr *step)
{
    rf_set_newest(app, make_mr(app, rf_find_pd(app, RF_REF(step, pd)), step));
}

static bool is_fast(const struct rf_object *mr)
{
    return ((const struct rf_region *)mr)->kind == ROCEFUZZ__REGISTER_MR__KIND__FAST;
}

struct rf_region *rf_usual_mr(struct rf_app *app, struct rf_object *pd)
{
    struct rf_object *first = NULL;

    for (struct rf_object *mr = app->all[RF_MR]; mr; mr = mr->next) {
        if (mr->live && mr->pd == pd && !is_fast(mr))
            first = mr;
    }
    if (first)
        return (struct rf_region *)first;

    Rocefuzz__RegisterMr step = ROCEFUZZ__REGISTER_MR__INIT;

    step.access = app->setup->region_access;
    return make_mr(app, pd, &step);
}

struct rf_region *rf_newest_fast_mr(struct rf_app *app, struct rf_object *pd, bool make)
{
    for (struct rf_object *mr = app->all[RF_MR]; mr; mr = mr->next) {
        if (mr->live && mr->pd == pd && is_fast(mr))
            return (struct rf_region *)mr;
    }

    Rocefuzz__RegisterMr step = ROCEFUZZ__REGISTER_MR__INIT;

    step.kind = ROCEFUZZ__REGISTER_MR__KIND__FAST;
    return make ? make_mr(app, pd, &step) : NULL;
}

static unsigned rereg_flags(const Rocefuzz__ReregisterMr *step)
{
    unsigned flags = (step->offset || step->length || step->iova ? ROCE_REREG_TRANSLATION : 0) |
                     (step->has_pd ? ROCE_REREG_PD : 0);

    if (step->has_raw_flags)
        return step->raw_flags;
    return flags | (step->access || !flags ? ROCE_REREG_ACCESS : 0);
}

void rf_do_reregister_mr(struct rf_app *app, const Rocefuzz__ReregisterMr *step)
{
    struct rf_region *region = rf_find(app, RF_MR, RF_REF(step, mr));
    unsigned flags = rereg_flags(step);

    if (!region)
        return;

    struct rf_object *pd =
        rf_find_on_node(app, RF_PD, RF_REF(step, pd), rf_node_of(&region->object));
    struct roce_mr_attr attr = part_of(app, &region->buffer, step->offset, step->length);

    pd = pd ? pd : region->object.pd;
    attr.access = rf_access(step->access, RF_REGION_ACCESS);
    attr.iova = iova_of(&attr, step->iova);
    if (roce_mr_reregister(region->object.live, flags, flags & ROCE_REREG_PD ? pd->live : NULL,
                           &attr))
        return;
    if (flags & ROCE_REREG_TRANSLATION)
        set_extent(region, attr.addr, attr.iova, attr.length);
    if (flags & ROCE_REREG_PD)
        region->object.pd = pd;
}

static struct rf_region *make_mw(struct rf_app *app, struct rf_object *pd, int name, uint32_t type)
{
    struct roce_mw *mw;

    if (!pd || !pd->live || !rf_room_for_object(app) || roce_mw_alloc(pd->live, type, &mw))
        return NULL;

    struct rf_region *window = rf_add_object(app, RF_MW, name, mw, pd->device, pd);

    window->key = roce_mw_key(mw);
    return window;
}

void rf_do_alloc_mw(struct rf_app *app, const Rocefuzz__AllocMw *step)
{
    rf_set_newest(app,
                  make_mw(app, rf_find_pd(app, RF_REF(step, pd)), RF_REF(step, name), step->type));
}

struct rf_region *rf_newest_mw(struct rf_app *app, struct rf_object *pd, bool make)
{
    for (struct rf_object *mw = app->all[RF_MW]; mw; mw = mw->next) {
        if (mw->live && mw->pd == pd)
            return (struct rf_region *)mw;
    }
    return make ? make_mw(app, pd, RF_ABSENT, ROCE_MW_TYPE_2) : NULL;
}

static bool is_mapped(struct rf_app *app, const struct rf_app_buffer *buffer)
{
    return rf_sim_peek(app->run, buffer->node, buffer->address, buffer->length);
}

void rf_do_write_memory(struct rf_app *app, const Rocefuzz__WriteMemory *step)
{
    struct rf_region *region = rf_region_of(app, step->range, rf_find_pd(app, RF_ABSENT));
    const struct rf_app_buffer *buffer = &region->buffer;
    uint32_t usual = step->data.len ? step->data.len : RF_USUAL_LENGTH;
    struct rf_place place = rf_place_in(app, region, step->range, NULL,
                                        (struct rf_scale){usual, .mtu = app->setup_mtu});
    uint64_t offset = place.memory - buffer->address;
    uint8_t bytes[MAX_WRITE_BYTES];

    if (offset > buffer->length || !is_mapped(app, buffer))
        return;

    size_t length = rf_min(rf_min(place.length, buffer->length - offset), sizeof(bytes));

    rf_pattern(app->next_step * sizeof(bytes), bytes, length);
    for (size_t i = 0; step->data.len && i < length; i++)
        bytes[i] = step->data.data[i % step->data.len];
    rf_memory_write(app->run, buffer->node, place.memory, bytes, length);
}

void rf_do_free_memory(struct rf_app *app, const Rocefuzz__FreeMemory *step)
{
    const struct rf_region *region = rf_find_any(app, RF_MR, RF_REF(step, mr), NULL);

    if (region && is_mapped(app, &region->buffer))
        rf_buffer_free(app->run, region->buffer.node, region->buffer.address);
}
