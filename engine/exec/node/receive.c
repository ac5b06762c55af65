/* The way in: packets from the slot's FIFOs, from the UDP sockets, and from the daemon. */
#include "exec/node/node.h"

#include <sys/epoll.h>

void roce_tell_daemon(struct roce_node *node, enum roce_message_kind kind,
                      struct roce_packet *packet)
{
    struct roce_headers headers;
    struct roce_mad mad;

    if (!roce_cm_packet_decode(roce_packet_data(packet), roce_packet_length(packet), &headers,
                               &mad))
        return;

    const struct roce_message message = roce_message_with(kind, packet);

    roce_message_send(node->files[ROCE_NODE_DAEMON], &message, NULL);
}

static void deliver(struct roce_node *node, struct roce_packet *packet, unsigned flags)
{
    roce_capture_received(node, packet, flags);
    roce_tell_daemon(node, ROCE_MESSAGE_GOT, packet);
    roce_device_receive(node->device, packet, flags);
}

/* Returns how many datagrams it took. */
static size_t take_datagrams(struct roce_node *node, int fd, const struct roce_gid *address)
{
    struct roce_packet *packets[ROCE_BATCH];
    unsigned flags[ROCE_BATCH];
    size_t count =
        roce_socket_receive(fd, address, node->settings.port, node->engine, packets, flags);

    for (size_t i = 0; i < count; i++)
        if (packets[i])
            deliver(node, packets[i], flags[i]);
    return count;
}

static void add_fifos(struct roce_node *node)
{
    struct roce_inbox *inbox = &node->inbox;

    inbox->fifos_seen = node->shm->slots[node->slot].fifos_added;
    inbox->incomplete = false;
    for (size_t sender = 0; sender < ROCE_SENDERS; sender++) {
        if (inbox->has_sender[sender] || !node->shm->fifos[node->slot][sender])
            continue;

        struct roce_fifo *fifo =
            roce_shm_map_fifo(node->shm, node->files[ROCE_NODE_SHM], node->slot, sender);

        inbox->has_sender[sender] = fifo != NULL;
        inbox->incomplete |= !fifo;
        if (fifo)
            inbox->readers[inbox->count++] = roce_fifo_end_of(fifo);
    }
}

void roce_inbox_close(struct roce_node *node)
{
    for (size_t i = 0; i < node->inbox.count; i++)
        roce_shm_unmap_fifo(node->inbox.readers[i].fifo);
    node->inbox = (struct roce_inbox){0};
}

bool roce_inbox_is_empty(const struct roce_node *node)
{
    for (size_t i = 0; i < node->inbox.count; i++)
        if (!roce_fifo_is_empty(node->inbox.readers[i].fifo))
            return false;
    return node->inbox.fifos_seen == node->shm->slots[node->slot].fifos_added;
}

static size_t take_from_fifo(struct roce_node *node, struct roce_fifo_end *reader, size_t limit)
{
    const void *bytes;
    uint32_t length;
    size_t count = 0;

    for (; count < limit && (bytes = roce_fifo_peek(reader, node->generation, &length)); count++) {
        struct roce_packet *packet = roce_packet_from(node->engine, bytes, length);

        roce_fifo_pop(reader, length);
        if (packet)
            deliver(node, packet, ROCE_RECEIVE_ICRC_CHECKED);
    }
    return count;
}

/* The senders take turns at being first. */
static size_t take_from_fifos(struct roce_node *node, size_t limit)
{
    struct roce_inbox *inbox = &node->inbox;
    size_t count = 0;

    if (inbox->incomplete || inbox->fifos_seen != node->shm->slots[node->slot].fifos_added)
        add_fifos(node);
    for (size_t i = 0; i < inbox->count && count < limit; i++) {
        inbox->turn = inbox->turn + 1 < inbox->count ? inbox->turn + 1 : 0;
        count += take_from_fifo(node, &inbox->readers[inbox->turn], limit - count);
    }
    return count;
}

size_t roce_receive(struct roce_node *node)
{
    if (node->state != ROCE_NODE_JOINED)
        return 0;

    size_t count = take_from_fifos(node, ROCE_BATCH);

    if (node->settings.uses_udp)
        count += take_datagrams(node, node->files[ROCE_NODE_RECEIVER], &node->settings.address);
    return count;
}

static void hear_daemon(struct roce_node *node)
{
    struct roce_message message;
    int error = 0;

    for (int i = 0; i < ROCE_BATCH; i++) {
        if ((error = roce_message_receive(node->files[ROCE_NODE_DAEMON], &message, NULL)))
            break;

        struct roce_packet *packet = roce_packet_from(node->engine, message.bytes, message.length);

        /* The goodbye for a dead process must not overtake what that process has sent. */
        take_from_fifos(node, ROCE_MAX_QUEUED_PACKETS / ROCE_BATCH);
        if (packet) {
            roce_capture_received(node, packet, 0);
            roce_device_receive(node->device, packet, 0);
        }
    }
    if (error && error != -EAGAIN)
        roce_node_break(node);
}

void roce_receive_other_sockets(struct roce_node *node)
{
    struct epoll_event ready;

    if (node->state != ROCE_NODE_JOINED ||
        epoll_wait(node->files[ROCE_NODE_OTHER_SOCKETS], &ready, 1, 0) != 1)
        return;

    const struct roce_group *group = ready.data.ptr;

    roce_engine_set_time(node->engine, roce_clock() + node->clock_offset);
    if (ready.data.ptr == &node->peers)
        roce_peers_drop_departed(node);
    else if (group)
        take_datagrams(node, group->fd, &group->address);
    else
        hear_daemon(node);
}
