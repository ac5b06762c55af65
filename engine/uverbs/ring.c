#include "uverbs/ring.h"

#include <string.h>

static struct rxe_queue_buf *header(const struct roce_uv_ring *ring)
{
    return ring->mapping.memory;
}

static uint8_t *slot(const struct roce_uv_ring *ring, uint32_t index)
{
    return header(ring)->data + ((size_t)(index & ring->capacity) << ring->slot_shift);
}

static uint32_t load_producer(const struct roce_uv_ring *ring)
{
    return __atomic_load_n(&header(ring)->producer_index, __ATOMIC_ACQUIRE) & ring->capacity;
}

static void store_producer(const struct roce_uv_ring *ring)
{
    __atomic_store_n(&header(ring)->producer_index, ring->next, __ATOMIC_RELEASE);
}

uint32_t roce_uv_ring_capacity(uint32_t entries)
{
    return entries ? UINT32_MAX >> __builtin_clz(entries) : 0;
}

int roce_uv_ring_create(const struct roce_uv_file *file, uint32_t capacity, size_t entry_size,
                        struct roce_uv_ring *ring)
{
    uint32_t shift = __builtin_popcount(roce_uv_ring_capacity(entry_size - 1));
    struct roce_mapping mapping = {.size =
                                       sizeof(struct rxe_queue_buf) + ((capacity + 1) << shift)};
    int error = file->uverbs->host.map(file->uverbs->context, file->fd, &mapping);

    if (error)
        return error;
    *ring = (struct roce_uv_ring){.mapping = mapping, .capacity = capacity, .slot_shift = shift};
    header(ring)->log2_elem_size = shift;
    header(ring)->index_mask = capacity;
    return 0;
}

int roce_uv_ring_create_for(const struct roce_uv_file *file, uint32_t size, size_t entry_size,
                            struct roce_uv_ring *ring)
{
    int error = roce_uv_ring_create(file, roce_uv_ring_capacity(size), entry_size, ring);

    if (error)
        return error;
    ring->unusable = ring->capacity - size;
    roce_uv_ring_release(ring, 0);
    return 0;
}

void roce_uv_ring_free(const struct roce_uv_file *file, struct roce_uv_ring *ring)
{
    if (ring->mapping.memory)
        file->uverbs->host.unmap(file->uverbs->context, file->fd, &ring->mapping);
    *ring = (struct roce_uv_ring){0};
}

struct mminfo roce_uv_ring_info(const struct roce_uv_ring *ring)
{
    return (struct mminfo){.offset = ring->mapping.offset, .size = ring->mapping.size};
}

const void *roce_uv_ring_peek(const struct roce_uv_ring *ring)
{
    if (ring->held >= ring->capacity || load_producer(ring) == ring->next)
        return NULL;
    return slot(ring, ring->next);
}

void roce_uv_ring_advance(struct roce_uv_ring *ring)
{
    ring->next = (ring->next + 1) & ring->capacity;
    ring->held++;
}

uint32_t roce_uv_ring_slot(const struct roce_uv_ring *ring, uint32_t index)
{
    return (ring->next - ring->held + index) & ring->capacity;
}

const void *roce_uv_ring_at(const struct roce_uv_ring *ring, uint32_t index)
{
    return slot(ring, index);
}

void roce_uv_ring_release(struct roce_uv_ring *ring, uint32_t count)
{
    ring->held -= roce_min(count, ring->held);
    __atomic_store_n(&header(ring)->consumer_index,
                     (ring->next - ring->held - ring->unusable) & ring->capacity, __ATOMIC_RELEASE);
}

void roce_uv_ring_empty(struct roce_uv_ring *ring)
{
    ring->next = load_producer(ring);
    roce_uv_ring_release(ring, ring->held);
}

void roce_uv_ring_hold(struct roce_uv_ring *ring, uint32_t count)
{
    ring->next = ring->held = count;
    store_producer(ring);
}

uint32_t roce_uv_ring_count(const struct roce_uv_ring *ring)
{
    uint32_t consumer = __atomic_load_n(&header(ring)->consumer_index, __ATOMIC_ACQUIRE);

    return (ring->next - consumer) & ring->capacity;
}

const void *roce_uv_ring_entry(const struct roce_uv_ring *ring, uint32_t count, uint32_t index)
{
    return slot(ring, ring->next - count + index);
}

void roce_uv_ring_retract(struct roce_uv_ring *ring)
{
    ring->next = (ring->next - roce_uv_ring_count(ring)) & ring->capacity;
    store_producer(ring);
}

bool roce_uv_ring_push(struct roce_uv_ring *ring, const void *entry, size_t size)
{
    if (roce_uv_ring_count(ring) == ring->capacity)
        return false;
    memcpy(slot(ring, ring->next), entry, size);
    ring->next = (ring->next + 1) & ring->capacity;
    store_producer(ring);
    return true;
}
