/* A device's part of the CM: the client of QP1 that sends and receives its messages. */
#ifndef ROCE_CM_AGENT_H
#define ROCE_CM_AGENT_H

#include "base/task.h"

#include <roce/mad.h>

/* It is freed with its device, because its task may be running when the device is removed. */
struct roce_cm {
    struct roce_device *device;
    struct roce_cq *cq;
    struct roce_qp *qp;
    struct roce_task task;
    struct roce_list posted;  /* the buffers that QP1 has */
    struct roce_list waiting; /* those that wait for room in its send queue */
    uint32_t waiting_count;
    uint32_t sends;
    uint32_t receives;
    struct roce_list connections;
};

/* A message that has come in. */
struct roce_cm_arrival {
    struct roce_cm *cm;
    struct roce_ah_attr sender;
    uint16_t pkey_index;
    struct roce_mad mad;
};

/* Sets device->cm. After a failure, roce_cm_agent_stop releases what was made. */
ROCE_MUST_USE int roce_cm_agent_start(struct roce_device *device);
void roce_cm_agent_stop(struct roce_cm *cm);

/* Sends a message once. One that finds no memory or no room is lost, as it might be on the wire.
 * The caller holds the lock. */
void roce_cm_agent_send(struct roce_cm *cm, const struct roce_ah_attr *to, uint16_t pkey_index,
                        const struct roce_mad *mad);

#endif
