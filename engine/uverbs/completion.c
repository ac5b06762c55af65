/* The fields of a completion, as each kind of device fills them in. */
#include "uverbs/objects.h"

#include "base/bytes.h"

#include <internal/splitmix64.h>

enum {
    /* In place of a service level, mlx5 gives the kind of a RoCE packet. UCX relies on that. */
    SL_IPV6 = 1,
    SL_IPV4 = 2,
    SL_MASK = 0xf,
    WITH_DATA = ROCE_WC_WITH_IMM | ROCE_WC_WITH_INV,
};

/* What a device leaves in the fields that it does not set. */
enum garbage {
    RANDOM,
    ZEROES,
    OTHER_QUEUES, /* what a completion of the QP's other queue has left in the caller's array */
    GARBAGE_KINDS,
};

static bool has_length(const struct roce_wc *wc)
{
    return (wc->opcode & ROCE_WC_RECV) || wc->opcode == ROCE_WC_RDMA_READ ||
           wc->opcode == ROCE_WC_COMP_SWAP || wc->opcode == ROCE_WC_FETCH_ADD;
}

static void describe_sender(const struct roce_profile *profile, const struct roce_wc *wc,
                            struct ib_uverbs_wc *entry)
{
    struct roce_gid sender = roce_gid_from_ipv4(wc->slid);

    /* The IP header in the buffer is no GRH, so an answer must go by the LID. */
    if (profile->infiniband) {
        entry->slid = roce_lid_of(&sender);
        entry->wc_flags &= ~ROCE_WC_GRH;
    } else {
        entry->sl = wc->ip_version == 4 ? SL_IPV4 : SL_IPV6;
    }
}

/* What its provider leaves alone is 0 here. */
static void fill_as_mlx5(const struct roce_uv_qp *qp, const struct roce_wc *wc,
                         struct ib_uverbs_wc *entry)
{
    if (wc->status != ROCE_WC_SUCCESS)
        entry->opcode = 0;
    if (!has_length(wc))
        entry->byte_len = 0;
    if (wc->status != ROCE_WC_SUCCESS || !(wc->opcode & ROCE_WC_RECV) || qp->type == ROCE_QPT_UD)
        return;
    entry->src_qp = qp->peer;
    if (qp->object.file->uverbs->profile->infiniband)
        entry->slid = qp->destination.dlid;
    if (qp->destination.is_global)
        entry->wc_flags |= ROCE_WC_GRH;
}

/* An opcode stays within the range of its enum, so that to print it is no undefined behaviour. */
static struct ib_uverbs_wc make_garbage(uint64_t seed, const struct roce_wc *wc)
{
    enum garbage kind = (seed - 1) % GARBAGE_KINDS;

    if (kind == ZEROES)
        return (struct ib_uverbs_wc){0};
    seed += (uint64_t)wc->qp_num << 32 | wc->sequence;

    uint64_t bits = splitmix64(&seed);
    uint64_t more = splitmix64(&seed);
    struct ib_uverbs_wc garbage = {
        .opcode = (uint8_t)bits,
        .vendor_err = (uint8_t)(bits >> 8),
        .byte_len = bits >> 32,
        .ex.imm_data = (uint32_t)more,
        .src_qp = more >> 40,
        .wc_flags = (bits >> 16) & (ROCE_WC_GRH | WITH_DATA),
        .pkey_index = (uint16_t)(bits >> 16),
        .slid = (uint16_t)(more >> 24),
        .sl = (more >> 32) & SL_MASK,
        .dlid_path_bits = (bits >> 24) & INT8_MAX,
    };

    if (kind == OTHER_QUEUES)
        garbage.opcode = wc->opcode & ROCE_WC_RECV ? ROCE_WC_SEND : ROCE_WC_RECV;
    return garbage;
}

/* Keeps only the fields that ibv_poll_cq(3) calls valid, and that every provider sets. */
static void spoil(uint64_t seed, const struct roce_wc *wc, struct ib_uverbs_wc *entry)
{
    struct ib_uverbs_wc spoiled = make_garbage(seed, wc);

    spoiled.wr_id = entry->wr_id;
    spoiled.status = entry->status;
    spoiled.qp_num = entry->qp_num;
    if (wc->status == ROCE_WC_SUCCESS) {
        spoiled.opcode = entry->opcode;
        spoiled.wc_flags = entry->wc_flags;
        if (has_length(wc))
            spoiled.byte_len = entry->byte_len;
        if ((wc->opcode & ROCE_WC_RECV) && (wc->wc_flags & WITH_DATA))
            spoiled.ex = entry->ex;
        if ((wc->opcode & ROCE_WC_RECV) && !wc->ip_version)
            spoiled.wc_flags |= ROCE_WC_GRH;
    }
    if (wc->ip_version) {
        spoiled.src_qp = entry->src_qp;
        spoiled.slid = entry->slid;
        spoiled.sl = entry->sl;
        spoiled.dlid_path_bits = entry->dlid_path_bits;
    }
    *entry = spoiled;
}

struct ib_uverbs_wc roce_uv_cq_entry(const struct roce_wc *wc)
{
    const struct roce_uv_qp *qp = roce_qp_context(wc->qp);
    const struct roce_profile *profile = qp->object.file->uverbs->profile;
    bool immediate = wc->wc_flags & ROCE_WC_WITH_IMM;
    struct ib_uverbs_wc entry = {
        .wr_id = wc->wr_id,
        .status = wc->status,
        .opcode = wc->opcode,
        .byte_len = wc->byte_len,
        .ex.imm_data = immediate ? ROCE_BIG_ENDIAN(32, wc->imm_data) : wc->invalidated_rkey,
        .qp_num = wc->qp_num,
        .src_qp = wc->src_qp,
        .wc_flags = wc->wc_flags,
        .pkey_index = wc->pkey_index,
    };

    if (wc->ip_version)
        describe_sender(profile, wc, &entry);
    if (profile->fills_as_mlx5)
        fill_as_mlx5(qp, wc, &entry);
    if (profile->garbage)
        spoil(profile->garbage, wc, &entry);
    return entry;
}
