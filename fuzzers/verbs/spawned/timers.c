/* The timers that send a signal: alarm's, setitimer's and timer_create's. */
#include "verbs/libc/real.h"
#include "verbs/spawned/spawned.h"

#include <sys/syscall.h>

enum {
    ALARM = -1, /* the id of the one timer that alarm and setitimer share */
};

/* One with an interval stands still until its signal is taken. */
struct rf_sp_timer {
    struct rf_sp_timer *next;
    struct rf_sp_process *process;
    long id;
    long thread; /* its index, or -1 for any */
    struct rf_sp_signal signal;
    struct rf_timer wake;
    uint64_t expiry; /* in the run's time; or 0 */
    uint64_t interval;
};

static void expire(struct rf_run *run, struct rf_timer *wake)
{
    struct rf_sp_timer *timer = ROCE_CONTAINER_OF(wake, struct rf_sp_timer, wake);
    struct rf_sp_process *process = timer->process;

    (void)run;
    rf_vb_note_clock(process->side);
    if (timer->signal.number)
        rf_sp_raise(process, timer->thread < 0 ? NULL : process->threads[timer->thread],
                    timer->signal);
}

static uint64_t time_left(const struct rf_sp_timer *timer)
{
    uint64_t now = rf_now(timer->process->side->world->run);

    if (timer->expiry > now)
        return timer->expiry - now;
    return timer->expiry && timer->interval
               ? timer->interval - (now - timer->expiry) % timer->interval
               : 0;
}

static void arm(struct rf_sp_timer *timer, uint64_t span)
{
    struct rf_run *run = timer->process->side->world->run;

    timer->expiry = span && span != ROCE_NEVER ? rf_now(run) + span : 0;
    rf_timer_stop(run, &timer->wake);
    if (timer->expiry)
        rf_timer_start(run, &timer->wake, span);
}

void rf_sp_timers_resume(struct rf_sp_process *process, int number)
{
    for (struct rf_sp_timer *timer = process->timers; timer; timer = timer->next) {
        if (timer->signal.number == number && !timer->wake.running)
            arm(timer, time_left(timer));
    }
}

void rf_sp_timers_stop(struct rf_sp_process *process)
{
    for (struct rf_sp_timer *timer = process->timers; timer; timer = timer->next)
        arm(timer, 0);
}

static struct rf_sp_timer *add(struct rf_sp_process *process, long id, long thread,
                               struct rf_sp_signal signal)
{
    struct rf_sp_timer *timer = rf_scratch(process->side->world->run, sizeof(*timer));

    *timer =
        (struct rf_sp_timer){process->timers, process, id, thread, signal, .wake.fire = expire};
    return process->timers = timer;
}

static struct rf_sp_timer *find(struct rf_sp_process *process, long id)
{
    struct rf_sp_timer *timer = process->timers;

    while (timer && timer->id != id)
        timer = timer->next;
    return timer || id != ALARM
               ? timer
               : add(process, ALARM, -1, (struct rf_sp_signal){SIGALRM, SI_KERNEL, 0});
}

static struct timespec as_time(uint64_t span)
{
    return (struct timespec){(time_t)(span / RF_SECOND), (long)(span % RF_SECOND)};
}

/* It has timer_settime's arguments, but the new setting is optional. */
static long set(struct rf_sp_thread *thread, const long *args)
{
    struct rf_sp_timer *timer = find(thread->process, (int)args[0]);
    struct itimerspec setting;

    if (!timer)
        return -EINVAL;

    struct itimerspec old = {as_time(timer->interval), as_time(time_left(timer))};

    if (args[2]) {
        if (rf_sp_read(thread->process, args[2], &setting, sizeof(setting)))
            return -EFAULT;

        uint64_t span = rf_vb_span(&setting.it_value);

        if (span && (args[1] & TIMER_ABSTIME))
            span = rf_vb_until(thread->task, &setting.it_value) ?: 1;
        timer->interval = rf_vb_span(&setting.it_interval) % ROCE_NEVER;
        arm(timer, span);
    }
    return args[3] ? rf_sp_write(thread->process, args[3], &old, sizeof(old)) : 0;
}

bool rf_sp_serve_timers(struct rf_sp_thread *thread, const long *args, long *result)
{
    struct rf_sp_process *process = thread->process;

    switch (thread->request.kind) {
    case SYS_timer_create: /* signal, thread, value */
        for (const struct rf_sp_timer *timer = process->timers; timer; timer = timer->next)
            *result += timer->id != ALARM;
        add(process, *result, args[1] % RF_VB_MAX_TASKS,
            (struct rf_sp_signal){(int)args[0], SI_TIMER, args[2]});
        return true;
    case SYS_timer_settime:
        *result = set(thread, args);
        return true;
    default:
        return false;
    }
}
