/* The state table of a connection. All these calls need the lock. */
#ifndef ROCE_CM_TRANSITIONS_H
#define ROCE_CM_TRANSITIONS_H

#include "cm/connection.h"

/* Gives a message to the connection that it names, or to a listener, or answers for neither. */
void roce_cm_receive(const struct roce_cm_arrival *arrival);

/* The last retry or the timewait is over. After ROCE_OUTCOME_NO_MEMORY nothing has changed. */
enum roce_outcome roce_cm_expire(struct roce_cm_connection *connection);

/* Tells the peer that the connection's id is being destroyed, and orphans the connection. */
void roce_cm_abandon(struct roce_cm_connection *connection);

/* If a REQ or REP names a remote QP that is taken, the peer has forgotten that connection
 * (12.9.8.3): rejects the message, starts to end the old connection, and returns true. */
bool roce_cm_refuse_stale(const struct roce_cm_arrival *arrival);

#endif
