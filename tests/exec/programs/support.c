#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

void unexpected(const char *condition, int line)
{
    fprintf(stderr, "line %d: not so: %s (errno: %s)\n", line, condition, strerror(errno));
    _exit(3);
}

struct ibv_context *open_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    EXPECT(devices && devices[0]);

    struct ibv_context *context = ibv_open_device(devices[0]);

    ibv_free_device_list(devices);
    EXPECT(context);
    return context;
}

void make_qp(struct loop *loop, int cqe, struct ibv_srq *srq)
{
    loop->channel = ibv_create_comp_channel(loop->context);
    loop->cq = ibv_create_cq(loop->context, cqe, NULL, loop->channel, 0);
    EXPECT(loop->cq);

    struct ibv_qp_init_attr init = {
        .send_cq = loop->cq,
        .recv_cq = loop->cq,
        .srq = srq,
        .cap = {QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
    };

    loop->qp = ibv_create_qp(loop->pd, &init);
    EXPECT(loop->qp);
}

void connect_qp(struct ibv_qp *qp, uint32_t peer)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = 1,
        .qp_access_flags = ALL_ACCESS,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer,
        .max_dest_rd_atomic = 1,
        .max_rd_atomic = 1,
        .min_rnr_timer = 12,
        .timeout = 15,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .ah_attr = {.is_global = 1, .port_num = 1},
    };

    EXPECT(!ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid));
    EXPECT(!ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    EXPECT(!ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    EXPECT(!ibv_modify_qp(qp, &attr,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

struct loop open_loop(void)
{
    struct loop loop = {.context = open_device()};

    loop.pd = ibv_alloc_pd(loop.context);
    EXPECT(loop.pd);
    make_qp(&loop, 2 * QUEUE_DEPTH, NULL);
    connect_qp(loop.qp, loop.qp->qp_num);
    return loop;
}

struct loop open_datagram_qp(const struct loop *loop)
{
    struct loop own = {loop->context, loop->pd,
                       .cq = ibv_create_cq(loop->context, 2 * QUEUE_DEPTH, NULL, NULL, 0)};
    struct ibv_qp_init_attr init = {.send_cq = own.cq,
                                    .recv_cq = own.cq,
                                    .cap = {QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0},
                                    .qp_type = IBV_QPT_UD,
                                    .sq_sig_all = 1};
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};

    own.qp = ibv_create_qp(own.pd, &init);
    EXPECT(own.qp && !ibv_modify_qp(own.qp, &attr,
                                    IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY));
    attr.qp_state = IBV_QPS_RTR;
    EXPECT(!ibv_modify_qp(own.qp, &attr, IBV_QP_STATE));
    attr.qp_state = IBV_QPS_RTS;
    EXPECT(!ibv_modify_qp(own.qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
    return own;
}

void post_datagram(const struct loop *loop, const struct ibv_mr *mr, struct ibv_ah *ah,
                   uint32_t qp_num)
{
    struct ibv_sge sge = {(uintptr_t)mr->addr, DATAGRAM_BYTES, mr->lkey};
    struct ibv_send_wr wr = {
        .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .wr.ud = {ah, qp_num, 0}};
    struct ibv_send_wr *bad;

    EXPECT(!ibv_post_send(loop->qp, &wr, &bad));
}

struct ibv_ah *address_of(const struct loop *loop, const union ibv_gid *gid)
{
    struct ibv_ah *ah = ibv_create_ah(
        loop->pd, &(struct ibv_ah_attr){.grh.dgid = *gid, .is_global = 1, .port_num = 1});

    EXPECT(ah);
    return ah;
}

void close_loop(struct loop *loop)
{
    EXPECT(!ibv_destroy_qp(loop->qp));
    EXPECT(!ibv_destroy_cq(loop->cq));
    EXPECT(!ibv_destroy_comp_channel(loop->channel));
    EXPECT(!ibv_dealloc_pd(loop->pd));
    EXPECT(!ibv_close_device(loop->context));
}

struct ibv_mr *share(const struct loop *loop, void *memory)
{
    struct ibv_mr *mr = ibv_reg_mr(loop->pd, memory, MESSAGE_BYTES, ALL_ACCESS);

    EXPECT(mr);
    return mr;
}

int post(const struct loop *loop, enum ibv_wr_opcode opcode, const struct ibv_mr *local,
         const struct ibv_mr *remote, uint64_t wr_id)
{
    struct ibv_sge sge = {(uintptr_t)local->addr, MESSAGE_BYTES, local->lkey};
    struct ibv_send_wr wr = {.wr_id = wr_id, .sg_list = &sge, .num_sge = 1, .opcode = opcode};
    struct ibv_send_wr *bad;

    if (remote) {
        wr.wr.rdma.remote_addr = (uintptr_t)remote->addr;
        wr.wr.rdma.rkey = remote->rkey;
    }
    return ibv_post_send(loop->qp, &wr, &bad);
}

void post_receive(const struct loop *loop, const struct ibv_mr *mr, uint64_t wr_id)
{
    struct ibv_sge sge = {(uintptr_t)mr->addr, MESSAGE_BYTES, mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = wr_id, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *bad;

    EXPECT(!(loop->qp->srq ? ibv_post_srq_recv(loop->qp->srq, &wr, &bad)
                           : ibv_post_recv(loop->qp, &wr, &bad)));
}

struct ibv_wc next_completion(const struct loop *loop)
{
    struct ibv_wc wc;
    int count;

    while (!(count = ibv_poll_cq(loop->cq, 1, &wc)))
        continue;
    EXPECT(count == 1);
    return wc;
}

void echo(const struct loop *loop)
{
    char sent[MESSAGE_BYTES];
    char received[MESSAGE_BYTES] = {0};
    struct ibv_mr *from = share(loop, memset(sent, getpid() | 1, sizeof(sent)));
    struct ibv_mr *to = share(loop, received);

    post_receive(loop, to, 1);
    EXPECT(!post(loop, IBV_WR_SEND, from, NULL, 2));
    EXPECT(next_completion(loop).status == IBV_WC_SUCCESS);
    EXPECT(next_completion(loop).status == IBV_WC_SUCCESS);
    EXPECT(memcmp(sent, received, sizeof(sent)) == 0);
    EXPECT(!ibv_dereg_mr(from));
    EXPECT(!ibv_dereg_mr(to));
}
