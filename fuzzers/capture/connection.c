#include "connection.h"

#include <inttypes.h>

#define RECONNECT_IDLE_NS 10000000000U

enum {
    MAX_RETRIES = 7,
    COPY_WITHIN_NS = 200000, /* a bridge, VLAN or mirror shows one packet twice this fast */
    OVERTAKEN_IP_IDS = 64,   /* an IP ID this little below the last one is that of a late packet */
    FAR_PSNS = 1 << 16,      /* a jump of more is a new connection */
    SHORTEST_TIMEOUT = 8,    /* the codes of ACK timeouts that are in use: about 1 ms, */
    USUAL_TIMEOUT = 14,      /* and 67 ms or more nearly everywhere */
    LONGEST_TIMEOUT = 18,    /* that an RNR delay can outlast */
    KERNEL_TICK_NS = 4000000,
    TIMESTAMP_ERROR_NS = 2000,
    PARTITION_MASK = 0x7fff,
};

static struct rf_frame_summary summarize(const struct rf_captured *captured, int64_t position)
{
    const struct rf_packet *packet = &captured->packet;
    return (struct rf_frame_summary){
        .frame = captured->frame,
        .time = captured->time,
        .position = position,
        .icrc = packet->payload ? rf_packet_stored_icrc(packet) : 0,
        .ip_id = packet->ip_id,
        .source_port = packet->source_port,
        .pkey = packet->pkey,
        .opcode = packet->opcode,
        .service = packet->service,
    };
}

/* Successive IP IDs show that no packet is missing between two. */
static bool follows_at_once(const struct rf_frame_summary *last,
                            const struct rf_frame_summary *next)
{
    return (uint16_t)(next->ip_id - last->ip_id) == 1;
}

/* Whether the network, not the sender, has put this packet after the last one. */
static bool is_network_duplicate(const struct rf_frame_summary *last,
                                 const struct rf_frame_summary *next, struct rf_view view)
{
    uint16_t behind = last->ip_id - next->ip_id;
    if (!last->frame)
        return false;
    if (behind)
        return behind <= OVERTAKEN_IP_IDS && next->position <= last->position;
    return last->position == next->position && last->opcode == next->opcode &&
           last->icrc == next->icrc &&
           (view.ip_ids_vary || next->time - last->time < COPY_WITHIN_NS);
}

/* A judge for a finding about an earlier frame. The caller restores judge->frame. */
static struct rf_judge *at_frame(struct rf_frame_judge *judge,
                                 const struct rf_frame_summary *summary)
{
    judge->frame = summary->frame;
    return &judge->judge;
}

static void close_gap(struct rf_frame_judge *judge, struct rf_conntrack *connection)
{
    uint64_t frame = judge->frame;
    const struct rf_frame_summary *after = &connection->gap.after;
    if (after->frame && connection->gap.proven)
        rf_breach(at_frame(judge, after), RF_RULE_psn_order, NULL,
                  "%s has PSN %#x where %#x is due, and no packet was lost between them",
                  rf_opcode_name(after->opcode), rf_psn(after->position),
                  rf_psn(connection->gap.from));
    judge->frame = frame;
    connection->gap.after.frame = 0;
}

/* Missing PSNs were skipped, not lost, if the IP IDs say so, or if a later MSN leaves no room for
 * the message that they would have held. */
static void open_gap(struct rf_conntrack *connection, const struct rf_packet *packet,
                     const struct rf_frame_summary *after)
{
    const struct rf_stream *stream = &connection->stream;
    const struct rf_frame_summary *last = &connection->last_request;
    const struct rf_request *before = rf_history_find(&stream->history, stream->end - 1);
    bool ended = !before || before->traits & RF_ENDS;
    if ((before && before->span_is_least) || (ended && after->position - stream->end > FAR_PSNS))
        return;
    connection->gap.after = *after;
    connection->gap.from = stream->end;
    connection->gap.proven =
        before && last->position == before->position && follows_at_once(last, after);
    connection->gap.holds_message = ended && packet->traits & RF_STARTS && stream->msn.settled;
    connection->gap.msn_base = stream->msn.least;
}

/* A capture may start among retries, which an ACK lets their sender cut short. */
static bool may_skip(const struct rf_conntrack *connection, const struct rf_packet *packet,
                     struct rf_view view)
{
    const struct rf_frame_summary *response = &connection->last_response;
    return packet->service != RF_SERVICE_UC &&
           (!view.both_directions ||
            (response->frame && response->position >= connection->stream.end));
}

static void close_ahead(struct rf_frame_judge *judge, struct rf_conntrack *connection, bool excused)
{
    uint64_t frame = judge->frame;
    const struct rf_frame_summary *response = &connection->ahead.response;
    if (response->frame && connection->ahead.credible && !excused)
        rf_breach(at_frame(judge, response), RF_RULE_ack_unsent, NULL,
                  "%s names PSN %#x, but the requests end at %#x", rf_opcode_name(response->opcode),
                  rf_psn(response->position), rf_psn(connection->stream.end - 1));
    judge->frame = frame;
    connection->ahead.response.frame = 0;
}

void rf_connection_end(struct rf_frame_judge *judge, struct rf_conntrack *connection)
{
    close_gap(judge, connection);
    close_ahead(judge, connection, connection->ahead.lost_tail);
    *connection = (struct rf_conntrack){
        .stream = {.mtu = connection->stream.mtu, .history = connection->stream.history}};
}

/* Whether the QP was connected anew, by other means than the CM. */
static bool is_reconnected(const struct rf_conntrack *connection,
                           const struct rf_frame_summary *request)
{
    const struct rf_stream *stream = &connection->stream;
    const struct rf_frame_summary *last = &connection->last_request;
    if (!last->frame || request->position == stream->end)
        return false;
    if (request->service != last->service)
        return true;
    if (request->time - last->time > RECONNECT_IDLE_NS)
        return true;
    bool outside = request->position < stream->start || request->position > stream->end;
    return (request->source_port != last->source_port &&
            request->position < stream->acknowledged) ||
           (stream->failed && outside) ||
           (!stream->from_start && request->position < stream->start - FAR_PSNS);
}

/* An RNR NAK may have been lost, and then the retry comes when the ACK timer expires. A long timer
 * may run an eighth over, and end on a tick of the kernel's clock. */
static bool suits_ack_timeout(uint64_t interval)
{
    for (unsigned code = SHORTEST_TIMEOUT; code <= LONGEST_TIMEOUT; code++) {
        uint64_t timeout = rf_timeout_ns(code);
        uint64_t late = code < USUAL_TIMEOUT ? timeout / 16 : timeout / 8 + KERNEL_TICK_NS;
        if (interval + TIMESTAMP_ERROR_NS >= timeout && interval <= timeout + late)
            return true;
    }
    return false;
}

static void judge_rnr_wait(struct rf_judge *judge, struct rf_conntrack *connection,
                           const struct rf_packet *packet, const struct rf_frame_summary *retry)
{
    const struct rf_frame_summary *nak = &connection->rnr_nak;
    if (!nak->frame || retry->position > nak->position)
        return;
    connection->rnr_nak.frame = 0;
    /* A requester that misses an earlier response goes back for that, and does not wait. */
    if (retry->position < nak->position || connection->last_request.position < nak->position)
        return;
    uint64_t waited = retry->time - nak->time;
    if (waited + TIMESTAMP_ERROR_NS >= connection->rnr_delay - connection->rnr_delay / 10 ||
        connection->sequence_nak.frame)
        return;
    const struct rf_request *first = rf_history_find(&connection->stream.history, retry->position);
    if (!first || suits_ack_timeout(retry->time - first->sent_at))
        judge->remark(judge, RF_UNJUDGED_MAYBE_TIMEOUT);
    else
        rf_breach(judge, RF_RULE_rnr_delay, packet,
                  "it comes %" PRIu64 " ns after an RNR NAK that asks for %" PRIu64 " ns", waited,
                  connection->rnr_delay);
}

/* Whatever the QP's retry count, three bits cannot hold more than seven. */
static void count_retry(struct rf_judge *judge, struct rf_conntrack *connection,
                        const struct rf_packet *packet, int64_t position, struct rf_view view)
{
    if (!connection->retries || position < connection->retry_position) {
        connection->retry_position = position;
        connection->retries = 0;
    }
    if (position == connection->retry_position && ++connection->retries == MAX_RETRIES + 1 &&
        view.both_directions)
        rf_breach(judge, RF_RULE_retry_count, packet, "it is sent again %u times with no response",
                  connection->retries);
}

static void judge_old_request(struct rf_judge *judge, struct rf_conntrack *connection,
                              const struct rf_packet *packet,
                              const struct rf_frame_summary *request, struct rf_view view)
{
    const struct rf_stream *stream = &connection->stream;
    if (stream->from_start && request->position < stream->start)
        rf_breach(judge, RF_RULE_psn_order, packet, "the connection starts at PSN %#x",
                  rf_psn(stream->start));
    if (request->position == connection->gap.from)
        connection->gap.after.frame = 0;
    if (packet->service == RF_SERVICE_UC ||
        is_network_duplicate(&connection->last_request, request, view))
        return;
    judge_rnr_wait(judge, connection, packet, request);
    count_retry(judge, connection, packet, request->position, view);
    if (request->position <= connection->sequence_nak.position)
        connection->sequence_nak.frame = 0;
}

static void judge_new_request(struct rf_frame_judge *judge, struct rf_conntrack *connection,
                              const struct rf_packet *packet,
                              const struct rf_frame_summary *request, struct rf_view view)
{
    const struct rf_frame_summary *response = &connection->ahead.response;
    bool missed =
        connection->ahead.lost_tail && !follows_at_once(&connection->last_request, request);
    close_ahead(judge, connection,
                request->position > connection->stream.end || request->time <= response->time ||
                    missed);
    if (request->position > connection->stream.end) {
        close_gap(judge, connection);
        if (!may_skip(connection, packet, view))
            open_gap(connection, packet, request);
    }
}

static void judge_steadiness(struct rf_judge *judge, const struct rf_frame_summary *last,
                             const struct rf_packet *packet)
{
    if ((last->pkey ^ packet->pkey) & PARTITION_MASK)
        rf_breach(judge, RF_RULE_addressing, packet, "the P_Key changes from %#x to %#x",
                  last->pkey, packet->pkey);
    if (last->service != packet->service)
        rf_breach(judge, RF_RULE_addressing, packet, "the connection's transport changes");
}

void rf_connection_request(struct rf_frame_judge *judge, struct rf_conntrack *connection,
                           const struct rf_captured *captured, struct rf_view view)
{
    const struct rf_packet *packet = &captured->packet;
    struct rf_stream *stream = &connection->stream;
    struct rf_frame_summary request = summarize(captured, rf_position(stream->end, packet->psn));
    if (is_reconnected(connection, &request))
        rf_connection_end(judge, connection);
    if (!stream->begun) {
        rf_stream_begin(stream, packet->psn, false);
        request.position = stream->start;
    }
    if (connection->last_request.frame)
        judge_steadiness(&judge->judge, &connection->last_request, packet);
    if (!view.both_directions && packet->service != RF_SERVICE_UC)
        judge->judge.remark(&judge->judge, RF_UNJUDGED_NO_RESPONSES);

    if (request.position < stream->end)
        judge_old_request(&judge->judge, connection, packet, &request, view);
    else
        judge_new_request(judge, connection, packet, &request, view);
    rf_stream_request(&judge->judge, stream, packet, request.position);
    connection->last_request = request;
}

static void suspect_response(struct rf_conntrack *connection, const struct rf_packet *packet,
                             const struct rf_frame_summary *response)
{
    const struct rf_stream *stream = &connection->stream;
    const struct rf_request *last = rf_history_find(&stream->history, stream->end - 1);
    if (connection->ahead.response.frame || (last && last->span_is_least))
        return;
    bool has_msn = packet->traits & RF_HAS_AETH;
    int64_t base = stream->msn.bounded ? stream->msn.most : 0;
    int64_t unseen_messages = rf_serial_diff(packet->msn, rf_psn(base + stream->messages));
    int64_t unseen_packets = response->position - stream->end + 1;
    connection->ahead.response = *response;
    /* A capture may start with retries, whose responder is further on than they are. */
    connection->ahead.credible =
        stream->synchronized || (has_msn && packet->msn <= stream->messages);
    connection->ahead.lost_tail =
        !has_msn || (unseen_messages > 0 &&
                     (unseen_messages == unseen_packets || (last && !(last->traits & RF_ENDS))));
}

static void note_nak(struct rf_judge *judge, struct rf_conntrack *connection,
                     const struct rf_packet *packet, const struct rf_frame_summary *nak)
{
    if (rf_is_rnr_nak(packet) &&
        (!connection->rnr_nak.frame || connection->rnr_nak.position != nak->position)) {
        connection->rnr_nak = *nak;
        connection->rnr_delay = rf_rnr_delay_ns(rf_syndrome_value(packet->syndrome));
    } else if (rf_is_nak(packet, RF_NAK_SEQUENCE)) {
        const struct rf_frame_summary *earlier = &connection->sequence_nak;
        if (earlier->frame && earlier->position == nak->position && earlier->ip_id != nak->ip_id)
            rf_breach(judge, RF_RULE_nak_repeated, packet,
                      "frame %" PRIu64 " has already reported this gap", earlier->frame);
        connection->sequence_nak = *nak;
    }
}

static void judge_response(struct rf_judge *judge, struct rf_conntrack *connection,
                           const struct rf_packet *packet, const struct rf_frame_summary *response)
{
    struct rf_stream *stream = &connection->stream;
    /* The ACK that announces a responder's first credits names the PSN before the first. */
    if (stream->from_start && response->position < stream->start - 1)
        rf_breach(judge, RF_RULE_ack_unsent, packet, "the connection starts at PSN %#x",
                  rf_psn(stream->start));
    rf_stream_response(judge, stream, packet, response->position);
    note_nak(judge, connection, packet, response);
    if (connection->gap.holds_message && stream->msn.bounded &&
        rf_psn(stream->msn.most) == rf_psn(connection->gap.msn_base) &&
        stream->acknowledged > connection->gap.after.position)
        connection->gap.proven = true;
}

void rf_connection_response(struct rf_frame_judge *judge, struct rf_conntrack *connection,
                            const struct rf_captured *captured, struct rf_view view)
{
    const struct rf_packet *packet = &captured->packet;
    const struct rf_stream *stream = &connection->stream;
    struct rf_frame_summary response = summarize(captured, rf_position(stream->end, packet->psn));
    connection->retries = 0;
    if (!stream->begun) {
        judge->judge.remark(&judge->judge, RF_UNJUDGED_NO_REQUEST);
    } else if (packet->parsed != RF_PARSED_WHOLE ||
               is_network_duplicate(&connection->last_response, &response, view)) {
        return;
    } else if (response.position >= stream->end) {
        judge->judge.remark(&judge->judge, RF_UNJUDGED_NO_REQUEST);
        suspect_response(connection, packet, &response);
    } else {
        judge_response(&judge->judge, connection, packet, &response);
    }
    connection->last_response = response;
}
