/* Listing folders. The device's are served, and all others are the real ones. */
#include "shim/sysfs.h"
#include "verbs/checks.h"
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef int entry_filter(const struct dirent *entry);
typedef int entry_order(const struct dirent **one, const struct dirent **other);

/* A side's DIR is its file, or NULL for a real one. */
static struct rf_vb_file *as_file(const struct rf_vb_task *task, DIR *folder)
{
    for (int i = 0; task && i < RF_VB_MAX_FILES; i++) {
        if (task->side->files[i] == (void *)folder)
            return task->side->files[i];
    }
    return NULL;
}

static DIR *open_served(int at, const char *path)
{
    RF_VB_CALL(task);
    int kind = rf_vb_sysfs_kind(task->side, at, path);
    int fd = kind == S_IFDIR ? rf_vb_sysfs_open(task, at, path) : kind < 0 ? kind : -ENOTDIR;

    return (DIR *)rf_vb_file(task->side, rf_vb_result(fd));
}

DIR *opendir(const char *path)
{
    if (rf_vb_serves_path(rf_vb_caller, AT_FDCWD, path))
        return open_served(AT_FDCWD, path);

    RF_VB_CALL(task);

    return RF_VB_REAL(opendir)(path);
}

DIR *fdopendir(int fd)
{
    RF_VB_CALL(task);

    if (rf_vb_serves(task, fd)) {
        struct rf_vb_file *file = rf_vb_file(task->side, fd);

        if (file && rf_vb_sysfs_is_folder(file))
            return (DIR *)file;
        errno = file ? ENOTDIR : EBADF;
        return NULL;
    }

    DIR *folder = RF_VB_REAL(fdopendir)(fd);

    if (task && folder) /* closedir will close it */
        rf_vb_untrack_fd(task->side, fd);
    return folder;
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

void rewinddir(DIR *folder)
{
    struct rf_vb_file *file = as_file(rf_vb_caller, folder);

    if (file)
        rf_vb_sysfs_rewind(file);
    else
        RF_VB_REAL(rewinddir)(folder);
}

long telldir(DIR *folder)
{
    RF_VB_CALL(task);

    if (as_file(task, folder))
        rf_vb_unserved(task, "telldir on a folder of the device");
    return RF_VB_REAL(telldir)(folder);
}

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

/* A served folder has few entries. scandir64's functions take the same struct under another name.
 */
__attribute__((no_sanitize("undefined"))) static int scan_served(int at, const char *path,
                                                                 struct dirent ***list,
                                                                 entry_filter *filter,
                                                                 entry_order *order)
{
    DIR *folder = open_served(at, path);
    int count = 0;

    if (!folder)
        return -1;
    *list = calloc(ROCE_SHIM_MAX_FILES, sizeof(struct dirent *));
    for (const struct dirent *entry; *list && (entry = readdir(folder));) {
        struct dirent *copy = !filter || filter(entry) ? malloc(sizeof(*copy)) : NULL;

        if (copy)
            (*list)[count++] = memcpy(copy, entry, sizeof(*copy));
    }
    closedir(folder);
    if (count && order)
        qsort(*list, count, sizeof(struct dirent *), (__compar_fn_t)order);
    return *list ? count : -1;
}

int scandirat(int at, const char *path, struct dirent ***list, entry_filter *filter,
              entry_order *order)
{
    return rf_vb_serves_path(rf_vb_caller, at, path)
               ? scan_served(at, path, list, filter, order)
               : RF_VB_REAL(scandirat)(at, path, list, filter, order);
}

int scandir(const char *path, struct dirent ***list, entry_filter *filter, entry_order *order)
{
    return rf_vb_serves_path(rf_vb_caller, AT_FDCWD, path)
               ? scan_served(AT_FDCWD, path, list, filter, order)
               : RF_VB_REAL(scandir)(path, list, filter, order);
}
