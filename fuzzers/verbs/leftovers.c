#include "verbs/leftovers.h"

#include "verbs/device.h"
#include "verbs/excuses.h"
#include "verbs/files.h"
#include "verbs/story.h"

RF_CHECK_MISUSE(left, "misuse-object-left")

struct rf_vb_failed_destroy {
    struct rf_vb_stack site;
    const struct rf_vb_object *holder; /* NULL for a multicast group */
};

void rf_vb_note_uses(struct rf_vb_side *side, const struct roce_event *event)
{
    const struct roce_qp_init_attr *qp = event->call.qp_init;

    side->new_uses[0] = event->object;
    if (event->call.verb != ROCE_VERB_QP_CREATE)
        return;
    side->new_uses[1] = roce_handle(qp->send_cq);
    side->new_uses[2] = roce_handle(qp->recv_cq);
    side->new_uses[3] = qp->srq ? roce_handle(qp->srq) : 0;
}

static struct rf_vb_failed_destroy *fail_here(const struct rf_vb_side *side,
                                              const struct rf_vb_object *holder)
{
    struct rf_vb_failed_destroy *destroy = rf_scratch(side->world->run, sizeof(*destroy));

    rf_vb_stack_take(&destroy->site);
    destroy->holder = holder;
    return destroy;
}

/* Only a window keeps a region in use, and only one of the same PD. */
static bool holds(const struct rf_vb_object *holder, const struct rf_vb_object *object)
{
    if (object->kind == ROCE_OBJECT_MR)
        return holder->kind == ROCE_OBJECT_MW && holder->uses[0] == object->uses[0];
    for (size_t i = 0; i < RF_VB_MAX_USES; i++) {
        if (holder->uses[i] == object->handle)
            return true;
    }
    return false;
}

void rf_vb_note_object_in_use(struct rf_vb_side *side, uint32_t handle)
{
    struct rf_vb_object *object = rf_vb_object(side, handle);
    const struct rf_vb_object *holder = side->objects;

    if (!object)
        return;
    while (holder && !holds(holder, object))
        holder = holder->next;
    object->last_destroy = fail_here(side, holder);
}

void rf_vb_note_channel_in_use(struct rf_vb_task *task, int fd)
{
    struct rf_vb_file *file = rf_vb_file(task->side, fd);
    const struct rf_vb_object *holder = task->side->objects;
    struct roce_uverbs_cq cq;

    while (holder &&
           !(roce_uverbs_query_cq(task->side->uverbs, holder->handle, &cq) && cq.channel == fd))
        holder = holder->next;
    if (file && holder)
        file->last_destroy = fail_here(task->side, holder);
    rf_vb_tell_call(task, "ibv_destroy_comp_channel", " fails with EBUSY");
}

static void describe_destroy(const struct rf_vb_leftover *left)
{
    const struct rf_vb_object *holder = left->last_destroy->holder;

    rf_vb_say(RF_VB_ASIDE "%s failed here:\n%s", left->destructor,
              rf_vb_stack_text(&left->last_destroy->site));
    if (holder)
        rf_vb_say(RF_VB_ASIDE "%s #%u still used it then, and was made here:\n%s",
                  roce_uverbs_noun(holder->kind), holder->handle, rf_vb_stack_text(&holder->made));
    else
        rf_vb_say("It was still attached to a multicast group then.\n");
}

void rf_vb_report_left(const struct rf_vb_side *side, const struct rf_vb_leftover *left)
{
    if (left->last_destroy)
        rf_vb_say("the %s ends after %s has failed with EBUSY", side->name, left->destructor);
    else
        rf_vb_say("the %s ends without %s", side->name, left->destructor);
    rf_vb_say(" for %s%u, which %s made here:\n%s", left->what, left->number,
              rf_vb_stack_call(left->made, "it"), rf_vb_stack_text(left->made));
    if (left->last_destroy)
        describe_destroy(left);
    report_left(side);
}

/* librdmacm keeps a context and a PD for as long as it likes. */
static bool is_the_librarys(const struct rf_vb_stack *made)
{
    return made->depth && rf_vb_in_librdmacm(made->frames[0]);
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
    char what[RF_VB_TEXT_BYTES];

    for (size_t i = 0; side->objects && i < sizeof(order) / sizeof(*order); i++) {
        for (const struct rf_vb_object *object = side->objects; object; object = object->next) {
            if (object->kind != order[i] ||
                (object->kind == ROCE_OBJECT_PD && is_the_librarys(&object->made)))
                continue;
            snprintf(what, sizeof(what), "%s #", roce_uverbs_noun(object->kind));
            visit(context, &(struct rf_vb_leftover){what, object->handle,
                                                    roce_uverbs_destructor(object->kind),
                                                    object->last_destroy, &object->made});
        }
    }
    for (int i = RF_VB_MAX_FILES; i-- > 0;) {
        const struct rf_vb_file *file = side->files[i];

        if (!file || !file->destructor ||
            (file->type == &rf_vb_verbs_file && is_the_librarys(&file->made)))
            continue;
        snprintf(what, sizeof(what), "the %s on descriptor ", file->noun);
        visit(context, &(struct rf_vb_leftover){what, rf_vb_first_fd + i, file->destructor,
                                                file->last_destroy, &file->made});
    }
}
