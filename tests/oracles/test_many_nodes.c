/* The oracles follow a server and eight clients, which all use the same numbers. */
#include "sim/registry.h"
#include "support/fixture.h"

#include <roce/cm.h>

enum {
    SERVER = 0,
    PORT = 7000,
    LENGTH = 61,
    SHARED_NUMBER = 0x77,
    CLIENTS = RF_MAX_NODES - 1,
};

struct host {
    struct roce_pd *pd;
    struct roce_cq *cq;
    struct roce_mr *mr;
    uint64_t buffer;
};

struct scene {
    struct rf_run *run;
    struct host hosts[RF_MAX_NODES];
    struct roce_cm_id *ids[1 + 2 * CLIENTS];
    struct roce_qp *qps[2 * CLIENTS];
    size_t id_count;
    size_t qp_count;
};

static struct scene scene;

static void attach_qp(struct roce_cm_id *id, const struct host *host)
{
    struct roce_qp_init_attr attr = {
        .qp_type = ROCE_QPT_RC, .send_cq = host->cq, .recv_cq = host->cq, .cap = {1, 1, 1, 1, 0}};
    struct roce_qp **qp = &scene.qps[scene.qp_count++];

    assert_int_equal(roce_qp_create(host->pd, &attr, qp), 0);
    assert_int_equal(roce_cm_attach_qp(id, *qp), 0);
}

static void write_to_server(struct roce_cm_id *id, const struct host *host)
{
    const struct host *server = &scene.hosts[SERVER];
    struct roce_sge sge = {host->buffer, LENGTH, roce_mr_key(host->mr)};
    struct roce_rdma_wr write = {{.sg_list = &sge,
                                  .num_sge = 1,
                                  .opcode = ROCE_WR_RDMA_WRITE,
                                  .send_flags = ROCE_SEND_SIGNALED},
                                 server->buffer,
                                 roce_mr_key(server->mr)};
    struct roce_cm_info info;

    roce_cm_query(id, &info);
    assert_int_equal(roce_post_send(info.qp, &write.wr, NULL), 0);
}

static void on_event(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    struct host *host = roce_cm_context(event->listener ? event->listener : id);
    struct roce_cm_param param = {.retry_count = 7};

    if (event->type == ROCE_CM_EVENT_ADDR_RESOLVED) {
        assert_int_equal(roce_cm_resolve_route(id), 0);
    } else if (event->type == ROCE_CM_EVENT_ROUTE_RESOLVED) {
        attach_qp(id, host);
        assert_int_equal(roce_cm_connect(id, &param), 0);
    } else if (event->type == ROCE_CM_EVENT_CONNECT_REQUEST) {
        scene.ids[scene.id_count++] = id;
        roce_cm_set_context(id, host);
        attach_qp(id, host);
        assert_int_equal(roce_cm_accept(id, &param), 0);
    } else if (event->type == ROCE_CM_EVENT_ESTABLISHED && host != &scene.hosts[SERVER]) {
        write_to_server(id, host);
    }
}

static void start_host(unsigned node)
{
    struct roce_cm_address server = {rf_host_gid(rf_host_of_node(SERVER), false), PORT};
    struct roce_device *device = rf_device(scene.run, node);
    struct roce_cm_id **id = &scene.ids[scene.id_count++];
    struct host *host = &scene.hosts[node];

    rf_sim_next_number(scene.run, node, ROCE_NUMBER_QP, SHARED_NUMBER);
    rf_sim_next_number(scene.run, node, ROCE_NUMBER_CM_ID, SHARED_NUMBER);
    assert_int_equal(rf_buffer_create(scene.run, node, LENGTH, &host->buffer), 0);
    assert_int_equal(roce_pd_alloc(device, &host->pd), 0);
    assert_int_equal(roce_cq_create(device, &(struct roce_cq_attr){.cqe = 1}, &host->cq), 0);
    assert_int_equal(roce_mr_register_dma(
                         host->pd, ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_REMOTE_WRITE, &host->mr),
                     0);
    assert_int_equal(
        roce_cm_create_id(rf_engine(scene.run, node), ROCE_CM_PS_TCP, on_event, host, id), 0);
    if (node == SERVER) {
        assert_int_equal(roce_cm_bind(*id, &server), 0);
        assert_int_equal(roce_cm_listen(*id, CLIENTS), 0);
    } else {
        assert_int_equal(roce_cm_resolve_addr(*id, NULL, &server, 0), 0);
    }
}

static void play(const struct rf_plugin *const *plugins, size_t count)
{
    struct rf_sim_options options = {
        .plugins = plugins, .plugin_count = count, .node_count = RF_MAX_NODES, .recoverable = true};
    struct roce_wc wc;

    scene = (struct scene){.run = rf_sim_create(&options)};
    rf_sim_start(scene.run);
    for (unsigned node = 0; node < RF_MAX_NODES; node++)
        start_host(node);
    rf_sim_settle(scene.run);
    for (unsigned node = 1; node < RF_MAX_NODES; node++) {
        assert_int_equal(roce_cq_poll(scene.hosts[node].cq, 1, &wc), 1);
        assert_int_equal(wc.status, ROCE_WC_SUCCESS);
    }
    while (scene.id_count)
        roce_cm_destroy_id(scene.ids[--scene.id_count]);
    while (scene.qp_count)
        assert_int_equal(roce_qp_destroy(scene.qps[--scene.qp_count]), 0);
    for (struct host *host = scene.hosts; host < scene.hosts + RF_MAX_NODES; host++) {
        assert_int_equal(roce_mr_deregister(host->mr), 0);
        assert_int_equal(roce_cq_destroy(host->cq), 0);
        assert_int_equal(roce_pd_dealloc(host->pd), 0);
    }
    rf_sim_finish(scene.run);
}

static void all_oracles_stay_silent(void **state)
{
    size_t count;
    const struct rf_plugin *const *plugins = rf_plugins(&count);

    (void)state;
    play(plugins, count);
}

static void the_wire_oracle_alone_stays_silent(void **state)
{
    (void)state;
    play((const struct rf_plugin *[]){rf_plugin_find("model"), rf_plugin_find("wire")}, 2);
}

/* Hides from the wire oracle the packets that the last node takes. */
static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    bool taken = event->type == RF_EVENT_ENGINE && event->engine->type == ROCE_EVENT_PACKET_TAKEN;

    if (!taken || event->node != CLIENTS)
        rf_plugin_find("wire")->observe(run, state, event);
}

static void play_with_a_deaf_client(void *deaf)
{
    play((const struct rf_plugin *[]){rf_plugin_find("model"), deaf}, 2);
}

static void a_mistake_on_the_last_node_is_found(void **state)
{
    struct rf_plugin deaf = *rf_plugin_find("wire");

    (void)state;
    deaf.observe = observe;

    const char *found = rf_sim_catch(play_with_a_deaf_client, &deaf);

    assert_non_null(found);
    rf_sim_abandon(scene.run);
    assert_string_equal(found, "wire-cm-answer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_oracles_stay_silent),
        cmocka_unit_test(the_wire_oracle_alone_stays_silent),
        cmocka_unit_test(a_mistake_on_the_last_node_is_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
