/* The tasks, and whose turn it is. All turns come from one of the simulator's timers, so the
 * program's schedule orders them against the engines' work and the link. */
#include "verbs/backend.h"
#include "verbs/checks.h"
#include "verbs/device.h"
#include "verbs/fiber.h"
#include "verbs/story.h"

#include <internal/splitmix64.h>

_Thread_local struct rf_vb_task *rf_vb_caller;
_Thread_local unsigned rf_vb_quiet_edges;

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* When the task can run, as things stand. */
static uint64_t due_time(const struct rf_vb_task *task)
{
    const struct rf_vb_wait *wait = task->wait;
    uint64_t due = 0;

    if (wait && !task->extra_rounds && !(rf_vb_must_cancel(task) && wait->cancellable) &&
        !(wait->ready && wait->ready(wait->subject)))
        due = task->activity == task->side->activity ? wait->deadline
                                                     : earlier(wait->deadline, wait->earliest);
    return later(due, later(task->side->paused_until, task->side->awaits_cm_until));
}

static void unlink_task(struct rf_vb_task *task)
{
    struct rf_vb_task **link = &task->side->world->tasks;

    while (*link != task)
        link = &(*link)->next;
    *link = task->next;
    task->next = NULL;
}

static void append_task(struct rf_vb_task *task)
{
    struct rf_vb_task **link = &task->side->world->tasks;

    while (*link)
        link = &(*link)->next;
    *link = task;
}

static void retire(struct rf_vb_task *task)
{
    unlink_task(task);
    rf_vb_fiber_release(task->fiber);
    task->fiber = NULL;
    task->side->world->live_tasks--;
}

void rf_vb_resume(struct rf_vb_task *task)
{
    struct rf_vb_world *world = task->side->world;
    uint64_t number = task->number;

    rf_note(world->run, task->side->node, task->wait ? task->wait->call : "start", &number, 1);
    unlink_task(task);
    append_task(task);
    rf_vb_tell_side(task->side);
    world->running = task;
    rf_vb_backend_run_task(task);
    world->running = NULL;
    if (task->over)
        retire(task);
}

/* Gives the task whose turn it is; or NULL, and when the next will be ready. */
static struct rf_vb_task *choose(struct rf_vb_world *world, uint64_t *next)
{
    struct rf_vb_task *chosen = NULL;
    uint64_t now = rf_now(world->run);
    unsigned ready = 0;

    for (struct rf_vb_task *task = world->tasks; task; task = task->next) {
        uint64_t due = due_time(task);

        if (due > now)
            *next = earlier(*next, due);
        else if (!world->switch_percent)
            return task;
        else if (splitmix64(&world->order_seed) % ++ready == 0)
            chosen = task;
    }
    return chosen;
}

static void take_turn(struct rf_run *run, struct rf_timer *timer)
{
    struct rf_vb_world *world = ROCE_CONTAINER_OF(timer, struct rf_vb_world, turn);
    uint64_t next = ROCE_NEVER;

    rf_vb_leap_if_stalled(world);
    RF_VB_EACH_SIDE (side, world)
        next = earlier(next, rf_vb_publish(side));

    struct rf_vb_task *task = choose(world, &next);

    if (task) {
        rf_vb_resume(task);
        rf_vb_wake(world);
    } else if (next != ROCE_NEVER) {
        rf_timer_start(run, timer, next - earlier(next, rf_now(run)));
    } else {
        rf_timer_stop(run, timer);
    }
}

void rf_vb_tasks_init(struct rf_vb_world *world)
{
    world->turn.fire = take_turn;
}

void rf_vb_wake(struct rf_vb_world *world)
{
    if (!world->stopping && !(world->turn.running && world->turn.deadline <= rf_now(world->run)))
        rf_timer_start(world->run, &world->turn, 0);
}

void rf_vb_note_activity(struct rf_vb_side *side)
{
    side->activity++;
    rf_vb_wake(side->world);
}

void rf_vb_suspend(struct rf_vb_task *task, const struct rf_vb_wait *wait)
{
    int saved_errno = errno;

    task->wait = wait;
    task->spins = 0;
    rf_vb_fiber_yield(task->fiber);
    if (task->reports_stack)
        rf_vb_report_wait(task);
    task->wait = NULL;
    if (rf_vb_must_cancel(task) && wait->cancellable)
        rf_vb_interrupt(task, wait->unwinds);
    errno = saved_errno;
}

static void run_task(void *argument)
{
    struct rf_vb_task *task = argument;

    errno = 0;
    rf_vb_leave(&task);

    void *result = task->entry(task->argument);

    rf_vb_end_thread(rf_vb_enter(), result);
}

struct rf_vb_task *rf_vb_task_start(struct rf_vb_side *side, void *(*entry)(void *), void *argument)
{
    struct rf_vb_world *world = side->world;

    if (world->live_tasks == RF_VB_MAX_TASKS)
        return NULL;

    struct rf_vb_task *task = rf_scratch(world->run, sizeof(*task));

    task->side = side;
    task->number = world->task_count++;
    task->entry = entry;
    task->argument = argument;
    task->fiber = rf_vb_fiber_create(run_task, task);
    rf_vb_backend_add_task(task);
    world->live_tasks++;
    append_task(task);
    rf_vb_note_activity(side);
    return task;
}

void rf_vb_task_end(struct rf_vb_task *task, void *result)
{
    if (task->over)
        return;
    task->over = true;
    task->result = result;
    rf_vb_note_activity(task->side);
    if (task == task->side->world->running)
        rf_vb_fiber_yield(task->fiber);
    else
        retire(task);
}
