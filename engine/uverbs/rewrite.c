/* Shows the host what the application sends, and lets it send something else in its place. The
 * engine sees only the replacement, so its packets are correct, and so are those that it resends.
 */
#include "uverbs/objects.h"

#include "objects/access.h"
#include "transport/post_send.h"

#include <internal/opcodes.h>

static bool is_message(const struct roce_uv_qp *qp, const struct roce_send_wr *wr)
{
    uint8_t traits = roce_wr_kind(wr->opcode)->traits;

    return qp->state != ROCE_QPS_ERR && (traits & ROCE_WR_GATHERS) &&
           !(traits & ROCE_WR_EIGHT_BYTES) &&
           roce_sg_length(wr->sg_list, wr->num_sge) <= ROCE_MAX_MESSAGE;
}

/* False for a request that is going to fail by its keys. */
static bool find_parts(const struct roce_uv_qp *qp, const struct roce_send_wr *wr,
                       struct roce_memory_access *parts, struct roce_uverbs_message *message)
{
    for (const struct roce_sge *entry = wr->sg_list; entry < wr->sg_list + wr->num_sge; entry++) {
        struct roce_memory_access *part = &parts[message->part_count];

        if (!entry->length)
            continue;
        *part = (struct roce_memory_access){.address = entry->addr,
                                            .length = entry->length,
                                            .qp = qp->object.entry.number,
                                            .qp_num = roce_qp_num(qp->object.core),
                                            .wr_id = wr->wr_id};
        if (!(wr->send_flags & ROCE_SEND_INLINE) &&
            !roce_uv_translate(qp->object.file, entry, part))
            return false;
        message->part_count++;
        message->length += entry->length;
    }
    return true;
}

static void find_route(const struct roce_uv_qp *qp, const struct roce_send_wr *wr,
                       const struct roce_ah *ah, struct roce_uverbs_message *message)
{
    struct roce_qp_attr attr;

    if (ah) {
        roce_ah_query(ah, &attr.ah_attr);
        message->carrier = ROCE_CARRIER_DATAGRAM;
    } else {
        roce_qp_query(qp->object.core, &attr, NULL);
        message->carrier = roce_wr_kind(wr->opcode)->embedded_in == ROCE_RDMA_WR
                               ? ROCE_CARRIER_WRITE
                               : ROCE_CARRIER_SEND;
    }
    message->destination = attr.ah_attr.dgid;
}

int roce_uv_post(struct roce_uv_qp *qp, struct roce_send_wr *wr, const struct roce_ah *ah)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;
    struct roce_memory_access parts[ROCE_MAX_SGE];
    struct roce_uverbs_message message = {.parts = parts, .immediate = wr->imm_data};

    if (!uverbs->host.rewrite || !is_message(qp, wr) || !find_parts(qp, wr, parts, &message))
        return roce_post_send(qp->object.core, wr, NULL);
    message.has_immediate = roce_wr_kind(wr->opcode)->traits & ROCE_WR_IMMEDIATE;
    find_route(qp, wr, ah, &message);
    uverbs->host.rewrite(uverbs->context, &message);
    wr->imm_data = message.immediate;
    if (!message.bytes)
        return roce_post_send(qp->object.core, wr, NULL);

    const struct roce_sge *list = wr->sg_list;
    const struct roce_sge replacement = {(uintptr_t)message.bytes, message.length, 0};

    wr->sg_list = &replacement;
    wr->num_sge = 1;
    wr->send_flags &= ~ROCE_SEND_INLINE;

    int error = roce_post_own_send(qp->object.core, wr);

    wr->sg_list = list;
    return error;
}

static uint32_t room_of(enum roce_uverbs_carrier carrier, enum roce_cm_port_space space)
{
    if (space == ROCE_CM_PS_UDP)
        return carrier == ROCE_CARRIER_CONNECT ? ROCE_CM_UDP_CONNECT_DATA : ROCE_CM_UDP_ANSWER_DATA;
    if (carrier == ROCE_CARRIER_CONNECT)
        return ROCE_CM_CONNECT_DATA;
    return carrier == ROCE_CARRIER_ACCEPT ? ROCE_CM_ACCEPT_DATA : ROCE_CM_REJECT_DATA;
}

void roce_uv_rewrite_private_data(const struct roce_uverbs *uverbs, const struct roce_cm_id *id,
                                  enum roce_uverbs_carrier carrier, struct roce_cm_param *param)
{
    struct roce_cm_info info;

    if (!uverbs->host.rewrite)
        return;
    roce_cm_query(id, &info);

    const struct roce_memory_access part = {.address = (uintptr_t)param->private_data,
                                            .length = (uint32_t)param->private_data_len};
    struct roce_uverbs_message message = {.carrier = carrier,
                                          .destination = info.destination.ip,
                                          .parts = &part,
                                          .part_count = part.length > 0,
                                          .room = room_of(carrier, info.port_space),
                                          .length = part.length};

    if (message.length > message.room)
        return;
    uverbs->host.rewrite(uverbs->context, &message);
    if (message.bytes) {
        param->private_data = message.bytes;
        param->private_data_len = message.length;
    }
}
