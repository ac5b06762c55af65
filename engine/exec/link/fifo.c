#include "exec/link/fifo.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    STREAMED_BYTES = 1024,
};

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

#ifdef __SSE2__
static void stream_line(void *to, const void *from)
{
    for (size_t i = 0; i < ROCE_CACHE_LINE / sizeof(__m128i); i++)
        _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i *)from + i));
}

/* An ordinary store must first fetch its line from the reader's cache. Between cores that share no
 * cache, that makes the copy six times as slow as one that goes past the caches. */
static void stream(uint8_t *to, struct record record, const uint8_t *bytes)
{
    const uint8_t *end = bytes + record.length;
    uint8_t line[ROCE_CACHE_LINE];

    memcpy(line, &record, sizeof(record));
    memcpy(line + sizeof(record), bytes, sizeof(line) - sizeof(record));
    stream_line(to, line);
    bytes += sizeof(line) - sizeof(record);
    for (to += sizeof(line); end - bytes > ROCE_CACHE_LINE;
         to += sizeof(line), bytes += sizeof(line))
        stream_line(to, bytes);
    memcpy(line, bytes, end - bytes);
    stream_line(to, line);
    _mm_sfence();
}
#endif

static void store(struct record *to, struct record record, const void *bytes)
{
#ifdef __SSE2__
    if (record.length >= STREAMED_BYTES) {
        stream((uint8_t *)to, record, bytes);
        return;
    }
#endif
    *to = record;
    memcpy(to->bytes, bytes, record.length);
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

    if (end - writer->other > ROCE_FIFO_BYTES)
        writer->other = atomic_load_explicit(&fifo->tail, memory_order_acquire);
    if (end - writer->other > ROCE_FIFO_BYTES)
        return false;
    store(record_at(fifo, head), (struct record){length, generation}, bytes);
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
