/* The program's signals. The kernel knows nothing of its handlers and masks: a handler is called as
 * a call returns, or for a fault. All real signals but ours are blocked. */
#include "verbs/spawned/preload/preload.h"

#include <sys/mman.h>

enum {
    FAULT_STACK_BYTES = 256 << 10,
};

/* As the kernel takes it. */
struct action {
    void (*handler)(int number, siginfo_t *info, void *context);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* A sanitizer has its own function of the usual name. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
static struct action actions[NSIG];

static bool is_handled(int number)
{
    return (uintptr_t)actions[number].handler > (uintptr_t)SIG_IGN;
}

/* Nobody could wake a process that has stopped itself. */
static void note_disposition(int number)
{
    bool harmless = number == SIGCHLD || number == SIGURG || number == SIGWINCH ||
                    (number >= SIGCONT && number <= SIGTTOU);

    rf_pl.ignored_signals &= ~rf_sp_signal_bit(number);
    if (!is_handled(number) && (actions[number].handler || harmless))
        rf_pl.ignored_signals |= rf_sp_signal_bit(number);
}

void rf_pl_end(int signal, long status)
{
    struct rf_sp_request request = {
        signal ? RF_SP_KILLED : SYS_exit_group,
        .args = {signal ? signal : status, 0, (long)rf_pl_heap_bytes()}};
    bool has_crashed = rf_pl_self.fault;

    /* However the program's handler ends it, the fault is the cause. */
    if (has_crashed)
        request = (struct rf_sp_request){RF_SP_KILLED, .args = {rf_pl_self.fault}};
    rf_pl_self.blocked_signals = UINT64_MAX;
    for (;;)
        rf_pl_send(&request, has_crashed ? &rf_pl_self.fault_stack : NULL);
}

__attribute__((no_sanitize("undefined"))) static void call_handler(int number, siginfo_t *info,
                                                                   void *context)
{
    const struct action action = actions[number];
    const struct rf_pl_self before = rf_pl_self;

    if (action.flags & SA_RESETHAND) {
        actions[number].handler = NULL;
        note_disposition(number);
    }
    rf_pl_self.blocked_signals |=
        action.mask | (action.flags & SA_NODEFER ? 0 : rf_sp_signal_bit(number));
    /* It may never return. */
    rf_pl_self.depth = 0;
    rf_pl_self.context = NULL;
    action.handler(number, info, context);
    rf_pl_self.depth = before.depth;
    rf_pl_self.context = before.context;
    rf_pl_self.blocked_signals = before.blocked_signals;
}

static void note_fault(int number)
{
    if (!rf_pl_self.fault)
        rf_pl_take_stack(&rf_pl_self.fault_stack);
    rf_pl_self.fault = rf_pl_self.fault ? rf_pl_self.fault : number;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void rf_pl_deliver(struct rf_sp_signal signal)
{
    static ucontext_t no_context;
    siginfo_t info = {.si_signo = signal.number, .si_code = signal.code};
    bool may_restart = !is_handled(signal.number) || (actions[signal.number].flags & SA_RESTART);

    info.si_pid = signal.code == SI_TIMER ? 0 : rf_pl.shared->settings.pid;
    info.si_value.sival_ptr = RF_PL_AS(void, signal.value);
    if (signal.number == SIGABRT)
        note_fault(SIGABRT);
    if (is_handled(signal.number))
        call_handler(signal.number, &info, rf_pl_self.context ? rf_pl_self.context : &no_context);
    else if (!(rf_pl.ignored_signals & rf_sp_signal_bit(signal.number)))
        rf_pl_end(signal.number, 0);
    if (signal.number == SIGABRT)
        rf_pl_self.fault = 0;
    if (rf_pl.latest.has_pending)
        RF_PL_ASK(RF_SP_SIGNAL);
    rf_pl_self.may_restart = may_restart;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    ucontext_t *outer = rf_pl_self.context;
    bool is_nested = rf_pl_self.blocked_signals & rf_sp_signal_bit(number);

    rf_pl_self.context = context;
    if (!(number == SIGSEGV && info->si_code == SI_KERNEL && rf_pl_emulate_rdtsc(context)) &&
        !(number == SIGTRAP && rf_pl_on_step(context))) {
        note_fault(number);
        if (!is_handled(number) || is_nested)
            rf_pl_end(number, 0);
        call_handler(number, info, context);
        rf_pl_self.fault = 0;
    }
    rf_pl_self.context = outer;
}

static uint64_t install(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    __sigaction(number,
                &(struct sigaction){.sa_sigaction = handler,
                                    .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | flags},
                NULL);
    return rf_sp_signal_bit(number);
}

void rf_pl_take_over_signals(void)
{
    /* AddressSanitizer takes it for its own, and may unmap it. */
    long stack = RF_PL_KERNEL(SYS_mmap, 0, FAULT_STACK_BYTES, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t ours = install(SIGSYS, rf_pl_on_call, 0) | install(SIGPROF, rf_pl_on_tick, 0);

    for (size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++)
        ours |= install(faults[i], on_fault, faults[i] == SIGSEGV ? SA_ONSTACK : 0);
    for (int number = 1; number < NSIG; number++)
        note_disposition(number);
    RF_PL_KERNEL(SYS_sigaltstack, (&(stack_t){RF_PL_AS(void, stack), 0, FAULT_STACK_BYTES}), NULL);
    RF_PL_KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){~ours}, NULL, sizeof(ours));
}

long rf_pl_sigaction(long number, long *args)
{
    int signal = (int)args[0];

    (void)number;
    if (signal < 1 || signal >= NSIG || (args[1] && (signal == SIGKILL || signal == SIGSTOP)))
        return -EINVAL;

    struct action old = actions[signal];

    if (args[1])
        actions[signal] = *RF_PL_AS(struct action, args[1]);
    if (args[2])
        *RF_PL_AS(struct action, args[2]) = old;
    note_disposition(signal);
    return 0;
}

uint64_t rf_pl_swap_mask(long mask)
{
    uint64_t old = rf_pl_self.blocked_signals;

    if (mask)
        rf_pl_self.blocked_signals = *RF_PL_AS(uint64_t, mask) & ~rf_sp_signal_bit(SIGKILL);
    return old;
}

long rf_pl_sigprocmask(long number, long *args)
{
    uint64_t old = rf_pl_swap_mask(args[1]);
    uint64_t *blocked = &rf_pl_self.blocked_signals;

    (void)number;
    if (args[1] && (int)args[0] != SIG_SETMASK)
        *blocked = (int)args[0] == SIG_BLOCK ? old | *blocked : old & ~*blocked;
    if (args[2])
        *RF_PL_AS(uint64_t, args[2]) = old;
    /* So siglongjmp leaves a handler that has dealt with its fault. */
    if (rf_pl_self.fault && (int)args[0] == SIG_SETMASK &&
        (old & ~*blocked & rf_sp_signal_bit(rf_pl_self.fault)))
        rf_pl_self.fault = 0;
    if (rf_pl.latest.has_pending && (old & ~*blocked))
        RF_PL_ASK(RF_SP_SIGNAL);
    return 0;
}

long rf_pl_kill(long number, long *args)
{
    bool to_thread = number == SYS_tkill || number == SYS_tgkill;
    const long *rest = number == SYS_tgkill ? args + 1 : args;
    const siginfo_t *info = number == SYS_rt_sigqueueinfo ? RF_PL_AS(siginfo_t, args[2]) : NULL;
    long thread = rf_pl_thread_index(rest[0]);
    int signal = (int)rest[1];

    if (signal < 0 || signal >= NSIG)
        return -EINVAL;
    if (to_thread ? thread < 0 : (int)rest[0] && (int)rest[0] != rf_pl.shared->settings.pid)
        return -ESRCH;
    return signal ? RF_PL_ASK(RF_SP_SIGNAL, signal, to_thread ? thread : -1,
                              info        ? info->si_code
                              : to_thread ? SI_TKILL
                                          : SI_USER,
                              info ? info->si_value.sival_ptr : NULL)
                  : 0;
}

static long take_signal(const long *args)
{
    struct rf_sp_signal signal = {0};
    siginfo_t *info = RF_PL_AS(siginfo_t, args[1]);
    long result = RF_PL_ASK(SYS_rt_sigtimedwait, *RF_PL_AS(long, args[0]), &signal,
                            rf_pl_timeout(RF_PL_AS(struct timespec, args[2]), false));

    if (result > 0 && info) {
        *info = (siginfo_t){.si_signo = signal.number, .si_code = signal.code};
        info->si_value.sival_ptr = RF_PL_AS(void, signal.value);
    }
    return result;
}

long rf_pl_await_signal(long number, long *args)
{
    if (number == SYS_rt_sigtimedwait)
        return take_signal(args);
    if (number == SYS_rt_sigpending) {
        *RF_PL_AS(long, args[0]) = RF_PL_ASK(number);
        return 0;
    }

    uint64_t usual = rf_pl_swap_mask(number == SYS_pause ? 0 : args[0]);
    long result = RF_PL_ASK(SYS_nanosleep, -1);

    rf_pl_self.blocked_signals = usual;
    return result;
}
