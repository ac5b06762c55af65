/* Which requests a responder may execute or refuse, as far as their headers decide it, and what it
 * must send for each. Keys, ranges and receives are left to the oracles that see memory. */
#include "oracles/transport/transport.h"

/* The outcomes that claim a fault in a request's headers or PSN. */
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

/* A responder may refuse a READ that comes while all its resources are in use. */
static bool may_lack_resource(const struct rf_model *model, enum roce_outcome outcome)
{
    return outcome == ROCE_OUTCOME_TOO_MANY_READS &&
           model->most_reads > model->qp->attr.max_dest_rd_atomic &&
           rf_needs_response(model->qp->responder.request.packet.action);
}

static void judge_expected(struct rf_judge *judge, const struct rf_model *model,
                           enum roce_outcome outcome)
{
    const struct model_request *request = &model->qp->responder.request;
    const struct rf_packet *packet = &request->packet;
    bool takes_receive = packet->action == RF_ACTION_SEND ? packet->traits & RF_STARTS
                                                          : packet->traits & RF_HAS_IMMEDIATE;
    if (request->fault && model_is_executed(outcome))
        rf_breach(judge, RF_RULE_bad_request_accepted, packet, "%s", request->fault);
    if (!request->fault && !may_lack_resource(model, outcome) &&
        (blames_headers(outcome) || (outcome == ROCE_OUTCOME_NOT_READY && !takes_receive)))
        rf_breach(judge, RF_RULE_good_request_refused, packet, "the responder makes it `%s`",
                  roce_outcome_name(outcome));
}

static void judge_unexpected(struct rf_judge *judge, const struct model_responder *responder,
                             enum roce_outcome outcome)
{
    if (model_is_executed(outcome))
        rf_breach(judge, RF_RULE_bad_request_accepted, &responder->request.packet,
                  "it is executed, but the expected PSN is %#x", responder->psn);
}

void rf_responder_decides(struct rf_judge *judge, const struct rf_model *model,
                          enum roce_outcome outcome)
{
    struct model_qp *qp = model->qp;
    const struct model_request *request = &qp->responder.request;
    struct rf_stream *stream = &qp->responder.stream;
    if (!request->undecided)
        return;
    if (request->ahead == 0)
        judge_expected(judge, model, outcome);
    else
        judge_unexpected(judge, &qp->responder, outcome);
    if (qp->type != ROCE_QPT_RC)
        return;
    if (model_is_executed(outcome))
        rf_stream_request(judge, stream, &request->packet, stream->end);
    stream->has_repeats |= request->ahead < 0;
    if (request->ahead < 0 && request->packet.action == RF_ACTION_READ)
        rf_stream_read_again(judge, stream, &request->packet, stream->end + request->ahead);
}

/* The NAK for each fault (9.9.3). */
static enum model_nak nak_for(enum roce_outcome outcome)
{
    switch (outcome) {
    case ROCE_OUTCOME_OUT_OF_SEQUENCE:
        return MODEL_NAK_SEQUENCE;
    case ROCE_OUTCOME_NOT_READY:
        return MODEL_NAK_NOT_READY;
    case ROCE_OUTCOME_BAD_RKEY:
        return MODEL_NAK_ACCESS;
    case ROCE_OUTCOME_BAD_LKEY:
    case ROCE_OUTCOME_MEMORY_FAULT:
    case ROCE_OUTCOME_NO_MEMORY:
        return MODEL_NAK_OPERATION;
    default:
        return MODEL_NAK_INVALID;
    }
}

static bool names_read(const struct rf_stream *stream, int64_t position)
{
    const struct rf_request *request = rf_history_find(&stream->history, position);
    return request ? request->action == RF_ACTION_READ : stream->history.truncated;
}

static void judge_nak(struct rf_judge *judge, const struct model_qp *qp,
                      const struct rf_packet *nak, int64_t position)
{
    const struct model_responder *responder = &qp->responder;
    const struct rf_stream *stream = &responder->stream;
    /* A READ may fail while the NAK for a request that has overtaken it is still to be sent. */
    bool is_for_read = !responder->nak_cause || (responder->read_fault && position != stream->end);
    enum roce_outcome cause = is_for_read ? responder->read_fault : responder->nak_cause;
    uint8_t timer = rf_syndrome_value(nak->syndrome);
    bool has_naked = responder->out_of_sequence || stream->failed;
    if (!cause)
        rf_breach(judge, has_naked ? RF_RULE_nak_repeated : RF_RULE_nak_code, nak,
                  "NAK %#x, but no new request was refused", nak->syndrome);
    else if (is_for_read ? !names_read(stream, position) : position != stream->end)
        rf_breach(judge, RF_RULE_nak_psn, nak, "NAK %#x, but the expected PSN is %#x",
                  nak->syndrome, rf_psn(stream->end));
    else if (rf_model_nak_of(nak) != nak_for(cause))
        rf_breach(judge, RF_RULE_nak_code, nak, "NAK %#x for the fault %s", nak->syndrome,
                  roce_outcome_name(cause));
    else if (rf_is_rnr_nak(nak) && timer != responder->rnr_timer && timer != qp->attr.min_rnr_timer)
        rf_breach(judge, RF_RULE_rnr_delay, nak, "the delay's code is %u, and the QP's is %u",
                  timer, responder->rnr_timer);
}

/* The oldest READ, atomic or the like before a position that still lacks its response, or NULL. */
static const struct rf_request *first_outstanding(const struct rf_stream *stream, int64_t position)
{
    const struct rf_history *history = &stream->history;
    if (position <= stream->acknowledged)
        return NULL;
    for (uint32_t i = rf_history_index(history, stream->acknowledged);
         i < history->count && history->requests[i].position < position; i++)
        if (rf_needs_response(history->requests[i].action))
            return &history->requests[i];
    return NULL;
}

/* A response acknowledges all before it, so it must not overtake that of a READ or an atomic. */
static void judge_overtaking(struct rf_judge *judge, const struct rf_stream *stream,
                             const struct rf_packet *packet, int64_t position)
{
    const struct rf_request *passed = first_outstanding(stream, position);
    if (passed)
        rf_breach(judge, RF_RULE_response_order, packet, "the %s at PSN %#x is not answered",
                  rf_opcode_name(passed->opcode), rf_psn(passed->position));
}

static void judge_positive(struct rf_judge *judge, struct rf_stream *stream,
                           const struct rf_packet *packet, int64_t position)
{
    if (position >= stream->end || (position < stream->start && packet->action != RF_ACTION_ACK))
        rf_breach(judge, RF_RULE_ack_unsent, packet, "the expected PSN is %#x",
                  rf_psn(stream->end));
    if (packet->action != RF_ACTION_READ_RESPONSE)
        return;
    if (!(packet->traits & RF_STARTS) && position != stream->after_read_response &&
        position != stream->acknowledged)
        rf_breach(judge, RF_RULE_read_order, packet, "it continues no response");
    stream->after_read_response = position + 1;
}

void rf_responder_sends(struct rf_judge *judge, struct model_qp *qp, const struct rf_packet *packet)
{
    struct rf_stream *stream = &qp->responder.stream;
    int64_t position = rf_position(stream->end, packet->psn);
    if (!model_receives(qp))
        rf_breach(judge, RF_RULE_qp_state, packet, "it is sent in the state %s",
                  roce_qp_state_name(qp->attr.qp_state));
    if (rf_is_positive(packet))
        judge_positive(judge, stream, packet, position);
    else
        judge_nak(judge, qp, packet, position);
    judge_overtaking(judge, stream, packet, position);
    rf_stream_response(judge, stream, packet, position);
}

void rf_responder_settled(struct rf_judge *judge, const struct model_qp *qp)
{
    const struct model_responder *responder = &qp->responder;
    if (qp->type != ROCE_QPT_RC || !model_receives(qp))
        return;
    if (responder->nak_cause)
        rf_breach(judge, RF_RULE_response_missing, NULL, "QP %#x sent no NAK for PSN %#x (%s)",
                  qp->number, responder->psn, roce_outcome_name(responder->nak_cause));
    if (responder->duplicate_ack_due || responder->ack_due ||
        first_outstanding(&responder->stream, responder->stream.end))
        rf_breach(judge, RF_RULE_response_missing, NULL,
                  "QP %#x owes a response to %s; the expected PSN is %#x", qp->number,
                  responder->duplicate_ack_due ? "a duplicate" : "a request", responder->psn);
}
