/* A simulated run with a connected pair of QPs, for tests that read as scenarios:
 *
 *     struct fixture *f = fixture_open(&(struct fixture_options){.mtu = ROCE_MTU_1024});
 *     uint64_t receive = post_recv(&f->b, 0, 100);
 *     uint64_t send = post_send(&f->a, 0, 61);
 *
 *     fixture_run(f);
 *     expect_completion(&f->a, send, ROCE_WC_SUCCESS);
 *     assert_int_equal(expect_completion(&f->b, receive, ROCE_WC_SUCCESS).byte_len, 61);
 *     expect_same_bytes(&f->a, 0, &f->b, 0, 61);
 *     fixture_close(f);
 *
 * Each helper fails the test if its call fails. Set TEST_TRACE=1 to see every run's trace. */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include "sim/sim.h"

#include <roce/wire.h>

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

enum {
    FIXTURE_QKEY = 0x1234,
    FIXTURE_PEER_QPN = 0x31,
    FIXTURE_QP_ACCESS = ROCE_ACCESS_REMOTE_WRITE | ROCE_ACCESS_REMOTE_READ |
                        ROCE_ACCESS_REMOTE_ATOMIC | ROCE_ACCESS_FLUSH_GLOBAL |
                        ROCE_ACCESS_FLUSH_PERSISTENT,
    FIXTURE_MR_ACCESS = FIXTURE_QP_ACCESS | ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_MW_BIND,
    FIXTURE_MAX_PLUGINS = 16,
};

enum fixture_partner {
    FIXTURE_NODE_B,
    FIXTURE_LOOPBACK, /* side b is on node a, with a PD, CQ and region of its own */
    FIXTURE_PEER,     /* the test plays side b with inject_packet; that side has no objects */
    FIXTURE_BARE,     /* a run with two devices, and nothing else */
};

struct fixture;

/* One end of the pair. A test that destroys one of its objects sets the pointer to NULL. */
struct side {
    struct fixture *fixture;
    unsigned node; /* RF_PEER for the scripted peer */
    struct roce_gid gid;
    uint32_t qp_num;
    struct roce_pd *pd;
    struct roce_cq *cq; /* for both queues */
    struct roce_srq *srq;
    struct roce_qp *qp;
    struct roce_ah *ah; /* of a UD pair: to the other side */
    struct roce_mr *mr;
    uint64_t address; /* of the region, which is also its iova */
    uint32_t key;
    struct roce_qp_attr attr;                                  /* what side_move gives the QP */
    unsigned notifications;                                    /* calls of the CQ's handler */
    unsigned async_events[ROCE_ASYNC_QP_LAST_WQE_REACHED + 1]; /* of its QP, CQ and SRQ */
};

/* A zero takes the default, which stands beside it. */
struct fixture_options {
    enum fixture_partner partner;
    enum roce_qp_type type; /* RC */
    enum roce_mtu mtu;      /* 256 */
    bool ipv6;
    bool unconnected; /* the QPs stay in the reset state */
    bool srq;
    bool signal_all;
    struct roce_qp_cap cap; /* 16 requests and 4 scatter entries each way, 64 bytes inline */
    uint32_t cq_size;       /* 64 */
    size_t region_length;   /* 32 KiB */
    uint32_t access;        /* of the regions: FIXTURE_MR_ACCESS */

    /* Changes a.attr and b.attr before the QPs are connected; each rq_psn is then set to the other
     * side's sq_psn. They start as sq_psn 0x100 and 0x200, timeout 8 (1 ms), retry_cnt 3,
     * rnr_retry 3, min_rnr_timer 12 (640 us), and both depths 4. */
    void (*adjust)(struct fixture *fixture);
    const void *context; /* for adjust */

    const struct rf_plugin *const *plugins;
    size_t plugin_count;
    struct rf_limits limits;
    bool unrecorded; /* keeps no packets, for a long test */
    FILE *trace;
    FILE *pcap;
};

/* A packet as it entered the link. */
struct recorded_packet {
    unsigned sender; /* a node, or RF_PEER */
    uint64_t time;
    enum rf_fate fate;
    const uint8_t *data; /* the whole IP packet */
    size_t length;
    struct roce_headers headers; /* zeroes if it is malformed */
    const uint8_t *payload;
    struct recorded_packet *next;
};

struct fixture {
    struct rf_run *run;
    struct fixture_options options; /* with the defaults filled in */
    struct side a;
    struct side b;
    uint64_t last_wr_id;
    const struct rf_plugin *plugins[FIXTURE_MAX_PLUGINS + 1];
};

/* NULL takes all the defaults. The caller ends it with fixture_close or expect_finding. */
struct fixture *fixture_open(const struct fixture_options *options);

/* Lets all work settle, destroys the sides' objects, and checks that nothing is left. The test
 * destroys any objects of its own first. */
void fixture_close(struct fixture *fixture);

/* Runs until the engines and the link are idle, without waiting for a timer. */
void fixture_run(struct fixture *fixture);

/* Runs all that is due in the next `ns`. */
void fixture_advance(struct fixture *fixture, uint64_t ns);

/* Calls action, which must have the finding `name`, and frees the fixture. The action may be
 * fixture_close. */
void expect_finding(struct fixture *fixture, const char *name, void (*action)(struct fixture *));

/* One roce_qp_modify, with side->attr and the mask that the transition requires. */
void side_move(struct side *side, enum roce_qp_state state);
/* From the reset state to RTS. */
void side_connect(struct side *side);
enum roce_qp_state side_state(const struct side *side);
uint64_t side_counter(const struct side *side, enum roce_counter counter);
struct side *side_other(const struct side *side);

/* Work requests. Offsets are into the sides' regions. Each is signalled, and returns its wr_id. */

struct request {
    enum roce_wr_opcode opcode; /* any but BIND_MW and REG_MR */
    uint64_t offset;
    uint32_t length;
    uint64_t remote_offset;
    uint32_t flags;
    bool unsignaled;
    uint32_t immediate; /* or the key to invalidate */
    uint64_t compare_add;
    uint64_t swap;
    uint32_t lkey; /* 0 gives the regions' keys */
    uint32_t rkey;
};

struct roce_sge side_sge(const struct side *side, uint64_t offset, uint32_t length);
uint64_t post_request(struct side *side, const struct request *request);
uint64_t post_send(struct side *side, uint64_t offset, uint32_t length);
/* These two use the same offset on both sides. */
uint64_t post_write(struct side *side, uint64_t offset, uint32_t length);
uint64_t post_read(struct side *side, uint64_t offset, uint32_t length);
/* To the SRQ, if there is one. */
uint64_t post_recv(struct side *side, uint64_t offset, uint32_t length);

/* Polls one completion, which must have this id and status, and returns it. */
struct roce_wc expect_completion(struct side *side, uint64_t wr_id, enum roce_wc_status status);
void expect_no_completion(struct side *side);

/* Memory. A region starts with a pattern that depends on the address. */

const uint8_t *side_bytes(const struct side *side, uint64_t offset, size_t length);
void expect_same_bytes(const struct side *one, uint64_t one_offset, const struct side *other,
                       uint64_t other_offset, size_t length);
void expect_untouched(const struct side *side, uint64_t offset, size_t length);

/* Packets. The run owns the records. A refused packet is not recorded. */

/* The sender's oldest packet that was not yet taken, or NULL. It may be RF_ANY_SENDER. */
const struct recorded_packet *take_packet(struct fixture *fixture, unsigned sender);
/* Takes one, which must have this opcode and PSN. */
const struct recorded_packet *expect_packet(struct fixture *fixture, unsigned sender,
                                            uint8_t opcode, uint32_t psn);
void expect_no_packet(struct fixture *fixture, unsigned sender);
/* Takes all, and returns how many they were. */
size_t skip_packets(struct fixture *fixture, unsigned sender);

/* The headers of a packet to a side's QP, as the other side would send it, with no payload. */
struct roce_headers headers_to(const struct side *side, uint8_t opcode, uint32_t psn);
/* Encodes, seals and injects a packet. A NULL payload gives rf_pattern of address 0. */
void inject_packet(struct fixture *fixture, const struct roce_headers *headers,
                   const void *payload);

/* Gives one packet of a sender this fate, after `skip` have passed. */
void fault_packet(struct fixture *fixture, unsigned sender, uint32_t skip, enum rf_fate fate);

/* The plugin that keeps the records; fixture_open adds it. */
extern const struct rf_plugin fixture_recorder;

#endif
