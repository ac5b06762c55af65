/* The sides' heaps. A process's memory goes with it, so we note what each side allocates.
 *
 * The linker sends the allocations of all statically linked code here: those we may free. What a
 * shared library allocates may be in a cache of its own, and is only hidden from LeakSanitizer. */
#include "verbs/excuses.h"
#include "verbs/fiber.h"
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <malloc.h>
#include <sanitizer/allocator_interface.h>
#include <sanitizer/lsan_interface.h>
#include <stdlib.h>
#include <string.h>

#pragma weak __lsan_ignore_object

enum {
    ALIGNMENT_BITS = 4,
    BUCKETS = 512,
};

struct rf_vb_block {
    struct rf_vb_block *next;
    struct rf_vb_block *next_reached;
    void *memory;
    size_t size;
    void (*release)(void *memory); /* NULL for a shared library's */
    const struct rf_vb_side *side;
    bool reached;
    bool of_rdma_core;
};

struct rf_vb_root {
    struct rf_vb_root *next;
    const void *start;
    size_t size;
};

struct rf_vb_heap {
    struct rf_vb_block *buckets[BUCKETS];
    struct rf_vb_block *spare_blocks;
    size_t block_count;
    struct rf_vb_root *roots;
};

static _Thread_local struct rf_vb_world *watched;

static struct rf_vb_block **find(struct rf_vb_world *world, const void *memory)
{
    uintptr_t key = (uintptr_t)memory >> ALIGNMENT_BITS;
    struct rf_vb_block **link = &world->heap->buckets[key % (BUCKETS - 1)];

    while (*link && (*link)->memory != memory)
        link = &(*link)->next;
    return link;
}

static void forget(const volatile void *memory)
{
    struct rf_vb_world *world = watched;
    struct rf_vb_block **link = world && memory ? find(world, (const void *)memory) : NULL;
    struct rf_vb_block *block = link ? *link : NULL;

    if (!block)
        return;
    *link = block->next;
    block->next = world->heap->spare_blocks;
    world->heap->spare_blocks = block;
    world->heap->block_count--;
}

static void *note(struct rf_vb_task *task, void *memory, size_t size, void (*release)(void *),
                  const void *caller)
{
    if (!task || !memory)
        return memory;

    struct rf_vb_world *world = task->side->world;
    struct rf_vb_block *block = world->heap->spare_blocks;

    if (block)
        world->heap->spare_blocks = block->next;
    else
        block = rf_scratch(world->run, sizeof(*block));
    *block = (struct rf_vb_block){.memory = memory,
                                  .size = size,
                                  .release = release,
                                  .side = task->side,
                                  .of_rdma_core = rf_vb_in_rdma_core(caller)};
    *find(world, memory) = block;
    world->heap->block_count++;
    return memory;
}

/* In these, `parameters` and `arguments` are lists in brackets, and `size` may use `memory`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP(name, parameters, arguments, size, release)                                           \
    __attribute__((weak)) void *__real_##name parameters;                                          \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        if (!rf_vb_caller)                                                                         \
            return __real_##name arguments;                                                        \
                                                                                                   \
        RF_VB_CALL(task);                                                                          \
        void *memory = __real_##name arguments;                                                    \
                                                                                                   \
        return note(task, memory, size, release, __builtin_return_address(0));                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* C++'s operator delete and operator delete[]. */
__attribute__((weak)) void _ZdlPv(void *memory);
__attribute__((weak)) void _ZdaPv(void *memory);

WRAP(malloc, (size_t size), (size), size, free)
WRAP(calloc, (size_t count, size_t size), (count, size), (count * size), free)
WRAP(realloc, (void *old, size_t size), (old, size), size, free)
WRAP(memalign, (size_t alignment, size_t size), (alignment, size), size, free)
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size, free)
WRAP(valloc, (size_t size), (size), size, free)
WRAP(strdup, (const char *text), (text), memory ? strlen(memory) + 1 : 0, free)
WRAP(strndup, (const char *text, size_t length), (text, length), memory ? strlen(memory) + 1 : 0,
     free)
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size), (count * size), free)
WRAP(pvalloc, (size_t size), (size), size, free)
WRAP(__strdup, (const char *text), (text), memory ? strlen(memory) + 1 : 0, free)
WRAP(__strndup, (const char *text, size_t length), (text, length), memory ? strlen(memory) + 1 : 0,
     free)
WRAP(_Znwm, (size_t size), (size), size, _ZdlPv)
WRAP(_Znam, (size_t size), (size), size, _ZdaPv)

int __real_posix_memalign(void **memory, size_t alignment, size_t size);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t size);

int __wrap_posix_memalign(void **memory, size_t alignment, size_t size)
{
    RF_VB_CALL(task);
    int error = __real_posix_memalign(memory, alignment, size);

    if (!error)
        note(task, *memory, size, free, __builtin_return_address(0));
    return error;
}

#if __has_feature(address_sanitizer)

static void on_allocation(const volatile void *memory, size_t size)
{
    RF_VB_CALL(task);

    note(task, (void *)memory, size, NULL, NULL);
}

static void watch_frees(void)
{
    static bool installed;

    if (!installed && !__sanitizer_install_malloc_and_free_hooks(on_allocation, forget))
        rf_fatal("AddressSanitizer takes no more allocation hooks");
    installed = true;
}

#else

void __libc_free(void *memory);
void *__libc_realloc(void *memory, size_t size);

void free(void *memory)
{
    forget(memory);
    __libc_free(memory);
}

void *realloc(void *memory, size_t size)
{
    void *moved = __libc_realloc(memory, size);

    if (moved || !size)
        forget(memory);
    return moved;
}

static void watch_frees(void)
{
}

#endif

void rf_vb_heap_begin(struct rf_vb_world *world)
{
    watch_frees();
    world->heap = rf_scratch(world->run, sizeof(*world->heap));
    watched = world;
}

void rf_vb_heap_keep(struct rf_vb_side *side, const void *start, size_t size)
{
    struct rf_vb_world *world = side->world;
    struct rf_vb_root *root = rf_scratch(world->run, sizeof(*root));

    *root = (struct rf_vb_root){world->heap->roots, start, size};
    world->heap->roots = root;
}

/* A stack has red zones, and the next task will use it. */
__attribute__((no_sanitize("address"))) static void keep_copy(void *side, const void *start,
                                                              size_t size)
{
    const volatile uintptr_t *words = start;
    uintptr_t *copy = rf_scratch(((struct rf_vb_side *)side)->world->run, size);

    for (size_t i = 0; i < size / sizeof(*words); i++)
        copy[i] = words[i];
    rf_vb_heap_keep(side, copy, size);
}

void rf_vb_heap_keep_task(const struct rf_vb_task *task)
{
    struct rf_vb_side *side = task->side;
    size_t size;
    /* By the run's end, those of the running task are back in their place. */
    const void *locals = rf_vb_locals_of(task, &size);

    if (side->skips_leak_check)
        return;
    rf_vb_heap_keep(side, locals, size);
    rf_vb_heap_keep(side, task, sizeof(*task));
    rf_vb_fiber_visit(task->fiber, task == side->world->running, keep_copy, side);
}

struct search {
    struct rf_vb_world *world;
    struct rf_vb_block *to_scan;
    size_t doubtful; /* blocks that are not reached yet */
    /* Those, in the order of their addresses, once pointers into blocks count too. */
    struct rf_vb_block **sorted;
    size_t sorted_count;
};

static void reach(struct search *search, struct rf_vb_block *block)
{
    if (!block || block->reached)
        return;
    block->reached = true;
    block->next_reached = search->to_scan;
    search->to_scan = block;
    search->doubtful--;
}

static int compare_blocks(const void *one, const void *other)
{
    uintptr_t a = (uintptr_t)(*(struct rf_vb_block *const *)one)->memory;
    uintptr_t b = (uintptr_t)(*(struct rf_vb_block *const *)other)->memory;

    return (a > b) - (a < b);
}

static int compare_address(const void *address, const void *entry)
{
    const struct rf_vb_block *block = *(struct rf_vb_block *const *)entry;

    if ((uintptr_t)address < (uintptr_t)block->memory)
        return -1;
    return (uintptr_t)address - (uintptr_t)block->memory >= block->size;
}

static struct rf_vb_block *block_at(const struct search *search, const void *address)
{
    if (!search->sorted)
        return *find(search->world, address);

    struct rf_vb_block **found = bsearch(address, search->sorted, search->sorted_count,
                                         sizeof(struct rf_vb_block *), compare_address);

    return found ? *found : NULL;
}

/* Globals have red zones between them. */
__attribute__((no_sanitize("address", "alignment"))) static void
scan(struct search *search, const void *start, size_t size)
{
    void *const *words = start;

    for (size_t i = 0; search->doubtful && i < size / sizeof(*words); i++) {
        if (words[i])
            reach(search, block_at(search, words[i]));
    }
}

static void follow_blocks(struct search *search)
{
    while (search->doubtful && search->to_scan) {
        const struct rf_vb_block *block = search->to_scan;

        search->to_scan = block->next_reached;
        scan(search, block->memory, block->size);
    }
}

/* Follows the globals, the other roots, and the blocks that are reached already. */
static void follow(struct search *search)
{
    for (unsigned node = 0; node < RF_NODES; node++) {
        const struct rf_vb_task *task = search->world->sides[node].main_task;
        size_t size;
        const void *start = rf_vb_globals_of(node, &size);

        scan(search, start, size);
        if (task) {
            start = rf_vb_locals_of(task, &size);
            scan(search, start, size);
        }
    }
    for (const struct rf_vb_root *root = search->world->heap->roots; root; root = root->next)
        scan(search, root->start, root->size);
    follow_blocks(search);
}

/* A lost block that is passed over takes with it all that it points to. */
static void pass_over_leaks(struct search *search)
{
    for (size_t i = 0; i < search->sorted_count; i++) {
        struct rf_vb_block *block = search->sorted[i];

        if (block->reached)
            continue;
        if (rf_vb_has_excuses())
            rf_vb_say_allocation(block->memory);
        if (rf_vb_passes_over(block->side, RF_VB_LEAK, rf_vb_take_message())) {
            reach(search, block);
            follow_blocks(search);
        }
    }
}

/* Marks the blocks that are no leak: rdma-core's, those of a side that is not checked, and all that
 * these or the globals lead to. Pointers to the starts of blocks are quick to follow, and mostly
 * do. */
static void mark(struct rf_vb_world *world)
{
    struct search search = {world, .doubtful = world->heap->block_count};

    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct rf_vb_block *block = world->heap->buckets[i]; block; block = block->next) {
            if (block->of_rdma_core || block->side->skips_leak_check)
                reach(&search, block);
        }
    }
    follow(&search);
    if (!search.doubtful)
        return;
    search.sorted = rf_scratch(world->run, search.doubtful * sizeof(struct rf_vb_block *));
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct rf_vb_block *block = world->heap->buckets[i]; block; block = block->next) {
            if (block->reached) {
                block->next_reached = search.to_scan;
                search.to_scan = block;
            } else {
                search.sorted[search.sorted_count++] = block;
            }
        }
    }
    qsort(search.sorted, search.sorted_count, sizeof(struct rf_vb_block *), compare_blocks);
    follow(&search);
    pass_over_leaks(&search);
}

void rf_vb_heap_end(struct rf_vb_world *world)
{
    watched = NULL;
    if (!world->heap->block_count)
        return;
    mark(world);
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct rf_vb_block *block = world->heap->buckets[i]; block; block = block->next) {
            if (block->reached && block->release)
                block->release(block->memory);
            else if (block->reached && __lsan_ignore_object)
                __lsan_ignore_object(block->memory);
            block->memory = NULL; /* LeakSanitizer must not find it here */
        }
    }
}
