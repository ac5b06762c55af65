/* The header fields that the specification leaves to the sender. docs/engine.md has our choices. */
#include "oracles/transport/transport.h"

enum {
    ACK_REQ_INTERVAL = 64,
    NO_CREDITS = 0x1f,
    DYNAMIC_PORTS = 0xc000,
    PORT_BITS = 14,
    FLOW_LABEL_BITS = 20,
};

/* As Linux: the flow label decides, and without one the two QP numbers stand in for it. */
static uint16_t source_port_of(const struct model_qp *qp, const struct rf_packet *packet,
                               uint32_t flow_label)
{
    uint64_t product = (uint64_t)qp->number * packet->dest_qp;
    uint64_t folded = product ^ product >> FLOW_LABEL_BITS;

    if (!flow_label)
        flow_label = (folded ^ folded >> 2 * FLOW_LABEL_BITS) % (1U << FLOW_LABEL_BITS);
    return DYNAMIC_PORTS | ((flow_label % (1U << PORT_BITS)) ^ flow_label >> PORT_BITS);
}

void rf_judge_choices(struct rf_judge *judge, const struct model_qp *qp,
                      const struct rf_packet *packet)
{
    uint64_t index = 0;
    const struct model_send *send =
        packet->traits & RF_IS_RESPONSE ? NULL : rf_model_send_of(qp, packet, &index);
    const struct roce_ah_attr *path = send && send->path ? send->path : &qp->attr.ah_attr;

    rf_expect_field(judge, RF_RULE_addressing, packet, "the UDP source port", packet->source_port,
                    source_port_of(qp, packet, path->flow_label));
    rf_expect_field(judge, RF_RULE_header_bits, packet, "the UDP checksum", packet->udp_checksum,
                    0);
    rf_expect_field(judge, RF_RULE_header_bits, packet, "MigReq", packet->migrated, false);
    rf_expect_field(judge, RF_RULE_header_bits, packet, "FECN and BECN", packet->congestion, 0);
    if (send)
        rf_expect_field(judge, RF_RULE_header_bits, packet, "AckReq", packet->ack_request,
                        qp->type == ROCE_QPT_RC &&
                            (packet->traits & RF_ENDS || (index + 1) % ACK_REQ_INTERVAL == 0));
    if (packet->traits & RF_HAS_AETH && rf_is_positive(packet))
        rf_expect_field(judge, RF_RULE_syndrome, packet, "the credit code",
                        rf_syndrome_value(packet->syndrome), NO_CREDITS);
}
