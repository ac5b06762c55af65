#include "transport/transmit.h"

#include "objects/ah.h"
#include "wire/ip.h"

#include <internal/opcodes.h>

static void stall(struct roce_qp *qp)
{
    if (!roce_timer_running(&qp->stall_timer))
        roce_timer_start(&qp->stall_timer, ROCE_STALL_NS);
}

/* Returns whether the host computes the ICRC. */
static bool let_host_route(const struct roce_engine *engine, struct roce_headers *headers,
                           size_t length)
{
    struct roce_route route = {
        headers->source,      headers->destination, headers->dest_qp, (uint32_t)length,
        headers->source_port, headers->dest_port,   headers->ip_id,   false};

    engine->host.route(engine->context, &route);
    headers->source_port = route.source_port;
    headers->dest_port = route.dest_port;
    headers->ip_id = route.ip_id;
    return route.host_seals;
}

static void fill_path(const struct roce_qp *qp, const struct roce_ah_attr *path,
                      struct roce_headers *headers)
{
    struct roce_device *device = qp->device;

    headers->source = device->attr.gids[path->sgid_index];
    headers->destination = path->dgid;
    headers->flow_label = path->flow_label;
    headers->traffic_class = path->traffic_class;
    headers->hop_limit = path->hop_limit ? path->hop_limit : ROCE_DEFAULT_HOP_LIMIT;
    headers->ip_id = ++device->last_ip_id;
    headers->source_port =
        roce_ip_source_port(path->flow_label, qp->entry.number, headers->dest_qp);
    headers->dest_port = device->attr.udp_port;
    headers->pkey = device->attr.pkeys[qp->attr.pkey_index];
}

struct roce_packet *roce_transmit_prepare(struct roce_qp *qp, const struct roce_ah_attr *path,
                                          struct roce_headers *headers, uint8_t **payload)
{
    struct roce_engine *engine = qp->object.engine;
    struct roce_packet *packet;

    fill_path(qp, path, headers);

    size_t length = roce_wire_length(headers);

    if (roce_packet_create(engine, length, &packet)) {
        stall(qp);
        return NULL;
    }
    packet->host_seals = engine->host.route && let_host_route(engine, headers, length);
    *payload = packet->data + roce_wire_encode(headers, packet->data);
    return packet;
}

static void seal(struct roce_packet *packet)
{
    if (packet->host_seals)
        memset(packet->data + packet->length - ROCE_ICRC_BYTES, 0, ROCE_ICRC_BYTES);
    else
        roce_wire_seal(packet->data, packet->length);
}

bool roce_transmit(struct roce_qp *qp, struct roce_packet *packet)
{
    struct roce_engine *engine = qp->object.engine;
    struct roce_device *device = qp->device;

    seal(packet);
    roce_get(&qp->object);
    packet->sender = qp;
    qp->packets_at_host++;

    packet->references++; /* the host's, which it may drop before it returns */
    bool refused = engine->host.transmit(engine->context, packet) != 0;

    roce_packet_emit(packet, ROCE_EVENT_PACKET_OUT, &qp->object, refused);
    if (refused) {
        /* Undone by hand, because a release would wake the QP at once. */
        packet->references--;
        packet->sender = NULL;
        qp->packets_at_host--;
        roce_put(&qp->object);
        roce_count(device, ROCE_COUNTER_TRANSMITS_REFUSED);
        stall(qp);
    } else {
        roce_count(device, ROCE_COUNTER_SENT_PACKETS);
        device->counters[ROCE_COUNTER_SENT_BYTES] += packet->length;
    }
    roce_packet_release(packet);
    return !refused;
}
