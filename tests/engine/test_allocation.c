/* Each allocation, number and pin fails in turn. Closing the fixture proves that nothing is left.
 */
#include "engine/scenario.h"

enum {
    MORE_THAN_ANY_NEEDS = 24
};

/* Makes and destroys one object of each kind, and returns how many could not be made. */
static int make_one_of_each(struct side *side)
{
    struct roce_mr_attr region = {side->address, .length = 8};
    struct roce_qp_init_attr init;
    struct roce_pd *pd = NULL;
    struct roce_mr *mrs[3] = {NULL};
    struct roce_mw *mw = NULL;
    struct roce_ah *ah = NULL;
    struct roce_cq *cq = NULL;
    struct roce_srq *srq = NULL;
    struct roce_qp *qp = NULL;
    int failed = 0;

    roce_qp_query(side->qp, NULL, &init);
    failed += roce_pd_alloc(roce_pd_device(side->pd), &pd) || roce_pd_dealloc(pd);
    failed += roce_mr_register(side->pd, &region, &mrs[0]) || roce_mr_deregister(mrs[0]);
    failed += roce_mr_register_dma(side->pd, 0, &mrs[1]) || roce_mr_deregister(mrs[1]);
    failed += roce_mr_alloc(side->pd, 4, &mrs[2]) || roce_mr_deregister(mrs[2]);
    failed += roce_cq_create(roce_pd_device(side->pd), &(struct roce_cq_attr){.cqe = 4}, &cq) ||
              roce_cq_destroy(cq);
    failed += roce_srq_create(side->pd, &(struct roce_srq_attr){.max_wr = 4}, &srq) ||
              roce_srq_destroy(srq);
    failed += roce_qp_create(side->pd, &init, &qp) || roce_qp_destroy(qp);
    failed += roce_cq_resize(side->cq, 100) != 0;
    failed += roce_mw_alloc(side->pd, ROCE_MW_TYPE_2, &mw) != 0;
    failed += roce_ah_create(side->pd, &side->attr.ah_attr, &ah) != 0;
    if (mw)
        roce_mw_dealloc(mw);
    if (ah)
        roce_ah_destroy(ah);
    return failed;
}

TEST(a_failure_fails_one_call_and_leaks_nothing)
{
    for (enum rf_fault fault = RF_FAULT_ALLOCATION; fault <= RF_FAULT_PIN; fault++) {
        for (uint32_t skip = 0, failed = 1; failed; skip++) {
            struct fixture *f = fixture_open(NULL);

            rf_sim_fail(f->run, fault, skip, 1);
            failed = make_one_of_each(&f->a);
            assert_in_range(failed, skip == 0, skip < MORE_THAN_ANY_NEEDS);
            fixture_close(f);
        }
    }
}

TEST(traffic_gets_over_the_failure_of_any_packet_allocation)
{
    for (uint32_t skip = 0; skip < MORE_THAN_ANY_NEEDS; skip++) {
        struct fixture *f = fixture_open(NULL);
        uint64_t receive = post_recv(&f->b, 0, 600);
        uint64_t send = post_send(&f->a, 0, 600);
        uint64_t read = post_read(&f->a, 600, 600);
        uint64_t add = POST(&f->a, ROCE_WR_ATOMIC_FETCH_AND_ADD, 1200, 8, 1200, .compare_add = 1);

        rf_sim_fail(f->run, RF_FAULT_ALLOCATION, skip, 2);
        fixture_advance(f, 10 * ROCE_STALL_NS);
        expect_success(&f->b, receive);
        expect_success(&f->a, send);
        expect_success(&f->a, read);
        expect_success(&f->a, add);
        expect_same_bytes(&f->a, 0, &f->b, 0, 1200);
        assert_int_equal(word_at(&f->b, 1200), word_at(&f->a, 1200) + 1);
        fixture_close(f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_fails_one_call_and_leaks_nothing),
        cmocka_unit_test(traffic_gets_over_the_failure_of_any_packet_allocation),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
