#include "parse.h"

#include <libdeflate.h>
#include <string.h>

enum {
    PROTOCOL_UDP = 17,
    IPV4_DONT_FRAGMENT = 0x4000,
    IPV4_MORE_FRAGMENTS = 0x2000,
    IPV4_FRAGMENT_OFFSET = 0x1fff,
    IPV4_MAX_BYTES = 60,
    ABSENT_LRH_BYTES = 8,
    OPERATION_BITS = 5,
    OPERATION_MASK = 0x1f,
    OPCODE_CNP = 0x81,
    FETH_DEFINED_BITS = 0x3f,
};

enum {
    RELIABLE = 1 << RF_SERVICE_RC | 1 << RF_SERVICE_XRC,
    CONNECTED = RELIABLE | 1 << RF_SERVICE_UC,
    ANY = CONNECTED | 1 << RF_SERVICE_UD,

    ONLY = RF_STARTS | RF_ENDS,
    DATA = RF_IS_REQUEST | RF_HAS_PAYLOAD,
    ASKS = RF_IS_REQUEST | ONLY,
    RETURNS = RF_IS_RESPONSE | RF_HAS_PAYLOAD,
    ACKS = RF_IS_RESPONSE | RF_HAS_AETH | ONLY,
};

/* The specification's table of opcodes (9.2.1), by their low five bits. */
static const struct operation {
    const char *name;
    enum rf_action action;
    unsigned services;
    unsigned traits;
} operations[OPERATION_MASK + 1] = {
    [0x00] = {"SEND_FIRST", RF_ACTION_SEND, CONNECTED, DATA | RF_STARTS},
    [0x01] = {"SEND_MIDDLE", RF_ACTION_SEND, CONNECTED, DATA},
    [0x02] = {"SEND_LAST", RF_ACTION_SEND, CONNECTED, DATA | RF_ENDS},
    [0x03] = {"SEND_LAST_IMM", RF_ACTION_SEND, CONNECTED, DATA | RF_ENDS | RF_HAS_IMMEDIATE},
    [0x04] = {"SEND_ONLY", RF_ACTION_SEND, ANY, DATA | ONLY},
    [0x05] = {"SEND_ONLY_IMM", RF_ACTION_SEND, ANY, DATA | ONLY | RF_HAS_IMMEDIATE},
    [0x06] = {"WRITE_FIRST", RF_ACTION_WRITE, CONNECTED, DATA | RF_STARTS | RF_HAS_RETH},
    [0x07] = {"WRITE_MIDDLE", RF_ACTION_WRITE, CONNECTED, DATA},
    [0x08] = {"WRITE_LAST", RF_ACTION_WRITE, CONNECTED, DATA | RF_ENDS},
    [0x09] = {"WRITE_LAST_IMM", RF_ACTION_WRITE, CONNECTED, DATA | RF_ENDS | RF_HAS_IMMEDIATE},
    [0x0a] = {"WRITE_ONLY", RF_ACTION_WRITE, CONNECTED, DATA | ONLY | RF_HAS_RETH},
    [0x0b] = {"WRITE_ONLY_IMM", RF_ACTION_WRITE, CONNECTED,
              DATA | ONLY | RF_HAS_RETH | RF_HAS_IMMEDIATE},
    [0x0c] = {"READ_REQUEST", RF_ACTION_READ, RELIABLE, ASKS | RF_HAS_RETH},
    [0x0d] = {"READ_RESPONSE_FIRST", RF_ACTION_READ_RESPONSE, RELIABLE,
              RETURNS | RF_STARTS | RF_HAS_AETH},
    [0x0e] = {"READ_RESPONSE_MIDDLE", RF_ACTION_READ_RESPONSE, RELIABLE, RETURNS},
    [0x0f] = {"READ_RESPONSE_LAST", RF_ACTION_READ_RESPONSE, RELIABLE,
              RETURNS | RF_ENDS | RF_HAS_AETH},
    [0x10] = {"READ_RESPONSE_ONLY", RF_ACTION_READ_RESPONSE, RELIABLE,
              RETURNS | ONLY | RF_HAS_AETH},
    [0x11] = {"ACK", RF_ACTION_ACK, RELIABLE, ACKS},
    [0x12] = {"ATOMIC_ACK", RF_ACTION_ATOMIC_ACK, RELIABLE, ACKS | RF_HAS_ATOMIC_ACK_ETH},
    [0x13] = {"COMPARE_SWAP", RF_ACTION_COMPARE_SWAP, RELIABLE, ASKS | RF_HAS_ATOMIC_ETH},
    [0x14] = {"FETCH_ADD", RF_ACTION_FETCH_ADD, RELIABLE, ASKS | RF_HAS_ATOMIC_ETH},
    [0x16] = {"SEND_LAST_INV", RF_ACTION_SEND, RELIABLE, DATA | RF_ENDS | RF_HAS_IETH},
    [0x17] = {"SEND_ONLY_INV", RF_ACTION_SEND, RELIABLE, DATA | ONLY | RF_HAS_IETH},
    [0x1c] = {"FLUSH", RF_ACTION_FLUSH, RELIABLE, ASKS | RF_HAS_FETH | RF_HAS_RETH},
    [0x1d] = {"ATOMIC_WRITE", RF_ACTION_ATOMIC_WRITE, RELIABLE, DATA | ONLY | RF_HAS_RETH},
};

/* A CNP's sixteen reserved bytes count as its payload. */
static const struct operation cnp = {"CNP", RF_ACTION_CNP, 0, ONLY | RF_HAS_PAYLOAD};

static const struct operation *find_operation(uint8_t opcode)
{
    if (opcode == OPCODE_CNP)
        return &cnp;
    const struct operation *operation = &operations[opcode & OPERATION_MASK];
    return operation->services & 1U << (opcode >> OPERATION_BITS) ? operation : NULL;
}

const char *rf_opcode_name(uint8_t opcode)
{
    const struct operation *operation = find_operation(opcode);
    return operation ? operation->name : "UNKNOWN";
}

static uint64_t take(const uint8_t **cursor, unsigned count)
{
    *cursor += count;
    return rf_big_endian(*cursor - count, count);
}

static void take_ipv4_address(const uint8_t **cursor, uint8_t *address)
{
    address[10] = address[11] = 0xff;
    memcpy(address + 12, *cursor, 4);
    *cursor += 4;
}

static bool read_ipv4(struct rf_packet *packet)
{
    const uint8_t *cursor = packet->data;
    packet->ip_header_length = (take(&cursor, 1) & 0xf) * 4;
    packet->traffic_class = take(&cursor, 1);
    packet->length = take(&cursor, 2);
    packet->ip_id = take(&cursor, 2);
    unsigned fragment = take(&cursor, 2);
    packet->dont_fragment = fragment & IPV4_DONT_FRAGMENT;
    packet->more_fragments = fragment & IPV4_MORE_FRAGMENTS;
    packet->hop_limit = take(&cursor, 1);
    unsigned protocol = take(&cursor, 1);
    cursor += 2; /* the checksum */
    take_ipv4_address(&cursor, packet->source);
    take_ipv4_address(&cursor, packet->destination);
    return protocol == PROTOCOL_UDP && !(fragment & IPV4_FRAGMENT_OFFSET) &&
           packet->ip_header_length >= RF_IPV4_BYTES;
}

static bool read_ipv6(struct rf_packet *packet)
{
    const uint8_t *cursor = packet->data;
    uint32_t first = take(&cursor, 4);
    packet->ip_header_length = RF_IPV6_BYTES;
    packet->traffic_class = first >> 20 & 0xff;
    packet->flow_label = first & 0xfffff;
    packet->length = RF_IPV6_BYTES + take(&cursor, 2);
    unsigned protocol = take(&cursor, 1);
    packet->hop_limit = take(&cursor, 1);
    memcpy(packet->source, cursor, RF_ADDRESS_BYTES);
    memcpy(packet->destination, cursor + RF_ADDRESS_BYTES, RF_ADDRESS_BYTES);
    return protocol == PROTOCOL_UDP;
}

static enum rf_parsed read_ip_and_udp(struct rf_packet *packet, size_t frame_length)
{
    enum rf_parsed missing =
        packet->captured < frame_length ? RF_PARSED_CUT_BEFORE_UDP : RF_PARSED_NOT_UDP;
    if (packet->captured < RF_IPV4_BYTES)
        return missing;
    packet->ip_version = packet->data[0] >> 4;
    if (packet->ip_version == 6 && packet->captured < RF_IPV6_BYTES)
        return missing;
    if (!(packet->ip_version == 4 && read_ipv4(packet)) &&
        !(packet->ip_version == 6 && read_ipv6(packet)))
        return RF_PARSED_NOT_UDP;
    if (packet->captured < (size_t)packet->ip_header_length + RF_UDP_BYTES)
        return missing;

    const uint8_t *cursor = packet->data + packet->ip_header_length;
    packet->source_port = take(&cursor, 2);
    packet->dest_port = take(&cursor, 2);
    size_t udp_length = take(&cursor, 2);
    packet->udp_checksum = take(&cursor, 2);
    if (packet->length > frame_length || packet->length != packet->ip_header_length + udp_length)
        return RF_PARSED_BAD_LENGTH;
    if (packet->captured > packet->length)
        packet->captured = packet->length;
    if (udp_length < RF_UDP_BYTES + RF_BTH_BYTES + RF_ICRC_BYTES)
        return RF_PARSED_NO_BTH;
    return RF_PARSED_WHOLE;
}

static void read_bth(struct rf_packet *packet, const uint8_t *cursor)
{
    packet->opcode = take(&cursor, 1);
    packet->service = (enum rf_service)(packet->opcode >> OPERATION_BITS);
    unsigned flags = take(&cursor, 1);
    packet->solicited = flags >> 7;
    packet->migrated = flags >> 6 & 1;
    packet->pad = flags >> 4 & 3;
    packet->version = flags & 0xf;
    packet->pkey = take(&cursor, 2);
    packet->congestion = take(&cursor, 1);
    packet->dest_qp = take(&cursor, 3);
    flags = take(&cursor, 1);
    packet->ack_request = flags >> 7;
    packet->reserved = flags & 0x7f;
    packet->psn = take(&cursor, 3);
}

static size_t extended_bytes(unsigned traits)
{
    /* In the order of enum rf_trait. */
    static const uint8_t sizes[] = {4, 8, 4, 16, 28, 4, 8, 4, 4};
    size_t total = 0;
    for (unsigned i = 0; i < sizeof sizes; i++)
        total += traits >> i & 1 ? sizes[i] : 0;
    return total;
}

static void read_extended(struct rf_packet *packet, const uint8_t *cursor)
{
    if (packet->traits & RF_HAS_XRCETH)
        cursor += 4;
    if (packet->traits & RF_HAS_DETH) {
        packet->qkey = take(&cursor, 4);
        packet->extended_reserved = take(&cursor, 1);
        packet->source_qp = take(&cursor, 3);
    }
    if (packet->traits & RF_HAS_FETH) {
        uint32_t feth = take(&cursor, 4);
        packet->extended_reserved = feth & ~(uint32_t)FETH_DEFINED_BITS;
        packet->flush_level = feth >> 4 & 3;
        packet->flush_type = feth & 0xf;
    }
    if (packet->traits & (RF_HAS_RETH | RF_HAS_ATOMIC_ETH)) {
        packet->address = take(&cursor, 8);
        packet->rkey = take(&cursor, 4);
    }
    if (packet->traits & RF_HAS_RETH)
        packet->dma_length = take(&cursor, 4);
    if (packet->traits & RF_HAS_ATOMIC_ETH) {
        packet->swap_add = take(&cursor, 8);
        packet->compare = take(&cursor, 8);
    }
    if (packet->traits & RF_HAS_AETH) {
        packet->syndrome = take(&cursor, 1);
        packet->msn = take(&cursor, 3);
    }
    if (packet->traits & RF_HAS_ATOMIC_ACK_ETH)
        packet->original = take(&cursor, 8);
    if (packet->traits & (RF_HAS_IMMEDIATE | RF_HAS_IETH))
        packet->immediate = take(&cursor, 4);
}

static enum rf_parsed read_transport(struct rf_packet *packet)
{
    size_t extended = (size_t)packet->ip_header_length + RF_UDP_BYTES + RF_BTH_BYTES;
    if (packet->captured < extended)
        return RF_PARSED_CUT_IN_BTH;
    read_bth(packet, packet->data + extended - RF_BTH_BYTES);

    const struct operation *operation = find_operation(packet->opcode);
    if (!operation)
        return RF_PARSED_UNKNOWN_OPCODE;
    packet->action = operation->action;
    packet->traits = operation->traits;
    if (packet->service == RF_SERVICE_UD)
        packet->traits |= RF_HAS_DETH;
    if (packet->service == RF_SERVICE_XRC && packet->traits & RF_IS_REQUEST)
        packet->traits |= RF_HAS_XRCETH;

    size_t payload = extended + extended_bytes(packet->traits);
    if (packet->length < payload + packet->pad + RF_ICRC_BYTES)
        return RF_PARSED_TOO_SHORT;
    packet->payload_length = packet->length - payload - packet->pad - RF_ICRC_BYTES;
    if (packet->captured < payload)
        return RF_PARSED_CUT_AFTER_BTH;
    read_extended(packet, packet->data + extended);
    if (packet->captured == packet->length)
        packet->payload = packet->data + payload;
    return RF_PARSED_WHOLE;
}

static enum rf_parsed read_packet(struct rf_packet *packet, size_t length, bool link_padding)
{
    enum rf_parsed outer = read_ip_and_udp(packet, length);
    if (outer != RF_PARSED_WHOLE)
        return outer;
    return link_padding || packet->length == length ? read_transport(packet) : RF_PARSED_BAD_LENGTH;
}

bool rf_packet_parse(const uint8_t *data, size_t length, struct rf_packet *packet)
{
    *packet = (struct rf_packet){.data = data, .captured = length};
    packet->parsed = read_packet(packet, length, false);
    return packet->parsed == RF_PARSED_WHOLE;
}

bool rf_packet_parse_captured(const uint8_t *data, size_t captured, size_t length,
                              struct rf_packet *packet)
{
    *packet = (struct rf_packet){.data = data, .captured = captured};
    packet->parsed = read_packet(packet, length, true);
    return packet->parsed == RF_PARSED_WHOLE;
}

/* Annex A17.3.3: the fields that a router may change count as ones, as does the absent LRH. */
uint32_t rf_packet_icrc(const struct rf_packet *packet)
{
    uint8_t masked[ABSENT_LRH_BYTES + IPV4_MAX_BYTES + RF_UDP_BYTES + RF_BTH_BYTES];
    size_t headers = (size_t)packet->ip_header_length + RF_UDP_BYTES + RF_BTH_BYTES;
    uint8_t *ip = masked + ABSENT_LRH_BYTES;
    uint8_t *udp = ip + packet->ip_header_length;

    memset(masked, 0xff, ABSENT_LRH_BYTES);
    memcpy(ip, packet->data, headers);
    if (packet->ip_version == 4) {
        ip[1] = ip[8] = ip[10] = ip[11] = 0xff; /* type of service, time to live, checksum */
    } else {
        ip[0] |= 0xf;
        ip[1] = ip[2] = ip[3] = ip[7] = 0xff; /* traffic class, flow label, hop limit */
    }
    udp[6] = udp[7] = 0xff;       /* checksum */
    udp[RF_UDP_BYTES + 4] = 0xff; /* the BTH's congestion byte */

    uint32_t crc = libdeflate_crc32(0, masked, ABSENT_LRH_BYTES + headers);
    return libdeflate_crc32(crc, packet->data + headers, packet->length - headers - RF_ICRC_BYTES);
}

uint32_t rf_packet_stored_icrc(const struct rf_packet *packet)
{
    return __builtin_bswap32(
        rf_big_endian(packet->data + packet->length - RF_ICRC_BYTES, RF_ICRC_BYTES));
}
