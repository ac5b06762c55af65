/* The edits that let something come between the parts of a step's work. Independent draws would
 * seldom put a fault, a packet or a timer just there. */
#include "mutate/editor.h"

enum {
    ALWAYS = 100 /* percent */
};

static void set_number(struct rf_mutator *mutator, ProtobufCMessage *message,
                       const struct rf_field *field, uint64_t value)
{
    rf_number_set(field->descriptor, rf_field_insert(&mutator->pool, message, field->descriptor, 0),
                  value);
}

void rf_disturb_step(struct rf_mutator *mutator)
{
    const struct rf_message_info *info = mutator->schema.step;
    const struct rf_field *chosen = NULL;
    uint64_t total = 0;
    for (const struct rf_field *arm = info->fields; arm < info->fields + info->field_count; arm++)
        if (rf_is_arm(arm) && arm->info->skip && rf_prefer(&mutator->random, &total, arm->weight))
            chosen = arm;
    if (!chosen)
        return;
    size_t position = rf_any_step(mutator);
    rf_count_slots(mutator, position);
    Rocefuzz__Step *step = rf_new_step(mutator, chosen);
    set_number(mutator, rf_action_message(step, chosen), chosen->info->skip,
               rf_any_magnitude(&mutator->random, 3));
    rf_insert_step(mutator, position, step);
}

void rf_split_step(struct rf_mutator *mutator)
{
    size_t position = rf_any_step(mutator);
    const struct rf_field *arm = rf_action_of(mutator, mutator->program->steps[position]);
    if (!arm || !arm->info->packets) {
        rf_disturb_step(mutator);
        return;
    }
    set_number(mutator, rf_action_message(mutator->program->steps[position], arm),
               arm->info->packets, 1 + rf_few(&mutator->random, 2));
    ProtobufCMessage *rest = rf_message_create(&mutator->pool, mutator->schema.step->descriptor);
    *(ProtobufCMessage **)rf_field_insert(&mutator->pool, rest, arm->descriptor, 0) =
        rf_message_create(&mutator->pool, arm->info->descriptor);
    rf_insert_step(mutator, position + 1, (Rocefuzz__Step *)rest);
    rf_insert_new_step(mutator, position + 1);
}

void rf_shuffle_schedule(struct rf_mutator *mutator)
{
    const struct rf_field *arm = rf_arm_numbered(mutator, ROCEFUZZ__STEP__ACTION_SCHEDULE);
    if (!arm->weight)
        return;
    Rocefuzz__Step *step = rf_new_step(mutator, arm);
    step->schedule->has_preempt = true;
    step->schedule->preempt = (uint32_t)(ALWAYS >> rf_few(&mutator->random, 3));
    rf_insert_step(mutator, rf_below(&mutator->random, rf_any_step(mutator) + 1), step);
}
