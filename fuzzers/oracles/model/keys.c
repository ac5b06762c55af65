/* The requests that change what a key grants: fast registration, binding and invalidation. */
#include "oracles/model/internal.h"

static uint32_t with_tag(uint32_t key, uint32_t tagged)
{
    uint32_t mask = MODEL_BIT(MODEL_KEY_TAG_BITS) - 1;

    return (key & ~mask) | (tagged & mask);
}

static bool is_usable(const struct model_qp *qp, const struct model_region *region)
{
    return region && !region->object.destroyed && region->object.pd == qp->object.pd;
}

void rf_model_unbind(struct model_region *window)
{
    if (window->parent)
        window->parent->object.users--;
    window->parent = NULL;
    window->valid = false;
}

bool rf_model_invalidate(const struct model_qp *qp, uint32_t key, bool remote)
{
    struct model_region *region = rf_model_find_key(qp->object.device, key);

    if (!is_usable(qp, region) || region->key != key || region->object.users > 0)
        return false;
    if (region->kind != MODEL_REGION_FAST && region->kind != MODEL_WINDOW_2)
        return false;
    if (remote && region->parent && region->qp != qp)
        return false;
    rf_model_unbind(region);
    rf_model_access_revoked(qp->object.node);
    return true;
}

static bool fast_register(const struct model_qp *qp, const struct model_send *send)
{
    struct model_region *mr = send->mr;

    if (!is_usable(qp, mr) || mr->kind != MODEL_REGION_FAST || mr->valid || mr->mapped.count == 0)
        return false;
    if (send->reg.key != with_tag(mr->key, send->reg.key) ||
        !rf_model_access_is_valid(send->reg.access))
        return false;
    mr->valid = true;
    mr->key = send->reg.key;
    mr->access = send->reg.access;
    mr->pages = mr->mapped;
    mr->iova = mr->access & ROCE_ACCESS_ZERO_BASED ? 0 : mr->pages.iova;
    mr->length = mr->pages.length;
    return true;
}

static bool can_back(const struct model_qp *qp, const struct model_region *mr,
                     const struct roce_bind_wr *bind)
{
    uint32_t local_write = mr ? mr->access & ROCE_ACCESS_LOCAL_WRITE : 0;

    /* A window that lets the peer change memory needs a region that lets its owner do so. */
    return is_usable(qp, mr) && mr->valid && mr->access & ROCE_ACCESS_MW_BIND &&
           !(mr->access & ROCE_ACCESS_ZERO_BASED) &&
           model_within(mr->iova, mr->length, bind->addr, bind->length) &&
           rf_model_access_is_valid((bind->access & MODEL_REMOTE_ACCESS) | local_write);
}

static bool can_bind(const struct model_qp *qp, const struct model_send *send)
{
    const struct roce_bind_wr *bind = &send->bind;
    const struct model_region *mw = send->mw;

    if (!is_usable(qp, mw) || !rf_model_access_is_valid(bind->access | ROCE_ACCESS_LOCAL_WRITE))
        return false;
    if (mw->kind == MODEL_WINDOW_1 && bind->access & ROCE_ACCESS_ZERO_BASED)
        return false;
    if (mw->kind == MODEL_WINDOW_2 && (mw->valid || bind->length == 0))
        return false;
    return bind->length == 0 || can_back(qp, send->mr, bind);
}

static bool bind_window(const struct model_qp *qp, const struct model_send *send)
{
    const struct roce_bind_wr *bind = &send->bind;
    struct model_region *mw = send->mw;

    if (!can_bind(qp, send))
        return false;
    rf_model_unbind(mw);
    mw->key = with_tag(mw->key, bind->rkey);
    if (bind->length > 0) {
        mw->valid = true;
        mw->parent = send->mr;
        mw->parent->object.users++;
        mw->qp = qp;
        mw->access = bind->access;
        mw->address = bind->addr;
        mw->iova = bind->access & ROCE_ACCESS_ZERO_BASED ? 0 : bind->addr;
        mw->length = bind->length;
    }
    rf_model_access_revoked(qp->object.node);
    return true;
}

bool rf_model_run_local(struct model_qp *qp, const struct model_send *send)
{
    if (send->wr.opcode == ROCE_WR_REG_MR)
        return fast_register(qp, send);
    if (send->wr.opcode == ROCE_WR_BIND_MW)
        return bind_window(qp, send);
    return rf_model_invalidate(qp, send->wr.invalidate_rkey, false);
}
