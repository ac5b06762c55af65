/* Ports, listeners, and the resolution of addresses and routes. Ids share ports as sockets do. */
#include "oracles/cm/cm.h"

#include <string.h>

RF_CHECK(bad_choice, "cm-bad-address-chosen")

enum {
    USUAL_LIFE_TIME = 16,
    NS_PER_MS = 1000000,
};

static const struct roce_gid ipv4_wildcard = {{[10] = 0xff, 0xff}};
static const struct roce_gid ipv6_wildcard;

bool rf_cm_same_ip(const struct roce_gid *a, const struct roce_gid *b)
{
    uint64_t words[4];

    /* A fuzzer's memcmp is slow, and would take these for hints. */
    __builtin_memcpy(words, a, sizeof(*a));
    __builtin_memcpy(words + 2, b, sizeof(*b));
    return words[0] == words[2] && words[1] == words[3];
}

bool rf_cm_is_ipv4(const struct roce_gid *ip)
{
    return !rf_big_endian(ip->raw, 8) && rf_big_endian(ip->raw + 8, 4) == UINT16_MAX;
}

bool rf_cm_is_wildcard(const struct roce_gid *ip)
{
    return rf_cm_same_ip(ip, &ipv4_wildcard) || rf_cm_same_ip(ip, &ipv6_wildcard);
}

bool rf_cm_is_multicast(const struct roce_gid *ip)
{
    return rf_cm_is_ipv4(ip) ? ip->raw[CM_IPV4_IN_GID] >> 4 == 0xe : ip->raw[0] == 0xff;
}

struct roce_gid rf_cm_read_ip(const uint8_t *bytes, bool ipv4)
{
    struct roce_gid ip = ipv4_wildcard;
    size_t at = ipv4 ? CM_IPV4_IN_GID : 0;

    memcpy(ip.raw + at, bytes + at, sizeof(ip.raw) - at);
    return ip;
}

int rf_cm_gid_index(const struct cm_device *device, const struct roce_gid *ip)
{
    for (uint32_t i = 0; i < device->attr.gid_count; i++)
        if (rf_cm_same_ip(&device->attr.gids[i], ip))
            return (int)i;
    return -1;
}

static struct cm_device *device_with(const struct cm_node *node, const struct roce_gid *ip)
{
    struct cm_device *device = node->devices;

    while (device && rf_cm_gid_index(device, ip) < 0)
        device = device->next;
    return device;
}

/* The addresses that a binding takes: one, or all those of some families. */
struct reach {
    const struct roce_gid *only; /* NULL for a wildcard */
    bool ipv4;
    bool ipv6;
};

static struct reach reach_of(const struct roce_gid *ip, bool one_family)
{
    bool wildcard = rf_cm_is_wildcard(ip);
    bool ipv4 = rf_cm_is_ipv4(ip);

    return (struct reach){wildcard ? NULL : ip, ipv4 || (wildcard && !one_family), !ipv4};
}

static bool takes_part_of(const struct cm_id *id, bool datagram, uint16_t port, struct reach other)
{
    if (!id->holds_port || id->datagram != datagram || id->source.port != port)
        return false;

    struct reach own = reach_of(&id->source.ip, id->options[ROCE_CM_OPTION_AFONLY]);

    if (own.only && other.only)
        return rf_cm_same_ip(own.only, other.only);
    return (own.ipv4 && other.ipv4) || (own.ipv6 && other.ipv6);
}

struct cm_id *rf_cm_listener_at(const struct cm_node *node, bool datagram,
                                const struct roce_cm_address *address)
{
    struct cm_id *id = node->ids;

    while (id && !(id->state == ROCE_CM_ID_LISTEN &&
                   takes_part_of(id, datagram, address->port, reach_of(&address->ip, true))))
        id = id->next;
    return id;
}

/* Ids may overlap if both have REUSEADDR, and neither listens. */
static bool is_taken(const struct cm_node *node, const struct cm_id *id,
                     const struct roce_cm_address *address, bool reuses)
{
    struct reach reach = reach_of(&address->ip, id->options[ROCE_CM_OPTION_AFONLY]);

    for (const struct cm_id *other = node->ids; other; other = other->next) {
        bool shares =
            reuses && other->options[ROCE_CM_OPTION_REUSEADDR] && other->state != ROCE_CM_ID_LISTEN;

        if (other != id && !shares && takes_part_of(other, id->datagram, address->port, reach))
            return true;
    }
    return false;
}

static uint16_t chosen_port(const struct cm_node *node, const struct cm_id *id, uint16_t port)
{
    for (const struct cm_id *other = node->ids; other; other = other->next)
        if (!port || takes_part_of(other, id->datagram, port, reach_of(&ipv6_wildcard, false)))
            rf_check_bad_choice(node->run, "id %u gets port %u, which is not free", id->handle,
                                port);
    return port;
}

int rf_cm_bind_rule(struct cm_node *node, struct cm_id *id, const struct roce_cm_address *address)
{
    struct cm_device *device = device_with(node, &address->ip);
    struct roce_cm_info info = rf_cm_query(id);

    if (id->state != ROCE_CM_ID_IDLE)
        return -EINVAL;
    if (!device && !rf_cm_is_wildcard(&address->ip))
        return -EADDRNOTAVAIL;
    if (is_taken(node, id, address, id->options[ROCE_CM_OPTION_REUSEADDR]))
        return -EADDRINUSE;
    /* A call that binds on its way may also fail further on. */
    if (info.state == ROCE_CM_ID_IDLE && cm_call_starved(node))
        return node->result;
    id->source = *address;
    if (!address->port && info.state != ROCE_CM_ID_IDLE)
        id->source.port = chosen_port(node, id, info.source.port);
    id->holds_port = true;
    id->device = device;
    id->state = ROCE_CM_ID_ADDR_BOUND;
    return 0;
}

int rf_cm_listen_rule(struct cm_node *node, struct cm_id *id)
{
    const struct roce_cm_address anywhere = {ipv4_wildcard, 0};
    uint32_t backlog = node->cause->value;
    int error = id->state == ROCE_CM_ID_IDLE ? rf_cm_bind_rule(node, id, &anywhere) : 0;

    if (error || id->state != ROCE_CM_ID_ADDR_BOUND)
        return error ? error : -EINVAL;
    if (is_taken(node, id, &id->source, false))
        return -EADDRINUSE;
    if (cm_call_starved(node))
        return node->result;
    id->backlog = !backlog || backlog > ROCE_CM_MAX_BACKLOG ? ROCE_CM_MAX_BACKLOG : backlog;
    id->state = ROCE_CM_ID_LISTEN;
    return 0;
}

int rf_cm_resolve_addr_rule(struct cm_node *node, struct cm_id *id)
{
    const struct roce_cm_cause *call = node->cause;
    bool ipv4 = rf_cm_is_ipv4(&call->destination->ip);
    struct roce_cm_address source = {ipv4 ? ipv4_wildcard : ipv6_wildcard, 0};
    bool idle = id->state == ROCE_CM_ID_IDLE;

    if (!idle || call->source)
        source = idle ? *call->source : id->source;
    if ((!idle && id->state != ROCE_CM_ID_ADDR_BOUND) || rf_cm_is_ipv4(&source.ip) != ipv4)
        return -EINVAL;

    int error = idle ? rf_cm_bind_rule(node, id, &source) : 0;

    if (error || cm_call_starved(node))
        return error ? error : node->result;
    id->destination = *call->destination;
    id->state = ROCE_CM_ID_ADDR_QUERY;
    id->resolution_ms = call->value;
    rf_cm_timer_start(node, &id->resolution, 0);
    return 0;
}

/* The host's routes decide which of the local addresses it is. */
static void take_source(struct cm_node *node, struct cm_id *id)
{
    id->source.ip = rf_cm_query(id).source.ip;
    id->device = device_with(node, &id->source.ip);
    if (!id->device || rf_cm_is_ipv4(&id->source.ip) != rf_cm_is_ipv4(&id->destination.ip))
        rf_check_bad_choice(node->run, "id %u gets no local address of its peer's family",
                            id->handle);
}

static bool has_family(const struct cm_node *node, bool ipv4)
{
    for (const struct cm_device *device = node->devices; device; device = device->next)
        for (uint32_t i = 0; i < device->attr.gid_count; i++)
            if (rf_cm_is_ipv4(&device->attr.gids[i]) == ipv4)
                return true;
    return false;
}

void rf_cm_resolution_due(struct cm_node *node, struct cm_id *id)
{
    int error = has_family(node, rf_cm_is_ipv4(&id->destination.ip)) ? 0 : -ENETUNREACH;

    if (node->faults & 1U << RF_FAULT_RESOLVE)
        error = -EHOSTUNREACH;
    if (error && id->resolution_ms) {
        rf_cm_timer_start(node, &id->resolution, (uint64_t)id->resolution_ms * NS_PER_MS);
        id->resolution_ms = 0;
        return;
    }
    rf_cm_expect_event(node, id, error ? ROCE_CM_EVENT_ADDR_ERROR : ROCE_CM_EVENT_ADDR_RESOLVED,
                       error);
    id->state = error ? ROCE_CM_ID_ADDR_BOUND : ROCE_CM_ID_ADDR_RESOLVED;
    if (!error && !id->device)
        take_source(node, id);
    if (!error && rf_cm_is_wildcard(&id->destination.ip))
        id->destination.ip = id->source.ip;
}

int rf_cm_resolve_route_rule(struct cm_node *node, struct cm_id *id)
{
    uint8_t ack_timeout = id->options[ROCE_CM_OPTION_ACK_TIMEOUT];

    if (id->state != ROCE_CM_ID_ADDR_RESOLVED)
        return -EINVAL;
    if (cm_call_starved(node))
        return node->result;
    id->has_path = true;
    id->path = (struct roce_cm_path){
        .ah_attr = {.dgid = id->destination.ip,
                    .flow_label = (31U * id->source.port + id->destination.port) % (1U << 20),
                    .sgid_index = (uint8_t)rf_cm_gid_index(id->device, &id->source.ip),
                    .hop_limit = CM_HOP_LIMIT,
                    .traffic_class = id->options[ROCE_CM_OPTION_TOS]},
        .sgid = id->source.ip,
        .mtu = id->device->attr.mtu,
        .pkey = id->device->attr.pkeys[0],
        /* An ACK timeout is two life times. */
        .packet_life_time = ack_timeout ? ack_timeout - 1 : USUAL_LIFE_TIME,
    };
    id->state = ROCE_CM_ID_ROUTE_RESOLVED;
    rf_cm_expect_event(node, id, ROCE_CM_EVENT_ROUTE_RESOLVED, 0);
    return 0;
}
