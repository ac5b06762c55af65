#include "sim/ip.h"

enum {
    IPV4 = 4,
    IPV6 = 6,
    IPV6_ECN_SHIFT = 4,
};

size_t rf_ip_header_bytes(const uint8_t *packet, size_t length)
{
    if (length >= RF_IPV4_BYTES && packet[0] >> 4 == IPV4)
        return RF_IPV4_BYTES;
    if (length >= RF_IPV6_BYTES && packet[0] >> 4 == IPV6)
        return RF_IPV6_BYTES;
    return 0;
}

static void store16(uint8_t *field, size_t value)
{
    field[0] = (uint8_t)(value >> 8);
    field[1] = (uint8_t)value;
}

void rf_ip_fix_lengths(uint8_t *packet, size_t length)
{
    size_t header = rf_ip_header_bytes(packet, length);

    if (header == RF_IPV4_BYTES)
        store16(packet + RF_IPV4_LENGTH_AT, length);
    if (header == RF_IPV6_BYTES)
        store16(packet + RF_IPV6_LENGTH_AT, length - header);
    if (header && length >= header + RF_UDP_BYTES)
        store16(packet + header + RF_UDP_LENGTH_AT, length - header);
}

void rf_ip_fix_checksum(uint8_t *packet, size_t length)
{
    uint32_t sum = 0;

    if (rf_ip_header_bytes(packet, length) != RF_IPV4_BYTES)
        return;
    for (size_t at = 0; at < RF_IPV4_BYTES; at += 2)
        sum += at == RF_IPV4_CHECKSUM_AT ? 0 : (uint32_t)(packet[at] << 8 | packet[at + 1]);
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    store16(packet + RF_IPV4_CHECKSUM_AT, ~sum);
}

void rf_ip_mark_congestion(uint8_t *packet, size_t length)
{
    size_t header = rf_ip_header_bytes(packet, length);

    if (!header)
        return;
    packet[1] |= header == RF_IPV4_BYTES ? RF_ECN_CONGESTION : RF_ECN_CONGESTION << IPV6_ECN_SHIFT;
    rf_ip_fix_checksum(packet, length);
}
