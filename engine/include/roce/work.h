/* Work requests and their completions. Names, values and meanings are libibverbs'. */
#ifndef ROCE_WORK_H
#define ROCE_WORK_H

#include <roce/types.h>

enum roce_access {
    ROCE_ACCESS_LOCAL_WRITE = 1 << 0,
    ROCE_ACCESS_REMOTE_WRITE = 1 << 1,
    ROCE_ACCESS_REMOTE_READ = 1 << 2,
    ROCE_ACCESS_REMOTE_ATOMIC = 1 << 3,
    ROCE_ACCESS_MW_BIND = 1 << 4,
    ROCE_ACCESS_ZERO_BASED = 1 << 5,
    ROCE_ACCESS_FLUSH_GLOBAL = 1 << 8,
    ROCE_ACCESS_FLUSH_PERSISTENT = 1 << 9,
};

/* Beside each opcode stands the struct that a request with it must be embedded in. */
enum roce_wr_opcode {
    ROCE_WR_RDMA_WRITE = 0,           /* roce_rdma_wr */
    ROCE_WR_RDMA_WRITE_WITH_IMM = 1,  /* roce_rdma_wr */
    ROCE_WR_SEND = 2,                 /* none; roce_ud_wr on a UD QP */
    ROCE_WR_SEND_WITH_IMM = 3,        /* none; roce_ud_wr on a UD QP */
    ROCE_WR_RDMA_READ = 4,            /* roce_rdma_wr */
    ROCE_WR_ATOMIC_CMP_AND_SWP = 5,   /* roce_atomic_wr */
    ROCE_WR_ATOMIC_FETCH_AND_ADD = 6, /* roce_atomic_wr */
    ROCE_WR_LOCAL_INV = 7,            /* none */
    ROCE_WR_BIND_MW = 8,              /* roce_bind_wr */
    ROCE_WR_SEND_WITH_INV = 9,        /* none */
    ROCE_WR_FLUSH = 14,               /* roce_flush_wr */
    ROCE_WR_ATOMIC_WRITE = 15,        /* roce_rdma_wr, which gathers 8 bytes */
    ROCE_WR_REG_MR = 32,              /* roce_reg_wr */
};

enum roce_send_flags {
    /* Waits for earlier READs and atomics; on a local invalidate, for all earlier requests. */
    ROCE_SEND_FENCE = 1 << 0,
    ROCE_SEND_SIGNALED = 1 << 1,
    ROCE_SEND_SOLICITED = 1 << 2,
    /* The data is copied by the posting call, and needs no key. */
    ROCE_SEND_INLINE = 1 << 3,
};

struct roce_sge {
    uint64_t addr;
    uint32_t length;
    uint32_t lkey;
};

struct roce_wc;

/* Embed this in the state of a request; roce_cq_process calls done with its completion. */
struct roce_cqe {
    void (*done)(struct roce_cq *cq, const struct roce_wc *wc);
};

struct roce_send_wr {
    const struct roce_send_wr *next;
    uint64_t wr_id;
    struct roce_cqe *cqe; /* optional */
    const struct roce_sge *sg_list;
    uint32_t num_sge;
    enum roce_wr_opcode opcode;
    uint32_t send_flags;
    union {
        uint32_t imm_data; /* in host byte order */
        uint32_t invalidate_rkey;
    };
};

struct roce_rdma_wr {
    struct roce_send_wr wr;
    uint64_t remote_addr;
    uint32_t rkey;
};

/* Its scatter list takes the 8 bytes that were there before. */
struct roce_atomic_wr {
    struct roce_send_wr wr;
    uint64_t remote_addr;
    uint32_t rkey;
    uint64_t compare_add;
    uint64_t swap;
};

struct roce_ud_wr {
    struct roce_send_wr wr;
    struct roce_ah *ah; /* its address is copied by the posting call */
    uint32_t remote_qpn;
    uint32_t remote_qkey; /* with the top bit set, the QP's own Q_Key is sent */
};

enum roce_flush_type {
    ROCE_FLUSH_GLOBAL = 1 << 0,
    ROCE_FLUSH_PERSISTENT = 1 << 1,
};

enum roce_flush_level {
    ROCE_FLUSH_RANGE,
    ROCE_FLUSH_MR,
};

struct roce_flush_wr {
    struct roce_send_wr wr;
    uint64_t remote_addr;
    uint32_t rkey;
    uint32_t length;
    uint8_t type; /* a mask of roce_flush_type */
    uint8_t level;
};

/* Makes a free region of roce_mr_alloc valid, with the pages that are mapped when it runs. */
struct roce_reg_wr {
    struct roce_send_wr wr;
    struct roce_mr *mr;
    uint32_t key; /* only its low 8 bits may differ from the region's earlier keys */
    uint32_t access;
};

/* Binds a window of either type. Length 0 unbinds one of type 1, and then mr may be NULL. */
struct roce_bind_wr {
    struct roce_send_wr wr;
    struct roce_mw *mw;
    struct roce_mr *mr;
    uint64_t addr;
    uint64_t length;
    uint32_t access;
    uint32_t rkey; /* its low 8 bits become those of the window's key */
};

struct roce_recv_wr {
    const struct roce_recv_wr *next;
    uint64_t wr_id;
    struct roce_cqe *cqe; /* optional */
    const struct roce_sge *sg_list;
    uint32_t num_sge;
};

enum roce_wc_status {
    ROCE_WC_SUCCESS = 0,
    ROCE_WC_LOC_LEN_ERR = 1,
    ROCE_WC_LOC_QP_OP_ERR = 2,
    ROCE_WC_LOC_PROT_ERR = 4,
    ROCE_WC_WR_FLUSH_ERR = 5,
    ROCE_WC_MW_BIND_ERR = 6, /* a bind, fast registration or local invalidate failed */
    ROCE_WC_BAD_RESP_ERR = 7,
    ROCE_WC_LOC_ACCESS_ERR = 8,
    ROCE_WC_REM_INV_REQ_ERR = 9,
    ROCE_WC_REM_ACCESS_ERR = 10,
    ROCE_WC_REM_OP_ERR = 11,
    ROCE_WC_RETRY_EXC_ERR = 12,
    ROCE_WC_RNR_RETRY_EXC_ERR = 13,
};

enum roce_wc_opcode {
    ROCE_WC_SEND = 0,
    ROCE_WC_RDMA_WRITE = 1,
    ROCE_WC_RDMA_READ = 2,
    ROCE_WC_COMP_SWAP = 3,
    ROCE_WC_FETCH_ADD = 4,
    ROCE_WC_BIND_MW = 5,
    ROCE_WC_LOCAL_INV = 6,
    ROCE_WC_FLUSH = 8,
    ROCE_WC_ATOMIC_WRITE = 9,
    ROCE_WC_REG_MR = 32,
    ROCE_WC_RECV = 128, /* this bit marks all receive completions */
    ROCE_WC_RECV_RDMA_WITH_IMM = 129,
};

enum roce_wc_flags {
    ROCE_WC_GRH = 1 << 0,
    ROCE_WC_WITH_IMM = 1 << 1,
    ROCE_WC_WITH_INV = 1 << 3,
};

/* A UD receive buffer starts with the packet's IP header; an IPv4 header takes the last 20. */
#define ROCE_GRH_BYTES 40

/* After an error, the fields from byte_len on are 0. */
struct roce_wc {
    uint64_t wr_id;
    struct roce_cqe *cqe;
    struct roce_qp *qp; /* destroying or resetting a QP removes its completions from their CQs */
    uint32_t qp_num;
    /* Of a send: which accepted request it is, counting from 0 at creation or reset. */
    uint32_t sequence;
    enum roce_wc_status status;
    enum roce_wc_opcode opcode;
    uint32_t byte_len;
    uint32_t wc_flags;
    union {
        uint32_t imm_data; /* in host byte order */
        uint32_t invalidated_rkey;
    };
    uint32_t src_qp;     /* UD only */
    uint16_t pkey_index; /* UD only */
    uint16_t slid;       /* UD only: in place of a LID, the last 16 bits of the sender's address */
    uint8_t ip_version;  /* UD only: 4 or 6 */
};

/* Queues a chain of requests, which stay the caller's. At the first one that fails the call stops,
 * and points *bad_wr (if not NULL) at it; those before it are queued. Fails with -ENOMEM for a full
 * queue, -EFAULT for unreadable inline data, and -EINVAL for: a QP in the reset, init or RTR state;
 * an unknown opcode or flag; too many scatter entries; inline data that is too long, or on an
 * opcode that sends none; a missing AH, MW or MR, or one of another device; an AH of another PD.
 *
 * All else is reported by a completion, such as an opcode that the transport lacks
 * (ROCE_WC_LOC_QP_OP_ERR). A slot is free again once its completion, or a later one, is polled. */
ROCE_MUST_USE int roce_post_send(struct roce_qp *qp, const struct roce_send_wr *wr,
                                 const struct roce_send_wr **bad_wr);

/* The same for receives. Fails with -ENOMEM for a full queue, and -EINVAL for too many scatter
 * entries, or a QP that is in the reset state or has an SRQ. */
ROCE_MUST_USE int roce_post_recv(struct roce_qp *qp, const struct roce_recv_wr *wr,
                                 const struct roce_recv_wr **bad_wr);
ROCE_MUST_USE int roce_post_srq_recv(struct roce_srq *srq, const struct roce_recv_wr *wr,
                                     const struct roce_recv_wr **bad_wr);

/* The wr_id of a drain's marker. */
#define ROCE_DRAIN_WR_ID UINT64_MAX

/* Moves the QP to the error state and posts a marker, so that done is called, by roce_cq_process,
 * after all earlier completions of that queue. *done must live until then. Fails as posting does:
 * leave room for the marker. With an SRQ, wait for ROCE_ASYNC_QP_LAST_WQE_REACHED instead. */
ROCE_MUST_USE int roce_drain_sq(struct roce_qp *qp, struct roce_cqe *done);
ROCE_MUST_USE int roce_drain_rq(struct roce_qp *qp, struct roce_cqe *done);

#endif
