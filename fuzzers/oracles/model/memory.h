/* The shadow copy of application memory, and the keys that lead to it. */
#ifndef ROCEFUZZ_ORACLES_MODEL_MEMORY_H
#define ROCEFUZZ_ORACLES_MODEL_MEMORY_H

#include "oracles/model/objects.h"

enum {
    MODEL_MAX_PAYLOAD = 4096 + ROCE_GRH_BYTES,
    /* An entry's share of a payload, or of a GRH, can touch two pages. */
    MODEL_MAX_EXTENTS = 2 * ROCE_MAX_SGE + 2,
    MODEL_REMOTE_ACCESS = ROCE_ACCESS_REMOTE_WRITE | ROCE_ACCESS_REMOTE_READ |
                          ROCE_ACCESS_REMOTE_ATOMIC | ROCE_ACCESS_FLUSH_GLOBAL |
                          ROCE_ACCESS_FLUSH_PERSISTENT,
    MODEL_ACCESS_SRQ = 1 << 30, /* beside the rights: the list was posted to an SRQ */
};

struct model_buffer {
    struct model_buffer *next;
    uint64_t address;
    size_t length;
    uint8_t bytes[];
};

/* Where a part of a message lies in application memory. */
struct model_extents {
    unsigned count;
    struct model_extent {
        uint64_t address;
        uint32_t length;
        const uint8_t *shadow;
    } items[MODEL_MAX_EXTENTS];
};

enum model_translation {
    MODEL_MAPPED,
    MODEL_BAD_KEY,
    MODEL_UNMAPPED, /* the key is good, but its buffer is freed or never was */
};

/* The writes to application memory that the packet in hand calls for, in order. */
struct model_plan {
    const struct model_qp *qp;
    bool optional; /* the packet fails further on */
    struct model_extents extents;
    unsigned next; /* the first extent that is not written; it shrinks as it is */
    uint32_t written;
    uint32_t length;
    uint8_t bytes[MODEL_MAX_PAYLOAD];
};

static inline bool model_within(uint64_t start, uint64_t size, uint64_t address, uint64_t length)
{
    return address >= start && length <= size && address - start <= size - length;
}

/* The shadow of a range, or NULL unless it lies in one buffer. The run owns it. */
uint8_t *rf_model_shadow(const struct model_node *node, uint64_t address, uint64_t length);

/* The MR or MW that has this key's index on the device, whatever its state; or NULL. */
struct model_region *rf_model_find_key(const struct model_device *device, uint32_t key);

/* Whether range->lkey gives the QP these rights over the whole range. */
bool rf_model_grants(const struct model_qp *qp, const struct roce_sge *range, uint32_t access);

/* Follows `length` bytes of a list, from `offset`, to memory. If extents is not NULL, length must
 * be at most MODEL_MAX_PAYLOAD, and the part before any failure is appended to it. */
enum model_translation rf_model_translate(const struct model_qp *qp, const struct model_list *list,
                                          uint64_t offset, uint64_t length,
                                          struct model_extents *extents);

/* The list that holds only this range, which it points to. */
struct model_list rf_model_remote_list(const struct roce_sge *range, uint32_t access);

#endif
