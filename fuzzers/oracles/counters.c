/* The counter oracle: the devices' counters agree with the events that they count. */
#include "oracles/model/model.h"
#include "sim/sim.h"

#include <inttypes.h>

RF_CHECK(wrong_counter, "counter-wrong")

enum {
    COUNTERS = ROCE_COUNTER_ECN_MARKS_RECEIVED + 1,
    OPERATION_BITS = 0x1f, /* of an opcode */
    ACKNOWLEDGE = 0x11,
    /* The Last and Only packets of a SEND, and of a WRITE with immediate data. */
    ENDS_RECEIVE = 0xf << 0x02 | 1 << 0x09 | 1 << 0x0b | 3 << 0x16,
    SEQUENCE_NAK = RF_ACK_NAK << 5 | RF_NAK_SEQUENCE,
    CONGESTION_EXPERIENCED = 3,
};

/* For all devices of a node. No event tells some cases apart, so a counter may have a range. */
struct tally {
    uint64_t certain[COUNTERS];
    uint64_t possible[COUNTERS]; /* beyond those */
    bool incomplete;             /* a device has gone, with its counters */
    bool may_imply_naks;         /* a request needs a response of its own */
    bool marked;                 /* the packet that has just arrived */
    uint32_t device;             /* and where */
    uint8_t syndrome;            /* of the Acknowledge packet that was taken last */
};

static void count_at_port(struct tally *tally, const struct roce_event *event)
{
    static const enum roce_counter counters[ROCE_OUTCOME_REJECTED + 1] = {
        [ROCE_OUTCOME_MALFORMED] = ROCE_COUNTER_MALFORMED_PACKETS,
        [ROCE_OUTCOME_BAD_ICRC] = ROCE_COUNTER_BAD_ICRC,
        [ROCE_OUTCOME_BAD_PKEY] = ROCE_COUNTER_BAD_PKEY,
        [ROCE_OUTCOME_BAD_QKEY] = ROCE_COUNTER_BAD_QKEY,
        [ROCE_OUTCOME_CONGESTION] = ROCE_COUNTER_CNPS_RECEIVED,
    };
    enum roce_outcome outcome = event->step.outcome;

    if (outcome == ROCE_OUTCOME_OK)
        return;
    tally->certain[counters[outcome] ? counters[outcome] : ROCE_COUNTER_UNDELIVERABLE_PACKETS]++;
    /* A mark counts only on a sound packet for this device. */
    if (event->object == tally->device && outcome <= ROCE_OUTCOME_BAD_ADDRESS)
        tally->certain[ROCE_COUNTER_ECN_MARKS_RECEIVED] -= tally->marked;
}

static void count_request(struct tally *tally, uint8_t opcode, enum roce_outcome outcome)
{
    if (outcome == ROCE_OUTCOME_OK)
        tally->certain[ROCE_COUNTER_MESSAGES_RECEIVED] +=
            ENDS_RECEIVE >> (opcode & OPERATION_BITS) & 1;
    if (opcode >> 5 != RF_SERVICE_RC)
        return;
    tally->possible[ROCE_COUNTER_ACKS_COALESCED]++;
    if (outcome == ROCE_OUTCOME_OUT_OF_SEQUENCE)
        tally->certain[ROCE_COUNTER_OUT_OF_SEQUENCE_REQUESTS]++;
    if (outcome == ROCE_OUTCOME_NOT_READY)
        tally->certain[ROCE_COUNTER_RNR_NAKS_SENT]++;
    if (outcome == ROCE_OUTCOME_DUPLICATE || outcome == ROCE_OUTCOME_REPLAYED ||
        outcome == ROCE_OUTCOME_STALE)
        tally->certain[ROCE_COUNTER_DUPLICATE_REQUESTS]++;
}

/* A NAK does not count if it is stale, or if it implies one for an earlier request. */
static void count_response(struct tally *tally, uint8_t opcode, enum roce_outcome outcome)
{
    bool retries = outcome == ROCE_OUTCOME_RETRY;

    tally->certain[ROCE_COUNTER_RETRIES] += retries;
    tally->possible[ROCE_COUNTER_RETRIES_EXCEEDED] += outcome == ROCE_OUTCOME_FAILED;
    if (opcode != ACKNOWLEDGE)
        return;
    if (tally->syndrome == SEQUENCE_NAK)
        (retries && !tally->may_imply_naks
             ? tally->certain
             : tally->possible)[ROCE_COUNTER_SEQUENCE_NAKS_RECEIVED]++;
    if (rf_syndrome_kind(tally->syndrome) != RF_ACK_RNR)
        return;
    (outcome == ROCE_OUTCOME_NOT_READY ? tally->certain
                                       : tally->possible)[ROCE_COUNTER_RNR_NAKS_RECEIVED]++;
    tally->possible[ROCE_COUNTER_RNR_RETRIES_EXCEEDED] += outcome == ROCE_OUTCOME_FAILED;
}

static void count_step(struct tally *tally, const struct roce_event *event)
{
    if (event->step.role == ROCE_ROLE_PORT)
        count_at_port(tally, event);
    else if (event->step.role == ROCE_ROLE_RESPONDER)
        count_request(tally, event->step.opcode, event->step.outcome);
    else if (event->step.role == ROCE_ROLE_COMPLETER)
        count_response(tally, event->step.opcode, event->step.outcome);
}

static void count_retired(struct tally *tally, enum roce_wc_status status)
{
    enum roce_counter exceeded = status == ROCE_WC_RETRY_EXC_ERR
                                     ? ROCE_COUNTER_RETRIES_EXCEEDED
                                     : ROCE_COUNTER_RNR_RETRIES_EXCEEDED;

    tally->certain[ROCE_COUNTER_MESSAGES_SENT] += status == ROCE_WC_SUCCESS;
    if (status == ROCE_WC_RETRY_EXC_ERR || status == ROCE_WC_RNR_RETRY_EXC_ERR) {
        tally->certain[exceeded]++;
        tally->possible[exceeded] -= tally->possible[exceeded] > 0;
    }
}

static void count_arrival(struct tally *tally, const struct roce_event *event)
{
    const uint8_t *ip = event->packet.data;

    tally->device = event->object;
    tally->marked = event->packet.length > 1 && (ip[1] >> (ip[0] >> 4 == 4 ? 0 : 4) &
                                                 CONGESTION_EXPERIENCED) == CONGESTION_EXPERIENCED;
    tally->certain[ROCE_COUNTER_ECN_MARKS_RECEIVED] += tally->marked;
    tally->certain[ROCE_COUNTER_RECEIVED_PACKETS]++;
    tally->certain[ROCE_COUNTER_RECEIVED_BYTES] += event->packet.length;
}

static void note_syndrome(struct tally *tally, const uint8_t *ip)
{
    const uint8_t *bth = ip + (ip[0] >> 4 == 4 ? RF_IPV4_BYTES : RF_IPV6_BYTES) + RF_UDP_BYTES;

    if (bth[0] == ACKNOWLEDGE)
        tally->syndrome = bth[RF_BTH_BYTES];
}

static bool needs_response(const struct roce_send_wr *wr)
{
    const struct model_operation *operation = rf_model_operation(wr->opcode);

    return operation && operation->needs_response;
}

static void count(struct tally *tally, const struct roce_event *event)
{
    switch (event->type) {
    case ROCE_EVENT_STEP:
        count_step(tally, event);
        break;
    case ROCE_EVENT_PACKET_IN:
        count_arrival(tally, event);
        break;
    case ROCE_EVENT_PACKET_TAKEN:
        note_syndrome(tally, event->packet.data);
        break;
    case ROCE_EVENT_PACKET_OUT:
        tally->certain[event->packet.refused ? ROCE_COUNTER_TRANSMITS_REFUSED
                                             : ROCE_COUNTER_SENT_PACKETS]++;
        tally->certain[ROCE_COUNTER_SENT_BYTES] += event->packet.refused ? 0 : event->packet.length;
        break;
    case ROCE_EVENT_POST_SEND:
        tally->may_imply_naks |= needs_response(event->post_send.wr);
        break;
    case ROCE_EVENT_SEND_RETIRED:
        count_retired(tally, event->send.status);
        break;
    case ROCE_EVENT_CM_SEND:
        tally->certain[ROCE_COUNTER_MESSAGES_SENT] +=
            !event->cm_send.lost && !roce_gid_is_any(&event->cm_send.to->dgid);
        break;
    case ROCE_EVENT_CALL:
        tally->incomplete |= event->call.verb == ROCE_VERB_DEVICE_REMOVE;
        break;
    default:
        break;
    }
}

static void check_node(struct rf_run *run, unsigned node, const struct tally *tally)
{
    uint64_t values[COUNTERS] = {0};

    for (enum rf_host host = 0; host < RF_HOSTS; host++) {
        const struct roce_device *device = rf_sim_device(run, host);

        for (unsigned i = 0; device && rf_node_of_host(host) == node && i < COUNTERS; i++)
            values[i] += roce_device_counter(device, i);
    }
    for (unsigned i = 0; i < COUNTERS; i++)
        if (values[i] < tally->certain[i] || values[i] > tally->certain[i] + tally->possible[i])
            rf_check_wrong_counter(run,
                                   "`%s` is %" PRIu64 " on node %u, not %" PRIu64 " to %" PRIu64,
                                   roce_counter_name(i), values[i], node, tally->certain[i],
                                   tally->certain[i] + tally->possible[i]);
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    struct tally *tallies = state;

    if (event->type == RF_EVENT_ENGINE) {
        count(&tallies[event->node], event->engine);
    } else if (rf_model_settled(event)) {
        for (unsigned node = 0; node < rf_node_count(run); node++)
            if (!tallies[node].incomplete)
                check_node(run, node, &tallies[node]);
    }
}

static const struct rf_plugin counter_oracle = {
    .version = RF_PLUGIN_VERSION,
    .name = "counter-oracle",
    .state_size = RF_MAX_NODES * sizeof(struct tally),
    .observe = observe,
};
RF_PLUGIN(counter_oracle)
