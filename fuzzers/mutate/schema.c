#include "mutate/schema.h"

#include "program.pb-c.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    USUAL_RANGE = 8,
    OVERRIDE_WEIGHT = 1,
    BYTES_WEIGHT = 4,
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static bool is_override(const char *name)
{
    return strcmp(name, "raw") == 0 || starts_with(name, "raw_") || starts_with(name, "bad_");
}

static const struct rf_message_info *find_message(const struct rf_schema *schema,
                                                  const ProtobufCMessageDescriptor *descriptor)
{
    for (unsigned i = 0; i < schema->message_count; i++)
        if (schema->messages[i].descriptor == descriptor)
            return &schema->messages[i];
    return NULL;
}

/* The field must exist. */
static struct rf_field *field_named(const struct rf_message_info *info, const char *name)
{
    const ProtobufCMessageDescriptor *type = info->descriptor;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, name);
    return field ? &info->fields[field - type->fields] : NULL;
}

static int find_kind(struct rf_schema *schema, const ProtobufCEnumDescriptor *slots, unsigned *kind)
{
    for (*kind = 0; *kind < schema->kind_count; ++*kind)
        if (schema->kinds[*kind] == slots)
            return 0;
    if (schema->kind_count == RF_MAX_KINDS)
        return -E2BIG;
    schema->kinds[schema->kind_count++] = slots;
    return 0;
}

static int describe_enum(struct rf_schema *schema, struct rf_message_info *info,
                         struct rf_field *field)
{
    const ProtobufCEnumDescriptor *values = field->descriptor->descriptor;
    field->value_weights = calloc(values->n_values, sizeof(*field->value_weights));
    if (!field->value_weights)
        return -ENOMEM;
    for (unsigned i = 0; i < values->n_values; i++)
        field->value_weights[i] = RF_WEIGHT_NORMAL;
    if (!ends_with(values->short_name, "Ref")) {
        field->meaning = RF_MEANS_CHOICE;
        return 0;
    }
    int error = find_kind(schema, values, &field->kind);
    if (error)
        return error;
    if (strcmp(field->descriptor->name, "name") == 0) {
        field->meaning = RF_MEANS_NAME;
        field->weight = 0; /* references.c hands out the slots */
        info->name = field;
    } else {
        field->meaning = RF_MEANS_REFERENCE;
    }
    return 0;
}

static void describe_scalar(struct rf_field *field)
{
    switch (field->descriptor->type) {
    case PROTOBUF_C_TYPE_BOOL:
        field->meaning = RF_MEANS_FLAG;
        break;
    case PROTOBUF_C_TYPE_BYTES:
        field->meaning = RF_MEANS_BYTES;
        field->weight = BYTES_WEIGHT;
        break;
    case PROTOBUF_C_TYPE_STRING:
        field->meaning = RF_MEANS_TEXT;
        field->weight = 0; /* text names things, so no made-up text means anything */
        break;
    default:
        field->meaning = is_override(field->descriptor->name) ? RF_MEANS_OVERRIDE : RF_MEANS_NUMBER;
        field->range = USUAL_RANGE;
    }
}

/* What a message does is told by its first choice, or by a list of messages (such as a chain of
 * requests), if only references come before. */
static void find_essential(struct rf_message_info *info)
{
    for (unsigned i = 0; i < info->field_count; i++) {
        struct rf_field *field = &info->fields[i];
        if (field->meaning == RF_MEANS_REFERENCE || field->meaning == RF_MEANS_NAME)
            continue;
        field->essential = field->meaning == RF_MEANS_CHOICE ||
                           (field->meaning == RF_MEANS_MESSAGE && rf_is_list(field));
        return;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): each message is described once. */
static int describe(struct rf_schema *schema, const ProtobufCMessageDescriptor *descriptor,
                    const struct rf_message_info **described)
{
    *described = find_message(schema, descriptor);
    if (*described)
        return 0;
    if (schema->message_count == RF_MAX_MESSAGES)
        return -E2BIG;
    struct rf_message_info *info = &schema->messages[schema->message_count++];
    *described = info;
    info->descriptor = descriptor;
    info->fields = calloc(descriptor->n_fields + 1, sizeof(*info->fields));
    if (!info->fields)
        return -ENOMEM;
    int error = 0;
    while (!error && info->field_count < descriptor->n_fields) {
        struct rf_field *field = &info->fields[info->field_count];
        field->descriptor = &descriptor->fields[info->field_count++];
        field->weight = RF_WEIGHT_NORMAL;
        if (field->descriptor->type == PROTOBUF_C_TYPE_MESSAGE) {
            field->meaning = RF_MEANS_MESSAGE;
            error = describe(schema, field->descriptor->descriptor, &field->info);
        } else if (field->descriptor->type == PROTOBUF_C_TYPE_ENUM) {
            error = describe_enum(schema, info, field);
        } else {
            describe_scalar(field);
        }
        if (is_override(field->descriptor->name))
            field->weight = OVERRIDE_WEIGHT;
    }
    find_essential(info);
    /* A fault or a preemption lets `skip` occasions pass, and then applies to `count`. */
    info->skip = field_named(info, "count") ? field_named(info, "skip") : NULL;
    info->packets = field_named(info, "packets");
    return error;
}

static bool member_matches(const char *pattern, const char *member)
{
    size_t length = strcspn(pattern, "*");
    return pattern[length] ? strncmp(pattern, member, length) == 0 : strcmp(pattern, member) == 0;
}

/* Whether `name` is OWNER.member, where OWNER is one or more of the last parts of `owner`. A name
 * without a dot is a member of Step. */
static bool is_named(const char *name, const char *owner, const char *member)
{
    const char *dot = strrchr(name, '.');
    if (!member_matches(dot ? dot + 1 : name, member))
        return false;
    if (!dot)
        return strcmp(owner, rocefuzz__step__descriptor.name) == 0;
    size_t length = (size_t)(dot - name);
    if (length >= strlen(owner))
        return false;
    const char *tail = owner + strlen(owner) - length;
    return tail[-1] == '.' && strncmp(tail, name, length) == 0;
}

/* Sets a weight, unless it is NULL, and a range, unless it is 0. Returns whether the name fits. */
static bool tune_field(const struct rf_message_info *info, struct rf_field *field, const char *name,
                       const unsigned *weight, uint64_t range)
{
    if (is_named(name, info->descriptor->name, field->descriptor->name)) {
        field->weight = weight ? *weight : field->weight;
        field->range = range ? range : field->range;
        field->essential = field->essential && field->weight >= RF_WEIGHT_NORMAL;
        return true;
    }
    const ProtobufCEnumDescriptor *values = field->descriptor->descriptor;
    for (unsigned i = 0; weight && field->value_weights && i < values->n_values; i++) {
        if (is_named(name, values->name, values->values[i].name)) {
            field->value_weights[i] = *weight;
            return true;
        }
    }
    return false;
}

static int tune(struct rf_schema *schema, const char *name, const unsigned *weight, uint64_t range)
{
    bool found = false;
    for (struct rf_message_info *info = schema->messages;
         info < schema->messages + schema->message_count; info++)
        for (unsigned i = 0; i < info->field_count; i++)
            found |= tune_field(info, &info->fields[i], name, weight, range);
    return found ? 0 : -ENOENT;
}

static bool has_operations(const struct rf_profile *profile)
{
    for (size_t i = 0; i < profile->plugin_count; i++)
        if (profile->plugins[i]->operation_count)
            return true;
    return false;
}

static void weigh_plugin_step(const struct rf_message_info *step, const struct rf_profile *profile)
{
    struct rf_field *plugin = field_named(step, "plugin");
    unsigned others = 0;
    for (unsigned i = 0; i < step->field_count; i++)
        if (rf_is_arm(&step->fields[i]) && &step->fields[i] != plugin)
            others += step->fields[i].weight;
    if (!has_operations(profile))
        plugin->weight = 0;
    else if (plugin->weight <= others)
        plugin->weight = others ? others : RF_WEIGHT_NORMAL;
}

static void sum_weights(struct rf_message_info *info)
{
    for (unsigned i = 0; i < info->field_count; i++) {
        const struct rf_field *field = &info->fields[i];
        if (rf_is_arm(field))
            info->arm_weight += field->weight;
        else if (!field->essential)
            info->optional_weight += field->weight;
    }
}

int rf_schema_build(struct rf_schema *schema, const struct rf_profile *profile)
{
    int error = describe(schema, &rocefuzz__program__descriptor, &schema->program);
    if (error)
        return error;
    schema->setup = field_named(schema->program, "setup");
    schema->steps = field_named(schema->program, "steps");
    schema->step = find_message(schema, &rocefuzz__step__descriptor);
    if (!schema->step)
        return -ENOENT;
    for (unsigned i = 0; i < schema->step->field_count; i++)
        if (rf_is_arm(&schema->step->fields[i]))
            schema->step->fields[i].weight = profile->other_steps;
    for (const struct rf_hint *hint = rf_hints; !error && hint < rf_hints + rf_hint_count; hint++)
        error = tune(schema, hint->name, hint->weight ? &hint->weight : NULL, hint->range);
    for (size_t i = 0; !error && i < profile->weight_count; i++)
        error = tune(schema, profile->weights[i].name, &profile->weights[i].weight, 0);
    weigh_plugin_step(schema->step, profile);
    for (unsigned i = 0; i < schema->message_count; i++)
        sum_weights(&schema->messages[i]);
    return error;
}

void rf_schema_release(struct rf_schema *schema)
{
    for (unsigned i = 0; i < schema->message_count; i++) {
        for (unsigned f = 0; f < schema->messages[i].field_count; f++)
            free(schema->messages[i].fields[f].value_weights);
        free(schema->messages[i].fields);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): no message of the schema contains itself. */
void rf_visit(const struct rf_message_info *info, ProtobufCMessage *message, rf_visitor *visit,
              void *context)
{
    for (unsigned f = 0; f < info->field_count; f++) {
        const struct rf_field *field = &info->fields[f];
        for (size_t i = rf_field_count(message, field->descriptor); i-- > 0;) {
            struct rf_element_ref place = {message, field, i};
            if (!visit(context, &place))
                rf_field_remove(message, field->descriptor, i);
            else if (field->info)
                rf_visit(field->info, *(ProtobufCMessage **)rf_element(&place), visit, context);
        }
    }
}
