#include "objects/recv_queue.h"

#include <string.h>

int roce_recv_queue_init(struct roce_recv_queue *queue, struct roce_engine *engine, uint32_t max_wr,
                         uint32_t max_sge)
{
    queue->max_sge = max_sge;
    return roce_ring_init(&queue->wqes, engine, max_wr, roce_recv_wqe_size(max_sge));
}

int roce_recv_queue_push(struct roce_recv_queue *queue, const struct roce_recv_wr *wr)
{
    if (wr->num_sge > queue->max_sge)
        return -EINVAL;
    if (roce_ring_full(&queue->wqes))
        return -ENOMEM;

    struct roce_recv_wqe *wqe = roce_ring_push(&queue->wqes);

    wqe->wr_id = wr->wr_id;
    wqe->cqe = wr->cqe;
    wqe->num_sge = wr->num_sge;
    if (wr->num_sge)
        memcpy(wqe->sg_list, wr->sg_list, wr->num_sge * sizeof(struct roce_sge));
    return 0;
}

bool roce_recv_queue_pop(struct roce_recv_queue *queue, struct roce_recv_wqe *wqe)
{
    if (!queue->wqes.count)
        return false;

    const struct roce_recv_wqe *oldest = roce_ring_at(&queue->wqes, 0);

    memcpy(wqe, oldest, roce_recv_wqe_size(oldest->num_sge));
    roce_ring_pop(&queue->wqes);
    return true;
}
