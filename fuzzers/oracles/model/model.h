/* The model of the verbs objects, which all oracles but the CM's share.
 *
 * It is built from the event stream alone, and judges nothing. From each cause (a call, a packet
 * that a QP takes, a timer) it works out what the engine must and may do next; the oracles compare
 * the events that follow with that. Each QP is modelled by the packets that it really got, so a
 * peer that lies makes nothing unknowable.
 *
 * Where the wire oracle is the only one, as for a verbs workload, stores to memory are not seen.
 * The model then follows only the transport: attributes, send requests, PSNs and retries. It takes
 * the engine's word on whether a key, a buffer or a receive was good. */
#ifndef ROCEFUZZ_ORACLES_MODEL_MODEL_H
#define ROCEFUZZ_ORACLES_MODEL_MODEL_H

#include "oracles/model/memory.h"
#include "sim/limits.h"

struct model_node {
    struct model_object **by_handle;
    uint32_t handle_limit;
    struct model_object *live[ROCE_OBJECT_QP + 1];
    struct model_buffer *buffers;
    /* rf_fault: those since the last call returned, at each depth, because calls can nest. */
    uint32_t faults[RF_MAX_YIELD_DEPTH + 1];
    struct model_qp *unexplained; /* the QP whose state has changed with no cause so far */
    struct model_plan *plan;      /* NULL unless the model sees memory */
};

struct rf_model {
    struct rf_run *run;
    struct model_node *nodes;
    unsigned node_count;
    bool sees_memory;
    bool forged; /* a packet was corrupted, or made by the program */
    uint64_t now;
    uint32_t most_reads; /* that one requester has had outstanding at once */

    /* Of the event in hand. node is NULL for the peer's, and object unless it is modelled. */
    unsigned depth;
    struct model_node *node;
    struct model_object *object;
    struct model_qp *qp;     /* object, if it is a QP */
    struct rf_packet packet; /* for a packet event */

    const struct rf_model_reader *last_oracle;
    bool prepared;
};

/* An oracle's judgement of one event. The model does not reflect that event yet. */
typedef void rf_judge(const struct rf_model *model, const struct rf_event *event);

/* The state of each oracle that uses the model. */
struct rf_model_reader {
    struct rf_model *model;
};

/* The body of such an oracle's observe hook. The last of them to see an event updates the model. */
void rf_model_observe(struct rf_run *run, struct rf_model_reader *reader,
                      const struct rf_event *event, rf_judge *judge);

/* The parts of that, for the wire oracle, which comes last. It attaches at a run's first event. For
 * a later one, it prepares the model unless that is done, judges the event, and applies it. */
void rf_model_attach(struct rf_run *run, struct rf_model_reader *reader,
                     const struct rf_event *event, bool sees_memory);
void rf_model_prepare(struct rf_model *model, const struct rf_event *event);
void rf_model_apply(struct rf_model *model, const struct rf_event *event);

/* Defines and announces the plugin `id`, an oracle that has no state but the model. It does not get
 * step events, whose outcomes are the engine's own opinion. */
#define RF_MODEL_ORACLE(id, plugin_name, judge)                                                    \
    static void observe(struct rf_run *run, void *state, const struct rf_event *event)             \
    {                                                                                              \
        if (event->type != RF_EVENT_ENGINE || event->engine->type != ROCE_EVENT_STEP)              \
            rf_model_observe(run, state, event, judge);                                            \
    }                                                                                              \
    static const struct rf_plugin id = {                                                           \
        .version = RF_PLUGIN_VERSION,                                                              \
        .name = (plugin_name),                                                                     \
        .state_size = sizeof(struct rf_model_reader),                                              \
        .observe = observe,                                                                        \
    };                                                                                             \
    RF_PLUGIN(id)

/* The modelled object with this handle on the event's node, or NULL. */
struct model_object *rf_model_find(const struct rf_model *model, uint32_t handle);

/* Calls visit for each object of a kind that the application has, on all nodes. */
void rf_model_each(const struct rf_model *model, enum roce_object_kind kind,
                   void (*visit)(const struct rf_model *model, const struct model_object *object));

/* The errors that the call or post in hand may fail with, as a mask of MODEL_BIT(errno).
 * It is 0 if the call is valid. */
uint32_t rf_model_call_errors(const struct rf_model *model, const struct roce_call *call);
uint32_t rf_model_send_errors(const struct rf_model *model, const struct roce_send_wr *wr);
uint32_t rf_model_receive_errors(const struct rf_model *model, const struct roce_recv_wr *wr);

bool rf_model_device_is_valid(const struct roce_device_attr *attr);

/* The attributes, with the defaults of <roce/engine.h> in place of zeroes. */
struct roce_device_attr rf_model_device_attr(const struct roce_device_attr *given);

/* Copies the attributes that a modify's mask names, other than the state. */
void rf_model_merge_attributes(struct roce_qp_attr *to, const struct roce_qp_attr *from,
                               unsigned mask);

/* NULL for an unknown opcode. */
const struct model_operation *rf_model_operation(enum roce_wr_opcode opcode);

/* The receive queue that a QP or SRQ uses. */
struct model_receive_queue *rf_model_receive_queue(struct model_object *object);

/* What holds back the QP's next request, or NULL if nothing does. In static storage. */
const char *rf_model_send_obstacle(const struct model_qp *qp);

/* How the QP's oldest request, which must be there, may end now: a mask of roce_wc_status. */
uint32_t rf_model_send_statuses(const struct model_qp *qp);

/* The request that a packet which the QP sends belongs to, with the packet's place in it; NULL if
 * there is none. */
struct model_send *rf_model_send_of(const struct model_qp *qp, const struct rf_packet *packet,
                                    uint64_t *index);

/* The live QP that a completion names, or NULL. */
struct model_qp *rf_model_qp_of(const struct rf_model *model, const struct roce_wc *wc);

/* The completion that flushes the receive which the QP holds. */
struct roce_wc rf_model_flushed_receive(const struct model_qp *qp);

/* Whether the QP reads late, and has yet to send any of a READ's data. */
bool rf_model_is_fetching(const struct model_qp *qp);
/* Whether it executes such a request before it does. */
bool rf_model_overtakes(const struct model_qp *qp, enum rf_action action, uint32_t psn);

/* Whether a packet's form and ICRC let it pass a port. */
bool rf_model_packet_is_intact(const struct rf_packet *packet);

bool rf_model_pkeys_match(uint16_t a, uint16_t b);

/* Which of a packet's P_Key and Q_Key is not the QP's, in static storage; or NULL. */
const char *rf_model_key_mismatch(const struct model_qp *qp, const struct rf_packet *packet);

enum model_nak rf_model_nak_of(const struct rf_packet *packet);

static inline enum rf_service rf_model_service(const struct model_qp *qp)
{
    if (qp->type == ROCE_QPT_RC)
        return RF_SERVICE_RC;
    return qp->type == ROCE_QPT_UC ? RF_SERVICE_UC : RF_SERVICE_UD;
}

static inline bool model_sends(const struct model_qp *qp)
{
    return qp->attr.qp_state == ROCE_QPS_RTS || qp->attr.qp_state == ROCE_QPS_SQD;
}

static inline bool model_receives(const struct model_qp *qp)
{
    return qp->attr.qp_state >= ROCE_QPS_RTR && qp->attr.qp_state <= ROCE_QPS_SQE;
}

/* A SEND whose key cannot be invalidated has still arrived, and is acknowledged (class J). */
static inline bool model_is_executed(enum roce_outcome outcome)
{
    return outcome == ROCE_OUTCOME_OK || outcome == ROCE_OUTCOME_BAD_INVALIDATE;
}

static inline uint32_t rf_model_mtu(const struct model_qp *qp)
{
    return roce_mtu_bytes(qp->type == ROCE_QPT_UD ? qp->object.device->attr.mtu
                                                  : qp->attr.path_mtu);
}

static inline struct model_arrivals *rf_model_arrivals(struct model_qp *qp,
                                                       const struct rf_packet *packet)
{
    return packet->traits & RF_IS_RESPONSE ? &qp->responses : &qp->requests;
}

static inline bool rf_model_settled(const struct rf_event *event)
{
    return event->type == RF_EVENT_PHASE && event->phase == RF_PHASE_SETTLED;
}

#endif
