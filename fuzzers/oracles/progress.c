/* The progress oracle: once the faults have stopped and the engines have settled, whatever work is
 * left waits for something that the specification lets it wait for. */
#include "oracles/model/model.h"

#include <inttypes.h>

RF_CHECK(not_flushed, "progress-queue-not-flushed")
RF_CHECK(not_retired, "progress-request-not-retired")
RF_CHECK(not_sent, "progress-request-not-sent")
RF_CHECK(not_retried, "progress-request-not-retried")
RF_CHECK(retry_sends_nothing, "progress-retry-sends-nothing")
RF_CHECK(endless_retry, "progress-retries-without-end")
RF_CHECK(packet_ignored, "progress-packet-ignored")
RF_CHECK(not_answered, "progress-request-not-answered")
RF_CHECK(idle_stall, "progress-stall-without-cause")
RF_CHECK(early_read, "progress-late-read-comes-early")

enum {
    LONGEST_RNR_DELAY_CODE = 0,
};

static void check_flushed(const struct rf_model *model, const struct model_qp *qp)
{
    if (qp->requester.oldest)
        rf_check_not_flushed(model->run, "QP 0x%x in %s: send request %u", qp->number,
                             roce_qp_state_name(qp->attr.qp_state), qp->requester.oldest->sequence);
    if (qp->attr.qp_state == ROCE_QPS_ERR && (qp->receives.oldest || qp->responder.held))
        rf_check_not_flushed(model->run, "QP 0x%x: receives", qp->number);
}

/* Whether the engine has let the longest wait pass, or never will because it has no timer left. */
static bool is_overdue(const struct rf_model *model, const struct model_qp *qp, uint64_t wait)
{
    struct roce_engine *engine = rf_engine(model->run, qp->object.node - model->nodes);

    return roce_engine_next_deadline(engine) == ROCE_NEVER ||
           model->now - qp->requester.last_activity > wait + ROCE_STALL_NS;
}

static void check_retries(const struct rf_model *model, const struct model_qp *qp)
{
    const struct model_requester *requester = &qp->requester;
    uint64_t wait = 0;

    if (qp->attr.timeout == 0 && !requester->retry.resend_due)
        return;
    if (qp->attr.timeout != 0)
        wait += MODEL_TIMEOUT_TOLERANCE * rf_timeout_ns(qp->attr.timeout);
    if (requester->retry.rnr_naks > 0)
        wait += rf_rnr_delay_ns(LONGEST_RNR_DELAY_CODE);
    if (is_overdue(model, qp, wait))
        rf_check_not_retried(model->run, "QP 0x%x request %u, quiet for %" PRIu64 " ns", qp->number,
                             requester->oldest->sequence, model->now - requester->last_activity);
}

static void check_sending(const struct rf_model *model, const struct model_qp *qp)
{
    const struct model_requester *requester = &qp->requester;
    const struct model_send *oldest = requester->oldest;

    if (!oldest)
        return;
    if (oldest->done || oldest->failed || oldest->must_flush)
        rf_check_not_retired(model->run, "QP 0x%x request %u, %s", qp->number, oldest->sequence,
                             roce_wr_opcode_name(oldest->wr.opcode));
    if (requester->acknowledged < requester->sent)
        check_retries(model, qp);
    else if ((oldest->begun || !rf_model_send_obstacle(qp)) && is_overdue(model, qp, 0))
        rf_check_not_sent(model->run, "QP 0x%x request %u, %s", qp->number, oldest->sequence,
                          roce_wr_opcode_name(oldest->wr.opcode));
}

static void check_replied(const struct rf_model *model, const struct model_qp *qp)
{
    const struct model_response *response = &qp->responder.response;

    if (response->active && !(response->replay && response->access_lost))
        rf_check_not_answered(model->run, "QP 0x%x owes the response for PSN 0x%x", qp->number,
                              response->psn);
}

/* Later requests wait for a response, but a duplicate READ may start it again. */
static void check_taken(const struct rf_model *model, const struct model_qp *qp)
{
    const struct rf_packet *packet = &model->packet;
    bool restarts = packet->action == RF_ACTION_READ &&
                    rf_serial_diff(packet->psn, qp->responder.response.psn) < 0;

    if (!(packet->traits & RF_IS_RESPONSE) && !restarts &&
        !rf_model_overtakes(qp, packet->action, packet->psn))
        check_replied(model, qp);
}

static void check_answering(const struct rf_model *model, const struct model_qp *qp)
{
    const struct model_responder *responder = &qp->responder;

    check_replied(model, qp);
    if (responder->ack_due)
        rf_check_not_answered(model->run, "QP 0x%x owes an ACK for PSN 0x%x", qp->number,
                              responder->ack_psn);
    if (qp->requests.certain > 0 || qp->responses.certain > 0)
        rf_check_packet_ignored(model->run, "QP 0x%x: %u requests and %u responses", qp->number,
                                qp->requests.certain, qp->responses.certain);
}

static void check_qp(const struct rf_model *model, const struct model_object *object)
{
    const struct model_qp *qp = (const struct model_qp *)object;
    enum roce_qp_state state = qp->attr.qp_state;

    if (qp->states.due)
        return; /* the completion oracle's finding */
    if (state == ROCE_QPS_ERR || state == ROCE_QPS_SQE)
        check_flushed(model, qp);
    else
        check_sending(model, qp);
    if (qp->responder.naks.due)
        rf_check_not_answered(model->run, "QP 0x%x owes a NAK for PSN 0x%x", qp->number,
                              qp->responder.psn);
    if (state != ROCE_QPS_ERR)
        check_answering(model, qp);
}

static void check_timeout(const struct rf_model *model, const struct model_qp *qp)
{
    if (qp->requester.retry.timeouts > qp->attr.retry_cnt + 1U)
        rf_check_endless_retry(model->run,
                               "QP 0x%x: %u timeouts in a row, with a retry count of %u",
                               qp->number, qp->requester.retry.timeouts, qp->attr.retry_cnt);
}

/* A retry that is spent has sent something: no timer runs for packets that are to go out again. */
static void check_retry_was_sent(const struct rf_model *model, const struct model_qp *qp)
{
    const struct model_retry *retry = &qp->requester.retry;

    if (retry->timed_out || retry->resend_due)
        rf_check_retry_sends_nothing(model->run, "QP 0x%x times out, and has not resent PSN 0x%x",
                                     qp->number, rf_psn(qp->requester.acknowledged));
}

static void check_goes_back(const struct rf_model *model, const struct model_qp *qp)
{
    const struct rf_packet *packet = &model->packet;
    uint32_t oldest = rf_psn(qp->requester.acknowledged);

    if (!(packet->traits & RF_IS_RESPONSE) && qp->requester.retry.resend_due &&
        packet->psn != oldest)
        rf_check_retry_sends_nothing(model->run,
                                     "QP 0x%x goes on with PSN 0x%x, and not back to 0x%x",
                                     qp->number, packet->psn, oldest);
}

/* Only the NAK for a request that has overtaken the READ hurries it. */
static void check_read_is_late(const struct rf_model *model, const struct model_qp *qp)
{
    const struct model_responder *responder = &qp->responder;
    const struct model_waiting *next = responder->waiting;

    if (model->packet.action != RF_ACTION_READ_RESPONSE || qp->states.due)
        return;
    if (responder->response.awaits_fetch)
        rf_check_early_read(model->run, "QP 0x%x responds at once", qp->number);
    if (next && rf_model_overtakes(qp, next->action, next->psn))
        rf_check_early_read(model->run, "QP 0x%x lets PSN 0x%x wait", qp->number, next->psn);
}

static void check_sent(const struct rf_model *model)
{
    check_goes_back(model, model->qp);
    check_read_is_late(model, model->qp);
}

static void check_timer(const struct rf_model *model, enum roce_timer_kind timer)
{
    check_timeout(model, model->qp);
    if (timer == ROCE_TIMER_ACK)
        check_retry_was_sent(model, model->qp);
    if (timer == ROCE_TIMER_STALL && !model->qp->may_stall)
        rf_check_idle_stall(model->run, "QP 0x%x", model->qp->number);
}

static void judge(const struct rf_model *model, const struct rf_event *event)
{
    if (model->qp && event->engine->type == ROCE_EVENT_TIMER)
        check_timer(model, event->engine->timer);
    else if (model->qp && event->engine->type == ROCE_EVENT_PACKET_OUT)
        check_sent(model);
    else if (model->qp && event->engine->type == ROCE_EVENT_PACKET_TAKEN)
        check_taken(model, model->qp);
    else if (rf_model_settled(event))
        rf_model_each(model, ROCE_OBJECT_QP, check_qp);
}

RF_MODEL_ORACLE(progress_oracle, "progress", judge)
