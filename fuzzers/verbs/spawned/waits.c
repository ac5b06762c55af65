/* A process's sleeps, its waits for descriptors, and its loops that wait without either.
 *
 * The process gives each timeout in nanoseconds from now, or as -1 for none. */
#include "verbs/files.h"
#include "verbs/spawned/spawned.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

enum {
    MAX_EVENTS = 128,
    /* Start-up code sleeps, and times itself, many times in a row without waiting for anything. For
     * so many rounds, these do not take longer and longer. */
    PATIENT_SLEEPS = 256,
    PATIENT_CLOCK_ROUNDS = 2048,
    LONGEST_CLOCK_ROUND = 10, /* a power of two, in microseconds */
};

static struct timespec *as_time(long span, struct timespec *time)
{
    *time = (struct timespec){span / (long)RF_SECOND, span % (long)RF_SECOND};
    return span < 0 ? NULL : time;
}

static void be_patient(struct rf_sp_thread *thread, unsigned rounds, unsigned longest)
{
    struct rf_vb_task *task = thread->task;

    if (thread->patient_since != task->side->activity)
        thread->patient_rounds = 0;
    thread->patient_since = task->side->activity;
    if (thread->patient_rounds < rounds && task->idle_rounds > longest)
        task->idle_rounds = longest;
    thread->patient_rounds += thread->patient_rounds < PATIENT_CLOCK_ROUNDS;
}

__attribute__((no_sanitize("address"))) static long serve_poll(struct rf_sp_thread *thread,
                                                               const long *args)
{
    struct pollfd fds[FD_SETSIZE];
    size_t size = args[1] * sizeof(*fds);
    struct timespec time;

    if ((size_t)args[1] > FD_SETSIZE || rf_sp_read(thread->process, args[0], fds, size))
        return (size_t)args[1] > FD_SETSIZE ? -EINVAL : -EFAULT;

    long count =
        args[2] % (long)RF_MILLISECOND || args[2] > INT_MAX * (long)RF_MILLISECOND
            ? RF_SP_CALL(thread, ppoll(fds, args[1], as_time(args[2], &time), NULL))
            : RF_SP_CALL(thread, poll(fds, args[1], (int)(args[2] / (long)RF_MILLISECOND)));

    return rf_sp_write(thread->process, args[0], fds, size) ? -EFAULT : count;
}

static long serve_epoll_wait(struct rf_sp_thread *thread, const long *args)
{
    struct epoll_event events[MAX_EVENTS];
    int room = (int)args[2] < MAX_EVENTS ? (int)args[2] : MAX_EVENTS;
    long milliseconds =
        args[3] < 0 ? -1 : (args[3] + (long)RF_MILLISECOND - 1) / (long)RF_MILLISECOND;
    long count = RF_SP_CALL(thread, epoll_wait((int)args[0], events, room,
                                               milliseconds > INT_MAX ? -1 : (int)milliseconds));

    return count > 0 && rf_sp_write(thread->process, args[1], events, count * sizeof(*events))
               ? -EFAULT
               : count;
}

static long serve_epoll_ctl(struct rf_sp_thread *thread, const long *args)
{
    struct epoll_event event = {0};

    if (args[1] != EPOLL_CTL_DEL && rf_sp_read(thread->process, args[3], &event, sizeof(event)))
        return -EFAULT;
    return RF_SP_CALL(thread, epoll_ctl((int)args[0], (int)args[1], (int)args[2], &event));
}

static long serve_timerfd(struct rf_sp_thread *thread, int fd, int flags, long wanted, long old)
{
    struct itimerspec settings[2];

    if (wanted && rf_sp_read(thread->process, wanted, &settings[0], sizeof(*settings)))
        return -EFAULT;

    long error = RF_SP_CALL(thread, wanted ? timerfd_settime(fd, flags, &settings[0], &settings[1])
                                           : timerfd_gettime(fd, &settings[1]));

    return error || !old ? error
                         : rf_sp_write(thread->process, old, &settings[1], sizeof(*settings));
}

bool rf_sp_serve_waits(struct rf_sp_thread *thread, const long *args, long *result)
{
    struct rf_vb_task *task = thread->task;

    switch (thread->request.kind) {
    case SYS_ppoll:
        *result = serve_poll(thread, args);
        return true;
    case SYS_epoll_pwait:
        *result = serve_epoll_wait(thread, args);
        return true;
    case SYS_epoll_ctl:
        *result = serve_epoll_ctl(thread, args);
        return true;
    case SYS_epoll_create1:
        *result = RF_SP_CALL(thread, epoll_create1(0));
        return true;
    case SYS_timerfd_create:
        *result = RF_SP_CALL(thread, timerfd_create((int)args[0], (int)args[1]));
        return true;
    case SYS_timerfd_settime:
        *result = serve_timerfd(thread, (int)args[0], (int)args[1], args[2], args[3]);
        return true;
    case SYS_timerfd_gettime:
        *result = serve_timerfd(thread, (int)args[0], 0, 0, args[1]);
        return true;
    case SYS_nanosleep:
        be_patient(thread, PATIENT_SLEEPS, 0);
        rf_vb_wait(task, (struct rf_vb_wait){.call = args[0] < 0 ? "pause" : "nanosleep"}, args[0]);
        return true;
    case SYS_sched_yield:
        rf_vb_wait(task, (struct rf_vb_wait){.call = "sched_yield"}, 0);
        return true;
    case RF_SP_CLOCK:
        be_patient(thread, PATIENT_CLOCK_ROUNDS, LONGEST_CLOCK_ROUND);
        rf_vb_spin(task, "clock_gettime", 0);
        return true;
    case RF_SP_SPIN:
        /* To see that it still spins takes the process thousands of times as long as a round. */
        task->extra_rounds /= 2;
        rf_vb_spin(task, "a loop that only reads memory", 0);
        return true;
    default:
        return false;
    }
}
