/* The linker sends the workload's comparisons here, on their way to the fuzzing engine or the C
 * library. Those are reached by a jump, and so see the workload as their caller. */
#include "verbs/peer/hints.h"
#include "verbs/side.h"

static struct rf_vb_comparisons made;

struct rf_vb_comparisons *rf_vb_backend_comparisons(void)
{
    return &made;
}

#define IS_WANTED (__builtin_expect(made.is_open, false) && rf_vb_caller)
#define HERE &made, rf_vb_caller->side->node, (uintptr_t)__builtin_return_address(0)

/* In these, `parameters` and `arguments` are lists in brackets. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP(type, name, parameters, arguments, note)                                              \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        if (IS_WANTED)                                                                             \
            note;                                                                                  \
        __attribute__((musttail)) return __real_##name arguments;                                  \
    }

#define NUMBERS(bytes, type)                                                                       \
    WRAP(void, __sanitizer_cov_trace_cmp##bytes, (type a, type b), (a, b),                         \
         rf_vb_log_numbers(HERE, RF_VB_NUMBERS, a, b, bytes))                                      \
    WRAP(void, __sanitizer_cov_trace_const_cmp##bytes, (type a, type b), (a, b),                   \
         rf_vb_log_numbers(HERE, RF_VB_CONSTANT, a, b, bytes))
/* NOLINTEND(bugprone-macro-parentheses) */

#define BYTES(name, kind)                                                                          \
    WRAP(int, name, (const void *a, const void *b, size_t most), (a, b, most),                     \
         rf_vb_log_bytes(HERE, kind, a, b, most))

#define STRINGS(name)                                                                              \
    WRAP(int, name, (const char *a, const char *b), (a, b),                                        \
         rf_vb_log_bytes(HERE, RF_VB_STRINGS, a, b, SIZE_MAX))

NUMBERS(1, uint8_t)
NUMBERS(2, uint16_t)
NUMBERS(4, uint32_t)
NUMBERS(8, uint64_t)
WRAP(void, __sanitizer_cov_trace_switch, (uint64_t value, const uint64_t *cases), (value, cases),
     rf_vb_log_switch(HERE, value, cases))

BYTES(memcmp, RF_VB_MEMORY)
BYTES(bcmp, RF_VB_MEMORY)
BYTES(strncmp, RF_VB_STRINGS)
BYTES(strncasecmp, RF_VB_STRINGS)
STRINGS(strcmp)
STRINGS(strcasecmp)
