/* Completion queues, shared receive queues, address handles and queue pairs.
 *
 * The caller owns what it creates. Each creating call can fail with -ENOMEM, with -ENODEV on a
 * removed device, or with the error of a host hook. Handlers run only as ROCE_WORK_CALLBACKS, may
 * call anything, and are not called after their object's destruction. */
#ifndef ROCE_QUEUES_H
#define ROCE_QUEUES_H

#include <roce/work.h>

enum roce_async_type {
    ROCE_ASYNC_CQ_ERR = 0,
    ROCE_ASYNC_QP_FATAL = 1,
    ROCE_ASYNC_QP_REQ_ERR = 2,
    ROCE_ASYNC_QP_ACCESS_ERR = 3,
    ROCE_ASYNC_COMM_EST = 4,
    ROCE_ASYNC_SQ_DRAINED = 5,
    ROCE_ASYNC_DEVICE_FATAL = 8,
    ROCE_ASYNC_SRQ_LIMIT_REACHED = 15,
    ROCE_ASYNC_QP_LAST_WQE_REACHED = 16,
};

/* Gets the context of the CQ, SRQ or QP. An event that is raised again before it is handled is
 * handled once. */
typedef void roce_async_handler(void *context, enum roce_async_type type);

struct roce_cq_attr {
    uint32_t cqe; /* it holds exactly this many completions */
    void *context;
    void (*on_completion)(struct roce_cq *cq, void *context); /* optional */
    roce_async_handler *on_event;                             /* optional */
};

/* Fails with -EINVAL unless cqe is 1 to ROCE_MAX_CQE. A completion that finds the CQ full is lost,
 * and so are all later ones: the CQ gets ROCE_ASYNC_CQ_ERR, and each QP that loses a completion
 * enters the error state with ROCE_ASYNC_QP_FATAL. */
ROCE_MUST_USE int roce_cq_create(struct roce_device *device, const struct roce_cq_attr *attr,
                                 struct roce_cq **cq);
/* Fails with -ENOMEM, or -EINVAL for a size that is out of range or below what the CQ holds. */
ROCE_MUST_USE int roce_cq_resize(struct roce_cq *cq, uint32_t cqe);
/* Fails with -EBUSY while a QP uses it. */
ROCE_MUST_USE int roce_cq_destroy(struct roce_cq *cq);
void *roce_cq_context(const struct roce_cq *cq);

/* Takes up to count completions, frees their send slots, and returns how many it took. */
ROCE_MUST_USE size_t roce_cq_poll(struct roce_cq *cq, size_t count, struct roce_wc *wc);

/* Polls up to budget completions one by one, and calls the done of each that has one. A callback
 * may destroy the CQ. Returns how many it took. */
size_t roce_cq_process(struct roce_cq *cq, size_t budget);

/* The two halves of polling, for a host that copies completions to a queue of its own. Taking
 * returns false if the CQ is empty. Releasing frees the send slots up to wc->sequence; it must not
 * be called after the QP was reset or destroyed. */
ROCE_MUST_USE bool roce_cq_take(struct roce_cq *cq, struct roce_wc *wc);
void roce_wc_release(const struct roce_wc *wc);

/* Asks for one call of on_completion after the next completion; if solicited_only, after the next
 * one that is a solicited receive or an error. Arming for all is not undone by arming for fewer.
 * Returns whether the CQ holds completions already, which give no call. */
bool roce_cq_arm(struct roce_cq *cq, bool solicited_only);

struct roce_srq_attr {
    uint32_t max_wr;
    uint32_t max_sge;
    /* ROCE_ASYNC_SRQ_LIMIT_REACHED comes once, when taking a request leaves fewer; 0 is off. */
    uint32_t limit;
    void *context;
    roce_async_handler *on_event; /* optional */
};

enum roce_srq_attr_mask {
    ROCE_SRQ_MAX_WR = 1 << 0,
    ROCE_SRQ_LIMIT = 1 << 1,
};

/* Fails with -EINVAL for max_wr 0, a size beyond the engine's limits, or a limit above max_wr. */
ROCE_MUST_USE int roce_srq_create(struct roce_pd *pd, const struct roce_srq_attr *attr,
                                  struct roce_srq **srq);
/* Fails as creation does, and with -EINVAL for an unknown bit or a size below what it holds. */
ROCE_MUST_USE int roce_srq_modify(struct roce_srq *srq, const struct roce_srq_attr *attr,
                                  unsigned mask);
void roce_srq_query(const struct roce_srq *srq, struct roce_srq_attr *attr);
/* Its requests get no completion. Fails with -EBUSY while a QP uses it. */
ROCE_MUST_USE int roce_srq_destroy(struct roce_srq *srq);

struct roce_ah_attr {
    struct roce_gid dgid;
    uint32_t flow_label; /* 20 bits */
    uint8_t sgid_index;
    uint8_t hop_limit; /* 0 gives 64 */
    uint8_t traffic_class;
};

/* Fails with -EINVAL for an unknown sgid_index, a destination that is unspecified or of another
 * family than the source, or a flow label beyond 20 bits. */
ROCE_MUST_USE int roce_ah_create(struct roce_pd *pd, const struct roce_ah_attr *attr,
                                 struct roce_ah **ah);
void roce_ah_query(const struct roce_ah *ah, struct roce_ah_attr *attr);
void roce_ah_destroy(struct roce_ah *ah);

/* The address that answers a datagram, from the first ROCE_GRH_BYTES of its receive buffer. Fails
 * with -EINVAL if they hold no IP header, or one for another device. */
ROCE_MUST_USE int roce_ah_attr_from_grh(const struct roce_device *device, const uint8_t *grh,
                                        struct roce_ah_attr *attr);

enum roce_qp_type {
    ROCE_QPT_GSI = 1, /* QP1, which the CM owns */
    ROCE_QPT_RC = 2,
    ROCE_QPT_UC = 3,
    ROCE_QPT_UD = 4,
};

enum roce_qp_state {
    ROCE_QPS_RESET,
    ROCE_QPS_INIT,
    ROCE_QPS_RTR,
    ROCE_QPS_RTS,
    ROCE_QPS_SQD,
    ROCE_QPS_SQE,
    ROCE_QPS_ERR,
};

/* A QP gets exactly the sizes that were asked for. */
struct roce_qp_cap {
    uint32_t max_send_wr;
    uint32_t max_recv_wr; /* ignored with an SRQ, and then queried as 0 */
    uint32_t max_send_sge;
    uint32_t max_recv_sge; /* ignored with an SRQ, and then queried as 0 */
    uint32_t max_inline_data;
};

struct roce_qp_init_attr {
    enum roce_qp_type qp_type;
    struct roce_cq *send_cq;
    struct roce_cq *recv_cq;
    struct roce_srq *srq; /* optional */
    struct roce_qp_cap cap;
    bool sq_sig_all;
    void *context;
    roce_async_handler *on_event; /* optional */
};

enum roce_qp_attr_mask {
    ROCE_QP_STATE = 1 << 0,
    ROCE_QP_CUR_STATE = 1 << 1,
    ROCE_QP_EN_SQD_ASYNC_NOTIFY = 1 << 2,
    ROCE_QP_ACCESS_FLAGS = 1 << 3,
    ROCE_QP_PKEY_INDEX = 1 << 4,
    ROCE_QP_PORT = 1 << 5,
    ROCE_QP_QKEY = 1 << 6,
    ROCE_QP_AV = 1 << 7,
    ROCE_QP_PATH_MTU = 1 << 8,
    ROCE_QP_TIMEOUT = 1 << 9,
    ROCE_QP_RETRY_CNT = 1 << 10,
    ROCE_QP_RNR_RETRY = 1 << 11,
    ROCE_QP_RQ_PSN = 1 << 12,
    ROCE_QP_MAX_QP_RD_ATOMIC = 1 << 13,
    ROCE_QP_MIN_RNR_TIMER = 1 << 15,
    ROCE_QP_SQ_PSN = 1 << 16,
    ROCE_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
    ROCE_QP_DEST_QPN = 1 << 20,
};

struct roce_qp_attr {
    enum roce_qp_state qp_state;
    enum roce_qp_state cur_qp_state; /* must be the present state */
    enum roce_mtu path_mtu;          /* at most the port's */
    uint32_t qkey;
    uint32_t rq_psn; /* PSNs are cut to 24 bits; a query gives the next one */
    uint32_t sq_psn;
    uint32_t dest_qp_num; /* 24 bits */
    uint32_t qp_access_flags;
    struct roce_ah_attr ah_attr; /* as for roce_ah_create, and not multicast */
    uint16_t pkey_index;
    uint8_t port_num; /* 1 */
    bool en_sqd_async_notify;
    bool sq_draining; /* only from a query */
    uint8_t max_rd_atomic;
    uint8_t max_dest_rd_atomic;
    uint8_t min_rnr_timer; /* 0 to 31 */
    uint8_t timeout;       /* 4.096 us * 2^timeout, to 31; 0 waits for ever */
    uint8_t retry_cnt;     /* 0 to 7 */
    uint8_t rnr_retry;     /* 0 to 7; 7 retries for ever */
};

/* Fails with -EINVAL for a type other than RC, UC and UD, a size beyond the engine's limits, a
 * missing CQ, or a CQ or SRQ of another device. */
ROCE_MUST_USE int roce_qp_create(struct roce_pd *pd, const struct roce_qp_init_attr *attr,
                                 struct roce_qp **qp);

/* Fails with -ENOMEM, or with -EINVAL for a transition that the specification lacks, a missing or
 * forbidden attribute, or a value out of range. SQD to SQD needs a send queue that has drained. On
 * a removed device, only the reset and error states can be entered (-ENODEV). */
ROCE_MUST_USE int roce_qp_modify(struct roce_qp *qp, const struct roce_qp_attr *attr,
                                 unsigned mask);

/* Either result may be NULL. */
void roce_qp_query(const struct roce_qp *qp, struct roce_qp_attr *attr,
                   struct roce_qp_init_attr *init);

/* Its requests get no completion. Fails with -EBUSY while it is in a multicast group, or while a
 * CM id drives it. */
ROCE_MUST_USE int roce_qp_destroy(struct roce_qp *qp);

uint32_t roce_qp_num(const struct roce_qp *qp);
void *roce_qp_context(const struct roce_qp *qp);
struct roce_pd *roce_qp_pd(const struct roce_qp *qp);

#define ROCE_MULTICAST_QPN 0xffffffU

/* Attaching twice is attaching once. Fails with -EINVAL unless the QP is UD and the address is
 * multicast, and with -ENOMEM, also for a full group. */
ROCE_MUST_USE int roce_qp_attach(struct roce_qp *qp, const struct roce_gid *group);
/* Fails with -EINVAL if the QP is not in the group. */
ROCE_MUST_USE int roce_qp_detach(struct roce_qp *qp, const struct roce_gid *group);

#endif
