/* The findings of a verbs workload. Each prints the stack that tells one such mistake from another,
 * which is seldom the one on which it is noticed. */
#include "sim/run.h"
#include "verbs/files.h"

#include <inttypes.h>
#include <sanitizer/asan_interface.h>

RF_CHECK(deadlock, "misuse-deadlock")
RF_CHECK(orphan, "misuse-wait-for-ended-server")
RF_CHECK(unacknowledged, ROCE_CHECK_UNACKNOWLEDGED)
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
    /* A loop may count its polls, and give up by itself. */
    GRACE_ROUNDS = 1 << 20,
    MAX_GRACES = 64,
};

static const char *stack_here(void)
{
    struct rf_vb_stack stack;

    rf_vb_stack_take(&stack);
    return rf_vb_stack_text(&stack);
}

void rf_vb_unserved(struct rf_vb_task *task, const char *call)
{
    rf_check_unserved(rf_vb_run(task), "the %s calls %s, which a verbs workload cannot use\n%s",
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

static void *first_poisoned(const struct roce_memory_access *access)
{
#if __has_feature(address_sanitizer)
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return __asan_region_is_poisoned((void *)(uintptr_t)access->address, access->length);
#else
    (void)access;
    return NULL;
#endif
}

void rf_vb_check_memory(const struct rf_vb_side *side, const struct roce_memory_access *access,
                        bool writing)
{
    const struct rf_vb_stack *unmapped = rf_vb_unmapped(side, access->address, access->length);
    void *poisoned = first_poisoned(access);

    if (!unmapped && !poisoned)
        return;

    const struct rf_vb_object *origin = rf_vb_object(side, access->region);
    struct rf_run *run = side->world->run;
    struct rf_vb_stack freed;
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
    if (rf_vb_stack_of_free(poisoned, &freed))
        rf_check_freed(run, "%s, which were freed here:\n%s", text, rf_vb_stack_text(&freed));
    rf_check_poisoned(run,
                      "%s, which are outside any live variable or block; it was called here:\n%s",
                      text, origin ? rf_vb_stack_text(&origin->made) : "");
}

/* librdmacm keeps a context and a PD for as long as it likes. */
static bool is_the_librarys(const struct rf_vb_stack *made)
{
    return made->depth && rf_vb_in_librdmacm(made->frames[0]);
}

static void report_left(const struct rf_vb_side *side, const char *what, unsigned number,
                        const char *destructor, const struct rf_vb_stack *made)
{
    rf_check_left(side->world->run, "the %s ends without %s for %s%u, which %s made here:\n%s",
                  side->name, destructor, what, number, rf_vb_stack_call(made, "it"),
                  rf_vb_stack_text(made));
}

void rf_vb_check_leftovers(const struct rf_vb_side *side)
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
            report_left(side, what, object->handle, roce_uverbs_destructor(object->kind),
                        &object->made);
        }
    }
    for (int i = RF_VB_MAX_FILES; i-- > 0;) {
        const struct rf_vb_file *file = side->files[i];

        if (!file || !file->destructor ||
            (file->type == &rf_vb_verbs_file && is_the_librarys(&file->made)))
            continue;
        snprintf(what, sizeof(what), "the %s on descriptor ", file->noun);
        report_left(side, what, RF_VB_FIRST_FD + i, file->destructor, &file->made);
    }
}

/* Waits */

static bool waits_for_acknowledgement(const struct rf_vb_task *task)
{
    return task->cond && task->destroyed.handle;
}

static bool waits_for_itself(const struct rf_vb_side *side)
{
    for (const struct rf_vb_task *task = side->world->tasks; task; task = task->next) {
        if (task->side == side && !task->wait->local)
            return false;
    }
    return true;
}

static void describe_waits(const struct rf_vb_world *world, const char *own_call, char *text)
{
    size_t used = 0;

    for (const struct rf_vb_task *task = world->tasks; task && used < TEXT_BYTES;
         task = task->next) {
        const struct rf_vb_file *file = rf_vb_file(task->side, task->wait->fd);

        used += snprintf(text + used, TEXT_BYTES - used, "%stask %u of the %s waits in %s",
                         used ? "; " : "", task->number, task->side->name,
                         task->accused ? own_call : task->wait->call);
        if (file && used < TEXT_BYTES)
            used += snprintf(text + used, TEXT_BYTES - used, " on the %s on descriptor %d",
                             file->noun, task->wait->fd);
        if (task->wait->cq && used < TEXT_BYTES)
            used += snprintf(text + used, TEXT_BYTES - used, " on CQ #%u", task->wait->cq);
    }
}

void rf_vb_report_wait(struct rf_vb_task *task)
{
    const struct roce_uverbs_object *object = &task->destroyed;
    struct rf_run *run = rf_vb_run(task);
    struct rf_vb_stack stack;
    char waits[TEXT_BYTES];

    rf_vb_stack_take(&stack);
    if (waits_for_acknowledgement(task))
        rf_check_unacknowledged(run,
                                "in the %s, %s waits for ever: %s #%u has given %u events, and "
                                "another number was acknowledged\n%s",
                                task->side->name, roce_uverbs_destructor(object->kind),
                                roce_uverbs_noun(object->kind), object->handle, object->events,
                                rf_vb_stack_text(&stack));
    describe_waits(task->side->world, rf_vb_stack_call(&stack, task->wait->call), waits);
    if (rf_vb_peer(task->side)->ended && !waits_for_itself(task->side))
        rf_check_orphan(run, "the server has ended and nothing is in flight, but %s\n%s", waits,
                        rf_vb_stack_text(&stack));
    rf_check_deadlock(run, "nothing is in flight: %s\n%s", waits, rf_vb_stack_text(&stack));
}

/* Where the main thread stands tells most. NULL if the side has no task. */
static struct rf_vb_task *oldest_task(const struct rf_vb_side *side)
{
    struct rf_vb_task *found = NULL;

    for (struct rf_vb_task *task = side->world->tasks; task; task = task->next) {
        if (task->side == side && (!found || task->number < found->number))
            found = task;
    }
    return found;
}

/* A thread that joins another tells less than that one. Joins may form a ring. */
static struct rf_vb_task *follow_joins(struct rf_vb_task *task)
{
    for (unsigned i = 0; task && task->joins && !task->joins->over && i < RF_VB_MAX_TASKS; i++)
        task = task->joins;
    return task;
}

/* NULL if all is well: a server may wait for its next client for ever. */
static struct rf_vb_task *find_culprit(const struct rf_vb_world *world)
{
    struct rf_vb_task *client = oldest_task(&world->sides[RF_VB_CLIENT]);
    struct rf_vb_task *server = oldest_task(&world->sides[RF_VB_SERVER]);

    for (struct rf_vb_task *task = world->tasks; task; task = task->next) {
        if (waits_for_acknowledgement(task))
            return task;
    }
    return follow_joins(server && waits_for_itself(server->side) ? server : client);
}

/* Lets the tasks that only poll or sleep go on for a long while. Returns whether one then acted. */
static bool give_grace(struct rf_vb_world *world)
{
    uint64_t before = world->sides[RF_VB_CLIENT].activity + world->sides[RF_VB_SERVER].activity;

    for (struct rf_vb_task *task = world->tasks; task; task = task->next) {
        if (task->wait->earliest != ROCE_NEVER)
            task->grace = GRACE_ROUNDS;
    }
    rf_vb_wake(world);
    rf_run_until(world->run, rf_now(world->run) + RF_SETTLE_TIME);
    return before != world->sides[RF_VB_CLIENT].activity + world->sides[RF_VB_SERVER].activity &&
           !rf_vb_is_stalled(world);
}

/* With a turn to come, a task sleeps for longer than the run lasts, or goes round in a loop. */
static bool may_go_on(const struct rf_vb_world *world)
{
    return (world->turn.running && !rf_vb_is_stalled(world)) || rf_sim_cut_reason(world->run);
}

void rf_vb_check_blocked(struct rf_vb_world *world)
{
    for (unsigned graces = 0; graces < MAX_GRACES; graces++) {
        if (may_go_on(world) || !find_culprit(world))
            return;
        if (give_grace(world) || may_go_on(world))
            continue;

        struct rf_vb_task *culprit = find_culprit(world);

        for (unsigned node = 0; node < RF_NODES; node++) {
            if (!world->sides[node].ended)
                roce_uverbs_check_end(world->sides[node].uverbs);
        }
        culprit->accused = true;
        rf_vb_resume(culprit);
    }
}
