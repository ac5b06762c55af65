/* What both ends of a connection have: a QP, its CQs and its buffers. */
#ifndef KV_LINK_H
#define KV_LINK_H

#include "kv.h"

#include <rdma/rdma_cma.h>
#include <stdbool.h>

/* A send's wr_id; a receive's is its slot. */
#define LINK_SEND UINT64_MAX

struct link {
    struct rdma_cm_id *id;
    unsigned window;
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq;
    struct ibv_cq *recv_cq; /* may be the same */
    bool extended;          /* the QP takes the ibv_wr calls */
    struct ibv_mr *mr;
    struct kv_message *slots; /* a window of receives, and then one of sends */
    unsigned next_send;
};

/* Makes all for link->id and link->window, and posts the receives. Close it even if that fails. */
int link_open(struct link *link, bool shared_cq);
/* Leaves the id to the caller. */
void link_close(struct link *link);

int link_receive(struct link *link, uint64_t slot);
/* The caller must have polled the completions of all but window - 1 sends. */
int link_send(struct link *link, const struct kv_message *message);
/* Takes an event from the completion channel, and arms its CQ again. */
int link_take_event(struct link *link);

#endif
