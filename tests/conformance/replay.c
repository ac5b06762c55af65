/* Plays one party of a capture, and holds our engine to the other's packets and completions. */
#include "stage.h"

#include <string.h>

enum {
    BIND_WR_ID = 200,
    RXE_WC_WITH_INV = 1 << 2,
};

struct replay {
    struct stage *stage;
    size_t message;      /* the frame that began the latest one */
    uint64_t posted;     /* sends so far */
    size_t completions;  /* that were compared */
    uint32_t latest_msn; /* that Linux has sent */
};

/* The bytes that a message moves: its own, or those of its response. An atomic's are little-endian
 * in memory. */
static uint32_t moved_bytes(const struct capture *capture, size_t first, uint8_t *bytes)
{
    uint32_t length = 0;
    const struct rf_packet *request = &capture->frames[first].packet;
    if (request->traits & RF_HAS_ATOMIC_ETH) {
        memcpy(bytes, &capture->frames[first + 1].packet.original, RF_ATOMIC_BYTES);
        return RF_ATOMIC_BYTES;
    }
    capture_message(capture, first + (request->action == RF_ACTION_READ), bytes, &length);
    return length;
}

static enum roce_wr_opcode opcode_of(const struct rf_packet *last)
{
    bool immediate = last->traits & RF_HAS_IMMEDIATE;
    switch (last->action) {
    case RF_ACTION_WRITE:
        return immediate ? ROCE_WR_RDMA_WRITE_WITH_IMM : ROCE_WR_RDMA_WRITE;
    case RF_ACTION_READ:
        return ROCE_WR_RDMA_READ;
    case RF_ACTION_COMPARE_SWAP:
        return ROCE_WR_ATOMIC_CMP_AND_SWP;
    case RF_ACTION_FETCH_ADD:
        return ROCE_WR_ATOMIC_FETCH_AND_ADD;
    default:
        if (last->traits & RF_HAS_IETH)
            return ROCE_WR_SEND_WITH_INV;
        return immediate ? ROCE_WR_SEND_WITH_IMM : ROCE_WR_SEND;
    }
}

static void post_message(struct replay *replay)
{
    struct stage *stage = replay->stage;
    struct side *side = stage->side;
    const struct rf_packet *first = &stage->capture.frames[replay->message].packet;
    uint8_t bytes[MESSAGE_BYTES];
    uint32_t length;
    const struct rf_packet *last =
        capture_message(&stage->capture, replay->message, bytes, &length);
    if (length)
        rf_memory_write(stage->fixture->run, side->node, side->address, bytes, length);

    struct roce_sge sge = side_sge(side, 0, moved_bytes(&stage->capture, replay->message, bytes));
    struct roce_send_wr wr = {
        .wr_id = ++replay->posted,
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = opcode_of(last),
        .send_flags = ROCE_SEND_SIGNALED | (last->solicited ? ROCE_SEND_SOLICITED : 0),
        .imm_data = last->immediate,
    };
    bool adds = first->action == RF_ACTION_FETCH_ADD;
    struct roce_rdma_wr rdma = {wr, first->address, first->rkey};
    struct roce_ud_wr datagram = {wr, side->ah, first->dest_qp, first->qkey};
    struct roce_atomic_wr atomic = {wr, first->address, first->rkey,
                                    adds ? first->swap_add : first->compare, first->swap_add};
    const struct roce_send_wr *typed = side->ah ? &datagram.wr : &rdma.wr;
    assert_int_equal(
        roce_post_send(side->qp, first->traits & RF_HAS_ATOMIC_ETH ? &atomic.wr : typed, NULL), 0);
}

static void post_receive(struct stage *stage)
{
    uint32_t length = stage->script->receive_bytes ? stage->script->receive_bytes : MESSAGE_BYTES;
    struct roce_sge sge = side_sge(stage->side, RECEIVE_OFFSET, length);
    struct roce_recv_wr wr = {.wr_id = RECEIVE_WR_ID, .sg_list = &sge, .num_sge = 1};
    assert_int_equal(roce_post_recv(stage->side->qp, &wr, NULL), 0);
}

/* An atomic after the first finds what the one before it has left. */
static void prepare_for_message(struct replay *replay)
{
    struct stage *stage = replay->stage;
    uint8_t bytes[MESSAGE_BYTES];
    uint32_t length;
    const struct rf_packet *last =
        capture_message(&stage->capture, replay->message, bytes, &length);
    if (last->traits & RF_HAS_IETH)
        stage_bind_window(stage, last->immediate, BIND_WR_ID);
    if ((last->action == RF_ACTION_SEND || last->traits & RF_HAS_IMMEDIATE) &&
        !stage->script->receive_at)
        post_receive(stage);
    if (last->action == RF_ACTION_READ || (last->traits & RF_HAS_ATOMIC_ETH && !replay->message))
        rf_memory_write(stage->fixture->run, stage->side->node,
                        stage->side->address + last->address % RF_PAGE_SIZE, bytes,
                        moved_bytes(&stage->capture, replay->message, bytes));
}

/* Linux's packet, with the differences that docs/conformance.md lists. */
static struct rf_packet due_packet(const struct replay *replay, size_t index)
{
    const struct stage *stage = replay->stage;
    struct rf_packet due = stage->capture.frames[index].packet;
    if (stage->script->resumes_read && index && stage->capture.frames[index - 1].repeats) {
        due.opcode = ROCE_OP_READ_RESPONSE_FIRST;
        due.syndrome = ROCE_ACK_NO_CREDITS;
        due.msn = replay->latest_msn;
    }
    if (stage->script->send_too_long && due.action == RF_ACTION_ACK)
        due.syndrome = ROCE_NAK_INVALID_REQUEST;
    return due;
}

#define EXPECT_SAME(field) expect_field(index, #field, (uint64_t)ours->field, (uint64_t)due->field)

static void expect_field(size_t index, const char *name, uint64_t ours, uint64_t due)
{
    if (ours != due)
        fail_msg("%zu: %s is %#jx, not %#jx", index + 1, name, (uintmax_t)ours, (uintmax_t)due);
}

/* All but what each sender chooses: the IP ID and the UDP source port. */
static void expect_same_packet(size_t index, const struct rf_packet *ours,
                               const struct rf_packet *due)
{
    assert_memory_equal(ours->source, due->source, RF_ADDRESS_BYTES);
    assert_memory_equal(ours->destination, due->destination, RF_ADDRESS_BYTES);
    EXPECT_SAME(traffic_class), EXPECT_SAME(hop_limit), EXPECT_SAME(flow_label);
    EXPECT_SAME(dont_fragment), EXPECT_SAME(dest_port), EXPECT_SAME(udp_checksum);
    EXPECT_SAME(opcode), EXPECT_SAME(solicited), EXPECT_SAME(migrated), EXPECT_SAME(pad);
    EXPECT_SAME(version), EXPECT_SAME(pkey), EXPECT_SAME(congestion), EXPECT_SAME(dest_qp);
    EXPECT_SAME(ack_request), EXPECT_SAME(reserved), EXPECT_SAME(psn);
    EXPECT_SAME(qkey), EXPECT_SAME(source_qp), EXPECT_SAME(extended_reserved);
    EXPECT_SAME(address), EXPECT_SAME(rkey), EXPECT_SAME(dma_length);
    EXPECT_SAME(swap_add), EXPECT_SAME(compare), EXPECT_SAME(original);
    EXPECT_SAME(syndrome), EXPECT_SAME(msn), EXPECT_SAME(immediate), EXPECT_SAME(payload_length);
    assert_memory_equal(ours->payload, due->payload, due->payload_length + due->pad);
}

static void expect_frame(struct replay *replay, size_t index)
{
    struct fixture *fixture = replay->stage->fixture;
    const struct recorded_packet *sent;
    fixture_run(fixture);
    while (!(sent = take_packet(fixture, replay->stage->side->node))) {
        if (rf_sim_next_deadline(fixture->run) == ROCE_NEVER) {
            fail_msg("frame %zu was not sent", index + 1);
            return;
        }
        fixture_advance(fixture, rf_sim_next_deadline(fixture->run) - rf_now(fixture->run));
    }
    struct rf_packet ours;
    struct rf_packet due = due_packet(replay, index);
    assert_true(rf_packet_parse(sent->data, sent->length, &ours));
    expect_same_packet(index, &ours, &due);
    if (due.traits & RF_HAS_AETH)
        replay->latest_msn = due.msn;
}

/* Linux's completion, with the differences that docs/conformance.md lists. */
static struct roce_wc due_completion(const struct stage *stage, struct roce_wc due)
{
    if (stage->script->send_too_long && stage->role == RESPONDER)
        due.status = ROCE_WC_LOC_LEN_ERR;
    if (due.wc_flags & RXE_WC_WITH_INV)
        due.wc_flags ^= RXE_WC_WITH_INV | ROCE_WC_WITH_INV;
    if (stage->fixture->options.type != ROCE_QPT_UD)
        due.wc_flags &= ~ROCE_WC_GRH;
    return due;
}

static void expect_same_completion(size_t index, const struct roce_wc *ours,
                                   const struct roce_wc *due)
{
    EXPECT_SAME(wr_id), EXPECT_SAME(status);
    if (due->status != ROCE_WC_SUCCESS)
        return;
    EXPECT_SAME(opcode), EXPECT_SAME(byte_len), EXPECT_SAME(wc_flags), EXPECT_SAME(src_qp);
    if (due->wc_flags & ROCE_WC_WITH_IMM)
        EXPECT_SAME(imm_data);
}

static void expect_completions(struct replay *replay)
{
    const struct stage *stage = replay->stage;
    const struct party *party = &stage->capture.parties[stage->role];
    for (struct roce_wc ours; roce_cq_poll(stage->side->cq, 1, &ours); replay->completions++) {
        assert_in_range(replay->completions + 1, 1, party->completion_count);
        struct roce_wc due = due_completion(stage, party->completions[replay->completions]);
        expect_same_completion(replay->completions, &ours, &due);
    }
}

/* Checks that the latest message has left its bytes where they belong. */
static void expect_outcome(struct replay *replay)
{
    const struct stage *stage = replay->stage;
    const struct party *party = &stage->capture.parties[stage->role];
    const struct rf_packet *first = &stage->capture.frames[replay->message].packet;
    bool arrives_here = (stage->role == RESPONDER) == !!(first->traits & RF_HAS_PAYLOAD);
    expect_completions(replay);
    if (!arrives_here || stage->capture.parties[REQUESTER].final_state == ROCE_QPS_ERR)
        return;
    uint64_t offset = stage->role == RESPONDER ? first->address % RF_PAGE_SIZE : 0;
    if (first->action == RF_ACTION_SEND)
        offset = RECEIVE_OFFSET + (first->service == RF_SERVICE_UD ? ROCE_GRH_BYTES : 0);
    if (party->has_grh)
        assert_memory_equal(side_bytes(stage->side, RECEIVE_OFFSET, ROCE_GRH_BYTES), party->grh,
                            ROCE_GRH_BYTES);
    uint8_t bytes[MESSAGE_BYTES];
    uint32_t length = moved_bytes(&stage->capture, replay->message, bytes);
    assert_memory_equal(side_bytes(stage->side, offset, length), bytes, length);
}

static void play_frame(struct replay *replay, size_t index)
{
    struct stage *stage = replay->stage;
    const struct frame *frame = &stage->capture.frames[index];
    if (frame->sender == REQUESTER && !frame->repeats && frame->packet.traits & RF_STARTS) {
        if (index)
            expect_outcome(replay);
        replay->message = index;
        (stage->role == REQUESTER ? post_message : prepare_for_message)(replay);
    }
    if (stage->role == RESPONDER && stage->script->receive_at == index + 1)
        post_receive(stage);
    if (frame->sender == stage->role) {
        expect_frame(replay, index);
    } else if (!(stage->script->lost >> (index + 1) & 1)) {
        rf_link_inject(stage->fixture->run, frame->packet.data, frame->packet.length);
        fixture_run(stage->fixture);
    }
}

void replay(const struct script *script, enum role role)
{
    struct stage *stage = stage_open(script, role);
    struct replay replay = {.stage = stage};
    for (size_t i = 0; i < stage->capture.frame_count; i++)
        play_frame(&replay, i);

    fixture_advance(stage->fixture, 10 * RF_SECOND);
    expect_outcome(&replay);
    expect_no_packet(stage->fixture, stage->side->node);
    assert_int_equal(replay.completions, stage->capture.parties[role].completion_count);
    assert_int_equal(side_state(stage->side), stage->capture.parties[role].final_state);
    stage_close(stage);
}
