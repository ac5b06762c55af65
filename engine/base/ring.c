#include "base/ring.h"

#include <string.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ROCE_ASAN
#endif
#endif

#if defined(ROCE_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum {
    GAP = 32
};
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
enum {
    GAP = 0
};
#endif

ROCE_CHECK(ring_index, "ring-slot-not-in-use")
ROCE_CHECK(ring_overflow, "ring-overflow")

enum {
    ALIGNMENT = 8
};

static size_t ring_bytes(const struct roce_ring *ring)
{
    return (size_t)ring->capacity * ring->stride;
}

int roce_ring_init(struct roce_ring *ring, struct roce_engine *engine, uint32_t capacity,
                   uint32_t slot_size)
{
    struct roce_ring made = {
        .engine = engine,
        .slot_size = slot_size,
        .stride = (slot_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + GAP,
        .capacity = capacity,
    };

    if (capacity) {
        made.slots = roce_alloc(engine, ring_bytes(&made));
        if (!made.slots)
            return -ENOMEM;
        ASAN_POISON_MEMORY_REGION(made.slots, ring_bytes(&made));
    }
    *ring = made;
    return 0;
}

void roce_ring_free(struct roce_ring *ring)
{
    if (!ring->slots)
        return;
    ASAN_UNPOISON_MEMORY_REGION(ring->slots, ring_bytes(ring));
    roce_free(ring->engine, ring->slots);
}

int roce_ring_resize(struct roce_ring *ring, uint32_t capacity)
{
    struct roce_ring resized;

    if (capacity < ring->count)
        return -EINVAL;

    int error = roce_ring_init(&resized, ring->engine, capacity, ring->slot_size);
    if (error)
        return error;
    for (uint32_t i = 0; i < ring->count; i++)
        memcpy(roce_ring_push(&resized), roce_ring_at(ring, i), ring->slot_size);
    roce_ring_free(ring);
    *ring = resized;
    return 0;
}

void *roce_ring_at(const struct roce_ring *ring, uint32_t index)
{
    uint32_t position = ring->oldest + index;

    if (index >= ring->count)
        roce_check_ring_index(ring->engine, index);
    if (position >= ring->capacity)
        position -= ring->capacity;
    return ring->slots + (size_t)position * ring->stride;
}

void *roce_ring_push(struct roce_ring *ring)
{
    if (roce_ring_full(ring))
        roce_check_ring_overflow(ring->engine, ring->capacity);

    void *slot = roce_ring_at(ring, ring->count++);

    ASAN_UNPOISON_MEMORY_REGION(slot, ring->slot_size);
    return slot;
}

void roce_ring_pop(struct roce_ring *ring)
{
    ASAN_POISON_MEMORY_REGION(roce_ring_at(ring, 0), ring->stride);
    ring->count--;
    if (++ring->oldest == ring->capacity)
        ring->oldest = 0;
}

void roce_ring_truncate(struct roce_ring *ring, uint32_t count)
{
    for (; ring->count > count; ring->count--)
        ASAN_POISON_MEMORY_REGION(roce_ring_at(ring, ring->count - 1), ring->stride);
}
