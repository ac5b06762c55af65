/* Most mistakes take one fault at the right call, and a run of real processes is too dear to leave
 * that to the mutator's guesses. So some inputs are a single fault, at a call that the run without
 * faults has really made. */
#include "sim/registry.h"
#include "targets/harness.h"
#include "verbs/spawned/spawned.h"

#include <internal/splitmix64.h>
#include <string.h>

enum {
    EARLY_INPUTS = 1024, /* of which every other is one of these */
    LATER_ODDS = 16,
    MAX_AFTER = 1024, /* as the operations take it */
    LONGEST_PAUSE_BITS = 20,
    IDS = 4,
};

static struct rf_vb_calls usual[RF_MAX_NODES];

void rf_sp_learn_calls(const struct rf_vb_side *side)
{
    usual[side->node] = side->calls;
}

static uint64_t below(uint64_t *seed, uint64_t limit)
{
    return limit ? splitmix64(seed) % (limit < MAX_AFTER ? limit : MAX_AFTER) : 0;
}

/* Each function is as likely as the next, however often it is called. Returns 0 if none was. */
static uint64_t pick_call(uint64_t *seed, const struct rf_vb_calls *calls)
{
    uint64_t chosen = 0;

    for (unsigned i = 0, seen = 0; i < ROCE_SHIM_FUZZED_CALLS; i++) {
        if (calls->failable[i] && !below(seed, ++seen))
            chosen = i + 1;
    }
    return chosen;
}

/* The first argument is the side, and the second is how many of its calls pass first. */
static const char *pick_fault(uint64_t *seed, uint64_t *arguments)
{
    static const char *const operations[] = {"fail_call", "fail_call", "fail_call",
                                             "fail_call", "kill",      "cm_error",
                                             "cm_error",  "pause",     "hold"};
    const char *operation = operations[below(seed, sizeof(operations) / sizeof(*operations))];
    const struct rf_vb_calls *calls =
        &usual[arguments[0] = below(seed, rf_sp_target.program_count)];

    arguments[1] = below(seed, calls->fault_points + 1);
    if (!strcmp(operation, "fail_call") && (arguments[2] = pick_call(seed, calls))) {
        arguments[1] = below(seed, calls->failable[arguments[2] - 1]);
    } else if (!strcmp(operation, "cm_error")) {
        arguments[2] = below(seed, RF_VB_CM_REMOVE_DEVICE + 1);
        arguments[3] = below(seed, IDS);
    } else {
        arguments[2] = UINT64_C(1) << below(seed, LONGEST_PAUSE_BITS);
    }
    return operation;
}

size_t rf_vb_backend_suggest(uint8_t *data, size_t room, uint64_t seed)
{
    static unsigned inputs;
    Rocefuzz__PluginStep fault = ROCEFUZZ__PLUGIN_STEP__INIT;
    Rocefuzz__Step step = ROCEFUZZ__STEP__INIT;
    Rocefuzz__Program program = ROCEFUZZ__PROGRAM__INIT;
    uint64_t arguments[4] = {0};

    inputs += inputs < EARLY_INPUTS;
    if (below(&seed, inputs < EARLY_INPUTS ? 2 : LATER_ODDS))
        return 0;
    fault.plugin = "workload";
    fault.operation = (char *)pick_fault(&seed, arguments);
    fault.arguments = arguments;
    fault.n_arguments = sizeof(arguments) / sizeof(*arguments);
    step.action_case = ROCEFUZZ__STEP__ACTION_PLUGIN;
    step.plugin = &fault;
    program.has_version = true;
    program.version = RF_PROGRAM_VERSION;
    program.target = (char *)rf_target_name;
    program.steps = &(Rocefuzz__Step *){&step};
    program.n_steps = 1;

    const struct rf_operation *operation =
        rf_operation_find(rf_plugin_find(fault.plugin), fault.operation);

    while (operation && !operation->arguments[fault.n_arguments - 1].name)
        fault.n_arguments--;
    return operation && rocefuzz__program__get_packed_size(&program) <= room
               ? rocefuzz__program__pack(&program, data)
               : 0;
}
