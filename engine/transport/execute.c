#include "transport/execute.h"

#include "objects/access.h"
#include "transport/response.h"
#include "wire/ip.h"

#include <internal/opcodes.h>

enum {
    MESSAGE = ROCE_IS_SEND | ROCE_IS_WRITE
};

static void refill(struct roce_qp *qp)
{
    struct roce_engine *engine = qp->object.engine;
    struct roce_srq *srq = qp->init.srq;

    roce_lock(engine);
    if (qp->init.qp_type == ROCE_QPT_GSI) {
        if (qp->device->refill_gsi)
            qp->device->refill_gsi(qp->device);
    } else if (engine->host.refill) {
        engine->host.refill(engine->context, srq ? NULL : qp, srq);
    }
    roce_unlock_without_yield(engine);
}

bool roce_take_receive(struct roce_qp *qp)
{
    struct roce_srq *srq = qp->init.srq;

    if (qp->receiver.has_receive)
        return true;
    refill(qp);
    if (!roce_recv_queue_pop(srq ? &srq->queue : &qp->rq, qp->receive))
        return false;
    qp->receiver.has_receive = true;
    roce_qp_emit(qp, (struct roce_event){ROCE_EVENT_RECV_TAKEN, .receive = {qp->receive->wr_id}});
    if (srq)
        roce_srq_check_limit(srq);
    return true;
}

static bool in_opcode_order(const struct roce_receiver *receiver, uint32_t traits)
{
    return traits & ROCE_IS_FIRST ? !receiver->message : (traits & MESSAGE) == receiver->message;
}

static uint32_t flush_rights(const struct roce_headers *headers)
{
    return (headers->flush_type & ROCE_FLUSH_GLOBAL ? ROCE_ACCESS_FLUSH_GLOBAL : 0) |
           (headers->flush_type & ROCE_FLUSH_PERSISTENT ? ROCE_ACCESS_FLUSH_PERSISTENT : 0);
}

/* What both the QP and the key must grant. */
static uint32_t rights_needed(const struct roce_packet *packet)
{
    if (packet->traits & (ROCE_IS_WRITE | ROCE_IS_ATOMIC_WRITE))
        return ROCE_ACCESS_REMOTE_WRITE;
    if (packet->traits & ROCE_IS_READ)
        return ROCE_ACCESS_REMOTE_READ;
    if (packet->traits & ROCE_IS_ATOMIC)
        return ROCE_ACCESS_REMOTE_ATOMIC;
    return packet->traits & ROCE_IS_FLUSH ? flush_rights(&packet->headers) : 0;
}

static bool opcode_known(const struct roce_packet *packet)
{
    const struct roce_headers *headers = &packet->headers;

    if (!(packet->traits & ROCE_IS_FLUSH))
        return packet->traits != 0;
    return headers->flush_type && headers->flush_level <= ROCE_FLUSH_MR &&
           !(headers->flush_type & ~(ROCE_FLUSH_GLOBAL | ROCE_FLUSH_PERSISTENT));
}

static bool payload_fits(const struct roce_qp *qp, const struct roce_packet *packet)
{
    uint32_t length = packet->headers.payload_length;

    if (packet->traits & ROCE_IS_ATOMIC_WRITE)
        return length == ROCE_ATOMIC_BYTES && packet->headers.dma_length == ROCE_ATOMIC_BYTES;
    if (!(packet->traits & ROCE_HAS_PAYLOAD))
        return length == 0;
    if (!(packet->traits & ROCE_IS_LAST))
        return length == qp->mtu;
    return length <= qp->mtu && (length || (packet->traits & ROCE_IS_FIRST));
}

static enum roce_outcome check_request(const struct roce_qp *qp, const struct roce_packet *packet)
{
    uint32_t rights = rights_needed(packet);

    if (!opcode_known(packet))
        return ROCE_OUTCOME_BAD_OPCODE;
    if (!in_opcode_order(&qp->receiver, packet->traits))
        return ROCE_OUTCOME_BAD_OPCODE_ORDER;
    if ((qp->attr.qp_access_flags & rights) != rights)
        return ROCE_OUTCOME_NOT_ENABLED;
    if ((packet->traits & ROCE_IS_RD_ATOMIC) && !qp->attr.max_dest_rd_atomic)
        return ROCE_OUTCOME_TOO_MANY_READS;
    if (!payload_fits(qp, packet) || ((packet->traits & (ROCE_IS_READ | ROCE_IS_WRITE)) &&
                                      packet->headers.dma_length > ROCE_MAX_MESSAGE))
        return ROCE_OUTCOME_BAD_LENGTH;
    return ROCE_OUTCOME_OK;
}

static bool scatter_grh(const struct roce_sg_list *list, const struct roce_packet *packet)
{
    size_t length = roce_ip_header_length(&packet->headers);
    uint8_t grh[ROCE_GRH_BYTES] = {0};

    memcpy(grh + ROCE_GRH_BYTES - length, packet->data, length);
    return roce_scatter(list, 0, grh, ROCE_GRH_BYTES);
}

static enum roce_outcome execute_send(struct roce_qp *qp, const struct roce_packet *packet)
{
    struct roce_receiver *receiver = &qp->receiver;
    uint32_t length = packet->headers.payload_length;
    bool datagram = roce_qp_is_datagram(qp);

    if (!roce_take_receive(qp))
        return ROCE_OUTCOME_NOT_READY;
    if (packet->traits & ROCE_IS_FIRST)
        receiver->offset = datagram ? ROCE_GRH_BYTES : 0;

    const struct roce_recv_wqe *wqe = qp->receive;
    struct roce_sg_list list = {qp, qp->init.srq ? qp->init.srq->pd : qp->pd, wqe->wr_id,
                                wqe->sg_list, wqe->num_sge};
    uint64_t end = (uint64_t)receiver->offset + length;

    if (end > ROCE_MAX_MESSAGE || end > roce_sg_length(list.entries, list.count))
        return ROCE_OUTCOME_TOO_LONG;
    if ((datagram && !scatter_grh(&list, packet)) ||
        !roce_scatter(&list, receiver->offset, roce_packet_payload(packet), length))
        return ROCE_OUTCOME_BAD_LKEY;
    if ((packet->traits & ROCE_HAS_IETH) && !roce_invalidate(qp, packet->headers.immediate, true))
        return ROCE_OUTCOME_BAD_INVALIDATE;
    receiver->offset += length;
    return ROCE_OUTCOME_OK;
}

/* Checks the key for `range` bytes, and writes the packet's payload to their start. */
static enum roce_outcome place_payload(const struct roce_qp *qp, const struct roce_packet *packet,
                                       uint32_t rkey, uint64_t address, uint32_t range)
{
    struct roce_span span;

    if (!roce_span_open_remote(&span, qp, rkey, address, range, ROCE_ACCESS_REMOTE_WRITE))
        return ROCE_OUTCOME_BAD_RKEY;

    bool written =
        roce_span_write(&span, roce_packet_payload(packet), packet->headers.payload_length);

    roce_span_close(&span);
    return written ? ROCE_OUTCOME_OK : ROCE_OUTCOME_MEMORY_FAULT;
}

static enum roce_outcome execute_write(struct roce_qp *qp, const struct roce_packet *packet)
{
    struct roce_receiver *receiver = &qp->receiver;
    const struct roce_headers *headers = &packet->headers;
    bool first = packet->traits & ROCE_IS_FIRST;

    if (first) {
        receiver->offset = 0;
        receiver->write_length = headers->dma_length;
        receiver->write_rkey = headers->rkey;
        receiver->write_address = headers->address;
    }

    uint32_t left = receiver->write_length - receiver->offset;
    uint32_t length = headers->payload_length;

    if (packet->traits & ROCE_IS_LAST ? length != left : length >= left)
        return ROCE_OUTCOME_BAD_LENGTH;
    if ((packet->traits & ROCE_HAS_IMMEDIATE) && !roce_take_receive(qp))
        return ROCE_OUTCOME_NOT_READY;
    if (!length) /* needs no key (C9-88) */
        return ROCE_OUTCOME_OK;

    enum roce_outcome outcome =
        place_payload(qp, packet, receiver->write_rkey, receiver->write_address + receiver->offset,
                      first ? left : length);

    if (outcome == ROCE_OUTCOME_OK)
        receiver->offset += length;
    return outcome;
}

static enum roce_outcome check_range(const struct roce_qp *qp, const struct roce_packet *packet)
{
    const struct roce_headers *headers = &packet->headers;
    struct roce_span span;

    if (!roce_span_open_remote(&span, qp, headers->rkey, headers->address, headers->dma_length,
                               rights_needed(packet)))
        return ROCE_OUTCOME_BAD_RKEY;
    roce_span_close(&span);
    return ROCE_OUTCOME_OK;
}

static bool apply_atomic(const struct roce_span *span, const struct roce_headers *headers,
                         uint64_t *original)
{
    bool adds = headers->opcode == ROCE_OP_FETCH_ADD;

    if (!roce_span_read(span, original, ROCE_ATOMIC_BYTES))
        return false;

    uint64_t value = adds ? *original + headers->swap_add : headers->swap_add;

    return (!adds && *original != headers->compare) ||
           roce_span_write(span, &value, ROCE_ATOMIC_BYTES);
}

static enum roce_outcome execute_atomic(const struct roce_qp *qp,
                                        const struct roce_headers *headers, uint64_t *original)
{
    struct roce_span span;

    if (!roce_span_open_remote(&span, qp, headers->rkey, headers->address, ROCE_ATOMIC_BYTES,
                               ROCE_ACCESS_REMOTE_ATOMIC))
        return ROCE_OUTCOME_BAD_RKEY;

    bool applied = apply_atomic(&span, headers, original);

    roce_span_close(&span);
    return applied ? ROCE_OUTCOME_OK : ROCE_OUTCOME_MEMORY_FAULT;
}

static enum roce_outcome prepare_response(const struct roce_qp *qp,
                                          const struct roce_packet *packet,
                                          struct roce_response *response)
{
    const struct roce_headers *headers = &packet->headers;

    if (packet->traits & ROCE_IS_READ) {
        response->length = headers->dma_length;
        return response->length ? check_range(qp, packet) : ROCE_OUTCOME_OK;
    }
    /* Every earlier write has reached the host's memory, so a FLUSH is only checked. */
    if ((packet->traits & ROCE_IS_FLUSH) && headers->flush_level == ROCE_FLUSH_MR)
        return roce_rkey_grants(qp, headers->rkey, rights_needed(packet)) ? ROCE_OUTCOME_OK
                                                                          : ROCE_OUTCOME_BAD_RKEY;
    if (packet->traits & ROCE_IS_FLUSH)
        return check_range(qp, packet);
    if (headers->address % ROCE_ATOMIC_BYTES)
        return ROCE_OUTCOME_MISALIGNED;
    if (packet->traits & ROCE_IS_ATOMIC)
        return execute_atomic(qp, headers, &response->original);
    return place_payload(qp, packet, headers->rkey, headers->address, ROCE_ATOMIC_BYTES);
}

static enum roce_outcome execute_rd_atomic(struct roce_qp *qp, const struct roce_packet *packet,
                                           uint32_t *psns)
{
    const struct roce_headers *headers = &packet->headers;
    struct roce_response response = {headers->opcode, headers->psn, headers->rkey,
                                     .address = headers->address};
    enum roce_outcome outcome = prepare_response(qp, packet, &response);

    if (outcome == ROCE_OUTCOME_OK) {
        *psns = roce_packet_count(response.length, qp->mtu);
        roce_answer_begin(qp, &response);
    }
    return outcome;
}

enum roce_outcome roce_execute(struct roce_qp *qp, const struct roce_packet *packet)
{
    struct roce_receiver *receiver = &qp->receiver;
    enum roce_outcome outcome = check_request(qp, packet);
    bool last = packet->traits & ROCE_IS_LAST;
    uint32_t psns = 1;

    if (outcome != ROCE_OUTCOME_OK)
        return outcome;
    if (packet->traits & ROCE_IS_SEND)
        outcome = execute_send(qp, packet);
    else if (packet->traits & ROCE_IS_WRITE)
        outcome = execute_write(qp, packet);
    else
        outcome = execute_rd_atomic(qp, packet, &psns);
    if (!roce_was_executed(outcome))
        return outcome;

    receiver->psn = roce_psn_add(packet->headers.psn, psns);
    receiver->msn = roce_psn_add(receiver->msn, last);
    receiver->message = last ? 0 : packet->traits & MESSAGE;
    return outcome;
}
