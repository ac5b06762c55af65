/* What the model knows of each verbs object. All of it lives in the run's scratch memory, so a
 * pointer stays valid after its object is destroyed. */
#ifndef ROCEFUZZ_ORACLES_MODEL_OBJECTS_H
#define ROCEFUZZ_ORACLES_MODEL_OBJECTS_H

#include "oracles/wire/parse.h"

#include <rocefuzz/plugin.h>

#define MODEL_BIT(n) (1U << (unsigned)(n))

enum {
    MODEL_KEY_TAG_BITS = 8, /* the part of a key that its consumer may change */
};

struct model_node;

/* Something that the engine may do, or must: each is a mask of MODEL_BIT. */
struct model_debt {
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
    struct model_debt events; /* roce_async_type: to be raised */
    uint32_t unhandled;       /* roce_async_type: raised, and waiting for the handler */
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
    bool gathers;      /* its list is sent */
    bool scatters;     /* its list takes the answer */
    bool needs_answer; /* an ACK does not complete it */
    bool local;
    bool atomic; /* its list has 8 bytes */
};

struct model_send {
    struct model_send *next;
    uint32_t sequence;
    union { /* the pointers in it are stale */
        struct roce_send_wr wr;

        struct roce_reg_wr reg;
        struct roce_bind_wr bind; /* the largest */
    };
    const struct model_operation *operation;
    struct model_list list;
    const uint8_t *inline_data;

    struct model_region *mr;
    struct model_region *mw;

    bool begun;
    bool answered;     /* it has done its work, and may succeed */
    bool failed;       /* it must not succeed */
    bool condemned;    /* it must be flushed */
    bool resumed;      /* a READ was asked for again from a later packet on */
    uint32_t failures; /* roce_wc_status: those that have a cause */
    uint32_t mtu;
    uint64_t first; /* its PSNs, counted from the QP's first, so that they do not wrap */
    uint64_t end;
};

/* The send queue, with the requester and the completer. */
struct model_sender {
    struct model_send *oldest;  /* not retired */
    struct model_send *waiting; /* not begun */
    struct model_send *newest;
    uint32_t posted; /* these two count requests */
    uint32_t polled; /* their slots are free */

    uint64_t assigned; /* these four count PSNs, as model_send.first does */
    uint64_t sent;
    uint64_t acknowledged;
    uint64_t sent_twice; /* `sent`, when a response last called for a retry */

    unsigned timeouts; /* these three count from the last progress */
    unsigned setbacks; /* all that may have used up a retry */
    unsigned rnr_naks;
    bool going_back; /* a response has called for a retry since then */
    bool resend_due; /* and no packet has gone out for it */
    bool rnr_waiting;
    uint64_t last_activity;

    bool completion_due;
    struct roce_wc completion;
};

/* The responses that are being sent. */
struct model_reply {
    bool active;
    bool replay;
    bool doomed;           /* its key or its memory went away */
    enum rf_action action; /* of the request */
    uint32_t psn;
    struct roce_sge range; /* what is left */
    uint64_t original;
};

/* A READ, atomic or FLUSH that the responder must be able to answer again. */
struct model_answer {
    struct model_answer *older;
    struct model_reply reply;
    uint32_t packets;
};

enum model_message {
    MODEL_MESSAGE_NONE,
    MODEL_MESSAGE_SEND,
    MODEL_MESSAGE_WRITE,
};

/* The answers of a responder that are not plain acknowledgements. The first four have the
 * values of their NAK codes. */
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

struct model_responder {
    uint32_t psn; /* the next one expected */
    bool established;
    bool out_of_sequence; /* a NAK has said so, and later packets are dropped in silence */
    enum model_message message;
    uint64_t received;     /* bytes of that message */
    struct roce_sge range; /* of a WRITE */
    struct model_receive *held;
    bool take_due; /* held is still in its queue */

    struct model_answer *answers;
    struct model_reply reply;
    struct model_debt naks; /* model_nak */
    bool ack_due;
    uint32_t ack_psn;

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
    struct model_cq *send_cq;
    struct model_cq *recv_cq;
    struct model_srq *srq;
    struct model_group *groups;

    struct roce_qp_attr attr;        /* as it was set, but qp_state and sq_draining are current */
    struct model_debt states;        /* roce_qp_state: those that it enters by itself */
    enum roce_qp_state state_before; /* the last change */

    struct model_sender sender;
    struct model_receive_queue receives;
    struct model_responder responder;
    struct model_arrivals requests;
    struct model_arrivals responses;
};

#endif
