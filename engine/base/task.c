#include "base/task.h"

#include "base/timer.h"

static size_t *ready_count(const struct roce_task *task)
{
    struct roce_engine *engine = task->owner->engine;

    return task->kind == ROCE_WORK_TASKS ? &engine->ready_tasks : &engine->ready_callbacks;
}

static void leave_ready_list(struct roce_task *task)
{
    roce_list_remove(&task->link);
    --*ready_count(task);
}

void roce_task_init(struct roce_task *task, struct roce_object *owner, enum roce_work kind,
                    bool (*step)(struct roce_object *owner))
{
    *task = (struct roce_task){.owner = owner, .step = step, .kind = kind};
    roce_list_init(&task->link);
}

void roce_task_wake(struct roce_task *task)
{
    if (task->running) {
        task->woken = true;
    } else if (roce_list_empty(&task->link) && roce_try_get(task->owner)) {
        roce_list_append(&task->owner->engine->ready, &task->link);
        ++*ready_count(task);
    }
}

void roce_task_cancel(struct roce_task *task)
{
    task->woken = false;
    if (roce_list_empty(&task->link))
        return;
    leave_ready_list(task);
    roce_put(task->owner);
}

static void roce_task_run(struct roce_task *task)
{
    leave_ready_list(task);
    task->running = true;
    task->woken = false;
    bool more = !task->owner->dead && task->step(task->owner);
    task->running = false;
    if (more || task->woken)
        roce_task_wake(task);
    roce_put(task->owner);
}

static size_t due_timers(const struct roce_engine *engine, unsigned kinds)
{
    return (kinds & ROCE_WORK_TIMERS) && engine->timers && engine->timers->deadline <= engine->now;
}

size_t roce_engine_pending(const struct roce_engine *engine, unsigned kinds)
{
    return due_timers(engine, kinds) + (kinds & ROCE_WORK_TASKS ? engine->ready_tasks : 0) +
           (kinds & ROCE_WORK_CALLBACKS ? engine->ready_callbacks : 0);
}

bool roce_engine_step(struct roce_engine *engine, unsigned kinds, size_t choice)
{
    size_t pending = roce_engine_pending(engine, kinds);

    if (!pending)
        return false;
    if (choice)
        choice %= pending;
    if (due_timers(engine, kinds) && choice-- == 0) {
        roce_timer_fire_earliest(engine);
        return true;
    }
    ROCE_LIST_EACH (link, &engine->ready) {
        struct roce_task *task = ROCE_CONTAINER_OF(link, struct roce_task, link);

        if ((task->kind & kinds) && choice-- == 0) {
            roce_task_run(task);
            break;
        }
    }
    return true;
}
