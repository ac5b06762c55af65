#include "oracles/scenarios.h"

#include "sim/limits.h"

#include <internal/late_reads.h>

enum {
    LENGTH = 600, /* three packets */
    UNKNOWN_KEY = 0x7fffff00,
};

void a_send(struct fixture *f)
{
    post_recv(&f->b, 0, LENGTH);
    post_send(&f->a, 0, LENGTH);
    fixture_run(f);
}

void a_polled_send(struct fixture *f)
{
    uint64_t receive = post_recv(&f->b, 0, LENGTH);
    uint64_t send = post_send(&f->a, 0, LENGTH);

    fixture_run(f);
    expect_completion(&f->a, send, ROCE_WC_SUCCESS);
    expect_completion(&f->b, receive, ROCE_WC_SUCCESS);
    expect_no_completion(&f->b);
}

void an_awaited_send(struct fixture *f)
{
    assert_false(roce_cq_arm(f->b.cq, false));
    a_send(f);
    assert_int_equal(f->b.notifications, 1);
}

void a_write(struct fixture *f)
{
    post_write(&f->a, 0, LENGTH);
    fixture_run(f);
}

void a_read(struct fixture *f)
{
    post_read(&f->a, 0, LENGTH);
    fixture_run(f);
}

void a_late_read(struct fixture *f)
{
    roce_qp_read_late(f->b.qp);
    rf_note(f->run, f->b.node, RF_NOTE_READS_LATE, &(uint64_t){roce_handle(f->b.qp)}, 1);
    post_read(&f->a, 0, LENGTH);
    post_write(&f->a, LENGTH, 1);
    fixture_advance(f, RF_SECOND);
}

void two_reads(struct fixture *f)
{
    a_read(f);
    a_read(f);
}

void a_fenced_write(struct fixture *f)
{
    post_read(&f->a, 0, LENGTH);
    post_request(&f->a,
                 &(struct request){ROCE_WR_RDMA_WRITE, .length = LENGTH, .flags = ROCE_SEND_FENCE});
    fixture_run(f);
}

void an_atomic(struct fixture *f)
{
    post_request(&f->a, &(struct request){ROCE_WR_ATOMIC_FETCH_AND_ADD, .length = sizeof(uint64_t),
                                          .compare_add = 1});
    fixture_run(f);
}

void a_forbidden_write(struct fixture *f)
{
    post_request(&f->a, &(struct request){ROCE_WR_RDMA_WRITE, .length = 1, .rkey = UNKNOWN_KEY});
    fixture_run(f);
    assert_int_equal(side_state(&f->b), ROCE_QPS_ERR);
}

void a_dead_link(struct fixture *f)
{
    rf_link_set_state(f->run, RF_ANY_SENDER, RF_LINK_CUT);

    uint64_t write = post_write(&f->a, 0, LENGTH);

    fixture_advance(f, RF_SECOND);
    expect_completion(&f->a, write, ROCE_WC_RETRY_EXC_ERR);
}

void a_new_connection_on_a_dead_link(struct fixture *f)
{
    side_move(&f->a, ROCE_QPS_RESET);
    side_connect(&f->a);
    a_dead_link(f);
}

void a_flush(struct fixture *f)
{
    post_recv(&f->b, 0, LENGTH);
    side_move(&f->b, ROCE_QPS_ERR);
    fixture_run(f);
}

void a_full_queue(struct fixture *f)
{
    for (uint32_t i = 0; i < f->options.cap.max_recv_wr; i++)
        post_recv(&f->b, 0, LENGTH);
    assert_int_equal(roce_post_recv(f->b.qp, &(struct roce_recv_wr){0}, NULL), -ENOMEM);
}

void a_new_rnr_delay(struct fixture *f)
{
    struct roce_qp_attr attr = {.min_rnr_timer = 1};

    assert_int_equal(roce_qp_modify(f->b.qp, &attr, ROCE_QP_MIN_RNR_TIMER), 0);
}

void a_busy_pd(struct fixture *f)
{
    assert_int_equal(roce_pd_dealloc(f->b.pd), -EBUSY);
}

void a_passing_window(struct fixture *f)
{
    struct roce_mw *mw;

    assert_int_equal(roce_mw_alloc(f->b.pd, ROCE_MW_TYPE_2, &mw), 0);
    roce_mw_dealloc(mw);
}
