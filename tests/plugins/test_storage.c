/* The storage workload. Its own checks judge the data in each of these runs. */
#include "plugins/workload.h"
#include "storage/storage.h"

enum {
    A,
    B,
    LOOPBACK_CHANNEL = 2,
};

static struct fixture *open_storage(void)
{
    return workload_open(&rf_storage_plugin);
}

static void a_first_write_logs_in_probes_and_is_fetched_by_read(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    OPERATE(f, "write", 0);
    fixture_run(f);
    assert_int_equal(workload_notes(f, "write-done"), 1);
    assert_int_equal(workload_packets(f, ROCE_OP_WRITE_ONLY), 1);
    assert_int_equal(workload_packets(f, ROCE_OP_READ_REQUEST), 1);
    assert_int_equal(workload_packets(f, ROCE_OP_SEND_ONLY), 2);
    fixture_close(f);
}

static void every_channel_reads_what_every_other_wrote(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    for (unsigned channel = 0; channel < RF_ULP_CHANNELS; channel++) {
        OPERATE(f, "write", channel, channel, RF_STORAGE_MAX_BYTES, 4095);
        for (unsigned reader = 0; reader < RF_ULP_CHANNELS; reader++)
            OPERATE(f, "read", reader, 0, RF_STORAGE_MAX_BYTES, reader);
        fixture_run(f);
    }
    assert_int_equal(workload_notes(f, "read-done"), RF_ULP_CHANNELS * RF_ULP_CHANNELS);
    assert_int_equal(roce_engine_live_objects(rf_engine(f->run, B), ROCE_OBJECT_CQ),
                     roce_engine_live_objects(rf_engine(f->run, A), ROCE_OBJECT_CQ));
    fixture_close(f);
}

static void loopback_works_without_the_other_node(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    rf_sim_remove_device(f->run, A);
    OPERATE(f, "write", LOOPBACK_CHANNEL);
    OPERATE(f, "read", LOOPBACK_CHANNEL);
    fixture_run(f);
    assert_int_equal(workload_notes(f, "read-done"), 1);
    fixture_close(f);
}

static void a_command_beyond_the_disk_moves_no_data(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    OPERATE(f, "write", 0, RF_STORAGE_DISK_BLOCKS - 1, RF_STORAGE_BLOCK_SIZE + 1);
    fixture_run(f);
    assert_int_equal(workload_notes(f, "write-done"), 1);
    assert_int_equal(workload_packets(f, ROCE_OP_READ_REQUEST), 0);
    fixture_close(f);
}

static void logging_out_drains_and_frees_both_ends(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    size_t qps = roce_engine_live_objects(rf_engine(f->run, B), ROCE_OBJECT_QP);
    OPERATE(f, "login", 0);
    fixture_run(f);
    assert_int_equal(roce_engine_live_objects(rf_engine(f->run, B), ROCE_OBJECT_QP), qps + 1);
    OPERATE(f, "logout", 0);
    fixture_advance(f, RF_SECOND);
    assert_int_equal(workload_notes(f, "disconnect"), 2);
    for (unsigned node = 0; node < RF_NODES; node++)
        assert_int_equal(roce_engine_live_objects(rf_engine(f->run, node), ROCE_OBJECT_QP), qps);
    fixture_close(f);
}

static void a_command_outlives_a_cut_link(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    OPERATE(f, "login", 0);
    fixture_run(f);
    rf_link_set_state(f->run, RF_ANY_SENDER, RF_LINK_CUT);
    OPERATE(f, "write", 0);
    fixture_advance(f, 100 * RF_MILLISECOND);
    assert_int_equal(workload_notes(f, "send-failed"), 1);
    assert_int_equal(workload_notes(f, "write-done"), 0);
    rf_link_set_state(f->run, RF_ANY_SENDER, RF_LINK_UP);
    fixture_advance(f, RF_SECOND);
    assert_int_equal(workload_notes(f, "write-done"), 1);
    fixture_close(f);
}

static void write_twice_and_read(struct fixture *f)
{
    OPERATE(f, "write", 0, 0, 5000);
    OPERATE(f, "write", 1, 4);
    OPERATE(f, "read", 0, 0, 5000);
}

static void it_survives_a_fault_at_any_place(void **state)
{
    (void)state;
    workload_under_each_fault(&rf_storage_plugin, write_twice_and_read, "write-done", 2);
}

static void wrong_data_in_a_read_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    workload_falsify(f, B, ROCE_OP_WRITE_ONLY, 100);
    OPERATE(f, "read", 0);
    expect_finding(f, "storage-read-returns-wrong-data", fixture_run);
}

static void wrong_data_on_the_disk_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    workload_falsify(f, A, ROCE_OP_READ_RESPONSE_ONLY, 100);
    OPERATE(f, "write", 0);
    fixture_run(f);
    expect_finding(f, "storage-disk-holds-wrong-data", fixture_close);
}

static void a_wrong_status_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    workload_falsify(f, B, ROCE_OP_SEND_ONLY, offsetof(struct rf_storage_response, status));
    OPERATE(f, "read", 0);
    expect_finding(f, "storage-wrong-status", fixture_run);
}

static void a_command_that_never_completes_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    OPERATE(f, "read", 0);
    rf_sim_heal(f->run);
    rf_sim_fail(f->run, RF_FAULT_NUMBER, 0, UINT32_MAX);
    expect_finding(f, "storage-command-never-completes", fixture_close);
}

static void an_access_error_is_a_finding_even_on_a_bad_link(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    workload_falsify(f, A, ROCE_OP_SEND_ONLY, offsetof(struct rf_storage_command, data.key));
    OPERATE(f, "read", 0);
    expect_finding(f, "ulp-error-without-fault", fixture_run);
}

static void a_disconnect_that_nobody_wanted_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    OPERATE(f, "login", 0);
    fixture_run(f);
    assert_int_equal(roce_cm_disconnect(roce_cm_next_id(rf_engine(f->run, A), NULL)), 0);
    expect_finding(f, "ulp-error-without-fault", fixture_run);
}

static void a_resource_that_is_still_in_use_is_a_finding(void **state)
{
    (void)state;
    struct fixture *f = open_storage();
    OPERATE(f, "login", 0);
    fixture_run(f);
    struct roce_cm_info info;
    struct roce_mr *stray;
    roce_cm_query(roce_cm_next_id(rf_engine(f->run, A), NULL), &info);
    assert_int_equal(roce_mr_alloc(roce_qp_pd(info.qp), 1, &stray), 0);
    expect_finding(f, "ulp-resource-still-in-use", fixture_close);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_first_write_logs_in_probes_and_is_fetched_by_read),
        cmocka_unit_test(every_channel_reads_what_every_other_wrote),
        cmocka_unit_test(loopback_works_without_the_other_node),
        cmocka_unit_test(a_command_beyond_the_disk_moves_no_data),
        cmocka_unit_test(logging_out_drains_and_frees_both_ends),
        cmocka_unit_test(a_command_outlives_a_cut_link),
        cmocka_unit_test(it_survives_a_fault_at_any_place),
        FINDING_TEST(wrong_data_in_a_read_is_a_finding),
        FINDING_TEST(wrong_data_on_the_disk_is_a_finding),
        FINDING_TEST(a_wrong_status_is_a_finding),
        FINDING_TEST(a_command_that_never_completes_is_a_finding),
        FINDING_TEST(an_access_error_is_a_finding_even_on_a_bad_link),
        FINDING_TEST(a_disconnect_that_nobody_wanted_is_a_finding),
        FINDING_TEST(a_resource_that_is_still_in_use_is_a_finding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
