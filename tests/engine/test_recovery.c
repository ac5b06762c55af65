/* How RC gets over each kind of loss. */
#include "engine/scenario.h"

TEST(a_gap_gets_one_nak_and_the_message_resumes_there)
{
    struct fixture *f = fixture_open(NULL);

    fault_packet(f, A, 1, RF_FATE_DROP);
    expect_outcome(&f->a, post_write(&f->a, 0, 4 * MTU), ROCE_WC_SUCCESS);
    expect_same_bytes(&f->a, 0, &f->b, 0, 4 * MTU);
    expect_ack(f, B, A_PSN + 1, ROCE_NAK_SEQUENCE);
    expect_ack(f, B, A_PSN + 3, ROCE_ACK_NO_CREDITS);
    assert_int_equal(skip_packets(f, A), 4 + 3);
    fixture_close(f);
}

TEST(a_lost_ack_is_made_up_for_and_the_send_is_received_once)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t receive = post_recv(&f->b, 0, 100);
    uint64_t send = post_send(&f->a, 0, 100);

    post_recv(&f->b, 100, 100);
    fault_packet(f, B, 0, RF_FATE_DROP);
    fixture_advance(f, ACK_TIMEOUT - 1);
    expect_no_completion(&f->a);
    fixture_advance(f, 10 * RF_MICROSECOND);
    expect_success(&f->a, send);
    expect_success(&f->b, receive);
    expect_no_completion(&f->b);
    assert_int_equal(side_counter(&f->b, ROCE_COUNTER_DUPLICATE_REQUESTS), 1);
    fixture_close(f);
}

TEST(retries_run_out)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t first = post_write(&f->a, 0, 8);

    rf_link_set_state(f->run, A, RF_LINK_CUT);
    fixture_advance(f, 4 * ACK_TIMEOUT - 1);
    expect_no_completion(&f->a);
    fixture_advance(f, 1);
    expect_completion(&f->a, first, ROCE_WC_RETRY_EXC_ERR);
    assert_int_equal(skip_packets(f, A), 1 + f->a.attr.retry_cnt);
    assert_int_equal(side_state(&f->a), ROCE_QPS_ERR);
    fixture_close(f);
}

TEST(progress_reloads_the_retry_count)
{
    struct fixture *f = fixture_open(NULL);

    for (int round = 0; round < 3; round++) {
        uint64_t id = post_write(&f->a, 0, 8);

        rf_link_add_fault(f->run, &(struct rf_link_fault){RF_FATE_DROP, A, .count = 3});
        fixture_advance(f, 4 * ACK_TIMEOUT);
        expect_success(&f->a, id);
    }
    fixture_close(f);
}

static void set_rnr_timer(struct fixture *f)
{
    f->b.attr.min_rnr_timer = *(const uint8_t *)f->options.context;
}

TEST(an_rnr_nak_delays_the_retry_by_the_time_that_it_names)
{
    static const struct {
        uint8_t code;
        uint64_t microseconds;
    } delays[] = {{0, 655360}, {1, 10}, {2, 20},   {3, 30},
                  {4, 40},     {5, 60}, {12, 640}, {31, 491520}};

    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        struct fixture *f = OPEN(.adjust = set_rnr_timer, .context = &delays[i].code);
        uint64_t send = post_send(&f->a, 0, 8);

        fixture_run(f);
        expect_ack(f, B, A_PSN, ROCE_SYNDROME_RNR | delays[i].code);
        skip_packets(f, A);

        uint64_t due = rf_now(f->run) + delays[i].microseconds * RF_MICROSECOND;
        uint64_t receive = post_recv(&f->b, 0, 8);

        fixture_advance(f, RF_SECOND);
        assert_int_equal(expect_packet(f, A, ROCE_OP_SEND_ONLY, A_PSN)->time, due);
        expect_success(&f->a, send);
        expect_success(&f->b, receive);
        fixture_close(f);
    }
}

TEST(rnr_retries_run_out)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t send = post_send(&f->a, 0, 8);

    fixture_advance(f, 10 * RNR_DELAY);
    expect_completion(&f->a, send, ROCE_WC_RNR_RETRY_EXC_ERR);
    assert_int_equal(skip_packets(f, A), 1 + f->a.attr.rnr_retry);
    assert_int_equal(side_state(&f->b), ROCE_QPS_RTS);
    fixture_close(f);
}

static void retry_rnr_for_ever(struct fixture *f)
{
    f->a.attr.rnr_retry = 7;
}

TEST(a_write_with_immediate_waits_at_its_last_packet_for_as_long_as_it_takes)
{
    struct fixture *f = OPEN(.adjust = retry_rnr_for_ever);
    uint64_t write = POST(&f->a, ROCE_WR_RDMA_WRITE_WITH_IMM, .length = 3 * MTU);

    fixture_advance(f, 20 * RNR_DELAY);
    expect_ack(f, B, A_PSN + 2, ROCE_SYNDROME_RNR | f->b.attr.min_rnr_timer);

    uint64_t receive = post_recv(&f->b, 0, 0);

    fixture_advance(f, 2 * RNR_DELAY);
    expect_success(&f->a, write);
    assert_int_equal(expect_success(&f->b, receive).byte_len, 3 * MTU);
    expect_same_bytes(&f->a, 0, &f->b, 0, 3 * MTU);
    fixture_close(f);
}

TEST(a_read_is_asked_again_for_its_missing_tail_only)
{
    struct fixture *f = fixture_open(NULL);

    fault_packet(f, B, 1, RF_FATE_DROP);
    expect_outcome(&f->a, post_read(&f->a, 0, 4 * MTU), ROCE_WC_SUCCESS);
    expect_same_bytes(&f->a, 0, &f->b, 0, 4 * MTU);
    expect_packet(f, A, ROCE_OP_READ_REQUEST, A_PSN);

    const struct roce_headers *again =
        &expect_packet(f, A, ROCE_OP_READ_REQUEST, A_PSN + 1)->headers;

    assert_int_equal(again->address, f->b.address + MTU);
    assert_int_equal(again->dma_length, 3 * MTU);
    expect_no_packet(f, A);
    fixture_close(f);
}

TEST(a_long_answer_is_abandoned_when_it_is_asked_for_again)
{
    struct fixture *f = fixture_open(NULL);

    fault_packet(f, B, 1, RF_FATE_DROP);
    rf_sim_schedule(f->run, &(struct rf_schedule){.random = true, .seed = 1});
    expect_outcome(&f->a, post_read(&f->a, 0, REGION), ROCE_WC_SUCCESS);
    expect_same_bytes(&f->a, 0, &f->b, 0, REGION);
    assert_in_range(skip_packets(f, B), REGION / MTU + 1, REGION / MTU * 3 / 2);
    fixture_close(f);
}

TEST(one_timeout_over_mixed_writes_and_reads_costs_one_retry)
{
    struct fixture *f = fixture_open(NULL);

    rf_link_set_state(f->run, B, RF_LINK_CUT);
    for (int i = 0; i < 4; i++) {
        post_write(&f->a, 0, 8);
        post_read(&f->a, 8, 8);
    }
    fixture_run(f);
    rf_link_set_state(f->run, B, RF_LINK_UP);
    fixture_advance(f, 2 * ACK_TIMEOUT);
    for (uint64_t id = 1; id <= 8; id++)
        expect_success(&f->a, id);
    assert_int_equal(side_counter(&f->a, ROCE_COUNTER_RETRIES), 1);
    fixture_close(f);
}

static void be_impatient(struct fixture *f)
{
    f->a.attr.timeout = 1;
    f->a.attr.retry_cnt = 1;
}

TEST(a_retry_that_waits_behind_a_long_answer_does_not_time_out)
{
    struct fixture *f = OPEN(.region_length = 1024 * MTU, .adjust = be_impatient);
    uint64_t small = post_read(&f->a, 0, 8);
    uint64_t large = post_read(&f->a, MTU, 1000 * MTU);

    fault_packet(f, B, 0, RF_FATE_DROP);
    fixture_advance(f, RF_MILLISECOND);
    expect_success(&f->a, small);
    expect_success(&f->a, large);
    fixture_close(f);
}

static void agree_on_three_but_send_four(struct fixture *f)
{
    f->b.attr.max_dest_rd_atomic = 3;
}

TEST(a_peer_that_rounds_its_depth_up_still_gets_its_oldest_answer_again)
{
    struct fixture *f = OPEN(.adjust = agree_on_three_but_send_four);

    fault_packet(f, B, 0, RF_FATE_DROP);
    for (int i = 0; i < 4; i++)
        post_read(&f->a, 0, 8);
    for (uint64_t id = 1; id <= 4; id++)
        expect_outcome(&f->a, id, ROCE_WC_SUCCESS);
    fixture_close(f);
}

TEST(an_atomic_whose_answer_is_lost_takes_effect_once)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t before = word_at(&f->b, 0);
    uint64_t id = POST(&f->a, ROCE_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 5);

    fault_packet(f, B, 0, RF_FATE_DROP);
    fixture_advance(f, 2 * ACK_TIMEOUT);
    expect_success(&f->a, id);
    assert_int_equal(word_at(&f->a, 0), before);
    assert_int_equal(word_at(&f->b, 0), before + 5);
    fixture_close(f);
}

TEST(an_ack_beyond_an_unanswered_read_retires_only_what_came_before_it)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t first = post_write(&f->a, 0, 8);
    uint64_t read = post_read(&f->a, 100, 8);
    uint64_t last = post_write(&f->a, 200, 8);

    rf_link_add_fault(f->run, &(struct rf_link_fault){RF_FATE_DROP, B, .count = 2});
    expect_outcome(&f->a, first, ROCE_WC_SUCCESS);
    expect_success(&f->a, read);
    expect_success(&f->a, last);
    for (int sent = 0; sent < 3; sent++)
        take_packet(f, A);
    expect_packet(f, A, ROCE_OP_READ_REQUEST, A_PSN + 1);
    expect_same_bytes(&f->a, 100, &f->b, 100, 8);
    fixture_close(f);
}

TEST(a_replayed_read_does_not_disturb_the_write_that_is_under_way)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t read = post_read(&f->a, 0, 8);
    uint64_t write = post_write(&f->a, 1000, 3 * MTU);

    fault_packet(f, B, 0, RF_FATE_DROP);
    fault_packet(f, A, 2, RF_FATE_DROP);
    fixture_advance(f, 2 * ACK_TIMEOUT);
    expect_success(&f->a, read);
    expect_success(&f->a, write);
    expect_same_bytes(&f->a, 1000, &f->b, 1000, 3 * MTU);
    fixture_close(f);
}

TEST(a_refused_packet_is_sent_again_with_the_same_bytes_and_costs_no_retry)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t write = post_write(&f->a, 0, 3 * MTU);
    uint64_t read = post_read(&f->a, 1000, 3 * MTU);

    fault_packet(f, A, 1, RF_FATE_REFUSE);
    rf_link_add_fault(f->run, &(struct rf_link_fault){RF_FATE_REFUSE, B, .count = 2});
    fault_packet(f, B, 4, RF_FATE_REFUSE);
    fixture_advance(f, 10 * ROCE_STALL_NS);
    expect_success(&f->a, write);
    expect_success(&f->a, read);
    expect_same_bytes(&f->a, 0, &f->b, 0, 3 * MTU);
    expect_same_bytes(&f->a, 1000, &f->b, 1000, 3 * MTU);
    assert_int_equal(side_counter(&f->a, ROCE_COUNTER_RETRIES), 0);
    assert_int_equal(side_counter(&f->b, ROCE_COUNTER_TRANSMITS_REFUSED), 3);
    fixture_close(f);
}

TEST(requests_that_wait_together_share_one_ack)
{
    struct fixture *f = fixture_open(NULL);
    /* Always the last choice, which is the link while it has packets, so all arrive first. */
    const uint32_t choices[] = {1, 1};

    rf_link_set_state(f->run, A, RF_LINK_HOLD);
    for (int i = 0; i < 3; i++)
        post_write(&f->a, 0, 8);
    fixture_run(f);
    rf_link_set_state(f->run, A, RF_LINK_UP);
    rf_sim_schedule(f->run, &(struct rf_schedule){choices, .choice_count = COUNT_OF(choices)});
    for (uint64_t id = 1; id <= 3; id++)
        expect_outcome(&f->a, id, ROCE_WC_SUCCESS);
    expect_ack(f, B, A_PSN + 2, ROCE_ACK_NO_CREDITS);
    expect_no_packet(f, B);
    fixture_close(f);
}

TEST(the_send_window_closes_without_acks_and_opens_with_them)
{
    struct fixture *f = OPEN(.region_length = 300 * MTU);
    uint64_t id = post_write(&f->a, 0, 300 * MTU);

    rf_link_set_state(f->run, B, RF_LINK_HOLD);
    fixture_run(f);
    assert_int_equal(skip_packets(f, A), ROCE_SEND_WINDOW);
    rf_link_set_state(f->run, B, RF_LINK_UP);
    expect_outcome(&f->a, id, ROCE_WC_SUCCESS);
    assert_int_equal(skip_packets(f, A), 300 - ROCE_SEND_WINDOW);
    fixture_close(f);
}

TEST(a_qp_may_be_destroyed_while_the_link_holds_its_packets)
{
    struct fixture *f = fixture_open(NULL);

    rf_link_set_state(f->run, A, RF_LINK_HOLD);
    post_write(&f->a, 0, REGION);
    fixture_run(f);
    assert_int_equal(skip_packets(f, A), ROCE_MAX_PACKETS_AT_HOST);
    assert_int_equal(roce_qp_destroy(f->a.qp), 0);
    f->a.qp = NULL;
    fixture_advance(f, 2 * ACK_TIMEOUT);
    expect_no_packet(f, A);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gap_gets_one_nak_and_the_message_resumes_there),
        cmocka_unit_test(a_lost_ack_is_made_up_for_and_the_send_is_received_once),
        cmocka_unit_test(retries_run_out),
        cmocka_unit_test(progress_reloads_the_retry_count),
        cmocka_unit_test(an_rnr_nak_delays_the_retry_by_the_time_that_it_names),
        cmocka_unit_test(rnr_retries_run_out),
        cmocka_unit_test(a_write_with_immediate_waits_at_its_last_packet_for_as_long_as_it_takes),
        cmocka_unit_test(a_read_is_asked_again_for_its_missing_tail_only),
        cmocka_unit_test(a_long_answer_is_abandoned_when_it_is_asked_for_again),
        cmocka_unit_test(one_timeout_over_mixed_writes_and_reads_costs_one_retry),
        cmocka_unit_test(a_retry_that_waits_behind_a_long_answer_does_not_time_out),
        cmocka_unit_test(a_peer_that_rounds_its_depth_up_still_gets_its_oldest_answer_again),
        cmocka_unit_test(an_atomic_whose_answer_is_lost_takes_effect_once),
        cmocka_unit_test(an_ack_beyond_an_unanswered_read_retires_only_what_came_before_it),
        cmocka_unit_test(a_replayed_read_does_not_disturb_the_write_that_is_under_way),
        cmocka_unit_test(a_refused_packet_is_sent_again_with_the_same_bytes_and_costs_no_retry),
        cmocka_unit_test(requests_that_wait_together_share_one_ack),
        cmocka_unit_test(the_send_window_closes_without_acks_and_opens_with_them),
        cmocka_unit_test(a_qp_may_be_destroyed_while_the_link_holds_its_packets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
