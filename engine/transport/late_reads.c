#include "transport/late_reads.h"

#include <internal/opcodes.h>

enum {
    FETCH_NS = 2000,
};

void roce_delay_response(struct roce_qp *qp)
{
    if (!roce_timer_running(&qp->stall_timer))
        roce_timer_start(&qp->stall_timer, FETCH_NS);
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

bool roce_reads_exceed_resources(const struct roce_qp *qp)
{
    uint32_t psn = qp->receiver.psn;
    uint32_t count = 1;

    if (!is_fetching(&qp->receiver))
        return false;
    ROCE_LIST_EACH (link, &qp->requests.packets) {
        const struct roce_packet *packet = ROCE_CONTAINER_OF(link, struct roce_packet, link);

        /* A request that comes again takes no further resource. */
        if (roce_psn_distance(psn, packet->headers.psn) < ROCE_PSN_HALF) {
            count += (packet->traits & ROCE_IS_RD_ATOMIC) != 0;
            psn = roce_psn_add(packet->headers.psn, 1);
        }
    }
    return count > qp->attr.max_dest_rd_atomic;
}
