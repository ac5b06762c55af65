/* What a connection says of its own accord, and the state that each saying leads to. The callers
 * have checked the state and the parameters, and hold the lock. */
#ifndef ROCE_CM_MESSAGES_H
#define ROCE_CM_MESSAGES_H

#include "cm/connection.h"

/* A REQ or a SIDR_REQ, between the addresses of the connection's id. */
void roce_cm_send_request(struct roce_cm_connection *connection, const struct roce_cm_param *param);

void roce_cm_send_rep(struct roce_cm_connection *connection, const struct roce_cm_param *param);
void roce_cm_send_sidr_rep(struct roce_cm_connection *connection, enum roce_sidr_status status,
                           const struct roce_cm_param *param);

/* Only param's private data is used. */
void roce_cm_send_rej(struct roce_cm_connection *connection, uint16_t reason,
                      const struct roce_cm_param *param);

void roce_cm_send_mra(struct roce_cm_connection *connection);
void roce_cm_send_rtu(struct roce_cm_connection *connection);
void roce_cm_send_dreq(struct roce_cm_connection *connection);
void roce_cm_send_drep(struct roce_cm_connection *connection);

/* Answers a message from its own fields alone, with no connection: a REQ or REP with a REJ, a
 * SIDR_REQ with a SIDR_REP, a LAP with an APR, and a DREQ with a DREP, which has no status. */
void roce_cm_respond(const struct roce_cm_arrival *arrival, uint16_t status);

#endif
