/* What the model knows of each verbs object. All of it lives in the run's scratch memory, so a
 * pointer stays valid after its object is destroyed. */
#ifndef ROCEFUZZ_ORACLES_MODEL_OBJECTS_H
#define ROCEFUZZ_ORACLES_MODEL_OBJECTS_H

#include "oracles/wire/stream.h"

#include <rocefuzz/plugin.h>

#define MODEL_BIT(n) (1U << (unsigned)(n))

enum {
    MODEL_KEY_TAG_BITS = 8, /* the part of a key that its consumer may change */
    MODEL_INFINITE_RNR_RETRY = 7,
    MODEL_TIMEOUT_TOLERANCE =
        4, /* a timeout is detected within four times its length (9.7.6.1.3) */
};

struct model_node;

/* Something that the engine may do, or must: each is a mask of MODEL_BIT. */
struct model_expected {
    uint32_t allowed;
    uint32_t due; /* a part of allowed */
};

/* The first member of each object. */
struct model_object {
    struct model_object *next; /* of its node and kind, while the application owns it */
    struct model_node *node;
    struct model_device *device;
    struct model_object *pd;
    const void *real;
    uint32_t handle;
    enum roce_object_kind kind;
    unsigned users; /* objects that keep it from being destroyed */
    bool destroyed;
    bool has_handler;
    struct model_expected events; /* roce_async_type: to be raised */
    uint32_t unhandled;           /* roce_async_type: raised, and waiting for the handler */
};

struct model_device {
    struct model_object object;
    struct roce_device_attr attr;
};

enum model_region_kind {
    MODEL_REGION_PLAIN,
    MODEL_REGION_DMA,
    MODEL_REGION_FAST,
    MODEL_WINDOW_1,
    MODEL_WINDOW_2,
};

/* An MR or an MW: all that has a key. */
struct model_region {
    struct model_object object;
    enum model_region_kind kind;
    bool valid;
    uint32_t key;
    uint32_t access;
    uint64_t iova;
    uint64_t length;
    uint64_t address; /* of its first byte: in memory, or for a window in its MR */

    uint32_t max_pages;
    struct roce_page_list mapped; /* for the next registration */
    struct roce_page_list pages;

    struct model_region *parent; /* a bound window's MR */
    const struct model_qp *qp;   /* the QP that bound a window of type 2 */
};

struct model_completion {
    struct model_completion *next;
    struct roce_wc wc;
    struct model_qp *qp;
};

enum model_arming {
    MODEL_UNARMED,
    MODEL_ARMED_SOLICITED,
    MODEL_ARMED,
};

struct model_cq {
    struct model_object object;
    struct model_completion *oldest;
    struct model_completion *newest;
    uint32_t count;
    uint32_t capacity;
    bool overflowed;
    enum model_arming arming;
    unsigned notifications_due;
    bool has_callback;
    unsigned callbacks_due;
};

/* A scatter list, or as its only entry the range that a packet names. */
struct model_list {
    const struct roce_sge *entries;
    uint32_t count;
    uint32_t access; /* the right that it needs; a remote one makes its keys rkeys */
    uint64_t length;
};

struct model_receive {
    struct model_receive *next;
    uint64_t wr_id;
    struct roce_cqe *cqe;
    struct model_list list;
};

struct model_receive_queue {
    struct model_receive *oldest;
    struct model_receive *newest;
    uint32_t count;
    uint32_t capacity;
    uint32_t max_sge;
};

struct model_srq {
    struct model_object object;
    struct model_receive_queue queue;
    uint32_t limit;
};

/* What the specification says of a send opcode. */
struct model_operation {
    size_t size;         /* of its request */
    uint32_t transports; /* roce_qp_type: those that have it */
    enum roce_wc_opcode completion;
    enum rf_action action; /* of its packets */
    unsigned last_traits;  /* RF_HAS_IMMEDIATE or RF_HAS_IETH, on its last packet */
    bool gathers;          /* its list is sent */
    bool scatters;         /* its list takes the response */
    bool needs_response;   /* an ACK does not complete it */
    bool local;
    bool atomic; /* its list has 8 bytes */
};

struct model_send {
    struct model_send *next;
    uint32_t sequence;
    union { /* the pointers in it are stale */
        struct roce_send_wr wr;
        struct roce_rdma_wr rdma; /* the next two start as this one does */
        struct roce_atomic_wr atomic;
        struct roce_flush_wr flush;
        struct roce_ud_wr ud;
        struct roce_reg_wr reg;
        struct roce_bind_wr bind; /* the largest */
    };
    const struct model_operation *operation;
    struct model_list list;
    const uint8_t *inline_data;
    struct roce_ah_attr *path; /* of a datagram */
    struct model_region *mr;
    struct model_region *mw;

    bool begun;
    bool done;         /* it has done its work, and may succeed */
    bool failed;       /* it must not succeed */
    bool must_flush;   /* it must be flushed */
    bool resumed;      /* a READ was asked for again from a later packet on */
    uint32_t failures; /* roce_wc_status: those that have a cause */
    uint32_t mtu;
    int64_t first; /* the positions of its PSNs */
    int64_t end;
};

/* A requester's retries. All of this starts again from zero when a PSN is acknowledged. */
struct model_retry {
    /* The causes. The requester may count any of them against its retries. */
    unsigned timeouts;
    unsigned losses; /* timeouts, and NAKs for a gap, be they sent or implied */
    unsigned rnr_naks;
    bool going_back; /* a response has called for a retry */
    bool resend_due; /* and no packet has gone out for it */
    bool timed_out;  /* and neither a packet nor a response has come since */
    bool rnr_waiting;
    uint64_t rnr_deadline;

    /* The retries that were seen on the wire, which the requester must have counted. */
    unsigned resends;
    unsigned rnr_resends;
    bool after_loss; /* these two say which of the counts the next retry adds to */
    bool after_rnr_nak;
};

/* The send queue, with the requester and the completer. */
struct model_requester {
    struct model_send *oldest;  /* not retired */
    struct model_send *current; /* begun last, unless it is retired */
    struct model_send *waiting; /* not begun */
    struct model_send *newest;
    uint32_t posted;            /* these three count requests */
    uint32_t polled;            /* their slots are free */
    uint32_t outstanding_reads; /* they are sent, and need a response */

    /* Positions, which are PSNs that do not wrap. Each is the one after the last of its kind. */
    int64_t assigned;
    int64_t sent;
    int64_t cursor; /* of the latest packet, which may be a retry */
    int64_t acknowledged;
    int64_t sent_twice; /* `sent`, when a response last called for a retry */

    struct model_retry retry;
    bool has_timed_out;
    bool may_go_back; /* a late ACK may change where to, but need not call the retry off */
    uint64_t timer_earliest_start; /* the ACK timer was started between these two times */
    uint64_t timer_latest_start;
    uint64_t last_activity;
    struct rf_stream stream; /* the wire rules' record of the requests that were sent */

    bool completion_due;
    struct roce_wc completion;
};

/* The responses that are being sent. */
struct model_response {
    bool active;
    bool replay;
    bool begun;
    bool awaits_fetch;     /* its QP reads late, and the time for that has not passed */
    bool access_lost;      /* its key or its memory went away */
    enum rf_action action; /* of the request */
    uint32_t psn;
    struct roce_sge range; /* what is left */
    uint64_t original;
};

/* A responder resource: a READ, atomic or FLUSH whose response can be replayed. */
struct model_resource {
    struct model_resource *older;
    struct model_response response;
    uint32_t packets;
};

/* The kinds of NAK. The first four have the values of their NAK codes. */
enum model_nak {
    MODEL_NAK_SEQUENCE,
    MODEL_NAK_INVALID,
    MODEL_NAK_ACCESS,
    MODEL_NAK_OPERATION,
    MODEL_NAK_NOT_READY,
    MODEL_NAK_NONE,
};

enum {
    MODEL_FATAL_NAKS =
        MODEL_BIT(MODEL_NAK_INVALID) | MODEL_BIT(MODEL_NAK_ACCESS) | MODEL_BIT(MODEL_NAK_OPERATION),
};

/* The request packet that a responder has taken last. */
struct model_request {
    struct rf_packet packet; /* its pointers are stale */
    int32_t ahead;           /* of the expected PSN; a duplicate is behind */
    const char *fault;       /* in its headers, if it has the expected PSN; else NULL */
    bool undecided;          /* the engine has not yet reported its outcome */
};

/* A request that has arrived at a QP which reads late, and is not yet taken. */
struct model_waiting {
    struct model_waiting *next;
    uint32_t psn;
    enum rf_action action;
};

struct model_responder {
    struct model_request request;
    uint32_t psn; /* the next one expected */
    bool established;
    bool out_of_sequence;   /* a NAK has said so, and later packets are dropped in silence */
    enum rf_action message; /* the SEND or WRITE that is under way, or RF_ACTION_UNKNOWN */
    uint64_t received;      /* bytes of that message */
    struct roce_sge range;  /* of a WRITE */
    struct model_receive *held;
    bool take_due; /* held is still in its queue */

    struct model_waiting *waiting;
    bool has_excess; /* a READ has come while all resources were in use */
    uint32_t excess_psn;

    struct model_resource *resources;
    struct model_response response;
    struct model_expected naks; /* model_nak */
    bool ack_due;
    uint32_t ack_psn;
    bool duplicate_ack_due; /* whether the duplicate asked for it or not */

    /* Outcomes that the engine has reported. */
    enum roce_outcome nak_cause;  /* until the NAK is sent */
    uint8_t rnr_timer;            /* min_rnr_timer at that time */
    enum roce_outcome read_fault; /* of the READ whose responses are being sent */
    struct rf_stream stream;      /* the wire rules' record of the requests that were executed */

    bool completion_due;
    bool solicited;
    struct roce_wc completion;
};

struct model_group {
    struct model_group *next;
    struct roce_gid gid;
};

/* Packets that have passed the port, and wait for one of a QP's roles. */
struct model_arrivals {
    uint32_t possible;
    uint32_t certain;
};

struct model_qp {
    struct model_object object;
    enum roce_qp_type type;
    uint32_t number;
    struct roce_qp_cap cap;
    bool signal_all;
    bool reads_late;
    bool may_stall; /* a packet was refused, memory was short, or a READ's data is being fetched */
    struct model_cq *send_cq;
    struct model_cq *recv_cq;
    struct model_srq *srq;
    struct model_group *groups;
    uint32_t cm_id; /* the handle of the id that it is attached to, or 0 */

    struct roce_qp_attr attr;        /* as it was set, but qp_state and sq_draining are current */
    struct model_expected states;    /* roce_qp_state: those that it enters by itself */
    enum roce_qp_state state_before; /* the last change */
    bool
        keys_changed; /* its P_Key or Q_Key, while packets that had passed the old one could wait */

    struct model_requester requester;
    struct model_receive_queue receives;
    struct model_responder responder;
    struct model_arrivals requests;
    struct model_arrivals responses;
};

#endif
