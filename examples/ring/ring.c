/* An example workload: it appends records to a ring by RDMA WRITE, on a QP that is connected to
 * itself. The built-in oracles check the bytes; the plugin checks that it stays inside its ring. */
#include <rocefuzz/plugin.h>

#define RING_BYTES 4096
#define MAX_RECORD 1000
#define DEPTH 8

RF_CHECK(outside, "ring-record-outside-ring")
RF_CHECK(call_failed, "ring-call-failed")

struct ring {
    struct roce_pd *pd;
    struct roce_cq *cq;
    struct roce_mr *mr;
    struct roce_qp *qp;
    uint64_t address;
    uint32_t tail;
};

/* No fault is injected during start and stop, so their calls must succeed. */
#define MUST(call) ((call) ? rf_check_call_failed(run, "%s", #call) : (void)0)

static void on_event(void *run, enum roce_async_type type)
{
    if (type == ROCE_ASYNC_QP_ACCESS_ERR) /* a lossy link causes other errors, but not this one */
        rf_check_outside(run, "event=%d", type);
}

static void start(struct rf_run *run, void *state)
{
    struct ring *ring = state;
    struct roce_device *device = rf_device(run, 0);
    uint32_t access = ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_REMOTE_WRITE;
    MUST(rf_buffer_create(run, 0, RING_BYTES, &ring->address));
    MUST(roce_pd_alloc(device, &ring->pd));
    MUST(roce_mr_register(ring->pd, &(struct roce_mr_attr){ring->address, RING_BYTES, 0, access},
                          &ring->mr));
    MUST(roce_cq_create(device, &(struct roce_cq_attr){.cqe = DEPTH}, &ring->cq));
    struct roce_qp_init_attr init = {ROCE_QPT_RC,    ring->cq,
                                     ring->cq,       .cap = {DEPTH, 1, 1, 1, 0},
                                     .context = run, .on_event = on_event};
    MUST(roce_qp_create(ring->pd, &init, &ring->qp));
    struct roce_qp_attr attr = {
        .qp_state = ROCE_QPS_INIT, .qp_access_flags = access, .port_num = 1};
    MUST(roce_qp_modify(ring->qp, &attr,
                        ROCE_QP_STATE | ROCE_QP_ACCESS_FLAGS | ROCE_QP_PKEY_INDEX | ROCE_QP_PORT));
    attr = (struct roce_qp_attr){ROCE_QPS_RTR, .path_mtu = ROCE_MTU_256,
                                 .dest_qp_num = roce_qp_num(ring->qp),
                                 .ah_attr.dgid = roce_device_attr(device)->gids[0]};
    MUST(roce_qp_modify(ring->qp, &attr,
                        ROCE_QP_STATE | ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN |
                            ROCE_QP_RQ_PSN | ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER));
    attr = (struct roce_qp_attr){ROCE_QPS_RTS, .timeout = 8, .retry_cnt = 3};
    MUST(roce_qp_modify(ring->qp, &attr,
                        ROCE_QP_STATE | ROCE_QP_SQ_PSN | ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT |
                            ROCE_QP_RNR_RETRY | ROCE_QP_MAX_QP_RD_ATOMIC));
}

static void append(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct ring *ring = state;
    uint32_t length = (uint32_t)step->arguments[0];
    if (ring->tail + length > RING_BYTES)
        ring->tail = 0;
    struct roce_sge record = {0, length, roce_mr_key(ring->mr)}; /* a copy of the ring's start */
    struct roce_rdma_wr write = {.remote_addr = ring->tail, .rkey = roce_mr_key(ring->mr)};
    write.wr = (struct roce_send_wr){.sg_list = &record,
                                     .num_sge = 1,
                                     .opcode = ROCE_WR_RDMA_WRITE,
                                     .send_flags = ROCE_SEND_SIGNALED};
    struct roce_wc done[DEPTH];
    size_t freed = roce_cq_poll(ring->cq, DEPTH, done); /* slots of the send queue */
    rf_note(run, 0, "append", (uint64_t[]){ring->tail, length, freed}, 3);
    if (roce_post_send(ring->qp, &write.wr, NULL) == 0)
        ring->tail += length;
}

static void stop(struct rf_run *run, void *state)
{
    struct ring *ring = state;
    MUST(roce_qp_destroy(ring->qp) || roce_cq_destroy(ring->cq));
    MUST(roce_mr_deregister(ring->mr) || roce_pd_dealloc(ring->pd));
}

static const struct rf_operation operations[] = {
    {"append", append, .arguments = {{"length", RF_ARGUMENT_LENGTH, MAX_RECORD}}}};

static const struct rf_plugin ring_plugin = {RF_PLUGIN_VERSION,   "ring",
                                             sizeof(struct ring), .start = start,
                                             .stop = stop,        .operations = operations,
                                             .operation_count = 1};
RF_PLUGIN(ring_plugin)
