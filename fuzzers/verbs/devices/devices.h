/* All that a real device may do, and that a program can choose: see docs/devices.md. */
#ifndef RF_VERBS_DEVICES_H
#define RF_VERBS_DEVICES_H

#include "verbs/world.h"

/* Programs store the numbers of all these, so each list only grows at its end. */

enum rf_vb_trait {
    RF_VB_UNDEFINED_FIELDS,
    RF_VB_EXACT_SIZES,
    RF_VB_SIZES_AS_MLX5,
    RF_VB_SIZES_AS_RXE,
    RF_VB_EARLY_SLOTS,
    RF_VB_DISTINCT_KEYS,
    RF_VB_LARGE_NUMBERS,
    RF_VB_UNORDERED_DATA,
    RF_VB_LATE_READS,
    RF_VB_EXTRA_EVENTS,
    RF_VB_CLEANED_CQS,
    RF_VB_GIDS_AS_LINUX_RXE,
    RF_VB_GIDS_AS_MLX5,
    RF_VB_GIDS_IPV6_FIRST,
    RF_VB_GIDS_WITH_GAP,
    RF_VB_NO_SRQ,
    RF_VB_NO_WINDOWS,
    RF_VB_NO_ATOMICS,
    RF_VB_NO_UC,
    RF_VB_TRAITS,
};

/* The MTU, and then those of enum roce_limit. */
enum {
    RF_VB_MTU,
    RF_VB_LIMITS = 1 + ROCE_LIMITS,
};

enum rf_vb_whose {
    RF_VB_OF_ALL,
    RF_VB_OF_CLIENTS,
    RF_VB_OF_SERVER,
};

enum rf_vb_event {
    RF_VB_UNREACHABLE,
    RF_VB_ADDR_CHANGE,
    RF_VB_PORT_DOWN,
    RF_VB_GID_CHANGE,
    RF_VB_QP_FATAL,
    RF_VB_MULTICAST_ERROR,
    RF_VB_PKEY_CHANGE,
    RF_VB_SM_CHANGE,
    RF_VB_CLIENT_REREGISTER,
    RF_VB_EVENTS,
};

enum {
    RF_VB_MAX_LAGS = 4,       /* of a side; a further one is dropped */
    RF_VB_LONGEST_LAG = 2000, /* microseconds; far below any usual timeout of a QP */
    RF_VB_LARGEST_LIMIT = 4096,
};

/* What the program has chosen for one side's device, beyond its profile. */
struct rf_vb_choices {
    struct rf_vb_side *side;
    unsigned packets; /* that it has sent */
    unsigned lag_count;
    struct rf_vb_lag {
        unsigned packet; /* with which it begins */
        uint64_t span;
        uint64_t until; /* 0 before it has begun */
        unsigned receiver;
        uint32_t dest_qp;
        bool of_responses;
    } lags[RF_VB_MAX_LAGS];
    struct rf_vb_placement *placement; /* NULL while data is placed in order */
    struct rf_timer port_returns;      /* it runs while the port is down */
    struct rf_timer removal;
};

/* The operations, and the names of their arguments' values. Each list ends with NULL. */

void rf_vb_choose_trait(struct rf_run *run, void *world, const struct rf_step *step);
void rf_vb_choose_limit(struct rf_run *run, void *world, const struct rf_step *step);
void rf_vb_add_lag(struct rf_run *run, void *world, const struct rf_step *step);
void rf_vb_add_event(struct rf_run *run, void *world, const struct rf_step *step);
extern const char *const rf_vb_trait_names[],
    *const rf_vb_limit_names[], *const rf_vb_whose_names[], *const rf_vb_event_names[];

/* traits.c */

/* Whether the workload has ruled out any of these kinds of fault of <rocefuzz/verbs.h>. */
bool rf_vb_does_without(unsigned kinds);
/* The least value that a limit can get. */
uint32_t rf_vb_least(unsigned limit);

/* events.c */

/* Whether the profile has it, and the workload has not ruled it out. */
bool rf_vb_event_can_come(enum rf_vb_event event);
/* The fault of an `event` step is due. */
void rf_vb_cause_event(const struct rf_vb_fault *fault);
void rf_vb_remove_device(struct rf_vb_side *side);

/* lags.c */

/* The side exits. */
void rf_vb_await_last_messages(const struct rf_vb_side *side);
/* The guest's hook. */
uint64_t rf_vb_arrival(void *world, unsigned sender, unsigned receiver, const uint8_t *packet,
                       size_t length);

/* placement.c */

void rf_vb_place_out_of_order(struct rf_vb_side *side);
/* Writes to registered memory, at once or in part a moment later. */
void rf_vb_place(struct rf_vb_side *side, const struct roce_memory_access *access,
                 const void *bytes);
/* Comes before anything else hears of an event of the side's engine. */
void rf_vb_place_before(struct rf_vb_side *side, const struct roce_event *event);

/* search.c */

/* A side has ended. */
void rf_vb_learn_extent(const struct rf_vb_side *side);
/* As rf_target.suggest: now and then it puts some of these steps in front of an input. */
size_t rf_vb_suggest_device(uint8_t *data, size_t size, size_t room, uint64_t seed);

#endif
