/* What a fuzz target asks of its mutator. Any object that defines these four functions can be
 * linked in place of rocefuzz_mutate. Programs cross this interface as protobuf bytes. */
#ifndef ROCEFUZZ_MUTATE_H
#define ROCEFUZZ_MUTATE_H

#include <rocefuzz/plugin.h>

/* The weight of all that a profile does not list. */
enum {
    RF_WEIGHT_NORMAL = 10
};

/* How often something is chosen, against its siblings; 0 is never. The name is a kind of step
 * ("post_send"), a field ("Setup.loopback") or an enum's value ("Opcode.SEND"). One that ends in
 * `*` means all the steps or fields that start so ("cm_*"). A later entry overrides an earlier. */
struct rf_weight {
    const char *name;
    unsigned weight;
};

/* What sets one target's programs apart. */
struct rf_profile {
    const char *target; /* stored in each program; without "fuzz_" */

    const struct rf_weight *weights;
    size_t weight_count;
    unsigned other_steps; /* the weight of each kind of step that is not listed */

    /* The weight of the step that calls a plugin is shared by these plugins' operations. It is 0
     * if they have none, and at least that of all other steps together if they have some. */
    const struct rf_plugin *const *plugins;
    size_t plugin_count;

    /* Optional, as LLVMFuzzerMutate: changes one field's bytes, and returns their new size. */
    size_t (*mutate_bytes)(uint8_t *data, size_t size, size_t max_size);
    /* Optional, as rf_read_arguments: for a plugin's step that names its arguments. */
    const char *(*read_arguments)(const struct rf_operation *operation, const char *text,
                                  uint64_t *arguments);
    /* Optional: whether the mutator is to act as if it did not know a plugin's operation. */
    bool (*withholds)(const struct rf_operation *operation);
};

struct rf_mutator;

/* The caller owns the mutator. The profile is copied, and all that it points to must outlive the
 * mutator. Fails with -ENOMEM, or with -ENOENT if a weight names nothing in the schema. */
ROCE_MUST_USE int rf_mutator_create(const struct rf_profile *profile, struct rf_mutator **mutator);
void rf_mutator_destroy(struct rf_mutator *mutator);

/* Replaces the `size` bytes at data, which may be anything and may be more than max_size, with a
 * program of at most max_size bytes, and returns its size. The buffer holds the larger of the two
 * sizes. But for mutate_bytes, the result depends only on the profile and the arguments. */
size_t rf_mutate(struct rf_mutator *mutator, uint8_t *data, size_t size, size_t max_size,
                 uint32_t seed);

/* Writes a program of at most max_size bytes, made from two others, to out; returns its size. */
size_t rf_cross_over(struct rf_mutator *mutator, const uint8_t *first, size_t first_size,
                     const uint8_t *second, size_t second_size, uint8_t *out, size_t max_size,
                     uint32_t seed);

#endif
