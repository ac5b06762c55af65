#include "shim/calls.h"

#include "shim/provider.h"

const struct roce_shim_names roce_shim_names[ROCE_SHIM_CALLS] = {
    [ROCE_SHIM_POLL_CQ] = {"ibv_poll_cq", "ibv_poll_cq"},
    [ROCE_SHIM_START_POLL] = {"ibv_start_poll", "ibv_poll_cq"},
    [ROCE_SHIM_NEXT_POLL] = {"ibv_next_poll", "ibv_poll_cq"},
    [ROCE_SHIM_POST_SEND] = {"ibv_post_send", "ibv_post_send"},
    [ROCE_SHIM_WR_COMPLETE] = {"ibv_wr_complete", "ibv_post_send"},
    [ROCE_SHIM_POST_RECV] = {"ibv_post_recv", "ibv_post_recv"},
    [ROCE_SHIM_POST_SRQ_RECV] = {"ibv_post_srq_recv", "ibv_post_srq_recv"},
};

/* Programs store the numbers of the fuzzed calls, which count from 1, so their order stays. */
/* clang-format off */
const char *const roce_shim_failable_calls[] = {
    "ibv_open_device",    "ibv_query_device",    "ibv_query_port",
    "ibv_alloc_pd",       "ibv_reg_mr",          "ibv_rereg_mr",
    "ibv_alloc_mw",       "ibv_create_ah",       "ibv_create_comp_channel",
    "ibv_create_cq",      "ibv_resize_cq",       "ibv_create_qp",
    "ibv_modify_qp",      "ibv_query_qp",        "ibv_create_srq",
    "ibv_modify_srq",     "ibv_attach_mcast",    "ibv_post_send",
    "ibv_post_recv",      "ibv_post_srq_recv",   "rdma_create_event_channel",
    "rdma_create_id",     "rdma_bind_addr",      "rdma_resolve_addr",
    "rdma_resolve_route", "rdma_listen",         "rdma_connect",
    "rdma_accept",        "rdma_join_multicast", "rdma_set_option",

    [ROCE_SHIM_FUZZED_CALLS] =
    "ibv_poll_cq",        "ibv_req_notify_cq",   "ibv_query_srq",
    "ibv_dealloc_pd",     "ibv_dereg_mr",        "ibv_dealloc_mw",
    "ibv_destroy_ah",     "ibv_destroy_cq",      "ibv_destroy_qp",
    "ibv_destroy_srq",    "ibv_detach_mcast",    "rdma_get_cm_event",
    "rdma_reject",        "rdma_disconnect",     "rdma_notify",
    "rdma_migrate_id",    NULL,
};
/* clang-format on */
