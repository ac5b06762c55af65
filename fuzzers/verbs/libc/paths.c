/* Opening files and folders. The device's are served, and all others are the real ones. */
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static int open_path(int at, const char *path, int flags, mode_t mode)
{
    RF_VB_CALL(task);

    if (rf_vb_serves_path(task, at, path))
        return rf_vb_result(rf_vb_sysfs_open(task, at, path));
    if (task && rf_vb_is_random_path(path))
        return rf_vb_result(rf_vb_random_open(task->side));

    int fd = RF_VB_REAL(openat)(at, path, flags, mode);

    if (task && fd >= 0)
        rf_vb_lend_fd(task->side, fd);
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

/* A side's DIR is its file, or NULL for a real one. */
static struct rf_vb_file *as_file(const struct rf_vb_task *task, DIR *folder)
{
    for (int i = 0; task && i < RF_VB_MAX_FILES; i++) {
        if (task->side->files[i] == (void *)folder)
            return task->side->files[i];
    }
    return NULL;
}

DIR *opendir(const char *path)
{
    RF_VB_CALL(task);

    if (!task || !rf_vb_is_device_path(path))
        return RF_VB_REAL(opendir)(path);

    int kind = rf_vb_sysfs_kind(task->side, AT_FDCWD, path);
    int fd = kind == S_IFDIR ? rf_vb_sysfs_open(task, AT_FDCWD, path) : kind < 0 ? kind : -ENOTDIR;

    return (DIR *)rf_vb_file(task->side, rf_vb_result(fd));
}

struct dirent *readdir(DIR *folder)
{
    RF_VB_CALL(task);
    struct rf_vb_file *file = as_file(task, folder);

    return file ? rf_vb_sysfs_next(file) : RF_VB_REAL(readdir)(folder);
}

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"

int readdir_r(DIR *folder, struct dirent *entry, struct dirent **result)
{
    RF_VB_CALL(task);
    struct rf_vb_file *file = as_file(task, folder);

    if (!file)
        return RF_VB_REAL(readdir_r)(folder, entry, result);

    const struct dirent *next = rf_vb_sysfs_next(file);

    if (next)
        memcpy(entry, next, offsetof(struct dirent, d_name) + strlen(next->d_name) + 1);
    *result = next ? entry : NULL;
    return 0;
}

#pragma clang diagnostic pop

int dirfd(DIR *folder)
{
    const struct rf_vb_file *file = as_file(rf_vb_caller, folder);

    return file ? file->fd : RF_VB_REAL(dirfd)(folder);
}

int closedir(DIR *folder)
{
    RF_VB_CALL(task);
    const struct rf_vb_file *file = as_file(task, folder);

    return file ? rf_vb_file_close(task->side, file->fd) : RF_VB_REAL(closedir)(folder);
}
