/* Reading, writing and closing the device's descriptors. */
#include "host/preload/preload.h"

#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_FILES = 1 << 20, /* the kernel's default limit */
};

ssize_t __read_chk(int fd, void *bytes, size_t length, size_t room);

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

ROCE_EXPORT ssize_t write(int fd, const void *bytes, size_t length)
{
    if (!roce_is_device(fd))
        return ROCE_NEXT(write)(fd, bytes, length);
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
