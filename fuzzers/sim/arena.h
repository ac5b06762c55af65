/* A bump allocator whose first block is kept from run to run, because malloc is slow under ASan. */
#ifndef RF_SIM_ARENA_H
#define RF_SIM_ARENA_H

#include <stddef.h>

/* Start from zeroes. */
struct rf_arena {
    struct rf_arena_block *block;
};

/* Zeroed memory with a poisoned gap after it, which lasts until the arena is cleared. */
void *rf_arena_allocate(struct rf_arena *arena, size_t size);

/* The arena may lie in its own memory. */
void rf_arena_clear(struct rf_arena *arena);

/* Allocates the block that is kept, so that the first run does not seem to leak it. */
void rf_arena_warm_up(void);

#endif
