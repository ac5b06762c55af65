/* A queue of equal slots. Under ASan, free slots and a gap after each slot are poisoned. */
#ifndef ROCE_BASE_RING_H
#define ROCE_BASE_RING_H

#include "base/core.h"

/* All zeroes is a ring that may be freed. */
struct roce_ring {
    struct roce_engine *engine;
    uint8_t *slots;
    uint32_t slot_size;
    uint32_t stride;
    uint32_t capacity;
    uint32_t oldest;
    uint32_t count;
};

/* A capacity of 0 is allowed. Fails with -ENOMEM. */
ROCE_MUST_USE int roce_ring_init(struct roce_ring *ring, struct roce_engine *engine,
                                 uint32_t capacity, uint32_t slot_size);
void roce_ring_free(struct roce_ring *ring);

/* Keeps the content. Fails with -ENOMEM, or -EINVAL if that does not fit. */
ROCE_MUST_USE int roce_ring_resize(struct roce_ring *ring, uint32_t capacity);

static inline bool roce_ring_full(const struct roce_ring *ring)
{
    return ring->count == ring->capacity;
}

/* The slot at this distance from the oldest, which must be in use. */
void *roce_ring_at(const struct roce_ring *ring, uint32_t index);

/* Adds an uninitialized slot to a ring that is not full. */
void *roce_ring_push(struct roce_ring *ring);

/* These free the oldest slot, and all from index `count` on. */
void roce_ring_pop(struct roce_ring *ring);
void roce_ring_truncate(struct roce_ring *ring, uint32_t count);

#endif
