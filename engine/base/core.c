#include "base/core.h"

#include <string.h>

ROCE_CHECK(unbalanced_unlock, "unbalanced-unlock")

void *roce_alloc(struct roce_engine *engine, size_t size)
{
    return engine->host.allocate(engine->context, size);
}

void *roce_alloc_zeroed(struct roce_engine *engine, size_t size)
{
    void *memory = roce_alloc(engine, size);

    if (memory)
        memset(memory, 0, size);
    return memory;
}

void roce_free(struct roce_engine *engine, void *memory)
{
    if (memory)
        engine->host.release(engine->context, memory);
}

void roce_emit_step(const struct roce_engine *engine, uint32_t object, enum roce_role role,
                    unsigned state, unsigned opcode, enum roce_outcome outcome)
{
    roce_emit(engine, &(struct roce_event){ROCE_EVENT_STEP, object,
                                           .step = {role, state, opcode, outcome}});
}

void roce_yield(struct roce_engine *engine)
{
    engine->yield_pending = engine->locks > 0;
    if (!engine->locks && engine->host.yield)
        engine->host.yield(engine->context);
}

void roce_lock(struct roce_engine *engine)
{
    engine->locks++;
}

void roce_unlock_without_yield(struct roce_engine *engine)
{
    if (!engine->locks)
        roce_check_unbalanced_unlock(engine, 0);
    engine->locks--;
}

void roce_unlock(struct roce_engine *engine)
{
    roce_unlock_without_yield(engine);
    if (engine->yield_pending)
        roce_yield(engine);
}
