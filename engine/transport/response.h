/* What an RC responder sends: ACKs, NAKs, and the answers to READs and their like. Nothing here
 * yields. */
#ifndef ROCE_TRANSPORT_RESPONSE_H
#define ROCE_TRANSPORT_RESPONSE_H

#include "objects/qp.h"

/* Notes that an ACK, or a NAK of the expected PSN, is owed. It takes the place of an owed ACK. */
void roce_response_owe(struct roce_qp *qp, uint8_t syndrome);

/* Whether what is owed must go before the next request is taken. */
bool roce_response_due(const struct roce_qp *qp);

/* Sends what is owed. On failure it stays owed, and the responder is woken later. */
bool roce_response_send(struct roce_qp *qp);

/* For a QP that stops: one last try to send what is owed; and one try for a fatal NAK. */
void roce_response_settle(struct roce_qp *qp);
void roce_response_fatal(struct roce_qp *qp, uint8_t syndrome, uint32_t psn);

/* Remembers an executed request, and begins to answer it. */
void roce_answer_begin(struct roce_qp *qp, const struct roce_answer *answer);

/* Begins to answer a duplicate. Returns false unless it repeats a request that is remembered. */
ROCE_MUST_USE bool roce_answer_replay(struct roce_qp *qp, const struct roce_packet *duplicate);

/* Whether the next request asks anew for the READ that is being answered, from an earlier packet.
 */
bool roce_answer_superseded(const struct roce_qp *qp);

/* Sends the answer's next packet. */
enum roce_outcome roce_answer_send(struct roce_qp *qp);

#endif
