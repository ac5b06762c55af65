/* Discovery: the paths of RDMA devices lead into the keeper's folder, and the ways by which
 * rdma-core would find the kernel's own devices are closed. */
#include "host/preload/preload.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    MOVED_BYTES = 384,
};

/* Fortified and older builds call these. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __xstat(int version, const char *path, struct stat *status);
int __fxstat(int version, int fd, struct stat *status);

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The headers promise the compiler that no path is NULL, but programs pass one and expect EFAULT.
 */
static bool is_ours(const char *volatile path)
{
    return path &&
           (starts_with(path, "/sys/class/infiniband") ||
            starts_with(path, "/sys/class/misc/rdma_cm") || starts_with(path, "/dev/infiniband"));
}

static const char *move(const char *path, char *moved)
{
    const char *folder = is_ours(path) ? getenv("ROCEFUZZ_EXEC_FOLDER") : NULL;

    if (!folder || snprintf(moved, MOVED_BYTES, "%s%s", folder, path) >= MOVED_BYTES)
        return path;
    return moved;
}

/* Returns false for any other path. */
static bool open_device(const char *path, int flags, int *fd)
{
    if (!is_ours(path))
        return false;
    if (strcmp(path, "/dev/infiniband/uverbs0") == 0)
        *fd = roce_open_device(ROCE_FILE_VERBS);
    else if (strcmp(path, "/dev/infiniband/rdma_cm") == 0)
        *fd = roce_open_device(ROCE_FILE_CM);
    else
        return false;
    if (*fd >= 0 && (flags & O_NONBLOCK))
        fcntl(*fd, F_SETFL, O_NONBLOCK);
    return true;
}

static mode_t mode_of(int flags, va_list arguments)
{
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start after one file */
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

/* In these, `parameters` and `arguments` are lists in brackets. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define OPENING(name, parameters, arguments)                                                       \
    ROCE_EXPORT int name parameters                                                                \
    {                                                                                              \
        char moved[MOVED_BYTES];                                                                   \
        va_list rest;                                                                              \
        int fd;                                                                                    \
                                                                                                   \
        if (open_device(path, flags, &fd))                                                         \
            return fd;                                                                             \
        va_start(rest, flags);                                                                     \
        mode_t mode = mode_of(flags, rest);                                                        \
        va_end(rest);                                                                              \
        path = move(path, moved);                                                                  \
        return ROCE_NEXT(name) arguments;                                                          \
    }

#define MOVING(type, name, parameters, arguments)                                                  \
    ROCE_EXPORT type name parameters                                                               \
    {                                                                                              \
        char moved[MOVED_BYTES];                                                                   \
                                                                                                   \
        path = move(path, moved);                                                                  \
        return ROCE_NEXT(name) arguments;                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
OPENING(open, (const char *path, int flags, ...), (path, flags, mode))
OPENING(open64, (const char *path, int flags, ...), (path, flags, mode))
OPENING(openat, (int at, const char *path, int flags, ...), (at, path, flags, mode))
OPENING(openat64, (int at, const char *path, int flags, ...), (at, path, flags, mode))

MOVING(FILE *, fopen, (const char *path, const char *mode), (path, mode))
MOVING(FILE *, fopen64, (const char *path, const char *mode), (path, mode))
MOVING(DIR *, opendir, (const char *path), (path))
MOVING(int, access, (const char *path, int mode), (path, mode))
MOVING(int, faccessat, (int at, const char *path, int mode, int flags), (at, path, mode, flags))
MOVING(int, stat, (const char *path, struct stat *status), (path, status))
MOVING(int, stat64, (const char *path, struct stat64 *status), (path, status))
MOVING(int, lstat, (const char *path, struct stat *status), (path, status))
MOVING(int, lstat64, (const char *path, struct stat64 *status), (path, status))
MOVING(int, fstatat, (int at, const char *path, struct stat *status, int flags),
       (at, path, status, flags))
MOVING(int, fstatat64, (int at, const char *path, struct stat64 *status, int flags),
       (at, path, status, flags))
MOVING(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *status),
       (at, path, flags, mask, status))
MOVING(ssize_t, readlink, (const char *path, char *text, size_t room), (path, text, room))
MOVING(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t room),
       (path, name, value, room))
MOVING(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t room),
       (path, name, value, room))
/* clang-format on */

ROCE_EXPORT int __open_2(const char *path, int flags)
{
    return open(path, flags, 0);
}

ROCE_EXPORT int __open64_2(const char *path, int flags)
{
    return open64(path, flags, 0);
}

/* rdma-core wants a character device, of a copy of the descriptor too. */
static mode_t disguise(int fd, mode_t mode, nlink_t links)
{
    bool verbs_file = links == 0 && mode == (S_IFREG | ROCE_VERBS_FILE_MODE);

    return verbs_file || roce_is_device(fd) ? S_IFCHR | S_IRUSR | S_IWUSR : mode;
}

ROCE_EXPORT int fstat(int fd, struct stat *status)
{
    int result = ROCE_NEXT(fstat)(fd, status);

    if (result == 0)
        status->st_mode = disguise(fd, status->st_mode, status->st_nlink);
    return result;
}

/* On 64-bit systems all versions of the struct are one. */
ROCE_EXPORT int fstat64(int fd, struct stat64 *status)
{
    return fstat(fd, (struct stat *)status);
}

ROCE_EXPORT int __xstat(int version, const char *path, struct stat *status)
{
    (void)version;
    return stat(path, status);
}

ROCE_EXPORT int __fxstat(int version, int fd, struct stat *status)
{
    (void)version;
    return fstat(fd, status);
}

/* With netlink, the library would list the kernel's devices and never look in sysfs. */
ROCE_EXPORT int socket(int family, int type, int protocol)
{
    if (family != AF_NETLINK || protocol != NETLINK_RDMA)
        return ROCE_NEXT(socket)(family, type, protocol);
    errno = EPROTONOSUPPORT;
    return -1;
}

/* The ibacm daemon knows only the kernel's devices. */
ROCE_EXPORT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    const struct sockaddr_un *local = address.__sockaddr_un__;
    const size_t start = offsetof(struct sockaddr_un, sun_path);
    static const char daemon_name[] = "/run/ibacm";

    if (local && length > start && length <= sizeof(*local) && local->sun_family == AF_UNIX &&
        memmem(local->sun_path, length - start, daemon_name, sizeof(daemon_name) - 1)) {
        errno = ECONNREFUSED;
        return -1;
    }
    return ROCE_NEXT(connect)(fd, address, length);
}
