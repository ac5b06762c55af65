/* Tasks, which wake each other through the scheduler and never call each other. */
#ifndef ROCE_BASE_TASK_H
#define ROCE_BASE_TASK_H

#include "base/object.h"

/* A task holds a reference to its owner while it is ready or running, and never re-enters itself.
 */
struct roce_task {
    struct roce_list link;
    struct roce_object *owner;
    /* Does one piece of work, and returns whether there may be more. */
    bool (*step)(struct roce_object *owner);
    enum roce_work kind; /* ROCE_WORK_TASKS, or ROCE_WORK_CALLBACKS if it calls the application */
    bool running;
    bool woken;
};

void roce_task_init(struct roce_task *task, struct roce_object *owner, enum roce_work kind,
                    bool (*step)(struct roce_object *owner));

/* Makes the task ready, unless its owner is dead. Does not yield. */
void roce_task_wake(struct roce_task *task);

/* Takes the task off the ready list; a step that is running goes on. The caller holds the owner. */
void roce_task_cancel(struct roce_task *task);

#endif
