#include "objects/send_queue.h"

int roce_sq_init(struct roce_send_queue *sq, struct roce_engine *engine,
                 const struct roce_qp_cap *cap)
{
    uint32_t list_bytes = cap->max_send_sge * (uint32_t)sizeof(struct roce_sge);
    uint32_t tail = list_bytes > cap->max_inline_data ? list_bytes : cap->max_inline_data;

    return roce_ring_init(&sq->wqes, engine, cap->max_send_wr,
                          (uint32_t)sizeof(struct roce_send_wqe) + tail);
}

void roce_sq_clear(struct roce_send_queue *sq)
{
    roce_ring_truncate(&sq->wqes, 0);
    *sq = (struct roce_send_queue){.wqes = sq->wqes};
}
