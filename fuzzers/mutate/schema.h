/* The schema as the mutator sees it: the descriptors, with what each field means and how often it
 * is worth setting. It is worked out once, from types, names and the profile. */
#ifndef ROCEFUZZ_MUTATE_SCHEMA_H
#define ROCEFUZZ_MUTATE_SCHEMA_H

#include "mutate/message.h"
#include "mutate/mutate.h"

enum {
    RF_MAX_MESSAGES = 256,
    RF_MAX_KINDS = 32, /* of objects */
    RF_MAX_SLOTS = 32, /* of one kind; further ones are never referred to */
};

enum rf_meaning {
    RF_MEANS_NUMBER,
    RF_MEANS_OVERRIDE, /* a number that stands for itself, so any value may matter */
    RF_MEANS_FLAG,
    RF_MEANS_CHOICE,
    RF_MEANS_REFERENCE, /* to a slot of a kind of object */
    RF_MEANS_NAME,      /* the slot that a new object goes to */
    RF_MEANS_BYTES,
    RF_MEANS_TEXT,
    RF_MEANS_MESSAGE,
};

struct rf_field {
    const ProtobufCFieldDescriptor *descriptor;
    enum rf_meaning meaning;
    unsigned weight;
    bool essential;                     /* it says what its message does, so most new ones set it */
    uint64_t range;                     /* a number's usual values end here */
    unsigned kind;                      /* of a reference or name */
    unsigned *value_weights;            /* of an enum, in the descriptor's order */
    const struct rf_message_info *info; /* of a message */
};

struct rf_message_info {
    const ProtobufCMessageDescriptor *descriptor;
    struct rf_field *fields; /* in the descriptor's order */
    unsigned field_count;
    unsigned optional_weight; /* of the fields that are neither essential nor arms of a oneof */
    unsigned arm_weight;
    const struct rf_field *name;    /* if it makes an object */
    const struct rf_field *skip;    /* if it disturbs later steps: how many occasions pass first */
    const struct rf_field *packets; /* if it can stop after so many */
};

struct rf_schema {
    struct rf_message_info messages[RF_MAX_MESSAGES];
    unsigned message_count;
    const ProtobufCEnumDescriptor *kinds[RF_MAX_KINDS];
    unsigned kind_count;
    const struct rf_message_info *program;
    const struct rf_message_info *step;
    const struct rf_field *setup; /* these two are Program's */
    const struct rf_field *steps;
};

/* A belief about a field that its type does not show. A zero leaves that part as it was. */
struct rf_hint {
    const char *name; /* as in struct rf_weight */
    unsigned weight;
    uint64_t range;
};

extern const struct rf_hint rf_hints[];
extern const size_t rf_hint_count;

/* Fills a zeroed schema, which the caller releases even after a failure. Fails as
 * rf_mutator_create does, or with -E2BIG if the schema has outgrown the limits above. */
ROCE_MUST_USE int rf_schema_build(struct rf_schema *schema, const struct rf_profile *profile);
void rf_schema_release(struct rf_schema *schema);

static inline bool rf_is_arm(const struct rf_field *field)
{
    return field->descriptor->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

static inline bool rf_is_list(const struct rf_field *field)
{
    return field->descriptor->label == PROTOBUF_C_LABEL_REPEATED;
}

/* One element of one field of a message. */
struct rf_element_ref {
    ProtobufCMessage *message;
    const struct rf_field *field;
    size_t index;
};

static inline void *rf_element(const struct rf_element_ref *place)
{
    return rf_field_element(place->message, place->field->descriptor, place->index);
}

/* Calls visit for each element in a message, at any depth, the last of a list first. It may change
 * the element, and returns false to have it removed. */
typedef bool rf_visitor(void *context, const struct rf_element_ref *place);
void rf_visit(const struct rf_message_info *info, ProtobufCMessage *message, rf_visitor *visit,
              void *context);

#endif
