/* The program's own sanitizer, if it has one. */
#include "verbs/spawned/preload/preload.h"

#include <link.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#include <sys/mman.h>

#pragma weak __sanitizer_set_death_callback
#pragma weak __sanitizer_get_current_allocated_bytes
#pragma weak __asan_get_shadow_mapping
#pragma weak __asan_get_free_stack
#pragma weak __asan_get_current_fake_stack
#pragma weak __asan_addr_is_in_fake_stack
#pragma weak __lsan_do_recoverable_leak_check
#pragma weak __lsan_register_root_region

enum {
    FREE_STACK_DEPTH = 16,
    ROOTS_BYTES = 64 << 20,
    /* Round the thread pointer: the C library's record above, and room for dlopen's variables. */
    RECORD_BYTES = 2048,
    SPARE_LOCALS_BYTES = 4096,
};

static const char *main_locals[2];
static size_t report_length;
static char *roots;
static size_t roots_length;

static void on_death(void)
{
    if (rf_pl.passes_calls)
        RF_PL_KERNEL(SYS_exit_group, 1);
    rf_pl_self.blocked_signals = UINT64_MAX;
    RF_PL_ASK(RF_SP_SANITIZER_DIED);
}

static int note_locals(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (module->dlpi_tls_data && (const char *)module->dlpi_tls_data < main_locals[0])
        main_locals[0] = module->dlpi_tls_data;
    return 0;
}

void rf_pl_meet_sanitizer(void)
{
    size_t scale;

    if (__sanitizer_set_death_callback)
        __sanitizer_set_death_callback(on_death);
    if (__asan_get_shadow_mapping)
        __asan_get_shadow_mapping(&scale, &rf_pl.shared->shadow_offset);
    main_locals[0] = __builtin_thread_pointer();
    main_locals[1] = main_locals[0] + RECORD_BYTES;
    dl_iterate_phdr(note_locals, NULL);
    main_locals[0] -= SPARE_LOCALS_BYTES;
}

uint64_t rf_pl_heap_bytes(void)
{
    return __lsan_do_recoverable_leak_check && !rf_pl_self.fault
               ? __sanitizer_get_current_allocated_bytes()
               : 0;
}

long rf_pl_find_free(uintptr_t address)
{
    void *frames[FREE_STACK_DEPTH];
    uintptr_t returns[FREE_STACK_DEPTH];
    int thread;
    size_t depth =
        __asan_get_free_stack(RF_PL_AS(void, address), frames, FREE_STACK_DEPTH, &thread);

    /* It gives the calls' addresses, not those that they return to. */
    for (size_t i = 0; i < depth; i++)
        returns[i] = (uintptr_t)frames[i] + 1;
    rf_pl_make_stack(&rf_pl.shared->errand_stack, returns, depth);
    return (long)depth;
}

__attribute__((noinline)) void rf_pl_note_frames(void)
{
    struct rf_pl_thread *thread = &rf_pl.threads[rf_pl_self.index];

    thread->lowest_frame = __builtin_frame_address(0);
    if (__asan_get_current_fake_stack)
        thread->fake_frames = __asan_get_current_fake_stack();
}

long rf_pl_collect_report(const char *text, size_t length)
{
    char *report = rf_pl.shared->leak_report;

    if (report_length + length < sizeof(rf_pl.shared->leak_report)) {
        memcpy(report + report_length, text, length);
        report[report_length += length] = '\0';
    }
    return (long)length;
}

/* A newer LeakSanitizer dies of an empty one. */
static void show_root(const void *start, size_t size)
{
    if (size)
        __lsan_register_root_region(start, size);
}

/* For each root that it is shown, LeakSanitizer reads all of /proc/self/maps. So these make one. */
static void copy_root(const void *start, const void *end)
{
    size_t size = (const char *)end - (const char *)start;

    if (roots_length + size > ROOTS_BYTES) {
        show_root(start, size);
        return;
    }
    memcpy(roots + roots_length, start, size);
    roots_length += size;
}

/* LeakSanitizer knows threads by ids that are not the kernel's, so it finds none of their memory.
 */
static void show_thread(const struct rf_pl_thread *thread)
{
    void *const *start = thread->lowest_frame;
    void *const *top = thread->stack_top;
    void *frame;
    void *end;

    /* A thread on a stack of the program's own making has its first one still. */
    if (start > top || (uintptr_t)top - (uintptr_t)start > INT_MAX)
        return;
    copy_root(start, top);
    for (void *const *word = start; thread->fake_frames && word < top; word++) {
        if (__asan_addr_is_in_fake_stack(thread->fake_frames, *word, &frame, &end))
            copy_root(frame, end);
    }
}

long rf_pl_find_leaks(size_t ring_bytes)
{
    long memory = RF_PL_KERNEL(SYS_mmap, 0, ROOTS_BYTES, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    rf_pl.shared->leak_report[0] = '\0';
    if (memory < 0)
        return memory;
    roots = RF_PL_AS(char, memory);
    for (const struct rf_pl_thread *thread = rf_pl.threads;
         thread < rf_pl.threads + RF_VB_MAX_TASKS; thread++) {
        if (thread->exists)
            show_thread(thread);
    }
    show_root(roots, roots_length);
    show_root(main_locals[0], main_locals[1] - main_locals[0]);
    /* A wr_id may be the only pointer to a block. */
    show_root((const char *)rf_pl.shared + RF_SP_RINGS_AT, ring_bytes);
    return __lsan_do_recoverable_leak_check();
}
