/* Runs in which tasks wait for ever. */
#include "verbs/blame.h"
#include "verbs/checks.h"
#include "verbs/device.h"
#include "verbs/excuses.h"
#include "verbs/failures.h"
#include "verbs/fiber.h"
#include "verbs/files.h"

RF_CHECK_MISUSE(deadlock, "misuse-deadlock")
RF_CHECK_MISUSE(orphan, "misuse-wait-for-ended-server")
RF_CHECK_MISUSE(unacknowledged, ROCE_CHECK_UNACKNOWLEDGED)

enum {
    /* A loop may count its polls, and give up by itself. */
    EXTRA_ROUNDS = 1 << 20,
    ROUNDS_OF_A_LAST_SERVER = 512, /* in each run, so they must be few */
    MAX_EXTENSIONS = 64,
};

/* Only a task can take its own stack. */
static struct rf_vb_stack given_stack;

void rf_vb_report_wait(struct rf_vb_task *task)
{
    rf_vb_stack_take(&given_stack);
    for (;;)
        rf_vb_fiber_yield(task->fiber);
}

static struct rf_vb_stack stack_of(struct rf_vb_task *task)
{
    task->reports_stack = true;
    rf_vb_resume(task);
    return given_stack;
}

static void describe_cq(uint32_t handle, const struct rf_vb_sleepers_cq *cq)
{
    rf_vb_say("\n  Its CQ #%u ", handle);
    if (cq->completions)
        rf_vb_say("holds %u%s completion%s that %s not polled, and ", cq->completions,
                  cq->completions == RF_VB_MOST_COUNTED ? " or more" : "",
                  cq->completions == 1 ? "" : "s", cq->completions == 1 ? "was" : "were");
    else
        rf_vb_say("is empty, and ");
    if (!cq->state.armed)
        rf_vb_say("is not armed, so no completion would give an event.");
    else if (cq->state.solicited_only)
        rf_vb_say("is armed for solicited completions only.");
    else
        rf_vb_say("is armed%s.", cq->completions ? ", but only a later one gives an event" : "");
}

/* Says what the task waits for, and gives its stack. */
static void describe_wait(const struct rf_vb_task *task, const struct rf_vb_stack *stack)
{
    const struct rf_vb_side *side = task->side;
    const struct rf_vb_file *file = task->wait->fd ? rf_vb_file(side, task->wait->fd) : NULL;
    const struct rf_vb_task *other = rf_vb_awaited_task(task);
    struct rf_vb_sleepers_cq cq;

    rf_vb_say("task %u of the %s waits in %s", task->number, side->name,
              rf_vb_stack_call(stack, task->wait->call));
    if (file)
        rf_vb_say(" on the %s on descriptor %d", file->noun, task->wait->fd);
    if (task->wait->cq)
        rf_vb_say(" on CQ #%u", task->wait->cq);
    if (other)
        rf_vb_say(" for task %u", other->number);
    for (const struct rf_vb_object *object = side->objects; object; object = object->next) {
        if (rf_vb_sleeps_on_cq(task, object->handle, &cq))
            describe_cq(object->handle, &cq);
    }
    if (rf_vb_is_starved(side))
        rf_vb_say("\n  Its QP #%u has no receive posted, and the peer tries its message for ever.",
                  side->starved_qp);
    rf_vb_say("\n%s", rf_vb_stack_text(stack));
}

static void describe_task(struct rf_vb_task *task, const char *lead)
{
    struct rf_vb_stack stack = stack_of(task);

    rf_vb_say("%s", lead);
    describe_wait(task, &stack);
}

static void describe_destroy(struct rf_vb_task *task)
{
    const struct roce_uverbs_object *object = &task->destroyed;
    struct rf_vb_stack stack = stack_of(task);

    rf_vb_say("in the %s, %s waits for ever: %s #%u has given %u event%s, and another number was "
              "acknowledged for it\n%s",
              task->side->name, roce_uverbs_destructor(object->kind),
              roce_uverbs_noun(object->kind), object->handle, object->events,
              object->events == 1 ? "" : "s", rf_vb_stack_text(&stack));
}

/* Resuming a task moves it to the end of the list. */
static void describe_bystanders(struct rf_vb_world *world)
{
    for (unsigned number = 0; number < world->task_count; number++) {
        struct rf_vb_task *task = world->tasks;

        while (task && task->number != number)
            task = task->next;
        if (task && !task->reports_stack)
            describe_task(task, RF_VB_ASIDE);
    }
}

/* If it is passed over, the sides are cut off in the middle of their work. */
static void report(struct rf_vb_world *world, struct rf_vb_blame blame)
{
    struct rf_vb_side *side = blame.culprit->side;

    if (blame.cause == RF_VB_UNACKNOWLEDGED)
        describe_destroy(blame.culprit);
    else
        describe_task(blame.culprit, blame.cause == RF_VB_SERVER_HAS_ENDED
                                         ? "the server has ended and nothing is in flight, but "
                                         : "nothing is in flight: ");
    if (blame.partner)
        describe_task(blame.partner, "its partner, ");
    describe_bystanders(world);
    rf_vb_backend_blame(blame.culprit);
    if (blame.cause == RF_VB_UNACKNOWLEDGED)
        report_unacknowledged(side);
    else if (blame.cause == RF_VB_SERVER_HAS_ENDED)
        report_orphan(side);
    else
        report_deadlock(side);
    RF_VB_EACH_SIDE (each, world)
        each->skips_leak_check |= !each->ended;
    world->history->hang_was_passed_over = true;
}

static uint64_t all_activity(const struct rf_vb_world *world)
{
    uint64_t sum = 0;

    RF_VB_EACH_SIDE (side, world)
        sum += side->activity;
    return sum;
}

/* Lets the tasks that only poll or sleep go on for a long while. Returns whether one then acted. */
static bool give_extra_rounds(struct rf_vb_world *world, uint32_t rounds)
{
    uint64_t before = all_activity(world);

    for (struct rf_vb_task *task = world->tasks; task; task = task->next) {
        if (task->wait->earliest != ROCE_NEVER) {
            task->extra_rounds = rounds;
            rf_vb_wake(world);
        }
    }
    if (world->turn.running)
        rf_run_until(world->run, rf_now(world->run) + RF_SETTLE_TIME);
    return before != all_activity(world) && !rf_vb_is_stalled(world);
}

/* With a turn to come, a task sleeps for longer than the run lasts, or goes round in a loop. */
static bool may_go_on(const struct rf_vb_world *world)
{
    return (world->turn.running && !rf_vb_is_stalled(world)) || rf_sim_cut_reason(world->run);
}

void rf_vb_check_blocked(struct rf_vb_world *world)
{
    for (unsigned extensions = 0; extensions < MAX_EXTENSIONS; extensions++) {
        if (may_go_on(world))
            return;

        bool hangs = rf_vb_find_blame(world).culprit;

        if (give_extra_rounds(world, hangs ? EXTRA_ROUNDS : ROUNDS_OF_A_LAST_SERVER))
            continue;
        if (!hangs || may_go_on(world))
            return;
        RF_VB_EACH_SIDE (side, world) {
            if (!side->ended)
                roce_uverbs_check_end(side->uverbs);
        }
        report(world, rf_vb_find_blame(world));
        return;
    }
}
