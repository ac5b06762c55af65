/* Binding, resolving and listening. */
#include "cm/scene.h"

static int bind_to(struct roce_cm_id *id, enum rf_host host, bool ipv6)
{
    return roce_cm_bind(id, &(struct roce_cm_address){rf_host_gid(host, ipv6), SERVICE});
}

static struct roce_cm_id *id_with(struct scene *s, enum roce_cm_option option)
{
    struct roce_cm_id *id = new_id(s, NODE_A);

    assert_ok(roce_cm_set_option(id, option, 1));
    return id;
}

static void overlapping_addresses_cannot_share_a_port(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *first = new_id(s, NODE_A);
    struct roce_cm_id *second = new_id(s, NODE_A);

    (void)unused;
    assert_int_equal(bind_to(first, RF_HOST_B, false), -EADDRNOTAVAIL);
    assert_ok(bind_to(first, RF_HOST_A, false));
    assert_int_equal(bind_to(first, RF_HOST_A, true), -EINVAL);
    assert_int_equal(bind_to(second, RF_HOST_A, false), -EADDRINUSE);
    assert_int_equal(bind_to(second, RF_HOST_ANY, false), -EADDRINUSE);
    assert_int_equal(bind_to(second, RF_HOST_ANY, true), -EADDRINUSE);
    assert_ok(bind_to(id_with(s, ROCE_CM_OPTION_AFONLY), RF_HOST_ANY, true));
    roce_cm_destroy_id(first);
    assert_ok(bind_to(second, RF_HOST_ANY, false));
    scene_close(s);
}

static void a_reused_address_has_no_listener(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *first = id_with(s, ROCE_CM_OPTION_REUSEADDR);
    struct roce_cm_id *second = id_with(s, ROCE_CM_OPTION_REUSEADDR);

    (void)unused;
    assert_ok(bind_to(first, RF_HOST_A, false));
    assert_ok(bind_to(second, RF_HOST_A, false));
    assert_int_equal(roce_cm_set_option(first, ROCE_CM_OPTION_REUSEADDR, 0), -EINVAL);
    assert_int_equal(roce_cm_listen(first, 0), -EADDRINUSE);
    roce_cm_destroy_id(second);
    assert_ok(roce_cm_listen(first, 0));
    assert_int_equal(bind_to(id_with(s, ROCE_CM_OPTION_REUSEADDR), RF_HOST_A, false), -EADDRINUSE);
    scene_close(s);
}

static void calls_out_of_order_or_range_fail(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *id = new_id(s, NODE_A);
    const struct roce_cm_address ipv4 = address_of(RF_HOST_B, SERVICE);
    const struct roce_cm_address ipv6 = {rf_host_gid(RF_HOST_A, true), 0};

    (void)unused;
    assert_int_equal(roce_cm_create_id(rf_engine(s->run, NODE_A), ROCE_CM_PS_TCP, NULL, s, &id),
                     -EINVAL);
    assert_int_equal(roce_cm_resolve_route(id), -EINVAL);
    assert_int_equal(roce_cm_connect(id, &(struct roce_cm_param){0}), -EINVAL);
    assert_int_equal(roce_cm_disconnect(id), -EINVAL);
    assert_int_equal(roce_cm_set_option(id, ROCE_CM_OPTION_MAX_RETRIES, 16), -EINVAL);
    assert_int_equal(roce_cm_set_option(id, ROCE_CM_OPTION_MAX_RETRIES + 1, 0), -EINVAL);
    assert_int_equal(roce_cm_resolve_addr(id, &ipv6, &ipv4, 0), -EINVAL);
    assert_int_equal(info_of(id).state, ROCE_CM_ID_IDLE);

    assert_ok(roce_cm_listen(id, 0));
    assert_int_not_equal(info_of(id).source.port, 0);
    assert_int_equal(roce_cm_listen(id, 0), -EINVAL);
    assert_int_equal(roce_cm_resolve_addr(id, NULL, &ipv4, 0), -EINVAL);
    scene_close(s);
}

static void an_unreachable_address_fails_at_its_timeout_and_can_be_replaced(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *id = new_id(s, NODE_A);
    const struct roce_cm_address nowhere = address_of(RF_HOST_NOWHERE, SERVICE);

    (void)unused;
    assert_ok(roce_cm_resolve_addr(id, NULL, &nowhere, 100));
    assert_int_equal(roce_cm_resolve_addr(id, NULL, &nowhere, 100), -EINVAL);
    fixture_advance(s->f, 99 * RF_MILLISECOND);
    expect_no_event(s, id);
    fixture_advance(s->f, RF_MILLISECOND);
    expect_event(s, id, ROCE_CM_EVENT_ADDR_ERROR, -EHOSTUNREACH);
    resolve(s, id, RF_HOST_B);
    assert_int_equal(info_of(id).path_count, 1);
    scene_close(s);
}

static void resolve_again_and_destroy(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    const struct roce_cm_address address = address_of(RF_HOST_B, SERVICE);

    (void)event;
    assert_ok(roce_cm_resolve_addr(id, NULL, &address, 0));
    roce_cm_destroy_id(id);
}

static void destruction_cancels_a_resolution_that_a_handler_began(void **unused)
{
    struct scene *s = scene_open(NULL);
    const struct roce_cm_address nowhere = address_of(RF_HOST_NOWHERE, SERVICE);

    (void)unused;
    s->also = resolve_again_and_destroy;
    rf_sim_schedule(s->run, &(struct rf_schedule){.preempt_percent = 100});
    assert_ok(roce_cm_resolve_addr(new_id(s, NODE_A), NULL, &nowhere, 0));
    fixture_advance(s->f, RF_SECOND);
    assert_int_equal(s->event_count, 1);
    scene_close(s);
}

static void a_wildcard_destination_is_this_host(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_A, 0);

    (void)unused;
    assert_ok(roce_cm_connect(new_client(s, RF_HOST_ANY), &(struct roce_cm_param){0}));
    expect_request(s, listener);
    scene_close(s);
}

static void a_wildcard_listener_follows_devices_as_they_come_and_go(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_listener(s, NODE_B, 0);

    (void)unused;
    assert_ok(rf_sim_add_device(s->run, RF_HOST_B2, 0));
    assert_ok(roce_cm_connect(new_client(s, RF_HOST_B2), &(struct roce_cm_param){0}));
    struct roce_cm_id *server = expect_request(s, listener);
    assert_ptr_equal(info_of(server).device, rf_sim_device(s->run, RF_HOST_B2));

    rf_sim_remove_device(s->run, RF_HOST_B2);
    expect_event(s, server, ROCE_CM_EVENT_DEVICE_REMOVAL, 0);
    expect_no_event(s, listener);
    assert_ok(roce_cm_connect(new_client(s, RF_HOST_B), &(struct roce_cm_param){0}));
    expect_request(s, listener);
    scene_close(s);
}

static void a_bound_listener_hears_only_its_address_and_ends_with_its_device(void **unused)
{
    struct scene *s = scene_open(NULL);
    struct roce_cm_id *listener = new_id(s, NODE_B);
    struct roce_cm_id *client = new_client(s, RF_HOST_B);

    (void)unused;
    assert_ok(bind_to(listener, RF_HOST_B, true));
    assert_ok(roce_cm_listen(listener, 0));
    assert_ok(roce_cm_connect(client, &(struct roce_cm_param){0}));
    expect_event(s, client, ROCE_CM_EVENT_REJECTED, ROCE_REJECT_INVALID_SERVICE_ID);
    rf_sim_remove_device(s->run, RF_HOST_B);
    expect_event(s, listener, ROCE_CM_EVENT_DEVICE_REMOVAL, 0);
    scene_close(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_addresses_cannot_share_a_port),
        cmocka_unit_test(a_reused_address_has_no_listener),
        cmocka_unit_test(calls_out_of_order_or_range_fail),
        cmocka_unit_test(an_unreachable_address_fails_at_its_timeout_and_can_be_replaced),
        cmocka_unit_test(destruction_cancels_a_resolution_that_a_handler_began),
        cmocka_unit_test(a_wildcard_destination_is_this_host),
        cmocka_unit_test(a_wildcard_listener_follows_devices_as_they_come_and_go),
        cmocka_unit_test(a_bound_listener_hears_only_its_address_and_ends_with_its_device),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
