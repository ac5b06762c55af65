/* The receive queue of a QP or an SRQ. */
#ifndef ROCE_OBJECTS_RECV_QUEUE_H
#define ROCE_OBJECTS_RECV_QUEUE_H

#include "base/ring.h"

struct roce_recv_wqe {
    uint64_t wr_id;
    struct roce_cqe *cqe;
    uint32_t num_sge;
    struct roce_sge sg_list[];
};

struct roce_recv_queue {
    struct roce_ring wqes;
    uint32_t max_sge;
};

static inline uint32_t roce_recv_wqe_size(uint32_t num_sge)
{
    return (uint32_t)(sizeof(struct roce_recv_wqe) + num_sge * sizeof(struct roce_sge));
}

/* Fails with -ENOMEM. */
ROCE_MUST_USE int roce_recv_queue_init(struct roce_recv_queue *queue, struct roce_engine *engine,
                                       uint32_t max_wr, uint32_t max_sge);

/* Queues one request. Fails with -EINVAL or -ENOMEM. */
ROCE_MUST_USE int roce_recv_queue_push(struct roce_recv_queue *queue,
                                       const struct roce_recv_wr *wr);

/* Moves the oldest request to *wqe, which has room for max_sge entries; false if there is none. */
ROCE_MUST_USE bool roce_recv_queue_pop(struct roce_recv_queue *queue, struct roce_recv_wqe *wqe);

#endif
