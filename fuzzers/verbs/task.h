/* A task is a thread of a side. The tasks take turns, each on a stack of its own. */
#ifndef RF_VERBS_TASK_H
#define RF_VERBS_TASK_H

#include "sim/sim.h"
#include "uverbs/uverbs.h"
#include "verbs/stack.h"

struct rf_vb_side;
struct rf_vb_world;

enum {
    RF_VB_MAX_TASKS = 64, /* at one time, of all sides */
    RF_VB_MAX_POLLED = 32,
    RF_VB_MAX_KEYS = 32,
};

/* What a blocked task waits for. */
struct rf_vb_wait {
    const char *call;
    bool (*ready)(void *subject); /* optional; it runs while any side's globals are in place */
    void *subject;
    uint64_t deadline; /* or ROCE_NEVER */
    uint64_t earliest; /* from then on, activity in the side ends it too; or ROCE_NEVER */
    int fd;            /* that it waits on, or 0 */
    uint32_t cq;       /* that it polls, or 0 */
    bool cancellable;
    bool local;   /* only another task of the side can end it */
    bool unwinds; /* the C library would cancel here too, so C++ code is ready for it */
};

struct rf_vb_task {
    struct rf_vb_task *next;
    struct rf_vb_side *side;
    struct rf_vb_fiber *fiber; /* NULL once it is over */
    unsigned number;
    void *(*entry)(void *argument);
    void *argument;
    void *result;
    const void *specifics[RF_VB_MAX_KEYS];
    bool over;
    bool cancelled; /* in a spawned side: it has a signal to take */
    bool uncancellable;
    bool unwinds;       /* on its way out */
    bool reports_stack; /* it is resumed only to give its stack */
    const struct rf_vb_wait *wait;
    const void *cond; /* the condition variable or futex that it waits on */
    void *cond_mutex;
    struct rf_vb_task *joins; /* the last that it has waited for */
    int *mutex_owner;         /* of the mutex that it waits for, if any */
    unsigned
        tasks_at_last_verb; /* the world's count, when it last posted, polled or gave a command */
    struct rf_sp_thread *thread; /* of a spawned side */
    struct rf_vb_locals *locals;
    struct rf_vb_handler *destructors; /* of its thread_local variables */
    void *cleanup;                     /* the innermost of pthread_cleanup_push */

    /* A task is idle while it only polls and sleeps, and nothing happens in its side. */
    uint64_t activity; /* the side's, as it last saw it */
    unsigned idle_rounds;
    const void *polled[RF_VB_MAX_POLLED]; /* in this round */
    unsigned polled_count;
    unsigned spins; /* calls that never wait, since the side's activity was spin_activity */
    uint64_t spin_activity;
    uint32_t extra_rounds; /* rounds that it may still spin without waiting */
    bool awaits_input;
    uint64_t awaits_input_since;

    const char *command; /* the library's call that makes its last command, if only one does */
    const struct rf_vb_stack *command_site; /* during that, if calls are traced */
    uint32_t last_told;                     /* a digest of its last line in the trace of calls */
    bool has_told;                          /* of its last command */
    bool is_probing; /* that has failed, but only asked what the kernel supports */
    struct roce_uverbs_object destroyed; /* by its last command */
    struct rf_vb_stack site; /* of its last call that posts sends, or polls with success */
};

/* The task whose own code is running on this thread; NULL while ours or anyone else's is. */
extern _Thread_local struct rf_vb_task *rf_vb_caller;
/* The edges that the caller has taken since its last call, or store outside its stack. */
extern _Thread_local unsigned rf_vb_quiet_edges;

static inline struct rf_vb_task *rf_vb_enter(void)
{
    struct rf_vb_task *task = rf_vb_caller;

    rf_vb_caller = NULL;
    return task;
}

static inline void rf_vb_leave(struct rf_vb_task *const *task)
{
    rf_vb_caller = *task;
    rf_vb_quiet_edges = 0;
}

/* Declares the calling task, or NULL. Until the block ends, our own calls of libc pass through. */
#define RF_VB_CALL(task)                                                                           \
    struct rf_vb_task *const task __attribute__((cleanup(rf_vb_leave), unused)) = rf_vb_enter()

static inline bool rf_vb_must_cancel(const struct rf_vb_task *task)
{
    return task->cancelled && !task->uncancellable;
}

/* tasks.c */

void rf_vb_tasks_init(struct rf_vb_world *world);
/* NULL past the limit. The run owns the task. */
struct rf_vb_task *rf_vb_task_start(struct rf_vb_side *side, void *(*entry)(void *),
                                    void *argument);
/* Ends a task where it stands. For the running one it does not return. */
void rf_vb_task_end(struct rf_vb_task *task, void *result);
/* Has the scheduler look at the world again. */
void rf_vb_wake(struct rf_vb_world *world);
/* Something has happened that the side's idle tasks may be looking for. */
void rf_vb_note_activity(struct rf_vb_side *side);
/* Lets others run, until the wait is over. */
void rf_vb_suspend(struct rf_vb_task *task, const struct rf_vb_wait *wait);
/* Gives a task the turn at once, from outside any task. */
void rf_vb_resume(struct rf_vb_task *task);

/* waits.c. The caller fills in what is waited for, but not the times. */

/* Waits for at most `timeout` ns, or ROCE_NEVER, and returns whether the subject is ready. */
bool rf_vb_wait(struct rf_vb_task *task, struct rf_vb_wait wait, uint64_t timeout);
/* The task has looked at the subject without blocking, and found nothing. */
void rf_vb_idle(struct rf_vb_task *task, struct rf_vb_wait wait);
/* Counts a call that does not wait; `most` in a row make a round of a loop that waits by itself. */
void rf_vb_spin(struct rf_vb_task *task, const char *call, unsigned most);
/* Lets the other tasks that are ready run first, if the program's order says so. */
void rf_vb_maybe_switch(struct rf_vb_task *task);
/* The side's clock, in nanoseconds. */
uint64_t rf_vb_clock(const struct rf_vb_task *task);

#endif
