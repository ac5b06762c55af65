/* The comparisons of the code that rocefuzz-cc has built, while the target asks for them. */
#include "verbs/spawned/cc/runtime.h"
#include "verbs/spawned/preload/preload.h"

#define LOG &rf_pl.common->comparisons, rf_pl.shared->settings.node

static void note_numbers(uintptr_t place, uint64_t a, uint64_t b, unsigned size, bool is_constant)
{
    rf_vb_log_numbers(LOG, place, is_constant ? RF_VB_CONSTANT : RF_VB_NUMBERS, a, b, size);
}

static void note_switch(uintptr_t place, uint64_t value, const uint64_t *cases)
{
    rf_vb_log_switch(LOG, place, value, cases);
}

static void note_bytes(uintptr_t place, const void *a, const void *b, size_t most, bool are_strings)
{
    rf_vb_log_bytes(LOG, place, are_strings ? RF_VB_STRINGS : RF_VB_MEMORY, a, b, most);
}

RF_PL_EXPORT struct rocefuzz_hints rocefuzz_get_hints(void)
{
    return (struct rocefuzz_hints){&rf_pl.common->comparisons.is_open, note_numbers, note_switch,
                                   note_bytes};
}
