/* What the engine's tests share, beyond the fixture. */
#ifndef TESTS_ENGINE_SCENARIO_H
#define TESTS_ENGINE_SCENARIO_H

#include "support/fixture.h"

#include <string.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define OPEN(...) fixture_open(&(struct fixture_options){__VA_ARGS__})
#define POST(side, ...) post_request(side, &(struct request){__VA_ARGS__})

enum {
    A = 0, /* as senders of packets */
    B = 1,
    A_PSN = 0x100,
    B_PSN = 0x200,
    MTU = 256,
    REGION = 32 * 1024,
    ACK_TIMEOUT = 4096 << 8,
    RNR_DELAY = 640000,
    BAD_KEY = 0x7fffff00,
};

static inline struct roce_wc expect_success(struct side *side, uint64_t wr_id)
{
    return expect_completion(side, wr_id, ROCE_WC_SUCCESS);
}

/* Runs, and expects the request's completion. */
static inline struct roce_wc expect_outcome(struct side *side, uint64_t wr_id,
                                            enum roce_wc_status status)
{
    fixture_run(side->fixture);
    return expect_completion(side, wr_id, status);
}

static inline void expect_ack(struct fixture *f, unsigned sender, uint32_t psn, uint8_t syndrome)
{
    assert_int_equal(expect_packet(f, sender, ROCE_OP_ACK, psn)->headers.syndrome, syndrome);
}

static inline uint64_t word_at(const struct side *side, uint64_t offset)
{
    uint64_t word;

    memcpy(&word, side_bytes(side, offset, sizeof(word)), sizeof(word));
    return word;
}

/* Posts one signalled request that the test has built. */
static inline uint64_t post_own(struct side *side, struct roce_send_wr *wr)
{
    wr->wr_id = ++side->fixture->last_wr_id;
    wr->send_flags |= ROCE_SEND_SIGNALED;
    assert_int_equal(roce_post_send(side->qp, wr, NULL), 0);
    return wr->wr_id;
}

/* Brings a pair that has failed back to work. */
static inline void reconnect(struct fixture *f)
{
    side_move(&f->a, ROCE_QPS_RESET);
    side_move(&f->b, ROCE_QPS_RESET);
    side_connect(&f->a);
    side_connect(&f->b);
}

/* Side a writes 8 bytes from its offset 0 to an address of side b, and this is how that ends. */
static inline enum roce_wc_status write_through(struct fixture *f, uint32_t rkey, uint64_t address)
{
    struct roce_wc wc;

    POST(&f->a, ROCE_WR_RDMA_WRITE, .length = 8, .remote_offset = address - f->b.address,
         .rkey = rkey);
    fixture_run(f);
    assert_int_equal(roce_cq_poll(f->a.cq, 1, &wc), 1);
    if (wc.status != ROCE_WC_SUCCESS)
        reconnect(f);
    return wc.status;
}

/* xorshift64: the tests' seeded randomness. */
static inline uint64_t next_random(uint64_t *seed)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 7;
    *seed ^= *seed << 17;
    return *seed;
}

#endif
