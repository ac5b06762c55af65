/* The reports of findings. */
#include "exec/preload/preload.h"
#include "shim/frames.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <internal/splitmix64.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TEXT_BYTES = 128,
    LINE_BYTES = 512,
    STACK_BYTES = 8000,
    REMEMBERED_REPORTS = 256,
};

extern void __asan_describe_address(void *address) __attribute__((weak));

static bool is_our_frame(void *address)
{
    Dl_info frame;
    Dl_info self;

    return dladdr(address, &frame) && dladdr((void *)is_our_frame, &self) &&
           frame.dli_fbase == self.dli_fbase;
}

bool roce_is_in_rdma_core(const void *code)
{
    Dl_info frame;

    return dladdr(code, &frame) &&
           (strstr(frame.dli_fname, "/libibverbs") || strstr(frame.dli_fname, "/librdmacm") ||
            strstr(frame.dli_fname, "/librxe"));
}

/* The stack is recorded before anything is printed, since printing may block or fail. */
static void report(const char *name, const char *text, void *const *stack, int depth)
{
    char frames[STACK_BYTES];

    roce_shim_print_frames(stack, depth, frames, sizeof(frames));
    if (depth)
        roce_fail_run_at(name, frames);
    else
        roce_fail_run(name);
    dprintf(STDERR_FILENO, "ASSERTION FAILED: %s\n%s\n%s", name, text, frames);
}

/* A loop would report the same mistake without end. */
static bool is_new(const char *name, void *const *stack, int depth)
{
    static _Atomic uint64_t seen[REMEMBERED_REPORTS];
    static _Atomic size_t count;
    uint64_t digest = (uintptr_t)name;

    for (int i = 0; i < depth; i++) {
        digest ^= (uintptr_t)stack[i];
        digest = splitmix64(&digest);
    }
    for (size_t i = 0; i < REMEMBERED_REPORTS; i++)
        if (seen[i] == digest)
            return false;
    seen[count++ % REMEMBERED_REPORTS] = digest;
    return true;
}

void roce_report_misuse(const char *name, const char *text, const struct roce_stack *call)
{
    char line[LINE_BYTES];
    void *const *stack = call ? call->frames : NULL;
    int depth = call ? call->depth : 0;

    if (!is_new(name, stack, depth))
        return;
    snprintf(line, sizeof(line), "in process %d, %s", getpid(), text);
    report(name, line, stack, depth);
    dprintf(STDERR_FILENO, "\n");
}

void roce_trace_call(struct roce_stack *call)
{
    void *stack[2 * ROCE_STACK_DEPTH];
    int depth = backtrace(stack, 2 * ROCE_STACK_DEPTH);
    int first = depth;

    for (int i = 0; i < depth; i++)
        if (roce_is_in_rdma_core(stack[i]))
            first = i;
    call->depth = depth - first < ROCE_STACK_DEPTH ? depth - first : ROCE_STACK_DEPTH;
    memcpy(call->frames, stack + first, call->depth * sizeof(*stack));
}

void roce_report(const struct roce_memory_access *access, bool writing, uint64_t region_start,
                 uint64_t region_end, const struct roce_loss *loss)
{
    const char *fate = !loss ? "poisoned" : loss->unmapped ? "unmapped" : "freed";
    char request[TEXT_BYTES] = "the peer's request";
    char name[TEXT_BYTES];
    char line[LINE_BYTES];

    if (!access->remote)
        snprintf(request, sizeof(request), "request wr_id=0x%" PRIx64 " (%" PRIu64 ")",
                 access->wr_id, access->wr_id);
    snprintf(name, sizeof(name), "registered-memory-%s", fate);
    snprintf(line, sizeof(line),
             "%s on QP 0x%x of process %d %s %u bytes at 0x%" PRIx64
             ", in the region %s=0x%x addr=0x%" PRIx64 " length=%" PRIu64 ", which was %s%s",
             request, access->qp_num, getpid(), writing ? "writes" : "reads", access->length,
             access->address, access->remote ? "rkey" : "lkey", access->key, region_start,
             region_end - region_start, fate, loss ? " here:" : " by AddressSanitizer:");
    if (loss) {
        int first = 0;

        for (int i = 0; i < loss->depth; i++)
            if (is_our_frame(loss->stack[i]))
                first = i + 1;
        report(name, line, loss->stack + first, loss->depth - first);
    } else {
        report(name, line, NULL, 0);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __asan_describe_address((void *)(uintptr_t)(access->address + access->length - 1));
    }
    dprintf(STDERR_FILENO, "\n");
}
