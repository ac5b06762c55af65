/* The send ring: its entries become the engine's typed requests when the doorbell rings. */
#include "uverbs/objects.h"

#include "base/bytes.h"
#include "transport/post_send.h"

#include <internal/opcodes.h>

enum {
    KNOWN_FLAGS = ROCE_SEND_FENCE | ROCE_SEND_SIGNALED | ROCE_SEND_SOLICITED | ROCE_SEND_INLINE,
};

/* Our copy of an entry, which the application cannot change under us. */
struct entry {
    struct rxe_send_wr wr;
    uint32_t length;
    uint32_t num_sge;
    union {
        struct roce_sge list[ROCE_MAX_SGE];
        uint8_t data[ROCE_MAX_INLINE];
    };
};

/* The member of rxe_send_wr for a datagram. In older kernel headers it has no ah_num. */
struct ud_fields {
    uint32_t remote_qpn;
    uint32_t remote_qkey;
    uint16_t pkey_index;
    uint16_t reserved;
    uint32_t ah_num;
};

/* The member of rxe_send_wr for a FLUSH, which older kernel headers lack. */
struct flush_fields {
    uint64_t remote_addr;
    uint32_t unused; /* the provider puts the length with the scatter list */
    uint32_t rkey;
    uint8_t type;
    uint8_t level;
};

static int post_rdma(struct roce_uv_qp *qp, const struct roce_send_wr *base,
                     const struct rxe_send_wr *in)
{
    struct roce_rdma_wr wr = {*base, in->wr.rdma.remote_addr, in->wr.rdma.rkey};

    return roce_uv_post(qp, &wr.wr, NULL);
}

static int post_atomic(struct roce_uv_qp *qp, const struct roce_send_wr *base,
                       const struct rxe_send_wr *in)
{
    struct roce_atomic_wr wr = {*base, in->wr.atomic.remote_addr, in->wr.atomic.rkey,
                                in->wr.atomic.compare_add, in->wr.atomic.swap};

    if (qp->object.file->uverbs->profile->lacks_atomics)
        return -EINVAL;
    return roce_post_send(qp->object.core, &wr.wr, NULL);
}

static int post_flush(struct roce_uv_qp *qp, const struct roce_send_wr *base,
                      const struct rxe_send_wr *in)
{
    const struct entry *entry = ROCE_CONTAINER_OF(in, const struct entry, wr);
    struct flush_fields flush;

    memcpy(&flush, &in->wr, sizeof(flush));

    struct roce_flush_wr wr = {*base,         flush.remote_addr, flush.rkey,
                               entry->length, flush.type,        flush.level};

    return roce_post_send(qp->object.core, &wr.wr, NULL);
}

static int post_bind(struct roce_uv_qp *qp, const struct roce_send_wr *base,
                     const struct rxe_send_wr *in)
{
    struct roce_bind_wr wr = {
        .wr = *base,
        .mw = roce_uv_find_key(qp->object.file, &roce_uv_mw_type, in->wr.mw.mw_rkey),
        .mr = roce_uv_find_key(qp->object.file, &roce_uv_mr_type,
                               roce_uv_lkey(qp->object.file->uverbs, in->wr.mw.mr_lkey)),
        .addr = in->wr.mw.addr,
        .length = in->wr.mw.length,
        .access = in->wr.mw.access,
        .rkey = in->wr.mw.rkey,
    };

    return roce_post_send(qp->object.core, &wr.wr, NULL);
}

static int post_datagram(struct roce_uv_qp *qp, const struct roce_send_wr *base,
                         const struct rxe_send_wr *in)
{
    struct ud_fields ud;

    memcpy(&ud, &in->wr, sizeof(ud));

    struct roce_ud_wr wr = {
        .wr = *base,
        .ah = roce_uv_find_core(qp->object.file, &roce_uv_ah_type, ud.ah_num),
        .remote_qpn = ud.remote_qpn,
        .remote_qkey = ud.remote_qkey,
    };

    return roce_uv_post(qp, &wr.wr, wr.ah);
}

static int post_typed(struct roce_uv_qp *qp, struct roce_send_wr *base,
                      const struct rxe_send_wr *in)
{
    switch (roce_wr_struct(in->opcode, qp->type == ROCE_QPT_UD)) {
    case ROCE_RDMA_WR:
        return post_rdma(qp, base, in);
    case ROCE_ATOMIC_WR:
        return post_atomic(qp, base, in);
    case ROCE_FLUSH_WR:
        return post_flush(qp, base, in);
    case ROCE_BIND_WR:
        return post_bind(qp, base, in);
    case ROCE_UD_WR:
        return post_datagram(qp, base, in);
    case ROCE_SEND_WR:
        return roce_wr_kind(in->opcode) ? roce_uv_post(qp, base, NULL) : -EINVAL;
    default:
        return -EINVAL;
    }
}

/* ibv_wr_set_inline_data and ibv_wr_atomic_write set no flag: they give a length, and no list. */
static bool is_inline(const struct entry *entry)
{
    if (entry->wr.opcode == ROCE_WR_FLUSH)
        return false;
    if (!entry->length && !entry->num_sge)
        return false;
    return (entry->wr.send_flags & ROCE_SEND_INLINE) || !entry->num_sge;
}

static int take_list(const struct roce_uv_qp *qp, struct entry *entry)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;

    if (entry->num_sge > qp->cap.max_send_sge ||
        (entry->wr.opcode == ROCE_WR_RDMA_READ &&
         entry->num_sge > roce_uv_limit(uverbs, ROCE_LIMIT_SGE_RD)))
        return -EINVAL;
    for (uint32_t i = 0; i < entry->num_sge; i++)
        entry->list[i].lkey = roce_uv_lkey(uverbs, entry->list[i].lkey);
    return 0;
}

static int post(struct roce_uv_qp *qp, struct entry *entry)
{
    const struct rxe_send_wr *in = &entry->wr;
    bool immediate =
        in->opcode == ROCE_WR_SEND_WITH_IMM || in->opcode == ROCE_WR_RDMA_WRITE_WITH_IMM;
    struct roce_sge inline_data = {.addr = (uintptr_t)entry->data, .length = entry->length};
    struct roce_send_wr base = {
        .wr_id = in->wr_id,
        .sg_list = entry->list,
        .num_sge = entry->num_sge,
        .opcode = in->opcode,
        .send_flags = in->send_flags & KNOWN_FLAGS & ~ROCE_SEND_INLINE,
        .imm_data = immediate ? ROCE_BIG_ENDIAN(32, in->ex.imm_data) : in->ex.invalidate_rkey,
    };

    if (is_inline(entry)) {
        if (entry->length > qp->cap.max_inline_data)
            return -EINVAL;
        base.sg_list = &inline_data;
        base.num_sge = 1;
        base.send_flags |= ROCE_SEND_INLINE;
    } else if (take_list(qp, entry)) {
        return -EINVAL;
    }
    return post_typed(qp, &base, in);
}

/* The doorbell cannot name a bad entry, so that gets a completion in its turn. */
static int take_entry(struct roce_uv_qp *qp, const struct rxe_send_wqe *shared)
{
    struct entry entry;

    entry.wr = shared->wr;
    entry.length = __atomic_load_n(&shared->dma.length, __ATOMIC_RELAXED);
    entry.num_sge = __atomic_load_n(&shared->dma.num_sge, __ATOMIC_RELAXED);
    memcpy(entry.data, shared->dma.inline_data, roce_uv_list_bytes(&qp->cap));

    int error = post(qp, &entry);

    if (!error || error == -ENOMEM)
        return error;
    return roce_post_failed_send(qp->object.core, entry.wr.wr_id,
                                 entry.wr.opcode == ROCE_WR_BIND_MW ? ROCE_WC_MW_BIND_ERR
                                                                    : ROCE_WC_LOC_QP_OP_ERR);
}

int roce_uv_doorbell(const struct roce_uv_call *call)
{
    const struct ib_uverbs_post_send *in = call->in;
    struct roce_uv_qp *qp = roce_uv_find(call->file, &roce_uv_qp_type, in->qp_handle);
    const struct rxe_send_wqe *request;

    if (!qp)
        return -ENOENT;
    if (in->wr_count)
        return -EINVAL;
    if (qp->state < ROCE_QPS_RTS) {
        roce_uv_ring_empty(&qp->sends);
        return -EINVAL;
    }
    while ((request = roce_uv_ring_peek(&qp->sends))) {
        roce_uv_watch_post(qp);

        int error = take_entry(qp, request);

        if (error)
            return error;
        roce_uv_ring_advance(&qp->sends);
    }
    return 0;
}

void roce_uv_qp_release(struct roce_uv_qp *qp, uint32_t count)
{
    roce_wc_release(&(struct roce_wc){.qp = qp->object.core, .sequence = count - 1});
    roce_uv_ring_release(&qp->sends, count - qp->released);
    qp->released = count;
}

void roce_uv_qp_publish(struct roce_uv_qp *qp)
{
    roce_uv_qp_release(qp, qp->retired);
}
