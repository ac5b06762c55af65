/* Protection domains, memory regions and memory windows.
 *
 * The caller owns what it creates. Each creating call can fail with -ENOMEM, with -ENODEV on a
 * removed device, or with the error of a host hook. */
#ifndef ROCE_MEMORY_H
#define ROCE_MEMORY_H

#include <roce/work.h>

ROCE_MUST_USE int roce_pd_alloc(struct roce_device *device, struct roce_pd **pd);
/* Fails with -EBUSY while an MR, MW, AH, SRQ or QP belongs to it. */
ROCE_MUST_USE int roce_pd_dealloc(struct roce_pd *pd);
struct roce_device *roce_pd_device(const struct roce_pd *pd);

struct roce_mr_attr {
    uint64_t addr; /* in application memory */
    uint64_t length;
    uint64_t iova;   /* what requests call its first byte; 0 if ROCE_ACCESS_ZERO_BASED is set */
    uint32_t access; /* roce_access */
};

/* Fails with -EINVAL for a range that wraps, an unknown flag, or remote write or atomic access
 * without local write access. */
ROCE_MUST_USE int roce_mr_register(struct roce_pd *pd, const struct roce_mr_attr *attr,
                                   struct roce_mr **mr);

/* The same for on-demand paging: it pins nothing, and cannot be registered again. */
ROCE_MUST_USE int roce_mr_register_on_demand(struct roce_pd *pd, const struct roce_mr_attr *attr,
                                             struct roce_mr **mr);

/* A region that covers all application memory, and pins none. Fails as roce_mr_register does, and
 * for the flags MW_BIND and ZERO_BASED. */
ROCE_MUST_USE int roce_mr_register_dma(struct roce_pd *pd, uint32_t access, struct roce_mr **mr);

enum roce_rereg_flags {
    ROCE_REREG_TRANSLATION = 1 << 0,
    ROCE_REREG_PD = 1 << 1,
    ROCE_REREG_ACCESS = 1 << 2,
};

/* Changes the named parts of a region of roce_mr_register; its key stays. Fails as that call does,
 * with -EINVAL for another kind of region, no or unknown flags or a PD of another device, and with
 * -EBUSY while a window is bound to it. */
ROCE_MUST_USE int roce_mr_reregister(struct roce_mr *mr, unsigned flags, struct roce_pd *pd,
                                     const struct roce_mr_attr *attr);

/* A region for fast registration, which is free (grants nothing) until ROCE_WR_REG_MR runs. Fails
 * with -EINVAL unless max_pages is 1 to ROCE_MAX_MR_PAGES. */
ROCE_MUST_USE int roce_mr_alloc(struct roce_pd *pd, uint32_t max_pages, struct roce_mr **mr);

struct roce_page_list {
    const uint64_t *pages; /* addresses in application memory, each a multiple of page_size */
    uint32_t count;
    uint32_t page_size; /* a power of two, at least ROCE_MIN_PAGE_SIZE */
    uint64_t iova;      /* modulo page_size, it is the offset into the first page */
    uint64_t length;
};

/* Copies the list for the region's next registration. Fails with -EINVAL for another kind of
 * region, a list that breaks the rules above or has too many pages, or a length beyond them. */
ROCE_MUST_USE int roce_mr_map_pages(struct roce_mr *mr, const struct roce_page_list *list);

/* The caller's copy of the key, which is both lkey and rkey. */
uint32_t roce_mr_key(const struct roce_mr *mr);

/* Adds one to the low 8 bits of the caller's copy and returns it, for the next ROCE_WR_REG_MR. The
 * key that the engine accepts changes only when that request runs. */
uint32_t roce_mr_advance_key(struct roce_mr *mr);

/* Fails with -EBUSY while a window is bound to it. */
ROCE_MUST_USE int roce_mr_deregister(struct roce_mr *mr);

enum roce_mw_type {
    ROCE_MW_TYPE_1 = 1,
    ROCE_MW_TYPE_2 = 2, /* 2B: once bound, it works through the binding QP only */
};

/* Fails with -EINVAL for an unknown type. */
ROCE_MUST_USE int roce_mw_alloc(struct roce_pd *pd, enum roce_mw_type type, struct roce_mw **mw);
/* The key of the latest bind that has run, or else the one that it was allocated with. */
uint32_t roce_mw_key(const struct roce_mw *mw);
/* Unbinds and frees it. */
void roce_mw_dealloc(struct roce_mw *mw);

#endif
