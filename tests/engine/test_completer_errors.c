/* What the completer makes of a scripted responder's wrong, odd and late answers. */
#include "engine/scenario.h"

static void answer(struct fixture *f, uint8_t opcode, uint32_t psn, uint8_t syndrome,
                   uint32_t length)
{
    struct roce_headers headers = headers_to(&f->a, opcode, psn);

    fixture_run(f);
    headers.syndrome = syndrome;
    headers.payload_length = length;
    inject_packet(f, &headers, NULL);
    fixture_run(f);
}

TEST(a_fatal_nak_fails_the_request_that_it_names)
{
    static const enum roce_wc_status statuses[] = {ROCE_WC_REM_INV_REQ_ERR, ROCE_WC_REM_ACCESS_ERR,
                                                   ROCE_WC_REM_OP_ERR};

    for (unsigned i = 0; i < COUNT_OF(statuses); i++) {
        struct fixture *f = OPEN(.partner = FIXTURE_PEER);
        uint64_t before = post_write(&f->a, 0, 8);
        uint64_t named = post_write(&f->a, 0, 2 * MTU);
        uint64_t after = post_write(&f->a, 0, 8);

        answer(f, ROCE_OP_ACK, A_PSN + 2, ROCE_NAK_INVALID_REQUEST + i, 0);
        expect_success(&f->a, before);
        expect_completion(&f->a, named, statuses[i]);
        expect_completion(&f->a, after, ROCE_WC_WR_FLUSH_ERR);
        fixture_close(f);
    }
}

TEST(an_answer_of_the_wrong_kind_or_length_fails_its_request_and_writes_nothing)
{
    static const struct {
        enum roce_wr_opcode request;
        uint32_t length;
        uint8_t opcode;
        uint32_t payload;
        enum roce_wc_status status;
    } cases[] = {
        {ROCE_WR_RDMA_WRITE, 8, ROCE_OP_READ_RESPONSE_ONLY, 8, ROCE_WC_BAD_RESP_ERR},
        {ROCE_WR_SEND, 8, ROCE_OP_ATOMIC_ACK, 0, ROCE_WC_BAD_RESP_ERR},
        {ROCE_WR_RDMA_READ, 8, ROCE_OP_ATOMIC_ACK, 0, ROCE_WC_BAD_RESP_ERR},
        {ROCE_WR_ATOMIC_FETCH_AND_ADD, 8, ROCE_OP_READ_RESPONSE_ONLY, 8, ROCE_WC_BAD_RESP_ERR},
        {ROCE_WR_RDMA_READ, 600, ROCE_OP_READ_RESPONSE_MIDDLE, MTU, ROCE_WC_BAD_RESP_ERR},
        {ROCE_WR_RDMA_READ, 600, ROCE_OP_READ_RESPONSE_ONLY, MTU, ROCE_WC_BAD_RESP_ERR},
        {ROCE_WR_RDMA_READ, MTU, ROCE_OP_READ_RESPONSE_FIRST, MTU, ROCE_WC_BAD_RESP_ERR},
        {ROCE_WR_RDMA_READ, 8, ROCE_OP_READ_RESPONSE_ONLY, 9, ROCE_WC_LOC_LEN_ERR},
        {ROCE_WR_RDMA_READ, 600, ROCE_OP_READ_RESPONSE_FIRST, MTU - 4, ROCE_WC_LOC_LEN_ERR},
        {ROCE_WR_FLUSH, 8, ROCE_OP_READ_RESPONSE_ONLY, 8, ROCE_WC_LOC_LEN_ERR},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture *f = OPEN(.partner = FIXTURE_PEER);
        uint64_t id = POST(&f->a, cases[i].request, .length = cases[i].length);

        answer(f, cases[i].opcode, A_PSN, ROCE_ACK_NO_CREDITS, cases[i].payload);
        expect_completion(&f->a, id, cases[i].status);
        expect_untouched(&f->a, 0, REGION);
        fixture_close(f);
    }
}

TEST(old_future_and_reserved_responses_are_ignored)
{
    struct fixture *f = OPEN(.partner = FIXTURE_PEER);
    uint64_t id = post_write(&f->a, 0, 8);

    answer(f, ROCE_OP_ACK, A_PSN - 1, ROCE_NAK_REMOTE_ACCESS, 0);
    answer(f, ROCE_OP_ACK, A_PSN + 1, ROCE_ACK_NO_CREDITS, 0);
    answer(f, ROCE_OP_ACK, A_PSN, 0x40, 0);
    answer(f, ROCE_OP_ACK, A_PSN, 0x80, 0);
    answer(f, ROCE_OP_ACK, A_PSN, ROCE_NAK_REMOTE_OPERATION + 1, 0);
    answer(f, ROCE_OP_ACK, A_PSN, ROCE_ACK_NO_CREDITS, 4);
    expect_no_completion(&f->a);
    assert_int_equal(skip_packets(f, A), 1);
    answer(f, ROCE_OP_ACK, A_PSN, 3, 0); /* with credits, as a NIC sends it */
    expect_success(&f->a, id);
    fixture_close(f);
}

TEST(the_answer_to_a_resent_read_may_start_anew_or_go_on)
{
    static const uint8_t resumptions[] = {ROCE_OP_READ_RESPONSE_FIRST,
                                          ROCE_OP_READ_RESPONSE_MIDDLE};

    for (size_t i = 0; i < COUNT_OF(resumptions); i++) {
        struct fixture *f = OPEN(.partner = FIXTURE_PEER);
        uint64_t id = post_read(&f->a, 0, 3 * MTU);

        answer(f, ROCE_OP_READ_RESPONSE_FIRST, A_PSN, ROCE_ACK_NO_CREDITS, MTU);
        fixture_advance(f, ACK_TIMEOUT);
        answer(f, resumptions[i], A_PSN + 1, ROCE_ACK_NO_CREDITS, MTU);
        answer(f, ROCE_OP_READ_RESPONSE_LAST, A_PSN + 2, ROCE_ACK_NO_CREDITS, MTU);
        expect_success(&f->a, id);
        fixture_close(f);
    }
}

TEST(a_late_ack_overtakes_the_retry_that_was_waiting)
{
    struct fixture *f = OPEN(.partner = FIXTURE_PEER);
    uint64_t first = post_send(&f->a, 0, 8);
    uint64_t second = post_send(&f->a, 0, 8);

    answer(f, ROCE_OP_ACK, A_PSN, ROCE_SYNDROME_RNR, 0);
    skip_packets(f, A);
    answer(f, ROCE_OP_ACK, A_PSN, ROCE_ACK_NO_CREDITS, 0);
    expect_success(&f->a, first);
    expect_packet(f, A, ROCE_OP_SEND_ONLY, A_PSN + 1);
    answer(f, ROCE_OP_ACK, A_PSN + 1, ROCE_ACK_NO_CREDITS, 0);
    expect_success(&f->a, second);
    fixture_advance(f, RF_SECOND);
    expect_no_packet(f, A);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fatal_nak_fails_the_request_that_it_names),
        cmocka_unit_test(
            an_answer_of_the_wrong_kind_or_length_fails_its_request_and_writes_nothing),
        cmocka_unit_test(old_future_and_reserved_responses_are_ignored),
        cmocka_unit_test(the_answer_to_a_resent_read_may_start_anew_or_go_on),
        cmocka_unit_test(a_late_ack_overtakes_the_retry_that_was_waiting),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
