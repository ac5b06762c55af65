#include "transport/late_reads.h"

#include <internal/late_reads.h>
#include <internal/opcodes.h>

enum {
    FETCH_NS = 2000,
};

void roce_qp_read_late(struct roce_qp *qp)
{
    qp->reads_late = true;
}

void roce_delay_response(struct roce_qp *qp)
{
    if (!roce_timer_running(&qp->stall_timer))
        roce_timer_start(&qp->stall_timer, FETCH_NS);
}

bool roce_response_is_delayed(const struct roce_qp *qp)
{
    return qp->reads_late && roce_timer_running(&qp->stall_timer);
}

static bool is_fetching(const struct roce_receiver *receiver)
{
    return receiver->response.length && !receiver->response_begun && !receiver->response_replayed;
}

bool roce_next_request_overtakes(const struct roce_qp *qp)
{
    const struct roce_packet *next = roce_packet_queue_peek(&qp->requests);

    return is_fetching(&qp->receiver) && !qp->receiver.nak_sent && next &&
           (next->traits & (ROCE_IS_SEND | ROCE_IS_WRITE)) && next->headers.psn == qp->receiver.psn;
}

void roce_find_excess_read(struct roce_qp *qp)
{
    struct roce_receiver *receiver = &qp->receiver;
    uint32_t psn = receiver->psn;
    uint32_t count = 1;

    if (!is_fetching(receiver))
        return;
    ROCE_LIST_EACH (link, &qp->requests.packets) {
        const struct roce_packet *packet = ROCE_CONTAINER_OF(link, struct roce_packet, link);

        /* A request that comes again takes no further resource. */
        if (receiver->has_excess_read ||
            roce_psn_distance(psn, packet->headers.psn) >= ROCE_PSN_HALF)
            continue;
        count += (packet->traits & ROCE_IS_RD_ATOMIC) != 0;
        receiver->has_excess_read = count > qp->attr.max_dest_rd_atomic;
        receiver->excess_psn = packet->headers.psn;
        psn = roce_psn_add(packet->headers.psn, 1);
    }
}

bool roce_expects_excess_read(const struct roce_qp *qp)
{
    return qp->receiver.has_excess_read && qp->receiver.excess_psn == qp->receiver.psn;
}
