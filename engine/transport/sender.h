/* The bookkeeping that the requester and the completer share. Nothing here yields. */
#ifndef ROCE_TRANSPORT_SENDER_H
#define ROCE_TRANSPORT_SENDER_H

#include "objects/access.h"
#include "objects/qp.h"

#include <internal/opcodes.h>

/* How many PSNs have been sent and not acknowledged. */
static inline uint32_t roce_sender_outstanding(const struct roce_sender *sender)
{
    return roce_psn_distance(sender->oldest_psn, sender->unsent_psn);
}

static inline struct roce_sg_list roce_sender_sg_list(const struct roce_qp *qp,
                                                      const struct roce_send_wqe *wqe)
{
    return (struct roce_sg_list){qp, wqe->is_own ? NULL : qp->pd, wqe->wr_id, wqe->sg_list,
                                 wqe->num_sge};
}

/* Moves the send queue's `finished` mark over the requests that have succeeded. */
void roce_sender_note_finished(struct roce_qp *qp);

/* Puts the cursor on the oldest PSN that is not acknowledged. */
void roce_sender_rewind(struct roce_qp *qp);

/* Runs the ACK timer from now, or stops it if no response is being waited for. */
void roce_sender_restart_timer(struct roce_qp *qp);

#endif
