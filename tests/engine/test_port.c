/* The checks that a packet meets before it reaches a QP. */
#include "engine/scenario.h"

static struct roce_headers valid_write(const struct fixture *f)
{
    struct roce_headers headers = headers_to(&f->a, ROCE_OP_WRITE_ONLY, B_PSN);

    headers.ack_request = true;
    return headers;
}

/* The packet is counted and has no effect, so a valid one with its PSN is then acknowledged. */
static void expect_dropped(struct fixture *f, const struct roce_headers *headers,
                           enum roce_counter counter)
{
    struct roce_headers valid = valid_write(f);

    inject_packet(f, headers, NULL);
    fixture_run(f);
    assert_int_equal(side_counter(&f->a, counter), 1);
    expect_no_packet(f, A);
    inject_packet(f, &valid, NULL);
    fixture_run(f);
    expect_ack(f, A, B_PSN, ROCE_ACK_NO_CREDITS);
    assert_int_equal(side_counter(&f->a, ROCE_COUNTER_DUPLICATE_REQUESTS), 0);
    fixture_close(f);
}

#define EXPECT_DROPPED(field, value, counter)                                                      \
    do {                                                                                           \
        struct fixture *f = OPEN(.partner = FIXTURE_PEER);                                         \
        struct roce_headers headers = valid_write(f);                                              \
        headers.field = value;                                                                     \
        expect_dropped(f, &headers, ROCE_COUNTER_##counter);                                       \
    } while (0)

TEST(a_packet_that_is_not_for_this_qp_is_counted_and_dropped)
{
    EXPECT_DROPPED(pkey, 0x8001, BAD_PKEY);
    EXPECT_DROPPED(dest_qp, 0x999, UNDELIVERABLE_PACKETS);
    EXPECT_DROPPED(dest_port, ROCE_UDP_PORT + 1, UNDELIVERABLE_PACKETS);
    EXPECT_DROPPED(source, rf_host_gid(RF_HOST_B, false), UNDELIVERABLE_PACKETS);
    EXPECT_DROPPED(opcode, ROCE_TRANSPORT_UC | ROCE_OP_WRITE_ONLY, UNDELIVERABLE_PACKETS);
}

TEST(a_congestion_notification_is_counted_and_does_no_harm)
{
    EXPECT_DROPPED(opcode, ROCE_OP_CNP, CNPS_RECEIVED);
}

TEST(a_corrupted_packet_fails_its_icrc)
{
    struct fixture *f = OPEN(.partner = FIXTURE_PEER);
    struct roce_headers headers = valid_write(f);

    fault_packet(f, RF_PEER, 0, RF_FATE_CORRUPT);
    expect_dropped(f, &headers, ROCE_COUNTER_BAD_ICRC);
}

TEST(an_ecn_mark_is_counted_and_the_packet_is_served)
{
    struct fixture *f = fixture_open(NULL);

    fault_packet(f, A, 0, RF_FATE_MARK);
    expect_outcome(&f->a, post_write(&f->a, 0, 8), ROCE_WC_SUCCESS);
    assert_int_equal(side_counter(&f->b, ROCE_COUNTER_ECN_MARKS_RECEIVED), 1);
    fixture_close(f);
}

static void choose_partitions(struct fixture *f)
{
    const uint16_t *indices = f->options.context;

    f->a.attr.pkey_index = indices[0];
    f->b.attr.pkey_index = indices[1];
}

TEST(a_limited_member_of_a_partition_talks_to_a_full_one_but_not_to_its_like)
{
    static const uint16_t full_and_limited[] = {1, 2};
    static const uint16_t both_limited[] = {2, 2};
    struct fixture *f = OPEN(.adjust = choose_partitions, .context = full_and_limited);

    expect_outcome(&f->a, post_write(&f->a, 0, 8), ROCE_WC_SUCCESS);
    fixture_close(f);

    f = OPEN(.adjust = choose_partitions, .context = both_limited);
    post_write(&f->a, 0, 8);
    fixture_run(f);
    assert_int_equal(side_counter(&f->b, ROCE_COUNTER_BAD_PKEY), 1);
    expect_untouched(&f->b, 0, 8);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_packet_that_is_not_for_this_qp_is_counted_and_dropped),
        cmocka_unit_test(a_congestion_notification_is_counted_and_does_no_harm),
        cmocka_unit_test(a_corrupted_packet_fails_its_icrc),
        cmocka_unit_test(an_ecn_mark_is_counted_and_the_packet_is_served),
        cmocka_unit_test(a_limited_member_of_a_partition_talks_to_a_full_one_but_not_to_its_like),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
