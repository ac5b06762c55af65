/* Sets up and tears down the pair. */
#include "support/fixture.h"

#include <stdlib.h>

#define OR_DEFAULT(field, value) ((field) = (field) ? (field) : (value))

static void fill_in_defaults(struct fixture_options *options)
{
    OR_DEFAULT(options->type, ROCE_QPT_RC);
    OR_DEFAULT(options->mtu, ROCE_MTU_256);
    OR_DEFAULT(options->cap.max_send_wr, 16);
    OR_DEFAULT(options->cap.max_recv_wr, 16);
    OR_DEFAULT(options->cap.max_send_sge, 4);
    OR_DEFAULT(options->cap.max_recv_sge, 4);
    OR_DEFAULT(options->cap.max_inline_data, 64);
    OR_DEFAULT(options->cq_size, 64);
    OR_DEFAULT(options->region_length, 32 * 1024);
    OR_DEFAULT(options->access, FIXTURE_MR_ACCESS);
    OR_DEFAULT(options->trace, getenv("TEST_TRACE") ? stdout : NULL);
}

static void count_notification(struct roce_cq *cq, void *context)
{
    (void)cq;
    ((struct side *)context)->notifications++;
}

static void count_async_event(void *context, enum roce_async_type type)
{
    ((struct side *)context)->async_events[type]++;
}

static void make_region(struct side *side)
{
    const struct fixture_options *options = &side->fixture->options;
    struct roce_mr_attr attr = {.length = options->region_length, .access = options->access};

    assert_int_equal(rf_buffer_create(side->fixture->run, side->node, attr.length, &attr.addr), 0);
    side->address = attr.iova = attr.addr;
    assert_int_equal(roce_mr_register(side->pd, &attr, &side->mr), 0);
    side->key = roce_mr_key(side->mr);
}

static void make_objects(struct side *side)
{
    const struct fixture_options *options = &side->fixture->options;
    struct roce_device *device = rf_device(side->fixture->run, side->node);
    struct roce_cq_attr cq = {options->cq_size, side, count_notification, count_async_event};
    struct roce_srq_attr srq = {options->cap.max_recv_wr, options->cap.max_recv_sge, 0, side,
                                count_async_event};

    assert_int_equal(roce_pd_alloc(device, &side->pd), 0);
    assert_int_equal(roce_cq_create(device, &cq, &side->cq), 0);
    if (options->srq)
        assert_int_equal(roce_srq_create(side->pd, &srq, &side->srq), 0);
    make_region(side);

    struct roce_qp_init_attr qp = {options->type, side->cq,         side->cq,
                                   side->srq,     options->cap,     options->signal_all,
                                   side,          count_async_event};

    assert_int_equal(roce_qp_create(side->pd, &qp, &side->qp), 0);
    side->qp_num = roce_qp_num(side->qp);
}

static void open_side(struct fixture *fixture, struct side *side, unsigned node)
{
    side->fixture = fixture;
    side->node = node;
    side->gid = rf_host_gid(node == RF_PEER ? RF_HOST_PEER : node, fixture->options.ipv6);
    side->qp_num = FIXTURE_PEER_QPN;
    if (node != RF_PEER && fixture->options.partner != FIXTURE_BARE)
        make_objects(side);
}

struct side *side_other(const struct side *side)
{
    return side == &side->fixture->a ? &side->fixture->b : &side->fixture->a;
}

static void choose_attributes(struct side *side, uint32_t psn)
{
    const struct fixture_options *options = &side->fixture->options;

    side->attr = (struct roce_qp_attr){
        .path_mtu = options->mtu,
        .qkey = FIXTURE_QKEY,
        .sq_psn = psn,
        .dest_qp_num = side_other(side)->qp_num,
        .qp_access_flags = FIXTURE_QP_ACCESS,
        .ah_attr = {.dgid = side_other(side)->gid, .sgid_index = options->ipv6},
        .port_num = 1,
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 12,
        .timeout = 8,
        .retry_cnt = 3,
        .rnr_retry = 3,
    };
}

void side_move(struct side *side, enum roce_qp_state state)
{
    struct roce_qp_attr attr = side->attr;
    unsigned mask = rf_required_attributes(side->fixture->options.type, side_state(side), state);

    attr.qp_state = state;
    assert_int_equal(roce_qp_modify(side->qp, &attr, mask), 0);
}

void side_connect(struct side *side)
{
    side_move(side, ROCE_QPS_INIT);
    side_move(side, ROCE_QPS_RTR);
    side_move(side, ROCE_QPS_RTS);
}

enum roce_qp_state side_state(const struct side *side)
{
    struct roce_qp_attr attr;

    roce_qp_query(side->qp, &attr, NULL);
    return attr.qp_state;
}

uint64_t side_counter(const struct side *side, enum roce_counter counter)
{
    return roce_device_counter(rf_device(side->fixture->run, side->node), counter);
}

static void finish_side(struct side *side)
{
    const struct fixture_options *options = &side->fixture->options;

    side->attr.rq_psn = side_other(side)->attr.sq_psn;
    if (side->qp && options->type == ROCE_QPT_UD)
        assert_int_equal(roce_ah_create(side->pd, &side->attr.ah_attr, &side->ah), 0);
    if (side->qp && !options->unconnected)
        side_connect(side);
}

static struct rf_run *create_run(struct fixture *fixture)
{
    const struct fixture_options *options = &fixture->options;
    size_t count = 0;

    assert_in_range(options->plugin_count, 0, FIXTURE_MAX_PLUGINS);
    for (; count < options->plugin_count; count++)
        fixture->plugins[count] = options->plugins[count];
    if (!options->unrecorded)
        fixture->plugins[count++] = &fixture_recorder;
    return rf_sim_create(&(struct rf_sim_options){fixture->plugins, count, options->trace,
                                                  options->pcap, options->limits, true, 0, false});
}

struct fixture *fixture_open(const struct fixture_options *options)
{
    static const unsigned b_nodes[] = {
        [FIXTURE_NODE_B] = 1, [FIXTURE_LOOPBACK] = 0, [FIXTURE_PEER] = RF_PEER, [FIXTURE_BARE] = 1};
    struct fixture *fixture = calloc(1, sizeof(*fixture));

    if (!fixture)
        rf_fatal("out of memory");
    if (options)
        fixture->options = *options;
    fill_in_defaults(&fixture->options);
    fixture->run = create_run(fixture);
    open_side(fixture, &fixture->a, 0);
    open_side(fixture, &fixture->b, b_nodes[fixture->options.partner]);
    choose_attributes(&fixture->a, 0x100);
    choose_attributes(&fixture->b, 0x200);
    if (fixture->options.adjust)
        fixture->options.adjust(fixture);
    finish_side(&fixture->a);
    finish_side(&fixture->b);
    rf_sim_start(fixture->run);
    fixture_run(fixture);
    return fixture;
}

static void close_side(struct side *side)
{
    if (side->qp)
        assert_int_equal(roce_qp_destroy(side->qp), 0);
    if (side->ah)
        roce_ah_destroy(side->ah);
    if (side->srq)
        assert_int_equal(roce_srq_destroy(side->srq), 0);
    if (side->mr)
        assert_int_equal(roce_mr_deregister(side->mr), 0);
    if (side->cq)
        assert_int_equal(roce_cq_destroy(side->cq), 0);
    if (side->pd)
        assert_int_equal(roce_pd_dealloc(side->pd), 0);
}

void fixture_close(struct fixture *fixture)
{
    rf_sim_settle(fixture->run);
    rf_sim_begin_teardown(fixture->run);
    close_side(&fixture->a);
    close_side(&fixture->b);
    rf_sim_finish(fixture->run);
    free(fixture);
}

static void expect_not_cut(const struct fixture *fixture)
{
    if (rf_sim_cut_reason(fixture->run))
        fail_msg("the run was cut short: %s", rf_sim_cut_reason(fixture->run));
}

void fixture_run(struct fixture *fixture)
{
    rf_sim_run(fixture->run, RF_ALL_WORK);
    expect_not_cut(fixture);
}

void fixture_advance(struct fixture *fixture, uint64_t ns)
{
    rf_sim_advance(fixture->run, ns);
    expect_not_cut(fixture);
}

struct attempt {
    struct fixture *fixture;
    void (*action)(struct fixture *fixture);
};

static void make_attempt(void *context)
{
    const struct attempt *attempt = context;

    attempt->action(attempt->fixture);
}

void expect_finding(struct fixture *fixture, const char *name, void (*action)(struct fixture *))
{
    const char *found = rf_sim_catch(make_attempt, &(struct attempt){fixture, action});

    if (!found) {
        fail_msg("expected the finding %s, but there was none", name);
        return;
    }
    rf_sim_abandon(fixture->run);
    free(fixture);
    assert_string_equal(found, name);
}
