/* What rdma-core reads to find a side's one device. */
#include "verbs/files.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define VERBS "/sys/class/infiniband_verbs"
#define DEVICE "/sys/class/infiniband/rxe0"
#define PORT DEVICE "/ports/1"

enum {
    PATH_BYTES = 128,
    TEXT_BYTES = 48,
};

struct entry {
    struct rf_vb_file file;
    char path[PATH_BYTES];
    char text[TEXT_BYTES];
    size_t taken;
    struct dirent *listed;
};

static const char *const fixed_files[][2] = {
    {VERBS "/abi_version", "6"},
    {VERBS "/uverbs0/abi_version", "2"},
    {VERBS "/uverbs0/ibdev", "rxe0"},
    {VERBS "/uverbs0/dev", "0:0"}, /* the library then accepts any character device */
    {"/sys/class/misc/rdma_cm/abi_version", "4"},
    {DEVICE "/node_type", "1: CA"},
    {DEVICE "/fw_ver", "0.0.0"},
    {PORT "/state", "4: ACTIVE"},
    {PORT "/link_layer", "Ethernet"},
};

/* With the one entry that each shows. */
static const char *const folders[][2] = {
    {VERBS, "uverbs0"},
    {VERBS "/uverbs0", NULL},
    {"/sys/class/infiniband", "rxe0"},
    {DEVICE, NULL},
};

bool rf_vb_is_device_path(const char *path)
{
    return rf_vb_after(path, "/sys/class/infiniband") ||
           rf_vb_after(path, "/sys/class/misc/rdma_cm") || rf_vb_after(path, "/dev/infiniband");
}

bool rf_vb_serves_path(const struct rf_vb_task *task, int at, const char *path)
{
    return task && path && (path[0] == '/' ? rf_vb_is_device_path(path) : rf_vb_serves(task, at));
}

/* The digit that ends a path in this folder, or else UINT_MAX. */
static unsigned index_in(const char *path, const char *folder)
{
    const char *name = rf_vb_after(path, folder);

    return name && name[0] >= '0' && name[0] <= '9' && !name[1] ? (unsigned)name[0] - '0' : ~0U;
}

static void write_groups(const uint8_t *bytes, size_t count, char *text)
{
    for (size_t i = 0; i < count; i += 2)
        text += sprintf(text, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
}

static bool find_text(const struct rf_vb_side *side, const char *path, char *text)
{
    const struct roce_device_attr *attr = roce_device_attr(roce_pd_device(side->anchor));
    uint64_t guid = htobe64(attr->guid);
    unsigned index;

    for (size_t i = 0; i < sizeof(fixed_files) / sizeof(*fixed_files); i++) {
        if (rf_vb_same(path, fixed_files[i][0]))
            return snprintf(text, TEXT_BYTES, "%s", fixed_files[i][1]) > 0;
    }
    if (rf_vb_same(path, DEVICE "/node_guid"))
        write_groups((const uint8_t *)&guid, sizeof(guid), text);
    else if ((index = index_in(path, PORT "/gids/")) < ROCE_MAX_GIDS)
        write_groups(attr->gids[index].raw, sizeof(attr->gids[index].raw), text);
    else if ((index = index_in(path, PORT "/pkeys/")) < attr->pkey_count)
        snprintf(text, TEXT_BYTES, "0x%04x", attr->pkeys[index]);
    else if (index_in(path, PORT "/gid_attrs/types/") < ROCE_MAX_GIDS)
        snprintf(text, TEXT_BYTES, "RoCE v2");
    else
        return false;
    return true;
}

static const char *const *find_folder(const char *path)
{
    for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++) {
        if (rf_vb_same(path, folders[i][0]))
            return folders[i];
    }
    return NULL;
}

static bool is_node(const char *path, enum roce_file_kind kind)
{
    return rf_vb_same(path,
                      kind == ROCE_FILE_CM ? "/dev/infiniband/rdma_cm" : "/dev/infiniband/uverbs0");
}

static ssize_t read_text(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    struct entry *entry = (struct entry *)file;
    size_t left = strlen(entry->text) - entry->taken;

    (void)peek;
    length = length < left ? length : left;
    memcpy(bytes, entry->text + entry->taken, length);
    entry->taken += length;
    return (ssize_t)length;
}

static const struct rf_vb_file_type entry_type = {.read = read_text};

static int make_absolute(const struct rf_vb_side *side, int at, const char *path, char *absolute)
{
    const struct rf_vb_file *folder = path[0] == '/' ? NULL : rf_vb_file(side, at);

    if (folder && folder->type != &entry_type)
        return -ENOTDIR;
    snprintf(absolute, PATH_BYTES, "%s%s%s", folder ? ((const struct entry *)folder)->path : "",
             folder ? "/" : "", path);
    return 0;
}

int rf_vb_sysfs_kind(const struct rf_vb_side *side, int at, const char *path)
{
    char absolute[PATH_BYTES];
    char text[TEXT_BYTES];
    int error = make_absolute(side, at, path, absolute);

    if (error)
        return error;
    if (is_node(absolute, ROCE_FILE_VERBS) || is_node(absolute, ROCE_FILE_CM))
        return S_IFCHR;
    if (find_folder(absolute))
        return S_IFDIR;
    return find_text(side, absolute, text) ? S_IFREG : -ENOENT;
}

int rf_vb_sysfs_open(struct rf_vb_task *task, int at, const char *path)
{
    if (is_node(path, ROCE_FILE_VERBS) || is_node(path, ROCE_FILE_CM))
        return rf_vb_device_open(task,
                                 is_node(path, ROCE_FILE_CM) ? ROCE_FILE_CM : ROCE_FILE_VERBS);

    struct entry *entry = rf_vb_file_create(task->side, &entry_type, sizeof(*entry), "file");
    int error = make_absolute(task->side, at, path, entry->path);

    if (error)
        return error;
    if (find_text(task->side, entry->path, entry->text))
        entry->text[strlen(entry->text)] = '\n';
    else if (!find_folder(entry->path))
        return -ENOENT;
    return rf_vb_file_install(&entry->file);
}

bool rf_vb_sysfs_is_folder(const struct rf_vb_file *file)
{
    return file->type == &entry_type && find_folder(((const struct entry *)file)->path);
}

void rf_vb_sysfs_rewind(struct rf_vb_file *folder)
{
    ((struct entry *)folder)->listed = NULL;
}

struct dirent *rf_vb_sysfs_next(struct rf_vb_file *folder)
{
    struct entry *entry = (struct entry *)folder;
    const char *const *found = find_folder(entry->path);

    if (entry->listed || !found || !found[1])
        return NULL;
    entry->listed = rf_scratch(folder->side->world->run, sizeof(*entry->listed));
    entry->listed->d_ino = 1; /* code may skip an entry with 0 */
    snprintf(entry->listed->d_name, sizeof(entry->listed->d_name), "%s", found[1]);
    return entry->listed;
}
