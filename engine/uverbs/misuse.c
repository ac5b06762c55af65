/* The mistakes of an application that the kernel's side can see. */
#include "uverbs/objects.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    TEXT_BYTES = 320,
    CHUNK_BYTES = 1024,
};

static const char *const words[][2] = {
    [ROCE_OBJECT_PD] = {"PD", "ibv_dealloc_pd"}, [ROCE_OBJECT_MR] = {"MR", "ibv_dereg_mr"},
    [ROCE_OBJECT_MW] = {"MW", "ibv_dealloc_mw"}, [ROCE_OBJECT_AH] = {"AH", "ibv_destroy_ah"},
    [ROCE_OBJECT_CQ] = {"CQ", "ibv_destroy_cq"}, [ROCE_OBJECT_SRQ] = {"SRQ", "ibv_destroy_srq"},
    [ROCE_OBJECT_QP] = {"QP", "ibv_destroy_qp"}, [ROCE_OBJECT_CM_ID] = {"CM id", "rdma_destroy_id"},
};

const char *roce_uverbs_noun(enum roce_object_kind kind)
{
    return words[kind][0];
}

const char *roce_uverbs_destructor(enum roce_object_kind kind)
{
    return words[kind][1];
}

__attribute__((format(printf, 3, 4))) static void
report(const struct roce_uv_object *object, enum roce_misuse misuse, const char *format, ...)
{
    const struct roce_uverbs *uverbs = object->file->uverbs;
    char text[TEXT_BYTES];
    va_list values;

    if (!uverbs->host.misuse)
        return;
    va_start(values, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start after one file */
    vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    uverbs->host.misuse(uverbs->context, misuse, object->entry.number, text);
}

void roce_uv_report_overrun(const struct roce_uv_cq *cq)
{
    report(&cq->object, ROCE_MISUSE_CQ_OVERRUN,
           "CQ #%u, to which ibv_create_cq gave %u entries, is full and loses a completion",
           cq->object.entry.number, cq->size);
}

/* A send queue overrun is handled by posting again, or by waiting in vain for room. */

void roce_uverbs_send_refused(struct roce_uverbs *uverbs, uint32_t qp_handle, const char *call,
                              uint64_t wr_id)
{
    struct roce_uv_qp *qp = roce_uv_object_of(uverbs, &roce_uv_qp_type, qp_handle);

    if (qp && qp->state == ROCE_QPS_RTS && !qp->refusal.call && !qp->refusal.retries)
        qp->refusal = (struct roce_uv_refusal){call, wr_id, uverbs->waits, false};
}

void roce_uv_check_refusal(struct roce_uv_qp *qp, const char *call)
{
    struct roce_uv_refusal refusal = qp->refusal;
    bool waited = refusal.waits != qp->object.file->uverbs->waits;

    qp->refusal.call = NULL;
    if (refusal.call && !(waited && qp->sends.held == qp->cap.max_send_wr))
        report(&qp->object, ROCE_MISUSE_SEND_QUEUE_OVERRUN,
               "%s refused wr_id=0x%" PRIx64 ", as the send queue of QP 0x%x (max_send_wr=%u) had "
               "no room, and nothing more was posted before %s",
               refusal.call, refusal.wr_id, roce_qp_num(qp->object.core), qp->cap.max_send_wr,
               call);
}

static void check_at_end(void *context, struct roce_uv_object *object)
{
    (void)context;
    roce_uv_check_refusal((struct roce_uv_qp *)object, "the end");
}

void roce_uverbs_check_end(struct roce_uverbs *uverbs)
{
    roce_uv_each(uverbs, ROCE_OBJECT_QP, check_at_end, NULL);
}

/* A buffer must stay as it is from its request's posting until that retires. */

void roce_uverbs_written(struct roce_uverbs *uverbs, const struct roce_memory_access *access)
{
    struct roce_uv_qp *qp = roce_uv_object_of(uverbs, &roce_uv_qp_type, access->qp);

    if (qp)
        qp->write_count = uverbs->write_count + 1;
    uverbs->writes[uverbs->write_count++ % ROCE_UV_REMEMBERED_WRITES] =
        (struct roce_sge){.addr = access->address, .length = access->length};
}

/* The memory that a request sends from. */
struct source {
    uint32_t count;
    struct roce_memory_access parts[ROCE_MAX_SGE];
};

static bool find_source(const struct roce_uv_qp *qp, uint32_t slot, struct source *source)
{
    const struct rxe_send_wqe *shared = roce_uv_ring_at(&qp->sends, slot);
    uint32_t opcode = shared->wr.opcode;

    source->count = __atomic_load_n(&shared->dma.num_sge, __ATOMIC_RELAXED);
    if ((opcode > ROCE_WR_SEND_WITH_IMM && opcode != ROCE_WR_SEND_WITH_INV) ||
        (shared->wr.send_flags & ROCE_SEND_INLINE) || source->count > qp->cap.max_send_sge)
        return false;
    for (uint32_t i = 0; i < source->count; i++) {
        struct roce_sge entry;

        memcpy(&entry, &shared->dma.sge[i], sizeof(entry));
        source->parts[i] = (struct roce_memory_access){.length = entry.length,
                                                       .qp = qp->object.entry.number,
                                                       .qp_num = roce_qp_num(qp->object.core),
                                                       .wr_id = shared->wr.wr_id};
        if (entry.length && !roce_uv_translate(qp->object.file, &entry, &source->parts[i]))
            return false;
    }
    return source->count > 0;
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

static bool digest_source(const struct roce_uverbs *uverbs, const struct source *source,
                          uint32_t *digest)
{
    *digest = 0;
    for (uint32_t i = 0; i < source->count; i++) {
        struct roce_memory_access part = source->parts[i];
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
    struct source source;

    qp->refusal.retries |= qp->refusal.call && qp->refusal.wr_id == shared->wr.wr_id;
    qp->refusal.call = NULL;
    if (!qp->seals)
        return;

    struct roce_uv_seal *seal = &qp->seals[slot];

    seal->write_count = uverbs->write_count;
    seal->valid = qp->state != ROCE_QPS_ERR && find_source(qp, slot, &source) &&
                  digest_source(uverbs, &source, &seal->digest);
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
                                    const struct source *source)
{
    if (uverbs->write_count - since > ROCE_UV_REMEMBERED_WRITES)
        return true;
    for (; since < uverbs->write_count; since++) {
        const struct roce_sge *write = &uverbs->writes[since % ROCE_UV_REMEMBERED_WRITES];

        for (uint32_t i = 0; i < source->count; i++) {
            const struct roce_memory_access *part = &source->parts[i];

            if (write->addr < part->address + part->length &&
                part->address < write->addr + write->length)
                return true;
        }
    }
    return false;
}

void roce_uv_check_seal(const struct roce_uv_qp *qp, uint32_t sequence)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;
    uint32_t slot = roce_uv_ring_slot(&qp->sends, sequence - qp->released);
    struct source source;
    uint32_t digest;

    if (!qp->seals || !qp->seals[slot].valid || !find_source(qp, slot, &source) ||
        !digest_source(uverbs, &source, &digest) || digest == qp->seals[slot].digest ||
        may_be_answered(qp, qp->seals[slot].write_count) ||
        engine_may_have_written(uverbs, qp->seals[slot].write_count, &source))
        return;
    report(&qp->object, ROCE_MISUSE_BUFFER_CHANGED,
           "the buffer of wr_id=0x%" PRIx64 " on QP 0x%x (lkey=0x%x addr=0x%" PRIx64
           " length=%u) changed between ibv_post_send and the request's end",
           source.parts[0].wr_id, source.parts[0].qp_num, source.parts[0].key,
           source.parts[0].address, source.parts[0].length);
}
