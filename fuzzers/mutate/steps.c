/* The edits of a whole program. */
#include "mutate/editor.h"

enum {
    /* Shorter programs mostly grow. Longer ones lose steps more often with every step. */
    USEFUL_STEPS = 12,
    /* Beyond this nothing is added: a longer run costs more than the state that it builds up. */
    AMPLE_STEPS = 96,
    MAX_RUN = 8, /* steps that one edit inserts, copies or deletes */
};

const struct rf_field *rf_arm_numbered(const struct rf_mutator *mutator, unsigned number)
{
    const struct rf_message_info *info = mutator->schema.step;
    const ProtobufCFieldDescriptor *arm =
        protobuf_c_message_descriptor_get_field(info->descriptor, number);
    return arm ? &info->fields[arm - info->descriptor->fields] : NULL;
}

const struct rf_field *rf_action_of(const struct rf_mutator *mutator, const Rocefuzz__Step *step)
{
    return rf_arm_numbered(mutator, step->action_case);
}

Rocefuzz__Step *rf_new_step(struct rf_mutator *mutator, const struct rf_field *arm)
{
    ProtobufCMessage *step = rf_new_message(mutator, mutator->schema.step);
    if (arm)
        rf_add_element(mutator, &(struct rf_element_ref){step, arm, 0});
    return (Rocefuzz__Step *)step;
}

void rf_insert_step(struct rf_mutator *mutator, size_t position, Rocefuzz__Step *step)
{
    void *element = rf_field_insert(&mutator->pool, &mutator->program->base,
                                    mutator->schema.steps->descriptor, position);
    *(Rocefuzz__Step **)element = step;
}

static Rocefuzz__Step *take_out_step(struct rf_mutator *mutator, size_t position)
{
    Rocefuzz__Step *step = mutator->program->steps[position];
    rf_field_remove(&mutator->program->base, mutator->schema.steps->descriptor, position);
    return step;
}

void rf_delete_step(struct rf_mutator *mutator, size_t position)
{
    rf_forget_object(mutator, position);
    take_out_step(mutator, position);
}

size_t rf_any_step(struct rf_mutator *mutator)
{
    return rf_below(&mutator->random, mutator->program->n_steps);
}

/* That one arm stands for all the operations of all plugins. */
static bool is_plugin(const struct rf_field *arm)
{
    return arm->descriptor->id == ROCEFUZZ__STEP__ACTION_PLUGIN;
}

static unsigned rarity(const struct rf_mutator *mutator, const struct rf_field *arm)
{
    unsigned weight = is_plugin(arm) ? RF_WEIGHT_NORMAL : arm->weight;
    return mutator->schema.step->arm_weight / (weight + RF_WEIGHT_NORMAL);
}

/* One of the first `count` steps. If a program was kept, then likely for its unusual steps. */
static size_t notable_step(struct rf_mutator *mutator, size_t count)
{
    size_t chosen = rf_below(&mutator->random, count);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        const struct rf_field *arm = rf_action_of(mutator, mutator->program->steps[i]);
        if (arm && rf_prefer(&mutator->random, &total, rarity(mutator, arm)))
            chosen = i;
    }
    return chosen;
}

/* The end is favoured: there a step finds all the state, and disturbs none of what built it. */
static size_t any_gap(struct rf_mutator *mutator)
{
    size_t count = mutator->program->n_steps;
    if (rf_one_in(&mutator->random, 3))
        return count - rf_few(&mutator->random, count);
    return rf_below(&mutator->random, count + 1);
}

static size_t run_length(struct rf_random *random, size_t available)
{
    size_t length = 1 + rf_few(random, MAX_RUN - 1);
    return length < available ? length : available;
}

static const struct rf_field *weighted_arm(struct rf_mutator *mutator)
{
    const struct rf_message_info *step = mutator->schema.step;
    uint64_t mark = rf_below(&mutator->random, step->arm_weight);
    for (const struct rf_field *arm = step->fields; arm < step->fields + step->field_count; arm++) {
        if (rf_is_arm(arm) && mark < arm->weight)
            return arm;
        mark -= rf_is_arm(arm) ? arm->weight : 0;
    }
    return NULL;
}

/* Now and then all of our own kinds are alike, so that two rare ones get to meet. */
static const struct rf_field *any_arm(struct rf_mutator *mutator)
{
    const struct rf_message_info *step = mutator->schema.step;
    const struct rf_field *arm = weighted_arm(mutator);
    const struct rf_field *other = &step->fields[rf_below(&mutator->random, step->field_count)];
    bool level = arm && !is_plugin(arm) && rf_one_in(&mutator->random, 4);
    return level && rf_is_arm(other) && other->weight ? other : arm;
}

/* Fits `count` steps that have just come to `position` into their surroundings. Returns where the
 * step after them now is. */
static size_t settle_in(struct rf_mutator *mutator, size_t position, size_t count)
{
    rf_name_objects(mutator, position, count);
    while (count-- > 0)
        position += 1 + rf_provide_objects(mutator, position);
    return position;
}

size_t rf_insert_new_step(struct rf_mutator *mutator, size_t position)
{
    struct rf_random *random = &mutator->random;
    Rocefuzz__Step *step = NULL;
    rf_count_slots(mutator, position);
    if (position > 0 && rf_one_in(random, 2)) {
        size_t earlier = rf_one_in(random, 2) ? position - 1 - rf_few(random, position - 1)
                                              : notable_step(mutator, position);
        step = rf_new_related_step(mutator, mutator->program->steps[earlier]);
    }
    rf_insert_step(mutator, position, step ? step : rf_new_step(mutator, any_arm(mutator)));
    return settle_in(mutator, position, 1);
}

static void insert_steps(struct rf_mutator *mutator)
{
    size_t count = run_length(&mutator->random, MAX_RUN);
    size_t present = mutator->program->n_steps;
    if (present < USEFUL_STEPS && rf_one_in(&mutator->random, 1 + present / 2))
        count += rf_below(&mutator->random, (USEFUL_STEPS - present) / 2 + 1);
    for (size_t position = any_gap(mutator); count > 0; count--)
        position = rf_insert_new_step(mutator, position);
}

static void delete_steps(struct rf_mutator *mutator)
{
    size_t position = rf_any_step(mutator);
    for (size_t n = run_length(&mutator->random, mutator->program->n_steps - position); n > 0; n--)
        rf_delete_step(mutator, position + n - 1);
}

static void replace_step(struct rf_mutator *mutator)
{
    size_t position = rf_any_step(mutator);
    rf_delete_step(mutator, position);
    rf_insert_new_step(mutator, position);
}

static void move_step(struct rf_mutator *mutator)
{
    size_t from = rf_any_step(mutator);
    Rocefuzz__Step *step = take_out_step(mutator, from);
    size_t to = from > 0 && rf_one_in(&mutator->random, 2) ? from - 1 : any_gap(mutator);
    rf_insert_step(mutator, to, step);
    if (to < from) {
        rf_provide_objects(mutator, to);
        return;
    }
    /* If it makes an object, those that it has passed may need one. */
    const struct rf_field *arm = rf_action_of(mutator, step);
    for (size_t i = from; arm && arm->info->name && i < to; i++)
        if (rf_provide_objects(mutator, i))
            break;
}

/* An insertion leaves the old array as it is, so `steps` may be the program's own. */
static void insert_copies(struct rf_mutator *mutator, size_t position, Rocefuzz__Step *const *steps,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        rf_insert_step(mutator, position + i,
                       (Rocefuzz__Step *)rf_message_clone(&mutator->pool, &steps[i]->base));
    settle_in(mutator, position, count);
}

static void copy_steps(struct rf_mutator *mutator)
{
    size_t from = rf_any_step(mutator);
    size_t count = run_length(&mutator->random, mutator->program->n_steps - from);
    size_t to = rf_one_in(&mutator->random, 2) ? from + count : any_gap(mutator);
    insert_copies(mutator, to, mutator->program->steps + from, count);
}

static void change_step(struct rf_mutator *mutator)
{
    size_t position = rf_one_in(&mutator->random, 2)
                          ? rf_any_step(mutator)
                          : notable_step(mutator, mutator->program->n_steps);
    rf_count_slots(mutator, position);
    Rocefuzz__Step *step = mutator->program->steps[position];
    const struct rf_field *arm = rf_action_of(mutator, step);
    if (arm && !rf_one_in(&mutator->random, 4))
        rf_change_message(mutator, arm->info, rf_action_message(step, arm));
    else
        rf_change_message(mutator, mutator->schema.step, &step->base);
    rf_provide_objects(mutator, position);
}

/* Keeps the engines from running between a few steps, so that their work overlaps. */
static void overlap_steps(struct rf_mutator *mutator)
{
    size_t position = rf_any_step(mutator);
    size_t count = run_length(&mutator->random, mutator->program->n_steps - position);
    for (size_t i = position; i < position + count; i++) {
        Rocefuzz__Step *step = mutator->program->steps[i];
        step->has_then_run = true;
        step->then_run = i + 1 < position + count ? 0 : rf_any_magnitude(&mutator->random, 4);
    }
}

static void change_setup(struct rf_mutator *mutator)
{
    const struct rf_field *setup = mutator->schema.setup;
    rf_count_slots(mutator, 0);
    if (mutator->program->setup)
        rf_change_message(mutator, setup->info, &mutator->program->setup->base);
    else if (setup->weight)
        rf_add_element(mutator, &(struct rf_element_ref){&mutator->program->base, setup, 0});
}

void rf_edit_program(struct rf_mutator *mutator)
{
    size_t count = mutator->program->n_steps;
    bool any = count > 0;
    bool room = count < AMPLE_STEPS;
    const struct {
        void (*apply)(struct rf_mutator *mutator);
        size_t weight;
    } edits[] = {
        {insert_steps, room * (count < USEFUL_STEPS ? 50 : 25)},
        {copy_steps, any * room * 6},
        {delete_steps, any * (4 + count / 2)},
        {replace_step, any * 6},
        {move_step, any * 5},
        {change_step, any * 45},
        {overlap_steps, any * 4},
        {rf_disturb_step, any * room * 8},
        {rf_split_step, any * room * 8},
        {rf_shuffle_schedule, any * room * 2},
        {change_setup, 10},
    };
    uint64_t total = 0;
    size_t chosen = 0;
    for (size_t i = 0; i < RF_COUNT(edits); i++)
        if (rf_prefer(&mutator->random, &total, edits[i].weight))
            chosen = i;
    edits[chosen].apply(mutator);
}

struct pruning {
    struct rf_random *random;
    uint64_t seen;
    struct rf_element_ref chosen;
};

static bool consider_pruning(void *context, const struct rf_element_ref *place)
{
    struct pruning *pruning = context;
    bool header =
        place->message->descriptor == &rocefuzz__program__descriptor && !place->field->info;
    if (!header && !rf_is_arm(place->field) && place->field->meaning != RF_MEANS_TEXT &&
        rf_prefer(pruning->random, &pruning->seen, 1))
        pruning->chosen = *place;
    return true;
}

void rf_simplify_program(struct rf_mutator *mutator)
{
    if (mutator->program->n_steps > 0 && rf_one_in(&mutator->random, 2)) {
        delete_steps(mutator);
        return;
    }
    struct pruning pruning = {.random = &mutator->random};
    rf_visit(mutator->schema.program, &mutator->program->base, consider_pruning, &pruning);
    if (pruning.seen)
        rf_field_remove(pruning.chosen.message, pruning.chosen.field->descriptor,
                        pruning.chosen.index);
}

/* The program's start, then the donor's end. */
static void join(struct rf_mutator *mutator, const Rocefuzz__Program *donor)
{
    size_t kept = rf_below(&mutator->random, mutator->program->n_steps + 1);
    size_t from = rf_below(&mutator->random, donor->n_steps);
    size_t count = donor->n_steps - from;
    mutator->program->n_steps = kept;
    if (kept < AMPLE_STEPS)
        insert_copies(mutator, kept, donor->steps + from,
                      kept + count < AMPLE_STEPS ? count : AMPLE_STEPS - kept);
}

void rf_splice_program(struct rf_mutator *mutator, const Rocefuzz__Program *donor)
{
    struct rf_random *random = &mutator->random;
    if (donor->setup && rf_one_in(random, 6)) {
        mutator->program->setup = donor->setup;
    } else if (donor->n_steps == 0) {
        rf_edit_program(mutator);
    } else if (rf_below(random, AMPLE_STEPS) < USEFUL_STEPS + mutator->program->n_steps) {
        join(mutator, donor);
    } else {
        size_t from = rf_below(random, donor->n_steps);
        insert_copies(mutator, any_gap(mutator), donor->steps + from,
                      run_length(random, donor->n_steps - from));
    }
}
