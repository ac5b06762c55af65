/* Protection domains. */
#ifndef ROCE_OBJECTS_PD_H
#define ROCE_OBJECTS_PD_H

#include "objects/device.h"

struct roce_pd {
    struct roce_object object;
    struct roce_device *device;
    uint32_t users; /* members that the application has not destroyed */
};

/* A member counts as a user from joining until it is destroyed, and holds its reference until it is
 * freed. Leaving does both at once, and never drops the last reference. */
struct roce_pd *roce_pd_join(struct roce_pd *pd);
void roce_pd_leave(struct roce_pd *pd);

#endif
