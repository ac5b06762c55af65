#include "cm/scene.h"

#include <stdlib.h>
#include <string.h>

struct scene *scene_open(const struct fixture_options *options)
{
    struct fixture_options unconnected = options ? *options : (struct fixture_options){0};
    struct scene *s = calloc(1, sizeof(*s));

    assert_non_null(s);
    unconnected.unconnected = true;
    s->f = fixture_open(&unconnected);
    s->run = s->f->run;
    s->peer_pkey = 0xffff;
    return s;
}

void scene_close(struct scene *s)
{
    for (unsigned node = 0; node < RF_NODES; node++) {
        struct roce_cm_id *id;

        while ((id = roce_cm_next_id(rf_engine(s->run, node), NULL)))
            roce_cm_destroy_id(id);
    }
    fixture_close(s->f);
    free(s);
}

struct roce_cm_address address_of(enum rf_host host, uint16_t port)
{
    return (struct roce_cm_address){rf_host_gid(host, false), port};
}

struct roce_cm_info info_of(const struct roce_cm_id *id)
{
    struct roce_cm_info info;

    roce_cm_query(id, &info);
    return info;
}

static void keep_event(struct roce_cm_id *id, const struct roce_cm_event *event)
{
    struct scene *s = roce_cm_context(id);

    assert_true(s->event_count < SCENE_MAX_EVENTS);
    struct kept_event *kept = &s->events[s->event_count++];
    kept->id = id;
    kept->event = *event;
    if (event->param.private_data_len)
        kept->event.param.private_data =
            memcpy(kept->data, event->param.private_data, event->param.private_data_len);
    if (s->also)
        s->also(id, event);
}

struct roce_cm_id *new_id(struct scene *s, unsigned node)
{
    bool udp = s->f->options.type == ROCE_QPT_UD;
    struct roce_engine *engine = rf_engine(s->run, node);
    struct roce_cm_id *id = NULL;
    int error = -ENOMEM;

    /* One allocation may have been set to fail. */
    for (int tries = 0; tries < 2 && error == -ENOMEM; tries++)
        error =
            roce_cm_create_id(engine, udp ? ROCE_CM_PS_UDP : ROCE_CM_PS_TCP, keep_event, s, &id);
    assert_ok(error);
    return id;
}

struct roce_cm_id *new_listener(struct scene *s, unsigned node, uint32_t backlog)
{
    struct roce_cm_id *id = new_id(s, node);

    assert_ok(roce_cm_bind(id, &(struct roce_cm_address){.port = SERVICE}));
    assert_ok(roce_cm_listen(id, backlog));
    return id;
}

void resolve(struct scene *s, struct roce_cm_id *id, enum rf_host to)
{
    const struct roce_cm_address destination = {rf_host_gid(to, s->f->options.ipv6), SERVICE};

    assert_ok(roce_cm_resolve_addr(id, NULL, &destination, 0));
    fixture_advance(s->f, 0);
    expect_event(s, id, ROCE_CM_EVENT_ADDR_RESOLVED, 0);
    assert_ok(roce_cm_resolve_route(id));
    expect_event(s, id, ROCE_CM_EVENT_ROUTE_RESOLVED, 0);
}

struct roce_cm_id *new_client(struct scene *s, enum rf_host to)
{
    struct roce_cm_id *id = new_id(s, NODE_A);

    resolve(s, id, to);
    return id;
}

void scene_request(struct scene *s)
{
    const struct roce_cm_param offer = {
        .responder_resources = 2, .initiator_depth = 3, .retry_count = 5, .rnr_retry_count = 6};

    if (!s->listener)
        s->listener = new_listener(s, s->f->b.node, 0);
    s->client = new_client(s, s->f->b.node);
    assert_ok(roce_cm_attach_qp(s->client, s->f->a.qp));
    assert_ok(roce_cm_connect(s->client, &offer));
    s->server = expect_request(s, s->listener);
    assert_ok(roce_cm_attach_qp(s->server, s->f->b.qp));
}

void scene_connect(struct scene *s)
{
    scene_request(s);
    assert_ok(roce_cm_accept(s->server, NULL));
    expect_event(s, s->client, ROCE_CM_EVENT_ESTABLISHED, 0);
    expect_event(s, s->server, ROCE_CM_EVENT_ESTABLISHED, 0);
    skip_packets(s->f, RF_ANY_SENDER);
}

const struct kept_event *take_event(struct scene *s, const struct roce_cm_id *id)
{
    fixture_run(s->f);
    for (struct kept_event *kept = s->events; kept < s->events + s->event_count; kept++) {
        if (!kept->taken && (kept->event.listener ? kept->event.listener : kept->id) == id) {
            kept->taken = true;
            return kept;
        }
    }
    return NULL;
}

static const struct kept_event *expect_kept(struct scene *s, const struct roce_cm_id *id,
                                            enum roce_cm_event_type type)
{
    const struct kept_event *kept = take_event(s, id);

    assert_string_equal(kept ? roce_cm_event_name(kept->event.type) : "no event",
                        roce_cm_event_name(type));
    return kept;
}

const struct roce_cm_event *expect_event(struct scene *s, const struct roce_cm_id *id,
                                         enum roce_cm_event_type type, int status)
{
    const struct kept_event *kept = expect_kept(s, id, type);

    assert_int_equal(kept->event.status, status);
    return &kept->event;
}

struct roce_cm_id *expect_request(struct scene *s, const struct roce_cm_id *listener)
{
    return expect_kept(s, listener, ROCE_CM_EVENT_CONNECT_REQUEST)->id;
}

void expect_no_event(struct scene *s, const struct roce_cm_id *id)
{
    const struct kept_event *kept = take_event(s, id);

    if (kept)
        fail_msg("unexpected %s", roce_cm_event_name(kept->event.type));
}

struct roce_mad take_mad(struct scene *s, unsigned node)
{
    const struct recorded_packet *packet;
    struct roce_mad mad = {0};

    fixture_run(s->f);
    while ((packet = take_packet(s->f, node)) && packet->headers.dest_qp != ROCE_GSI_QPN)
        continue;
    if (packet)
        assert_ok(roce_mad_decode(packet->payload, packet->headers.payload_length, &mad));
    return mad;
}

struct roce_mad expect_mad(struct scene *s, unsigned node, unsigned kind)
{
    struct roce_mad mad = take_mad(s, node);

    assert_string_equal(mad.kind ? roce_mad_name(mad.kind) : "none",
                        kind ? roce_mad_name(kind) : "none");
    return mad;
}

struct roce_mad peer_message(enum roce_mad_kind kind, const struct roce_cm_id *id)
{
    const struct roce_cm_info info = id ? info_of(id) : (struct roce_cm_info){0};
    const struct roce_cm_address source = address_of(RF_HOST_PEER, 1234);
    const struct roce_cm_address destination = address_of(RF_HOST_A, SERVICE);
    struct roce_mad mad = {
        .kind = kind,
        .transaction_id = PEER_TRANSACTION,
        .local_comm_id = kind == ROCE_MAD_SIDR_REP ? info.local_comm_id : PEER_COMM_ID,
        .remote_comm_id = info.local_comm_id,
        .pkey = 0xffff,
        .qp_num = kind == ROCE_MAD_DREQ || kind == ROCE_MAD_LAP ? info.qp_num : FIXTURE_PEER_QPN,
        .guid = PEER_GUID,
        .starting_psn = PEER_PSN,
        .mtu = ROCE_MTU_1024,
        .local_response_timeout = 14,
        .local_gid = source.ip,
        .remote_gid = destination.ip,
        .hop_limit = 64,
        .ack_timeout = 17,
        .subject = info.connection_state >= ROCE_CM_REP_SENT ? ROCE_SUBJECT_REP : ROCE_SUBJECT_REQ,
        .service_timeout = 24,
        .status = kind == ROCE_MAD_REJ ? ROCE_REJECT_CONSUMER : 0,
    };

    if (kind == ROCE_MAD_REQ || kind == ROCE_MAD_SIDR_REQ)
        roce_mad_set_addresses(&mad, kind == ROCE_MAD_REQ ? ROCE_CM_PS_TCP : ROCE_CM_PS_UDP,
                               &source, &destination);
    return mad;
}

void peer_send_bytes(struct scene *s, const uint8_t *bytes, uint32_t length)
{
    const struct roce_headers headers = {
        .source = rf_host_gid(RF_HOST_PEER, false),
        .destination = rf_host_gid(RF_HOST_A, false),
        .hop_limit = 64,
        .source_port = 0xc000,
        .dest_port = ROCE_UDP_PORT,
        .opcode = ROCE_TRANSPORT_UD | ROCE_OP_SEND_ONLY,
        .pkey = s->peer_pkey,
        .dest_qp = ROCE_GSI_QPN,
        .qkey = ROCE_GSI_QKEY,
        .source_qp = ROCE_GSI_QPN,
        .payload_length = length,
    };

    inject_packet(s->f, &headers, bytes);
}

void peer_send(struct scene *s, const struct roce_mad *mad)
{
    uint8_t bytes[ROCE_MAD_BYTES];

    roce_mad_encode(mad, bytes);
    peer_send_bytes(s, bytes, sizeof(bytes));
    fixture_run(s->f);
}

void peer_says(struct scene *s, enum roce_mad_kind kind, const struct roce_cm_id *id)
{
    const struct roce_mad mad = peer_message(kind, id);

    peer_send(s, &mad);
}

void expect_traffic(struct side *from, struct side *to)
{
    uint64_t receive = post_recv(to, 0, 100);
    uint64_t send = post_send(from, 200, 61);

    fixture_run(from->fixture);
    expect_completion(from, send, ROCE_WC_SUCCESS);
    expect_completion(to, receive, ROCE_WC_SUCCESS);
    expect_same_bytes(from, 200, to, 0, 61);
}
