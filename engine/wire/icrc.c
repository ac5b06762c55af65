/* The invariant CRC: CRC-32 over eight bytes of ones, which stand in for InfiniBand's local route
 * header, and the packet, with ones in the fields that a router may change. */
#include "wire/ip.h"

#include <internal/opcodes.h>
#include <libdeflate.h>

enum {
    PSEUDO_LRH_BYTES = 8,
    AFTER_IP_BYTES = ROCE_UDP_BYTES + ROCE_BTH_BYTES,
    UDP_CHECKSUM_OFFSET = 6,
    BTH_CONGESTION_OFFSET = 4,
};

/* The length of IP header, UDP header and BTH; 0 if they and an ICRC do not fit. */
static size_t masked_length(const uint8_t *packet, size_t length)
{
    if (!length)
        return 0;

    size_t masked =
        (roce_ip_version(packet) == 4 ? ROCE_IPV4_BYTES : ROCE_IPV6_BYTES) + AFTER_IP_BYTES;

    return length < masked + ROCE_ICRC_BYTES ? 0 : masked;
}

static void mask_variant_fields(uint8_t *ip, size_t masked)
{
    uint8_t *udp = ip + masked - AFTER_IP_BYTES;

    if (roce_ip_version(ip) == 4) {
        ip[1] = 0xff;                  /* type of service */
        ip[8] = 0xff;                  /* time to live */
        roce_store16(ip + 10, 0xffff); /* checksum */
    } else {
        roce_store32(ip, roce_load32(ip) | 0x0fffffff); /* traffic class and flow label */
        ip[7] = 0xff;                                   /* hop limit */
    }
    roce_store16(udp + UDP_CHECKSUM_OFFSET, 0xffff);
    udp[ROCE_UDP_BYTES + BTH_CONGESTION_OFFSET] = 0xff;
}

uint32_t roce_wire_icrc(const uint8_t *packet, size_t length)
{
    _Alignas(16) uint8_t start[PSEUDO_LRH_BYTES + ROCE_IPV6_BYTES + AFTER_IP_BYTES];
    size_t masked = masked_length(packet, length);

    if (!masked)
        return 0;
    memset(start, 0xff, PSEUDO_LRH_BYTES);
    memcpy(start + PSEUDO_LRH_BYTES, packet, masked);
    mask_variant_fields(start + PSEUDO_LRH_BYTES, masked);

    uint32_t crc = libdeflate_crc32(0, start, PSEUDO_LRH_BYTES + masked);

    return libdeflate_crc32(crc, packet + masked, length - masked - ROCE_ICRC_BYTES);
}

void roce_wire_seal(uint8_t *packet, size_t length)
{
    if (masked_length(packet, length))
        roce_store32(packet + length - ROCE_ICRC_BYTES,
                     __builtin_bswap32(roce_wire_icrc(packet, length)));
}
