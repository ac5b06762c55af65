/* The rules that one packet can break by itself. */
#include "rules.h"

#define MAX_MESSAGE 0x80000000U

enum {
    WORD_BYTES = 4,
    CNP_BYTES = 16,
    CONGESTION_RESERVED = 0x3f,  /* in BTH byte 4 */
    ADAPTIVE_ROUTING_BIT = 0x40, /* some NICs use the bit after AckReq */
    SYNDROME_RESERVED = 0x80,
    FIRST_VENDOR_OPCODE = 0xc0,
    PARTITION_MASK = 0x7fff,
    IPV4_CHECKSUM_OFFSET = 10,
    IPV4_IN_ADDRESS = 12,
};

bool rf_ipv4_checksum_holds(const struct rf_packet *packet)
{
    uint32_t sum = 0;
    for (unsigned i = 0; i < packet->ip_header_length; i += 2)
        sum += rf_big_endian(packet->data + i, 2);
    return sum % 0xffff == 0;
}

/* Annex A17.3.1. A capture on the sending host may precede its checksum offload. */
static void judge_ip(struct rf_judge *judge, const struct rf_packet *packet)
{
    if (packet->ip_version == 6) {
        if (!packet->flow_label)
            judge->remark(judge, RF_NOTE_FLOW_LABEL);
        return;
    }
    bool offloaded = !judge->exact && !rf_big_endian(packet->data + IPV4_CHECKSUM_OFFSET, 2);
    if (packet->ip_header_length != RF_IPV4_BYTES)
        rf_breach(judge, RF_RULE_ip_header, packet, "the IPv4 header has options");
    else if (!offloaded && !rf_ipv4_checksum_holds(packet))
        rf_breach(judge, RF_RULE_ip_header, packet, "the IPv4 checksum is wrong");
    else if (judge->exact && !packet->dont_fragment)
        rf_breach(judge, RF_RULE_ip_header, packet, "Don't Fragment is not set");
}

static bool judge_unknown_opcode(struct rf_judge *judge, const struct rf_packet *packet)
{
    bool defined = packet->service == RF_SERVICE_RD || packet->opcode >= FIRST_VENDOR_OPCODE;
    if (defined && !judge->exact)
        judge->remark(judge, RF_UNJUDGED_FOREIGN_OPCODE);
    else
        rf_breach(judge, RF_RULE_unknown_opcode, packet, "opcode %#x, to QP %#x with PSN %#x",
                  packet->opcode, packet->dest_qp, packet->psn);
    return false;
}

static bool judge_framing(struct rf_judge *judge, const struct rf_packet *packet)
{
    if (packet->more_fragments) {
        rf_breach(judge, RF_RULE_ip_header, packet, "the packet is an IP fragment");
        return false;
    }
    switch (packet->parsed) {
    case RF_PARSED_WHOLE:
    case RF_PARSED_CUT_AFTER_BTH:
        return true;
    case RF_PARSED_CUT_BEFORE_UDP:
    case RF_PARSED_CUT_IN_BTH:
        judge->remark(judge, RF_UNJUDGED_HEADERS_CUT);
        return false;
    case RF_PARSED_UNKNOWN_OPCODE:
        return judge_unknown_opcode(judge, packet);
    case RF_PARSED_NOT_UDP:
    case RF_PARSED_BAD_LENGTH:
        rf_breach(judge, RF_RULE_malformed, packet,
                  "its IP header (%zu bytes), its UDP header and its frame disagree",
                  packet->length);
        return false;
    default:
        rf_breach(judge, RF_RULE_malformed, packet,
                  "%zu bytes are too few for its headers, padding and ICRC", packet->length);
        return false;
    }
}

static bool judge_icrc(struct rf_judge *judge, const struct rf_packet *packet)
{
    if (!packet->payload) {
        judge->remark(judge, packet->parsed == RF_PARSED_WHOLE ? RF_UNJUDGED_PAYLOAD_CUT
                                                               : RF_UNJUDGED_HEADERS_CUT);
        return true;
    }
    uint32_t due = rf_packet_icrc(packet);
    uint32_t stored = rf_packet_stored_icrc(packet);
    if (due != stored)
        rf_breach(judge, RF_RULE_icrc, packet, "the ICRC is %#010x, not %#010x", stored, due);
    return due == stored;
}

/* Receivers ignore the pad's value, but from our engine anything but zeroes is a leak. */
static void judge_pad_bytes(struct rf_judge *judge, const struct rf_packet *packet)
{
    if (!packet->payload || !rf_big_endian(packet->payload + packet->payload_length, packet->pad))
        return;
    if (judge->exact)
        rf_breach(judge, RF_RULE_padding, packet, "the pad bytes are not zero");
    judge->remark(judge, RF_NOTE_PAD_BYTES);
}

static bool may_solicit(const struct rf_packet *packet)
{
    return packet->traits & RF_ENDS &&
           (packet->action == RF_ACTION_SEND || packet->traits & RF_HAS_IMMEDIATE);
}

static void judge_reserved(struct rf_judge *judge, const struct rf_packet *packet, uint32_t bits,
                           const char *field)
{
    bool several = bits & (bits - 1);
    if (bits)
        rf_breach(judge, RF_RULE_header_bits, packet, "reserved bit%s %#04x of %s %s set",
                  several ? "s" : "", bits, field, several ? "are" : "is");
}

/* The ICRC masks all of BTH byte 4, so the network may change it, and no receiver can mind. */
static void judge_masked_bits(struct rf_judge *judge, const struct rf_packet *packet)
{
    unsigned bits = packet->congestion & CONGESTION_RESERVED;
    if (judge->exact)
        judge_reserved(judge, packet, bits, "BTH byte 4");
    for (unsigned note = RF_NOTE_MASKED_BIT; bits; note++, bits >>= 1)
        if (bits & 1)
            judge->remark(judge, note);
}

static void judge_bits(struct rf_judge *judge, const struct rf_packet *packet)
{
    uint8_t reserved = packet->reserved;
    if (!judge->exact && reserved & ADAPTIVE_ROUTING_BIT) {
        judge->remark(judge, RF_NOTE_VENDOR_BIT);
        reserved ^= ADAPTIVE_ROUTING_BIT;
    }
    if (packet->version)
        rf_breach(judge, RF_RULE_header_bits, packet, "transport version %u", packet->version);
    judge_masked_bits(judge, packet);
    judge_reserved(judge, packet, reserved, "BTH byte 8");
    judge_reserved(judge, packet, packet->extended_reserved,
                   packet->action == RF_ACTION_FLUSH ? "the FETH" : "DETH byte 4");
    if (packet->solicited && !may_solicit(packet))
        rf_breach(judge, RF_RULE_header_bits, packet,
                  "Solicited Event is set, but the packet completes no receive");
    if (judge->exact && packet->ack_request && packet->traits & RF_IS_RESPONSE)
        rf_breach(judge, RF_RULE_header_bits, packet, "a response has AckReq set");
}

const char *rf_syndrome_fault(const struct rf_packet *packet)
{
    enum rf_ack_kind kind = rf_syndrome_kind(packet->syndrome);
    if (packet->syndrome & SYNDROME_RESERVED || kind == RF_ACK_RESERVED ||
        (kind == RF_ACK_NAK && rf_syndrome_value(packet->syndrome) > RF_NAK_REMOTE_OPERATION))
        return "is reserved";
    if (kind != RF_ACK_POSITIVE && packet->action != RF_ACTION_ACK)
        return "is a NAK, which only an Acknowledge packet may carry";
    return NULL;
}

static void judge_syndrome(struct rf_judge *judge, const struct rf_packet *packet)
{
    const char *fault = rf_syndrome_fault(packet);
    if (fault)
        rf_breach(judge, RF_RULE_syndrome, packet, "syndrome %#x %s", packet->syndrome, fault);
}

static bool is_multicast(const struct rf_packet *packet)
{
    return packet->ip_version == 4 ? packet->destination[IPV4_IN_ADDRESS] >> 4 == 0xe
                                   : packet->destination[0] == 0xff;
}

static void judge_recipient(struct rf_judge *judge, const struct rf_packet *packet)
{
    bool datagram = packet->service == RF_SERVICE_UD;
    if (packet->action == RF_ACTION_CNP)
        return;
    if (!(packet->pkey & PARTITION_MASK))
        rf_breach(judge, RF_RULE_addressing, packet, "P_Key %#x is invalid", packet->pkey);
    if (!packet->dest_qp || (packet->dest_qp == RF_GSI_QP && !datagram))
        rf_breach(judge, RF_RULE_addressing, packet, "that QP cannot take this packet");
    if (is_multicast(packet) && !(datagram && packet->dest_qp == RF_MULTICAST_QP))
        rf_breach(judge, RF_RULE_addressing, packet, "multicast is for UD, and QP 0xffffff");
}

bool rf_judge_form(struct rf_judge *judge, const struct rf_packet *packet)
{
    if (!judge_framing(judge, packet) || !judge_icrc(judge, packet))
        return false;
    judge_ip(judge, packet);
    judge_pad_bytes(judge, packet);
    judge_bits(judge, packet);
    judge_syndrome(judge, packet);
    /* Our engine sends where its application says, which the plugin compares. */
    if (!judge->exact)
        judge_recipient(judge, packet);
    return true;
}

uint32_t rf_packet_mtu(const struct rf_packet *packet)
{
    uint32_t length = packet->payload_length;
    bool is_mtu = length >= RF_MIN_MTU && length <= RF_MAX_MTU && !(length & (length - 1));
    return is_mtu && packet->traits & RF_HAS_PAYLOAD && !(packet->traits & RF_ENDS) ? length : 0;
}

/* The one length that an opcode's payload can have, or -1. */
static int fixed_length(const struct rf_packet *packet)
{
    if (packet->action == RF_ACTION_CNP)
        return CNP_BYTES;
    if (packet->action == RF_ACTION_ATOMIC_WRITE)
        return RF_ATOMIC_BYTES;
    return packet->traits & RF_HAS_PAYLOAD ? -1 : 0;
}

static void judge_payload_length(struct rf_judge *judge, const struct rf_packet *packet,
                                 uint32_t mtu)
{
    uint32_t length = packet->payload_length;
    int fixed = fixed_length(packet);
    if (fixed >= 0) {
        if (length != (uint32_t)fixed)
            rf_breach(judge, RF_RULE_payload_length, packet, "%u bytes, not %d", length, fixed);
    } else if (!(packet->traits & RF_ENDS)) {
        if (!rf_packet_mtu(packet) || (mtu && length != mtu))
            rf_breach(judge, RF_RULE_payload_length, packet,
                      "%u bytes, but a First or Middle packet carries the path MTU", length);
    } else if (length > (mtu ? mtu : RF_MAX_MTU)) {
        rf_breach(judge, RF_RULE_payload_length, packet, "%u bytes exceed the path MTU", length);
    } else if (!length && !(packet->traits & RF_STARTS)) {
        rf_breach(judge, RF_RULE_payload_length, packet, "a Last packet is empty");
    }
}

static void judge_dma_length(struct rf_judge *judge, const struct rf_packet *packet)
{
    if (packet->action == RF_ACTION_FLUSH)
        return;
    if (packet->dma_length > MAX_MESSAGE)
        rf_breach(judge, RF_RULE_dma_length, packet, "%u bytes exceed the largest message",
                  packet->dma_length);
    else if (packet->traits & RF_HAS_PAYLOAD &&
             (packet->traits & RF_ENDS ? packet->dma_length != packet->payload_length
                                       : packet->dma_length <= packet->payload_length))
        rf_breach(judge, RF_RULE_dma_length, packet, "it carries %u bytes, and announces %u",
                  packet->payload_length, packet->dma_length);
}

void rf_judge_lengths(struct rf_judge *judge, const struct rf_packet *packet, uint32_t mtu)
{
    if ((packet->payload_length + packet->pad) % WORD_BYTES)
        rf_breach(judge, RF_RULE_padding, packet, "%u bytes and a pad of %u are not whole words",
                  packet->payload_length, packet->pad);
    judge_payload_length(judge, packet, mtu);
    if (packet->traits & RF_HAS_RETH && packet->parsed == RF_PARSED_WHOLE)
        judge_dma_length(judge, packet);
}
