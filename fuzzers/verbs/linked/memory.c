/* The device's way to a linked side's memory, which is the target's own. */
#include "verbs/checks.h"
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    /* Code often asks for the largest queues. In a mapping, only the slots in use cost. */
    LEAST_MAPPED_RING = 256 << 10,
};

static void *pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): the ABI has numbers */
}

void rf_vb_read_user(struct rf_vb_side *side, uint64_t address, void *bytes, size_t length)
{
    (void)side;
    memcpy(bytes, pointer(address), length);
}

void *rf_vb_user_output(struct rf_vb_side *side, uint64_t address, size_t length)
{
    (void)side, (void)length;
    return pointer(address);
}

bool rf_vb_can_pin(struct rf_vb_task *task, uint64_t address, uint64_t length)
{
    /* Every task has its own at that address, and the device could not tell whose is meant. */
    if (rf_vb_is_thread_local(address))
        rf_vb_unserved(task, "ibv_reg_mr on a thread_local variable");
    return !rf_vb_unmapped(task->side, address, length);
}

static void *first_poisoned(const struct roce_memory_access *access)
{
#if __has_feature(address_sanitizer)
    return __asan_region_is_poisoned(pointer(access->address), access->length);
#else
    (void)access;
    return NULL;
#endif
}

/* Gives NULL for memory that an unjudged side has lost. */
static void *reach(struct rf_vb_side *side, const struct roce_memory_access *access, bool writing)
{
    const struct rf_vb_stack *unmapped = rf_vb_unmapped(side, access->address, access->length);
    void *poisoned = first_poisoned(access);
    struct rf_vb_stack freed;

    if ((unmapped || poisoned) && rf_vb_is_unjudged(side))
        return NULL;
    if (unmapped || poisoned)
        rf_vb_report_lost_memory(side, access, writing, unmapped,
                                 poisoned && rf_vb_stack_of_free(poisoned, &freed) ? &freed : NULL);
    return rf_vb_locate(side->node, pointer(access->address));
}

void rf_vb_read_registered(struct rf_vb_side *side, const struct roce_memory_access *access,
                           void *bytes)
{
    const void *place = reach(side, access, false);

    if (place)
        memcpy(bytes, place, access->length);
    else
        memset(bytes, 0, access->length);
}

void rf_vb_write_registered(struct rf_vb_side *side, const struct roce_memory_access *access,
                            const void *bytes)
{
    void *place = reach(side, access, true);

    if (place)
        memcpy(place, bytes, access->length);
}

void *rf_vb_ring_allocate(struct rf_vb_side *side, size_t size)
{
    (void)side;
    if (size < LEAST_MAPPED_RING)
        return calloc(1, size);

    void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return ring == MAP_FAILED ? NULL : ring;
}

void rf_vb_ring_free(void *ring, size_t size)
{
    if (size < LEAST_MAPPED_RING)
        free(ring);
    else
        munmap(ring, size);
}
