/* The port: it checks each packet that arrives, and queues it for a QP's responder or completer. */
#include "objects/multicast.h"
#include "transport/qp_state.h"
#include "wire/ip.h"

#include <internal/opcodes.h>

static bool icrc_matches(const struct roce_packet *packet)
{
    uint32_t stored =
        __builtin_bswap32(roce_load32(packet->data + packet->length - ROCE_ICRC_BYTES));

    return stored == roce_wire_icrc(packet->data, packet->length);
}

static bool addressed_to(const struct roce_device *device, const struct roce_headers *headers)
{
    if (device->removed || headers->dest_port != device->attr.udp_port)
        return false;
    if (roce_gid_is_multicast(&headers->destination))
        return headers->dest_qp == ROCE_MULTICAST_QPN;
    return roce_device_find_gid(device, &headers->destination) >= 0;
}

static enum roce_outcome check_packet(struct roce_packet *packet, bool icrc_checked)
{
    struct roce_device *device = packet->receiver;
    struct roce_headers *headers = &packet->headers;
    size_t payload_offset;

    if (roce_wire_decode(packet->data, packet->length, headers, &payload_offset))
        return ROCE_OUTCOME_MALFORMED;
    if (!icrc_checked && !icrc_matches(packet))
        return ROCE_OUTCOME_BAD_ICRC;
    if (!addressed_to(device, headers))
        return ROCE_OUTCOME_BAD_ADDRESS;

    packet->payload_offset = (uint32_t)payload_offset;
    packet->traits = roce_opcode_traits(headers->opcode);
    if ((headers->traffic_class & ROCE_ECN_MASK) == ROCE_ECN_CONGESTED)
        roce_count(device, ROCE_COUNTER_ECN_MARKS_RECEIVED);
    return headers->opcode == ROCE_OP_CNP ? ROCE_OUTCOME_CONGESTION : ROCE_OUTCOME_OK;
}

/* QP1 is in every partition of its port. */
static bool find_pkey(const struct roce_qp *qp, struct roce_packet *packet)
{
    const struct roce_device_attr *port = &qp->device->attr;

    for (uint32_t i = 0; i < port->pkey_count; i++) {
        if ((i == qp->attr.pkey_index || qp->init.qp_type == ROCE_QPT_GSI) &&
            roce_pkeys_match(port->pkeys[i], packet->headers.pkey)) {
            packet->pkey_index = (uint16_t)i;
            return true;
        }
    }
    return false;
}

static bool on_path(const struct roce_qp *qp, const struct roce_headers *headers)
{
    const struct roce_ah_attr *path = &qp->attr.ah_attr;

    return roce_gid_equal(&headers->source, &path->dgid) &&
           roce_gid_equal(&headers->destination, &qp->device->attr.gids[path->sgid_index]);
}

static struct roce_packet_queue *queue_for(struct roce_qp *qp, const struct roce_packet *packet)
{
    return packet->traits & ROCE_IS_RESPONSE ? &qp->responses : &qp->requests;
}

static enum roce_outcome check_for_qp(struct roce_qp *qp, struct roce_packet *packet)
{
    const struct roce_headers *headers = &packet->headers;

    if ((headers->opcode & ROCE_TRANSPORT_MASK) != roce_qp_transport(qp))
        return ROCE_OUTCOME_WRONG_TRANSPORT;
    if (!(packet->traits & ROCE_IS_RESPONSE ? roce_qp_sends(qp) : roce_qp_receives(qp)))
        return ROCE_OUTCOME_WRONG_STATE;
    if (!find_pkey(qp, packet))
        return ROCE_OUTCOME_BAD_PKEY;
    if (!roce_qp_is_datagram(qp) && !on_path(qp, headers))
        return ROCE_OUTCOME_BAD_ADDRESS;
    if ((packet->traits & ROCE_HAS_DETH) && headers->qkey != qp->attr.qkey)
        return ROCE_OUTCOME_BAD_QKEY;
    return queue_for(qp, packet)->count < ROCE_MAX_QUEUED_PACKETS ? ROCE_OUTCOME_OK
                                                                  : ROCE_OUTCOME_NO_MEMORY;
}

static enum roce_counter counter_for(enum roce_outcome outcome)
{
    switch (outcome) {
    case ROCE_OUTCOME_MALFORMED:
        return ROCE_COUNTER_MALFORMED_PACKETS;
    case ROCE_OUTCOME_BAD_ICRC:
        return ROCE_COUNTER_BAD_ICRC;
    case ROCE_OUTCOME_BAD_PKEY:
        return ROCE_COUNTER_BAD_PKEY;
    case ROCE_OUTCOME_BAD_QKEY:
        return ROCE_COUNTER_BAD_QKEY;
    case ROCE_OUTCOME_CONGESTION:
        return ROCE_COUNTER_CNPS_RECEIVED;
    default:
        return ROCE_COUNTER_UNDELIVERABLE_PACKETS;
    }
}

static void drop_at_port(struct roce_packet *packet, enum roce_outcome outcome)
{
    struct roce_device *device = packet->receiver;

    roce_count(device, counter_for(outcome));
    roce_emit_step(device->object.engine, device->object.handle, ROCE_ROLE_PORT, 0,
                   packet->headers.opcode, outcome);
    roce_packet_release(packet);
}

static void deliver(struct roce_qp *qp, struct roce_packet *packet)
{
    enum roce_outcome outcome = check_for_qp(qp, packet);

    roce_qp_emit_step(qp, ROCE_ROLE_PORT, packet->headers.opcode, outcome);
    if (outcome != ROCE_OUTCOME_OK) {
        roce_count(qp->device, counter_for(outcome));
        roce_packet_release(packet);
        return;
    }
    roce_task_wake(packet->traits & ROCE_IS_RESPONSE ? &qp->completer_task : &qp->responder_task);
    roce_packet_queue_push(queue_for(qp, packet), packet);
    roce_yield(qp->object.engine);
}

/* Each member gets a packet of its own. The lock keeps the group as it is meanwhile. */
static void deliver_to_group(struct roce_packet *packet)
{
    struct roce_device *device = packet->receiver;
    struct roce_engine *engine = device->object.engine;
    enum roce_outcome outcome = ROCE_OUTCOME_NO_RECIPIENT;

    roce_lock(engine);
    ROCE_LIST_EACH (link, &device->memberships) {
        struct roce_membership *member = ROCE_CONTAINER_OF(link, struct roce_membership, link);

        if (!roce_gid_equal(&member->group, &packet->headers.destination))
            continue;

        struct roce_packet *clone = roce_packet_clone(packet);

        if (clone)
            deliver(member->qp, clone);
        if (outcome != ROCE_OUTCOME_NO_MEMORY)
            outcome = clone ? ROCE_OUTCOME_OK : ROCE_OUTCOME_NO_MEMORY;
    }
    if (outcome == ROCE_OUTCOME_OK)
        roce_packet_release(packet);
    else
        drop_at_port(packet, outcome);
    roce_unlock(engine);
}

/* The packet holds a reference to its receiver. */
static void take_in(struct roce_packet *packet, bool icrc_checked)
{
    struct roce_device *device = packet->receiver;

    roce_packet_leave_sender(packet);
    roce_packet_emit(packet, ROCE_EVENT_PACKET_IN, &device->object, false);
    roce_count(device, ROCE_COUNTER_RECEIVED_PACKETS);
    device->counters[ROCE_COUNTER_RECEIVED_BYTES] += packet->length;

    enum roce_outcome outcome = check_packet(packet, icrc_checked);
    struct roce_qp *qp = roce_device_find_qp(device, packet->headers.dest_qp);

    if (outcome != ROCE_OUTCOME_OK)
        drop_at_port(packet, outcome);
    else if (roce_gid_is_multicast(&packet->headers.destination))
        deliver_to_group(packet);
    else if (qp)
        deliver(qp, packet);
    else
        drop_at_port(packet, ROCE_OUTCOME_NO_RECIPIENT);
}

void roce_device_receive(struct roce_device *device, struct roce_packet *packet, unsigned flags)
{
    roce_get(&device->object);
    packet->receiver = device;
    take_in(packet, flags & ROCE_RECEIVE_ICRC_CHECKED);
}

void roce_packet_loop_back(struct roce_packet *packet)
{
    struct roce_device *device = packet->sender->device;

    roce_get(&device->object);
    packet->receiver = device;
    take_in(packet, true);
}
