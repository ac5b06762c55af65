/* QP1, which the verbs model leaves out: it sends what the CM hands it, and passes on what arrives.
 */
#include "oracles/cm/cm.h"
#include "oracles/model/model.h"

#include <string.h>

RF_CHECK(not_sent, "cm-message-not-sent")
RF_CHECK(wrong_packet, "cm-wrong-packet")
RF_CHECK(not_taken, "cm-message-not-taken")
RF_CHECK(foreign_message, "cm-foreign-message-taken")

#define GSI_QKEY 0x80010000U

/* The limits of docs/cm.md. */
enum {
    MAX_UNSENT = 1024,
    MAX_UNSEEN = 16,
};

enum {
    DEST_QP_IN_BTH = 5
};

const struct cm_datagram *rf_cm_handed_over(struct cm_node *node, struct cm_device *device,
                                            const struct roce_event *event)
{
    struct cm_datagram *datagram = rf_scratch(node->run, sizeof(*datagram));

    datagram->to = *event->cm_send.to;
    datagram->pkey_index = event->cm_send.pkey_index;
    memcpy(datagram->mad, event->cm_send.mad, CM_MAD_BYTES);
    if (!device)
        return datagram;
    if (event->cm_send.lost && !cm_starved(node) && device->unsent < MAX_UNSENT)
        rf_check_not_sent(node->run, "it is dropped, and %u wait", device->unsent);
    /* A forged request can come from an address that no packet can go to. */
    if (event->cm_send.lost || rf_cm_is_wildcard(&datagram->to.dgid))
        return datagram;
    *(device->outbox ? &device->newest->next : &device->outbox) = datagram;
    device->newest = datagram;
    device->unsent++;
    return datagram;
}

/* Most packets are for other QPs, and are not worth parsing again. */
static bool parse_for_qp1(const uint8_t *data, size_t length, struct rf_packet *packet)
{
    if (length < RF_IPV4_BYTES + CM_MAD_BYTES)
        return false;

    const uint8_t *bth = data + (data[0] >> 4 == 4 ? RF_IPV4_BYTES : RF_IPV6_BYTES) + RF_UDP_BYTES;

    return rf_big_endian(bth + DEST_QP_IN_BTH, 3) == RF_GSI_QP &&
           rf_packet_parse(data, length, packet) && packet->service == RF_SERVICE_UD;
}

static int gid_index_of(const struct cm_device *device, const uint8_t *address)
{
    struct roce_gid ip = rf_cm_read_ip(address, false);

    return rf_cm_gid_index(device, &ip);
}

static const char *difference(const struct cm_device *device, const struct rf_packet *packet)
{
    const struct cm_datagram *due = device->outbox;

    if (!due)
        return "the CM has no message waiting";
    if (packet->payload_length != CM_MAD_BYTES ||
        memcmp(packet->payload, due->mad, CM_MAD_BYTES) != 0)
        return "it does not hold the CM's oldest message";
    if (gid_index_of(device, packet->source) != due->to.sgid_index ||
        memcmp(packet->destination, due->to.dgid.raw, RF_ADDRESS_BYTES) != 0)
        return "its addresses are not the message's";
    if (packet->traffic_class != due->to.traffic_class ||
        packet->hop_limit != (due->to.hop_limit ? due->to.hop_limit : CM_HOP_LIMIT) ||
        (packet->ip_version == 6 && packet->flow_label != due->to.flow_label))
        return "its traffic class, hop limit or flow label is not the message's";
    return packet->pkey == device->attr.pkeys[due->pkey_index] ? NULL
                                                               : "its P_Key is not the message's";
}

void rf_cm_packet_out(struct cm_node *node, const uint8_t *data, size_t length)
{
    struct rf_packet packet;
    struct cm_device *device = node->devices;

    if (!parse_for_qp1(data, length, &packet) || packet.source_qp != RF_GSI_QP)
        return;
    while (device && gid_index_of(device, packet.source) < 0)
        device = device->next;

    const char *why = device ? difference(device, &packet) : "its device is removed";

    if (why)
        rf_check_wrong_packet(node->run, "QP1 sends a packet, but %s", why);
    device->outbox = device->outbox->next;
    device->unsent--;
}

void rf_cm_packet_in(struct cm_device *device, const uint8_t *data, size_t length)
{
    struct rf_packet packet;

    if (!device || !parse_for_qp1(data, length, &packet) || packet.payload_length != CM_MAD_BYTES ||
        packet.qkey != GSI_QKEY || packet.dest_port != device->attr.udp_port ||
        gid_index_of(device, packet.destination) < 0 || !rf_model_packet_is_intact(&packet))
        return;
    /* QP1 is in every partition of its port. */
    for (uint32_t i = 0; i < device->attr.pkey_count; i++) {
        if (!rf_model_pkeys_match(device->attr.pkeys[i], packet.pkey))
            continue;
        device->pkey_indexes |= 1U << i;
        device->must_arrive += device->may_arrive++ < MAX_UNSEEN;
        return;
    }
}

void rf_cm_packet_taken(const struct cm_node *node, struct cm_device *device, unsigned pkey_index)
{
    if (!device->may_arrive || pkey_index >= ROCE_MAX_PKEYS ||
        !(device->pkey_indexes >> pkey_index & 1))
        rf_check_foreign_message(node->run, "%s, with P_Key index %u", rf_cm_cause_text(node),
                                 pkey_index);
    device->may_arrive--;
    device->must_arrive -= device->must_arrive > 0;
}

void rf_cm_check_qp1_idle(const struct cm_node *node, const struct cm_device *device)
{
    if (device->outbox)
        rf_check_not_sent(node->run, "%u wait at device %u", device->unsent, device->handle);
    if (device->must_arrive)
        rf_check_not_taken(node->run, "%u have reached device %u", device->must_arrive,
                           device->handle);
}
