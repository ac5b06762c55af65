/* Completion queues. */
#ifndef ROCE_OBJECTS_CQ_H
#define ROCE_OBJECTS_CQ_H

#include "base/ring.h"
#include "objects/async.h"
#include "objects/device.h"

enum roce_arming {
    ROCE_UNARMED,
    ROCE_ARMED_SOLICITED,
    ROCE_ARMED_ALL,
};

struct roce_cq {
    struct roce_object object;
    struct roce_device *device;
    struct roce_cq_attr attr;
    struct roce_ring completions; /* of struct roce_wc */
    uint32_t users;               /* queues of QPs that the application has not destroyed */
    bool overflowed;

    enum roce_arming arming;
    uint32_t notifications; /* that have fired, and are not yet handled */
    struct roce_task notify_task;
    struct roce_async async;

    struct roce_task *consumer; /* only the engine's own CQs have one */
};

/* A CQ of the engine's own, which wakes `consumer` at each completion and gives no events. */
ROCE_MUST_USE int roce_cq_create_internal(struct roce_device *device, uint32_t cqe,
                                          struct roce_task *consumer, struct roce_cq **cq);

/* Adds a completion, which is a hand-off; or loses it, and returns false without yielding. */
ROCE_MUST_USE bool roce_cq_push(struct roce_cq *cq, const struct roce_wc *wc, bool solicited);

/* Removes the completions of a QP. */
void roce_cq_purge(struct roce_cq *cq, struct roce_qp *qp);

#endif
