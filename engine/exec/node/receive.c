/* Packets from the slot's socket, from multicast groups, and from the daemon. */
#include "exec/node/node.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

struct group {
    struct roce_list link;
    struct roce_gid address;
    int fd; /* -1 if the interface cannot join it; nothing arrives then */
    uint32_t members;
};

void roce_tell_daemon(struct roce_node *node, enum roce_message_kind kind,
                      struct roce_packet *packet)
{
    struct roce_headers headers;
    struct roce_mad mad;

    if (roce_cm_packet_decode(roce_packet_data(packet), roce_packet_length(packet), &headers,
                              &mad) &&
        mad.kind <= ROCE_MAD_DREP)
        roce_message_send_packet(node->files[ROCE_NODE_DAEMON], kind, packet, 0);
}

/* Returns how many datagrams it took, and adds their cost. */
static size_t take_batch(struct roce_node *node, int fd, const struct roce_gid *address,
                         uint32_t *cost)
{
    struct roce_packet *packets[ROCE_BATCH];
    unsigned flags[ROCE_BATCH];
    size_t count =
        roce_socket_receive(fd, address, node->settings.port, node->engine, packets, flags);

    for (size_t i = 0; i < count; i++) {
        if (!packets[i])
            continue;
        *cost += roce_packet_cost(roce_packet_length(packets[i]));
        roce_capture_received(node, packets[i]);
        roce_tell_daemon(node, ROCE_MESSAGE_GIVEN, packets[i]);
        roce_device_receive(node->device, packets[i], flags[i]);
    }
    return count;
}

size_t roce_receive(struct roce_node *node)
{
    if (node->state != ROCE_NODE_JOINED)
        return 0;

    _Atomic uint32_t *waiting = &node->shm->slots[node->slot].waiting;
    uint32_t cost = 0;
    size_t count =
        take_batch(node, node->files[ROCE_NODE_RECEIVER], &node->settings.address, &cost);
    uint32_t before = *waiting;

    /* Room that was taken for packets which never came, such as a dead sender's, comes back once
     * the socket has been empty for a while. */
    if (count || !before)
        node->empty_since = 0;
    else if (!node->empty_since)
        node->empty_since = roce_clock();
    else if (roce_clock() - node->empty_since > ROCE_SECONDS / 10)
        cost = before;
    while (cost && !atomic_compare_exchange_weak(waiting, &before, before - roce_min(before, cost)))
        continue;
    return count;
}

static void hear_daemon(struct roce_node *node)
{
    struct roce_message message;
    int error = 0;

    for (int i = 0; i < ROCE_BATCH; i++) {
        if ((error = roce_message_receive(node->files[ROCE_NODE_DAEMON], &message)))
            break;

        struct roce_packet *packet = roce_packet_from(node->engine, message.bytes, message.length);

        if (packet) {
            roce_capture_received(node, packet);
            roce_device_receive(node->device, packet, 0);
        }
    }
    if (error && error != -EAGAIN)
        roce_node_break(node);
}

void roce_receive_other_sockets(struct roce_node *node)
{
    struct epoll_event ready;
    uint32_t uncounted = 0;

    if (node->state != ROCE_NODE_JOINED ||
        epoll_wait(node->files[ROCE_NODE_OTHER_SOCKETS], &ready, 1, 0) != 1)
        return;

    const struct group *group = ready.data.ptr;

    roce_engine_set_time(node->engine, roce_clock() + node->clock_offset);
    if (group)
        take_batch(node, group->fd, &group->address, &uncounted);
    else
        hear_daemon(node);
}

static int open_group(const struct roce_node *node, struct group *group)
{
    struct roce_endpoint endpoint = roce_endpoint(&group->address, 0);
    struct group_req request = {.gr_interface = node->shm->interface_index};
    struct epoll_event watch = {.events = EPOLLIN, .data.ptr = group};
    bool ipv4 = roce_gid_is_ipv4(&group->address);

    if (ipv4 != roce_gid_is_ipv4(&node->settings.address))
        return -1;

    int fd = roce_socket_open(&group->address, node->settings.port, SO_REUSEADDR);

    if (fd < 0)
        return -1;
    roce_socket_set_buffer(fd, node->settings.receive_buffer);
    memcpy(&request.gr_group, &endpoint.any, endpoint.length);
    if (setsockopt(fd, ipv4 ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, &request,
                   sizeof(request)) ||
        epoll_ctl(node->files[ROCE_NODE_OTHER_SOCKETS], EPOLL_CTL_ADD, fd, &watch)) {
        close(fd);
        return -1;
    }
    return fd;
}

static struct group *find_group(const struct roce_node *node, const struct roce_gid *gid)
{
    ROCE_LIST_EACH (link, &node->groups) {
        struct group *group = ROCE_CONTAINER_OF(link, struct group, link);

        if (roce_gid_equal(&group->address, gid))
            return group;
    }
    return NULL;
}

void roce_group_join(struct roce_node *node, const struct roce_gid *gid)
{
    struct group *group = find_group(node, gid);

    if (!group && (group = calloc(1, sizeof(*group)))) {
        group->address = *gid;
        group->fd = open_group(node, group);
        roce_list_append(&node->groups, &group->link);
    }
    if (group)
        group->members++;
}

static void close_group(const struct roce_node *node, struct group *group)
{
    if (group->fd < 0)
        return;
    /* A child that has yet to run its fork handlers would keep the socket in the set. */
    epoll_ctl(node->files[ROCE_NODE_OTHER_SOCKETS], EPOLL_CTL_DEL, group->fd, NULL);
    close(group->fd);
    group->fd = -1;
}

void roce_group_leave(struct roce_node *node, const struct roce_gid *gid)
{
    struct group *group = find_group(node, gid);

    if (!group || --group->members)
        return;
    close_group(node, group);
    roce_list_remove(&group->link);
    free(group);
}

void roce_groups_close(struct roce_node *node)
{
    ROCE_LIST_EACH (link, &node->groups)
        close_group(node, ROCE_CONTAINER_OF(link, struct group, link));
}
