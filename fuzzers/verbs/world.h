/* The two sides of a verbs workload, and what this folder's files ask of each other.
 *
 * A side is a process: it has a node, descriptors, a heap, a copy of the globals, and tasks, which
 * are its threads. Functions that can fail return a negative errno. */
#ifndef RF_VERBS_WORLD_H
#define RF_VERBS_WORLD_H

#include "sim/sim.h"
#include "uverbs/uverbs.h"
#include "verbs/stack.h"

#include <errno.h>

enum {
    RF_VB_CLIENT,
    RF_VB_SERVER,
};

enum {
    RF_VB_MAX_TASKS = 64, /* at one time, of both sides */
    /* Descriptors lie above the real ones, and within an fd_set. */
    RF_VB_FIRST_FD = 640,
    RF_VB_MAX_FILES = 384,
    RF_VB_MAX_FAULTS = 8, /* that wait for their moment; a further one is dropped */
    RF_VB_MAX_POLLED = 32,
    RF_VB_MAX_KEYS = 32,
    RF_VB_HEAP_BUCKETS = 512,
    RF_VB_TEXT_BYTES = 256,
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
    bool cancelled;
    bool uncancellable;
    bool unwinds; /* on its way out */
    const struct rf_vb_wait *wait;
    bool accused;     /* it is resumed only to give its stack */
    const void *cond; /* the condition variable or futex that it waits on */
    void *cond_mutex;
    struct rf_vb_task *joins; /* the last that it has waited for */
    int *mutex_owner;         /* of the mutex that it waits for, if any */
    unsigned
        tasks_at_last_verb; /* the world's count, when it last posted, polled or gave a command */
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
    uint32_t grace; /* rounds that it may still spin without waiting */
    bool awaits_input;
    uint64_t awaits_input_since;

    struct roce_uverbs_object destroyed; /* by its last command */
    struct rf_vb_stack site; /* of its last call that posts sends, or polls with success */
};

struct rf_vb_post {
    struct rf_vb_post *next;
    struct rf_vb_stack site;
};

/* A verbs object that a side has made and not destroyed. */
struct rf_vb_object {
    struct rf_vb_object *next;
    enum roce_object_kind kind;
    uint32_t handle;
    struct rf_vb_stack made;
    struct rf_vb_stack refused; /* of a QP: the last post that found no room */
    struct rf_vb_post *posts;   /* of a QP: the send requests that are not over, oldest first */
    struct rf_vb_post *last_post;
};

struct rf_vb_side {
    struct rf_vb_world *world;
    unsigned node;
    const char *name;
    bool ended;
    bool cut_off; /* it has failed or was killed, or may leave all: no block of its is a leak */
    bool exits_in_place; /* it has called exit, and so its callers still have their locals */
    uint64_t activity;
    uint64_t paused_until;
    uint64_t clock_skew;
    struct rf_vb_record *records;
    struct rf_vb_record **records_end;

    struct roce_uverbs *uverbs;
    struct roce_pd *anchor; /* keeps a removed device alive */
    struct rf_vb_object *objects;
    struct rf_vb_stack *new_stack; /* of what the command under way has made */
    struct rf_vb_ring *rings;
    uint64_t ring_count;
    uint64_t held_until[2]; /* its send and its receive completions */
    uint64_t hold_for[2];
    bool spoil_cm_event;
    bool unresolving; /* until an id has given up */

    struct rf_vb_file *files[RF_VB_MAX_FILES];
    int channel;
    unsigned key_count;
    void (*key_destructors[RF_VB_MAX_KEYS])(void *value);
    struct rf_vb_handler *exit_handlers;
    struct rf_vb_task *main_task;
    struct rf_vb_loan *loans;
};

enum rf_vb_cm_error {
    RF_VB_CM_DISCONNECT,
    RF_VB_CM_REJECT,
    RF_VB_CM_NO_ADDRESS,
    RF_VB_CM_SPOIL,
    RF_VB_CM_REMOVE_DEVICE,
};

struct rf_vb_fault {
    enum {
        RF_VB_NO_FAULT,
        RF_VB_FAIL,
        RF_VB_PAUSE,
        RF_VB_CM_ERROR,
        RF_VB_KILL,
    } kind;
    struct rf_vb_side *side;
    uint64_t after; /* calls that pass first */
    uint64_t which; /* call, error or nanoseconds */
    uint64_t count; /* of failures; or which id */
};

/* The work and the time since a message last moved. */
struct rf_vb_stall {
    uint64_t since_work;
    uint64_t since_time;
    bool leaped;
    uint64_t next_work; /* from which the clock may leap again */
    struct rf_timer timer;
};

struct rf_vb_world {
    struct rf_run *run;
    struct rf_guest guest;
    struct rf_vb_side sides[RF_NODES];
    bool started;
    bool input_over;
    bool stopping;

    struct rf_timer turn;
    struct rf_vb_task *tasks;
    struct rf_vb_task *running;
    unsigned task_count;
    unsigned live_tasks;
    uint64_t order_seed;
    unsigned switch_percent;
    uint64_t random;
    uint16_t last_port;
    struct rf_vb_fault faults[RF_VB_MAX_FAULTS];
    struct rf_vb_history *history;
    struct rf_vb_stall stall;

    struct rf_vb_block *heap[RF_VB_HEAP_BUCKETS];
    struct rf_vb_block *spare_blocks;
    size_t block_count;
    struct rf_vb_root *roots;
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

static inline struct rf_run *rf_vb_run(const struct rf_vb_task *task)
{
    return task->side->world->run;
}

static inline bool rf_vb_must_cancel(const struct rf_vb_task *task)
{
    return task->cancelled && !task->uncancellable;
}

static inline struct rf_vb_side *rf_vb_peer(const struct rf_vb_side *side)
{
    return &side->world->sides[RF_NODES - 1 - side->node];
}

/* What follows `start` in a text, or NULL. The C library's comparisons would feed the fuzzer. */
static inline const char *rf_vb_after(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return *start ? NULL : text;
}

static inline bool rf_vb_same(const char *text, const char *other)
{
    const char *rest = rf_vb_after(text, other);

    return rest && !*rest;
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
void rf_vb_stir(struct rf_vb_side *side);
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

/* sides.c */

void rf_vb_sides_create(struct rf_vb_world *world);
/* The first call starts both; the other side follows the first after `delay` ns. */
void rf_vb_sides_start(struct rf_vb_world *world, unsigned first, uint64_t delay);
void rf_vb_add_input(struct rf_vb_side *side, const uint8_t *bytes, size_t length);
__attribute__((noreturn)) void rf_vb_exit(struct rf_vb_task *task, int status);
/* Closes all that the side has, and ends its tasks, the running one too. */
void rf_vb_side_end(struct rf_vb_side *side);

/* faults.c */

enum {
    RF_VB_FAILABLE_CALLS = 30,
};

void rf_vb_add_fault(struct rf_vb_world *world, struct rf_vb_fault fault);
/* Each of the task's calls to the device or a socket begins with this. It may wait, or never end.
 */
void rf_vb_moment(struct rf_vb_task *task);
/* 0, or the error with which the program makes this call fail. */
int rf_vb_admit(struct rf_vb_side *side, const char *call);
/* Turns a CM event that the side has read into its failure, if the program has asked for that. */
void rf_vb_spoil_event(struct rf_vb_side *side, uint32_t *event, uint32_t *status);

/* failures.c: these write the run's history, of which failures.h says more. */

/* A fault has struck, and explains whatever fails from now on. */
void rf_vb_note_fault(struct rf_vb_world *world);
/* The program holds something back for so many nanoseconds. */
void rf_vb_note_delay(struct rf_vb_world *world, uint64_t span);
void rf_vb_note_event(struct rf_vb_world *world, const struct rf_event *event);
/* Something from the other side has reached this one. */
void rf_vb_note_heard(const struct rf_vb_side *side);
void rf_vb_note_clock(const struct rf_vb_task *task);
/* A call gives a positive errno to the running task, if there is one. */
void rf_vb_note_error(const char *call, int error);
void rf_vb_note_completion(struct rf_vb_task *task, const char *call, int status);
void rf_vb_note_cm_event(struct rf_vb_task *task, int type, int status);
/* A wait that was to last `span` has ended with nothing to show. */
void rf_vb_note_expiry(struct rf_vb_task *task, const struct rf_vb_wait *wait, uint64_t span);
void rf_vb_note_exit(struct rf_vb_task *task, unsigned status);

/* stalls.c */

void rf_vb_limits_init(struct rf_vb_world *world);
/* The simulator's reason for cutting a run short, with the remedy; in static storage. */
const char *rf_vb_explain_cut(const char *reason);
/* A message has moved, or a side has ended. */
void rf_vb_note_progress(struct rf_vb_world *world);
void rf_vb_note_rnr_retry(struct rf_vb_world *world);
void rf_vb_leap_if_stalled(struct rf_vb_world *world);
/* Whether the run has been busy for days, with no progress. */
bool rf_vb_is_stalled(const struct rf_vb_world *world);

/* device.c */

void rf_vb_device_create(struct rf_vb_side *side);
void rf_vb_device_destroy(struct rf_vb_side *side);
/* Frees the rings that the side had at its end. */
void rf_vb_rings_end(struct rf_vb_side *side);
void rf_vb_guest_init(struct rf_vb_world *world);
/* Shows the side what has come about, and returns when to do so again at the latest. */
uint64_t rf_vb_publish(struct rf_vb_side *side);
/* Returns a descriptor. */
int rf_vb_device_open(struct rf_vb_task *task, enum roce_file_kind kind);
/* The ring at an offset of a verbs file, or NULL. */
void *rf_vb_ring(struct rf_vb_side *side, uint64_t offset);
struct rf_vb_object *rf_vb_object(const struct rf_vb_side *side, uint32_t handle);

/* provider.c: ends the process unless rdma-core is where the linker script says. */
void rf_vb_check_linking(void);

/* globals.c: the writable data of the workload and of rdma-core. */

void rf_vb_globals_reset(void);
/* Puts a side's copy in place. */
void rf_vb_globals_use(unsigned node);
/* Where a side's bytes at this address are now. */
void *rf_vb_globals_locate(unsigned node, void *address);
const void *rf_vb_globals_of(unsigned node, size_t *size);

/* locals.c: what each task has of its own, though there is only one real thread. */

void rf_vb_locals_create(struct rf_vb_task *task);
/* Exchanges the task's with those that are in place: once before its turn, and once after. */
void rf_vb_locals_swap(struct rf_vb_task *task);
/* The thread_local variables of a task that is not running. */
const void *rf_vb_locals_of(const struct rf_vb_task *task, size_t *size);
bool rf_vb_is_thread_local(uint64_t address);

/* heap.c */

void rf_vb_heap_begin(struct rf_vb_world *world);
/* No block is a leak to which this memory of an ended side points. It must last until the next. */
void rf_vb_heap_keep(struct rf_vb_side *side, const void *start, size_t size);
/* The same for all that a task holds as it stands, which its side's end is about to take. */
void rf_vb_heap_keep_task(const struct rf_vb_task *task);
/* Frees what the sides' ends would have. What they have lost is left for LeakSanitizer. */
void rf_vb_heap_end(struct rf_vb_world *world);

/* libc/loans.c: real descriptors, streams and mappings. */

void rf_vb_lend_fd(struct rf_vb_side *side, int fd);
void rf_vb_return_fd(struct rf_vb_side *side, int fd);
void rf_vb_loans_end(struct rf_vb_side *side);
/* Where the side unmapped a part of this range, or NULL. */
const struct rf_vb_stack *rf_vb_unmapped(const struct rf_vb_side *side, uint64_t address,
                                         uint64_t length);

/* libc/endings.c. Each runs the handlers and destructors that are due, in the running task. */

__attribute__((noreturn)) void rf_vb_end_thread(struct rf_vb_task *task, void *result);
/* The same from within its entry function. C++ frames are passed over unless it `unwinds`. */
__attribute__((noreturn)) void rf_vb_quit_thread(struct rf_vb_task *task, void *result,
                                                 bool unwinds);
__attribute__((noreturn)) void rf_vb_end_process(struct rf_vb_task *task, int status);

/* libc/locks.c: takes the mutex again, if the task has waited on a condition variable. */
void rf_vb_leave_cond(struct rf_vb_task *task);

/* libc/process.c: keeps the fuzzing engine's signal handlers out of the workload's world. */
void rf_vb_guard_signals(void);

/* checks.c. All but the first are passed if they return. */

__attribute__((noreturn)) void rf_vb_unserved(struct rf_vb_task *task, const char *call);
void rf_vb_check_memory(const struct rf_vb_side *side, const struct roce_memory_access *access,
                        bool writing);
void rf_vb_check_leftovers(const struct rf_vb_side *side);
void rf_vb_report_misuse(void *side, enum roce_misuse misuse, uint32_t handle, const char *text);

/* deadlocks.c */

/* For a run that has settled: nothing is in flight, and no timer is left. */
void rf_vb_check_blocked(struct rf_vb_world *world);
__attribute__((noreturn)) void rf_vb_report_wait(struct rf_vb_task *task);

#endif
