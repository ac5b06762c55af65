/* Each RC operation, end to end. */
#include "engine/scenario.h"

static void check_message(enum roce_mtu mtu, enum roce_wr_opcode opcode, uint32_t length)
{
    struct fixture *f = OPEN(.mtu = mtu);
    bool sends = opcode == ROCE_WR_SEND || opcode == ROCE_WR_SEND_WITH_IMM;
    bool immediate = opcode == ROCE_WR_SEND_WITH_IMM || opcode == ROCE_WR_RDMA_WRITE_WITH_IMM;
    bool reads = opcode == ROCE_WR_RDMA_READ;
    uint64_t receive = post_recv(&f->b, 16, sends ? length : 0);
    uint64_t request = POST(&f->a, opcode, 16, length, 16, .immediate = 0x11223344);
    struct roce_wc wc = expect_outcome(&f->a, request, ROCE_WC_SUCCESS);

    assert_int_equal(wc.opcode, sends   ? ROCE_WC_SEND
                                : reads ? ROCE_WC_RDMA_READ
                                        : ROCE_WC_RDMA_WRITE);
    assert_int_equal(wc.byte_len, length);
    if (sends || immediate) {
        wc = expect_success(&f->b, receive);
        assert_int_equal(wc.opcode, sends ? ROCE_WC_RECV : ROCE_WC_RECV_RDMA_WITH_IMM);
        assert_int_equal(wc.byte_len, length);
        assert_int_equal(wc.wc_flags, immediate ? ROCE_WC_WITH_IMM : 0);
        assert_int_equal(wc.imm_data, immediate ? 0x11223344 : 0);
    }
    expect_no_completion(&f->b);
    expect_same_bytes(&f->a, 16, &f->b, 16, length);
    expect_untouched(reads ? &f->b : &f->a, 0, 32 + length);
    expect_untouched(reads ? &f->a : &f->b, 0, 16);
    expect_untouched(reads ? &f->a : &f->b, 16 + length, 16);
    assert_int_equal(skip_packets(f, reads ? B : A),
                     length ? (length - 1) / roce_mtu_bytes(mtu) + 1 : 1);
    fixture_close(f);
}

TEST(sends_writes_and_reads_move_their_bytes_at_every_mtu_and_edge)
{
    for (enum roce_mtu mtu = ROCE_MTU_256; mtu <= ROCE_MTU_4096; mtu++) {
        uint32_t full = roce_mtu_bytes(mtu);
        const uint32_t lengths[] = {0, 1, 61, full - 1, full, full + 1, 2 * full, 3 * full + 7};

        for (enum roce_wr_opcode opcode = 0; opcode <= ROCE_WR_RDMA_READ; opcode++)
            for (size_t i = 0; i < COUNT_OF(lengths); i++)
                check_message(mtu, opcode, lengths[i]);
    }
}

TEST(a_zero_length_write_or_read_needs_no_key)
{
    struct fixture *f = fixture_open(NULL);

    expect_outcome(&f->a, POST(&f->a, ROCE_WR_RDMA_WRITE, .rkey = BAD_KEY), ROCE_WC_SUCCESS);
    expect_outcome(&f->a, POST(&f->a, ROCE_WR_RDMA_READ, .rkey = BAD_KEY), ROCE_WC_SUCCESS);
    fixture_close(f);
}

TEST(fetch_and_add_returns_the_old_value_and_wraps)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t before = word_at(&f->b, 64);
    uint64_t id = POST(&f->a, ROCE_WR_ATOMIC_FETCH_AND_ADD, 0, 8, 64, .compare_add = UINT64_MAX);

    assert_int_equal(expect_outcome(&f->a, id, ROCE_WC_SUCCESS).opcode, ROCE_WC_FETCH_ADD);
    assert_int_equal(word_at(&f->a, 0), before);
    assert_int_equal(word_at(&f->b, 64), before - 1);
    fixture_close(f);
}

TEST(compare_and_swap_swaps_only_what_it_expects)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t before = word_at(&f->b, 64);
    uint64_t hit =
        POST(&f->a, ROCE_WR_ATOMIC_CMP_AND_SWP, 0, 8, 64, .compare_add = before, .swap = 7);
    uint64_t miss =
        POST(&f->a, ROCE_WR_ATOMIC_CMP_AND_SWP, 8, 8, 64, .compare_add = before, .swap = 9);

    assert_int_equal(expect_outcome(&f->a, hit, ROCE_WC_SUCCESS).opcode, ROCE_WC_COMP_SWAP);
    expect_success(&f->a, miss);
    assert_int_equal(word_at(&f->a, 0), before);
    assert_int_equal(word_at(&f->a, 8), 7);
    assert_int_equal(word_at(&f->b, 64), 7);
    fixture_close(f);
}

TEST(atomic_write_and_flush_are_answered_by_an_empty_read_response)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t write = POST(&f->a, ROCE_WR_ATOMIC_WRITE, 3, 8, .remote_offset = 64);
    uint64_t flush = POST(&f->a, ROCE_WR_FLUSH, .length = 5000);

    assert_int_equal(expect_outcome(&f->a, write, ROCE_WC_SUCCESS).opcode, ROCE_WC_ATOMIC_WRITE);
    assert_int_equal(expect_success(&f->a, flush).opcode, ROCE_WC_FLUSH);
    expect_same_bytes(&f->a, 3, &f->b, 64, 8);
    for (uint32_t psn = A_PSN; psn < A_PSN + 2; psn++)
        assert_int_equal(
            expect_packet(f, B, ROCE_OP_READ_RESPONSE_ONLY, psn)->headers.payload_length, 0);
    fixture_close(f);
}

TEST(scatter_lists_are_walked_across_packets_and_past_empty_entries)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_sge gather[] = {
        side_sge(&f->a, 1000, 100), {0, 0, BAD_KEY}, side_sge(&f->a, 0, 500)};
    struct roce_sge scatter[] = {side_sge(&f->b, 5000, 300), side_sge(&f->b, 7, 400)};
    struct roce_recv_wr receive = {.wr_id = 99, .sg_list = scatter, .num_sge = COUNT_OF(scatter)};
    struct roce_send_wr send = {
        .sg_list = gather, .num_sge = COUNT_OF(gather), .opcode = ROCE_WR_SEND};

    assert_int_equal(roce_post_recv(f->b.qp, &receive, NULL), 0);
    expect_outcome(&f->a, post_own(&f->a, &send), ROCE_WC_SUCCESS);
    assert_int_equal(expect_success(&f->b, 99).byte_len, 600);
    expect_same_bytes(&f->a, 1000, &f->b, 5000, 100);
    expect_same_bytes(&f->a, 0, &f->b, 5100, 200);
    expect_same_bytes(&f->a, 200, &f->b, 7, 300);
    expect_untouched(&f->b, 307, 100);
    fixture_close(f);
}

TEST(inline_data_is_copied_when_it_is_posted_and_needs_no_key)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t posted = word_at(&f->a, 0);
    uint64_t id =
        POST(&f->a, ROCE_WR_RDMA_WRITE, 0, 64, .flags = ROCE_SEND_INLINE, .lkey = BAD_KEY);

    rf_memory_write(f->run, 0, f->a.address, &(uint64_t){~posted}, sizeof(posted));
    expect_outcome(&f->a, id, ROCE_WC_SUCCESS);
    assert_int_equal(word_at(&f->b, 0), posted);
    expect_same_bytes(&f->a, 8, &f->b, 8, 56);
    fixture_close(f);
}

TEST(a_fence_holds_a_write_back_until_the_read_before_it_is_answered)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t read = post_read(&f->a, 0, 600);
    uint64_t write = POST(&f->a, ROCE_WR_RDMA_WRITE, 0, 600, 4000, .flags = ROCE_SEND_FENCE);

    expect_outcome(&f->a, read, ROCE_WC_SUCCESS);
    expect_success(&f->a, write);
    expect_same_bytes(&f->b, 0, &f->b, 4000, 600);
    fixture_close(f);
}

TEST(no_more_reads_are_in_flight_than_the_depth_allows)
{
    struct fixture *f = fixture_open(NULL);

    rf_link_set_state(f->run, B, RF_LINK_HOLD);
    for (int i = 0; i < 6; i++)
        post_read(&f->a, 0, 10);
    fixture_run(f);
    assert_int_equal(skip_packets(f, A), f->a.attr.max_rd_atomic);
    rf_link_set_state(f->run, B, RF_LINK_UP);
    for (uint64_t id = 1; id <= 6; id++)
        expect_outcome(&f->a, id, ROCE_WC_SUCCESS);
    fixture_close(f);
}

static void start_before_the_wrap(struct fixture *f)
{
    f->a.attr.sq_psn = ROCE_PSN_MASK - 1;
}

static void check_write_and_read_back(struct fixture *f)
{
    uint64_t write = post_write(&f->a, 0, 1000);
    uint64_t read = POST(&f->a, ROCE_WR_RDMA_READ, 2000, .length = 1000);

    expect_outcome(&f->a, write, ROCE_WC_SUCCESS);
    expect_success(&f->a, read);
    expect_same_bytes(&f->a, 0, &f->a, 2000, 1000);
}

TEST(psns_wrap_within_a_message)
{
    struct fixture *f = OPEN(.adjust = start_before_the_wrap);

    check_write_and_read_back(f);
    expect_packet(f, A, ROCE_OP_WRITE_FIRST, ROCE_PSN_MASK - 1);
    expect_packet(f, A, ROCE_OP_WRITE_MIDDLE, ROCE_PSN_MASK);
    expect_packet(f, A, ROCE_OP_WRITE_MIDDLE, 0);
    expect_ack(f, B, 1, ROCE_ACK_NO_CREDITS);
    fixture_close(f);
}

TEST(traffic_flows_over_ipv6_and_between_two_qps_of_one_device)
{
    const struct fixture_options pairs[] = {{.ipv6 = true}, {.partner = FIXTURE_LOOPBACK}};

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct fixture *f = fixture_open(&pairs[i]);

        check_write_and_read_back(f);
        fixture_close(f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_writes_and_reads_move_their_bytes_at_every_mtu_and_edge),
        cmocka_unit_test(a_zero_length_write_or_read_needs_no_key),
        cmocka_unit_test(fetch_and_add_returns_the_old_value_and_wraps),
        cmocka_unit_test(compare_and_swap_swaps_only_what_it_expects),
        cmocka_unit_test(atomic_write_and_flush_are_answered_by_an_empty_read_response),
        cmocka_unit_test(scatter_lists_are_walked_across_packets_and_past_empty_entries),
        cmocka_unit_test(inline_data_is_copied_when_it_is_posted_and_needs_no_key),
        cmocka_unit_test(a_fence_holds_a_write_back_until_the_read_before_it_is_answered),
        cmocka_unit_test(no_more_reads_are_in_flight_than_the_depth_allows),
        cmocka_unit_test(psns_wrap_within_a_message),
        cmocka_unit_test(traffic_flows_over_ipv6_and_between_two_qps_of_one_device),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
