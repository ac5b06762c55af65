#include "mutate/message.h"

#include <stdalign.h>
#include <string.h>

/* The packaged protobuf-c is not instrumented, so MSan cannot follow what it reads and writes. */
#if __has_feature(memory_sanitizer)
#include <sanitizer/msan_interface.h>
#define ENTER_LIBRARY() __msan_scoped_disable_interceptor_checks()
#define LEAVE_LIBRARY(written, size)                                                               \
    (__msan_scoped_enable_interceptor_checks(), __msan_unpoison(written, size))
#else
#define ENTER_LIBRARY() ((void)0)
#define LEAVE_LIBRARY(written, size) ((void)(written))
#endif
#define CALLED_BY_LIBRARY __attribute__((no_sanitize("memory")))

struct budget {
    struct rf_pool *pool;
    size_t end;
};

CALLED_BY_LIBRARY static void *take_within(void *context, size_t size)
{
    const struct budget *budget = context;
    struct rf_pool *pool = budget->pool;
    size_t start = (pool->used + alignof(uint64_t) - 1) & ~(alignof(uint64_t) - 1);
    if (start > budget->end || size > budget->end - start)
        return NULL;
    pool->used = start + size;
    return pool->memory + start;
}

CALLED_BY_LIBRARY static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void *rf_pool_take(struct rf_pool *pool, size_t size)
{
    void *memory = take_within(&(struct budget){pool, pool->capacity}, size);
    if (!memory)
        longjmp(pool->exhausted, 1);
    return memory;
}

ProtobufCMessage *rf_message_unpack(struct rf_pool *pool, const ProtobufCMessageDescriptor *type,
                                    const uint8_t *data, size_t size, size_t limit)
{
    size_t start = pool->used;
    struct budget budget = {pool, limit < pool->capacity - start ? start + limit : pool->capacity};
    ProtobufCAllocator allocator = {take_within, keep, &budget};
    ENTER_LIBRARY();
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, size, data);
    LEAVE_LIBRARY(pool->memory + start, pool->used - start);
    if (!message)
        pool->used = start;
    return message;
}

size_t rf_message_pack(const ProtobufCMessage *message, uint8_t *out)
{
    ENTER_LIBRARY();
    size_t size = protobuf_c_message_pack(message, out);
    LEAVE_LIBRARY(out, size);
    return size;
}

ProtobufCMessage *rf_message_create(struct rf_pool *pool, const ProtobufCMessageDescriptor *type)
{
    ProtobufCMessage *message = rf_pool_take(pool, type->sizeof_message);
    type->message_init(message);
    return message;
}

static void *member(ProtobufCMessage *message, unsigned offset)
{
    return (char *)message + offset;
}

static void *duplicate(struct rf_pool *pool, const void *memory, size_t size)
{
    return memcpy(rf_pool_take(pool, size), memory, size);
}

/* NOLINTNEXTLINE(misc-no-recursion): no message of the schema contains itself. */
ProtobufCMessage *rf_message_clone(struct rf_pool *pool, const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    ProtobufCMessage *clone = duplicate(pool, message, type->sizeof_message);
    for (unsigned f = 0; f < type->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &type->fields[f];
        size_t count = rf_field_count(clone, field);
        if (count && field->label == PROTOBUF_C_LABEL_REPEATED) {
            void **array = member(clone, field->offset);
            *array = duplicate(pool, *array, count * rf_element_size(field));
        }
        for (size_t i = 0; i < count && field->type == PROTOBUF_C_TYPE_MESSAGE; i++) {
            ProtobufCMessage **child = rf_field_element(clone, field, i);
            *child = rf_message_clone(pool, *child);
        }
    }
    return clone;
}

void *rf_field_element(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       size_t index)
{
    void *storage = member(message, field->offset);
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return storage;
    return *(char **)storage + index * rf_element_size(field);
}

static void grow_array(struct rf_pool *pool, char **array, size_t *count, size_t size, size_t index)
{
    char *grown = rf_pool_take(pool, (*count + 1) * size);
    if (*count) {
        memcpy(grown, *array, index * size);
        memcpy(grown + (index + 1) * size, *array + index * size, (*count - index) * size);
    }
    *array = grown;
    ++*count;
}

void *rf_field_insert(struct rf_pool *pool, ProtobufCMessage *message,
                      const ProtobufCFieldDescriptor *field, size_t index)
{
    void *quantifier = member(message, field->quantifier_offset);
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        *(uint32_t *)quantifier = field->id;
    else if (field->label == PROTOBUF_C_LABEL_REPEATED)
        grow_array(pool, member(message, field->offset), quantifier, rf_element_size(field), index);
    else if (field->quantifier_offset)
        *(protobuf_c_boolean *)quantifier = true;
    return rf_field_element(message, field, index);
}

void rf_field_insert_copy(struct rf_pool *pool, ProtobufCMessage *message,
                          const ProtobufCFieldDescriptor *field, size_t index, const void *element)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        ProtobufCMessage *clone = rf_message_clone(pool, *(ProtobufCMessage *const *)element);
        *(ProtobufCMessage **)rf_field_insert(pool, message, field, index) = clone;
    } else {
        memmove(rf_field_insert(pool, message, field, index), element, rf_element_size(field));
    }
}

void rf_field_remove(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, size_t index)
{
    void *quantifier = member(message, field->quantifier_offset);
    char *element = rf_field_element(message, field, index);
    size_t size = rf_element_size(field);
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        size_t left = --*(size_t *)quantifier;
        memmove(element, element + size, (left - index) * size);
        return;
    }
    memset(element, 0, size);
    if (field->quantifier_offset)
        *(uint32_t *)quantifier = 0; /* a oneof's case, or a has_ flag */
}

size_t rf_element_size(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    default:
        return sizeof(uint32_t);
    }
}

bool rf_field_is_signed(const ProtobufCFieldDescriptor *field)
{
    return field->type <= PROTOBUF_C_TYPE_SFIXED64 || field->type == PROTOBUF_C_TYPE_ENUM;
}

uint64_t rf_number_get(const ProtobufCFieldDescriptor *field, const void *element)
{
    if (rf_element_size(field) == sizeof(uint64_t))
        return *(const uint64_t *)element;
    if (rf_field_is_signed(field))
        return (uint64_t)(int64_t)(*(const int32_t *)element);
    return *(const uint32_t *)element;
}

void rf_number_set(const ProtobufCFieldDescriptor *field, void *element, uint64_t value)
{
    if (rf_element_size(field) == sizeof(uint64_t))
        *(uint64_t *)element = value;
    else
        *(uint32_t *)element = (uint32_t)value;
}
