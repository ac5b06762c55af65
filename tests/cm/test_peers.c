/* Peers that are silent, forgetful or wrong. */
#include "cm/scene.h"

static struct roce_cm_id *accept_peer(struct scene *s)
{
    s->listener = new_listener(s, NODE_A, 0);
    peer_says(s, ROCE_MAD_REQ, NULL);

    struct roce_cm_id *id = expect_request(s, s->listener);
    assert_ok(roce_cm_attach_qp(id, s->f->a.qp));
    assert_ok(roce_cm_accept(id, NULL));
    assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_REP).transaction_id, PEER_TRANSACTION);
    peer_says(s, ROCE_MAD_RTU, id);
    expect_event(s, id, ROCE_CM_EVENT_ESTABLISHED, 0);
    return id;
}

static void a_request_is_sent_sixteen_times_and_then_given_up(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *id = new_client(s, RF_HOST_PEER);

    (void)unused;
    assert_ok(roce_cm_connect(id, &(struct roce_cm_param){0}));
    for (int i = 0; i < 16; i++) {
        expect_mad(s, NODE_A, ROCE_MAD_REQ);
        expect_mad(s, NODE_A, 0);
        expect_no_event(s, id);
        fixture_advance(s->f, RETRY_TIME);
    }
    assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_REJ).status, ROCE_REJECT_TIMEOUT);
    expect_event(s, id, ROCE_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    scene_close(s);
}

static void a_request_for_a_connected_qp_ends_the_stale_connection(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *old = accept_peer(s);
    struct roce_mad again = peer_message(ROCE_MAD_REQ, NULL);

    (void)unused;
    again.local_comm_id++;
    peer_send(s, &again);
    assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_REJ).status, ROCE_REJECT_STALE_CONNECTION);
    assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_DREQ).remote_comm_id, PEER_COMM_ID);
    peer_says(s, ROCE_MAD_DREP, old);
    expect_event(s, old, ROCE_CM_EVENT_DISCONNECTED, 0);

    assert_int_equal(info_of(old).connection_state, ROCE_CM_TIMEWAIT);
    peer_send(s, &again);
    expect_request(s, s->listener);
    scene_close(s);
}

static void a_reply_for_a_connected_qp_ends_the_stale_connection(void **unused)
{
    struct scene *s = scene_open(NULL);

    (void)unused;
    accept_peer(s);
    struct roce_cm_id *id = new_client(s, RF_HOST_PEER);
    assert_ok(roce_cm_connect(id, &(struct roce_cm_param){0}));
    expect_mad(s, NODE_A, ROCE_MAD_REQ);

    struct roce_mad reply = peer_message(ROCE_MAD_REP, id);
    peer_send(s, &reply);
    expect_no_event(s, id);
    reply.local_comm_id++;
    peer_send(s, &reply);
    assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_REJ).subject, ROCE_SUBJECT_REP);
    expect_mad(s, NODE_A, ROCE_MAD_DREQ);
    expect_no_event(s, id);
    assert_int_equal(info_of(id).connection_state, ROCE_CM_REQ_SENT);
    scene_close(s);
}

static void a_disconnect_with_a_wrong_number_changes_nothing(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *id = accept_peer(s);
    struct roce_mad dreq = peer_message(ROCE_MAD_DREQ, id);
    uint32_t *numbers[] = {&dreq.qp_num, &dreq.local_comm_id, &dreq.remote_comm_id};

    (void)unused;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        *numbers[i] += 0x100;
        peer_send(s, &dreq);
        *numbers[i] -= 0x100;
        expect_no_event(s, id);
    }
    assert_int_equal(info_of(id).connection_state, ROCE_CM_ESTABLISHED);
    scene_close(s);
}

static void bad_requests_are_rejected_with_their_reasons(void **unused)
{
    static const uint16_t reasons[] = {
        ROCE_REJECT_INVALID_SERVICE_ID, ROCE_REJECT_INVALID_SERVICE_ID,
        ROCE_REJECT_INVALID_TRANSPORT,  ROCE_REJECT_INVALID_GID,
        ROCE_REJECT_INVALID_GID,        ROCE_REJECT_INVALID_GID,
        ROCE_REJECT_INVALID_MTU,        ROCE_REJECT_INVALID_MTU,
    };
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_A, 0);
    struct roce_mad bad[COUNT_OF(reasons)];

    (void)unused;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = peer_message(ROCE_MAD_REQ, NULL);
    bad[0].service_id++;
    bad[1].private_data[0] = 1;
    bad[2].transport = 1;
    bad[3].remote_gid = rf_host_gid(RF_HOST_B, false);
    bad[4].local_gid = rf_host_gid(RF_HOST_GROUP_1, false);
    bad[5].pkey = 0x1234;
    bad[6].mtu = 0;
    bad[7].mtu = ROCE_MTU_4096 + 1;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        peer_send(s, &bad[i]);
        assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_REJ).status, reasons[i]);
    }
    expect_no_event(s, listener);
    scene_close(s);
}

static void malformed_datagrams_do_no_harm(void **unused)
{
    static const uint32_t lengths[] = {0, ROCE_MAD_BYTES - 4, ROCE_MAD_BYTES + 4, 1024};
    struct scene *s = scene_open(NULL);
    struct roce_mad request = peer_message(ROCE_MAD_REQ, NULL);
    uint8_t bytes[1024] = {0};

    (void)unused;
    peer_send_bytes(s, bytes, ROCE_MAD_BYTES);
    roce_mad_encode(&request, bytes);
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        peer_send_bytes(s, bytes, lengths[i]);
    expect_mad(s, NODE_A, 0);
    accept_peer(s);
    scene_close(s);
}

static void excessive_depths_are_cut_to_the_engines(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_A, 0);
    struct roce_mad request = peer_message(ROCE_MAD_REQ, NULL);

    (void)unused;
    request.initiator_depth = 255;
    peer_send(s, &request);
    struct roce_cm_id *id = expect_request(s, listener);
    assert_int_equal(s->events[0].event.param.responder_resources, ROCE_MAX_RD_ATOMIC);
    assert_ok(roce_cm_attach_qp(id, s->f->a.qp));
    assert_int_equal(roce_cm_accept(id, &(struct roce_cm_param){.responder_resources = 255}),
                     -EINVAL);
    assert_ok(roce_cm_accept(id, NULL));
    assert_int_equal(expect_mad(s, NODE_A, ROCE_MAD_REP).responder_resources, ROCE_MAX_RD_ATOMIC);
    scene_close(s);
}

static void a_peer_is_answered_in_its_own_partition(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_A, 0);
    struct roce_mad request = peer_message(ROCE_MAD_REQ, NULL);

    (void)unused;
    request.pkey = s->peer_pkey = 0x8001;
    peer_says(s, ROCE_MAD_DREQ, NULL);
    assert_int_equal(take_packet(s->f, NODE_A)->headers.pkey, 0x8001);

    struct roce_cm_id *client = new_client(s, RF_HOST_PEER);
    peer_send(s, &request);
    assert_ok(roce_cm_accept(expect_request(s, listener), NULL));
    assert_ok(roce_cm_connect(client, &(struct roce_cm_param){0}));
    fixture_run(s->f);
    assert_int_equal(take_packet(s->f, NODE_A)->headers.pkey, 0x8001);
    assert_int_equal(take_packet(s->f, NODE_A)->headers.pkey, 0xffff);
    scene_close(s);
}

/* Returns how many of a burst of DREQs are answered, while the link is in this state. */
static size_t answers_to_burst(size_t count, enum rf_link_state state)
{
    struct scene *s = scene_open(&(struct fixture_options){.limits.work = 1 << 20});
    struct roce_mad dreq = peer_message(ROCE_MAD_DREQ, NULL);
    uint8_t bytes[ROCE_MAD_BYTES];

    roce_mad_encode(&dreq, bytes);
    rf_link_set_state(s->run, NODE_A, state);
    for (size_t i = 0; i < count; i++)
        peer_send_bytes(s, bytes, sizeof(bytes));
    fixture_run(s->f);
    rf_link_set_state(s->run, NODE_A, RF_LINK_UP);
    fixture_advance(s->f, RF_SECOND);

    size_t answers = skip_packets(s->f, NODE_A);
    scene_close(s);
    return answers;
}

static void a_burst_is_answered_but_answers_do_not_pile_up_for_ever(void **unused)
{
    (void)unused;
    assert_int_equal(answers_to_burst(200, RF_LINK_UP), 200);
    assert_in_range(answers_to_burst(1500, RF_LINK_HOLD), 1024, 1200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_sent_sixteen_times_and_then_given_up),
        cmocka_unit_test(a_request_for_a_connected_qp_ends_the_stale_connection),
        cmocka_unit_test(a_reply_for_a_connected_qp_ends_the_stale_connection),
        cmocka_unit_test(a_disconnect_with_a_wrong_number_changes_nothing),
        cmocka_unit_test(bad_requests_are_rejected_with_their_reasons),
        cmocka_unit_test(malformed_datagrams_do_no_harm),
        cmocka_unit_test(excessive_depths_are_cut_to_the_engines),
        cmocka_unit_test(a_peer_is_answered_in_its_own_partition),
        cmocka_unit_test(a_burst_is_answered_but_answers_do_not_pile_up_for_ever),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
