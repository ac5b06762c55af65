#include "base/core.h"

#include <internal/opcodes.h>

enum {
    ONLY = ROCE_IS_FIRST | ROCE_IS_LAST,
    SEND = ROCE_IS_SEND | ROCE_HAS_PAYLOAD,
    WRITE = ROCE_IS_WRITE | ROCE_HAS_PAYLOAD,
    ATOMIC = ROCE_IS_ATOMIC | ONLY | ROCE_HAS_ATOMIC_ETH,
    READ_RESPONSE = ROCE_IS_RESPONSE | ROCE_HAS_PAYLOAD,
    ACK = ROCE_IS_RESPONSE | ONLY | ROCE_HAS_AETH,
};

#define OPCODE(transport, operation, traits)                                                       \
    [ROCE_TRANSPORT_##transport | ROCE_OP_##operation] = {#transport "_" #operation, traits}
#define CONNECTED(operation, traits) OPCODE(RC, operation, traits), OPCODE(UC, operation, traits)

static const struct {
    const char *name;
    uint32_t traits;
} opcodes[UINT8_MAX + 1] = {
    CONNECTED(SEND_FIRST, SEND | ROCE_IS_FIRST),
    CONNECTED(SEND_MIDDLE, SEND),
    CONNECTED(SEND_LAST, SEND | ROCE_IS_LAST),
    CONNECTED(SEND_LAST_IMM, SEND | ROCE_IS_LAST | ROCE_HAS_IMMEDIATE),
    CONNECTED(SEND_ONLY, SEND | ONLY),
    CONNECTED(SEND_ONLY_IMM, SEND | ONLY | ROCE_HAS_IMMEDIATE),
    CONNECTED(WRITE_FIRST, WRITE | ROCE_IS_FIRST | ROCE_HAS_RETH),
    CONNECTED(WRITE_MIDDLE, WRITE),
    CONNECTED(WRITE_LAST, WRITE | ROCE_IS_LAST),
    CONNECTED(WRITE_LAST_IMM, WRITE | ROCE_IS_LAST | ROCE_HAS_IMMEDIATE),
    CONNECTED(WRITE_ONLY, WRITE | ONLY | ROCE_HAS_RETH),
    CONNECTED(WRITE_ONLY_IMM, WRITE | ONLY | ROCE_HAS_RETH | ROCE_HAS_IMMEDIATE),
    OPCODE(RC, READ_REQUEST, ROCE_IS_READ | ONLY | ROCE_HAS_RETH),
    OPCODE(RC, READ_RESPONSE_FIRST, READ_RESPONSE | ROCE_IS_FIRST | ROCE_HAS_AETH),
    OPCODE(RC, READ_RESPONSE_MIDDLE, READ_RESPONSE),
    OPCODE(RC, READ_RESPONSE_LAST, READ_RESPONSE | ROCE_IS_LAST | ROCE_HAS_AETH),
    OPCODE(RC, READ_RESPONSE_ONLY, READ_RESPONSE | ONLY | ROCE_HAS_AETH),
    OPCODE(RC, ACK, ACK),
    OPCODE(RC, ATOMIC_ACK, ACK | ROCE_HAS_ATOMIC_ACK_ETH),
    OPCODE(RC, COMPARE_SWAP, ATOMIC),
    OPCODE(RC, FETCH_ADD, ATOMIC),
    OPCODE(RC, SEND_LAST_INV, SEND | ROCE_IS_LAST | ROCE_HAS_IETH),
    OPCODE(RC, SEND_ONLY_INV, SEND | ONLY | ROCE_HAS_IETH),
    OPCODE(RC, FLUSH, ROCE_IS_FLUSH | ONLY | ROCE_HAS_FETH | ROCE_HAS_RETH),
    OPCODE(RC, ATOMIC_WRITE, ROCE_IS_ATOMIC_WRITE | ONLY | ROCE_HAS_RETH | ROCE_HAS_PAYLOAD),
    OPCODE(UD, SEND_ONLY, SEND | ONLY | ROCE_HAS_DETH),
    OPCODE(UD, SEND_ONLY_IMM, SEND | ONLY | ROCE_HAS_DETH | ROCE_HAS_IMMEDIATE),
    [ROCE_OP_CNP] = {"CNP", ONLY | ROCE_HAS_PAYLOAD},
};

uint32_t roce_opcode_traits(uint8_t opcode)
{
    return opcodes[opcode].traits;
}

const char *roce_wire_opcode_name(uint8_t opcode)
{
    return opcodes[opcode].name;
}

enum {
    RC = 1 << ROCE_QPT_RC,
    RC_UC = RC | 1 << ROCE_QPT_UC,
    ANY_QP = RC_UC | 1 << ROCE_QPT_UD | 1 << ROCE_QPT_GSI,

    MESSAGE = ROCE_WR_GATHERS | ROCE_WR_MAY_SOLICIT,
    MESSAGE_IMM = MESSAGE | ROCE_WR_IMMEDIATE,
    READS = ROCE_WR_SCATTERS | ROCE_WR_RD_ATOMIC,
    READS_8 = READS | ROCE_WR_EIGHT_BYTES,
    WRITES_8 = ROCE_WR_GATHERS | ROCE_WR_RD_ATOMIC | ROCE_WR_EIGHT_BYTES,
};

#define REQUEST(opcode, completion, embedded_in, qp_types, traits, packets)                        \
    [ROCE_WR_##opcode] = {#opcode, #completion, ROCE_WC_##completion, embedded_in, qp_types,       \
                          traits,  {packets}}
#define PACKETS(operation, suffix)                                                                 \
    ROCE_OP_##operation##_FIRST, ROCE_OP_##operation##_MIDDLE, ROCE_OP_##operation##_LAST##suffix, \
        ROCE_OP_##operation##_ONLY##suffix
#define PACKET(operation)                                                                          \
    ROCE_OP_##operation, ROCE_OP_##operation, ROCE_OP_##operation, ROCE_OP_##operation

static const struct roce_wr_kind kinds[] = {
    REQUEST(RDMA_WRITE, RDMA_WRITE, ROCE_RDMA_WR, RC_UC, ROCE_WR_GATHERS, PACKETS(WRITE, )),
    REQUEST(RDMA_WRITE_WITH_IMM, RDMA_WRITE, ROCE_RDMA_WR, RC_UC, MESSAGE_IMM,
            PACKETS(WRITE, _IMM)),
    REQUEST(SEND, SEND, ROCE_SEND_WR, ANY_QP, MESSAGE, PACKETS(SEND, )),
    REQUEST(SEND_WITH_IMM, SEND, ROCE_SEND_WR, ANY_QP, MESSAGE_IMM, PACKETS(SEND, _IMM)),
    REQUEST(SEND_WITH_INV, SEND, ROCE_SEND_WR, RC, MESSAGE, PACKETS(SEND, _INV)),
    REQUEST(RDMA_READ, RDMA_READ, ROCE_RDMA_WR, RC, READS, PACKET(READ_REQUEST)),
    REQUEST(ATOMIC_CMP_AND_SWP, COMP_SWAP, ROCE_ATOMIC_WR, RC, READS_8, PACKET(COMPARE_SWAP)),
    REQUEST(ATOMIC_FETCH_AND_ADD, FETCH_ADD, ROCE_ATOMIC_WR, RC, READS_8, PACKET(FETCH_ADD)),
    REQUEST(FLUSH, FLUSH, ROCE_FLUSH_WR, RC, ROCE_WR_RD_ATOMIC, PACKET(FLUSH)),
    REQUEST(ATOMIC_WRITE, ATOMIC_WRITE, ROCE_RDMA_WR, RC, WRITES_8, PACKET(ATOMIC_WRITE)),
    REQUEST(LOCAL_INV, LOCAL_INV, ROCE_SEND_WR, RC_UC, ROCE_WR_LOCAL, 0),
    REQUEST(BIND_MW, BIND_MW, ROCE_BIND_WR, RC_UC, ROCE_WR_LOCAL, 0),
    REQUEST(REG_MR, REG_MR, ROCE_REG_WR, RC_UC, ROCE_WR_LOCAL, 0),
};

const struct roce_wr_kind *roce_wr_kind(enum roce_wr_opcode opcode)
{
    return (unsigned)opcode < ROCE_COUNT_OF(kinds) && kinds[opcode].name ? &kinds[opcode] : NULL;
}

enum roce_wr_struct roce_wr_struct(enum roce_wr_opcode opcode, bool on_datagram_qp)
{
    const struct roce_wr_kind *kind = roce_wr_kind(opcode);

    if (!kind)
        return ROCE_SEND_WR;
    return on_datagram_qp && kind->qp_types == ANY_QP ? ROCE_UD_WR : kind->embedded_in;
}

const char *roce_wr_opcode_name(enum roce_wr_opcode opcode)
{
    return roce_wr_kind(opcode) ? kinds[opcode].name : "unknown";
}

const char *roce_wc_opcode_name(enum roce_wc_opcode opcode)
{
    for (size_t i = 0; i < ROCE_COUNT_OF(kinds); i++)
        if (kinds[i].name && kinds[i].completion == opcode)
            return kinds[i].completion_name;
    if (opcode == ROCE_WC_RECV_RDMA_WITH_IMM)
        return "RECV_RDMA_WITH_IMM";
    return opcode == ROCE_WC_RECV ? "RECV" : "unknown";
}
