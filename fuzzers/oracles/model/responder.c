/* The place of a request in its sequence, and the NAK, completion or event that it must lead to. */
#include "oracles/model/internal.h"

/* How a fault that ends a connection is told to the peer; and to the application, by the receive in
 * use or else by an event. */
static const struct consequence {
    enum model_nak nak;
    enum roce_wc_status status;
    enum roce_async_type event;
} consequences[] = {
    [MODEL_UNSUPPORTED] = {MODEL_NAK_INVALID, ROCE_WC_REM_INV_REQ_ERR, ROCE_ASYNC_QP_REQ_ERR},
    [MODEL_MALFORMED] = {MODEL_NAK_INVALID, ROCE_WC_REM_INV_REQ_ERR, ROCE_ASYNC_QP_ACCESS_ERR},
    [MODEL_TOO_LONG] = {MODEL_NAK_INVALID, ROCE_WC_LOC_LEN_ERR, ROCE_ASYNC_QP_REQ_ERR},
    [MODEL_BAD_RKEY] = {MODEL_NAK_ACCESS, ROCE_WC_LOC_ACCESS_ERR, ROCE_ASYNC_QP_ACCESS_ERR},
    [MODEL_BAD_INVALIDATE] = {MODEL_NAK_NONE, ROCE_WC_REM_INV_REQ_ERR, ROCE_ASYNC_QP_ACCESS_ERR},
    [MODEL_BAD_RECEIVE] = {MODEL_NAK_OPERATION, ROCE_WC_LOC_PROT_ERR, ROCE_ASYNC_QP_FATAL},
    [MODEL_BAD_MEMORY] = {MODEL_NAK_OPERATION, ROCE_WC_LOC_ACCESS_ERR, ROCE_ASYNC_QP_FATAL},
};

static struct roce_wc *end_receive(struct model_qp *qp, enum roce_wc_status status)
{
    struct model_responder *responder = &qp->responder;

    responder->completion =
        rf_model_completion_for(qp, responder->held->wr_id, responder->held->cqe, status);
    responder->completion_due = true;
    responder->solicited = false;
    return &responder->completion;
}

static void deliver(struct model_qp *qp, const struct rf_packet *packet)
{
    bool send = packet->action == RF_ACTION_SEND;

    if (!(packet->traits & RF_ENDS) || !(send || packet->traits & RF_HAS_IMMEDIATE))
        return;

    struct roce_wc *wc = end_receive(qp, ROCE_WC_SUCCESS);
    qp->responder.solicited = packet->solicited;
    wc->opcode = send ? ROCE_WC_RECV : ROCE_WC_RECV_RDMA_WITH_IMM;
    wc->byte_len = (uint32_t)qp->responder.received;
    if (packet->traits & (RF_HAS_IMMEDIATE | RF_HAS_IETH)) {
        wc->wc_flags = packet->traits & RF_HAS_IETH ? ROCE_WC_WITH_INV : ROCE_WC_WITH_IMM;
        wc->imm_data = packet->immediate;
    }
    if (qp->type == ROCE_QPT_UD) {
        wc->wc_flags |= ROCE_WC_GRH;
        wc->src_qp = packet->source_qp;
        wc->pkey_index = qp->attr.pkey_index;
    }
}

void rf_model_responder_fails(struct model_qp *qp, enum model_result result, bool certain)
{
    const struct consequence *consequence = &consequences[result];

    if (qp->type == ROCE_QPT_RC && consequence->nak != MODEL_NAK_NONE)
        model_expect(&qp->responder.naks, consequence->nak, certain);
    if (qp->responder.held && certain)
        end_receive(qp, consequence->status);
    else
        model_expect(&qp->object.events, consequence->event, certain);
    model_expect(&qp->states, ROCE_QPS_ERR, certain);
}

static void owe_ack(struct model_responder *responder, const struct rf_packet *packet)
{
    if (packet->ack_request) {
        responder->ack_due = true;
        responder->ack_psn = rf_serial_add(responder->psn, RF_SERIAL_MASK);
    }
}

/* Moves past a request that was executed. */
static void advance(struct model_qp *qp, const struct rf_packet *packet)
{
    struct model_responder *responder = &qp->responder;

    responder->psn = rf_serial_add(packet->psn, model_psns_of(qp, packet));
    responder->message = packet->traits & RF_ENDS ? RF_ACTION_UNKNOWN : packet->action;
    responder->received += packet->payload_length;
}

static void conclude_reliable(struct model_qp *qp, const struct rf_packet *packet,
                              enum model_result result)
{
    qp->responder.out_of_sequence = result == MODEL_NOT_READY;
    if (result == MODEL_NOT_READY)
        model_require(&qp->responder.naks, MODEL_NAK_NOT_READY);
    else if (result != MODEL_EXECUTED)
        rf_model_responder_fails(qp, result, true);
    else if (!rf_needs_response(packet->action))
        owe_ack(&qp->responder, packet);
}

/* A fault drops the message, and keeps its receive, unless that is an SRQ's and was too small. */
static void drop_message(struct model_qp *qp, enum model_result result)
{
    qp->responder.message = RF_ACTION_UNKNOWN;
    if (result == MODEL_TOO_LONG && qp->srq)
        end_receive(qp, ROCE_WC_LOC_LEN_ERR);
    else if (result == MODEL_BAD_RECEIVE)
        rf_model_responder_fails(qp, result, true);
}

static void conclude(struct model_qp *qp, enum model_result result)
{
    const struct rf_packet *packet = &qp->responder.request.packet;

    if (result == MODEL_EXECUTED || result == MODEL_BAD_INVALIDATE)
        advance(qp, packet);
    if (qp->type == ROCE_QPT_RC)
        conclude_reliable(qp, packet, result);
    else if (result != MODEL_EXECUTED)
        drop_message(qp, result);
}

static void take_in_sequence(struct rf_model *model, struct model_qp *qp)
{
    const struct rf_packet *packet = &model->packet;
    struct model_responder *responder = &qp->responder;
    enum model_result result = rf_model_check_headers(qp, packet, &responder->request.fault);

    if (packet->traits & RF_STARTS) {
        responder->range = model_range_of(packet);
        responder->received = qp->type == ROCE_QPT_UD ? ROCE_GRH_BYTES : 0;
    }
    if (!model->sees_memory)
        return; /* the engine's outcome will tell */
    if (result == MODEL_EXECUTED)
        result = rf_model_execute(model, qp);
    conclude(qp, result);
    if (result == MODEL_EXECUTED)
        deliver(qp, packet);
}

static void take_out_of_sequence(struct model_qp *qp, const struct rf_packet *packet,
                                 bool interrupts_first_response)
{
    struct model_responder *responder = &qp->responder;

    if (responder->request.ahead > 0) {
        if (!responder->out_of_sequence) {
            model_require(&responder->naks, MODEL_NAK_SEQUENCE);
            if (!responder->nak_cause)
                responder->nak_cause = ROCE_OUTCOME_OUT_OF_SEQUENCE;
        }
        responder->out_of_sequence = true;
    } else if (rf_needs_response(packet->action)) {
        rf_model_replay(qp, packet, interrupts_first_response);
    } else {
        owe_ack(responder, packet);
        responder->duplicate_ack_due = true;
    }
}

void rf_model_request_taken(struct rf_model *model, struct model_qp *qp)
{
    const struct rf_packet *packet = &model->packet;
    struct model_responder *responder = &qp->responder;
    bool interrupts_first_response = responder->response.active && !responder->response.replay;
    /* On UC and UD, any first packet starts afresh, and a gap drops the message. */
    bool restarts = qp->type != ROCE_QPT_RC && packet->traits & RF_STARTS;
    int32_t ahead = restarts ? 0 : rf_serial_diff(packet->psn, responder->psn);

    if (!model_receives(qp))
        return;
    if (!responder->established && qp->attr.qp_state == ROCE_QPS_RTR && qp->type != ROCE_QPT_UD)
        model_require(&qp->object.events, ROCE_ASYNC_COMM_EST);
    responder->established = true;
    responder->request = (struct model_request){*packet, ahead, .undecided = true};
    responder->response.active = rf_model_overtakes(qp, packet->action, packet->psn);
    if (qp->type != ROCE_QPT_RC && (restarts || ahead != 0))
        responder->message = RF_ACTION_UNKNOWN;
    if (ahead == 0)
        take_in_sequence(model, qp);
    else if (qp->type == ROCE_QPT_RC)
        take_out_of_sequence(qp, packet, interrupts_first_response);
}

void rf_model_request_decided(const struct rf_model *model, struct model_qp *qp,
                              enum roce_outcome outcome)
{
    struct model_responder *responder = &qp->responder;

    if (!responder->request.undecided) {
        if (outcome == ROCE_OUTCOME_NO_MEMORY)
            rf_model_data_fetched(qp);
        /* The memory behind a READ can go while its responses are being sent. */
        if (outcome == ROCE_OUTCOME_BAD_RKEY || outcome == ROCE_OUTCOME_MEMORY_FAULT)
            responder->read_fault = outcome;
        return;
    }
    responder->request.undecided = false;
    responder->read_fault = ROCE_OUTCOME_OK;
    if (responder->request.ahead != 0)
        return;
    responder->nak_cause = model_is_executed(outcome) ? ROCE_OUTCOME_OK : outcome;
    responder->rnr_timer = qp->attr.min_rnr_timer;
    if (model->sees_memory)
        return;
    if (model_is_executed(outcome))
        conclude(qp, MODEL_EXECUTED);
    else /* which of the other faults it is matters only to the oracles that see memory */
        conclude(qp, outcome == ROCE_OUTCOME_NOT_READY ? MODEL_NOT_READY : MODEL_UNSUPPORTED);
}
