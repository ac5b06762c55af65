/* Numbers, lengths and bytes, drawn so that the edges come up often. */
#include "mutate/editor.h"

#include <string.h>

enum {
    PERCENT = 100,
    SMALLEST_MTU = 256,
    MTU_COUNT = 5,
    REGION_MTUS = 16, /* of the set-up's regions */
    BITS_PER_BYTE = 8,
};

/* -1, 0 or 1. */
static int32_t off_by_one(struct rf_random *random)
{
    return (int32_t)rf_below(random, 3) - 1;
}

static uint64_t next_to(struct rf_random *random, uint64_t edge)
{
    return edge + (uint64_t)(int64_t)(edge ? off_by_one(random) : 0);
}

static uint64_t up_to(struct rf_random *random, uint64_t max)
{
    return max == UINT64_MAX ? rf_bits(random) : rf_below(random, max + 1);
}

static unsigned width_of(uint64_t value)
{
    return 64 - (unsigned)__builtin_clzll(value | 1);
}

uint64_t rf_new_bounded(struct rf_random *random, uint64_t max)
{
    uint64_t roll = rf_below(random, PERCENT);
    if (roll < 10)
        return 0;
    if (roll < 20)
        return max - rf_few(random, max);
    uint64_t value = roll < 55 ? rf_any_magnitude(random, width_of(max)) : up_to(random, max);
    return value < max ? value : max;
}

uint64_t rf_new_byte_count(struct rf_random *random, uint64_t max)
{
    uint64_t mtu = (uint64_t)SMALLEST_MTU << rf_below(random, MTU_COUNT);
    uint64_t edge = next_to(random, mtu * (1 + rf_few(random, 3)));
    return edge <= max && rf_one_in(random, 2) ? edge : rf_new_bounded(random, max);
}

static uint64_t new_override(struct rf_random *random, unsigned width)
{
    static const unsigned field_widths[] = {8, 16, 24, 31, 32, 63};
    uint64_t roll = rf_below(random, PERCENT);
    if (roll < 25)
        return rf_below(random, 40);
    if (roll < 45)
        return rf_below(random, UINT8_MAX + 1);
    if (roll < 60)
        return next_to(random, 1ULL << RF_ANY(random, field_widths));
    if (roll < 72)
        return next_to(random, 1ULL << rf_below(random, width));
    if (roll < 85)
        return UINT64_MAX - rf_any_magnitude(random, 10);
    return rf_any_magnitude(random, width);
}

/* The edge of a queue or a limit is a default of the schema, or a number in the program. */
static uint64_t known_number(struct rf_mutator *mutator, const struct rf_field *field)
{
    const ProtobufCFieldDescriptor *descriptor = field->descriptor;
    struct rf_element_ref other;
    if (descriptor->default_value && !rf_one_in(&mutator->random, 3))
        return rf_number_get(descriptor, descriptor->default_value) << rf_few(&mutator->random, 2);
    if (rf_find_alike(mutator, field, &other))
        return rf_number_get(other.field->descriptor, rf_element(&other));
    return field->range;
}

static uint64_t new_count(struct rf_mutator *mutator, const struct rf_field *field, unsigned width)
{
    struct rf_random *random = &mutator->random;
    uint64_t roll = rf_below(random, PERCENT);
    if (roll < 25)
        return 1 + rf_few(random, 3);
    if (roll < 83)
        return rf_new_bounded(random, field->range);
    if (roll < 94)
        return next_to(random, known_number(mutator, field));
    if (roll < 98)
        return next_to(random, 8ULL << rf_few(random, 5));
    return new_override(random, width);
}

uint64_t rf_new_number(struct rf_mutator *mutator, const struct rf_field *field)
{
    struct rf_random *random = &mutator->random;
    unsigned width = (unsigned)rf_element_size(field->descriptor) * BITS_PER_BYTE;
    if (field->meaning == RF_MEANS_OVERRIDE)
        return new_override(random, width);
    uint64_t count = new_count(mutator, field, width);
    return rf_field_is_signed(field->descriptor) && rf_one_in(random, 2) ? 0 - count : count;
}

uint64_t rf_nudge_number(struct rf_mutator *mutator, uint64_t value, size_t size)
{
    struct rf_random *random = &mutator->random;
    /* Small numbers are counts and distances, which byte mutation would only make huge. */
    bool small = (int64_t)value >= INT8_MIN && (int64_t)value <= INT8_MAX;
    if (mutator->profile.mutate_bytes && rf_one_in(random, small ? 5 : 2)) {
        uint8_t bytes[sizeof(value)];
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t)(value >> (i * BITS_PER_BYTE));
        size_t kept = mutator->profile.mutate_bytes(bytes, size, size);
        for (value = 0; kept-- > 0;)
            value = value << BITS_PER_BYTE | bytes[kept];
        return value;
    }
    if (!small && rf_one_in(random, 2))
        return value ^ 1ULL << rf_below(random, width_of(value));
    uint64_t distance = 1 + rf_few(random, 3);
    return value != 0 && rf_one_in(random, 2) ? value - (value < distance ? value : distance)
                                              : value + distance;
}

static void set_length(Rocefuzz__Length *length, Rocefuzz__Length__Base from, uint64_t mtus,
                       int64_t bytes)
{
    length->from = from;
    length->has_from = from != ROCEFUZZ__LENGTH__BASE__ZERO;
    length->mtus = (uint32_t)mtus;
    length->has_mtus = mtus != 0;
    length->bytes = (int32_t)bytes;
    length->has_bytes = bytes != 0;
}

static void fill_relative_length(struct rf_random *random, Rocefuzz__Length *length)
{
    const ProtobufCEnumDescriptor *bases = &rocefuzz__length__base__descriptor;
    int base = bases->values[1 + rf_below(random, bases->n_values - 1)].value;
    int64_t distance = rf_one_in(random, 4) ? (int64_t)rf_any_magnitude(random, 6) : 1;
    set_length(length, (Rocefuzz__Length__Base)base, 0, off_by_one(random) * distance);
}

void rf_fill_length(struct rf_random *random, Rocefuzz__Length *length)
{
    static const uint64_t long_runs[] = {REGION_MTUS / 2, REGION_MTUS, REGION_MTUS,
                                         ROCE_MAX_PACKETS_AT_HOST, ROCE_SEND_WINDOW};
    const Rocefuzz__Length__Base zero = ROCEFUZZ__LENGTH__BASE__ZERO;
    uint64_t roll = rf_below(random, PERCENT);
    uint64_t mtus = 1 + rf_below(random, 3) + rf_few(random, 3);
    if (roll < 6)
        set_length(length, zero, 0, 0);
    else if (roll < 26)
        set_length(length, zero, 0, (int64_t)rf_any_magnitude(random, 8));
    else if (roll < 62)
        set_length(length, zero, mtus, off_by_one(random));
    else if (roll < 80)
        set_length(length, zero, mtus - 1, (int64_t)rf_below(random, SMALLEST_MTU));
    else if (roll < 95)
        fill_relative_length(random, length);
    else if (roll < 98)
        set_length(length, zero, next_to(random, RF_ANY(random, long_runs)), off_by_one(random));
    else {
        length->has_raw = true;
        length->raw = (uint32_t)new_override(random, 32);
    }
}

static size_t new_bytes(struct rf_random *random, uint8_t *data)
{
    size_t length = 1 + rf_any_magnitude(random, rf_one_in(random, 4) ? 8 : 6);
    /* Headers are mostly zeroes and small numbers. */
    bool sparse = rf_one_in(random, 2);
    for (size_t i = 0; i < length; i++)
        data[i] = sparse && i > 0 && !rf_one_in(random, 4) ? 0 : rf_any_magnitude(random, 8);
    return length;
}

static size_t change_bytes(struct rf_random *random, uint8_t *data, size_t length)
{
    if (rf_one_in(random, 4))
        return rf_below(random, length);
    if (length < RF_MAX_FIELD_BYTES && rf_one_in(random, 3))
        data[length++] = 0;
    data[rf_below(random, length)] ^= (uint8_t)(1 + rf_below(random, UINT8_MAX));
    return length;
}

void rf_change_bytes(struct rf_mutator *mutator, ProtobufCBinaryData *bytes)
{
    size_t capacity = bytes->len > RF_MAX_FIELD_BYTES ? bytes->len : RF_MAX_FIELD_BYTES;
    uint8_t *data = rf_pool_take(&mutator->pool, capacity);
    if (bytes->len == 0) {
        bytes->len = new_bytes(&mutator->random, data);
    } else {
        memcpy(data, bytes->data, bytes->len);
        bytes->len = mutator->profile.mutate_bytes
                         ? mutator->profile.mutate_bytes(data, bytes->len, capacity)
                         : change_bytes(&mutator->random, data, bytes->len);
    }
    bytes->data = data;
}
