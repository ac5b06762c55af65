#include "verbs/fiber.h"

#include "verbs/libc/real.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#if __has_feature(address_sanitizer)
#define START_SWITCH __sanitizer_start_switch_fiber
#define FINISH_SWITCH __sanitizer_finish_switch_fiber
#define FORGET_FRAMES __asan_handle_no_return
#else
#define START_SWITCH(fakes, bottom, size) ((void)(fakes), (void)(bottom), (void)(size))
#define FINISH_SWITCH(fakes, bottom, size) ((void)(fakes), (void)(bottom), (void)(size))
#define FORGET_FRAMES() ((void)0)
#endif

enum {
    STACK_BYTES = 8 << 20,
    GUARD_BYTES = 1 << 20,
    SWITCH_FRAME_BYTES = 4096,
};

/* It lies above its stack. Fibers are never unmapped: making one costs more than a run. */
struct rf_vb_fiber {
    ucontext_t context;
    struct rf_vb_fiber *next_spare;
    void (*entry)(void *argument);
    void *argument;
    void *fake_frames; /* where AddressSanitizer keeps its locals */
    char *lowest_frame;
};

static struct rf_vb_fiber *spares;
static struct rf_vb_fiber *starting;
static ucontext_t home;
static const void *home_bottom;
static size_t home_size;

static char *bottom_of(struct rf_vb_fiber *fiber)
{
    return (char *)fiber - STACK_BYTES;
}

/* AddressSanitizer's own version clears the shadow of the whole stack each time. */
static void swap(ucontext_t *from, const ucontext_t *to)
{
    RF_VB_UNCHECKED(swapcontext)(from, to);
}

static void begin(void)
{
    struct rf_vb_fiber *fiber = starting;

    FINISH_SWITCH(fiber->fake_frames, &home_bottom, &home_size);
    FORGET_FRAMES();
    fiber->entry(fiber->argument);
}

static struct rf_vb_fiber *map_fiber(void)
{
    char *start = mmap(NULL, GUARD_BYTES + STACK_BYTES + sizeof(struct rf_vb_fiber),
                       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (start == MAP_FAILED || mprotect(start, GUARD_BYTES, PROT_NONE))
        rf_fatal("there is no memory for a task's stack");
    return (struct rf_vb_fiber *)(start + GUARD_BYTES + STACK_BYTES);
}

struct rf_vb_fiber *rf_vb_fiber_create(void (*entry)(void *argument), void *argument)
{
    struct rf_vb_fiber *fiber = spares ? spares : map_fiber();

    spares = fiber->next_spare;
    fiber->entry = entry;
    fiber->argument = argument;
    fiber->lowest_frame = NULL;
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = bottom_of(fiber), .ss_size = STACK_BYTES};
    fiber->context.uc_link = NULL;
    RF_VB_UNCHECKED(makecontext)(&fiber->context, begin, 0);
    return fiber;
}

void rf_vb_fiber_release(struct rf_vb_fiber *fiber)
{
    if (fiber->lowest_frame) {
        char *start = fiber->lowest_frame - SWITCH_FRAME_BYTES;

        ASAN_UNPOISON_MEMORY_REGION(start, (char *)fiber - start);
    }
    fiber->next_spare = spares;
    spares = fiber;
}

void rf_vb_fiber_run(struct rf_vb_fiber *fiber)
{
    static void *fake_frames;

    starting = fiber;
    START_SWITCH(&fake_frames, bottom_of(fiber), STACK_BYTES);
    swap(&home, &fiber->context);
    FINISH_SWITCH(fake_frames, NULL, NULL);
}

void rf_vb_fiber_yield(struct rf_vb_fiber *fiber)
{
    fiber->lowest_frame = __builtin_frame_address(0);
    START_SWITCH(&fiber->fake_frames, home_bottom, home_size);
    swap(&fiber->context, &home);
    FINISH_SWITCH(fiber->fake_frames, &home_bottom, &home_size);
}
