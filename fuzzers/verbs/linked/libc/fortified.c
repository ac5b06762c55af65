/* What a build with _FORTIFY_SOURCE calls. Each checks its arguments as the C library would, and
 * then makes the plain call. */
#include "verbs/libc/real.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

/* The headers declare these only for a fortified build, which this is not. */
#pragma clang diagnostic ignored "-Wmissing-prototypes"

__attribute__((noreturn)) void __chk_fail(void);

static size_t checked(size_t length, size_t room)
{
    if (length > room)
        __chk_fail();
    return length;
}

ssize_t __read_chk(int fd, void *bytes, size_t length, size_t room)
{
    return read(fd, bytes, checked(length, room));
}

ssize_t __pread_chk(int fd, void *bytes, size_t length, off_t offset, size_t room)
{
    return pread(fd, bytes, checked(length, room), offset);
}

ssize_t __recv_chk(int fd, void *bytes, size_t length, size_t room, int flags)
{
    return recv(fd, bytes, checked(length, room), flags);
}

ssize_t __recvfrom_chk(int fd, void *bytes, size_t length, size_t room, int flags,
                       struct sockaddr *address, socklen_t *size)
{
    return recvfrom(fd, bytes, checked(length, room), flags, address, size);
}

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout, size_t room)
{
    return poll(fds, checked(count, room / sizeof(*fds)), timeout);
}

int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room)
{
    return ppoll(fds, checked(count, room / sizeof(*fds)), timeout, mask);
}

/* These stand for calls without a mode, and the C library's own abort if one is needed. */

int __open_2(const char *path, int flags)
{
    return rf_vb_needs_mode(flags) ? RF_VB_REAL(__open_2)(path, flags) : open(path, flags);
}

int __openat_2(int at, const char *path, int flags)
{
    return rf_vb_needs_mode(flags) ? RF_VB_REAL(__openat_2)(at, path, flags)
                                   : openat(at, path, flags);
}

__attribute__((format(printf, 3, 0))) int __vdprintf_chk(int fd, int level, const char *format,
                                                         va_list values)
{
    (void)level;
    return vdprintf(fd, format, values);
}

__attribute__((format(printf, 3, 4))) int __dprintf_chk(int fd, int level, const char *format, ...)
{
    va_list values;

    va_start(values, format);

    int length = __vdprintf_chk(fd, level, format, values);

    va_end(values);
    return length;
}
