/* The step that calls a plugin. Its meaning is in the plugin's table, not in the schema. */
#include "mutate/editor.h"

#include <string.h>

/* A length without a limit still has to fit in a run. */
#define USUAL_MAX_LENGTH (64 * 1024)

struct target {
    const struct rf_plugin *plugin;
    const struct rf_operation *operation;
};

static size_t argument_count(const struct rf_operation *operation)
{
    size_t count = 0;
    while (count < RF_MAX_ARGUMENTS && operation->arguments[count].name)
        count++;
    return count;
}

static uint64_t max_of(const struct rf_argument *argument)
{
    if (argument->kind == RF_ARGUMENT_FLAG)
        return 1;
    return argument->max ? argument->max : UINT64_MAX;
}

static uint64_t new_argument(struct rf_random *random, const struct rf_argument *argument)
{
    uint64_t max = max_of(argument);
    switch (argument->kind) {
    case RF_ARGUMENT_FLAG:
        return rf_below(random, 2);
    case RF_ARGUMENT_INDEX:
        /* Steps must often meet at one thing. */
        return max == UINT64_MAX || rf_one_in(random, 2) ? rf_few(random, max)
                                                         : rf_below(random, max + 1);
    case RF_ARGUMENT_LENGTH:
        return rf_new_byte_count(random, argument->max ? max : USUAL_MAX_LENGTH);
    default:
        return rf_new_bounded(random, max);
    }
}

static bool is_withheld(const struct rf_profile *profile, const struct rf_operation *operation)
{
    return profile->withholds && profile->withholds(operation);
}

/* Picks any operation, with those that have more to explore more often. */
static struct target any_target(struct rf_mutator *mutator)
{
    struct target target = {0};
    uint64_t total = 0;
    for (size_t p = 0; p < mutator->profile.plugin_count; p++) {
        const struct rf_plugin *plugin = mutator->profile.plugins[p];
        for (size_t o = 0; o < plugin->operation_count; o++) {
            const struct rf_operation *operation = &plugin->operations[o];
            uint64_t weight = 1 + argument_count(operation) + operation->takes_data;
            if (!is_withheld(&mutator->profile, operation) &&
                rf_prefer(&mutator->random, &total, weight))
                target = (struct target){plugin, operation};
        }
    }
    return target;
}

static bool find_target(const struct rf_profile *profile, const Rocefuzz__PluginStep *step,
                        struct target *target)
{
    for (size_t p = 0; p < profile->plugin_count && step->plugin && step->operation; p++) {
        target->plugin = profile->plugins[p];
        if (strcmp(target->plugin->name, step->plugin) != 0)
            continue;
        for (size_t o = 0; o < target->plugin->operation_count; o++) {
            target->operation = &target->plugin->operations[o];
            if (strcmp(target->operation->name, step->operation) == 0)
                return !is_withheld(profile, target->operation);
        }
    }
    return false;
}

static void load_draft(struct rf_mutator *mutator, const Rocefuzz__PluginStep *step,
                       struct rf_draft *draft)
{
    for (size_t i = 0; i < step->n_arguments && i < RF_MAX_ARGUMENTS; i++)
        draft->arguments[i] = step->arguments[i];
    if (mutator->profile.read_arguments)
        mutator->profile.read_arguments(draft->operation, step->with, draft->arguments);
    draft->length = step->has_data ? step->data.len : 0;
    draft->capacity = draft->length > RF_MAX_FIELD_BYTES ? draft->length : RF_MAX_FIELD_BYTES;
    draft->data = rf_pool_take(&mutator->pool, draft->capacity);
    if (draft->length)
        memcpy(draft->data, step->data.data, draft->length);
}

/* The step shows what the plugin will get: arguments in range, and no zeroes at the end. */
static void store_draft(struct rf_pool *pool, const struct target *target,
                        const struct rf_draft *draft, Rocefuzz__PluginStep *step)
{
    const struct rf_operation *operation = target->operation;
    step->plugin = (char *)target->plugin->name;
    step->operation = (char *)operation->name;
    step->arguments = rf_pool_take(pool, sizeof(draft->arguments));
    step->n_arguments = 0;
    step->with = NULL;
    for (size_t i = 0; i < argument_count(operation); i++) {
        uint64_t max = max_of(&operation->arguments[i]);
        step->arguments[i] =
            max == UINT64_MAX ? draft->arguments[i] : draft->arguments[i] % (max + 1);
        if (step->arguments[i])
            step->n_arguments = i + 1;
    }
    size_t length = draft->length < draft->capacity ? draft->length : draft->capacity;
    step->data = (ProtobufCBinaryData){length, draft->data};
    step->has_data = operation->takes_data && length > 0;
}

static bool ask_plugin(struct rf_mutator *mutator, const struct target *target,
                       Rocefuzz__PluginStep *step)
{
    if (!target->plugin->mutate)
        return false;
    struct rf_draft draft = {.operation = target->operation};
    load_draft(mutator, step, &draft);
    if (!target->plugin->mutate(&draft, rf_bits(&mutator->random)))
        return false;
    store_draft(&mutator->pool, target, &draft, step);
    return true;
}

static void change_data(struct rf_mutator *mutator, struct rf_draft *draft)
{
    ProtobufCBinaryData data = {draft->length, draft->data};
    rf_change_bytes(mutator, &data);
    draft->data = data.data;
    draft->length = data.len;
}

void rf_fill_plugin_step(struct rf_mutator *mutator, Rocefuzz__PluginStep *step)
{
    struct target target = any_target(mutator);
    if (!target.operation)
        return;
    struct rf_draft draft = {.capacity = RF_MAX_FIELD_BYTES};
    for (size_t i = 0; i < argument_count(target.operation); i++)
        if (rf_below(&mutator->random, mutator->density + RF_NORMAL_DENSITY / 2) < mutator->density)
            draft.arguments[i] = new_argument(&mutator->random, &target.operation->arguments[i]);
    if (target.operation->takes_data)
        change_data(mutator, &draft);
    store_draft(&mutator->pool, &target, &draft, step);
    if (rf_one_in(&mutator->random, 2))
        ask_plugin(mutator, &target, step);
}

static void change_argument(struct rf_mutator *mutator, const struct rf_argument *argument,
                            uint64_t *value)
{
    if (argument->kind == RF_ARGUMENT_FLAG)
        *value = !*value;
    else if (argument->kind == RF_ARGUMENT_INDEX || rf_one_in(&mutator->random, 2))
        *value = new_argument(&mutator->random, argument);
    else
        *value = rf_nudge_number(mutator, *value,
                                 max_of(argument) > UINT32_MAX ? sizeof(*value) : sizeof(uint32_t));
}

void rf_change_plugin_step(struct rf_mutator *mutator, Rocefuzz__PluginStep *step)
{
    struct target target;
    bool known = find_target(&mutator->profile, step, &target);
    if (known && ask_plugin(mutator, &target, step))
        return;
    size_t count = known ? argument_count(target.operation) : 0;
    size_t parts = count + (known && target.operation->takes_data);
    if (parts == 0) {
        rf_fill_plugin_step(mutator, step);
        return;
    }
    struct rf_draft draft = {.operation = target.operation};
    load_draft(mutator, step, &draft);
    size_t part = rf_below(&mutator->random, parts);
    if (part < count)
        change_argument(mutator, &target.operation->arguments[part], &draft.arguments[part]);
    else
        change_data(mutator, &draft);
    store_draft(&mutator->pool, &target, &draft, step);
}
