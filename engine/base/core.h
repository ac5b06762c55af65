/* The engine's root: its host, and the services that every layer gets from it. */
#ifndef ROCE_BASE_CORE_H
#define ROCE_BASE_CORE_H

#include "base/list.h"

#include <roce/event.h>

#include <errno.h>

#define ROCE_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* An entry of a table of an enum's names, and the look-up in such a table. */
#define ROCE_NAMED(prefix, name) [prefix##name] = #name
#define ROCE_NAME_IN(names, value)                                                                 \
    ((unsigned)(value) < ROCE_COUNT_OF(names) && (names)[value] ? (names)[value] : "unknown")

enum {
    ROCE_OBJECT_KINDS = ROCE_OBJECT_PACKET + 1,
    ROCE_NUMBER_KINDS = ROCE_NUMBER_UDP_PORT + 1,
};

struct roce_timer;
struct roce_cm_ids;

struct roce_engine {
    struct roce_host host;
    void *context;
    uint64_t now;

    struct roce_list ready; /* tasks and callbacks, oldest first */
    size_t ready_tasks;
    size_t ready_callbacks;
    struct roce_timer *timers; /* the root of a pairing heap */
    uint64_t timers_started;
    unsigned locks;
    bool yield_pending;

    uint32_t last_handle;
    size_t live[ROCE_OBJECT_KINDS];
    uint32_t next_number[ROCE_NUMBER_KINDS];

    struct roce_list devices;   /* those that are not removed */
    struct roce_cm_ids *cm_ids; /* the CM's own */
};

/* Defines roce_check_ID(engine, value), which reports a broken invariant and does not return. Each
 * check traps in a function of its own, so that crash triage tells them apart. Nothing that a
 * packet or an argument holds may lead to one. */
#define ROCE_CHECK(id, name)                                                                       \
    __attribute__((noinline, noreturn, cold)) static void roce_check_##id(                         \
        const struct roce_engine *engine, uint64_t value)                                          \
    {                                                                                              \
        if (engine->host.check_failed)                                                             \
            engine->host.check_failed(engine->context, name, value);                               \
        __builtin_trap();                                                                          \
    }

/* Memory from the host, or NULL. The first is uninitialized. roce_free takes NULL too. */
ROCE_MUST_USE void *roce_alloc(struct roce_engine *engine, size_t size);
ROCE_MUST_USE void *roce_alloc_zeroed(struct roce_engine *engine, size_t size);
void roce_free(struct roce_engine *engine, void *memory);

static inline void roce_emit(const struct roce_engine *engine, const struct roce_event *event)
{
    if (engine->host.event)
        engine->host.event(engine->context, event);
}

void roce_emit_step(const struct roce_engine *engine, uint32_t object, enum roce_role role,
                    unsigned state, unsigned opcode, enum roce_outcome outcome);

/* Marks a hand-off. Any other task, timer or call of the application may run in here: the caller's
 * state must be whole, and only objects that it holds a reference to are still there afterwards. */
void roce_yield(struct roce_engine *engine);

/* What a spinlock is to a kernel: a yield between the two is put off until the unlock. They nest.
 */
void roce_lock(struct roce_engine *engine);
void roce_unlock(struct roce_engine *engine);

/* An unlock for a caller whose state is not whole: a yield stays pending until the next one. */
void roce_unlock_without_yield(struct roce_engine *engine);

/* Claims *number, or any number if it is 0, from the host or else by counting. in_use tells which
 * numbers the caller still has. Fails with -EADDRINUSE, -ENOSPC or the host's error. */
ROCE_MUST_USE int roce_number_claim(struct roce_engine *engine, enum roce_number_kind kind,
                                    bool (*in_use)(const void *scope, uint32_t number),
                                    const void *scope, uint32_t *number);
void roce_number_release(struct roce_engine *engine, enum roce_number_kind kind, uint32_t number);

static inline uint32_t roce_min(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

#endif
