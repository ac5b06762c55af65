#include "base/object.h"

ROCE_CHECK(refcount_revived, "refcount-increment-on-zero")
ROCE_CHECK(refcount_saturated, "refcount-saturated")
ROCE_CHECK(refcount_underflow, "refcount-underflow")
ROCE_CHECK(refcount_dropped_early, "refcount-zero-on-live-object")

void *roce_object_create(struct roce_engine *engine, enum roce_object_kind kind, size_t size,
                         void (*finalize)(struct roce_object *object))
{
    struct roce_object *object = roce_alloc_zeroed(engine, size);

    if (!object)
        return NULL;
    *object = (struct roce_object){engine, finalize, kind, ++engine->last_handle, 1, false};
    engine->live[kind]++;
    return object;
}

void roce_get(struct roce_object *object)
{
    if (!object->references)
        roce_check_refcount_revived(object->engine, object->handle);
    if (object->references == UINT32_MAX)
        roce_check_refcount_saturated(object->engine, object->handle);
    object->references++;
}

bool roce_try_get(struct roce_object *object)
{
    if (object->dead)
        return false;
    roce_get(object);
    return true;
}

void roce_put(struct roce_object *object)
{
    struct roce_engine *engine = object->engine;

    if (!object->references)
        roce_check_refcount_underflow(engine, object->handle);
    if (--object->references)
        return;
    if (!object->dead)
        roce_check_refcount_dropped_early(engine, object->handle);

    roce_yield(engine);
    roce_emit(engine, &(struct roce_event){ROCE_EVENT_FREE, object->handle, .kind = object->kind});
    if (object->finalize)
        object->finalize(object);
    engine->live[object->kind]--;
    roce_free(engine, object);
}

void roce_object_kill(struct roce_object *object)
{
    object->dead = true;
    roce_put(object);
}

uint32_t roce_handle(const void *object)
{
    return object ? ((const struct roce_object *)object)->handle : 0;
}

size_t roce_engine_live_objects(const struct roce_engine *engine, enum roce_object_kind kind)
{
    return (unsigned)kind < ROCE_OBJECT_KINDS ? engine->live[kind] : 0;
}
