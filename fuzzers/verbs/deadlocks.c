/* Runs in which tasks wait for ever, and which of them is to blame. Most of a hung program's tasks
 * are only idle, and stand where they would in any other hang. */
#include "verbs/checks.h"
#include "verbs/fiber.h"
#include "verbs/files.h"

#include <string.h>

RF_CHECK(deadlock, "misuse-deadlock")
RF_CHECK(orphan, "misuse-wait-for-ended-server")
RF_CHECK(unacknowledged, ROCE_CHECK_UNACKNOWLEDGED)

enum {
    TEXT_BYTES = 2048,
    STACKS_BYTES = 4 * RF_VB_STACK_TEXT,
    /* A loop may count its polls, and give up by itself. */
    EXTRA_ROUNDS = 1 << 20,
    ROUNDS_OF_A_LAST_SERVER = 512, /* in each run, so they must be few */
    MAX_EXTENSIONS = 64,
};

struct blame {
    struct rf_vb_task *culprit; /* NULL if all is well */
    struct rf_vb_task *partner; /* optional; where it waits also tells this hang from others */
};

/* The stacks of all tasks but the culprit. Each task adds its own, since only it can take that. */
static struct {
    struct blame blame;
    char text[STACKS_BYTES];
} others;

static bool waits_for_acknowledgement(const struct rf_vb_task *task)
{
    return task->cond && task->destroyed.handle;
}

/* The thread for whose end the task waits, or NULL. */
static struct rf_vb_task *joined_by(const struct rf_vb_task *task)
{
    return task->joins && !task->joins->over ? task->joins : NULL;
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
        const struct rf_vb_file *file =
            task->wait->fd ? rf_vb_file(task->side, task->wait->fd) : NULL;

        used += snprintf(text + used, TEXT_BYTES - used, "%stask %u of the %s waits in %s",
                         used ? "; " : "", task->number, task->side->name,
                         task == others.blame.culprit ? own_call : task->wait->call);
        if (file && used < TEXT_BYTES)
            used += snprintf(text + used, TEXT_BYTES - used, " on the %s on descriptor %d",
                             file->noun, task->wait->fd);
        if (task->wait->cq && used < TEXT_BYTES)
            used += snprintf(text + used, TEXT_BYTES - used, " on CQ #%u", task->wait->cq);
    }
}

static void add_stack(const struct rf_vb_task *task, const struct rf_vb_stack *stack)
{
    size_t used = strlen(others.text);

    snprintf(others.text + used, sizeof(others.text) - used,
             "%s, task %u of the %s waits here:\n%s",
             task == others.blame.partner ? "its partner" : "also", task->number, task->side->name,
             rf_vb_stack_text(stack));
}

void rf_vb_report_wait(struct rf_vb_task *task)
{
    const struct roce_uverbs_object *object = &task->destroyed;
    struct rf_run *run = rf_vb_run(task);
    struct rf_vb_stack stack;
    char waits[TEXT_BYTES];

    rf_vb_stack_take(&stack);
    while (task != others.blame.culprit) {
        add_stack(task, &stack);
        rf_vb_fiber_yield(task->fiber);
    }
    if (waits_for_acknowledgement(task))
        rf_check_unacknowledged(run,
                                "in the %s, %s waits for ever: %s #%u has given %u events, and "
                                "another number was acknowledged\n%s",
                                task->side->name, roce_uverbs_destructor(object->kind),
                                roce_uverbs_noun(object->kind), object->handle, object->events,
                                rf_vb_stack_text(&stack));
    describe_waits(task->side->world, rf_vb_stack_call(&stack, task->wait->call), waits);
    /* A join or a mutex waits in vain whether the server has ended or not. */
    if (task->side->world->sides[RF_VB_SERVER].ended && !waits_for_itself(task->side) &&
        !task->mutex_owner && !joined_by(task))
        rf_check_orphan(run, "the server has ended and nothing is in flight, but %s\n%s%s", waits,
                        rf_vb_stack_text(&stack), others.text);
    rf_check_deadlock(run, "nothing is in flight: %s\n%s%s", waits, rf_vb_stack_text(&stack),
                      others.text);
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

/* The number of the task that holds the mutex for which this one waits, plus one; or 0. */
static unsigned awaited_holder(const struct rf_vb_task *task)
{
    if (!task->mutex_owner)
        return 0;
    return *(int *)rf_vb_locate(task->side->node, task->mutex_owner);
}

/* NULL if the task waits for no mutex, or if its holder has ended. */
static struct rf_vb_task *holder_for(const struct rf_vb_task *task)
{
    struct rf_vb_task *holder = task->side->world->tasks;

    while (holder && holder->number + 1 != awaited_holder(task))
        holder = holder->next;
    return holder;
}

/* Whether it waits for a mutex that can never be free: its holder has ended, or waits for it. */
static bool is_locked_out(const struct rf_vb_task *task)
{
    const struct rf_vb_task *holder = holder_for(task);

    if (!holder)
        return awaited_holder(task);
    for (unsigned i = 0; holder && holder != task && i < RF_VB_MAX_TASKS; i++)
        holder = holder_for(holder);
    return holder == task;
}

/* Whether the task has left the work to a thread, by not using the device since that began. */
static bool has_handed_over(const struct rf_vb_task *task, const struct rf_vb_task *thread)
{
    return thread->side == task->side && thread->number > task->number &&
           thread->number >= task->tasks_at_last_verb;
}

/* Workers start after the threads that serve them. NULL if the task does the work itself. */
static struct rf_vb_task *newest_worker(const struct rf_vb_task *task)
{
    struct rf_vb_task *found = NULL;

    for (struct rf_vb_task *thread = task->side->world->tasks; thread; thread = thread->next) {
        if (has_handed_over(task, thread) && (!found || thread->number > found->number))
            found = thread;
    }
    return found;
}

/* Follows a side's main task to the one that was to act next. Joins may form a ring. */
static struct blame follow_waits(struct rf_vb_task *task)
{
    struct blame blame = {task, NULL};

    for (unsigned i = 0; task && i < RF_VB_MAX_TASKS; i++) {
        struct rf_vb_task *joined = joined_by(task);
        struct rf_vb_task *worker = task->wait->fd || task->wait->cq ? NULL : newest_worker(task);

        /* Who joins a thread that only served it has failed to end that thread. */
        if (joined && !has_handed_over(task, joined))
            return (struct blame){task, joined};
        if (joined || holder_for(task))
            task = blame.culprit = joined ? joined : holder_for(task);
        else
            return worker && !i ? (struct blame){worker, task} : blame;
    }
    return blame;
}

static struct rf_vb_task *first_client(const struct rf_vb_world *world)
{
    RF_VB_EACH_SIDE (side, world) {
        if (side->node != RF_VB_SERVER && oldest_task(side))
            return oldest_task(side);
    }
    return NULL;
}

/* A server may wait for its next client for ever. */
static struct blame find_blame(const struct rf_vb_world *world)
{
    struct rf_vb_task *client = first_client(world);
    struct rf_vb_task *server = oldest_task(&world->sides[RF_VB_SERVER]);
    struct rf_vb_task *first = server && waits_for_itself(server->side) ? server : client;
    struct rf_vb_task *locked_out = NULL;

    for (struct rf_vb_task *task = world->tasks; task; task = task->next) {
        if (waits_for_acknowledgement(task))
            return (struct blame){task, NULL};
        if (is_locked_out(task) && (!locked_out || task->number < locked_out->number))
            locked_out = task;
    }
    return first && locked_out ? (struct blame){locked_out, NULL} : follow_waits(first);
}

static void ask_for_stack(struct rf_vb_task *task)
{
    if (!task || task->reports_stack)
        return;
    task->reports_stack = true;
    rf_vb_resume(task);
}

/* Resuming a task moves it to the end of the list. */
static void report(struct rf_vb_world *world, struct blame blame)
{
    others.blame = blame;
    ask_for_stack(blame.partner);
    for (unsigned number = 0; number < world->task_count; number++) {
        struct rf_vb_task *task = world->tasks;

        while (task && task->number != number)
            task = task->next;
        ask_for_stack(task == blame.culprit ? NULL : task);
    }
    ask_for_stack(blame.culprit);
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

        bool hangs = find_blame(world).culprit;

        if (give_extra_rounds(world, hangs ? EXTRA_ROUNDS : ROUNDS_OF_A_LAST_SERVER))
            continue;
        if (!hangs || may_go_on(world))
            return;
        RF_VB_EACH_SIDE (side, world) {
            if (!side->ended)
                roce_uverbs_check_end(side->uverbs);
        }
        report(world, find_blame(world));
    }
}
