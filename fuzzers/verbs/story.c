/* A line is its kind and its text, and then the frames of a stack, each behind a tab. */
#include "verbs/story.h"

#include "verbs/files.h"
#include "verbs/text.h"

#include <libdeflate.h>
#include <string.h>

enum {
    UNITS_APART = 1000,
};

static char line[RF_VB_TEXT_BYTES + RF_VB_STACK_TEXT];

static bool is_traced(const struct rf_vb_side *side)
{
    return rf_sim_traces_calls(side->world->run);
}

/* Within a command, the engine's frames would hide the task's. */
static void take_stack(const struct rf_vb_task *task, struct rf_vb_stack *stack)
{
    if (task->command_site)
        *stack = *task->command_site;
    else
        rf_vb_stack_take(stack);
}

__attribute__((format(printf, 3, 0))) static void compose(const char *kind, const char *call,
                                                          const char *format, va_list values,
                                                          const struct rf_vb_stack *stack)
{
    char text[RF_VB_TEXT_BYTES];
    struct rf_vb_stack own = *stack;

    if (own.depth && rf_vb_in_rdma_core(own.frames[0]))
        memmove(own.frames, own.frames + 1, --own.depth * sizeof(*own.frames));
    vsnprintf(text, sizeof(text), format, values);
    snprintf(line, sizeof(line), "%s%s%s\t%s", kind, call, text, rf_vb_stack_text(&own));
    for (char *end = line; (end = strchr(end, '\n'));)
        *end = '\t';
}

void rf_vb_tell_fault(const struct rf_vb_side *side, const char *format, ...)
{
    const struct rf_vb_task *task = side->world->running;
    struct rf_vb_stack stack = {0};
    va_list values;

    if (!is_traced(side))
        return;
    if (task && task->side == side)
        take_stack(task, &stack);
    va_start(values, format);
    compose("injected ", "", format, values, &stack);
    va_end(values);
    rf_sim_trace_line(side->world->run, side->node, line);
}

enum manner {
    PLAINLY,
    UNLESS_IN_RDMA_CORE,
    AS_A_WAIT
};

/* rdma-core has longer names for some calls, such as ibv_reg_mr_iova2. Some calls make others. */
static const char *name_of(const struct rf_vb_task *task, const struct rf_vb_stack *stack,
                           const char *call)
{
    static char both[RF_VB_TEXT_BYTES];
    const char *name = rf_vb_stack_call(stack, call);

    if (rf_vb_after(name, call))
        return call;
    if (!task->command || !rf_vb_same(task->command, call))
        return name;
    snprintf(both, sizeof(both), "%s (%s)", name, call);
    return both;
}

__attribute__((format(printf, 4, 0))) static void tell(struct rf_vb_task *task, enum manner manner,
                                                       const char *call, const char *format,
                                                       va_list values)
{
    struct rf_vb_stack stack;

    if (!is_traced(task->side) || task->extra_rounds)
        return;
    take_stack(task, &stack);
    if (manner == UNLESS_IN_RDMA_CORE && stack.depth && rf_vb_in_rdma_core(stack.frames[0]))
        return;

    int saved_errno = errno;

    compose(manner == AS_A_WAIT ? "app waits in " : "app ", name_of(task, &stack, call), format,
            values, &stack);

    uint32_t digest = libdeflate_crc32(0, line, strlen(line));

    if (manner != AS_A_WAIT || digest != task->last_told)
        rf_sim_trace_line(rf_vb_run(task), task->side->node, line);
    task->last_told = digest;
    task->has_told = true;
    errno = saved_errno;
}

void rf_vb_tell_call(struct rf_vb_task *task, const char *call, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    tell(task, PLAINLY, call, format, values);
    va_end(values);
}

__attribute__((format(printf, 4, 5))) static void
tell_as(struct rf_vb_task *task, enum manner manner, const char *call, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    tell(task, manner, call, format, values);
    va_end(values);
}

void rf_vb_tell_transfer(struct rf_vb_task *task, const char *call, const struct rf_vb_file *file,
                         size_t length)
{
    if (!file->uncounted)
        tell_as(task, UNLESS_IN_RDMA_CORE, call, ": length=%zu on the %s on descriptor %d", length,
                file->noun, file->fd);
}

void rf_vb_tell_wait(struct rf_vb_task *task, const struct rf_vb_wait *wait)
{
    if (wait->cq)
        tell_as(task, AS_A_WAIT, wait->call, " on CQ #%u", wait->cq);
    else
        tell_as(task, AS_A_WAIT, wait->call, "%s", "");
}

void rf_vb_tell_side(const struct rf_vb_side *side)
{
    if (side->world->last_side != side && is_traced(side))
        rf_sim_trace_line(side->world->run, side->node, "runs");
    side->world->last_side = side;
}

const char *rf_vb_span_text(uint64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    static char text[sizeof("1.234e+10 ns")];
    double span = (double)nanoseconds;
    size_t unit = 0;

    for (; span >= UNITS_APART && unit + 1 < sizeof(units) / sizeof(*units); unit++)
        span /= UNITS_APART;
    snprintf(text, sizeof(text), "%.4g %s", span, units[unit]);
    return text;
}
