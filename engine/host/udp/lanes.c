/* RoCE expects a network that loses nothing, and a UDP socket drops what it has no room for. So
 * each receiver on this host has a lane, in which packets wait until its socket has room. */
#include "host/udp/node.h"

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
    struct roce_board *board; /* NULL for another host */
    uint64_t next_lookup;
};

struct lane {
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

struct roce_board *roce_peer_board(struct roce_node *node, const struct roce_gid *address)
{
    if (roce_gid_equal(address, &node->settings.address))
        return node->board;

    struct peer *peer = find_peer(node, address);
    int file;

    if (!peer)
        return NULL;
    if (peer->board && peer->board->closed) {
        roce_board_unmap(peer->board);
        peer->board = NULL;
    }
    if (!peer->board && peer->next_lookup <= roce_clock()) {
        if (roce_keeper_ask_once(address, node->settings.port, ROCE_MESSAGE_LOOK, &file) == 0) {
            peer->board = roce_board_map(file);
            close(file);
        } else {
            peer->next_lookup = roce_clock() + LOOKUP_INTERVAL;
        }
    }
    return peer->board;
}

static struct lane *find_lane(struct roce_node *node, const struct roce_gid *address, uint32_t slot)
{
    ROCE_LIST_EACH (link, &node->lanes) {
        struct lane *lane = ROCE_CONTAINER_OF(link, struct lane, link);

        if (lane->slot == slot && roce_gid_equal(&lane->address, address))
            return lane;
    }

    struct lane *lane = calloc(1, sizeof(*lane));

    if (lane) {
        lane->address = *address;
        lane->slot = slot;
        roce_list_append(&node->lanes, &lane->link);
    }
    return lane;
}

static struct lane *lane_for(struct roce_node *node, struct roce_packet *packet)
{
    struct roce_headers headers;
    size_t payload;

    if (roce_wire_decode(roce_packet_data(packet), roce_packet_length(packet), &headers, &payload))
        return NULL;

    uint32_t slot = headers.dest_qp >> ROCE_QP_SLOT_SHIFT;

    return find_lane(node, &headers.destination, slot < ROCE_SLOTS ? slot : 0);
}

static bool make_room(struct lane *lane)
{
    if (lane->count < lane->room)
        return true;

    size_t room = lane->room ? 2 * lane->room : ROCE_BATCH;
    struct roce_packet **packets = realloc(lane->packets, room * sizeof(void *));

    if (!packets)
        return false;
    lane->packets = packets;
    lane->room = room;
    return true;
}

void roce_lanes_add(struct roce_node *node, struct roce_packet *packet)
{
    struct lane *lane = lane_for(node, packet);

    if (lane && make_room(lane)) {
        lane->packets[lane->count++] = packet;
        node->unflushed++;
    } else {
        roce_lanes_discard(node, packet);
    }
}

void roce_lanes_discard(struct roce_node *node, struct roce_packet *packet)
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

static void drop_first(struct lane *lane, size_t count)
{
    for (size_t i = 0; i < count; i++)
        roce_packet_release(lane->packets[i]);
    lane->count -= count;
    if (lane->count)
        memmove(lane->packets, lane->packets + count, lane->count * sizeof(void *));
}

static void flush_lane(struct roce_node *node, struct lane *lane, uint64_t now)
{
    struct roce_board *board = lane->slot ? roce_peer_board(node, &lane->address) : NULL;
    bool given_up = lane->blocked_since && now - lane->blocked_since > HOLD_PATIENCE;
    size_t done = 0;

    for (size_t sent = 1; sent && done < lane->count; done += sent) {
        struct roce_packet **next = lane->packets + done;
        size_t count = roce_min(lane->count - done, ROCE_BATCH);

        if (board && !given_up)
            count = reserve(&board->slots[lane->slot], next, count);
        sent = roce_socket_send(node->files[ROCE_NODE_SENDER], next, count);
    }
    if (done || !lane->blocked_since)
        lane->blocked_since = now;
    drop_first(lane, done);
}

static void free_lane(struct lane *lane)
{
    drop_first(lane, lane->count);
    roce_list_remove(&lane->link);
    free(lane->packets);
    free(lane);
}

void roce_lanes_flush(struct roce_node *node)
{
    roce_lanes_discard(node, NULL);
    node->unflushed = 0;
    for (struct roce_list *link = node->lanes.next; link != &node->lanes;) {
        struct lane *lane = ROCE_CONTAINER_OF(link, struct lane, link);

        link = link->next;
        if (node->state == ROCE_NODE_JOINED)
            flush_lane(node, lane, roce_clock());
        if (!lane->count || node->state != ROCE_NODE_JOINED)
            free_lane(lane);
    }
}

bool roce_lanes_congested(const struct roce_node *node, uint64_t now)
{
    ROCE_LIST_EACH (link, &node->lanes) {
        const struct lane *lane = ROCE_CONTAINER_OF(link, struct lane, link);

        if (lane->count >= CONGESTED_PACKETS && now < lane->blocked_since + PAUSE_PATIENCE)
            return true;
    }
    return false;
}

/* Nobody says when there is room again: we look, and the less often the longer it takes. */
uint64_t roce_lanes_deadline(const struct roce_node *node, uint64_t now)
{
    uint64_t wait = LONGEST_WAIT;

    if (roce_list_empty(&node->lanes))
        return ROCE_NEVER;
    ROCE_LIST_EACH (link, &node->lanes) {
        uint64_t since = ROCE_CONTAINER_OF(link, struct lane, link)->blocked_since;
        uint64_t own = since && now > since ? (now - since) / 2 : 0;

        if (own < wait)
            wait = own;
    }
    return now + SHORTEST_WAIT + wait;
}
