/* The connection manager: ids addressed by IP and port, with the names and meanings of rdma_cm.
 *
 * There are two ways to use an id. Attach a QP, and the id moves it through its states. Or attach
 * none, pass its number, and move it yourself with what roce_cm_init_qp_attr gives.
 *
 * The caller owns the ids that it creates, and those that a connect request hands it. Each call
 * that can fail gives -EINVAL in a state that does not allow it, -ENODEV once the id's device is
 * removed, and may give -ENOMEM or the error of a host hook. */
#ifndef ROCE_CM_H
#define ROCE_CM_H

#include <roce/queues.h>

enum roce_cm_port_space {
    ROCE_CM_PS_TCP = 0x0106, /* connects RC QPs */
    ROCE_CM_PS_UDP = 0x0111, /* finds UD QPs, and joins multicast groups */
};

enum {
    /* The private data that each call can send. The peer gets this much, padded with zeroes. */
    ROCE_CM_CONNECT_DATA = 56,
    ROCE_CM_ACCEPT_DATA = 196,
    ROCE_CM_REJECT_DATA = 148,
    ROCE_CM_UDP_CONNECT_DATA = 180,
    ROCE_CM_UDP_ANSWER_DATA = 136,

    ROCE_CM_MAX_BACKLOG = 1024,
    ROCE_CM_UDP_QKEY = 0x01234567,
};

/* The wildcards are 0.0.0.0 and ::, and port 0. */
struct roce_cm_address {
    struct roce_gid ip;
    uint16_t port;
};

enum roce_cm_id_state {
    ROCE_CM_ID_IDLE,
    ROCE_CM_ID_ADDR_QUERY,
    ROCE_CM_ID_ADDR_RESOLVED,
    ROCE_CM_ID_ROUTE_QUERY,
    ROCE_CM_ID_ROUTE_RESOLVED,
    ROCE_CM_ID_CONNECT, /* from the request on, whether or not it is established */
    ROCE_CM_ID_DISCONNECT,
    ROCE_CM_ID_ADDR_BOUND,
    ROCE_CM_ID_LISTEN,
    ROCE_CM_ID_DEVICE_REMOVAL,
    ROCE_CM_ID_DESTROYING,
};

/* The states of the InfiniBand connection beneath an id. */
enum roce_cm_state {
    ROCE_CM_IDLE,
    ROCE_CM_LISTEN,
    ROCE_CM_REQ_SENT,
    ROCE_CM_REQ_RCVD,
    ROCE_CM_MRA_REQ_SENT,
    ROCE_CM_MRA_REQ_RCVD,
    ROCE_CM_REP_SENT,
    ROCE_CM_REP_RCVD,
    ROCE_CM_MRA_REP_SENT,
    ROCE_CM_MRA_REP_RCVD,
    ROCE_CM_ESTABLISHED,
    ROCE_CM_DREQ_SENT,
    ROCE_CM_DREQ_RCVD,
    ROCE_CM_TIMEWAIT,
    ROCE_CM_SIDR_REQ_SENT,
    ROCE_CM_SIDR_REQ_RCVD,
};

/* Beside each type stands its status, where that is not 0. */
enum roce_cm_event_type {
    ROCE_CM_EVENT_ADDR_RESOLVED = 0,
    ROCE_CM_EVENT_ADDR_ERROR = 1, /* a negative errno; the id is bound, and may resolve again */
    ROCE_CM_EVENT_ROUTE_RESOLVED = 2,
    ROCE_CM_EVENT_CONNECT_REQUEST = 4,
    ROCE_CM_EVENT_CONNECT_RESPONSE = 5, /* with no QP attached: call roce_cm_establish */
    ROCE_CM_EVENT_CONNECT_ERROR = 6,    /* a negative errno: the attached QP could not be moved */
    ROCE_CM_EVENT_UNREACHABLE = 7,      /* -ETIMEDOUT, or a roce_sidr_status of <roce/mad.h> */
    ROCE_CM_EVENT_REJECTED = 8,         /* a roce_reject_reason of <roce/mad.h> */
    ROCE_CM_EVENT_ESTABLISHED = 9,
    ROCE_CM_EVENT_DISCONNECTED = 10,   /* -ETIMEDOUT if the peer did not answer */
    ROCE_CM_EVENT_DEVICE_REMOVAL = 11, /* the last event: destroy the id */
    ROCE_CM_EVENT_MULTICAST_JOIN = 12,
    ROCE_CM_EVENT_TIMEWAIT_EXIT = 15, /* the QP may be used for another connection */
};

/* What one side offers. In an event it is the peer's offer as this side would accept it: its
 * responder_resources are the peer's initiator_depth, and the reverse. */
struct roce_cm_param {
    const void *private_data;
    size_t private_data_len;
    uint8_t responder_resources; /* at most ROCE_MAX_RD_ATOMIC, as is the next */
    uint8_t initiator_depth;
    uint8_t retry_count;     /* for both QPs, so only in a request; more than 7 gives 7 */
    uint8_t rnr_retry_count; /* for the peer's QP; the same */
    bool flow_control;
    bool srq; /* these two are ignored with an attached QP */
    uint32_t qp_num;
    uint32_t qkey; /* only in the UDP port space; 0 gives ROCE_CM_UDP_QKEY */
};

/* An event, and its private data, is valid only during the handler. */
struct roce_cm_event {
    enum roce_cm_event_type type;
    int status;
    /* Of a connect request, whose id is new, with this one's handler, context and options. */
    struct roce_cm_id *listener;
    struct roce_cm_param param;
    /* With param's qp_num and qkey, where to send: after a join, or ESTABLISHED on a UDP id. */
    struct roce_ah_attr ah_attr;
    void *join_context;
};

/* Runs only as ROCE_WORK_CALLBACKS, for one event of an id at a time, and never after the id's
 * destruction. It may call anything, and may destroy the id. */
typedef void roce_cm_handler(struct roce_cm_id *id, const struct roce_cm_event *event);

/* Makes an idle id, whose owner is the calling process. Fails with -EINVAL for an unknown port
 * space or no handler. */
ROCE_MUST_USE int roce_cm_create_id(struct roce_engine *engine, enum roce_cm_port_space port_space,
                                    roce_cm_handler *handler, void *context,
                                    struct roce_cm_id **id);

/* Works in any state. It rejects or disconnects the peer, leaves the id's groups, detaches its QP,
 * and drops its events, with the ids of connect requests that were not yet delivered. A connection
 * outlives its id until its timewait is over, or its device is removed. */
void roce_cm_destroy_id(struct roce_cm_id *id);

void *roce_cm_context(const struct roce_cm_id *id);
void roce_cm_set_context(struct roce_cm_id *id, void *context);

/* Beside each option stand its range and its default. Times are 4.096 us * 2^value. */
enum roce_cm_option {
    ROCE_CM_OPTION_TOS,         /* to 255; 0. The traffic class of routes resolved later */
    ROCE_CM_OPTION_REUSEADDR,   /* to 1; 0. Ids that do not listen may share a port */
    ROCE_CM_OPTION_AFONLY,      /* to 1; 0. The wildcard :: leaves out IPv4 */
    ROCE_CM_OPTION_ACK_TIMEOUT, /* to 31; what the route gives. The QP's timeout; only TCP ids */
    ROCE_CM_OPTION_RESPONSE_TIMEOUT, /* to 31; 20. How long a CM message waits for its response */
    ROCE_CM_OPTION_MAX_RETRIES,      /* to 15; 15. How often it is then sent again */
};

/* REUSEADDR can be cleared only on an idle id, and not set on a listening one; AFONLY needs an
 * idle or bound id. Fails with -EINVAL for an unknown option or a value out of range. */
ROCE_MUST_USE int roce_cm_set_option(struct roce_cm_id *id, enum roce_cm_option option,
                                     uint32_t value);

/* Binds an idle id to a port, and unless the IP is a wildcard, to the device that has it. Fails
 * with -EADDRNOTAVAIL if no device has, and with -EADDRINUSE. */
ROCE_MUST_USE int roce_cm_bind(struct roce_cm_id *id, const struct roce_cm_address *address);

/* Starts to find the device that reaches destination; ADDR_RESOLVED follows, or ADDR_ERROR after
 * timeout_ms. An idle id is first bound to source, or if that is NULL to a wildcard, and stays so
 * if the call then fails. A wildcard destination means this host. Fails as binding does, and with
 * -EINVAL for addresses of two families. */
ROCE_MUST_USE int roce_cm_resolve_addr(struct roce_cm_id *id, const struct roce_cm_address *source,
                                       const struct roce_cm_address *destination,
                                       uint32_t timeout_ms);

/* Makes the path to a resolved address; ROUTE_RESOLVED follows. */
ROCE_MUST_USE int roce_cm_resolve_route(struct roce_cm_id *id);

/* Listens on a bound id; an idle one is first bound to 0.0.0.0, and stays so on failure. A wildcard
 * covers every device, later ones too. While `backlog` requests wait (0 or too many gives
 * ROCE_CM_MAX_BACKLOG), others are dropped, and their senders try again. Fails with -EADDRINUSE if
 * the port is shared. */
ROCE_MUST_USE int roce_cm_listen(struct roce_cm_id *id, uint32_t backlog);

/* A request waits in its listener's backlog until its id is answered or destroyed, or until this
 * call. For any other id it does nothing. */
void roce_cm_leave_backlog(struct roce_cm_id *id);

/* Lets the id drive a QP that is in the reset or init state: it moves an RC QP to init, and a UD
 * QP to RTS. The QP stays the caller's, and cannot be destroyed until it is detached. Fails with
 * -EINVAL if the id has a QP or no device, or the QP has an id, another device or the wrong type
 * for the port space. */
ROCE_MUST_USE int roce_cm_attach_qp(struct roce_cm_id *id, struct roce_qp *qp);
/* Leaves the QP, if there is one, in its present state, but outside the id's groups. */
void roce_cm_detach_qp(struct roce_cm_id *id);

/* Fills in the arguments of the roce_qp_modify that takes the id's QP to `state`: init once the id
 * has a device, RTR and RTS once the peer's request or reply has come (at once for a UDP id). */
ROCE_MUST_USE int roce_cm_init_qp_attr(const struct roce_cm_id *id, enum roce_qp_state state,
                                       struct roce_qp_attr *attr, unsigned *mask);

/* Sends a request along the resolved route. ESTABLISHED (on a TCP id with no QP, CONNECT_RESPONSE),
 * REJECTED, UNREACHABLE or CONNECT_ERROR follows. Fails with -EINVAL for a parameter out of range.
 */
ROCE_MUST_USE int roce_cm_connect(struct roce_cm_id *id, const struct roce_cm_param *param);

/* Accepts a connect request, and makes the calling process the id's owner. An attached QP moves to
 * RTS. On a TCP id ESTABLISHED, REJECTED, UNREACHABLE or DISCONNECTED follows. NULL takes what the
 * peer offered. Fails as connecting does, or as roce_qp_modify; the QP may then have moved part of
 * the way, and the request can be accepted again or rejected.
 */
ROCE_MUST_USE int roce_cm_accept(struct roce_cm_id *id, const struct roce_cm_param *param);

/* Refuses a connect request or response, or withdraws our own; no event follows. Reason 0 gives
 * ROCE_REJECT_CONSUMER of <roce/mad.h>. Fails with -EINVAL for too much data. */
ROCE_MUST_USE int roce_cm_reject(struct roce_cm_id *id, uint16_t reason, const void *private_data,
                                 size_t private_data_len);

/* Answers CONNECT_RESPONSE, once the QP is in RTS. The connection is then established, with no
 * further event. */
ROCE_MUST_USE int roce_cm_establish(struct roce_cm_id *id);

/* Tells an id that has accepted that its QP got data, which may overtake the peer's last message.
 * ESTABLISHED follows. Fails with -EISCONN if the connection is established already. */
ROCE_MUST_USE int roce_cm_notify(struct roce_cm_id *id);

/* Moves an attached QP to the error state, and ends an established connection; DISCONNECTED and
 * TIMEWAIT_EXIT follow. Call it also on DISCONNECTED, to answer the peer. Fails with -EINVAL only
 * for an id that is not TCP, or has never had a connection. */
ROCE_MUST_USE int roce_cm_disconnect(struct roce_cm_id *id);

/* Joins a multicast group on a UDP id that has a device and is bound or address-resolved;
 * MULTICAST_JOIN follows. An attached QP is put in the group, unless send_only. Fails with -EINVAL
 * for an address that is not multicast or of another family, and -EADDRINUSE for a second join. */
ROCE_MUST_USE int roce_cm_join(struct roce_cm_id *id, const struct roce_gid *group, bool send_only,
                               void *join_context);
/* Also drops the join's event, if it is not yet delivered. Fails only with -EADDRNOTAVAIL. */
ROCE_MUST_USE int roce_cm_leave(struct roce_cm_id *id, const struct roce_gid *group);

struct roce_cm_path {
    struct roce_ah_attr ah_attr;
    struct roce_gid sgid;
    enum roce_mtu mtu;
    uint16_t pkey;
    uint8_t packet_life_time; /* 4.096 us * 2^this */
};

struct roce_cm_info {
    enum roce_cm_id_state state;
    enum roce_cm_state connection_state;
    enum roce_cm_port_space port_space;
    struct roce_cm_address source;
    struct roce_cm_address destination;
    struct roce_device *device; /* NULL until it has one; it lives as long as the id */
    struct roce_qp *qp;         /* the attached one, or NULL */
    uint32_t qp_num;            /* 0 until it is known, as are the next three */
    uint32_t remote_qp_num;
    uint32_t local_comm_id;
    uint32_t remote_comm_id;
    uint32_t owner;      /* a PID from the host, or 0 */
    uint32_t path_count; /* 1 once the route is resolved, else 0 */
    struct roce_cm_path path;
};

void roce_cm_query(const struct roce_cm_id *id, struct roce_cm_info *info);

/* Lists an engine's ids, oldest first: the one after `previous`, or the first if that is NULL, or
 * NULL at the end. */
struct roce_cm_id *roce_cm_next_id(const struct roce_engine *engine,
                                   const struct roce_cm_id *previous);

/* What the CM works on between ROCE_EVENT_CM_BEGIN and ROCE_EVENT_CM_END. Beside each type stand
 * the members that it fills; a call also fills `id`. */
enum roce_cm_cause_type {
    ROCE_CM_CAUSE_CREATE_ID,     /* value is the port space; id only once it is made */
    ROCE_CM_CAUSE_DESTROY_ID,    /* none */
    ROCE_CM_CAUSE_SET_OPTION,    /* option, value */
    ROCE_CM_CAUSE_BIND,          /* source */
    ROCE_CM_CAUSE_RESOLVE_ADDR,  /* source, destination, value is the timeout */
    ROCE_CM_CAUSE_RESOLVE_ROUTE, /* none */
    ROCE_CM_CAUSE_LISTEN,        /* value is the backlog */
    ROCE_CM_CAUSE_LEAVE_BACKLOG, /* none */
    ROCE_CM_CAUSE_ATTACH_QP,     /* qp */
    ROCE_CM_CAUSE_DETACH_QP,     /* none */
    ROCE_CM_CAUSE_CONNECT,       /* param */
    ROCE_CM_CAUSE_ACCEPT,        /* param */
    ROCE_CM_CAUSE_REJECT,        /* param has the data, value is the reason */
    ROCE_CM_CAUSE_ESTABLISH,     /* none, as for the next two */
    ROCE_CM_CAUSE_NOTIFY,
    ROCE_CM_CAUSE_DISCONNECT,
    ROCE_CM_CAUSE_JOIN,           /* group, join_context, value is send_only */
    ROCE_CM_CAUSE_LEAVE,          /* group */
    ROCE_CM_CAUSE_MESSAGE,        /* device, datagram, value is the P_Key index */
    ROCE_CM_CAUSE_TIMEOUT,        /* value is the connection's communication id */
    ROCE_CM_CAUSE_RESOLUTION,     /* id: an attempt to resolve its address */
    ROCE_CM_CAUSE_DEVICE_REMOVAL, /* device */
};

struct roce_cm_cause {
    enum roce_cm_cause_type type;
    uint32_t value;
    const struct roce_cm_id *id;
    union {
        enum roce_cm_option option;
        const struct roce_cm_address *source;
        const struct roce_cm_param *param;
        const struct roce_qp *qp;
        const struct roce_gid *group;
        const struct roce_device *device;
    };
    union {
        const struct roce_cm_address *destination;
        const void *join_context;
        const uint8_t *datagram; /* a GRH, and a MAD */
    };
};

/* Names for traces, such as "ADDR_BOUND", in static storage. An unknown value gives "unknown". A
 * ROCE_EVENT_CM_STATE holds the first kind of state for an id, and the second for a connection. */
const char *roce_cm_id_state_name(enum roce_cm_id_state state);
const char *roce_cm_state_name(enum roce_cm_state state);
const char *roce_cm_event_name(enum roce_cm_event_type type);
const char *roce_cm_cause_name(enum roce_cm_cause_type type);

#endif
