/* Each of the core's checks on its own state fires when that state is broken. No packet and no
 * argument can do that, so these tests reach into the private headers. */
#include "engine/scenario.h"

#include "cm/id.h"
#include "objects/access.h"
#include "objects/qp.h"

static struct roce_engine *engine_of(struct fixture *f)
{
    return rf_engine(f->run, A);
}

static void drop_last_reference(struct fixture *f, enum roce_object_kind kind)
{
    roce_put(&(struct roce_object){.engine = engine_of(f), .kind = kind, .references = 1});
}

static void drop_a_live_device(struct fixture *f)
{
    drop_last_reference(f, ROCE_OBJECT_DEVICE);
}

static void drop_a_live_pd(struct fixture *f)
{
    drop_last_reference(f, ROCE_OBJECT_PD);
}

static void drop_a_live_cq(struct fixture *f)
{
    roce_put((struct roce_object *)f->a.cq);
}

static void drop_a_live_qp(struct fixture *f)
{
    roce_put(&f->a.qp->object);
}

static void drop_a_live_mr(struct fixture *f)
{
    roce_put((struct roce_object *)f->a.mr);
}

static void revive_an_object(struct fixture *f)
{
    roce_get(&(struct roce_object){.engine = engine_of(f)});
}

static void saturate_an_object(struct fixture *f)
{
    roce_get(&(struct roce_object){.engine = engine_of(f), .references = UINT32_MAX});
}

static void drop_a_reference_too_many(struct fixture *f)
{
    roce_put(&(struct roce_object){.engine = engine_of(f)});
}

static void keep_the_lock(struct fixture *f)
{
    roce_lock(engine_of(f));
    fixture_close(f);
}

static void unlock_twice(struct fixture *f)
{
    roce_lock(engine_of(f));
    roce_unlock(engine_of(f));
    roce_unlock(engine_of(f));
}

static void read_an_empty_send_queue(struct fixture *f)
{
    assert_null(roce_sq_at(&f->a.qp->sq, 0));
}

static void overfill_a_send_queue(struct fixture *f)
{
    for (uint32_t i = 0; i <= f->options.cap.max_send_wr; i++)
        assert_non_null(roce_ring_push(&f->a.qp->sq.wqes));
}

static void remove_what_was_never_inserted(struct fixture *f)
{
    roce_table_remove(engine_of(f), &(struct roce_table){0}, &(struct roce_entry){0});
}

static void gather_beyond_a_list(struct fixture *f)
{
    uint8_t bytes[9];
    struct roce_sge sge = side_sge(&f->a, 0, sizeof(bytes) - 1);
    struct roce_sg_list list = {f->a.qp, f->a.pd, 0, &sge, 1};

    assert_false(roce_gather(&list, 0, bytes, sizeof(bytes)));
}

static void remove_a_device_whose_qp1_is_in_use(struct fixture *f)
{
    rf_device(f->run, A)->cm->qp->cm_users++;
    rf_sim_remove_device(f->run, A);
}

static void ignore_cm_event(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    (void)id;
    (void)event;
}

static void destroy_an_id_that_its_connection_has_lost(struct fixture *f)
{
    struct roce_cm_id *id;

    assert_int_equal(roce_cm_create_id(engine_of(f), ROCE_CM_PS_TCP, ignore_cm_event, NULL, &id),
                     0);
    assert_int_equal(roce_cm_connection_create(rf_device(f->run, A)->cm, id, &id->connection), 0);
    id->connection->id = NULL;
    roce_cm_destroy_id(id);
}

static const struct mistake {
    const char *check;
    void (*make)(struct fixture *f);
} mistakes[] = {
    {"refcount-zero-on-live-device", drop_a_live_device},
    {"refcount-zero-on-live-pd", drop_a_live_pd},
    {"refcount-zero-on-live-cq", drop_a_live_cq},
    {"refcount-zero-on-live-qp", drop_a_live_qp},
    {"refcount-zero-on-live-object", drop_a_live_mr},
    {"refcount-increment-on-zero", revive_an_object},
    {"refcount-saturated", saturate_an_object},
    {"refcount-underflow", drop_a_reference_too_many},
    {"unbalanced-unlock", unlock_twice},
    {"lock-held-at-destruction", keep_the_lock},
    {"ring-slot-not-in-use", read_an_empty_send_queue},
    {"ring-overflow", overfill_a_send_queue},
    {"table-entry-missing", remove_what_was_never_inserted},
    {"scatter-list-too-short", gather_beyond_a_list},
    {"cm-agent-queue-busy", remove_a_device_whose_qp1_is_in_use},
    {"cm-id-held-after-destruction", destroy_an_id_that_its_connection_has_lost},
};

static void a_mistake_fires_its_check(void **state)
{
    const struct mistake *mistake = *state;

    expect_finding(fixture_open(NULL), mistake->check, mistake->make);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(mistakes)];

    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        tests[i] = (struct CMUnitTest){.name = mistakes[i].check,
                                       .test_func = a_mistake_fires_its_check,
                                       .initial_state = (void *)&mistakes[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
