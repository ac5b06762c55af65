/* Adds lies to inputs, if the user has asked for a bad peer. The mutator never makes one, since it
 * does not know what the sides send. */
#include "sim/arguments.h"
#include "sim/registry.h"
#include "targets/harness.h"
#include "verbs/backend.h"
#include "verbs/hosts.h"
#include "verbs/peer/hints.h"
#include "verbs/text.h"

#include <limits.h>
#include <rocefuzz/verbs.h>
#include <stdlib.h>
#include <string.h>

#pragma weak rf_verbs_bad_peer

enum {
    LIE_ARGUMENTS = 4,
    /* The worth of a sweep, once a lie has brought an input into the corpus. */
    AFTER_A_GUESS = RF_VB_STRONG_HINT - 2,
    AFTER_A_CONSTANT = RF_VB_STRONG_HINT + 6,
    REMEMBERED_LIES = 1 << 16,
    CLOSELY_WATCHED_GUESSES = 1 << 14,
};

unsigned rf_vb_liars;

static unsigned liars_named(const char *name, unsigned side_count)
{
    unsigned all = (1U << side_count) - 1;
    char text[RF_VB_TEXT_BYTES];

    if (rf_vb_same(name, "any"))
        return all;
    if (rf_vb_same(name, "client"))
        return all & ~(1U << RF_VB_SERVER);
    for (unsigned node = 0; node < side_count; node++) {
        if (rf_vb_same(name, rf_vb_host_name(node)))
            return 1U << node;
    }
    snprintf(text, sizeof(text),
             "the bad peer cannot be '%.64s'; this target takes any, server, client, or client1 to "
             "client%u",
             name, side_count - 1);
    rf_fatal(text);
}

void rf_vb_choose_liars(unsigned side_count)
{
    const char *name = getenv("ROCEFUZZ_BAD_PEER");

    if (name && *name)
        rf_vb_liars = liars_named(name, side_count);
    else if (&rf_verbs_bad_peer)
        rf_vb_liars = (rf_verbs_bad_peer & RF_VERBS_BAD_CLIENT ? 1U << RF_VB_CLIENT : 0) |
                      (rf_verbs_bad_peer & RF_VERBS_BAD_SERVER ? 1U << RF_VB_SERVER : 0);
    if (rf_vb_liars)
        rf_vb_create_pool();
}

bool rf_vb_is_lie(const struct rf_operation *operation)
{
    return operation->run == rf_vb_change_bytes || operation->run == rf_vb_change_length ||
           operation->run == rf_vb_change_immediate || operation->run == rf_vb_change_private_data;
}

/* Programs */

/* It stays valid until the next is decoded. */
static const Rocefuzz__Program *decode(const uint8_t *data, size_t size)
{
    static const Rocefuzz__Program empty = ROCEFUZZ__PROGRAM__INIT;
    const Rocefuzz__Program *program;
    const char *why;

    return rf_program_decode(data, size, &program, &why) ? &empty : program;
}

static const char *operation_of(const Rocefuzz__Step *step)
{
    return step->action_case == ROCEFUZZ__STEP__ACTION_PLUGIN &&
                   rf_vb_same(step->plugin->plugin, "workload")
               ? step->plugin->operation
               : "";
}

static const struct rf_operation *find_operation(enum rf_vb_lie_kind kind)
{
    return rf_operation_find(rf_plugin_find("workload"), rf_vb_lie_names[kind]);
}

/* Its kind is RF_VB_NO_LIE for any other step. */
static struct rf_vb_lie lie_of(const Rocefuzz__Step *step)
{
    enum rf_vb_lie_kind kind = rf_vb_lie_kind(operation_of(step));
    uint64_t arguments[RF_MAX_ARGUMENTS] = {0};

    if (kind == RF_VB_NO_LIE)
        return (struct rf_vb_lie){.kind = kind};
    for (size_t i = 0; i < rf_min(step->plugin->n_arguments, RF_MAX_ARGUMENTS); i++)
        arguments[i] = step->plugin->arguments[i];
    rf_read_arguments(find_operation(kind), step->plugin->with, arguments);
    return (struct rf_vb_lie){
        kind,         arguments[0] % RF_MAX_NODES, arguments[1],          arguments[2],
        arguments[3], step->plugin->data.data,     step->plugin->data.len};
}

/* Of a side that may lie in this campaign. */
static struct rf_vb_lie last_lie(const Rocefuzz__Program *program)
{
    for (size_t i = program->n_steps; i-- > 0;) {
        struct rf_vb_lie lie = lie_of(program->steps[i]);

        if (lie.kind != RF_VB_NO_LIE && (rf_vb_liars >> lie.node & 1))
            return lie;
    }
    return (struct rf_vb_lie){.kind = RF_VB_NO_LIE};
}

/* Only one side lies in a run, and a later lie hides an earlier one in the same place. */
static bool still_counts(const struct rf_vb_lie *old, const struct rf_vb_proposal *proposal)
{
    const struct rf_vb_lie *added = &proposal->lie;

    if (old->kind == RF_VB_NO_LIE || old->node != added->node)
        return false;
    if (old->kind != added->kind || old->number != added->number || proposal->goes_under)
        return true;
    return old->kind != RF_VB_CHANGE_LENGTH && old->kind != RF_VB_CHANGE_IMMEDIATE &&
           (old->value < added->value || old->value + old->length * (old->more + 1) >
                                             added->value + added->length * (added->more + 1));
}

/* What stays of the input. Its records always do, since the messages depend on them. */
enum keeping {
    ONLY_RECORDS,
    ALL_BUT_LIES,
    ALL,
};

/* The lies go first, so that they are there before their messages. Returns the size, or 0. */
static size_t add_lie(const Rocefuzz__Program *base, enum keeping keeping,
                      struct rf_vb_proposal *proposal, uint8_t *data, size_t room)
{
    static Rocefuzz__Step *steps[RF_MAX_STEPS + 1];
    const struct rf_vb_lie *lie = &proposal->lie;
    uint64_t arguments[LIE_ARGUMENTS] = {lie->node, lie->number, lie->value, lie->more};
    Rocefuzz__PluginStep call = ROCEFUZZ__PLUGIN_STEP__INIT;
    Rocefuzz__Step step = ROCEFUZZ__STEP__INIT;
    Rocefuzz__Program program = *base;
    size_t count = 0;

    call.plugin = "workload";
    call.operation = (char *)rf_vb_lie_names[lie->kind];
    call.arguments = arguments;
    call.n_arguments = LIE_ARGUMENTS - !lie->more;
    call.has_data = lie->length > 0;
    call.data = (ProtobufCBinaryData){lie->length, proposal->data};
    step.action_case = ROCEFUZZ__STEP__ACTION_PLUGIN;
    step.plugin = &call;
    if (proposal->goes_under)
        steps[count++] = &step;
    for (size_t i = 0; keeping == ALL && i < base->n_steps && count + 1 < RF_VB_MAX_LIES; i++) {
        struct rf_vb_lie old = lie_of(base->steps[i]);

        if (still_counts(&old, proposal))
            steps[count++] = base->steps[i];
    }
    if (!proposal->goes_under)
        steps[count++] = &step;
    for (size_t i = 0; i < base->n_steps && count < RF_MAX_STEPS; i++) {
        const char *operation = operation_of(base->steps[i]);

        if (keeping == ONLY_RECORDS ? rf_vb_same(operation, "input")
                                    : rf_vb_lie_kind(operation) == RF_VB_NO_LIE)
            steps[count++] = base->steps[i];
    }
    program.has_version = true;
    program.version = RF_PROGRAM_VERSION;
    program.target = (char *)rf_target_name;
    program.steps = steps;
    program.n_steps = count;
    return rocefuzz__program__get_packed_size(&program) <= room
               ? rocefuzz__program__pack(&program, data)
               : 0;
}

/* Ways to the next input */

struct memory {
    bool is_constant;
    bool is_swept;
};

static struct memory *memory_of(uint64_t digest)
{
    static struct memory all[REMEMBERED_LIES];

    return &all[digest % REMEMBERED_LIES];
}

unsigned rf_vb_find_constants(const Rocefuzz__Program *program, struct rf_vb_lie *lies)
{
    unsigned count = 0;

    for (size_t i = 0; i < program->n_steps && count < RF_VB_MAX_LIES; i++) {
        lies[count] = lie_of(program->steps[i]);
        count += lies[count].length > 1 &&
                 memory_of(rf_vb_digest_of(&lies[count], lies[count].data))->is_constant;
    }
    return count;
}

static size_t follow_hint(int least_worth, uint8_t *data, size_t room)
{
    struct rf_vb_proposal proposal;
    const struct rf_vb_input *input = rf_vb_take_hint(least_worth, &proposal);

    if (!input)
        return 0;
    rf_vb_watch_next_run();
    memory_of(rf_vb_digest_of(&proposal.lie, proposal.data))->is_constant |= proposal.is_constant;
    return add_lie(decode(input->bytes, input->size), ALL, &proposal, data, room);
}

/* A lie that has passed one check may have a field behind it that has none. */
static void follow_up(const uint8_t *data, size_t size)
{
    static struct rf_vb_input input;
    struct rf_vb_lie lie = last_lie(decode(data, size));
    struct memory *memory = memory_of(rf_vb_digest_of(&lie, lie.data));

    if (lie.kind == RF_VB_NO_LIE || memory->is_swept || size > sizeof(input.bytes))
        return;
    memory->is_swept = true;
    input.size = size;
    memcpy(input.bytes, data, size);
    rf_vb_favour_message(&lie);
    rf_vb_sweep(&lie, &input, memory->is_constant ? AFTER_A_CONSTANT : AFTER_A_GUESS);
}

/* Most mistakes take one lie and no fault. */
static size_t guess(uint8_t *data, size_t size, size_t room, struct rf_random *random)
{
    const Rocefuzz__Program *program = decode(data, size);
    struct rf_vb_lie earlier = last_lie(program);
    enum keeping keeping = rf_below(random, 2)   ? ONLY_RECORDS
                           : rf_below(random, 2) ? ALL
                                                 : ALL_BUT_LIES;
    bool builds_on_it = earlier.kind != RF_VB_NO_LIE && rf_below(random, 2);
    unsigned liars =
        earlier.kind != RF_VB_NO_LIE && keeping == ALL ? 1U << earlier.node : rf_vb_liars;
    struct rf_vb_proposal proposal;

    if (!rf_vb_guess(random, liars, builds_on_it ? &earlier : NULL, &proposal))
        return 0;
    return add_lie(program, builds_on_it ? ALL : keeping, &proposal, data, room);
}

static size_t lie(uint8_t *data, size_t size, size_t room, struct rf_random *random)
{
    static uint64_t guesses;
    size_t made = rf_below(random, 4) ? follow_hint(RF_VB_STRONG_HINT, data, room) : 0;

    if (!made && !rf_below(random, 3))
        made = follow_hint(INT_MIN, data, room);
    if (made)
        return made;
    if (guesses++ < CLOSELY_WATCHED_GUESSES || !rf_below(random, 4))
        rf_vb_watch_next_run();
    return guess(data, size, room, random);
}

/* Only a minimizer asks for less than it gives. */
size_t rf_vb_suggest_lie(uint8_t *data, size_t size, size_t room, uint64_t seed)
{
    if (!rf_vb_liars || size > room)
        return 0;
    /* libFuzzer gives us what it has just run, or else an input of its corpus. */
    if (size != rf_vb_size_of_last_run())
        follow_up(data, size);

    struct rf_random random = {seed};

    return rf_below(&random, 3) ? lie(data, size, room, &random) : 0;
}
