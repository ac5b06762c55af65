/* Reading and changing any protobuf-c message through its descriptor, in an arena.
 *
 * A field holds 0 or more elements, whether it is optional, repeated or an arm of a oneof. Strings
 * and bytes are never changed in place, so messages may share them. */
#ifndef ROCEFUZZ_MUTATE_MESSAGE_H
#define ROCEFUZZ_MUTATE_MESSAGE_H

#include <protobuf-c/protobuf-c.h>

#include <setjmp.h>
#include <stdbool.h>

/* Memory for one mutation. Setting `used` to 0 frees all of it. */
struct rf_pool {
    uint8_t *memory;
    size_t capacity;
    size_t used;
    jmp_buf exhausted; /* where a call below goes in place of returning, when nothing is left */
};

/* Uninitialized memory. */
void *rf_pool_take(struct rf_pool *pool, size_t size);

/* NULL if the bytes are no such message, or need more than `limit` bytes once decoded. */
ProtobufCMessage *rf_message_unpack(struct rf_pool *pool, const ProtobufCMessageDescriptor *type,
                                    const uint8_t *data, size_t size, size_t limit);

/* out must hold protobuf_c_message_get_packed_size bytes. */
size_t rf_message_pack(const ProtobufCMessage *message, uint8_t *out);

ProtobufCMessage *rf_message_create(struct rf_pool *pool, const ProtobufCMessageDescriptor *type);
ProtobufCMessage *rf_message_clone(struct rf_pool *pool, const ProtobufCMessage *message);

static inline size_t rf_field_count(const ProtobufCMessage *message,
                                    const ProtobufCFieldDescriptor *field)
{
    const void *quantifier = (const char *)message + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(const uint32_t *)quantifier == field->id;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)quantifier;
    if (field->quantifier_offset)
        return *(const protobuf_c_boolean *)quantifier != 0;
    const void *pointer = *(void *const *)(const void *)((const char *)message + field->offset);
    return pointer && pointer != field->default_value;
}

/* Where an element is stored. For a message or a string, a pointer is stored there. */
void *rf_field_element(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       size_t index);

/* Makes room for an element before `index`, which the caller must fill. In a field that is not
 * repeated, it takes the place of what was there. */
void *rf_field_insert(struct rf_pool *pool, ProtobufCMessage *message,
                      const ProtobufCFieldDescriptor *field, size_t index);

/* Inserts a deep copy of another element of the same type. */
void rf_field_insert_copy(struct rf_pool *pool, ProtobufCMessage *message,
                          const ProtobufCFieldDescriptor *field, size_t index, const void *element);

void rf_field_remove(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                     size_t index);

size_t rf_element_size(const ProtobufCFieldDescriptor *field);
bool rf_field_is_signed(const ProtobufCFieldDescriptor *field);

/* An element that is a number, bool or enum. Signed ones are extended, and long ones cut. */
uint64_t rf_number_get(const ProtobufCFieldDescriptor *field, const void *element);
void rf_number_set(const ProtobufCFieldDescriptor *field, void *element, uint64_t value);

#endif
