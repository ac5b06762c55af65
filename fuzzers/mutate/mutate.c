/* The built-in mutator's entry points: decode, edit, make it fit, encode. */
#include "mutate/editor.h"

#include "sim/limits.h"

#include <errno.h>
#include <stdlib.h>

enum {
    PROGRAM_VERSION = 1,
    /* Two programs, and what edits add. Pages that are never touched cost nothing. */
    POOL_BYTES = 4 * RF_MAX_DECODED_BYTES,
    MAX_STACKED_EDITS = 4,
    FRESH_START_ODDS = 12,
};

struct bytes {
    const uint8_t *data;
    size_t size;
};

int rf_mutator_create(const struct rf_profile *profile, struct rf_mutator **mutator)
{
    struct rf_mutator *made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;
    made->profile = *profile;
    made->pool.capacity = POOL_BYTES;
    made->pool.memory = malloc(POOL_BYTES);
    int error = made->pool.memory ? rf_schema_build(&made->schema, profile) : -ENOMEM;
    if (error) {
        rf_mutator_destroy(made);
        return error;
    }
    *mutator = made;
    return 0;
}

void rf_mutator_destroy(struct rf_mutator *mutator)
{
    if (!mutator)
        return;
    rf_schema_release(&mutator->schema);
    free(mutator->pool.memory);
    free(mutator);
}

/* Drops what this schema does not declare, which would be dead weight that no text can show. */
static bool keep_declared(void *context, const struct rf_element_ref *place)
{
    (void)context;
    const ProtobufCFieldDescriptor *field = place->field->descriptor;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        (*(ProtobufCMessage **)rf_element(place))->n_unknown_fields = 0;
    if (field->type != PROTOBUF_C_TYPE_ENUM)
        return true;
    int value = (int)rf_number_get(field, rf_element(place));
    return protobuf_c_enum_descriptor_get_value(field->descriptor, value) != NULL;
}

/* Garbage gives an empty program. */
static Rocefuzz__Program *decode(struct rf_mutator *mutator, struct bytes input)
{
    const ProtobufCMessageDescriptor *type = &rocefuzz__program__descriptor;
    ProtobufCMessage *message =
        rf_message_unpack(&mutator->pool, type, input.data, input.size, RF_MAX_DECODED_BYTES);
    if (!message)
        message = rf_message_create(&mutator->pool, type);
    Rocefuzz__Program *program = (Rocefuzz__Program *)message;
    if (program->n_steps > RF_MAX_STEPS)
        program->n_steps = RF_MAX_STEPS;
    message->n_unknown_fields = 0;
    rf_visit(mutator->schema.program, message, keep_declared, NULL);
    return program;
}

static size_t packed_size(const struct rf_mutator *mutator)
{
    return protobuf_c_message_get_packed_size(&mutator->program->base);
}

/* Gives up steps from the end, then the set-up, then the header. */
static void make_fit(struct rf_mutator *mutator, size_t max_size)
{
    Rocefuzz__Program *program = mutator->program;
    if (program->n_steps > RF_MAX_STEPS)
        program->n_steps = RF_MAX_STEPS;
    for (size_t size = packed_size(mutator); size > max_size; size = packed_size(mutator)) {
        size_t share = program->n_steps * (size - max_size) / size / 2;
        if (program->n_steps)
            program->n_steps -= share ? share : 1;
        else if (program->setup)
            program->setup = NULL;
        else if (program->target)
            program->target = NULL;
        else
            program->has_version = false;
    }
}

static size_t encode(struct rf_mutator *mutator, uint8_t *out, size_t max_size)
{
    Rocefuzz__Program *program = mutator->program;
    program->has_version = true;
    program->version = PROGRAM_VERSION;
    program->target = (char *)mutator->profile.target;
    make_fit(mutator, max_size < RF_MAX_PROGRAM_BYTES ? max_size : RF_MAX_PROGRAM_BYTES);
    return rf_message_pack(&program->base, out);
}

static void edit(struct rf_mutator *mutator, uint64_t count)
{
    while (count-- > 0)
        rf_edit_program(mutator);
}

static void mutate(struct rf_mutator *mutator, struct bytes input, const struct bytes *donor,
                   size_t max_size)
{
    static const unsigned densities[] = {40, 70, 100, 100, 140, 200};
    struct rf_random *random = &mutator->random;
    mutator->pool.used = 0;
    mutator->density = RF_ANY(random, densities);
    /* Only a minimizer asks for less than it gives. */
    bool shrinking = !donor && input.size > max_size;
    if (!shrinking && rf_one_in(random, FRESH_START_ODDS))
        input.size = 0;
    mutator->program = decode(mutator, input);
    if (shrinking) {
        rf_simplify_program(mutator);
    } else if (donor) {
        rf_splice_program(mutator, decode(mutator, *donor));
        edit(mutator, rf_few(random, MAX_STACKED_EDITS - 1));
    } else {
        edit(mutator, 1 + rf_few(random, MAX_STACKED_EDITS - 1));
    }
}

static size_t produce(struct rf_mutator *mutator, struct bytes input, const struct bytes *donor,
                      uint8_t *out, size_t max_size)
{
    if (setjmp(mutator->pool.exhausted) == 0)
        mutate(mutator, input, donor, max_size);
    else
        mutate(mutator, (struct bytes){0}, NULL, max_size);
    return encode(mutator, out, max_size);
}

size_t rf_mutate(struct rf_mutator *mutator, uint8_t *data, size_t size, size_t max_size,
                 uint32_t seed)
{
    mutator->random.state = seed;
    return produce(mutator, (struct bytes){data, size}, NULL, data, max_size);
}

size_t rf_cross_over(struct rf_mutator *mutator, const uint8_t *first, size_t first_size,
                     const uint8_t *second, size_t second_size, uint8_t *out, size_t max_size,
                     uint32_t seed)
{
    mutator->random.state = seed;
    return produce(mutator, (struct bytes){first, first_size}, &(struct bytes){second, second_size},
                   out, max_size);
}
