#define _GNU_SOURCE
#include "maps.h"

#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct rf_block {
    struct rf_block *next;
    max_align_t data[];
};

struct node {
    const struct rf_map *map;
    const void *key;
    max_align_t entry[];
};

static void *must_have(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        exit(2);
    }
    return memory;
}

void *rf_memory_allocate(struct rf_memory *memory, size_t size)
{
    struct rf_block *block = must_have(calloc(1, sizeof *block + size));
    block->next = memory->blocks;
    memory->blocks = block;
    return block->data;
}

void rf_memory_free(struct rf_memory *memory)
{
    tdestroy(memory->tree, free);
    while (memory->blocks) {
        struct rf_block *block = memory->blocks;
        memory->blocks = block->next;
        free(block);
    }
    memory->tree = NULL;
}

static int compare_nodes(const void *a, const void *b)
{
    const struct node *one = a;
    const struct node *other = b;
    if (one->map != other->map)
        return (uintptr_t)one->map < (uintptr_t)other->map ? -1 : 1;
    return memcmp(one->key, other->key, one->map->key_size);
}

void *rf_map_entry(struct rf_memory *memory, const struct rf_map *map, const void *key)
{
    struct node *const *found = tfind(&(struct node){map, key}, &memory->tree, compare_nodes);
    if (found)
        return (*found)->entry;

    struct node *node = must_have(calloc(1, sizeof *node + map->entry_size));
    node->map = map;
    node->key = memcpy(node->entry, key, map->key_size);
    must_have(tsearch(node, &memory->tree, compare_nodes));
    return node->entry;
}
