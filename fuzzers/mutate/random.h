/* The mutator's only source of chance: SplitMix64, started afresh from each call's seed. */
#ifndef ROCEFUZZ_MUTATE_RANDOM_H
#define ROCEFUZZ_MUTATE_RANDOM_H

#include <internal/splitmix64.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RF_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Any one element of an array. */
#define RF_ANY(random, array) ((array)[rf_below(random, RF_COUNT(array))])

struct rf_random {
    uint64_t state;
};

static inline uint64_t rf_bits(struct rf_random *random)
{
    return splitmix64(&random->state);
}

/* 0 to bound - 1, or 0 if bound is 0. */
static inline uint64_t rf_below(struct rf_random *random, uint64_t bound)
{
    return bound > 1 ? rf_bits(random) % bound : 0;
}

static inline bool rf_one_in(struct rf_random *random, uint64_t times)
{
    return rf_below(random, times) == 0;
}

/* 0 to max, each half as likely as the one before. */
static inline uint64_t rf_few(struct rf_random *random, uint64_t max)
{
    uint64_t count = (uint64_t)__builtin_ctzll(rf_bits(random) | (1ULL << 63));
    return count < max ? count : max;
}

/* A number of at most `width` bits (1 to 64), with every order of magnitude as likely. */
static inline uint64_t rf_any_magnitude(struct rf_random *random, unsigned width)
{
    unsigned kept = 1 + (unsigned)rf_below(random, width);
    return rf_bits(random) >> (64 - kept);
}

/* Chooses from a stream of weighted candidates: true if this one replaces the choice so far.
 * *total starts at 0, and sums the weights. */
static inline bool rf_prefer(struct rf_random *random, uint64_t *total, uint64_t weight)
{
    *total += weight;
    return weight > 0 && rf_below(random, *total) < weight;
}

#endif
