/* An intrusive hash table from 32-bit numbers to objects. */
#ifndef ROCE_BASE_TABLE_H
#define ROCE_BASE_TABLE_H

#include "base/core.h"

enum {
    ROCE_TABLE_FIRST_BUCKETS = 8
};

struct roce_entry {
    struct roce_entry *next;
    uint32_t number;
};

/* All zeroes is an empty table. */
struct roce_table {
    struct roce_entry **grown; /* NULL while first_buckets serve */
    uint32_t grown_buckets;
    uint32_t count;
    struct roce_entry *first_buckets[ROCE_TABLE_FIRST_BUCKETS];
};

/* Cannot fail: without memory to grow, the chains get longer. Entries may share a number. */
void roce_table_insert(struct roce_engine *engine, struct roce_table *table,
                       struct roce_entry *entry, uint32_t number);

/* The entry must be in the table. An empty table holds no memory. */
void roce_table_remove(struct roce_engine *engine, struct roce_table *table,
                       struct roce_entry *entry);

struct roce_entry *roce_table_find(const struct roce_table *table, uint32_t number);

/* The next entry with the same number, after roce_table_find's; or NULL. */
struct roce_entry *roce_table_next(const struct roce_entry *entry);

/* The in_use of roce_number_claim, for a scope that is a table. */
bool roce_table_has(const void *table, uint32_t number);

#endif
