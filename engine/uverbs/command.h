/* A decoded command, and the handlers of all commands. */
#ifndef ROCE_UVERBS_COMMAND_H
#define ROCE_UVERBS_COMMAND_H

#include "uverbs/ring.h"

#include <rdma/rdma_user_cm.h>

/* The provider's part of a response, which older kernel headers lack. */
struct roce_uv_create_ah_resp {
    uint32_t ah_num;
    uint32_t reserved;
};

/* The command of rdma_write_cm_event and rdma_resolve_addrinfo, which they lack too. */
enum {
    ROCE_UV_CM_WRITE_EVENT = 24,
};

struct roce_uv_write_event {
    uint32_t id;
    uint32_t reserved;
    uint32_t event;
    uint32_t status;
    uint64_t argument;
};

/* A handler fails with a negative errno, and then has changed nothing. */
struct roce_uv_call {
    struct roce_uverbs *uverbs;
    struct roce_uv_file *file;
    /* Our own aligned copies, with zeroes for what an older library leaves out. */
    const void *in;
    const void *driver_in;
    /* Zeroed; they reach the application if the handler succeeds. */
    void *out;
    void *driver_out;
    size_t out_size; /* how much of `out` will */
};

typedef int roce_uv_handler(const struct roce_uv_call *call);

roce_uv_handler roce_uv_get_context, roce_uv_query_device, roce_uv_query_device_ex,
    roce_uv_query_port;

roce_uv_handler roce_uv_alloc_pd, roce_uv_dealloc_pd, roce_uv_reg_mr, roce_uv_rereg_mr,
    roce_uv_dereg_mr, roce_uv_alloc_mw, roce_uv_dealloc_mw, roce_uv_create_ah, roce_uv_destroy_ah;

roce_uv_handler roce_uv_create_channel, roce_uv_create_cq, roce_uv_create_cq_ex, roce_uv_resize_cq,
    roce_uv_arm_cq, roce_uv_destroy_cq;

roce_uv_handler roce_uv_create_srq, roce_uv_create_srq_ex, roce_uv_modify_srq, roce_uv_query_srq,
    roce_uv_destroy_srq;

roce_uv_handler roce_uv_create_qp, roce_uv_create_qp_ex, roce_uv_modify_qp, roce_uv_modify_qp_ex,
    roce_uv_query_qp, roce_uv_destroy_qp, roce_uv_attach_mcast, roce_uv_detach_mcast,
    roce_uv_doorbell;

roce_uv_handler roce_uv_cm_create_id, roce_uv_cm_destroy_id, roce_uv_cm_migrate_id,
    roce_uv_cm_get_event, roce_uv_cm_write_event, roce_uv_cm_join, roce_uv_cm_leave;

roce_uv_handler roce_uv_cm_bind, roce_uv_cm_resolve_addr, roce_uv_cm_resolve_route,
    roce_uv_cm_query_route, roce_uv_cm_listen, roce_uv_cm_connect, roce_uv_cm_accept,
    roce_uv_cm_reject, roce_uv_cm_disconnect, roce_uv_cm_init_qp_attr, roce_uv_cm_set_option,
    roce_uv_cm_notify;

/* Asks the host's admit hook, for a handler that has to tell library calls apart itself. */
ROCE_MUST_USE int roce_uv_admit(const struct roce_uverbs *uverbs, const char *name);

#endif
