/* The responses that an RC responder owes, for new requests and for duplicates. */
#include "oracles/model/internal.h"

void rf_model_recheck_reply(struct model_qp *qp)
{
    struct model_reply *reply = &qp->responder.reply;
    struct model_list list = rf_model_remote_list(&reply->range, ROCE_ACCESS_REMOTE_READ);

    if (!reply->active)
        return;
    enum model_reach reach = rf_model_reach(qp, &list, 0, list.length, NULL);
    if (reach == MODEL_REACHED)
        return;
    reply->doomed = true;
    if (reply->replay)
        return; /* a stray duplicate must not end the connection */
    /* The key may cover the next packets and not the last, which then may meet a freed buffer. */
    rf_model_break(qp, MODEL_BAD_MEMORY, false);
    if (reach == MODEL_BAD_KEY)
        rf_model_break(qp, MODEL_BAD_RKEY, false);
}

void rf_model_forget_answers(struct model_qp *qp)
{
    struct model_answer **link = &qp->responder.answers;

    /* The depth is rounded up to a power of two, which has one bit set. */
    for (unsigned kept = 0; *link && (kept < qp->attr.max_dest_rd_atomic || (kept & (kept - 1)));
         kept++)
        link = &(*link)->older;
    *link = NULL;
}

static struct model_reply reply_to(const struct rf_packet *packet, uint64_t original)
{
    struct model_reply reply = {.active = true,
                                .action = packet->action,
                                .psn = packet->psn,
                                .range = model_range_of(packet),
                                .original = original};

    if (packet->action != RF_ACTION_READ)
        reply.range.length = 0;
    return reply;
}

uint32_t rf_model_reply(struct rf_model *model, struct model_qp *qp, uint64_t original)
{
    struct model_answer *answer = rf_scratch(model->run, sizeof(*answer));

    answer->reply = qp->responder.reply = reply_to(&model->packet, original);
    answer->packets = model_packets(answer->reply.range.length, rf_model_mtu(qp));
    answer->older = qp->responder.answers;
    qp->responder.answers = answer;
    rf_model_forget_answers(qp);
    rf_model_recheck_reply(qp);
    return answer->packets;
}

/* A duplicate must ask for what the request did, or for a part of that from a later packet on. */
static bool repeats(const struct model_reply *again, const struct model_reply *first,
                    uint64_t skipped)
{
    return again->action == first->action && again->range.lkey == first->range.lkey &&
           again->range.addr == first->range.addr + skipped &&
           again->range.length <= first->range.length - skipped;
}

void rf_model_replay(struct model_qp *qp, const struct rf_packet *packet, bool takes_over)
{
    if (packet->action == RF_ACTION_READ && !(qp->attr.qp_access_flags & ROCE_ACCESS_REMOTE_READ))
        return;
    for (const struct model_answer *answer = qp->responder.answers; answer;
         answer = answer->older) {
        uint32_t index = (packet->psn - answer->reply.psn) & RF_SERIAL_MASK;
        struct model_reply again = reply_to(packet, answer->reply.original);

        if (index >= answer->packets)
            continue;
        if (repeats(&again, &answer->reply, (uint64_t)index * rf_model_mtu(qp))) {
            /* One that takes over from a first answer owes what that did. */
            again.replay = !takes_over;
            qp->responder.reply = again;
            rf_model_recheck_reply(qp);
        }
        return;
    }
}

static void advance(struct model_reply *reply, uint32_t length)
{
    reply->psn = rf_serial_add(reply->psn, 1);
    reply->range.addr += length;
    reply->range.length -= length < reply->range.length ? length : reply->range.length;
    reply->active = reply->range.length > 0;
}

void rf_model_response_sent(struct model_qp *qp, const struct rf_packet *packet, bool refused)
{
    struct model_responder *responder = &qp->responder;
    enum model_nak nak = rf_model_nak_of(packet);

    /* The NAK that ends a connection gets one try. */
    if (nak != MODEL_NAK_NONE && (!refused || MODEL_FATAL_NAKS & MODEL_BIT(nak)))
        model_pay(&responder->naks, nak);
    if (refused)
        return;
    /* A NAK acknowledges only what comes before its PSN. */
    if (rf_serial_diff(packet->psn, responder->ack_psn) >= (nak != MODEL_NAK_NONE))
        responder->ack_due = false;
    if (packet->action != RF_ACTION_ACK && responder->reply.active)
        advance(&responder->reply, packet->payload_length);
}
