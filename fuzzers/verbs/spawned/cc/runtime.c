/* rocefuzz-cc links a copy of this into each executable and shared library. Outside a target it
 * does nothing. */
#include "verbs/spawned/cc/runtime.h"

#pragma weak rocefuzz_add_module
#pragma weak rocefuzz_get_hints
#pragma clang diagnostic ignored "-Wmissing-prototypes"

__attribute__((weak)) void __llvm_profile_initialize_file(void);
__attribute__((weak)) int __llvm_profile_write_file(void);

/* With this, the profile's own runtime writes no file at exit. */
int __llvm_profile_runtime;

static uint8_t unused_counter;
static uint8_t *counters = &unused_counter;
static const bool never;
static struct rocefuzz_hints hints = {.are_wanted = &never};

static void write_profile(void)
{
    __llvm_profile_initialize_file();
    __llvm_profile_write_file();
}

void __sanitizer_cov_trace_pc_guard_init(uint32_t *first, const uint32_t *end)
{
    if (rocefuzz_add_module && counters == &unused_counter)
        counters = rocefuzz_add_module(first, end - first,
                                       __llvm_profile_write_file ? write_profile : NULL);
    if (rocefuzz_get_hints)
        hints = rocefuzz_get_hints();
}

void __sanitizer_cov_trace_pc_guard(const uint32_t *guard)
{
    counters[*guard]++;
}

#define CALLER ((uintptr_t)__builtin_return_address(0))

#define COMPARE(name, type, is_constant)                                                           \
    void __sanitizer_cov_trace_##name(type a, type b)                                              \
    {                                                                                              \
        if (__builtin_expect(*hints.are_wanted, false))                                            \
            hints.note_numbers(CALLER, a, b, sizeof(a), is_constant);                              \
    }

COMPARE(cmp1, uint8_t, false)
COMPARE(cmp2, uint16_t, false)
COMPARE(cmp4, uint32_t, false)
COMPARE(cmp8, uint64_t, false)
COMPARE(const_cmp1, uint8_t, true)
COMPARE(const_cmp2, uint16_t, true)
COMPARE(const_cmp4, uint32_t, true)
COMPARE(const_cmp8, uint64_t, true)

void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t *cases)
{
    if (*hints.are_wanted)
        hints.note_switch(CALLER, value, cases);
}

/* AddressSanitizer calls the executable's copy of these, for the code of all modules. */

void __sanitizer_weak_hook_memcmp(void *caller, const void *a, const void *b, size_t most)
{
    if (*hints.are_wanted)
        hints.note_bytes((uintptr_t)caller, a, b, most, false);
}

void __sanitizer_weak_hook_strncmp(void *caller, const char *a, const char *b, size_t most)
{
    if (*hints.are_wanted)
        hints.note_bytes((uintptr_t)caller, a, b, most, true);
}

void __sanitizer_weak_hook_strncasecmp(void *caller, const char *a, const char *b, size_t most)
{
    __sanitizer_weak_hook_strncmp(caller, a, b, most);
}

void __sanitizer_weak_hook_strcmp(void *caller, const char *a, const char *b)
{
    __sanitizer_weak_hook_strncmp(caller, a, b, SIZE_MAX);
}

void __sanitizer_weak_hook_strcasecmp(void *caller, const char *a, const char *b)
{
    __sanitizer_weak_hook_strncmp(caller, a, b, SIZE_MAX);
}

/* A build's own tools and probes leak, and must not fail for that. */
__attribute__((visibility("default"))) const char *rocefuzz_lsan_options(void)
{
    return "leak_check_at_exit=0";
}
