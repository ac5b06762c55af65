/* Small workloads in many styles, and what they share. */
#ifndef TESTS_VERBS_CASES_H
#define TESTS_VERBS_CASES_H

#include <rdma/rdma_verbs.h>
#include <rocefuzz/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    DEPTH = 4,
    BYTES = 6000,
    ROUNDS = 3,
};

#define MUST(condition) ((condition) ? (void)0 : unexpected(#condition, __LINE__))
__attribute__((noreturn)) void unexpected(const char *condition, int line);

struct verbs_case {
    const char *name; /* NULL ends a table */
    void (*run)(bool server);
};

/* What the side returns after its case. */
extern int case_status;

extern const struct verbs_case styles[], cm_styles[], processes[], mistakes[], statuses[],
    stories[], device_cases[];
void standard_library(bool server);
void lifetimes(bool server);
unsigned draw_from_device(void);
int count_calls(void);

/* An end of an RC connection. Its buffer has BYTES to send from, and then BYTES to receive in. */
struct end {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_srq *srq; /* optional */
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    char *buffer;
    uint64_t remote;
    uint32_t rkey;
    uint32_t inline_bytes; /* to ask for */
    uint8_t extra_reads;   /* that it starts at once, beyond the one that its peer takes */
    struct ibv_qp_cap cap; /* what it has got */
};

/* Makes what is still NULL, and connects through a stream. */
void open_device(struct end *end);
void open_end(struct end *end, int stream);
void close_end(struct end *end);

/* Returns once both sides have called it. */
void meet(void);
int post(const struct end *end, enum ibv_wr_opcode opcode, uint64_t wr_id);
void post_receive(const struct end *end);
struct ibv_wc spin(const struct end *end);
/* The sides send each other numbered messages, and take completions with `next`. */
void ping_pong(struct end *end, bool server, struct ibv_wc (*next)(const struct end *end));

#ifdef __cplusplus
}
#endif

#endif
