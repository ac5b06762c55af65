/* A side that is not judged may crash. A real process would end alone, but this one shares the
 * target's. So its signals are caught, and it counts as killed. A sanitizer's report cannot be
 * survived, and is marked as no finding. */
#include "verbs/fiber.h"
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <signal.h>

/* The `rocefuzz` command knows this line. */
#define MARK "rocefuzz: no finding: "
#define LOOP_SECONDS 0.1

static struct sigaction others[NSIG];
static _Thread_local struct rf_vb_world *watched;
static double lied_at;         /* by processor_seconds */
static bool has_passed_signal; /* that ends the target */

static void end_side(void *task)
{
    rf_vb_kill_unjudged(((struct rf_vb_task *)task)->side);
}

static double processor_seconds(void)
{
    struct timespec now;

    RF_VB_UNCHECKED(clock_gettime)(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / RF_SECOND;
}

/* libFuzzer's alarm may come at any moment of a run, and ends the target once its timeout is over.
 * That is at least a second, of which a busy machine may have given us only a part. */
static bool loops_for_ever(void)
{
    return processor_seconds() - lied_at > LOOP_SECONDS;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    struct rf_vb_task *task = rf_vb_caller;

    if (task && rf_vb_is_unjudged(task->side) && (number != SIGALRM || loops_for_ever())) {
        rf_vb_enter();
        RF_VB_UNCHECKED(sigprocmask)(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        rf_vb_fiber_start_over(task->fiber, end_side);
    }
    has_passed_signal |= number != SIGALRM;
    __attribute__((musttail)) return others[number].sa_sigaction(number, info, context);
}

static void catch_signals(void)
{
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGALRM};

    for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++) {
        struct sigaction action;

        sigaction(numbers[i], NULL, &action);
        if (!(action.sa_flags & SA_SIGINFO) || action.sa_sigaction == on_signal)
            continue;
        others[numbers[i]] = action;
        action.sa_sigaction = on_signal;
        sigaction(numbers[i], &action, NULL);
    }
}

void rf_vb_backend_note_lie(struct rf_vb_world *world)
{
    static bool catches;

    if (!catches)
        catch_signals();
    catches = true;
    watched = world;
    lied_at = processor_seconds();
}

void rf_vb_crashes_end(void)
{
    watched = NULL;
}

/* A check of ours ends in a signal, and may well be about another side than the one that runs. */
void rf_after_fatal_report(void)
{
    const struct rf_vb_task *task = watched ? watched->running : NULL;

    if (task && rf_vb_is_unjudged(task->side) && !has_passed_signal)
        fprintf(stderr, MARK "the %s fails after the %s's changed message, and is not judged\n",
                task->side->name, watched->lies.liar->name);
}

/* Its message would be taken for a part of a later report. */
void __real___assert_fail(const char *text, const char *file, unsigned line, const char *function);
void __wrap___assert_fail(const char *text, const char *file, unsigned line, const char *function);

void __wrap___assert_fail(const char *text, const char *file, unsigned line, const char *function)
{
    if (rf_vb_caller && rf_vb_is_unjudged(rf_vb_caller->side))
        end_side(rf_vb_enter());
    __attribute__((musttail)) return __real___assert_fail(text, file, line, function);
}
