/* Opening files. The device's are served, and all others are the real ones. */
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <fcntl.h>

static int open_path(int at, const char *path, int flags, mode_t mode)
{
    RF_VB_CALL(task);

    if (rf_vb_serves_path(task, at, path))
        return rf_vb_result(rf_vb_sysfs_open(task, at, path));
    if (task && rf_vb_is_random_path(path))
        return rf_vb_result(rf_vb_random_open(task->side));

    int fd = RF_VB_REAL(openat)(at, path, flags, mode);

    if (task && fd >= 0)
        rf_vb_track_fd(task->side, fd);
    return fd;
}

/* NOLINTBEGIN(bugprone-macro-parentheses, clang-analyzer-valist.Uninitialized) */
#define OPENING(name, at, ...)                                                                     \
    int name(__VA_ARGS__, int flags, ...)                                                          \
    {                                                                                              \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, flags);                                                                     \
                                                                                                   \
        mode_t mode = rf_vb_needs_mode(flags) ? va_arg(rest, mode_t) : 0;                          \
                                                                                                   \
        va_end(rest);                                                                              \
        return open_path(at, path, flags, mode);                                                   \
    }

OPENING(open, AT_FDCWD, const char *path)
OPENING(openat, at, int at, const char *path)
/* NOLINTEND(bugprone-macro-parentheses, clang-analyzer-valist.Uninitialized) */

int creat(const char *path, mode_t mode)
{
    return open_path(AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}
