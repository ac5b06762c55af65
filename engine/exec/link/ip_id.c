/* A CRC is linear: the difference of two CRCs is that of the messages, times x to the power of its
 * distance from the end. Dividing by that power gives the difference back. */
#include "exec/link/ip_id.h"

#include "wire/ip.h"

#include <internal/opcodes.h>

/* Polynomials modulo CRC-32's, with x^0 in the top bit. */
#define POLYNOMIAL 0xedb88320U
#define ONE 0x80000000U
#define INVERSE_OF_X (POLYNOMIAL << 1 | 1)

enum {
    ID_OFFSET = 4,
    FLAGS_OFFSET = 6,
    CHECKSUM_OFFSET = 10,
    DONT_FRAGMENT = 0x40,
    UNKNOWN_BITS = DONT_FRAGMENT << 16 | 0xffff, /* of the four bytes from the ID on */
};

static uint32_t multiply(uint32_t a, uint32_t b)
{
    uint32_t product = 0;

    for (; a; a <<= 1) {
        if (a & ONE)
            product ^= b;
        b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0);
    }
    return product;
}

static uint32_t divide_by_power_of_x(uint32_t value, size_t exponent)
{
    for (uint32_t factor = INVERSE_OF_X; exponent; exponent >>= 1) {
        if (exponent & 1)
            value = multiply(value, factor);
        factor = multiply(factor, factor);
    }
    return value;
}

static void renew_checksum(uint8_t *header)
{
    uint32_t sum = 0;

    roce_store16(header + CHECKSUM_OFFSET, 0);
    for (size_t i = 0; i < ROCE_IPV4_BYTES; i += sizeof(uint16_t))
        sum += roce_load16(header + i);
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    roce_store16(header + CHECKSUM_OFFSET, ~sum);
}

bool roce_recover_ip_id(uint8_t *packet, size_t length)
{
    if (length < ROCE_IPV4_BYTES + ROCE_UDP_BYTES + ROCE_BTH_BYTES + ROCE_ICRC_BYTES ||
        roce_ip_version(packet) != 4)
        return false;

    size_t end = length - ROCE_ICRC_BYTES;
    uint32_t error = __builtin_bswap32(roce_load32(packet + end)) ^ roce_wire_icrc(packet, length);

    if (!error)
        return true;
    error = divide_by_power_of_x(error, (end - ID_OFFSET) * 8);
    if (error & ~UNKNOWN_BITS)
        return false;
    packet[ID_OFFSET] ^= error;
    packet[ID_OFFSET + 1] ^= error >> 8;
    packet[FLAGS_OFFSET] ^= error >> 16;
    renew_checksum(packet);
    return true;
}
