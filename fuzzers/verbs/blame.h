/* Which task is to blame for a hang. Most of a hung program's tasks are only idle, and stand where
 * they would in any other hang. */
#ifndef RF_VERBS_BLAME_H
#define RF_VERBS_BLAME_H

#include "verbs/world.h"

enum {
    RF_VB_MOST_COUNTED = 100, /* completions */
};

struct rf_vb_blame {
    struct rf_vb_task *culprit; /* NULL if all is well */
    struct rf_vb_task *partner; /* optional; where it waits also tells this hang from others */
    enum {
        RF_VB_DEADLOCK,
        RF_VB_SERVER_HAS_ENDED,
        RF_VB_UNACKNOWLEDGED
    } cause;
};

struct rf_vb_sleepers_cq {
    struct roce_uverbs_cq state;
    unsigned completions; /* that are not polled */
    bool holds_message;
};

/* For a run that has settled. */
struct rf_vb_blame rf_vb_find_blame(const struct rf_vb_world *world);
/* The thread that the task joins, or that holds the mutex for which it waits; or NULL. */
struct rf_vb_task *rf_vb_awaited_task(const struct rf_vb_task *task);
/* Whether an event of this CQ would wake the task. If so, it describes the CQ. */
bool rf_vb_sleeps_on_cq(const struct rf_vb_task *task, uint32_t handle,
                        struct rf_vb_sleepers_cq *cq);
/* Whether a peer has tried a message for days, for which the side has no receive. */
bool rf_vb_is_starved(const struct rf_vb_side *side);

#endif
