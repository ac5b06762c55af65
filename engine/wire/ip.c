#include "wire/ip.h"

enum {
    IPV4_NO_OPTIONS = 0x45,
    IPV4_DONT_FRAGMENT = 0x4000,
    IPV4_FRAGMENT_MASK = 0x3fff,
    PROTOCOL_UDP = 17,
    FIRST_SOURCE_PORT = 0xc000,
    SOURCE_PORT_BITS = 14,
};

/* 0 for a header whose checksum field is right. */
static uint16_t ipv4_checksum(const uint8_t *header)
{
    uint64_t sum = (uint64_t)roce_load32(header) + roce_load32(header + 4) +
                   roce_load32(header + 8) + roce_load32(header + 12) + roce_load32(header + 16);

    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~sum;
}

static void encode_ipv4(const struct roce_headers *headers, uint8_t *ip, size_t length)
{
    ip[0] = IPV4_NO_OPTIONS;
    ip[1] = headers->traffic_class;
    roce_store16(ip + 2, (uint16_t)length);
    roce_store16(ip + 4, headers->ip_id);
    roce_store16(ip + 6, IPV4_DONT_FRAGMENT);
    ip[8] = headers->hop_limit;
    ip[9] = PROTOCOL_UDP;
    roce_store16(ip + 10, 0);
    memcpy(ip + 12, headers->source.raw + ROCE_GID_IPV4_OFFSET, 4);
    memcpy(ip + 16, headers->destination.raw + ROCE_GID_IPV4_OFFSET, 4);
    roce_store16(ip + 10, ipv4_checksum(ip));
}

static void encode_ipv6(const struct roce_headers *headers, uint8_t *ip, size_t length)
{
    roce_store32(ip, 6U << 28 | (uint32_t)headers->traffic_class << 20 |
                         (headers->flow_label & ROCE_FLOW_LABEL_MASK));
    roce_store16(ip + 4, (uint16_t)(length - ROCE_IPV6_BYTES));
    ip[6] = PROTOCOL_UDP;
    ip[7] = headers->hop_limit;
    memcpy(ip + 8, headers->source.raw, sizeof(headers->source));
    memcpy(ip + 24, headers->destination.raw, sizeof(headers->destination));
}

size_t roce_ip_header_length(const struct roce_headers *headers)
{
    return roce_gid_is_ipv4(&headers->source) ? ROCE_IPV4_BYTES : ROCE_IPV6_BYTES;
}

uint8_t *roce_ip_encode(const struct roce_headers *headers, uint8_t *packet, size_t length)
{
    size_t ip_length = roce_ip_header_length(headers);
    uint8_t *udp = packet + ip_length;

    if (ip_length == ROCE_IPV4_BYTES)
        encode_ipv4(headers, packet, length);
    else
        encode_ipv6(headers, packet, length);
    roce_store16(udp, headers->source_port);
    roce_store16(udp + 2, headers->dest_port);
    roce_store16(udp + 4, (uint16_t)(length - ip_length));
    roce_store16(udp + 6, 0); /* the ICRC stands in for the UDP checksum */
    return udp + ROCE_UDP_BYTES;
}

static bool decode_ipv4(struct roce_cursor *cursor, struct roce_headers *headers, size_t *length)
{
    const uint8_t *ip = roce_cursor_take(cursor, ROCE_IPV4_BYTES);

    if (!ip || ip[0] != IPV4_NO_OPTIONS || ip[9] != PROTOCOL_UDP ||
        (roce_load16(ip + 6) & IPV4_FRAGMENT_MASK) || ipv4_checksum(ip))
        return false;
    headers->traffic_class = ip[1];
    *length = roce_load16(ip + 2);
    headers->ip_id = roce_load16(ip + 4);
    headers->hop_limit = ip[8];
    headers->source = roce_gid_from_ipv4(roce_load32(ip + 12));
    headers->destination = roce_gid_from_ipv4(roce_load32(ip + 16));
    return true;
}

static bool decode_ipv6(struct roce_cursor *cursor, struct roce_headers *headers, size_t *length)
{
    const uint8_t *ip = roce_cursor_take(cursor, ROCE_IPV6_BYTES);

    if (!ip || roce_ip_version(ip) != 6 || ip[6] != PROTOCOL_UDP)
        return false;
    headers->traffic_class = (uint8_t)(roce_load32(ip) >> 20);
    headers->flow_label = roce_load32(ip) & ROCE_FLOW_LABEL_MASK;
    *length = ROCE_IPV6_BYTES + (size_t)roce_load16(ip + 4);
    headers->hop_limit = ip[7];
    memcpy(headers->source.raw, ip + 8, sizeof(headers->source));
    memcpy(headers->destination.raw, ip + 24, sizeof(headers->destination));
    /* Mapped addresses stand for IPv4 inside a host, and are not valid on the wire. */
    return !roce_gid_is_ipv4(&headers->source) && !roce_gid_is_ipv4(&headers->destination);
}

bool roce_ip_decode_header(struct roce_cursor *cursor, struct roce_headers *headers, size_t *length)
{
    if (cursor->left && roce_ip_version(cursor->at) == 4)
        return decode_ipv4(cursor, headers, length);
    return decode_ipv6(cursor, headers, length);
}

bool roce_ip_decode(struct roce_cursor *cursor, struct roce_headers *headers)
{
    size_t actual = cursor->left;
    size_t claimed;

    if (!roce_ip_decode_header(cursor, headers, &claimed) || claimed != actual)
        return false;

    const uint8_t *udp = roce_cursor_take(cursor, ROCE_UDP_BYTES);

    if (!udp || roce_load16(udp + 4) != ROCE_UDP_BYTES + cursor->left)
        return false;
    headers->source_port = roce_load16(udp);
    headers->dest_port = roce_load16(udp + 2);
    return true;
}

uint16_t roce_ip_source_port(uint32_t flow_label, uint32_t local_qpn, uint32_t remote_qpn)
{
    if (!flow_label) {
        uint64_t hash = (uint64_t)local_qpn * remote_qpn;

        hash ^= hash >> 20;
        hash ^= hash >> 40;
        flow_label = hash & ROCE_FLOW_LABEL_MASK;
    }
    return (uint16_t)(FIRST_SOURCE_PORT | (flow_label ^ flow_label >> SOURCE_PORT_BITS));
}
