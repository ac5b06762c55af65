/* The packets from one process to one other, in memory that they share.
 *
 * Each of its two counters has one writer, and a packet exists only once the head has passed it.
 * So a process that is killed or stopped at any point leaves nothing half done, and holds no lock.
 */
#ifndef ROCE_EXEC_FIFO_H
#define ROCE_EXEC_FIFO_H

#include "exec/link/sockets.h"

#include <stdatomic.h>

enum {
    ROCE_CACHE_LINE = 64,
    ROCE_FIFO_BYTES = 256 << 10,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each counter has its own cache line */
struct roce_fifo {
    /* A packet that starts near the end goes on into the spare room, and does not wrap. */
    uint8_t bytes[ROCE_FIFO_BYTES + ROCE_PACKET_ROOM + ROCE_CACHE_LINE];
    _Alignas(2 * ROCE_CACHE_LINE) _Atomic uint32_t head;
    _Alignas(2 * ROCE_CACHE_LINE) _Atomic uint32_t tail;
};

/* One side's view. It reads the other side's counter only when its copy has run out. */
struct roce_fifo_end {
    struct roce_fifo *fifo;
    uint32_t other;
};

struct roce_fifo_end roce_fifo_end_of(struct roce_fifo *fifo);

/* Copies up to ROCE_PACKET_ROOM bytes for the reader of this generation; false if there is no room.
 */
bool roce_fifo_put(struct roce_fifo_end *writer, uint32_t generation, const void *bytes,
                   uint32_t length);

bool roce_fifo_is_empty(const struct roce_fifo *fifo);

/* The oldest packet for this generation, which stays until roce_fifo_pop; or NULL. It drops those
 * for another, and all that it cannot make sense of. */
const void *roce_fifo_peek(struct roce_fifo_end *reader, uint32_t generation, uint32_t *length);
void roce_fifo_pop(struct roce_fifo_end *reader, uint32_t length);

#endif
