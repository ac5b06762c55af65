/* What a request that is in sequence does, or why it must not. */
#include "oracles/model/internal.h"

#include <string.h>

/* What both the QP and the key must allow. */
static uint32_t rights_of(const struct rf_packet *packet)
{
    switch (packet->action) {
    case RF_ACTION_WRITE:
    case RF_ACTION_ATOMIC_WRITE:
        return ROCE_ACCESS_REMOTE_WRITE;
    case RF_ACTION_READ:
        return ROCE_ACCESS_REMOTE_READ;
    case RF_ACTION_COMPARE_SWAP:
    case RF_ACTION_FETCH_ADD:
        return ROCE_ACCESS_REMOTE_ATOMIC;
    case RF_ACTION_FLUSH:
        return (packet->flush_type & ROCE_FLUSH_GLOBAL ? ROCE_ACCESS_FLUSH_GLOBAL : 0) |
               (packet->flush_type & ROCE_FLUSH_PERSISTENT ? ROCE_ACCESS_FLUSH_PERSISTENT : 0);
    default:
        return 0;
    }
}

static const char *why_unsupported(const struct model_qp *qp, const struct rf_packet *packet)
{
    if (packet->parsed != RF_PARSED_WHOLE)
        return "its opcode is no request";
    if (rights_of(packet) & ~qp->attr.qp_access_flags)
        return "the QP does not allow the operation";
    if (packet->action == RF_ACTION_FLUSH &&
        (packet->flush_type == 0 || packet->flush_level > ROCE_FLUSH_MR ||
         packet->flush_type > (ROCE_FLUSH_GLOBAL | ROCE_FLUSH_PERSISTENT)))
        return "its placement type or selectivity level is reserved";
    if (qp->responder.message != (packet->traits & RF_STARTS ? RF_ACTION_UNKNOWN : packet->action))
        return "its opcode is out of order";
    return NULL;
}

static bool length_is_valid(const struct model_qp *qp, const struct rf_packet *packet)
{
    uint32_t length = packet->payload_length;

    if (packet->action == RF_ACTION_ATOMIC_WRITE)
        return length == RF_ATOMIC_BYTES && packet->dma_length == RF_ATOMIC_BYTES;
    if (packet->action != RF_ACTION_FLUSH && packet->dma_length > ROCE_MAX_MESSAGE)
        return false;
    if (rf_needs_response(packet->action))
        return length == 0;
    if (!(packet->traits & RF_ENDS))
        return length == rf_model_mtu(qp);
    return length <= rf_model_mtu(qp) && (length > 0 || packet->traits & RF_STARTS);
}

static const char *why_malformed(const struct model_qp *qp, const struct rf_packet *packet)
{
    const struct model_responder *responder = &qp->responder;
    bool atomic = packet->traits & RF_HAS_ATOMIC_ETH || packet->action == RF_ACTION_ATOMIC_WRITE;
    uint64_t left = packet->traits & RF_STARTS ? packet->dma_length
                                               : responder->range.length - responder->received;

    if (!length_is_valid(qp, packet))
        return "its length does not suit its opcode or the path MTU";
    if (packet->action == RF_ACTION_WRITE &&
        (packet->traits & RF_ENDS ? packet->payload_length != left
                                  : packet->payload_length >= left))
        return "its length does not suit the WRITE's DMA length";
    if (rf_needs_response(packet->action) && qp->attr.max_dest_rd_atomic == 0)
        return "the QP has no room for READs and atomics";
    return atomic && packet->address % RF_ATOMIC_BYTES ? "its address is not aligned" : NULL;
}

enum model_result rf_model_check_headers(const struct model_qp *qp, const struct rf_packet *packet,
                                         const char **fault)
{
    if (qp->responder.has_excess && qp->responder.excess_psn == packet->psn) {
        *fault = "it has come while all resources were in use";
        return MODEL_MALFORMED;
    }
    *fault = why_unsupported(qp, packet);
    if (*fault)
        return MODEL_UNSUPPORTED;
    *fault = why_malformed(qp, packet);
    return *fault ? MODEL_MALFORMED : MODEL_EXECUTED;
}

static bool hold_receive(struct model_qp *qp)
{
    struct model_responder *responder = &qp->responder;

    if (!responder->held) {
        responder->held = rf_model_receive_queue(&qp->object)->oldest;
        responder->take_due = responder->held != NULL;
    }
    return responder->held != NULL;
}

static enum model_translation plan_grh(const struct model_qp *qp, const struct rf_packet *packet)
{
    size_t length = packet->ip_version == 4 ? RF_IPV4_BYTES : RF_IPV6_BYTES;
    uint8_t grh[ROCE_GRH_BYTES] = {0};

    memcpy(grh + sizeof(grh) - length, packet->data, length);
    return rf_model_plan(qp, &qp->responder.held->list, 0, grh, sizeof(grh));
}

static enum model_result execute_send(struct model_qp *qp, const struct rf_packet *packet)
{
    struct model_responder *responder = &qp->responder;
    bool datagram = qp->type == ROCE_QPT_UD;

    if (!hold_receive(qp))
        return MODEL_NOT_READY;

    const struct model_list *list = &responder->held->list;
    uint64_t offset = responder->received;
    uint64_t end = offset + packet->payload_length;
    if (end > list->length || end > ROCE_MAX_MESSAGE)
        return MODEL_TOO_LONG;
    if ((datagram && plan_grh(qp, packet) != MODEL_MAPPED) ||
        rf_model_plan(qp, list, offset, packet->payload, packet->payload_length) != MODEL_MAPPED)
        return MODEL_BAD_RECEIVE;
    if (packet->traits & RF_HAS_IETH && !rf_model_invalidate(qp, packet->immediate, true))
        return MODEL_BAD_INVALIDATE;
    return MODEL_EXECUTED;
}

static enum model_result result_of(enum model_translation translation)
{
    if (translation == MODEL_MAPPED)
        return MODEL_EXECUTED;
    return translation == MODEL_BAD_KEY ? MODEL_BAD_RKEY : MODEL_BAD_MEMORY;
}

static enum model_result plan_remote(const struct model_qp *qp, const struct roce_sge *range,
                                     uint64_t offset, const struct rf_packet *packet)
{
    struct model_list list = rf_model_remote_list(range, ROCE_ACCESS_REMOTE_WRITE);

    return result_of(rf_model_plan(qp, &list, offset, packet->payload, packet->payload_length));
}

static enum model_result execute_write(struct model_qp *qp, const struct rf_packet *packet)
{
    const struct model_responder *responder = &qp->responder;

    if (packet->traits & RF_HAS_IMMEDIATE && !hold_receive(qp))
        return MODEL_NOT_READY;
    if (packet->traits & RF_STARTS && packet->payload_length > 0 &&
        !rf_model_grants(qp, &responder->range, ROCE_ACCESS_REMOTE_WRITE))
        return MODEL_BAD_RKEY;
    return plan_remote(qp, &responder->range, responder->received, packet);
}

static enum model_result execute_atomic(const struct model_qp *qp, const struct rf_packet *packet,
                                        uint64_t *original)
{
    struct roce_sge range = {packet->address, RF_ATOMIC_BYTES, packet->rkey};
    struct model_list list = rf_model_remote_list(&range, ROCE_ACCESS_REMOTE_ATOMIC);
    struct model_extents extents;
    uint8_t *next = (uint8_t *)original;

    extents.count = 0;
    enum model_translation translation =
        rf_model_translate(qp, &list, 0, RF_ATOMIC_BYTES, &extents);
    if (translation != MODEL_MAPPED)
        return result_of(translation);
    for (unsigned i = 0; i < extents.count; i++) {
        memcpy(next, extents.items[i].shadow, extents.items[i].length);
        next += extents.items[i].length;
    }

    bool adds = packet->action == RF_ACTION_FETCH_ADD;
    uint64_t value = packet->swap_add + (adds ? *original : 0);
    if (adds || *original == packet->compare)
        rf_model_plan(qp, &list, 0, &value, RF_ATOMIC_BYTES);
    return MODEL_EXECUTED;
}

static bool may_read_or_flush(const struct model_qp *qp, const struct rf_packet *packet)
{
    struct roce_sge range = model_range_of(packet);

    if (packet->action == RF_ACTION_READ && range.length == 0)
        return true;
    if (packet->action == RF_ACTION_FLUSH && packet->flush_level == ROCE_FLUSH_MR) {
        const struct model_region *region = rf_model_find_key(qp->object.device, packet->rkey);

        range.addr = region ? region->iova : 0;
        range.length = 0;
    }
    return rf_model_grants(qp, &range, rights_of(packet));
}

enum model_result rf_model_execute(struct rf_model *model, struct model_qp *qp)
{
    const struct rf_packet *packet = &model->packet;
    enum model_result result;
    uint64_t original = 0;

    if (packet->action == RF_ACTION_SEND)
        return execute_send(qp, packet);
    if (packet->action == RF_ACTION_WRITE)
        return execute_write(qp, packet);
    if (packet->action == RF_ACTION_ATOMIC_WRITE)
        result = plan_remote(qp, &qp->responder.range, 0, packet);
    else if (packet->traits & RF_HAS_ATOMIC_ETH)
        result = execute_atomic(qp, packet, &original);
    else
        result = may_read_or_flush(qp, packet) ? MODEL_EXECUTED : MODEL_BAD_RKEY;
    if (result == MODEL_EXECUTED)
        rf_model_respond(model, qp, original);
    return result;
}
