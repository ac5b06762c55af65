/* Steps that share something with a step before them: an object, an address, a range or a length.
 * Independent draws would seldom bring three steps together at one window or one group. */
#include "mutate/editor.h"

/* NOLINTBEGIN(misc-no-recursion): no message of the schema contains itself. */

enum {
    /* Against 1 for a part of a step. */
    REFERENCE_INTEREST = 2,
    NAME_INTEREST = 6,
};

/* An element of a field that has this type of enum or message. */
struct shared {
    const void *type;
    const void *element;
};

struct choice {
    struct rf_random *random;
    uint64_t total;
    struct shared shared;
};

static uint64_t interest(const struct rf_field *field)
{
    if (field->meaning == RF_MEANS_NAME)
        return NAME_INTEREST;
    if (field->meaning == RF_MEANS_REFERENCE)
        return REFERENCE_INTEREST;
    return field->info && !rf_is_list(field);
}

static bool consider(void *context, const struct rf_element_ref *place)
{
    struct choice *choice = context;
    if (rf_prefer(choice->random, &choice->total, interest(place->field)))
        choice->shared = (struct shared){place->field->descriptor->descriptor, rf_element(place)};
    return true;
}

/* Whether a field has this type of enum or message, or holds one that has. */
static bool leads_to(const struct rf_field *field, const void *type)
{
    if (field->weight == 0)
        return false;
    if (field->descriptor->descriptor == type)
        return true;
    for (unsigned i = 0; field->info && i < field->info->field_count; i++)
        if (leads_to(&field->info->fields[i], type))
            return true;
    return false;
}

/* A field that has the type itself counts for more than one where it lies deep. */
static const struct rf_field *any_way(struct rf_random *random, const struct rf_message_info *info,
                                      const void *type)
{
    const struct rf_field *chosen = NULL;
    uint64_t total = 0;
    for (unsigned i = 0; i < info->field_count; i++) {
        const struct rf_field *field = &info->fields[i];
        bool direct = field->descriptor->descriptor == type;
        if (leads_to(field, type) && rf_prefer(random, &total, (uint64_t)field->weight << direct))
            chosen = field;
    }
    return chosen;
}

/* Follows `way` down to a field of the shared element's type, and puts the element there. */
static void plant(struct rf_mutator *mutator, ProtobufCMessage *message, const struct rf_field *way,
                  const struct shared *shared)
{
    const void *type = shared->type;
    size_t count = rf_field_count(message, way->descriptor);
    struct rf_element_ref place = {message, way, rf_below(&mutator->random, count)};
    if (way->descriptor->descriptor == type) {
        rf_field_insert_copy(&mutator->pool, message, way->descriptor, place.index,
                             shared->element);
        return;
    }
    if (count == 0 && way->essential)
        rf_add_element(mutator, &place);
    else if (count == 0)
        *(ProtobufCMessage **)rf_field_insert(&mutator->pool, message, way->descriptor, 0) =
            rf_message_create(&mutator->pool, way->info->descriptor);
    plant(mutator, *(ProtobufCMessage **)rf_element(&place),
          any_way(&mutator->random, way->info, type), shared);
}

/* NOLINTEND(misc-no-recursion) */

Rocefuzz__Step *rf_new_related_step(struct rf_mutator *mutator, Rocefuzz__Step *earlier)
{
    struct choice choice = {.random = &mutator->random};
    const struct rf_field *arm = rf_action_of(mutator, earlier);
    if (arm)
        rf_visit(arm->info, rf_action_message(earlier, arm), consider, &choice);
    const Rocefuzz__Range *granted[] = {&mutator->usage.bound, &mutator->usage.registered};
    for (size_t i = 0; i < RF_COUNT(granted); i++)
        if (rf_prefer(choice.random, &choice.total, granted[i]->has_mw || granted[i]->has_mr))
            choice.shared = (struct shared){&rocefuzz__range__descriptor, &granted[i]};
    if (choice.total == 0)
        return NULL;
    arm = any_way(&mutator->random, mutator->schema.step, choice.shared.type);
    if (!arm || !rf_is_arm(arm))
        return NULL;
    Rocefuzz__Step *step = rf_new_step(mutator, arm);
    plant(mutator, &step->base, arm, &choice.shared);
    return step;
}
