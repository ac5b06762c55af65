/* Discovery: the paths of RDMA devices lead into the daemon's folder. */
#include "exec/preload/preload.h"

#include <dirent.h>
#include <fcntl.h>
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
int __openat_2(int at, const char *path, int flags);
ssize_t __readlink_chk(const char *path, char *text, size_t length, size_t room);
ssize_t __readlinkat_chk(int at, const char *path, char *text, size_t length, size_t room);
int __xstat(int version, const char *path, struct stat *status);
int __lxstat(int version, const char *path, struct stat *status);
int __fxstat(int version, int fd, struct stat *status);
int __fxstatat(int version, int at, const char *path, struct stat *status, int flags);

typedef int entry_filter(const struct dirent *entry);
typedef int entry_order(const struct dirent **one, const struct dirent **other);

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

#define OPENING_WITHOUT_MODE(name, parameters, arguments)                                          \
    ROCE_EXPORT int name parameters                                                                \
    {                                                                                              \
        char moved[MOVED_BYTES];                                                                   \
        int fd;                                                                                    \
                                                                                                   \
        if (open_device(path, flags, &fd))                                                         \
            return fd;                                                                             \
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
OPENING(openat, (int at, const char *path, int flags, ...), (at, path, flags, mode))
OPENING_WITHOUT_MODE(__open_2, (const char *path, int flags), (path, flags))
OPENING_WITHOUT_MODE(__openat_2, (int at, const char *path, int flags), (at, path, flags))

MOVING(FILE *, fopen, (const char *path, const char *mode), (path, mode))
MOVING(DIR *, opendir, (const char *path), (path))
MOVING(int, scandir,
       (const char *path, struct dirent ***list, entry_filter *filter, entry_order *order),
       (path, list, filter, order))
MOVING(int, scandirat,
       (int at, const char *path, struct dirent ***list, entry_filter *filter, entry_order *order),
       (at, path, list, filter, order))
MOVING(int, access, (const char *path, int mode), (path, mode))
MOVING(int, euidaccess, (const char *path, int mode), (path, mode))
MOVING(int, faccessat, (int at, const char *path, int mode, int flags), (at, path, mode, flags))
MOVING(int, stat, (const char *path, struct stat *status), (path, status))
MOVING(int, lstat, (const char *path, struct stat *status), (path, status))
MOVING(ssize_t, readlink, (const char *path, char *text, size_t room), (path, text, room))
MOVING(ssize_t, readlinkat, (int at, const char *path, char *text, size_t room),
       (at, path, text, room))
MOVING(ssize_t, __readlink_chk, (const char *path, char *text, size_t length, size_t room),
       (path, text, length, room))
MOVING(ssize_t, __readlinkat_chk,
       (int at, const char *path, char *text, size_t length, size_t room),
       (at, path, text, length, room))
MOVING(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t room),
       (path, name, value, room))
MOVING(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t room),
       (path, name, value, room))
/* clang-format on */

ROCE_EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    char moved[MOVED_BYTES];

    roce_release_stream(stream);
    return ROCE_NEXT(freopen)(move(path, moved), mode, stream);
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

static bool means_descriptor(const char *volatile path, int flags)
{
    return (flags & AT_EMPTY_PATH) && (!path || !path[0]);
}

ROCE_EXPORT int fstatat(int at, const char *path, struct stat *status, int flags)
{
    char moved[MOVED_BYTES];
    int result = ROCE_NEXT(fstatat)(at, move(path, moved), status, flags);

    if (result == 0 && means_descriptor(path, flags))
        status->st_mode = disguise(at, status->st_mode, status->st_nlink);
    return result;
}

ROCE_EXPORT int statx(int at, const char *path, int flags, unsigned mask, struct statx *status)
{
    char moved[MOVED_BYTES];
    int result = ROCE_NEXT(statx)(at, move(path, moved), flags, mask, status);

    if (result == 0 && means_descriptor(path, flags))
        status->stx_mode = disguise(at, status->stx_mode, status->stx_nlink);
    return result;
}

/* On a 64-bit system all versions of the struct are one. */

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

ROCE_EXPORT int __lxstat(int version, const char *path, struct stat *status)
{
    (void)version;
    return lstat(path, status);
}

ROCE_EXPORT int __fxstatat(int version, int at, const char *path, struct stat *status, int flags)
{
    (void)version;
    return fstatat(at, path, status, flags);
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

ROCE_ALIAS(open64, open);
ROCE_ALIAS(__open, open);
ROCE_ALIAS(__open64, open);
ROCE_ALIAS(openat64, openat);
ROCE_ALIAS(__open64_2, __open_2);
ROCE_ALIAS(__openat64_2, __openat_2);
ROCE_ALIAS(fopen64, fopen);
ROCE_ALIAS(_IO_fopen, fopen);
ROCE_ALIAS(freopen64, freopen);
ROCE_ALIAS(scandir64, scandir);
ROCE_ALIAS(scandirat64, scandirat);
ROCE_ALIAS(eaccess, euidaccess);
ROCE_ALIAS(stat64, stat);
ROCE_ALIAS(lstat64, lstat);
ROCE_ALIAS(fstat64, fstat);
ROCE_ALIAS(fstatat64, fstatat);
ROCE_ALIAS(__xstat64, __xstat);
ROCE_ALIAS(__lxstat64, __lxstat);
ROCE_ALIAS(__fxstat64, __fxstat);
ROCE_ALIAS(__fxstatat64, __fxstatat);
ROCE_ALIAS(__connect, connect);
