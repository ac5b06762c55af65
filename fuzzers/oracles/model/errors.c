/* Which calls must fail, and with which errors. Where a call breaks several rules, any of their
 * errors will do. */
#include "oracles/model/internal.h"

#include <errno.h>
#include <string.h>

enum {
    ALL_ACCESS = MODEL_REMOTE_ACCESS | ROCE_ACCESS_LOCAL_WRITE | ROCE_ACCESS_MW_BIND |
                 ROCE_ACCESS_ZERO_BASED,
    ALL_REREG_FLAGS = ROCE_REREG_TRANSLATION | ROCE_REREG_PD | ROCE_REREG_ACCESS,
    ALL_SEND_FLAGS = ROCE_SEND_FENCE | ROCE_SEND_SIGNALED | ROCE_SEND_SOLICITED | ROCE_SEND_INLINE,
    MAX_FLOW_LABEL = (1 << 20) - 1,
};

static uint32_t error_if(bool condition, int error)
{
    return condition ? MODEL_BIT(error) : 0;
}

static uint32_t invalid_unless(bool condition)
{
    return error_if(!condition, EINVAL);
}

/* Whether the application's object is there, and on the device of the call's target. */
static bool is_local(const struct rf_model *model, const void *real)
{
    const struct model_object *object = rf_model_find(model, roce_handle(real));

    return object && object->real == real && object->device == model->object->device;
}

bool rf_model_access_is_valid(uint32_t access)
{
    bool modifies = access & (ROCE_ACCESS_REMOTE_WRITE | ROCE_ACCESS_REMOTE_ATOMIC);

    return !(access & ~(uint32_t)ALL_ACCESS) && (!modifies || access & ROCE_ACCESS_LOCAL_WRITE);
}

/* A range may end with the last byte of the address space. */
static bool wraps(uint64_t start, uint64_t length)
{
    return length > 0 && start + (length - 1) < start;
}

static bool range_is_valid(const struct roce_mr_attr *attr, uint32_t access)
{
    uint64_t iova = access & ROCE_ACCESS_ZERO_BASED ? 0 : attr->iova;

    return !wraps(attr->addr, attr->length) && !wraps(iova, attr->length);
}

static uint32_t reregister_errors(const struct rf_model *model, const struct roce_call *call)
{
    const struct model_region *mr = (const struct model_region *)model->object;
    uint32_t flags = call->value;
    uint32_t errors = error_if(mr->object.users > 0, EBUSY) |
                      error_if(mr->object.device->object.destroyed, ENODEV);

    if (mr->kind != MODEL_REGION_PLAIN || flags == 0 || flags & ~(uint32_t)ALL_REREG_FLAGS)
        return errors | MODEL_BIT(EINVAL);
    uint32_t access = flags & ROCE_REREG_ACCESS ? call->mr->access : mr->access;
    errors |= invalid_unless(rf_model_access_is_valid(access));
    if (flags & ROCE_REREG_TRANSLATION)
        errors |= invalid_unless(range_is_valid(call->mr, access));
    if (flags & ROCE_REREG_PD)
        errors |= invalid_unless(is_local(model, call->pd));
    return errors;
}

static bool pages_are_valid(const struct model_region *mr, const struct roce_page_list *list)
{
    uint64_t size = list->page_size;

    if (mr->kind != MODEL_REGION_FAST || list->count == 0 || list->count > mr->max_pages)
        return false;
    if (size < ROCE_MIN_PAGE_SIZE || size & (size - 1) || wraps(list->iova, list->length))
        return false;
    for (uint32_t i = 0; i < list->count; i++)
        if (list->pages[i] % size != 0)
            return false;
    return list->length <= list->count * size - list->iova % size;
}

static bool cq_size_is_valid(uint32_t size)
{
    return size >= 1 && size <= ROCE_MAX_CQE;
}

static bool srq_is_valid(uint32_t max_wr, uint32_t max_sge, uint32_t limit)
{
    return max_wr >= 1 && max_wr <= ROCE_MAX_WR && max_sge <= ROCE_MAX_SGE && limit <= max_wr;
}

static bool srq_modify_is_valid(const struct model_srq *srq, const struct roce_call *call)
{
    uint32_t max_wr = call->value & ROCE_SRQ_MAX_WR ? call->srq->max_wr : srq->queue.capacity;
    uint32_t limit = call->value & ROCE_SRQ_LIMIT ? call->srq->limit : srq->limit;

    return !(call->value & ~(uint32_t)(ROCE_SRQ_MAX_WR | ROCE_SRQ_LIMIT)) &&
           srq_is_valid(max_wr, srq->queue.max_sge, limit) && max_wr >= srq->queue.count;
}

bool rf_model_address_is_valid(const struct model_device *device, const struct roce_ah_attr *attr)
{
    return attr->sgid_index < device->attr.gid_count && attr->flow_label <= MAX_FLOW_LABEL &&
           !roce_gid_is_any(&attr->dgid) &&
           roce_gid_is_ipv4(&attr->dgid) == roce_gid_is_ipv4(&device->attr.gids[attr->sgid_index]);
}

static bool qp_is_valid(const struct rf_model *model, const struct roce_qp_init_attr *attr)
{
    const struct roce_qp_cap *cap = &attr->cap;

    if (attr->qp_type < ROCE_QPT_RC || attr->qp_type > ROCE_QPT_UD)
        return false;
    if (!is_local(model, attr->send_cq) || !is_local(model, attr->recv_cq))
        return false;
    if (cap->max_send_wr > ROCE_MAX_WR || cap->max_send_sge > ROCE_MAX_SGE ||
        cap->max_inline_data > ROCE_MAX_INLINE)
        return false;
    if (attr->srq)
        return is_local(model, attr->srq);
    return cap->max_recv_wr <= ROCE_MAX_WR && cap->max_recv_sge <= ROCE_MAX_SGE;
}

static uint32_t modify_errors(const struct model_qp *qp, const struct roce_call *call)
{
    bool leaves = call->value & ROCE_QP_STATE &&
                  (call->qp->qp_state == ROCE_QPS_RESET || call->qp->qp_state == ROCE_QPS_ERR);
    bool stays_out = !(call->value & ROCE_QP_STATE) &&
                     (qp->attr.qp_state == ROCE_QPS_RESET || qp->attr.qp_state == ROCE_QPS_ERR);

    return invalid_unless(rf_model_modify_is_valid(qp, call->qp, call->value)) |
           error_if(qp->object.device->object.destroyed && !leaves && !stays_out, ENODEV);
}

struct model_group **rf_model_membership(struct model_qp *qp, const struct roce_gid *gid)
{
    struct model_group **link = &qp->groups;

    while (*link && memcmp(&(*link)->gid, gid, sizeof(*gid)) != 0)
        link = &(*link)->next;
    return link;
}

static uint32_t attach_errors(const struct rf_model *model, const struct roce_gid *group)
{
    unsigned others = 0;

    for (struct model_object *qp = model->node->live[ROCE_OBJECT_QP]; qp; qp = qp->next)
        if (qp != model->object && qp->device == model->object->device)
            others += *rf_model_membership((struct model_qp *)qp, group) != NULL;
    return invalid_unless(model->qp->type == ROCE_QPT_UD && roce_gid_is_multicast(group)) |
           error_if(others >= ROCE_MAX_GROUP_QPS, ENOMEM);
}

static bool arguments_are_valid(const struct rf_model *model, const struct roce_call *call)
{
    const void *target = model->object;

    switch (call->verb) {
    case ROCE_VERB_MR_REGISTER:
        return rf_model_access_is_valid(call->mr->access) &&
               range_is_valid(call->mr, call->mr->access);
    case ROCE_VERB_MR_REGISTER_DMA:
        return rf_model_access_is_valid(call->value) &&
               !(call->value & (ROCE_ACCESS_MW_BIND | ROCE_ACCESS_ZERO_BASED));
    case ROCE_VERB_MR_ALLOC:
        return call->value >= 1 && call->value <= ROCE_MAX_MR_PAGES;
    case ROCE_VERB_MR_MAP_PAGES:
        return pages_are_valid(target, call->pages);
    case ROCE_VERB_MW_ALLOC:
        return call->value == ROCE_MW_TYPE_1 || call->value == ROCE_MW_TYPE_2;
    case ROCE_VERB_CQ_CREATE:
        return cq_size_is_valid(call->cq->cqe);
    case ROCE_VERB_CQ_RESIZE:
        return cq_size_is_valid(call->value) &&
               call->value >= ((const struct model_cq *)target)->count;
    case ROCE_VERB_SRQ_CREATE:
        return srq_is_valid(call->srq->max_wr, call->srq->max_sge, call->srq->limit);
    case ROCE_VERB_SRQ_MODIFY:
        return srq_modify_is_valid(target, call);
    case ROCE_VERB_AH_CREATE:
        return rf_model_address_is_valid(model->object->device, call->ah);
    case ROCE_VERB_QP_CREATE:
        return qp_is_valid(model, call->qp_init);
    case ROCE_VERB_QP_DETACH:
        return *rf_model_membership(model->qp, call->group) != NULL;
    default:
        return true;
    }
}

bool rf_model_device_is_valid(const struct roce_device_attr *attr)
{
    bool valid = attr->gid_count >= 1 && attr->gid_count <= ROCE_MAX_GIDS &&
                 attr->pkey_count <= ROCE_MAX_PKEYS && (unsigned)attr->mtu <= ROCE_MTU_4096;

    for (uint32_t i = 0; valid && i < attr->gid_count; i++)
        valid = !roce_gid_is_any(&attr->gids[i]) && !roce_gid_is_multicast(&attr->gids[i]);
    return valid;
}

static bool creates(enum roce_verb verb)
{
    static const uint32_t verbs = MODEL_BIT(ROCE_VERB_PD_ALLOC) | MODEL_BIT(ROCE_VERB_MR_REGISTER) |
                                  MODEL_BIT(ROCE_VERB_MR_REGISTER_DMA) |
                                  MODEL_BIT(ROCE_VERB_MR_ALLOC) | MODEL_BIT(ROCE_VERB_MW_ALLOC) |
                                  MODEL_BIT(ROCE_VERB_CQ_CREATE) | MODEL_BIT(ROCE_VERB_SRQ_CREATE) |
                                  MODEL_BIT(ROCE_VERB_AH_CREATE) | MODEL_BIT(ROCE_VERB_QP_CREATE);

    return verb <= ROCE_VERB_QP_DETACH && verbs & MODEL_BIT(verb);
}

uint32_t rf_model_call_errors(const struct rf_model *model, const struct roce_call *call)
{
    switch (call->verb) {
    case ROCE_VERB_PD_DEALLOC:
    case ROCE_VERB_MR_DEREGISTER:
    case ROCE_VERB_CQ_DESTROY:
    case ROCE_VERB_SRQ_DESTROY:
        return error_if(model->object->users > 0, EBUSY);
    case ROCE_VERB_QP_DESTROY:
        return error_if(model->qp->groups || model->qp->cm_id, EBUSY);
    case ROCE_VERB_MR_REREGISTER:
        return reregister_errors(model, call);
    case ROCE_VERB_QP_MODIFY:
        return modify_errors(model->qp, call);
    case ROCE_VERB_QP_ATTACH:
        return attach_errors(model, call->group);
    default:
        return invalid_unless(arguments_are_valid(model, call)) |
               error_if(creates(call->verb) && model->object->device->object.destroyed, ENODEV);
    }
}

static uint32_t inline_errors(const struct rf_model *model, const struct roce_send_wr *wr)
{
    uint64_t length = 0;
    uint32_t errors = invalid_unless(rf_model_operation(wr->opcode)->gathers);

    for (uint32_t i = 0; i < wr->num_sge; i++) {
        const struct roce_sge *entry = &wr->sg_list[i];

        length += entry->length;
        if (entry->length > 0 && !rf_model_shadow(model->node, entry->addr, entry->length))
            errors |= MODEL_BIT(EFAULT);
    }
    return errors | invalid_unless(length <= model->qp->cap.max_inline_data);
}

static bool references_are_valid(const struct rf_model *model, const struct roce_send_wr *wr)
{
    if (wr->opcode == ROCE_WR_REG_MR)
        return is_local(model, ((const struct roce_reg_wr *)wr)->mr);
    if (wr->opcode == ROCE_WR_BIND_MW) {
        const struct roce_bind_wr *bind = (const struct roce_bind_wr *)wr;

        return is_local(model, bind->mw) &&
               (bind->mr ? is_local(model, bind->mr) : bind->length == 0);
    }
    if (!rf_model_is_datagram(model->qp, rf_model_operation(wr->opcode)))
        return true;
    const struct roce_ah *ah = ((const struct roce_ud_wr *)wr)->ah;
    return is_local(model, ah) && rf_model_find(model, roce_handle(ah))->pd == model->object->pd;
}

uint32_t rf_model_send_errors(const struct rf_model *model, const struct roce_send_wr *wr)
{
    const struct model_qp *qp = model->qp;
    uint32_t errors =
        error_if(qp->requester.posted - qp->requester.polled >= qp->cap.max_send_wr, ENOMEM);

    if (qp->attr.qp_state < ROCE_QPS_RTS || !rf_model_operation(wr->opcode) ||
        wr->send_flags & ~(uint32_t)ALL_SEND_FLAGS || wr->num_sge > qp->cap.max_send_sge)
        errors |= MODEL_BIT(EINVAL);
    if (!rf_model_operation(wr->opcode))
        return errors;
    if (wr->send_flags & ROCE_SEND_INLINE && wr->num_sge <= qp->cap.max_send_sge)
        errors |= inline_errors(model, wr);
    return errors | invalid_unless(references_are_valid(model, wr));
}

uint32_t rf_model_receive_errors(const struct rf_model *model, const struct roce_recv_wr *wr)
{
    const struct model_receive_queue *queue = rf_model_receive_queue(model->object);

    if (model->qp && model->qp->srq)
        return MODEL_BIT(EINVAL);
    return error_if(queue->count >= queue->capacity, ENOMEM) |
           invalid_unless(wr->num_sge <= queue->max_sge) |
           error_if(model->qp && model->qp->attr.qp_state == ROCE_QPS_RESET, EINVAL);
}
