/* Code that runs for long without a call.
 *
 * It may be waiting: for a flag that another thread sets, or a byte that a WRITE brings. So after a
 * few ticks of CPU time it is stepped for a while. If it keeps coming back to the same place with
 * the same registers and stack, it will do so until someone else acts, and so it yields. When that
 * is noticed makes no difference to the run. Code that computes is never interrupted. */
#include "verbs/spawned/preload/preload.h"

#include <sys/resource.h>
#include <unwind.h>

enum {
    TRAP_FLAG = 0x100,
    LONGEST_LOOP = 400, /* in instructions */
    LAPS = 2,
    RED_ZONE_BYTES = 128,
    WATCHED_STACK_BYTES = 512,
    /* A step takes as long as thousands of instructions, so the first look is short. */
    USUAL_LOOP = 48,
    SHORT_PERIOD = 2, /* in ticks */
    LONG_PERIOD = 32,
    SAMPLES = 48,
    SAMPLED_FRAMES = 128,
    KIB_IN_A_MIB = 1024,
};

struct state {
    greg_t registers[REG_RIP + 1];
    struct _libc_xmmreg vectors[16];
    char stack[WATCHED_STACK_BYTES];
};

static struct {
    unsigned steps_left;
    unsigned laps;
    struct state first;
} watch;

static void take_state(const ucontext_t *context, struct state *state)
{
    const char *start = RF_PL_AS(char, context->uc_mcontext.gregs[REG_RSP]) - RED_ZONE_BYTES;
    size_t room = (const char *)rf_pl.threads[rf_pl_self.index].stack_top - start;

    memset(state, 0, sizeof(*state));
    memcpy(state->registers, context->uc_mcontext.gregs, sizeof(state->registers));
    memcpy(state->vectors, context->uc_mcontext.fpregs->_xmm, sizeof(state->vectors));
    memcpy(state->stack, start, room < sizeof(state->stack) ? room : sizeof(state->stack));
}

/* The calls that are under way, from the innermost on. */
struct sample {
    size_t count;
    uintptr_t addresses[SAMPLED_FRAMES];
    uintptr_t functions[SAMPLED_FRAMES];
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *argument)
{
    struct sample *sample = argument;

    sample->addresses[sample->count] = _Unwind_GetIP(frame);
    sample->functions[sample->count] = _Unwind_GetRegionStart(frame);
    return ++sample->count < SAMPLED_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* An endless loop is named by the calls that are in all of its samples, and so never return. */
static struct {
    unsigned ticks; /* since its time was up */
    struct sample first;
    size_t shared; /* of its outermost frames */
} loop;

static void sample_loop(void)
{
    struct sample sample = {0};
    size_t same = 0;

    _Unwind_Backtrace(add_frame, &sample);
    if (!loop.ticks) {
        loop.first = sample;
        loop.shared = sample.count;
    }
    while (same < loop.shared && same < sample.count &&
           loop.first.functions[loop.first.count - 1 - same] ==
               sample.functions[sample.count - 1 - same])
        same++;
    loop.shared = same;
}

bool rf_pl_on_step(ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    struct state state;

    if (!(registers[REG_EFL] & TRAP_FLAG))
        return false;
    /* Our own functions, which the program calls as the vDSO's, are no such loop. */
    if (!watch.steps_left || !--watch.steps_left || !rf_pl.quiet_ticks || rf_pl_self.depth) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        watch.steps_left = 0;
        return true;
    }
    /* The ticks of a short loop may all fall on one instruction. */
    if (loop.ticks && rf_pl.quiet_ticks > 2) {
        rf_pl_self.depth++;
        sample_loop();
        rf_pl_self.depth--;
    }
    if (registers[REG_RIP] != watch.first.registers[REG_RIP])
        return true;
    take_state(context, &state);
    if (memcmp(&state, &watch.first, sizeof(state)) != 0)
        return true;
    watch.steps_left = LONGEST_LOOP;
    if (++watch.laps < LAPS)
        return true;
    watch.steps_left = 0;
    RF_PL_ASK(RF_SP_SPIN);
    /* Another thread may have been watched meanwhile. */
    watch = (__typeof__(watch)){LONGEST_LOOP, LAPS - 1, state};
    rf_pl.quiet_ticks = 1;
    return true;
}

static void report_loop(void)
{
    struct sample *first = &loop.first;
    size_t innermost = first->count - loop.shared;
    struct rf_vb_stack stack;

    while (innermost + 1 < first->count && rf_pl_is_systems(first->addresses[innermost]))
        innermost++;
    if (innermost < first->count)
        first->addresses[innermost] = first->functions[innermost] + 1;
    rf_pl_make_stack(&stack, first->addresses + innermost, first->count - innermost);
    rf_pl_send(&(struct rf_sp_request){.kind = RF_SP_ENDLESS_LOOP}, &stack);
}

static void check_limits(void)
{
    static uint64_t quiet_since;
    const struct rf_sp_settings *settings = &rf_pl.shared->settings;
    struct rusage usage;

    RF_PL_KERNEL(SYS_getrusage, RUSAGE_SELF, &usage);

    uint64_t now = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * RF_SECOND +
                   (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * RF_MICROSECOND;

    if (settings->most_memory && usage.ru_maxrss / KIB_IN_A_MIB > settings->most_memory)
        RF_PL_ASK(RF_SP_OUT_OF_MEMORY);
    if (rf_pl.quiet_ticks <= 2) {
        quiet_since = now;
        loop.ticks = 0;
    } else if (now - quiet_since > settings->longest_loop * RF_MILLISECOND) {
        sample_loop();
        if (loop.ticks++ == SAMPLES)
            report_loop();
    }
}

void rf_pl_on_tick(int number, siginfo_t *info, void *argument)
{
    ucontext_t *context = argument;

    (void)number, (void)info;
    if (rf_pl_self.depth || rf_pl.passes_calls || watch.steps_left)
        return;

    unsigned ticks = ++rf_pl.quiet_ticks;

    rf_pl_self.depth++;
    rf_pl_self.context = context;
    check_limits();
    rf_pl_self.context = NULL;
    rf_pl_self.depth--;
    if (ticks % (ticks < LONG_PERIOD ? SHORT_PERIOD : LONG_PERIOD))
        return;
    watch.steps_left = ticks < LONG_PERIOD ? USUAL_LOOP : LONGEST_LOOP;
    watch.laps = 0;
    take_state(context, &watch.first);
    context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}
