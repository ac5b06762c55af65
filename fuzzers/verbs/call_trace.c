/* Says what each call of libibverbs and librdmacm has done, from the events that it causes. */
#include "verbs/device.h"
#include "verbs/story.h"
#include "verbs/text.h"

#include <inttypes.h>
#include <rdma/rdma_cma.h>

#define UNKNOWN_CALL "a call of rdma-core"

static const char *call_of(const struct rf_vb_task *task)
{
    return task->command ? task->command : UNKNOWN_CALL;
}

static void trace_qp(struct rf_vb_task *task, const struct roce_call *call)
{
    const struct roce_qp_init_attr *init = call->qp_init;

    rf_vb_tell_call(task, call_of(task),
                    ": QP #%u qp_num=0x%x send_cq=#%u recv_cq=#%u max_send_wr=%u max_recv_wr=%u",
                    roce_handle(call->created), roce_qp_num(call->created),
                    roce_handle(init->send_cq), roce_handle(init->recv_cq), init->cap.max_send_wr,
                    init->cap.max_recv_wr);
}

static void trace_verb(struct rf_vb_task *task, uint32_t object, const struct roce_call *call)
{
    if (call->result)
        return;
    if (call->verb == ROCE_VERB_QP_CREATE)
        trace_qp(task, call);
    else if (call->verb == ROCE_VERB_MR_REGISTER)
        rf_vb_tell_call(task, call_of(task),
                        ": MR #%u addr=0x%" PRIx64 " length=%" PRIu64 " access=0x%x key=0x%x",
                        roce_handle(call->created), call->mr->iova, call->mr->length,
                        call->mr->access, roce_mr_key(call->created));
    else if (call->verb == ROCE_VERB_QP_MODIFY && (call->value & ROCE_QP_STATE) &&
             rf_vb_same(call_of(task), "ibv_modify_qp")) /* the device may break a QP itself */
        rf_vb_tell_call(task, call_of(task), ": QP #%u goes to %s", object,
                        roce_qp_state_name(call->qp->qp_state));
}

static void trace_send(struct rf_vb_task *task, uint32_t qp, const struct roce_send_wr *wr)
{
    uint64_t length = 0;

    for (uint32_t i = 0; i < wr->num_sge; i++)
        length += wr->sg_list[i].length;
    rf_vb_tell_call(task, "ibv_post_send", ": QP #%u %s wr_id=0x%" PRIx64 " length=%" PRIu64 "%s%s",
                    qp, roce_wr_opcode_name(wr->opcode), wr->wr_id, length,
                    wr->send_flags & ROCE_SEND_SIGNALED ? " signaled" : "",
                    wr->send_flags & ROCE_SEND_INLINE ? " inline" : "");
}

void rf_vb_trace_event(struct rf_vb_world *world, const struct rf_event *event)
{
    struct rf_vb_task *task = world->running;
    const struct roce_event *inner = event->engine;

    if (event->type != RF_EVENT_ENGINE || !task || task->side->node != event->node ||
        task->side->ended || !rf_sim_traces_calls(world->run))
        return;
    if (inner->type == ROCE_EVENT_CALL)
        trace_verb(task, inner->object, &inner->call);
    else if (inner->type == ROCE_EVENT_POST_SEND && !inner->post_send.result)
        trace_send(task, inner->object, inner->post_send.wr);
}

/* One call may make several commands, of which those with another call's name are its own affair.
 */
void rf_vb_trace_command(struct rf_vb_task *task)
{
    const struct rf_vb_object *made = task->side->objects;
    const struct roce_uverbs_object *gone = &task->destroyed;
    struct rf_vb_stack stack;

    if (task->has_told || !rf_sim_traces_calls(rf_vb_run(task)))
        return;
    rf_vb_stack_take(&stack);
    if (gone->handle)
        rf_vb_tell_call(task, roce_uverbs_destructor(gone->kind), ": %s #%u",
                        roce_uverbs_noun(gone->kind), gone->handle);
    else if (made && task->side->new_stack == &made->made)
        rf_vb_tell_call(task, call_of(task), ": %s #%u", roce_uverbs_noun(made->kind),
                        made->handle);
    else if (task->command && rf_vb_same(task->command, rf_vb_stack_call(&stack, task->command)))
        rf_vb_tell_call(task, task->command, "%s", "");
}

/* librdmacm turns a response into RDMA_CM_EVENT_ESTABLISHED, if the id has a QP. */
void rf_vb_trace_cm_event(struct rf_vb_task *task, unsigned type, int status)
{
    if (status)
        rf_vb_tell_call(task, "rdma_get_cm_event", ": %s status=%d", rf_vb_cm_event_name(type),
                        status);
    else
        rf_vb_tell_call(task, "rdma_get_cm_event", ": %s%s", rf_vb_cm_event_name(type),
                        type == RDMA_CM_EVENT_CONNECT_RESPONSE ? " (with a QP, ESTABLISHED)" : "");
}

void rf_vb_trace_completions(struct rf_vb_task *task, const char *call, uint32_t cq, uint32_t count)
{
    struct roce_uverbs_completion wc;

    for (uint32_t i = 0; i < count && rf_sim_traces_calls(rf_vb_run(task)) &&
                         roce_uverbs_peek(task->side->uverbs, cq, i, &wc);
         i++) {
        if (wc.status)
            rf_vb_tell_call(task, call, ": CQ #%u wr_id=0x%" PRIx64 " qp_num=0x%x status=%s", cq,
                            wc.wr_id, wc.qp_num, roce_wc_status_name(wc.status));
        else if (wc.opcode & IBV_WC_RECV)
            rf_vb_tell_call(task, call, ": CQ #%u wr_id=0x%" PRIx64 " qp_num=0x%x %s byte_len=%u",
                            cq, wc.wr_id, wc.qp_num, roce_wc_opcode_name(wc.opcode), wc.byte_len);
        else
            rf_vb_tell_call(task, call, ": CQ #%u wr_id=0x%" PRIx64 " qp_num=0x%x %s", cq, wc.wr_id,
                            wc.qp_num, roce_wc_opcode_name(wc.opcode));
    }
}
