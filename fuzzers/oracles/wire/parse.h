/* The oracles' own reader of RoCEv2 packets. It shares no code with the engine's codec, because two
 * copies of one mistake agree. */
#ifndef ROCEFUZZ_WIRE_PARSE_H
#define ROCEFUZZ_WIRE_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RF_ADDRESS_BYTES = 16,
    RF_IPV4_BYTES = 20,
    RF_IPV6_BYTES = 40,
    RF_UDP_BYTES = 8,
    RF_BTH_BYTES = 12,
    RF_ICRC_BYTES = 4,
    RF_ATOMIC_BYTES = 8,
    RF_MIN_MTU = 256,
    RF_MAX_MTU = 4096,
    RF_SERIAL_MASK = 0xffffff, /* PSNs and MSNs have 24 bits */
    RF_SERIAL_HALF = 0x800000,
    RF_GSI_QP = 1,
    RF_MULTICAST_QP = 0xffffff,
};

/* The top three bits of an opcode. */
enum rf_service {
    RF_SERVICE_RC = 0,
    RF_SERVICE_UC = 1,
    RF_SERVICE_RD = 2,
    RF_SERVICE_UD = 3,
    RF_SERVICE_CNP = 4,
    RF_SERVICE_XRC = 5,
};

enum rf_action {
    RF_ACTION_UNKNOWN,
    RF_ACTION_SEND,
    RF_ACTION_WRITE,
    RF_ACTION_READ,
    RF_ACTION_COMPARE_SWAP,
    RF_ACTION_FETCH_ADD,
    RF_ACTION_FLUSH,
    RF_ACTION_ATOMIC_WRITE,
    RF_ACTION_READ_RESPONSE,
    RF_ACTION_ACK,
    RF_ACTION_ATOMIC_ACK,
    RF_ACTION_CNP,
};

/* What an opcode's packets carry, in the order of the wire, and their place in a message. */
enum rf_trait {
    RF_HAS_XRCETH = 1 << 0,
    RF_HAS_DETH = 1 << 1,
    RF_HAS_FETH = 1 << 2,
    RF_HAS_RETH = 1 << 3,
    RF_HAS_ATOMIC_ETH = 1 << 4,
    RF_HAS_AETH = 1 << 5,
    RF_HAS_ATOMIC_ACK_ETH = 1 << 6,
    RF_HAS_IMMEDIATE = 1 << 7,
    RF_HAS_IETH = 1 << 8,
    RF_HAS_PAYLOAD = 1 << 9,
    RF_STARTS = 1 << 10, /* First or Only */
    RF_ENDS = 1 << 11,   /* Last or Only */
    RF_IS_REQUEST = 1 << 12,
    RF_IS_RESPONSE = 1 << 13,
};

/* Bits 6 and 5 of an AETH syndrome. */
enum rf_ack_kind {
    RF_ACK_POSITIVE = 0,
    RF_ACK_RNR = 1,
    RF_ACK_RESERVED = 2,
    RF_ACK_NAK = 3,
};

enum rf_nak_code {
    RF_NAK_SEQUENCE,
    RF_NAK_INVALID_REQUEST,
    RF_NAK_REMOTE_ACCESS,
    RF_NAK_REMOTE_OPERATION,
};

/* How far a packet could be read. The fields of all earlier layers are valid. */
enum rf_parsed {
    RF_PARSED_WHOLE,          /* all headers; a capture may still lack the payload */
    RF_PARSED_NOT_UDP,        /* not IP, not UDP, or a later fragment */
    RF_PARSED_CUT_BEFORE_UDP, /* the capture ends before the UDP header does */
    RF_PARSED_CUT_IN_BTH,
    RF_PARSED_CUT_AFTER_BTH, /* it ends in an extended header; payload_length is valid */
    RF_PARSED_BAD_LENGTH,    /* the IP length, the UDP length and the packet disagree */
    RF_PARSED_NO_BTH,        /* the packet is too short for a BTH and an ICRC */
    RF_PARSED_UNKNOWN_OPCODE,
    RF_PARSED_TOO_SHORT, /* for its opcode's headers and its padding */
};

/* All numbers are in host byte order. The pointers lead into the caller's bytes. */
struct rf_packet {
    enum rf_parsed parsed;
    const uint8_t *data;
    size_t length;   /* of the IP packet, by its own header */
    size_t captured; /* how much of that is at data */

    uint8_t ip_version;
    uint8_t ip_header_length;
    uint8_t source[RF_ADDRESS_BYTES]; /* IPv4 as ::ffff:a.b.c.d */
    uint8_t destination[RF_ADDRESS_BYTES];
    uint8_t traffic_class; /* with the ECN bits */
    uint8_t hop_limit;
    uint32_t flow_label;
    uint16_t ip_id;
    bool dont_fragment;
    bool more_fragments;
    uint16_t source_port;
    uint16_t dest_port;
    uint16_t udp_checksum;

    uint8_t opcode; /* BTH */
    enum rf_service service;
    enum rf_action action;
    unsigned traits;
    bool solicited;
    bool migrated;
    bool ack_request;
    uint8_t pad;
    uint8_t version;
    uint16_t pkey;
    uint8_t congestion; /* the byte of FECN, BECN and six reserved bits */
    uint8_t reserved;   /* the seven bits after AckReq */
    uint32_t dest_qp;
    uint32_t psn;

    uint32_t qkey; /* DETH */
    uint32_t source_qp;
    uint8_t flush_type; /* FETH */
    uint8_t flush_level;
    uint32_t extended_reserved; /* the reserved bits of the DETH or FETH */
    uint64_t address;           /* RETH and AtomicETH */
    uint32_t rkey;
    uint32_t dma_length;
    uint64_t swap_add;
    uint64_t compare;
    uint8_t syndrome; /* AETH */
    uint32_t msn;
    uint64_t original;  /* AtomicAckETH */
    uint32_t immediate; /* ImmDt or IETH */

    const uint8_t *payload;  /* NULL unless all of it, its padding and the ICRC were captured */
    uint32_t payload_length; /* without padding */
};

/* Reads a whole IP packet, whatever its UDP port. True if packet->parsed is RF_PARSED_WHOLE. */
bool rf_packet_parse(const uint8_t *data, size_t length, struct rf_packet *packet);

/* The same for the first `captured` bytes of a frame's `length`, which may end in link padding. */
bool rf_packet_parse_captured(const uint8_t *data, size_t captured, size_t length,
                              struct rf_packet *packet);

/* The ICRC that a packet should have, and the one that it has. It must be wholly captured, and long
 * enough for a BTH and an ICRC, as is any whose payload is not NULL. */
uint32_t rf_packet_icrc(const struct rf_packet *packet);
uint32_t rf_packet_stored_icrc(const struct rf_packet *packet);

/* Such as "SEND_ONLY", without the service; "UNKNOWN" if there is none. In static storage. */
const char *rf_opcode_name(uint8_t opcode);

/* Whether a request needs a response of its own, as a READ does. An ACK does not complete it. */
static inline bool rf_needs_response(enum rf_action action)
{
    return action != RF_ACTION_SEND && action != RF_ACTION_WRITE;
}

/* A big-endian number of 1 to 8 bytes. */
static inline uint64_t rf_big_endian(const uint8_t *bytes, unsigned count)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline enum rf_ack_kind rf_syndrome_kind(uint8_t syndrome)
{
    return (enum rf_ack_kind)(syndrome >> 5 & 3);
}

/* The credit code, the RNR delay's code, or an enum rf_nak_code. */
static inline uint8_t rf_syndrome_value(uint8_t syndrome)
{
    return syndrome & 0x1f;
}

static inline uint32_t rf_serial_add(uint32_t serial, uint32_t count)
{
    return (serial + count) & RF_SERIAL_MASK;
}

/* How far PSN or MSN `a` is after `b`: -2^23 to 2^23 - 1. */
static inline int32_t rf_serial_diff(uint32_t a, uint32_t b)
{
    return (int32_t)((a - b + RF_SERIAL_HALF) & RF_SERIAL_MASK) - RF_SERIAL_HALF;
}

#endif
