/* A run's life, its limits, and its stream of events. */
#include "sim/run.h"

#include <stdlib.h>

RF_CHECK(endless_teardown, "work-never-ends-after-teardown")
RF_CHECK(allocation_left, "allocation-left-after-teardown")

const char rf_cut_by_work[] = "it reached the limit on work";
const char rf_cut_by_bytes[] = "it reached the limit on bytes moved";

static uint64_t or_default(uint64_t value, uint64_t fallback)
{
    return value ? value : fallback;
}

void rf_sim_set_limits(struct rf_run *run, const struct rf_limits *limits)
{
    struct rf_limits *own = &run->options.limits;

    own->work = or_default(limits->work, own->work);
    own->bytes_moved = or_default(limits->bytes_moved, own->bytes_moved);
    own->memory = or_default(limits->memory, own->memory);
    own->time = or_default(limits->time, own->time);
}

static void make_instances(struct rf_run *run)
{
    size_t count = run->options.plugin_count;

    run->instances = rf_scratch(run, count * sizeof(*run->instances));
    run->observers = rf_scratch(run, count * sizeof(*run->observers));
    for (size_t i = 0; i < count; i++) {
        const struct rf_plugin *plugin = run->options.plugins[i];

        run->instances[i] = (struct rf_instance){plugin, rf_scratch(run, plugin->state_size)};
        if (plugin->observe)
            run->observers[run->observer_count++] = run->instances[i];
        run->link.filtered |= plugin->filter != NULL;
    }
}

struct rf_run *rf_sim_create(const struct rf_sim_options *options)
{
    struct rf_arena scratch = {0};
    struct rf_run *run = rf_arena_allocate(&scratch, sizeof(*run));

    run->scratch = scratch;
    run->options = *options;
    run->options.limits = (struct rf_limits){RF_DEFAULT_MAX_WORK, RF_DEFAULT_MAX_BYTES_MOVED,
                                             RF_DEFAULT_MAX_MEMORY, RF_DEFAULT_MAX_TIME};
    rf_sim_set_limits(run, &options->limits);
    run->node_count = or_default(options->node_count, RF_NODES);
    if (run->node_count < RF_NODES || run->node_count > RF_MAX_NODES)
        rf_fatal("the simulator cannot have that many nodes");
    run->nodes = rf_scratch(run, run->node_count * sizeof(*run->nodes));
    make_instances(run);
    for (unsigned node = 0; node < run->node_count; node++)
        rf_node_create(run, node);
    for (unsigned node = 0; node < run->node_count; node++) {
        if (rf_sim_add_device(run, rf_host_of_node(node), 0))
            rf_fatal("a device cannot be added");
    }
    return run;
}

unsigned rf_node_count(const struct rf_run *run)
{
    return run->node_count;
}

void rf_sim_set_driver(struct rf_run *run, const struct rf_driver *driver)
{
    run->driver = *driver;
}

void rf_sim_set_guest(struct rf_run *run, const struct rf_guest *guest)
{
    run->guest = guest;
}

void *rf_scratch(struct rf_run *run, size_t size)
{
    return rf_arena_allocate(&run->scratch, size);
}

void *rf_state_of(struct rf_run *run, const struct rf_plugin *plugin)
{
    for (size_t i = 0; i < run->options.plugin_count; i++) {
        if (run->instances[i].plugin == plugin)
            return run->instances[i].state;
    }
    return NULL;
}

void rf_sim_emit(struct rf_run *run, struct rf_event *event)
{
    event->time = run->now;
    event->depth = run->scheduler.yield_depth;
    if (event->type != RF_EVENT_ENGINE || event->engine->type != ROCE_EVENT_STEP)
        run->scheduler.silent_work = 0;
    if (event->type == RF_EVENT_STEP)
        rf_feedback_step(run, event->step.name);
    if (run->options.trace)
        rf_trace_event(run, event);
    if (run->options.pcap && event->type == RF_EVENT_LINK && event->link.fate != RF_FATE_REFUSE)
        rf_pcap_write(run->options.pcap, run->now, event->link.data, event->link.length);

    const struct rf_instance *observer = run->observers;

    for (const struct rf_instance *end = observer + run->observer_count; observer < end; observer++)
        observer->plugin->observe(run, observer->state, event);
}

void rf_note(struct rf_run *run, unsigned node, const char *name, const uint64_t *values,
             size_t count)
{
    rf_sim_emit(run, &(struct rf_event){RF_EVENT_NOTE, node, .note = {name, values, count}});
}

void rf_cut(struct rf_run *run, const char *reason)
{
    if (!run->cut_reason)
        run->cut_reason = reason;
}

const char *rf_sim_cut_reason(const struct rf_run *run)
{
    return run->cut_reason;
}

bool rf_sim_spend(struct rf_run *run)
{
    if (++run->used.work > run->options.limits.work)
        rf_cut(run, rf_cut_by_work);
    return !run->cut_reason;
}

uint64_t rf_sim_work_done(const struct rf_run *run)
{
    return run->used.work;
}

void rf_count_bytes(struct rf_run *run, size_t bytes)
{
    run->used.bytes_moved += bytes;
    if (run->used.bytes_moved > run->options.limits.bytes_moved)
        rf_cut(run, rf_cut_by_bytes);
}

static void call_hook(struct rf_run *run, void (*hook)(struct rf_run *run, void *state),
                      void *state)
{
    if (!hook)
        return;

    struct rf_thread outer = rf_enter_application(run);

    hook(run, state);
    rf_leave_application(run, outer);
}

static uint64_t within_range(const struct rf_argument *argument, uint64_t value)
{
    uint64_t max = argument->kind == RF_ARGUMENT_FLAG ? 1 : argument->max;

    return max && value > max ? value % (max + 1) : value;
}

void rf_sim_operate(struct rf_run *run, const struct rf_plugin *plugin,
                    const struct rf_operation *operation, const struct rf_step *step)
{
    static const uint8_t no_data[1];
    struct rf_step checked = {.data = no_data};

    for (size_t i = 0; i < RF_MAX_ARGUMENTS && operation->arguments[i].name; i++)
        checked.arguments[i] = within_range(&operation->arguments[i], step->arguments[i]);
    if (operation->takes_data && step->length) {
        checked.data = step->data;
        checked.length = step->length;
    }

    struct rf_thread outer = rf_enter_application(run);

    operation->run(run, rf_state_of(run, plugin), &checked);
    rf_leave_application(run, outer);
}

static void begin_phase(struct rf_run *run, enum rf_phase phase)
{
    rf_sim_emit(run, &(struct rf_event){RF_EVENT_PHASE, .phase = phase});
}

void rf_sim_start(struct rf_run *run)
{
    run->stage = RF_STAGE_PROGRAM;
    run->started = true;
    for (size_t i = 0; i < run->options.plugin_count; i++)
        call_hook(run, run->instances[i].plugin->start, run->instances[i].state);
    begin_phase(run, RF_PHASE_PROGRAM);
}

static void stop_faults(struct rf_run *run)
{
    for (unsigned hook = 0; hook < RF_FAILABLE_HOOKS; hook++)
        rf_sim_fail(run, hook, 0, 0);
    rf_link_heal(run);
    rf_sim_schedule(run, &(struct rf_schedule){0});
    rf_sim_preempt(run, &(struct rf_preemption){0});
}

void rf_sim_heal(struct rf_run *run)
{
    if (run->stage >= RF_STAGE_HEALED)
        return;
    run->stage = RF_STAGE_HEALED;
    stop_faults(run);
    if (!run->cut_reason)
        begin_phase(run, RF_PHASE_HEAL);
}

void rf_sim_settle(struct rf_run *run)
{
    if (run->stage >= RF_STAGE_SETTLED)
        return;
    rf_sim_heal(run);

    uint64_t bound = run->now + RF_SETTLE_TIME;

    rf_run_until(run, bound);
    if (!run->cut_reason && rf_sim_next_deadline(run) != ROCE_NEVER)
        rf_set_clock(run, bound);
    run->stage = RF_STAGE_SETTLED;
    if (run->cut_reason) {
        begin_phase(run, RF_PHASE_CUT);
        return;
    }
    begin_phase(run, RF_PHASE_SETTLED);
    for (size_t i = 0; run->started && i < run->options.plugin_count; i++)
        call_hook(run, run->instances[i].plugin->settled, run->instances[i].state);
}

/* Teardown must be able to finish whatever the program has used up. */
static void renew_limits(struct rf_run *run)
{
    struct rf_limits *limits = &run->options.limits;

    run->cut_reason = NULL;
    run->used.work = 0;
    limits->work = limits->work > RF_MAX_TEARDOWN_WORK ? limits->work : RF_MAX_TEARDOWN_WORK;
    limits->bytes_moved = UINT64_MAX;
    limits->time = UINT64_MAX;
}

void rf_sim_begin_teardown(struct rf_run *run)
{
    if (run->stage == RF_STAGE_TEARDOWN)
        return;
    stop_faults(run);
    if (run->stage != RF_STAGE_SETTLED)
        begin_phase(run, RF_PHASE_CUT);
    run->stage = RF_STAGE_TEARDOWN;
    renew_limits(run);
    begin_phase(run, RF_PHASE_TEARDOWN);
    for (size_t i = run->options.plugin_count; run->started && i-- > 0;)
        call_hook(run, run->instances[i].plugin->stop, run->instances[i].state);
}

static void free_run(struct rf_run *run)
{
    free((void *)run->allocations);
    rf_arena_clear(&run->scratch);
}

void rf_sim_finish(struct rf_run *run)
{
    rf_sim_begin_teardown(run);
    stop_faults(run);
    renew_limits(run);
    run->driver = (struct rf_driver){0};
    run->scheduler.timers = NULL;
    for (unsigned device = 0; device < RF_HOSTS; device++)
        rf_sim_remove_device(run, device);
    rf_run_until(run, run->now + RF_SETTLE_TIME);
    if (run->cut_reason)
        rf_check_endless_teardown(run, "%s", run->cut_reason);
    begin_phase(run, RF_PHASE_END);

    for (unsigned node = 0; node < run->node_count; node++)
        rf_node_destroy(&run->nodes[node]);
    if (run->allocation_count)
        rf_check_allocation_left(run, "count=%zu", run->allocation_count);
    free_run(run);
}

void rf_sim_abandon(struct rf_run *run)
{
    rf_heap_free_all(run);
    free_run(run);
}
