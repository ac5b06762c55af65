#include "pair.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_ADDRESS = 0x7f000001,
    PAGE_BYTES = 4096,
    QUEUE_SIZE = 4,
    ACK_TIMEOUT = 14
};

void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "bench_engine: %s failed\n", what);
        exit(2);
    }
}

static void *allocate(void *context, size_t size)
{
    (void)context;
    return malloc(size);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static int transmit(void *context, struct roce_packet *packet)
{
    struct endpoint *endpoint = context;

    if (endpoint->sent)
        return -EAGAIN;
    endpoint->sent = packet;
    return 0;
}

static int read_memory(void *context, const struct roce_memory_access *access, void *bytes)
{
    memcpy(bytes, ((struct endpoint *)context)->memory + access->address, access->length);
    return 0;
}

static int write_memory(void *context, const struct roce_memory_access *access, const void *bytes)
{
    memcpy(((struct endpoint *)context)->memory + access->address, bytes, access->length);
    return 0;
}

static void open_endpoint(struct endpoint *endpoint, uint32_t address)
{
    const struct roce_host host = {ROCE_HOST_VERSION, allocate,    release,
                                   transmit,          read_memory, .write_memory = write_memory};
    const struct roce_device_attr device = {.gids = {roce_gid_from_ipv4(address)}, .gid_count = 1};
    const struct roce_mr_attr region = {
        .length = PAIR_REGION_BYTES, .access = ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_REMOTE_WRITE};
    struct roce_mr *mr = NULL;

    *endpoint = (struct endpoint){.memory = aligned_alloc(PAGE_BYTES, PAIR_REGION_BYTES)};
    require(endpoint->memory && !roce_engine_create(&host, endpoint, &endpoint->engine) &&
                !roce_device_add(endpoint->engine, &device, &endpoint->device) &&
                !roce_pd_alloc(endpoint->device, &endpoint->pd) &&
                !roce_cq_create(endpoint->device, &(struct roce_cq_attr){.cqe = QUEUE_SIZE},
                                &endpoint->cq) &&
                !roce_mr_register(endpoint->pd, &region, &mr),
            "set-up");
    memset(endpoint->memory, (int)address, PAIR_REGION_BYTES);
    endpoint->region = (struct roce_sge){0, PAIR_REGION_BYTES, roce_mr_key(mr)};
}

void pair_open(struct endpoint pair[2])
{
    for (unsigned side = 0; side < 2; side++)
        open_endpoint(&pair[side], FIRST_ADDRESS + side);
}

static void connect_qp(struct roce_qp *qp, const struct endpoint *peer,
                       const struct roce_qp *remote)
{
    static const unsigned masks[] = {
        [ROCE_QPS_INIT] = ROCE_QP_PKEY_INDEX | ROCE_QP_PORT | ROCE_QP_ACCESS_FLAGS,
        [ROCE_QPS_RTR] = ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN | ROCE_QP_RQ_PSN |
                         ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER,
        [ROCE_QPS_RTS] = ROCE_QP_SQ_PSN | ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT | ROCE_QP_RNR_RETRY |
                         ROCE_QP_MAX_QP_RD_ATOMIC,
    };
    struct roce_qp_attr attr = {.path_mtu = ROCE_MTU_4096,
                                .dest_qp_num = roce_qp_num(remote),
                                .qp_access_flags = ROCE_ACCESS_REMOTE_WRITE,
                                .ah_attr.dgid = roce_device_attr(peer->device)->gids[0],
                                .port_num = 1,
                                .timeout = ACK_TIMEOUT};

    for (attr.qp_state = ROCE_QPS_INIT; attr.qp_state <= ROCE_QPS_RTS; attr.qp_state++)
        require(!roce_qp_modify(qp, &attr, masks[attr.qp_state] | ROCE_QP_STATE), "connecting");
}

void pair_connect(struct endpoint pair[2], struct roce_qp *qps[2])
{
    for (unsigned side = 0; side < 2; side++) {
        const struct roce_qp_init_attr attr = {ROCE_QPT_RC, pair[side].cq, pair[side].cq,
                                               .cap = {QUEUE_SIZE, QUEUE_SIZE, 1, 1, 0},
                                               .sq_sig_all = true};

        require(!roce_qp_create(pair[side].pd, &attr, &qps[side]), "creating a QP");
    }
    for (unsigned side = 0; side < 2; side++)
        connect_qp(qps[side], &pair[!side], qps[!side]);
}

void pair_run(struct endpoint pair[2])
{
    for (bool busy = true; busy;) {
        busy = false;
        for (unsigned side = 0; side < 2; side++) {
            busy |= roce_engine_step(pair[side].engine, ROCE_WORK_ALL, 0);
            if (pair[side].sent)
                roce_device_receive(pair[!side].device, pair[side].sent, 0);
            pair[side].sent = NULL;
        }
    }
}

void endpoint_complete(struct endpoint *endpoint)
{
    struct roce_wc wc;

    require(roce_cq_poll(endpoint->cq, 1, &wc) && wc.status == ROCE_WC_SUCCESS, "a request");
}
