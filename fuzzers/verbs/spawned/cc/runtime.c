/* rocefuzz-cc links a copy of this into each executable and shared library. Outside a target it
 * does nothing. */
#include "verbs/spawned/cc/runtime.h"

#pragma weak rocefuzz_add_module
#pragma clang diagnostic ignored "-Wmissing-prototypes"

__attribute__((weak)) void __llvm_profile_initialize_file(void);
__attribute__((weak)) int __llvm_profile_write_file(void);

/* With this, the profile's own runtime writes no file at exit. */
int __llvm_profile_runtime;

static uint8_t unused_counter;
static uint8_t *counters = &unused_counter;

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
}

void __sanitizer_cov_trace_pc_guard(const uint32_t *guard)
{
    counters[*guard]++;
}

/* A build's own tools and probes leak, and must not fail for that. */
__attribute__((visibility("default"))) const char *rocefuzz_lsan_options(void)
{
    return "leak_check_at_exit=0";
}
