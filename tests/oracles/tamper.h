/* Runs a scenario on the correct engine, and falsifies its events on their way to the oracles, so
 * that they see an engine with a mistake in it. */
#ifndef TESTS_ORACLES_TAMPER_H
#define TESTS_ORACLES_TAMPER_H

#include "support/fixture.h"

/* Sets of events: the engine's, and the simulator's. */
#define ENGINE(name) (UINT64_C(1) << ROCE_EVENT_##name)
#define SIMULATOR(name) (UINT64_C(1) << 32 << RF_EVENT_##name)

enum {
    NODE_A,
    NODE_B,
    TAMPER_MAX_BYTES = 1024,
};

/* A copy of an event and of what it points to, which a test may change. */
struct forgery {
    struct rf_event event;
    struct roce_event engine;
    struct roce_wc wc;
    struct roce_memory_access access;
    struct roce_qp_attr attr;
    struct roce_rdma_wr request;
    struct roce_sge sge;
    uint8_t bytes[TAMPER_MAX_BYTES]; /* of a packet or a memory access */
    unsigned deliveries;             /* starts as 1 */
};

struct mistake {
    const char *description;
    const char *check; /* that must fire */
    void (*scenario)(struct fixture *fixture);
    unsigned node;
    uint64_t events;
    void (*forge)(struct forgery *forgery); /* gets each of these events on that node */
};

/* Plays the scenario twice: as it is, where no oracle may object, and with the mistake. */
void expect_mistake_caught(const struct mistake *mistake);

/* A pair whose events reach all four oracles unchanged. */
struct fixture *open_watched(struct fixture_options options);

#endif
