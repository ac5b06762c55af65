/* A connection of the InfiniBand CM: what it knows of its peer, and the messages that it sends.
 * All these calls need the lock. */
#ifndef ROCE_CM_CONNECTION_H
#define ROCE_CM_CONNECTION_H

#include "base/table.h"
#include "base/timer.h"
#include "cm/agent.h"

enum {
    ROCE_CM_STATES = ROCE_CM_SIDR_REQ_RCVD + 1,
    ROCE_CM_MAX_RETRY_COUNT = 7,
    ROCE_CM_QPN_MASK = 0xffffff,
};

/* A connection's place in a table that it is in only in some states. */
struct roce_cm_key {
    struct roce_entry entry;
    bool listed;
};

struct roce_cm_connection {
    struct roce_object object;
    struct roce_cm *cm;
    struct roce_list link;     /* in cm->connections */
    struct roce_list sibling;  /* in id->listeners */
    struct roce_entry comm_id; /* in the engine's table */
    struct roce_cm_id *id;     /* held; NULL once the id is destroyed */
    enum roce_cm_state state;
    bool active; /* it sent the request */

    struct roce_cm_path path; /* of a received SIDR request, only the sender's address */
    uint16_t pkey_index;
    uint64_t service_id;
    uint64_t transaction_id; /* of the latest request, which its response repeats */

    bool peer_known; /* a REQ or REP has given the members from here to rnr_retry_count */
    uint64_t remote_guid;
    uint32_t remote_comm_id;
    uint32_t remote_qp_num;
    uint32_t send_psn;
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t rnr_retry_count;
    uint8_t retry_count;
    uint32_t qp_num;
    struct roce_cm_key by_remote_id;
    struct roce_cm_key by_remote_qp;

    struct roce_timer retry_timer;
    struct roce_timer timewait_timer;
    uint8_t response_timeout;
    uint8_t max_retries;
    uint8_t retries_left;
    uint64_t retry_ns;
    struct roce_mad retry_mad; /* what the retry timer sends again */
};

/* Makes an idle connection, with a communication id, that belongs to `id`. */
ROCE_MUST_USE int roce_cm_connection_create(struct roce_cm *cm, struct roce_cm_id *id,
                                            struct roce_cm_connection **connection);

/* Ends it at once and in silence, and takes it from its id. */
void roce_cm_connection_destroy(struct roce_cm_connection *connection);

/* Takes it from its id, which is being destroyed. It ends when it is idle. */
void roce_cm_connection_orphan(struct roce_cm_connection *connection);

/* Changes its state and, with that, its timers. An orphan that becomes idle is destroyed. */
void roce_cm_connection_enter(struct roce_cm_connection *connection, enum roce_cm_state state);

/* Takes what the peer's REQ or REP says about it. */
void roce_cm_connection_set_peer(struct roce_cm_connection *connection, const struct roce_mad *mad);

/* The first PSN that its QP expects. */
uint32_t roce_cm_connection_psn(const struct roce_cm_connection *connection);

/* A message of this connection, with its communication ids and transaction id. */
struct roce_mad roce_cm_connection_message(const struct roce_cm_connection *connection,
                                           enum roce_mad_kind kind);

/* Sends a message once; or enters `state`, and sends it until the state changes. */
void roce_cm_connection_send(struct roce_cm_connection *connection, const struct roce_mad *mad);
void roce_cm_connection_send_and_wait(struct roce_cm_connection *connection,
                                      const struct roce_mad *mad, enum roce_cm_state state);

/* The connection of this device with that communication id, unless it is idle or listens. */
struct roce_cm_connection *roce_cm_find_local(const struct roce_cm *cm, uint32_t comm_id);

/* The connection, of any device, whose peer has this GUID, and that communication id or QP. One
 * in timewait has let go of the QP. */
struct roce_cm_connection *roce_cm_find_remote(const struct roce_cm *cm, uint64_t guid,
                                               uint32_t comm_id);
struct roce_cm_connection *roce_cm_find_remote_qp(const struct roce_cm *cm, uint64_t guid,
                                                  uint32_t qp_num);

/* The connection that has got this SIDR request, and has not yet answered it. */
struct roce_cm_connection *roce_cm_find_sidr(const struct roce_cm *cm,
                                             const struct roce_gid *sender, uint32_t request_id);

#endif
