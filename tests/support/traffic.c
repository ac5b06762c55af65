/* The fixture's work requests, completions, memory and packets. */
#include "support/fixture.h"

#include <inttypes.h>
#include <string.h>

enum {
    PEER_SOURCE_PORT = 0xc000,
    DEFAULT_PKEY = 0xffff,
    HOP_LIMIT = 64,
};

struct roce_sge side_sge(const struct side *side, uint64_t offset, uint32_t length)
{
    return (struct roce_sge){side->address + offset, length, side->key};
}

static int post_typed(struct side *side, const struct request *request, struct roce_send_wr wr)
{
    const struct side *other = side_other(side);
    uint64_t target = other->address + request->remote_offset;
    uint32_t rkey = request->rkey ? request->rkey : other->key;
    struct roce_rdma_wr rdma = {wr, target, rkey};
    struct roce_atomic_wr atomic = {wr, target, rkey, request->compare_add, request->swap};
    struct roce_flush_wr flush = {wr, target, rkey, request->length, .type = ROCE_FLUSH_GLOBAL};
    struct roce_ud_wr datagram = {wr, side->ah, other->qp_num, FIXTURE_QKEY};

    switch (request->opcode) {
    case ROCE_WR_RDMA_WRITE:
    case ROCE_WR_RDMA_WRITE_WITH_IMM:
    case ROCE_WR_RDMA_READ:
    case ROCE_WR_ATOMIC_WRITE:
        return roce_post_send(side->qp, &rdma.wr, NULL);
    case ROCE_WR_ATOMIC_CMP_AND_SWP:
    case ROCE_WR_ATOMIC_FETCH_AND_ADD:
        return roce_post_send(side->qp, &atomic.wr, NULL);
    case ROCE_WR_FLUSH:
        flush.wr.num_sge = 0;
        return roce_post_send(side->qp, &flush.wr, NULL);
    default:
        return roce_post_send(side->qp, side->ah ? &datagram.wr : &wr, NULL);
    }
}

uint64_t post_request(struct side *side, const struct request *request)
{
    struct roce_sge sge = side_sge(side, request->offset, request->length);
    struct roce_send_wr wr = {
        .wr_id = ++side->fixture->last_wr_id,
        .sg_list = &sge,
        .num_sge = request->length != 0,
        .opcode = request->opcode,
        .send_flags = request->flags | (request->unsignaled ? 0 : ROCE_SEND_SIGNALED),
        .imm_data = request->immediate,
    };

    if (request->lkey)
        sge.lkey = request->lkey;
    assert_int_equal(post_typed(side, request, wr), 0);
    return wr.wr_id;
}

static uint64_t post_plain(struct side *side, enum roce_wr_opcode opcode, uint64_t offset,
                           uint32_t length)
{
    return post_request(side, &(struct request){opcode, offset, length, .remote_offset = offset});
}

uint64_t post_send(struct side *side, uint64_t offset, uint32_t length)
{
    return post_plain(side, ROCE_WR_SEND, offset, length);
}

uint64_t post_write(struct side *side, uint64_t offset, uint32_t length)
{
    return post_plain(side, ROCE_WR_RDMA_WRITE, offset, length);
}

uint64_t post_read(struct side *side, uint64_t offset, uint32_t length)
{
    return post_plain(side, ROCE_WR_RDMA_READ, offset, length);
}

uint64_t post_recv(struct side *side, uint64_t offset, uint32_t length)
{
    struct roce_sge sge = side_sge(side, offset, length);
    struct roce_recv_wr wr = {
        .wr_id = ++side->fixture->last_wr_id, .sg_list = &sge, .num_sge = length != 0};
    int error =
        side->srq ? roce_post_srq_recv(side->srq, &wr, NULL) : roce_post_recv(side->qp, &wr, NULL);

    assert_int_equal(error, 0);
    return wr.wr_id;
}

struct roce_wc expect_completion(struct side *side, uint64_t wr_id, enum roce_wc_status status)
{
    struct roce_wc wc = {0};

    if (!roce_cq_poll(side->cq, 1, &wc))
        fail_msg("request %" PRIu64 " has no completion", wr_id);
    if (wc.wr_id != wr_id || wc.status != status)
        fail_msg("expected request %" PRIu64 " with %s, but got %" PRIu64 " with %s", wr_id,
                 roce_wc_status_name(status), wc.wr_id, roce_wc_status_name(wc.status));
    return wc;
}

void expect_no_completion(struct side *side)
{
    struct roce_wc wc;

    if (roce_cq_poll(side->cq, 1, &wc))
        fail_msg("request %" PRIu64 " has completed, with %s", wc.wr_id,
                 roce_wc_status_name(wc.status));
}

const uint8_t *side_bytes(const struct side *side, uint64_t offset, size_t length)
{
    const uint8_t *bytes =
        rf_sim_peek(side->fixture->run, side->node, side->address + offset, length);

    assert_non_null(bytes);
    return bytes;
}

void expect_same_bytes(const struct side *one, uint64_t one_offset, const struct side *other,
                       uint64_t other_offset, size_t length)
{
    assert_memory_equal(side_bytes(one, one_offset, length),
                        side_bytes(other, other_offset, length), length);
}

void expect_untouched(const struct side *side, uint64_t offset, size_t length)
{
    uint8_t *pattern = rf_scratch(side->fixture->run, length);

    rf_pattern(side->address + offset, pattern, length);
    assert_memory_equal(side_bytes(side, offset, length), pattern, length);
}

/* The packets that are not yet taken, oldest first. */
struct records {
    struct recorded_packet *first;
    struct recorded_packet **end;
};

static void record(struct rf_run *run, void *state, const struct rf_event *event)
{
    struct records *records = state;

    if (event->type != RF_EVENT_LINK || event->link.fate == RF_FATE_REFUSE)
        return;

    struct recorded_packet *packet = rf_scratch(run, sizeof(*packet));
    size_t length = event->link.length;
    uint8_t *data = memcpy(rf_scratch(run, length), event->link.data, length);
    size_t payload = 0;

    *packet = (struct recorded_packet){event->node, event->time, event->link.fate, data,
                                       .length = length};
    if (roce_wire_decode(data, length, &packet->headers, &payload))
        packet->headers = (struct roce_headers){0};
    packet->payload = data + payload;
    *(records->first ? records->end : &records->first) = packet;
    records->end = &packet->next;
}

const struct rf_plugin fixture_recorder = {
    .version = RF_PLUGIN_VERSION,
    .name = "recorder",
    .state_size = sizeof(struct records),
    .observe = record,
};

const struct recorded_packet *take_packet(struct fixture *fixture, unsigned sender)
{
    struct records *records = rf_state_of(fixture->run, &fixture_recorder);
    struct recorded_packet **link = &records->first;

    while (*link && sender != RF_ANY_SENDER && (*link)->sender != sender)
        link = &(*link)->next;

    struct recorded_packet *packet = *link;

    if (packet)
        *link = packet->next;
    if (!*link)
        records->end = link;
    return packet;
}

static const char *opcode_name(uint8_t opcode)
{
    return roce_wire_opcode_name(opcode) ? roce_wire_opcode_name(opcode) : "an unknown opcode";
}

const struct recorded_packet *expect_packet(struct fixture *fixture, unsigned sender,
                                            uint8_t opcode, uint32_t psn)
{
    const struct recorded_packet *packet = take_packet(fixture, sender);

    psn &= ROCE_PSN_MASK;
    if (!packet)
        fail_msg("expected %s psn=%#x, but there is no packet", opcode_name(opcode), psn);
    else if (packet->headers.opcode != opcode || packet->headers.psn != psn)
        fail_msg("expected %s psn=%#x, but got %s psn=%#x", opcode_name(opcode), psn,
                 opcode_name(packet->headers.opcode), packet->headers.psn);
    return packet;
}

void expect_no_packet(struct fixture *fixture, unsigned sender)
{
    const struct recorded_packet *packet = take_packet(fixture, sender);

    if (packet)
        fail_msg("expected no packet, but got %s psn=%#x", opcode_name(packet->headers.opcode),
                 packet->headers.psn);
}

size_t skip_packets(struct fixture *fixture, unsigned sender)
{
    size_t count = 0;

    while (take_packet(fixture, sender))
        count++;
    return count;
}

struct roce_headers headers_to(const struct side *side, uint8_t opcode, uint32_t psn)
{
    return (struct roce_headers){
        .source = side_other(side)->gid,
        .destination = side->gid,
        .hop_limit = HOP_LIMIT,
        .source_port = PEER_SOURCE_PORT,
        .dest_port = ROCE_UDP_PORT,
        .opcode = opcode,
        .pkey = DEFAULT_PKEY,
        .dest_qp = side->qp_num,
        .psn = psn & ROCE_PSN_MASK,
        .qkey = FIXTURE_QKEY,
        .source_qp = side_other(side)->qp_num,
        .address = side->address,
        .rkey = side->key,
        .syndrome = ROCE_ACK_NO_CREDITS,
    };
}

void inject_packet(struct fixture *fixture, const struct roce_headers *headers, const void *payload)
{
    size_t length = roce_wire_length(headers);
    uint8_t *packet = rf_scratch(fixture->run, length);
    uint8_t *room = packet + roce_wire_encode(headers, packet);

    if (payload)
        memcpy(room, payload, headers->payload_length);
    else
        rf_pattern(0, room, headers->payload_length);
    roce_wire_seal(packet, length);
    rf_link_inject(fixture->run, packet, length);
}

void fault_packet(struct fixture *fixture, unsigned sender, uint32_t skip, enum rf_fate fate)
{
    rf_link_add_fault(fixture->run, &(struct rf_link_fault){fate, sender, .skip = skip});
}
