/*
 * Deliberate faults, for the tests of triage: `faults NAME [ROUTE]` commits one.
 * A ROUTE changes only the stack further out than the fault's two nearest callers.
 */
#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN: every function here is wrong on purpose. */

#define SMALL 8

/* Values that the optimizer can neither foresee nor drop. */
static volatile int beyond = SMALL;
static volatile int zero;
static volatile int largest = INT_MAX;
static volatile int sink;
static char *volatile kept;
static char table[SMALL];
static int shared;

static void *xmalloc(size_t size)
{
    kept = malloc(size);
    return kept;
}

static void heap_read(void)
{
    xmalloc(SMALL);
    sink = kept[beyond];
}

static void heap_write(void)
{
    xmalloc(SMALL);
    kept[beyond] = 1;
}

static void stack_read(void)
{
    char local[SMALL] = "";

    kept = local;
    sink = kept[beyond];
}

static void global_write(void)
{
    kept = table;
    kept[beyond] = 1;
}

static void use_after_free(void)
{
    free(xmalloc(SMALL));
    sink = kept[0];
}

static void double_free(void)
{
    free(xmalloc(SMALL));
    free(kept);
}

static void copy_field(size_t size)
{
    static const char source[4 * SMALL];

    memcpy(xmalloc(SMALL), source, size);
}

static void copy_header(void)
{
    copy_field(beyond + 1);
}

static void copy_payload(void)
{
    copy_field(beyond + 2);
}

static void check_queue(int head, int tail)
{
    assert(head < SMALL);
    assert(tail < SMALL);
}

static void assert_either(int first)
{
    check_queue(first ? beyond : 0, beyond);
}

static void null_write(void)
{
    kept = NULL;
    *kept = 1;
}

static void overflow(void)
{
    sink = largest + beyond;
}

static void shift(void)
{
    sink = 1 << (SMALL * beyond);
}

static void divide(void)
{
    sink = beyond / zero;
}

static void bad_index(void)
{
    sink = table[beyond];
}

static void leak_request(void)
{
    xmalloc(SMALL);
}

static void leak_reply(void)
{
    xmalloc(SMALL + 1);
}

static void descend(int depth);

static void visit(int depth)
{
    descend(depth + 1);
    sink = depth;
}

static void descend(int depth)
{
    if (!zero)
        visit(depth);
    sink = depth;
}

static void uninitialized(void)
{
    xmalloc(SMALL);
    if (kept[0])
        puts("set");
}

static void *count_up(void *unused)
{
    shared += beyond;
    return unused;
}

static void race(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, count_up, NULL);
    for (long spin = 0; spin < 2000000; spin++)
        shared -= beyond;
    pthread_join(thread, NULL);
}

static void spin(void)
{
    while (!zero)
        ;
}

static void hoard(void)
{
    xmalloc((size_t)largest + 1);
}

#define FAULT(function)                                                                            \
    if (strcmp(name, #function) == 0)                                                              \
    function()

static void dispatch(const char *name)
{
    FAULT(heap_read);
    FAULT(heap_write);
    FAULT(stack_read);
    FAULT(global_write);
    FAULT(use_after_free);
    FAULT(double_free);
    FAULT(copy_header);
    FAULT(copy_payload);
    FAULT(null_write);
    FAULT(overflow);
    FAULT(shift);
    FAULT(divide);
    FAULT(bad_index);
    FAULT(leak_request);
    FAULT(leak_reply);
    FAULT(uninitialized);
    FAULT(race);
    FAULT(spin);
    FAULT(hoard);
    if (strcmp(name, "recursion") == 0)
        descend(0);
    if (strncmp(name, "assert_", strlen("assert_")) == 0)
        assert_either(strcmp(name, "assert_head") == 0);
}

static void handle(const char *name)
{
    dispatch(name);
    kept = NULL;
}

#ifdef FUZZER
int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    char name[4 * SMALL] = "";

    memcpy(name, data, size < sizeof(name) ? size : sizeof(name) - 1);
    handle(name);
    return 0;
}
#else
static void detour(const char *name)
{
    handle(name);
    sink = 0;
}

int main(int argc, char **argv)
{
    if (argc > 2)
        detour(argv[1]);
    else if (argc > 1)
        handle(argv[1]);
    return 0;
}
#endif

/* NOLINTEND */
