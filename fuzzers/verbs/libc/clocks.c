/* Clocks and sleeps, in virtual time. All clocks show the same. */
#include "verbs/libc/real.h"

#include <sched.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    MAX_READS = 64, /* in a row; more make a loop that waits for the time to pass */
};

uint64_t rf_vb_span(const struct timespec *time)
{
    if (!time || (uint64_t)time->tv_sec > 2 * RF_VB_START_TIME / RF_SECOND)
        return ROCE_NEVER;
    return time->tv_sec * RF_SECOND + time->tv_nsec;
}

uint64_t rf_vb_until(const struct rf_vb_task *task, const struct timespec *time)
{
    uint64_t end = rf_vb_span(time);
    uint64_t now = RF_VB_START_TIME + rf_vb_clock(task);

    return end == ROCE_NEVER ? end : end > now ? end - now : 0;
}

static struct timespec read_clock(struct rf_vb_task *task)
{
    task->side->clock_skew += RF_VB_CLOCK_READ_TAKES;
    rf_vb_spin(task, "clock_gettime", MAX_READS);

    uint64_t now = RF_VB_START_TIME + rf_vb_clock(task);

    return (struct timespec){(time_t)(now / RF_SECOND), (long)(now % RF_SECOND)};
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(clock_gettime)(clock, now);
    *now = read_clock(task);
    return 0;
}

int gettimeofday(struct timeval *now, void *zone)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(gettimeofday)(now, zone);

    struct timespec exact = read_clock(task);

    TIMESPEC_TO_TIMEVAL(now, &exact);
    return 0;
}

time_t time(time_t *copy)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(time)(copy);

    time_t now = read_clock(task).tv_sec;

    if (copy)
        *copy = now;
    return now;
}

int timespec_get(struct timespec *now, int base)
{
    return base == TIME_UTC && clock_gettime(CLOCK_REALTIME, now) == 0 ? base : 0;
}

clock_t clock(void)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(clock)();

    struct timespec now = read_clock(task);

    return (clock_t)((rf_vb_span(&now) - RF_VB_START_TIME) / (RF_SECOND / CLOCKS_PER_SEC));
}

static int sleep_for(struct rf_vb_task *task, const char *call, uint64_t span)
{
    rf_vb_wait(task, (struct rf_vb_wait){.call = call}, span);
    return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(clock_nanosleep)(clock, flags, time, left);
    return sleep_for(task, "clock_nanosleep",
                     flags & TIMER_ABSTIME ? rf_vb_until(task, time) : rf_vb_span(time));
}

int nanosleep(const struct timespec *time, struct timespec *left)
{
    RF_VB_CALL(task);

    return task ? sleep_for(task, "nanosleep", rf_vb_span(time))
                : RF_VB_REAL(nanosleep)(time, left);
}

int usleep(useconds_t time)
{
    RF_VB_CALL(task);

    return task ? sleep_for(task, "usleep", time * RF_MICROSECOND) : RF_VB_REAL(usleep)(time);
}

unsigned sleep(unsigned time)
{
    RF_VB_CALL(task);

    return task ? (unsigned)sleep_for(task, "sleep", time * RF_SECOND) : RF_VB_REAL(sleep)(time);
}

int pause(void)
{
    RF_VB_CALL(task);

    return task ? sleep_for(task, "pause", ROCE_NEVER) : RF_VB_REAL(pause)();
}

int sched_yield(void)
{
    RF_VB_CALL(task);

    return task ? sleep_for(task, "sched_yield", 0) : RF_VB_REAL(sched_yield)();
}
