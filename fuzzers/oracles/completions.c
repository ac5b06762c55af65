/* The completion oracle: each request ends once, in order, with the status and the fields that the
 * model predicts; and each NAK, state change, notification and event has its cause. */
#include "oracles/model/model.h"

#include <inttypes.h>

RF_CHECK(begun_out_of_turn, "completion-request-begun-out-of-turn")
RF_CHECK(retired_out_of_order, "completion-request-retired-out-of-order")
RF_CHECK(unearned_success, "completion-unearned-success")
RF_CHECK(error_without_cause, "completion-error-without-cause")
RF_CHECK(receive_without_cause, "completion-receive-taken-without-cause")
RF_CHECK(receive_out_of_order, "completion-receive-out-of-order")
RF_CHECK(unexpected, "completion-unexpected")
RF_CHECK(missing, "completion-missing")
RF_CHECK(wrong_status, "completion-wrong-status")
RF_CHECK(wrong_field, "completion-wrong-field")
RF_CHECK(wrong_overflow, "completion-wrong-overflow")
RF_CHECK(wrong_poll, "completion-wrong-poll")
RF_CHECK(slot_freed_early, "completion-slot-freed-early")
RF_CHECK(notification_unexpected, "completion-notification-unexpected")
RF_CHECK(notification_missing, "completion-notification-missing")
RF_CHECK(event_unexpected, "completion-async-event-unexpected")
RF_CHECK(event_missing, "completion-async-event-missing")
RF_CHECK(handler_unexpected, "completion-handler-unexpected")
RF_CHECK(handler_missing, "completion-handler-missing")
RF_CHECK(state_without_cause, "completion-state-change-without-cause")
RF_CHECK(state_missing, "completion-state-change-missing")
RF_CHECK(nak_without_cause, "completion-nak-without-cause")
RF_CHECK(unearned_ack, "completion-unearned-ack")
RF_CHECK(foreign_packet, "completion-foreign-packet-taken")

static void check_begun(const struct rf_model *model, uint32_t sequence)
{
    const struct model_qp *qp = model->qp;
    const char *obstacle = rf_model_send_obstacle(qp);

    if (!obstacle && qp->requester.waiting->sequence != sequence)
        obstacle = "another is next";
    if (obstacle)
        rf_check_begun_out_of_turn(model->run, "QP 0x%x request %u: %s", qp->number, sequence,
                                   obstacle);
}

static void check_send_completed(const struct rf_model *model, const struct model_qp *qp)
{
    if (qp->requester.completion_due)
        rf_check_missing(model->run, "QP 0x%x send request %u", qp->number,
                         qp->requester.completion.sequence);
}

static void check_receive_completed(const struct rf_model *model, const struct model_qp *qp)
{
    const struct model_responder *responder = &qp->responder;

    if (responder->completion_due || responder->take_due)
        rf_check_missing(model->run, "QP 0x%x receive 0x%" PRIx64, qp->number,
                         responder->held->wr_id);
}

static void check_retired(const struct rf_model *model, uint32_t sequence,
                          enum roce_wc_status status)
{
    const struct model_qp *qp = model->qp;
    const struct model_send *send = qp->requester.oldest;

    check_send_completed(model, qp);
    if (!send || send->sequence != sequence)
        rf_check_retired_out_of_order(model->run, "QP 0x%x request %u", qp->number, sequence);
    if (status <= ROCE_WC_RNR_RETRY_EXC_ERR && rf_model_send_statuses(qp) & MODEL_BIT(status))
        return;

    const char *opcode = roce_wr_opcode_name(send->wr.opcode);
    if (status == ROCE_WC_SUCCESS)
        rf_check_unearned_success(model->run, "QP 0x%x request %u, %s, is %s", qp->number, sequence,
                                  opcode, send->failed ? "forbidden" : "unanswered");
    rf_check_error_without_cause(model->run, "QP 0x%x request %u, %s: `%s`", qp->number, sequence,
                                 opcode, roce_wc_status_name(status));
}

static void check_receive_taken(const struct rf_model *model, uint64_t wr_id)
{
    const struct model_qp *qp = model->qp;
    const struct model_receive *oldest = rf_model_receive_queue(model->object)->oldest;
    bool flushing = qp->attr.qp_state == ROCE_QPS_ERR && !qp->srq && !qp->responder.held;

    if (!qp->responder.take_due && !flushing)
        rf_check_receive_without_cause(model->run, "QP 0x%x receive 0x%" PRIx64, qp->number, wr_id);
    if (!oldest || oldest->wr_id != wr_id)
        rf_check_receive_out_of_order(model->run, "QP 0x%x receive 0x%" PRIx64, qp->number, wr_id);
}

struct difference {
    const char *field; /* NULL if there is none */
    uint64_t actual;
    uint64_t expected;
};

static struct difference compare(const struct roce_wc *actual, const struct roce_wc *expected)
{
#define FIELD(name)                                                                                \
    {                                                                                              \
#name, actual->name, expected->name                                                        \
    }
    const struct difference fields[] = {
        FIELD(wr_id),
        FIELD(qp_num),
        FIELD(sequence),
        FIELD(status),
        FIELD(opcode),
        FIELD(byte_len),
        FIELD(wc_flags),
        FIELD(imm_data),
        FIELD(src_qp),
        FIELD(pkey_index),
        /* A report holds no pointer, so that it is the same on each replay. */
        {"its own cqe", actual->cqe == expected->cqe, true},
        {"its own qp", actual->qp == expected->qp, true},
    };
#undef FIELD

    for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++)
        if (fields[i].actual != fields[i].expected)
            return fields[i];
    return (struct difference){0};
}

/* The completion that is due on the QP's queue of that kind. False if there is none. */
static bool predict(const struct model_qp *qp, bool receive, struct roce_wc *wc)
{
    const struct model_responder *responder = &qp->responder;

    if (!receive) {
        *wc = qp->requester.completion;
        return qp->requester.completion_due;
    }
    if (!responder->held || responder->take_due)
        return false;
    *wc = responder->completion_due ? responder->completion : rf_model_flushed_receive(qp);
    return responder->completion_due || qp->attr.qp_state == ROCE_QPS_ERR;
}

static void check_completion(const struct rf_model *model, const struct roce_wc *wc, bool lost)
{
    const struct model_cq *cq = (const struct model_cq *)model->object;
    const struct model_qp *qp = rf_model_qp_of(model, wc);
    bool receive = wc->opcode & ROCE_WC_RECV;
    struct roce_wc expected;

    if (!qp || cq != (receive ? qp->recv_cq : qp->send_cq) || !predict(qp, receive, &expected))
        rf_check_unexpected(model->run, "CQ %u, QP 0x%x, %s 0x%" PRIx64 ": %s", cq->object.handle,
                            wc->qp_num, roce_wc_opcode_name(wc->opcode), wc->wr_id,
                            roce_wc_status_name(wc->status));
    if (wc->status != expected.status)
        rf_check_wrong_status(model->run, "QP 0x%x request 0x%" PRIx64 ": `%s`, not %s", qp->number,
                              wc->wr_id, roce_wc_status_name(wc->status),
                              roce_wc_status_name(expected.status));

    struct difference difference = compare(wc, &expected);
    if (difference.field)
        rf_check_wrong_field(model->run, "QP 0x%x %s: `%s` is 0x%" PRIx64 ", not 0x%" PRIx64,
                             qp->number, roce_wc_opcode_name(expected.opcode), difference.field,
                             difference.actual, difference.expected);
    if (lost != (cq->overflowed || cq->count >= cq->capacity))
        rf_check_wrong_overflow(model->run, "CQ %u holds %u of %u, and %s one", cq->object.handle,
                                cq->count, cq->capacity, lost ? "lost" : "took");
}

static void check_poll(const struct rf_model *model, const struct roce_wc *wc)
{
    const struct model_cq *cq = (const struct model_cq *)model->object;

    if (!cq->oldest)
        rf_check_wrong_poll(model->run, "CQ %u is empty", cq->object.handle);
    struct difference difference = compare(wc, &cq->oldest->wc);
    if (difference.field)
        rf_check_wrong_poll(model->run, "CQ %u: `%s` is 0x%" PRIx64 ", not 0x%" PRIx64,
                            cq->object.handle, difference.field, difference.actual,
                            difference.expected);
}

static void check_release(const struct rf_model *model, uint32_t sequence)
{
    const struct model_requester *requester = &model->qp->requester;

    if (sequence >= requester->polled)
        rf_check_slot_freed_early(model->run, "QP 0x%x request %u", model->qp->number, sequence);
}

static void check_response(const struct rf_model *model)
{
    const struct model_qp *qp = model->qp;
    const struct rf_packet *packet = &model->packet;
    enum model_nak nak = rf_model_nak_of(packet);

    if (nak != MODEL_NAK_NONE && !(qp->responder.naks.allowed & MODEL_BIT(nak)))
        rf_check_nak_without_cause(model->run, "QP 0x%x PSN 0x%x syndrome 0x%x", qp->number,
                                   packet->psn, packet->syndrome);
    if (nak == MODEL_NAK_NONE && packet->action == RF_ACTION_ACK &&
        rf_serial_diff(packet->psn, qp->responder.psn) >= 0)
        rf_check_unearned_ack(model->run, "QP 0x%x PSN 0x%x, but 0x%x has not been executed",
                              qp->number, packet->psn, qp->responder.psn);
}

static void check_taken(const struct rf_model *model)
{
    const struct rf_packet *packet = &model->packet;

    if (rf_model_arrivals(model->qp, packet)->possible == 0)
        rf_check_foreign_packet(model->run, "QP 0x%x took %s, PSN 0x%x", model->qp->number,
                                rf_opcode_name(packet->opcode), packet->psn);
    if (!(packet->traits & RF_IS_RESPONSE))
        check_receive_completed(model, model->qp);
}

static void check_qp_event(const struct rf_model *model, const struct roce_event *event)
{
    switch (event->type) {
    case ROCE_EVENT_SEND_BEGUN:
        check_begun(model, event->send.sequence);
        break;
    case ROCE_EVENT_SEND_RETIRED:
        check_retired(model, event->send.sequence, event->send.status);
        break;
    case ROCE_EVENT_RELEASE:
        check_release(model, event->send.sequence);
        break;
    case ROCE_EVENT_RECV_TAKEN:
        check_receive_taken(model, event->receive.wr_id);
        break;
    case ROCE_EVENT_PACKET_OUT:
        check_response(model);
        break;
    case ROCE_EVENT_PACKET_TAKEN:
        check_taken(model);
        break;
    default:
        break;
    }
}

static void check_engine_event(const struct rf_model *model, const struct roce_event *event)
{
    const struct model_object *object = model->object;
    const struct model_cq *cq = (const struct model_cq *)object; /* for a CQ's events */

    switch (event->type) {
    case ROCE_EVENT_COMPLETION:
        check_completion(model, event->completion.wc, event->completion.lost);
        break;
    case ROCE_EVENT_POLL:
        check_poll(model, event->completion.wc);
        break;
    case ROCE_EVENT_POLL_EMPTY:
        if (cq->count > 0)
            rf_check_wrong_poll(model->run, "CQ %u holds %u, and gave none", object->handle,
                                cq->count);
        break;
    case ROCE_EVENT_NOTIFY_HANDLER:
        if (object->destroyed || cq->callbacks_due == 0)
            rf_check_handler_unexpected(model->run, "completions of CQ %u", object->handle);
        break;
    case ROCE_EVENT_ASYNC_HANDLER:
        if (object->destroyed || !(object->unhandled & MODEL_BIT(event->async)))
            rf_check_handler_unexpected(model->run, "`%s` on object %u",
                                        roce_async_name(event->async), object->handle);
        break;
    case ROCE_EVENT_NOTIFY:
        if (cq->notifications_due == 0)
            rf_check_notification_unexpected(model->run, "CQ %u", object->handle);
        break;
    case ROCE_EVENT_ASYNC:
        if (!(object->events.allowed & MODEL_BIT(event->async)))
            rf_check_event_unexpected(model->run, "`%s` on %s %u", roce_async_name(event->async),
                                      roce_object_name(object->kind), object->handle);
        break;
    default:
        if (model->qp)
            check_qp_event(model, event);
    }
}

/* A call changes the states of QPs first, and then says that it has returned. */
static void check_state_explained(const struct rf_model *model, const struct rf_event *event)
{
    const struct model_qp *qp = model->node ? model->node->unexplained : NULL;

    if (!qp)
        return;
    if (event->type == RF_EVENT_ENGINE &&
        (event->engine->type == ROCE_EVENT_CALL || event->engine->type == ROCE_EVENT_QP_STATE))
        return;
    rf_check_state_without_cause(model->run, "QP 0x%x went from %s to %s", qp->number,
                                 roce_qp_state_name(qp->state_before),
                                 roce_qp_state_name(qp->attr.qp_state));
}

static void check_events_raised(const struct rf_model *model, const struct model_object *object)
{
    if (object->events.due)
        rf_check_event_missing(model->run, "`%s` on %s %u",
                               roce_async_name(__builtin_ctz(object->events.due)),
                               roce_object_name(object->kind), object->handle);
    if (object->unhandled)
        rf_check_handler_missing(model->run, "`%s` on object %u",
                                 roce_async_name(__builtin_ctz(object->unhandled)), object->handle);
}

static void check_settled_cq(const struct rf_model *model, const struct model_object *object)
{
    const struct model_cq *cq = (const struct model_cq *)object;

    if (cq->notifications_due > 0)
        rf_check_notification_missing(model->run, "CQ %u", object->handle);
    if (cq->callbacks_due > 0)
        rf_check_handler_missing(model->run, "completions of CQ %u", object->handle);
    check_events_raised(model, object);
}

static void check_settled_qp(const struct rf_model *model, const struct model_object *object)
{
    const struct model_qp *qp = (const struct model_qp *)object;

    check_send_completed(model, qp);
    check_receive_completed(model, qp);
    if (qp->states.due)
        rf_check_state_missing(model->run, "QP 0x%x is in %s, not %s", qp->number,
                               roce_qp_state_name(qp->attr.qp_state),
                               roce_qp_state_name(__builtin_ctz(qp->states.due)));
    check_events_raised(model, object);
}

static void judge(const struct rf_model *model, const struct rf_event *event)
{
    check_state_explained(model, event);
    if (model->object) {
        check_engine_event(model, event->engine);
    } else if (rf_model_settled(event)) {
        rf_model_each(model, ROCE_OBJECT_QP, check_settled_qp);
        rf_model_each(model, ROCE_OBJECT_CQ, check_settled_cq);
        rf_model_each(model, ROCE_OBJECT_SRQ, check_events_raised);
    }
}

RF_MODEL_ORACLE(completions_oracle, "completions", judge)
