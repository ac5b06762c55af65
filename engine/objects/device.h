/* A device and its one port. */
#ifndef ROCE_OBJECTS_DEVICE_H
#define ROCE_OBJECTS_DEVICE_H

#include "base/object.h"
#include "base/table.h"

#include <roce/mad.h>

enum {
    ROCE_COUNTERS = ROCE_COUNTER_ECN_MARKS_RECEIVED + 1,
    ROCE_PORT_NUM = 1,
    ROCE_DEFAULT_PKEY = 0xffff,
};

struct roce_cm;

struct roce_device {
    struct roce_object object;
    struct roce_list link; /* in the engine's devices */
    struct roce_device_attr attr;
    bool removed;
    uint16_t last_ip_id;

    struct roce_table qps;        /* by number */
    struct roce_list all_qps;     /* oldest first */
    struct roce_table regions;    /* MRs and MWs, by the upper 24 bits of their keys */
    struct roce_list memberships; /* of QPs in multicast groups */
    uint64_t counters[ROCE_COUNTERS];

    struct roce_cm *cm; /* freed with the device, because its task may be running at removal */
    /* QP1's receive queue is about to be used. This may post to it. */
    void (*refill_gsi)(struct roce_device *device);
};

static inline void roce_count(struct roce_device *device, enum roce_counter counter)
{
    device->counters[counter]++;
}

/* These give NULL and -1 where there is none. No reference is taken. */
struct roce_qp *roce_device_find_qp(const struct roce_device *device, uint32_t qp_num);
int roce_device_find_gid(const struct roce_device *device, const struct roce_gid *gid);

/* Whether two P_Keys name one partition, of which at least one is a full member. */
bool roce_pkeys_match(uint16_t a, uint16_t b);

/* roce_object_create for what belongs to a device, giving -ENODEV or -ENOMEM in *error. */
ROCE_MUST_USE void *roce_device_create_object(struct roce_device *device,
                                              enum roce_object_kind kind, size_t size,
                                              void (*finalize)(struct roce_object *object),
                                              int *error);

#endif
