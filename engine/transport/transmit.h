/* From transport headers to a packet in the host's hands. Nothing here yields. When a call fails,
 * the QP's stall timer runs, and wakes its requester and responder to try again. */
#ifndef ROCE_TRANSPORT_TRANSMIT_H
#define ROCE_TRANSPORT_TRANSMIT_H

#include "objects/qp.h"

/* Whether the QP must wait for the host to release a packet, which wakes it. ACKs need not. */
static inline bool roce_transmit_blocked(const struct roce_qp *qp)
{
    return qp->packets_at_host >= ROCE_MAX_PACKETS_AT_HOST;
}

/* Completes the headers with the path and the P_Key, and makes a packet of them; or returns NULL.
 * The caller fills in *payload, and then transmits or releases the packet. */
ROCE_MUST_USE struct roce_packet *roce_transmit_prepare(struct roce_qp *qp,
                                                        const struct roce_ah_attr *path,
                                                        struct roce_headers *headers,
                                                        uint8_t **payload);

/* Seals the packet, and offers it to the host. The caller's reference is used up either way. */
ROCE_MUST_USE bool roce_transmit(struct roce_qp *qp, struct roce_packet *packet);

#endif
