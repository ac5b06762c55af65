/* Every cell of the QP state table, for every type, against the rules of ibv_modify_qp(3) and the
 * specification, which are written out again here. */
#include "engine/scenario.h"

struct rule {
    bool exists;
    unsigned required;
    unsigned optional;
};

static struct rule rule_for(enum roce_qp_type type, enum roce_qp_state from, enum roce_qp_state to)
{
    unsigned rc = type == ROCE_QPT_RC ? ~0U : 0;
    unsigned connected = type == ROCE_QPT_UD ? 0 : ~0U;
    unsigned key = type == ROCE_QPT_UD ? ROCE_QP_QKEY : ROCE_QP_ACCESS_FLAGS;
    unsigned init = ROCE_QP_PKEY_INDEX | ROCE_QP_PORT | key;
    unsigned path = ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN | ROCE_QP_RQ_PSN;
    unsigned incoming = rc & (ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER);
    unsigned outgoing =
        rc & (ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT | ROCE_QP_RNR_RETRY | ROCE_QP_MAX_QP_RD_ATOMIC);
    unsigned for_rts = ROCE_QP_CUR_STATE | key | (rc & ROCE_QP_MIN_RNR_TIMER);

    if (to == ROCE_QPS_RESET || to == ROCE_QPS_ERR)
        return (struct rule){.exists = to == ROCE_QPS_RESET || from != ROCE_QPS_RESET};
    if (to == ROCE_QPS_INIT)
        return (struct rule){from <= ROCE_QPS_INIT, from == ROCE_QPS_RESET ? init : 0, init};
    if (to == ROCE_QPS_RTR)
        return (struct rule){from == ROCE_QPS_INIT, (connected & path) | incoming,
                             ROCE_QP_PKEY_INDEX | key};
    if (to == ROCE_QPS_RTS && from == ROCE_QPS_RTR)
        return (struct rule){true, ROCE_QP_SQ_PSN | outgoing, for_rts};
    if (to == ROCE_QPS_RTS)
        return (struct rule){from >= ROCE_QPS_RTS && from <= ROCE_QPS_SQE, 0, for_rts};
    if (to == ROCE_QPS_SQD && from == ROCE_QPS_RTS)
        return (struct rule){true, 0, ROCE_QP_EN_SQD_ASYNC_NOTIFY};
    return (struct rule){to == ROCE_QPS_SQD && from == ROCE_QPS_SQD, 0,
                         ROCE_QP_PKEY_INDEX | key | (connected & ROCE_QP_AV) | (rc & ROCE_QP_PORT) |
                             incoming | outgoing};
}

static void bring_to(struct side *side, enum roce_qp_state state)
{
    side_move(side, ROCE_QPS_RESET);
    for (enum roce_qp_state next = ROCE_QPS_INIT; next <= state && next <= ROCE_QPS_RTS; next++)
        side_move(side, next);
    if (state == ROCE_QPS_SQE)
        expect_outcome(side, POST(side, ROCE_WR_SEND, .length = 1, .lkey = BAD_KEY),
                       ROCE_WC_LOC_PROT_ERR);
    else if (state > ROCE_QPS_RTS)
        side_move(side, state);
    assert_int_equal(side_state(side), state);
}

static void expect_modify(struct side *side, struct roce_qp_attr attr, unsigned mask, bool allowed)
{
    struct roce_qp_attr before = {0};
    struct roce_qp_attr after = {0};

    roce_qp_query(side->qp, &before, NULL);

    int error = roce_qp_modify(side->qp, &attr, mask | ROCE_QP_STATE);

    roce_qp_query(side->qp, &after, NULL);
    if (error != (allowed ? 0 : -EINVAL))
        fail_msg("%s to %s with mask %#x gave %d", roce_qp_state_name(before.qp_state),
                 roce_qp_state_name(attr.qp_state), mask, error);
    if (allowed)
        assert_int_equal(after.qp_state, attr.qp_state);
    else
        assert_memory_equal(&before, &after, sizeof(before));
}

/* The least mask works, and then each bit in turn is taken out of it or added to it. */
static void check_cell(struct side *side, enum roce_qp_state from, enum roce_qp_state to)
{
    struct rule rule = rule_for(side->fixture->options.type, from, to);
    struct roce_qp_attr attr = side->attr;

    attr.qp_state = to;
    attr.cur_qp_state = from;
    bring_to(side, from);
    expect_modify(side, attr, rule.required, rule.exists);
    for (unsigned bit = ROCE_QP_CUR_STATE; bit <= ROCE_QP_DEST_QPN << 1; bit <<= 1) {
        bring_to(side, from);
        expect_modify(side, attr, rule.required ^ bit,
                      rule.exists && (bit & rule.optional & ~rule.required));
    }
}

TEST(each_transition_exists_or_not_and_takes_exactly_its_attributes)
{
    for (enum roce_qp_type type = ROCE_QPT_RC; type <= ROCE_QPT_UD; type++) {
        struct fixture *f = OPEN(.type = type, .unconnected = true);

        for (enum roce_qp_state from = ROCE_QPS_RESET; from <= ROCE_QPS_ERR; from++) {
            if (from == ROCE_QPS_SQE && type == ROCE_QPT_RC)
                continue; /* an RC QP never gets there */
            for (enum roce_qp_state to = ROCE_QPS_RESET; to <= ROCE_QPS_ERR + 1; to++)
                check_cell(&f->a, from, to);
        }
        fixture_close(f);
    }
}

#define EXPECT_REFUSED(from, to, field, value)                                                     \
    do {                                                                                           \
        struct roce_qp_attr attr = f->a.attr;                                                      \
        attr.qp_state = ROCE_QPS_##to;                                                             \
        attr.field = value;                                                                        \
        bring_to(&f->a, ROCE_QPS_##from);                                                          \
        expect_modify(&f->a, attr, rule_for(ROCE_QPT_RC, ROCE_QPS_##from, attr.qp_state).required, \
                      false);                                                                      \
    } while (0)

TEST(a_value_out_of_range_is_refused_and_changes_nothing)
{
    struct fixture *f = OPEN(.unconnected = true);

    EXPECT_REFUSED(RESET, INIT, port_num, 2);
    EXPECT_REFUSED(RESET, INIT, pkey_index, 3);
    EXPECT_REFUSED(RESET, INIT, qp_access_flags, 1 << 20);
    EXPECT_REFUSED(INIT, RTR, path_mtu, 0);
    EXPECT_REFUSED(INIT, RTR, path_mtu, ROCE_MTU_4096 + 1);
    EXPECT_REFUSED(INIT, RTR, dest_qp_num, 1 << 24);
    EXPECT_REFUSED(INIT, RTR, ah_attr.sgid_index, RF_GID_IPV6);
    EXPECT_REFUSED(INIT, RTR, ah_attr.dgid, rf_host_gid(RF_HOST_GROUP_1, false));
    EXPECT_REFUSED(INIT, RTR, max_dest_rd_atomic, ROCE_MAX_RD_ATOMIC + 1);
    EXPECT_REFUSED(INIT, RTR, min_rnr_timer, 32);
    EXPECT_REFUSED(RTR, RTS, timeout, 32);
    EXPECT_REFUSED(RTR, RTS, retry_cnt, 8);
    EXPECT_REFUSED(RTR, RTS, rnr_retry, 8);
    EXPECT_REFUSED(RTR, RTS, max_rd_atomic, ROCE_MAX_RD_ATOMIC + 1);
    fixture_close(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_transition_exists_or_not_and_takes_exactly_its_attributes),
        cmocka_unit_test(a_value_out_of_range_is_refused_and_changes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
