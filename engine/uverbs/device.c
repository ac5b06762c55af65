/* A context, and what it says of the device and its port. */
#include "uverbs/objects.h"

#include "base/bytes.h"

enum {
    ATOMIC_HCA = 1,
    ACK_DELAY = 15,

    PORT_CM_SUPPORTED = 1 << 16,
    PORT_DOWN = 1,
    PORT_ACTIVE = 4,
    PHYSICAL_DISABLED = 3,
    PHYSICAL_LINK_UP = 5,
    LINK_LAYER_INFINIBAND = 1,
    LINK_LAYER_ETHERNET = 2,
    SUBNET_MANAGERS_LID = 0xbfff,
    PORT_GRH_REQUIRED = 1 << 0,
};

/* Older kernel headers lack these. */
enum {
    CAPABILITY_BAD_PKEY_CNTR = 1 << 1,
    CAPABILITY_BAD_QKEY_CNTR = 1 << 2,
    CAPABILITY_UD_AV_PORT_ENFORCE = 1 << 6,
    CAPABILITY_SYS_IMAGE_GUID = 1 << 11,
    CAPABILITY_RC_RNR_NAK_GEN = 1 << 12,
    CAPABILITY_SRQ_RESIZE = 1 << 13,
    CAPABILITY_MEM_WINDOW = 1 << 17,
    CAPABILITY_MEM_MGT_EXTENSIONS = 1 << 21,
    CAPABILITY_MEM_WINDOW_TYPE_2B = 1 << 24,
};

enum {
    ODP_SUPPORT = 1 << 0,
    ODP_IMPLICIT = 1 << 1,
    ODP_SEND_AND_RECEIVE = 1 << 0 | 1 << 1 | 1 << 5, /* the last is for an SRQ */
    ODP_WRITE = 1 << 2,
    ODP_READ_AND_ATOMIC = 1 << 3 | 1 << 4,
    ODP_FLUSH_AND_ATOMIC_WRITE = 1 << 6 | 1 << 7,
};

#define CAPABILITY_ON_DEMAND_PAGING (1ULL << 31)
#define CAPABILITY_FLUSH_GLOBAL (1ULL << 38)
#define CAPABILITY_FLUSH_PERSISTENT (1ULL << 39)
#define CAPABILITY_ATOMIC_WRITE (1ULL << 40)

static uint32_t capabilities(const struct roce_profile *profile)
{
    uint32_t windows = CAPABILITY_MEM_WINDOW | CAPABILITY_MEM_WINDOW_TYPE_2B;

    return CAPABILITY_BAD_PKEY_CNTR | CAPABILITY_BAD_QKEY_CNTR | CAPABILITY_UD_AV_PORT_ENFORCE |
           CAPABILITY_SYS_IMAGE_GUID | CAPABILITY_RC_RNR_NAK_GEN | CAPABILITY_SRQ_RESIZE |
           CAPABILITY_MEM_MGT_EXTENSIONS | (profile->limits[ROCE_LIMIT_MW] ? windows : 0);
}

int roce_uv_queue_size(const struct roce_uverbs *uverbs, enum roce_uv_queue queue, uint32_t wanted,
                       uint32_t *size)
{
    static const enum roce_limit limits[] = {[ROCE_UV_SEND_QUEUE] = ROCE_LIMIT_QP_WR,
                                             [ROCE_UV_RECEIVE_QUEUE] = ROCE_LIMIT_QP_WR,
                                             [ROCE_UV_SHARED_QUEUE] = ROCE_LIMIT_SRQ_WR,
                                             [ROCE_UV_COMPLETION_QUEUE] = ROCE_LIMIT_CQE};
    enum roce_rounding rounding = uverbs->profile->rounding;
    uint32_t limit = roce_uv_limit(uverbs, limits[queue]);

    if (wanted > limit)
        return -EINVAL;
    if (rounding == ROCE_ROUND_USUAL && roce_uv_is_strict(uverbs) &&
        (queue == ROCE_UV_SEND_QUEUE || queue == ROCE_UV_COMPLETION_QUEUE))
        rounding = ROCE_ROUND_NOTHING;
    if (rounding == ROCE_ROUND_NOTHING || !wanted)
        *size = wanted;
    else if (rounding == ROCE_ROUND_AS_MLX5 && limits[queue] == ROCE_LIMIT_QP_WR)
        *size = roce_min(roce_uv_ring_capacity(wanted - 1) + 1, limit);
    else
        *size = roce_min(roce_uv_ring_capacity(wanted), limit);
    return 0;
}

int roce_uv_get_context(const struct roce_uv_call *call)
{
    struct ib_uverbs_get_context_resp *out = call->out;
    int error = roce_uv_channel_open(call->uverbs, ROCE_FILE_ASYNC, &call->file->async);

    if (error)
        return error;
    call->file->async->references++;
    out->async_fd = call->file->async->fd;
    out->num_comp_vectors = call->uverbs->profile->completion_vectors;
    return 0;
}

int roce_uv_query_device(const struct roce_uv_call *call)
{
    const struct roce_device_attr *attr = roce_device_attr(call->uverbs->device);
    const struct roce_profile *profile = call->uverbs->profile;
    const uint32_t *limits = profile->limits;

    *(struct ib_uverbs_query_device_resp *)call->out = (struct ib_uverbs_query_device_resp){
        .node_guid = ROCE_BIG_ENDIAN(64, attr->guid),
        .sys_image_guid = ROCE_BIG_ENDIAN(64, attr->guid),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = (uint32_t)-ROCE_MIN_PAGE_SIZE,
        .vendor_id = profile->vendor_id,
        .vendor_part_id = profile->part_id,
        .max_qp = limits[ROCE_LIMIT_QP],
        .max_qp_wr = limits[ROCE_LIMIT_QP_WR],
        .device_cap_flags = capabilities(profile),
        .max_sge = limits[ROCE_LIMIT_SGE],
        .max_sge_rd = roce_min(limits[ROCE_LIMIT_SGE_RD], limits[ROCE_LIMIT_SGE]),
        .max_cq = limits[ROCE_LIMIT_CQ],
        .max_cqe = limits[ROCE_LIMIT_CQE],
        .max_mr = limits[ROCE_LIMIT_MR],
        .max_pd = limits[ROCE_LIMIT_PD],
        .max_qp_rd_atom = limits[ROCE_LIMIT_RD_ATOM],
        .max_res_rd_atom = limits[ROCE_LIMIT_QP] * limits[ROCE_LIMIT_RD_ATOM],
        .max_qp_init_rd_atom = limits[ROCE_LIMIT_RD_ATOM],
        .atomic_cap = profile->lacks_atomics ? 0 : ATOMIC_HCA,
        .max_mw = limits[ROCE_LIMIT_MW],
        .max_mcast_grp = ROCE_UV_MAX_GROUPS,
        .max_mcast_qp_attach = ROCE_MAX_GROUP_QPS,
        .max_total_mcast_qp_attach = ROCE_UV_MAX_GROUPS * ROCE_MAX_GROUP_QPS,
        .max_ah = limits[ROCE_LIMIT_AH],
        .max_srq = limits[ROCE_LIMIT_SRQ],
        .max_srq_wr = limits[ROCE_LIMIT_SRQ_WR],
        .max_srq_sge = limits[ROCE_LIMIT_SGE],
        .max_pkeys = attr->pkey_count,
        .local_ca_ack_delay = ACK_DELAY,
        .phys_port_cnt = 1,
    };
    return 0;
}

int roce_uv_query_device_ex(const struct roce_uv_call *call)
{
    const struct ib_uverbs_ex_query_device *in = call->in;
    struct ib_uverbs_ex_query_device_resp *out = call->out;

    if (in->comp_mask || in->reserved)
        return -EINVAL;
    out->response_length = call->out_size;
    out->device_cap_flags_ex = capabilities(call->uverbs->profile) | CAPABILITY_FLUSH_GLOBAL |
                               CAPABILITY_FLUSH_PERSISTENT | CAPABILITY_ATOMIC_WRITE;
    if (call->uverbs->host.pages_on_demand) {
        out->device_cap_flags_ex |= CAPABILITY_ON_DEMAND_PAGING;
        out->odp_caps.general_caps = ODP_SUPPORT | ODP_IMPLICIT;
        out->odp_caps.per_transport_caps.ud_odp_caps = ODP_SEND_AND_RECEIVE;
        out->odp_caps.per_transport_caps.uc_odp_caps = ODP_SEND_AND_RECEIVE | ODP_WRITE;
        out->odp_caps.per_transport_caps.rc_odp_caps =
            ODP_SEND_AND_RECEIVE | ODP_WRITE | ODP_READ_AND_ATOMIC | ODP_FLUSH_AND_ATOMIC_WRITE;
    }
    return roce_uv_query_device(call);
}

int roce_uv_query_port(const struct roce_uv_call *call)
{
    const struct ib_uverbs_query_port *in = call->in;
    const struct roce_device *device = call->uverbs->device;
    const struct roce_profile *profile = call->uverbs->profile;
    bool is_down = call->uverbs->port_is_down;

    if (in->port_num != ROCE_UV_PORT)
        return -EINVAL;
    *(struct ib_uverbs_query_port_resp *)call->out = (struct ib_uverbs_query_port_resp){
        .port_cap_flags = PORT_CM_SUPPORTED,
        .max_msg_sz = ROCE_MAX_MESSAGE,
        .bad_pkey_cntr = roce_device_counter(device, ROCE_COUNTER_BAD_PKEY),
        .qkey_viol_cntr = roce_device_counter(device, ROCE_COUNTER_BAD_QKEY),
        .gid_tbl_len = ROCE_MAX_GIDS,
        .pkey_tbl_len = roce_device_attr(device)->pkey_count,
        .lid = roce_uv_lid_out(call->uverbs, &roce_device_attr(device)->gids[0]),
        .sm_lid = profile->infiniband ? SUBNET_MANAGERS_LID : 0,
        .state = is_down ? PORT_DOWN : PORT_ACTIVE,
        .max_mtu = ROCE_MTU_4096,
        .active_mtu = roce_device_attr(device)->mtu,
        .max_vl_num = 1,
        .active_width = profile->width,
        .active_speed = profile->speed,
        .phys_state = is_down ? PHYSICAL_DISABLED : PHYSICAL_LINK_UP,
        .link_layer = profile->infiniband ? LINK_LAYER_INFINIBAND : LINK_LAYER_ETHERNET,
        .flags = profile->infiniband ? 0 : PORT_GRH_REQUIRED,
    };
    return 0;
}
