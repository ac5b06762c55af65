#include "objects/send_queue.h"

#include <roce/wire.h>

enum {
    RELIABLE = 1 << ROCE_QPT_RC,
    CONNECTED = RELIABLE | 1 << ROCE_QPT_UC,
    ANY = CONNECTED | 1 << ROCE_QPT_UD | 1 << ROCE_QPT_GSI,

    MESSAGE = ROCE_WR_GATHERS | ROCE_WR_MAY_SOLICIT,
    READ = ROCE_WR_SCATTERS | ROCE_WR_ANSWERED,
    ATOMIC = READ | ROCE_WR_EIGHT_BYTES,
};

#define PACKETS(operation, suffix)                                                                 \
    ROCE_OP_##operation##_ONLY##suffix, ROCE_OP_##operation##_FIRST, ROCE_OP_##operation##_MIDDLE, \
        ROCE_OP_##operation##_LAST##suffix

static const struct roce_wr_kind kinds[] = {
    [ROCE_WR_RDMA_WRITE] = {ROCE_WR_GATHERS, CONNECTED, ROCE_WC_RDMA_WRITE, PACKETS(WRITE, )},
    [ROCE_WR_RDMA_WRITE_WITH_IMM] = {MESSAGE | ROCE_WR_IMMEDIATE, CONNECTED, ROCE_WC_RDMA_WRITE,
                                     PACKETS(WRITE, _IMM)},
    [ROCE_WR_SEND] = {MESSAGE, ANY, ROCE_WC_SEND, PACKETS(SEND, )},
    [ROCE_WR_SEND_WITH_IMM] = {MESSAGE | ROCE_WR_IMMEDIATE, ANY, ROCE_WC_SEND, PACKETS(SEND, _IMM)},
    [ROCE_WR_SEND_WITH_INV] = {MESSAGE, RELIABLE, ROCE_WC_SEND, PACKETS(SEND, _INV)},
    [ROCE_WR_RDMA_READ] = {READ, RELIABLE, ROCE_WC_RDMA_READ, .only = ROCE_OP_READ_REQUEST},
    [ROCE_WR_ATOMIC_CMP_AND_SWP] = {ATOMIC, RELIABLE, ROCE_WC_COMP_SWAP,
                                    .only = ROCE_OP_COMPARE_SWAP},
    [ROCE_WR_ATOMIC_FETCH_AND_ADD] = {ATOMIC, RELIABLE, ROCE_WC_FETCH_ADD,
                                      .only = ROCE_OP_FETCH_ADD},
    [ROCE_WR_FLUSH] = {ROCE_WR_ANSWERED, RELIABLE, ROCE_WC_FLUSH, .only = ROCE_OP_FLUSH},
    [ROCE_WR_ATOMIC_WRITE] = {ROCE_WR_GATHERS | ROCE_WR_ANSWERED | ROCE_WR_EIGHT_BYTES, RELIABLE,
                              ROCE_WC_ATOMIC_WRITE, .only = ROCE_OP_ATOMIC_WRITE},
    [ROCE_WR_LOCAL_INV] = {ROCE_WR_LOCAL, CONNECTED, .completion = ROCE_WC_LOCAL_INV},
    [ROCE_WR_BIND_MW] = {ROCE_WR_LOCAL, CONNECTED, .completion = ROCE_WC_BIND_MW},
    [ROCE_WR_REG_MR] = {ROCE_WR_LOCAL, CONNECTED, .completion = ROCE_WC_REG_MR},
};

const struct roce_wr_kind *roce_wr_kind(enum roce_wr_opcode opcode)
{
    return (unsigned)opcode < ROCE_COUNT_OF(kinds) && kinds[opcode].qp_types ? &kinds[opcode]
                                                                             : NULL;
}

int roce_sq_init(struct roce_send_queue *sq, struct roce_engine *engine,
                 const struct roce_qp_cap *cap)
{
    uint32_t list_bytes = cap->max_send_sge * (uint32_t)sizeof(struct roce_sge);
    uint32_t tail = list_bytes > cap->max_inline_data ? list_bytes : cap->max_inline_data;

    return roce_ring_init(&sq->wqes, engine, cap->max_send_wr,
                          (uint32_t)sizeof(struct roce_send_wqe) + tail);
}

void roce_sq_clear(struct roce_send_queue *sq)
{
    roce_ring_truncate(&sq->wqes, 0);
    *sq = (struct roce_send_queue){.wqes = sq->wqes};
}
