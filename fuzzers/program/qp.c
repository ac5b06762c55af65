/* The steps that make and destroy QPs, and put them in groups. */
#include "program/steps.h"
#include "program/values.h"

enum {
    PEER_NUMBER_OFFSET = 0x1000, /* the scripted peer's QP for each of ours */
    PSN_SPACING = 0x100,
};

struct rf_membership {
    struct rf_membership *next;
    struct roce_gid group;
};

static enum roce_qp_type type_of(const Rocefuzz__CreateQp *step)
{
    static const enum roce_qp_type types[] = {ROCE_QPT_RC, ROCE_QPT_UC, ROCE_QPT_UD};

    return step->has_raw_type ? step->raw_type : RF_PICK(types, step->type);
}

static struct roce_qp_cap capacities(const Rocefuzz__QpSizes *sizes)
{
    static const Rocefuzz__QpSizes plain = ROCEFUZZ__QP_SIZES__INIT;

    sizes = sizes ? sizes : &plain;
    return (struct roce_qp_cap){rf_queue_size(sizes->max_send_wr, ROCE_MAX_WR),
                                rf_queue_size(sizes->max_recv_wr, ROCE_MAX_WR), sizes->max_send_sge,
                                sizes->max_recv_sge, sizes->max_inline_data};
}

struct rf_qp *rf_make_qp(struct rf_app *app, struct rf_object *pd, struct rf_srq *srq,
                         const Rocefuzz__CreateQp *step)
{
    if (!pd || !rf_room_for_object(app))
        return NULL;

    unsigned node = rf_node_of(pd);
    struct rf_cq *send_cq = rf_find_on_node(app, RF_CQ, RF_REF(step, send_cq), node);
    struct rf_cq *recv_cq = rf_find_on_node(app, RF_CQ, RF_REF(step, recv_cq), node);
    struct roce_qp *live;

    send_cq = send_cq ? send_cq : rf_usual_cq(app, pd);
    recv_cq = recv_cq ? recv_cq : send_cq;

    struct roce_qp_init_attr attr = {
        .qp_type = type_of(step),
        .send_cq = send_cq ? send_cq->object.live : NULL,
        .recv_cq = recv_cq ? recv_cq->object.live : NULL,
        .srq = srq ? srq->object.live : NULL,
        .cap = capacities(step->sizes),
        .sq_sig_all = step->signal_all,
        .on_event = rf_ignore_async_event,
    };

    if (step->number)
        rf_sim_next_number(app->run, node, ROCE_NUMBER_QP, rf_qp_number(app, step->number, 0));
    if (roce_qp_create(pd->live, &attr, &live))
        return NULL;

    struct rf_qp *qp = rf_add_object(app, RF_QP, RF_REF(step, name), live, pd->device, pd);

    qp->type = attr.qp_type;
    qp->number = roce_qp_num(live);
    qp->handle = roce_handle(live);
    qp->max_inline = attr.cap.max_inline_data;
    qp->first_psn = ++app->qp_count * PSN_SPACING;
    qp->srq = srq;
    return qp;
}

void rf_do_create_qp(struct rf_app *app, const Rocefuzz__CreateQp *step)
{
    struct rf_object *pd = rf_find_pd(app, RF_REF(step, pd));
    struct rf_srq *srq = NULL;

    if (pd && step->has_srq)
        srq = rf_find_on_node(app, RF_SRQ, RF_REF(step, srq), rf_node_of(pd));
    if (pd && step->has_srq && !srq)
        srq = rf_usual_srq(app, pd);
    rf_set_newest(app, rf_make_qp(app, pd, srq, step));
}

struct rf_qp *rf_qp_at(struct rf_app *app, const struct roce_gid *gid, uint32_t number)
{
    unsigned device = rf_host_of(gid);

    for (struct rf_object *object = app->all[RF_QP]; object; object = object->next) {
        if (object->device == device && ((struct rf_qp *)object)->number == number)
            return (struct rf_qp *)object;
    }
    return NULL;
}

void rf_planned_connection(const struct rf_qp *qp, struct rf_connection *connection)
{
    struct rf_qp *partner = qp->partner;

    connection->partner = partner;
    connection->remote = rf_host_gid(partner ? partner->object.device : RF_HOST_PEER, qp->ipv6);
    connection->remote_number = partner ? partner->number : qp->number + PEER_NUMBER_OFFSET;
}

void rf_query_connection(struct rf_app *app, struct rf_qp *qp, struct rf_connection *connection)
{
    const struct roce_qp_attr *attr = &connection->attr;

    connection->qp = qp;
    roce_qp_query(qp->object.live, &connection->attr, NULL);
    connection->mtu = attr->path_mtu ? roce_mtu_bytes(attr->path_mtu) : app->setup_mtu;
    if (qp->type == ROCE_QPT_UD)
        connection->mtu =
            roce_mtu_bytes(roce_device_attr(roce_pd_device(qp->object.pd->live))->mtu);
    if (qp->type != ROCE_QPT_UD && !roce_gid_is_any(&attr->ah_attr.dgid)) {
        connection->remote = attr->ah_attr.dgid;
        connection->remote_number = attr->dest_qp_num;
        connection->partner = rf_qp_at(app, &connection->remote, attr->dest_qp_num);
    } else {
        rf_planned_connection(qp, connection);
    }
    connection->local = rf_host_gid(qp->object.device, !roce_gid_is_ipv4(&connection->remote));
}

bool rf_find_connection(struct rf_app *app, int ref, struct rf_connection *connection)
{
    struct rf_qp *qp = rf_find(app, RF_QP, ref);

    if (qp)
        rf_query_connection(app, qp, connection);
    return qp;
}

static void drained(struct roce_cq *cq, const struct roce_wc *wc)
{
    (void)cq;
    (void)wc;
}

void rf_do_drain_qp(struct rf_app *app, const Rocefuzz__DrainQp *step)
{
    static struct roce_cqe marker = {drained};
    struct rf_object *qp = rf_find(app, RF_QP, RF_REF(step, qp));

    if (qp && step->queues != ROCEFUZZ__DRAIN_QP__QUEUES__RECEIVE_QUEUE)
        rf_ignore(roce_drain_sq(qp->live, &marker));
    if (qp && step->queues != ROCEFUZZ__DRAIN_QP__QUEUES__SEND_QUEUE)
        rf_ignore(roce_drain_rq(qp->live, &marker));
}

/* The link that points at the membership, or at NULL. */
static struct rf_membership **find_membership(struct rf_qp *qp, const struct roce_gid *group)
{
    struct rf_membership **link = &qp->groups;

    while (*link && !roce_gid_equal(&(*link)->group, group))
        link = &(*link)->next;
    return link;
}

bool rf_is_member(struct rf_qp *qp, const struct roce_gid *group)
{
    return *find_membership(qp, group);
}

static struct roce_gid group_of(const struct rf_qp *qp, const Rocefuzz__Multicast *step)
{
    return rf_address(step->group, rf_host_gid(RF_HOST_GROUP_1, qp->ipv6));
}

void rf_do_attach_qp(struct rf_app *app, const Rocefuzz__Multicast *step)
{
    struct rf_qp *qp = rf_find(app, RF_QP, RF_REF(step, qp));

    if (!qp)
        return;

    struct roce_gid group = group_of(qp, step);

    if (roce_qp_attach(qp->object.live, &group) || rf_is_member(qp, &group))
        return;

    struct rf_membership *membership = rf_scratch(app->run, sizeof(*membership));

    *membership = (struct rf_membership){qp->groups, group};
    qp->groups = membership;
}

void rf_do_detach_qp(struct rf_app *app, const Rocefuzz__Multicast *step)
{
    struct rf_qp *qp = rf_find(app, RF_QP, RF_REF(step, qp));

    if (!qp)
        return;

    struct roce_gid group = group_of(qp, step);
    struct rf_membership **link = find_membership(qp, &group);

    if (!roce_qp_detach(qp->object.live, &group) && *link)
        *link = (*link)->next;
}

void rf_leave_groups(struct rf_qp *qp)
{
    for (; qp->groups; qp->groups = qp->groups->next)
        rf_ignore(roce_qp_detach(qp->object.live, &qp->groups->group));
}
