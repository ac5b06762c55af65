/* The limits of a run, and runs that are busy but get nowhere. */
#ifndef RF_VERBS_STALLS_H
#define RF_VERBS_STALLS_H

#include "verbs/task.h"

/* The work and the time since a message last moved. */
struct rf_vb_stall {
    uint64_t since_work;
    uint64_t since_time;
    bool leaped;
    uint64_t next_work; /* from which the clock may leap again */
    uint64_t last_leap_end;
    struct rf_timer timer;
};

void rf_vb_limits_init(struct rf_vb_world *world);
/* The simulator's reason for cutting a run short, with the remedy; in static storage. */
const char *rf_vb_explain_cut(const char *reason);
/* A message has moved, or a side has ended. */
void rf_vb_note_progress(struct rf_vb_world *world);
void rf_vb_note_rnr_retry(struct rf_vb_world *world);
void rf_vb_leap_if_stalled(struct rf_vb_world *world);
/* Whether the run has been busy for days, with no progress. */
bool rf_vb_is_stalled(const struct rf_vb_world *world);

#endif
