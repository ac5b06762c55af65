/* Regions that a work request registers. */
#include "objects/call.h"
#include "objects/mr.h"

#include <string.h>

static int alloc_fast(struct roce_pd *pd, uint32_t max_pages, struct roce_mr **out)
{
    struct roce_engine *engine = pd->object.engine;
    int error = -EINVAL;

    if (!max_pages || max_pages > ROCE_MAX_MR_PAGES)
        return error;

    struct roce_mr *mr = roce_mr_create(pd, ROCE_MR_FAST, &error);

    if (!mr)
        return error;
    mr->max_pages = max_pages;
    mr->staged.pages = roce_alloc(engine, max_pages * sizeof(uint64_t));
    mr->active.pages = roce_alloc(engine, max_pages * sizeof(uint64_t));
    if (!mr->staged.pages || !mr->active.pages) {
        roce_region_destroy(&mr->region);
        return -ENOMEM;
    }
    *out = mr;
    return 0;
}

int roce_mr_alloc(struct roce_pd *pd, uint32_t max_pages, struct roce_mr **mr)
{
    int error = alloc_fast(pd, max_pages, mr);

    return roce_emit_call(
        pd->object.engine,
        (struct roce_call){ROCE_VERB_MR_ALLOC, error, pd, error ? NULL : *mr, .value = max_pages});
}

static bool page_list_valid(const struct roce_mr *mr, const struct roce_page_list *list)
{
    uint32_t size = list->page_size;

    if (mr->kind != ROCE_MR_FAST || !list->count || list->count > mr->max_pages)
        return false;
    if (size < ROCE_MIN_PAGE_SIZE || (size & (size - 1)))
        return false;
    for (uint32_t i = 0; i < list->count; i++)
        if (list->pages[i] % size)
            return false;
    return list->length <= (uint64_t)list->count * size - list->iova % size &&
           !roce_range_wraps(list->iova, list->length);
}

static void fill_map(struct roce_page_map *map, const struct roce_page_list *list)
{
    memcpy(map->pages, list->pages, list->count * sizeof(uint64_t));
    *map =
        (struct roce_page_map){map->pages, list->count, list->page_size, list->iova, list->length};
}

int roce_mr_map_pages(struct roce_mr *mr, const struct roce_page_list *list)
{
    struct roce_call call = {ROCE_VERB_MR_MAP_PAGES, -EINVAL, mr, .pages = list};

    if (page_list_valid(mr, list)) {
        fill_map(&mr->staged, list);
        call.result = 0;
    }
    return roce_emit_call(mr->region.object.engine, call);
}

uint32_t roce_mr_advance_key(struct roce_mr *mr)
{
    mr->caller_key = roce_key_with_tag(mr->caller_key, mr->caller_key + 1);
    return mr->caller_key;
}

bool roce_mr_fast_register(struct roce_mr *mr, uint32_t key, uint32_t access)
{
    struct roce_region *region = &mr->region;
    const struct roce_page_map *staged = &mr->staged;

    if (mr->kind != ROCE_MR_FAST || region->valid || !staged->count)
        return false;
    if (key != roce_key_with_tag(region->key, key) || !roce_access_valid(access))
        return false;

    fill_map(&mr->active, &(struct roce_page_list){staged->pages, staged->count, staged->page_size,
                                                   staged->iova, staged->length});
    region->key = key;
    region->access = access;
    region->iova = access & ROCE_ACCESS_ZERO_BASED ? 0 : staged->iova;
    region->length = staged->length;
    region->valid = true;
    return true;
}
