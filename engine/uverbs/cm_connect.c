/* The CM commands that address and connect an id. */
#include "uverbs/objects.h"

#include "base/bytes.h"
#include "wire/ip.h"

#include <roce/mad.h>

enum {
    SELECTOR_EXACTLY = 2,
    RATE_10_GBPS = 3,
    REJECT_VENDOR_OPTION = 35,
};

static struct roce_cm_id *find_id(const struct roce_uv_call *call, uint32_t handle)
{
    return roce_uv_find_core(call->file, &roce_uv_id_type, handle);
}

int roce_uv_sockaddr_in(const struct sockaddr_in6 *in, struct roce_cm_address *address)
{
    struct sockaddr_in ipv4;

    address->port = ROCE_BIG_ENDIAN(16, in->sin6_port);
    switch (in->sin6_family) {
    case AF_INET:
        memcpy(&ipv4, in, sizeof(ipv4));
        address->ip = roce_gid_from_ipv4(ROCE_BIG_ENDIAN(32, ipv4.sin_addr.s_addr));
        return 0;
    case AF_INET6:
        memcpy(address->ip.raw, &in->sin6_addr, sizeof(address->ip.raw));
        return 0;
    default:
        return -EINVAL;
    }
}

static void sockaddr_out(const struct roce_cm_address *address, struct sockaddr_in6 *out)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET};

    if (roce_gid_is_ipv4(&address->ip)) {
        memcpy(&ipv4.sin_addr, address->ip.raw + ROCE_GID_IPV4_OFFSET, sizeof(ipv4.sin_addr));
        memcpy(out, &ipv4, sizeof(ipv4));
    } else {
        out->sin6_family = AF_INET6;
        memcpy(&out->sin6_addr, address->ip.raw, sizeof(out->sin6_addr));
    }
    out->sin6_port = ROCE_BIG_ENDIAN(16, address->port);
}

int roce_uv_cm_bind(const struct roce_uv_call *call)
{
    const struct rdma_ucm_bind_ip *in = call->in;
    struct roce_cm_id *id = find_id(call, in->id);
    struct roce_cm_address address;

    if (!id || roce_uv_sockaddr_in(&in->addr, &address))
        return -EINVAL;
    return roce_cm_bind(id, &address);
}

int roce_uv_cm_resolve_addr(const struct roce_uv_call *call)
{
    const struct rdma_ucm_resolve_ip *in = call->in;
    struct roce_cm_id *id = find_id(call, in->id);
    bool has_source = in->src_addr.sin6_family != AF_UNSPEC;
    struct roce_cm_address source;
    struct roce_cm_address destination;

    if (!id || roce_uv_sockaddr_in(&in->dst_addr, &destination) ||
        (has_source && roce_uv_sockaddr_in(&in->src_addr, &source)))
        return -EINVAL;
    return roce_cm_resolve_addr(id, has_source ? &source : NULL, &destination, in->timeout_ms);
}

int roce_uv_cm_resolve_route(const struct roce_uv_call *call)
{
    struct roce_cm_id *id = find_id(call, ((const struct rdma_ucm_resolve_route *)call->in)->id);

    return id ? roce_cm_resolve_route(id) : -EINVAL;
}

static void path_out(const struct roce_uverbs *uverbs, const struct roce_cm_info *info,
                     struct ib_user_path_rec *out)
{
    const struct roce_cm_path *path = &info->path;
    struct roce_gid sgid = roce_uv_gid_out(uverbs, &info->source.ip);
    struct roce_gid dgid = roce_uv_gid_out(uverbs, &info->destination.ip);

    memcpy(out->sgid, sgid.raw, sizeof(out->sgid));
    memcpy(out->dgid, dgid.raw, sizeof(out->dgid));
    out->pkey = ROCE_BIG_ENDIAN(16, roce_device_attr(info->device)->pkeys[0]);
    if (!info->path_count)
        return;
    out->slid = ROCE_BIG_ENDIAN(16, roce_uv_lid_out(uverbs, &info->source.ip));
    out->dlid = ROCE_BIG_ENDIAN(16, roce_uv_lid_out(uverbs, &info->destination.ip));
    out->flow_label = ROCE_BIG_ENDIAN(32, path->ah_attr.flow_label);
    out->hop_limit = path->ah_attr.hop_limit;
    out->traffic_class = path->ah_attr.traffic_class;
    out->reversible = 1;
    out->mtu = path->mtu;
    out->rate = RATE_10_GBPS;
    out->packet_life_time = path->packet_life_time;
    out->mtu_selector = out->rate_selector = out->packet_life_time_selector = SELECTOR_EXACTLY;
}

int roce_uv_cm_query_route(const struct roce_uv_call *call)
{
    const struct roce_cm_id *id = find_id(call, ((const struct rdma_ucm_query *)call->in)->id);
    struct rdma_ucm_query_route_resp *out = call->out;
    struct roce_cm_info info;

    if (!id)
        return -EINVAL;
    roce_cm_query(id, &info);
    sockaddr_out(&info.source, &out->src_addr);
    if (info.destination.port || !roce_gid_is_any(&info.destination.ip))
        sockaddr_out(&info.destination, &out->dst_addr);
    /* Without netlink the library knows no indexes, and finds the device by its GUID. */
    out->ibdev_index = UINT32_MAX;
    if (info.device) {
        out->node_guid = ROCE_BIG_ENDIAN(64, roce_device_attr(info.device)->guid);
        out->port_num = ROCE_UV_PORT;
        out->num_paths = info.path_count;
        path_out(call->uverbs, &info, &out->ib_route[0]);
    }
    return 0;
}

int roce_uv_cm_listen(const struct roce_uv_call *call)
{
    const struct rdma_ucm_listen *in = call->in;
    struct roce_cm_id *id = find_id(call, in->id);

    return id ? roce_cm_listen(id, in->backlog) : -EINVAL;
}

static struct roce_cm_param param_in(const struct rdma_ucm_conn_param *in)
{
    return (struct roce_cm_param){
        .private_data = in->private_data,
        .private_data_len = in->private_data_len,
        .responder_resources = in->responder_resources,
        .initiator_depth = in->initiator_depth,
        .retry_count = in->retry_count,
        .rnr_retry_count = in->rnr_retry_count,
        .flow_control = in->flow_control,
        .srq = in->srq,
        .qp_num = in->qp_num,
    };
}

int roce_uv_cm_connect(const struct roce_uv_call *call)
{
    const struct rdma_ucm_connect *in = call->in;
    struct roce_cm_id *id = find_id(call, in->id);
    struct roce_cm_param param = param_in(&in->conn_param);

    if (!id || !in->conn_param.valid)
        return -EINVAL;
    roce_uv_rewrite_private_data(call->uverbs, id, ROCE_CARRIER_CONNECT, &param);
    return roce_cm_connect(id, &param);
}

int roce_uv_cm_accept(const struct roce_uv_call *call)
{
    const struct rdma_ucm_accept *in = call->in;
    struct roce_uv_object *id = roce_uv_find(call->file, &roce_uv_id_type, in->id);
    struct roce_cm_param param = param_in(&in->conn_param);

    if (!id)
        return -EINVAL;
    /* This is how the active side answers the reply. */
    if (!in->conn_param.valid)
        return roce_cm_establish(id->core);

    int error = roce_uv_admit(call->uverbs, "rdma_accept");

    if (error)
        return error;
    roce_uv_rewrite_private_data(call->uverbs, id->core, ROCE_CARRIER_ACCEPT, &param);
    error = roce_cm_accept(id->core, &param);
    if (!error)
        id->user_handle = in->uid;
    return error;
}

int roce_uv_cm_reject(const struct roce_uv_call *call)
{
    const struct rdma_ucm_reject *in = call->in;
    struct roce_cm_id *id = find_id(call, in->id);
    bool allowed =
        !in->reason || in->reason == ROCE_REJECT_CONSUMER || in->reason == REJECT_VENDOR_OPTION;
    struct roce_cm_param data = {.private_data = in->private_data,
                                 .private_data_len = in->private_data_len};

    if (!id || !allowed)
        return -EINVAL;
    roce_uv_rewrite_private_data(call->uverbs, id, ROCE_CARRIER_REJECT, &data);
    return roce_cm_reject(id, in->reason, data.private_data, data.private_data_len);
}

int roce_uv_cm_disconnect(const struct roce_uv_call *call)
{
    struct roce_cm_id *id = find_id(call, ((const struct rdma_ucm_disconnect *)call->in)->id);

    return id ? roce_cm_disconnect(id) : -EINVAL;
}

int roce_uv_cm_notify(const struct roce_uv_call *call)
{
    const struct rdma_ucm_notify *in = call->in;
    struct roce_cm_id *id = find_id(call, in->id);

    return id && in->event == ROCE_ASYNC_COMM_EST ? roce_cm_notify(id) : -EINVAL;
}

int roce_uv_cm_set_option(const struct roce_uv_call *call)
{
    static const struct {
        enum roce_cm_option option;
        bool is_flag; /* an int, where the others are a byte */
    } options[] = {
        [RDMA_OPTION_ID_TOS] = {ROCE_CM_OPTION_TOS, false},
        [RDMA_OPTION_ID_REUSEADDR] = {ROCE_CM_OPTION_REUSEADDR, true},
        [RDMA_OPTION_ID_AFONLY] = {ROCE_CM_OPTION_AFONLY, true},
        [RDMA_OPTION_ID_ACK_TIMEOUT] = {ROCE_CM_OPTION_ACK_TIMEOUT, false},
    };
    const struct rdma_ucm_set_option *in = call->in;
    struct roce_cm_id *id = find_id(call, in->id);
    union {
        int flag;
        uint8_t byte;
    } value;

    if (in->level != RDMA_OPTION_ID || in->optname >= ROCE_COUNT_OF(options))
        return -ENOSYS;

    bool is_flag = options[in->optname].is_flag;

    if (!id || in->optlen != (is_flag ? sizeof(value.flag) : sizeof(value.byte)))
        return -EINVAL;

    int error = call->uverbs->host.read_user(call->uverbs->context, in->optval, &value, in->optlen);

    if (error)
        return error;
    return roce_cm_set_option(id, options[in->optname].option,
                              is_flag ? value.flag != 0 : value.byte);
}
