/* The timers, tables and rings, each against a plain model. */
#include "engine/scenario.h"

#include "base/ring.h"
#include "base/table.h"
#include "base/timer.h"

enum {
    ITEMS = 64,
    ROUNDS = 20000
};

static struct roce_engine *engine_of(struct fixture *f)
{
    return rf_engine(f->run, 0);
}

static void ignore(struct roce_object *owner)
{
    (void)owner;
}

TEST(the_next_deadline_is_always_the_earliest_running_timer)
{
    struct fixture *f = OPEN(.partner = FIXTURE_BARE);
    struct roce_object owner = {.engine = engine_of(f), .references = 1};
    struct roce_timer timers[ITEMS];
    uint64_t seed = 1;

    for (size_t i = 0; i < ITEMS; i++)
        roce_timer_init(&timers[i], &owner, ROCE_TIMER_ACK, ignore);
    for (int round = 0; round < ROUNDS; round++) {
        struct roce_timer *timer = &timers[next_random(&seed) % ITEMS];
        uint64_t earliest = ROCE_NEVER;

        if (next_random(&seed) % 3)
            roce_timer_start(timer, 1 + next_random(&seed) % 1000);
        else if (next_random(&seed) % 2 || !owner.engine->timers)
            roce_timer_stop(timer);
        else
            roce_timer_fire_earliest(owner.engine);
        for (size_t i = 0; i < ITEMS; i++)
            if (roce_timer_running(&timers[i]) && timers[i].deadline < earliest)
                earliest = timers[i].deadline;
        assert_int_equal(roce_engine_next_deadline(owner.engine), earliest);
    }
    for (size_t i = 0; i < ITEMS; i++)
        roce_timer_stop(&timers[i]);
    assert_int_equal(roce_engine_next_deadline(owner.engine), ROCE_NEVER);
    fixture_close(f);
}

TEST(a_table_finds_exactly_what_is_in_it_even_without_memory_to_grow)
{
    struct fixture *f = OPEN(.partner = FIXTURE_BARE);
    struct roce_table table = {0};
    struct roce_entry entries[ITEMS];
    bool present[ITEMS] = {0};
    uint64_t seed = 2;

    rf_sim_fail(f->run, RF_FAULT_ALLOCATION, 0, 5);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t i = next_random(&seed) % ITEMS;

        assert_ptr_equal(roce_table_find(&table, i << 20), present[i] ? &entries[i] : NULL);
        if (present[i])
            roce_table_remove(engine_of(f), &table, &entries[i]);
        else
            roce_table_insert(engine_of(f), &table, &entries[i], i << 20);
        present[i] = !present[i];
    }
    for (size_t i = 0; i < ITEMS; i++)
        if (present[i])
            roce_table_remove(engine_of(f), &table, &entries[i]);
    fixture_close(f);
}

TEST(a_ring_keeps_its_order_across_wraps_and_resizes)
{
    struct fixture *f = OPEN(.partner = FIXTURE_BARE);
    struct roce_ring ring;
    uint32_t pushed = 0;
    uint32_t popped = 0;
    uint64_t seed = 3;

    assert_int_equal(roce_ring_init(&ring, engine_of(f), 1, sizeof(uint32_t)), 0);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t choice = next_random(&seed) % 16;

        if (choice == 0) {
            uint32_t capacity = next_random(&seed) % 9;

            assert_int_equal(roce_ring_resize(&ring, capacity),
                             capacity < pushed - popped ? -EINVAL : 0);
        } else if (choice % 2 && !roce_ring_full(&ring)) {
            *(uint32_t *)roce_ring_push(&ring) = pushed++;
        } else if (ring.count) {
            assert_int_equal(*(uint32_t *)roce_ring_at(&ring, 0), popped++);
            roce_ring_pop(&ring);
        }
    }
    roce_ring_free(&ring);
    fixture_close(f);
}

TEST(an_engine_refuses_a_bad_host_and_its_own_destruction_while_objects_live)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_host host = engine_of(f)->host;
    struct roce_engine *engine;

    assert_int_equal(roce_engine_live_objects(engine_of(f), ROCE_OBJECT_MR), 1);
    assert_int_equal(roce_engine_destroy(engine_of(f)), -EBUSY);
    host.version++;
    assert_int_equal(roce_engine_create(&host, NULL, &engine), -EINVAL);
    assert_int_equal(roce_engine_create(&(struct roce_host){.version = 1}, NULL, &engine), -EINVAL);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_deadline_is_always_the_earliest_running_timer),
        cmocka_unit_test(a_table_finds_exactly_what_is_in_it_even_without_memory_to_grow),
        cmocka_unit_test(a_ring_keeps_its_order_across_wraps_and_resizes),
        cmocka_unit_test(an_engine_refuses_a_bad_host_and_its_own_destruction_while_objects_live),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
