/* Posting, for the engine's own clients. */
#ifndef ROCE_TRANSPORT_POST_SEND_H
#define ROCE_TRANSPORT_POST_SEND_H

#include "objects/qp.h"

/* Queues a request that has failed already, such as one that a shared ring held in a malformed
 * form. It completes in its turn, with this status. Fails as roce_post_send does. */
ROCE_MUST_USE int roce_post_failed_send(struct roce_qp *qp, uint64_t wr_id,
                                        enum roce_wc_status status);

#endif
