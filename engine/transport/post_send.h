/* Posting, for the engine's own clients. */
#ifndef ROCE_TRANSPORT_POST_SEND_H
#define ROCE_TRANSPORT_POST_SEND_H

#include "objects/qp.h"

/* Queues a request that has failed already, such as one that a shared ring held in a malformed
 * form. It completes in its turn, with this status. Fails as roce_post_send does. */
ROCE_MUST_USE int roce_post_failed_send(struct roce_qp *qp, uint64_t wr_id,
                                        enum roce_wc_status status);

/* As roce_post_send, for one SEND or WRITE whose scatter list holds pointers of the engine's own
 * process, and no keys. That memory must last until the request is over. */
ROCE_MUST_USE int roce_post_own_send(struct roce_qp *qp, const struct roce_send_wr *wr);

#endif
