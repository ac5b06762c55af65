/* What each verb that succeeds does to the model. */
#include "oracles/model/internal.h"

#include <roce/cm.h>

static struct model_object *create_in_pd(struct rf_model *model, const struct roce_call *call,
                                         enum roce_object_kind kind, size_t size)
{
    struct model_object *object = rf_model_create(model, call->created, kind, size);

    object->pd = model->object;
    object->pd->users++;
    return object;
}

struct roce_device_attr rf_model_device_attr(const struct roce_device_attr *given)
{
    struct roce_device_attr attr = *given;

    if (attr.guid == 0)
        attr.guid = rf_big_endian(attr.gids[0].raw, 8) ^ rf_big_endian(attr.gids[0].raw + 8, 8);
    if (attr.pkey_count == 0) {
        attr.pkey_count = 1;
        attr.pkeys[0] = UINT16_MAX;
    }
    if (attr.mtu == 0)
        attr.mtu = ROCE_MTU_4096;
    if (attr.udp_port == 0)
        attr.udp_port = ROCE_UDP_PORT;
    return attr;
}

static void add_device(struct rf_model *model, const struct roce_call *call)
{
    struct model_device *device =
        (void *)rf_model_create(model, call->created, ROCE_OBJECT_DEVICE, sizeof(*device));

    device->object.device = device;
    device->attr = rf_model_device_attr(call->device);
}

static struct model_region *create_mr(struct rf_model *model, const struct roce_call *call,
                                      enum model_region_kind kind)
{
    struct model_region *mr = (void *)create_in_pd(model, call, ROCE_OBJECT_MR, sizeof(*mr));

    mr->kind = kind;
    mr->key = roce_mr_key(call->created);
    mr->valid = kind != MODEL_REGION_FAST;
    mr->length = kind == MODEL_REGION_DMA ? UINT64_MAX : 0;
    return mr;
}

static void translate_mr(struct model_region *mr, const struct roce_mr_attr *attr)
{
    mr->address = attr->addr;
    mr->length = attr->length;
    mr->iova = mr->access & ROCE_ACCESS_ZERO_BASED ? 0 : attr->iova;
}

static void register_mr(struct rf_model *model, const struct roce_call *call)
{
    struct model_region *mr = create_mr(model, call, MODEL_REGION_PLAIN);

    mr->access = call->mr->access;
    translate_mr(mr, call->mr);
}

static void reregister_mr(struct rf_model *model, const struct roce_call *call)
{
    struct model_region *mr = (struct model_region *)model->object;

    if (call->value & ROCE_REREG_ACCESS)
        mr->access = call->mr->access;
    if (call->value & ROCE_REREG_TRANSLATION)
        translate_mr(mr, call->mr);
    if (mr->access & ROCE_ACCESS_ZERO_BASED)
        mr->iova = 0;
    if (call->value & ROCE_REREG_PD) {
        mr->object.pd->users--;
        mr->object.pd = rf_model_find(model, roce_handle(call->pd));
        mr->object.pd->users++;
    }
    rf_model_access_revoked(model->node);
}

static void map_pages(struct rf_model *model, const struct roce_page_list *list)
{
    struct model_region *mr = (struct model_region *)model->object;

    mr->mapped = *list;
    mr->mapped.pages = rf_model_copy(model, list->pages, list->count * sizeof(*list->pages));
}

static void create_mw(struct rf_model *model, const struct roce_call *call)
{
    struct model_region *mw = (void *)create_in_pd(model, call, ROCE_OBJECT_MW, sizeof(*mw));

    mw->kind = call->value == ROCE_MW_TYPE_1 ? MODEL_WINDOW_1 : MODEL_WINDOW_2;
    mw->key = roce_mw_key(call->created);
}

static void destroy_region(struct rf_model *model)
{
    rf_model_unbind((struct model_region *)model->object);
    rf_model_destroy(model->object);
    rf_model_access_revoked(model->node);
}

static void create_cq(struct rf_model *model, const struct roce_call *call)
{
    struct model_cq *cq =
        (void *)rf_model_create(model, call->created, ROCE_OBJECT_CQ, sizeof(*cq));

    cq->capacity = call->cq->cqe;
    cq->has_callback = call->cq->on_completion != NULL;
    cq->object.has_handler = call->cq->on_event != NULL;
}

static void arm_cq(struct model_cq *cq, bool solicited_only)
{
    if (cq->arming != MODEL_ARMED)
        cq->arming = solicited_only ? MODEL_ARMED_SOLICITED : MODEL_ARMED;
}

static void create_srq(struct rf_model *model, const struct roce_call *call)
{
    struct model_srq *srq = (void *)create_in_pd(model, call, ROCE_OBJECT_SRQ, sizeof(*srq));

    srq->queue.capacity = call->srq->max_wr;
    srq->queue.max_sge = call->srq->max_sge;
    srq->limit = call->srq->limit;
    srq->object.has_handler = call->srq->on_event != NULL;
}

static void modify_srq(struct model_srq *srq, const struct roce_call *call)
{
    if (call->value & ROCE_SRQ_MAX_WR)
        srq->queue.capacity = call->srq->max_wr;
    if (call->value & ROCE_SRQ_LIMIT)
        srq->limit = call->srq->limit;
}

static void *use(const struct rf_model *model, const void *real)
{
    struct model_object *object = rf_model_find(model, roce_handle(real));

    if (object)
        object->users++;
    return object;
}

static void release(void *object)
{
    if (object)
        ((struct model_object *)object)->users--;
}

static void create_qp(struct rf_model *model, const struct roce_call *call)
{
    const struct roce_qp_init_attr *attr = call->qp_init;
    struct model_qp *qp = (void *)create_in_pd(model, call, ROCE_OBJECT_QP, sizeof(*qp));

    qp->type = attr->qp_type;
    qp->number = roce_qp_num(call->created);
    qp->cap = attr->cap;
    qp->signal_all = attr->sq_sig_all;
    qp->send_cq = use(model, attr->send_cq);
    qp->recv_cq = use(model, attr->recv_cq);
    qp->srq = use(model, attr->srq);
    qp->receives.capacity = attr->cap.max_recv_wr;
    qp->receives.max_sge = attr->cap.max_recv_sge;
    qp->object.has_handler = attr->on_event != NULL;
}

static void destroy_qp(struct model_qp *qp)
{
    rf_model_reset(qp);
    release(qp->send_cq);
    release(qp->recv_cq);
    release(qp->srq);
    rf_model_destroy(&qp->object);
}

static void attach(struct rf_model *model, const struct roce_gid *gid)
{
    struct model_group **link = rf_model_membership(model->qp, gid);

    if (!*link) {
        *link = rf_scratch(model->run, sizeof(**link));
        (*link)->gid = *gid;
    }
}

static void detach(struct model_qp *qp, const struct roce_gid *gid)
{
    struct model_group **link = rf_model_membership(qp, gid);

    if (*link)
        *link = (*link)->next;
}

void rf_model_cm_called(const struct rf_model *model, uint32_t id, const struct roce_cm_cause *call)
{
    bool lets_go = call->type == ROCE_CM_CAUSE_DETACH_QP || call->type == ROCE_CM_CAUSE_DESTROY_ID;

    if (!lets_go && call->type != ROCE_CM_CAUSE_ATTACH_QP)
        return;
    for (struct model_object *o = model->node->live[ROCE_OBJECT_QP]; o; o = o->next) {
        struct model_qp *qp = (struct model_qp *)o;

        if (lets_go ? qp->cm_id == id : o->real == call->qp)
            qp->cm_id = lets_go ? 0 : id;
    }
}

void rf_model_called(struct rf_model *model, const struct roce_call *call)
{
    model->node->faults[model->depth] = 0;
    if (call->result < 0 || (!model->object && call->verb != ROCE_VERB_DEVICE_ADD))
        return;
    switch (call->verb) {
    case ROCE_VERB_DEVICE_ADD:
        add_device(model, call);
        break;
    case ROCE_VERB_DEVICE_REMOVE:
        rf_model_device_removed(model->object->device);
        break;
    case ROCE_VERB_PD_ALLOC:
        rf_model_create(model, call->created, ROCE_OBJECT_PD, sizeof(struct model_object));
        break;
    case ROCE_VERB_AH_CREATE:
        create_in_pd(model, call, ROCE_OBJECT_AH, sizeof(struct model_object));
        break;
    case ROCE_VERB_PD_DEALLOC:
    case ROCE_VERB_CQ_DESTROY:
    case ROCE_VERB_SRQ_DESTROY:
    case ROCE_VERB_AH_DESTROY:
        rf_model_destroy(model->object);
        break;
    case ROCE_VERB_MR_REGISTER:
        register_mr(model, call);
        break;
    case ROCE_VERB_MR_REGISTER_DMA:
        create_mr(model, call, MODEL_REGION_DMA)->access = call->value;
        break;
    case ROCE_VERB_MR_REREGISTER:
        reregister_mr(model, call);
        break;
    case ROCE_VERB_MR_ALLOC:
        create_mr(model, call, MODEL_REGION_FAST)->max_pages = call->value;
        break;
    case ROCE_VERB_MR_MAP_PAGES:
        map_pages(model, call->pages);
        break;
    case ROCE_VERB_MW_ALLOC:
        create_mw(model, call);
        break;
    case ROCE_VERB_MR_DEREGISTER:
    case ROCE_VERB_MW_DEALLOC:
        destroy_region(model);
        break;
    case ROCE_VERB_CQ_CREATE:
        create_cq(model, call);
        break;
    case ROCE_VERB_CQ_RESIZE:
        ((struct model_cq *)model->object)->capacity = call->value;
        break;
    case ROCE_VERB_CQ_ARM:
        arm_cq((struct model_cq *)model->object, call->value);
        break;
    case ROCE_VERB_SRQ_CREATE:
        create_srq(model, call);
        break;
    case ROCE_VERB_SRQ_MODIFY:
        modify_srq((struct model_srq *)model->object, call);
        break;
    case ROCE_VERB_QP_CREATE:
        create_qp(model, call);
        break;
    case ROCE_VERB_QP_MODIFY:
        rf_model_modified(model->qp, call->qp, call->value);
        break;
    case ROCE_VERB_QP_DESTROY:
        destroy_qp(model->qp);
        break;
    case ROCE_VERB_QP_ATTACH:
        attach(model, call->group);
        break;
    case ROCE_VERB_QP_DETACH:
        detach(model->qp, call->group);
        break;
    }
}
