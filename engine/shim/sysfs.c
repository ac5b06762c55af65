#include "shim/sysfs.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

#define VERBS "/sys/class/infiniband_verbs/"
#define PORT "ports/1/"

/* A path that does not start at the root lies in the device's folder. */
struct listing {
    struct roce_shim_sysfs *sysfs;
    const char *device_name;
};

__attribute__((format(printf, 3, 4))) static void add(const struct listing *listing,
                                                      const char *text, const char *path, ...)
{
    struct roce_shim_file *file = &listing->sysfs->files[listing->sysfs->count++];
    size_t start = 0;
    va_list values;

    *file = (struct roce_shim_file){0};
    if (*path != '/')
        start = sprintf(file->path, "/sys/class/infiniband/%s/", listing->device_name);
    va_start(values, path);
    file->path_length =
        start + vsnprintf(file->path + start, sizeof(file->path) - start, path, values);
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

static void add_gids(const struct listing *listing, const struct roce_profile *profile,
                     const struct roce_device_attr *device, const char *interface)
{
    struct roce_gid gids[ROCE_MAX_GIDS];
    char text[ROCE_SHIM_TEXT_BYTES];

    for (unsigned i = 0; i < ROCE_MAX_GIDS; i++) {
        gids[i] = roce_profile_gid(profile, device, i);
        add(listing, in_groups(&gids[i], sizeof(*gids), text), PORT "gids/%u", i);
    }
    for (unsigned i = 0; i < ROCE_MAX_GIDS; i++) {
        bool version_1 = profile->infiniband || (profile->gids.entries[i] & ROCE_GID_V1);

        add(listing, version_1 ? "IB/RoCE v1" : "RoCE v2", PORT "gid_attrs/types/%u", i);
    }
    for (unsigned i = 0; i < ROCE_MAX_GIDS && !profile->infiniband; i++) {
        if (!roce_gid_is_any(&gids[i]))
            add(listing, interface, PORT "gid_attrs/ndevs/%u", i);
    }
}

static void add_port(const struct listing *listing, const struct roce_profile *profile,
                     const struct roce_device_attr *device, const char *interface)
{
    char text[ROCE_SHIM_TEXT_BYTES];

    add(listing, "4: ACTIVE", PORT "state");
    add(listing, "5: LinkUp", PORT "phys_state");
    add(listing, profile->infiniband ? "InfiniBand" : "Ethernet", PORT "link_layer");
    add(listing, profile->rate, PORT "rate");
    if (profile->infiniband) {
        snprintf(text, sizeof(text), "0x%x", roce_lid_of(&device->gids[0]));
        add(listing, text, PORT "lid");
    }
    for (unsigned i = 0; i < device->pkey_count; i++) {
        snprintf(text, sizeof(text), "0x%04x", device->pkeys[i]);
        add(listing, text, PORT "pkeys/%u", i);
    }
    add_gids(listing, profile, device, interface);
}

void roce_shim_sysfs_fill(struct roce_shim_sysfs *sysfs, const struct roce_profile *profile,
                          const struct roce_device_attr *device, const char *interface)
{
    const struct listing *listing = &(struct listing){sysfs, profile->device_name};
    uint64_t guid = htobe64(device->guid);
    char text[ROCE_SHIM_TEXT_BYTES];

    sysfs->count = 0;
    add(listing, NULL, ROCE_SHIM_VERBS_NODE);
    add(listing, NULL, ROCE_SHIM_CM_NODE);
    add(listing, "4", "/sys/class/misc/rdma_cm/abi_version");
    add(listing, "2", VERBS "uverbs0/abi_version");
    add(listing, profile->device_name, VERBS "uverbs0/ibdev");
    add(listing, "0:0", VERBS "uverbs0/dev"); /* the library then accepts any character device */
    add(listing, "6", VERBS "abi_version");
    add(listing, "1: CA", "node_type");
    add(listing, "rocefuzz", "node_desc");
    add(listing, profile->firmware, "fw_ver");
    add_port(listing, profile, device, interface);
    add(listing, in_groups(&guid, sizeof(guid), text), "node_guid");
    add(listing, text, "sys_image_guid");
    add(listing, interface, "parent");
    add(listing, "up", "device/net/%s/operstate", interface);
    /* By this, rdma-core picks its rxe provider for a device of another name. */
    if (profile->part_id)
        add(listing, "rdma_device:Nrxe0", "device/modalias");
}
