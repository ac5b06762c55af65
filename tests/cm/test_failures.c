/* Each allocation, and each claim of a number, fails in turn. A call that fails is made again, and
 * must then succeed; all else must mend itself. */
#include "cm/scene.h"

#define PERSIST(call) assert_true((call) == 0 || (call) == 0)

static unsigned faults_seen;

static void count_faults(struct rf_run *run, void *state, const struct rf_event *event)
{
    (void)run;
    (void)state;
    faults_seen += event->type == RF_EVENT_FAULT;
}

static const struct rf_plugin fault_counter = {RF_PLUGIN_VERSION, "faults",
                                               .observe = count_faults};

static const struct kept_event *await(struct scene *s, const struct roce_cm_id *id)
{
    const struct kept_event *kept;

    while (!(kept = take_event(s, id))) {
        uint64_t deadline = rf_sim_next_deadline(s->run);

        assert_true(deadline != ROCE_NEVER);
        fixture_advance(s->f, deadline - rf_now(s->run));
    }
    return kept;
}

static void await_type(struct scene *s, const struct roce_cm_id *id, enum roce_cm_event_type type)
{
    assert_string_equal(roce_cm_event_name(await(s, id)->event.type), roce_cm_event_name(type));
}

static void send_request(struct scene *s, enum rf_host to)
{
    const struct roce_cm_address service = address_of(to, SERVICE);

    s->client = new_id(s, NODE_A);
    PERSIST(roce_cm_resolve_addr(s->client, NULL, &service, 0));
    await_type(s, s->client, ROCE_CM_EVENT_ADDR_RESOLVED);
    if (roce_cm_resolve_route(s->client)) {
        assert_int_equal(info_of(s->client).path_count, 0);
        assert_ok(roce_cm_resolve_route(s->client));
    }
    await_type(s, s->client, ROCE_CM_EVENT_ROUTE_RESOLVED);
    PERSIST(roce_cm_attach_qp(s->client, s->f->a.qp));
    PERSIST(roce_cm_connect(
        s->client, &(struct roce_cm_param){.responder_resources = 1, .initiator_depth = 1}));
}

static void get_request(struct scene *s)
{
    s->listener = new_id(s, NODE_B);
    PERSIST(roce_cm_bind(s->listener, &(struct roce_cm_address){.port = SERVICE}));
    PERSIST(rf_sim_add_device(s->run, RF_HOST_B2, 0));
    PERSIST(roce_cm_listen(s->listener, 0));
    rf_sim_remove_device(s->run, RF_HOST_B2);
    PERSIST(rf_sim_add_device(s->run, RF_HOST_B2, 0));
    send_request(s, RF_HOST_B);
    s->server = await(s, s->listener)->id;
    PERSIST(roce_cm_attach_qp(s->server, s->f->b.qp));
}

static void connect_and_disconnect(struct scene *s)
{
    get_request(s);
    PERSIST(roce_cm_accept(s->server, NULL));

    const struct roce_cm_event *event = &await(s, s->client)->event;
    if (event->type == ROCE_CM_EVENT_CONNECT_ERROR) {
        assert_int_equal(event->status, -ENOMEM);
        await_type(s, s->server, ROCE_CM_EVENT_REJECTED);
        return;
    }
    assert_int_equal(event->type, ROCE_CM_EVENT_ESTABLISHED);
    await_type(s, s->server, ROCE_CM_EVENT_ESTABLISHED);
    assert_ok(roce_cm_disconnect(s->client));
    await_type(s, s->server, ROCE_CM_EVENT_DISCONNECTED);
    assert_ok(roce_cm_disconnect(s->server));
    await_type(s, s->client, ROCE_CM_EVENT_DISCONNECTED);
    await_type(s, s->client, ROCE_CM_EVENT_TIMEWAIT_EXIT);
    await_type(s, s->server, ROCE_CM_EVENT_TIMEWAIT_EXIT);
}

static void establish_by_data(struct scene *s)
{
    get_request(s);
    rf_link_set_state(s->run, NODE_B, RF_LINK_CUT);
    PERSIST(roce_cm_accept(s->server, NULL));
    PERSIST(roce_cm_notify(s->server));
    await_type(s, s->server, ROCE_CM_EVENT_ESTABLISHED);
}

static void time_out(struct scene *s)
{
    send_request(s, RF_HOST_PEER);
    await_type(s, s->client, ROCE_CM_EVENT_UNREACHABLE);
}

static void join_a_group(struct scene *s)
{
    const struct roce_gid group = rf_host_gid(RF_HOST_GROUP_1, false);
    struct roce_cm_id *id = new_id(s, NODE_A);

    PERSIST(roce_cm_bind(id, &(struct roce_cm_address){s->f->a.gid, 0}));
    PERSIST(roce_cm_attach_qp(id, s->f->a.qp));
    PERSIST(roce_cm_join(id, &group, false, NULL));
    await_type(s, id, ROCE_CM_EVENT_MULTICAST_JOIN);
}

static void fail_each_call(enum rf_fault what, enum roce_qp_type type, void (*play)(struct scene *))
{
    const struct rf_plugin *const plugins[] = {&fault_counter};
    uint32_t skip = 0;

    do {
        struct scene *s = scene_open(
            &(struct fixture_options){.type = type, .plugins = plugins, .plugin_count = 1});

        faults_seen = 0;
        rf_sim_fail(s->run, what, skip++, 1);
        play(s);
        scene_close(s);
    } while (faults_seen);
    assert_true(skip > 1);
}

static void connections_survive_any_failed_allocation(void **unused)
{
    (void)unused;
    fail_each_call(RF_FAULT_ALLOCATION, ROCE_QPT_RC, connect_and_disconnect);
    fail_each_call(RF_FAULT_ALLOCATION, ROCE_QPT_RC, establish_by_data);
    fail_each_call(RF_FAULT_ALLOCATION, ROCE_QPT_RC, time_out);
}

static void datagram_ids_survive_any_failed_allocation(void **unused)
{
    (void)unused;
    fail_each_call(RF_FAULT_ALLOCATION, ROCE_QPT_UD, get_request);
    fail_each_call(RF_FAULT_ALLOCATION, ROCE_QPT_UD, join_a_group);
}

static void connections_survive_any_refused_number(void **unused)
{
    (void)unused;
    fail_each_call(RF_FAULT_NUMBER, ROCE_QPT_RC, connect_and_disconnect);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connections_survive_any_failed_allocation),
        cmocka_unit_test(datagram_ids_survive_any_failed_allocation),
        cmocka_unit_test(connections_survive_any_refused_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
