/* Big-endian fields, and the checked cursor through which received bytes are reached. */
#ifndef ROCE_BASE_BYTES_H
#define ROCE_BASE_BYTES_H

#include <roce/types.h>

#include <string.h>

struct roce_cursor {
    const uint8_t *at;
    size_t left;
};

/* The next `count` bytes, such as one header; or NULL if there are fewer. */
ROCE_MUST_USE static inline const uint8_t *roce_cursor_take(struct roce_cursor *cursor,
                                                            size_t count)
{
    const uint8_t *bytes = cursor->at;

    if (count > cursor->left)
        return NULL;
    cursor->at += count;
    cursor->left -= count;
    return bytes;
}

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define ROCE_BIG_ENDIAN(bits, value) __builtin_bswap##bits(value)
#else
#define ROCE_BIG_ENDIAN(bits, value) (value)
#endif

/* Defines roce_loadBITS(bytes) and roce_storeBITS(bytes, value). */
#define ROCE_FIELD_ACCESSORS(bits)                                                                 \
    static inline uint##bits##_t roce_load##bits(const uint8_t *bytes)                             \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        memcpy(&value, bytes, sizeof(value));                                                      \
        return ROCE_BIG_ENDIAN(bits, value);                                                       \
    }                                                                                              \
    static inline void roce_store##bits(uint8_t *bytes, uint##bits##_t value)                      \
    {                                                                                              \
        value = ROCE_BIG_ENDIAN(bits, value);                                                      \
        memcpy(bytes, &value, sizeof(value));                                                      \
    }

ROCE_FIELD_ACCESSORS(16)
ROCE_FIELD_ACCESSORS(32)
ROCE_FIELD_ACCESSORS(64)

static inline uint32_t roce_load24(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 16 | roce_load16(bytes + 1);
}

static inline void roce_store24(uint8_t *bytes, uint32_t value)
{
    bytes[0] = (uint8_t)(value >> 16);
    roce_store16(bytes + 1, (uint16_t)value);
}

#endif
