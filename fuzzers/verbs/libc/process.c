/* A side as a process: its number and its signals. */
#include "verbs/libc/real.h"

#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

pid_t getpid(void)
{
    const struct rf_vb_task *task = rf_vb_caller;

    return task ? (pid_t)rf_sim_owner(rf_vb_run(task), task->side->node) : RF_VB_REAL(getpid)();
}

/* Signals. A side's handlers are never called, and must not replace the fuzzer's. */

int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(sigaction)(number, action, old);
    if (old)
        *old = (struct sigaction){.sa_handler = SIG_DFL};
    return 0;
}

/* For a task, the old handler is SIG_DFL and the old mask is empty: both are 0. */
#define WITHOUT_EFFECT(name)                                                                       \
    RF_VB_DEFINE_UNTYPED(name)                                                                     \
    {                                                                                              \
        return rf_vb_caller ? 0 : RF_VB_REAL_UNTYPED(name)(a, b, c, d, e, f);                      \
    }

WITHOUT_EFFECT(signal)
WITHOUT_EFFECT(bsd_signal)
WITHOUT_EFFECT(ssignal)
WITHOUT_EFFECT(sysv_signal)
WITHOUT_EFFECT(__sysv_signal) /* signal, in a build for strict ISO C or POSIX */
WITHOUT_EFFECT(sigignore)
WITHOUT_EFFECT(siginterrupt)
WITHOUT_EFFECT(sigblock)
WITHOUT_EFFECT(sigsetmask)
WITHOUT_EFFECT(sighold)
WITHOUT_EFFECT(sigrelse)
RF_VB_REPLACEABLE WITHOUT_EFFECT(sigset);

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    return RF_VB_REAL(pthread_sigmask)(how, rf_vb_caller ? NULL : set, old);
}

int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    return RF_VB_REAL(sigprocmask)(how, rf_vb_caller ? NULL : set, old);
}

static struct sigaction fuzzers_actions[NSIG];

/* The handler reads the clock and may write files, in the middle of a task. */
static void call_fuzzer(int number, siginfo_t *info, void *context)
{
    RF_VB_CALL(task);

    fuzzers_actions[number].sa_sigaction(number, info, context);
}

void rf_vb_guard_signals(void)
{
    static const int numbers[] = {SIGALRM, SIGINT, SIGTERM, SIGABRT, SIGILL, SIGUSR1, SIGUSR2};
    static bool guarded;

    for (size_t i = 0; !guarded && i < sizeof(numbers) / sizeof(*numbers); i++) {
        struct sigaction action;

        sigaction(numbers[i], NULL, &action);
        if (!(action.sa_flags & SA_SIGINFO))
            continue;
        fuzzers_actions[numbers[i]] = action;
        action.sa_sigaction = call_fuzzer;
        sigaction(numbers[i], &action, NULL);
    }
    guarded = true;
}

void __asan_on_error(void)
{
    rf_vb_caller = NULL;
}
