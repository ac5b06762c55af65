/* Making and changing any message of the schema. An absent field is the valid, usual choice, so
 * new messages are sparse: each odd field then gets its chance while the rest still works. */
#include "mutate/editor.h"

#include "sim/limits.h"

#include <string.h>

/* NOLINTBEGIN(misc-no-recursion): no message of the schema contains itself. */

enum {
    /* A message gets about one optional field, and a small one fewer: each field's chance is its
     * weight, over this plus the weight of all. */
    BLANK_WEIGHT = 15,
    /* How many times likelier a field that is set is changed, than an absent one is set. */
    PRESENT_FACTOR = 3,
    MAX_NEW_ELEMENTS = 4,
};

struct search {
    struct rf_random *random;
    const struct rf_field *like;
    uint64_t seen;
    struct rf_element_ref *found;
};

static bool consider(void *context, const struct rf_element_ref *place)
{
    struct search *search = context;
    if (place->field->meaning == search->like->meaning &&
        place->field->descriptor->descriptor == search->like->descriptor->descriptor &&
        place->field->descriptor->type == search->like->descriptor->type &&
        rf_prefer(search->random, &search->seen, 1))
        *search->found = *place;
    return true;
}

bool rf_find_alike(struct rf_mutator *mutator, const struct rf_field *field,
                   struct rf_element_ref *found)
{
    struct search search = {&mutator->random, field, 0, found};
    Rocefuzz__Program *program = mutator->program;
    if (program->setup && rf_one_in(&mutator->random, 3))
        rf_visit(mutator->schema.setup->info, &program->setup->base, consider, &search);
    for (unsigned tries = 0; tries < 3 && !search.seen && program->n_steps; tries++) {
        Rocefuzz__Step *step = program->steps[rf_below(&mutator->random, program->n_steps)];
        rf_visit(mutator->schema.step, &step->base, consider, &search);
    }
    return search.seen > 0;
}

static uint64_t new_choice(struct rf_random *random, const struct rf_field *field)
{
    const ProtobufCEnumDescriptor *values = field->descriptor->descriptor;
    uint64_t total = 0;
    int chosen = values->values[0].value;
    for (unsigned i = 0; i < values->n_values; i++)
        if (rf_prefer(random, &total, field->value_weights[i]))
            chosen = values->values[i].value;
    return (uint64_t)(int64_t)chosen;
}

static bool new_flag(struct rf_random *random, const ProtobufCFieldDescriptor *field)
{
    if (field->default_value)
        return !*(const protobuf_c_boolean *)field->default_value;
    return !rf_one_in(random, 6); /* false may differ from absent */
}

static uint64_t new_scalar(struct rf_mutator *mutator, const struct rf_field *field)
{
    switch (field->meaning) {
    case RF_MEANS_FLAG:
        return new_flag(&mutator->random, field->descriptor);
    case RF_MEANS_CHOICE:
        return new_choice(&mutator->random, field);
    case RF_MEANS_REFERENCE:
    case RF_MEANS_NAME:
        return rf_new_reference(mutator, field);
    default:
        return rf_new_number(mutator, field);
    }
}

static bool is_empty(const struct rf_message_info *info, const ProtobufCMessage *message)
{
    for (unsigned i = 0; i < info->field_count; i++)
        if (rf_field_count(message, info->fields[i].descriptor))
            return false;
    return true;
}

/* Any other address would only be refused. */
static void aim_at_group(struct rf_random *random, Rocefuzz__Address *address)
{
    if (rf_one_in(random, 8))
        return;
    address->has_host = true;
    address->host =
        rf_one_in(random, 4) ? ROCEFUZZ__ADDRESS__HOST__GROUP_2 : ROCEFUZZ__ADDRESS__HOST__GROUP_1;
}

/* An empty part of a step would mean the same as none; but an empty action or request works. */
static ProtobufCMessage *new_part(struct rf_mutator *mutator, const struct rf_field *field)
{
    ProtobufCMessage *part = rf_new_message(mutator, field->info);
    if (part->descriptor == &rocefuzz__address__descriptor &&
        strcmp(field->descriptor->name, "group") == 0)
        aim_at_group(&mutator->random, (Rocefuzz__Address *)part);
    bool may_be_empty = rf_is_arm(field) || rf_is_list(field) ||
                        field->info->descriptor == &rocefuzz__length__descriptor;
    if (!may_be_empty && is_empty(field->info, part))
        rf_change_message(mutator, field->info, part);
    return part;
}

void rf_add_element(struct rf_mutator *mutator, const struct rf_element_ref *place)
{
    const struct rf_field *field = place->field;
    union {
        ProtobufCMessage *message;
        ProtobufCBinaryData bytes;
        uint64_t number;
    } element = {.bytes = {0}};
    if (field->meaning == RF_MEANS_TEXT)
        return;
    if (field->info)
        element.message = new_part(mutator, field);
    else if (field->meaning == RF_MEANS_BYTES)
        rf_change_bytes(mutator, &element.bytes);
    else
        rf_number_set(field->descriptor, &element, new_scalar(mutator, field));
    /* Only now, because making it may have searched the program. */
    memcpy(rf_field_insert(&mutator->pool, place->message, field->descriptor, place->index),
           &element, rf_element_size(field->descriptor));
}

static bool wants_field(struct rf_mutator *mutator, const struct rf_message_info *info,
                        const struct rf_field *field)
{
    if (rf_is_arm(field) || field->weight == 0)
        return false;
    if (field->essential)
        return !rf_one_in(&mutator->random, 8);
    uint64_t all = (uint64_t)(info->optional_weight + BLANK_WEIGHT) * RF_NORMAL_DENSITY;
    return rf_below(&mutator->random, all) < (uint64_t)field->weight * mutator->density;
}

static size_t new_element_count(struct rf_random *random, const struct rf_field *field)
{
    if (!rf_is_list(field) || (field->essential && rf_one_in(random, 2)))
        return 1;
    return 1 + rf_below(random, 2) + rf_few(random, MAX_NEW_ELEMENTS);
}

/* Gives the messages of a list one main choice, or none: a run of one operation, or several
 * reactions to one event. */
static void make_alike(struct rf_mutator *mutator, ProtobufCMessage *message,
                       const struct rf_field *list)
{
    ProtobufCMessage **elements = rf_field_element(message, list->descriptor, 0);
    const struct rf_field *choice = list->info->fields;
    if (choice->meaning != RF_MEANS_CHOICE)
        return;
    bool usual = !rf_field_count(elements[0], choice->descriptor) || rf_one_in(&mutator->random, 3);
    for (size_t i = 0; i < rf_field_count(message, list->descriptor); i++) {
        if (usual)
            rf_field_remove(elements[i], choice->descriptor, 0);
        else
            rf_field_insert_copy(&mutator->pool, elements[i], choice->descriptor, 0,
                                 rf_field_element(elements[0], choice->descriptor, 0));
    }
}

ProtobufCMessage *rf_new_message(struct rf_mutator *mutator, const struct rf_message_info *info)
{
    ProtobufCMessage *message = rf_message_create(&mutator->pool, info->descriptor);
    if (info->descriptor == &rocefuzz__length__descriptor) {
        rf_fill_length(&mutator->random, (Rocefuzz__Length *)message);
        return message;
    }
    if (info->descriptor == &rocefuzz__plugin_step__descriptor) {
        rf_fill_plugin_step(mutator, (Rocefuzz__PluginStep *)message);
        return message;
    }
    for (unsigned f = 0; f < info->field_count; f++) {
        const struct rf_field *field = &info->fields[f];
        if (!wants_field(mutator, info, field))
            continue;
        size_t count = new_element_count(&mutator->random, field);
        for (size_t i = 0; i < count; i++)
            rf_add_element(mutator, &(struct rf_element_ref){message, field, i});
        if (count > 1 && field->info && rf_one_in(&mutator->random, 2))
            make_alike(mutator, message, field);
    }
    return message;
}

/* Takes the value of a field elsewhere, so that two lengths, ranges or keys come to agree. */
static bool borrow(struct rf_mutator *mutator, const struct rf_element_ref *place)
{
    struct rf_element_ref other;
    if (!rf_find_alike(mutator, place->field, &other) || other.message == place->message)
        return false;
    const ProtobufCFieldDescriptor *field = place->field->descriptor;
    rf_field_insert_copy(&mutator->pool, place->message, field, place->index, rf_element(&other));
    return true;
}

static void insert_element(struct rf_mutator *mutator, const struct rf_element_ref *place)
{
    bool shared =
        place->field->meaning == RF_MEANS_MESSAGE || place->field->meaning == RF_MEANS_REFERENCE;
    if (!shared || !rf_one_in(&mutator->random, 6) || !borrow(mutator, place))
        rf_add_element(mutator, place);
}

static void replace_element(struct rf_mutator *mutator, const struct rf_element_ref *place)
{
    rf_field_remove(place->message, place->field->descriptor, place->index);
    insert_element(mutator, place);
}

static void change_element(struct rf_mutator *mutator, const struct rf_element_ref *place)
{
    const struct rf_field *field = place->field;
    void *element = rf_element(place);
    bool number = field->meaning == RF_MEANS_NUMBER || field->meaning == RF_MEANS_OVERRIDE;
    bool length = field->descriptor->descriptor == &rocefuzz__length__descriptor;
    if (field->info && !rf_one_in(&mutator->random, length ? 2 : 10)) {
        rf_change_message(mutator, field->info, *(ProtobufCMessage **)element);
    } else if (field->meaning == RF_MEANS_BYTES) {
        rf_change_bytes(mutator, element);
    } else if (field->meaning == RF_MEANS_FLAG) {
        rf_number_set(field->descriptor, element, !rf_number_get(field->descriptor, element));
    } else if (number && rf_one_in(&mutator->random, 2)) {
        uint64_t value = rf_number_get(field->descriptor, element);
        value = rf_nudge_number(mutator, value, rf_element_size(field->descriptor));
        rf_number_set(field->descriptor, element, value);
    } else {
        replace_element(mutator, place);
    }
}

static void grow_list(struct rf_mutator *mutator, const struct rf_element_ref *place, size_t count)
{
    struct rf_element_ref gap = {place->message, place->field,
                                 rf_below(&mutator->random, count + 1)};
    if (rf_one_in(&mutator->random, 3))
        rf_field_insert_copy(&mutator->pool, gap.message, gap.field->descriptor, gap.index,
                             rf_element(place));
    else
        insert_element(mutator, &gap);
}

/* Choosing first among a message's own fields would starve those that lie deep. */
static uint64_t interest(const struct rf_field *field, size_t count)
{
    if (count == 0)
        return rf_is_arm(field) ? 0 : (uint64_t)field->weight << field->essential;
    if (field->weight == 0)
        return 0;
    uint64_t weight =
        field->weight > RF_WEIGHT_NORMAL && !rf_is_arm(field) ? field->weight : RF_WEIGHT_NORMAL;
    return field->info ? (weight + field->info->optional_weight) * count : weight * PRESENT_FACTOR;
}

void rf_change_message(struct rf_mutator *mutator, const struct rf_message_info *info,
                       ProtobufCMessage *message)
{
    struct rf_random *random = &mutator->random;
    if (info->descriptor == &rocefuzz__plugin_step__descriptor) {
        rf_change_plugin_step(mutator, (Rocefuzz__PluginStep *)message);
        return;
    }
    struct rf_element_ref place = {message, NULL, 0};
    uint64_t total = 0;
    for (const struct rf_field *field = info->fields; field < info->fields + info->field_count;
         field++)
        if (rf_prefer(random, &total, interest(field, rf_field_count(message, field->descriptor))))
            place.field = field;
    if (!place.field)
        return;
    size_t count = rf_field_count(message, place.field->descriptor);
    place.index = rf_below(random, count);
    if (count == 0)
        insert_element(mutator, &place);
    else if (rf_is_list(place.field) && count < RF_MAX_CHAIN && rf_one_in(random, 4))
        grow_list(mutator, &place, count);
    else if (!rf_is_arm(place.field) && rf_one_in(random, place.field->info ? 12 : 6))
        rf_field_remove(message, place.field->descriptor, place.index);
    else
        change_element(mutator, &place);
}

/* NOLINTEND(misc-no-recursion) */
