#include "exec/link/fifo.h"

#include <string.h>

struct record {
    uint32_t length;
    uint32_t generation;
    uint8_t bytes[];
};

static uint32_t record_size(uint32_t length)
{
    return (sizeof(struct record) + length + ROCE_CACHE_LINE - 1) & -ROCE_CACHE_LINE;
}

static struct record *record_at(struct roce_fifo *fifo, uint32_t position)
{
    return (void *)(fifo->bytes + (position % ROCE_FIFO_BYTES & -ROCE_CACHE_LINE));
}

struct roce_fifo_end roce_fifo_end_of(struct roce_fifo *fifo)
{
    return (struct roce_fifo_end){fifo, fifo->tail};
}

bool roce_fifo_put(struct roce_fifo_end *writer, uint32_t generation, const void *bytes,
                   uint32_t length)
{
    struct roce_fifo *fifo = writer->fifo;
    uint32_t head = atomic_load_explicit(&fifo->head, memory_order_relaxed);
    uint32_t end = head + record_size(length);
    struct record *record = record_at(fifo, head);

    if (end - writer->other > ROCE_FIFO_BYTES)
        writer->other = atomic_load_explicit(&fifo->tail, memory_order_acquire);
    if (end - writer->other > ROCE_FIFO_BYTES)
        return false;
    *record = (struct record){length, generation};
    memcpy(record->bytes, bytes, length);
    atomic_store_explicit(&fifo->head, end, memory_order_release);
    return true;
}

bool roce_fifo_is_empty(const struct roce_fifo *fifo)
{
    return fifo->head == fifo->tail;
}

const void *roce_fifo_peek(struct roce_fifo_end *reader, uint32_t generation, uint32_t *length)
{
    struct roce_fifo *fifo = reader->fifo;

    for (;; roce_fifo_pop(reader, *length)) {
        uint32_t tail = atomic_load_explicit(&fifo->tail, memory_order_relaxed);
        const struct record *record = record_at(fifo, tail);

        if (tail == reader->other)
            reader->other = atomic_load_explicit(&fifo->head, memory_order_acquire);
        if (tail == reader->other)
            return NULL;

        uint32_t used = reader->other - tail;

        *length = __atomic_load_n(&record->length, __ATOMIC_RELAXED);
        if (used > ROCE_FIFO_BYTES || *length > ROCE_PACKET_ROOM || record_size(*length) > used) {
            atomic_store_explicit(&fifo->tail, reader->other, memory_order_release);
            return NULL;
        }
        if (record->generation == generation)
            return record->bytes;
    }
}

void roce_fifo_pop(struct roce_fifo_end *reader, uint32_t length)
{
    uint32_t tail = atomic_load_explicit(&reader->fifo->tail, memory_order_relaxed);

    atomic_store_explicit(&reader->fifo->tail, tail + record_size(length), memory_order_release);
}
