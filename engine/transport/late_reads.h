/* The responder of a QP that reads late: see <internal/late_reads.h>. */
#ifndef ROCE_TRANSPORT_LATE_READS_H
#define ROCE_TRANSPORT_LATE_READS_H

#include "objects/qp.h"

/* It has executed a READ, and is about to respond. */
void roce_delay_response(struct roce_qp *qp);
/* These are for a responder that is responding. */
bool roce_response_is_delayed(const struct roce_qp *qp);
bool roce_next_request_overtakes(const struct roce_qp *qp);
/* Notes the first READ that has come while all resources are in use. It is refused in its turn. */
void roce_find_excess_read(struct roce_qp *qp);

bool roce_expects_excess_read(const struct roce_qp *qp);

#endif
