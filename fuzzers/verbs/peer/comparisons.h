/* The comparisons that the sides' code has made since the last message. A linked side and a real
 * process write them alike, so nothing here calls anything. It reads further than a comparison may,
 * and so must be built without sanitizers. */
#ifndef RF_VERBS_PEER_COMPARISONS_H
#define RF_VERBS_PEER_COMPARISONS_H

#include <internal/splitmix64.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    RF_VB_MAX_COMPARISONS = 4096,
    RF_VB_COMPARISON_SLOTS = 1 << 16,
    RF_VB_SLOTS_OF_A_PLACE = 8, /* so that a loop cannot crowd the others out */
    RF_VB_OPERAND_BYTES = 32,
    RF_VB_MAX_CASES = 128, /* of a switch */
    RF_VB_SMALLEST_PAGE = 4096,
};

enum rf_vb_operands {
    RF_VB_NUMBERS,
    RF_VB_CONSTANT, /* numbers, of which the first is a constant */
    RF_VB_MEMORY,
    RF_VB_STRINGS,
};

struct rf_vb_comparison {
    uint32_t place; /* in the code */
    uint16_t slot;
    uint8_t node;
    uint8_t kind;
    uint8_t sizes[2];
    uint8_t operands[2][RF_VB_OPERAND_BYTES]; /* a number has its lowest byte first */
};

struct rf_vb_comparisons {
    bool is_open;
    uint32_t count;
    uint64_t salt; /* decides which of those that share a slot is lost in this run */
    bool taken[RF_VB_COMPARISON_SLOTS];
    struct rf_vb_comparison entries[RF_VB_MAX_COMPARISONS];
};

/* Gives the entry to fill in, or NULL if there is one like it. */
static inline struct rf_vb_comparison *rf_vb_claim_comparison(struct rf_vb_comparisons *log,
                                                              unsigned node, uintptr_t place,
                                                              uint64_t digest)
{
    uint64_t key = (place ^ log->salt) + node;
    uint32_t count = log->count;

    digest ^= log->salt;

    uint16_t slot = (uint16_t)(splitmix64(&key) + splitmix64(&digest) % RF_VB_SLOTS_OF_A_PLACE);

    if (log->taken[slot] || count >= RF_VB_MAX_COMPARISONS)
        return NULL;
    log->taken[slot] = true;
    log->count = count + 1;
    log->entries[count].place = (uint32_t)place;
    log->entries[count].slot = slot;
    log->entries[count].node = (uint8_t)node;
    return &log->entries[count];
}

static inline void rf_vb_log_numbers(struct rf_vb_comparisons *log, unsigned node, uintptr_t place,
                                     enum rf_vb_operands kind, uint64_t a, uint64_t b,
                                     unsigned size)
{
    struct rf_vb_comparison *entry = rf_vb_claim_comparison(log, node, place, a * UINT32_MAX + b);

    if (!entry)
        return;
    entry->kind = kind;
    entry->sizes[0] = entry->sizes[1] = (uint8_t)size;
    for (unsigned i = 0; i < sizeof(a); i++) {
        entry->operands[0][i] = (uint8_t)(a >> 8 * i);
        entry->operands[1][i] = (uint8_t)(b >> 8 * i);
    }
}

/* `cases` is the compiler's: their number, the bits of the value, and then each case. */
static inline void rf_vb_log_switch(struct rf_vb_comparisons *log, unsigned node, uintptr_t place,
                                    uint64_t value, const uint64_t *cases)
{
    for (uint64_t i = 0; i < cases[0] && i < RF_VB_MAX_CASES; i++)
        rf_vb_log_numbers(log, node, place + (i << 24), RF_VB_CONSTANT, cases[2 + i], value,
                          (unsigned)(cases[1] + 7) / 8);
}

/* A comparison ends at the first difference, so what follows that need not be mapped. */
static inline uint8_t rf_vb_operand_size(const uint8_t *bytes, size_t most,
                                         enum rf_vb_operands kind, uint64_t *digest)
{
    uint8_t size = 0;

    while (size < most && size < RF_VB_OPERAND_BYTES) {
        *digest = *digest * UINT8_MAX + bytes[size++];
        if ((kind == RF_VB_STRINGS && !bytes[size - 1]) ||
            !((uintptr_t)(bytes + size) % RF_VB_SMALLEST_PAGE))
            break;
    }
    return size;
}

static inline void rf_vb_log_bytes(struct rf_vb_comparisons *log, unsigned node, uintptr_t place,
                                   enum rf_vb_operands kind, const void *a, const void *b,
                                   size_t most)
{
    const uint8_t *operands[] = {a, b};
    uint64_t digest = 0;

    if (!a || !b || !most)
        return;

    const uint8_t sizes[] = {rf_vb_operand_size(a, most, kind, &digest),
                             rf_vb_operand_size(b, most, kind, &digest)};
    struct rf_vb_comparison *entry = rf_vb_claim_comparison(log, node, place, digest);

    for (unsigned which = 0; entry && which < 2; which++) {
        entry->kind = kind;
        entry->sizes[which] = sizes[which];
        /* The compiler must not make a call of memcpy of it. */
        for (unsigned i = 0; i < sizes[which]; i++)
            entry->operands[which][i] = ((const volatile uint8_t *)operands[which])[i];
    }
}

#endif
