/* Shared receive queues. */
#ifndef ROCE_OBJECTS_SRQ_H
#define ROCE_OBJECTS_SRQ_H

#include "objects/async.h"
#include "objects/pd.h"
#include "objects/recv_queue.h"

struct roce_srq {
    struct roce_object object;
    struct roce_pd *pd;
    struct roce_recv_queue queue;
    uint32_t limit;
    uint32_t users; /* QPs that the application has not destroyed */
    struct roce_async async;
};

/* Raises the limit event if it is due. To be called after a request was taken. */
void roce_srq_check_limit(struct roce_srq *srq);

#endif
