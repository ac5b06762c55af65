/* A libFuzzer target whose bugs version 1 of the bucket ids merged or split. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* NOLINTBEGIN: every function here is wrong on purpose. */

static volatile int sink;
static int *volatile nowhere;

#ifdef EDITED
#line 200
#endif

__attribute__((noinline)) static void parse(uint8_t kind)
{
    if (kind == 'A')
        sink = nowhere[1];
    if (kind == 'B')
        nowhere[2] = 1;
}

#define HELPER(name, how)                                                                          \
    __attribute__((how)) static inline void name(void)                                             \
    {                                                                                              \
        for (int i = 0; i < 100; i++)                                                              \
            sink += i;                                                                             \
    }

HELPER(pack, noinline)
HELPER(post, noinline)
HELPER(reap, noinline)
HELPER(count, always_inline)

__attribute__((noinline)) static void pump(void)
{
    for (;;) {
        pack();
        post();
        reap();
        count();
    }
}

__attribute__((noinline)) static void retry(void)
{
    for (;;) {
        pack();
        count();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 4 || data[1] + data[2] * 7 != '!' * 8)
        return 0;
    if (data[0] == 'P')
        pump();
    if (data[0] == 'R')
        retry();
    parse(data[0]);
    return 0;
}

/* NOLINTEND */
