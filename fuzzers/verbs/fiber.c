#include "verbs/fiber.h"

#include "verbs/libc/real.h"

#include <sanitizer/asan_interface.h>
#include <setjmp.h>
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
    SAVED_REGISTERS = 16,
};

/* It lies above its stack. Fibers are never unmapped: making one costs more than a run. */
struct rf_vb_fiber {
    jmp_buf place;
    struct rf_vb_fiber *next_spare;
    void (*entry)(void *argument);
    void *argument;
    void *fake_frames;  /* where AddressSanitizer keeps its locals */
    char *lowest_frame; /* NULL until it has run */
};

static struct rf_vb_fiber *spares;
static struct rf_vb_fiber *starting;
static jmp_buf home;
static const void *home_bottom;
static size_t home_size;

static char *bottom_of(struct rf_vb_fiber *fiber)
{
    return (char *)fiber - STACK_BYTES;
}

/* swapcontext would make two system calls, and AddressSanitizer's longjmp forgets the red zones of
 * the stack that it leaves. Nothing of this frame is needed after the second return. */
__attribute__((noinline, no_sanitize("address"))) static void swap(jmp_buf from, jmp_buf to,
                                                                   const ucontext_t *first)
{
    if (RF_VB_UNCHECKED(_setjmp)(from))
        return;
    if (first)
        setcontext(first);
    RF_VB_UNCHECKED(_longjmp)(to, 1);
}

void rf_vb_fiber_forget_frames(void)
{
    FORGET_FRAMES();
}

/* Every task's stack ends here, and triage knows our frames by this name. */
static void rf_vb_fiber_begin(void)
{
    struct rf_vb_fiber *fiber = starting;

    FINISH_SWITCH(fiber->fake_frames, &home_bottom, &home_size);
    rf_vb_fiber_forget_frames();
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

const void *rf_vb_fiber_top(const struct rf_vb_fiber *fiber)
{
    return fiber;
}

__attribute__((noinline, no_sanitize("address"))) static void
visit_frames(const struct rf_vb_fiber *fiber, bool is_running,
             void (*visit)(void *context, const void *start, size_t size), void *context)
{
    void *const *start = is_running ? __builtin_frame_address(0) : (void *)fiber->lowest_frame;

    if (!start)
        return;
    /* Yielding saves registers just below its frame's address, and the rest in `place`. */
    if (!is_running) {
        start -= SAVED_REGISTERS;
        visit(context, fiber->place, sizeof(fiber->place));
    }
    visit(context, start, (const char *)fiber - (const char *)start);
#if __has_feature(address_sanitizer)
    void *fakes = is_running ? __asan_get_current_fake_stack() : fiber->fake_frames;
    void *frame;
    void *end;

    for (void *const *word = start; fakes && word < (void *const *)fiber; word++) {
        if (__asan_addr_is_in_fake_stack(fakes, *word, &frame, &end))
            visit(context, frame, (char *)end - (char *)frame);
    }
#endif
}

void rf_vb_fiber_visit(const struct rf_vb_fiber *fiber, bool is_running,
                       void (*visit)(void *context, const void *start, size_t size), void *context)
{
    __builtin_unwind_init(); /* puts the running fiber's registers on its stack */
    visit_frames(fiber, is_running, visit, context);
    __asm__ volatile("" ::: "memory"); /* no tail call may take them off again */
}

void rf_vb_fiber_run(struct rf_vb_fiber *fiber)
{
    static void *fake_frames;
    static ucontext_t first;

    if (!fiber->lowest_frame) {
        starting = fiber;
        getcontext(&first);
        first.uc_stack = (stack_t){.ss_sp = bottom_of(fiber), .ss_size = STACK_BYTES};
        first.uc_link = NULL;
        RF_VB_UNCHECKED(makecontext)(&first, rf_vb_fiber_begin, 0);
    }
    START_SWITCH(&fake_frames, bottom_of(fiber), STACK_BYTES);
    swap(home, fiber->place, fiber->lowest_frame ? NULL : &first);
    FINISH_SWITCH(fake_frames, NULL, NULL);
}

void rf_vb_fiber_yield(struct rf_vb_fiber *fiber)
{
    fiber->lowest_frame = __builtin_frame_address(0);
    START_SWITCH(&fiber->fake_frames, home_bottom, home_size);
    swap(fiber->place, home, NULL);
    FINISH_SWITCH(fiber->fake_frames, &home_bottom, &home_size);
}

static void begin_again(void)
{
    ASAN_UNPOISON_MEMORY_REGION(bottom_of(starting), STACK_BYTES);
    starting->entry(starting->argument);
}

void rf_vb_fiber_start_over(struct rf_vb_fiber *fiber, void (*entry)(void *argument))
{
    static ucontext_t again;

    starting = fiber;
    fiber->entry = entry;
    getcontext(&again);
    again.uc_stack = (stack_t){.ss_sp = bottom_of(fiber), .ss_size = STACK_BYTES};
    again.uc_link = NULL;
    RF_VB_UNCHECKED(makecontext)(&again, begin_again, 0);
    setcontext(&again);
    __builtin_unreachable();
}
