#include "link.h"

#include <stdlib.h>

static struct ibv_cq *create_cq(struct link *link, unsigned size)
{
    return ibv_create_cq(link->id->verbs, (int)size, NULL, link->channel, 0);
}

static int create_qp(struct link *link)
{
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = link->send_cq,
        .recv_cq = link->recv_cq,
        .cap = {link->window, link->window, 1, 1, 0},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = link->id->pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND,
    };

    link->extended = rdma_create_qp_ex(link->id, &attr) == 0;
    if (link->extended)
        return 0;
    /* Not every device has the extended calls. */
    attr.comp_mask = IBV_QP_INIT_ATTR_PD;
    return rdma_create_qp_ex(link->id, &attr);
}

int link_open(struct link *link, bool shared_cq)
{
    size_t bytes = 2 * link->window * sizeof(*link->slots);

    link->channel = ibv_create_comp_channel(link->id->verbs);
    link->slots = malloc(bytes);
    if (!link->channel || !link->slots)
        return -1;
    link->send_cq = create_cq(link, shared_cq ? 2 * link->window : link->window);
    link->recv_cq = shared_cq ? link->send_cq : create_cq(link, link->window);
    link->mr = ibv_reg_mr(link->id->pd, link->slots, bytes, IBV_ACCESS_LOCAL_WRITE);
    if (!link->send_cq || !link->recv_cq || !link->mr || ibv_req_notify_cq(link->send_cq, 0) ||
        ibv_req_notify_cq(link->recv_cq, 0) || create_qp(link))
        return -1;
    for (unsigned slot = 0; slot < link->window; slot++) {
        if (link_receive(link, slot))
            return -1;
    }
    return 0;
}

void link_close(struct link *link)
{
    if (link->id && link->id->qp) {
        rdma_disconnect(link->id);
        rdma_destroy_qp(link->id);
    }
    if (link->mr)
        ibv_dereg_mr(link->mr);
    if (link->recv_cq && link->recv_cq != link->send_cq)
        ibv_destroy_cq(link->recv_cq);
    if (link->send_cq)
        ibv_destroy_cq(link->send_cq);
    if (link->channel)
        ibv_destroy_comp_channel(link->channel);
    free(link->slots);
    *link = (struct link){.id = link->id};
}

static struct ibv_sge entry_of(const struct link *link, uint64_t slot)
{
    return (struct ibv_sge){(uintptr_t)&link->slots[slot], sizeof(*link->slots), link->mr->lkey};
}

int link_receive(struct link *link, uint64_t slot)
{
    struct ibv_sge entry = entry_of(link, slot);
    struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &entry, .num_sge = 1};
    struct ibv_recv_wr *bad;

    return ibv_post_recv(link->id->qp, &wr, &bad) ? -1 : 0;
}

static int post_plain(struct ibv_qp *qp, struct ibv_sge *entry)
{
    struct ibv_send_wr wr = {
        .wr_id = LINK_SEND, .sg_list = entry, .num_sge = 1, .opcode = IBV_WR_SEND};
    struct ibv_send_wr *bad;

    return ibv_post_send(qp, &wr, &bad) ? -1 : 0;
}

static int post_extended(struct ibv_qp_ex *qp, const struct ibv_sge *entry)
{
    ibv_wr_start(qp);
    qp->wr_id = LINK_SEND;
    qp->wr_flags = 0;
    ibv_wr_send(qp);
    ibv_wr_set_sge(qp, entry->lkey, entry->addr, entry->length);
    return ibv_wr_complete(qp) ? -1 : 0;
}

int link_send(struct link *link, const struct kv_message *message)
{
    unsigned slot = link->window + link->next_send++ % link->window;
    struct ibv_sge entry = entry_of(link, slot);

    link->slots[slot] = *message;
    if (!link->extended)
        return post_plain(link->id->qp, &entry);
    return post_extended(ibv_qp_to_qp_ex(link->id->qp), &entry);
}

int link_take_event(struct link *link)
{
    struct ibv_cq *cq;
    void *context;

    if (ibv_get_cq_event(link->channel, &cq, &context))
        return -1;
    ibv_ack_cq_events(cq, 1);
    return ibv_req_notify_cq(cq, 0) ? -1 : 0;
}
