/* The one pseudo-random generator of `exec`, the simulator and the mutator. Stored programs depend
 * on its exact sequence. */
#ifndef ROCE_INTERNAL_SPLITMIX64_H
#define ROCE_INTERNAL_SPLITMIX64_H

#include <stdint.h>

/* Advances the state, which may start at any value, and returns the next 64 bits. */
static inline uint64_t splitmix64(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

#endif
