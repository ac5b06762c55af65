/* The async events of one CQ, SRQ or QP, on their way to its handler. */
#ifndef ROCE_OBJECTS_ASYNC_H
#define ROCE_OBJECTS_ASYNC_H

#include "base/task.h"

struct roce_async {
    struct roce_task task;
    roce_async_handler *handler;
    void *context;
    uint8_t count;
    uint8_t pending[ROCE_ASYNC_QP_LAST_WQE_REACHED + 1]; /* oldest first, each type at most once */
};

/* The owner's step function passes its roce_async on to roce_async_deliver. */
void roce_async_init(struct roce_async *async, struct roce_object *owner,
                     bool (*step)(struct roce_object *owner), roce_async_handler *handler,
                     void *context);
bool roce_async_deliver(struct roce_async *async);

/* Cannot fail, and does not yield. */
void roce_async_raise(struct roce_async *async, enum roce_async_type type);

#endif
