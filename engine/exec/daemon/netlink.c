/* The kernel's side of RDMA netlink, for rdma-core's discovery and for iproute2's `rdma`. The
 * preloaded library connects a program's netlink socket to a socket in our folder. */
#include "exec/daemon/daemon.h"

#include "exec/link/listing.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ATTR(name) RDMA_NLDEV_ATTR_##name
#define COMMAND(name) RDMA_NLDEV_CMD_##name

enum {
    MESSAGE_BYTES = 1024,
    DEVICE_INDEX = 0,
    PORT = 1,
    PORT_ACTIVE = 4,
    PHYSICAL_LINK_UP = 5,
    DRIVER_RXE = 14,
    RXE_ABI = 2,
    CM_ABI = 4,
    ANY = -1,
};

static const struct resource {
    const char *name;
    enum roce_object_kind kind;
    uint16_t command;
    uint16_t table;
    uint16_t entry;
    uint16_t index; /* the attribute by which a request names one */
} resources[] = {
#define RESOURCE(name, kind, index)                                                                \
    {                                                                                              \
        name, ROCE_OBJECT_##kind, COMMAND(RES_##kind##_GET), RDMA_NLDEV_ATTR_RES_##kind,           \
            RDMA_NLDEV_ATTR_RES_##kind##_ENTRY, ATTR(index)                                        \
    }
    RESOURCE("pd", PD, RES_PDN),  RESOURCE("cq", CQ, RES_CQN),
    RESOURCE("qp", QP, RES_LQPN), RESOURCE("cm_id", CM_ID, RES_CM_IDN),
    RESOURCE("mr", MR, RES_MRN),  RESOURCE("srq", SRQ, RES_SRQN),
};

/* A request, and the message of its answer that is being written. */
struct exchange {
    struct roce_daemon *daemon;
    struct roce_client *client;
    const struct nlmsghdr *request;
    bool dump;
    size_t used;
    alignas(struct nlmsghdr) uint8_t out[MESSAGE_BYTES];
};

/* The value of one of the request's attributes, if it has at least this size; or NULL. */
static const void *given(const struct exchange *x, uint16_t type, size_t size)
{
    const uint8_t *start = (const uint8_t *)x->request;

    for (size_t at = NLMSG_HDRLEN; at + NLA_HDRLEN <= x->request->nlmsg_len;) {
        const struct nlattr *attribute = (const void *)(start + at);

        if (attribute->nla_len < NLA_HDRLEN || attribute->nla_len > x->request->nlmsg_len - at)
            return NULL;
        if ((attribute->nla_type & NLA_TYPE_MASK) == type)
            return attribute->nla_len >= NLA_HDRLEN + size ? start + at + NLA_HDRLEN : NULL;
        at += NLA_ALIGN(attribute->nla_len);
    }
    return NULL;
}

static int64_t given_number(const struct exchange *x, uint16_t type)
{
    const uint32_t *number = given(x, type, sizeof(*number));

    return number ? (int64_t)*number : ANY;
}

static bool given_text_is(const struct exchange *x, uint16_t type, const char *text)
{
    const char *value = given(x, type, strlen(text) + 1);

    return value && memcmp(value, text, strlen(text) + 1) == 0;
}

static void append(struct exchange *x, const void *bytes, size_t size)
{
    memset(x->out + x->used, 0, NLA_ALIGN(size));
    memcpy(x->out + x->used, bytes, size);
    x->used += NLA_ALIGN(size);
}

static void put(struct exchange *x, uint16_t type, const void *bytes, size_t size)
{
    append(x, &(struct nlattr){NLA_HDRLEN + size, type}, NLA_HDRLEN);
    append(x, bytes, size);
}

#define PUT(x, bits, name, value) put(x, ATTR(name), &(uint##bits##_t){value}, (bits) / 8)

static void put_text(struct exchange *x, uint16_t type, const char *text)
{
    put(x, type, text, strlen(text) + 1);
}

static struct nlattr *open_nest(struct exchange *x, uint16_t type)
{
    struct nlattr *nest = (void *)(x->out + x->used);

    append(x, &(struct nlattr){0, type}, NLA_HDRLEN);
    return nest;
}

static void close_nest(struct exchange *x, struct nlattr *nest)
{
    nest->nla_len = x->out + x->used - (uint8_t *)nest;
}

static void send_as(struct exchange *x, uint16_t type)
{
    uint16_t flags = x->dump && type != NLMSG_ERROR ? NLM_F_MULTI : 0;

    *(struct nlmsghdr *)x->out = (struct nlmsghdr){x->used, type, flags, x->request->nlmsg_seq, 0};
    roce_client_send(x->client, x->out, x->used);
    x->used = NLMSG_HDRLEN;
}

static int reply(struct exchange *x)
{
    send_as(x, x->request->nlmsg_type);
    return 0;
}

static void put_device(struct exchange *x)
{
    PUT(x, 32, DEV_INDEX, DEVICE_INDEX);
    put_text(x, ATTR(DEV_NAME), x->daemon->settings.profile->device_name);
}

static int describe_device(struct exchange *x)
{
    put_device(x);
    PUT(x, 32, PORT_INDEX, PORT);
    put_text(x, ATTR(FW_VERSION), x->daemon->settings.profile->firmware);
    PUT(x, 64, NODE_GUID, x->daemon->shm->guid);
    PUT(x, 64, SYS_IMAGE_GUID, x->daemon->shm->guid);
    PUT(x, 8, DEV_NODE_TYPE, RDMA_NODE_IB_CA);
    put_text(x, ATTR(DEV_PROTOCOL), x->daemon->settings.profile->infiniband ? "ib" : "roce");
    return reply(x);
}

static int describe_port(struct exchange *x)
{
    const struct roce_settings *settings = &x->daemon->settings;

    put_device(x);
    PUT(x, 32, PORT_INDEX, PORT);
    PUT(x, 8, PORT_STATE, PORT_ACTIVE);
    PUT(x, 8, PORT_PHYS_STATE, PHYSICAL_LINK_UP);
    if (settings->profile->infiniband)
        PUT(x, 32, LID, roce_lid_of(&settings->address));
    PUT(x, 32, NDEV_INDEX, x->daemon->shm->interface_index);
    put_text(x, ATTR(NDEV_NAME), settings->interface ? settings->interface : x->daemon->interface);
    return reply(x);
}

/* A child of a fork gets its own copy of registered memory, and the parent's stays registered. */
static int describe_system(struct exchange *x)
{
    put(x, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, &(uint8_t){false}, 1);
    put(x, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, &(uint8_t){true}, 1);
    return reply(x);
}

/* With the device number 0, the library accepts any character device. */
static int describe_character_device(struct exchange *x)
{
    bool verbs = given_text_is(x, ATTR(CHARDEV_TYPE), "uverbs");

    if (!verbs && !given_text_is(x, ATTR(CHARDEV_TYPE), "rdma_cm"))
        return -ENOENT;
    PUT(x, 64, CHARDEV, 0);
    PUT(x, 64, CHARDEV_ABI, verbs ? RXE_ABI : CM_ABI);
    put_text(x, ATTR(CHARDEV_NAME), verbs ? "uverbs0" : "rdma_cm");
    if (verbs)
        PUT(x, 32, UVERBS_DRIVER_ID, DRIVER_RXE);
    return reply(x);
}

static void put_address(struct exchange *x, uint16_t type, const struct roce_gid *ip, uint16_t port)
{
    struct roce_endpoint endpoint = roce_endpoint(ip, port);
    struct sockaddr_storage storage = {0};

    memcpy(&storage, &endpoint.any, endpoint.length);
    if (port || !roce_gid_is_any(ip) || roce_gid_is_ipv4(ip))
        put(x, type, &storage, sizeof(storage));
}

static void put_qp(struct exchange *x, const struct roce_listed *row)
{
    PUT(x, 32, PORT_INDEX, PORT);
    PUT(x, 32, RES_LQPN, row->qp_num);
    if (row->type != ROCE_QPT_UD) {
        PUT(x, 32, RES_RQPN, row->remote_qp_num);
        PUT(x, 32, RES_RQ_PSN, row->rq_psn);
        PUT(x, 8, RES_PATH_MIG_STATE, 0);
    }
    PUT(x, 32, RES_SQ_PSN, row->sq_psn);
    PUT(x, 8, RES_TYPE, row->type);
    PUT(x, 8, RES_STATE, row->state);
}

static void put_id(struct exchange *x, const struct roce_listed *row)
{
    PUT(x, 32, PORT_INDEX, PORT);
    if (row->qp_num) {
        PUT(x, 32, RES_LQPN, row->qp_num);
        PUT(x, 8, RES_TYPE, row->type == ROCE_CM_PS_TCP ? ROCE_QPT_RC : ROCE_QPT_UD);
    }
    PUT(x, 32, RES_PS, row->type);
    PUT(x, 8, RES_STATE, row->state);
    put_address(x, ATTR(RES_SRC_ADDR), &row->source, row->source_port);
    put_address(x, ATTR(RES_DST_ADDR), &row->destination, row->destination_port);
}

static void put_row(struct exchange *x, const struct resource *resource,
                    const struct roce_listed *row, pid_t owner)
{
    if (row->kind == ROCE_OBJECT_QP)
        put_qp(x, row);
    else
        put(x, resource->index, &row->number, sizeof(row->number));
    if (row->kind == ROCE_OBJECT_CM_ID)
        put_id(x, row);
    if (row->kind == ROCE_OBJECT_CQ)
        PUT(x, 32, RES_CQE, row->length);
    if (row->kind == ROCE_OBJECT_CQ || row->kind == ROCE_OBJECT_PD)
        PUT(x, 64, RES_USECNT, row->users);
    if (row->kind == ROCE_OBJECT_SRQ)
        PUT(x, 8, RES_TYPE, 0);
    if (row->kind == ROCE_OBJECT_MR) {
        PUT(x, 32, RES_RKEY, row->key);
        PUT(x, 32, RES_LKEY, row->key);
        PUT(x, 64, RES_IOVA, row->iova);
        PUT(x, 64, RES_MRLEN, row->length);
    }
    if (row->pd)
        PUT(x, 32, RES_PDN, row->pd);
    PUT(x, 32, RES_PID, owner);
}

/* Returns whether the request is for this object. */
static bool reply_with_row(struct exchange *x, const struct resource *resource,
                           const struct roce_listed *row, pid_t owner)
{
    uint32_t index = row->kind == ROCE_OBJECT_QP ? row->qp_num : row->number;

    if (row->kind != resource->kind || (!x->dump && given_number(x, resource->index) != index))
        return false;
    put_device(x);
    if (x->dump) {
        struct nlattr *table = open_nest(x, resource->table);
        struct nlattr *entry = open_nest(x, resource->entry);

        put_row(x, resource, row, owner);
        close_nest(x, entry);
        close_nest(x, table);
    } else {
        put_row(x, resource, row, owner);
    }
    return !reply(x);
}

/* Replies with the objects of one resource and counts them, or for NULL only counts all. */
static int go_through_listings(struct exchange *x, const struct resource *resource, size_t *counts)
{
    for (size_t slot = 1; slot < ROCE_SLOTS; slot++) {
        const struct roce_client *member = x->daemon->senders[slot];
        struct ucred owner;
        socklen_t size = sizeof(owner);

        if (!member)
            continue;

        struct roce_listing *listing = roce_listing_read(member->listing);

        if (!listing || getsockopt(member->fd, SOL_SOCKET, SO_PEERCRED, &owner, &size)) {
            free(listing);
            return -EIO;
        }
        for (const struct roce_listed *row = listing->rows; row < listing->rows + listing->count;
             row++)
            if (row->kind < ROCE_OBJECT_KINDS &&
                (!resource || reply_with_row(x, resource, row, owner.pid)))
                counts[row->kind]++;
        free(listing);
    }
    return 0;
}

static int summarize(struct exchange *x)
{
    size_t counts[ROCE_OBJECT_KINDS] = {0};
    int error = go_through_listings(x, NULL, counts);

    if (error)
        return error;
    put_device(x);

    struct nlattr *table = open_nest(x, ATTR(RES_SUMMARY));

    for (size_t i = 0; i < ROCE_COUNT_OF(resources); i++) {
        struct nlattr *entry = open_nest(x, ATTR(RES_SUMMARY_ENTRY));

        put_text(x, ATTR(RES_SUMMARY_ENTRY_NAME), resources[i].name);
        PUT(x, 64, RES_SUMMARY_ENTRY_CURR, counts[resources[i].kind]);
        close_nest(x, entry);
    }
    close_nest(x, table);
    return reply(x);
}

static int list(struct exchange *x, unsigned command)
{
    for (size_t i = 0; i < ROCE_COUNT_OF(resources); i++) {
        size_t counts[ROCE_OBJECT_KINDS] = {0};

        if (resources[i].command != command)
            continue;

        int error = go_through_listings(x, &resources[i], counts);

        return error || x->dump || counts[resources[i].kind] ? error : -ENOENT;
    }
    return -EOPNOTSUPP;
}

static int answer(struct exchange *x)
{
    uint16_t type = x->request->nlmsg_type;

    if (RDMA_NL_GET_CLIENT(type) != RDMA_NL_NLDEV)
        return -EOPNOTSUPP;
    if (given_number(x, ATTR(DEV_INDEX)) > DEVICE_INDEX || given_number(x, ATTR(PORT_INDEX)) > PORT)
        return -EINVAL;
    switch (RDMA_NL_GET_OP(type)) {
    case COMMAND(GET):
        return describe_device(x);
    case COMMAND(PORT_GET):
        return describe_port(x);
    case COMMAND(SYS_GET):
        return describe_system(x);
    case COMMAND(GET_CHARDEV):
        return describe_character_device(x);
    case COMMAND(RES_GET):
        return summarize(x);
    default:
        return list(x, RDMA_NL_GET_OP(type));
    }
}

static void serve(struct roce_daemon *daemon, struct roce_client *client,
                  const struct nlmsghdr *request)
{
    struct exchange x = {daemon, client, request, (request->nlmsg_flags & NLM_F_DUMP) != 0,
                         .used = NLMSG_HDRLEN};
    const struct nlmsgerr result = {answer(&x), *request};

    if (x.dump && !result.error) {
        append(&x, &result.error, sizeof(result.error));
        send_as(&x, NLMSG_DONE);
    } else if (result.error || (request->nlmsg_flags & NLM_F_ACK)) {
        append(&x, &result, sizeof(result));
        send_as(&x, NLMSG_ERROR);
    }
}

bool roce_netlink_hear(struct roce_daemon *daemon, struct roce_client *client)
{
    alignas(struct nlmsghdr) uint8_t bytes[MESSAGE_BYTES];
    ssize_t left;

    while ((left = recv(client->fd, bytes, sizeof(bytes), 0)) > 0)
        for (struct nlmsghdr *at = (void *)bytes; NLMSG_OK(at, left); at = NLMSG_NEXT(at, left))
            serve(daemon, client, at);
    return left < 0 && errno == EAGAIN;
}

int roce_netlink_listen(struct roce_daemon *daemon)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int fd = daemon->netlink_listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

    snprintf(name.sun_path, sizeof(name.sun_path), "%s" ROCE_NETLINK_SOCKET, daemon->folder);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof(name)) || listen(fd, SOMAXCONN))
        return -errno;
    return 0;
}
