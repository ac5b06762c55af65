/* What a task's posts and polls mean to the run. */
#include "verbs/device.h"
#include "verbs/failures.h"
#include "verbs/story.h"

#include <inttypes.h>

int rf_vb_on_call(struct rf_vb_task *task, enum roce_shim_call call)
{
    /* Posting a send goes on to write a command, which is its fault point. */
    if (call != ROCE_SHIM_POST_SEND && call != ROCE_SHIM_WR_COMPLETE) {
        rf_vb_fault_point(task);
        task->tasks_at_last_verb = task->side->world->task_count;
    }
    return call >= ROCE_SHIM_POST_SEND ? -rf_vb_admit(task->side, roce_shim_names[call].failable)
                                       : 0;
}

void rf_vb_on_poll(struct rf_vb_task *task, const struct roce_shim_poll *poll)
{
    const char *call = roce_shim_names[poll->call].own;
    const uint32_t flushed = UINT32_C(1) << IBV_WC_WR_FLUSH_ERR;

    rf_vb_trace_completions(task, call, poll->cq, poll->count);
    roce_uverbs_polled(task->side->uverbs, poll->cq, poll->count);
    if (!poll->count) {
        const void *cq = rf_vb_object(task->side, poll->cq);

        rf_vb_idle(task, (struct rf_vb_wait){call, .subject = (void *)cq, .cq = poll->cq});
        return;
    }
    rf_vb_note_activity(task->side);
    /* An error comes before the flushes that it causes. */
    for (uint32_t left = poll->statuses & ~flushed; left; left &= left - 1)
        rf_vb_note_completion(task, call, __builtin_ctz(left));
    if (poll->statuses & flushed)
        rf_vb_note_completion(task, call, IBV_WC_WR_FLUSH_ERR);
}

void rf_vb_on_post(struct rf_vb_task *task, const struct roce_shim_post *post)
{
    const char *call = roce_shim_names[post->call].own;

    if (post->no_room) {
        struct rf_vb_object *qp = rf_vb_object(task->side, post->qp);

        if (qp && !task->extra_rounds)
            rf_vb_stack_take(&qp->refused);
        roce_uverbs_send_refused(task->side->uverbs, post->qp, call, post->wr_id);
        rf_vb_idle(task, (struct rf_vb_wait){call, .subject = qp});
    }
    if (post->error)
        rf_vb_note_error(call, post->error);
    if (post->receives && post->qp)
        rf_vb_tell_call(task, call, ": QP #%u wr_id=0x%" PRIx64 " count=%u", post->qp, post->wr_id,
                        post->receives);
    else if (post->receives)
        rf_vb_tell_call(task, call, ": wr_id=0x%" PRIx64 " count=%u", post->wr_id, post->receives);
    if (post->call == ROCE_SHIM_POST_RECV)
        roce_uverbs_posted_receive(task->side->uverbs, post->fd, post->qp);
}
