#include "verbs/blame.h"

#include "verbs/device.h"
#include "verbs/files.h"

enum neglect {
    NO_NEGLECT,
    MAYBE,
    SURELY
};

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

struct rf_vb_task *rf_vb_awaited_task(const struct rf_vb_task *task)
{
    return joined_by(task) ? joined_by(task) : holder_for(task);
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
static struct rf_vb_blame follow_waits(struct rf_vb_task *task)
{
    struct rf_vb_blame blame = {.culprit = task};

    for (unsigned i = 0; task && i < RF_VB_MAX_TASKS; i++) {
        struct rf_vb_task *joined = joined_by(task);
        struct rf_vb_task *worker = task->wait->fd || task->wait->cq ? NULL : newest_worker(task);

        /* Who joins a thread that only served it has failed to end that thread. */
        if (joined && !has_handed_over(task, joined))
            return (struct rf_vb_blame){task, .partner = joined};
        if (rf_vb_awaited_task(task))
            task = blame.culprit = rf_vb_awaited_task(task);
        else
            return worker && !i ? (struct rf_vb_blame){worker, .partner = task} : blame;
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

/* It tries whether the file's becoming readable would end the wait, which may be on a set. */
static bool sleeps_on(const struct rf_vb_task *task, struct rf_vb_file *file)
{
    const struct rf_vb_wait *wait = task->wait;
    struct rf_vb_file before = *file;

    if (!wait->ready || wait->ready(wait->subject))
        return wait->fd == file->fd;
    file->events |= POLLIN;
    file->changes++;

    bool wakes = wait->ready(wait->subject);

    *file = before;
    return wakes;
}

bool rf_vb_sleeps_on_cq(const struct rf_vb_task *task, uint32_t handle,
                        struct rf_vb_sleepers_cq *cq)
{
    const struct roce_uverbs *uverbs = task->side->uverbs;
    struct roce_uverbs_completion wc;

    *cq = (struct rf_vb_sleepers_cq){0};
    if (!roce_uverbs_query_cq(uverbs, handle, &cq->state))
        return false;

    struct rf_vb_file *channel = rf_vb_file(task->side, cq->state.channel);

    if (!channel || !sleeps_on(task, channel))
        return false;
    for (; cq->completions < RF_VB_MOST_COUNTED &&
           roce_uverbs_peek(uverbs, handle, cq->completions, &wc);
         cq->completions++)
        cq->holds_message |= !wc.status && (wc.opcode & ROCE_WC_RECV);
    return true;
}

/* How surely the task has slept through its work. Correct code may leave send completions for
 * later, but hardly in a CQ from which it expects to be woken. */
static enum neglect neglect_of(const struct rf_vb_task *task)
{
    struct rf_vb_sleepers_cq cq;
    unsigned cqs = 0;
    bool holds_some = false;
    bool armed_holds_some = false;

    for (const struct rf_vb_object *object = task->side->objects; object; object = object->next) {
        if (!rf_vb_sleeps_on_cq(task, object->handle, &cq))
            continue;
        if (cq.holds_message)
            return SURELY;
        cqs++;
        holds_some |= cq.completions > 0;
        armed_holds_some |= cq.completions && cq.state.armed && !cq.state.solicited_only;
    }
    return armed_holds_some || (holds_some && cqs == 1) ? MAYBE : NO_NEGLECT;
}

/* Of equals, the oldest; or NULL. */
static struct rf_vb_task *soundest_sleeper(const struct rf_vb_world *world)
{
    struct rf_vb_task *found = NULL;
    enum neglect most = MAYBE;

    for (struct rf_vb_task *task = world->tasks; task; task = task->next) {
        enum neglect neglect = neglect_of(task);

        if (neglect > most || (neglect == most && (!found || task->number < found->number))) {
            found = task;
            most = neglect;
        }
    }
    return found;
}

bool rf_vb_is_starved(const struct rf_vb_side *side)
{
    return rf_vb_object(side, side->starved_qp) && rf_vb_is_stalled(side->world);
}

/* The client's wait is only the symptom, if another side has failed to do its part. */
static struct rf_vb_blame blame_for_client(struct rf_vb_task *client)
{
    const struct rf_vb_world *world = client->side->world;
    struct rf_vb_task *sleeper = soundest_sleeper(world);

    if (sleeper)
        return (struct rf_vb_blame){.culprit = sleeper};
    RF_VB_EACH_SIDE (side, world) {
        if (oldest_task(side) && rf_vb_is_starved(side))
            return follow_waits(oldest_task(side));
    }

    struct rf_vb_blame blame = follow_waits(client);

    /* A join or a mutex waits in vain whether the server has ended or not. */
    if (world->sides[RF_VB_SERVER].ended && !waits_for_itself(client->side) &&
        !blame.culprit->mutex_owner && !joined_by(blame.culprit))
        blame.cause = RF_VB_SERVER_HAS_ENDED;
    return blame;
}

/* A lie explains any wait for a peer, but not one for the side's own tasks. */
static struct rf_vb_blame blame_despite_lie(const struct rf_vb_world *world)
{
    RF_VB_EACH_SIDE (side, world) {
        if (!rf_vb_is_unjudged(side) && oldest_task(side) && waits_for_itself(side))
            return follow_waits(oldest_task(side));
    }
    return (struct rf_vb_blame){0};
}

/* A server may wait for its next client for ever. */
struct rf_vb_blame rf_vb_find_blame(const struct rf_vb_world *world)
{
    struct rf_vb_task *client = first_client(world);
    struct rf_vb_task *server = oldest_task(&world->sides[RF_VB_SERVER]);
    bool server_is_stuck = server && waits_for_itself(server->side);
    struct rf_vb_task *locked_out = NULL;

    for (struct rf_vb_task *task = world->tasks; task; task = task->next) {
        if (rf_vb_is_unjudged(task->side))
            continue;
        if (waits_for_acknowledgement(task))
            return (struct rf_vb_blame){task, .cause = RF_VB_UNACKNOWLEDGED};
        if (is_locked_out(task) && (!locked_out || task->number < locked_out->number))
            locked_out = task;
    }
    if (!client && !server_is_stuck)
        return (struct rf_vb_blame){0};
    if (locked_out)
        return (struct rf_vb_blame){.culprit = locked_out};
    if (world->lies.liar)
        return blame_despite_lie(world);
    return server_is_stuck ? follow_waits(server) : blame_for_client(client);
}
