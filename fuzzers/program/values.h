/* The schema's shared types as numbers. Each message may be NULL, which gives the usual value. */
#ifndef RF_PROGRAM_VALUES_H
#define RF_PROGRAM_VALUES_H

#include "program/app.h"

#include <internal/opcodes.h>

/* The element of a table for a value of one of the schema's enums. Any value gives one. */
#define RF_PICK(table, value) ((table)[(unsigned)(value) % (sizeof(table) / sizeof(*(table)))])

enum {
    RF_REMOTE_ACCESS = ROCE_ACCESS_REMOTE_WRITE | ROCE_ACCESS_REMOTE_READ |
                       ROCE_ACCESS_REMOTE_ATOMIC | ROCE_ACCESS_FLUSH_GLOBAL |
                       ROCE_ACCESS_FLUSH_PERSISTENT,
    RF_DMA_ACCESS = RF_REMOTE_ACCESS | ROCE_ACCESS_LOCAL_WRITE,
    RF_REGION_ACCESS = RF_DMA_ACCESS | ROCE_ACCESS_MW_BIND,
};

/* What a Length can refer to. */
struct rf_scale {
    uint32_t usual;
    uint32_t mtu;
    uint32_t inline_limit;
    uint64_t rest;
};

/* What a Range comes to. */
struct rf_place {
    struct rf_region *region;
    uint64_t address; /* as a request names it */
    uint64_t memory;  /* in application memory */
    uint32_t length;
    uint32_t key;
};

static inline uint64_t rf_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

uint32_t rf_length(const Rocefuzz__Length *length, const struct rf_scale *scale);
uint64_t rf_value(const Rocefuzz__Value *value, uint64_t usual);
uint32_t rf_psn(const Rocefuzz__Psn *psn, uint32_t expected, uint32_t newest);
uint64_t rf_duration(const Rocefuzz__Duration *duration);
enum roce_wr_opcode rf_wr_opcode(Rocefuzz__Operation operation);
enum roce_mtu rf_mtu(Rocefuzz__Mtu mtu);
uint32_t rf_qp_number(struct rf_app *app, const Rocefuzz__QpNumber *number, uint32_t usual);
uint32_t rf_key(struct rf_app *app, const Rocefuzz__Key *key, uint32_t usual);

/* The parts that are absent are taken from the usual address. */
struct roce_gid rf_address(const Rocefuzz__Address *address, struct roce_gid usual);
struct roce_ah_attr rf_route(const Rocefuzz__Route *route, struct roce_gid usual);

/* `applicable` has the flags that count as set by default. */
uint32_t rf_access(const Rocefuzz__Access *access, uint32_t applicable);

/* A size beyond the engine's limit stays, to be refused; one that is only large is cut. */
uint32_t rf_queue_size(uint32_t size, uint32_t engine_limit);

/* The region or window that a Range names; where it names none, the usual region of `pd`. With no
 * PD, or no region to be had, it is the scripted peer's. Never NULL. */
struct rf_region *rf_region_of(struct rf_app *app, const Rocefuzz__Range *range,
                               struct rf_object *pd);

/* Places a range in a region. `length` stands in for the range's own, where that is absent. */
struct rf_place rf_place_in(struct rf_app *app, struct rf_region *region,
                            const Rocefuzz__Range *range, const Rocefuzz__Length *length,
                            struct rf_scale scale);

/* The key that an invalidation in this PD names. */
uint32_t rf_key_to_invalidate(struct rf_app *app, const Rocefuzz__Operands *operands,
                              struct rf_object *pd);

/* The operands, or their defaults; and the value that a COMPARE_SWAP at this place looks for. */
const Rocefuzz__Operands *rf_operands(const Rocefuzz__Operands *operands);
uint64_t rf_compare_value(struct rf_app *app, const Rocefuzz__Operands *operands,
                          const struct rf_place *target);

#endif
