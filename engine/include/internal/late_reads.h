#ifndef ROCE_INTERNAL_LATE_READS_H
#define ROCE_INTERNAL_LATE_READS_H

struct roce_qp;

/* Makes a new QP's responder take a moment to fetch a READ's data, as hardware does. Meanwhile it
 * executes the SENDs and WRITEs that follow, which only a fence prevents, and further READs use up
 * its resources. */
void roce_qp_read_late(struct roce_qp *qp);

#endif
