/* Which requests a responder may execute or refuse, as far as their headers and the QP decide it.
 * Keys, ranges and receive buffers are for the oracles that model them. */
#include "endpoint.h"

#include <stdio.h>

enum {
    FAULT_BYTES = 256,
    ALL_FLUSH_TYPES = ROCE_FLUSH_GLOBAL | ROCE_FLUSH_PERSISTENT,
};

/* A judge that holds a peer's packet to the sender's rules, and only remembers the result. */
struct inspection {
    struct rf_judge judge;
    bool faulty;
    char fault[FAULT_BYTES];
};

static void remember(struct rf_judge *judge, const struct rf_breach *breach)
{
    struct inspection *inspection = (struct inspection *)judge;
    /* A receiver goes by the pad count, and need not check that the words are whole. */
    if (inspection->faulty || breach->rule == RF_RULE_padding)
        return;
    inspection->faulty = true;
    snprintf(inspection->fault, sizeof inspection->fault, "%s", breach->details);
}

static unsigned rights_needed(const struct rf_packet *packet)
{
    switch (packet->action) {
    case RF_ACTION_WRITE:
    case RF_ACTION_ATOMIC_WRITE:
        return ROCE_ACCESS_REMOTE_WRITE;
    case RF_ACTION_READ:
        return ROCE_ACCESS_REMOTE_READ;
    case RF_ACTION_COMPARE_SWAP:
    case RF_ACTION_FETCH_ADD:
        return ROCE_ACCESS_REMOTE_ATOMIC;
    default:
        return (packet->flush_type & ROCE_FLUSH_GLOBAL ? ROCE_ACCESS_FLUSH_GLOBAL : 0) |
               (packet->flush_type & ROCE_FLUSH_PERSISTENT ? ROCE_ACCESS_FLUSH_PERSISTENT : 0);
    }
}

static const char *why_forbidden(const struct rf_endpoint *endpoint, const struct rf_packet *packet)
{
    bool atomic = packet->traits & RF_HAS_ATOMIC_ETH || packet->action == RF_ACTION_ATOMIC_WRITE;
    bool fetches = packet->action != RF_ACTION_SEND && packet->action != RF_ACTION_WRITE;
    if (!(packet->traits & RF_IS_REQUEST))
        return "its opcode is no request";
    if (packet->action == RF_ACTION_FLUSH &&
        (!packet->flush_type || packet->flush_type & ~ALL_FLUSH_TYPES ||
         packet->flush_level > ROCE_FLUSH_MR))
        return "its placement type or selectivity level is reserved";
    if (rights_needed(packet) & ~endpoint->attr.qp_access_flags)
        return "the QP does not allow the operation";
    if (fetches && !endpoint->attr.max_dest_rd_atomic)
        return "the QP has no room for READs and atomics";
    if (atomic && packet->address % RF_ATOMIC_BYTES)
        return "its address is not aligned";
    return NULL;
}

static void inspect(struct inspection *inspection, const struct rf_endpoint *endpoint)
{
    const struct rf_stream *stream = &endpoint->receiving.stream;
    const struct rf_packet *packet = &endpoint->receiving.taken;
    const char *why = why_forbidden(endpoint, packet);
    if (why) {
        rf_breach(&inspection->judge, RF_RULE_bad_request_accepted, packet, "%s", why);
        return;
    }
    rf_judge_lengths(&inspection->judge, packet, endpoint->mtu);
    if (endpoint->service != RF_SERVICE_UD)
        rf_stream_judge_succession(&inspection->judge, stream, packet, stream->end);
}

/* The outcomes that claim a fault which this file can see for itself. */
static bool blames_headers(enum roce_outcome outcome)
{
    switch (outcome) {
    case ROCE_OUTCOME_BAD_OPCODE:
    case ROCE_OUTCOME_BAD_OPCODE_ORDER:
    case ROCE_OUTCOME_BAD_LENGTH:
    case ROCE_OUTCOME_MISALIGNED:
    case ROCE_OUTCOME_NOT_ENABLED:
    case ROCE_OUTCOME_TOO_MANY_READS:
    case ROCE_OUTCOME_OUT_OF_SEQUENCE:
    case ROCE_OUTCOME_DUPLICATE:
    case ROCE_OUTCOME_REPLAYED:
    case ROCE_OUTCOME_STALE:
        return true;
    default:
        return false;
    }
}

static void judge_expected(struct rf_judge *judge, struct rf_endpoint *endpoint,
                           enum roce_outcome outcome)
{
    struct rf_receiving *receiving = &endpoint->receiving;
    const struct rf_packet *packet = &receiving->taken;
    struct inspection inspection;
    inspection.judge = *judge;
    inspection.judge.breach = remember;
    inspection.faulty = false;
    inspect(&inspection, endpoint);

    bool takes_receive = packet->action == RF_ACTION_SEND ? packet->traits & RF_STARTS
                                                          : packet->traits & RF_HAS_IMMEDIATE;
    if (outcome == ROCE_OUTCOME_OK && inspection.faulty)
        rf_breach(judge, RF_RULE_bad_request_accepted, NULL, "%s", inspection.fault);
    if (!inspection.faulty &&
        (blames_headers(outcome) || (outcome == ROCE_OUTCOME_NOT_READY && !takes_receive)))
        rf_breach(judge, RF_RULE_good_request_refused, packet, "the responder makes it `%s`",
                  roce_outcome_name(outcome));
    if (outcome == ROCE_OUTCOME_OK && endpoint->service != RF_SERVICE_UD)
        rf_stream_request(judge, &receiving->stream, packet, receiving->stream.end);
}

static void judge_unexpected(struct rf_judge *judge, const struct rf_receiving *receiving,
                             enum roce_outcome outcome)
{
    if (outcome == ROCE_OUTCOME_OK)
        rf_breach(judge, RF_RULE_bad_request_accepted, &receiving->taken,
                  "it is executed, but the expected PSN is %#x", rf_psn(receiving->stream.end));
}

static void refuse(struct rf_endpoint *endpoint, enum roce_outcome outcome, int64_t position)
{
    endpoint->receiving.refusal = outcome;
    endpoint->receiving.refused_position = position;
    endpoint->receiving.rnr_timer = endpoint->attr.min_rnr_timer;
}

static void take_duplicate(struct rf_judge *judge, struct rf_receiving *receiving, int64_t position)
{
    const struct rf_packet *packet = &receiving->taken;
    receiving->stream.has_repeats = true;
    if (packet->action == RF_ACTION_READ)
        rf_stream_read_again(judge, &receiving->stream, packet, position);
    else if (packet->action == RF_ACTION_SEND || packet->action == RF_ACTION_WRITE)
        receiving->owes_ack = true;
}

static void take_reliable(struct rf_judge *judge, struct rf_endpoint *endpoint,
                          enum roce_outcome outcome)
{
    struct rf_receiving *receiving = &endpoint->receiving;
    const struct rf_packet *packet = &receiving->taken;
    int64_t expected = receiving->stream.end;
    int64_t position = rf_position(expected, packet->psn);
    if (position != expected) {
        judge_unexpected(judge, receiving, outcome);
        if (position < expected)
            take_duplicate(judge, receiving, position);
        else if (!receiving->nak_stands && !receiving->refusal)
            refuse(endpoint, ROCE_OUTCOME_OUT_OF_SEQUENCE, expected);
        return;
    }
    judge_expected(judge, endpoint, outcome);
    receiving->nak_stands = false;
    refuse(endpoint, outcome, position);
    if (outcome == ROCE_OUTCOME_OK && (packet->ack_request || (packet->action != RF_ACTION_SEND &&
                                                               packet->action != RF_ACTION_WRITE)))
        receiving->owed = receiving->stream.end;
}

/* On UC any first packet starts afresh, and a gap or a fault drops the rest of its message. */
static void take_unreliable(struct rf_judge *judge, struct rf_endpoint *endpoint,
                            enum roce_outcome outcome)
{
    struct rf_stream *stream = &endpoint->receiving.stream;
    const struct rf_packet *packet = &endpoint->receiving.taken;
    if (packet->traits & RF_STARTS)
        rf_stream_begin(stream, packet->psn, true);
    if (packet->psn == rf_psn(stream->end))
        judge_expected(judge, endpoint, outcome);
    else
        judge_unexpected(judge, &endpoint->receiving, outcome);
    if (outcome != ROCE_OUTCOME_OK)
        rf_stream_begin(stream, rf_psn(stream->end), true);
}

void rf_responder_decides(struct rf_judge *judge, struct rf_endpoint *endpoint,
                          enum roce_outcome outcome)
{
    struct rf_receiving *receiving = &endpoint->receiving;
    if (!receiving->taking) {
        /* The memory behind a READ can go while it is being answered. */
        if (outcome == ROCE_OUTCOME_BAD_RKEY || outcome == ROCE_OUTCOME_MEMORY_FAULT)
            receiving->read_fault = outcome;
        return;
    }
    receiving->taking = false;
    receiving->read_fault = ROCE_OUTCOME_OK;
    /* A key that cannot be invalidated must not show on the wire (class J). */
    if (outcome == ROCE_OUTCOME_BAD_INVALIDATE)
        outcome = ROCE_OUTCOME_OK;
    if (endpoint->service == RF_SERVICE_RC)
        take_reliable(judge, endpoint, outcome);
    else
        take_unreliable(judge, endpoint, outcome);
}
