#include "base/table.h"

ROCE_CHECK(table_entry_missing, "table-entry-missing")

enum {
    GROWTH = 4
};

static uint32_t bucket_count(const struct roce_table *table)
{
    return table->grown ? table->grown_buckets : ROCE_TABLE_FIRST_BUCKETS;
}

/* Fibonacci hashing, because a host may hand out numbers that differ only in their high bits. */
static uint32_t bucket_of(uint32_t number, uint32_t buckets)
{
    return (uint32_t)((uint64_t)(number * 0x9e3779b1U) * buckets >> 32);
}

static struct roce_entry **buckets_of(struct roce_table *table)
{
    return table->grown ? table->grown : table->first_buckets;
}

static void push(struct roce_entry **buckets, uint32_t count, struct roce_entry *entry)
{
    struct roce_entry **bucket = &buckets[bucket_of(entry->number, count)];

    entry->next = *bucket;
    *bucket = entry;
}

static void grow(struct roce_engine *engine, struct roce_table *table)
{
    uint32_t old_count = bucket_count(table);
    struct roce_entry **old = buckets_of(table);
    struct roce_entry **grown = roce_alloc_zeroed(engine, sizeof(void *) * old_count * GROWTH);

    if (!grown)
        return;
    for (uint32_t i = 0; i < old_count; i++) {
        while (old[i]) {
            struct roce_entry *entry = old[i];

            old[i] = entry->next;
            push(grown, old_count * GROWTH, entry);
        }
    }
    roce_free(engine, table->grown);
    table->grown = grown;
    table->grown_buckets = old_count * GROWTH;
}

void roce_table_insert(struct roce_engine *engine, struct roce_table *table,
                       struct roce_entry *entry, uint32_t number)
{
    if (table->count++ >= bucket_count(table))
        grow(engine, table);
    entry->number = number;
    push(buckets_of(table), bucket_count(table), entry);
}

void roce_table_remove(struct roce_engine *engine, struct roce_table *table,
                       struct roce_entry *entry)
{
    struct roce_entry **link = &buckets_of(table)[bucket_of(entry->number, bucket_count(table))];

    for (; *link != entry; link = &(*link)->next)
        if (!*link)
            roce_check_table_entry_missing(engine, entry->number);
    *link = entry->next;
    if (--table->count == 0) {
        roce_free(engine, table->grown);
        table->grown = NULL;
    }
}

static struct roce_entry *first_with(struct roce_entry *entry, uint32_t number)
{
    while (entry && entry->number != number)
        entry = entry->next;
    return entry;
}

struct roce_entry *roce_table_find(const struct roce_table *table, uint32_t number)
{
    struct roce_entry *const *buckets = table->grown ? table->grown : table->first_buckets;

    return first_with(buckets[bucket_of(number, bucket_count(table))], number);
}

struct roce_entry *roce_table_next(const struct roce_entry *entry)
{
    return first_with(entry->next, entry->number);
}

bool roce_table_has(const void *table, uint32_t number)
{
    return roce_table_find(table, number) != NULL;
}
