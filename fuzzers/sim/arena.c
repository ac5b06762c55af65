#include "sim/arena.h"

#include "sim/sim.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
    BLOCK_BYTES = 1024 * 1024,
    ALIGNMENT = alignof(max_align_t),
    GAP_BYTES = 32,
};

struct rf_arena_block {
    struct rf_arena_block *next;
    size_t size;
    size_t used;
    alignas(max_align_t) unsigned char bytes[];
};

/* No more than one is kept, so that each run's mallocs and frees balance. */
static _Thread_local struct rf_arena_block *spare_block;

static struct rf_arena_block *take_block(size_t size)
{
    struct rf_arena_block *block = spare_block;

    if (block && size <= BLOCK_BYTES) {
        spare_block = NULL;
        return block;
    }
    size = size > BLOCK_BYTES ? size : BLOCK_BYTES;
    block = malloc(sizeof(*block) + size);
    if (!block)
        rf_fatal("out of memory");
    block->size = size;
    ASAN_POISON_MEMORY_REGION(block->bytes, size);
    return block;
}

static void give_back(struct rf_arena_block *block)
{
    if (spare_block || block->size > BLOCK_BYTES) {
        free(block);
        return;
    }
    ASAN_POISON_MEMORY_REGION(block->bytes, block->used);
    spare_block = block;
}

void *rf_arena_allocate(struct rf_arena *arena, size_t size)
{
    struct rf_arena_block *block = arena->block;

    if (size > SIZE_MAX / 2)
        rf_fatal("out of memory");

    size_t room = (size + GAP_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

    if (!block || room > block->size - block->used) {
        block = take_block(room);
        block->used = 0;
        block->next = arena->block;
        arena->block = block;
    }

    void *memory = block->bytes + block->used;

    block->used += room;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memset(memory, 0, size);
}

void rf_arena_clear(struct rf_arena *arena)
{
    struct rf_arena_block *block = arena->block;

    arena->block = NULL;
    while (block) {
        struct rf_arena_block *next = block->next;

        give_back(block);
        block = next;
    }
}

void rf_arena_warm_up(void)
{
    struct rf_arena arena = {0};

    rf_arena_allocate(&arena, 0);
    rf_arena_clear(&arena);
}
