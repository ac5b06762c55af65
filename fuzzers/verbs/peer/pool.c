/* The hints that wait for their turn, each with the input in whose run it was found. There are far
 * more than can be tried, so the best stay, and a comparison loses worth with each of its turns. */
#include "verbs/peer/hints.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLOTS = 1024,
    PLACES = 1 << 14,
    TRIED_BITS = 1 << 18,
    MAX_TRIED = 4096,
};

static struct hint {
    uint64_t key; /* 0 in a free slot */
    uint32_t place;
    int worth;
    struct rf_vb_proposal proposal;
} hints[SLOTS];
static struct rf_vb_input *inputs; /* one for each hint */

static uint16_t turns[PLACES];
static uint8_t tried[TRIED_BITS / 8];
static unsigned tried_count;

void rf_vb_create_pool(void)
{
    inputs = calloc(SLOTS, sizeof(*inputs));
    if (!inputs)
        rf_fatal("out of memory");
}

uint64_t rf_vb_digest_of(const struct rf_vb_lie *lie, const uint8_t *data)
{
    uint64_t key = (uint64_t)lie->value << 32 | lie->number << 8 | lie->node << 4 | lie->kind;

    for (size_t i = 0; i < lie->length; i++)
        key = splitmix64(&key) + data[i];
    return splitmix64(&key);
}

static int log2_of(unsigned number)
{
    return __builtin_clz(1) - __builtin_clz(number);
}

static uint16_t *turns_of(uint32_t place)
{
    return &turns[place % (PLACES - 1)];
}

/* It loses two for each doubling of its comparison's turns. */
static int worth_now(uint32_t place, int worth)
{
    unsigned count = *turns_of(place);

    return worth - 2 * log2_of(1 + count / 2);
}

void rf_vb_offer_hint(const struct rf_vb_proposal *proposal, const struct rf_vb_input *input,
                      uint32_t place, int worth)
{
    uint64_t mixed = rf_vb_digest_of(&proposal->lie, proposal->data) + proposal->context + place;
    uint64_t key = splitmix64(&mixed) | UINT64_C(1) << 63;
    size_t slot = (key >> 32) % SLOTS;
    struct hint *hint = &hints[slot];

    if (tried[key % TRIED_BITS / 8] >> key % 8 & 1)
        return;
    /* Of two inputs, the shorter has less that can get in the way. */
    if (hint->key == key) {
        hint->worth = hint->worth > worth ? hint->worth : worth;
        if (input->size >= inputs[slot].size)
            return;
    } else if (hint->key && worth_now(hint->place, hint->worth) > worth_now(place, worth)) {
        return;
    } else {
        *hint = (struct hint){key, place, worth, *proposal};
    }
    inputs[slot].size = input->size;
    memcpy(inputs[slot].bytes, input->bytes, input->size);
}

const struct rf_vb_input *rf_vb_take_hint(int least_worth, struct rf_vb_proposal *proposal)
{
    struct hint *best = NULL;

    for (struct hint *hint = hints; hint < hints + SLOTS; hint++) {
        if (hint->key && worth_now(hint->place, hint->worth) >= least_worth) {
            best = hint;
            least_worth = worth_now(hint->place, hint->worth) + 1;
        }
    }
    if (!best)
        return NULL;
    /* What has failed on top of one input may work on top of another, so each gets a new chance. */
    if (++tried_count % MAX_TRIED == 0)
        memset(tried, 0, sizeof(tried));
    tried[best->key % TRIED_BITS / 8] |= 1U << best->key % 8;
    *turns_of(best->place) += *turns_of(best->place) < UINT16_MAX;
    best->key = 0;
    *proposal = best->proposal;
    return &inputs[best - hints];
}
