#include "objects/multicast.h"

#include "objects/call.h"

/* The QP's membership, or NULL; and how many other members the group has. */
static struct roce_membership *find(const struct roce_qp *qp, const struct roce_gid *group,
                                    uint32_t *others)
{
    *others = 0;
    ROCE_LIST_EACH (link, &qp->device->memberships) {
        struct roce_membership *member = ROCE_CONTAINER_OF(link, struct roce_membership, link);

        if (!roce_gid_equal(&member->group, group))
            continue;
        if (member->qp == qp)
            return member;
        ++*others;
    }
    return NULL;
}

static int attach(struct roce_qp *qp, const struct roce_gid *group)
{
    uint32_t others;

    if (qp->init.qp_type != ROCE_QPT_UD || !roce_gid_is_multicast(group))
        return -EINVAL;
    if (find(qp, group, &others))
        return 0;
    if (others >= ROCE_MAX_GROUP_QPS)
        return -ENOMEM;

    struct roce_membership *member = roce_alloc(qp->object.engine, sizeof(*member));

    if (!member)
        return -ENOMEM;
    member->group = *group;
    member->qp = qp;
    roce_list_append(&qp->device->memberships, &member->link);
    qp->groups++;
    return 0;
}

int roce_qp_attach(struct roce_qp *qp, const struct roce_gid *group)
{
    return roce_emit_call(
        qp->object.engine,
        (struct roce_call){ROCE_VERB_QP_ATTACH, attach(qp, group), qp, .group = group});
}

int roce_qp_detach(struct roce_qp *qp, const struct roce_gid *group)
{
    uint32_t others;
    struct roce_membership *member = find(qp, group, &others);
    struct roce_call call = {ROCE_VERB_QP_DETACH, member ? 0 : -EINVAL, qp, .group = group};

    if (member) {
        roce_list_remove(&member->link);
        roce_free(qp->object.engine, member);
        qp->groups--;
    }
    return roce_emit_call(qp->object.engine, call);
}
