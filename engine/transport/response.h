/* What an RC responder sends: ACKs, NAKs, and the responses to READs and their like. Nothing here
 * yields. */
#ifndef ROCE_TRANSPORT_RESPONSE_H
#define ROCE_TRANSPORT_RESPONSE_H

#include "objects/qp.h"

/* Notes that an ACK, or a NAK of the expected PSN, is pending. It takes the place of a pending ACK.
 */
void roce_ack_schedule(struct roce_qp *qp, uint8_t syndrome);

/* Whether what is pending must go before the next request is taken. */
bool roce_ack_due(const struct roce_qp *qp);

/* Sends what is pending. On failure it stays pending, and the responder is woken later. */
bool roce_ack_send(struct roce_qp *qp);

/* For a QP that stops: one last try to send what is pending; and one try for a fatal NAK. */
void roce_ack_flush(struct roce_qp *qp);
void roce_nak_send_fatal(struct roce_qp *qp, uint8_t syndrome, uint32_t psn);

/* Remembers an executed request, and begins its response. A canary's bucket id rests on
 * this name. */
void roce_answer_begin(struct roce_qp *qp, const struct roce_response *response);

/* Begins the response to a duplicate. Returns false unless it repeats a request that is remembered.
 */
ROCE_MUST_USE bool roce_response_replay(struct roce_qp *qp, const struct roce_packet *duplicate);

/* Whether the next request asks again, from an earlier packet, for the READ that is being served.
 */
bool roce_response_superseded(const struct roce_qp *qp);

/* Sends the response's next packet. */
enum roce_outcome roce_response_send(struct roce_qp *qp);

#endif
