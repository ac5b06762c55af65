/* poll, select and epoll. A real descriptor is a file's, and so is always ready. */
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>

enum {
    ALWAYS_REPORTED = POLLERR | POLLHUP | POLLNVAL,
    MAX_NESTING = 4,
};

struct interest {
    struct interest *next;
    struct rf_vb_file *file;
    struct epoll_event event;
    uint64_t changes; /* the file's, when it was last reported */
    bool fresh;       /* it was not reported since it was set */
};

struct epoll {
    struct rf_vb_file file;
    struct interest *interests;
};

/* What a side has given the kernel to keep is not lost when the side ends. */
static void close_epoll(struct rf_vb_file *file)
{
    for (const struct interest *interest = ((struct epoll *)file)->interests;
         interest && file->side->ended; interest = interest->next)
        rf_vb_heap_keep(file->side, &interest->event.data, sizeof(interest->event.data));
}

static const struct rf_vb_file_type epoll_type = {.close = close_epoll};

static uint32_t events_of(const struct rf_vb_file *file, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): epoll sets nest */
static uint32_t pending_events(const struct interest *interest, unsigned depth)
{
    const struct rf_vb_file *file = interest->file;
    bool on_edges = (interest->event.events & EPOLLET) && file->type != &epoll_type;

    if (rf_vb_file(file->side, file->fd) != file ||
        (!interest->fresh && (interest->event.events & EPOLLONESHOT)) ||
        (!interest->fresh && on_edges && interest->changes == file->changes))
        return 0;
    return events_of(file, depth) & (interest->event.events | ALWAYS_REPORTED);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static uint32_t events_of(const struct rf_vb_file *file, unsigned depth)
{
    if (file->type != &epoll_type)
        return file->events;
    for (const struct interest *interest = ((const struct epoll *)file)->interests;
         interest && depth < MAX_NESTING; interest = interest->next) {
        if (pending_events(interest, depth + 1))
            return POLLIN;
    }
    return 0;
}

/* Waits as poll does for its timeout: not at all for 0. */
static void await(struct rf_vb_task *task, struct rf_vb_wait wait, uint64_t timeout)
{
    rf_vb_fault_point(task);
    if (timeout) {
        rf_vb_wait(task, wait, timeout);
    } else if (!wait.ready(wait.subject)) {
        rf_vb_idle(task, (struct rf_vb_wait){wait.call, .subject = rf_vb_file(task->side, wait.fd),
                                             .fd = wait.fd});
    }
}

static uint64_t milliseconds(int timeout)
{
    return timeout < 0 ? ROCE_NEVER : timeout * RF_MILLISECOND;
}

struct poll_set {
    const struct rf_vb_task *task;
    struct pollfd *fds;
    nfds_t count;
};

static short revents_of(const struct rf_vb_task *task, const struct pollfd *asked)
{
    const struct rf_vb_file *file = rf_vb_file(task->side, asked->fd);
    uint32_t events = file ? events_of(file, 0) : POLLNVAL;

    /* Nothing ever comes on the standard input. */
    if (!rf_vb_serves(task, asked->fd))
        events = asked->fd > 0 ? POLLIN | POLLOUT : 0;
    events |= (events & POLLIN ? POLLRDNORM : 0) | (events & POLLOUT ? POLLWRNORM : 0);
    return (short)(events & (asked->events | ALWAYS_REPORTED));
}

static bool any_ready(void *subject)
{
    const struct poll_set *set = subject;
    const struct pollfd *fds = rf_vb_locate(set->task->side->node, set->fds);

    for (nfds_t i = 0; i < set->count; i++) {
        if (revents_of(set->task, &fds[i]))
            return true;
    }
    return false;
}

static int poll_files(struct rf_vb_task *task, const char *call, struct pollfd *fds, nfds_t count,
                      uint64_t timeout)
{
    struct poll_set set = {task, fds, count};
    int ready = 0;

    await(task, (struct rf_vb_wait){call, any_ready, &set, .fd = count ? fds[0].fd : 0}, timeout);
    for (nfds_t i = 0; i < count; i++) {
        fds[i].revents = revents_of(task, &fds[i]);
        ready += fds[i].revents != 0;
    }
    return ready;
}

int poll(struct pollfd *fds, nfds_t count, int timeout)
{
    RF_VB_CALL(task);

    return task ? poll_files(task, "poll", fds, count, milliseconds(timeout))
                : RF_VB_REAL(poll)(fds, count, timeout);
}

int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
    RF_VB_CALL(task);

    return task ? poll_files(task, "ppoll", fds, count, rf_vb_span(timeout))
                : RF_VB_REAL(ppoll)(fds, count, timeout, mask);
}

static int select_files(struct rf_vb_task *task, int limit, fd_set *sets[3], uint64_t timeout)
{
    static const short meanings[] = {POLLIN, POLLOUT, POLLPRI};
    struct pollfd fds[FD_SETSIZE];
    nfds_t count = 0;
    int ready = 0;

    for (int fd = 0; fd < limit && fd < FD_SETSIZE; fd++) {
        fds[count] = (struct pollfd){.fd = fd};
        for (int i = 0; i < 3; i++)
            fds[count].events |= sets[i] && FD_ISSET(fd, sets[i]) ? meanings[i] : 0;
        count += fds[count].events != 0;
    }
    poll_files(task, "select", fds, count, timeout);
    for (const struct pollfd *asked = fds; asked < fds + count; asked++) {
        if (asked->revents & POLLNVAL)
            return -EBADF;
        for (int i = 0; i < 3; i++) {
            if (asked->revents & meanings[i])
                ready++;
            else if (sets[i])
                FD_CLR(asked->fd, sets[i]);
        }
    }
    return ready;
}

int pselect(int limit, fd_set *reading, fd_set *writing, fd_set *urgent,
            const struct timespec *timeout, const sigset_t *mask)
{
    RF_VB_CALL(task);
    fd_set *sets[] = {reading, writing, urgent};

    return task ? rf_vb_result(select_files(task, limit, sets, rf_vb_span(timeout)))
                : RF_VB_REAL(pselect)(limit, reading, writing, urgent, timeout, mask);
}

int select(int limit, fd_set *reading, fd_set *writing, fd_set *urgent, struct timeval *timeout)
{
    struct timespec time = {0};

    if (!rf_vb_caller)
        return RF_VB_REAL(select)(limit, reading, writing, urgent, timeout);
    if (timeout)
        TIMEVAL_TO_TIMESPEC(timeout, &time);
    return pselect(limit, reading, writing, urgent, timeout ? &time : NULL, NULL);
}

int epoll_create1(int flags)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(epoll_create1)(flags);
    return rf_vb_result(rf_vb_file_install(
        rf_vb_file_create(task->side, &epoll_type, sizeof(struct epoll), "epoll set")));
}

int epoll_create(int size)
{
    return size > 0 ? epoll_create1(0) : rf_vb_result(-EINVAL);
}

static struct interest **find_interest(struct epoll *epoll, const struct rf_vb_file *file)
{
    struct interest **link = &epoll->interests;

    while (*link && (*link)->file != file)
        link = &(*link)->next;
    return link;
}

static int control(struct rf_vb_task *task, int set, int operation, int fd,
                   const struct epoll_event *event)
{
    struct rf_vb_file *epoll = rf_vb_file(task->side, set);
    struct rf_vb_file *file = rf_vb_file(task->side, fd);

    if (!epoll || !file)
        return !epoll || fd < 0 || rf_vb_serves(task, fd) ? -EBADF : -EPERM;
    if (epoll->type != &epoll_type || epoll == file)
        return -EINVAL;

    struct interest **link = find_interest((struct epoll *)epoll, file);

    if ((operation == EPOLL_CTL_ADD) == (*link != NULL))
        return *link ? -EEXIST : -ENOENT;
    if (operation == EPOLL_CTL_DEL) {
        *link = (*link)->next;
        return 0;
    }
    if (!*link)
        *link = rf_scratch(rf_vb_run(task), sizeof(**link));
    **link = (struct interest){(*link)->next, file, *event, .fresh = true};
    return 0;
}

int epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
    RF_VB_CALL(task);

    return rf_vb_serves(task, set) ? rf_vb_result(control(task, set, operation, fd, event))
                                   : RF_VB_REAL(epoll_ctl)(set, operation, fd, event);
}

static bool has_events(void *file)
{
    return events_of(file, 0);
}

/* Those that are reported go to the end, so that none starves. */
static int collect(struct epoll *epoll, struct epoll_event *events, int room)
{
    struct interest *reported = NULL;
    struct interest **reported_end = &reported;
    struct interest **link = &epoll->interests;
    int count = 0;

    while (*link) {
        struct interest *interest = *link;
        uint32_t pending = count < room ? pending_events(interest, 0) : 0;

        if (!pending) {
            link = &interest->next;
            continue;
        }
        events[count++] = (struct epoll_event){pending, interest->event.data};
        interest->changes = interest->file->changes;
        interest->fresh = false;
        *link = interest->next;
        *reported_end = interest;
        reported_end = &interest->next;
    }
    *reported_end = NULL;
    *link = reported;
    return count;
}

int epoll_pwait(int set, struct epoll_event *events, int room, int timeout, const sigset_t *mask)
{
    RF_VB_CALL(task);

    if (!rf_vb_serves(task, set))
        return RF_VB_REAL(epoll_pwait)(set, events, room, timeout, mask);

    struct rf_vb_file *file = rf_vb_file(task->side, set);

    if (!file || file->type != &epoll_type || room <= 0)
        return rf_vb_result(file ? -EINVAL : -EBADF);
    await(task, (struct rf_vb_wait){"epoll_wait", has_events, file, .fd = set},
          milliseconds(timeout));
    return collect((struct epoll *)file, events, room);
}

int epoll_wait(int set, struct epoll_event *events, int room, int timeout)
{
    return epoll_pwait(set, events, room, timeout, NULL);
}
