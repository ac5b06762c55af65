/* What sets one target for programs apart from the others. Each defines rf_target. */
#ifndef RF_TARGETS_TARGET_H
#define RF_TARGETS_TARGET_H

#include "mutate/mutate.h"
#include "program/program.h"
#include "targets/harness.h"

struct rf_target {
    Rocefuzz__Pair__Partner partner; /* of a set-up that names none */
    struct rf_profile profile;       /* its plugins and mutate_bytes are filled in */
    void (*prepare)(void);           /* optional: is called once, before the plugins are listed */
    /* Optional: takes the place of rf_program_run, and says why if the run has not ended normally.
     */
    enum rf_ending (*run)(struct rf_run *run, const Rocefuzz__Program *program, const char **why);
    /* Optional: replaces an input, in place of a mutation, and returns the new size; or 0. */
    size_t (*suggest)(uint8_t *data, size_t size, size_t room, uint64_t seed);
};

extern const struct rf_target rf_target;

#define RF_TARGET(usual_partner, weight_table, others)                                             \
    const struct rf_target rf_target = {                                                           \
        ROCEFUZZ__PAIR__PARTNER__##usual_partner,                                                  \
        {.target = rf_target_name,                                                                 \
         .weights = (weight_table),                                                                \
         .weight_count = sizeof(weight_table) / sizeof(*(weight_table)),                           \
         .other_steps = (others)},                                                                 \
        NULL,                                                                                      \
        NULL,                                                                                      \
        NULL,                                                                                      \
    }

#endif
