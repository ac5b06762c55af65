/* Registration, re-registration, fast registration and invalidation. */
#include "engine/scenario.h"

enum {
    WRITABLE = ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_REMOTE_WRITE,
    PAGE = RF_PAGE_SIZE,
    IOVA = 0x70000100
};

#define DENIED ROCE_WC_REM_ACCESS_ERR

TEST(registration_refuses_what_the_man_page_forbids)
{
    struct fixture *f = fixture_open(NULL);
    uint64_t start = f->a.address;
    const struct roce_mr_attr bad[] = {
        {start, 8, start, ROCE_ACCESS_REMOTE_WRITE},
        {start, 8, start, ROCE_ACCESS_REMOTE_ATOMIC},
        {start, 8, start, 1 << 20},
        {start, 8, UINT64_MAX - 6, 0},
        {start, UINT64_MAX, 0, 0},
    };
    struct roce_mr *mr;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(roce_mr_register(f->a.pd, &bad[i], &mr), -EINVAL);
    assert_int_equal(roce_pd_dealloc(f->a.pd), -EBUSY);
    fixture_close(f);
}

TEST(a_region_is_reached_by_its_iova_or_from_zero_and_up_to_its_last_byte)
{
    for (uint64_t first = 0; first <= IOVA; first += IOVA) {
        struct fixture *f = fixture_open(NULL);
        struct roce_mr_attr attr = {f->b.address + 50, 100, IOVA,
                                    WRITABLE | (first ? 0 : ROCE_ACCESS_ZERO_BASED)};
        struct roce_mr *mr;

        assert_int_equal(roce_mr_register(f->b.pd, &attr, &mr), 0);
        assert_int_equal(write_through(f, roce_mr_key(mr), first + 93), DENIED);
        assert_int_equal(write_through(f, roce_mr_key(mr), first - 1), DENIED);
        assert_int_equal(write_through(f, roce_mr_key(mr), first + 92), ROCE_WC_SUCCESS);
        expect_same_bytes(&f->a, 0, &f->b, 142, 8);
        assert_int_equal(roce_mr_deregister(mr), 0);
        fixture_close(f);
    }
}

TEST(a_dma_region_reaches_any_memory_until_it_is_deregistered)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_mr *mr;

    assert_int_equal(roce_mr_register_dma(f->b.pd, ROCE_ACCESS_MW_BIND, &mr), -EINVAL);
    assert_int_equal(roce_mr_register_dma(f->b.pd, WRITABLE, &mr), 0);

    uint32_t key = roce_mr_key(mr);

    assert_int_equal(write_through(f, key, f->b.address + 9), ROCE_WC_SUCCESS);
    expect_same_bytes(&f->a, 0, &f->b, 9, 8);
    assert_int_equal(roce_mr_deregister(mr), 0);
    assert_int_equal(write_through(f, key, f->b.address), DENIED);
    fixture_close(f);
}

TEST(reregistration_changes_rights_range_and_pd)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_mr_attr moved = {f->b.address + 500, 8, IOVA, ROCE_ACCESS_REMOTE_WRITE};
    struct roce_pd *other;

    assert_int_equal(
        roce_mr_reregister(f->b.mr, ROCE_REREG_TRANSLATION | ROCE_REREG_ACCESS, NULL, &moved),
        -EINVAL);
    assert_int_equal(write_through(f, f->b.key, f->b.address), ROCE_WC_SUCCESS);

    assert_int_equal(roce_mr_reregister(f->b.mr, ROCE_REREG_TRANSLATION, NULL, &moved), 0);
    assert_int_equal(write_through(f, f->b.key, f->b.address), DENIED);
    assert_int_equal(write_through(f, f->b.key, IOVA), ROCE_WC_SUCCESS);
    expect_same_bytes(&f->a, 0, &f->b, 500, 8);

    assert_int_equal(roce_pd_alloc(rf_device(f->run, 1), &other), 0);
    assert_int_equal(roce_mr_reregister(f->b.mr, ROCE_REREG_PD, other, NULL), 0);
    assert_int_equal(write_through(f, f->b.key, IOVA), DENIED);
    assert_int_equal(roce_mr_reregister(f->b.mr, ROCE_REREG_PD, f->b.pd, NULL), 0);
    assert_int_equal(roce_pd_dealloc(other), 0);

    assert_int_equal(
        roce_mr_reregister(f->b.mr, ROCE_REREG_ACCESS, NULL, &(struct roce_mr_attr){0}), 0);
    assert_int_equal(write_through(f, f->b.key, IOVA), DENIED);
    fixture_close(f);
}

/* Pages 3 and 1 of side b's memory, in that order, from 0x100 bytes into the first. */
static struct roce_mr *mapped_region(struct fixture *f)
{
    const uint64_t pages[] = {f->b.address + 3 * PAGE, f->b.address + PAGE};
    struct roce_page_list list = {pages, 2, PAGE, IOVA, 2 * PAGE - IOVA % PAGE + 1};
    struct roce_mr *mr;

    assert_int_equal(roce_mr_alloc(f->b.pd, 2, &mr), 0);
    assert_int_equal(roce_mr_map_pages(mr, &list), -EINVAL);
    list.length--;
    assert_int_equal(roce_mr_map_pages(mr, &list), 0);
    return mr;
}

static uint64_t post_registration(struct side *side, struct roce_mr *mr)
{
    return post_own(
        side,
        &(struct roce_reg_wr){{.opcode = ROCE_WR_REG_MR}, mr, roce_mr_advance_key(mr), WRITABLE}
             .wr);
}

TEST(a_fast_region_follows_its_pages_from_registration_to_invalidation)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_mr *mr = mapped_region(f);

    assert_int_equal(write_through(f, roce_mr_key(mr), IOVA), DENIED);
    assert_int_equal(expect_outcome(&f->b, post_registration(&f->b, mr), ROCE_WC_SUCCESS).opcode,
                     ROCE_WC_REG_MR);
    assert_int_equal(write_through(f, roce_mr_key(mr), IOVA - IOVA % PAGE + PAGE - 3),
                     ROCE_WC_SUCCESS);
    expect_same_bytes(&f->a, 0, &f->b, 4 * PAGE - 3, 3);
    expect_same_bytes(&f->a, 3, &f->b, PAGE, 5);
    expect_outcome(&f->b, POST(&f->b, ROCE_WR_LOCAL_INV, .immediate = roce_mr_key(mr)),
                   ROCE_WC_SUCCESS);
    assert_int_equal(write_through(f, roce_mr_key(mr), IOVA), DENIED);
    assert_int_equal(roce_mr_deregister(mr), 0);
    fixture_close(f);
}

TEST(the_callers_key_may_advance_while_the_old_one_waits_to_be_invalidated)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_mr *mr = mapped_region(f);

    expect_outcome(&f->b, post_registration(&f->b, mr), ROCE_WC_SUCCESS);

    uint32_t old = roce_mr_key(mr);
    uint64_t invalidate = POST(&f->b, ROCE_WR_LOCAL_INV, .immediate = old);
    uint64_t again = post_registration(&f->b, mr);

    expect_outcome(&f->b, invalidate, ROCE_WC_SUCCESS);
    expect_success(&f->b, again);
    assert_int_equal(write_through(f, roce_mr_key(mr), IOVA), ROCE_WC_SUCCESS);
    assert_int_equal(write_through(f, old, IOVA), DENIED);
    expect_outcome(&f->b, post_registration(&f->b, mr), ROCE_WC_MW_BIND_ERR);
    assert_int_equal(roce_mr_deregister(mr), 0);
    fixture_close(f);
}

TEST(a_region_that_is_destroyed_before_its_registration_runs_fails_it)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_mr *mr = mapped_region(f);
    uint64_t id = post_registration(&f->b, mr);

    assert_int_equal(roce_mr_deregister(mr), 0);
    expect_outcome(&f->b, id, ROCE_WC_MW_BIND_ERR);
    fixture_close(f);
}

TEST(a_send_with_invalidate_frees_the_peers_region_and_says_so)
{
    struct fixture *f = fixture_open(NULL);
    struct roce_mr *mr = mapped_region(f);

    expect_outcome(&f->b, post_registration(&f->b, mr), ROCE_WC_SUCCESS);

    uint64_t receive = post_recv(&f->b, 0, 600);

    expect_outcome(&f->a,
                   POST(&f->a, ROCE_WR_SEND_WITH_INV, .length = 600, .immediate = roce_mr_key(mr)),
                   ROCE_WC_SUCCESS);

    struct roce_wc wc = expect_success(&f->b, receive);

    assert_int_equal(wc.wc_flags, ROCE_WC_WITH_INV);
    assert_int_equal(wc.invalidated_rkey, roce_mr_key(mr));
    assert_int_equal(write_through(f, roce_mr_key(mr), IOVA), DENIED);
    assert_int_equal(roce_mr_deregister(mr), 0);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registration_refuses_what_the_man_page_forbids),
        cmocka_unit_test(a_region_is_reached_by_its_iova_or_from_zero_and_up_to_its_last_byte),
        cmocka_unit_test(a_dma_region_reaches_any_memory_until_it_is_deregistered),
        cmocka_unit_test(reregistration_changes_rights_range_and_pd),
        cmocka_unit_test(a_fast_region_follows_its_pages_from_registration_to_invalidation),
        cmocka_unit_test(the_callers_key_may_advance_while_the_old_one_waits_to_be_invalidated),
        cmocka_unit_test(a_region_that_is_destroyed_before_its_registration_runs_fails_it),
        cmocka_unit_test(a_send_with_invalidate_frees_the_peers_region_and_says_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
