/* Serves the device's files, and the folders that hold them. */
#include "shim/sysfs.h"
#include "verbs/device.h"
#include "verbs/files.h"
#include "verbs/profile.h"
#include "verbs/text.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

struct entry {
    struct rf_vb_file file;
    char path[ROCE_SHIM_PATH_BYTES];
    const char *text; /* what is left to read; NULL for a folder */
    size_t listed;    /* how many of the device's files a folder has passed */
};

bool rf_vb_serves_path(const struct rf_vb_task *task, int at, const char *path)
{
    return task && path && (path[0] == '/' ? rf_vb_is_device_path(path) : rf_vb_serves(task, at));
}

static bool same_gids(const struct roce_gid_table *one, const struct roce_gid_table *other)
{
    bool same = true;

    for (size_t i = 0; i < ROCE_MAX_GIDS; i++)
        same &= one->entries[i] == other->entries[i];
    return same;
}

/* Only a node's GID table may differ from run to run. */
static const struct roce_shim_sysfs *sysfs_of(const struct rf_vb_side *side)
{
    static struct roce_shim_sysfs all[RF_MAX_NODES];
    static struct roce_gid_table tables[RF_MAX_NODES];
    struct roce_shim_sysfs *sysfs = &all[side->node];

    if (same_gids(&tables[side->node], &side->profile.gids))
        return sysfs;
    tables[side->node] = side->profile.gids;
    roce_shim_sysfs_fill(sysfs, &side->profile, roce_device_attr(roce_pd_device(side->device_pd)),
                         rf_vb_interface());
    return sysfs;
}

/* Whether a file has the first `length` bytes of a path as its own, or as one of its folders'. */
static bool lies_at(const struct roce_shim_file *file, const char *path, size_t length)
{
    if (file->path_length != length && file->path[length] != '/')
        return false;
    while (length && file->path[length - 1] == path[length - 1])
        length--;
    return !length;
}

static ssize_t read_text(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    struct entry *entry = (struct entry *)file;

    (void)peek;
    if (!entry->text)
        return -EISDIR;
    length = strnlen(entry->text, length);
    memcpy(bytes, entry->text, length);
    entry->text += length;
    return (ssize_t)length;
}

static const struct rf_vb_file_type entry_type = {.read = read_text};

/* Fills in an entry's path and text, and returns the type bits of st_mode. */
static int look_up(const struct rf_vb_side *side, int at, const char *path, struct entry *entry)
{
    const struct roce_shim_sysfs *sysfs = sysfs_of(side);
    const struct rf_vb_file *folder = path[0] == '/' ? NULL : rf_vb_file(side, at);
    size_t length = 0;

    if (folder && folder->type != &entry_type)
        return -ENOTDIR;
    if (folder)
        length =
            snprintf(entry->path, sizeof(entry->path), "%s/", ((const struct entry *)folder)->path);
    for (; *path && length + 1 < sizeof(entry->path); path++) {
        if (*path != '/' || (path[1] && path[1] != '/'))
            entry->path[length++] = *path;
    }
    for (size_t i = 0; !*path && i < sysfs->count; i++) {
        const struct roce_shim_file *file = &sysfs->files[i];

        if (!lies_at(file, entry->path, length))
            continue;
        entry->path[length] = '\0';
        entry->text = file->path_length == length ? file->text : NULL;
        return !entry->text ? S_IFDIR : *entry->text ? S_IFREG : S_IFCHR;
    }
    return -ENOENT;
}

int rf_vb_sysfs_kind(const struct rf_vb_side *side, int at, const char *path)
{
    struct entry entry;

    return look_up(side, at, path, &entry);
}

int rf_vb_sysfs_open(struct rf_vb_task *task, int at, const char *path)
{
    struct entry *entry = rf_vb_file_create(task->side, &entry_type, sizeof(*entry), "file");
    int kind = look_up(task->side, at, path, entry);

    if (kind == S_IFCHR)
        return rf_vb_device_open(
            task, rf_vb_same(entry->path, ROCE_SHIM_CM_NODE) ? ROCE_FILE_CM : ROCE_FILE_VERBS);
    return kind < 0 ? kind : rf_vb_file_install(&entry->file);
}

bool rf_vb_sysfs_is_folder(const struct rf_vb_file *file)
{
    return file->type == &entry_type && !((const struct entry *)file)->text;
}

void rf_vb_sysfs_rewind(struct rf_vb_file *folder)
{
    ((struct entry *)folder)->listed = 0;
}

struct dirent *rf_vb_sysfs_next(struct rf_vb_file *folder)
{
    struct entry *entry = (struct entry *)folder;
    const struct roce_shim_sysfs *sysfs = sysfs_of(folder->side);
    size_t start = strlen(entry->path) + 1;

    while (entry->listed < sysfs->count) {
        const struct roce_shim_file *file = &sysfs->files[entry->listed++];

        if (!lies_at(file, entry->path, start - 1))
            continue;

        size_t length = strcspn(file->path + start, "/");

        if (file > sysfs->files && lies_at(file - 1, file->path, start + length))
            continue;

        struct dirent *next = rf_scratch(folder->side->world->run, sizeof(*next));

        next->d_ino = 1; /* code may skip an entry with 0 */
        next->d_type = file->path[start + length] ? DT_DIR : DT_UNKNOWN;
        memcpy(next->d_name, file->path + start, length);
        return next;
    }
    return NULL;
}
