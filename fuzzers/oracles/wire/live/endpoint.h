/* One QP, as the wire oracle follows it through the event stream. Each QP is judged by what it has
 * itself taken from the wire, so a peer that lies or a link that loses makes nothing unknowable. */
#ifndef ROCEFUZZ_WIRE_LIVE_ENDPOINT_H
#define ROCEFUZZ_WIRE_LIVE_ENDPOINT_H

#include "../stream.h"

#include <roce/event.h>

/* A work request, as the packets that it should give. */
struct rf_posted {
    struct rf_posted *next;
    uint32_t sequence;
    enum rf_action action; /* RF_ACTION_UNKNOWN if it gives none */
    unsigned last_traits;  /* RF_HAS_IMMEDIATE or RF_HAS_IETH */
    bool solicited;
    bool fenced;
    uint64_t length;
    uint32_t immediate;
    uint64_t address;
    uint32_t rkey;
    uint64_t swap_add;
    uint64_t compare;
    uint8_t flush_type;
    uint8_t flush_level;
    struct roce_ah_attr path; /* these three are of a datagram */
    uint32_t dest_qp;
    uint32_t qkey;

    uint64_t bytes_sent;
    bool sent;   /* all of it */
    int64_t end; /* the position after it, once it is sent */
};

struct rf_sending {
    struct rf_stream stream;
    struct rf_posted *oldest_posted; /* that is not retired */
    struct rf_posted *newest_posted;
    struct rf_posted *begun;
    uint32_t post_count;

    int64_t cursor;      /* after the latest packet */
    int64_t oldest;      /* unacknowledged */
    uint32_t unanswered; /* READs, atomics and the like */
    uint64_t timer_from; /* the ACK timer cannot have been started before this, */
    uint64_t active_at;  /* nor after this */
    bool may_go_back;    /* a late ACK may change where to, but need not call the retry off */

    /* All this starts again from zero when a PSN is acknowledged. */
    struct rf_setbacks {
        uint32_t losses; /* timeouts, and NAKs for a gap, be they sent or implied */
        uint32_t rnr_naks;
        uint32_t retries;
        uint32_t rnr_retries;
        bool lost; /* since the latest retry */
        bool not_ready;
        bool waiting; /* for the RNR timer */
        uint64_t wait_until;
    } setbacks;
};

struct rf_receiving {
    struct rf_stream stream;
    struct rf_packet taken; /* its pointers are not followed */
    bool taking;

    enum roce_outcome refusal; /* of the latest request, until its NAK is sent */
    int64_t refused_position;
    enum roce_outcome read_fault; /* of the READ that is being answered */
    uint8_t rnr_timer;
    bool nak_stands; /* the expected PSN was named in a NAK */
    bool owes_ack;   /* for a duplicate */
    int64_t owed;    /* all below this must be confirmed */
    int64_t after_read_response;
};

struct rf_endpoint {
    struct rf_endpoint *next;
    uint32_t handle;
    uint32_t number;
    enum rf_service service;
    const struct roce_device_attr *device;
    enum roce_qp_state state;
    struct roce_qp_attr attr; /* from the application's calls, not from the engine */
    uint32_t mtu;
    bool keys_changed; /* while packets could be waiting, which were checked by the old ones */
    struct rf_sending sending;
    struct rf_receiving receiving;
};

/* endpoint.c */

void rf_endpoint_enter(struct rf_endpoint *endpoint, enum roce_qp_state state);
void rf_endpoint_modify(struct rf_endpoint *endpoint, const struct roce_qp_attr *attr,
                        unsigned mask);
/* Judges the outer headers, the P_Key and the destination QP of a packet that it sends. */
void rf_judge_route(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                    const struct rf_packet *packet, const struct roce_ah_attr *path,
                    uint32_t dest_qp);
/* Judges whether a packet should have got as far as the QP's responder or completer. */
void rf_judge_admission(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                        const struct rf_packet *packet);

/* One field of a packet, against the value that the application asked for. */
static inline void rf_expect_field(struct rf_judge *judge, enum rf_rule rule,
                                   const struct rf_packet *packet, const char *name, uint64_t value,
                                   uint64_t due)
{
    if (value != due)
        rf_breach(judge, rule, packet, "%s is %#llx, not %#llx", name, (unsigned long long)value,
                  (unsigned long long)due);
}

/* posted.c */

void rf_posted_add(struct rf_judge *judge, struct rf_endpoint *endpoint,
                   const struct roce_send_wr *wr);
void rf_posted_begin(struct rf_judge *judge, struct rf_endpoint *endpoint, uint32_t sequence);
void rf_posted_retire(struct rf_judge *judge, struct rf_endpoint *endpoint, uint32_t sequence,
                      enum roce_wc_status status);
/* Judges a request that is sent for the first time, by the work request that has begun. */
void rf_posted_judge(struct rf_judge *judge, struct rf_endpoint *endpoint,
                     const struct rf_packet *packet);

/* requester.c */

void rf_requester_sends(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        const struct rf_packet *packet);
void rf_requester_takes(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        const struct rf_packet *response);
/* `punctual` is false once the clock has jumped over a deadline. */
void rf_requester_timer(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        enum roce_timer_kind timer, bool punctual);
void rf_requester_gives_up(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                           enum roce_wc_status status);

/* acceptance.c and responder.c */

/* The responder has made this of the packet that it took, or of a response that it was to send. */
void rf_responder_decides(struct rf_judge *judge, struct rf_endpoint *endpoint,
                          enum roce_outcome outcome);
void rf_responder_sends(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        const struct rf_packet *packet);
void rf_responder_settled(struct rf_judge *judge, const struct rf_endpoint *endpoint);

#endif
