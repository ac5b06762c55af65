/* What the parts of the built-in mutator share. All that they make lives in the pool. */
#ifndef ROCEFUZZ_MUTATE_EDITOR_H
#define ROCEFUZZ_MUTATE_EDITOR_H

#include "mutate/random.h"
#include "mutate/schema.h"
#include "program.pb-c.h"

enum {
    RF_MAX_FIELD_BYTES = 512, /* the mutator does not grow a field of bytes beyond this */
    RF_NORMAL_DENSITY = 100,
};

/* For each kind of object, a mask of the slots that have been filled. */
struct rf_slot_usage {
    uint32_t slots[RF_MAX_KINDS];
    /* The window and the region that the latest requests have bound and registered. */
    Rocefuzz__Range bound;
    Rocefuzz__Range registered;
};

struct rf_mutator {
    struct rf_profile profile;
    struct rf_schema schema;
    struct rf_pool pool;

    /* The rest starts afresh with each call. */
    struct rf_random random;
    Rocefuzz__Program *program;
    unsigned density;           /* how many fields a new message gets, in percent of the normal */
    struct rf_slot_usage usage; /* as it is before the step that is being made or changed */
};

/* values.c */

uint64_t rf_new_number(struct rf_mutator *mutator, const struct rf_field *field);

/* Changes a number of `size` bytes a little, or through the profile's callback. */
uint64_t rf_nudge_number(struct rf_mutator *mutator, uint64_t value, size_t size);

/* A number from 0 to max, often at an edge. */
uint64_t rf_new_bounded(struct rf_random *random, uint64_t max);

/* A number of bytes from 0 to max, often next to a multiple of an MTU. */
uint64_t rf_new_byte_count(struct rf_random *random, uint64_t max);

void rf_fill_length(struct rf_random *random, Rocefuzz__Length *length);

/* Points *bytes at a changed copy; empty bytes become new ones. */
void rf_change_bytes(struct rf_mutator *mutator, ProtobufCBinaryData *bytes);

/* fields.c */

/* A message with a few fields set, and no arm of a oneof. */
ProtobufCMessage *rf_new_message(struct rf_mutator *mutator, const struct rf_message_info *info);

/* Inserts a new element. */
void rf_add_element(struct rf_mutator *mutator, const struct rf_element_ref *place);

/* Sets, changes or clears one field, at any depth. */
void rf_change_message(struct rf_mutator *mutator, const struct rf_message_info *info,
                       ProtobufCMessage *message);

/* Finds an element of a random step or of the set-up whose field has the same meaning and type. */
bool rf_find_alike(struct rf_mutator *mutator, const struct rf_field *field,
                   struct rf_element_ref *found);

/* interruptions.c: the program must have a step. */

/* Aims a fault or a preemption at one of the first few occasions within a step. */
void rf_disturb_step(struct rf_mutator *mutator);

/* Lets a step send only its first packets, and an empty one of its kind the rest, with a new step
 * in between. A step that cannot do so is disturbed. */
void rf_split_step(struct rf_mutator *mutator);

/* From an early step on, other work may run at any hand-off. */
void rf_shuffle_schedule(struct rf_mutator *mutator);

/* operations.c: the profile must have a plugin with operations. */

void rf_fill_plugin_step(struct rf_mutator *mutator, Rocefuzz__PluginStep *step);
void rf_change_plugin_step(struct rf_mutator *mutator, Rocefuzz__PluginStep *step);

/* references.c */

/* Sets mutator->usage to what the set-up and the steps before `position` make. */
void rf_count_slots(struct rf_mutator *mutator, size_t position);

uint64_t rf_new_reference(struct rf_mutator *mutator, const struct rf_field *field);

/* Gives the objects that these new steps make slots of their own; the steps' references follow. */
void rf_name_objects(struct rf_mutator *mutator, size_t position, size_t count);

/* Inserts steps that make what the step at `position` lacks, and returns how many. */
size_t rf_provide_objects(struct rf_mutator *mutator, size_t position);

/* Before a step is deleted: clears the later references to the object that only it makes. */
void rf_forget_object(struct rf_mutator *mutator, size_t position);

/* related.c */

/* A step that uses an object or a value of `earlier`, or memory that a request has granted; or NULL
 * if there is none. */
Rocefuzz__Step *rf_new_related_step(struct rf_mutator *mutator, Rocefuzz__Step *earlier);

/* steps.c */

/* The arm that a step has, or NULL; and its message. */
const struct rf_field *rf_action_of(const struct rf_mutator *mutator, const Rocefuzz__Step *step);

static inline ProtobufCMessage *rf_action_message(Rocefuzz__Step *step, const struct rf_field *arm)
{
    return *(ProtobufCMessage **)rf_field_element(&step->base, arm->descriptor, 0);
}

/* A step of this kind, or without an action for NULL. */
Rocefuzz__Step *rf_new_step(struct rf_mutator *mutator, const struct rf_field *arm);

void rf_insert_step(struct rf_mutator *mutator, size_t position, Rocefuzz__Step *step);
void rf_delete_step(struct rf_mutator *mutator, size_t position);

const struct rf_field *rf_arm_numbered(const struct rf_mutator *mutator, unsigned number);
size_t rf_any_step(struct rf_mutator *mutator);

/* Also inserts what the step needs. Returns where the step after it now is. */
size_t rf_insert_new_step(struct rf_mutator *mutator, size_t position);

/* One edit of any kind; one that only takes away; and one that takes from another program. */
void rf_edit_program(struct rf_mutator *mutator);
void rf_simplify_program(struct rf_mutator *mutator);
void rf_splice_program(struct rf_mutator *mutator, const Rocefuzz__Program *donor);

#endif
