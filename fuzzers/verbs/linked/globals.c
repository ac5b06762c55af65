/* The linker script gathers the writable data of the workload and of rdma-core in one range. Each
 * side has a copy of it, which starts every run as the constructors left it. */
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <stdlib.h>
#include <string.h>

enum {
    PRISTINE = RF_NODES,
};

extern char rf_vb_globals_start[], rf_vb_globals_end[];

static char *copies[PRISTINE + 1];
static unsigned in_place = PRISTINE;

static size_t range_size(void)
{
    return (uintptr_t)rf_vb_globals_end - (uintptr_t)rf_vb_globals_start;
}

/* The range has AddressSanitizer's red zones in it. */
static void copy(void *to, const void *from)
{
    RF_VB_UNCHECKED(memcpy)(to, from, range_size());
}

static void make_copies(void)
{
    for (unsigned i = 0; i <= PRISTINE; i++) {
        copies[i] = malloc(range_size());
        if (!copies[i])
            rf_fatal("there is no memory for a copy of the workload's globals");
    }
    copy(copies[PRISTINE], rf_vb_globals_start);
}

void rf_vb_globals_reset(void)
{
    if (!copies[PRISTINE])
        make_copies();
    rf_vb_globals_use(PRISTINE);
    for (unsigned node = 0; node < RF_NODES; node++)
        copy(copies[node], copies[PRISTINE]);
}

void rf_vb_globals_use(unsigned node)
{
    if (node == in_place)
        return;
    if (in_place != PRISTINE)
        copy(copies[in_place], rf_vb_globals_start);
    copy(rf_vb_globals_start, copies[node]);
    in_place = node;
}

void *rf_vb_locate(unsigned node, void *address)
{
    size_t offset = (uintptr_t)address - (uintptr_t)rf_vb_globals_start;

    return offset < range_size() && node != in_place ? copies[node] + offset : address;
}

const void *rf_vb_globals_of(unsigned node, size_t *size)
{
    *size = range_size();
    return rf_vb_locate(node, rf_vb_globals_start);
}
