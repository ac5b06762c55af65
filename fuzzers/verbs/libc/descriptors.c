/* Reading, writing, controlling and closing descriptors; pipes and eventfds. */
#include "verbs/checks.h"
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

/* The C library has these from 2.34 on. */
int close_range(unsigned first, unsigned last, int flags);
void closefrom(int first);

ssize_t read(int fd, void *bytes, size_t length)
{
    RF_VB_CALL(task);

    if (task && fd == STDIN_FILENO)
        rf_vb_unserved(task, "read on its standard input");
    return rf_vb_serves(task, fd) ? rf_vb_result(rf_vb_file_read(task, fd, bytes, length, 0))
                                  : RF_VB_REAL(read)(fd, bytes, length);
}

ssize_t write(int fd, const void *bytes, size_t length)
{
    RF_VB_CALL(task);

    return rf_vb_serves(task, fd) ? rf_vb_result(rf_vb_file_write(task, fd, bytes, length))
                                  : RF_VB_REAL(write)(fd, bytes, length);
}

static ssize_t read_parts(struct rf_vb_task *task, int fd, const struct iovec *parts, size_t count,
                          int flags)
{
    ssize_t done = 0;

    if ((flags & MSG_PEEK) && count > 1)
        rf_vb_unserved(task, "recvmsg with MSG_PEEK and several buffers");
    for (size_t i = 0; i < count; i++) {
        ssize_t result = rf_vb_file_read(task, fd, parts[i].iov_base, parts[i].iov_len,
                                         done && !(flags & MSG_WAITALL) ? MSG_DONTWAIT : flags);

        if (result < 0)
            return done ? done : result;
        done += result;
        if ((size_t)result < parts[i].iov_len)
            break;
    }
    return done;
}

static ssize_t write_parts(struct rf_vb_task *task, int fd, const struct iovec *parts, size_t count)
{
    ssize_t done = 0;

    for (size_t i = 0; i < count; i++) {
        ssize_t result = rf_vb_file_write(task, fd, parts[i].iov_base, parts[i].iov_len);

        if (result < 0)
            return done ? done : result;
        done += result;
    }
    return done;
}

ssize_t readv(int fd, const struct iovec *parts, int count)
{
    RF_VB_CALL(task);

    if (task && fd == STDIN_FILENO)
        rf_vb_unserved(task, "readv on its standard input");
    return rf_vb_serves(task, fd)
               ? rf_vb_result(count < 0 ? -EINVAL : read_parts(task, fd, parts, count, 0))
               : RF_VB_REAL(readv)(fd, parts, count);
}

ssize_t writev(int fd, const struct iovec *parts, int count)
{
    RF_VB_CALL(task);

    return rf_vb_serves(task, fd)
               ? rf_vb_result(count < 0 ? -EINVAL : write_parts(task, fd, parts, count))
               : RF_VB_REAL(writev)(fd, parts, count);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    RF_VB_CALL(task);

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(recvmsg)(fd, message, flags);
    message->msg_namelen = message->msg_controllen = message->msg_flags = 0;
    return rf_vb_result(read_parts(task, fd, message->msg_iov, message->msg_iovlen, flags));
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    RF_VB_CALL(task);

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(sendmsg)(fd, message, flags);
    if (message->msg_controllen)
        rf_vb_unserved(task, "sendmsg with control messages");
    return rf_vb_result(write_parts(task, fd, message->msg_iov, message->msg_iovlen));
}

/* The C library's own would go round our write. */
__attribute__((format(printf, 2, 0))) int vdprintf(int fd, const char *format, va_list values)
{
    RF_VB_CALL(task);
    va_list again;

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(vdprintf)(fd, format, values);
    va_copy(again, values);

    int length = vsnprintf(NULL, 0, format, again);

    va_end(again);
    if (length < 0)
        return length;

    char *text = rf_scratch(rf_vb_run(task), length + 1);

    vsnprintf(text, length + 1, format, values);
    return rf_vb_result(rf_vb_file_write(task, fd, text, length));
}

int dprintf(int fd, const char *format, ...)
{
    va_list values;

    va_start(values, format);

    int length = vdprintf(fd, format, values);

    va_end(values);
    return length;
}

int close(int fd)
{
    RF_VB_CALL(task);

    if (rf_vb_serves(task, fd))
        return rf_vb_result(rf_vb_file_close(task->side, fd));
    if (task && fd >= 0 && fd <= STDERR_FILENO) /* the fuzzer needs them */
        return 0;
    if (task)
        rf_vb_untrack_fd(task->side, fd);
    return RF_VB_REAL(close)(fd);
}

/* Among the real descriptors, the fuzzer's own cannot be told from a side's. */

RF_VB_REPLACEABLE int close_range(unsigned first, unsigned last, int flags)
{
    RF_VB_CALL(task);

    if (task)
        rf_vb_unserved(task, "close_range");
    return RF_VB_REAL(close_range)(first, last, flags);
}

RF_VB_REPLACEABLE void closefrom(int first)
{
    RF_VB_CALL(task);

    if (task)
        rf_vb_unserved(task, "closefrom");
    RF_VB_REAL(closefrom)(first);
}

/* The device knows its files by their first descriptors. */
static int copy(struct rf_vb_task *task, int fd, int least)
{
    const struct rf_vb_file *file = rf_vb_file(task->side, fd);

    if (file && (file->destructor || file->type->waiting_call))
        rf_vb_unserved(task, "dup on a descriptor of the device");
    return rf_vb_file_copy(task->side, fd, least);
}

int dup(int fd)
{
    RF_VB_CALL(task);

    if (rf_vb_serves(task, fd))
        return rf_vb_result(copy(task, fd, 0));

    int other = RF_VB_REAL(dup)(fd);

    if (task && other >= 0)
        rf_vb_track_fd(task->side, other);
    return other;
}

static int control(struct rf_vb_task *task, int fd, int command, uintptr_t value)
{
    struct rf_vb_file *file = rf_vb_file(task->side, fd);

    if (!file)
        return -EBADF;
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        return copy(task, fd, (int)value);
    if (command == F_GETFL)
        return O_RDWR | (file->nonblocking ? O_NONBLOCK : 0);
    if (command == F_SETFL && !(value & O_ASYNC))
        file->nonblocking = value & O_NONBLOCK;
    else if (command != F_GETFD && command != F_SETFD)
        rf_vb_unserved(task, "fcntl, for anything but O_NONBLOCK, FD_CLOEXEC and F_DUPFD");
    return 0;
}

/* Like the C library, this takes the next argument whether or not there is one. */
#define LAST_ARGUMENT(previous)                                                                    \
    (__extension__({                                                                               \
        va_list rest;                                                                              \
        va_start(rest, previous);                                                                  \
        void *last = va_arg(rest, void *); /* NOLINT(clang-analyzer-valist.Uninitialized) */       \
        va_end(rest);                                                                              \
        last;                                                                                      \
    }))

int fcntl(int fd, int command, ...)
{
    RF_VB_CALL(task);
    void *value = LAST_ARGUMENT(command);

    return rf_vb_serves(task, fd) ? rf_vb_result(control(task, fd, command, (uintptr_t)value))
                                  : RF_VB_REAL(fcntl)(fd, command, value);
}

/* Without ioctl, rdma-core writes its commands. */
int ioctl(int fd, unsigned long request, ...)
{
    RF_VB_CALL(task);
    void *value = LAST_ARGUMENT(request);

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(ioctl)(fd, request, value);
    if (request == FIONBIO)
        return rf_vb_result(control(task, fd, F_SETFL, *(const int *)value ? O_NONBLOCK : 0));
    if (!rf_vb_in_rdma_core(__builtin_return_address(0)))
        rf_vb_unserved(task, "ioctl, for anything but FIONBIO");
    return rf_vb_result(-ENOTTY);
}

static int make_pair(struct rf_vb_side *side, int fds[2], bool nonblocking)
{
    struct rf_vb_file *ends[] = {rf_vb_stream_create(side), rf_vb_stream_create(side)};

    rf_vb_stream_join(ends[0], ends[1]);
    for (int i = 0; i < 2; i++) {
        ends[i]->nonblocking = nonblocking;
        fds[i] = rf_vb_file_install(ends[i]);
    }
    if (fds[1] >= 0)
        return 0;
    rf_vb_file_close(side, fds[0]);
    return -EMFILE;
}

/* A sanitizer makes pipes to its symbolizer. */
int pipe(int fds[2])
{
    RF_VB_CALL(task);

    return task && !rf_vb_in_sanitizer(__builtin_return_address(0))
               ? rf_vb_result(make_pair(task->side, fds, false))
               : RF_VB_REAL(pipe)(fds);
}

int pipe2(int fds[2], int flags)
{
    RF_VB_CALL(task);

    return task ? rf_vb_result(make_pair(task->side, fds, flags & O_NONBLOCK))
                : RF_VB_REAL(pipe2)(fds, flags);
}

int socketpair(int family, int type, int protocol, int fds[2])
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(socketpair)(family, type, protocol, fds);
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM)
        rf_vb_unserved(task, "socketpair, for anything but a stream");
    return rf_vb_result(make_pair(task->side, fds, type & SOCK_NONBLOCK));
}

struct counter {
    struct rf_vb_file file;
    eventfd_t value;
    bool semaphore;
};

static void set_counter(struct counter *counter, eventfd_t value)
{
    counter->value = value;
    rf_vb_file_set(&counter->file, value ? POLLIN | POLLOUT : POLLOUT);
}

static ssize_t read_counter(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    struct counter *counter = (struct counter *)file;
    eventfd_t taken = counter->semaphore ? 1 : counter->value;

    if (peek || length < sizeof(taken))
        return -EINVAL;
    if (!counter->value)
        return -EAGAIN;
    memcpy(bytes, &taken, sizeof(taken));
    set_counter(counter, counter->value - taken);
    return sizeof(taken);
}

static ssize_t write_counter(struct rf_vb_file *file, const void *bytes, size_t length)
{
    struct counter *counter = (struct counter *)file;
    eventfd_t added;

    if (length < sizeof(added))
        return -EINVAL;
    memcpy(&added, bytes, sizeof(added));
    set_counter(counter, counter->value + added);
    return sizeof(added);
}

int eventfd(unsigned value, int flags)
{
    static const struct rf_vb_file_type type = {.read = read_counter, .write = write_counter};
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(eventfd)(value, flags);

    struct counter *counter = rf_vb_file_create(task->side, &type, sizeof(*counter), "eventfd");

    counter->file.nonblocking = flags & EFD_NONBLOCK;
    counter->semaphore = flags & EFD_SEMAPHORE;
    set_counter(counter, value);
    return rf_vb_result(rf_vb_file_install(&counter->file));
}

int eventfd_read(int fd, eventfd_t *value)
{
    return read(fd, value, sizeof(*value)) < 0 ? -1 : 0;
}

int eventfd_write(int fd, eventfd_t value)
{
    return write(fd, &value, sizeof(value)) < 0 ? -1 : 0;
}
