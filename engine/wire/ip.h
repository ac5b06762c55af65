/* The IPv4, IPv6 and UDP headers of a RoCEv2 packet. */
#ifndef ROCE_WIRE_IP_H
#define ROCE_WIRE_IP_H

#include "base/bytes.h"

#include <roce/wire.h>

enum {
    ROCE_IPV4_BYTES = 20,
    ROCE_IPV6_BYTES = 40,
    ROCE_UDP_BYTES = 8,
    ROCE_MAX_PACKET_BYTES = 0xffff,
    ROCE_GID_IPV4_OFFSET = 12,
    ROCE_FLOW_LABEL_MASK = 0xfffff,
    ROCE_ECN_MASK = 3,
    ROCE_ECN_CONGESTED = 3,
};

static inline unsigned roce_ip_version(const uint8_t *header)
{
    return header[0] >> 4;
}

/* The length of the IP header that goes with these addresses. */
size_t roce_ip_header_length(const struct roce_headers *headers);

/* Writes the IP and UDP headers of a packet of `length` bytes, and returns what follows them. */
uint8_t *roce_ip_encode(const struct roce_headers *headers, uint8_t *packet, size_t length);

/* Reads one IP header, and gives the length of the packet that it claims to start. Returns false
 * for anything but whole UDP datagrams; RoCEv2 allows no options, extension headers or fragments.
 */
ROCE_MUST_USE bool roce_ip_decode_header(struct roce_cursor *cursor, struct roce_headers *headers,
                                         size_t *length);

/* Reads the IP and UDP headers of the packet that fills the cursor. */
ROCE_MUST_USE bool roce_ip_decode(struct roce_cursor *cursor, struct roce_headers *headers);

/* The UDP source port of a flow, by Linux's rule: from its label, or else from its QP numbers. */
uint16_t roce_ip_source_port(uint32_t flow_label, uint32_t local_qpn, uint32_t remote_qpn);

#endif
