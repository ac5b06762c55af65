/* Each work request gives the packets that it asks for, and succeeds only after all of them. */
#include "oracles/transport/transport.h"

#define OWN_QKEY_BIT 0x80000000U

enum {
    FLUSH_TYPE_BITS = 0xf,
    FLUSH_LEVEL_BITS = 0x3,
};

void rf_posted_begin(struct rf_judge *judge, const struct model_qp *qp)
{
    const struct model_send *send = qp->requester.waiting;
    if (qp->attr.qp_state != ROCE_QPS_RTS)
        rf_breach(judge, RF_RULE_qp_state, NULL, "QP %#x begins a request in the state %s",
                  qp->number, roce_qp_state_name(qp->attr.qp_state));
    if (send && send->wr.send_flags & ROCE_SEND_FENCE && qp->requester.outstanding_reads)
        rf_breach(judge, RF_RULE_fence, NULL,
                  "QP %#x begins a fenced request while %u READs or atomics are unanswered",
                  qp->number, qp->requester.outstanding_reads);
}

void rf_posted_retire(struct rf_judge *judge, const struct model_qp *qp, uint32_t sequence,
                      enum roce_wc_status status)
{
    const struct model_requester *requester = &qp->requester;
    const struct model_send *send = requester->oldest;
    if (!send || send->sequence != sequence)
        return; /* the completion oracle's finding */
    if (status != ROCE_WC_SUCCESS)
        rf_requester_gives_up(judge, qp, status);
    else if (!send->operation->local && !send->done)
        rf_breach(judge, RF_RULE_unacknowledged, NULL,
                  "request %u of QP %#x succeeds, but is not all %s; the oldest open PSN is %#x",
                  sequence, qp->number,
                  send->begun && send->end <= requester->sent ? "acknowledged" : "sent",
                  rf_psn(requester->acknowledged));
}

static void expect(struct rf_judge *judge, const struct rf_packet *packet, const char *name,
                   uint64_t value, uint64_t due)
{
    rf_expect_field(judge, RF_RULE_not_as_posted, packet, name, value, due);
}

/* The packet's opcode is known to suit the request. */
static void judge_extended_headers(struct rf_judge *judge, const struct model_qp *qp,
                                   const struct model_send *send, const struct rf_packet *packet)
{
    if (packet->traits & RF_HAS_DETH) {
        expect(judge, packet, "the source QP", packet->source_qp, qp->number);
        expect(judge, packet, "the Q_Key", packet->qkey,
               send->ud.remote_qkey & OWN_QKEY_BIT ? qp->attr.qkey : send->ud.remote_qkey);
    }
    if (packet->traits & (RF_HAS_RETH | RF_HAS_ATOMIC_ETH)) {
        expect(judge, packet, "the address", packet->address, send->rdma.remote_addr);
        expect(judge, packet, "the R_Key", packet->rkey, send->rdma.rkey);
    }
    if (packet->traits & RF_HAS_RETH)
        expect(judge, packet, "the DMA length", packet->dma_length,
               packet->traits & RF_HAS_FETH ? send->flush.length : send->list.length);
    if (packet->traits & (RF_HAS_IMMEDIATE | RF_HAS_IETH))
        expect(judge, packet, "the immediate data or key", packet->immediate, send->wr.imm_data);
    if (packet->action == RF_ACTION_COMPARE_SWAP)
        expect(judge, packet, "the compare data", packet->compare, send->atomic.compare_add);
    if (packet->traits & RF_HAS_ATOMIC_ETH)
        expect(judge, packet, "the swap or add data", packet->swap_add,
               packet->action == RF_ACTION_FETCH_ADD ? send->atomic.compare_add
                                                     : send->atomic.swap);
    if (packet->traits & RF_HAS_FETH) {
        expect(judge, packet, "the placement type", packet->flush_type,
               send->flush.type & FLUSH_TYPE_BITS);
        expect(judge, packet, "the selectivity level", packet->flush_level,
               send->flush.level & FLUSH_LEVEL_BITS);
    }
}

/* Judges the opcode and the length of the packet that starts at `offset` in the message. */
static void judge_share(struct rf_judge *judge, const struct model_send *send, uint64_t offset,
                        const struct rf_packet *packet)
{
    const unsigned varying = RF_STARTS | RF_ENDS | RF_HAS_IMMEDIATE | RF_HAS_IETH;
    const struct model_operation *operation = send->operation;
    uint64_t left = packet->traits & RF_HAS_PAYLOAD ? send->list.length - offset : 0;
    bool last = left <= send->mtu;
    unsigned traits = (offset ? 0 : RF_STARTS) | (last ? RF_ENDS | operation->last_traits : 0);
    bool may_solicit = operation->action == RF_ACTION_SEND || operation->last_traits;

    if (packet->action != operation->action || (packet->traits & varying) != traits)
        rf_breach(judge, RF_RULE_not_as_posted, packet,
                  "the opcode does not suit byte %llu of request %u, which has %llu",
                  (unsigned long long)offset, send->sequence,
                  (unsigned long long)send->list.length);
    expect(judge, packet, "the length", packet->payload_length, last ? left : send->mtu);
    expect(judge, packet, "Solicited Event", packet->solicited,
           last && may_solicit && send->wr.send_flags & ROCE_SEND_SOLICITED);
}

void rf_posted_judge(struct rf_judge *judge, const struct model_qp *qp,
                     const struct rf_packet *packet)
{
    uint64_t index;
    const struct model_send *send = rf_model_send_of(qp, packet, &index);
    if (!send) {
        rf_breach(judge, RF_RULE_not_as_posted, packet, "no request has anything left to send");
        return;
    }
    if (send->path)
        rf_judge_route(judge, qp, packet, send->path, send->ud.remote_qpn & RF_SERIAL_MASK);
    judge_share(judge, send, index * send->mtu, packet);
    judge_extended_headers(judge, qp, send, packet);
}
