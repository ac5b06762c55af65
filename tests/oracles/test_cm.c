/* Each check of the CM oracle fires on a mistake of its kind. */
#include "oracles/tamper.h"

#include <roce/mad.h>

enum {
    PORT = 7471,
    REQ_RETRY_COUNT_BYTE = 24 + 47,
    REQ_RESERVED_BYTE = 24 + 4,
    HOP_LIMIT_BYTE = 8, /* in an IPv4 packet */
    FIVE_DAYS_MS = 5 * 86400 * 1000,
};

static const struct roce_cm_param offer = {
    .private_data = "hello", .private_data_len = 5, .responder_resources = 2, .retry_count = 3};

/* The context is where the id of a connect request goes. */
static void on_event(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    if (event->listener)
        *(struct roce_cm_id **)roce_cm_context(id) = id;
}

static struct roce_cm_id *an_id(struct fixture *f, unsigned node, enum roce_cm_port_space space,
                                struct roce_cm_id **request)
{
    struct roce_cm_id *id;

    assert_int_equal(roce_cm_create_id(rf_engine(f->run, node), space, on_event, request, &id), 0);
    return id;
}

static struct roce_cm_id *a_client(struct fixture *f, enum roce_cm_port_space space)
{
    struct roce_cm_id *id = an_id(f, NODE_A, space, NULL);

    assert_int_equal(roce_cm_resolve_addr(id, NULL, &(struct roce_cm_address){f->b.gid, PORT}, 1),
                     0);
    fixture_run(f);
    assert_int_equal(roce_cm_resolve_route(id), 0);
    fixture_run(f);
    return id;
}

static struct roce_cm_id *a_listener(struct fixture *f, struct roce_cm_id **request)
{
    struct roce_cm_id *id = an_id(f, NODE_B, ROCE_CM_PS_TCP, request);

    assert_int_equal(roce_cm_bind(id, &(struct roce_cm_address){.port = PORT}), 0);
    assert_int_equal(roce_cm_listen(id, 1), 0);
    return id;
}

static void attach(struct roce_cm_id *id, const struct side *side)
{
    const struct roce_qp_attr reset = {.qp_state = ROCE_QPS_RESET};

    assert_int_equal(roce_qp_modify(side->qp, &reset, ROCE_QP_STATE), 0);
    assert_int_equal(roce_cm_attach_qp(id, side->qp), 0);
}

static void a_connection(struct fixture *f)
{
    struct roce_cm_id *server = NULL;
    struct roce_cm_id *listener = a_listener(f, &server);
    struct roce_cm_id *client = a_client(f, ROCE_CM_PS_TCP);

    attach(client, &f->a);
    assert_int_equal(roce_cm_connect(client, &offer), 0);
    fixture_run(f);
    attach(server, &f->b);
    assert_int_equal(roce_cm_accept(server, NULL), 0);
    fixture_run(f);
    assert_int_equal(roce_cm_disconnect(client), 0);
    fixture_run(f);
    assert_int_equal(roce_cm_disconnect(server), 0);
    rf_sim_settle(f->run);
    roce_cm_destroy_id(client);
    roce_cm_destroy_id(server);
    roce_cm_destroy_id(listener);
}

static void resolve_in_vain(struct fixture *f, uint32_t timeout_ms)
{
    const struct roce_cm_address nowhere = {rf_host_gid(RF_HOST_NOWHERE, false), PORT};
    struct roce_cm_id *id = an_id(f, NODE_A, ROCE_CM_PS_TCP, NULL);

    assert_int_equal(roce_cm_resolve_addr(id, NULL, &nowhere, timeout_ms), 0);
    rf_sim_settle(f->run);
    roce_cm_destroy_id(id);
}

static void a_failed_resolution(struct fixture *f)
{
    resolve_in_vain(f, 10);
}

static void a_patient_resolution(struct fixture *f)
{
    resolve_in_vain(f, FIVE_DAYS_MS);
}

static void an_idle_id(struct fixture *f)
{
    struct roce_cm_id *id = an_id(f, NODE_A, ROCE_CM_PS_TCP, NULL);

    rf_sim_settle(f->run);
    roce_cm_destroy_id(id);
}

static void a_late_device(struct fixture *f)
{
    struct roce_cm_id *listener = a_listener(f, NULL);

    assert_int_equal(rf_sim_add_device(f->run, RF_HOST_B2, 0), 0);
    rf_sim_settle(f->run);
    roce_cm_destroy_id(listener);
}

static void a_port_used_again(struct fixture *f)
{
    for (int i = 0; i < 2; i++) {
        struct roce_cm_id *id = an_id(f, NODE_A, ROCE_CM_PS_TCP, NULL);

        rf_sim_next_number(f->run, NODE_A, ROCE_NUMBER_TCP_PORT, PORT);
        assert_int_equal(roce_cm_bind(id, &(struct roce_cm_address){f->a.gid, 0}), 0);
        roce_cm_destroy_id(id);
    }
}

static void a_communication_id_used_again(struct fixture *f)
{
    struct roce_cm_id *ids[] = {a_client(f, ROCE_CM_PS_UDP), a_client(f, ROCE_CM_PS_UDP)};

    for (size_t i = 0; i < 2; i++) {
        rf_sim_next_number(f->run, NODE_A, ROCE_NUMBER_CM_ID, 1);
        assert_int_equal(roce_cm_connect(ids[i], &offer), 0);
        roce_cm_destroy_id(ids[i]);
    }
}

static void a_withdrawn_lookup(struct fixture *f)
{
    struct roce_cm_id *id = a_client(f, ROCE_CM_PS_UDP);

    assert_int_equal(roce_cm_connect(id, &offer), 0);
    roce_cm_destroy_id(id);
}

static void refuse_to_connect(struct forgery *f)
{
    if (f->cause.type == ROCE_CM_CAUSE_CONNECT)
        f->engine.cm_work.result = -EINVAL;
}

static void hide_destruction(struct forgery *f)
{
    f->deliveries = f->cause.type != ROCE_CM_CAUSE_DESTROY_ID;
}

static void hide_messages(struct forgery *f)
{
    f->deliveries = f->cause.type != ROCE_CM_CAUSE_MESSAGE;
}

static void ask_for_less_patience(struct forgery *f)
{
    if (f->cause.type == ROCE_CM_CAUSE_RESOLVE_ADDR)
        f->cause.value = 1;
}

static void ask_for_another_port(struct forgery *f)
{
    if (f->cause.type != ROCE_CM_CAUSE_BIND)
        return;
    f->address = (struct roce_cm_address){f->cause.source->ip, PORT + 1};
    f->cause.source = &f->address;
}

static void add_a_status(struct forgery *f)
{
    f->engine.cm.status = -EIO;
}

static void forget_to_swap_depths(struct forgery *f)
{
    f->cm_event.param.responder_resources = f->cm_event.param.initiator_depth;
}

static void lose_private_data(struct forgery *f)
{
    f->cm_event.param.private_data = f->bytes;
}

static void change_retry_count(struct forgery *f)
{
    f->bytes[REQ_RETRY_COUNT_BYTE] ^= 1;
}

static void set_a_reserved_bit(struct forgery *f)
{
    f->bytes[REQ_RESERVED_BYTE] = 1;
}

static void drop_at_once(struct forgery *f)
{
    f->engine.cm_send.lost = true;
}

static void change_hop_limit(struct forgery *f)
{
    f->bytes[HOP_LIMIT_BYTE]++;
}

static void change_read_depth(struct forgery *f)
{
    f->attr.max_dest_rd_atomic++;
}

static void hide_timewait_exit(struct forgery *f)
{
    f->deliveries = f->engine.cm.type != ROCE_CM_EVENT_TIMEWAIT_EXIT;
}

static const struct mistake mistakes[] = {
    {"a valid connect is refused", "cm-wrong-result", a_connection, NODE_A, ENGINE(CM_END),
     refuse_to_connect},
    {"an id never changes state", "cm-wrong-state", a_connection, NODE_A, ENGINE(CM_STATE), hide},
    {"an id gets another port", "cm-wrong-attribute", a_connection, NODE_B, ENGINE(CM_END),
     ask_for_another_port},
    {"an unknown id is listed", "cm-wrong-listing", an_idle_id, NODE_A, ENGINE(CM_END), hide},
    {"two ids get one port", "cm-bad-address-chosen", a_port_used_again, NODE_A, ENGINE(CM_END),
     hide_destruction},
    {"two connections get one id", "cm-bad-communication-id", a_communication_id_used_again, NODE_A,
     ENGINE(CM_END), hide_destruction},
    {"a connection lingers", "cm-wrong-object-count", a_late_device, NODE_B, ENGINE(CALL), hide},
    {"an event is raised twice", "cm-event-unexpected", a_connection, NODE_A, ENGINE(CM_EVENT),
     repeat},
    {"a request gives no event", "cm-event-missing", a_connection, NODE_B, ENGINE(CM_EVENT), hide},
    {"a success has a status", "cm-wrong-event", a_connection, NODE_A, ENGINE(CM_EVENT),
     add_a_status},
    {"the depths are not swapped", "cm-wrong-event-field", a_connection, NODE_B, ENGINE(CM_HANDLER),
     forget_to_swap_depths},
    {"private data is lost", "cm-wrong-event-field", a_connection, NODE_B, ENGINE(CM_HANDLER),
     lose_private_data},
    {"a handler runs twice", "cm-handler-unexpected", a_connection, NODE_A, ENGINE(CM_HANDLER),
     repeat},
    {"the last event is not delivered", "cm-handler-missing", a_connection, NODE_A,
     ENGINE(CM_HANDLER), hide_timewait_exit},
    {"a REQ is sent twice", "cm-message-unexpected", a_connection, NODE_A, ENGINE(CM_SEND), repeat},
    {"an accept sends no REP", "cm-message-missing", a_connection, NODE_B, ENGINE(CM_SEND), hide},
    {"a REQ has another retry count", "cm-wrong-message-field", a_connection, NODE_A,
     ENGINE(CM_SEND), change_retry_count},
    {"a REQ has a reserved bit", "cm-wrong-message-field", a_connection, NODE_A, ENGINE(CM_SEND),
     set_a_reserved_bit},
    {"a REQ is dropped for no reason", "cm-message-not-sent", a_connection, NODE_A, ENGINE(CM_SEND),
     drop_at_once},
    {"QP1 sends nothing", "cm-message-not-sent", a_connection, NODE_A, ENGINE(PACKET_OUT), hide},
    {"QP1 changes the hop limit", "cm-wrong-packet", a_connection, NODE_A, ENGINE(PACKET_OUT),
     change_hop_limit},
    {"QP1 keeps a message", "cm-message-not-taken", a_withdrawn_lookup, NODE_A, ENGINE(CM_END),
     hide_messages},
    {"the CM takes what never came", "cm-foreign-message-taken", a_connection, NODE_B,
     ENGINE(PACKET_IN), hide},
    {"a QP is moved twice", "cm-qp-call-unexpected", a_connection, NODE_A, ENGINE(CALL), repeat},
    {"a QP is not moved", "cm-qp-call-missing", a_connection, NODE_A, ENGINE(CALL), hide},
    {"a QP gets another depth", "cm-wrong-qp-attribute", a_connection, NODE_B, ENGINE(CALL),
     change_read_depth},
    {"a timeout comes late", "cm-timer-wrong", a_failed_resolution, NODE_A, ENGINE(CM_END),
     ask_for_less_patience},
    {"a timeout never comes", "cm-timer-missing", a_patient_resolution, NODE_A, ENGINE(CM_END),
     ask_for_less_patience},
};

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(mistakes)];

    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        tests[i] = test_of_mistake(&mistakes[i]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
