#include "verbs/stack.h"

#include "shim/frames.h"
#include "verbs/excuses.h"
#include "verbs/linked/linked.h"
#include "verbs/text.h"

#include <dlfcn.h>
#include <internal/splitmix64.h>
#include <sanitizer/asan_interface.h>
#include <unwind.h>

enum {
    FREE_STACK_DEPTH = 16,
    MOST_ALLOCATION_FRAMES = 256,
    TEXTS_REMEMBERED = 256,
};

/* From the linker script, in the order of their addresses. */
extern const char rf_vb_text_harness[], rf_vb_text_verbs[], rf_vb_text_cm[], rf_vb_text_sanitizer[],
    rf_vb_text_end[];

static bool is_between(const void *code, const char *start, const char *end)
{
    return (uintptr_t)code >= (uintptr_t)start && (uintptr_t)code < (uintptr_t)end;
}

bool rf_vb_in_rdma_core(const void *code)
{
    return is_between(code, rf_vb_text_verbs, rf_vb_text_sanitizer);
}

bool rf_vb_in_librdmacm(const void *code)
{
    return is_between(code, rf_vb_text_cm, rf_vb_text_sanitizer);
}

bool rf_vb_in_sanitizer(const void *code)
{
    return is_between(code, rf_vb_text_sanitizer, rf_vb_text_end);
}

/* Takes frames from the innermost on, and returns whether it wants more. */
static bool add_frame(struct rf_vb_stack *stack, void *code)
{
    bool in_workload = stack->depth && !rf_vb_in_rdma_core(stack->frames[stack->depth - 1]);

    if (is_between(code, rf_vb_text_harness, rf_vb_text_verbs) || rf_vb_in_sanitizer(code))
        return !in_workload;
    if (rf_vb_in_rdma_core(code))
        stack->depth = 0;
    stack->frames[stack->depth++] = code;
    return stack->depth < RF_VB_STACK_DEPTH;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *stack)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return add_frame(stack, (void *)_Unwind_GetIP(context)) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void rf_vb_stack_take(struct rf_vb_stack *stack)
{
    stack->depth = 0;
    _Unwind_Backtrace(visit_frame, stack);
}

/* Code without frame pointers may leave any address in their place. */
__attribute__((no_sanitize("address", "alignment"))) void
rf_vb_stack_walk(struct rf_vb_stack *stack, const void *frame, const void *top)
{
    struct record {
        const struct record *outer;
        void *return_address;
    };
    const struct record *record = frame;

    stack->depth = 0;
    while (
        add_frame(stack, record->return_address) &&
        is_between(record->outer, (const char *)(record + 1), (const char *)top - sizeof(*record)))
        record = record->outer;
}

bool rf_vb_stack_of_free(void *address, struct rf_vb_stack *stack)
{
    void *frames[FREE_STACK_DEPTH];
    size_t depth = 0;

#if __has_feature(address_sanitizer)
    int thread;

    depth = __asan_get_free_stack(address, frames, FREE_STACK_DEPTH, &thread);
#endif
    (void)address;
    stack->depth = 0;
    /* It gives the calls' addresses, not those that they return to. */
    for (size_t i = 0; i < depth && add_frame(stack, (char *)frames[i] + 1);)
        i++;
    return depth > 0;
}

const char *rf_vb_stack_call(const struct rf_vb_stack *stack, const char *fallback)
{
    Dl_info symbol;

    if (!stack->depth || !rf_vb_in_rdma_core(stack->frames[0]) ||
        !dladdr((char *)stack->frames[0] - 1, &symbol) || !symbol.dli_sname)
        return fallback;
    return rf_vb_is_public_call(symbol.dli_sname) ? symbol.dli_sname : fallback;
}

/* Looking up a frame takes long, and a finding that is passed over may come in every run. */
static const char *frames_text(void *const *frames, size_t count)
{
    static struct {
        uint64_t key;
        char text[RF_VB_STACK_TEXT];
    } recent[TEXTS_REMEMBERED];
    uint64_t key = count + 1;

    for (size_t i = 0; i < count; i++)
        key = splitmix64(&key) + (uintptr_t)frames[i];

    __typeof__(*recent) *entry = &recent[splitmix64(&(uint64_t){key}) % TEXTS_REMEMBERED];

    if (entry->key != key)
        roce_shim_print_frames(frames, count, entry->text, sizeof(entry->text));
    entry->key = key;
    return entry->text;
}

const char *rf_vb_stack_text(const struct rf_vb_stack *stack)
{
    return frames_text(stack->frames, stack->depth);
}

void rf_vb_say_allocation(void *address)
{
    void *frames[MOST_ALLOCATION_FRAMES];
    size_t depth = 0;

#if __has_feature(address_sanitizer)
    int thread;

    depth = __asan_get_alloc_stack(address, frames, MOST_ALLOCATION_FRAMES, &thread);
#endif
    (void)address;
    for (size_t i = 0; i < depth; i++)
        frames[i] = (char *)frames[i] + 1;
    for (size_t i = 0; i < depth; i += RF_VB_STACK_DEPTH)
        rf_vb_say("%s", frames_text(frames + i,
                                    depth - i < RF_VB_STACK_DEPTH ? depth - i : RF_VB_STACK_DEPTH));
}
