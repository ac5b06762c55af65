/* Test data. Coverage of these loops would only tell the fuzzer how long the data was. */
#include "ulp/ulp.h"

#include <string.h>

#define NO_COVERAGE __attribute__((no_sanitize("coverage")))
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

NO_COVERAGE static uint64_t mix(uint64_t state, uint64_t word)
{
    state = (state + word + 1) * GOLDEN_RATIO;
    return state ^ state >> 32;
}

NO_COVERAGE void rf_ulp_pattern(uint64_t seed, uint8_t *bytes, size_t length)
{
    size_t at = 0;
    for (; length - at >= sizeof(seed); at += sizeof(seed)) {
        seed = mix(seed, at);
        memcpy(bytes + at, &seed, sizeof(seed));
    }
    seed = mix(seed, at);
    memcpy(bytes + at, &seed, length - at);
}

NO_COVERAGE uint64_t rf_ulp_digest(const uint8_t *bytes, size_t length)
{
    uint64_t digest = length;
    uint64_t word = 0;
    size_t at = 0;
    for (; length - at >= sizeof(word); at += sizeof(word)) {
        memcpy(&word, bytes + at, sizeof(word));
        digest = mix(digest, word);
    }
    memcpy(&word, bytes + at, length - at);
    return mix(digest, word);
}
