#include "transport/gsi.h"

#include "objects/ah.h"
#include "transport/qp_create.h"

int roce_gsi_create(struct roce_device *device, struct roce_cq *cq, uint32_t depth,
                    void (*refill)(struct roce_device *device), struct roce_qp **qp)
{
    const struct roce_qp_init_attr attr = {
        .qp_type = ROCE_QPT_GSI,
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = depth, .max_recv_wr = depth, .max_send_sge = 1, .max_recv_sge = 1},
        .sq_sig_all = true,
    };
    int error = roce_qp_build(device, NULL, &attr, qp);

    if (error)
        return error;
    (*qp)->attr = (struct roce_qp_attr){
        .qp_state = ROCE_QPS_RTS, .qkey = ROCE_GSI_QKEY, .port_num = ROCE_PORT_NUM};
    device->refill_gsi = refill;
    return 0;
}

int roce_gsi_send(struct roce_qp *qp, struct roce_cqe *cqe, const struct roce_sge *sge,
                  const struct roce_ah_attr *address, uint32_t dest_qp_num)
{
    struct roce_ah ah = {.attr = *address};
    const struct roce_ud_wr request = {
        .wr = {.cqe = cqe, .sg_list = sge, .num_sge = 1, .opcode = ROCE_WR_SEND},
        .ah = &ah,
        .remote_qpn = dest_qp_num,
        .remote_qkey = ROCE_GSI_QKEY,
    };

    return roce_ah_attr_valid(qp->device, address) ? roce_post_send(qp, &request.wr, NULL)
                                                   : -EINVAL;
}
