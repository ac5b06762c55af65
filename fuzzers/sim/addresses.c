/* Who has which address. All are from the ranges that are set aside for documentation. */
#include "sim/ip.h"
#include "sim/run.h"

#include <string.h>

#define IPV4(a, b, c, d)                                                                           \
    {                                                                                              \
        {                                                                                          \
            [10] = 0xff, 0xff, a, b, c, d                                                          \
        }                                                                                          \
    }
#define UNICAST(last)                                                                              \
    {                                                                                              \
        IPV4(192, 0, 2, last),                                                                     \
        {                                                                                          \
            {                                                                                      \
                0x20, 0x01, 0x0d, 0xb8, [15] = (last)                                              \
            }                                                                                      \
        }                                                                                          \
    }
#define GROUP(last)                                                                                \
    {                                                                                              \
        IPV4(233, 252, 0, last),                                                                   \
        {                                                                                          \
            {                                                                                      \
                0xff, 0x0e, [12] = 0x0d, 0xb8, 0, last                                             \
            }                                                                                      \
        }                                                                                          \
    }

static const struct roce_gid addresses[RF_HOSTS][2] = {
    [RF_HOST_A] = UNICAST(1),
    [RF_HOST_B] = UNICAST(2),
    [RF_HOST_A2] = UNICAST(11),
    [RF_HOST_B2] = UNICAST(12),
    [RF_HOST_PEER] = UNICAST(3),
    [RF_HOST_NOWHERE] = UNICAST(99),
    [RF_HOST_GROUP_1] = GROUP(1),
    [RF_HOST_GROUP_2] = GROUP(2),
    [RF_HOST_ANY] = {IPV4(0, 0, 0, 0), {{0}}},
    [RF_HOST_THIRD_NODE] = UNICAST(22),
    UNICAST(23),
    UNICAST(24),
    UNICAST(25),
    UNICAST(26),
    UNICAST(27),
    UNICAST(28),
};

struct roce_gid rf_host_gid(enum rf_host host, bool ipv6)
{
    return addresses[(unsigned)host < RF_HOSTS ? host : RF_HOST_NOWHERE][ipv6];
}

static bool has_address(enum rf_host host, const struct roce_gid *gid)
{
    const struct roce_gid *own = addresses[host];
    const size_t last = sizeof(gid->raw) - 1;

    return gid->raw[last] == own->raw[last] && (!memcmp(gid, &own[RF_GID_IPV4], sizeof(*gid)) ||
                                                !memcmp(gid, &own[RF_GID_IPV6], sizeof(*gid)));
}

enum rf_host rf_host_of(const struct roce_gid *gid)
{
    for (enum rf_host host = RF_HOST_A; host <= RF_HOST_PEER; host++) {
        if (has_address(host, gid))
            return host;
    }
    return roce_gid_is_multicast(gid) ? RF_HOST_GROUP_1 : RF_HOST_NOWHERE;
}

enum rf_host rf_find_host(const struct rf_run *run, const struct roce_gid *gid)
{
    for (unsigned node = RF_NODES; node < run->node_count; node++) {
        if (has_address(rf_host_of_node(node), gid))
            return rf_host_of_node(node);
    }
    return rf_host_of(gid);
}

enum rf_host rf_packet_destination(const struct rf_run *run, const uint8_t *packet, size_t length)
{
    struct roce_gid gid = addresses[RF_HOST_ANY][RF_GID_IPV4];

    if (rf_ip_header_bytes(packet, length) == RF_IPV4_BYTES)
        memcpy(gid.raw + sizeof(gid.raw) - RF_IPV4_ADDRESS_BYTES, packet + RF_IPV4_DESTINATION_AT,
               RF_IPV4_ADDRESS_BYTES);
    else if (rf_ip_header_bytes(packet, length) == RF_IPV6_BYTES)
        memcpy(gid.raw, packet + RF_IPV6_DESTINATION_AT, sizeof(gid.raw));
    return rf_find_host(run, &gid);
}
