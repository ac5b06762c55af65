/* Comparing texts without the C library, whose comparisons would feed the fuzzer. */
#ifndef RF_VERBS_TEXT_H
#define RF_VERBS_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* What follows `start` in a text, or NULL. */
static inline const char *rf_vb_after(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return *start ? NULL : text;
}

static inline bool rf_vb_same(const char *text, const char *other)
{
    const char *rest = rf_vb_after(text, other);

    return rest && !*rest;
}

/* The paths that are served. */

static inline bool rf_vb_is_random_path(const char *path)
{
    return rf_vb_same(path, "/dev/urandom") || rf_vb_same(path, "/dev/random");
}

static inline bool rf_vb_is_device_path(const char *path)
{
    return rf_vb_after(path, "/sys/class/infiniband") ||
           rf_vb_after(path, "/sys/class/misc/rdma_cm") || rf_vb_after(path, "/dev/infiniband");
}

/* A call that ends in a jump leaves only its helper's frame. */
static inline bool rf_vb_is_public_call(const char *name)
{
    return rf_vb_after(name, "rdma_") ||
           (rf_vb_after(name, "ibv_") && !rf_vb_after(name, "ibv_cmd_"));
}

#endif
