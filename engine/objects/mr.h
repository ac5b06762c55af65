/* Memory regions. */
#ifndef ROCE_OBJECTS_MR_H
#define ROCE_OBJECTS_MR_H

#include "objects/region.h"

enum roce_mr_kind {
    ROCE_MR_USER,
    ROCE_MR_DMA,
    ROCE_MR_FAST,
};

struct roce_page_map {
    uint64_t *pages;
    uint32_t count; /* 0 until pages are mapped */
    uint32_t page_size;
    uint64_t iova;
    uint64_t length;
};

struct roce_mr {
    struct roce_region region;
    enum roce_mr_kind kind;
    uint32_t caller_key;
    uint32_t windows; /* that are bound to it */

    uint64_t addr; /* where a user or DMA region starts in application memory */
    bool pinned;

    /* A fast region is accessed through `active`, while the application prepares `staged`. */
    uint32_t max_pages;
    struct roce_page_map staged;
    struct roce_page_map active;
};

/* A free region of this kind, or NULL and *error. */
ROCE_MUST_USE struct roce_mr *roce_mr_create(struct roce_pd *pd, enum roce_mr_kind kind,
                                             int *error);

/* Runs a fast registration. Returns false, having changed nothing, if it breaks a rule. */
ROCE_MUST_USE bool roce_mr_fast_register(struct roce_mr *mr, uint32_t key, uint32_t access);

/* The address in application memory of a byte inside the region. Cuts *length to what is contiguous
 * from there. */
uint64_t roce_mr_translate(const struct roce_mr *mr, uint64_t iova, uint32_t *length);

#endif
