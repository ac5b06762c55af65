/* What has gone wrong in a run, and what was done to it: all that it takes to judge a side that
 * ends with a status other than 0. It outlives its run, since two runs are compared. */
#ifndef RF_VERBS_FAILURES_H
#define RF_VERBS_FAILURES_H

#include "targets/target.h"
#include "verbs/world.h"

enum {
    RF_VB_MAX_FAILURES = 32, /* different ones; later ones are not noted */
};

/* From this much delay on, a timeout is no mistake of the code. */
#define RF_VB_LONG_DELAY RF_MILLISECOND

struct rf_vb_failure {
    enum {
        RF_VB_CALL_FAILED,
        RF_VB_COMPLETION_FAILED,
        RF_VB_CM_EVENT_FAILED,
        RF_VB_WAIT_EXPIRED,
    } kind;
    int code; /* an errno, a completion's status, or a CM event's type */
    unsigned node;
    const char *call;
    struct rf_vb_stack stack;
    bool is_timeout;
    /* Of a wait that has run out: how long it was to be, and how many in a row did so. */
    uint64_t span;
    unsigned rounds;
};

struct rf_vb_history {
    /* It ends at the first fault that strikes, or else with the first side that fails. */
    bool closed;
    bool faulted;
    bool link_has_faults;
    bool retried_rnr[RF_NODES];
    bool has_heard[RF_NODES]; /* anything from the other side */

    /* The time for which the program has held a side, its completions or its input back. */
    uint64_t delay;
    bool read_clock_after_delay;

    struct rf_vb_failure failures[RF_VB_MAX_FAILURES];
    unsigned failure_count;

    const char *failed_side; /* NULL if none has failed */
    unsigned failed_node;
    unsigned status;
    struct rf_vb_stack ending; /* its call of exit, or else its last post or poll */
    bool client_never_ended;
};

/* failures.c */

void rf_vb_history_begin(struct rf_vb_world *world, struct rf_vb_history *history);
void rf_vb_history_end(struct rf_vb_world *world);
/* Whether two are the same thing in the same place. */
bool rf_vb_same_failure(const struct rf_vb_failure *one, const struct rf_vb_failure *other);
/* What a failure is called in a check's name, and in a sentence; both in static storage. */
const char *rf_vb_failure_name(const struct rf_vb_failure *failure);
const char *rf_vb_failure_text(const struct rf_vb_failure *failure);

/* verdict.c */

/* The history that the next run is to write. */
struct rf_vb_history *rf_vb_next_history(void);
/* Runs a program as rf_target.run does, and reports a side that fails by order or timing alone. */
enum rf_ending rf_vb_run_program(struct rf_run *run, const Rocefuzz__Program *program,
                                 const char **why);

#endif
