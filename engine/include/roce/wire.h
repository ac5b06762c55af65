/* The packet codec, for hosts that trace packets or play a peer. */
#ifndef ROCE_WIRE_H
#define ROCE_WIRE_H

#include <roce/types.h>

#define ROCE_PSN_MASK 0xffffffU
#define ROCE_ICRC_BYTES 4

/* A BTH opcode is a transport plus an operation. */
enum roce_transport {
    ROCE_TRANSPORT_RC = 0x00,
    ROCE_TRANSPORT_UC = 0x20,
    ROCE_TRANSPORT_UD = 0x60,
    ROCE_TRANSPORT_MASK = 0xe0,
};

enum roce_operation {
    ROCE_OP_SEND_FIRST = 0x00,
    ROCE_OP_SEND_MIDDLE = 0x01,
    ROCE_OP_SEND_LAST = 0x02,
    ROCE_OP_SEND_LAST_IMM = 0x03,
    ROCE_OP_SEND_ONLY = 0x04,
    ROCE_OP_SEND_ONLY_IMM = 0x05,
    ROCE_OP_WRITE_FIRST = 0x06,
    ROCE_OP_WRITE_MIDDLE = 0x07,
    ROCE_OP_WRITE_LAST = 0x08,
    ROCE_OP_WRITE_LAST_IMM = 0x09,
    ROCE_OP_WRITE_ONLY = 0x0a,
    ROCE_OP_WRITE_ONLY_IMM = 0x0b,
    ROCE_OP_READ_REQUEST = 0x0c,
    ROCE_OP_READ_RESPONSE_FIRST = 0x0d,
    ROCE_OP_READ_RESPONSE_MIDDLE = 0x0e,
    ROCE_OP_READ_RESPONSE_LAST = 0x0f,
    ROCE_OP_READ_RESPONSE_ONLY = 0x10,
    ROCE_OP_ACK = 0x11,
    ROCE_OP_ATOMIC_ACK = 0x12,
    ROCE_OP_COMPARE_SWAP = 0x13,
    ROCE_OP_FETCH_ADD = 0x14,
    ROCE_OP_SEND_LAST_INV = 0x16,
    ROCE_OP_SEND_ONLY_INV = 0x17,
    ROCE_OP_FLUSH = 0x1c,
    ROCE_OP_ATOMIC_WRITE = 0x1d,
    ROCE_OP_CNP = 0x81, /* a whole opcode */
};

/* An AETH syndrome is a kind plus five bits: credits, an RNR delay, or the NAK's code. */
enum roce_syndrome {
    ROCE_SYNDROME_ACK = 0x00,
    ROCE_SYNDROME_RNR = 0x20,
    ROCE_SYNDROME_NAK = 0x60,
    ROCE_SYNDROME_KIND_MASK = 0x60,
    ROCE_SYNDROME_VALUE_MASK = 0x1f,
    ROCE_ACK_NO_CREDITS = 0x1f,
    ROCE_NAK_SEQUENCE = 0x60,
    ROCE_NAK_INVALID_REQUEST = 0x61,
    ROCE_NAK_REMOTE_ACCESS = 0x62,
    ROCE_NAK_REMOTE_OPERATION = 0x63,
};

/* All headers of a packet, in host byte order. The opcode says which of them it carries. */
struct roce_headers {
    struct roce_gid source; /* its family decides between IPv4 and IPv6 */
    struct roce_gid destination;
    uint32_t flow_label;
    uint16_t ip_id;
    uint8_t traffic_class; /* with the ECN bits */
    uint8_t hop_limit;
    uint16_t source_port;
    uint16_t dest_port;

    uint8_t opcode; /* BTH */
    bool solicited;
    bool migrated;
    bool ack_request;
    uint16_t pkey;
    uint32_t dest_qp;
    uint32_t psn;

    uint32_t qkey; /* DETH */
    uint32_t source_qp;
    uint8_t flush_type; /* FETH */
    uint8_t flush_level;
    uint64_t address; /* RETH and AtomicETH */
    uint32_t rkey;
    uint32_t dma_length;
    uint64_t swap_add;
    uint64_t compare;
    uint8_t syndrome; /* AETH */
    uint32_t msn;
    uint64_t original;  /* AtomicAckETH */
    uint32_t immediate; /* ImmDt or IETH */

    uint32_t payload_length; /* without padding */
};

/* The length of the IP packet that these headers describe. */
size_t roce_wire_length(const struct roce_headers *headers);

/* Writes all but the payload and the ICRC into roce_wire_length bytes, which must be at most
 * 65,535, and returns the payload's offset. An unknown opcode gets a BTH alone. */
size_t roce_wire_encode(const struct roce_headers *headers, uint8_t *packet);

/* Reads a whole IP packet, but not its ICRC. Fails with -EBADMSG if it is not a well-formed UDP
 * packet with a BTH, the opcode's other headers, its padding and an ICRC. */
ROCE_MUST_USE int roce_wire_decode(const uint8_t *packet, size_t length,
                                   struct roce_headers *headers, size_t *payload_offset);

/* The ICRC that the packet should end with, least significant byte first; and a call that puts it
 * there. A packet too short for IP, UDP, BTH and ICRC gives 0, and is left alone. */
uint32_t roce_wire_icrc(const uint8_t *packet, size_t length);
void roce_wire_seal(uint8_t *packet, size_t length);

/* Such as "RC_SEND_ONLY", in static storage; NULL for an opcode that the engine does not know. */
const char *roce_wire_opcode_name(uint8_t opcode);

#endif
