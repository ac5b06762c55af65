/* Correct behaviour that looks like a mistake, and that the oracles must let pass. */
#include "oracles/tamper.h"

enum {
    FIRST_PSN = 0x100,
    LENGTH = 8,
    RACES = 8, /* more than the retry count allows */
};

static void acknowledge(struct fixture *f, uint32_t psn, uint8_t syndrome)
{
    struct roce_headers headers = headers_to(&f->a, ROCE_OP_ACK, psn);

    headers.syndrome = syndrome;
    inject_packet(f, &headers, NULL);
}

static void wait_for_ever(struct fixture *f)
{
    f->a.attr.timeout = 0;
}

static void the_ack_of_a_duplicate_calls_for_no_retry(void **state)
{
    struct fixture *f =
        open_watched((struct fixture_options){.partner = FIXTURE_PEER, .adjust = wait_for_ever});

    (void)state;
    uint64_t write = post_write(&f->a, 0, LENGTH);
    post_read(&f->a, 0, LENGTH);
    post_write(&f->a, 0, LENGTH);
    fixture_run(f);
    acknowledge(f, FIRST_PSN, ROCE_NAK_SEQUENCE);
    fixture_run(f);
    skip_packets(f, NODE_A);

    acknowledge(f, FIRST_PSN + 2, ROCE_ACK_NO_CREDITS);
    fixture_run(f);
    expect_completion(&f->a, write, ROCE_WC_SUCCESS);
    expect_no_packet(f, NODE_A);
    fixture_close(f);
}

static void a_timeout_that_a_response_voids_uses_no_retry(void **state)
{
    struct fixture *f = open_watched((struct fixture_options){.partner = FIXTURE_PEER});

    (void)state;
    post_read(&f->a, 0, LENGTH);
    post_write(&f->a, 0, LENGTH);
    fixture_run(f);
    acknowledge(f, FIRST_PSN + 1, ROCE_ACK_NO_CREDITS);
    fixture_run(f);

    for (unsigned i = 0; i < RACES; i++) {
        acknowledge(f, FIRST_PSN + 1, ROCE_ACK_NO_CREDITS);
        assert_int_equal(rf_sim_run(f->run, 1), 1); /* it arrives, and waits for the completer */
        rf_sim_stall(f->run, RF_SECOND);
        fixture_run(f);
    }
    expect_no_completion(&f->a);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ack_of_a_duplicate_calls_for_no_retry),
        cmocka_unit_test(a_timeout_that_a_response_voids_uses_no_retry),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
