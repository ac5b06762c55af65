#include "objects/ah.h"

#include "objects/call.h"
#include "wire/ip.h"

enum {
    REPLY_HOP_LIMIT = 255
};

bool roce_ah_attr_valid(const struct roce_device *device, const struct roce_ah_attr *attr)
{
    if (attr->sgid_index >= device->attr.gid_count || attr->flow_label > ROCE_FLOW_LABEL_MASK)
        return false;
    return !roce_gid_is_any(&attr->dgid) &&
           roce_gid_is_ipv4(&attr->dgid) == roce_gid_is_ipv4(&device->attr.gids[attr->sgid_index]);
}

int roce_ah_create(struct roce_pd *pd, const struct roce_ah_attr *attr, struct roce_ah **ah)
{
    struct roce_call call = {ROCE_VERB_AH_CREATE, -EINVAL, pd, .ah = attr};
    struct roce_ah *made = NULL;

    if (roce_ah_attr_valid(pd->device, attr))
        made = roce_device_create_object(pd->device, ROCE_OBJECT_AH, sizeof(*made), NULL,
                                         &call.result);
    if (made) {
        made->pd = roce_pd_join(pd);
        made->attr = *attr;
        call.created = *ah = made;
    }
    return roce_emit_call(pd->object.engine, call);
}

void roce_ah_query(const struct roce_ah *ah, struct roce_ah_attr *attr)
{
    *attr = ah->attr;
}

void roce_ah_destroy(struct roce_ah *ah)
{
    roce_emit_call(ah->object.engine,
                   (struct roce_call){.verb = ROCE_VERB_AH_DESTROY, .target = ah});
    roce_pd_leave(ah->pd);
    roce_object_kill(&ah->object);
}

/* The response to a multicast datagram leaves from the first address of its family. */
static int reply_source(const struct roce_device *device, const struct roce_gid *destination)
{
    if (!roce_gid_is_multicast(destination))
        return roce_device_find_gid(device, destination);
    for (uint32_t i = 0; i < device->attr.gid_count; i++)
        if (roce_gid_is_ipv4(&device->attr.gids[i]) == roce_gid_is_ipv4(destination))
            return (int)i;
    return -1;
}

int roce_ah_attr_from_grh(const struct roce_device *device, const uint8_t *grh,
                          struct roce_ah_attr *attr)
{
    size_t start = roce_ip_version(grh) == 6 ? 0 : ROCE_GRH_BYTES - ROCE_IPV4_BYTES;
    struct roce_cursor cursor = {grh + start, ROCE_GRH_BYTES - start};
    struct roce_headers headers = {0};
    size_t length;

    if (!roce_ip_decode_header(&cursor, &headers, &length))
        return -EINVAL;

    int source = reply_source(device, &headers.destination);

    if (source < 0)
        return -EINVAL;
    *attr = (struct roce_ah_attr){headers.source, headers.flow_label, (uint8_t)source,
                                  REPLY_HOP_LIMIT, headers.traffic_class & ~ROCE_ECN_MASK};
    return 0;
}
