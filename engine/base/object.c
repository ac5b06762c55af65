#include "base/object.h"

ROCE_CHECK(refcount_revived, "refcount-increment-on-zero")
ROCE_CHECK(refcount_saturated, "refcount-saturated")
ROCE_CHECK(refcount_underflow, "refcount-underflow")
ROCE_CHECK(device_dropped_early, "refcount-zero-on-live-device")
ROCE_CHECK(pd_dropped_early, "refcount-zero-on-live-pd")
ROCE_CHECK(cq_dropped_early, "refcount-zero-on-live-cq")
ROCE_CHECK(qp_dropped_early, "refcount-zero-on-live-qp")
ROCE_CHECK(object_dropped_early, "refcount-zero-on-live-object")

/* Whoever drops the last reference is seldom the one who lost count. So the stack cannot tell such
 * faults apart, and the name must: the kinds that many others hold have one each. */
static void report_dropped_early(const struct roce_object *object)
{
    switch (object->kind) {
    case ROCE_OBJECT_DEVICE:
        roce_check_device_dropped_early(object->engine, object->handle);
    case ROCE_OBJECT_PD:
        roce_check_pd_dropped_early(object->engine, object->handle);
    case ROCE_OBJECT_CQ:
        roce_check_cq_dropped_early(object->engine, object->handle);
    case ROCE_OBJECT_QP:
        roce_check_qp_dropped_early(object->engine, object->handle);
    default:
        roce_check_object_dropped_early(object->engine, object->handle);
    }
}

void *roce_object_create(struct roce_engine *engine, enum roce_object_kind kind, size_t size,
                         void (*finalize)(struct roce_object *object))
{
    struct roce_object *object = roce_alloc_zeroed(engine, size);

    if (!object)
        return NULL;
    engine->last_handle = engine->last_handle % UINT32_MAX + 1;
    *object = (struct roce_object){engine, finalize, kind, engine->last_handle, 1, false};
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
        report_dropped_early(object);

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
