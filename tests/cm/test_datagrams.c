/* The UDP port space: finding a UD QP, and multicast. */
#include "cm/scene.h"

static const struct fixture_options ud = {.type = ROCE_QPT_UD};

/* Sends from side a to where an event points, and returns whether side b got it. */
static bool arrives(struct scene *s, const struct roce_cm_event *where)
{
    struct roce_sge sge = side_sge(&s->f->a, 0, 16);
    struct roce_ud_wr wr = {{.sg_list = &sge, .num_sge = 1, .opcode = ROCE_WR_SEND},
                            .remote_qpn = where->param.qp_num,
                            .remote_qkey = where->param.qkey};
    struct roce_wc wc;

    assert_ok(roce_ah_create(s->f->a.pd, &where->ah_attr, &wr.ah));
    post_recv(&s->f->b, 0, 100);
    assert_ok(roce_post_send(s->f->a.qp, &wr.wr, NULL));
    roce_ah_destroy(wr.ah);
    fixture_run(s->f);
    return roce_cq_poll(s->f->b.cq, 1, &wc) && wc.status == ROCE_WC_SUCCESS;
}

static void a_client_learns_the_servers_qp_and_key(void **unused)
{
    struct scene *s = scene_open(&ud);

    (void)unused;
    scene_request(s);
    assert_ok(roce_cm_accept(s->server, &(struct roce_cm_param){"hello", 6, .qkey = 0x55}));
    const struct roce_cm_event *event = expect_event(s, s->client, ROCE_CM_EVENT_ESTABLISHED, 0);
    assert_string_equal(event->param.private_data, "hello");
    assert_int_equal(event->param.qkey, 0x55);
    assert_true(arrives(s, event));
    scene_close(s);
}

static void a_refusal_and_a_missing_service_differ(void **unused)
{
    struct scene *s = scene_open(&ud);
    struct roce_cm_id *early = new_client(s, RF_HOST_B);

    (void)unused;
    assert_ok(roce_cm_connect(early, &(struct roce_cm_param){0}));
    expect_event(s, early, ROCE_CM_EVENT_UNREACHABLE, ROCE_SIDR_UNSUPPORTED);
    scene_request(s);
    assert_ok(roce_cm_reject(s->server, 0, NULL, 0));
    expect_event(s, s->client, ROCE_CM_EVENT_UNREACHABLE, ROCE_SIDR_REJECT);
    scene_close(s);
}

static struct roce_cm_id *member(struct scene *s, struct side *side)
{
    struct roce_cm_id *id = new_id(s, side->node);

    assert_ok(roce_cm_bind(id, &(struct roce_cm_address){side->gid, 0}));
    assert_ok(roce_cm_attach_qp(id, side->qp));
    return id;
}

static void a_member_gets_the_groups_datagrams_until_it_leaves(void **unused)
{
    struct scene *s = scene_open(&ud);
    const struct roce_gid group = rf_host_gid(RF_HOST_GROUP_1, false);
    struct roce_cm_id *sender = member(s, &s->f->a);
    struct roce_cm_id *receiver = member(s, &s->f->b);

    (void)unused;
    assert_ok(roce_cm_join(sender, &group, true, s));
    assert_ok(roce_cm_join(receiver, &group, false, NULL));
    assert_int_equal(roce_cm_join(receiver, &group, false, NULL), -EADDRINUSE);
    const struct roce_cm_event *event = expect_event(s, sender, ROCE_CM_EVENT_MULTICAST_JOIN, 0);
    assert_ptr_equal(event->join_context, s);
    assert_true(arrives(s, event));

    assert_ok(roce_cm_leave(receiver, &group));
    assert_int_equal(roce_cm_leave(receiver, &group), -EADDRNOTAVAIL);
    assert_false(arrives(s, event));
    scene_close(s);
}

static void leaving_at_once_drops_the_joins_event(void **unused)
{
    struct scene *s = scene_open(&ud);
    const struct roce_gid groups[] = {rf_host_gid(RF_HOST_GROUP_1, false),
                                      rf_host_gid(RF_HOST_GROUP_2, false)};
    struct roce_cm_id *id = member(s, &s->f->a);

    (void)unused;
    assert_int_equal(roce_cm_join(id, &s->f->b.gid, false, NULL), -EINVAL);
    assert_ok(roce_cm_join(id, &groups[0], false, NULL));
    assert_ok(roce_cm_join(id, &groups[1], false, NULL));
    assert_ok(roce_cm_leave(id, &groups[1]));
    assert_memory_equal(&expect_event(s, id, ROCE_CM_EVENT_MULTICAST_JOIN, 0)->ah_attr.dgid,
                        &groups[0], sizeof(groups[0]));
    expect_no_event(s, id);
    scene_close(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_learns_the_servers_qp_and_key),
        cmocka_unit_test(a_refusal_and_a_missing_service_differ),
        cmocka_unit_test(a_member_gets_the_groups_datagrams_until_it_leaves),
        cmocka_unit_test(leaving_at_once_drops_the_joins_event),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
