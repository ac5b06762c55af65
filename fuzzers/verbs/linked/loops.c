/* Loops that wait without a call: for a flag that another thread sets, or a byte that a WRITE
 * brings.
 *
 * The compiler reports each edge and each store of the workload. A task that comes back to an edge
 * with the same registers and stack, and has stored nothing elsewhere, will do so until someone
 * else acts. So it yields, and code that computes is never interrupted. */
#include "verbs/fiber.h"
#include "verbs/world.h"

enum {
    QUIET_EDGES = 4096,   /* before a task is watched */
    LONGEST_LOOP = 4096,  /* in edges */
    WATCHED_WORDS = 8192, /* of the stack, from the innermost */
    /* A round is thousands of edges long. It ends by itself only if it reads the cycle counter. */
    ROUNDS_AT_ONCE = 256,
};

static struct {
    const void *edge;
    const uintptr_t *start;
    uintptr_t words[WATCHED_WORDS];
} seen;

#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

/* Notes the callers' frames, or says whether they are as noted. */
UNCHECKED __attribute__((noinline)) static bool look_at_stack(bool noting)
{
    const volatile uintptr_t *start = __builtin_frame_address(0);
    const volatile uintptr_t *top = rf_vb_fiber_top(rf_vb_caller->fiber);

    if (noting)
        seen.start = (const uintptr_t *)start;
    if (seen.start != start)
        return false;
    for (size_t i = 0; i < WATCHED_WORDS && start + i < top; i++) {
        if (noting)
            seen.words[i] = start[i];
        else if (seen.words[i] != start[i])
            return false;
    }
    return !noting;
}

static void wait_a_round(void)
{
    RF_VB_CALL(task);

    task->extra_rounds =
        task->extra_rounds > ROUNDS_AT_ONCE ? task->extra_rounds - ROUNDS_AT_ONCE : 0;
    rf_vb_wait(task, (struct rf_vb_wait){.call = "a loop that only reads memory"}, 0);
}

UNCHECKED __attribute__((noinline)) static void watch(const void *edge)
{
    __builtin_unwind_init(); /* puts the workload's registers on the stack */
    if (rf_vb_quiet_edges == QUIET_EDGES)
        seen.edge = edge;
    if (!rf_vb_caller || rf_vb_quiet_edges == QUIET_EDGES + LONGEST_LOOP)
        rf_vb_quiet_edges = 0;
    else if (seen.edge == edge && look_at_stack(rf_vb_quiet_edges == QUIET_EDGES))
        wait_a_round();
}

/* The linker sends the compiler's calls here. */
void __wrap___sanitizer_cov_trace_pc(void);

UNCHECKED void __wrap___sanitizer_cov_trace_pc(void)
{
    if (++rf_vb_quiet_edges >= QUIET_EDGES)
        watch(__builtin_return_address(0));
}

#define STORE(bytes)                                                                               \
    void __wrap___sanitizer_cov_store##bytes(const char *address);                                 \
    UNCHECKED void __wrap___sanitizer_cov_store##bytes(const char *address)                        \
    {                                                                                              \
        if ((uintptr_t)address - (uintptr_t)__builtin_frame_address(0) >= sizeof(seen.words) / 2)  \
            rf_vb_quiet_edges = 0;                                                                 \
    }

STORE(1)
STORE(2)
STORE(4)
STORE(8)
STORE(16)
