/* What posting accepts, and the errors that a request meets before it reaches the wire. */
#include "engine/scenario.h"

TEST(a_chain_stops_at_its_first_bad_request)
{
    struct fixture *f = OPEN(.signal_all = true);
    struct roce_rdma_wr last = {.wr = {.wr_id = 3}};
    struct roce_send_wr bad = {.next = &last.wr, .wr_id = 2, .opcode = 99};
    struct roce_rdma_wr first = {.wr = {.next = &bad, .wr_id = 1}};
    const struct roce_send_wr *bad_wr = NULL;

    assert_int_equal(roce_post_send(f->a.qp, &first.wr, &bad_wr), -EINVAL);
    assert_ptr_equal(bad_wr, &bad);
    expect_outcome(&f->a, 1, ROCE_WC_SUCCESS);
    expect_no_completion(&f->a);
    fixture_close(f);
}

TEST(malformed_requests_are_refused_and_take_no_slot)
{
    struct fixture *f = OPEN(.cap.max_send_wr = 1);
    struct roce_sge halves[5] = {side_sge(&f->a, 0, 40), side_sge(&f->a, 0, 25)};
    struct roce_sge unmapped = {1, 1, 0};
    const struct {
        struct roce_send_wr wr;
        int error;
    } cases[] = {
        {{.opcode = ROCE_WR_SEND, .sg_list = halves, .num_sge = 5}, -EINVAL},
        {{.opcode = ROCE_WR_SEND, .send_flags = 1 << 4}, -EINVAL},
        {{.opcode = ROCE_WR_SEND, .sg_list = halves, .num_sge = 2, .send_flags = ROCE_SEND_INLINE},
         -EINVAL},
        {{.opcode = ROCE_WR_LOCAL_INV, .send_flags = ROCE_SEND_INLINE}, -EINVAL},
        {{.opcode = ROCE_WR_SEND,
          .sg_list = &unmapped,
          .num_sge = 1,
          .send_flags = ROCE_SEND_INLINE},
         -EFAULT},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(roce_post_send(f->a.qp, &cases[i].wr, NULL), cases[i].error);
    assert_int_equal(
        roce_post_send(f->a.qp, &(struct roce_reg_wr){.wr.opcode = ROCE_WR_REG_MR}.wr, NULL),
        -EINVAL);
    expect_outcome(&f->a, post_write(&f->a, 0, 1), ROCE_WC_SUCCESS);
    fixture_close(f);
}

TEST(a_send_slot_is_freed_only_when_its_completion_or_a_later_one_is_polled)
{
    struct fixture *f = OPEN(.cap.max_send_wr = 2);
    const struct roce_rdma_wr empty = {0};
    struct roce_wc wc;

    POST(&f->a, ROCE_WR_RDMA_WRITE, .unsignaled = true);
    uint64_t signalled = post_write(&f->a, 0, 1);

    fixture_run(f);
    assert_true(roce_cq_take(f->a.cq, &wc));
    assert_int_equal(wc.wr_id, signalled);
    assert_int_equal(roce_post_send(f->a.qp, &empty.wr, NULL), -ENOMEM);
    roce_wc_release(&wc);
    assert_int_equal(roce_post_send(f->a.qp, &empty.wr, NULL), 0);
    assert_int_equal(roce_post_send(f->a.qp, &empty.wr, NULL), 0);
    roce_wc_release(&wc);
    assert_int_equal(roce_post_send(f->a.qp, &empty.wr, NULL), -ENOMEM);
    fixture_run(f);
    expect_no_completion(&f->a);
    fixture_close(f);
}

TEST(receives_are_refused_when_the_queue_is_full_or_the_list_too_long)
{
    struct fixture *f = OPEN(.cap.max_recv_wr = 1);
    struct roce_recv_wr second = {.wr_id = 2};
    struct roce_recv_wr first = {.next = &second, .wr_id = 1};
    const struct roce_recv_wr *bad_wr = NULL;

    assert_int_equal(roce_post_recv(f->a.qp, &(struct roce_recv_wr){.num_sge = 5}, NULL), -EINVAL);
    assert_int_equal(roce_post_recv(f->a.qp, &first, &bad_wr), -ENOMEM);
    assert_ptr_equal(bad_wr, &second);
    fixture_close(f);
}

static void check_local_error(struct request bad, enum roce_wc_status status)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t before = post_write(&f->a, 0, 600);

    bad.unsignaled = true;
    uint64_t failing = post_request(&f->a, &bad);
    uint64_t after = POST(&f->a, ROCE_WR_RDMA_WRITE, 4000, 8, 4000, .unsignaled = true);

    expect_outcome(&f->a, before, ROCE_WC_SUCCESS);
    expect_completion(&f->a, failing, status);
    expect_completion(&f->a, after, ROCE_WC_WR_FLUSH_ERR);
    assert_int_equal(side_state(&f->a), ROCE_QPS_ERR);
    fixture_close(f);
}

TEST(a_local_error_completes_in_order_and_flushes_the_rest)
{
    check_local_error((struct request){.length = 8, .lkey = BAD_KEY}, ROCE_WC_LOC_PROT_ERR);
    check_local_error((struct request){.offset = REGION - 300, .length = 301},
                      ROCE_WC_LOC_PROT_ERR);
    check_local_error((struct request){ROCE_WR_RDMA_READ, .length = 8, .lkey = BAD_KEY},
                      ROCE_WC_LOC_PROT_ERR);
    check_local_error((struct request){.length = ROCE_MAX_MESSAGE + 1}, ROCE_WC_LOC_LEN_ERR);
    check_local_error((struct request){ROCE_WR_ATOMIC_FETCH_AND_ADD, .length = 4},
                      ROCE_WC_LOC_LEN_ERR);
    check_local_error((struct request){ROCE_WR_LOCAL_INV, .immediate = BAD_KEY},
                      ROCE_WC_MW_BIND_ERR);
}

TEST(a_read_needs_local_write_access)
{
    struct fixture *f = OPEN(.access = ROCE_ACCESS_REMOTE_READ);

    expect_outcome(&f->a, post_read(&f->a, 0, 8), ROCE_WC_LOC_PROT_ERR);
    expect_untouched(&f->a, 0, 8);
    fixture_close(f);
}

static void allow_no_outgoing_reads(struct fixture *f)
{
    f->a.attr.max_rd_atomic = 0;
}

TEST(a_qp_without_outgoing_depth_fails_its_own_reads_and_serves_the_peers)
{
    struct fixture *f = OPEN(.adjust = allow_no_outgoing_reads);

    expect_outcome(&f->b, post_read(&f->b, 0, 8), ROCE_WC_SUCCESS);
    expect_outcome(&f->a, post_read(&f->a, 0, 8), ROCE_WC_LOC_QP_OP_ERR);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_stops_at_its_first_bad_request),
        cmocka_unit_test(malformed_requests_are_refused_and_take_no_slot),
        cmocka_unit_test(a_send_slot_is_freed_only_when_its_completion_or_a_later_one_is_polled),
        cmocka_unit_test(receives_are_refused_when_the_queue_is_full_or_the_list_too_long),
        cmocka_unit_test(a_local_error_completes_in_order_and_flushes_the_rest),
        cmocka_unit_test(a_read_needs_local_write_access),
        cmocka_unit_test(a_qp_without_outgoing_depth_fails_its_own_reads_and_serves_the_peers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
