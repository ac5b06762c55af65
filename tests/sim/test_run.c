/* Time, preemption, failures of the host, limits, and the simulator's own findings. */
#include "support/fixture.h"

#include <roce/cm.h>

#include <stdlib.h>
#include <string.h>

struct alarm {
    struct rf_timer timer;
    uint64_t rang_at;
};

static void ring(struct rf_run *run, struct rf_timer *timer)
{
    ROCE_CONTAINER_OF(timer, struct alarm, timer)->rang_at = rf_now(run);
}

static void timers_fire_at_their_latest_deadline(void **state)
{
    struct fixture *f = fixture_open(NULL);
    struct alarm moved = {.timer.fire = ring};
    struct alarm stopped = moved;

    (void)state;
    rf_timer_start(f->run, &moved.timer, 10);
    rf_timer_start(f->run, &stopped.timer, 20);
    rf_timer_start(f->run, &moved.timer, 30);
    rf_timer_stop(f->run, &stopped.timer);
    fixture_run(f);
    assert_int_equal(rf_now(f->run), 0);
    fixture_advance(f, 100);
    assert_int_equal(moved.rang_at, 30);
    assert_int_equal(stopped.rang_at, 0);
    assert_int_equal(rf_now(f->run), 100);
    fixture_close(f);
}

static void a_stall_lets_a_timer_overtake_an_answer(void **state)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t write = post_write(&f->a, 0, 8);

    (void)state;
    rf_sim_run(f->run, 1);
    rf_sim_stall(f->run, rf_sim_next_deadline(f->run));
    fixture_run(f);
    assert_int_equal(side_counter(&f->a, ROCE_COUNTER_RETRIES), 1);
    expect_completion(&f->a, write, ROCE_WC_SUCCESS);
    fixture_close(f);
}

static void preempt_each_hand_off(struct fixture *f)
{
    rf_sim_preempt(f->run, &(struct rf_preemption){.count = 100, .work = RF_MAX_YIELD_WORK});
}

static void a_request_can_complete_inside_its_posting_call(void **state)
{
    struct fixture *f = fixture_open(NULL);

    (void)state;
    preempt_each_hand_off(f);
    expect_completion(&f->a, post_write(&f->a, 0, 8), ROCE_WC_SUCCESS);
    fixture_close(f);
}

static void handlers_interrupt_the_application_only_where_it_allows(void **state)
{
    struct fixture *f = fixture_open(NULL);

    (void)state;
    preempt_each_hand_off(f);
    roce_cq_arm(f->a.cq, false);
    post_write(&f->a, 0, 8);
    assert_int_equal(f->a.notifications, 0);
    rf_preempt_enable(f->run);
    post_write(&f->a, 0, 8);
    rf_preempt_disable(f->run);
    assert_int_equal(f->a.notifications, 1);
    fixture_close(f);
}

static void a_choice_decides_which_node_goes_first(void **state)
{
    (void)state;
    for (uint32_t choice = 0; choice < RF_NODES; choice++) {
        struct fixture *f = fixture_open(NULL);

        post_write(&f->a, 0, 8);
        post_write(&f->b, 8, 8);
        rf_sim_schedule(f->run, &(struct rf_schedule){&choice, .choice_count = 1});
        fixture_run(f);
        assert_int_equal(take_packet(f, RF_ANY_SENDER)->sender, choice);
        fixture_close(f);
    }
}

static void a_failure_waits_for_its_call(void **state)
{
    struct fixture *f = fixture_open(NULL);
    void *memory[4];

    (void)state;
    rf_sim_fail(f->run, RF_FAULT_ALLOCATION, 1, 2);
    for (size_t i = 0; i < COUNT_OF(memory); i++)
        memory[i] = rf_allocate(f->run, 1);
    assert_true(memory[0] && !memory[1] && !memory[2] && memory[3]);
    for (size_t i = 0; i < COUNT_OF(memory); i++)
        free(memory[i]);
    fixture_close(f);
}

static void buffers_have_fixed_addresses_and_gaps_between_them(void **state)
{
    struct fixture *f = fixture_open(&(struct fixture_options){.partner = FIXTURE_BARE});
    uint64_t first;
    uint64_t second;

    (void)state;
    assert_int_equal(rf_buffer_create(f->run, 0, RF_PAGE_SIZE, &first), 0);
    assert_int_equal(rf_buffer_create(f->run, 0, 1, &second), 0);
    assert_int_equal(first, 0x1000000000);
    assert_int_equal(second, first + 2 * RF_PAGE_SIZE);
    assert_non_null(rf_sim_peek(f->run, 0, first, RF_PAGE_SIZE));
    assert_null(rf_sim_peek(f->run, 0, first + 1, RF_PAGE_SIZE));
    assert_null(rf_sim_peek(f->run, 1, first, 1));
    assert_int_equal(rf_buffer_create(f->run, 0, RF_DEFAULT_MAX_MEMORY, &second), -ENOMEM);
    fixture_close(f);
}

static void each_limit_cuts_the_run_short_and_teardown_still_works(void **state)
{
    static const struct {
        struct rf_limits limits;
        const char *reason;
    } cases[] = {
        {{.work = 20}, "limit on work"},
        {{.bytes_moved = 70000}, "limit on bytes moved"},
        {{.time = RF_SECOND}, "limit on virtual time"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture *f = fixture_open(&(struct fixture_options){.limits = cases[i].limits});

        post_write(&f->a, 0, 8000);
        rf_sim_advance(f->run, 2 * RF_SECOND);
        assert_non_null(strstr(rf_sim_cut_reason(f->run), cases[i].reason));
        assert_int_equal(rf_sim_run(f->run, RF_ALL_WORK), 0);
        fixture_close(f);
    }
}

static void an_object_that_outlives_teardown_is_a_finding(void **state)
{
    struct fixture *f = fixture_open(NULL);

    (void)state;
    f->a.pd = NULL;
    expect_finding(f, "object-left-after-teardown", fixture_close);
}

static void a_packet_that_outlives_teardown_is_a_finding(void **state)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_packet *packet;

    (void)state;
    assert_int_equal(roce_packet_create(rf_engine(f->run, 1), 1, &packet), 0);
    expect_finding(f, "packet-left-after-teardown", fixture_close);
}

static void read_past_the_region(struct fixture *f)
{
    uint8_t bytes[2];

    rf_memory_read(f->run, 0, f->a.address + f->options.region_length - 1, bytes, sizeof(bytes));
}

static void free_the_region_twice(struct fixture *f)
{
    rf_buffer_free(f->run, 0, f->a.address);
    rf_buffer_free(f->run, 0, f->a.address);
}

static void an_application_that_strays_from_its_buffers_is_a_finding(void **state)
{
    (void)state;
    expect_finding(fixture_open(NULL), "application-access-outside-buffers", read_past_the_region);
    expect_finding(fixture_open(NULL), "application-frees-unknown-buffer", free_the_region_twice);
}

static void ignore_cm_event(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    (void)id;
    (void)event;
}

static void a_trace_ends_with_the_cm_ids_at_a_finding(void **state)
{
    char *text;
    size_t length;
    FILE *trace = open_memstream(&text, &length);
    struct fixture *f = fixture_open(&(struct fixture_options){FIXTURE_BARE, .trace = trace});
    struct roce_cm_id *id;

    (void)state;
    rf_sim_set_owner(f->run, 1, 4242);
    assert_int_equal(
        roce_cm_create_id(rf_engine(f->run, 1), ROCE_CM_PS_TCP, ignore_cm_event, NULL, &id), 0);
    assert_int_equal(roce_cm_bind(id, &(struct roce_cm_address){rf_host_gid(RF_HOST_B, true), 7}),
                     0);
    assert_int_equal(roce_cm_listen(id, 0), 0);
    rf_sim_trace_finding(f->run, "some-check");
    assert_non_null(strstr(text, "- finding some-check\n0.000000000 b cm_id #"));
    assert_non_null(strstr(text, " state=LISTEN "));
    assert_non_null(strstr(text, " ps=TCP src=[2001:db8::2]:7 "));
    assert_non_null(strstr(text, " pid=4242\n"));
    roce_cm_destroy_id(id);
    fixture_close(f);
    fclose(trace);
    free(text);
}

static void every_node_of_a_larger_run_reaches_every_other(void **state)
{
    struct rf_run *run = rf_sim_create(&(struct rf_sim_options){.node_count = RF_MAX_NODES});

    (void)state;
    assert_int_equal(rf_node_count(run), RF_MAX_NODES);
    for (unsigned from = 0; from < RF_MAX_NODES; from++) {
        for (unsigned to = 0; to < RF_MAX_NODES; to++) {
            struct roce_cm_address address = {rf_host_gid(rf_host_of_node(to), false), 7};
            struct roce_cm_info info;
            struct roce_cm_id *id;

            assert_int_equal(
                roce_cm_create_id(rf_engine(run, from), ROCE_CM_PS_TCP, ignore_cm_event, NULL, &id),
                0);
            assert_int_equal(roce_cm_resolve_addr(id, NULL, &address, 1), 0);
            rf_sim_run(run, RF_ALL_WORK);
            roce_cm_query(id, &info);
            assert_ptr_equal(info.device, rf_device(run, from));
            assert_int_equal(info.state, ROCE_CM_ID_ADDR_RESOLVED);
            roce_cm_destroy_id(id);
        }
    }
    rf_sim_finish(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_at_their_latest_deadline),
        cmocka_unit_test(a_stall_lets_a_timer_overtake_an_answer),
        cmocka_unit_test(a_request_can_complete_inside_its_posting_call),
        cmocka_unit_test(handlers_interrupt_the_application_only_where_it_allows),
        cmocka_unit_test(a_choice_decides_which_node_goes_first),
        cmocka_unit_test(every_node_of_a_larger_run_reaches_every_other),
        cmocka_unit_test(a_failure_waits_for_its_call),
        cmocka_unit_test(buffers_have_fixed_addresses_and_gaps_between_them),
        cmocka_unit_test(each_limit_cuts_the_run_short_and_teardown_still_works),
        cmocka_unit_test(an_object_that_outlives_teardown_is_a_finding),
        cmocka_unit_test(a_packet_that_outlives_teardown_is_a_finding),
        cmocka_unit_test(an_application_that_strays_from_its_buffers_is_a_finding),
        cmocka_unit_test(a_trace_ends_with_the_cm_ids_at_a_finding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
