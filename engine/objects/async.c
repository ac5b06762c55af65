#include "objects/async.h"

#include <string.h>

void roce_async_init(struct roce_async *async, struct roce_object *owner,
                     bool (*step)(struct roce_object *owner), roce_async_handler *handler,
                     void *context)
{
    *async = (struct roce_async){.handler = handler, .context = context};
    roce_task_init(&async->task, owner, ROCE_WORK_CALLBACKS, step);
}

bool roce_async_deliver(struct roce_async *async)
{
    if (!async->count)
        return false;

    const struct roce_object *owner = async->task.owner;
    enum roce_async_type type = async->pending[0];

    memmove(async->pending, async->pending + 1, --async->count);
    roce_emit(owner->engine,
              &(struct roce_event){ROCE_EVENT_ASYNC_HANDLER, owner->handle, .async = type});
    async->handler(async->context, type);
    return async->count > 0;
}

void roce_async_raise(struct roce_async *async, enum roce_async_type type)
{
    const struct roce_object *owner = async->task.owner;

    roce_emit(owner->engine, &(struct roce_event){ROCE_EVENT_ASYNC, owner->handle, .async = type});
    if (!async->handler || memchr(async->pending, type, async->count))
        return;
    async->pending[async->count++] = type;
    roce_task_wake(&async->task);
}
