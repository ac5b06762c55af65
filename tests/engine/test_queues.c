/* Completion queues and shared receive queues. */
#include "engine/scenario.h"

static void send_one(struct fixture *f, uint32_t flags)
{
    POST(&f->a, ROCE_WR_SEND, .length = 8, .flags = flags, .unsignaled = true);
    fixture_run(f);
}

static void post_receives(struct side *side, int count)
{
    while (count--)
        post_recv(side, 0, 8);
}

TEST(an_armed_cq_notifies_once_for_the_next_completion)
{
    struct fixture *f = fixture_open(NULL);

    post_receives(&f->b, 3);
    send_one(f, 0);
    assert_true(roce_cq_arm(f->b.cq, false));
    assert_true(roce_cq_arm(f->b.cq, true));
    fixture_run(f);
    assert_int_equal(f->b.notifications, 0);
    send_one(f, 0);
    send_one(f, 0);
    assert_int_equal(f->b.notifications, 1);
    fixture_close(f);
}

TEST(armed_for_solicited_it_notifies_for_those_and_for_errors_only)
{
    struct fixture *f = fixture_open(NULL);

    post_receives(&f->b, 3);
    assert_false(roce_cq_arm(f->b.cq, true));
    send_one(f, 0);
    assert_int_equal(f->b.notifications, 0);
    send_one(f, ROCE_SEND_SOLICITED);
    assert_int_equal(f->b.notifications, 1);
    roce_cq_arm(f->b.cq, true);
    side_move(&f->b, ROCE_QPS_ERR);
    fixture_run(f);
    assert_int_equal(f->b.notifications, 2);
    fixture_close(f);
}

TEST(an_overflow_fails_the_cq_and_the_qp_and_keeps_what_was_there)
{
    struct fixture *f = OPEN(.cq_size = 2);

    post_receives(&f->b, 4);
    for (int i = 0; i < 3; i++)
        send_one(f, 0);
    assert_int_equal(f->b.async_events[ROCE_ASYNC_CQ_ERR], 1);
    assert_int_equal(f->b.async_events[ROCE_ASYNC_QP_FATAL], 1);
    assert_int_equal(side_state(&f->b), ROCE_QPS_ERR);
    expect_success(&f->b, 1);
    expect_success(&f->b, 2);
    expect_no_completion(&f->b);
    fixture_close(f);
}

TEST(a_resized_cq_keeps_its_completions_in_order)
{
    struct fixture *f = OPEN(.cq_size = 2);

    post_receives(&f->b, 4);
    send_one(f, 0);
    send_one(f, 0);
    expect_success(&f->b, 1);
    send_one(f, 0);
    assert_int_equal(roce_cq_resize(f->b.cq, 1), -EINVAL);
    assert_int_equal(roce_cq_resize(f->b.cq, 3), 0);
    send_one(f, 0);
    for (uint64_t id = 2; id <= 4; id++)
        expect_success(&f->b, id);
    fixture_close(f);
}

TEST(queues_in_use_cannot_be_destroyed)
{
    struct fixture *f = OPEN(.srq = true);

    assert_int_equal(roce_cq_destroy(f->a.cq), -EBUSY);
    assert_int_equal(roce_srq_destroy(f->a.srq), -EBUSY);
    assert_int_equal(roce_post_recv(f->a.qp, &(struct roce_recv_wr){0}, NULL), -EINVAL);
    fixture_close(f);
}

TEST(an_srq_tells_once_when_it_falls_below_its_limit)
{
    struct fixture *f = OPEN(.srq = true);
    struct roce_srq_attr attr = {.limit = 17};

    post_receives(&f->b, 3);
    assert_int_equal(roce_srq_modify(f->b.srq, &attr, ROCE_SRQ_LIMIT), -EINVAL);
    attr.limit = 2;
    assert_int_equal(roce_srq_modify(f->b.srq, &attr, ROCE_SRQ_LIMIT), 0);
    for (uint64_t id = 1; id <= 3; id++) {
        send_one(f, 0);
        expect_success(&f->b, id);
        assert_int_equal(f->b.async_events[ROCE_ASYNC_SRQ_LIMIT_REACHED], id >= 2);
    }
    roce_srq_query(f->b.srq, &attr);
    assert_int_equal(attr.limit, 0);
    fixture_close(f);
}

TEST(a_resized_srq_keeps_its_requests)
{
    struct fixture *f = OPEN(.srq = true, .cap.max_recv_wr = 2);

    post_receives(&f->b, 2);
    assert_int_equal(roce_post_srq_recv(f->b.srq, &(struct roce_recv_wr){0}, NULL), -ENOMEM);
    assert_int_equal(
        roce_srq_modify(f->b.srq, &(struct roce_srq_attr){.max_wr = 1}, ROCE_SRQ_MAX_WR), -EINVAL);
    assert_int_equal(
        roce_srq_modify(f->b.srq, &(struct roce_srq_attr){.max_wr = 3}, ROCE_SRQ_MAX_WR), 0);
    post_receives(&f->b, 1);
    for (uint64_t id = 1; id <= 3; id++) {
        send_one(f, 0);
        expect_success(&f->b, id);
    }
    fixture_close(f);
}

TEST(a_failing_qp_flushes_only_the_srq_request_that_it_has_taken)
{
    struct fixture *f = OPEN(.srq = true);
    uint64_t taken = post_recv(&f->b, 0, 600);

    post_recv(&f->b, 0, 600);
    fault_packet(f, A, 1, RF_FATE_DROP);
    post_send(&f->a, 0, 2 * MTU);
    fixture_run(f);
    side_move(&f->b, ROCE_QPS_ERR);
    expect_outcome(&f->b, taken, ROCE_WC_WR_FLUSH_ERR);
    expect_no_completion(&f->b);
    assert_int_equal(f->b.async_events[ROCE_ASYNC_QP_LAST_WQE_REACHED], 1);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_armed_cq_notifies_once_for_the_next_completion),
        cmocka_unit_test(armed_for_solicited_it_notifies_for_those_and_for_errors_only),
        cmocka_unit_test(an_overflow_fails_the_cq_and_the_qp_and_keeps_what_was_there),
        cmocka_unit_test(a_resized_cq_keeps_its_completions_in_order),
        cmocka_unit_test(queues_in_use_cannot_be_destroyed),
        cmocka_unit_test(an_srq_tells_once_when_it_falls_below_its_limit),
        cmocka_unit_test(a_resized_srq_keeps_its_requests),
        cmocka_unit_test(a_failing_qp_flushes_only_the_srq_request_that_it_has_taken),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
