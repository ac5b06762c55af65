/* Which QPs a packet that arrives at a device is for. */
#include "oracles/model/intact.h"
#include "oracles/model/internal.h"

#include <string.h>

enum {
    PKEY_FULL_MEMBER = 0x8000,
    WORD_BYTES = 4,
};

static bool same_address(const uint8_t *address, const struct roce_gid *gid)
{
    return memcmp(address, gid->raw, RF_ADDRESS_BYTES) == 0;
}

static struct roce_gid gid_of(const uint8_t *address)
{
    struct roce_gid gid;

    memcpy(gid.raw, address, RF_ADDRESS_BYTES);
    return gid;
}

static bool ip_header_is_valid(const struct rf_packet *packet)
{
    struct roce_gid source = gid_of(packet->source);
    struct roce_gid destination = gid_of(packet->destination);

    if (packet->ip_version != 4)
        return !roce_gid_is_ipv4(&source) && !roce_gid_is_ipv4(&destination);
    return packet->ip_header_length == RF_IPV4_BYTES && !packet->more_fragments &&
           rf_ipv4_checksum_holds(packet);
}

/* An opcode that nobody knows passes, for the responder to refuse. */
bool rf_model_packet_is_intact(const struct rf_packet *packet)
{
    size_t least = (size_t)packet->ip_header_length + RF_UDP_BYTES + RF_BTH_BYTES + packet->pad +
                   RF_ICRC_BYTES;
    /* The engine has neither RD nor XRC, and so does not know how long their headers are. */
    bool is_unknown = packet->parsed == RF_PARSED_UNKNOWN_OPCODE ||
                      (packet->parsed == RF_PARSED_TOO_SHORT &&
                       (packet->service == RF_SERVICE_RD || packet->service == RF_SERVICE_XRC));

    if (packet->parsed != RF_PARSED_WHOLE && !is_unknown)
        return false;
    return packet->version == 0 && packet->length >= least && packet->length % WORD_BYTES == 0 &&
           ip_header_is_valid(packet) && rf_packet_icrc(packet) == rf_packet_stored_icrc(packet);
}

bool rf_model_bytes_are_intact(const uint8_t *bytes, size_t length)
{
    struct rf_packet packet;

    rf_packet_parse(bytes, length, &packet);
    return rf_model_packet_is_intact(&packet);
}

#define COMPARE(field)                                                                             \
    if (ours.field != theirs->field)                                                               \
    return #field

const char *rf_model_misread_field(const uint8_t *bytes, size_t length,
                                   const struct roce_headers *theirs)
{
    struct rf_packet ours;

    if (!rf_packet_parse(bytes, length, &ours) || ours.service == RF_SERVICE_RD ||
        ours.service == RF_SERVICE_XRC)
        return NULL;
    COMPARE(flow_label);
    COMPARE(ip_id);
    COMPARE(traffic_class);
    COMPARE(hop_limit);
    COMPARE(source_port);
    COMPARE(dest_port);
    COMPARE(opcode);
    COMPARE(solicited);
    COMPARE(migrated);
    COMPARE(ack_request);
    COMPARE(pkey);
    COMPARE(dest_qp);
    COMPARE(psn);
    COMPARE(qkey);
    COMPARE(source_qp);
    COMPARE(flush_type);
    COMPARE(flush_level);
    COMPARE(address);
    COMPARE(rkey);
    COMPARE(dma_length);
    COMPARE(swap_add);
    COMPARE(compare);
    COMPARE(syndrome);
    COMPARE(msn);
    COMPARE(original);
    COMPARE(immediate);
    if (!same_address(ours.source, &theirs->source))
        return "source";
    return same_address(ours.destination, &theirs->destination) ? NULL : "destination";
}

static bool has_address(const struct model_device *device, const uint8_t *address)
{
    for (uint32_t i = 0; i < device->attr.gid_count; i++)
        if (same_address(address, &device->attr.gids[i]))
            return true;
    return false;
}

static bool is_addressed(struct model_qp *qp, const struct rf_packet *packet)
{
    const struct model_device *device = qp->object.device;
    const struct roce_ah_attr *path = &qp->attr.ah_attr;

    if (packet->dest_qp == RF_MULTICAST_QP) {
        struct roce_gid group = gid_of(packet->destination);

        return *rf_model_membership(qp, &group) != NULL;
    }
    if (packet->dest_qp != qp->number)
        return false;
    if (qp->type == ROCE_QPT_UD)
        return has_address(device, packet->destination);
    return same_address(packet->source, &path->dgid) &&
           same_address(packet->destination, &device->attr.gids[path->sgid_index]);
}

/* Two limited members of a partition cannot talk to each other (10.9.3). */
bool rf_model_pkeys_match(uint16_t a, uint16_t b)
{
    return !((a ^ b) & ~PKEY_FULL_MEMBER) && (a | b) & PKEY_FULL_MEMBER;
}

const char *rf_model_key_mismatch(const struct model_qp *qp, const struct rf_packet *packet)
{
    if (!rf_model_pkeys_match(qp->object.device->attr.pkeys[qp->attr.pkey_index], packet->pkey))
        return "its P_Key does not match";
    if (packet->traits & RF_HAS_DETH && packet->qkey != qp->attr.qkey)
        return "its Q_Key does not match";
    return NULL;
}

static bool is_admitted(const struct model_qp *qp, const struct rf_packet *packet)
{
    return packet->service == rf_model_service(qp) &&
           (packet->traits & RF_IS_RESPONSE ? model_sends(qp) : model_receives(qp)) &&
           !rf_model_key_mismatch(qp, packet);
}

void rf_model_packet_arrived(struct rf_model *model, const struct model_device *device)
{
    const struct rf_packet *packet = &model->packet;

    /* The wire oracle has checked the form of the engines' own packets. */
    if ((model->forged && !rf_model_packet_is_intact(packet)) ||
        packet->dest_port != device->attr.udp_port)
        return;
    for (struct model_object *o = model->node->live[ROCE_OBJECT_QP]; o; o = o->next) {
        struct model_qp *qp = (struct model_qp *)o;
        struct model_arrivals *arrivals = rf_model_arrivals(qp, packet);

        if (o->device != device || !is_addressed(qp, packet) || !is_admitted(qp, packet))
            continue;
        if (qp->reads_late && arrivals == &qp->requests &&
            arrivals->possible < ROCE_MAX_QUEUED_PACKETS)
            rf_model_request_waits(model, qp);
        arrivals->certain += arrivals->possible < ROCE_MAX_QUEUED_PACKETS;
        arrivals->possible++;
    }
}

void rf_model_arrival_taken(struct model_qp *qp, const struct rf_packet *packet)
{
    struct model_arrivals *arrivals = rf_model_arrivals(qp, packet);

    arrivals->possible -= arrivals->possible > 0;
    arrivals->certain -= arrivals->certain > 0;
    if (arrivals == &qp->requests && qp->responder.waiting)
        qp->responder.waiting = qp->responder.waiting->next;
}

void rf_model_fault(struct model_node *node, enum rf_fault fault, unsigned depth)
{
    node->faults[depth] |= MODEL_BIT(fault);
    if (fault != RF_FAULT_ALLOCATION)
        return;
    /* Nothing tries again to make a member's copy of a multicast packet, or a last NAK. */
    for (struct model_object *o = node->live[ROCE_OBJECT_QP]; o; o = o->next) {
        struct model_qp *qp = (struct model_qp *)o;

        qp->may_stall = true;
        qp->requests.certain -= qp->groups && qp->requests.certain > 0;
        qp->responder.naks.due &= ~(uint32_t)MODEL_FATAL_NAKS;
    }
}
