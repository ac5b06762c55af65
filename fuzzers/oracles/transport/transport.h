/* The checks of the wire oracle that compare a packet with the model of its QP. They need no sight
 * of application memory, so verbs workloads get them too. Each sees the model as it was before the
 * event. */
#ifndef ROCEFUZZ_ORACLES_TRANSPORT_TRANSPORT_H
#define ROCEFUZZ_ORACLES_TRANSPORT_TRANSPORT_H

#include "oracles/model/model.h"

/* oracle.c */

/* Judges the outer headers, the P_Key and the destination QP of a packet that the QP sends. */
void rf_judge_route(struct rf_judge *judge, const struct model_qp *qp,
                    const struct rf_packet *packet, const struct roce_ah_attr *path,
                    uint32_t dest_qp);

/* Compares one field of a packet with the value that the application asked for. */
static inline void rf_expect_field(struct rf_judge *judge, enum rf_rule rule,
                                   const struct rf_packet *packet, const char *name, uint64_t value,
                                   uint64_t due)
{
    if (value != due)
        rf_breach(judge, rule, packet, "%s is %#llx, not %#llx", name, (unsigned long long)value,
                  (unsigned long long)due);
}

/* posted.c */

void rf_posted_begin(struct rf_judge *judge, const struct model_qp *qp);
void rf_posted_retire(struct rf_judge *judge, const struct model_qp *qp, uint32_t sequence,
                      enum roce_wc_status status);
/* Compares a request packet that is sent for the first time with its work request. */
void rf_posted_judge(struct rf_judge *judge, const struct model_qp *qp,
                     const struct rf_packet *packet);

/* requester.c */

void rf_requester_sends(struct rf_judge *judge, struct model_qp *qp,
                        const struct rf_packet *packet);
/* `punctual` is false once the clock has jumped over a deadline. */
void rf_requester_timer(struct rf_judge *judge, const struct model_qp *qp,
                        enum roce_timer_kind timer, bool punctual);
void rf_requester_gives_up(struct rf_judge *judge, const struct model_qp *qp,
                           enum roce_wc_status status);

/* responder.c */

/* Judges the outcome that the event's QP reports for the request that it has taken. */
void rf_responder_decides(struct rf_judge *judge, const struct rf_model *model,
                          enum roce_outcome outcome);
void rf_responder_sends(struct rf_judge *judge, struct model_qp *qp,
                        const struct rf_packet *packet);
void rf_responder_settled(struct rf_judge *judge, const struct model_qp *qp);

/* choices.c: for any packet that a QP sends. */
void rf_judge_choices(struct rf_judge *judge, const struct model_qp *qp,
                      const struct rf_packet *packet);

#endif
