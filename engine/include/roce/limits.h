/* Every limit of the engine. A later release never lowers one, and may raise any that sizes no
 * array. */
#ifndef ROCE_LIMITS_H
#define ROCE_LIMITS_H

#define ROCE_MAX_MESSAGE 0x80000000U

enum {
    ROCE_MAX_WR = 1 << 20, /* requests in a send queue, receive queue or SRQ */
    ROCE_MAX_SGE = 32,
    ROCE_MAX_INLINE = 512,
    ROCE_MAX_CQE = 1 << 22,
    ROCE_MAX_RD_ATOMIC = 128, /* READs, atomics and FLUSHes in flight on a QP, each way */
    ROCE_MAX_MR_PAGES = 512,  /* pages of a fast-registered region */
    ROCE_MIN_PAGE_SIZE = 4096,
    ROCE_MAX_GIDS = 8,
    ROCE_MAX_PKEYS = 4,
    ROCE_MAX_GROUP_QPS = 56, /* QPs of one device in one multicast group */
    /* A requester sends no further packet while this many PSNs are unacknowledged. */
    ROCE_SEND_WINDOW = 128,
    /* A QP waits while the host holds this many of its packets. */
    ROCE_MAX_PACKETS_AT_HOST = 64,
    /* Packets that wait for a QP's responder or completer; more are dropped. */
    ROCE_MAX_QUEUED_PACKETS = 4096,
    /* How long a QP pauses after a refused transmit or a failed packet allocation. */
    ROCE_STALL_NS = 20000,
};

#endif
