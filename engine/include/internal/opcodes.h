/* What each BTH opcode and each work request opcode means. The tables are in wire/opcode.c. The
 * interpreter and the trace read them too, and the oracles have tables of their own. */
#ifndef ROCE_INTERNAL_OPCODES_H
#define ROCE_INTERNAL_OPCODES_H

#include <roce/queues.h>
#include <roce/wire.h>

enum roce_trait {
    /* The headers after the BTH, in their order on the wire. */
    ROCE_HAS_DETH = 1 << 0,
    ROCE_HAS_FETH = 1 << 1,
    ROCE_HAS_RETH = 1 << 2,
    ROCE_HAS_ATOMIC_ETH = 1 << 3,
    ROCE_HAS_AETH = 1 << 4,
    ROCE_HAS_ATOMIC_ACK_ETH = 1 << 5,
    ROCE_HAS_IMMEDIATE = 1 << 6,
    ROCE_HAS_IETH = 1 << 7,
    ROCE_HAS_PAYLOAD = 1 << 8,

    ROCE_IS_FIRST = 1 << 9, /* of its message */
    ROCE_IS_LAST = 1 << 10,

    ROCE_IS_SEND = 1 << 11,
    ROCE_IS_WRITE = 1 << 12,
    ROCE_IS_READ = 1 << 13,
    ROCE_IS_ATOMIC = 1 << 14,
    ROCE_IS_FLUSH = 1 << 15,
    ROCE_IS_ATOMIC_WRITE = 1 << 16,
    ROCE_IS_RESPONSE = 1 << 17,

    /* Requests that get a response of their own, which the responder must be able to repeat. */
    ROCE_IS_RD_ATOMIC = ROCE_IS_READ | ROCE_IS_ATOMIC | ROCE_IS_FLUSH | ROCE_IS_ATOMIC_WRITE,
};

enum {
    ROCE_BTH_BYTES = 12,
    ROCE_ATOMIC_BYTES = 8,
};

/* A mask of roce_trait; 0 for an opcode that the engine does not know. */
uint32_t roce_opcode_traits(uint8_t opcode);

enum roce_wr_trait {
    ROCE_WR_GATHERS = 1 << 0,   /* its scatter list is sent */
    ROCE_WR_SCATTERS = 1 << 1,  /* its scatter list takes the response */
    ROCE_WR_RD_ATOMIC = 1 << 2, /* an ACK does not finish it; it counts against max_rd_atomic */
    ROCE_WR_LOCAL = 1 << 3,     /* it sends nothing */
    ROCE_WR_EIGHT_BYTES = 1 << 4,
    ROCE_WR_MAY_SOLICIT = 1 << 5, /* it uses a receive */
    ROCE_WR_IMMEDIATE = 1 << 6,
};

/* The struct that a request is embedded in. */
enum roce_wr_struct {
    ROCE_SEND_WR,
    ROCE_UD_WR,
    ROCE_RDMA_WR,
    ROCE_ATOMIC_WR,
    ROCE_FLUSH_WR,
    ROCE_REG_WR,
    ROCE_BIND_WR,
};

/* A packet's place in its message. */
enum roce_place {
    ROCE_FIRST,
    ROCE_MIDDLE,
    ROCE_LAST,
    ROCE_ONLY,
    ROCE_PLACES,
};

static inline enum roce_place roce_place(bool first, bool last)
{
    if (first)
        return last ? ROCE_ONLY : ROCE_FIRST;
    return last ? ROCE_LAST : ROCE_MIDDLE;
}

struct roce_wr_kind {
    const char *name;
    const char *completion_name;
    enum roce_wc_opcode completion;
    enum roce_wr_struct embedded_in;
    uint8_t qp_types; /* a bit for each type that can run it */
    uint8_t traits;
    uint8_t packets[ROCE_PLACES]; /* the roce_operation for each place */
};

/* NULL for an unknown opcode. */
const struct roce_wr_kind *roce_wr_kind(enum roce_wr_opcode opcode);

/* ROCE_SEND_WR for an unknown opcode. */
enum roce_wr_struct roce_wr_struct(enum roce_wr_opcode opcode, bool on_datagram_qp);

/* The distance from one PSN forwards to another. */
static inline uint32_t roce_psn_distance(uint32_t from, uint32_t to)
{
    return (to - from) & ROCE_PSN_MASK;
}

static inline uint32_t roce_psn_add(uint32_t psn, uint32_t count)
{
    return (psn + count) & ROCE_PSN_MASK;
}

static inline uint32_t roce_psn_before(uint32_t psn)
{
    return (psn - 1) & ROCE_PSN_MASK;
}

/* No more PSNs than this may be outstanding; to a responder, that many are duplicates. */
#define ROCE_PSN_HALF 0x800000U

/* How many packets carry a message. */
static inline uint32_t roce_packet_count(uint32_t length, uint32_t mtu)
{
    return length ? (length - 1) / mtu + 1 : 1;
}

#endif
