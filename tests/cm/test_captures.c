/* One side's CM messages in Linux's captures are played into the engine, whose application does
 * what the other side's did. The host hands out the capture's ids, ports and QP numbers. */
#include "cm/scene.h"

#include <pcap/pcap.h>
#include <string.h>

enum {
    MAX_PACKETS = 32,
    MAX_PACKET_BYTES = 512,
    ETHERNET_BYTES = 14,
};

struct packet {
    uint8_t bytes[MAX_PACKET_BYTES];
    size_t length;
    unsigned node;
    struct roce_headers headers;
    const uint8_t *payload;
    struct roce_mad mad; /* its kind is 0 in other traffic */
};

struct replay {
    struct scene *s;
    unsigned node;
    struct roce_cm_id *listener;
    struct roce_cm_id *id;
    struct packet packets[MAX_PACKETS];
    size_t count;
};

static void read_packet(struct packet *packet, const uint8_t *bytes, size_t length)
{
    const struct roce_gid client = rf_host_gid(RF_HOST_A, false);
    size_t offset;

    assert_in_range(length, 1, MAX_PACKET_BYTES);
    memcpy(packet->bytes, bytes, length);
    packet->length = length;
    assert_ok(roce_wire_decode(packet->bytes, length, &packet->headers, &offset));
    packet->payload = packet->bytes + offset;
    packet->node = roce_gid_equal(&packet->headers.source, &client) ? NODE_A : NODE_B;
    if (packet->headers.dest_qp == ROCE_GSI_QPN)
        assert_ok(roce_mad_decode(packet->payload, packet->headers.payload_length, &packet->mad));
}

static void read_capture(struct replay *replay, const char *path)
{
    char error[PCAP_ERRBUF_SIZE];
    pcap_t *capture = pcap_open_offline(path, error);
    struct pcap_pkthdr *header;
    const uint8_t *frame;

    assert_non_null(capture);
    while (pcap_next_ex(capture, &header, &frame) == 1) {
        assert_true(replay->count < MAX_PACKETS);
        read_packet(&replay->packets[replay->count++], frame + ETHERNET_BYTES,
                    header->caplen - ETHERNET_BYTES);
    }
    pcap_close(capture);
    assert_true(replay->count >= 2);
}

static struct roce_cm_param offer_in(const struct roce_mad *mad)
{
    return (struct roce_cm_param){
        .responder_resources = mad->responder_resources,
        .initiator_depth = mad->initiator_depth,
        .retry_count = mad->retry_count,
        .rnr_retry_count = mad->rnr_retry_count,
        .qp_num = mad->qp_num,
    };
}

static void connect_as(struct replay *replay, const struct roce_mad *request)
{
    const struct roce_cm_param offer = offer_in(request);
    enum roce_cm_port_space space;
    struct roce_cm_address source;
    struct roce_cm_address destination;

    assert_ok(roce_mad_get_addresses(request, &space, &source, &destination));
    rf_sim_next_number(replay->s->run, NODE_A, ROCE_NUMBER_CM_ID, request->local_comm_id);
    replay->id = new_id(replay->s, NODE_A);
    assert_ok(roce_cm_bind(replay->id, &source));
    resolve(replay->s, replay->id, RF_HOST_B);
    assert_ok(roce_cm_connect(replay->id, &offer));
}

/* Makes the application's call that sends this message. */
static void provoke(struct replay *replay, const struct roce_mad *mad)
{
    const struct roce_cm_param offer = offer_in(mad);

    switch (mad->kind) {
    case ROCE_MAD_REQ:
    case ROCE_MAD_SIDR_REQ:
        connect_as(replay, mad);
        break;
    case ROCE_MAD_REP:
    case ROCE_MAD_SIDR_REP:
        replay->id = expect_request(replay->s, replay->listener);
        assert_ok(roce_cm_accept(replay->id, &offer));
        break;
    case ROCE_MAD_RTU:
        assert_ok(roce_cm_establish(replay->id));
        break;
    case ROCE_MAD_DREQ:
    case ROCE_MAD_DREP:
        assert_ok(roce_cm_disconnect(replay->id));
        break;
    default:
        break;
    }
    fixture_run(replay->s->f);
}

/* The sender chooses its GUID and first PSN, and a client its transaction ids. Every other bit,
 * reserved ones too, must be as Linux sent it. */
static void expect_same_message(struct replay *replay, const struct packet *theirs)
{
    const struct recorded_packet *ours = take_packet(replay->s->f, replay->node);
    uint8_t bytes[ROCE_MAD_BYTES];
    struct roce_mad mad;

    assert_non_null(ours);
    assert_int_equal(ours->headers.opcode, theirs->headers.opcode);
    assert_int_equal(ours->headers.pkey, theirs->headers.pkey);
    assert_int_equal(ours->headers.dest_qp, theirs->headers.dest_qp);
    assert_int_equal(ours->headers.source_qp, theirs->headers.source_qp);
    assert_int_equal(ours->headers.qkey, theirs->headers.qkey);
    assert_true(roce_gid_equal(&ours->headers.destination, &theirs->headers.destination));

    assert_ok(roce_mad_decode(ours->payload, ours->headers.payload_length, &mad));
    mad.guid = theirs->mad.guid;
    mad.starting_psn = theirs->mad.starting_psn;
    if (replay->node == NODE_A)
        mad.transaction_id = theirs->mad.transaction_id;
    roce_mad_encode(&mad, bytes);
    assert_memory_equal(bytes, theirs->payload, sizeof(bytes));
}

/* The id must tell our QP to send as Linux's did. */
static void expect_same_start(const struct replay *replay, const struct packet *first_request)
{
    struct roce_qp_attr attr;
    unsigned mask;

    assert_ok(roce_cm_init_qp_attr(replay->id, ROCE_QPS_RTR, &attr, &mask));
    assert_int_equal(attr.dest_qp_num, first_request->headers.dest_qp);
    assert_int_equal(attr.path_mtu, ROCE_MTU_1024);
    assert_ok(roce_cm_init_qp_attr(replay->id, ROCE_QPS_RTS, &attr, &mask));
    assert_int_equal(attr.sq_psn, first_request->headers.psn);
}

static void set_stage(struct replay *replay)
{
    const struct roce_mad *answer = &replay->packets[1].mad;
    bool udp = answer->kind == ROCE_MAD_SIDR_REP;

    replay->s = scene_open(
        &(struct fixture_options){FIXTURE_BARE, .type = udp ? ROCE_QPT_UD : ROCE_QPT_RC});
    for (unsigned node = 0; node < RF_NODES; node++)
        rf_sim_remove_device(replay->s->run, node);
    assert_ok(rf_sim_add_device(replay->s->run, replay->node, ROCE_MTU_1024));
    if (replay->node == NODE_B && answer->kind != ROCE_MAD_REJ) {
        replay->listener = new_listener(replay->s, NODE_B, 0);
        rf_sim_next_number(replay->s->run, NODE_B, ROCE_NUMBER_CM_ID, answer->local_comm_id);
    }
}

/* Returns with the id's events still to be taken. */
static void play(struct replay *replay, const char *path, unsigned node)
{
    bool started = false;

    *replay = (struct replay){.node = node};
    read_capture(replay, path);
    set_stage(replay);
    for (const struct packet *packet = replay->packets; packet < replay->packets + replay->count;
         packet++) {
        if (packet->mad.kind && packet->node == node) {
            provoke(replay, &packet->mad);
            expect_same_message(replay, packet);
        } else if (packet->mad.kind) {
            rf_link_inject(replay->s->run, packet->bytes, packet->length);
            fixture_run(replay->s->f);
        } else if (packet->node == node && !started &&
                   packet->headers.opcode < ROCE_OP_READ_RESPONSE_FIRST) {
            expect_same_start(replay, packet);
            started = true;
        }
    }
    expect_no_packet(replay->s->f, node);
}

static void rping_in_both_roles(void **unused)
{
    struct replay replay;

    (void)unused;
    for (unsigned node = NODE_A; node <= NODE_B; node++) {
        play(&replay, CAPTURES "/cm-rping.pcap", node);
        expect_event(replay.s, replay.id,
                     node == NODE_A ? ROCE_CM_EVENT_CONNECT_RESPONSE : ROCE_CM_EVENT_ESTABLISHED,
                     0);
        expect_event(replay.s, replay.id, ROCE_CM_EVENT_DISCONNECTED, 0);
        scene_close(replay.s);
    }
}

static void no_listener_in_both_roles(void **unused)
{
    struct replay replay;

    (void)unused;
    for (unsigned node = NODE_A; node <= NODE_B; node++) {
        play(&replay, CAPTURES "/cm-reject-no-listener.pcap", node);
        if (node == NODE_A)
            expect_event(replay.s, replay.id, ROCE_CM_EVENT_REJECTED, 8);
        scene_close(replay.s);
    }
}

static void udaddy_in_both_roles(void **unused)
{
    struct replay replay;

    (void)unused;
    for (unsigned node = NODE_A; node <= NODE_B; node++) {
        play(&replay, CAPTURES "/cm-udaddy-sidr.pcap", node);
        if (node == NODE_A) {
            const struct roce_headers *first_datagram = &replay.packets[2].headers;
            const struct roce_cm_event *event =
                expect_event(replay.s, replay.id, ROCE_CM_EVENT_ESTABLISHED, 0);

            assert_int_equal(event->param.qp_num, first_datagram->dest_qp);
            assert_int_equal(event->param.qkey, first_datagram->qkey);
        }
        scene_close(replay.s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rping_in_both_roles),
        cmocka_unit_test(no_listener_in_both_roles),
        cmocka_unit_test(udaddy_in_both_roles),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
