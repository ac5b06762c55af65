/* The findings of a verbs workload. Each prints the stack that tells one such mistake from another,
 * which is seldom the one on which it is noticed. */
#include "verbs/checks.h"
#include "verbs/device.h"
#include "verbs/files.h"

#include <inttypes.h>
#include <string.h>

RF_CHECK(left, "misuse-object-left")
RF_CHECK(cq_overrun, ROCE_CHECK_CQ_OVERRUN)
RF_CHECK(send_queue_overrun, ROCE_CHECK_SEND_QUEUE_OVERRUN)
RF_CHECK(buffer_changed, ROCE_CHECK_BUFFER_CHANGED)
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
    rf_check_unserved(rf_vb_run(task), "the %s calls %s, which rocefuzz does not serve\n%s",
                      task->side->name, call, stack_here());
}

void rf_vb_report_misuse(void *context, enum roce_misuse misuse, uint32_t handle, const char *text)
{
    const struct rf_vb_side *side = context;
    const struct rf_vb_object *object = rf_vb_object(side, handle);
    struct rf_run *run = side->world->run;

    if (misuse == ROCE_MISUSE_SEND_QUEUE_OVERRUN)
        rf_check_send_queue_overrun(run, "in the %s, %s; it was refused here:\n%s", side->name,
                                    text, rf_vb_stack_text(&object->refused));
    if (misuse == ROCE_MISUSE_CQ_OVERRUN)
        rf_check_cq_overrun(run, "in the %s, %s; it was made here:\n%s", side->name, text,
                            rf_vb_stack_text(&object->made));
    if (misuse == ROCE_MISUSE_MESSAGE_CHANGED)
        rf_check_buffer_changed(run, "in the %s, %s here:\n%s", side->name, text,
                                rf_vb_stack_text(&side->world->running->site));
    rf_check_buffer_changed(run, "in the %s, %s; it was posted here:\n%s", side->name, text,
                            object->posts ? rf_vb_stack_text(&object->posts->site) : "");
}

void rf_vb_report_lost_memory(const struct rf_vb_side *side,
                              const struct roce_memory_access *access, bool writing,
                              const struct rf_vb_stack *unmapped, const struct rf_vb_stack *freed)
{
    const struct rf_vb_object *origin = rf_vb_object(side, access->region);
    struct rf_run *run = side->world->run;
    char request[TEXT_BYTES] = "the peer's request";
    char text[TEXT_BYTES];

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

/* librdmacm keeps a context and a PD for as long as it likes. */
static bool is_the_librarys(const struct rf_vb_stack *made)
{
    return made->depth && rf_vb_in_librdmacm(made->frames[0]);
}

void rf_vb_report_left(const struct rf_vb_side *side, const struct rf_vb_leftover *left)
{
    const char *maker = rf_vb_stack_call(left->made, "it");

    if (left->destroy_error)
        rf_check_left(side->world->run,
                      "the %s ends after %s has failed with %s for %s%u, which %s made here:\n%s",
                      side->name, left->destructor, strerrorname_np(left->destroy_error),
                      left->what, left->number, maker, rf_vb_stack_text(left->made));
    rf_check_left(side->world->run, "the %s ends without %s for %s%u, which %s made here:\n%s",
                  side->name, left->destructor, left->what, left->number, maker,
                  rf_vb_stack_text(left->made));
}

void rf_vb_each_leftover(const struct rf_vb_side *side,
                         void (*visit)(void *context, const struct rf_vb_leftover *left),
                         void *context)
{
    /* What is left keeps alive all that it needs, so the most dependent is the one to name. */
    static const enum roce_object_kind order[] = {
        ROCE_OBJECT_QP,  ROCE_OBJECT_MW, ROCE_OBJECT_MR,    ROCE_OBJECT_AH,
        ROCE_OBJECT_SRQ, ROCE_OBJECT_CQ, ROCE_OBJECT_CM_ID, ROCE_OBJECT_PD,
    };
    char what[TEXT_BYTES];

    for (size_t i = 0; side->objects && i < sizeof(order) / sizeof(*order); i++) {
        for (const struct rf_vb_object *object = side->objects; object; object = object->next) {
            if (object->kind != order[i] ||
                (object->kind == ROCE_OBJECT_PD && is_the_librarys(&object->made)))
                continue;
            snprintf(what, sizeof(what), "%s #", roce_uverbs_noun(object->kind));
            visit(context, &(struct rf_vb_leftover){what, object->handle,
                                                    roce_uverbs_destructor(object->kind),
                                                    object->destroy_error, &object->made});
        }
    }
    for (int i = RF_VB_MAX_FILES; i-- > 0;) {
        const struct rf_vb_file *file = side->files[i];

        if (!file || !file->destructor ||
            (file->type == &rf_vb_verbs_file && is_the_librarys(&file->made)))
            continue;
        snprintf(what, sizeof(what), "the %s on descriptor ", file->noun);
        visit(context,
              &(struct rf_vb_leftover){what, rf_vb_first_fd + i, file->destructor, 0, &file->made});
    }
}
