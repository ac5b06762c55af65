/* How a verb tells the event stream of itself. */
#ifndef ROCE_OBJECTS_CALL_H
#define ROCE_OBJECTS_CALL_H

#include "base/object.h"

/* Emits the call and returns its result. */
static inline int roce_emit_call(const struct roce_engine *engine, struct roce_call call)
{
    roce_emit(engine,
              &(struct roce_event){ROCE_EVENT_CALL, roce_handle(call.target), .call = call});
    return call.result;
}

#endif
