/* The state of one run of a verbs workload.
 *
 * In this folder, functions that can fail return a negative errno. */
#ifndef RF_VERBS_WORLD_H
#define RF_VERBS_WORLD_H

#include "verbs/faults.h"
#include "verbs/peer/lies.h"
#include "verbs/side.h"
#include "verbs/stalls.h"
#include "verbs/task.h"

#include <errno.h>

enum {
    RF_VB_TEXT_BYTES = 256,
};

struct rf_vb_world {
    struct rf_run *run;
    struct rf_guest guest;
    struct rf_vb_side *sides; /* one on each node */
    unsigned side_count;
    bool started;
    bool clients_first;
    bool input_over;
    bool stopping;

    struct rf_timer turn;
    struct rf_vb_task *tasks;
    struct rf_vb_task *running;
    const struct rf_vb_side *last_side; /* that has run */
    unsigned task_count;
    unsigned live_tasks;
    uint64_t order_seed;
    unsigned switch_percent;
    uint64_t random;
    uint16_t last_port;
    struct rf_vb_fault faults[RF_VB_MAX_FAULTS];
    struct rf_vb_lies lies;
    struct rf_vb_history *history;
    struct rf_vb_stall stall;
    struct rf_vb_heap *heap;
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define RF_VB_EACH_SIDE(side, world)                                                               \
    for (struct rf_vb_side *side = (world)->sides; side < (world)->sides + (world)->side_count;    \
         side++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct rf_run *rf_vb_run(const struct rf_vb_task *task)
{
    return task->side->world->run;
}

#endif
