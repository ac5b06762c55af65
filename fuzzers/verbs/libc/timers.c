/* timerfd, in virtual time. */
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <string.h>
#include <sys/timerfd.h>

/* It is readable from its first expiry until it is read, and only then are the others counted. */
struct timer {
    struct rf_vb_file file;
    struct rf_timer wake;
    uint64_t expiry; /* in the run's time; or ROCE_NEVER */
    uint64_t interval;
};

static void expire(struct rf_run *run, struct rf_timer *wake)
{
    struct rf_vb_file *file = &ROCE_CONTAINER_OF(wake, struct timer, wake)->file;

    (void)run;
    rf_vb_note_clock(file->side);
    rf_vb_file_set(file, POLLIN);
}

static void arm(struct timer *timer, uint64_t expiry)
{
    struct rf_run *run = timer->file.side->world->run;

    timer->expiry = expiry;
    timer->file.events = 0;
    if (expiry == ROCE_NEVER)
        rf_timer_stop(run, &timer->wake);
    else
        rf_timer_start(run, &timer->wake, expiry - rf_now(run));
}

static ssize_t read_timer(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    struct timer *timer = (struct timer *)file;
    uint64_t now = rf_now(file->side->world->run);
    uint64_t count = 1;

    if (peek || length < sizeof(count))
        return -EINVAL;
    if (timer->expiry > now)
        return -EAGAIN;
    if (timer->interval)
        count += (now - timer->expiry) / timer->interval;
    arm(timer, timer->interval ? timer->expiry + count * timer->interval : ROCE_NEVER);
    memcpy(bytes, &count, sizeof(count));
    return sizeof(count);
}

static void close_timer(struct rf_vb_file *file)
{
    arm((struct timer *)file, ROCE_NEVER);
}

static const struct rf_vb_file_type timer_type = {.read = read_timer, .close = close_timer};

int timerfd_create(int clock, int flags)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(timerfd_create)(clock, flags);

    struct timer *timer = rf_vb_file_create(task->side, &timer_type, sizeof(*timer), "timerfd");

    timer->file.nonblocking = flags & TFD_NONBLOCK;
    timer->wake.fire = expire;
    timer->expiry = ROCE_NEVER;
    return rf_vb_result(rf_vb_file_install(&timer->file));
}

static struct timespec as_time(uint64_t span)
{
    return (struct timespec){(time_t)(span / RF_SECOND), (long)(span % RF_SECOND)};
}

static int describe(const struct rf_vb_task *task, int fd, struct itimerspec *setting)
{
    const struct timer *timer = (const struct timer *)rf_vb_file(task->side, fd);
    uint64_t now = rf_now(rf_vb_run(task));
    uint64_t left = 0;

    if (!timer || timer->file.type != &timer_type)
        return timer ? -EINVAL : -EBADF;
    if (timer->expiry > now && timer->expiry != ROCE_NEVER)
        left = timer->expiry - now;
    else if (timer->expiry <= now && timer->interval)
        left = timer->interval - (now - timer->expiry) % timer->interval;
    *setting = (struct itimerspec){as_time(timer->interval), as_time(left)};
    return 0;
}

int timerfd_gettime(int fd, struct itimerspec *setting)
{
    RF_VB_CALL(task);

    return rf_vb_serves(task, fd) ? rf_vb_result(describe(task, fd, setting))
                                  : RF_VB_REAL(timerfd_gettime)(fd, setting);
}

int timerfd_settime(int fd, int flags, const struct itimerspec *setting, struct itimerspec *old)
{
    RF_VB_CALL(task);

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(timerfd_settime)(fd, flags, setting, old);

    struct itimerspec wanted = *setting;
    int error = describe(task, fd, old ? old : &(struct itimerspec){0});

    if (error)
        return rf_vb_result(error);

    struct timer *timer = (struct timer *)rf_vb_file(task->side, fd);
    uint64_t value = rf_vb_span(&wanted.it_value);
    uint64_t interval = rf_vb_span(&wanted.it_interval);
    uint64_t left = flags & TFD_TIMER_ABSTIME ? rf_vb_until(task, &wanted.it_value) : value;

    timer->interval = interval == ROCE_NEVER ? 0 : interval;
    arm(timer, !value || left == ROCE_NEVER ? ROCE_NEVER : rf_now(rf_vb_run(task)) + left);
    return 0;
}
