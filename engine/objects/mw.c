#include "objects/mw.h"

#include "objects/call.h"

int roce_mw_alloc(struct roce_pd *pd, enum roce_mw_type type, struct roce_mw **mw)
{
    struct roce_call call = {ROCE_VERB_MW_ALLOC, -EINVAL, pd, .value = type};
    struct roce_mw *made = NULL;

    if (type == ROCE_MW_TYPE_1 || type == ROCE_MW_TYPE_2)
        made = roce_region_create(pd, ROCE_OBJECT_MW, sizeof(*made), NULL, &call.result);
    if (made) {
        made->type = type;
        call.created = *mw = made;
    }
    return roce_emit_call(pd->object.engine, call);
}

uint32_t roce_mw_key(const struct roce_mw *mw)
{
    return mw->region.key;
}

void roce_mw_dealloc(struct roce_mw *mw)
{
    roce_mw_unbind(mw);
    roce_emit_call(mw->region.object.engine,
                   (struct roce_call){.verb = ROCE_VERB_MW_DEALLOC, .target = mw});
    roce_region_destroy(&mw->region);
}

void roce_mw_unbind(struct roce_mw *mw)
{
    if (mw->mr)
        mw->mr->windows--;
    mw->mr = NULL;
    mw->region.valid = false;
}

static bool window_allows(const struct roce_mw *mw, const struct roce_bind *bind)
{
    if (bind->access & ~(uint32_t)ROCE_ACCESS_ALL)
        return false;
    if (mw->type == ROCE_MW_TYPE_1)
        return !(bind->access & ROCE_ACCESS_ZERO_BASED);
    /* A type 2 window is unbound only by an invalidate. */
    return !mw->region.valid && bind->length;
}

static bool region_allows(const struct roce_region *region, const struct roce_bind *bind)
{
    if (!region || !region->valid || !roce_region_covers(region, bind->addr, bind->length))
        return false;
    if (!(region->access & ROCE_ACCESS_MW_BIND) || (region->access & ROCE_ACCESS_ZERO_BASED))
        return false;
    return !(bind->access & ROCE_ACCESS_REMOTE_CHANGE) ||
           (region->access & ROCE_ACCESS_LOCAL_WRITE);
}

bool roce_mw_bind(const struct roce_pd *pd, uint32_t qp, const struct roce_bind *bind)
{
    struct roce_mw *mw = (struct roce_mw *)roce_region_resolve(pd, bind->mw);
    struct roce_region *behind = roce_region_resolve(pd, bind->mr);

    if (!mw || !window_allows(mw, bind) || (bind->length && !region_allows(behind, bind)))
        return false;

    roce_mw_unbind(mw);
    mw->region.key = roce_key_with_tag(mw->region.key, bind->rkey);
    if (!bind->length)
        return true;

    mw->mr = (struct roce_mr *)behind;
    mw->mr->windows++;
    mw->start = bind->addr;
    mw->qp = qp;
    mw->region.access = bind->access;
    mw->region.iova = bind->access & ROCE_ACCESS_ZERO_BASED ? 0 : bind->addr;
    mw->region.length = bind->length;
    mw->region.valid = true;
    return true;
}
