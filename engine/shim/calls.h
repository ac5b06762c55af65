/* The calls of libibverbs and librdmacm that can be made to fail. */
#ifndef ROCE_SHIM_CALLS_H
#define ROCE_SHIM_CALLS_H

enum {
    /* The fuzzer fails only the first so many. The others mostly give something back, and no code
     * can do anything about their failure. */
    ROCE_SHIM_FUZZED_CALLS = 30,
};

/* It ends with NULL. */
extern const char *const roce_shim_failable_calls[];

#endif
