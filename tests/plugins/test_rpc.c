/* The RPC workload. Its own checks judge the answers in each of these runs. */
#include "plugins/workload.h"
#include "rpc/rpc.h"

enum {
    A,
    B,
    SLOW_US = RF_RPC_TIMEOUT_US * 3 / 2,
};

static struct fixture *open_rpc(void)
{
    return workload_open(&rf_rpc_plugin);
}

static void a_first_call_connects_and_goes_inline(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", 0);
    OPERATE(f, "call", RF_RPC_MAX_INLINE, RF_RPC_MAX_INLINE);
    fixture_run(f);
    assert_int_equal(workload_notes(f, "answer"), 2);
    assert_int_equal(workload_packets(f, ROCE_OP_SEND_ONLY), 4);
    assert_int_equal(workload_packets(f, ROCE_OP_READ_REQUEST), 0);
    fixture_close(f);
}

static void long_parts_go_in_chunks(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", RF_RPC_MAX_INLINE + 1, 0);
    OPERATE(f, "call", 0, RF_RPC_MAX_INLINE + 1);
    OPERATE(f, "call", RF_RPC_MAX_BYTES, RF_RPC_MAX_BYTES);
    fixture_run(f);
    assert_int_equal(workload_notes(f, "answer"), 3);
    assert_int_equal(workload_packets(f, ROCE_OP_READ_REQUEST), 2);
    assert_int_equal(workload_packets(f, ROCE_OP_WRITE_ONLY), 1);
    assert_int_equal(workload_packets(f, ROCE_OP_WRITE_LAST), 1);
    assert_int_equal(workload_packets(f, ROCE_OP_SEND_ONLY_INV), 3);
    fixture_close(f);
}

static void calls_wait_for_credits(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "grant", 2);
    for (unsigned i = 0; i < 5; i++)
        OPERATE(f, "call", 0, 0, 100);
    fixture_run(f);
    assert_int_equal(workload_packets(f, ROCE_OP_SEND_ONLY), 2);
    fixture_advance(f, RF_MILLISECOND);
    assert_int_equal(workload_notes(f, "answer"), 5);
    fixture_close(f);
}

static void the_reply_to_a_retransmission_comes_late(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", 0, 0, SLOW_US);
    fixture_advance(f, RF_SECOND);
    assert_int_equal(workload_notes(f, "timeout"), 1);
    assert_int_equal(workload_notes(f, "late-reply"), 1);
    assert_int_equal(workload_notes(f, "answer"), 1);
    fixture_close(f);
}

static void a_second_reply_before_the_caller_wakes_is_a_duplicate(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", 0, 0, 0, 100);
    fixture_run(f);
    OPERATE(f, "expire", 0);
    fixture_advance(f, RF_SECOND);
    assert_int_equal(workload_notes(f, "duplicate-reply"), 1);
    assert_int_equal(workload_notes(f, "answer"), 1);
    fixture_close(f);
}

static void a_call_with_chunks_is_repeated_on_a_new_connection(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", 1000, 1000, SLOW_US);
    fixture_advance(f, RF_SECOND);
    assert_int_equal(workload_notes(f, "disconnect"), 2);
    assert_int_equal(workload_packets(f, ROCE_OP_READ_REQUEST), 2);
    assert_int_equal(workload_notes(f, "answer"), 1);
    fixture_close(f);
}

static void three_calls(struct fixture *f)
{
    OPERATE(f, "call", 10, 10, SLOW_US);
    OPERATE(f, "call", 5000, 5000);
    OPERATE(f, "call", 0, 300, 10, 10);
}

static void it_survives_a_fault_at_any_place(void **state)
{
    (void)state;
    workload_under_each_fault(&rf_rpc_plugin, three_calls, "answer", 3);
}

static void wrong_results_are_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    workload_falsify(f, B, ROCE_OP_WRITE_ONLY, 999);
    OPERATE(f, "call", 0, 1000);
    expect_finding(f, "rpc-call-gets-wrong-answer", fixture_run);
}

static void another_calls_answer_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", 0);
    fixture_run(f);
    /* The reply to xid 2 claims to be for xid 3. */
    workload_falsify(f, B, ROCE_OP_SEND_ONLY, offsetof(struct rf_rpc_header, xid));
    OPERATE(f, "call", 0, 8);
    OPERATE(f, "call", 0, 8, 100);
    expect_finding(f, "rpc-call-gets-wrong-answer", fixture_run);
}

/* The plugin's state begins with its client. */
static void answer_the_first_call(struct fixture *f)
{
    struct rf_rpc_client *client = rf_state_of(f->run, &rf_rpc_plugin);
    client->answer(client, 1, (const uint8_t *)"", 0);
}

static void a_second_answer_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", 0);
    fixture_run(f);
    expect_finding(f, "rpc-answer-without-call", answer_the_first_call);
}

static void a_call_without_an_answer_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_rpc();
    OPERATE(f, "call", 0);
    rf_sim_heal(f->run);
    rf_sim_fail(f->run, RF_FAULT_NUMBER, 0, UINT32_MAX);
    expect_finding(f, "rpc-call-gets-no-answer", fixture_close);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_first_call_connects_and_goes_inline),
        cmocka_unit_test(long_parts_go_in_chunks),
        cmocka_unit_test(calls_wait_for_credits),
        cmocka_unit_test(the_reply_to_a_retransmission_comes_late),
        cmocka_unit_test(a_second_reply_before_the_caller_wakes_is_a_duplicate),
        cmocka_unit_test(a_call_with_chunks_is_repeated_on_a_new_connection),
        cmocka_unit_test(it_survives_a_fault_at_any_place),
        FINDING_TEST(wrong_results_are_a_finding),
        FINDING_TEST(another_calls_answer_is_a_finding),
        FINDING_TEST(a_second_answer_is_a_finding),
        FINDING_TEST(a_call_without_an_answer_is_a_finding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
