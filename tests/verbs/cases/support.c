#include "cases.h"

#include <stdio.h>
#include <sys/socket.h>

enum {
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

/* Few of these cases handle an error. To others it is the constant of <rocefuzz/verbs.h>. */
unsigned cases_without __asm__("rf_verbs_without") = RF_VERBS_FAILED_CALLS | RF_VERBS_CM_ERRORS
                                                     | RF_VERBS_DEATHS | RF_VERBS_LINK_FAULTS;

__attribute__((constructor)) static void choose_faults(void)
{
    if (getenv("VERBS_ALL_FAULTS"))
        cases_without = 0;
}

void unexpected(const char *condition, int line)
{
    fprintf(stderr, "line %d: not so: %s (errno: %s)\n", line, condition, strerror(errno));
    abort();
}

int case_status;

static int run_case(bool server)
{
    const struct verbs_case *const tables[] = {styles,   cm_styles, processes,   mistakes,
                                               statuses, stories,   device_cases};
    const char *name = getenv("VERBS_CASE");

    for (size_t i = 0; i < sizeof(tables) / sizeof(tables[0]); i++) {
        for (const struct verbs_case *found = tables[i]; found->name; found++) {
            if (!name || strcmp(found->name, name) == 0) {
                found->run(server);
                return case_status;
            }
        }
    }
    unexpected("VERBS_CASE names a case", __LINE__);
}

int rf_verbs_client(void)
{
    return run_case(false);
}

int rf_verbs_server(void)
{
    return run_case(true);
}

void open_device(struct end *end)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    MUST(devices && devices[0] && !devices[1]);
    MUST(end->context = ibv_open_device(devices[0]));
    ibv_free_device_list(devices);
    MUST(end->pd = ibv_alloc_pd(end->context));
    MUST(end->channel = ibv_create_comp_channel(end->context));
}

struct address {
    union ibv_gid gid;
    uint64_t buffer;
    uint32_t qp_num;
    uint32_t rkey;
    enum ibv_mtu mtu;
};

static void connect_qp(struct ibv_qp *qp, const struct address *peer, uint8_t reads)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = 1,
        .qp_access_flags = ACCESS,
        .path_mtu = peer->mtu,
        .dest_qp_num = peer->qp_num,
        .ah_attr = {.grh.dgid = peer->gid, .is_global = 1, .port_num = 1},
        .max_dest_rd_atomic = 1,
        .max_rd_atomic = reads,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
    };

    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    MUST(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

void open_end(struct end *end, int stream)
{
    struct ibv_qp_init_attr_ex init = {.cap = {DEPTH, DEPTH, 1, 1, end->inline_bytes},
                                       .qp_type = IBV_QPT_RC,
                                       .sq_sig_all = 1,
                                       .comp_mask =
                                           IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                       .send_ops_flags = IBV_QP_EX_WITH_SEND};

    if (!end->context)
        open_device(end);
    if (!end->cq)
        MUST(end->cq = ibv_create_cq(end->context, 2 * DEPTH, NULL, end->channel, 0));
    if (!end->buffer)
        MUST(end->buffer = calloc(2, BYTES));
    MUST(end->mr = ibv_reg_mr(end->pd, end->buffer, 2 * BYTES, ACCESS));
    init.send_cq = init.recv_cq = end->cq;
    init.srq = end->srq;
    init.pd = end->pd;
    end->qp = ibv_create_qp_ex(end->context, &init);
    if (!end->qp) { /* No query tells how much inline data a device takes. */
        init.cap.max_inline_data = 0;
        MUST(end->qp = ibv_create_qp_ex(end->context, &init));
    }
    end->cap = init.cap;

    struct ibv_port_attr port;

    MUST(!ibv_query_port(end->context, 1, &port));

    struct address address = {.buffer = (uintptr_t)end->buffer,
                              .qp_num = end->qp->qp_num,
                              .rkey = end->mr->rkey,
                              .mtu = port.active_mtu};

    MUST(!ibv_query_gid(end->context, 1, 0, &address.gid));
    MUST(write(stream, &address, sizeof(address)) == sizeof(address));
    MUST(recv(stream, &address, sizeof(address), MSG_WAITALL) == sizeof(address));
    end->remote = address.buffer + BYTES;
    end->rkey = address.rkey;
    address.mtu = address.mtu < port.active_mtu ? address.mtu : port.active_mtu;
    connect_qp(end->qp, &address, 1 + end->extra_reads);
    post_receive(end);
    meet();
}

void close_end(struct end *end)
{
    meet();
    MUST(!ibv_destroy_qp(end->qp) && !ibv_destroy_cq(end->cq) && !ibv_dereg_mr(end->mr));
    MUST(!end->srq || !ibv_destroy_srq(end->srq));
    MUST(!ibv_destroy_comp_channel(end->channel) && !ibv_dealloc_pd(end->pd));
    MUST(!ibv_close_device(end->context));
    free(end->buffer);
}

void meet(void)
{
    char token = 0;

    MUST(write(rf_verbs_channel(), &token, 1) == 1 && read(rf_verbs_channel(), &token, 1) == 1);
}

int post(const struct end *end, enum ibv_wr_opcode opcode, uint64_t wr_id)
{
    struct ibv_sge entry = {(uintptr_t)end->mr->addr, BYTES, end->mr->lkey};
    struct ibv_send_wr wr = {.wr_id = wr_id,
                             .sg_list = &entry,
                             .num_sge = 1,
                             .opcode = opcode,
                             .wr.rdma = {end->remote, end->rkey}};
    struct ibv_send_wr *bad;

    return ibv_post_send(end->qp, &wr, &bad);
}

void post_receive(const struct end *end)
{
    struct ibv_sge entry = {(uintptr_t)end->mr->addr + BYTES, BYTES, end->mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &entry, .num_sge = 1};
    struct ibv_recv_wr *bad;

    MUST(!(end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) : ibv_post_recv(end->qp, &wr, &bad)));
}

struct ibv_wc spin(const struct end *end)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(end->cq, 1, &wc) == 0)
        continue;
    return wc;
}

void ping_pong(struct end *end, bool server, struct ibv_wc (*next)(const struct end *end))
{
    int sent = 0;
    int retired = 0;
    int received = 0;

    while (retired < ROUNDS || received < ROUNDS) {
        if (sent == retired && sent < ROUNDS && sent + server <= received) {
            memset(end->buffer, ++sent, BYTES);
            MUST(!post(end, IBV_WR_SEND, sent));
        }

        struct ibv_wc wc = next(end);

        MUST(wc.status == IBV_WC_SUCCESS);
        if (wc.opcode == IBV_WC_SEND) {
            MUST(wc.wr_id == (uint64_t)++retired);
        } else {
            MUST(end->buffer[2 * BYTES - 1] == ++received);
            post_receive(end);
        }
    }
}
