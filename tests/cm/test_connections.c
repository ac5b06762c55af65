/* Connections between two engines. */
#include "cm/scene.h"

#include <string.h>

enum {
    MANY_CLIENTS = 40
};

static struct roce_qp_attr attr_of(const struct side *side)
{
    struct roce_qp_attr attr;

    roce_qp_query(side->qp, &attr, NULL);
    return attr;
}

static void move_by_hand(struct roce_cm_id *id, struct side *side)
{
    for (enum roce_qp_state state = ROCE_QPS_INIT; state <= ROCE_QPS_RTS; state++) {
        struct roce_qp_attr attr;
        unsigned mask;

        assert_ok(roce_cm_init_qp_attr(id, state, &attr, &mask));
        assert_ok(roce_qp_modify(side->qp, &attr, mask));
    }
}

static void attached_qps_carry_data_over_each_kind_of_path(void **unused)
{
    const struct fixture_options paths[] = {{0}, {.ipv6 = true}, {.partner = FIXTURE_LOOPBACK}};

    (void)unused;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct scene *s = scene_open(&paths[i]);

        scene_connect(s);
        expect_traffic(&s->f->a, &s->f->b);
        expect_traffic(&s->f->b, &s->f->a);
        assert_int_equal(roce_qp_destroy(s->f->a.qp), -EBUSY);
        scene_close(s);
    }
}

static void the_qps_get_what_was_negotiated(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_request(s);
    assert_ok(roce_cm_accept(
        s->server, &(struct roce_cm_param){.initiator_depth = 1, .rnr_retry_count = 200}));
    fixture_run(s->f);

    struct roce_qp_attr client = attr_of(&s->f->a);
    struct roce_qp_attr server = attr_of(&s->f->b);
    assert_int_equal(client.max_rd_atomic, 0);
    assert_int_equal(client.max_dest_rd_atomic, 1);
    assert_int_equal(server.max_rd_atomic, 1);
    assert_true(client.qp_access_flags & ROCE_ACCESS_REMOTE_READ);
    assert_int_equal(server.qp_access_flags, ROCE_ACCESS_REMOTE_WRITE);
    assert_true(client.retry_cnt == 5 && server.retry_cnt == 5);
    assert_true(client.rnr_retry == 7 && server.rnr_retry == 6);
    assert_true(client.timeout == 17 && server.timeout == 17);
    scene_close(s);
}

static void options_reach_both_qps(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_B, 0);
    struct roce_cm_id *client = new_id(s, NODE_A);

    (void)unused;
    assert_ok(roce_cm_set_option(client, ROCE_CM_OPTION_TOS, 0x68));
    assert_ok(roce_cm_set_option(client, ROCE_CM_OPTION_ACK_TIMEOUT, 9));
    resolve(s, client, RF_HOST_B);
    assert_ok(roce_cm_attach_qp(client, s->f->a.qp));
    assert_ok(roce_cm_connect(client, &(struct roce_cm_param){0}));
    struct roce_cm_id *server = expect_request(s, listener);
    assert_ok(roce_cm_attach_qp(server, s->f->b.qp));
    assert_ok(roce_cm_accept(server, NULL));
    fixture_run(s->f);
    assert_true(attr_of(&s->f->a).timeout == 9 && attr_of(&s->f->b).timeout == 9);
    assert_int_equal(attr_of(&s->f->a).ah_attr.traffic_class, 0x68);
    assert_int_equal(attr_of(&s->f->b).ah_attr.traffic_class, 0x68);
    scene_close(s);
}

static void waiting_for_ever_leaves_the_peer_its_usual_timeout(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *client = new_id(s, NODE_A);

    (void)unused;
    assert_ok(roce_cm_set_option(client, ROCE_CM_OPTION_ACK_TIMEOUT, 0));
    resolve(s, client, RF_HOST_PEER);
    assert_ok(roce_cm_connect(client, &(struct roce_cm_param){0}));
    assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_REQ).ack_timeout, 17);
    scene_close(s);
}

static void an_application_moves_its_own_qps_and_passes_private_data(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_B, 0);
    struct roce_cm_id *client = new_client(s, RF_HOST_B);
    uint8_t data[ROCE_CM_ACCEPT_DATA + 1];
    struct roce_cm_param offer = {data, ROCE_CM_CONNECT_DATA + 1, .qp_num = s->f->a.qp_num};
    struct roce_qp_attr attr;
    unsigned mask;

    (void)unused;
    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (uint8_t)(i + 1);
    assert_int_equal(roce_cm_connect(client, &offer), -EINVAL);
    offer.private_data_len--;
    assert_ok(roce_cm_connect(client, &offer));
    assert_int_equal(roce_cm_init_qp_attr(client, ROCE_QPS_RTR, &attr, &mask), -EINVAL);

    const struct kept_event *request = take_event(s, listener);
    assert_int_equal(request->event.param.private_data_len, ROCE_CM_CONNECT_DATA);
    assert_memory_equal(request->data, data, ROCE_CM_CONNECT_DATA);
    move_by_hand(request->id, &s->f->b);
    offer = (struct roce_cm_param){data, sizeof(data), .qp_num = s->f->b.qp_num};
    assert_int_equal(roce_cm_accept(request->id, &offer), -EINVAL);
    offer.private_data_len--;
    assert_ok(roce_cm_accept(request->id, &offer));

    const struct roce_cm_event *reply = expect_event(s, client, ROCE_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_int_equal(reply->param.private_data_len, ROCE_CM_ACCEPT_DATA);
    assert_memory_equal(reply->param.private_data, data, ROCE_CM_ACCEPT_DATA);
    move_by_hand(client, &s->f->a);
    assert_ok(roce_cm_establish(client));
    expect_event(s, request->id, ROCE_CM_EVENT_ESTABLISHED, 0);
    expect_no_event(s, client);
    expect_traffic(&s->f->a, &s->f->b);
    scene_close(s);
}

static void a_rejection_carries_its_data_and_stops_the_qp(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_request(s);
    assert_int_equal(roce_cm_reject(s->server, 0, s, ROCE_CM_REJECT_DATA + 1), -EINVAL);
    assert_ok(roce_cm_reject(s->server, 0, "busy", 5));
    assert_string_equal(expect_event(s, s->client, ROCE_CM_EVENT_REJECTED, ROCE_REJECT_CONSUMER)
                            ->param.private_data,
                        "busy");
    assert_int_equal(side_state(&s->f->a), ROCE_QPS_ERR);
    scene_close(s);
}

static void a_disconnect_flushes_and_ends_after_the_timewait(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_connect(s);
    uint64_t receive = post_recv(&s->f->a, 0, 8);
    assert_ok(roce_cm_disconnect(s->client));
    expect_event(s, s->server, ROCE_CM_EVENT_DISCONNECTED, 0);
    expect_completion(&s->f->a, receive, ROCE_WC_WR_FLUSH_ERR);
    expect_no_event(s, s->client);
    assert_ok(roce_cm_disconnect(s->server));
    expect_event(s, s->client, ROCE_CM_EVENT_DISCONNECTED, 0);

    fixture_advance(s->f, TIMEWAIT_TIME / 2);
    expect_no_event(s, s->client);
    fixture_advance(s->f, TIMEWAIT_TIME / 2);
    expect_event(s, s->client, ROCE_CM_EVENT_TIMEWAIT_EXIT, 0);
    expect_event(s, s->server, ROCE_CM_EVENT_TIMEWAIT_EXIT, 0);
    scene_close(s);
}

static void a_destroyed_id_disconnects_although_its_first_message_is_lost(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_connect(s);
    fault_packet(s->f, NODE_A, 0, RF_FATE_DROP);
    roce_cm_destroy_id(s->client);
    expect_no_event(s, s->server);
    fixture_advance(s->f, RETRY_TIME);
    expect_event(s, s->server, ROCE_CM_EVENT_DISCONNECTED, 0);
    roce_cm_destroy_id(s->server);
    fixture_advance(s->f, TIMEWAIT_TIME);
    assert_int_equal(roce_engine_live_objects(rf_engine(s->run, NODE_A), ROCE_OBJECT_CM_CONNECTION),
                     0);
    scene_close(s);
}

static void a_client_that_gives_up_rejects_its_own_request(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_request(s);
    roce_cm_destroy_id(s->client);
    expect_event(s, s->server, ROCE_CM_EVENT_REJECTED, ROCE_REJECT_TIMEOUT);
    assert_int_equal(roce_cm_accept(s->server, NULL), -EINVAL);
    scene_close(s);
}

static void a_lost_reply_or_ready_to_use_is_made_good(void **unused)
{
    (void)unused;
    for (unsigned loser = NODE_A; loser <= NODE_B; loser++) {
        struct scene *s = scene_open(NULL);

        scene_request(s);
        fault_packet(s->f, loser, 0, RF_FATE_DROP);
        assert_ok(roce_cm_accept(s->server, NULL));
        expect_no_event(s, s->server);
        fixture_advance(s->f, RETRY_TIME);
        expect_event(s, s->client, ROCE_CM_EVENT_ESTABLISHED, 0);
        expect_event(s, s->server, ROCE_CM_EVENT_ESTABLISHED, 0);
        expect_no_event(s, s->listener);
        scene_close(s);
    }
}

static void data_overtakes_the_ready_to_use(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_request(s);
    rf_link_add_fault(s->run, &(struct rf_link_fault){RF_FATE_DELAY, NODE_A, .delay = RF_SECOND});
    assert_ok(roce_cm_accept(s->server, NULL));
    expect_event(s, s->client, ROCE_CM_EVENT_ESTABLISHED, 0);
    expect_traffic(&s->f->a, &s->f->b);
    expect_no_event(s, s->server);

    assert_ok(roce_cm_notify(s->server));
    expect_event(s, s->server, ROCE_CM_EVENT_ESTABLISHED, 0);
    fixture_advance(s->f, RETRY_TIME);
    expect_no_event(s, s->server);
    scene_close(s);
}

static void a_slow_server_keeps_its_client_waiting(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_request(s);
    fixture_advance(s->f, 30 * RETRY_TIME);
    assert_int_equal(info_of(s->client).connection_state, ROCE_CM_MRA_REQ_RCVD);
    assert_ok(roce_cm_accept(s->server, NULL));
    expect_event(s, s->client, ROCE_CM_EVENT_ESTABLISHED, 0);
    scene_close(s);
}

static void a_full_backlog_makes_the_next_client_wait(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    s->listener = new_listener(s, NODE_B, 1);
    scene_request(s);
    assert_ok(roce_cm_connect(new_client(s, RF_HOST_B), &(struct roce_cm_param){.qp_num = 0x99}));
    expect_no_event(s, s->listener);
    roce_cm_leave_backlog(s->server);
    fixture_advance(s->f, RETRY_TIME);
    assert_int_equal(info_of(expect_request(s, s->listener)).remote_qp_num, 0x99);
    scene_close(s);
}

static void more_requests_than_qp1_holds_all_go_out(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_B, 0);
    struct roce_cm_id *clients[MANY_CLIENTS];

    (void)unused;
    for (size_t i = 0; i < MANY_CLIENTS; i++)
        clients[i] = new_client(s, RF_HOST_B);
    for (uint32_t i = 0; i < MANY_CLIENTS; i++)
        assert_ok(roce_cm_connect(clients[i], &(struct roce_cm_param){.qp_num = 0x100 + i}));
    for (uint32_t i = 0; i < MANY_CLIENTS; i++)
        assert_int_equal(info_of(expect_request(s, listener)).remote_qp_num, 0x100 + i);
    scene_close(s);
}

static void destroy_id_and_listener(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    if (event->type != ROCE_CM_EVENT_CONNECT_REQUEST)
        return;
    roce_cm_destroy_id(event->listener);
    roce_cm_destroy_id(id);
}

/* Takes node a's packets past the link, so that node b has them all before any handler runs. */
static void hand_over_without_callbacks(struct scene *s)
{
    struct roce_engine *server = rf_engine(s->run, NODE_B);
    const struct recorded_packet *sent;

    rf_link_set_state(s->run, NODE_A, RF_LINK_CUT);
    fixture_run(s->f);
    while ((sent = take_packet(s->f, NODE_A))) {
        struct roce_packet *packet;

        assert_ok(roce_packet_create(server, sent->length, &packet));
        memcpy(roce_packet_data(packet), sent->data, sent->length);
        roce_device_receive(rf_device(s->run, NODE_B), packet, 0);
    }
    while (roce_engine_step(server, ROCE_WORK_TASKS, 0))
        continue;
}

static void a_handler_destroys_its_id_and_the_listener_with_an_unseen_request(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_B, 0);
    struct roce_cm_id *clients[] = {new_client(s, RF_HOST_B), new_client(s, RF_HOST_B)};
    struct roce_engine *server = rf_engine(s->run, NODE_B);

    (void)unused;
    s->also = destroy_id_and_listener;
    for (uint32_t i = 0; i < 2; i++)
        assert_ok(roce_cm_connect(clients[i], &(struct roce_cm_param){.qp_num = 0x100 + i}));
    hand_over_without_callbacks(s);
    assert_int_equal(roce_engine_live_objects(server, ROCE_OBJECT_CM_ID), 3);
    assert_null(roce_cm_next_id(server, listener));

    for (size_t i = 0; i < 2; i++)
        expect_event(s, clients[i], ROCE_CM_EVENT_REJECTED, ROCE_REJECT_CONSUMER);
    assert_int_equal(roce_engine_live_objects(server, ROCE_OBJECT_CM_ID), 0);
    scene_close(s);
}

static void the_owner_is_recorded_at_creation_and_again_at_accept(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_engine *engine = rf_engine(s->run, NODE_B);

    (void)unused;
    rf_sim_set_owner(s->run, NODE_B, 779);
    scene_request(s);
    rf_sim_set_owner(s->run, NODE_B, 801);
    assert_int_equal(info_of(s->server).owner, 779);
    assert_ok(roce_cm_accept(s->server, NULL));

    assert_ptr_equal(roce_cm_next_id(engine, NULL), s->listener);
    assert_ptr_equal(roce_cm_next_id(engine, s->listener), s->server);
    assert_null(roce_cm_next_id(engine, s->server));
    assert_int_equal(info_of(s->listener).owner, 779);
    struct roce_cm_info info = info_of(s->server);
    assert_int_equal(info.owner, 801);
    assert_int_equal(info.qp_num, s->f->b.qp_num);
    assert_int_equal(info.source.port, SERVICE);
    assert_int_equal(info.destination.port, info_of(s->client).source.port);
    assert_string_equal(roce_cm_id_state_name(info.state), "CONNECT");
    scene_close(s);
}

static void a_qp_that_cannot_move_fails_the_connection(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    scene_request(s);
    side_move(&s->f->a, ROCE_QPS_ERR);
    assert_ok(roce_cm_accept(s->server, NULL));
    expect_event(s, s->client, ROCE_CM_EVENT_CONNECT_ERROR, -EINVAL);
    expect_event(s, s->server, ROCE_CM_EVENT_REJECTED, ROCE_REJECT_NO_RESOURCES);
    scene_close(s);
}

static void a_qp_must_suit_its_id(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *first = new_id(s, NODE_A);

    (void)unused;
    assert_int_equal(roce_cm_attach_qp(first, s->f->a.qp), -EINVAL);
    resolve(s, first, RF_HOST_B);
    assert_int_equal(roce_cm_attach_qp(first, s->f->b.qp), -EINVAL);
    assert_ok(roce_cm_attach_qp(first, s->f->a.qp));

    struct roce_cm_id *second = new_client(s, RF_HOST_B);
    assert_int_equal(roce_cm_attach_qp(second, s->f->a.qp), -EINVAL);
    roce_cm_detach_qp(first);
    assert_ok(roce_cm_attach_qp(second, s->f->a.qp));
    scene_close(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attached_qps_carry_data_over_each_kind_of_path),
        cmocka_unit_test(the_qps_get_what_was_negotiated),
        cmocka_unit_test(options_reach_both_qps),
        cmocka_unit_test(waiting_for_ever_leaves_the_peer_its_usual_timeout),
        cmocka_unit_test(an_application_moves_its_own_qps_and_passes_private_data),
        cmocka_unit_test(a_rejection_carries_its_data_and_stops_the_qp),
        cmocka_unit_test(a_disconnect_flushes_and_ends_after_the_timewait),
        cmocka_unit_test(a_destroyed_id_disconnects_although_its_first_message_is_lost),
        cmocka_unit_test(a_client_that_gives_up_rejects_its_own_request),
        cmocka_unit_test(a_lost_reply_or_ready_to_use_is_made_good),
        cmocka_unit_test(data_overtakes_the_ready_to_use),
        cmocka_unit_test(a_slow_server_keeps_its_client_waiting),
        cmocka_unit_test(a_full_backlog_makes_the_next_client_wait),
        cmocka_unit_test(more_requests_than_qp1_holds_all_go_out),
        cmocka_unit_test(a_handler_destroys_its_id_and_the_listener_with_an_unseen_request),
        cmocka_unit_test(the_owner_is_recorded_at_creation_and_again_at_accept),
        cmocka_unit_test(a_qp_that_cannot_move_fails_the_connection),
        cmocka_unit_test(a_qp_must_suit_its_id),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
