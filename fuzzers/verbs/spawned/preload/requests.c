/* Asking the target, and waiting for a turn. */
#include "verbs/spawned/preload/preload.h"

#include <linux/futex.h>

enum {
    SYSCALL_BYTES = 2, /* of the instruction */
};

void rf_pl_wait(_Atomic uint32_t *turn)
{
    while (!atomic_exchange(turn, 0))
        RF_PL_KERNEL(SYS_futex, turn, FUTEX_WAIT, 0, NULL);
}

void rf_pl_wake_target(void)
{
    atomic_fetch_or(&rf_pl.shared->targets_turn, 1);
    RF_PL_KERNEL(SYS_futex, &rf_pl.shared->targets_turn, FUTEX_WAKE, 1);
}

/* Its stack may be used again as soon as it counts as joined. */
static void await_ending_thread(void)
{
    for (int id; rf_pl.ending_thread && (id = *(volatile int *)rf_pl.ending_thread);)
        RF_PL_KERNEL(SYS_futex, rf_pl.ending_thread, FUTEX_WAIT, id, NULL);
    rf_pl.ending_thread = NULL;
}

static void run_errand(struct rf_sp_shared *shared)
{
    uint64_t argument = shared->errand_argument;
    long result;

    if (shared->errand == RF_SP_TAKE_SNAPSHOT) {
        result = rf_pl_take_snapshot(argument);
        if (!result)
            return;
    } else {
        rf_pl.passes_calls = true;
        result = shared->errand == RF_SP_FIND_FREE    ? rf_pl_find_free(argument)
                 : shared->errand == RF_SP_FIND_LEAKS ? rf_pl_find_leaks(argument)
                                                      : rf_pl_write_profiles();
        rf_pl.passes_calls = false;
    }
    shared->errand_result = result;
    rf_pl_wake_target();
}

long rf_pl_await_reply(void)
{
    struct rf_sp_shared *shared = rf_pl.shared;

    for (;;) {
        rf_pl_wait(&shared->threads_turn[rf_pl_self.index]);
        await_ending_thread();
        if (!shared->errand)
            break;
        run_errand(shared);
    }
    rf_pl.latest = shared->reply;
    rf_pl.clock_reads = 0;
    rf_pl.quiet_ticks = 0;
    return rf_pl.latest.result;
}

void rf_pl_post(struct rf_sp_request *request)
{
    request->after_call = rf_pl_self.owes_call;
    rf_pl_self.owes_call = false;
    request->clock_reads = rf_pl.clock_reads;
    request->blocked_signals = rf_pl_self.blocked_signals;
    request->ignored_signals = rf_pl.ignored_signals;
    memcpy(request->real_fds, rf_pl.real_fds, sizeof(rf_pl.real_fds));
    rf_pl.shared->request = *request;
    rf_pl_wake_target();
}

/* NOLINTNEXTLINE(misc-no-recursion): a signal's handler makes calls of its own */
long rf_pl_send(struct rf_sp_request *request, const struct rf_vb_stack *stack)
{
    __builtin_unwind_init(); /* the search for leaks finds the registers on the stack */
    rf_pl_self.depth++;
    if (stack)
        request->stack = *stack;
    else
        rf_pl_take_stack(&request->stack);
    rf_pl_note_frames();
    rf_pl_post(request);

    long result = rf_pl_await_reply();

    rf_pl_self.depth--;
    rf_pl_self.may_restart = true;
    if (!rf_pl.latest.signal.number)
        return result;

    /* As in Linux, a handler finds a call that it interrupts not yet made. From 2.41 on, glibc
     * cancels a thread only then. */
    ucontext_t *interrupted = result == -EINTR ? rf_pl_self.context : NULL;

    if (interrupted)
        interrupted->uc_mcontext.gregs[REG_RIP] -= SYSCALL_BYTES;
    rf_pl_deliver(rf_pl.latest.signal);
    if (interrupted)
        interrupted->uc_mcontext.gregs[REG_RIP] += SYSCALL_BYTES;
    return result;
}

long rf_pl_ask(long kind, long a, long b, long c, long d, long e, long f)
{
    return rf_pl_send(&(struct rf_sp_request){(uint32_t)kind, .args = {a, b, c, d, e, f}}, NULL);
}

void rf_pl_unserved(const char *call)
{
    /* A program's crash handler may try anything. */
    if (rf_pl_self.fault)
        rf_pl_end(rf_pl_self.fault, 0);
    for (;;)
        RF_PL_ASK(RF_SP_UNSERVED, call, strlen(call));
}

void rf_pl_end_snapshots(void)
{
    static bool has_ended;

    if (has_ended)
        return;
    has_ended = true;
    RF_PL_ASK(RF_SP_LAST_SNAPSHOT);
}
