/* What the code that rocefuzz-cc has built asks of the preloaded library, if that is there. */
#ifndef RF_SPAWNED_CC_RUNTIME_H
#define RF_SPAWNED_CC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* Gives each guard the index of its counter, and returns the counters. `write_profile` is optional.
 */
__attribute__((visibility("default"))) uint8_t *rocefuzz_add_module(uint32_t *guards, size_t count,
                                                                    void (*write_profile)(void));

#endif
