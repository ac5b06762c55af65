/* The model of the CM, and its oracle. Its rules come from rdma-core's man pages, from chapter 12
 * and annex A11 of the specification, and from what Linux does; docs/cm.md lists the choices.
 *
 * The CM handles each cause (a call, a message, a timer) as a whole. While it does, the oracle only
 * collects its effects: events, messages and calls on QPs. At the end, the rule for that cause
 * changes the model, and claims the effects that it calls for. One that the rule does not find is
 * missing, and one that is left over has no cause.
 *
 * The model has no table of states. A connection is a few facts (which side asked, how far the two
 * have got, whether an MRA has passed), and its state in the specification is derived from them. */
#ifndef ROCEFUZZ_ORACLES_CM_CM_H
#define ROCEFUZZ_ORACLES_CM_CM_H

#include "oracles/cm/fields.h"
#include "oracles/wire/stream.h"
#include "sim/sim.h"

#include <errno.h>

enum {
    CM_MAX_DEPTH = 128, /* of READs and atomics; the devices' max_qp_rd_atom */
    CM_MAX_RETRY_COUNT = 7,
    CM_HOP_LIMIT = 64,
    CM_OPTIONS = ROCE_CM_OPTION_MAX_RETRIES + 1,
};

/* A number that the CM may choose freely, and must then keep to. */
struct cm_choice {
    bool made;
    uint64_t value;
};

struct cm_timer {
    bool running;
    unsigned stalls; /* of the node, when it was started */
    uint64_t deadline;
};

/* A message that the CM has handed to QP1. */
struct cm_datagram {
    struct cm_datagram *next; /* in its device's outbox */
    struct roce_ah_attr to;
    uint16_t pkey_index;
    uint8_t mad[CM_MAD_BYTES];
};

struct cm_device {
    struct cm_device *next;
    const struct roce_device *real;
    uint32_t handle;
    struct roce_device_attr attr;

    struct cm_datagram *outbox; /* what QP1 has yet to send, oldest first */
    struct cm_datagram *newest;
    unsigned unsent;
    unsigned may_arrive;   /* messages that have passed the port, and that the CM has not seen */
    unsigned must_arrive;  /* those of them that nothing could have lost */
    unsigned pkey_indexes; /* of all such messages so far, as a mask */
};

/* Where a message goes. */
struct cm_route {
    struct cm_device *device;
    struct roce_ah_attr to;
    uint16_t pkey_index;
};

/* How far the two sides have got. */
enum cm_progress {
    CM_REQUESTED, /* a REQ or SIDR_REQ has passed */
    CM_REPLIED,   /* and a REP */
    CM_CONNECTED,
    CM_LEAVING, /* this side has sent a DREQ */
    CM_LEFT,    /* the peer has, and waits for this side's application */
    CM_TIMEWAIT,
    CM_OVER,
};

struct cm_connection {
    struct cm_connection *next; /* of its node, until it is over */
    struct cm_id *id;           /* NULL once that is destroyed */
    bool datagram;
    bool active; /* this side asked */
    enum cm_progress progress;
    bool delayed; /* an MRA has answered the latest REQ or REP */

    struct cm_route route;
    enum roce_mtu mtu;
    uint8_t life_time;
    uint64_t service_id;
    uint64_t transaction;

    uint32_t local_id;
    uint32_t qp_num;
    struct cm_choice psn; /* the first that this side receives */
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t retry_count;

    uint32_t remote_id;
    uint32_t remote_qp_num;
    bool introduced; /* the peer's REQ or REP has come, with the next three */
    uint64_t remote_guid;
    uint32_t remote_psn;
    uint8_t rnr_retry_count;

    uint8_t response_timeout;
    uint8_t max_retries;
    struct cm_timer timer;
    uint64_t patience; /* for each try */
    unsigned tries_left;
    const struct cm_datagram *unanswered;
};

/* An event that waits for the id's handler. */
struct cm_event {
    struct cm_event *next;
    struct roce_cm_event expected;
    bool data_only; /* the other parameters mean nothing */
};

struct cm_group {
    struct cm_group *next;
    struct roce_gid address;
    bool has_qp;
};

struct cm_id {
    struct cm_id *next; /* of its node, oldest first */
    const struct roce_cm_id *real;
    uint32_t handle;
    enum roce_cm_id_state state;
    enum roce_cm_id_state reported_state; /* by the event stream */
    bool datagram;
    uint32_t owner;
    uint8_t options[CM_OPTIONS];
    bool has_ack_timeout;

    bool holds_port;
    struct roce_cm_address source;
    struct roce_cm_address destination;
    struct cm_device *device;
    struct cm_timer resolution;
    uint32_t resolution_ms; /* until the second and last attempt */
    bool has_path;
    struct roce_cm_path path;

    uint32_t backlog;
    struct cm_id *listener; /* while it is in that id's backlog */
    bool unseen;            /* its connect request has not reached the handler */

    struct cm_connection *connection;
    const struct roce_qp *qp;
    struct cm_group *groups;
    struct cm_event *events;
};

enum cm_effect_kind {
    CM_RAISED,
    CM_SENT,
    CM_QP_CALL,
};

struct cm_effect {
    struct cm_effect *next;
    enum cm_effect_kind kind;
    uint32_t object; /* the handle of the id, device or QP */
    union {
        struct {
            const struct roce_cm_id *id;
            enum roce_cm_event_type type;
            int status;
        } raised;
        const struct cm_datagram *sent;
        struct {
            enum roce_verb verb;
            int result;
            unsigned mask;
            struct roce_qp_attr attr;
            struct roce_gid group;
        } call;
    };
};

struct cm_node {
    struct rf_run *run;
    unsigned index;
    struct cm_device *devices; /* those that are not removed, oldest first */
    struct cm_id *ids;
    struct cm_connection *connections;
    unsigned stalls;

    /* Of the cause in hand. */
    bool busy;
    const struct roce_cm_cause *cause;
    int result;
    unsigned faults; /* a mask of rf_fault */
    struct cm_effect *effects;
    struct cm_effect *spare_effects;
    struct cm_id *subject; /* the id that it concerns, if that still lives */
};

static inline uint64_t cm_time_ns(unsigned exponent)
{
    return UINT64_C(4096) << exponent;
}

static inline uint8_t cm_at_most(uint64_t value, uint8_t limit)
{
    return value < limit ? (uint8_t)value : limit;
}

/* Returns the choice, which is `value` if this is its first sight. */
static inline uint64_t cm_choose(struct cm_choice *choice, uint64_t value)
{
    if (!choice->made)
        *choice = (struct cm_choice){true, value};
    return choice->value;
}

/* Whether the next step of the handshake is this side's application's, or the peer's. */
static inline bool cm_owes_answer(const struct cm_connection *connection)
{
    return connection->progress == (connection->active ? CM_REPLIED : CM_REQUESTED);
}

static inline bool cm_awaits_answer(const struct cm_connection *connection)
{
    return connection->progress == (connection->active ? CM_REQUESTED : CM_REPLIED);
}

/* Whether the host has denied the CM memory or a number during this cause. */
static inline bool cm_starved(const struct cm_node *node)
{
    return node->faults & (1U << RF_FAULT_ALLOCATION | 1U << RF_FAULT_NUMBER);
}

/* Whether that explains the failure of the call in hand. The host chooses a number's error. */
static inline bool cm_call_starved(const struct cm_node *node)
{
    return node->result == -ENOMEM ? cm_starved(node)
                                   : node->result < 0 && node->faults & 1U << RF_FAULT_NUMBER;
}

/* A function whose name ends in _rule returns the result that the call in hand must have. */

/* oracle.c */
const char *rf_cm_cause_text(const struct cm_node *node);
/* Removes and returns the oldest effect of this kind on an object, or NULL. It lasts until the next
 * cause. Object 0 stands for any. */
const struct cm_effect *rf_cm_claim(struct cm_node *node, enum cm_effect_kind kind,
                                    uint32_t object);
void rf_cm_timer_start(const struct cm_node *node, struct cm_timer *timer, uint64_t delay);
/* Checks that it is due, and stops it. */
void rf_cm_timer_fired(const struct cm_node *node, struct cm_timer *timer);

/* ids.c */
struct cm_id *rf_cm_id_add(struct cm_node *node, const struct roce_cm_id *real, bool datagram);
struct cm_id *rf_cm_id_find(const struct cm_node *node, uint32_t handle);
int rf_cm_call_rule(struct cm_node *node, struct cm_id *id);
void rf_cm_device_removed(struct cm_node *node, struct cm_device *device);

/* events.c. The first returns what the handler is to get, for the caller to add to. */
struct cm_event *rf_cm_expect_event(struct cm_node *node, struct cm_id *id,
                                    enum roce_cm_event_type type, int status);
struct cm_event *rf_cm_queue_event(struct cm_node *node, struct cm_id *id,
                                   const struct cm_effect *raised, enum roce_cm_event_type type,
                                   int status);
/* Gives an event the parameters and the private data of the message that caused it. */
void rf_cm_fill_event(struct cm_node *node, struct cm_event *event, const uint8_t *mad);
void rf_cm_check_delivery(struct cm_node *node, uint32_t handle, const struct roce_cm_event *event);

/* queries.c */
struct roce_cm_info rf_cm_query(const struct cm_id *id);
void rf_cm_check_reported_state(const struct cm_node *node, const struct cm_id *id);
void rf_cm_check_id(const struct cm_node *node, struct cm_id *id);
void rf_cm_check_listing(const struct cm_node *node);

/* addresses.c */
bool rf_cm_is_ipv4(const struct roce_gid *ip);
bool rf_cm_is_wildcard(const struct roce_gid *ip);
bool rf_cm_is_multicast(const struct roce_gid *ip);
bool rf_cm_same_ip(const struct roce_gid *a, const struct roce_gid *b);
struct roce_gid rf_cm_read_ip(const uint8_t *bytes, bool ipv4);
/* -1 if the device lacks it. */
int rf_cm_gid_index(const struct cm_device *device, const struct roce_gid *ip);
struct cm_id *rf_cm_listener_at(const struct cm_node *node, bool datagram,
                                const struct roce_cm_address *address);
int rf_cm_bind_rule(struct cm_node *node, struct cm_id *id, const struct roce_cm_address *address);
int rf_cm_listen_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_resolve_addr_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_resolve_route_rule(struct cm_node *node, struct cm_id *id);
void rf_cm_resolution_due(struct cm_node *node, struct cm_id *id);

/* qp.c. The functions that move a QP do nothing if the id has none. */
int rf_cm_attach_rule(struct cm_node *node, struct cm_id *id);
void rf_cm_detach(struct cm_node *node, struct cm_id *id);
/* With the depths of `depths`. Returns the error of the step that failed. */
int rf_cm_start_qp(struct cm_node *node, struct cm_id *id, const struct roce_cm_param *depths);
int rf_cm_set_qkey(struct cm_node *node, const struct cm_id *id, uint32_t qkey);
void rf_cm_stop_qp(struct cm_node *node, const struct cm_id *id);
void rf_cm_check_qp_attr(const struct cm_node *node, struct cm_id *id, enum roce_qp_state state);
int rf_cm_join_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_leave_rule(struct cm_node *node, struct cm_id *id);

/* connections.c */
/* For an id that has just sent or got a request. */
struct cm_connection *rf_cm_connection_add(struct cm_node *node, struct cm_id *id, bool active);
void rf_cm_advance(struct cm_node *node, struct cm_connection *connection,
                   enum cm_progress progress);
/* The message is sent again until the connection advances, or its retries run out. */
void rf_cm_await(struct cm_node *node, struct cm_connection *connection, enum cm_progress progress,
                 const struct cm_datagram *message);
void rf_cm_hang_up(struct cm_node *node, struct cm_connection *connection);
void rf_cm_refuse(struct cm_node *node, struct cm_connection *connection, uint16_t reason,
                  const struct roce_cm_param *data);
void rf_cm_disconnected(struct cm_node *node, struct cm_connection *connection, int status);
void rf_cm_abandon(struct cm_node *node, struct cm_connection *connection);
void rf_cm_timeout(struct cm_node *node, uint32_t local_id);
int rf_cm_connect_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_accept_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_reject_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_establish_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_notify_rule(struct cm_node *node, struct cm_id *id);
int rf_cm_disconnect_rule(struct cm_node *node, struct cm_id *id);

/* received.c */
struct cm_arrival {
    struct cm_route back; /* to its sender */
    enum rf_cm_kind kind;
    const uint8_t *mad;
};
void rf_cm_message_arrived(struct cm_node *node, struct cm_device *device);

/* sent.c. Each claims the next message, and checks every bit of it. `data` may be NULL. */
const struct cm_datagram *rf_cm_expect_request(struct cm_node *node, struct cm_id *id,
                                               const struct roce_cm_param *offer);
const struct cm_datagram *rf_cm_expect_rep(struct cm_node *node, struct cm_connection *connection,
                                           const struct roce_cm_param *offer);
const struct cm_datagram *rf_cm_expect_dreq(struct cm_node *node, struct cm_connection *connection);
void rf_cm_expect_sidr_rep(struct cm_node *node, const struct cm_connection *connection,
                           uint8_t status, const struct roce_cm_param *data);
void rf_cm_expect_rej(struct cm_node *node, const struct cm_connection *connection, uint16_t reason,
                      const struct roce_cm_param *data);
/* An MRA, RTU or DREP. */
void rf_cm_expect_plain(struct cm_node *node, const struct cm_connection *connection,
                        enum rf_cm_kind kind);
void rf_cm_expect_retry(struct cm_node *node, const struct cm_connection *connection);
/* The response that goes straight back to a message's sender, with a reason or a status. */
void rf_cm_expect_response(struct cm_node *node, const struct cm_arrival *arrival, uint16_t status);

/* qp1.c */
const struct cm_datagram *rf_cm_handed_over(struct cm_node *node, struct cm_device *device,
                                            const struct roce_event *event);
void rf_cm_packet_out(struct cm_node *node, const uint8_t *data, size_t length);
void rf_cm_packet_in(struct cm_device *device, const uint8_t *data, size_t length);
void rf_cm_packet_taken(const struct cm_node *node, struct cm_device *device, unsigned pkey_index);
void rf_cm_check_qp1_idle(const struct cm_node *node, const struct cm_device *device);

#endif
