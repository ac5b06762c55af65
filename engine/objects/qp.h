/* Queue pairs: the state that their three tasks share. transport/ has what is done with it. */
#ifndef ROCE_OBJECTS_QP_H
#define ROCE_OBJECTS_QP_H

#include "base/timer.h"
#include "objects/cq.h"
#include "objects/packet.h"
#include "objects/send_queue.h"
#include "objects/srq.h"

/* The sending half. The requester moves the cursor forwards; the completer moves it back. */
struct roce_sender {
    /* The cursor: the request, PSN and byte that go out next. */
    uint32_t sequence;
    uint32_t psn;
    uint32_t offset;

    /* oldest_psn <= asked_psn <= unsent_psn */
    uint32_t oldest_psn;  /* the first that is not acknowledged */
    uint32_t ack_req_psn; /* those before it were asked to be acknowledged, since the last retry */
    uint32_t unsent_psn;  /* the first that has never been sent */

    uint32_t outstanding_reads; /* requests in flight that count against max_rd_atomic */
    uint32_t sent_twice; /* PSNs from the oldest on that were outstanding at the last retry */
    uint8_t retries_left;
    uint8_t rnr_retries_left;
    bool retrying; /* it has gone back, and no response has made progress since */
    bool timed_out;
};

/* A READ, atomic, FLUSH or ATOMIC WRITE that was executed, or what is left to send of its response.
 */
struct roce_response {
    uint8_t opcode; /* of the request */
    uint32_t psn;
    uint32_t rkey;
    uint32_t length; /* of the data to send: 0 unless it is a READ */
    uint64_t address;
    uint64_t original; /* an atomic's result */
};

/* The receiving half. */
struct roce_receiver {
    uint32_t psn; /* the one that it expects */
    uint32_t msn;
    bool established; /* a request has arrived */
    bool nak_sent;    /* for this PSN: requests beyond it are dropped in silence */
    bool flushed;     /* the last-WQE event has been raised */

    /* The SEND or WRITE that is under way. */
    uint32_t message; /* ROCE_IS_SEND, ROCE_IS_WRITE, or 0 between messages */
    uint32_t offset;
    uint32_t write_length;
    uint32_t write_rkey;
    uint64_t write_address;
    bool has_receive; /* qp->receive holds one */

    /* The ACK or NAK that is pending. */
    uint32_t unacknowledged; /* the packets that it would cover; 0 if none is pending */
    uint8_t syndrome;

    /* The response that it is sending. */
    bool responding;
    bool response_begun;
    bool response_replayed;
    bool response_handed_on; /* a first response was left to the duplicate that comes next */
    struct roce_response response;

    /* See transport/late_reads.h. */
    bool has_excess_read;
    uint32_t excess_psn;
};

struct roce_qp {
    struct roce_object object;
    struct roce_entry entry; /* its number */
    struct roce_list link;   /* in the device's all_qps */
    struct roce_device *device;
    struct roce_pd *pd; /* NULL for QP1 */
    struct roce_qp_init_attr init;
    struct roce_qp_attr attr;
    uint32_t mtu; /* in bytes */
    uint32_t groups;
    uint32_t cm_users;
    uint32_t packets_at_host;
    uint32_t completions; /* that wait in its CQs */
    bool reads_late;      /* see transport/late_reads.h */

    struct roce_send_queue sq;
    struct roce_sender sender;
    struct roce_packet_queue responses;

    struct roce_recv_queue rq;
    struct roce_receiver receiver;
    struct roce_packet_queue requests;
    struct roce_ring resources;    /* the latest max_dest_rd_atomic, for duplicates */
    struct roce_recv_wqe *receive; /* room for the receive in use, at the end of this allocation */

    struct roce_task requester_task;
    struct roce_task completer_task;
    struct roce_task responder_task;
    struct roce_timer ack_timer;
    struct roce_timer rnr_timer;
    struct roce_timer stall_timer;
    struct roce_async async;
};

static inline bool roce_qp_is_datagram(const struct roce_qp *qp)
{
    return qp->init.qp_type == ROCE_QPT_UD || qp->init.qp_type == ROCE_QPT_GSI;
}

static inline bool roce_qp_is_reliable(const struct roce_qp *qp)
{
    return qp->init.qp_type == ROCE_QPT_RC;
}

static inline enum roce_transport roce_qp_transport(const struct roce_qp *qp)
{
    if (roce_qp_is_datagram(qp))
        return ROCE_TRANSPORT_UD;
    return roce_qp_is_reliable(qp) ? ROCE_TRANSPORT_RC : ROCE_TRANSPORT_UC;
}

/* Whether its state lets requests go out and responses come in; and lets requests come in. */
static inline bool roce_qp_sends(const struct roce_qp *qp)
{
    return qp->attr.qp_state == ROCE_QPS_RTS || qp->attr.qp_state == ROCE_QPS_SQD;
}

static inline bool roce_qp_receives(const struct roce_qp *qp)
{
    return qp->attr.qp_state >= ROCE_QPS_RTR && qp->attr.qp_state <= ROCE_QPS_SQE;
}

/* Emits an event about the QP, unless it is QP1. */
static inline void roce_qp_emit(const struct roce_qp *qp, struct roce_event event)
{
    event.object = qp->object.handle;
    if (qp->init.qp_type != ROCE_QPT_GSI)
        roce_emit(qp->object.engine, &event);
}

#endif
