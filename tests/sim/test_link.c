/* What the link does to packets. Datagrams show it plainly, because nobody sends them again. */
#include "support/fixture.h"

enum {
    LENGTH = 40,
    ROOM = LENGTH + ROCE_GRH_BYTES,
    RECEIVES = 200,
};

static struct fixture *open_datagrams(struct fixture_options options)
{
    options.type = ROCE_QPT_UD;
    options.cap = (struct roce_qp_cap){.max_send_wr = RECEIVES, .max_recv_wr = RECEIVES};
    options.cq_size = RECEIVES;

    struct fixture *f = fixture_open(&options);

    for (unsigned i = 0; i < RECEIVES; i++)
        post_recv(&f->b, 0, ROOM);
    return f;
}

/* Sends datagrams whose immediate data is their letter. */
static void send_letters(struct fixture *f, const char *letters)
{
    for (; *letters; letters++)
        post_request(&f->a, &(struct request){ROCE_WR_SEND_WITH_IMM, .length = LENGTH,
                                              .immediate = *letters});
    fixture_run(f);
}

static void expect_letters(struct fixture *f, const char *letters)
{
    char arrived[RECEIVES + 1] = {0};
    struct roce_wc wc;

    for (size_t i = 0; i < RECEIVES && roce_cq_poll(f->b.cq, 1, &wc); i++)
        arrived[i] = (char)wc.imm_data;
    assert_string_equal(arrived, letters);
}

static void an_aimed_fault_hits_only_its_packet(void **state)
{
    static const struct {
        enum rf_fate fate;
        enum roce_counter counter;
        uint64_t count;
        const char *arrive;
    } cases[] = {
        {RF_FATE_DROP, ROCE_COUNTER_RECEIVED_PACKETS, 3, "acd"},
        {RF_FATE_DUPLICATE, ROCE_COUNTER_RECEIVED_PACKETS, 5, "abbcd"},
        {RF_FATE_DELAY, ROCE_COUNTER_RECEIVED_PACKETS, 4, "acdb"},
        {RF_FATE_CORRUPT, ROCE_COUNTER_BAD_ICRC, 1, "acd"},
        {RF_FATE_REFUSE, ROCE_COUNTER_RECEIVED_PACKETS, 4, "abcd"},
        {RF_FATE_MARK, ROCE_COUNTER_ECN_MARKS_RECEIVED, 1, "abcd"},
    };

    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct fixture *f = open_datagrams((struct fixture_options){.ipv6 = i % 2});

        fault_packet(f, 0, 1, cases[i / 2].fate);
        send_letters(f, "abcd");
        fixture_advance(f, RF_MILLISECOND);
        expect_letters(f, cases[i / 2].arrive);
        assert_int_equal(side_counter(&f->b, cases[i / 2].counter), cases[i / 2].count);
        assert_int_equal(side_counter(&f->a, ROCE_COUNTER_TRANSMITS_REFUSED),
                         cases[i / 2].fate == RF_FATE_REFUSE);
        fixture_close(f);
    }
}

static void a_fault_counts_only_its_senders_packets(void **state)
{
    struct fixture *f = open_datagrams((struct fixture_options){0});

    (void)state;
    fault_packet(f, 1, 0, RF_FATE_DROP);
    rf_link_add_fault(f->run, &(struct rf_link_fault){RF_FATE_DROP, RF_ANY_SENDER, 2, .count = 2});
    send_letters(f, "abcde");
    expect_letters(f, "abe");
    fixture_close(f);
}

static void a_cut_loses_packets_and_a_hold_keeps_them(void **state)
{
    struct fixture *f = open_datagrams((struct fixture_options){0});

    (void)state;
    rf_link_set_state(f->run, RF_ANY_SENDER, RF_LINK_CUT);
    send_letters(f, "a");
    rf_link_set_state(f->run, 0, RF_LINK_HOLD);
    send_letters(f, "bc");
    fixture_advance(f, RF_SECOND);
    expect_letters(f, "");
    rf_link_set_state(f->run, 0, RF_LINK_UP);
    send_letters(f, "d");
    expect_letters(f, "bcd");
    fixture_close(f);
}

static void healing_ends_every_fault(void **state)
{
    struct fixture *f = open_datagrams((struct fixture_options){0});

    (void)state;
    rf_link_add_fault(f->run, &(struct rf_link_fault){RF_FATE_DELAY, 0, .delay = 10 * RF_DAY});
    send_letters(f, "a");
    rf_link_set_state(f->run, 0, RF_LINK_HOLD);
    send_letters(f, "b");
    fault_packet(f, 0, 0, RF_FATE_DROP);
    rf_link_set_rates(f->run, &(struct rf_link_rates){.percent[RF_FATE_DROP] = 100});
    rf_sim_heal(f->run);
    send_letters(f, "c");
    expect_letters(f, "abc");
    fixture_close(f);
}

static uint64_t survivors_of(uint64_t seed)
{
    struct fixture *f = open_datagrams((struct fixture_options){0});
    uint64_t survivors = 0;

    rf_link_set_rates(f->run, &(struct rf_link_rates){seed, .percent[RF_FATE_DROP] = 25});
    for (unsigned i = 0; i < 64; i++) {
        send_letters(f, "x");
        survivors = survivors << 1 | (take_packet(f, 0)->fate == RF_FATE_DELIVER);
    }
    fixture_close(f);
    return survivors;
}

static void random_faults_follow_their_rate_and_their_seed(void **state)
{
    (void)state;
    assert_in_range(__builtin_popcountll(survivors_of(1)), 38, 58);
    assert_int_equal(survivors_of(1), survivors_of(1));
    assert_int_not_equal(survivors_of(1), survivors_of(2));
}

static enum rf_fate spoil_odd_packets(struct rf_run *run, void *state, struct rf_frame *frame)
{
    unsigned *seen = state;

    (void)run;
    if (++*seen % 2 == 0)
        return RF_FATE_DELIVER;
    frame->data[frame->length - 1] ^= 1;
    return RF_FATE_CORRUPT;
}

static void a_filter_changes_a_copy_of_the_packet(void **state)
{
    static const struct rf_plugin filter = {RF_PLUGIN_VERSION, "spoiler", sizeof(unsigned),
                                            .filter = spoil_odd_packets};
    const struct rf_plugin *plugins[] = {&filter};
    struct fixture *f = open_datagrams((struct fixture_options){.plugins = plugins, 1});

    (void)state;
    send_letters(f, "abcd");
    expect_letters(f, "bd");

    const struct recorded_packet *sent = take_packet(f, 0);

    assert_int_equal(sent->data[sent->length - 1], roce_wire_icrc(sent->data, sent->length) >> 24);
    fixture_close(f);
}

static void a_packet_for_a_removed_device_is_lost(void **state)
{
    struct fixture *f = open_datagrams((struct fixture_options){0});

    (void)state;
    rf_sim_remove_device(f->run, 1);
    send_letters(f, "a");
    assert_int_equal(take_packet(f, 0)->fate, RF_FATE_DROP);
    fixture_close(f);
}

static void an_injected_request_is_answered_to_the_peer(void **state)
{
    struct fixture *f = fixture_open(&(struct fixture_options){.partner = FIXTURE_PEER});
    struct roce_headers read = headers_to(&f->a, ROCE_OP_READ_REQUEST, f->a.attr.rq_psn);

    (void)state;
    read.dma_length = LENGTH;
    inject_packet(f, &read, NULL);
    fixture_run(f);

    const struct recorded_packet *answer =
        expect_packet(f, 0, ROCE_OP_READ_RESPONSE_ONLY, read.psn);

    assert_memory_equal(answer->payload, side_bytes(&f->a, 0, LENGTH), LENGTH);
    assert_int_equal(answer->time, RF_LINK_LATENCY);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_aimed_fault_hits_only_its_packet),
        cmocka_unit_test(a_fault_counts_only_its_senders_packets),
        cmocka_unit_test(a_cut_loses_packets_and_a_hold_keeps_them),
        cmocka_unit_test(healing_ends_every_fault),
        cmocka_unit_test(random_faults_follow_their_rate_and_their_seed),
        cmocka_unit_test(a_filter_changes_a_copy_of_the_packet),
        cmocka_unit_test(a_packet_for_a_removed_device_is_lost),
        cmocka_unit_test(an_injected_request_is_answered_to_the_peer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
