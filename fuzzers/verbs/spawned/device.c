/* A process's posts and polls, and the device's way to its memory. */
#include "verbs/device.h"
#include "verbs/checks.h"
#include "verbs/leftovers.h"
#include "verbs/spawned/spawned.h"

#include <string.h>
#include <sys/mman.h>

enum {
    SHADOW_SHIFT = 3, /* a byte of AddressSanitizer's shadow stands for 8 */
    GRANULE = 1 << SHADOW_SHIFT,
    SHADOW_AT_ONCE = 8192,
    RING_ALIGNMENT = 64,
    /* Code often asks for the largest queues. Of such a ring, only the slots in use cost. */
    LEAST_SPARSE_RING = 256 << 10,
};

/* Registered memory that the process has unmapped. It keeps the addresses from being used again. */
struct rf_sp_hole {
    struct rf_sp_hole *next;
    struct rf_sp_region range;
    struct rf_vb_stack stack;
};

bool rf_sp_serve_device(struct rf_sp_thread *thread, const long *args, long *result)
{
    const struct rf_sp_request *request = &thread->request;
    struct rf_vb_task *task = thread->task;
    struct rf_sp_hole *hole;

    switch (request->kind) {
    case RF_SP_SHIM_CALL:
        if (args[0] == ROCE_SHIM_POST_SEND || args[0] == ROCE_SHIM_WR_COMPLETE)
            task->site = request->stack;
        *result = rf_vb_on_call(task, (unsigned long)args[0] % ROCE_SHIM_CALLS);
        return true;
    case RF_SP_SHIM_POLL:
        if (request->poll.count)
            task->site = request->stack;
        rf_vb_on_poll(task, &request->poll);
        return true;
    case RF_SP_SHIM_HAS_NEXT:
        *result = roce_uverbs_can_poll(task->side->uverbs, args[0]);
        return true;
    case RF_SP_SHIM_POST:
        rf_vb_on_post(task, &request->post);
        return true;
    case RF_SP_CHANNEL_IN_USE:
        rf_vb_note_channel_in_use(task, (int)args[0]);
        return true;
    case RF_SP_UNMAPPED:
        hole = rf_scratch(rf_vb_run(task), sizeof(*hole));
        *hole = (struct rf_sp_hole){
            thread->process->holes, {args[0], args[0] + args[1]}, request->stack};
        thread->process->holes = hole;
        return true;
    default:
        return false;
    }
}

void *rf_vb_locate(unsigned node, void *address)
{
    (void)node;
    return address;
}

void rf_vb_read_user(struct rf_vb_side *side, uint64_t address, void *bytes, size_t length)
{
    if (rf_sp_read(side->process, address, bytes, length))
        memset(bytes, 0, length);
}

void *rf_vb_user_output(struct rf_vb_side *side, uint64_t address, size_t length)
{
    struct rf_sp_thread *thread = side->world->running->thread;
    struct rf_sp_output *output = thread->outputs;

    while (output < thread->outputs + thread->output_count && output->address != address)
        output++;
    if (output == thread->outputs + RF_SP_MAX_OUTPUTS || length > sizeof(output->bytes))
        rf_vb_unserved(thread->task, "a command to the device with so long a response");
    if (output == thread->outputs + thread->output_count) {
        thread->output_count++;
        output->address = address;
        output->length = 0;
    }
    output->length = length > output->length ? length : output->length;
    return output->bytes;
}

/* It fails as the kernel would for a range whose ends are not mapped. */
bool rf_vb_can_pin(struct rf_vb_task *task, uint64_t address, uint64_t length)
{
    struct rf_sp_process *process = task->side->process;
    struct rf_sp_shared *shared = process->program->shared;
    pid_t pid = rf_sp_make_real(process);
    char byte;

    if (!rf_sp_copy(pid, address, &byte, 1, false) ||
        !rf_sp_copy(pid, address + length - 1, &byte, 1, false))
        return false;
    if (shared->region_count < RF_SP_MAX_REGIONS)
        shared->regions[shared->region_count] = (struct rf_sp_region){address, address + length};
    shared->region_count++;
    return true;
}

/* The first address of the access that the process's AddressSanitizer would object to, or 0. */
static uint64_t first_poisoned(const struct rf_sp_process *process,
                               const struct roce_memory_access *access)
{
    uint64_t offset = process->program->shared->shadow_offset;
    uint64_t end = access->address + access->length;
    int8_t shadow[SHADOW_AT_ONCE];

    for (uint64_t at = access->address & -(uint64_t)GRANULE; offset && at < end;) {
        size_t count = (end - at + GRANULE - 1) / GRANULE;

        count = rf_sp_copy(process->pid, (at >> SHADOW_SHIFT) + offset, shadow,
                           count < sizeof(shadow) ? count : sizeof(shadow), false);
        if (!count)
            break;
        for (size_t i = 0; i < count; i++, at += GRANULE) {
            uint64_t first = at + (shadow[i] > 0 ? shadow[i] : 0);

            if (shadow[i] && first < end)
                return first > access->address ? first : access->address;
        }
    }
    return 0;
}

static void reach(struct rf_vb_side *side, const struct roce_memory_access *access, void *bytes,
                  bool writing)
{
    static const struct rf_vb_stack unknown;
    struct rf_sp_process *process = side->process;
    pid_t pid = rf_sp_make_real(process);
    uint64_t poisoned = first_poisoned(process, access);
    const struct rf_sp_hole *hole = process->holes;

    if (rf_vb_is_unjudged(side)) {
        if (!writing)
            memset(bytes, 0, access->length);
        if (pid && !poisoned)
            rf_sp_copy(pid, access->address, bytes, access->length, writing);
        return;
    }
    rf_sp_suspect(process);
    if (poisoned) {
        bool freed = rf_sp_run_errand(process, RF_SP_FIND_FREE, poisoned) > 0;

        rf_vb_report_lost_memory(side, access, writing, NULL,
                                 freed ? &process->program->shared->errand_stack : NULL);
    }
    if (!pid || rf_sp_copy(pid, access->address, bytes, access->length, writing) == access->length)
        return;
    while (hole && !(hole->range.start < access->address + access->length &&
                     access->address < hole->range.end))
        hole = hole->next;
    rf_vb_report_lost_memory(side, access, writing, hole ? &hole->stack : &unknown, NULL);
}

void rf_vb_read_registered(struct rf_vb_side *side, const struct roce_memory_access *access,
                           void *bytes)
{
    /* Inline data has no region, and lies in our own memory. */
    if (access->region)
        reach(side, access, bytes, false);
    else
        memcpy(bytes, rf_sp_pointer(access->address), access->length);
}

void rf_vb_write_registered(struct rf_vb_side *side, const struct roce_memory_access *access,
                            const void *bytes)
{
    reach(side, access, (void *)bytes, true);
}

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

void *rf_vb_ring_allocate(struct rf_vb_side *side, size_t size)
{
    struct rf_sp_process *process = side->process;
    uint64_t unit = size < LEAST_SPARSE_RING ? RING_ALIGNMENT : RF_PAGE_SIZE;
    uint64_t start = round_up(process->ring_bytes, unit);

    if (start + round_up(size, unit) > RF_SP_RINGS_BYTES)
        return NULL;
    process->ring_bytes = start + round_up(size, unit);
    return (char *)process->program->shared + RF_SP_RINGS_AT + start;
}

/* The next run finds it zeroed. */
void rf_vb_ring_free(void *ring, size_t size)
{
    if (size < LEAST_SPARSE_RING)
        memset(ring, 0, size);
    else if (madvise(ring, round_up(size, RF_PAGE_SIZE), MADV_REMOVE))
        rf_fatal("the memory of a queue cannot be given back");
}

/* A process's leaks are looked for before it ends. */
void rf_vb_heap_keep(struct rf_vb_side *side, const void *start, size_t size)
{
    (void)side, (void)start, (void)size;
}
