/* The packets that have no process to go to: connect requests, and those for a vacant slot. */
#include "exec/daemon/daemon.h"

/* Programs such as perftest connect while their peer is about to listen, and count on a real
 * network to be slower than that peer. So a request waits a little before it is rejected. */
#define LISTENER_PATIENCE (500 * ROCE_MILLISECONDS)
#define LOOK_INTERVAL ROCE_MILLISECONDS

struct cm_packet {
    struct roce_headers headers;
    struct roce_mad mad;
    size_t slot; /* of a request, who has its port */
    bool lacks_listener;
};

static bool decode(const struct roce_daemon *daemon, struct roce_packet *packet,
                   struct cm_packet *cm)
{
    enum roce_cm_port_space space;
    struct roce_cm_address source;
    struct roce_cm_address destination;

    *cm = (struct cm_packet){0};
    if (!roce_cm_packet_decode(roce_packet_data(packet), roce_packet_length(packet), &cm->headers,
                               &cm->mad))
        return false;
    cm->slot = roce_slot_for(&cm->headers, &cm->mad);
    if ((cm->mad.kind == ROCE_MAD_REQ || cm->mad.kind == ROCE_MAD_SIDR_REQ) &&
        roce_mad_get_addresses(&cm->mad, &space, &source, &destination) == 0) {
        cm->lacks_listener = !daemon->shm->listening[space == ROCE_CM_PS_UDP][destination.port];
        cm->slot = daemon->shm->ports[space == ROCE_CM_PS_UDP][destination.port];
    }
    return true;
}

static bool give(const struct roce_daemon *daemon, size_t slot, struct roce_packet *packet)
{
    if (slot >= ROCE_SLOTS || !daemon->senders[slot])
        return false;

    const struct roce_message message = roce_message_with(ROCE_MESSAGE_PACKET, packet);

    roce_client_send(daemon->senders[slot], &message, sizeof(message));
    return true;
}

/* Returns false, and leaves the packet the caller's, if it is a request that should wait. */
static bool route(struct roce_daemon *daemon, struct roce_packet *packet, bool may_wait)
{
    struct cm_packet cm;

    if (!decode(daemon, packet, &cm)) {
        roce_packet_release(packet);
        return true;
    }
    if (cm.lacks_listener && may_wait)
        return false;
    /* Whoever gives up a request knows no id that could say where it went. */
    if (cm.mad.kind == ROCE_MAD_REJ && !cm.mad.remote_comm_id)
        for (size_t slot = 1; slot < ROCE_SLOTS; slot++)
            give(daemon, slot, packet);

    bool given = give(daemon, cm.slot, packet);

    roce_connections_note(daemon, given ? cm.slot : 0, false, &cm.headers, &cm.mad);
    if (given)
        roce_packet_release(packet);
    else
        roce_device_receive(daemon->device, packet, 0);
    return true;
}

void roce_routing_take(struct roce_daemon *daemon, struct roce_packet *packet)
{
    if (packet && !route(daemon, packet, daemon->early_count < ROCE_EARLY_REQUESTS))
        daemon->early[daemon->early_count++] =
            (struct roce_early_request){packet, roce_clock() + LISTENER_PATIENCE};
}

void roce_routing_send(struct roce_daemon *daemon, struct roce_packet *packet)
{
    const struct roce_message message = roce_message_with(ROCE_MESSAGE_PACKET, packet);
    struct roce_headers headers;
    struct roce_mad mad;

    if (roce_cm_packet_decode(message.bytes, message.length, &headers, &mad)) {
        struct roce_client *neighbour = roce_client_neighbour(daemon, &headers.destination);

        if (neighbour)
            roce_client_send(neighbour, &message, sizeof(message));
        else if (daemon->settings.uses_udp && !roce_is_loopback(&headers.destination))
            roce_socket_send(daemon->sockets[0], &packet, 1);
    }
    roce_packet_release(packet);
}

void roce_routing_receive(struct roce_daemon *daemon, size_t slot)
{
    struct roce_packet *packets[ROCE_BATCH];
    unsigned flags[ROCE_BATCH];
    size_t count = roce_socket_receive(daemon->sockets[slot], &daemon->settings.address,
                                       daemon->settings.port, daemon->engine, packets, flags);

    for (size_t i = 0; i < count; i++)
        roce_routing_take(daemon, packets[i]);
}

uint64_t roce_routing_run(struct roce_daemon *daemon)
{
    uint64_t now = roce_clock();
    size_t kept = 0;

    for (size_t i = 0; i < daemon->early_count; i++)
        if (!route(daemon, daemon->early[i].packet, now < daemon->early[i].until))
            daemon->early[kept++] = daemon->early[i];
    daemon->early_count = kept;

    roce_engine_set_time(daemon->engine, now);
    while (roce_engine_step(daemon->engine, ROCE_WORK_ALL, 0))
        continue;
    return kept ? now + LOOK_INTERVAL : roce_engine_next_deadline(daemon->engine);
}
