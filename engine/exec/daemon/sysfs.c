/* The files by which rdma-core finds a device, in a folder that only our user can enter. */
#include "exec/daemon/daemon.h"

#include "base/core.h"
#include "shim/sysfs.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    USED_GIDS = 2,
    DEFAULT_PKEY = 0xffff,
    WALK_DESCRIPTORS = 8,
};

#define FLAGS_FILE "/flags"

static void write_flags(const struct roce_settings *settings, char *text)
{
    snprintf(text, ROCE_SHIM_TEXT_BYTES, "--profile %s%s%s", settings->profile->name,
             settings->interface ? " --interface " : "",
             settings->interface ? settings->interface : "");
}

static bool put(const struct roce_daemon *daemon, const struct roce_shim_file *file)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s%s", daemon->folder, file->path);
    for (char *slash = path + strlen(daemon->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    if (!file->text[0])
        return symlink("/dev/null", path) == 0;

    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);

    if (fd < 0)
        return false;

    bool written = dprintf(fd, "%s", file->text) == (int)strlen(file->text);

    return close(fd) == 0 && written;
}

static bool fill(const struct roce_daemon *daemon)
{
    const struct roce_device_attr device = {
        .guid = daemon->shm->guid,
        .gids = {daemon->settings.address, daemon->settings.address},
        .gid_count = USED_GIDS,
        .pkeys = {DEFAULT_PKEY},
        .pkey_count = 1,
    };
    struct roce_shim_sysfs sysfs;

    const struct roce_settings *settings = &daemon->settings;
    struct roce_shim_file flags = {.path = FLAGS_FILE};

    roce_shim_sysfs_fill(&sysfs, settings->profile, &device,
                         settings->interface ? settings->interface : daemon->interface);
    for (size_t i = 0; i < sysfs.count; i++) {
        if (!put(daemon, &sysfs.files[i]))
            return false;
    }
    write_flags(settings, flags.text);
    return put(daemon, &flags);
}

int roce_sysfs_check(const struct roce_settings *settings, const char *folder)
{
    char path[PATH_MAX];
    char theirs[ROCE_SHIM_TEXT_BYTES] = "";
    char ours[ROCE_SHIM_TEXT_BYTES];

    snprintf(path, sizeof(path), "%s" FLAGS_FILE, folder);

    int fd = open(path, O_RDONLY);
    bool known = read(fd, theirs, sizeof(theirs) - 1) > 0;

    close(fd);
    write_flags(settings, ours);
    if (!known || strcmp(ours, theirs) == 0)
        return 0;
    return roce_complain(-EBUSY,
                         "the device of this address is in use with %s; give the same, or another "
                         "--addr",
                         theirs);
}

int roce_sysfs_create(struct roce_daemon *daemon)
{
    /* Not $TMPDIR: that may be one job's, and go while other jobs still share the address. */
    static const char *const parents[] = {"/dev/shm", "/tmp", "/var/tmp"};
    int error = 0;

    for (size_t i = 0; i < ROCE_COUNT_OF(parents); i++) {
        snprintf(daemon->folder, sizeof(daemon->folder), "%s/rocefuzz-exec-XXXXXX", parents[i]);

        bool made = mkdtemp(daemon->folder);

        if (made && fill(daemon))
            return 0;
        error = -errno;
        if (made)
            roce_sysfs_remove(daemon);
    }
    return error;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    remove(path);
    return 0;
}

void roce_sysfs_remove(const struct roce_daemon *daemon)
{
    nftw(daemon->folder, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
