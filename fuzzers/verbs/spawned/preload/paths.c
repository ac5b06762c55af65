/* Calls that take a path. The device's paths are served, and all others are real. */
#include "shim/sysfs.h"
#include "verbs/spawned/preload/preload.h"
#include "verbs/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_served(long at, const char *path)
{
    return path[0] == '/' ? rf_vb_is_device_path(path) || rf_vb_is_random_path(path)
                          : rf_pl_is_served(at);
}

static long served_kind(long at, const char *path)
{
    return RF_PL_ASK(RF_SP_PATH_KIND, at, path, strlen(path));
}

static long open_served(long at, const char *path, long flags)
{
    if (rf_vb_same(path, ROCE_SHIM_VERBS_NODE) && !rf_pl_self.opens_device)
        rf_pl_unserved(
            "ibv_open_device past the dynamic linker, in a static libibverbs or by dlsym");

    long fd = RF_PL_ASK(RF_SP_OPEN, at, path, strlen(path));

    if (fd >= 0 && (flags & O_NONBLOCK))
        RF_PL_ASK(SYS_fcntl, fd, F_SETFL, O_NONBLOCK);
    return fd;
}

/* Another process may be waiting for a file. */
static long announce_change(long result, enum rf_pl_intent intent)
{
    if (result >= 0 && intent >= RF_PL_WRITE)
        RF_PL_ASK(RF_SP_WROTE_FILE);
    return result;
}

long rf_pl_open(long number, long *args)
{
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    const long *rest = number == SYS_openat ? args + 1 : args;
    const char *path = RF_PL_AS(char, rest[0]);
    long at = number == SYS_openat ? (int)args[0] : AT_FDCWD;
    long flags = number == SYS_creat ? O_CREAT | O_WRONLY | O_TRUNC : rest[1];
    enum rf_pl_intent intent = flags & O_TRUNC                 ? RF_PL_REPLACE
                               : flags & (O_ACCMODE | O_CREAT) ? RF_PL_WRITE
                                                               : RF_PL_READ;
    char buffer[PATH_MAX];

    if (!path)
        return -EFAULT;
    if (is_served(at, path))
        return open_served(at, path, flags);
    for (long fd = 0; fd <= STDERR_FILENO; fd++) {
        if (rf_vb_same(path, streams[fd]))
            return rf_pl_dup(SYS_dup, &fd);
    }
    if (rf_vb_same(path, "/dev/null"))
        intent = RF_PL_READ;
    path = rf_pl_real_path(at, path, intent, buffer);
    /* A named pipe or a terminal must not block the thread that has the turn. */
    return announce_change(rf_pl_adopt(RF_PL_KERNEL(SYS_openat, at, path, flags | O_NONBLOCK,
                                                    rest[number == SYS_creat ? 1 : 2]),
                                       0),
                           intent);
}

long rf_pl_stat(long number, long *args)
{
    bool has_folder = number == SYS_newfstatat || number == SYS_fstat;
    const char *path = number == SYS_fstat ? "" : RF_PL_AS(char, args[has_folder]);
    struct stat *status = RF_PL_AS(struct stat, args[number == SYS_newfstatat ? 2 : 1]);
    long at = has_folder ? (int)args[0] : AT_FDCWD;
    long flags = number == SYS_newfstatat ? args[3]
                 : number == SYS_lstat    ? AT_SYMLINK_NOFOLLOW
                 : number == SYS_fstat    ? AT_EMPTY_PATH
                                          : 0;
    char buffer[PATH_MAX];

    path = path ? path : "";
    if (!is_served(at, path))
        return RF_PL_KERNEL(SYS_newfstatat, at, rf_pl_real_path(at, path, RF_PL_LOOK, buffer),
                            status, flags);

    long kind = served_kind(at, path);

    if (kind >= 0)
        *status = (struct stat){.st_mode = kind | S_IRUSR | S_IWUSR, .st_nlink = 1};
    return kind < 0 ? kind : 0;
}

/* A call's paths: which argument each is, counting from 1, and whether a folder comes before it. */
struct use {
    int call;
    bool has_folders;
    struct {
        unsigned argument;
        enum rf_pl_intent intent;
    } paths[2];
};

static const struct use uses[] = {
    {SYS_access, false, {{1, RF_PL_LOOK}}},
    {SYS_faccessat, true, {{2, RF_PL_LOOK}}},
    {SYS_statfs, false, {{1, RF_PL_LOOK}}},
    {SYS_readlink, false, {{1, RF_PL_LOOK}}},
    {SYS_readlinkat, true, {{2, RF_PL_LOOK}}},
    {SYS_chdir, false, {{1, RF_PL_ENTER}}},
    {SYS_mkdir, false, {{1, RF_PL_WRITE}}},
    {SYS_mkdirat, true, {{2, RF_PL_WRITE}}},
    {SYS_chmod, false, {{1, RF_PL_WRITE}}},
    {SYS_fchmodat, true, {{2, RF_PL_WRITE}}},
    {SYS_truncate, false, {{1, RF_PL_WRITE}}},
    {SYS_symlink, false, {{2, RF_PL_WRITE}}},
    {SYS_link, false, {{1, RF_PL_WRITE}, {2, RF_PL_WRITE}}},
    {SYS_rmdir, false, {{1, RF_PL_REMOVE}}},
    {SYS_unlink, false, {{1, RF_PL_REMOVE}}},
    {SYS_unlinkat, true, {{2, RF_PL_REMOVE}}},
    {SYS_rename, false, {{1, RF_PL_REMOVE}, {2, RF_PL_REPLACE}}},
    {SYS_renameat, true, {{2, RF_PL_REMOVE}, {4, RF_PL_REPLACE}}},
    {SYS_renameat2, true, {{2, RF_PL_REMOVE}, {4, RF_PL_REPLACE}}},
};

static long use_served_path(long number, long at, const char *path)
{
    long kind = served_kind(at, path);

    if (kind < 0 || number == SYS_access || number == SYS_faccessat)
        return kind < 0 ? kind : 0;
    return number == SYS_readlink || number == SYS_readlinkat ? -EINVAL : -EACCES;
}

long rf_pl_use_path(long number, long *args)
{
    const struct use *use = uses;
    char buffers[2][PATH_MAX];

    while (use->call != number)
        use++;
    for (int i = 0; i < 2 && use->paths[i].argument; i++) {
        long *path = &args[use->paths[i].argument - 1];
        long at = use->has_folders ? (int)path[-1] : AT_FDCWD;

        if (!*path)
            return -EFAULT;
        if (is_served(at, RF_PL_AS(char, *path)))
            return use_served_path(number, at, RF_PL_AS(char, *path));
        *path = (long)rf_pl_real_path(at, RF_PL_AS(char, *path), use->paths[i].intent, buffers[i]);
    }
    return announce_change(rf_pl_to_kernel(number, args), use->paths[0].intent);
}
