/* The event stream: all that an engine does, in order, for oracles, traces and coverage.
 *
 * Objects are named by their handles. An event, and all that it points to, is valid only during
 * the hook. Later releases add types, verbs and outcomes: pass over those that you do not know.
 * QP1 and its CQ give only packet, step, timer and free events. */
#ifndef ROCE_EVENT_H
#define ROCE_EVENT_H

#include <roce/engine.h>
#include <roce/memory.h>
#include <roce/queues.h>

struct roce_cm_cause; /* both of <roce/cm.h> */
struct roce_cm_event;

/* Beside each type stand the member that it fills, and what `object` names. */
enum roce_event_type {
    ROCE_EVENT_CALL,         /* call: a verb has returned */
    ROCE_EVENT_POST_SEND,    /* post_send, QP: one request was accepted or refused */
    ROCE_EVENT_POST_RECV,    /* post_recv, QP or SRQ: the same */
    ROCE_EVENT_SEND_BEGUN,   /* send, QP: the requester starts on a request, or runs a local one */
    ROCE_EVENT_SEND_RETIRED, /* send, QP: a request is over; its completion, if any, comes next */
    ROCE_EVENT_RECV_TAKEN,   /* receive, QP: it takes the oldest receive of its queue or SRQ */
    ROCE_EVENT_COMPLETION,   /* completion, CQ: one was added, or lost */
    ROCE_EVENT_POLL,         /* completion, CQ: one was taken */
    ROCE_EVENT_RELEASE,      /* send, QP: the slots up to this request are free */
    ROCE_EVENT_NOTIFY,       /* CQ: its notification fired, and it is not armed any more */
    ROCE_EVENT_ASYNC,        /* async, CQ, SRQ or QP: an event was raised */
    ROCE_EVENT_PACKET_OUT,   /* packet, QP: the host took a packet, or refused it */
    ROCE_EVENT_PACKET_IN,    /* packet, device: it got a packet, before any check */
    ROCE_EVENT_PACKET_TAKEN, /* packet, QP: its responder or completer starts on a packet */
    ROCE_EVENT_STEP,         /* step, QP or device: what a role made of a packet or request */
    ROCE_EVENT_QP_STATE,     /* state, QP: it changed, by a call or by itself */
    ROCE_EVENT_CM_STATE,     /* state, CM connection or id: it changed */
    ROCE_EVENT_CM_EVENT,     /* cm, CM id: an event was queued for the application */
    ROCE_EVENT_TIMER,        /* timer, its owner: it fired */
    ROCE_EVENT_FREE,         /* kind: the object's last reference has gone */
    ROCE_EVENT_POLL_EMPTY,   /* CQ: a poll found nothing more */
    ROCE_EVENT_NOTIFY_HANDLER, /* CQ: its on_completion is about to be called */
    ROCE_EVENT_ASYNC_HANDLER,  /* async, CQ, SRQ or QP: its on_event is about to be called */
    ROCE_EVENT_CM_BEGIN,   /* cm_work, CM id or none: the CM starts on a call, message or timer */
    ROCE_EVENT_CM_END,     /* cm_work, the same: it is done. No other work comes between the two */
    ROCE_EVENT_CM_SEND,    /* cm_send, device: the CM hands a message to QP1 */
    ROCE_EVENT_CM_HANDLER, /* cm, CM id: its handler is about to be called */
};

/* Beside each verb stand the call's target, and the arguments that it fills. */
enum roce_verb {
    ROCE_VERB_DEVICE_ADD,      /* none: device */
    ROCE_VERB_DEVICE_REMOVE,   /* device */
    ROCE_VERB_PD_ALLOC,        /* device */
    ROCE_VERB_PD_DEALLOC,      /* PD */
    ROCE_VERB_MR_REGISTER,     /* PD: mr, value is whether it is paged on demand */
    ROCE_VERB_MR_REGISTER_DMA, /* PD: value is the access */
    ROCE_VERB_MR_REREGISTER,   /* MR: mr, pd, value is the flags */
    ROCE_VERB_MR_ALLOC,        /* PD: value is max_pages */
    ROCE_VERB_MR_MAP_PAGES,    /* MR: pages */
    ROCE_VERB_MR_DEREGISTER,   /* MR */
    ROCE_VERB_MW_ALLOC,        /* PD: value is the type */
    ROCE_VERB_MW_DEALLOC,      /* MW */
    ROCE_VERB_CQ_CREATE,       /* device: cq */
    ROCE_VERB_CQ_RESIZE,       /* CQ: value is the size */
    ROCE_VERB_CQ_ARM,          /* CQ: value is solicited_only */
    ROCE_VERB_CQ_DESTROY,      /* CQ */
    ROCE_VERB_SRQ_CREATE,      /* PD: srq */
    ROCE_VERB_SRQ_MODIFY,      /* SRQ: srq, value is the mask */
    ROCE_VERB_SRQ_DESTROY,     /* SRQ */
    ROCE_VERB_AH_CREATE,       /* PD: ah */
    ROCE_VERB_AH_DESTROY,      /* AH */
    ROCE_VERB_QP_CREATE,       /* PD: qp_init */
    ROCE_VERB_QP_MODIFY,       /* QP: qp, value is the mask; ROCE_EVENT_QP_STATE comes before */
    ROCE_VERB_QP_DESTROY,      /* QP */
    ROCE_VERB_QP_ATTACH,       /* QP: group */
    ROCE_VERB_QP_DETACH,       /* QP: group */
};

struct roce_call {
    enum roce_verb verb;
    int result;
    const void *target;  /* the object that `object` names, fit for accessors and queries */
    const void *created; /* the new object, if there is one */
    uint32_t value;
    const struct roce_pd *pd;
    union {
        const struct roce_device_attr *device;
        const struct roce_mr_attr *mr;
        const struct roce_page_list *pages;
        const struct roce_cq_attr *cq;
        const struct roce_srq_attr *srq;
        const struct roce_ah_attr *ah;
        const struct roce_qp_init_attr *qp_init;
        const struct roce_qp_attr *qp;
        const struct roce_gid *group;
    };
};

enum roce_role {
    ROCE_ROLE_PORT, /* the checks that come before a packet reaches a QP */
    ROCE_ROLE_REQUESTER,
    ROCE_ROLE_RESPONDER,
    ROCE_ROLE_COMPLETER,
    ROCE_ROLE_CM,
};

enum roce_outcome {
    ROCE_OUTCOME_OK,
    ROCE_OUTCOME_MALFORMED,
    ROCE_OUTCOME_BAD_ICRC,
    ROCE_OUTCOME_BAD_ADDRESS,
    ROCE_OUTCOME_BAD_PKEY,
    ROCE_OUTCOME_BAD_QKEY,
    ROCE_OUTCOME_NO_RECIPIENT,
    ROCE_OUTCOME_WRONG_TRANSPORT,
    ROCE_OUTCOME_WRONG_STATE,
    ROCE_OUTCOME_NO_MEMORY,
    ROCE_OUTCOME_REFUSED,
    ROCE_OUTCOME_CONGESTION,
    ROCE_OUTCOME_DUPLICATE,
    ROCE_OUTCOME_REPLAYED,
    ROCE_OUTCOME_OUT_OF_SEQUENCE,
    ROCE_OUTCOME_NOT_READY,
    ROCE_OUTCOME_BAD_OPCODE,
    ROCE_OUTCOME_BAD_OPCODE_ORDER,
    ROCE_OUTCOME_BAD_LENGTH,
    ROCE_OUTCOME_TOO_LONG,
    ROCE_OUTCOME_MISALIGNED,
    ROCE_OUTCOME_TOO_MANY_READS,
    ROCE_OUTCOME_NOT_ENABLED,
    ROCE_OUTCOME_BAD_RKEY,
    ROCE_OUTCOME_BAD_LKEY,
    ROCE_OUTCOME_BAD_INVALIDATE,
    ROCE_OUTCOME_MEMORY_FAULT,
    ROCE_OUTCOME_RETRY,
    ROCE_OUTCOME_FAILED,
    ROCE_OUTCOME_STALE,
    ROCE_OUTCOME_REJECTED,
};

enum roce_timer_kind {
    ROCE_TIMER_ACK,
    ROCE_TIMER_RNR,
    ROCE_TIMER_STALL,
    ROCE_TIMER_CM_RETRY,
    ROCE_TIMER_CM_TIMEWAIT,
    ROCE_TIMER_CM_RESOLVE,
};

struct roce_event {
    enum roce_event_type type;
    uint32_t object;
    union {
        struct roce_call call;
        struct {
            const struct roce_send_wr *wr; /* its next is not to be followed */
            int result;
        } post_send;
        struct {
            const struct roce_recv_wr *wr;
            int result;
        } post_recv;
        struct {
            uint32_t sequence;          /* as in struct roce_wc */
            enum roce_wc_status status; /* once retired */
        } send;
        struct {
            uint64_t wr_id;
        } receive;
        struct {
            const struct roce_wc *wc;
            bool solicited;
            bool lost; /* the CQ has overflowed */
        } completion;
        enum roce_async_type async;
        struct {
            const uint8_t *data; /* a whole IP packet */
            size_t length;
            bool refused;
        } packet;
        struct {
            enum roce_role role;
            uint8_t state;  /* of the QP or CM connection, before the step */
            uint8_t opcode; /* the BTH's; a CM message's low attribute byte; a roce_wr_opcode */
            enum roce_outcome outcome;
        } step;
        struct {
            enum roce_object_kind kind;
            unsigned from;
            unsigned to;
        } state;
        struct {
            unsigned type; /* of <roce/cm.h> */
            int status;
            const struct roce_cm_id *id;
            const struct roce_cm_event *event; /* only for a handler */
        } cm;
        struct {
            const struct roce_cm_cause *cause;
            int result; /* of a call, at its end */
        } cm_work;
        struct {
            const uint8_t *mad; /* ROCE_MAD_BYTES */
            const struct roce_ah_attr *to;
            uint16_t pkey_index;
            bool lost; /* there was no memory or no room for it */
        } cm_send;
        enum roce_timer_kind timer;
        enum roce_object_kind kind;
    };
};

/* Names for traces, in static storage. An unknown value gives "unknown". */
const char *roce_verb_name(enum roce_verb verb);
const char *roce_role_name(enum roce_role role);
const char *roce_outcome_name(enum roce_outcome outcome);
const char *roce_timer_name(enum roce_timer_kind timer);
const char *roce_object_name(enum roce_object_kind kind);
const char *roce_qp_state_name(enum roce_qp_state state);
const char *roce_async_name(enum roce_async_type type);
const char *roce_wr_opcode_name(enum roce_wr_opcode opcode);
const char *roce_wc_opcode_name(enum roce_wc_opcode opcode);
const char *roce_wc_status_name(enum roce_wc_status status);

#endif
