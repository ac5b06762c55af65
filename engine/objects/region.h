/* What memory regions and windows share: a key, and the range and rights that it grants. */
#ifndef ROCE_OBJECTS_REGION_H
#define ROCE_OBJECTS_REGION_H

#include "objects/pd.h"

enum {
    ROCE_KEY_TAG_BITS = 8, /* the application's part of a key; the rest is the index */
    ROCE_KEY_TAG_MASK = (1 << ROCE_KEY_TAG_BITS) - 1,

    ROCE_ACCESS_REMOTE_CHANGE = ROCE_ACCESS_REMOTE_WRITE | ROCE_ACCESS_REMOTE_ATOMIC,
    ROCE_ACCESS_ALL = ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_REMOTE_CHANGE |
                      ROCE_ACCESS_REMOTE_READ | ROCE_ACCESS_MW_BIND | ROCE_ACCESS_ZERO_BASED |
                      ROCE_ACCESS_FLUSH_GLOBAL | ROCE_ACCESS_FLUSH_PERSISTENT,
};

/* The first member of an MR or MW. */
struct roce_region {
    struct roce_object object;
    struct roce_entry entry;
    struct roce_pd *pd;
    uint32_t key;
    bool valid; /* otherwise it is free, and grants nothing */
    uint32_t access;
    uint64_t iova;
    uint64_t length;
};

/* How a queued request names a region without keeping it alive. */
struct roce_region_name {
    uint32_t index;
    uint32_t handle;
};

/* A free region of `size` bytes with a key of its own, or NULL and *error. */
ROCE_MUST_USE void *roce_region_create(struct roce_pd *pd, enum roce_object_kind kind, size_t size,
                                       void (*finalize)(struct roce_object *object), int *error);
void roce_region_destroy(struct roce_region *region);

/* The region with exactly this key in this PD, or NULL. It may be free. */
struct roce_region *roce_region_find(const struct roce_pd *pd, uint32_t key);

struct roce_region_name roce_region_name(const struct roce_region *region);
/* The region if it is still there and in this PD, or NULL. */
struct roce_region *roce_region_resolve(const struct roce_pd *pd, struct roce_region_name name);

bool roce_region_covers(const struct roce_region *region, uint64_t iova, uint64_t length);

/* Whether a region may have these rights: the peer may change only what the owner may. */
bool roce_access_valid(uint32_t access);

static inline uint32_t roce_key_with_tag(uint32_t key, uint32_t tag)
{
    return (key & ~(uint32_t)ROCE_KEY_TAG_MASK) | (tag & ROCE_KEY_TAG_MASK);
}

/* Whether start + length would pass 2^64. */
static inline bool roce_range_wraps(uint64_t start, uint64_t length)
{
    return length && length - 1 > UINT64_MAX - start;
}

#endif
