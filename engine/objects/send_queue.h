/* The send queue of a QP. */
#ifndef ROCE_OBJECTS_SEND_QUEUE_H
#define ROCE_OBJECTS_SEND_QUEUE_H

#include "base/ring.h"
#include "objects/mw.h"

#include <internal/opcodes.h>

struct roce_send_wqe {
    uint64_t wr_id;
    struct roce_cqe *cqe;
    const struct roce_wr_kind *kind;
    enum roce_wr_opcode opcode;
    uint32_t flags;
    uint32_t immediate; /* or the key to invalidate */
    uint64_t length;
    enum roce_wc_status status; /* success until it fails */

    /* From its start on: its PSNs, and how many of them are acknowledged. */
    uint32_t first_psn;
    uint32_t packets;
    uint32_t acknowledged;
    bool resumed; /* a READ was resent for its tail, so its response may start again */

    bool is_own; /* its scatter list holds pointers of the engine's process, and no keys */

    union {
        struct {
            uint64_t address;
            uint32_t rkey;
            uint32_t flush_length;
            uint64_t swap_add;
            uint64_t compare;
            uint8_t flush_type;
            uint8_t flush_level;
        } remote;
        struct {
            struct roce_ah_attr address;
            uint32_t qp_num;
            uint32_t qkey;
        } datagram;
        struct {
            struct roce_region_name mr;
            uint32_t key;
            uint32_t access;
        } registration;
        struct roce_bind bind;
    };

    uint32_t num_sge;
    struct roce_sge sg_list[]; /* or the inline data */
};

/* Requests are numbered as they are posted, and pass each mark in turn:
 * released <= retired <= finished <= begun <= posted. The ring holds those from `retired` on. */
struct roce_send_queue {
    struct roce_ring wqes;
    uint32_t released; /* the first that still takes a slot */
    uint32_t retired;  /* the first that the completer has not dealt with */
    uint32_t finished; /* the first that has not succeeded yet */
    uint32_t begun;    /* the first that the requester has never touched */
};

static inline uint32_t roce_sq_posted(const struct roce_send_queue *sq)
{
    return sq->retired + sq->wqes.count;
}

static inline bool roce_sq_full(const struct roce_send_queue *sq)
{
    return roce_sq_posted(sq) - sq->released == sq->wqes.capacity;
}

static inline struct roce_send_wqe *roce_sq_at(const struct roce_send_queue *sq, uint32_t sequence)
{
    return roce_ring_at(&sq->wqes, sequence - sq->retired);
}

/* Fails with -ENOMEM. */
ROCE_MUST_USE int roce_sq_init(struct roce_send_queue *sq, struct roce_engine *engine,
                               const struct roce_qp_cap *cap);
void roce_sq_clear(struct roce_send_queue *sq);

#endif
