/* The fuzzing engine's entry points, for every target that runs programs. */
#include "sim/arguments.h"
#include "sim/registry.h"
#include "targets/harness.h"
#include "targets/target.h"

#include <string.h>

/* libFuzzer asks for a crossover every other time, and plain edits find more. */
enum {
    CROSS_OVER_ODDS = 3
};

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t max_size, unsigned seed);
/* Engines other than libFuzzer may lack it. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static struct rf_mutator *mutator;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct rf_profile profile = rf_target.profile;

    rf_add_default_flags(argc, argv);
    if (rf_target.prepare)
        rf_target.prepare();
    rf_harness_init(profile.target, "program", RF_MAX_PROGRAM_BYTES);
    profile.plugins = rf_plugins(&profile.plugin_count);
    profile.mutate_bytes = LLVMFuzzerMutate;
    profile.read_arguments = rf_read_arguments;
    if (rf_mutator_create(&profile, &mutator))
        rf_fatal(
            "the mutator cannot start: each weight of a profile must name a part of the schema");
    return 0;
}

static enum rf_ending run_program(struct rf_run *run, const Rocefuzz__Program *program,
                                  const char **why)
{
    if (rf_target.run)
        return rf_target.run(run, program, why);
    *why = rf_program_run(run, program, rf_target.partner);
    return *why ? RF_CUT_SHORT : RF_NORMAL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const Rocefuzz__Program *program;
    const char *why = NULL;

    if (!size || rf_program_decode(data, size, &program, &why)) {
        rf_harness_pass_over(why);
        return 0;
    }

    struct rf_run *run = rf_harness_begin();
    enum rf_ending ending = run_program(run, program, &why);

    rf_harness_end(run);
    rf_harness_conclude(ending, why);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    size_t suggested = rf_target.suggest ? rf_target.suggest(data, size, max_size, seed) : 0;

    return suggested ? suggested : rf_mutate(mutator, data, size, max_size, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t max_size, unsigned seed)
{
    if (seed % CROSS_OVER_ODDS && first_size <= max_size) {
        if (first_size)
            memcpy(out, first, first_size);
        return LLVMFuzzerCustomMutator(out, first_size, max_size, seed);
    }
    return rf_cross_over(mutator, first, first_size, second, second_size, out, max_size, seed);
}
