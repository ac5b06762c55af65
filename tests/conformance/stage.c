#include "stage.h"

#include "sim/registry.h"

#include <stdlib.h>

enum {
    KEY_BITS = 8, /* below the number that the host chooses */
    CAPTURE_RNR_TIMER = 26,
    CAPTURE_RETRIES = 2,
    CAPTURE_TIMEOUT = 15,
    ENDLESS_RNR_RETRIES = 7,
    REGION_BYTES = 4 * MESSAGE_BYTES,
};

static void make_objects(struct stage *stage)
{
    struct side *side = stage->side;
    struct rf_run *run = stage->fixture->run;
    struct roce_device *device = rf_device(run, side->node);
    struct roce_mr_attr mr = {.length = REGION_BYTES, .access = FIXTURE_MR_ACCESS};

    assert_int_equal(roce_pd_alloc(device, &side->pd), 0);
    assert_int_equal(roce_cq_create(device, &(struct roce_cq_attr){.cqe = 16}, &side->cq), 0);
    assert_int_equal(rf_buffer_create(run, side->node, mr.length, &mr.addr), 0);
    side->address = mr.iova = mr.addr;
    assert_int_equal(roce_mr_register(side->pd, &mr, &side->mr), 0);
    side->key = roce_mr_key(side->mr);

    struct roce_qp_init_attr qp = {.qp_type = stage->fixture->options.type,
                                   .send_cq = side->cq,
                                   .recv_cq = side->cq,
                                   .cap = stage->fixture->options.cap};
    rf_sim_next_number(run, side->node, ROCE_NUMBER_QP, stage->capture.parties[stage->role].qp_num);
    assert_int_equal(roce_qp_create(side->pd, &qp, &side->qp), 0);
}

static void connect_qp(struct stage *stage)
{
    const struct rf_packet *first = &stage->capture.frames[0].packet;
    struct roce_qp_attr *attr = &stage->side->attr;

    attr->sq_psn = attr->rq_psn = first->psn;
    attr->dest_qp_num = stage->capture.parties[!stage->role].qp_num;
    attr->qkey = first->qkey;
    attr->ah_attr.traffic_class = first->traffic_class;
    attr->ah_attr.hop_limit = first->hop_limit;
    attr->min_rnr_timer = CAPTURE_RNR_TIMER;
    attr->timeout = CAPTURE_TIMEOUT;
    attr->retry_cnt = CAPTURE_RETRIES;
    attr->rnr_retry = ENDLESS_RNR_RETRIES;
    if (stage->script->denies_writes)
        attr->qp_access_flags &= ~ROCE_ACCESS_REMOTE_WRITE;
    side_connect(stage->side);
    if (first->service == RF_SERVICE_UD)
        assert_int_equal(roce_ah_create(stage->side->pd, &attr->ah_attr, &stage->side->ah), 0);
}

/* Only a fast registration lets its owner choose all of a key. */
static void open_region(struct stage *stage, const struct region *region, struct roce_mr **mr)
{
    struct side *side = stage->side;
    struct roce_page_list pages = {&side->address, 1, RF_PAGE_SIZE, region->address,
                                   RF_PAGE_SIZE - region->address % RF_PAGE_SIZE};

    rf_sim_next_number(stage->fixture->run, side->node, ROCE_NUMBER_KEY, region->key >> KEY_BITS);
    assert_int_equal(roce_mr_alloc(side->pd, 1, mr), 0);
    assert_int_equal(roce_mr_map_pages(*mr, &pages), 0);
    struct roce_reg_wr wr = {
        .wr = {.wr_id = SETUP_WR_ID, .opcode = ROCE_WR_REG_MR, .send_flags = ROCE_SEND_SIGNALED},
        .mr = *mr,
        .key = region->key,
        .access = FIXTURE_QP_ACCESS | ROCE_ACCESS_LOCAL_WRITE};
    assert_int_equal(roce_post_send(side->qp, &wr.wr, NULL), 0);
    fixture_run(stage->fixture);
    expect_completion(side, SETUP_WR_ID, ROCE_WC_SUCCESS);
}

void stage_bind_window(struct stage *stage, uint32_t key, uint64_t wr_id)
{
    struct side *side = stage->side;
    struct roce_mw **window = &stage->windows[stage->window_count++];

    rf_sim_next_number(stage->fixture->run, side->node, ROCE_NUMBER_KEY, key >> KEY_BITS);
    assert_int_equal(roce_mw_alloc(side->pd, ROCE_MW_TYPE_2, window), 0);
    struct roce_bind_wr wr = {
        .wr = {.wr_id = wr_id, .opcode = ROCE_WR_BIND_MW, .send_flags = ROCE_SEND_SIGNALED},
        .mw = *window,
        .mr = side->mr,
        .addr = side->address,
        .length = MESSAGE_BYTES,
        .access = ROCE_ACCESS_REMOTE_WRITE,
        .rkey = key};
    assert_int_equal(roce_post_send(side->qp, &wr.wr, NULL), 0);
    fixture_run(stage->fixture);
}

static enum roce_qp_type type_of(const struct rf_packet *packet)
{
    if (packet->service == RF_SERVICE_UD)
        return ROCE_QPT_UD;
    return packet->service == RF_SERVICE_UC ? ROCE_QPT_UC : ROCE_QPT_RC;
}

struct stage *stage_open(const struct script *script, enum role role)
{
    const struct rf_plugin *plugins[] = {rf_plugin_find("model"), rf_plugin_find("wire")};
    struct stage *stage = calloc(1, sizeof *stage);
    if (!stage)
        rf_fatal("out of memory");
    stage->script = script;
    stage->role = role;
    capture_read_frames(&stage->capture, script->name);
    if (script->after_cm)
        capture_select_stream(&stage->capture, script->requesting_node);
    else
        capture_read_report(&stage->capture, script->name);

    const struct party *party = &stage->capture.parties[role];
    const struct rf_packet *first = &stage->capture.frames[0].packet;
    stage->fixture = fixture_open(&(struct fixture_options){.partner = FIXTURE_BARE,
                                                            .type = type_of(first),
                                                            .mtu = ROCE_MTU_1024,
                                                            .ipv6 = first->ip_version == 6,
                                                            .unconnected = true,
                                                            .plugins = plugins,
                                                            .plugin_count = 2});
    stage->side = party->node ? &stage->fixture->b : &stage->fixture->a;
    make_objects(stage);
    connect_qp(stage);
    for (size_t i = 0; role == RESPONDER && first->service != RF_SERVICE_UD && i < MAX_REGIONS; i++)
        if (party->regions[i].key)
            open_region(stage, &party->regions[i], &stage->remote[i]);
    return stage;
}

void stage_close(struct stage *stage)
{
    for (size_t i = 0; i < stage->window_count; i++)
        roce_mw_dealloc(stage->windows[i]);
    for (size_t i = 0; i < MAX_REGIONS; i++)
        if (stage->remote[i])
            assert_int_equal(roce_mr_deregister(stage->remote[i]), 0);
    fixture_close(stage->fixture);
    free(stage);
}
