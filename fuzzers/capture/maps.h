/* Memory that lasts as long as the work on one capture, and maps that are kept in it. If there is
 * no more, the process exits with status 2. */
#ifndef ROCEFUZZ_CAPTURE_MAPS_H
#define ROCEFUZZ_CAPTURE_MAPS_H

#include <stddef.h>

/* Start from zeroes. */
struct rf_memory {
    struct rf_block *blocks;
    void *tree; /* the entries of all its maps */
};

/* Each entry starts with its key, which is compared byte for byte and so must have no padding. */
struct rf_map {
    size_t key_size;
    size_t entry_size;
};

/* Zeroed memory. */
void *rf_memory_allocate(struct rf_memory *memory, size_t size);
void rf_memory_free(struct rf_memory *memory);

/* The map's entry for a key. A new one is zeroed after its key. The map's address identifies it. */
void *rf_map_entry(struct rf_memory *memory, const struct rf_map *map, const void *key);

#endif
