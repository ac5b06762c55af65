/* The simulator's checks on what an engine leaves behind. The tests reach inside to play a faulty
 * one. */
#include "engine/scenario.h"

#include "base/timer.h"

static struct roce_engine *engine_of(struct fixture *f)
{
    return rf_engine(f->run, 0);
}

TEST(a_device_reference_that_is_never_dropped_is_a_finding)
{
    struct fixture *f = fixture_open(NULL);

    roce_get((struct roce_object *)rf_device(f->run, 0));
    expect_finding(f, "device-referenced-after-teardown", fixture_close);
}

TEST(memory_that_stays_pinned_is_a_finding)
{
    struct fixture *f = fixture_open(NULL);
    const struct roce_engine *engine = engine_of(f);

    assert_int_equal(engine->host.pin(engine->context, f->a.address, 8, false), 0);
    expect_finding(f, "memory-pinned-after-teardown", fixture_close);
}

TEST(memory_that_is_unpinned_twice_is_a_finding)
{
    struct fixture *f = fixture_open(NULL);
    const struct roce_engine *engine = engine_of(f);

    engine->host.unpin(engine->context, f->a.address, REGION);
    expect_finding(f, "unpin-without-pin", fixture_close);
}

TEST(a_number_that_stays_claimed_is_a_finding)
{
    struct fixture *f = fixture_open(NULL);
    const struct roce_engine *engine = engine_of(f);

    assert_int_equal(engine->host.claim_number(engine->context, ROCE_NUMBER_QP, &(uint32_t){0}), 0);
    expect_finding(f, "number-claimed-after-teardown", fixture_close);
}

TEST(a_number_that_is_released_twice_is_a_finding)
{
    struct fixture *f = fixture_open(NULL);

    roce_number_release(engine_of(f), ROCE_NUMBER_QP, f->a.qp_num);
    expect_finding(f, "number-released-but-not-claimed", fixture_close);
}

TEST(an_allocation_that_is_never_freed_is_a_finding)
{
    struct fixture *f = fixture_open(NULL);

    assert_non_null(roce_alloc(engine_of(f), 1));
    expect_finding(f, "allocation-left-after-teardown", fixture_close);
}

struct ticker {
    struct roce_object object;
    struct roce_timer timer;
};

static void tick(struct roce_object *owner)
{
    roce_timer_start(&((struct ticker *)owner)->timer, RF_MICROSECOND);
}

TEST(a_timer_that_never_stops_is_a_finding)
{
    struct fixture *f = fixture_open(NULL);
    struct ticker ticker = {.object = {.engine = engine_of(f), .references = 1}};

    roce_timer_init(&ticker.timer, &ticker.object, ROCE_TIMER_STALL, tick);
    tick(&ticker.object);
    expect_finding(f, "work-never-ends-after-teardown", fixture_close);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_reference_that_is_never_dropped_is_a_finding),
        cmocka_unit_test(memory_that_stays_pinned_is_a_finding),
        cmocka_unit_test(memory_that_is_unpinned_twice_is_a_finding),
        cmocka_unit_test(a_number_that_stays_claimed_is_a_finding),
        cmocka_unit_test(a_number_that_is_released_twice_is_a_finding),
        cmocka_unit_test(an_allocation_that_is_never_freed_is_a_finding),
        cmocka_unit_test(a_timer_that_never_stops_is_a_finding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
