/* What a QP's changes of state do to its queues, tasks and timers. Nothing here yields, unless it
 * says so. */
#ifndef ROCE_TRANSPORT_QP_STATE_H
#define ROCE_TRANSPORT_QP_STATE_H

#include "objects/qp.h"

/* Enters any state, and wakes the tasks that have work in it. */
void roce_qp_enter(struct roce_qp *qp, enum roce_qp_state state);

/* Forgets all work, as for the reset state or before destruction. */
void roce_qp_discard_work(struct roce_qp *qp);

/* Raises the drained event, if the QP is in SQD and that has become due. */
void roce_qp_check_drained(struct roce_qp *qp);

/* Fills in the QP, and adds the completion to the right CQ, which is a hand-off. A QP that loses a
 * completion enters the error state. */
void roce_qp_complete(struct roce_qp *qp, struct roce_wc *wc, bool solicited);

static inline void roce_qp_emit_step(const struct roce_qp *qp, enum roce_role role, unsigned opcode,
                                     enum roce_outcome outcome)
{
    roce_emit_step(qp->object.engine, qp->object.handle, role, qp->attr.qp_state, opcode, outcome);
}

#endif
