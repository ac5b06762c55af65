/* What the test programs share. They are ordinary libibverbs programs. */
#ifndef TESTS_EXEC_SUPPORT_H
#define TESTS_EXEC_SUPPORT_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
    MESSAGE_BYTES = 5000,
    QUEUE_DEPTH = 7,
    DATAGRAM_BYTES = 4096,
};

/* Ends the program with status 3 unless the condition holds. */
#define EXPECT(condition) ((condition) ? (void)0 : unexpected(#condition, __LINE__))
__attribute__((noreturn)) void unexpected(const char *condition, int line);

/* An RC QP that is connected to itself, and what it needs. */
struct loop {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
};

struct ibv_context *open_device(void);
/* The CQ holds `cqe` entries; with an SRQ, the QP receives through it. */
void make_qp(struct loop *loop, int cqe, struct ibv_srq *srq);
void connect_qp(struct ibv_qp *qp, uint32_t peer);
struct loop open_loop(void);
/* A UD QP in RTS, with the loop's PD and a CQ of its own. */
struct loop open_datagram_qp(const struct loop *loop);
void post_datagram(const struct loop *loop, const struct ibv_mr *mr, struct ibv_ah *ah,
                   uint32_t qp_num);
struct ibv_ah *address_of(const struct loop *loop, const union ibv_gid *gid);
void close_loop(struct loop *loop);

struct ibv_mr *share(const struct loop *loop, void *memory);
/* A remote region is needed only for RDMA. */
int post(const struct loop *loop, enum ibv_wr_opcode opcode, const struct ibv_mr *local,
         const struct ibv_mr *remote, uint64_t wr_id);
void post_receive(const struct loop *loop, const struct ibv_mr *mr, uint64_t wr_id);
struct ibv_wc next_completion(const struct loop *loop);
/* Sends a message to itself, and checks that it arrives whole. */
void echo(const struct loop *loop);

#endif
