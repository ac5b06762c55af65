/* The files under /sys and /dev by which rdma-core finds the device. */
#ifndef ROCE_SHIM_SYSFS_H
#define ROCE_SHIM_SYSFS_H

#include "shim/profiles.h"

#define ROCE_SHIM_VERBS_NODE "/dev/infiniband/uverbs0"
#define ROCE_SHIM_CM_NODE "/dev/infiniband/rdma_cm"

enum {
    ROCE_SHIM_PATH_BYTES = 128,
    ROCE_SHIM_TEXT_BYTES = 48,
    ROCE_SHIM_MAX_FILES = 24 + 3 * ROCE_MAX_GIDS + ROCE_MAX_PKEYS,
};

/* The files of one folder follow each other. */
struct roce_shim_sysfs {
    size_t count;
    struct roce_shim_file {
        size_t path_length;
        char path[ROCE_SHIM_PATH_BYTES];
        char text[ROCE_SHIM_TEXT_BYTES]; /* a line; empty for a character device */
    } files[ROCE_SHIM_MAX_FILES];
};

/* Lists the files of a device that is on this network interface. */
void roce_shim_sysfs_fill(struct roce_shim_sysfs *sysfs, const struct roce_profile *profile,
                          const struct roce_device_attr *device, const char *interface);

#endif
