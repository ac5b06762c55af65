/* The steps that a program has for a verbs workload, and the life of a run. */
#include "shim/calls.h"
#include "sim/arguments.h"
#include "verbs/backend.h"
#include "verbs/checks.h"
#include "verbs/device.h"
#include "verbs/devices/devices.h"
#include "verbs/libc/real.h"
#include "verbs/peer/hints.h"
#include "verbs/story.h"
#include "verbs/text.h"

#include <internal/splitmix64.h>
#include <rocefuzz/verbs.h>
#include <string.h>

#pragma weak rf_verbs_without

enum {
    MAX_CALLS = 1023,
    MAX_MICROSECONDS = 10 * 1000 * 1000,
    MAX_FAILURES = 7,
    MAX_ID = 7,
    AFTER_SCALES = 8, /* powers of two */
};

static void give_input(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_world *world = state;

    (void)run;
    rf_vb_add_input(&world->sides[step->arguments[0]], step->data, step->length);
    rf_vb_sides_start(world, false, 0);
}

static void start_sides(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_world *world = state;

    (void)run;
    if (!world->started && (step->arguments[0] || step->arguments[1]))
        rf_vb_tell_fault(&world->sides[step->arguments[0] ? RF_VB_CLIENT : RF_VB_SERVER],
                         "it starts first, %s ahead",
                         rf_vb_span_text(step->arguments[1] * RF_MICROSECOND));
    rf_vb_sides_start(world, step->arguments[0], step->arguments[1] * RF_MICROSECOND);
}

static void set_order(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_world *world = state;

    (void)run;
    world->switch_percent = step->arguments[0];
    world->order_seed = step->arguments[1];
}

static void hold_completions(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_world *world = state;

    (void)run;
    world->sides[step->arguments[0]].hold_for[step->arguments[1]] =
        (step->arguments[2] + RF_REORDER_DELAY / RF_MICROSECOND) * RF_MICROSECOND;
}

static void add_fault(struct rf_vb_world *world, const struct rf_step *step,
                      struct rf_vb_fault fault)
{
    fault.side = &world->sides[step->arguments[0]];
    fault.after = step->arguments[1];
    rf_vb_add_fault(world, fault);
}

static void pause_side(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    add_fault(
        state, step,
        (struct rf_vb_fault){RF_VB_PAUSE, .which = (step->arguments[2] + 1) * RF_MICROSECOND});
}

static void fail_call(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    add_fault(state, step,
              (struct rf_vb_fault){RF_VB_FAIL, .which = step->arguments[2],
                                   .count = step->arguments[3] + 1});
}

static void cm_error(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    add_fault(state, step,
              (struct rf_vb_fault){RF_VB_CM_ERROR, .which = step->arguments[2],
                                   .count = step->arguments[3]});
}

static void kill_side(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    add_fault(state, step, (struct rf_vb_fault){.kind = RF_VB_KILL});
}

/* clang-format off */
#define SIDE {"side", RF_ARGUMENT_FLAG, 1}
#define AFTER {"after", RF_ARGUMENT_NUMBER, MAX_CALLS}
#define MICROSECONDS {"microseconds", RF_ARGUMENT_NUMBER, MAX_MICROSECONDS}
#define MESSAGE {"message", RF_ARGUMENT_NUMBER, RF_VB_MAX_MESSAGE_NUMBER}
#define PLACE {"offset", RF_ARGUMENT_NUMBER, INT32_MAX}, {"more", RF_ARGUMENT_NUMBER, INT32_MAX}

static const char *call_names[1 + ROCE_SHIM_FUZZED_CALLS + 1] = {"any"};
static const char *const cm_error_names[] = {"disconnect", "reject", "no-address", "fail-event",
                                             "remove-device", NULL};

static const struct {
    unsigned kind; /* of <rocefuzz/verbs.h> */
    struct rf_operation operation;
    const char *const *names[RF_MAX_ARGUMENTS]; /* of each argument's values, ending with NULL */
} all_operations[] = {
    {0, .operation = {"input", give_input, {SIDE}, true}},
    {0, .operation = {"start", start_sides,
                      {{"client_first", RF_ARGUMENT_FLAG, 1}, MICROSECONDS}, false}},
    {0, .operation = {"order", set_order, {{"percent", RF_ARGUMENT_NUMBER, RF_PERCENT},
                                           {"seed", RF_ARGUMENT_NUMBER, UINT16_MAX}}, false}},
    {0, .operation = {"pause", pause_side, {SIDE, AFTER, MICROSECONDS}, false}},
    {0, .operation = {"hold", hold_completions,
                      {SIDE, {"receives", RF_ARGUMENT_FLAG, 1}, MICROSECONDS}, false}},
    {RF_VERBS_FAILED_CALLS,
     {"fail_call", fail_call, {SIDE, AFTER, {"call", RF_ARGUMENT_INDEX, ROCE_SHIM_FUZZED_CALLS},
                               {"more", RF_ARGUMENT_INDEX, MAX_FAILURES}}, false},
     .names = {[2] = call_names}},
    {RF_VERBS_CM_ERRORS,
     {"cm_error", cm_error, {SIDE, AFTER, {"error", RF_ARGUMENT_INDEX, RF_VB_CM_REMOVE_DEVICE},
                             {"id", RF_ARGUMENT_INDEX, MAX_ID}}, false},
     .names = {[2] = cm_error_names}},
    {RF_VERBS_DEATHS, .operation = {"kill", kill_side, {SIDE, AFTER}, false}},
    {RF_VERBS_OTHER_DEVICES,
     {"trait", rf_vb_choose_trait, {{"name", RF_ARGUMENT_INDEX, RF_VB_TRAITS - 1},
                                    {"seed", RF_ARGUMENT_NUMBER, UINT8_MAX}}, false},
     .names = {rf_vb_trait_names}},
    {RF_VERBS_OTHER_DEVICES,
     {"limit", rf_vb_choose_limit, {{"name", RF_ARGUMENT_INDEX, RF_VB_LIMITS - 1},
                                    {"value", RF_ARGUMENT_NUMBER, RF_VB_LARGEST_LIMIT},
                                    {"of", RF_ARGUMENT_INDEX, RF_VB_OF_SERVER}}, false},
     .names = {rf_vb_limit_names, [2] = rf_vb_whose_names}},
    {RF_VERBS_OTHER_DEVICES,
     .operation = {"lag", rf_vb_add_lag,
                   {SIDE, AFTER, {"microseconds", RF_ARGUMENT_NUMBER, RF_VB_LONGEST_LAG}}, false}},
    {0, {"event", rf_vb_add_event, {SIDE, AFTER, {"name", RF_ARGUMENT_INDEX, RF_VB_EVENTS - 1},
                                    {"value", RF_ARGUMENT_NUMBER, MAX_MICROSECONDS}}, false},
     .names = {[2] = rf_vb_event_names}},
    {0, .operation = {"change_bytes", rf_vb_change_bytes, {SIDE, MESSAGE, PLACE}, true}},
    {0, .operation = {"change_length", rf_vb_change_length,
                      {SIDE, MESSAGE, {"length", RF_ARGUMENT_LENGTH, RF_VB_LONGEST_LIE}}, true}},
    {0, .operation = {"change_immediate", rf_vb_change_immediate,
                      {SIDE, MESSAGE, {"value", RF_ARGUMENT_NUMBER, UINT32_MAX}}, false}},
    {0, .operation = {"change_private_data", rf_vb_change_private_data,
                      {SIDE, MESSAGE, PLACE}, true}},
};
/* clang-format on */

#define OPERATION_COUNT (sizeof(all_operations) / sizeof(*all_operations))

static const char *name_value(const struct rf_operation *operation, size_t argument, uint64_t value)
{
    for (size_t i = 0; i < OPERATION_COUNT; i++) {
        if (all_operations[i].operation.run != operation->run)
            continue;
        if (rf_vb_same(operation->arguments[argument].name, "side"))
            return value <= operation->arguments[argument].max ? rf_vb_side_name(value) : NULL;
        if (all_operations[i].names[argument])
            return all_operations[i].names[argument][value];
    }
    return NULL;
}

static void begin_run(struct rf_run *run, void *state)
{
    struct rf_vb_world *world = state;

    world->run = run;
    rf_vb_history_begin(world, rf_vb_next_history());
    rf_vb_limits_init(world);
    rf_vb_guard_signals();
    rf_vb_tasks_init(world);
    rf_vb_guest_init(world);
    rf_vb_sides_create(world);
    rf_vb_backend_begin_run(world);
}

/* When the steps are over, the sides go on in turns of their own. */
static void watch(struct rf_run *run, void *state, const struct rf_event *event)
{
    struct rf_vb_world *world = state;

    (void)run;
    rf_vb_note_event(world, event);
    rf_vb_trace_event(world, event);
    if (event->type != RF_EVENT_PHASE || event->phase != RF_PHASE_HEAL)
        return;
    world->input_over = true;
    world->switch_percent = 0;
    RF_VB_EACH_SIDE (side, world)
        rf_vb_backend_note_input(side);
    rf_vb_sides_start(world, false, 0);
    rf_vb_wake(world);
}

static void check_run(struct rf_run *run, void *state)
{
    (void)run;
    rf_vb_check_blocked(state);
}

static void end_run(struct rf_run *run, void *state)
{
    struct rf_vb_world *world = state;

    rf_vb_history_end(world);
    world->stopping = true;
    rf_timer_stop(run, &world->turn);
    rf_timer_stop(run, &world->stall.timer);
    RF_VB_EACH_SIDE (side, world)
        rf_vb_side_end(side);
    rf_sim_set_guest(run, NULL);
    rf_vb_backend_end_run(world);
    RF_VB_EACH_SIDE (side, world)
        rf_vb_rings_end(side);
}

/* The built-in mutator favours the ends of a range. But one call is as good as another, and a
 * fault must lie within a workload's few calls: fewer still, where only one kind counts. */
static bool aim_fault(struct rf_draft *draft, uint64_t seed)
{
    const struct rf_operation *operation = draft->operation;
    uint64_t *arguments = draft->arguments;
    unsigned scales = AFTER_SCALES;

    if (operation->run != fail_call && operation->run != cm_error && operation->run != kill_side &&
        operation->run != pause_side && operation->run != rf_vb_add_lag &&
        operation->run != rf_vb_add_event)
        return false;
    if (splitmix64(&seed) % 4 == 0)
        return false;
    if (operation->run == fail_call && splitmix64(&seed) % 2) {
        arguments[2] = splitmix64(&seed) % 2 ? 0 : 1 + splitmix64(&seed) % ROCE_SHIM_FUZZED_CALLS;
        arguments[3] = 0;
    }
    if (operation->run == fail_call && arguments[2])
        scales /= 2;
    arguments[1] = splitmix64(&seed) % (2U << splitmix64(&seed) % scales);
    return true;
}

/* A failed allocation would lose events, which a kernel keeps room for; the set-up's QPs and the
 * hand-offs are not the workload's. */
static struct rf_weight weights[] = {
    {"link_fault", 16},   {"link_state", 5},       {"link_rates", 3},
    {"wait", 14},         {"schedule", 4},         {"plugin", 100},
    {"Program.setup", 0}, {"Schedule.preempt", 0}, {"Step.repeat", 1},
};

static void prepare(void)
{
    static struct rf_operation operations[OPERATION_COUNT];
    static struct rf_plugin plugin = {
        .version = RF_PLUGIN_VERSION,
        .name = "workload",
        .state_size = sizeof(struct rf_vb_world),
        .start = begin_run,
        .settled = check_run,
        .stop = end_run,
        .operations = operations,
        .observe = watch,
        .mutate = aim_fault,
    };
    unsigned side_count = rf_vb_backend_prepare();
    unsigned without = &rf_verbs_without ? rf_verbs_without : 0;

    rf_harness_set_nodes(side_count);
    rf_vb_choose_liars(side_count);
    rf_vb_set_side_count(side_count);
    memcpy(call_names + 1, roce_shim_failable_calls, ROCE_SHIM_FUZZED_CALLS * sizeof(*call_names));
    rf_set_value_namer(name_value);
    for (size_t i = 0; i < OPERATION_COUNT; i++) {
        struct rf_operation operation = all_operations[i].operation;

        if (side_count > RF_NODES && rf_vb_same(operation.arguments->name, "side"))
            *operation.arguments = (struct rf_argument){"side", RF_ARGUMENT_INDEX, side_count - 1};
        if (!(all_operations[i].kind & without))
            operations[plugin.operation_count++] = operation;
    }
    for (size_t i = 0; i < sizeof(weights) / sizeof(*weights); i++) {
        if ((without & RF_VERBS_LINK_FAULTS) &&
            strncmp(weights[i].name, "link", strlen("link")) == 0)
            weights[i].weight = 0;
    }
    rf_plugin_register(&plugin);
}

static size_t suggest(uint8_t *data, size_t size, size_t room, uint64_t seed)
{
    size_t suggested = rf_vb_suggest_lie(data, size, room, splitmix64(&seed));

    if (!suggested)
        suggested = rf_vb_suggest_device(data, size, room, splitmix64(&seed));
    return suggested ? suggested : rf_vb_backend_suggest(data, room, seed);
}

const struct rf_target rf_target = {
    ROCEFUZZ__PAIR__PARTNER__NONE,
    {.target = rf_target_name,
     .weights = weights,
     .weight_count = sizeof(weights) / sizeof(*weights),
     .withholds = rf_vb_is_lie},
    prepare,
    rf_vb_backend_run,
    suggest,
};
