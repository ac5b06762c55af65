/* Making, changing and destroying QPs, and their multicast groups. */
#include "uverbs/objects.h"

#include "base/bytes.h"

#include <internal/late_reads.h>
#include <string.h>

enum {
    ATTR_PATH_MIG_STATE = 1 << 18,
};

struct group {
    struct roce_entry entry;
    struct roce_list link;
    struct roce_gid gid;
};

static uint32_t group_key(const uint8_t *gid)
{
    return roce_load32(gid + sizeof(struct roce_gid) - sizeof(uint32_t));
}

static bool has_members(const struct roce_uverbs *uverbs, const uint8_t *gid)
{
    const struct roce_entry *at = roce_table_find(&uverbs->attachments, group_key(gid));

    for (; at; at = roce_table_next(at))
        if (!memcmp(ROCE_CONTAINER_OF(at, struct group, entry)->gid.raw, gid,
                    sizeof(struct roce_gid)))
            return true;
    return false;
}

static int leave_group(struct roce_uv_qp *qp, struct group *group)
{
    struct roce_uverbs *uverbs = qp->object.file->uverbs;
    int error = roce_qp_detach(qp->object.core, &group->gid);

    roce_table_remove(uverbs->engine, &uverbs->attachments, &group->entry);
    uverbs->group_count -= !has_members(uverbs, group->gid.raw);
    roce_list_remove(&group->link);
    roce_free(uverbs->engine, group);
    return error;
}

static void free_rings(struct roce_uv_qp *qp)
{
    roce_uv_ring_free(qp->object.file, &qp->sends);
    roce_uv_ring_free(qp->object.file, &qp->receives.ring);
    roce_free(qp->object.file->uverbs->engine, qp->checksums);
}

static int release_qp(struct roce_uv_object *object, bool force)
{
    struct roce_uv_qp *qp = (struct roce_uv_qp *)object;

    for (struct roce_list *link = qp->groups.next; force && link != &qp->groups;) {
        struct group *group = ROCE_CONTAINER_OF(link, struct group, link);

        link = link->next;
        (void)leave_group(qp, group);
    }

    if (!force)
        roce_uv_check_refusal(qp, "ibv_destroy_qp");

    int error = roce_qp_destroy(object->core);

    if (error)
        return error;
    roce_list_remove(&qp->changed);
    free_rings(qp);
    return 0;
}

const struct roce_uv_type roce_uv_qp_type = {ROCE_OBJECT_QP, sizeof(struct roce_uv_qp), release_qp,
                                             true};

/* Rounds the sizes up as the device does. */
static int choose_sizes(const struct roce_uverbs *uverbs, const struct ib_uverbs_ex_create_qp *in,
                        struct roce_qp_cap *cap)
{
    uint32_t max_sge = roce_uv_limit(uverbs, ROCE_LIMIT_SGE);
    uint32_t max_inline = roce_uv_limit(uverbs, ROCE_LIMIT_INLINE_DATA);

    /* The provider writes one scatter entry without looking at the limit. */
    *cap = (struct roce_qp_cap){.max_send_sge = in->max_send_sge ? in->max_send_sge : 1,
                                .max_recv_sge = in->is_srq ? 0 : in->max_recv_sge,
                                .max_inline_data = in->max_inline_data};
    if (cap->max_send_sge > max_sge || cap->max_recv_sge > max_sge ||
        cap->max_inline_data > max_inline ||
        roce_uv_queue_size(uverbs, ROCE_UV_SEND_QUEUE, in->max_send_wr, &cap->max_send_wr) ||
        roce_uv_queue_size(uverbs, ROCE_UV_RECEIVE_QUEUE, in->is_srq ? 0 : in->max_recv_wr,
                           &cap->max_recv_wr))
        return -EINVAL;
    /* As in Linux, the room for inline data serves as scatter entries too, and the reverse. */
    if (uverbs->profile->rounding != ROCE_ROUND_NOTHING) {
        uint32_t room = roce_uv_list_bytes(cap);

        cap->max_send_sge = roce_min(room / sizeof(struct rxe_sge), max_sge);
        cap->max_inline_data = roce_min(room, max_inline);
    }
    return 0;
}

static int create_queues(struct roce_uv_qp *qp, struct roce_pd *pd, struct roce_qp_init_attr *init,
                         struct roce_qp **core)
{
    const struct roce_uv_file *file = qp->object.file;
    const struct roce_qp_cap *cap = &init->cap;
    size_t slot = sizeof(struct rxe_send_wqe) + roce_uv_list_bytes(cap);
    int error = roce_uv_ring_create_for(file, cap->max_send_wr, slot, &qp->sends);

    if (error)
        return error;
    if (file->uverbs->host.misuse) {
        qp->checksums =
            roce_alloc(file->uverbs->engine, (qp->sends.capacity + 1) * sizeof(*qp->checksums));
        error = qp->checksums ? 0 : -ENOMEM;
    }
    if (!error && !init->srq)
        error = roce_uv_receives_create(file, cap->max_recv_wr, cap->max_recv_sge, &qp->receives);
    init->context = qp;
    if (!error)
        error = roce_qp_create(pd, init, core);
    if (error)
        free_rings(qp);
    return error;
}

static void describe(const struct roce_uv_call *call, const struct roce_uv_qp *qp)
{
    *(struct ib_uverbs_create_qp_resp *)call->out = (struct ib_uverbs_create_qp_resp){
        .qp_handle = roce_handle(qp->object.core),
        .qpn = roce_qp_num(qp->object.core),
        .max_send_wr = qp->cap.max_send_wr,
        .max_recv_wr = qp->cap.max_recv_wr,
        .max_send_sge = qp->cap.max_send_sge,
        .max_recv_sge = qp->cap.max_recv_sge,
        .max_inline_data = qp->cap.max_inline_data,
    };
    *(struct rxe_create_qp_resp *)call->driver_out = (struct rxe_create_qp_resp){
        .rq_mi = roce_uv_ring_info(&qp->receives.ring), .sq_mi = roce_uv_ring_info(&qp->sends)};
}

static int create(const struct roce_uv_call *call, const struct ib_uverbs_ex_create_qp *in)
{
    struct roce_uv_file *file = call->file;
    struct roce_pd *pd = roce_uv_find_core(file, &roce_uv_pd_type, in->pd_handle);
    struct roce_uv_srq *srq =
        in->is_srq ? roce_uv_find(file, &roce_uv_srq_type, in->srq_handle) : NULL;
    struct roce_qp_init_attr init = {
        .qp_type = in->qp_type,
        .send_cq = roce_uv_find_core(file, &roce_uv_cq_type, in->send_cq_handle),
        .recv_cq = roce_uv_find_core(file, &roce_uv_cq_type, in->recv_cq_handle),
        .srq = srq ? srq->object.core : NULL,
        .sq_sig_all = in->sq_sig_all,
        .on_event = roce_uv_async_event,
    };

    if (choose_sizes(call->uverbs, in, &init.cap))
        return -EINVAL;
    if (in->qp_type > ROCE_QPT_UD || in->comp_mask || in->create_flags ||
        (in->qp_type == ROCE_QPT_UC && call->uverbs->profile->lacks_uc))
        return -EOPNOTSUPP;
    if (!pd || (in->is_srq && !srq))
        return -EINVAL;

    struct roce_uv_qp *qp = roce_uv_object_new(file, &roce_uv_qp_type);
    struct roce_qp *core;
    int error = qp ? create_queues(qp, pd, &init, &core) : -ENOMEM;

    if (error) {
        roce_free(call->uverbs->engine, qp);
        return error;
    }
    if (call->uverbs->profile->reads_late)
        roce_qp_read_late(core);
    qp->object.user_handle = in->user_handle;
    qp->type = init.qp_type;
    qp->cap = init.cap;
    qp->srq = srq;
    roce_list_init(&qp->groups);
    roce_list_init(&qp->changed);
    roce_uv_object_add(&qp->object, core);
    describe(call, qp);
    return 0;
}

int roce_uv_create_qp(const struct roce_uv_call *call)
{
    /* After its response's address, the plain command is the start of the extended one. */
    const size_t skipped = offsetof(struct ib_uverbs_create_qp, user_handle);
    struct ib_uverbs_ex_create_qp in = {0};

    memcpy(&in, (const uint8_t *)call->in + skipped, sizeof(struct ib_uverbs_create_qp) - skipped);
    return create(call, &in);
}

int roce_uv_create_qp_ex(const struct roce_uv_call *call)
{
    ((struct ib_uverbs_ex_create_qp_resp *)call->out)->response_length = call->out_size;
    return create(call, call->in);
}

static int destination_in(const struct roce_uverbs *uverbs, const struct ib_uverbs_qp_dest *in,
                          struct roce_ah_attr *attr)
{
    struct ib_uverbs_ah_attr address = {
        .grh.flow_label = in->flow_label,
        .grh.sgid_index = in->sgid_index,
        .grh.hop_limit = in->hop_limit,
        .grh.traffic_class = in->traffic_class,
        .dlid = in->dlid,
        .is_global = in->is_global,
        .port_num = in->port_num,
    };

    memcpy(address.grh.dgid, in->dgid, sizeof(in->dgid));
    return roce_uv_address_in(uverbs, &address, attr);
}

static struct ib_uverbs_qp_dest destination_out(const struct roce_uv_qp *qp,
                                                const struct roce_ah_attr *attr)
{
    struct ib_uverbs_qp_dest out = {
        .flow_label = attr->flow_label,
        .dlid = qp->destination.dlid,
        .sgid_index = qp->destination.sgid_index,
        .hop_limit = attr->hop_limit,
        .traffic_class = attr->traffic_class,
        .is_global = qp->destination.is_global,
        .port_num = ROCE_UV_PORT,
    };

    memcpy(out.dgid, qp->destination.dgid, sizeof(out.dgid));
    return out;
}

static void start_afresh(struct roce_uv_qp *qp)
{
    roce_list_remove(&qp->changed);
    qp->retired = qp->released = 0;
    qp->resets++;
    qp->path_mig_state = 0;
    qp->destination = (struct ib_uverbs_qp_dest){0};
    roce_uv_ring_empty(&qp->sends);
    if (qp->srq)
        return;
    qp->receives.ring.unusable = qp->receives.ring.capacity - qp->receives.size;
    roce_uv_ring_empty(&qp->receives.ring);
}

/* The engine's attributes have the ABI's names. */
#define COMMON_ATTRIBUTES(from)                                                                    \
    .qp_state = (from)->qp_state, .cur_qp_state = (from)->cur_qp_state,                            \
    .path_mtu = (from)->path_mtu, .qkey = (from)->qkey, .rq_psn = (from)->rq_psn,                  \
    .sq_psn = (from)->sq_psn, .dest_qp_num = (from)->dest_qp_num,                                  \
    .qp_access_flags = (from)->qp_access_flags, .pkey_index = (from)->pkey_index,                  \
    .port_num = (from)->port_num, .max_rd_atomic = (from)->max_rd_atomic,                          \
    .max_dest_rd_atomic = (from)->max_dest_rd_atomic, .min_rnr_timer = (from)->min_rnr_timer,      \
    .timeout = (from)->timeout, .retry_cnt = (from)->retry_cnt, .rnr_retry = (from)->rnr_retry

/* There is no alternate path, so as on Linux's rxe the state is only kept for a query. */
static bool takes_migration_state(const struct roce_uv_qp *qp, const struct ib_uverbs_modify_qp *in)
{
    enum roce_qp_state to = in->attr_mask & ROCE_QP_STATE ? in->qp_state : qp->state;

    return (in->attr_mask & ATTR_PATH_MIG_STATE) && qp->type != ROCE_QPT_UD &&
           qp->state != ROCE_QPS_SQE &&
           (to == ROCE_QPS_RTS || (to == qp->state && to == ROCE_QPS_SQD));
}

static bool asks_for_too_many_reads(const struct roce_uv_call *call)
{
    const struct ib_uverbs_modify_qp *in = call->in;
    uint32_t limit = roce_uv_limit(call->uverbs, ROCE_LIMIT_RD_ATOM);

    return ((in->attr_mask & ROCE_QP_MAX_QP_RD_ATOMIC) && in->max_rd_atomic > limit) ||
           ((in->attr_mask & ROCE_QP_MAX_DEST_RD_ATOMIC) && in->max_dest_rd_atomic > limit);
}

int roce_uv_modify_qp(const struct roce_uv_call *call)
{
    const struct ib_uverbs_modify_qp *in = call->in;
    struct roce_uv_qp *qp = roce_uv_find(call->file, &roce_uv_qp_type, in->qp_handle);
    struct roce_qp_attr attr = {COMMON_ATTRIBUTES(in),
                                .en_sqd_async_notify = in->en_sqd_async_notify};

    if (!qp || asks_for_too_many_reads(call) ||
        ((in->attr_mask & ROCE_QP_AV) && destination_in(call->uverbs, &in->dest, &attr.ah_attr)))
        return -EINVAL;
    /* Programs give a QP the same flags as their regions, and Linux takes them. */
    attr.qp_access_flags &= ~(ROCE_UV_ON_DEMAND | ROCE_UV_ACCESS_HINTS);
    if ((in->attr_mask & ROCE_QP_STATE) &&
        (attr.qp_state == ROCE_QPS_ERR || attr.qp_state == ROCE_QPS_RESET))
        roce_uv_check_refusal(qp, "ibv_modify_qp or rdma_disconnect");

    unsigned ours = takes_migration_state(qp, in) ? ATTR_PATH_MIG_STATE : 0;
    int error = roce_qp_modify(qp->object.core, &attr, in->attr_mask & ~ours);

    if (error)
        return error;
    if (ours)
        qp->path_mig_state = in->path_mig_state;
    if (in->attr_mask & ROCE_QP_AV)
        qp->destination = in->dest;
    if (in->attr_mask & ROCE_QP_DEST_QPN)
        qp->peer = in->dest_qp_num;
    if (qp->state == ROCE_QPS_RESET)
        start_afresh(qp);
    return 0;
}

int roce_uv_modify_qp_ex(const struct roce_uv_call *call)
{
    ((struct ib_uverbs_ex_modify_qp_resp *)call->out)->response_length = call->out_size;
    return roce_uv_modify_qp(call);
}

int roce_uv_query_qp(const struct roce_uv_call *call)
{
    const struct ib_uverbs_query_qp *in = call->in;
    const struct roce_uv_qp *qp = roce_uv_find(call->file, &roce_uv_qp_type, in->qp_handle);
    struct roce_qp_attr attr;
    struct roce_qp_init_attr init;

    if (!qp)
        return -EINVAL;
    roce_qp_query(qp->object.core, &attr, &init);
    *(struct ib_uverbs_query_qp_resp *)call->out = (struct ib_uverbs_query_qp_resp){
        COMMON_ATTRIBUTES(&attr),
        .dest = destination_out(qp, &attr.ah_attr),
        .path_mig_state = qp->path_mig_state,
        .sq_draining = attr.sq_draining,
        .sq_sig_all = init.sq_sig_all,
        .max_send_wr = init.cap.max_send_wr,
        .max_recv_wr = init.cap.max_recv_wr,
        .max_send_sge = init.cap.max_send_sge,
        .max_recv_sge = init.cap.max_recv_sge,
        .max_inline_data = init.cap.max_inline_data,
    };
    return 0;
}

int roce_uv_cm_init_qp_attr(const struct roce_uv_call *call)
{
    const struct rdma_ucm_init_qp_attr *in = call->in;
    const struct roce_cm_id *id = roce_uv_find_core(call->file, &roce_uv_id_type, in->id);
    struct roce_qp_attr attr = {0};
    unsigned mask;
    int error = id ? roce_cm_init_qp_attr(id, in->qp_state, &attr, &mask) : -EINVAL;

    if (error)
        return error;
    *(struct ib_uverbs_qp_attr *)call->out = (struct ib_uverbs_qp_attr){
        COMMON_ATTRIBUTES(&attr),
        .ah_attr = roce_uv_address_out(call->uverbs, &attr.ah_attr),
        .qp_attr_mask = mask,
    };
    return 0;
}

int roce_uv_destroy_qp(const struct roce_uv_call *call)
{
    const struct ib_uverbs_destroy_qp *in = call->in;
    struct ib_uverbs_destroy_qp_resp *out = call->out;
    const struct roce_qp *qp = roce_uv_find_core(call->file, &roce_uv_qp_type, in->qp_handle);
    struct roce_qp_init_attr init = {0};

    if (qp && call->uverbs->profile->cleans_cqs)
        roce_qp_query(qp, NULL, &init);

    int error = roce_uv_destroy(call->file, &roce_uv_qp_type, in->qp_handle, &out->events_reported);

    if (!error && init.send_cq) {
        roce_uv_strict_clean(roce_cq_context(init.send_cq));
        roce_uv_strict_clean(roce_cq_context(init.recv_cq));
    }
    return error;
}

static struct group *find_group(const struct roce_uv_qp *qp, const uint8_t *gid)
{
    ROCE_LIST_EACH (link, &qp->groups) {
        struct group *group = ROCE_CONTAINER_OF(link, struct group, link);

        if (memcmp(group->gid.raw, gid, sizeof(group->gid.raw)) == 0)
            return group;
    }
    return NULL;
}

int roce_uv_attach_mcast(const struct roce_uv_call *call)
{
    const struct ib_uverbs_attach_mcast *in = call->in;
    struct roce_uv_qp *qp = roce_uv_find(call->file, &roce_uv_qp_type, in->qp_handle);

    if (!qp)
        return -EINVAL;
    if (find_group(qp, in->gid))
        return 0;

    struct roce_uverbs *uverbs = call->uverbs;
    bool is_new = !has_members(uverbs, in->gid);
    bool has_room = !is_new || uverbs->group_count < ROCE_UV_MAX_GROUPS;
    struct group *group = has_room ? roce_alloc(uverbs->engine, sizeof(*group)) : NULL;

    if (!group)
        return -ENOMEM;
    memcpy(group->gid.raw, in->gid, sizeof(in->gid));

    int error = roce_qp_attach(qp->object.core, &group->gid);

    if (error) {
        roce_free(uverbs->engine, group);
        return error;
    }
    roce_table_insert(uverbs->engine, &uverbs->attachments, &group->entry, group_key(in->gid));
    uverbs->group_count += is_new;
    roce_list_append(&qp->groups, &group->link);
    return 0;
}

int roce_uv_detach_mcast(const struct roce_uv_call *call)
{
    const struct ib_uverbs_detach_mcast *in = call->in;
    struct roce_uv_qp *qp = roce_uv_find(call->file, &roce_uv_qp_type, in->qp_handle);
    struct group *group = qp ? find_group(qp, in->gid) : NULL;

    return group ? leave_group(qp, group) : -EINVAL;
}
