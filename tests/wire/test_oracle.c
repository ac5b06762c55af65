/* Each of the wire oracle's checks fires for its fault, and is silent without it. */
#include "saboteur.h"

#include "oracles/wire/rules.h"

#include <roce/cm.h>
#include <roce/mad.h>
#include <string.h>

enum {
    MTU = 256,
    PSN = 0x100, /* side a's first */
    THREE_PACKETS = 2 * MTU + 61,
    AT_IP_ID = 4,
    AT_UDP_LENGTH = 25,
    AT_BTH_FLAGS = 29,
    AT_LAST_PAD_BYTE = -5,
    UNUSED_OPCODE = 0x18,
};

/* Scenarios */

static void a_send(struct fixture *f)
{
    post_recv(&f->b, 0, THREE_PACKETS);
    post_send(&f->a, 0, THREE_PACKETS);
}

static void a_write(struct fixture *f)
{
    post_write(&f->a, 0, THREE_PACKETS);
}

static void two_reads(struct fixture *f)
{
    post_read(&f->a, 0, THREE_PACKETS);
    post_read(&f->a, 0, 8);
}

static void a_long_write(struct fixture *f)
{
    post_write(&f->a, 0, (ROCE_SEND_WINDOW + 8) * MTU);
}

static void a_lost_packet(struct fixture *f)
{
    fault_packet(f, 0, 1, RF_FATE_DROP);
    a_write(f);
}

static void a_lost_ack(struct fixture *f)
{
    fault_packet(f, 1, 0, RF_FATE_DROP);
    a_write(f);
}

static void a_lost_read_response(struct fixture *f)
{
    fault_packet(f, 1, 1, RF_FATE_DROP);
    post_read(&f->a, 0, 2 * MTU + THREE_PACKETS);
}

static void a_lost_atomic_ack(struct fixture *f)
{
    fault_packet(f, 1, 0, RF_FATE_DROP);
    post_request(&f->a, &(struct request){.opcode = ROCE_WR_ATOMIC_FETCH_AND_ADD, .length = 8});
}

static void a_cut_link(struct fixture *f)
{
    rf_link_set_state(f->run, 0, RF_LINK_CUT);
    post_write(&f->a, 0, 8);
}

static void no_receive(struct fixture *f)
{
    post_send(&f->a, 0, 8);
}

static void a_short_receive(struct fixture *f)
{
    post_recv(&f->b, 0, 8);
    post_send(&f->a, 0, 61);
}

static void a_forged_write(struct fixture *f)
{
    struct roce_headers headers = headers_to(&f->b, ROCE_OP_WRITE_ONLY, PSN);
    headers.ack_request = true;
    inject_packet(f, &headers, NULL);
}

/* The oracle is told of packets that no engine would send. */

static void tell_of(struct fixture *f, const struct side *side, enum roce_event_type type,
                    const struct roce_headers *headers, const uint8_t *payload)
{
    size_t length = roce_wire_length(headers);
    uint8_t *data = rf_scratch(f->run, length);
    size_t offset = roce_wire_encode(headers, data);
    if (payload)
        memcpy(data + offset, payload, headers->payload_length);
    roce_wire_seal(data, length);
    uint32_t qp = headers->source_qp == RF_GSI_QP ? 0 : roce_handle(side->qp);
    struct roce_event event = {type, qp, .packet = {data, length, false}};
    rf_sim_emit(f->run, &(struct rf_event){RF_EVENT_ENGINE, side->node, .engine = &event});
}

static void tell(struct fixture *f, const struct side *side, const struct roce_headers *headers)
{
    tell_of(f, side, ROCE_EVENT_PACKET_OUT, headers, NULL);
}

/* Node a sends it to a host, or takes it from one. */
static void tell_of_mad(struct fixture *f, enum roce_event_type type, enum rf_host host,
                        struct roce_mad mad)
{
    uint8_t bytes[ROCE_MAD_BYTES];
    struct roce_headers headers = headers_to(type == ROCE_EVENT_PACKET_OUT ? &f->b : &f->a,
                                             ROCE_TRANSPORT_UD | ROCE_OP_SEND_ONLY, 0);
    *(type == ROCE_EVENT_PACKET_OUT ? &headers.destination : &headers.source) =
        rf_host_gid(host, false);
    headers.dest_qp = headers.source_qp = RF_GSI_QP;
    headers.qkey = ROCE_GSI_QKEY;
    headers.payload_length = sizeof bytes;
    roce_mad_encode(&mad, bytes);
    tell_of(f, &f->a, type, &headers, bytes);
}

#define SENDS_TO(f, host, ...)                                                                     \
    tell_of_mad(f, ROCE_EVENT_PACKET_OUT, host, (struct roce_mad){__VA_ARGS__})
#define TAKES_FROM(f, host, ...)                                                                   \
    tell_of_mad(f, ROCE_EVENT_PACKET_TAKEN, host, (struct roce_mad){__VA_ARGS__})
#define SENDS(f, ...) SENDS_TO(f, RF_HOST_B, __VA_ARGS__)
#define TAKES(f, ...) TAKES_FROM(f, RF_HOST_B, __VA_ARGS__)

static void a_req_without_an_mtu(struct fixture *f)
{
    SENDS(f, .kind = ROCE_MAD_REQ);
}

static void a_rep_to_another_id(struct fixture *f)
{
    TAKES(f, .kind = ROCE_MAD_REQ, .local_comm_id = 1);
    SENDS(f, .kind = ROCE_MAD_REP, .remote_comm_id = 2);
}

static void a_rep_to_another_host(struct fixture *f)
{
    TAKES(f, .kind = ROCE_MAD_REQ, .local_comm_id = 1);
    SENDS_TO(f, RF_HOST_B2, .kind = ROCE_MAD_REP, .remote_comm_id = 1);
}

static void a_req_beyond_its_retries(struct fixture *f)
{
    SENDS(f, .kind = ROCE_MAD_REQ, .mtu = ROCE_MTU_256);
    SENDS(f, .kind = ROCE_MAD_REQ, .mtu = ROCE_MTU_256);
}

static void a_stale_connection_that_stays(struct fixture *f)
{
    TAKES(f, .kind = ROCE_MAD_REQ, .local_comm_id = 1, .qp_num = FIXTURE_PEER_QPN);
    SENDS(f, .kind = ROCE_MAD_REP, .local_comm_id = 9, .remote_comm_id = 1);
    TAKES(f, .kind = ROCE_MAD_RTU, .local_comm_id = 1, .remote_comm_id = 9);
    TAKES(f, .kind = ROCE_MAD_REQ, .local_comm_id = 2, .qp_num = FIXTURE_PEER_QPN);
    SENDS(f, .kind = ROCE_MAD_REJ, .remote_comm_id = 2, .status = ROCE_REJECT_STALE_CONNECTION);
}

static void a_send_from_the_error_state(struct fixture *f)
{
    struct roce_headers headers = headers_to(&f->b, ROCE_OP_SEND_ONLY, PSN);
    side_move(&f->a, ROCE_QPS_ERR);
    tell(f, &f->a, &headers);
}

static void tell_of_ack(struct fixture *f, uint8_t syndrome)
{
    struct roce_headers headers = headers_to(&f->a, ROCE_OP_ACK, PSN);
    headers.syndrome = syndrome;
    headers.msn = 1;
    headers.source_port = 0xc000 | f->a.qp_num * f->b.qp_num;
    tell(f, &f->b, &headers);
}

static void an_ack_after_a_failed_read(struct fixture *f)
{
    struct roce_event fault = {ROCE_EVENT_STEP, roce_handle(f->b.qp),
                               .step = {ROCE_ROLE_RESPONDER, .outcome = ROCE_OUTCOME_BAD_RKEY}};
    post_read(&f->a, 0, 8);
    fixture_run(f);
    rf_sim_emit(f->run, &(struct rf_event){RF_EVENT_ENGINE, f->b.node, .engine = &fault});
    tell_of_ack(f, ROCE_NAK_REMOTE_ACCESS);
    tell_of_ack(f, ROCE_ACK_NO_CREDITS);
}

static const struct fault {
    const char *check;
    void (*scenario)(struct fixture *f);
    struct sabotage sabotage;
} faults[] = {
    {"wire-ip-header", a_send, {SENT(ROCE_OP_ACK, 0), FLIP(AT_IP_ID)}},
    {"wire-malformed", a_send, {SENT(ROCE_OP_ACK, 0), FLIP(AT_UDP_LENGTH)}},
    {"wire-unknown-opcode", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(opcode, UNUSED_OPCODE)}},
    {"wire-icrc", a_send, {SENT(ROCE_OP_SEND_LAST, 0), FLIP(-1)}},
    {"wire-padding", a_send, {SENT(ROCE_OP_SEND_LAST, 0), FLIP(AT_LAST_PAD_BYTE)}},
    {"wire-payload-length", a_send, {SENT(ROCE_OP_SEND_MIDDLE, 0), SET_HEADER(payload_length, 8)}},
    {"wire-dma-length", a_write, {SENT(ROCE_OP_WRITE_LAST, 0), SET_HEADER(payload_length, 8)}},
    {"wire-header-bits", a_send, {SENT(ROCE_OP_SEND_FIRST, 0), SET_HEADER(solicited, true)}},
    {"wire-header-bits", a_send, {SENT(ROCE_OP_ACK, 0), FLIP(AT_BTH_FLAGS)}},
    {"wire-header-bits", a_send, {SENT(ROCE_OP_SEND_FIRST, 0), SET_HEADER(ack_request, true)}},
    {"wire-header-bits", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(migrated, true)}},
    {"wire-addressing", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(source_port, 0xc001)}},
    {"wire-syndrome", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(syndrome, 0x01)}},
    {"wire-syndrome", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(syndrome, 0x40)}},
    {"wire-addressing", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(dest_qp, 0x999)}},
    {"wire-addressing", a_send, {SET_ATTRIBUTE(ah_attr.traffic_class, 0x68)}},
    {"wire-opcode-order",
     a_send,
     {SENT(ROCE_OP_SEND_MIDDLE, 0), SET_HEADER(opcode, ROCE_OP_SEND_FIRST)}},
    {"wire-psn-order", a_send, {SENT(ROCE_OP_SEND_MIDDLE, 0), DO(DEED_HIDE)}},
    {"wire-retry-differs", a_lost_ack, {SENT(ROCE_OP_WRITE_FIRST, 1), SET_HEADER(rkey, 1)}},
    {"wire-read-retry-range",
     a_lost_read_response,
     {SENT(ROCE_OP_READ_REQUEST, 1), SET_HEADER(dma_length, 2 * MTU + THREE_PACKETS)}},
    {"wire-retry-count", a_cut_link, {SET_ATTRIBUTE(retry_cnt, 2)}},
    {"wire-retry-count", no_receive, {SET_ATTRIBUTE(rnr_retry, 2)}},
    {"wire-rnr-delay", no_receive, {SENT(ROCE_OP_SEND_ONLY, 1), DEED_EARLY, 0, 0, 1}},
    {"wire-rnr-delay", no_receive, {SET_ATTRIBUTE(min_rnr_timer, 13)}},
    {"wire-ack-unsent", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(psn, PSN + 3)}},
    {"wire-nak-psn", a_lost_packet, {SENT(ROCE_OP_ACK, 0), SET_HEADER(psn, PSN + 2)}},
    {"wire-nak-repeated", a_lost_packet, {SENT(ROCE_OP_ACK, 0), DO(DEED_TWICE)}},
    {"wire-after-fatal-nak", an_ack_after_a_failed_read, {0}},
    {"wire-response-kind",
     a_lost_atomic_ack,
     {SENT(ROCE_OP_ATOMIC_ACK, 0), SET_HEADER(opcode, ROCE_OP_ACK)}},
    /* Linux's rxe does this one. */
    {"wire-read-response-order",
     a_lost_read_response,
     {SENT(ROCE_OP_READ_RESPONSE_FIRST, 1), SET_HEADER(opcode, ROCE_OP_READ_RESPONSE_MIDDLE)}},
    {"wire-read-response-length",
     two_reads,
     {SENT(ROCE_OP_READ_RESPONSE_LAST, 0), SET_HEADER(payload_length, 64)}},
    {"wire-atomic-replay",
     a_lost_atomic_ack,
     {SENT(ROCE_OP_ATOMIC_ACK, 1), SET_HEADER(original, 1)}},
    {"wire-msn", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(msn, 0)}},
    {"wire-msn", a_send, {SENT(ROCE_OP_ACK, 0), SET_HEADER(msn, 2)}},
    {"wire-bad-request-accepted", a_write, {SET_ATTRIBUTE(qp_access_flags, 0)}},
    {"wire-bad-request-accepted", a_lost_ack, {DECIDED(ROCE_OP_WRITE_FIRST, 1, ROCE_OUTCOME_OK)}},
    {"wire-cm-format", a_req_without_an_mtu, {0}},
    {"wire-cm-answer", a_rep_to_another_id, {0}},
    {"wire-cm-answer", a_rep_to_another_host, {0}},
    {"wire-cm-retry", a_req_beyond_its_retries, {0}},
    {"wire-cm-stale-kept", a_stale_connection_that_stays, {0}},
    {"wire-bad-packet-taken", a_send, {TAKEN(ROCE_OP_ACK, 0), FLIP(-1)}},
    {"wire-bad-packet-taken", a_send, {TAKEN(ROCE_OP_ACK, 0), SET_HEADER(pkey, 0x8001)}},
    {"wire-qp-state", a_send_from_the_error_state, {0}},
    {"wire-not-as-posted", a_write, {SENT(ROCE_OP_WRITE_FIRST, 0), SET_HEADER(address, 0)}},
    {"wire-send-window", a_long_write, {TAKEN(ROCE_OP_ACK, 0), DO(DEED_HIDE)}},
    {"wire-read-depth", two_reads, {SET_ATTRIBUTE(max_rd_atomic, 1)}},
    {"wire-fence", two_reads, {ROCE_EVENT_POST_SEND, 0, 1, DO(DEED_FENCE)}},
    {"wire-retry-psn", a_lost_ack, {SENT(ROCE_OP_WRITE_FIRST, 1), DO(DEED_HIDE)}},
    {"wire-retry-uncaused", a_lost_ack, {ROCE_EVENT_TIMER, 0, 0, DO(DEED_HIDE)}},
    {"wire-ack-timeout", a_lost_ack, {SET_ATTRIBUTE(timeout, 9)}},
    {"wire-ack-timeout", a_lost_ack, {SET_ATTRIBUTE(timeout, 5)}},
    {"wire-gave-up-early", a_cut_link, {SET_ATTRIBUTE(retry_cnt, 4)}},
    {"wire-gave-up-early", no_receive, {SET_ATTRIBUTE(rnr_retry, 7)}},
    {"wire-success-unacknowledged", a_send, {TAKEN(ROCE_OP_ACK, 0), DO(DEED_HIDE)}},
    {"wire-good-request-refused",
     a_send,
     {DECIDED(ROCE_OP_SEND_LAST, 0, ROCE_OUTCOME_BAD_OPCODE_ORDER)}},
    /* And this one. */
    {"wire-nak-code",
     a_short_receive,
     {SENT(ROCE_OP_ACK, 0), SET_HEADER(syndrome, ROCE_NAK_REMOTE_OPERATION)}},
    {"wire-response-order", two_reads, {SENT(ROCE_OP_READ_RESPONSE_LAST, 0), DO(DEED_HIDE)}},
    {"wire-response-missing", a_forged_write, {SENT(ROCE_OP_ACK, 0), DO(DEED_HIDE)}},
};

static void (*scenario)(struct fixture *f);

static void play(struct fixture *f)
{
    scenario(f);
    fixture_advance(f, RF_SECOND);
    fixture_close(f);
}

static void a_fault_fires_its_check(void **state)
{
    static const struct sabotage none = {0};
    const struct fault *fault = *state;
    scenario = fault->scenario;
    if (fault->sabotage.deed)
        play(open_sabotaged(&none, false));
    expect_finding(open_sabotaged(&fault->sabotage, false), fault->check, play);
}

static void a_flow_label_left_at_zero_as_linux_does_is_a_finding(void **state)
{
    (void)state;
    static const struct sabotage sabotage = {SET_ATTRIBUTE(ah_attr.flow_label, 0x12345)};
    scenario = a_send;
    expect_finding(open_sabotaged(&sabotage, true), "wire-addressing", play);
}

/* Only the connection of b2 is established, so b's stale request calls for no DREQ. */
static void two_clients_may_use_the_same_communication_id(void **state)
{
    (void)state;
    static const struct sabotage none = {0};
    struct fixture *f = open_sabotaged(&none, false);
    TAKES_FROM(f, RF_HOST_B2, .kind = ROCE_MAD_REQ, .local_comm_id = 1, .guid = 2);
    SENDS_TO(f, RF_HOST_B2, .kind = ROCE_MAD_REP, .local_comm_id = 9, .remote_comm_id = 1);
    TAKES_FROM(f, RF_HOST_B2, .kind = ROCE_MAD_RTU, .local_comm_id = 1, .remote_comm_id = 9);
    TAKES(f, .kind = ROCE_MAD_REQ, .local_comm_id = 1, .qp_num = FIXTURE_PEER_QPN);
    TAKES(f, .kind = ROCE_MAD_REQ, .local_comm_id = 2, .qp_num = FIXTURE_PEER_QPN);
    SENDS(f, .kind = ROCE_MAD_REJ, .remote_comm_id = 2, .status = ROCE_REJECT_STALE_CONNECTION);
    fixture_close(f);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(faults) + 2] = {
        cmocka_unit_test(two_clients_may_use_the_same_communication_id),
        cmocka_unit_test(a_flow_label_left_at_zero_as_linux_does_is_a_finding),
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        tests[i + 2] = (struct CMUnitTest){.name = faults[i].check,
                                           .test_func = a_fault_fires_its_check,
                                           .initial_state = (void *)&faults[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
