/* QP1, for the CM. It has no PD: the address in a scatter entry is a pointer to the CM's own
 * memory. Receives are posted with roce_post_recv, and roce_qp_destroy ends it. */
#ifndef ROCE_TRANSPORT_GSI_H
#define ROCE_TRANSPORT_GSI_H

#include "objects/qp.h"

/* Creates it in the RTS state, with `depth` slots in each queue. refill (optional) is called before
 * the receive queue is used, and may post to it. */
ROCE_MUST_USE int roce_gsi_create(struct roce_device *device, struct roce_cq *cq, uint32_t depth,
                                  void (*refill)(struct roce_device *device), struct roce_qp **qp);

/* Posts one signalled SEND. Fails with -ENOMEM for a full queue, or -EINVAL for a bad address. */
ROCE_MUST_USE int roce_gsi_send(struct roce_qp *qp, struct roce_cqe *cqe,
                                const struct roce_sge *sge, const struct roce_ah_attr *address,
                                uint32_t dest_qp_num);

#endif
