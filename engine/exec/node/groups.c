/* The multicast groups of this process. On a network, each has a socket. Otherwise the slot tells
 * senders which groups it wants. */
#include "exec/node/node.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static int open_group(const struct roce_node *node, struct roce_group *group)
{
    struct roce_endpoint endpoint = roce_endpoint(&group->address, 0);
    struct group_req request = {.gr_interface = node->shm->interface_index};
    struct epoll_event watch = {.events = EPOLLIN, .data.ptr = group};
    bool ipv4 = roce_gid_is_ipv4(&group->address);

    if (!node->settings.uses_udp || ipv4 != roce_gid_is_ipv4(&node->settings.address))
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

static struct roce_group *find_group(const struct roce_node *node, const struct roce_gid *gid)
{
    ROCE_LIST_EACH (link, &node->groups) {
        struct roce_group *group = ROCE_CONTAINER_OF(link, struct roce_group, link);

        if (roce_gid_equal(&group->address, gid))
            return group;
    }
    return NULL;
}

static void announce_groups(const struct roce_node *node)
{
    uint64_t bits = 0;

    if (node->state != ROCE_NODE_JOINED || node->settings.uses_udp)
        return;
    ROCE_LIST_EACH (link, &node->groups)
        bits |= roce_group_bit(&ROCE_CONTAINER_OF(link, struct roce_group, link)->address);
    node->shm->slots[node->slot].groups = bits;
}

void roce_group_join(struct roce_node *node, const struct roce_gid *gid)
{
    struct roce_group *group = find_group(node, gid);

    if (!group && (group = calloc(1, sizeof(*group)))) {
        group->address = *gid;
        group->fd = open_group(node, group);
        roce_list_append(&node->groups, &group->link);
        announce_groups(node);
    }
    if (group)
        group->members++;
}

static void close_group(const struct roce_node *node, struct roce_group *group)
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
    struct roce_group *group = find_group(node, gid);

    if (!group || --group->members)
        return;
    close_group(node, group);
    roce_list_remove(&group->link);
    announce_groups(node);
    free(group);
}

void roce_groups_close(struct roce_node *node)
{
    ROCE_LIST_EACH (link, &node->groups)
        close_group(node, ROCE_CONTAINER_OF(link, struct roce_group, link));
}
