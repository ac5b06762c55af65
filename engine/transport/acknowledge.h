/* What responses and timeouts mean for the requests in flight. Nothing here yields: requests are
 * only marked as finished or failed, and the completer retires them afterwards. */
#ifndef ROCE_TRANSPORT_ACKNOWLEDGE_H
#define ROCE_TRANSPORT_ACKNOWLEDGE_H

#include "objects/qp.h"

enum roce_outcome roce_take_response(struct roce_qp *qp, const struct roce_packet *packet);
enum roce_outcome roce_take_timeout(struct roce_qp *qp);

#endif
