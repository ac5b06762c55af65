/* stat, access and their kin. They describe the device's paths and a side's descriptors, and ask
 * the kernel about all others. */
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The file's st_mode, a negative errno, or 0 if the file is a real one. */
static int served_mode(int at, const char *path, int flags)
{
    RF_VB_CALL(task);
    int kind;

    if (!rf_vb_serves_path(task, at, path))
        return 0;
    if (path[0] || !(flags & AT_EMPTY_PATH))
        kind = rf_vb_sysfs_kind(task->side, at, path);
    else
        kind = rf_vb_file(task->side, at) ? S_IFCHR : -EBADF;
    return kind < 0 ? kind : kind | S_IRUSR | S_IWUSR;
}

/* C libraries before 2.33 have no fstatat to pass a call on to. */
int fstatat(int at, const char *path, struct stat *status, int flags)
{
    int mode = served_mode(at, path, flags);

    if (mode <= 0)
        return mode ? rf_vb_result(mode) : syscall(SYS_newfstatat, at, path, status, flags);
    *status = (struct stat){.st_mode = mode};
    return 0;
}

int statx(int at, const char *path, int flags, unsigned mask, struct statx *status)
{
    int mode = served_mode(at, path, flags);

    if (mode <= 0)
        return mode ? rf_vb_result(mode) : RF_VB_REAL(statx)(at, path, flags, mask, status);
    *status = (struct statx){.stx_mask = STATX_TYPE | STATX_MODE, .stx_mode = mode};
    return 0;
}

int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstat(int fd, struct stat *status)
{
    return fd < 0 ? rf_vb_result(-EBADF) : fstatat(fd, "", status, AT_EMPTY_PATH);
}

int faccessat(int at, const char *path, int wanted, int flags)
{
    int mode = served_mode(at, path, flags);

    if (!mode)
        return RF_VB_REAL(faccessat)(at, path, wanted, flags);
    return rf_vb_result(mode < 0 ? mode : 0);
}

int access(const char *path, int wanted)
{
    return faccessat(AT_FDCWD, path, wanted, 0);
}

int euidaccess(const char *path, int wanted)
{
    return faccessat(AT_FDCWD, path, wanted, AT_EACCESS);
}

/* Code that was built for a C library before 2.33 calls these. On a 64-bit system all versions of
 * the struct are one. */
#pragma clang diagnostic ignored "-Wmissing-prototypes"
#define VERSION int version __attribute__((unused))

int __xstat(VERSION, const char *path, struct stat *status)
{
    return stat(path, status);
}

int __lxstat(VERSION, const char *path, struct stat *status)
{
    return lstat(path, status);
}

int __fxstat(VERSION, int fd, struct stat *status)
{
    return fstat(fd, status);
}

int __fxstatat(VERSION, int at, const char *path, struct stat *status, int flags)
{
    return fstatat(at, path, status, flags);
}
