/* The scripted peer. */
#ifndef RF_PROGRAM_PEER_H
#define RF_PROGRAM_PEER_H

#include "program/values.h"

_Static_assert(ROCE_ONLY == (int)ROCEFUZZ__HEADER__POSITION__ONLY, "Header.Position is roce_place");

/* A packet as a correct peer would send it. */
struct rf_outgoing {
    struct roce_headers headers;
    const uint8_t *family;    /* optional: the operation for each roce_place */
    ProtobufCBinaryData data; /* optional: the start of the payload; a pattern follows */
    uint64_t pattern;         /* the address whose pattern that is */
    uint32_t mtu;
    uint32_t newest_psn; /* for Psn.NEWEST */
};

/* The headers that all packets share, with the default P_Key. */
struct roce_headers rf_peer_headers(struct roce_gid source, struct roce_gid destination,
                                    uint32_t dest_qp);

/* A packet to a QP from its remote end, still without opcode, PSN or payload. */
struct rf_outgoing rf_peer_packet_to(const struct rf_connection *connection);

/* Sends a step's packet number `index`, as changed by `header`, which may be NULL. */
void rf_peer_send(struct rf_app *app, const struct rf_outgoing *packet,
                  const Rocefuzz__Header *header, uint32_t index);

/* Takes in a well-formed packet that has reached the peer. */
void rf_peer_receive(struct rf_app *app, const struct roce_headers *headers);

/* Tell the peer's two roles where a QP's PSNs start. */
void rf_peer_expect_from(struct rf_qp *qp, uint32_t psn);
void rf_peer_send_from(struct rf_qp *qp, uint32_t psn);

/* Sends all pending responses. */
void rf_peer_respond_to_all(struct rf_app *app);

#endif
