/* A record of the latest request packets of one connection.
 *
 * A position is a PSN that does not wrap: its low 24 bits are the PSN. */
#ifndef ROCEFUZZ_WIRE_HISTORY_H
#define ROCEFUZZ_WIRE_HISTORY_H

#include "rules.h"

struct rf_request {
    int64_t position;
    uint32_t span;     /* the PSNs that it takes: more than 1 only for a READ */
    uint32_t messages; /* how many messages the history had seen end before this packet */
    int64_t remaining; /* of a WRITE: its bytes after this packet, or -1 if that is unknown */
    uint64_t sent_at;  /* when it was last seen */
    uint64_t address;
    uint64_t swap_add;
    uint64_t compare;
    uint64_t original; /* of an atomic, from its response */
    uint32_t rkey;
    uint32_t dma_length;
    uint32_t immediate;
    uint32_t payload_length;
    uint32_t digest; /* of the payload */
    uint16_t traits;
    uint8_t opcode;
    uint8_t action;
    bool solicited;
    bool has_fields; /* its extended headers were captured */
    bool has_digest;
    bool span_is_least; /* the READ's length or the path MTU is unknown */
    bool may_be_retry;  /* it may repeat part of a READ that was not seen */
    bool has_original;
};

/* Start from zeroes. The judge owns its memory. */
struct rf_history {
    struct rf_request *requests;
    uint32_t count;
    uint32_t capacity;
    bool truncated; /* it was full, and has dropped its older half */
};

/* The position with this PSN that is nearest to another. */
static inline int64_t rf_position(int64_t near, uint32_t psn)
{
    return near + rf_serial_diff(psn, (uint32_t)near);
}

static inline uint32_t rf_psn(int64_t position)
{
    return (uint32_t)position & RF_SERIAL_MASK;
}

static inline int64_t rf_request_end(const struct rf_request *request)
{
    return request->position + request->span;
}

/* Describes a packet, with the path MTU or 0. */
struct rf_request rf_request_of(const struct rf_judge *judge, const struct rf_packet *packet,
                                int64_t position, uint32_t mtu);

/* Adds a copy at an index, from 0 to history->count. Earlier pointers into the history go stale. */
void rf_history_insert(struct rf_judge *judge, struct rf_history *history, uint32_t index,
                       const struct rf_request *request);

/* For a history in order of position: the index of the first request that ends after a position,
 * which is history->count if none does; and the request that covers a position, or NULL. */
uint32_t rf_history_index(const struct rf_history *history, int64_t position);
struct rf_request *rf_history_find(const struct rf_history *history, int64_t position);

#endif
