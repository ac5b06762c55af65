/* The addresses that this process sends to. Where our user has a daemon, we are its guest, and have
 * its shared memory. */
#include "exec/node/node.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* An address that UDP reaches too is not asked for a daemon at each packet. */
#define LOOKUP_INTERVAL (100 * ROCE_MILLISECONDS)

static bool is_home(const struct roce_node *node, const struct roce_peer *peer)
{
    return roce_gid_equal(&peer->address, &node->settings.address);
}

bool roce_peer_takes_udp(const struct roce_node *node, const struct roce_gid *address)
{
    return node->settings.uses_udp && !roce_is_loopback(address);
}

static void close_files(const struct roce_node *node, struct roce_peer *peer)
{
    if (!peer->shm || is_home(node, peer) || peer->daemon < 0)
        return;
    /* A child that has yet to run its fork handlers would keep the socket in the set. */
    epoll_ctl(node->files[ROCE_NODE_OTHER_SOCKETS], EPOLL_CTL_DEL, peer->daemon, NULL);
    close(peer->daemon);
    close(peer->file);
    peer->daemon = peer->file = -1;
}

static void detach(const struct roce_node *node, struct roce_peer *peer)
{
    roce_tx_queues_drop(peer);
    close_files(node, peer);
    if (!is_home(node, peer))
        roce_shm_unmap(peer->shm);
    peer->shm = NULL;
}

static int visit(struct roce_node *node, struct roce_peer *peer, int daemon)
{
    struct roce_message message = {.kind = ROCE_MESSAGE_VISIT};
    struct roce_passed_files files = {0};
    struct epoll_event watch = {.events = EPOLLIN, .data.ptr = &node->peers};
    int error = roce_daemon_ask(daemon, &node->settings, &peer->address, &message, &files);

    if (error)
        return error;
    if (!files.count ||
        epoll_ctl(node->files[ROCE_NODE_OTHER_SOCKETS], EPOLL_CTL_ADD, daemon, &watch) ||
        !(peer->shm = roce_shm_map(files.fds[0]))) {
        roce_passed_files_close(&files);
        return -EUSERS;
    }
    peer->daemon = daemon;
    peer->file = files.fds[0];
    peer->sender = message.sender;
    return 0;
}

static void attach(struct roce_node *node, struct roce_peer *peer)
{
    if (is_home(node, peer)) {
        peer->shm = node->shm;
        peer->daemon = node->files[ROCE_NODE_DAEMON];
        peer->file = node->files[ROCE_NODE_SHM];
        peer->sender = node->slot;
        return;
    }
    if (roce_gid_is_multicast(&peer->address) || peer->next_lookup > roce_clock())
        return;

    int daemon = roce_daemon_socket(0);
    int error = daemon < 0 ? daemon : visit(node, peer, daemon);

    if (error && daemon >= 0)
        close(daemon);
    if (error && (error != -ECONNREFUSED || roce_peer_takes_udp(node, &peer->address)))
        peer->next_lookup = roce_clock() + LOOKUP_INTERVAL;
}

static struct roce_peer *find(struct roce_node *node, const struct roce_gid *address)
{
    ROCE_LIST_EACH (link, &node->peers) {
        struct roce_peer *peer = ROCE_CONTAINER_OF(link, struct roce_peer, link);

        if (roce_gid_equal(&peer->address, address))
            return peer;
    }

    struct roce_peer *peer = calloc(1, sizeof(*peer));

    if (peer) {
        peer->address = *address;
        roce_list_append(&node->peers, &peer->link);
    }
    return peer;
}

struct roce_peer *roce_peer_at(struct roce_node *node, const struct roce_gid *address)
{
    struct roce_peer *peer = find(node, address);

    if (peer && peer->shm && peer->shm->closed)
        detach(node, peer);
    if (peer && !peer->shm)
        attach(node, peer);
    return peer;
}

static void meet(void *context, const struct roce_gid *address)
{
    roce_peer_at(context, address);
}

void roce_peers_meet_all(struct roce_node *node)
{
    uint32_t newcomers = node->shm->newcomers + 1;

    if (node->newcomers_met == newcomers)
        return;
    node->newcomers_met = newcomers;
    meet(node, &node->settings.address);
    roce_each_daemon(&node->settings, meet, node);
}

/* A daemon tells a guest nothing, so a socket that can be read has been closed. */
void roce_peers_drop_departed(struct roce_node *node)
{
    ROCE_LIST_EACH (link, &node->peers) {
        struct roce_peer *peer = ROCE_CONTAINER_OF(link, struct roce_peer, link);
        struct roce_message message;

        if (peer->shm && !is_home(node, peer) &&
            roce_message_receive(peer->daemon, &message, NULL) != -EAGAIN)
            detach(node, peer);
    }
}

void roce_peers_close_files(struct roce_node *node)
{
    ROCE_LIST_EACH (link, &node->peers)
        close_files(node, ROCE_CONTAINER_OF(link, struct roce_peer, link));
}

void roce_peers_detach(struct roce_node *node)
{
    ROCE_LIST_EACH (link, &node->peers)
        detach(node, ROCE_CONTAINER_OF(link, struct roce_peer, link));
    node->newcomers_met = 0;
}
