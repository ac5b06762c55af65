/* Most of these steps reach no new code until they meet the very mistake that they bring out, so
 * the mutator would seldom keep one. Some inputs therefore get a few of them in front, aimed at the
 * calls and packets that the sides really make. */
#include "program/program.h"
#include "sim/registry.h"
#include "targets/harness.h"
#include "verbs/devices/devices.h"

#include <internal/splitmix64.h>
#include <string.h>

enum {
    EARLY_INPUTS = 1024,
    EARLY_ODDS = 4,
    LATER_ODDS = 12,
    MAX_STEPS = 3,
    MAX_ARGUMENTS = 4,
    MAX_AFTER = 1024, /* as the operations take it */
    LIMIT_DOUBLINGS = 3,
    INLINE_UNIT = 32,
    LAG_BITS = 11,
    OUTAGE_BITS = 24,
    EVENT_TRIES = 16,
};

/* Of each side, in the latest run. */
static struct {
    unsigned calls;
    unsigned packets;
} extents[RF_MAX_NODES];
static unsigned side_count;

void rf_vb_learn_extent(const struct rf_vb_side *side)
{
    side_count = side->world->side_count;
    extents[side->node].calls = side->calls.fault_points;
    extents[side->node].packets = side->choices->packets;
}

static uint64_t below(uint64_t *seed, uint64_t limit)
{
    return limit ? splitmix64(seed) % (limit < MAX_AFTER ? limit : MAX_AFTER) : 0;
}

static void aim_limit(uint64_t *arguments, uint64_t *seed)
{
    uint32_t least = rf_vb_least(arguments[0]);
    unsigned scale = below(seed, 2) ? 0 : below(seed, LIMIT_DOUBLINGS);

    arguments[1] = least ? least << scale : INLINE_UNIT * scale;
    arguments[2] = below(seed, 2) ? RF_VB_OF_ALL : below(seed, RF_VB_OF_SERVER + 1);
}

static void aim_event(uint64_t *arguments, uint64_t *seed)
{
    unsigned calls = extents[arguments[0]].calls;

    arguments[1] = below(seed, calls + 1);
    for (unsigned i = 0; i == 0 || (i < EVENT_TRIES && !rf_vb_event_can_come(arguments[2])); i++)
        arguments[2] = below(seed, RF_VB_EVENTS);
    arguments[3] = arguments[2] == RF_VB_PORT_DOWN ? UINT64_C(1) << below(seed, OUTAGE_BITS)
                                                   : below(seed, MAX_STEPS);
}

/* Traits and limits take turns, so that each is soon tried. */
static void draw(const struct rf_operation *operation, uint64_t *arguments, uint64_t *seed)
{
    static unsigned traits, limits;

    if (operation->run == rf_vb_choose_trait) {
        /* Its garbage differs with the seed, and mostly matters only beside another fault. */
        arguments[0] = below(seed, EARLY_ODDS) ? traits++ % RF_VB_TRAITS : RF_VB_UNDEFINED_FIELDS;
        arguments[1] = arguments[0] == RF_VB_UNDEFINED_FIELDS ? below(seed, UINT8_MAX) : 0;
    } else if (operation->run == rf_vb_choose_limit) {
        arguments[0] = limits++ % RF_VB_LIMITS;
        aim_limit(arguments, seed);
    } else if (operation->run == rf_vb_add_lag) {
        arguments[0] = below(seed, side_count);
        arguments[1] = below(seed, extents[arguments[0]].packets);
        arguments[2] = UINT64_C(1) << below(seed, LAG_BITS);
    } else {
        arguments[0] = below(seed, side_count);
        aim_event(arguments, seed);
    }
}

size_t rf_vb_suggest_device(uint8_t *data, size_t size, size_t room, uint64_t seed)
{
    static const char *const names[] = {"trait", "trait", "trait", "limit",
                                        "lag",   "lag",   "event", "event"};
    static unsigned inputs;
    Rocefuzz__Program program = ROCEFUZZ__PROGRAM__INIT;
    Rocefuzz__PluginStep calls[MAX_STEPS];
    Rocefuzz__Step steps[MAX_STEPS];
    Rocefuzz__Step *list[MAX_STEPS];
    uint64_t arguments[MAX_STEPS][MAX_ARGUMENTS] = {0};

    seed = ~seed; /* others draw from it too */
    inputs += inputs < EARLY_INPUTS;
    if (below(&seed, inputs < EARLY_INPUTS ? EARLY_ODDS : LATER_ODDS))
        return 0;
    for (uint64_t left = 1 + below(&seed, MAX_STEPS); left; left--) {
        const char *name = names[below(&seed, sizeof(names) / sizeof(*names))];
        const struct rf_operation *operation = rf_operation_find(rf_plugin_find("workload"), name);
        size_t i = program.n_steps;

        if (!operation)
            continue;
        draw(operation, arguments[i], &seed);
        calls[i] = (Rocefuzz__PluginStep)ROCEFUZZ__PLUGIN_STEP__INIT;
        calls[i].plugin = "workload";
        calls[i].operation = (char *)name;
        calls[i].arguments = arguments[i];
        for (calls[i].n_arguments = MAX_ARGUMENTS;
             calls[i].n_arguments && !arguments[i][calls[i].n_arguments - 1];)
            calls[i].n_arguments--;
        steps[i] = (Rocefuzz__Step)ROCEFUZZ__STEP__INIT;
        steps[i].action_case = ROCEFUZZ__STEP__ACTION_PLUGIN;
        steps[i].plugin = &calls[i];
        list[program.n_steps++] = &steps[i];
    }
    program.steps = list;
    program.has_version = true;
    program.version = RF_PROGRAM_VERSION;
    program.target = (char *)rf_target_name;

    /* Two messages in a row are one, with the steps of both. */
    size_t added = rocefuzz__program__get_packed_size(&program);
    const Rocefuzz__Program *old;
    const char *why;

    if (size && rf_program_decode(data, size, &old, &why))
        size = 0;
    if (!program.n_steps || added + size > room)
        return 0;
    memmove(data + added, data, size);
    return rocefuzz__program__pack(&program, data) + size;
}
