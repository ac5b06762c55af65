/* Sleeps and waits for descriptors, each brought to the one form that the target serves. */
#include "verbs/spawned/preload/preload.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>

/* A pointer may be kept only here. */
static volatile uint64_t epoll_data[RF_VB_MAX_FILES];

long rf_pl_timeout(const struct timespec *time, bool is_absolute)
{
    if (!time || (uint64_t)time->tv_sec > 2 * RF_VB_START_TIME / RF_SECOND)
        return -1;

    long span = time->tv_sec * (long)RF_SECOND + time->tv_nsec -
                (is_absolute ? (long)rf_pl_read_clock() : 0);

    return span > 0 ? span : 0;
}

static long milliseconds(long timeout)
{
    return (int)timeout < 0 ? -1 : (int)timeout * (long)RF_MILLISECOND;
}

static long wait_with_mask(long mask, long kind, long a, long b, long c, long d)
{
    uint64_t usual = rf_pl_swap_mask(mask);
    long result = RF_PL_ASK(kind, a, b, c, d);

    rf_pl_self.blocked_signals = usual;
    return result;
}

long rf_pl_poll(long number, long *args)
{
    if (number == SYS_poll)
        return RF_PL_ASK(SYS_ppoll, args[0], args[1], milliseconds(args[2]));
    return wait_with_mask(args[3], SYS_ppoll, args[0], args[1],
                          rf_pl_timeout(RF_PL_AS(struct timespec, args[2]), false), 0);
}

static struct timespec time_left(long timeout, uint64_t start)
{
    long left = timeout - (long)(rf_pl_read_clock() - start);

    return left > 0 ? (struct timespec){left / (long)RF_SECOND, left % (long)RF_SECOND}
                    : (struct timespec){0};
}

static long select_fds(int limit, const long *sets, long timeout, long mask)
{
    static const short meanings[] = {POLLIN, POLLOUT, POLLPRI};
    struct pollfd fds[RF_VB_MAX_FILES];
    long count = 0;

    for (int fd = 0; fd < limit && fd < RF_VB_MAX_FILES; fd++) {
        fds[count] = (struct pollfd){.fd = fd};
        for (int i = 0; i < 3; i++)
            fds[count].events |=
                sets[i] && FD_ISSET(fd, RF_PL_AS(fd_set, sets[i])) ? meanings[i] : 0;
        count += fds[count].events != 0;
    }

    long result = wait_with_mask(mask, SYS_ppoll, (long)fds, count, timeout, 0);
    long ready = 0;

    for (const struct pollfd *asked = fds; result >= 0 && asked < fds + count; asked++) {
        if (asked->revents & POLLNVAL)
            return -EBADF;
        for (int i = 0; i < 3; i++) {
            if (asked->revents & meanings[i])
                ready++;
            else if (sets[i])
                FD_CLR(asked->fd, RF_PL_AS(fd_set, sets[i]));
        }
    }
    return result < 0 ? result : ready;
}

long rf_pl_select(long number, long *args)
{
    struct timespec *time = RF_PL_AS(struct timespec, args[4]);
    long unit = number == SYS_select ? (long)RF_MICROSECOND : 1;
    long timeout =
        time ? rf_pl_timeout(&(struct timespec){time->tv_sec, time->tv_nsec * unit}, false) : -1;
    uint64_t start = timeout > 0 ? rf_pl_read_clock() : 0;
    long result = select_fds((int)args[0], args + 1, timeout,
                             number == SYS_pselect6 && args[5] ? *RF_PL_AS(long, args[5]) : 0);

    if (time && timeout > 0) {
        *time = time_left(timeout, start);
        time->tv_nsec /= unit;
    }
    return result;
}

long rf_pl_epoll_wait(long number, long *args)
{
    long timeout = number == SYS_epoll_wait || number == SYS_epoll_pwait
                       ? milliseconds(args[3])
                       : rf_pl_timeout(RF_PL_AS(struct timespec, args[3]), false);

    if (!rf_pl_is_served(args[0]))
        return -EBADF;
    return wait_with_mask(number == SYS_epoll_wait ? 0 : args[4], SYS_epoll_pwait, args[0], args[1],
                          args[2], timeout);
}

void rf_pl_forget_epoll_data(long fd)
{
    if (fd >= 0 && fd < RF_VB_MAX_FILES)
        epoll_data[fd] = 0;
}

long rf_pl_epoll_ctl(long number, long *args)
{
    long error = rf_pl_is_served(args[0]) ? rf_pl_to_target(number, args) : -EBADF;

    if (!error)
        epoll_data[(int)args[2]] =
            args[1] == EPOLL_CTL_DEL ? 0 : RF_PL_AS(struct epoll_event, args[3])->data.u64;
    return error;
}

long rf_pl_sleep(long number, long *args)
{
    const long *times = number == SYS_nanosleep ? args : args + 2;
    bool is_absolute = number != SYS_nanosleep && (args[1] & TIMER_ABSTIME);
    long timeout = rf_pl_timeout(RF_PL_AS(struct timespec, times[0]), is_absolute);
    uint64_t start = rf_pl.latest.now;
    long result = times[0] ? RF_PL_ASK(SYS_nanosleep, timeout) : -EFAULT;

    if (result == -EINTR && times[1] && !is_absolute)
        *RF_PL_AS(struct timespec, times[1]) = time_left(timeout, start);
    return result;
}
