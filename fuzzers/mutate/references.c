/* Keeps references pointing at objects. The count of slots only estimates what a run will have: a
 * call can fail, and some objects come unasked. It leaves destroyed objects in, since their keys
 * and numbers make good inputs, and the interpreter takes a neighbour in place of an empty slot. */
#include "mutate/editor.h"

enum {
    /* For one step. */
    MAX_NEW_OBJECTS = 3,
    NO_SLOT = RF_MAX_SLOTS,
    BOTH_NODES = (1 << RF_NODES) - 1,
};

/* What steps without a `name` field usually make, in the next free slots. */
static const struct unnamed {
    const ProtobufCEnumDescriptor *kind;
    Rocefuzz__Step__ActionCase action;
    unsigned count;
} unnamed_objects[] = {
    {&rocefuzz__qp_ref__descriptor, ROCEFUZZ__STEP__ACTION_CREATE_PAIR, 2},
    {&rocefuzz__qp_ref__descriptor, ROCEFUZZ__STEP__ACTION_CM_OPEN, 2},
    {&rocefuzz__cm_ref__descriptor, ROCEFUZZ__STEP__ACTION_CM_OPEN, 3},
    {&rocefuzz__cm_ref__descriptor, ROCEFUZZ__STEP__ACTION_CM_LISTEN, 1},
    {&rocefuzz__cm_ref__descriptor, ROCEFUZZ__STEP__ACTION_CM_RESOLVE_ADDR, 1},
};

/* One on each node. */
static bool set_up_makes(const ProtobufCEnumDescriptor *kind)
{
    return kind == &rocefuzz__qp_ref__descriptor || kind == &rocefuzz__cq_ref__descriptor ||
           kind == &rocefuzz__mr_ref__descriptor || kind == &rocefuzz__pd_ref__descriptor;
}

static unsigned slot_count(const struct rf_mutator *mutator, unsigned kind)
{
    unsigned count = mutator->schema.kinds[kind]->n_values;
    return count < RF_MAX_SLOTS ? count : RF_MAX_SLOTS;
}

static bool is_filled(const struct rf_slot_usage *usage, unsigned kind, uint64_t slot)
{
    return slot < RF_MAX_SLOTS && (usage->slots[kind] >> slot & 1);
}

static unsigned free_slot(const struct rf_mutator *mutator, unsigned kind)
{
    for (unsigned slot = 0; slot < slot_count(mutator, kind); slot++)
        if (!is_filled(&mutator->usage, kind, slot))
            return slot;
    return NO_SLOT;
}

static void fill(struct rf_mutator *mutator, unsigned kind, uint64_t slot)
{
    if (slot < RF_MAX_SLOTS)
        mutator->usage.slots[kind] |= 1U << slot;
}

static uint64_t slot_at(const struct rf_element_ref *place)
{
    return rf_number_get(place->field->descriptor, rf_element(place));
}

static void set_slot(struct rf_mutator *mutator, const struct rf_element_ref *place, uint64_t slot)
{
    const ProtobufCFieldDescriptor *field = place->field->descriptor;
    rf_number_set(field, rf_field_insert(&mutator->pool, place->message, field, 0), slot);
}

/* Finds the `name` field of a step that makes an object, whether it is set or not. */
static bool find_name(const struct rf_mutator *mutator, Rocefuzz__Step *step,
                      struct rf_element_ref *name)
{
    const struct rf_field *arm = rf_action_of(mutator, step);
    if (!arm || !arm->info->name)
        return false;
    *name = (struct rf_element_ref){rf_action_message(step, arm), arm->info->name, 0};
    return true;
}

static bool is_set(const struct rf_element_ref *place)
{
    return rf_field_count(place->message, place->field->descriptor) > 0;
}

static uint64_t slot_taken(const struct rf_mutator *mutator, const struct rf_element_ref *name)
{
    return is_set(name) ? slot_at(name) : free_slot(mutator, name->field->kind);
}

static unsigned kind_of(const struct rf_mutator *mutator, const ProtobufCEnumDescriptor *slots)
{
    unsigned kind = 0;
    while (mutator->schema.kinds[kind] != slots)
        kind++;
    return kind;
}

/* A request that names no window or fast region takes the newest, and makes one if need be. */
static void count_request(struct rf_mutator *mutator, const Rocefuzz__SendRequest *request)
{
    const Rocefuzz__Range *named = request->remote;
    struct rf_slot_usage *usage = &mutator->usage;
    if (request->operation == ROCEFUZZ__OPERATION__BIND_MW) {
        usage->bound.mw = named && named->has_mw ? named->mw : usage->bound.mw;
        usage->bound.has_mw = true;
        if (!named || !named->has_mw)
            fill(mutator, kind_of(mutator, &rocefuzz__mw_ref__descriptor), usage->bound.mw);
    } else if (request->operation == ROCEFUZZ__OPERATION__REG_MR && named && named->has_mr) {
        usage->registered.mr = named->mr;
        usage->registered.has_mr = true;
    } else if (request->operation == ROCEFUZZ__OPERATION__REG_MR && !usage->registered.has_mr) {
        unsigned kind = kind_of(mutator, &rocefuzz__mr_ref__descriptor);
        unsigned slot = free_slot(mutator, kind);
        fill(mutator, kind, slot);
        usage->registered.mr = (Rocefuzz__MrRef)slot;
        usage->registered.has_mr = slot != NO_SLOT;
    }
}

static void count_step(struct rf_mutator *mutator, Rocefuzz__Step *step)
{
    struct rf_element_ref name;
    if (find_name(mutator, step, &name))
        fill(mutator, name.field->kind, slot_taken(mutator, &name));
    for (const struct unnamed *made = unnamed_objects;
         made < unnamed_objects + RF_COUNT(unnamed_objects); made++) {
        for (unsigned i = 0; step->action_case == made->action && i < made->count; i++) {
            unsigned kind = kind_of(mutator, made->kind);
            fill(mutator, kind, free_slot(mutator, kind));
        }
    }
    if (step->action_case == ROCEFUZZ__STEP__ACTION_POST_SEND)
        for (size_t i = 0; i < step->post_send->n_requests; i++)
            count_request(mutator, step->post_send->requests[i]);
}

void rf_count_slots(struct rf_mutator *mutator, size_t position)
{
    mutator->usage =
        (struct rf_slot_usage){.bound = ROCEFUZZ__RANGE__INIT, .registered = ROCEFUZZ__RANGE__INIT};
    for (unsigned kind = 0; kind < mutator->schema.kind_count; kind++)
        if (set_up_makes(mutator->schema.kinds[kind]))
            mutator->usage.slots[kind] = BOTH_NODES;
    for (size_t i = 0; i < position; i++)
        count_step(mutator, mutator->program->steps[i]);
}

uint64_t rf_new_reference(struct rf_mutator *mutator, const struct rf_field *field)
{
    unsigned count = slot_count(mutator, field->kind);
    unsigned chosen = free_slot(mutator, field->kind);
    if (chosen != NO_SLOT && rf_one_in(&mutator->random, 10))
        return chosen;
    uint64_t total = 0;
    for (unsigned slot = 0; slot < count; slot++)
        if (rf_prefer(&mutator->random, &total, is_filled(&mutator->usage, field->kind, slot)))
            chosen = slot;
    return chosen;
}

/* Moves the references to one slot to another, or clears them for NO_SLOT. */
struct redirection {
    unsigned kind;
    uint64_t from;
    uint64_t to;
};

static bool redirect(void *context, const struct rf_element_ref *place)
{
    const struct redirection *redirection = context;
    if (place->field->meaning != RF_MEANS_REFERENCE || place->field->kind != redirection->kind ||
        slot_at(place) != redirection->from)
        return true;
    if (redirection->to == NO_SLOT)
        return false;
    rf_number_set(place->field->descriptor, rf_element(place), redirection->to);
    return true;
}

static void redirect_steps(struct rf_mutator *mutator, size_t from, size_t end,
                           struct redirection redirection)
{
    for (size_t i = from; i < end; i++)
        rf_visit(mutator->schema.step, &mutator->program->steps[i]->base, redirect, &redirection);
}

void rf_name_objects(struct rf_mutator *mutator, size_t position, size_t count)
{
    for (size_t i = position; i < position + count; i++) {
        struct rf_element_ref name;
        if (!find_name(mutator, mutator->program->steps[i], &name))
            continue;
        unsigned kind = name.field->kind;
        uint64_t before = is_set(&name) ? slot_at(&name) : NO_SLOT;
        /* While the slots are counted, the step must fill no slot. */
        set_slot(mutator, &name, NO_SLOT);
        rf_count_slots(mutator, mutator->program->n_steps);
        bool keeps =
            before < slot_count(mutator, kind) && !is_filled(&mutator->usage, kind, before);
        uint64_t slot = keeps ? before : free_slot(mutator, kind);
        if (slot == NO_SLOT)
            slot = rf_below(&mutator->random, slot_count(mutator, kind));
        set_slot(mutator, &name, slot);
        if (before != NO_SLOT && before != slot)
            redirect_steps(mutator, i + 1, position + count,
                           (struct redirection){kind, before, slot});
    }
}

/* What a step refers to, but nothing before it makes. */
struct needs {
    const struct rf_slot_usage *usage;
    struct rf_slot_usage missing;
};

static bool note_need(void *context, const struct rf_element_ref *place)
{
    struct needs *needs = context;
    if (place->field->meaning == RF_MEANS_REFERENCE && slot_at(place) < RF_MAX_SLOTS &&
        !is_filled(needs->usage, place->field->kind, slot_at(place)))
        needs->missing.slots[place->field->kind] |= 1U << slot_at(place);
    return true;
}

/* An action's first reference is its subject, which it needs even where the field is absent. But a
 * CM step makes an id in the state that it needs, which is better than a new one. */
static void note_subject(struct needs *needs, const struct rf_message_info *action)
{
    const struct rf_field *first = &action->fields[0];
    if (action->field_count && first->meaning == RF_MEANS_REFERENCE &&
        first->descriptor->descriptor != &rocefuzz__cm_ref__descriptor &&
        !needs->usage->slots[first->kind] && !needs->missing.slots[first->kind])
        needs->missing.slots[first->kind] = 1;
}

static const struct rf_field *any_maker(struct rf_mutator *mutator, unsigned kind)
{
    const struct rf_message_info *step = mutator->schema.step;
    const struct rf_field *chosen = NULL;
    uint64_t total = 0;
    for (const struct rf_field *arm = step->fields; arm < step->fields + step->field_count; arm++)
        if (rf_is_arm(arm) && arm->info->name && arm->info->name->kind == kind &&
            rf_prefer(&mutator->random, &total, arm->weight))
            chosen = arm;
    return chosen;
}

static bool is_satisfied(void *context, const struct rf_element_ref *place)
{
    const struct rf_slot_usage *usage = context;
    return place->field->meaning != RF_MEANS_REFERENCE ||
           is_filled(usage, place->field->kind, slot_at(place));
}

static bool insert_maker(struct rf_mutator *mutator, size_t position, unsigned kind, unsigned slot)
{
    const struct rf_field *arm = any_maker(mutator, kind);
    if (!arm)
        return false;
    Rocefuzz__Step *maker = rf_new_step(mutator, arm);
    /* Its own needs end here. */
    rf_visit(mutator->schema.step, &maker->base, is_satisfied, &mutator->usage);
    set_slot(mutator, &(struct rf_element_ref){rf_action_message(maker, arm), arm->info->name, 0},
             slot);
    rf_insert_step(mutator, position, maker);
    return true;
}

size_t rf_provide_objects(struct rf_mutator *mutator, size_t position)
{
    Rocefuzz__Step *step = mutator->program->steps[position];
    const struct rf_field *arm = rf_action_of(mutator, step);
    if (!arm)
        return 0;
    rf_count_slots(mutator, position);
    struct needs needs = {.usage = &mutator->usage};
    rf_visit(arm->info, rf_action_message(step, arm), note_need, &needs);
    note_subject(&needs, arm->info);
    size_t made = 0;
    for (unsigned kind = 0; kind < mutator->schema.kind_count; kind++) {
        uint32_t missing = needs.missing.slots[kind];
        for (; missing && made < MAX_NEW_OBJECTS; missing &= missing - 1) {
            unsigned slot = (unsigned)__builtin_ctz(missing);
            if (slot < slot_count(mutator, kind))
                made += insert_maker(mutator, position, kind, slot);
        }
    }
    return made;
}

void rf_forget_object(struct rf_mutator *mutator, size_t position)
{
    struct rf_element_ref name;
    if (!find_name(mutator, mutator->program->steps[position], &name))
        return;
    rf_count_slots(mutator, position);
    uint64_t slot = slot_taken(mutator, &name);
    if (!is_filled(&mutator->usage, name.field->kind, slot))
        redirect_steps(mutator, position + 1, mutator->program->n_steps,
                       (struct redirection){name.field->kind, slot, NO_SLOT});
}
