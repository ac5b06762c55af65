/* Protection domains, regions, windows and address handles. */
#include "uverbs/objects.h"

enum {
    KEY_INDEX_SHIFT = 8,
};

/* A region or a window, which send requests name by key. */
struct keyed {
    struct roce_uv_object object;
    struct roce_entry key;
    struct roce_mr_attr range; /* of a region */
    uint32_t on_demand_pd;     /* its handle, if the region is paged on demand */
};

static int release_pd(struct roce_uv_object *object, bool force)
{
    (void)force;
    return roce_pd_dealloc(object->core);
}

static void forget_key(struct roce_uv_object *object)
{
    struct roce_uverbs *uverbs = object->file->uverbs;

    roce_table_remove(uverbs->engine, &uverbs->keys, &((struct keyed *)object)->key);
}

static int release_mr(struct roce_uv_object *object, bool force)
{
    int error = roce_mr_deregister(object->core);

    (void)force;
    if (!error)
        forget_key(object);
    return error;
}

static int release_mw(struct roce_uv_object *object, bool force)
{
    (void)force;
    roce_mw_dealloc(object->core);
    forget_key(object);
    return 0;
}

static int release_ah(struct roce_uv_object *object, bool force)
{
    (void)force;
    roce_ah_destroy(object->core);
    return 0;
}

const struct roce_uv_type roce_uv_pd_type = {ROCE_OBJECT_PD, sizeof(struct roce_uv_object),
                                             release_pd, false};
const struct roce_uv_type roce_uv_mr_type = {ROCE_OBJECT_MR, sizeof(struct keyed), release_mr,
                                             false};
const struct roce_uv_type roce_uv_mw_type = {ROCE_OBJECT_MW, sizeof(struct keyed), release_mw,
                                             false};
const struct roce_uv_type roce_uv_ah_type = {ROCE_OBJECT_AH, sizeof(struct roce_uv_object),
                                             release_ah, false};

static int give_up(const struct roce_uv_call *call, void *object, int error)
{
    roce_free(call->uverbs->engine, object);
    return error;
}

static uint32_t add_keyed(struct keyed *keyed, void *core, uint32_t key)
{
    struct roce_uverbs *uverbs = keyed->object.file->uverbs;

    roce_table_insert(uverbs->engine, &uverbs->keys, &keyed->key, key >> KEY_INDEX_SHIFT);
    return roce_uv_object_add(&keyed->object, core);
}

static const struct keyed *find_keyed(const struct roce_uv_file *file,
                                      const struct roce_uv_type *type, uint32_t key)
{
    struct roce_entry *entry = roce_table_find(&file->uverbs->keys, key >> KEY_INDEX_SHIFT);

    if (!entry)
        return NULL;

    const struct keyed *keyed = ROCE_CONTAINER_OF(entry, struct keyed, key);

    return keyed->object.file == file && keyed->object.type == type ? keyed : NULL;
}

void *roce_uv_find_key(const struct roce_uv_file *file, const struct roce_uv_type *type,
                       uint32_t key)
{
    const struct keyed *keyed = find_keyed(file, type, key);

    return keyed ? keyed->object.core : NULL;
}

bool roce_uv_translate(const struct roce_uv_file *file, const struct roce_sge *entry,
                       struct roce_memory_access *access)
{
    uint32_t key = roce_uv_lkey(file->uverbs, entry->lkey);
    const struct keyed *region = find_keyed(file, &roce_uv_mr_type, key);

    if (!region || roce_mr_key(region->object.core) != key)
        return false;

    uint64_t offset = entry->addr - region->range.iova;

    access->region = region->object.entry.number;
    access->key = entry->lkey;
    access->address = region->range.addr + offset;
    return offset <= region->range.length && entry->length <= region->range.length - offset;
}

int roce_uverbs_find_on_demand(const struct roce_uverbs *uverbs, uint32_t pd_handle,
                               const struct roce_sge *entry, bool writing, uint64_t *address)
{
    const struct roce_uv_object *pd = roce_uv_object_of(uverbs, &roce_uv_pd_type, pd_handle);
    struct roce_memory_access access;

    if (!pd)
        return -EINVAL;
    if (!roce_uv_translate(pd->file, entry, &access))
        return -EFAULT;

    const struct keyed *region =
        find_keyed(pd->file, &roce_uv_mr_type, roce_uv_lkey(uverbs, entry->lkey));

    if (!region->on_demand_pd)
        return -EINVAL;
    if (region->on_demand_pd != pd_handle ||
        (writing && !(region->range.access & ROCE_ACCESS_LOCAL_WRITE)))
        return -EPERM;
    *address = access.address;
    return 0;
}

int roce_uv_alloc_pd(const struct roce_uv_call *call)
{
    struct ib_uverbs_alloc_pd_resp *out = call->out;
    struct roce_uv_object *object = roce_uv_object_new(call->file, &roce_uv_pd_type);
    struct roce_pd *pd;
    int error = object ? roce_pd_alloc(call->uverbs->device, &pd) : -ENOMEM;

    if (error)
        return give_up(call, object, error);
    out->pd_handle = roce_uv_object_add(object, pd);
    return 0;
}

int roce_uv_dealloc_pd(const struct roce_uv_call *call)
{
    const struct ib_uverbs_dealloc_pd *in = call->in;

    return roce_uv_destroy(call->file, &roce_uv_pd_type, in->pd_handle, NULL);
}

static int region_attr(uint64_t start, uint64_t length, uint64_t iova, uint32_t access,
                       struct roce_mr_attr *attr)
{
    if (access & ROCE_UV_ON_DEMAND)
        return -EOPNOTSUPP;
    if (start % ROCE_MIN_PAGE_SIZE != iova % ROCE_MIN_PAGE_SIZE)
        return -EINVAL;
    *attr = (struct roce_mr_attr){
        .addr = start,
        .length = length,
        .iova = access & ROCE_ACCESS_ZERO_BASED ? 0 : iova,
        .access = access & ~ROCE_UV_ACCESS_HINTS,
    };
    return 0;
}

int roce_uv_reg_mr(const struct roce_uv_call *call)
{
    const struct ib_uverbs_reg_mr *in = call->in;
    struct ib_uverbs_reg_mr_resp *out = call->out;
    struct roce_pd *pd = roce_uv_find_core(call->file, &roce_uv_pd_type, in->pd_handle);
    bool on_demand = (in->access_flags & ROCE_UV_ON_DEMAND) && call->uverbs->host.pages_on_demand;
    uint32_t access = in->access_flags & ~(on_demand ? ROCE_UV_ON_DEMAND : 0);
    struct roce_mr_attr attr;
    int error = pd ? region_attr(in->start, in->length, in->hca_va, access, &attr) : -EINVAL;

    if (error)
        return error;
    if (!in->length && !(in->start % ROCE_MIN_PAGE_SIZE)) /* Linux needs a page to pin. */
        return -EINVAL;

    struct keyed *region = roce_uv_object_new(call->file, &roce_uv_mr_type);
    struct roce_mr *mr;

    error = region ? (on_demand ? roce_mr_register_on_demand : roce_mr_register)(pd, &attr, &mr)
                   : -ENOMEM;
    if (error)
        return give_up(call, region, error);
    region->range = attr;
    region->on_demand_pd = on_demand ? in->pd_handle : 0;
    out->rkey = roce_mr_key(mr);
    out->lkey = roce_uv_lkey(call->uverbs, out->rkey);
    out->mr_handle = add_keyed(region, mr, out->rkey);
    return 0;
}

int roce_uv_rereg_mr(const struct roce_uv_call *call)
{
    const struct ib_uverbs_rereg_mr *in = call->in;
    struct ib_uverbs_rereg_mr_resp *out = call->out;
    struct keyed *region = roce_uv_find(call->file, &roce_uv_mr_type, in->mr_handle);
    struct roce_mr *mr = region ? region->object.core : NULL;
    struct roce_pd *pd = roce_uv_find_core(call->file, &roce_uv_pd_type, in->pd_handle);
    struct roce_mr_attr attr;

    if (!mr || (!pd && (in->flags & ROCE_REREG_PD)))
        return -EINVAL;

    int error = region_attr(in->start, in->length, in->hca_va, in->access_flags, &attr);

    out->rkey = roce_mr_key(mr);
    out->lkey = roce_uv_lkey(call->uverbs, out->rkey);
    if (!error)
        error = roce_mr_reregister(mr, in->flags, pd, &attr);
    if (!error && (in->flags & ROCE_REREG_TRANSLATION))
        region->range = attr;
    return error;
}

int roce_uv_dereg_mr(const struct roce_uv_call *call)
{
    const struct ib_uverbs_dereg_mr *in = call->in;

    return roce_uv_destroy(call->file, &roce_uv_mr_type, in->mr_handle, NULL);
}

int roce_uv_alloc_mw(const struct roce_uv_call *call)
{
    const struct ib_uverbs_alloc_mw *in = call->in;
    struct ib_uverbs_alloc_mw_resp *out = call->out;
    struct roce_pd *pd = roce_uv_find_core(call->file, &roce_uv_pd_type, in->pd_handle);

    if (!roce_uv_limit(call->uverbs, ROCE_LIMIT_MW))
        return -EOPNOTSUPP;
    if (!pd)
        return -EINVAL;

    struct keyed *window = roce_uv_object_new(call->file, &roce_uv_mw_type);
    struct roce_mw *mw;
    int error = window ? roce_mw_alloc(pd, in->mw_type, &mw) : -ENOMEM;

    if (error)
        return give_up(call, window, error);
    out->rkey = roce_mw_key(mw);
    out->mw_handle = add_keyed(window, mw, out->rkey);
    return 0;
}

int roce_uv_dealloc_mw(const struct roce_uv_call *call)
{
    const struct ib_uverbs_dealloc_mw *in = call->in;

    return roce_uv_destroy(call->file, &roce_uv_mw_type, in->mw_handle, NULL);
}

int roce_uv_create_ah(const struct roce_uv_call *call)
{
    const struct ib_uverbs_create_ah *in = call->in;
    struct ib_uverbs_create_ah_resp *out = call->out;
    struct roce_uv_create_ah_resp *driver_out = call->driver_out;
    struct roce_pd *pd = roce_uv_find_core(call->file, &roce_uv_pd_type, in->pd_handle);
    struct roce_ah_attr attr;

    if (!pd || roce_uv_address_in(call->uverbs, &in->attr, &attr))
        return -EINVAL;

    struct roce_uv_object *object = roce_uv_object_new(call->file, &roce_uv_ah_type);
    struct roce_ah *ah;
    int error = object ? roce_ah_create(pd, &attr, &ah) : -ENOMEM;

    if (error)
        return give_up(call, object, error);
    driver_out->ah_num = out->ah_handle = roce_uv_object_add(object, ah);
    return 0;
}

int roce_uv_destroy_ah(const struct roce_uv_call *call)
{
    const struct ib_uverbs_destroy_ah *in = call->in;

    return roce_uv_destroy(call->file, &roce_uv_ah_type, in->ah_handle, NULL);
}
