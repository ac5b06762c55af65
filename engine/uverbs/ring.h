/* The rings that the rxe provider shares with the kernel. The application can write anything to
 * one at any time, so all that we rely on is kept on our side. */
#ifndef ROCE_UVERBS_RING_H
#define ROCE_UVERBS_RING_H

#include "uverbs/file.h"

#include <netinet/in.h> /* before the kernel's headers, which then leave its types alone */

#include <rdma/rdma_user_rxe.h>

struct roce_uv_ring {
    struct roce_mapping mapping;
    uint32_t capacity; /* one less than its slots, whose number is a power of two */
    uint32_t slot_shift;
    uint32_t next; /* the slot that we read or write next */
    uint32_t held; /* requests that were read, and whose slots the application may not yet reuse */
    uint32_t unusable; /* slots that look taken to the application, so that it gets fewer */
};

/* The capacity of the smallest ring that holds this many entries, which must be below 2^31. */
uint32_t roce_uv_ring_capacity(uint32_t entries);

/* Fails with the host's error. Freeing a ring that is all zeroes does nothing. */
ROCE_MUST_USE int roce_uv_ring_create(const struct roce_uv_file *file, uint32_t capacity,
                                      size_t entry_size, struct roce_uv_ring *ring);
/* The same for a ring in which the application can put exactly `size` requests. */
ROCE_MUST_USE int roce_uv_ring_create_for(const struct roce_uv_file *file, uint32_t size,
                                          size_t entry_size, struct roce_uv_ring *ring);
void roce_uv_ring_free(const struct roce_uv_file *file, struct roce_uv_ring *ring);
struct mminfo roce_uv_ring_info(const struct roce_uv_ring *ring);

/* Of a ring of requests: the oldest one that is not yet read, or NULL. Advancing holds its slot. */
const void *roce_uv_ring_peek(const struct roce_uv_ring *ring);
void roce_uv_ring_advance(struct roce_uv_ring *ring);
/* The slot of a request that is held, or of the next one, counting from the oldest; its content. */
uint32_t roce_uv_ring_slot(const struct roce_uv_ring *ring, uint32_t index);
const void *roce_uv_ring_at(const struct roce_uv_ring *ring, uint32_t index);
/* Lets the application reuse the oldest slots that are held; emptying forgets all requests. */
void roce_uv_ring_release(struct roce_uv_ring *ring, uint32_t count);
void roce_uv_ring_empty(struct roce_uv_ring *ring);

/* Of a ring that we fill: how many entries wait, and one of them, counting from the oldest. */
uint32_t roce_uv_ring_count(const struct roce_uv_ring *ring);
const void *roce_uv_ring_entry(const struct roce_uv_ring *ring, uint32_t count, uint32_t index);
/* Takes back all entries that wait. */
void roce_uv_ring_retract(struct roce_uv_ring *ring);
/* Returns false if it is full. */
bool roce_uv_ring_push(struct roce_uv_ring *ring, const void *entry, size_t size);

/* Marks the first slots of a new ring of requests as held. */
void roce_uv_ring_hold(struct roce_uv_ring *ring, uint32_t count);

#endif
