/* Which QPs of a device are in which multicast groups. */
#ifndef ROCE_OBJECTS_MULTICAST_H
#define ROCE_OBJECTS_MULTICAST_H

#include "objects/qp.h"

struct roce_membership {
    struct roce_list link; /* in the device's memberships */
    struct roce_gid group;
    struct roce_qp *qp; /* which cannot be destroyed meanwhile */
};

#endif
