/* The packets that the kernel cannot steer: connect requests, and those for a vacant slot. */
#include "host/keeper/keeper.h"

#include <errno.h>

/* Programs such as perftest connect while their peer is about to listen, and count on a real
 * network to be slower than that peer. So a request waits a little before it is rejected. */
#define LISTENER_PATIENCE (500 * ROCE_MILLISECONDS)
#define LOOK_INTERVAL ROCE_MILLISECONDS

struct cm_packet {
    struct roce_headers headers;
    struct roce_mad mad;
    size_t slot; /* of a request: who has its port, or 0 */
    bool lacks_listener;
};

static bool decode(const struct roce_keeper *keeper, struct roce_packet *packet,
                   struct cm_packet *cm)
{
    enum roce_cm_port_space space;
    struct roce_cm_address source;
    struct roce_cm_address destination;

    *cm = (struct cm_packet){0};
    if (!roce_cm_packet_decode(roce_packet_data(packet), roce_packet_length(packet), &cm->headers,
                               &cm->mad))
        return false;
    if ((cm->mad.kind == ROCE_MAD_REQ || cm->mad.kind == ROCE_MAD_SIDR_REQ) &&
        roce_mad_get_addresses(&cm->mad, &space, &source, &destination) == 0) {
        cm->lacks_listener = !keeper->board->listening[space == ROCE_CM_PS_UDP][destination.port];
        cm->slot = keeper->board->ports[space == ROCE_CM_PS_UDP][destination.port];
    }
    return true;
}

/* A member that is too slow to take the packet loses it. */
static bool give(const struct roce_keeper *keeper, size_t slot, struct roce_packet *packet)
{
    return slot < ROCE_SLOTS && keeper->members[slot] >= 0 &&
           roce_message_send_packet(keeper->members[slot], ROCE_MESSAGE_GIVEN, packet,
                                    MSG_DONTWAIT) != -EPIPE;
}

/* Returns false, and leaves the packet the caller's, if it is a request that should wait. */
static bool route(struct roce_keeper *keeper, struct roce_packet *packet, bool may_wait)
{
    struct cm_packet cm;

    if (!decode(keeper, packet, &cm)) {
        roce_packet_release(packet);
        return true;
    }
    if (cm.lacks_listener && may_wait)
        return false;
    /* Whoever gives up a request knows no id that could say where it went. */
    if (cm.mad.kind == ROCE_MAD_REJ && !cm.mad.remote_comm_id)
        for (size_t slot = 1; slot < keeper->socket_count; slot++)
            give(keeper, slot, packet);

    bool given = give(keeper, cm.slot, packet);

    roce_connections_note(keeper, given ? cm.slot : 0, false, &cm.headers, &cm.mad);
    if (given)
        roce_packet_release(packet);
    else
        roce_device_receive(keeper->device, packet, 0);
    return true;
}

void roce_routing_receive(struct roce_keeper *keeper, size_t slot)
{
    struct roce_packet *packets[ROCE_BATCH];
    unsigned flags[ROCE_BATCH];
    size_t count = roce_socket_receive(keeper->sockets[slot], &keeper->settings.address,
                                       keeper->settings.port, keeper->engine, packets, flags);

    for (size_t i = 0; i < count; i++)
        if (packets[i] && !route(keeper, packets[i], keeper->early_count < ROCE_EARLY_REQUESTS))
            keeper->early[keeper->early_count++] =
                (struct roce_early_request){packets[i], roce_clock() + LISTENER_PATIENCE};
}

uint64_t roce_routing_run(struct roce_keeper *keeper)
{
    uint64_t now = roce_clock();
    size_t kept = 0;

    for (size_t i = 0; i < keeper->early_count; i++)
        if (!route(keeper, keeper->early[i].packet, now < keeper->early[i].until))
            keeper->early[kept++] = keeper->early[i];
    keeper->early_count = kept;

    roce_engine_set_time(keeper->engine, now);
    while (roce_engine_step(keeper->engine, ROCE_WORK_ALL, 0)) {
        if (keeper->answer) {
            roce_socket_send(keeper->sockets[0], &keeper->answer, 1);
            roce_packet_release(keeper->answer);
            keeper->answer = NULL;
        }
    }
    return kept ? now + LOOK_INTERVAL : roce_engine_next_deadline(keeper->engine);
}
