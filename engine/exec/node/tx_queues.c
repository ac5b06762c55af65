/* RoCE expects a network that loses nothing, and a UDP socket drops what it has no room for. So
 * each receiver on this host has a transmit queue, in which packets wait until its socket has room.
 */
#include "exec/node/node.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUFFER_OVERHEAD = 512, /* the kernel's, once inside and once outside the buffer */
    CONGESTED_PACKETS = 2 * ROCE_MAX_PACKETS_AT_HOST,
};

#define SHORTEST_WAIT (30 * ROCE_MICROSECONDS)
#define LONGEST_WAIT (2 * ROCE_MILLISECONDS)
/* A receiver that takes nothing for this long may be stopped, and must not hold up the others. */
#define PAUSE_PATIENCE (20 * ROCE_MILLISECONDS)
/* After this long, its socket gets all and drops what it must. */
#define HOLD_PATIENCE (400 * ROCE_MILLISECONDS)
#define LOOKUP_INTERVAL (100 * ROCE_MILLISECONDS)

struct peer {
    struct roce_list link;
    struct roce_gid address;
    struct roce_shm *shm; /* NULL for another host */
    uint64_t next_lookup;
};

struct tx_queue {
    struct roce_list link;
    struct roce_gid address;
    uint32_t slot; /* 0 for CM packets, and for others that are not counted */
    struct roce_packet **packets;
    size_t count;
    size_t room;
    uint64_t blocked_since; /* when it was first tried, or last sent something */
};

uint32_t roce_packet_cost(size_t length)
{
    uint32_t buffer = UINT32_MAX >> __builtin_clz(length + BUFFER_OVERHEAD);

    return buffer + BUFFER_OVERHEAD;
}

static struct peer *find_peer(struct roce_node *node, const struct roce_gid *address)
{
    ROCE_LIST_EACH (link, &node->peers) {
        struct peer *peer = ROCE_CONTAINER_OF(link, struct peer, link);

        if (roce_gid_equal(&peer->address, address))
            return peer;
    }

    struct peer *peer = calloc(1, sizeof(*peer));

    if (peer) {
        peer->address = *address;
        roce_list_append(&node->peers, &peer->link);
    }
    return peer;
}

struct roce_shm *roce_peer_shm(struct roce_node *node, const struct roce_gid *address)
{
    if (roce_gid_equal(address, &node->settings.address))
        return node->shm;

    struct peer *peer = find_peer(node, address);
    int file;

    if (!peer)
        return NULL;
    if (peer->shm && peer->shm->closed) {
        roce_shm_unmap(peer->shm);
        peer->shm = NULL;
    }
    if (!peer->shm && peer->next_lookup <= roce_clock()) {
        if (roce_daemon_ask_once(address, node->settings.port, ROCE_MESSAGE_LOOK, &file) == 0) {
            peer->shm = roce_shm_map(file);
            close(file);
        } else {
            peer->next_lookup = roce_clock() + LOOKUP_INTERVAL;
        }
    }
    return peer->shm;
}

static struct tx_queue *find_tx_queue(struct roce_node *node, const struct roce_gid *address,
                                      uint32_t slot)
{
    ROCE_LIST_EACH (link, &node->tx_queues) {
        struct tx_queue *tx_queue = ROCE_CONTAINER_OF(link, struct tx_queue, link);

        if (tx_queue->slot == slot && roce_gid_equal(&tx_queue->address, address))
            return tx_queue;
    }

    struct tx_queue *tx_queue = calloc(1, sizeof(*tx_queue));

    if (tx_queue) {
        tx_queue->address = *address;
        tx_queue->slot = slot;
        roce_list_append(&node->tx_queues, &tx_queue->link);
    }
    return tx_queue;
}

static struct tx_queue *tx_queue_for(struct roce_node *node, struct roce_packet *packet)
{
    struct roce_headers headers;
    size_t payload;

    if (roce_wire_decode(roce_packet_data(packet), roce_packet_length(packet), &headers, &payload))
        return NULL;

    uint32_t slot = headers.dest_qp >> ROCE_QP_SLOT_SHIFT;

    return find_tx_queue(node, &headers.destination, slot < ROCE_SLOTS ? slot : 0);
}

static bool make_room(struct tx_queue *tx_queue)
{
    if (tx_queue->count < tx_queue->room)
        return true;

    size_t room = tx_queue->room ? 2 * tx_queue->room : ROCE_BATCH;
    struct roce_packet **packets = realloc(tx_queue->packets, room * sizeof(void *));

    if (!packets)
        return false;
    tx_queue->packets = packets;
    tx_queue->room = room;
    return true;
}

void roce_tx_queues_add(struct roce_node *node, struct roce_packet *packet)
{
    struct tx_queue *tx_queue = tx_queue_for(node, packet);

    if (tx_queue && make_room(tx_queue)) {
        tx_queue->packets[tx_queue->count++] = packet;
        node->unflushed++;
    } else {
        roce_tx_queues_discard(node, packet);
    }
}

void roce_tx_queues_discard(struct roce_node *node, struct roce_packet *packet)
{
    if (node->discarded)
        roce_packet_release(node->discarded);
    node->discarded = packet;
}

/* Takes room in the receiver's socket for the first packets, and returns for how many. */
static size_t reserve(struct roce_slot *slot, struct roce_packet *const *packets, size_t count)
{
    uint32_t room = slot->room;
    uint32_t waiting = slot->waiting;
    uint32_t total;
    size_t taken;

    if (!room)
        return count;
    do {
        total = waiting;
        for (taken = 0; taken < count; taken++) {
            uint32_t cost = roce_packet_cost(roce_packet_length(packets[taken]));

            if (total && total + cost > room)
                break;
            total += cost;
        }
    } while (taken && !atomic_compare_exchange_weak(&slot->waiting, &waiting, total));
    return taken;
}

static void drop_first(struct tx_queue *tx_queue, size_t count)
{
    for (size_t i = 0; i < count; i++)
        roce_packet_release(tx_queue->packets[i]);
    tx_queue->count -= count;
    if (tx_queue->count)
        memmove(tx_queue->packets, tx_queue->packets + count, tx_queue->count * sizeof(void *));
}

static void flush_tx_queue(struct roce_node *node, struct tx_queue *tx_queue, uint64_t now)
{
    struct roce_shm *shm = tx_queue->slot ? roce_peer_shm(node, &tx_queue->address) : NULL;
    bool given_up = tx_queue->blocked_since && now - tx_queue->blocked_since > HOLD_PATIENCE;
    size_t done = 0;

    for (size_t sent = 1; sent && done < tx_queue->count; done += sent) {
        struct roce_packet **next = tx_queue->packets + done;
        size_t count = roce_min(tx_queue->count - done, ROCE_BATCH);

        if (shm && !given_up)
            count = reserve(&shm->slots[tx_queue->slot], next, count);
        sent = roce_socket_send(node->files[ROCE_NODE_SENDER], next, count);
    }
    if (done || !tx_queue->blocked_since)
        tx_queue->blocked_since = now;
    drop_first(tx_queue, done);
}

static void free_tx_queue(struct tx_queue *tx_queue)
{
    drop_first(tx_queue, tx_queue->count);
    roce_list_remove(&tx_queue->link);
    free(tx_queue->packets);
    free(tx_queue);
}

void roce_tx_queues_flush(struct roce_node *node)
{
    roce_tx_queues_discard(node, NULL);
    node->unflushed = 0;
    for (struct roce_list *link = node->tx_queues.next; link != &node->tx_queues;) {
        struct tx_queue *tx_queue = ROCE_CONTAINER_OF(link, struct tx_queue, link);

        link = link->next;
        if (node->state == ROCE_NODE_JOINED)
            flush_tx_queue(node, tx_queue, roce_clock());
        if (!tx_queue->count || node->state != ROCE_NODE_JOINED)
            free_tx_queue(tx_queue);
    }
}

bool roce_tx_queues_congested(const struct roce_node *node, uint64_t now)
{
    ROCE_LIST_EACH (link, &node->tx_queues) {
        const struct tx_queue *tx_queue = ROCE_CONTAINER_OF(link, struct tx_queue, link);

        if (tx_queue->count >= CONGESTED_PACKETS && now < tx_queue->blocked_since + PAUSE_PATIENCE)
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
        uint64_t since = ROCE_CONTAINER_OF(link, struct tx_queue, link)->blocked_since;
        uint64_t own = since && now > since ? (now - since) / 2 : 0;

        if (own < wait)
            wait = own;
    }
    return now + SHORTEST_WAIT + wait;
}
