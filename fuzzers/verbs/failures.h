/* What has gone wrong in a run, and what was done to it: all that it takes to judge a side that
 * ends with a status other than 0. It outlives its run, since two runs are compared. */
#ifndef RF_VERBS_FAILURES_H
#define RF_VERBS_FAILURES_H

#include "targets/target.h"
#include "verbs/world.h"

enum {
    RF_VB_MAX_FAILURES = 64, /* different ones */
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
    bool before_teardown;
    /* Of a wait that has run out: whether it waited for anything, and how many in a row did so. */
    bool is_sleep;
    unsigned rounds;
};

struct rf_vb_history {
    /* It ends at the first fault that strikes, or else with the first side that fails. */
    bool closed;
    bool faulted;
    bool link_has_faults;
    bool teardown_began;
    bool retried_rnr[RF_MAX_NODES];
    bool has_received[RF_MAX_NODES]; /* anything from another side */
    bool came_early[RF_MAX_NODES];   /* until then, it has found nobody listening */

    /* The time for which the program has held a side, its completions or its input back. */
    uint64_t delay;
    bool read_clock_after_delay;

    struct rf_vb_failure failures[RF_VB_MAX_FAILURES];
    unsigned failure_count;
    bool lost_timeout; /* there was no room for one */

    const char *failed_side; /* NULL if none has failed */
    unsigned failed_node;
    unsigned status;
    struct rf_vb_stack ending; /* its call of exit, or else its last post or poll */
    bool client_never_ended;
    bool hang_was_passed_over;
};

/* failures.c: these write the run's history. */

/* A fault has struck, and explains whatever fails from now on. */
void rf_vb_note_fault(struct rf_vb_world *world);
/* The program holds something back for so many nanoseconds. */
void rf_vb_note_delay(struct rf_vb_world *world, uint64_t span);
void rf_vb_note_event(struct rf_vb_world *world, const struct rf_event *event);
/* Something from another side has reached this one. */
void rf_vb_note_arrival(const struct rf_vb_side *side);
/* A side has read its clock, or one of its timers has fired. */
void rf_vb_note_clock(const struct rf_vb_side *side);
/* A side has destroyed an object, or has ended a connection. */
void rf_vb_note_teardown(struct rf_vb_world *world);
/* A call gives a positive errno to the running task, if there is one. */
void rf_vb_note_error(const char *call, int error);
void rf_vb_note_completion(struct rf_vb_task *task, const char *call, int status);
void rf_vb_note_cm_event(struct rf_vb_task *task, int type, int status);
/* A wait that was to last `span` has ended with nothing to show. */
void rf_vb_note_expiry(struct rf_vb_task *task, const struct rf_vb_wait *wait, uint64_t span);
void rf_vb_note_exit(struct rf_vb_task *task, unsigned status);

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
/* Runs a program in a run of its own, which leaves no trace and which no oracle watches. */
void rf_vb_run_unwatched(unsigned nodes, const Rocefuzz__Program *program);
/* Runs a program as rf_target.run does, and reports a side that fails by order or timing alone. */
enum rf_ending rf_vb_run_program(struct rf_run *run, const Rocefuzz__Program *program,
                                 const char **why);

#endif
