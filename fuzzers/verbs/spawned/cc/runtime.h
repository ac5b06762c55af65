/* What the code that rocefuzz-cc has built asks of the preloaded library, if that is there. */
#ifndef RF_SPAWNED_CC_RUNTIME_H
#define RF_SPAWNED_CC_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Gives each guard the index of its counter, and returns the counters. `write_profile` is optional.
 */
__attribute__((visibility("default"))) uint8_t *rocefuzz_add_module(uint32_t *guards, size_t count,
                                                                    void (*write_profile)(void));

/* Where the code's comparisons go, as long as *are_wanted. With `is_constant`, `a` is one. */
struct rocefuzz_hints {
    const volatile bool *are_wanted;
    void (*note_numbers)(uintptr_t place, uint64_t a, uint64_t b, unsigned size, bool is_constant);
    void (*note_switch)(uintptr_t place, uint64_t value, const uint64_t *cases);
    void (*note_bytes)(uintptr_t place, const void *a, const void *b, size_t most,
                       bool are_strings);
};

__attribute__((visibility("default"))) struct rocefuzz_hints rocefuzz_get_hints(void);

#endif
