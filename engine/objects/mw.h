/* Memory windows. */
#ifndef ROCE_OBJECTS_MW_H
#define ROCE_OBJECTS_MW_H

#include "objects/mr.h"

struct roce_mw {
    struct roce_region region;
    enum roce_mw_type type;
    struct roce_mr *mr; /* while it is bound; that region cannot be destroyed meanwhile */
    uint64_t start;     /* what the region calls the window's first byte */
    uint32_t qp;        /* the handle of the QP that bound it */
};

/* A queued bind request. */
struct roce_bind {
    struct roce_region_name mw;
    struct roce_region_name mr;
    uint64_t addr;
    uint64_t length;
    uint32_t access;
    uint32_t rkey;
};

/* Runs a bind on a QP of this PD. Returns false, having changed nothing, if it breaks a rule. */
ROCE_MUST_USE bool roce_mw_bind(const struct roce_pd *pd, uint32_t qp,
                                const struct roce_bind *bind);

void roce_mw_unbind(struct roce_mw *mw);

#endif
