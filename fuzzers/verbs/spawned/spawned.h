/* The backend for programs that run as they are, each as a real process.
 *
 * Each thread of a process has a task in the target, which makes that thread's calls in the same C
 * library layer that linked sides use. `preload/` is the other end. */
#ifndef RF_SPAWNED_SPAWNED_H
#define RF_SPAWNED_SPAWNED_H

#include "verbs/backend.h"
#include "verbs/spawned/commands.h"

#include <setjmp.h>

enum {
    RF_SP_MAX_OUTPUTS = 4, /* of one command to the device */
    RF_SP_OUTPUT_ROOM = 1024,
};

/* How firmly a server has been told to end. */
enum rf_sp_telling {
    RF_SP_NOT_TOLD,
    RF_SP_INPUT_CLOSED,
    RF_SP_SENT_SIGTERM,
};

/* A program in one run. */
struct rf_sp_process {
    struct rf_sp_program *program;
    struct rf_vb_side *side;
    pid_t pid;     /* 0 as long as the recording stands in for it */
    size_t played; /* steps of the recording */
    struct rf_sp_thread *threads[RF_VB_MAX_TASKS];
    unsigned thread_count;
    uint64_t real_fds[RF_SP_FD_WORDS];
    uint64_t served_fds[RF_SP_FD_WORDS];

    uint64_t random; /* its own, so that its start-up does not depend on the others */
    bool has_rings;  /* mapped, which ends its snapshots */
    uint64_t ring_bytes;
    uint64_t heap_bytes; /* as it ends; 0 without a sanitizer */
    struct rf_sp_hole *holes;

    uint64_t ignored_signals;
    struct rf_sp_pending *pending;
    bool interrupts; /* a task may be marked as having a signal to take */
    struct rf_sp_timer *timers;
    struct rf_vb_file *signal_files;

    struct rf_vb_file *input;
    bool listens;
    enum rf_sp_telling told_to_end;
    uint64_t alone_since; /* of the server: when its last client ended */
    uint64_t quiet_since;
    struct rf_timer ending;
};

struct rf_sp_thread {
    struct rf_sp_process *process;
    struct rf_vb_task *task;
    unsigned index;
    struct rf_sp_request request;
    jmp_buf interrupted;
    bool may_be_interrupted;
    uint64_t awaited_signals; /* by sigwait, though they are blocked */
    uint64_t futex_mask;
    int mutex_owner; /* as task->mutex_owner has it */
    unsigned patient_rounds;
    uint64_t patient_since; /* the side's activity */

    unsigned output_count;
    struct rf_sp_output {
        uint64_t address;
        size_t length;
        _Alignas(uint64_t) uint8_t bytes[RF_SP_OUTPUT_ROOM];
    } outputs[RF_SP_MAX_OUTPUTS];
};

static inline void *rf_sp_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* backend.c: NULL outside of any task. */
struct rf_vb_task *rf_sp_running_task(void);

/* launch.c */

/* Makes the memory that is shared with the processes, and their folder. */
void rf_sp_prepare_launch(void);
/* Starts a program, and returns its process's id. */
pid_t rf_sp_launch(const struct rf_sp_program *program);
bool rf_sp_writes_profiles(void);
/* Keeps the target on one core, on which its processes then run too. */
void rf_sp_choose_cpu(void);
void rf_sp_empty_folder(void);
void rf_sp_remove_folder(void);

/* turns.c: these need a real process. */

void rf_sp_watch_children(void);
/* Gives the turn to whoever waits at `turn`, if that is not NULL, and waits to get it back. Returns
 * false if the process has died, with its status as waitpid gives it. */
bool rf_sp_hand_over(struct rf_sp_shared *shared, _Atomic uint32_t *turn, pid_t pid, int *status);
void rf_sp_kill(pid_t pid);
/* Returns how many bytes were copied. */
size_t rf_sp_copy(pid_t pid, uint64_t address, void *bytes, size_t length, bool writing);

/* dialogue.c: all that passes between the target and a process. */

/* Gives a side's first thread its first request. */
void rf_sp_start(struct rf_sp_thread *thread);
/* Runs a thread until its next request. */
void rf_sp_resume(struct rf_sp_thread *thread, const struct rf_sp_reply *reply);
/* They fail with -EFAULT. */
int rf_sp_read(struct rf_sp_process *process, uint64_t address, void *bytes, size_t length);
int rf_sp_write(struct rf_sp_process *process, uint64_t address, const void *bytes, size_t length);
/* Makes sure that there is a real process, and returns its id. The recording ends here. */
pid_t rf_sp_make_real(struct rf_sp_process *process);
int64_t rf_sp_run_errand(struct rf_sp_process *process, enum rf_sp_errand errand,
                         uint64_t argument);
void rf_sp_stop(struct rf_sp_process *process);

/* Each of these serves some kinds of request, and returns false for any other. */

typedef bool rf_sp_server(struct rf_sp_thread *thread, const long *args, long *result);

rf_sp_server rf_sp_serve_files, rf_sp_serve_sockets, rf_sp_serve_waits, rf_sp_serve_threads,
    rf_sp_serve_signals, rf_sp_serve_device, rf_sp_serve_endings;

/* Makes a call of the C library layer as the thread's task, and gives its result or -errno. */
#define RF_SP_CALL(thread, call)                                                                   \
    (__extension__({                                                                               \
        rf_vb_leave(&(thread)->task);                                                              \
        long returned = (call);                                                                    \
        rf_vb_enter();                                                                             \
        returned < 0 ? -(long)errno : returned;                                                    \
    }))

/* requests.c */

/* Serves a thread's requests until it ends. */
__attribute__((noreturn)) void rf_sp_serve(struct rf_sp_thread *thread);
/* A process has a descriptor more, or one less. */
void rf_sp_note_fds(struct rf_sp_process *process);

/* threads.c */

struct rf_sp_thread *rf_sp_thread_create(struct rf_sp_process *process, struct rf_vb_task *task,
                                         unsigned index);

/* signals.c */

/* For one thread, or with NULL for any. */
void rf_sp_raise(struct rf_sp_process *process, struct rf_sp_thread *thread,
                 struct rf_sp_signal signal);
/* Takes a pending signal that the thread does not block. Its number is 0 if there is none. */
struct rf_sp_signal rf_sp_take_signal(struct rf_sp_thread *thread);
/* Ends the waits of the threads that have a signal to take. */
void rf_sp_interrupt_waits(struct rf_sp_process *process);

/* timers.c */

rf_sp_server rf_sp_serve_timers;
void rf_sp_timers_stop(struct rf_sp_process *process);
/* A signal has been taken, so the timer that it came from can run on. */
void rf_sp_timers_resume(struct rf_sp_process *process, int number);

/* stdio.c */

void rf_sp_open_stdio(struct rf_sp_process *process);
/* Says whether the standard input is readable. */
void rf_sp_update_input(struct rf_sp_process *process);
/* Passes on what a process has written. */
void rf_sp_print_lines(const char *text, size_t length);
/* Prints what the processes have written in this run, with that of `last` last if it is not NULL.
 */
void rf_sp_print_outputs(const struct rf_sp_program *last);

/* endings.c */

/* Once the clients have gone, the server's input ends, and then it gets SIGTERM. */
void rf_sp_plan_servers_end(struct rf_vb_world *world);
/* Ends the target after a report that is not its own, as a finding does. */
__attribute__((noreturn)) void rf_sp_fail(void);
/* The running task has met a finding, after which the run is to go on. */
void rf_sp_fail_after_run(void);
void rf_sp_fail_if_due(void);
/* The first that has ended with a status other than 0, in the latest run that had one. */
extern const struct rf_sp_program *rf_sp_failed_program;
/* The process in which a finding that is reported outside of any task lies. */
void rf_sp_suspect(struct rf_sp_process *process);

/* single_faults.c: for a side of the run without faults, as it ends. */
void rf_sp_learn_calls(const struct rf_vb_side *side);

/* baseline.c: what the run without faults leaves behind, against which the others are judged. */

/* Whether this run is the one, and whether it is an input's own. */
extern struct rf_sp_run_kind {
    bool sets_baseline;
    bool is_plain_input;
} rf_sp_run_kind;

void rf_sp_check_leftovers(struct rf_sp_process *process);
bool rf_sp_has_more_than_usual(const struct rf_sp_process *process);
/* Whether the run without faults had to tell the server to end. */
bool rf_sp_usually_told_to_end(const struct rf_sp_process *process);
/* Whether undefined behaviour at this place is more than the run without faults has. */
bool rf_sp_is_new_behaviour(struct rf_sp_process *process, const char *place, size_t length);

#endif
