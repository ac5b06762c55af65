/* The findings of a verbs workload. Each prints the stack that tells one such mistake from another,
 * which is seldom the one on which it is noticed. */
#include "verbs/checks.h"
#include "verbs/device.h"
#include "verbs/excuses.h"
#include "verbs/story.h"

#include <inttypes.h>

RF_CHECK_MISUSE(cq_overrun, ROCE_CHECK_CQ_OVERRUN)
RF_CHECK_MISUSE(send_queue_overrun, ROCE_CHECK_SEND_QUEUE_OVERRUN)
RF_CHECK_MISUSE(buffer_changed, ROCE_CHECK_BUFFER_CHANGED)
RF_CHECK(freed, "registered-memory-freed")
RF_CHECK(unmapped, "registered-memory-unmapped")
RF_CHECK(poisoned, "registered-memory-poisoned")
RF_CHECK(unserved, "unserved-call")

enum {
    TEXT_BYTES = 2048,
};

static const char *stack_here(void)
{
    struct rf_vb_stack stack;

    rf_vb_stack_take(&stack);
    return rf_vb_stack_text(&stack);
}

void rf_vb_unserved(struct rf_vb_task *task, const char *call)
{
    if (rf_vb_is_unjudged(task->side))
        rf_vb_kill_unjudged(task->side);
    rf_check_unserved(rf_vb_run(task), "the %s calls %s, which rocefuzz does not serve\n%s",
                      task->side->name, call, stack_here());
}

void rf_vb_report_misuse(void *context, enum roce_misuse misuse, uint32_t handle, const char *text)
{
    const struct rf_vb_side *side = context;
    const struct rf_vb_object *object = rf_vb_object(side, handle);

    rf_vb_say("in the %s, %s", side->name, text);
    if (misuse == ROCE_MISUSE_SEND_QUEUE_OVERRUN) {
        rf_vb_say("; it was refused here:\n%s", rf_vb_stack_text(&object->refused));
        report_send_queue_overrun(side);
    } else if (misuse == ROCE_MISUSE_CQ_OVERRUN) {
        rf_vb_say("; it was made here:\n%s", rf_vb_stack_text(&object->made));
        report_cq_overrun(side);
    } else if (misuse == ROCE_MISUSE_MESSAGE_CHANGED) {
        rf_vb_say(" here:\n%s", rf_vb_stack_text(&side->world->running->site));
        report_buffer_changed(side);
    } else {
        rf_vb_say("; it was posted here:\n%s",
                  object->posts ? rf_vb_stack_text(&object->posts->site) : "");
        report_buffer_changed(side);
    }
}

void rf_vb_report_lost_memory(const struct rf_vb_side *side,
                              const struct roce_memory_access *access, bool writing,
                              const struct rf_vb_stack *unmapped, const struct rf_vb_stack *freed)
{
    const struct rf_vb_object *origin = rf_vb_object(side, access->region);
    struct rf_run *run = side->world->run;
    char request[TEXT_BYTES] = "the peer's request";
    char text[TEXT_BYTES];

    rf_vb_tell_side(side);
    if (!access->remote)
        snprintf(request, sizeof(request), "request wr_id=0x%" PRIx64, access->wr_id);
    snprintf(text, sizeof(text),
             "%s on QP 0x%x of the %s %s %u bytes at 0x%" PRIx64 " by key 0x%x of ibv_reg_mr",
             request, access->qp_num, side->name, writing ? "writes" : "reads", access->length,
             access->address, access->key);
    if (unmapped)
        rf_check_unmapped(run, "%s, which were unmapped here:\n%s", text,
                          rf_vb_stack_text(unmapped));
    if (freed)
        rf_check_freed(run, "%s, which were freed here:\n%s", text, rf_vb_stack_text(freed));
    rf_check_poisoned(run,
                      "%s, which are outside any live variable or block; it was called here:\n%s",
                      text, origin ? rf_vb_stack_text(&origin->made) : "");
}
