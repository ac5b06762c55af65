/* The rules on a stream's responses: their kind, shape and MSN, and what a NAK may name. */
#include "stream.h"

#include <inttypes.h>

/* How well a READ response suits one request for its data. */
enum fit {
    FIT_NONE,
    FIT_OPCODE,
    FIT_WHOLE,
};

/* Whether a response is of the kind that completes a READ, atomic, FLUSH or ATOMIC WRITE. */
static bool completes(const struct rf_packet *response, const struct rf_request *request)
{
    if (request->traits & RF_HAS_ATOMIC_ETH)
        return response->action == RF_ACTION_ATOMIC_ACK;
    return rf_needs_response(request->action) && response->action == RF_ACTION_READ_RESPONSE;
}

/* FLUSH and ATOMIC WRITE get the response of an empty READ. */
static enum fit fit_of(const struct rf_packet *packet, int64_t position,
                       const struct rf_request *request, uint32_t mtu)
{
    if (position < request->position || position >= rf_request_end(request))
        return FIT_NONE;
    bool ends = position == rf_request_end(request) - 1;
    unsigned place = (position == request->position ? RF_STARTS : 0) | (ends ? RF_ENDS : 0);
    if ((packet->traits & (RF_STARTS | RF_ENDS)) != place)
        return FIT_NONE;
    uint32_t length = request->action == RF_ACTION_READ ? request->dma_length : 0;
    uint32_t due = ends ? length - (request->span - 1) * mtu : mtu;
    return packet->payload_length == due ? FIT_WHOLE : FIT_OPCODE;
}

/* Linux's rxe responds to a READ that is retried from its middle as if it had never stopped. */
static bool resumes_like_rxe(const struct rf_packet *packet, int64_t position,
                             const struct rf_request *retry, uint32_t mtu)
{
    struct rf_packet proper = *packet;
    proper.traits |= RF_STARTS;
    return position == retry->position && !(packet->traits & RF_STARTS) &&
           fit_of(&proper, position, retry, mtu) == FIT_WHOLE;
}

static enum fit best_fit(struct rf_judge *judge, const struct rf_stream *stream,
                         const struct rf_packet *packet, int64_t position,
                         const struct rf_request *request)
{
    enum fit best = fit_of(packet, position, request, stream->mtu);
    bool resumes =
        request->may_be_retry && resumes_like_rxe(packet, position, request, stream->mtu);
    /* For a packet that suits the READ itself, only the latest retry is looked at. */
    for (uint32_t i = stream->read_retries.count; i-- > 0 && !resumes;) {
        const struct rf_request *retry = &stream->read_retries.requests[i];
        enum fit fit = fit_of(packet, position, retry, stream->mtu);
        resumes = !judge->exact && resumes_like_rxe(packet, position, retry, stream->mtu);
        best = fit > best ? fit : best;
        if (best == FIT_WHOLE)
            break;
    }
    if (resumes)
        judge->remark(judge, RF_NOTE_READ_RESUMES);
    return resumes ? FIT_WHOLE : best;
}

static void judge_read_response(struct rf_judge *judge, const struct rf_stream *stream,
                                const struct rf_packet *packet, int64_t position,
                                const struct rf_request *request)
{
    bool alone = packet->traits & RF_STARTS && packet->traits & RF_ENDS &&
                 position == request->position && request->span == 1;
    if (!request->has_fields || (request->span_is_least && !alone)) {
        judge->remark(judge, request->has_fields ? RF_UNJUDGED_NO_MTU : RF_UNJUDGED_NO_REQUEST);
        return;
    }
    enum fit fit = best_fit(judge, stream, packet, position, request);
    if (fit == FIT_WHOLE)
        return;
    if (stream->read_retries.truncated) {
        judge->remark(judge, RF_UNJUDGED_NO_REQUEST);
        return;
    }
    rf_breach(judge, fit == FIT_NONE ? RF_RULE_read_order : RF_RULE_read_length, packet,
              "with %u bytes, it is packet %" PRId64 " of %u for a %s of %u bytes",
              packet->payload_length, position - request->position + 1, request->span,
              rf_opcode_name(request->opcode), request->dma_length);
}

static void judge_atomic_response(struct rf_judge *judge, const struct rf_packet *packet,
                                  struct rf_request *request)
{
    if (request->address % RF_ATOMIC_BYTES)
        rf_breach(judge, RF_RULE_bad_request_accepted, packet,
                  "the atomic's address %#" PRIx64 " is not aligned", request->address);
    if (request->has_original && request->original != packet->original)
        rf_breach(judge, RF_RULE_atomic_replay, packet,
                  "it returns %#" PRIx64 ", and returned %#" PRIx64 " before", packet->original,
                  request->original);
    request->has_original = true;
    request->original = packet->original;
}

static void judge_positive(struct rf_judge *judge, const struct rf_stream *stream,
                           const struct rf_packet *packet, int64_t position,
                           struct rf_request *request)
{
    /* The ACK of a duplicate names the latest PSN, which may be that of a completed READ. */
    if (packet->action == RF_ACTION_ACK) {
        bool past_retries = stream->msn.settled || packet->msn <= stream->messages;
        if (rf_needs_response(request->action) && position >= stream->acknowledged &&
            (judge->exact || (!stream->has_repeats && past_retries)))
            rf_breach(judge, RF_RULE_response_kind, packet, "a plain ACK answers a %s",
                      rf_opcode_name(request->opcode));
    } else if (!completes(packet, request)) {
        rf_breach(judge, RF_RULE_response_kind, packet, "it answers a %s",
                  rf_opcode_name(request->opcode));
    } else if (packet->action == RF_ACTION_READ_RESPONSE) {
        judge_read_response(judge, stream, packet, position, request);
    } else {
        judge_atomic_response(judge, packet, request);
    }
}

/* Only a request that is executed again can fail after it was acknowledged. */
static void judge_nak(struct rf_judge *judge, const struct rf_stream *stream,
                      const struct rf_packet *packet, int64_t position,
                      const struct rf_request *request)
{
    bool executed_again = !rf_is_nak(packet, RF_NAK_SEQUENCE) &&
                          (!request || rf_needs_response(request->action) || judge->exact);
    if (position < stream->acknowledged && !executed_again)
        rf_breach(judge, RF_RULE_nak_psn, packet, "NAK %#x, but all up to PSN %#x is acknowledged",
                  packet->syndrome, rf_psn(stream->acknowledged - 1));
    if (request && request->action == RF_ACTION_SEND && rf_is_nak(packet, RF_NAK_REMOTE_OPERATION))
        judge->remark(judge, RF_NOTE_SEND_NAK);
}

/* Narrows down the MSN's base by a response that counts from `least` to `most` of the history's
 * messages. False if no base suits all responses. */
static bool narrow_msn(struct rf_msn_base *base, int64_t msn, uint32_t least, uint32_t most)
{
    if (!base->bounded) {
        /* An MSN no higher than the messages seen shows that they are all there have been. */
        *base = (struct rf_msn_base){.bounded = true,
                                     .settled = msn >= least && msn <= most,
                                     .least = msn - most,
                                     .most = msn - least,
                                     .latest = msn};
        return true;
    }
    if (!base->settled) {
        base->settled = msn > base->latest;
        base->least = msn - most;
    }
    base->least = msn - most > base->least ? msn - most : base->least;
    base->most = msn - least < base->most ? msn - least : base->most;
    return base->least <= base->most;
}

/* An MSN counts at least the messages that the response confirms, and at most those that were sent
 * (9.7.7.1). A READ may be counted at its first response or at its last. */
static void judge_msn(struct rf_judge *judge, struct rf_stream *stream,
                      const struct rf_packet *packet, int64_t position,
                      const struct rf_request *request)
{
    struct rf_msn_base *base = &stream->msn;
    uint32_t least = request ? request->messages : stream->messages;
    if (request && rf_is_positive(packet) && request->traits & RF_ENDS &&
        packet->traits & RF_ENDS && position == rf_request_end(request) - 1)
        least++;
    int64_t msn = base->bounded ? rf_position(base->latest, packet->msn) : packet->msn;
    bool advances = position >= stream->acknowledged;

    /* The response to a retry may repeat the MSN that the lost one had. */
    if (advances && base->bounded && msn < base->latest && !stream->has_repeats) {
        rf_breach(judge, RF_RULE_msn, packet, "the MSN falls from %#x to %#x", rf_psn(base->latest),
                  packet->msn);
        *base = (struct rf_msn_base){0};
    } else if (!narrow_msn(base, msn, least, stream->messages)) {
        rf_breach(judge, RF_RULE_msn, packet,
                  "MSN %#x does not suit the %u to %u messages since PSN %#x", packet->msn, least,
                  stream->messages, rf_psn(stream->start));
        *base = (struct rf_msn_base){0};
    } else if (advances && msn > base->latest) {
        base->latest = msn;
    }
}

static void record_response(struct rf_stream *stream, const struct rf_packet *packet,
                            int64_t position)
{
    int64_t confirmed = position + rf_is_positive(packet);
    if (confirmed > stream->acknowledged)
        stream->acknowledged = confirmed;
    if (position >= stream->start)
        stream->synchronized = true;
    if (rf_is_fatal_nak(packet) && !stream->failed) {
        stream->failed = true;
        stream->failed_at = position;
    }
}

void rf_stream_response(struct rf_judge *judge, struct rf_stream *stream,
                        const struct rf_packet *packet, int64_t position)
{
    struct rf_request *request = rf_history_find(&stream->history, position);
    if (stream->failed && position >= stream->failed_at && !rf_is_fatal_nak(packet)) {
        rf_breach(judge, RF_RULE_after_fatal_nak, packet, "the responder failed at PSN %#x",
                  rf_psn(stream->failed_at));
        stream->failed = false;
    }
    if (!rf_is_positive(packet))
        judge_nak(judge, stream, packet, position, request);
    else if (request)
        judge_positive(judge, stream, packet, position, request);

    if (!request && position != stream->end)
        judge->remark(judge, RF_UNJUDGED_NO_REQUEST);
    else if (packet->traits & RF_HAS_AETH && position >= stream->whole_from)
        judge_msn(judge, stream, packet, position, request);
    record_response(stream, packet, position);
}
