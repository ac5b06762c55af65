/* Notices a buffer that changes while it is posted: a source before its request retires, or a
 * message that has arrived before its completion is polled. */
#include "uverbs/objects.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <string.h>

enum {
    CHUNK_BYTES = 1024,
};

void roce_uverbs_written(struct roce_uverbs *uverbs, const struct roce_memory_access *access)
{
    struct roce_uv_qp *qp = roce_uv_object_of(uverbs, &roce_uv_qp_type, access->qp);

    if (qp)
        qp->write_count = uverbs->write_count + 1;
    uverbs->writes[uverbs->write_count++ % ROCE_UV_REMEMBERED_WRITES] =
        (struct roce_sge){.addr = access->address, .length = access->length};
}

/* The memory that a request sends from, or has received in. */
struct buffer {
    uint32_t count;
    struct roce_memory_access parts[ROCE_MAX_SGE];
};

/* False unless the entry's key covers it. */
static bool add_part(const struct roce_uv_qp *qp, uint64_t wr_id, struct roce_sge entry,
                     struct buffer *buffer)
{
    struct roce_memory_access *part = &buffer->parts[buffer->count++];

    *part = (struct roce_memory_access){.length = entry.length,
                                        .qp = qp->object.entry.number,
                                        .qp_num = roce_qp_num(qp->object.core),
                                        .wr_id = wr_id};
    return !entry.length || roce_uv_translate(qp->object.file, &entry, part);
}

static bool find_source(const struct roce_uv_qp *qp, uint32_t slot, struct buffer *source)
{
    const struct rxe_send_wqe *shared = roce_uv_ring_at(&qp->sends, slot);
    uint32_t count = __atomic_load_n(&shared->dma.num_sge, __ATOMIC_RELAXED);
    uint32_t opcode = shared->wr.opcode;

    if ((opcode > ROCE_WR_SEND_WITH_IMM && opcode != ROCE_WR_SEND_WITH_INV) ||
        (shared->wr.send_flags & ROCE_SEND_INLINE) || count > qp->cap.max_send_sge)
        return false;
    source->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct roce_sge entry;

        memcpy(&entry, &shared->dma.sge[i], sizeof(entry));
        if (!add_part(qp, shared->wr.wr_id, entry, source))
            return false;
    }
    return count > 0;
}

static bool digest_range(const struct roce_uverbs *uverbs, struct roce_memory_access part,
                         uint32_t start, uint32_t end, uint32_t *digest)
{
    uint8_t bytes[CHUNK_BYTES];

    for (part.address += start; start < end; start += part.length, part.address += part.length) {
        part.length = roce_min(end - start, sizeof(bytes));
        if (uverbs->host.read_registered(uverbs->context, &part, bytes))
            return false;
        *digest = libdeflate_crc32(*digest, bytes, part.length);
    }
    return true;
}

static bool digest_buffer(const struct roce_uverbs *uverbs, const struct buffer *buffer,
                          uint32_t *digest)
{
    *digest = 0;
    for (uint32_t i = 0; i < buffer->count; i++) {
        struct roce_memory_access part = buffer->parts[i];
        uint32_t head = roce_min(part.length, uverbs->host.checked_bytes);
        uint32_t tail = roce_min(part.length - head, uverbs->host.checked_bytes);

        if (!digest_range(uverbs, part, 0, head, digest) ||
            !digest_range(uverbs, part, part.length - tail, part.length, digest))
            return false;
    }
    return true;
}

void roce_uv_watch_post(struct roce_uv_qp *qp)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;
    uint32_t slot = roce_uv_ring_slot(&qp->sends, qp->sends.held);
    const struct rxe_send_wqe *shared = roce_uv_ring_at(&qp->sends, slot);
    struct buffer source;

    qp->refusal.retries |= qp->refusal.call && qp->refusal.wr_id == shared->wr.wr_id;
    qp->refusal.call = NULL;
    if (!qp->checksums)
        return;

    struct roce_uv_checksum *checksum = &qp->checksums[slot];

    checksum->write_count = uverbs->write_count;
    checksum->valid = qp->state != ROCE_QPS_ERR && find_source(qp, slot, &source) &&
                      digest_buffer(uverbs, &source, &checksum->digest);
}

/* Programs such as rping take an answer as proof of arrival, and so reuse a buffer too soon
 * whenever an ACK is lost. That does no harm, so only a strict device objects. */
static bool may_be_answered(const struct roce_uv_qp *qp, uint64_t since)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;
    struct roce_qp_attr attr;

    if (roce_uv_is_strict(uverbs) || qp->write_count <= since)
        return false;
    roce_qp_query(qp->object.core, &attr, NULL);
    return attr.dest_qp_num != roce_qp_num(qp->object.core) ||
           !roce_gid_equal(&attr.ah_attr.dgid, &roce_device_attr(uverbs->device)->gids[0]);
}

/* Benchmarks receive into the buffer that they send from, and do not care what it holds. */
static bool engine_may_have_written(const struct roce_uverbs *uverbs, uint64_t since,
                                    const struct buffer *buffer)
{
    if (uverbs->write_count - since > ROCE_UV_REMEMBERED_WRITES)
        return true;
    for (; since < uverbs->write_count; since++) {
        const struct roce_sge *write = &uverbs->writes[since % ROCE_UV_REMEMBERED_WRITES];

        for (uint32_t i = 0; i < buffer->count; i++) {
            const struct roce_memory_access *part = &buffer->parts[i];

            if (write->addr < part->address + part->length &&
                part->address < write->addr + write->length)
                return true;
        }
    }
    return false;
}

void roce_uv_verify_source(const struct roce_uv_qp *qp, uint32_t sequence)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;
    uint32_t slot = roce_uv_ring_slot(&qp->sends, sequence - qp->released);
    struct buffer source;
    uint32_t digest;

    if (!qp->checksums || !qp->checksums[slot].valid || !find_source(qp, slot, &source) ||
        !digest_buffer(uverbs, &source, &digest) || digest == qp->checksums[slot].digest ||
        may_be_answered(qp, qp->checksums[slot].write_count) ||
        engine_may_have_written(uverbs, qp->checksums[slot].write_count, &source))
        return;
    roce_uv_report(&qp->object, ROCE_MISUSE_BUFFER_CHANGED,
                   "the buffer of wr_id=0x%" PRIx64 " on QP 0x%x (lkey=0x%x addr=0x%" PRIx64
                   " length=%u) changed between ibv_post_send and the request's end",
                   source.parts[0].wr_id, source.parts[0].qp_num, source.parts[0].key,
                   source.parts[0].address, source.parts[0].length);
}

/* Before a message arrives, much correct code writes its request in the buffer for the reply. So a
 * receive's buffer counts only from then on, when a store destroys what the peer has sent. */

void roce_uv_watch_receive(struct roce_uv_qp *qp)
{
    const struct roce_uv_receives *queue = qp->srq ? &qp->srq->queue : &qp->receives;
    const struct rxe_recv_wqe *shared =
        roce_uv_ring_at(&queue->ring, roce_uv_ring_slot(&queue->ring, 0));
    uint32_t count = roce_min(shared->dma.num_sge, queue->max_sge);

    qp->arriving = (struct roce_uv_message){.wr_id = shared->wr_id};
    memcpy(qp->arriving.list, shared->dma.sge,
           roce_min(count, ROCE_COUNT_OF(qp->arriving.list)) * sizeof(struct roce_sge));
}

static bool find_message(const struct roce_uv_qp *qp, const struct roce_uv_message *message,
                         struct buffer *buffer)
{
    buffer->count = 0;
    for (size_t i = 0; i < ROCE_COUNT_OF(message->list); i++) {
        if (message->list[i].length && !add_part(qp, message->wr_id, message->list[i], buffer))
            return false;
    }
    return buffer->count > 0;
}

struct roce_uv_message roce_uv_checksum_message(const struct roce_uv_qp *qp,
                                                const struct roce_wc *wc)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;
    struct roce_uv_message message = qp->arriving;
    uint32_t left = wc->byte_len;
    struct buffer buffer;

    if (!uverbs->host.misuse || wc->status != ROCE_WC_SUCCESS || wc->opcode != ROCE_WC_RECV)
        return message;
    for (size_t i = 0; i < ROCE_COUNT_OF(message.list); i++) {
        message.list[i].length = roce_min(message.list[i].length, left);
        left -= message.list[i].length;
    }
    message.checksum.write_count = uverbs->write_count;
    message.checksum.valid = find_message(qp, &message, &buffer) &&
                             digest_buffer(uverbs, &buffer, &message.checksum.digest);
    return message;
}

void roce_uv_check_message(const struct roce_uv_qp *qp, const struct roce_uv_message *message)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;
    struct buffer buffer;
    uint32_t digest;

    if (!message->checksum.valid || !find_message(qp, message, &buffer) ||
        !digest_buffer(uverbs, &buffer, &digest) || digest == message->checksum.digest ||
        engine_may_have_written(uverbs, message->checksum.write_count, &buffer))
        return;
    roce_uv_report(
        &qp->object, ROCE_MISUSE_MESSAGE_CHANGED,
        "the buffer that %s gave to wr_id=0x%" PRIx64 " on QP 0x%x (lkey=0x%x addr=0x%" PRIx64
        " length=%u) changed after its message arrived, and before its completion was polled",
        qp->srq ? "ibv_post_srq_recv" : "ibv_post_recv", message->wr_id, buffer.parts[0].qp_num,
        buffer.parts[0].key, buffer.parts[0].address, buffer.parts[0].length);
}
