/* The engine knows only IP addresses. A profile may show GIDs at other indexes, link-local GIDs,
 * and LIDs. */
#include "uverbs/objects.h"

#include "wire/ip.h"

#include <string.h>

enum {
    FIRST_MULTICAST_LID = 0xc000,
};

/* The engine's first address of the same family, or one that it refuses. */
static uint8_t source_for(const struct roce_device_attr *device, const struct roce_gid *destination)
{
    uint8_t index = 0;

    while (index < device->gid_count &&
           roce_gid_is_ipv4(&device->gids[index]) != roce_gid_is_ipv4(destination))
        index++;
    return index;
}

/* A LID that no port has is no error: what is sent to it is lost. */
static void take_lid(const struct roce_device_attr *device, uint16_t lid, struct roce_ah_attr *attr)
{
    *attr = (struct roce_ah_attr){.dgid = roce_address_of_lid(&device->gids[0], lid)};
}

int roce_uv_address_in(const struct roce_uverbs *uverbs, const struct ib_uverbs_ah_attr *in,
                       struct roce_ah_attr *attr)
{
    const struct roce_profile *profile = uverbs->profile;
    const struct roce_device_attr *device = roce_device_attr(uverbs->device);

    if (in->port_num != ROCE_UV_PORT || !(in->is_global || profile->infiniband))
        return -EINVAL;
    if (!in->is_global) {
        take_lid(device, in->dlid, attr);
        return 0;
    }

    struct roce_gid source = roce_profile_gid(profile, device, in->grh.sgid_index);

    if (roce_gid_is_any(&source))
        return -EINVAL;
    *attr = (struct roce_ah_attr){
        .flow_label = in->grh.flow_label & ROCE_FLOW_LABEL_MASK, /* as Linux takes any */
        .sgid_index = (profile->gids.entries[in->grh.sgid_index] & ~ROCE_GID_V1) == ROCE_GID_SECOND,
        .hop_limit = in->grh.hop_limit,
        .traffic_class = in->grh.traffic_class,
    };
    memcpy(attr->dgid.raw, in->grh.dgid, sizeof(attr->dgid.raw));
    if (!roce_is_link_local(&source))
        return 0;
    if (roce_gid_is_ipv4(&attr->dgid) && !profile->infiniband)
        return -EINVAL;
    if (roce_is_link_local(&attr->dgid))
        attr->dgid = roce_address_of_link_local(&device->gids[0], &attr->dgid);
    attr->sgid_index = source_for(device, &attr->dgid);
    return 0;
}

struct roce_gid roce_uv_gid_out(const struct roce_uverbs *uverbs, const struct roce_gid *address)
{
    const struct roce_gid *own = &roce_device_attr(uverbs->device)->gids[0];
    struct roce_gid gid = roce_link_local_gid_of(address);
    struct roce_gid back = roce_address_of_link_local(own, &gid);
    bool is_port = !roce_gid_is_any(address) && !roce_gid_is_multicast(address);

    return uverbs->profile->infiniband && is_port && roce_gid_equal(&back, address) ? gid
                                                                                    : *address;
}

uint16_t roce_uv_lid_out(const struct roce_uverbs *uverbs, const struct roce_gid *address)
{
    if (!uverbs->profile->infiniband || roce_gid_is_any(address))
        return 0;
    return roce_gid_is_multicast(address) ? FIRST_MULTICAST_LID : roce_lid_of(address);
}

/* The CM picks RoCE v2, as Linux's does. */
static uint8_t index_of(const struct roce_gid_table *table, uint8_t engines)
{
    unsigned address = engines ? ROCE_GID_SECOND : ROCE_GID_FIRST;

    for (unsigned i = 0; i < ROCE_MAX_GIDS; i++) {
        if (table->entries[i] == address)
            return i;
    }
    return 0;
}

struct ib_uverbs_ah_attr roce_uv_address_out(const struct roce_uverbs *uverbs,
                                             const struct roce_ah_attr *attr)
{
    struct ib_uverbs_ah_attr out = {
        .grh.flow_label = attr->flow_label,
        .grh.sgid_index = index_of(&uverbs->profile->gids, attr->sgid_index),
        .grh.hop_limit = attr->hop_limit,
        .grh.traffic_class = attr->traffic_class,
        .dlid = roce_uv_lid_out(uverbs, &attr->dgid),
        .is_global = !roce_gid_is_any(&attr->dgid),
        .port_num = ROCE_UV_PORT,
    };
    struct roce_gid dgid = roce_uv_gid_out(uverbs, &attr->dgid);

    memcpy(out.grh.dgid, dgid.raw, sizeof(out.grh.dgid));
    return out;
}
