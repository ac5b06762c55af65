/* The making of a QP, for the application and for QP1 alike. */
#ifndef ROCE_TRANSPORT_QP_CREATE_H
#define ROCE_TRANSPORT_QP_CREATE_H

#include "objects/qp.h"

/* attr must be valid. pd is NULL for QP1. */
ROCE_MUST_USE int roce_qp_build(struct roce_device *device, struct roce_pd *pd,
                                const struct roce_qp_init_attr *attr, struct roce_qp **qp);

#endif
