/* The reports of findings. */
#include "exec/preload/preload.h"
#include "shim/frames.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TEXT_BYTES = 128,
    STACK_BYTES = 8192,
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

static void print_frames(void *const *stack, int count)
{
    char text[STACK_BYTES];

    roce_shim_print_frames(stack, count, text, sizeof(text));
    dprintf(STDERR_FILENO, "%s", text);
}

static void print_stack(const struct roce_loss *loss)
{
    int first = 0;

    for (int i = 0; i < loss->depth; i++)
        if (is_our_frame(loss->stack[i]))
            first = i + 1;
    print_frames(loss->stack + first, loss->depth - first);
}

void roce_report_misuse(const char *name, const char *text, bool in_call)
{
    void *stack[2 * ROCE_STACK_DEPTH];
    int depth = in_call ? backtrace(stack, 2 * ROCE_STACK_DEPTH) : 0;
    int first = depth;

    for (int i = 0; i < depth; i++)
        if (roce_is_in_rdma_core(stack[i]))
            first = i;
    roce_fail_run(name);
    dprintf(STDERR_FILENO, "ASSERTION FAILED: %s\nin process %d, %s\n", name, getpid(), text);
    print_frames(stack + first, depth - first);
    dprintf(STDERR_FILENO, "\n");
}

void roce_report(const struct roce_memory_access *access, bool writing, uint64_t region_start,
                 uint64_t region_end, const struct roce_loss *loss)
{
    const char *fate = !loss ? "poisoned" : loss->unmapped ? "unmapped" : "freed";
    char request[TEXT_BYTES] = "the peer's request";
    char name[TEXT_BYTES];

    if (!access->remote)
        snprintf(request, sizeof(request), "request wr_id=0x%" PRIx64 " (%" PRIu64 ")",
                 access->wr_id, access->wr_id);
    snprintf(name, sizeof(name), "registered-memory-%s", fate);
    roce_fail_run(name);
    dprintf(STDERR_FILENO,
            "ASSERTION FAILED: %s\n"
            "%s on QP 0x%x of process %d %s %u bytes at 0x%" PRIx64
            ", in the region %s=0x%x addr=0x%" PRIx64 " length=%" PRIu64 ", which was %s%s\n",
            name, request, access->qp_num, getpid(), writing ? "writes" : "reads", access->length,
            access->address, access->remote ? "rkey" : "lkey", access->key, region_start,
            region_end - region_start, fate, loss ? " here:" : " by AddressSanitizer:");
    if (loss)
        print_stack(loss);
    else /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __asan_describe_address((void *)(uintptr_t)(access->address + access->length - 1));
    dprintf(STDERR_FILENO, "\n");
}
