#include "shim/sysfs.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

#define VERBS "/sys/class/infiniband_verbs/"
#define DEVICE "/sys/class/infiniband/rxe0/"
#define PORT DEVICE "ports/1/"

static const char *const fixed_files[][2] = {
    {ROCE_SHIM_VERBS_NODE, NULL},
    {ROCE_SHIM_CM_NODE, NULL},
    {"/sys/class/misc/rdma_cm/abi_version", "4"},
    {VERBS "uverbs0/abi_version", "2"},
    {VERBS "uverbs0/ibdev", "rxe0"},
    {VERBS "uverbs0/dev", "0:0"}, /* the library then accepts any character device */
    {VERBS "abi_version", "6"},
    {DEVICE "node_type", "1: CA"},
    {DEVICE "node_desc", "rocefuzz"},
    {DEVICE "fw_ver", "0.0.0"},
    {PORT "state", "4: ACTIVE"},
    {PORT "phys_state", "5: LinkUp"},
    {PORT "link_layer", "Ethernet"},
    {PORT "rate", "10 Gb/sec (1X FDR10)"},
};

__attribute__((format(printf, 3, 4))) static void add(struct roce_shim_sysfs *sysfs,
                                                      const char *text, const char *path, ...)
{
    struct roce_shim_file *file = &sysfs->files[sysfs->count++];
    va_list values;

    va_start(values, path);
    file->path_length = vsnprintf(file->path, sizeof(file->path), path, values);
    va_end(values);
    snprintf(file->text, sizeof(file->text), text ? "%s\n" : "%.0s", text ? text : "");
}

static const char *in_groups(const void *start, size_t count, char *text)
{
    const uint8_t *bytes = start;
    int length = 0;

    for (size_t i = 0; i < count; i += 2)
        length += sprintf(text + length, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
    return text;
}

void roce_shim_sysfs_fill(struct roce_shim_sysfs *sysfs, const struct roce_device_attr *device,
                          const char *interface)
{
    uint64_t guid = htobe64(device->guid);
    char text[ROCE_SHIM_TEXT_BYTES];

    sysfs->count = 0;
    for (size_t i = 0; i < sizeof(fixed_files) / sizeof(*fixed_files); i++)
        add(sysfs, fixed_files[i][1], "%s", fixed_files[i][0]);
    for (unsigned i = 0; i < device->pkey_count; i++) {
        snprintf(text, sizeof(text), "0x%04x", device->pkeys[i]);
        add(sysfs, text, PORT "pkeys/%u", i);
    }
    for (unsigned i = 0; i < ROCE_MAX_GIDS; i++)
        add(sysfs, in_groups(&device->gids[i], sizeof(*device->gids), text), PORT "gids/%u", i);
    for (unsigned i = 0; i < ROCE_MAX_GIDS; i++)
        add(sysfs, "RoCE v2", PORT "gid_attrs/types/%u", i);
    for (unsigned i = 0; i < device->gid_count; i++)
        add(sysfs, interface, PORT "gid_attrs/ndevs/%u", i);
    add(sysfs, in_groups(&guid, sizeof(guid), text), DEVICE "node_guid");
    add(sysfs, text, DEVICE "sys_image_guid");
    add(sysfs, interface, DEVICE "parent");
    add(sysfs, "up", DEVICE "device/net/%s/operstate", interface);
}
