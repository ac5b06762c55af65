/* The library that is loaded into each program, and makes it a side of the workload.
 *
 * A seccomp filter turns the program's system calls into SIGSYS, whoever makes them. Each is then
 * passed to the kernel, served here, sent to the target, or refused by its name. This code runs in
 * the middle of the C library's and a sanitizer's, so it calls neither where it can help it. */
#ifndef RF_SPAWNED_PRELOAD_H
#define RF_SPAWNED_PRELOAD_H

#include "verbs/spawned/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define RF_PL_EXPORT __attribute__((visibility("default")))

/* The definition of a function that ours hides. */
#define RF_PL_NEXT(name)                                                                           \
    (__extension__({                                                                               \
        static void *found;                                                                        \
        (__typeof__(&(name)))(found ? found : (found = dlsym(RTLD_NEXT, #name)));                  \
    }))

/* Arguments of system calls are numbers, of which many are addresses. */
#define RF_PL_AS(type, number) ((type *)(number)) /* NOLINT */

struct rf_pl_thread {
    bool exists;
    int *id_word; /* the C library's, by which it is joined */
    /* For the search for leaks. */
    const void *lowest_frame;
    const void *stack_top;
    void *fake_frames;
};

extern struct rf_pl_process {
    struct rf_sp_shared *shared;
    struct rf_sp_common *common;
    struct rf_sp_reply latest;
    uint64_t real_fds[RF_SP_FD_WORDS];
    uint64_t ignored_signals;
    uint32_t clock_reads;
    unsigned quiet_ticks; /* of CPU time, since the last request */
    bool passes_calls;    /* all calls go to the kernel: they are ours, or LeakSanitizer's */
    struct rf_pl_thread threads[RF_VB_MAX_TASKS];
    int *ending_thread; /* its id_word, until the kernel has cleared that */
} rf_pl;

extern __thread struct rf_pl_self {
    unsigned index;
    unsigned depth; /* in our code */
    uint64_t blocked_signals;
    ucontext_t *context;          /* of the call that is being served, or NULL */
    bool may_restart;             /* a call that a signal has just interrupted */
    const pthread_mutex_t *mutex; /* that it is locking */
    bool opens_device;
    bool owes_call; /* the next request stands for an RF_SP_SHIM_CALL too */
    int fault;      /* the signal for which the program's handler is running */
    struct rf_vb_stack fault_stack;
} rf_pl_self __attribute__((tls_model("initial-exec")));

/* A call's handler gives its result, or a negative errno. It may change the arguments. */
typedef long rf_pl_handler(long number, long *args);

/* start.c: ends the process if this is a negative errno, with which it cannot do that. */
void rf_pl_require(long result, const char *what);

/* filter.c */

void rf_pl_install_filter(void);
/* A call that passes the filter. */
long rf_pl_syscall(long number, long a, long b, long c, long d, long e, long f);
/* The new thread calls rf_pl_thread_begin with the top of its stack, and resumes the result. */
long rf_pl_clone(long flags, void *stack, long parents_word, long childs_word, long tls);

#define RF_PL_SIX(number, a, b, c, d, e, f, ...)                                                   \
    number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define RF_PL_KERNEL(...) rf_pl_syscall(RF_PL_SIX(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0))
#define RF_PL_ASK(...) rf_pl_ask(RF_PL_SIX(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0))

/* calls.c */

void rf_pl_on_call(int number, siginfo_t *info, void *context);
rf_pl_handler rf_pl_to_kernel, rf_pl_to_target, rf_pl_refuse;
/* Remembers the cores that the program may believe that it has. */
void rf_pl_note_cpus(void);

/* requests.c */

/* Sends a request, waits for the reply, and takes the signal that comes with it. */
long rf_pl_ask(long kind, long a, long b, long c, long d, long e, long f);
/* The same, with a stack of the caller's choice unless that is NULL. */
long rf_pl_send(struct rf_sp_request *request, const struct rf_vb_stack *stack);
/* Sends a request, and does not wait. */
void rf_pl_post(struct rf_sp_request *request);
long rf_pl_await_reply(void);
__attribute__((noreturn)) void rf_pl_unserved(const char *call);
/* Comes before all that a fork of the process could not do again. */
void rf_pl_end_snapshots(void);
void rf_pl_wait(_Atomic uint32_t *turn);
void rf_pl_wake_target(void);

/* snapshots.c */

/* Ties a new process to the target. */
void rf_pl_settle_in(void);
/* Returns the copy's id. It also returns, with 0, in each process that is forked from the copy. */
long rf_pl_take_snapshot(unsigned number);

/* descriptors.c */

bool rf_pl_is_served(long fd);
/* Gives what the kernel has opened the lowest descriptor from `least` on that is free. */
long rf_pl_adopt(long fd, long least);
rf_pl_handler rf_pl_close, rf_pl_close_range, rf_pl_dup, rf_pl_fcntl, rf_pl_ioctl, rf_pl_read,
    rf_pl_write, rf_pl_transfer_parts, rf_pl_mmap, rf_pl_munmap, rf_pl_make_real_fd;

/* paths.c and folder.c */

rf_pl_handler rf_pl_open, rf_pl_stat, rf_pl_use_path;

enum rf_pl_intent {
    RF_PL_LOOK,
    RF_PL_READ, /* or list */
    RF_PL_ENTER,
    RF_PL_WRITE,
    RF_PL_REPLACE,
    RF_PL_REMOVE,
};

/* The path that the kernel is to get for this one; it may lie in the buffer of PATH_MAX bytes. */
const char *rf_pl_real_path(long at, const char *path, enum rf_pl_intent intent, char *buffer);

/* waits.c */

/* In nanoseconds from now; -1 for NULL. */
long rf_pl_timeout(const struct timespec *time, bool is_absolute);
rf_pl_handler rf_pl_poll, rf_pl_select, rf_pl_epoll_wait, rf_pl_epoll_ctl, rf_pl_sleep;
/* The kernel would have kept what an epoll set has for this descriptor. */
void rf_pl_forget_epoll_data(long fd);

/* clocks.c */

void rf_pl_take_over_clocks(const void *vdso);
uint64_t rf_pl_read_clock(void);
/* Carries out the instruction that has faulted, if it reads the cycle counter. */
bool rf_pl_emulate_rdtsc(ucontext_t *context);
rf_pl_handler rf_pl_clock, rf_pl_timer;

/* threads.c */

void rf_pl_adopt_main_thread(const void *stack_top);
ucontext_t *rf_pl_thread_begin(void *stack);
/* The index of the thread with this id, or -1. */
long rf_pl_thread_index(long id);
rf_pl_handler rf_pl_start_thread, rf_pl_end_thread, rf_pl_futex;

/* signals.c */

void rf_pl_take_over_signals(void);
void rf_pl_deliver(struct rf_sp_signal signal);
/* Ends the process by a signal, or with a status if that is 0. */
__attribute__((noreturn)) void rf_pl_end(int signal, long status);
/* Blocks the signals of a call's optional mask in place of the usual ones, and returns those. */
uint64_t rf_pl_swap_mask(long mask);
rf_pl_handler rf_pl_sigaction, rf_pl_sigprocmask, rf_pl_kill, rf_pl_await_signal;

/* loops.c */

void rf_pl_on_tick(int number, siginfo_t *info, void *context);
/* Returns false for a trap that is not ours. */
bool rf_pl_on_step(ucontext_t *context);

/* stacks.c */

void rf_pl_take_stack(struct rf_vb_stack *stack);
/* From return addresses, of which the innermost comes first. */
void rf_pl_make_stack(struct rf_vb_stack *stack, const uintptr_t *addresses, size_t count);
/* NULL if the address lies in none. */
const struct rf_sp_module *rf_pl_module_at(const void *address);
/* Whether code is the C library's, a sanitizer's shared library's, or ours. */
bool rf_pl_is_systems(uintptr_t address);

/* sanitizers.c */

void rf_pl_meet_sanitizer(void);
uint64_t rf_pl_heap_bytes(void);
/* Notes where the calling thread's locals are, before it waits. */
void rf_pl_note_frames(void);
/* Collects what LeakSanitizer writes. */
long rf_pl_collect_report(const char *text, size_t length);
long rf_pl_find_free(uintptr_t address);
long rf_pl_find_leaks(size_t ring_bytes);

/* coverage.c */

long rf_pl_write_profiles(void);

/* text.c also has the few functions of <string.h> that are used here. */

/* Appends to a text in a buffer of PATH_MAX bytes, as far as there is room, and returns it. */
char *rf_pl_append(char *buffer, const char *text);
char *rf_pl_append_number(char *buffer, unsigned long number);

static inline uint64_t rf_pl_hash(const char *text)
{
    uint64_t hash = 0;

    while (*text)
        hash = (hash + (uint8_t)*text++) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

#endif
