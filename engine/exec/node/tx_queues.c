/* The way out. RoCE expects a network that loses nothing, so each receiver has a transmit queue, in
 * which packets wait until its FIFO has room. Those for another host wait for the next batch. */
#include "exec/node/node.h"

#include <stdlib.h>
#include <string.h>

enum {
    CONGESTED_PACKETS = 2 * ROCE_MAX_PACKETS_AT_HOST,
    MAX_KEPT_COPIES = 1024,
    UDP_SLOT = 0, /* the daemon's, which has no FIFO */
};

#define SHORTEST_WAIT (30 * ROCE_MICROSECONDS)
#define LONGEST_WAIT (50 * ROCE_MILLISECONDS)
/* A receiver that takes nothing for this long may be stopped, and must not hold up the others. */
#define PAUSE_PATIENCE (20 * ROCE_MILLISECONDS)
/* Nor must it hold up a datagram QP, which the engine stops while we have many of its packets. So
 * after this long we keep copies, and drop what is beyond their limit. */
#define HOLD_PATIENCE (400 * ROCE_MILLISECONDS)

struct roce_tx_queue {
    struct roce_list link;  /* in the node's list, while it has packets or a bell to ring */
    struct roce_slot *slot; /* NULL for UDP */
    uint32_t generation;    /* of the process that the packets are for */
    struct roce_fifo_end writer;
    uint32_t rung_sleep;
    struct roce_packet **packets;
    size_t count;
    size_t room;
    bool holds_copies;
    uint64_t blocked_since; /* when it was first tried, or last sent something; 0 if it is empty */
};

static void drop_first(struct roce_tx_queue *queue, size_t count)
{
    for (size_t i = 0; i < count; i++)
        roce_packet_release(queue->packets[i]);
    queue->count -= count;
    if (queue->count && count)
        memmove(queue->packets, queue->packets + count, queue->count * sizeof(void *));
    if (count) {
        queue->holds_copies = false;
        queue->blocked_since = 0;
    }
}

void roce_tx_queues_drop(struct roce_peer *peer)
{
    for (size_t slot = 0; slot < ROCE_SLOTS; slot++) {
        struct roce_tx_queue *queue = peer->queues[slot];

        if (!queue)
            continue;
        drop_first(queue, queue->count);
        roce_list_remove(&queue->link);
        roce_shm_unmap_fifo(queue->writer.fifo);
        free(queue->packets);
        free(queue);
        peer->queues[slot] = NULL;
    }
}

static struct roce_tx_queue *queue_of(struct roce_peer *peer, size_t slot)
{
    if (peer->queues[slot])
        return peer->queues[slot];

    struct roce_tx_queue *queue = calloc(1, sizeof(*queue));

    if (!queue)
        return NULL;
    roce_list_init(&queue->link);
    if (slot != UDP_SLOT) {
        struct roce_fifo *fifo = roce_shm_map_fifo(peer->shm, peer->file, slot, peer->sender);

        if (!fifo) {
            free(queue);
            return NULL;
        }
        queue->writer = roce_fifo_end_of(fifo);
        queue->slot = &peer->shm->slots[slot];
        queue->slot->fifos_added++;
    }
    return peer->queues[slot] = queue;
}

static void follow_generation(struct roce_tx_queue *queue)
{
    uint32_t generation = queue->slot->generation;

    if (queue->generation != generation)
        drop_first(queue, queue->count);
    queue->generation = generation;
}

static bool put(struct roce_tx_queue *queue, struct roce_packet *packet)
{
    return roce_fifo_put(&queue->writer, queue->generation, roce_packet_data(packet),
                         roce_packet_length(packet));
}

static bool make_room(struct roce_tx_queue *queue)
{
    if (queue->count < queue->room)
        return true;

    size_t room = queue->room ? 2 * queue->room : ROCE_BATCH;
    struct roce_packet **packets = realloc(queue->packets, room * sizeof(void *));

    if (!packets)
        return false;
    queue->packets = packets;
    queue->room = room;
    return true;
}

/* Returns whether the queue has kept the packet itself, which it may do only if it is `unshared`.
 */
static bool offer(struct roce_node *node, struct roce_tx_queue *queue, struct roce_packet *packet,
                  bool unshared)
{
    if (!queue)
        return false;
    if (roce_list_empty(&queue->link))
        roce_list_append(&node->tx_queues, &queue->link);
    node->unflushed++;
    if (queue->slot)
        follow_generation(queue);
    if ((queue->slot && !queue->count && put(queue, packet)) || !make_room(queue))
        return false;
    if (unshared && !queue->holds_copies) {
        queue->packets[queue->count++] = packet;
        return true;
    }
    if (queue->count < MAX_KEPT_COPIES && (packet = roce_packet_copy(node->engine, packet)))
        queue->packets[queue->count++] = packet;
    return false;
}

static void offer_to_group(struct roce_node *node, const struct roce_gid *group,
                           struct roce_packet *packet)
{
    uint64_t bit = roce_group_bit(group);

    roce_peers_meet_all(node);
    ROCE_LIST_EACH (link, &node->peers) {
        struct roce_peer *peer = ROCE_CONTAINER_OF(link, struct roce_peer, link);

        for (size_t slot = 1; peer->shm && slot < ROCE_SLOTS; slot++)
            if (peer->shm->slots[slot].groups & bit)
                offer(node, queue_of(peer, slot), packet, false);
    }
}

static bool offer_on_host(struct roce_node *node, struct roce_peer *peer,
                          struct roce_headers *headers, struct roce_packet *packet)
{
    struct roce_mad mad;
    bool is_cm =
        headers->dest_qp == ROCE_GSI_QPN &&
        roce_cm_packet_decode(roce_packet_data(packet), roce_packet_length(packet), headers, &mad);
    size_t slot = roce_slot_for(headers, is_cm ? &mad : NULL);

    if (peer->shm->slots[slot].generation % 2)
        return offer(node, queue_of(peer, slot), packet, true);
    if (is_cm) {
        roce_packet_seal(packet);

        const struct roce_message message = roce_message_with(ROCE_MESSAGE_PACKET, packet);

        roce_message_send(peer->daemon, &message, NULL);
    }
    return false;
}

static bool route(struct roce_node *node, struct roce_packet *packet)
{
    struct roce_headers headers;
    size_t payload;

    if (roce_wire_decode(roce_packet_data(packet), roce_packet_length(packet), &headers, &payload))
        return false;
    if (!node->settings.uses_udp && roce_gid_is_multicast(&headers.destination)) {
        offer_to_group(node, &headers.destination, packet);
        return false;
    }

    struct roce_peer *peer = roce_peer_at(node, &headers.destination);

    if (peer && peer->shm)
        return offer_on_host(node, peer, &headers, packet);
    if (!peer || !roce_peer_takes_udp(node, &peer->address))
        return false;
    roce_packet_seal(packet);
    return offer(node, queue_of(peer, UDP_SLOT), packet, true);
}

void roce_tx_queues_add(struct roce_node *node, struct roce_packet *packet)
{
    if (node->state != ROCE_NODE_JOINED || !route(node, packet))
        roce_packet_release(packet);
}

/* Either we see that the receiver sleeps, or it sees our packets before it does. */
static void wake_receiver(const struct roce_node *node, struct roce_tx_queue *queue)
{
    atomic_thread_fence(memory_order_seq_cst);

    uint32_t sleep = queue->slot->sleep;

    if (sleep % 2 && sleep != queue->rung_sleep &&
        roce_bell_ring(node->files[ROCE_NODE_BELL], &queue->slot->bell))
        queue->rung_sleep = sleep;
}

static size_t send_to_fifo(const struct roce_node *node, struct roce_tx_queue *queue)
{
    size_t done = 0;

    follow_generation(queue);
    while (done < queue->count && put(queue, queue->packets[done]))
        done++;
    wake_receiver(node, queue);
    return done;
}

static size_t send_to_socket(const struct roce_node *node, const struct roce_tx_queue *queue)
{
    size_t done = 0;

    for (size_t sent = 1; sent && done < queue->count; done += sent)
        sent = roce_socket_send(node->files[ROCE_NODE_SENDER], queue->packets + done,
                                roce_min(queue->count - done, ROCE_BATCH));
    return done;
}

static void let_senders_go(const struct roce_node *node, struct roce_tx_queue *queue)
{
    size_t kept = 0;

    for (size_t i = 0; i < queue->count; i++) {
        struct roce_packet *packet = queue->packets[i];

        if (kept < MAX_KEPT_COPIES &&
            (queue->packets[kept] = roce_packet_copy(node->engine, packet)))
            kept++;
        roce_packet_release(packet);
    }
    queue->count = kept;
    queue->holds_copies = true;
}

void roce_tx_queues_flush(struct roce_node *node)
{
    node->unflushed = 0;
    for (struct roce_list *link = node->tx_queues.next; link != &node->tx_queues;) {
        struct roce_tx_queue *queue = ROCE_CONTAINER_OF(link, struct roce_tx_queue, link);

        link = link->next;
        drop_first(queue, queue->slot ? send_to_fifo(node, queue) : send_to_socket(node, queue));
        if (!queue->count)
            roce_list_remove(&queue->link);
        else if (!queue->blocked_since)
            queue->blocked_since = roce_clock();
        else if (!queue->holds_copies && roce_clock() - queue->blocked_since > HOLD_PATIENCE)
            let_senders_go(node, queue);
    }
}

bool roce_tx_queues_congested(const struct roce_node *node, uint64_t now)
{
    ROCE_LIST_EACH (link, &node->tx_queues) {
        const struct roce_tx_queue *queue = ROCE_CONTAINER_OF(link, struct roce_tx_queue, link);

        if (queue->count >= CONGESTED_PACKETS && now < queue->blocked_since + PAUSE_PATIENCE)
            return true;
    }
    return false;
}

/* Nobody says when there is room again: we look, and the less often the longer it takes. */
uint64_t roce_tx_queues_deadline(const struct roce_node *node, uint64_t now)
{
    uint64_t wait = LONGEST_WAIT;

    if (roce_list_empty(&node->tx_queues))
        return ROCE_NEVER;
    ROCE_LIST_EACH (link, &node->tx_queues) {
        uint64_t since = ROCE_CONTAINER_OF(link, struct roce_tx_queue, link)->blocked_since;
        uint64_t own = since && now > since ? (now - since) / 2 : 0;

        if (own < wait)
            wait = own;
    }
    return now + SHORTEST_WAIT + wait;
}
