/* An engine's event as one line of text. Objects appear as #HANDLE. */
#include "sim/trace.h"

#include <roce/cm.h>
#include <roce/mad.h>
#include <roce/wire.h>

#include <errno.h>
#include <inttypes.h>

static void print_result(FILE *file, int result)
{
#define NAMED(error) [error] = #error
    static const char *const names[] = {NAMED(EINVAL),        NAMED(ENOMEM),      NAMED(EBUSY),
                                        NAMED(EFAULT),        NAMED(ENODEV),      NAMED(ENOSPC),
                                        NAMED(ETIMEDOUT),     NAMED(EAGAIN),      NAMED(EADDRINUSE),
                                        NAMED(EADDRNOTAVAIL), NAMED(EHOSTUNREACH)};
#undef NAMED
    size_t error = -(size_t)result;

    if (result < 0 && error < sizeof(names) / sizeof(*names) && names[error])
        fprintf(file, " error=%s", names[error]);
    else if (result)
        fprintf(file, " status=%d", result);
}

static void print_call(FILE *file, uint32_t object, const struct roce_call *call)
{
    fprintf(file, "call %s #%u", roce_verb_name(call->verb), object);
    if (call->created)
        fprintf(file, " new=#%u", roce_handle(call->created));
    if (call->created && call->verb == ROCE_VERB_QP_CREATE)
        fprintf(file, " qp=%#x", roce_qp_num(call->created));
    if (call->verb == ROCE_VERB_MR_REGISTER)
        fprintf(file, " iova=%#" PRIx64 " len=%" PRIu64 " access=%#x", call->mr->iova,
                call->mr->length, call->mr->access);
    if (call->created && call->verb >= ROCE_VERB_MR_REGISTER && call->verb <= ROCE_VERB_MR_ALLOC)
        fprintf(file, " key=%#x", roce_mr_key(call->created));
    if (call->value)
        fprintf(file, " value=%#x", call->value);
    print_result(file, call->result);
}

/* The list of a refused request may be shorter than it claims. */
static void print_scatter(FILE *file, const struct roce_sge *list, uint32_t count, int result)
{
    for (uint32_t i = 0; !result && i < count; i++)
        fprintf(file, " sge=%#" PRIx64 "+%u/%#x", list[i].addr, list[i].length, list[i].lkey);
    print_result(file, result);
}

static void print_post_send(FILE *file, const struct roce_event *event)
{
    const struct roce_send_wr *wr = event->post_send.wr;

    fprintf(file, "post_send #%u %s id=%" PRIu64 " flags=%#x", event->object,
            roce_wr_opcode_name(wr->opcode), wr->wr_id, wr->send_flags);
    print_scatter(file, wr->sg_list, wr->num_sge, event->post_send.result);
}

static void print_post_recv(FILE *file, const struct roce_event *event)
{
    const struct roce_recv_wr *wr = event->post_recv.wr;

    fprintf(file, "post_recv #%u id=%" PRIu64, event->object, wr->wr_id);
    print_scatter(file, wr->sg_list, wr->num_sge, event->post_recv.result);
}

static void print_completion(FILE *file, const char *kind, const struct roce_event *event)
{
    const struct roce_wc *wc = event->completion.wc;

    fprintf(file, "%s #%u qp=%#x id=%" PRIu64 " %s %s len=%u", kind, event->object, wc->qp_num,
            wc->wr_id, roce_wc_opcode_name(wc->opcode), roce_wc_status_name(wc->status),
            wc->byte_len);
    if (wc->wc_flags & ROCE_WC_WITH_IMM)
        fprintf(file, " imm=%#x", wc->imm_data);
    if (wc->wc_flags & ROCE_WC_WITH_INV)
        fprintf(file, " invalidated=%#x", wc->invalidated_rkey);
    if (event->type == ROCE_EVENT_COMPLETION && event->completion.lost)
        fputs(" lost", file);
}

const char *rf_trace_subject(enum roce_role role, uint8_t opcode)
{
    if (role == ROCE_ROLE_CM)
        return roce_mad_name(opcode);
    return role == ROCE_ROLE_REQUESTER ? roce_wr_opcode_name(opcode)
                                       : roce_wire_opcode_name(opcode);
}

static void print_step(FILE *file, const struct roce_event *event)
{
    enum roce_role role = event->step.role;
    const char *subject = rf_trace_subject(role, event->step.opcode);

    fprintf(file, "%s #%u", roce_role_name(role), event->object);
    if (role != ROCE_ROLE_PORT)
        fprintf(file, " %s",
                role == ROCE_ROLE_CM ? roce_cm_state_name(event->step.state)
                                     : roce_qp_state_name(event->step.state));
    fprintf(file, " %s %s", subject ? subject : "unknown", roce_outcome_name(event->step.outcome));
}

static const char *state_name(const struct roce_event *event, unsigned state)
{
    if (event->type == ROCE_EVENT_QP_STATE)
        return roce_qp_state_name(state);
    return event->state.kind == ROCE_OBJECT_CM_ID ? roce_cm_id_state_name(state)
                                                  : roce_cm_state_name(state);
}

static void print_other(FILE *file, const struct roce_event *event)
{
    uint32_t object = event->object;

    switch (event->type) {
    case ROCE_EVENT_SEND_BEGUN:
        fprintf(file, "begin #%u request=%u", object, event->send.sequence);
        break;
    case ROCE_EVENT_SEND_RETIRED:
        fprintf(file, "retire #%u request=%u %s", object, event->send.sequence,
                roce_wc_status_name(event->send.status));
        break;
    case ROCE_EVENT_RECV_TAKEN:
        fprintf(file, "take_recv #%u id=%" PRIu64, object, event->receive.wr_id);
        break;
    case ROCE_EVENT_NOTIFY:
        fprintf(file, "notify #%u", object);
        break;
    case ROCE_EVENT_NOTIFY_HANDLER:
        fprintf(file, "notify_handler #%u", object);
        break;
    case ROCE_EVENT_ASYNC:
    case ROCE_EVENT_ASYNC_HANDLER:
        fprintf(file, "%s #%u %s", event->type == ROCE_EVENT_ASYNC ? "async" : "async_handler",
                object, roce_async_name(event->async));
        break;
    case ROCE_EVENT_CM_EVENT:
        fprintf(file, "cm_event #%u %s", object, roce_cm_event_name(event->cm.type));
        print_result(file, event->cm.status);
        break;
    case ROCE_EVENT_TIMER:
        fprintf(file, "timer #%u %s", object, roce_timer_name(event->timer));
        break;
    case ROCE_EVENT_FREE:
        fprintf(file, "free #%u %s", object, roce_object_name(event->kind));
        break;
    default:
        fprintf(file, "event #%u type=%u", object, event->type);
        break;
    }
}

void rf_trace_engine_event(FILE *file, const struct roce_event *event)
{
    switch (event->type) {
    case ROCE_EVENT_CALL:
        print_call(file, event->object, &event->call);
        break;
    case ROCE_EVENT_POST_SEND:
        print_post_send(file, event);
        break;
    case ROCE_EVENT_POST_RECV:
        print_post_recv(file, event);
        break;
    case ROCE_EVENT_COMPLETION:
        print_completion(file, "complete", event);
        break;
    case ROCE_EVENT_POLL:
        print_completion(file, "poll", event);
        break;
    case ROCE_EVENT_PACKET_IN:
        rf_trace_packet(file, "rx", event->packet.data, event->packet.length);
        break;
    case ROCE_EVENT_STEP:
        print_step(file, event);
        break;
    case ROCE_EVENT_QP_STATE:
    case ROCE_EVENT_CM_STATE:
        fprintf(file, "state #%u %s %s > %s", event->object, roce_object_name(event->state.kind),
                state_name(event, event->state.from), state_name(event, event->state.to));
        break;
    default:
        print_other(file, event);
        break;
    }
}
