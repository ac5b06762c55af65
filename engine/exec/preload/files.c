/* Reading, writing and closing the device's descriptors. */
#include "exec/preload/preload.h"

#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MAX_FILES = 1 << 20, /* the kernel's default limit */
};

ssize_t __read_chk(int fd, void *bytes, size_t length, size_t room);
ssize_t __pread_chk(int fd, void *bytes, size_t length, off_t offset, size_t room);

static _Atomic bool claimed[MAX_FILES];
static _Atomic unsigned highest;

int roce_claim_file(int fd)
{
    if (fd >= MAX_FILES)
        return -EMFILE;
    if ((unsigned)fd > highest)
        highest = fd;
    claimed[fd] = true;
    return 0;
}

bool roce_is_device(int fd)
{
    return (unsigned)fd <= highest && claimed[fd] && !roce_inside;
}

static int fail(int error)
{
    errno = -error;
    return -1;
}

int roce_open_device(enum roce_file_kind kind)
{
    struct roce_visit visit = roce_visit_begin();
    const struct roce_calls *calls = roce_load_engine();
    int fd;
    int error = calls ? calls->open(kind, &fd) : -ENODEV;

    roce_visit_end(visit);
    return error ? fail(error) : fd;
}

/* Blocks as a read of the descriptor would. Returns false, with errno set, if that fails. */
static bool wait_for_event(int fd)
{
    char token;

    return recv(fd, &token, sizeof(token), MSG_PEEK) >= 0;
}

/* Programs close an event channel under a thread that waits on it, and the kernel lets it wait. */
static bool is_final(int error, bool waited)
{
    if (waited && error == -EBADF)
        for (;;)
            pause();
    return error != -EAGAIN;
}

static ssize_t write_command(int fd, void *bytes, size_t length)
{
    if (!bytes)
        return fail(-EFAULT);
    for (bool waited = false;; waited = true) {
        struct roce_visit visit = roce_visit_begin();
        int error = roce_engine_calls->write(fd, bytes, length);

        roce_visit_end(visit);
        if (is_final(error, waited))
            return error ? fail(error) : (ssize_t)length;
        if (!wait_for_event(fd))
            return -1;
    }
}

ROCE_EXPORT ssize_t write(int fd, const void *bytes, size_t length)
{
    return roce_is_device(fd) ? write_command(fd, (void *)bytes, length)
                              : ROCE_NEXT(write)(fd, bytes, length);
}

static ssize_t read_event(int fd, void *bytes, size_t length)
{
    if (!bytes)
        return fail(-EFAULT);
    for (bool waited = false;; waited = true) {
        struct roce_visit visit = roce_visit_begin();
        int error = roce_engine_calls->read(fd, bytes, &length);

        roce_visit_end(visit);
        if (is_final(error, waited))
            return error ? fail(error) : (ssize_t)length;
        if (!wait_for_event(fd))
            return -1;
    }
}

ROCE_EXPORT ssize_t read(int fd, void *bytes, size_t length)
{
    return roce_is_device(fd) ? read_event(fd, bytes, length) : ROCE_NEXT(read)(fd, bytes, length);
}

ROCE_EXPORT ssize_t __read_chk(int fd, void *bytes, size_t length, size_t room)
{
    if (roce_is_device(fd) && length <= room)
        return read_event(fd, bytes, length);
    return ROCE_NEXT(__read_chk)(fd, bytes, length, room);
}

/* As the kernel does for its own device, this takes each part as a call of its own. */
static ssize_t in_parts(ssize_t (*call)(int, void *, size_t), int fd, const struct iovec *parts,
                        int count)
{
    ssize_t done = 0;

    for (int i = 0; i < count; i++) {
        ssize_t result = parts[i].iov_len ? call(fd, parts[i].iov_base, parts[i].iov_len) : 0;

        if (result < 0)
            return done ? done : result;
        done += result;
        if ((size_t)result < parts[i].iov_len)
            break;
    }
    return count < 0 ? fail(-EINVAL) : done;
}

ROCE_EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
    return roce_is_device(fd) ? in_parts(read_event, fd, parts, count)
                              : ROCE_NEXT(readv)(fd, parts, count);
}

ROCE_EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    return roce_is_device(fd) ? in_parts(write_command, fd, parts, count)
                              : ROCE_NEXT(writev)(fd, parts, count);
}

/* The device's files have no offsets. An offset of -1 means none in the calls that take flags. */

ROCE_EXPORT ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (!roce_is_device(fd))
        return ROCE_NEXT(preadv2)(fd, parts, count, offset, flags);
    return offset == -1 ? in_parts(read_event, fd, parts, count) : fail(-ESPIPE);
}

ROCE_EXPORT ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (!roce_is_device(fd))
        return ROCE_NEXT(pwritev2)(fd, parts, count, offset, flags);
    return offset == -1 ? in_parts(write_command, fd, parts, count) : fail(-ESPIPE);
}

/* In this, `parameters` and `arguments` are lists in brackets. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define SEEKING(name, parameters, arguments)                                                       \
    ROCE_EXPORT ssize_t name parameters                                                            \
    {                                                                                              \
        return roce_is_device(fd) ? fail(-ESPIPE) : ROCE_NEXT(name) arguments;                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
SEEKING(pread, (int fd, void *bytes, size_t length, off_t at), (fd, bytes, length, at))
SEEKING(__pread_chk, (int fd, void *bytes, size_t length, off_t at, size_t room),
        (fd, bytes, length, at, room))
SEEKING(pwrite, (int fd, const void *bytes, size_t length, off_t at), (fd, bytes, length, at))
SEEKING(preadv, (int fd, const struct iovec *parts, int count, off_t at), (fd, parts, count, at))
SEEKING(pwritev, (int fd, const struct iovec *parts, int count, off_t at), (fd, parts, count, at))
/* clang-format on */

static void release(int fd)
{
    if (!roce_is_device(fd) || !roce_in_own_process())
        return;

    struct roce_visit visit = roce_visit_begin();

    claimed[fd] = false;
    roce_engine_calls->close(fd);
    roce_visit_end(visit);
}

static void release_range(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd <= highest; fd++)
        release((int)fd);
}

ROCE_EXPORT int close(int fd)
{
    release(fd);
    return ROCE_NEXT(close)(fd);
}

void roce_release_stream(FILE *stream)
{
    if (stream)
        release(stream->_fileno);
}

ROCE_EXPORT int fclose(FILE *stream)
{
    roce_release_stream(stream);
    return ROCE_NEXT(fclose)(stream);
}

ROCE_EXPORT int dup2(int from, int to)
{
    if (from != to)
        release(to);
    return ROCE_NEXT(dup2)(from, to);
}

ROCE_EXPORT int dup3(int from, int to, int flags)
{
    if (from != to)
        release(to);
    return ROCE_NEXT(dup3)(from, to, flags);
}

#if __GLIBC_PREREQ(2, 34)
ROCE_EXPORT int close_range(unsigned first, unsigned last, int flags)
{
    if (!(flags & CLOSE_RANGE_CLOEXEC))
        release_range(first, last);
    return ROCE_NEXT(close_range)(first, last, flags);
}

ROCE_EXPORT void closefrom(int first)
{
    release_range(first, UINT_MAX);
    ROCE_NEXT(closefrom)(first);
}
#endif

ROCE_ALIAS(__read, read);
ROCE_ALIAS(__write, write);
ROCE_ALIAS(__close, close);
ROCE_ALIAS(__dup2, dup2);
ROCE_ALIAS(_IO_fclose, fclose);
ROCE_ALIAS(pread64, pread);
ROCE_ALIAS(__pread64, pread);
ROCE_ALIAS(__pread64_chk, __pread_chk);
ROCE_ALIAS(pwrite64, pwrite);
ROCE_ALIAS(__pwrite64, pwrite);
ROCE_ALIAS(preadv64, preadv);
ROCE_ALIAS(pwritev64, pwritev);
ROCE_ALIAS(preadv64v2, preadv2);
ROCE_ALIAS(pwritev64v2, pwritev2);
