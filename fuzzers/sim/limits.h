/* Every limit of the harness. A program beyond the first three is refused; a run that reaches one
 * of struct rf_limits is cut short. */
#ifndef RF_SIM_LIMITS_H
#define RF_SIM_LIMITS_H

#include <stdint.h>

#define RF_MICROSECOND UINT64_C(1000)
#define RF_MILLISECOND (1000 * RF_MICROSECOND)
#define RF_SECOND (1000 * RF_MILLISECOND)
#define RF_DAY (86400 * RF_SECOND)

enum {
    RF_MAX_PROGRAM_BYTES = 64 * 1024,
    RF_MAX_DECODED_BYTES = 2 * 1024 * 1024,
    RF_MAX_STEPS = 1024,

    /* Larger values in a step are taken as these. */
    RF_MAX_REPEAT = 64,
    RF_MAX_OBJECTS = 256, /* that the steps make in one run */
    RF_MAX_CHAIN = 16,
    RF_MAX_QUEUE_SIZE = 256,
    RF_MAX_REGION_BYTES = 256 * 1024,
    RF_MAX_PEER_PACKETS = 160, /* of one step; more than a send window */

    /* The defaults of struct rf_limits. */
    RF_DEFAULT_MAX_WORK = 16 * 1024,
    RF_DEFAULT_MAX_BYTES_MOVED = 4 * 1024 * 1024,
    RF_DEFAULT_MAX_MEMORY = 4 * 1024 * 1024,

    RF_MAX_PLUGINS = 64,
    RF_MAX_LINK_FAULTS = 8, /* that wait for their packets; a further one replaces the oldest */
    RF_MAX_CHOICES = 64,
    RF_MAX_YIELD_DEPTH = 2,
    RF_MAX_YIELD_WORK = 64,
    RF_MAX_SILENT_WORK = 4096,         /* in a row, with no event; more is a finding */
    RF_MAX_TEARDOWN_WORK = 256 * 1024, /* more is a finding */
};

#define RF_DEFAULT_MAX_TIME (30 * RF_DAY)

/* How long the engines get after the link has healed. The longest ACK or CM timeout is 2.4 hours,
 * and either may be retried up to 15 times. */
#define RF_SETTLE_TIME (4 * RF_DAY)

#define RF_LINK_LATENCY RF_MICROSECOND
#define RF_REORDER_DELAY (3 * RF_MICROSECOND)

/* A zero takes the default. */
struct rf_limits {
    uint64_t work;        /* tasks, timers, handlers, deliveries and actions */
    uint64_t bytes_moved; /* over the link, and to or from application memory */
    uint64_t memory;      /* in application buffers at one time */
    uint64_t time;        /* virtual nanoseconds */
};

/* The note that tells the oracles of a call of roce_qp_read_late. Its value is the QP's handle. */
#define RF_NOTE_READS_LATE "reads_late"

#endif
