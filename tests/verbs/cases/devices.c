/* Code that depends on what its device is like. */
#include "cases.h"

#include <ifaddrs.h>
#include <stdio.h>

static void describes_device(bool server)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    struct ibv_gid_entry gid;
    struct ifaddrs *interfaces;
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_query_device(end.context, &device) && !ibv_query_port(end.context, 1, &port));
    MUST(!getifaddrs(&interfaces));
    if (server)
        dprintf(STDOUT_FILENO,
                "%s %s lid=%#x reads=%d gids=", ibv_get_device_name(end.context->device),
                interfaces->ifa_name, port.lid, device.max_qp_rd_atom);
    for (int i = 0; server && i < port.gid_tbl_len; i++) {
        if (!ibv_query_gid_ex(end.context, 1, i, &gid, 0))
            dprintf(STDOUT_FILENO, "%d:%02x:%u,", i, gid.gid.raw[0], gid.gid_type);
    }
    freeifaddrs(interfaces);
    close_end(&end);
}

static void expects_ethernet(bool server)
{
    struct ibv_port_attr port;
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_query_port(end.context, 1, &port));
    MUST(server || port.link_layer == IBV_LINK_LAYER_ETHERNET);
    close_end(&end);
}

const struct verbs_case device_cases[] = {
    {"describes-device", describes_device},
    {"expects-ethernet", expects_ethernet},
    {NULL, NULL},
};
