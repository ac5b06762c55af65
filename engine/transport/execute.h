/* The checks and effects of one request packet that is next in its sequence. Nothing here yields,
 * or decides what a fault leads to: that depends on the transport, and is the responder's business.
 */
#ifndef ROCE_TRANSPORT_EXECUTE_H
#define ROCE_TRANSPORT_EXECUTE_H

#include "objects/qp.h"

/* On success, moves the expected PSN and the MSN on. */
enum roce_outcome roce_execute(struct roce_qp *qp, const struct roce_packet *packet);

/* Sees to it that the QP holds a receive, if there is one to be had. */
ROCE_MUST_USE bool roce_take_receive(struct roce_qp *qp);

#endif
