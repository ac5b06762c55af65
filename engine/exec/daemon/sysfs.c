/* The files by which rdma-core finds a device, in a folder that only our user can enter. */
#include "exec/daemon/daemon.h"

#include "base/core.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERBS "sys/class/infiniband_verbs/"
#define DEVICE "sys/class/infiniband/rxe0/"
#define PORT DEVICE "ports/1/"

enum {
    TEXT_BYTES = 64,
    USED_GIDS = 2,
    WALK_DESCRIPTORS = 8,
};

static const char *const fixed_files[][2] = {
    {VERBS "abi_version", "6"},
    {VERBS "uverbs0/abi_version", "2"},
    {VERBS "uverbs0/ibdev", "rxe0"},
    {VERBS "uverbs0/dev", "0:0"}, /* the library then accepts any character device */
    {"sys/class/misc/rdma_cm/abi_version", "4"},
    {DEVICE "node_type", "1: CA"},
    {DEVICE "node_desc", "rocefuzz"},
    {DEVICE "fw_ver", "0.0.0"},
    {PORT "state", "4: ACTIVE"},
    {PORT "phys_state", "5: LinkUp"},
    {PORT "link_layer", "Ethernet"},
    {PORT "rate", "10 Gb/sec (1X FDR10)"},
    {PORT "pkeys/0", "0xffff"},
};

static void make_path(const struct roce_daemon *daemon, const char *name, char *path)
{
    snprintf(path, PATH_MAX, "%s/%s", daemon->folder, name);
    for (char *slash = path + strlen(daemon->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool put(const struct roce_daemon *daemon, const char *name, const char *text)
{
    char path[PATH_MAX];

    make_path(daemon, name, path);

    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);

    if (fd < 0)
        return false;

    bool written = dprintf(fd, "%s\n", text) == (int)strlen(text) + 1;

    return close(fd) == 0 && written;
}

static bool put_device_node(const struct roce_daemon *daemon, const char *name)
{
    char path[PATH_MAX];

    make_path(daemon, name, path);
    return symlink("/dev/null", path) == 0;
}

static const char *in_groups(const uint8_t *bytes, size_t count, char *text)
{
    int length = 0;

    for (size_t i = 0; i < count; i += 2)
        length += sprintf(text + length, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
    return text;
}

static bool put_numbered(const struct roce_daemon *daemon, const char *folder, int index,
                         const char *text)
{
    char name[PATH_MAX / 2];

    snprintf(name, sizeof(name), PORT "%s/%d", folder, index);
    return put(daemon, name, text);
}

static bool put_gid(const struct roce_daemon *daemon, int index)
{
    struct roce_gid gid = index < USED_GIDS ? daemon->settings.address : (struct roce_gid){{0}};
    char text[TEXT_BYTES];

    return put_numbered(daemon, "gids", index, in_groups(gid.raw, sizeof(gid.raw), text)) &&
           put_numbered(daemon, "gid_attrs/types", index, "RoCE v2") &&
           (index >= USED_GIDS ||
            put_numbered(daemon, "gid_attrs/ndevs", index, daemon->interface));
}

static bool fill(const struct roce_daemon *daemon)
{
    uint64_t guid = htobe64(daemon->shm->guid);
    char text[TEXT_BYTES];
    char interface[PATH_MAX / 2];

    for (size_t i = 0; i < ROCE_COUNT_OF(fixed_files); i++)
        if (!put(daemon, fixed_files[i][0], fixed_files[i][1]))
            return false;
    for (int i = 0; i < ROCE_MAX_GIDS; i++)
        if (!put_gid(daemon, i))
            return false;
    in_groups((const uint8_t *)&guid, sizeof(guid), text);
    snprintf(interface, sizeof(interface), DEVICE "device/net/%s/operstate", daemon->interface);
    return put(daemon, DEVICE "node_guid", text) && put(daemon, DEVICE "sys_image_guid", text) &&
           put(daemon, interface, "up") && put(daemon, DEVICE "parent", daemon->interface) &&
           put_device_node(daemon, "dev/infiniband/uverbs0") &&
           put_device_node(daemon, "dev/infiniband/rdma_cm");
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
