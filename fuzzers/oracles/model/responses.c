/* The responses that an RC responder must send, for new requests and for duplicates. */
#include "oracles/model/internal.h"

void rf_model_recheck_response(struct model_qp *qp)
{
    struct model_response *response = &qp->responder.response;
    struct model_list list = rf_model_remote_list(&response->range, ROCE_ACCESS_REMOTE_READ);

    if (!response->active)
        return;
    enum model_translation translation = rf_model_translate(qp, &list, 0, list.length, NULL);
    if (translation == MODEL_MAPPED)
        return;
    response->access_lost = true;
    if (response->replay)
        return; /* a stray duplicate must not end the connection */
    /* The key may cover the next packets and not the last, which then may meet a freed buffer. */
    rf_model_responder_fails(qp, MODEL_BAD_MEMORY, false);
    if (translation == MODEL_BAD_KEY)
        rf_model_responder_fails(qp, MODEL_BAD_RKEY, false);
}

void rf_model_trim_resources(struct model_qp *qp)
{
    struct model_resource **link = &qp->responder.resources;

    /* The depth is rounded up to a power of two, which has one bit set. */
    for (unsigned kept = 0; *link && (kept < qp->attr.max_dest_rd_atomic || (kept & (kept - 1)));
         kept++)
        link = &(*link)->older;
    *link = NULL;
}

static struct model_response response_to(const struct rf_packet *packet, uint64_t original)
{
    struct model_response response = {.active = true,
                                      .action = packet->action,
                                      .psn = packet->psn,
                                      .range = model_range_of(packet),
                                      .original = original};

    if (packet->action != RF_ACTION_READ)
        response.range.length = 0;
    return response;
}

void rf_model_respond(struct rf_model *model, struct model_qp *qp, uint64_t original)
{
    struct model_resource *resource = rf_scratch(model->run, sizeof(*resource));

    resource->response = qp->responder.response = response_to(&model->packet, original);
    if (qp->reads_late && model->packet.action == RF_ACTION_READ)
        qp->may_stall = qp->responder.response.awaits_fetch = true;
    resource->packets = model_packets(resource->response.range.length, rf_model_mtu(qp));
    resource->older = qp->responder.resources;
    qp->responder.resources = resource;
    rf_model_trim_resources(qp);
    rf_model_recheck_response(qp);
}

/* A duplicate must ask for what the request did, or for a part of that from a later packet on. */
static bool repeats(const struct model_response *again, const struct model_response *first,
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
    for (const struct model_resource *resource = qp->responder.resources; resource;
         resource = resource->older) {
        uint32_t index = (packet->psn - resource->response.psn) & RF_SERIAL_MASK;
        struct model_response again = response_to(packet, resource->response.original);

        if (index >= resource->packets)
            continue;
        if (repeats(&again, &resource->response, (uint64_t)index * rf_model_mtu(qp))) {
            /* A replay that takes over from the first response fails as that would have. */
            again.replay = !takes_over;
            qp->responder.response = again;
            rf_model_recheck_response(qp);
        }
        return;
    }
}

static void advance(struct model_response *response, uint32_t length)
{
    response->begun = true;
    response->psn = rf_serial_add(response->psn, 1);
    response->range.addr += length;
    response->range.length -= length < response->range.length ? length : response->range.length;
    response->active = response->range.length > 0;
}

void rf_model_response_sent(struct model_qp *qp, const struct rf_packet *packet, bool refused)
{
    struct model_responder *responder = &qp->responder;
    enum model_nak nak = rf_model_nak_of(packet);

    if (packet->action != RF_ACTION_ACK)
        rf_model_data_fetched(qp);
    /* The NAK that ends a connection gets one try. */
    if (nak != MODEL_NAK_NONE && (!refused || MODEL_FATAL_NAKS & MODEL_BIT(nak)))
        model_fulfil(&responder->naks, nak);
    if (refused)
        return;
    if (nak != MODEL_NAK_NONE)
        responder->nak_cause = ROCE_OUTCOME_OK;
    if (packet->action == RF_ACTION_ACK)
        responder->duplicate_ack_due = false;
    /* A NAK acknowledges only what comes before its PSN. */
    if (rf_serial_diff(packet->psn, responder->ack_psn) >= (nak != MODEL_NAK_NONE))
        responder->ack_due = false;
    if (packet->action != RF_ACTION_ACK && responder->response.active)
        advance(&responder->response, packet->payload_length);
}
