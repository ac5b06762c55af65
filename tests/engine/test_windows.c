/* Memory windows of type 1 and 2B, on side b. */
#include "engine/scenario.h"

enum {
    START = 1000,
    LENGTH = 100,
    TAG = 0x5a
};

#define DENIED ROCE_WC_REM_ACCESS_ERR

static struct roce_bind_wr new_window(struct fixture *f, enum roce_mw_type type)
{
    struct roce_bind_wr bind = {
        {.opcode = ROCE_WR_BIND_MW}, NULL, f->b.mr, f->b.address + START, LENGTH,
        ROCE_ACCESS_REMOTE_WRITE,    TAG};

    assert_int_equal(roce_mw_alloc(f->b.pd, type, &bind.mw), 0);
    return bind;
}

static void expect_bind(struct fixture *f, struct roce_bind_wr bind, enum roce_wc_status status)
{
    assert_int_equal(expect_outcome(&f->b, post_own(&f->b, &bind.wr), status).opcode,
                     ROCE_WC_BIND_MW);
    if (status != ROCE_WC_SUCCESS)
        reconnect(f);
}

static void expect_invalidate(struct fixture *f, const struct roce_mw *mw,
                              enum roce_wc_status status)
{
    expect_outcome(&f->b, POST(&f->b, ROCE_WR_LOCAL_INV, .immediate = roce_mw_key(mw)), status);
    reconnect(f);
}

TEST(a_window_grants_its_own_range_and_rights_and_pins_its_region)
{
    for (enum roce_mw_type type = ROCE_MW_TYPE_1; type <= ROCE_MW_TYPE_2; type++) {
        struct fixture *f = OPEN(.access = ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_MW_BIND);
        struct roce_bind_wr bind = new_window(f, type);

        assert_int_equal(write_through(f, roce_mw_key(bind.mw), bind.addr), DENIED);
        expect_bind(f, bind, ROCE_WC_SUCCESS);

        uint32_t key = roce_mw_key(bind.mw);

        assert_int_equal(key & 0xff, TAG);
        assert_int_equal(write_through(f, key, bind.addr + LENGTH - 7), DENIED);
        assert_int_equal(write_through(f, key, bind.addr + LENGTH - 8), ROCE_WC_SUCCESS);
        expect_same_bytes(&f->a, 0, &f->b, START + LENGTH - 8, 8);
        expect_outcome(&f->a, POST(&f->a, ROCE_WR_RDMA_READ, 0, 8, START, .rkey = key), DENIED);
        assert_int_equal(roce_mr_deregister(f->b.mr), -EBUSY);
        roce_mw_dealloc(bind.mw);
        fixture_close(f);
    }
}

TEST(a_type_1_window_is_rebound_and_unbound_by_binding)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_bind_wr bind = new_window(f, ROCE_MW_TYPE_1);

    expect_bind(f, bind, ROCE_WC_SUCCESS);
    expect_invalidate(f, bind.mw, ROCE_WC_MW_BIND_ERR);
    bind.addr += LENGTH;
    expect_bind(f, bind, ROCE_WC_SUCCESS);
    assert_int_equal(write_through(f, roce_mw_key(bind.mw), bind.addr), ROCE_WC_SUCCESS);
    bind.length = 0;
    bind.mr = NULL;
    expect_bind(f, bind, ROCE_WC_SUCCESS);
    assert_int_equal(write_through(f, roce_mw_key(bind.mw), bind.addr), DENIED);
    roce_mw_dealloc(bind.mw);
    fixture_close(f);
}

TEST(a_type_2_window_must_be_invalidated_first_and_may_be_zero_based)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_bind_wr bind = new_window(f, ROCE_MW_TYPE_2);

    expect_bind(f, bind, ROCE_WC_SUCCESS);
    bind.access |= ROCE_ACCESS_ZERO_BASED;
    expect_bind(f, bind, ROCE_WC_MW_BIND_ERR);
    expect_invalidate(f, bind.mw, ROCE_WC_SUCCESS);
    assert_int_equal(write_through(f, roce_mw_key(bind.mw), bind.addr), DENIED);
    expect_bind(f, bind, ROCE_WC_SUCCESS);
    assert_int_equal(write_through(f, roce_mw_key(bind.mw), 4), ROCE_WC_SUCCESS);
    expect_same_bytes(&f->a, 0, &f->b, START + 4, 8);
    roce_mw_dealloc(bind.mw);
    fixture_close(f);
}

TEST(only_a_type_1_window_works_through_another_qp_of_its_pd)
{
    for (enum roce_mw_type type = ROCE_MW_TYPE_1; type <= ROCE_MW_TYPE_2; type++) {
        struct fixture *f = fixture_open(NULL);
        struct roce_bind_wr bind = new_window(f, type);
        struct roce_qp_init_attr init;

        expect_bind(f, bind, ROCE_WC_SUCCESS);
        roce_qp_query(f->b.qp, NULL, &init);
        assert_int_equal(roce_qp_destroy(f->b.qp), 0);
        assert_int_equal(roce_qp_create(f->b.pd, &init, &f->b.qp), 0);
        f->a.attr.dest_qp_num = roce_qp_num(f->b.qp);
        reconnect(f);
        assert_int_equal(write_through(f, roce_mw_key(bind.mw), bind.addr),
                         type == ROCE_MW_TYPE_1 ? ROCE_WC_SUCCESS : DENIED);
        roce_mw_dealloc(bind.mw);
        fixture_close(f);
    }
}

TEST(a_bind_needs_a_region_that_allows_it)
{
    static const struct {
        uint32_t region_access;
        uint64_t length;
    } cases[] = {
        {ROCE_ACCESS_LOCAL_WRITE, LENGTH},
        {ROCE_ACCESS_MW_BIND, LENGTH},
        {FIXTURE_MR_ACCESS, REGION - START + 1},
        {FIXTURE_MR_ACCESS, 0},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture *f = OPEN(.access = cases[i].region_access);
        struct roce_bind_wr bind = new_window(f, ROCE_MW_TYPE_2);

        bind.length = cases[i].length;
        expect_bind(f, bind, ROCE_WC_MW_BIND_ERR);
        roce_mw_dealloc(bind.mw);
        fixture_close(f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_grants_its_own_range_and_rights_and_pins_its_region),
        cmocka_unit_test(a_type_1_window_is_rebound_and_unbound_by_binding),
        cmocka_unit_test(a_type_2_window_must_be_invalidated_first_and_may_be_zero_based),
        cmocka_unit_test(only_a_type_1_window_works_through_another_qp_of_its_pd),
        cmocka_unit_test(a_bind_needs_a_region_that_allows_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
