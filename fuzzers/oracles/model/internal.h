/* How the parts of the model tell each other of the event in hand. None of these can fail. */
#ifndef ROCEFUZZ_ORACLES_MODEL_INTERNAL_H
#define ROCEFUZZ_ORACLES_MODEL_INTERNAL_H

#include "oracles/model/model.h"

static inline void model_allow(struct model_expected *expected, unsigned what)
{
    expected->allowed |= MODEL_BIT(what);
}

static inline void model_require(struct model_expected *expected, unsigned what)
{
    expected->allowed |= MODEL_BIT(what);
    expected->due |= MODEL_BIT(what);
}

static inline void model_expect(struct model_expected *expected, unsigned what, bool certain)
{
    if (certain)
        model_require(expected, what);
    else
        model_allow(expected, what);
}

static inline void model_fulfil(struct model_expected *expected, unsigned what)
{
    expected->allowed &= ~MODEL_BIT(what);
    expected->due &= ~MODEL_BIT(what);
}

static inline uint32_t model_packets(uint64_t length, uint32_t mtu)
{
    return length == 0 ? 1 : (uint32_t)((length + mtu - 1) / mtu);
}

/* A READ takes a PSN for each of its responses. */
static inline uint32_t model_psns_of(const struct model_qp *qp, const struct rf_packet *request)
{
    return request->action == RF_ACTION_READ ? model_packets(request->dma_length, rf_model_mtu(qp))
                                             : 1;
}

static inline uint64_t model_length_of(const struct roce_sge *entries, uint32_t count)
{
    uint64_t length = 0;

    for (uint32_t i = 0; i < count; i++)
        length += entries[i].length;
    return length;
}

static inline void model_fail(struct model_send *send, enum roce_wc_status status)
{
    send->failed = true;
    send->failures |= MODEL_BIT(status);
}

/* The position of a PSN, taken to be at or after the oldest unacknowledged one. */
static inline int64_t model_position(const struct model_qp *qp, uint32_t psn)
{
    return qp->requester.acknowledged + rf_psn(psn - qp->requester.acknowledged);
}

static inline struct roce_sge model_range_of(const struct rf_packet *packet)
{
    return (struct roce_sge){packet->address, packet->dma_length, packet->rkey};
}

/* model.c */
void *rf_model_copy(struct rf_model *model, const void *bytes, size_t size);
struct model_object *rf_model_create(struct rf_model *model, const void *real,
                                     enum roce_object_kind kind, size_t size);
void rf_model_destroy(struct model_object *object);
/* A key or a buffer has gone, so work that is under way may now fail. */
void rf_model_access_revoked(struct model_node *node);

/* bounds.c: for a QP's event, before the model reflects it. */
void rf_model_report_bounds(const struct rf_model *model, enum roce_event_type type);

/* calls.c */
void rf_model_called(struct rf_model *model, const struct roce_call *call);
void rf_model_cm_called(const struct rf_model *model, uint32_t id,
                        const struct roce_cm_cause *call);

/* memory.c */
void rf_model_memory_changed(struct rf_model *model, const struct rf_event *event);
void rf_model_drop_plan(struct model_node *node);
/* Adds to the plan that these bytes are written to a list, from `offset` on. One packet's plan
 * holds at most MODEL_MAX_PAYLOAD. */
enum model_translation rf_model_plan(const struct model_qp *qp, const struct model_list *list,
                                     uint64_t offset, const void *bytes, uint32_t length);

/* keys.c: each returns whether the operation is valid, and then performs it. */
bool rf_model_run_local(struct model_qp *qp, const struct model_send *send);
bool rf_model_invalidate(const struct model_qp *qp, uint32_t key, bool remote);
void rf_model_unbind(struct model_region *window);

/* queues.c */
void rf_model_receive_posted(struct rf_model *model, const struct roce_recv_wr *wr);
void rf_model_receive_taken(struct model_qp *qp);
void rf_model_completed(struct rf_model *model, const struct roce_event *event);
void rf_model_notified(struct model_cq *cq);
void rf_model_polled(struct model_cq *cq);
void rf_model_purge_completions(const struct model_qp *qp);
struct roce_wc rf_model_completion_for(const struct model_qp *qp, uint64_t wr_id,
                                       struct roce_cqe *cqe, enum roce_wc_status status);

/* states.c */
void rf_model_reset(struct model_qp *qp);
void rf_model_state_changed(struct model_qp *qp, enum roce_qp_state state);
void rf_model_modified(struct model_qp *qp, const struct roce_qp_attr *attr, unsigned mask);
void rf_model_device_removed(struct model_device *device);
bool rf_model_modify_is_valid(const struct model_qp *qp, const struct roce_qp_attr *attr,
                              unsigned mask);

/* errors.c */
bool rf_model_access_is_valid(uint32_t access);
bool rf_model_address_is_valid(const struct model_device *device, const struct roce_ah_attr *attr);
struct model_group **rf_model_membership(struct model_qp *qp, const struct roce_gid *gid);

/* requester.c */
void rf_model_send_posted(struct rf_model *model, const struct roce_send_wr *wr);
void rf_model_send_begun(const struct rf_model *model, struct model_qp *qp);
void rf_model_request_sent(struct model_qp *qp, const struct rf_packet *packet, uint64_t now);
void rf_model_send_retired(struct model_qp *qp, enum roce_wc_status status);
void rf_model_recheck_sends(struct model_qp *qp);
void rf_model_flush_sends(struct model_qp *qp);
void rf_model_check_drained(struct model_qp *qp);
/* Whether the request is embedded in a roce_ud_wr. */
bool rf_model_is_datagram(const struct model_qp *qp, const struct model_operation *operation);

/* completer.c */
void rf_model_response_taken(const struct rf_model *model, struct model_qp *qp);
void rf_model_timer_fired(struct model_qp *qp, enum roce_timer_kind timer, uint64_t now);

/* execute.c */
enum model_result {
    MODEL_EXECUTED,
    MODEL_NOT_READY,
    MODEL_UNSUPPORTED, /* an opcode that is unknown, not enabled, or out of order */
    MODEL_MALFORMED,   /* a bad length or alignment, or no room for a READ or atomic */
    MODEL_TOO_LONG,
    MODEL_BAD_RKEY,
    MODEL_BAD_INVALIDATE,
    MODEL_BAD_RECEIVE,
    MODEL_BAD_MEMORY,
};
/* Checks what the headers and the QP alone decide. Unless it passes, *fault says why not. */
enum model_result rf_model_check_headers(const struct model_qp *qp, const struct rf_packet *packet,
                                         const char **fault);
/* For a request whose headers have passed. */
enum model_result rf_model_execute(struct rf_model *model, struct model_qp *qp);

/* responder.c */
/* The connection must end for this reason, or unless it is certain, may. */
void rf_model_responder_fails(struct model_qp *qp, enum model_result result, bool certain);
void rf_model_request_taken(struct rf_model *model, struct model_qp *qp);
/* The engine has reported the outcome of a responder's step. */
void rf_model_request_decided(const struct rf_model *model, struct model_qp *qp,
                              enum roce_outcome outcome);

/* responses.c */
void rf_model_respond(struct rf_model *model, struct model_qp *qp, uint64_t original);
void rf_model_trim_resources(struct model_qp *qp);
void rf_model_replay(struct model_qp *qp, const struct rf_packet *packet, bool takes_over);
void rf_model_response_sent(struct model_qp *qp, const struct rf_packet *packet, bool refused);
void rf_model_recheck_response(struct model_qp *qp);

/* late_reads.c */
void rf_model_noted(struct rf_model *model, const struct rf_event *event);
void rf_model_request_waits(struct rf_model *model, struct model_qp *qp);
/* The responder is about to send, or has tried to. */
void rf_model_data_fetched(struct model_qp *qp);

/* port.c */
void rf_model_fault(struct model_node *node, enum rf_fault fault, unsigned depth);
void rf_model_packet_arrived(struct rf_model *model, const struct model_device *device);
void rf_model_arrival_taken(struct model_qp *qp, const struct rf_packet *packet);

#endif
