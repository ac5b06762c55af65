/* Address handles. */
#ifndef ROCE_OBJECTS_AH_H
#define ROCE_OBJECTS_AH_H

#include "objects/pd.h"

enum {
    ROCE_DEFAULT_HOP_LIMIT = 64
};

struct roce_ah {
    struct roce_object object;
    struct roce_pd *pd;
    struct roce_ah_attr attr;
};

bool roce_ah_attr_valid(const struct roce_device *device, const struct roce_ah_attr *attr);

#endif
