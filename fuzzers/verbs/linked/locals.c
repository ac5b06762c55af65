/* The linker script gathers the thread_local variables of the workload between two of ours. Each
 * task has a copy of that range, which starts as a new thread's would. */
#include "verbs/linked/linked.h"

#include <getopt.h>
#include <string.h>

_Alignas(void *) _Thread_local char rf_vb_locals_first
    __attribute__((section(".tdata.rf_vb_first"))) = 1;
_Thread_local char rf_vb_locals_last __attribute__((section(".tdata.rf_vb_last"))) = 1;

/* The C++ ABI's record of the exceptions that a thread is throwing and handling. */
struct exceptions {
    void *caught;
    unsigned uncaught;
};

__attribute__((weak)) struct exceptions *__cxa_get_globals(void);

struct rf_vb_locals {
    struct exceptions exceptions;
    char *optarg;
    int optind;
    _Alignas(void *) char variables[];
};

static size_t range_size(void)
{
    return (uintptr_t)&rf_vb_locals_last - (uintptr_t)&rf_vb_locals_first;
}

/* To the compiler, the range is one byte long. */
static char *range_start(void)
{
    char *volatile start = &rf_vb_locals_first;

    return start;
}

void rf_vb_backend_add_task(struct rf_vb_task *task)
{
    const struct rf_vb_task *parent = task->side->world->running;

    task->locals = rf_scratch(rf_vb_run(task), sizeof(*task->locals) + range_size());
    /* During a turn, the running task holds what the real thread had. */
    memcpy(task->locals->variables, parent ? parent->locals->variables : range_start(),
           range_size());
}

#define EXCHANGE(one, other)                                                                       \
    do {                                                                                           \
        __typeof__(one) kept = (one);                                                              \
        (one) = (other);                                                                           \
        (other) = kept;                                                                            \
    } while (0)

__attribute__((no_sanitize("address", "undefined"))) static void
exchange_bytes(char *restrict one, char *restrict other, size_t size)
{
    for (size_t i = 0; i < size; i++)
        EXCHANGE(one[i], other[i]);
}

void rf_vb_locals_swap(struct rf_vb_task *task)
{
    struct rf_vb_locals *locals = task->locals;
    struct rf_vb_locals *of_side = task->side->main_task->locals;

    exchange_bytes(locals->variables, range_start(), range_size());
    if (__cxa_get_globals)
        EXCHANGE(locals->exceptions, *__cxa_get_globals());
    EXCHANGE(of_side->optarg, optarg);
    EXCHANGE(of_side->optind, optind);
}

const void *rf_vb_locals_of(const struct rf_vb_task *task, size_t *size)
{
    *size = range_size();
    return task->locals->variables;
}

bool rf_vb_is_thread_local(uint64_t address)
{
    return address - (uintptr_t)range_start() < range_size();
}
