/* The heap of the engines, the link and application memory. */
#include "sim/run.h"

#include <stdlib.h>

/* For a build whose engine is not under test: the C library's heap, past any sanitizer's. */
#ifdef RF_PLAIN_HEAP
void *__libc_malloc(size_t size);
void __libc_free(void *memory);
#define ALLOCATE __libc_malloc
#define RELEASE __libc_free
#else
#define ALLOCATE malloc
#define RELEASE free
#endif

enum {
    FIRST_CAPACITY = 256
};

static void remember(struct rf_run *run, void *memory)
{
    if (run->allocation_count == run->allocation_capacity) {
        size_t capacity = run->allocation_capacity ? 2 * run->allocation_capacity : FIRST_CAPACITY;
        void **grown = (void **)realloc((void *)run->allocations, capacity * sizeof(*grown));

        if (!grown)
            rf_fatal("out of memory");
        run->allocations = grown;
        run->allocation_capacity = capacity;
    }
    run->allocations[run->allocation_count++] = memory;
}

static void forget(struct rf_run *run, const void *memory)
{
    for (size_t i = run->allocation_count; i-- > 0;) {
        if (run->allocations[i] == memory) {
            run->allocations[i] = run->allocations[--run->allocation_count];
            return;
        }
    }
}

void *rf_heap_allocate(struct rf_run *run, size_t size)
{
    void *memory = ALLOCATE(size);

    if (!memory)
        rf_fatal("out of memory");
    if (run->options.recoverable)
        remember(run, memory);
    return memory;
}

void rf_heap_free(struct rf_run *run, void *memory)
{
    if (run->options.recoverable)
        forget(run, memory);
    RELEASE(memory);
}

void rf_heap_free_all(struct rf_run *run)
{
    while (run->allocation_count)
        RELEASE(run->allocations[--run->allocation_count]);
}
