/* The rules on a stream's requests: the order of opcodes, and what a retry may ask for. */
#include "stream.h"

#include <inttypes.h>

void rf_stream_begin(struct rf_stream *stream, uint32_t psn, bool from_start)
{
    *stream = (struct rf_stream){
        .mtu = stream->mtu,
        .begun = true,
        .from_start = from_start,
        .synchronized = from_start,
        .history = {.requests = stream->history.requests, .capacity = stream->history.capacity},
        .start = psn,
        .end = psn,
        .whole_from = psn,
        .acknowledged = from_start ? (int64_t)psn : INT64_MIN,
        .msn = {.bounded = from_start, .settled = from_start},
    };
}

/* `previous` is NULL where no message is under way. */
static void judge_order(struct rf_judge *judge, const struct rf_packet *packet,
                        const struct rf_request *previous)
{
    if (!previous) {
        if (!(packet->traits & RF_STARTS))
            rf_breach(judge, RF_RULE_opcode_order, packet, "no message is under way");
    } else if (packet->traits & RF_STARTS || packet->action != previous->action) {
        rf_breach(judge, RF_RULE_opcode_order, packet, "it follows %s",
                  rf_opcode_name(previous->opcode));
    }
}

static int64_t judge_write_length(struct rf_judge *judge, const struct rf_packet *packet,
                                  const struct rf_request *previous)
{
    if (packet->traits & RF_STARTS)
        return (int64_t)packet->dma_length - packet->payload_length;
    if (!previous || previous->remaining <= 0)
        return -1;
    int64_t remaining = previous->remaining - packet->payload_length;
    if (packet->traits & RF_ENDS ? remaining != 0 : remaining <= 0)
        rf_breach(judge, RF_RULE_dma_length, packet,
                  "it carries %u bytes, where the WRITE has %" PRId64 " left",
                  packet->payload_length, previous->remaining);
    return remaining;
}

static bool predecessor_known(const struct rf_stream *stream, int64_t position)
{
    return stream->history.count ? rf_history_find(&stream->history, position - 1) != NULL
                                 : stream->from_start && position == stream->start;
}

/* Judges a request by the one before it. Returns the bytes that are left of its WRITE, or -1. */
static int64_t judge_succession(struct rf_judge *judge, const struct rf_stream *stream,
                                const struct rf_packet *packet, int64_t position)
{
    const struct rf_request *previous = rf_history_find(&stream->history, position - 1);
    if (previous && previous->traits & RF_ENDS)
        previous = NULL;
    if (previous || predecessor_known(stream, position))
        judge_order(judge, packet, previous);
    else if (!(packet->traits & RF_STARTS) || stream->history.count)
        judge->remark(judge, RF_UNJUDGED_NO_PREDECESSOR);
    return packet->action == RF_ACTION_WRITE ? judge_write_length(judge, packet, previous) : -1;
}

static void add_request(struct rf_judge *judge, struct rf_stream *stream,
                        const struct rf_packet *packet, struct rf_request *request)
{
    struct rf_history *history = &stream->history;
    request->remaining = judge_succession(judge, stream, packet, request->position);
    request->may_be_retry =
        packet->action == RF_ACTION_READ && !predecessor_known(stream, request->position);
    request->messages = stream->messages;

    uint32_t index = rf_history_index(history, request->position);
    if (index == history->count || history->requests[index].position >= rf_request_end(request))
        rf_history_insert(judge, history, index, request);
}

static const char *first_difference(const struct rf_request *first, const struct rf_request *retry)
{
    if (retry->payload_length != first->payload_length)
        return "length";
    if (retry->solicited != first->solicited)
        return "Solicited Event bit";
    if (!first->has_fields || !retry->has_fields)
        return NULL;
    if (retry->address != first->address || retry->rkey != first->rkey ||
        retry->dma_length != first->dma_length)
        return "address, key or DMA length";
    if (retry->swap_add != first->swap_add || retry->compare != first->compare)
        return "operand";
    if (retry->immediate != first->immediate)
        return "immediate data or key to invalidate";
    if (first->has_digest && retry->has_digest && retry->digest != first->digest)
        return "payload";
    return NULL;
}

/* A retry may leave out whole packets at either end of a READ (9.7.5.1.2). */
static bool asks_within(const struct rf_request *first, const struct rf_request *retry,
                        uint32_t mtu)
{
    uint64_t skipped = (uint64_t)(retry->position - first->position) * mtu;
    uint64_t end = skipped + retry->dma_length;
    return retry->rkey == first->rkey && retry->address == first->address + skipped &&
           (end == first->dma_length ||
            (end < first->dma_length && retry->dma_length && end % mtu == 0));
}

static void judge_read_retry(struct rf_judge *judge, const struct rf_stream *stream,
                             const struct rf_packet *packet, const struct rf_request *first,
                             const struct rf_request *retry)
{
    if (!first->has_fields || !retry->has_fields)
        return;
    for (uint32_t mtu = RF_MIN_MTU; mtu <= RF_MAX_MTU; mtu *= 2)
        if ((!stream->mtu || mtu == stream->mtu) && asks_within(first, retry, mtu))
            return;
    rf_breach(judge, RF_RULE_retry_range, packet,
              "it asks for %u bytes at %#" PRIx64 " with key %#x; the READ at PSN %#x asked for %u "
              "at %#" PRIx64 " with key %#x",
              retry->dma_length, retry->address, retry->rkey, rf_psn(first->position),
              first->dma_length, first->address, first->rkey);
}

void rf_stream_read_again(struct rf_judge *judge, struct rf_stream *stream,
                          const struct rf_packet *packet, int64_t position)
{
    const struct rf_request *first = rf_history_find(&stream->history, position);
    struct rf_request retry = rf_request_of(judge, packet, position, stream->mtu);
    if (!first || first->position != position || first->dma_length != retry.dma_length)
        rf_history_insert(judge, &stream->read_retries, stream->read_retries.count, &retry);
}

static void judge_retry(struct rf_judge *judge, struct rf_stream *stream,
                        const struct rf_packet *packet, const struct rf_request *first,
                        const struct rf_request *retry)
{
    if (retry->opcode != first->opcode) {
        rf_breach(judge, RF_RULE_retry_differs, packet, "this PSN belongs to the %s at PSN %#x",
                  rf_opcode_name(first->opcode), rf_psn(first->position));
    } else if (packet->action == RF_ACTION_READ) {
        judge_read_retry(judge, stream, packet, first, retry);
        rf_stream_read_again(judge, stream, packet, retry->position);
    } else {
        const char *field = first_difference(first, retry);
        if (field)
            rf_breach(judge, RF_RULE_retry_differs, packet, "its %s differs from the first time",
                      field);
    }
}

void rf_stream_request(struct rf_judge *judge, struct rf_stream *stream,
                       const struct rf_packet *packet, int64_t position)
{
    struct rf_request request = rf_request_of(judge, packet, position, stream->mtu);
    if (request.span_is_least && request.has_fields)
        judge->remark(judge, RF_UNJUDGED_NO_MTU);
    struct rf_request *first =
        position < stream->end ? rf_history_find(&stream->history, position) : NULL;
    stream->has_repeats |= position < stream->end;
    if (first) {
        judge_retry(judge, stream, packet, first, &request);
        first->sent_at = judge->now;
        return;
    }
    add_request(judge, stream, packet, &request);
    if (position < stream->end)
        return;
    if (position > stream->end) {
        stream->whole_from = position;
        stream->msn = (struct rf_msn_base){0};
    }
    stream->end = rf_request_end(&request);
    stream->messages += (packet->traits & RF_ENDS) != 0;
}
