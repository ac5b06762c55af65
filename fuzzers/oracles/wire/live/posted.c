/* The packets that each work request should give. */
#include "endpoint.h"

#define AS(type, request) ROCE_CONTAINER_OF(request, const struct type, wr)
#define OWN_QKEY_BIT 0x80000000U

enum {
    FLUSH_TYPE_BITS = 0xf,
    FLUSH_LEVEL_BITS = 0x3,
};

static enum rf_action action_of(enum roce_wr_opcode opcode)
{
    switch (opcode) {
    case ROCE_WR_SEND:
    case ROCE_WR_SEND_WITH_IMM:
    case ROCE_WR_SEND_WITH_INV:
        return RF_ACTION_SEND;
    case ROCE_WR_RDMA_WRITE:
    case ROCE_WR_RDMA_WRITE_WITH_IMM:
        return RF_ACTION_WRITE;
    case ROCE_WR_RDMA_READ:
        return RF_ACTION_READ;
    case ROCE_WR_ATOMIC_CMP_AND_SWP:
        return RF_ACTION_COMPARE_SWAP;
    case ROCE_WR_ATOMIC_FETCH_AND_ADD:
        return RF_ACTION_FETCH_ADD;
    case ROCE_WR_FLUSH:
        return RF_ACTION_FLUSH;
    case ROCE_WR_ATOMIC_WRITE:
        return RF_ACTION_ATOMIC_WRITE;
    default:
        return RF_ACTION_UNKNOWN;
    }
}

static void copy_atomic(struct rf_posted *posted, const struct roce_atomic_wr *wr)
{
    posted->address = wr->remote_addr;
    posted->rkey = wr->rkey;
    posted->swap_add = posted->action == RF_ACTION_FETCH_ADD ? wr->compare_add : wr->swap;
    posted->compare = wr->compare_add;
}

static void copy_flush(struct rf_posted *posted, const struct roce_flush_wr *wr)
{
    posted->address = wr->remote_addr;
    posted->rkey = wr->rkey;
    posted->length = wr->length;
    posted->flush_type = wr->type & FLUSH_TYPE_BITS;
    posted->flush_level = wr->level & FLUSH_LEVEL_BITS;
}

static void copy_datagram(struct rf_posted *posted, const struct roce_ud_wr *wr)
{
    roce_ah_query(wr->ah, &posted->path);
    posted->dest_qp = wr->remote_qpn & RF_SERIAL_MASK;
    posted->qkey = wr->remote_qkey;
}

static void copy_typed_fields(struct rf_posted *posted, const struct roce_send_wr *wr,
                              bool datagram)
{
    if (posted->action == RF_ACTION_SEND) {
        if (datagram && wr->opcode != ROCE_WR_SEND_WITH_INV)
            copy_datagram(posted, AS(roce_ud_wr, wr));
    } else if (posted->action == RF_ACTION_COMPARE_SWAP || posted->action == RF_ACTION_FETCH_ADD) {
        copy_atomic(posted, AS(roce_atomic_wr, wr));
    } else if (posted->action == RF_ACTION_FLUSH) {
        copy_flush(posted, AS(roce_flush_wr, wr));
    } else if (posted->action != RF_ACTION_UNKNOWN) {
        posted->address = AS(roce_rdma_wr, wr)->remote_addr;
        posted->rkey = AS(roce_rdma_wr, wr)->rkey;
    }
}

void rf_posted_add(struct rf_judge *judge, struct rf_endpoint *endpoint,
                   const struct roce_send_wr *wr)
{
    struct rf_sending *sending = &endpoint->sending;
    struct rf_posted *posted = judge->allocate(judge, sizeof *posted);
    posted->sequence = sending->post_count++;
    posted->action = action_of(wr->opcode);
    posted->solicited = wr->send_flags & ROCE_SEND_SOLICITED;
    posted->fenced = wr->send_flags & ROCE_SEND_FENCE;
    posted->immediate = wr->imm_data;
    if (wr->opcode == ROCE_WR_SEND_WITH_IMM || wr->opcode == ROCE_WR_RDMA_WRITE_WITH_IMM)
        posted->last_traits = RF_HAS_IMMEDIATE;
    else if (wr->opcode == ROCE_WR_SEND_WITH_INV)
        posted->last_traits = RF_HAS_IETH;
    bool has_list = posted->action != RF_ACTION_UNKNOWN && posted->action != RF_ACTION_FLUSH;
    for (uint32_t i = 0; has_list && i < wr->num_sge; i++)
        posted->length += wr->sg_list[i].length;
    copy_typed_fields(posted, wr, endpoint->service == RF_SERVICE_UD);

    *(sending->oldest_posted ? &sending->newest_posted->next : &sending->oldest_posted) = posted;
    sending->newest_posted = posted;
}

void rf_posted_begin(struct rf_judge *judge, struct rf_endpoint *endpoint, uint32_t sequence)
{
    struct rf_sending *sending = &endpoint->sending;
    struct rf_posted *posted = sending->begun ? sending->begun : sending->oldest_posted;
    while (posted && posted->sequence != sequence)
        posted = posted->next;
    sending->begun = posted;
    if (endpoint->state != ROCE_QPS_RTS)
        rf_breach(judge, RF_RULE_qp_state, NULL, "QP %#x begins a request in the state %s",
                  endpoint->number, roce_qp_state_name(endpoint->state));
    if (posted && posted->fenced && sending->unanswered)
        rf_breach(judge, RF_RULE_fence, NULL,
                  "QP %#x begins a fenced request while %u READs or atomics are unanswered",
                  endpoint->number, sending->unanswered);
}

/* A datagram beyond the MTU is dropped without an error. */
static bool needs_packets(const struct rf_endpoint *endpoint, const struct rf_posted *posted)
{
    return posted->action != RF_ACTION_UNKNOWN &&
           !(endpoint->service == RF_SERVICE_UD && posted->length > endpoint->mtu);
}

void rf_posted_retire(struct rf_judge *judge, struct rf_endpoint *endpoint, uint32_t sequence,
                      enum roce_wc_status status)
{
    struct rf_sending *sending = &endpoint->sending;
    const struct rf_posted *posted = sending->oldest_posted;
    if (!posted || posted->sequence != sequence)
        return; /* the completions' oracle reports that */
    sending->oldest_posted = posted->next;
    if (sending->begun == posted)
        sending->begun = NULL;
    if (status != ROCE_WC_SUCCESS)
        rf_requester_gives_up(judge, endpoint, status);
    else if (needs_packets(endpoint, posted) && (!posted->sent || posted->end > sending->oldest))
        rf_breach(judge, RF_RULE_unacknowledged, NULL,
                  "request %u of QP %#x succeeds, but is not all %s; the oldest open PSN is %#x",
                  sequence, endpoint->number, posted->sent ? "acknowledged" : "sent",
                  rf_psn(sending->oldest));
}

static void expect(struct rf_judge *judge, const struct rf_packet *packet, const char *name,
                   uint64_t value, uint64_t due)
{
    rf_expect_field(judge, RF_RULE_not_as_posted, packet, name, value, due);
}

static void judge_extended_headers(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                                   const struct rf_posted *posted, const struct rf_packet *packet)
{
    if (packet->traits & RF_HAS_DETH) {
        expect(judge, packet, "the source QP", packet->source_qp, endpoint->number);
        expect(judge, packet, "the Q_Key", packet->qkey,
               posted->qkey & OWN_QKEY_BIT ? endpoint->attr.qkey : posted->qkey);
    }
    if (packet->traits & (RF_HAS_RETH | RF_HAS_ATOMIC_ETH)) {
        expect(judge, packet, "the address", packet->address, posted->address);
        expect(judge, packet, "the R_Key", packet->rkey, posted->rkey);
    }
    if (packet->traits & RF_HAS_RETH)
        expect(judge, packet, "the DMA length", packet->dma_length, posted->length);
    if (packet->traits & (RF_HAS_IMMEDIATE | RF_HAS_IETH))
        expect(judge, packet, "the immediate data or key", packet->immediate, posted->immediate);
    if (packet->action == RF_ACTION_COMPARE_SWAP)
        expect(judge, packet, "the compare data", packet->compare, posted->compare);
    expect(judge, packet, "the swap or add data", packet->swap_add, posted->swap_add);
    expect(judge, packet, "the placement type", packet->flush_type, posted->flush_type);
    expect(judge, packet, "the selectivity level", packet->flush_level, posted->flush_level);
}

static void judge_share(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                        const struct rf_posted *posted, const struct rf_packet *packet)
{
    const unsigned varying = RF_STARTS | RF_ENDS | RF_HAS_IMMEDIATE | RF_HAS_IETH;
    uint64_t left = packet->traits & RF_HAS_PAYLOAD ? posted->length - posted->bytes_sent : 0;
    bool last = left <= endpoint->mtu;
    unsigned traits =
        (posted->bytes_sent ? 0 : RF_STARTS) | (last ? RF_ENDS | posted->last_traits : 0);
    bool may_solicit = posted->action == RF_ACTION_SEND || posted->last_traits;

    if (packet->action != posted->action || (packet->traits & varying) != traits)
        rf_breach(judge, RF_RULE_not_as_posted, packet,
                  "the opcode does not suit byte %llu of request %u, which has %llu",
                  (unsigned long long)posted->bytes_sent, posted->sequence,
                  (unsigned long long)posted->length);
    expect(judge, packet, "the length", packet->payload_length, last ? left : endpoint->mtu);
    expect(judge, packet, "Solicited Event", packet->solicited,
           last && may_solicit && posted->solicited);
}

void rf_posted_judge(struct rf_judge *judge, struct rf_endpoint *endpoint,
                     const struct rf_packet *packet)
{
    struct rf_posted *posted = endpoint->sending.begun;
    if (!posted || posted->sent) {
        rf_breach(judge, RF_RULE_not_as_posted, packet, "no request has anything left to send");
        return;
    }
    if (endpoint->service == RF_SERVICE_UD)
        rf_judge_route(judge, endpoint, packet, &posted->path, posted->dest_qp);
    judge_share(judge, endpoint, posted, packet);
    judge_extended_headers(judge, endpoint, posted, packet);
    posted->bytes_sent += packet->payload_length;
    posted->sent = packet->traits & RF_ENDS;
    posted->end = endpoint->sending.stream.end;
}
