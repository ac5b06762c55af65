/* A capture's findings. A fault that a flow repeats is one finding, with a count. */
#ifndef ROCEFUZZ_CAPTURE_FINDINGS_H
#define ROCEFUZZ_CAPTURE_FINDINGS_H

#include "flows.h"

enum {
    RF_FLOWS_PER_FAULT = 100,    /* further ones are only counted, */
    RF_FRAMES_PER_FINDING = 100, /* and so are further frames */
};

struct rf_finding {
    struct rf_finding *next;
    enum rf_rule rule;
    char details[RF_DETAILS_BYTES]; /* of its first frame */
    uint64_t packets;
    uint64_t frames[RF_FRAMES_PER_FINDING];
};

/* Start from zeroes, and set `memory`, which owns the findings. */
struct rf_findings {
    struct rf_memory *memory;
    struct rf_finding *first;
    struct rf_finding *last;
    uint32_t faults;
    uint64_t packets; /* of all, listed or not; one with two faults counts twice */
};

void rf_findings_add(struct rf_findings *findings, const struct rf_flow_key *flow, uint64_t frame,
                     const struct rf_breach *breach);

#endif
