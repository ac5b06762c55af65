/* What each QP state does to work. */
#include "engine/scenario.h"

TEST(sends_need_rts_and_receives_need_init)
{
    struct fixture *f = OPEN(.unconnected = true);

    assert_int_equal(roce_post_recv(f->a.qp, &(struct roce_recv_wr){0}, NULL), -EINVAL);
    for (enum roce_qp_state next = ROCE_QPS_INIT; next <= ROCE_QPS_RTS; next++) {
        assert_int_equal(roce_post_send(f->a.qp, &(struct roce_rdma_wr){0}.wr, NULL), -EINVAL);
        side_move(&f->a, next);
        post_recv(&f->a, 0, 8);
    }
    fixture_close(f);
}

TEST(the_first_packet_in_rtr_is_served_and_announced_once)
{
    struct fixture *f = OPEN(.unconnected = true);

    side_connect(&f->a);
    side_move(&f->b, ROCE_QPS_INIT);
    side_move(&f->b, ROCE_QPS_RTR);
    expect_outcome(&f->a, post_write(&f->a, 0, 8), ROCE_WC_SUCCESS);
    expect_outcome(&f->a, post_read(&f->a, 0, 8), ROCE_WC_SUCCESS);
    assert_int_equal(f->b.async_events[ROCE_ASYNC_COMM_EST], 1);
    fixture_close(f);
}

TEST(the_error_state_flushes_what_was_posted_before_and_after)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t sent = POST(&f->a, ROCE_WR_SEND, .unsignaled = true);

    fixture_run(f);
    uint64_t unsent = post_write(&f->a, 0, 8);

    side_move(&f->a, ROCE_QPS_ERR);
    expect_outcome(&f->a, sent, ROCE_WC_WR_FLUSH_ERR);
    expect_completion(&f->a, unsent, ROCE_WC_WR_FLUSH_ERR);
    expect_outcome(&f->a, post_write(&f->a, 0, 8), ROCE_WC_WR_FLUSH_ERR);
    assert_true(expect_outcome(&f->a, post_recv(&f->a, 0, 8), ROCE_WC_WR_FLUSH_ERR).opcode &
                ROCE_WC_RECV);
    expect_untouched(&f->b, 0, 8);
    fixture_close(f);
}

TEST(a_reset_forgets_all_work_and_the_qp_serves_again)
{
    struct fixture *f = fixture_open(NULL);

    post_write(&f->a, 0, 8);
    post_send(&f->a, 0, 8);
    post_recv(&f->a, 0, 8);
    fixture_run(f);
    reconnect(f);
    fixture_advance(f, RF_SECOND);
    expect_no_completion(&f->a);
    assert_int_equal(expect_outcome(&f->a, post_write(&f->a, 0, 8), ROCE_WC_SUCCESS).sequence, 0);
    fixture_close(f);
}

struct marker {
    struct roce_cqe cqe;
    unsigned calls;
};

static void count_call(struct roce_cq *cq, const struct roce_wc *wc)
{
    (void)cq;
    assert_int_equal(wc->status, ROCE_WC_WR_FLUSH_ERR);
    ROCE_CONTAINER_OF(wc->cqe, struct marker, cqe)->calls++;
}

static void check_drain(int (*drain)(struct roce_qp *, struct roce_cqe *),
                        uint64_t (*post)(struct side *, uint64_t, uint32_t))
{
    struct fixture *f = OPEN(.cap = {.max_send_wr = 3, .max_recv_wr = 3});
    struct marker marker = {.cqe = {count_call}};

    post(&f->a, 0, 8);
    post(&f->a, 0, 8);
    assert_int_equal(drain(f->a.qp, &marker.cqe), 0);
    assert_int_equal(drain(f->a.qp, &marker.cqe), -ENOMEM);
    fixture_run(f);
    assert_int_equal(roce_cq_process(f->a.cq, 2), 2);
    assert_int_equal(marker.calls, 0);
    assert_int_equal(roce_cq_process(f->a.cq, 2), 1);
    assert_int_equal(marker.calls, 1);
    fixture_close(f);
}

TEST(a_drain_calls_back_after_all_earlier_completions)
{
    check_drain(roce_drain_sq, post_send);
    check_drain(roce_drain_rq, post_recv);
}

TEST(sqd_finishes_what_has_begun_and_holds_the_rest)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_qp_attr attr = {ROCE_QPS_SQD, .en_sqd_async_notify = true};
    uint64_t begun = post_write(&f->a, 0, 3 * MTU);

    fault_packet(f, A, 2, RF_FATE_DROP);
    fixture_run(f);
    uint64_t held = post_write(&f->a, 1000, 8);

    assert_int_equal(roce_qp_modify(f->a.qp, &attr, ROCE_QP_STATE | ROCE_QP_EN_SQD_ASYNC_NOTIFY),
                     0);
    assert_int_equal(roce_qp_modify(f->a.qp, &attr, ROCE_QP_STATE), -EINVAL);
    fixture_run(f);
    assert_int_equal(f->a.async_events[ROCE_ASYNC_SQ_DRAINED], 0);
    fixture_advance(f, 2 * ACK_TIMEOUT);
    assert_int_equal(f->a.async_events[ROCE_ASYNC_SQ_DRAINED], 1);
    expect_success(&f->a, begun);
    expect_no_completion(&f->a);
    side_move(&f->a, ROCE_QPS_RTS);
    expect_outcome(&f->a, held, ROCE_WC_SUCCESS);
    fixture_close(f);
}

TEST(sqe_flushes_sends_keeps_receiving_and_can_be_left)
{
    struct fixture *f = OPEN(.type = ROCE_QPT_UC);
    uint64_t bad = post_read(&f->a, 0, 8);
    uint64_t behind = post_write(&f->a, 0, 8);
    uint64_t receive = post_recv(&f->a, 100, 8);

    expect_outcome(&f->a, bad, ROCE_WC_LOC_QP_OP_ERR);
    expect_completion(&f->a, behind, ROCE_WC_WR_FLUSH_ERR);
    assert_int_equal(side_state(&f->a), ROCE_QPS_SQE);
    post_send(&f->b, 0, 8);
    expect_outcome(&f->a, receive, ROCE_WC_SUCCESS);

    uint64_t in_sqe = post_write(&f->a, 0, 8);

    side_move(&f->a, ROCE_QPS_RTS);
    uint64_t in_rts = post_write(&f->a, 8, 8);

    expect_outcome(&f->a, in_sqe, ROCE_WC_WR_FLUSH_ERR);
    expect_success(&f->a, in_rts);
    expect_untouched(&f->b, 0, 8);
    expect_same_bytes(&f->a, 8, &f->b, 8, 8);
    fixture_close(f);
}

TEST(a_removed_device_fails_its_qps_and_makes_nothing_new)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t receive = post_recv(&f->a, 0, 8);
    struct roce_mw *mw;

    rf_sim_remove_device(f->run, 0);
    expect_outcome(&f->a, receive, ROCE_WC_WR_FLUSH_ERR);
    assert_int_equal(f->a.async_events[ROCE_ASYNC_DEVICE_FATAL], 1);
    assert_int_equal(roce_mw_alloc(f->a.pd, ROCE_MW_TYPE_1, &mw), -ENODEV);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_need_rts_and_receives_need_init),
        cmocka_unit_test(the_first_packet_in_rtr_is_served_and_announced_once),
        cmocka_unit_test(the_error_state_flushes_what_was_posted_before_and_after),
        cmocka_unit_test(a_reset_forgets_all_work_and_the_qp_serves_again),
        cmocka_unit_test(a_drain_calls_back_after_all_earlier_completions),
        cmocka_unit_test(sqd_finishes_what_has_begun_and_holds_the_rest),
        cmocka_unit_test(sqe_flushes_sends_keeps_receiving_and_can_be_left),
        cmocka_unit_test(a_removed_device_fails_its_qps_and_makes_nothing_new),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
