/* An index of the flows that have no partner, by the PSNs and times of their packets. */
#ifndef ROCEFUZZ_CAPTURE_EXTENTS_H
#define ROCEFUZZ_CAPTURE_EXTENTS_H

#include "flows.h"

enum {
    RF_ANY_PORT = -1,
};

/* What the extents of one group have in common. It has no padding. */
struct rf_extent_group {
    uint8_t source[RF_ADDRESS_BYTES];
    uint8_t destination[RF_ADDRESS_BYTES];
    int32_t source_port; /* each extent is in the group of its port, and in that of RF_ANY_PORT */
    int32_t of_responses;
};

struct rf_range {
    uint64_t least;
    uint64_t most;
};

/* The ranges in which the fields of some extents lie. */
struct rf_extent_bounds {
    struct rf_range low; /* these two as PSNs */
    struct rf_range high;
    struct rf_range length; /* high - low */
    struct rf_range first_time;
    struct rf_range last_time;
};

/* A group is a binary tree, in the order of PSNs and then of time. */
struct rf_extent_node {
    struct rf_extent_group group;
    struct rf_flow *flow;
    struct rf_extent_bounds own;
    struct rf_extent_bounds all; /* its own, and those below it */
    const struct rf_extent_node *below[2];
};

/* Indexes the flows in a memory of its own, which the caller frees. */
void rf_extents_index(struct rf_memory *index, const struct rf_flows *flows);

/* The root of a group's tree, or NULL. */
const struct rf_extent_node *rf_extents_of(struct rf_memory *index,
                                           const struct rf_extent_group *group);

#endif
