/* Runs a scenario on the correct engine, and falsifies its events on their way to the oracles, so
 * that they see an engine with a mistake in it. */
#ifndef TESTS_ORACLES_TAMPER_H
#define TESTS_ORACLES_TAMPER_H

#include "support/fixture.h"

#include <roce/cm.h>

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
    struct roce_cm_cause cause;
    struct roce_cm_event cm_event;
    struct roce_cm_address address;  /* for a test to point the cause at */
    uint8_t bytes[TAMPER_MAX_BYTES]; /* of a packet, a CM message or a memory access */
    unsigned deliveries;             /* starts as 1 */
};

void hide(struct forgery *forgery);
void repeat(struct forgery *forgery);

struct mistake {
    const char *description;
    const char *check; /* that must fire */
    void (*scenario)(struct fixture *fixture);
    unsigned node;
    uint64_t events;
    void (*forge)(struct forgery *forgery); /* gets each of these events on that node */
};

/* A test that plays the scenario twice: as it is, where no oracle may object, and with the mistake.
 */
struct CMUnitTest test_of_mistake(const struct mistake *mistake);

/* A pair whose events reach all oracles but the wire's unchanged. */
struct fixture *open_watched(struct fixture_options options);

#endif
