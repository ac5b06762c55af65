/* Tells the fuzzer how near a QP is to each of its bounds. No branch of the engine shows that until
 * a bound is passed, and many mistakes need two to be reached at once. */
#include "oracles/model/internal.h"
#include "sim/sim.h"

enum {
    ACK_COALESCING = 16, /* how many waiting packets one ACK may answer */
};

static uint32_t room(enum rf_bound bound, uint64_t used, uint64_t limit)
{
    rf_sim_nearness(bound, used < limit ? limit - used : 0);
    return used < limit ? 0 : MODEL_BIT(bound);
}

/* The bound is reached while the PSNs from `first` on include the wrap. */
static uint32_t wrap(enum rf_bound bound, uint32_t first, uint64_t count)
{
    return room(bound, first + count, RF_SERIAL_MASK + 1);
}

static uint32_t sending(const struct model_qp *qp)
{
    const struct model_requester *requester = &qp->requester;
    uint64_t in_flight = requester->sent - requester->acknowledged;
    uint32_t reached =
        room(RF_BOUND_SEND_QUEUE, requester->posted - requester->polled, qp->cap.max_send_wr) |
        room(RF_BOUND_SEND_CQ, qp->send_cq->count, qp->send_cq->capacity);

    if (!in_flight)
        return reached;
    reached |= room(RF_BOUND_SEND_WINDOW, in_flight, ROCE_SEND_WINDOW) |
               wrap(RF_BOUND_REQUESTER_PSN, rf_psn(requester->acknowledged), in_flight);
    if (requester->outstanding_reads)
        reached |= room(RF_BOUND_READS, requester->outstanding_reads, qp->attr.max_rd_atomic);
    if (requester->retry.losses)
        reached |= room(RF_BOUND_RETRIES, requester->retry.losses, qp->attr.retry_cnt);
    if (requester->retry.rnr_naks)
        reached |= room(RF_BOUND_RNR_RETRIES, requester->retry.rnr_naks, qp->attr.rnr_retry);
    return reached;
}

static uint32_t receiving(struct model_qp *qp, const struct rf_packet *request)
{
    const struct model_receive_queue *queue = rf_model_receive_queue(&qp->object);
    uint32_t reached = room(RF_BOUND_RECEIVE_QUEUE, queue->count, queue->capacity) |
                       room(RF_BOUND_RECEIVE_CQ, qp->recv_cq->count, qp->recv_cq->capacity) |
                       room(RF_BOUND_WAITING_PACKETS, qp->requests.possible, ACK_COALESCING) |
                       wrap(RF_BOUND_RESPONDER_PSN, request->psn, model_psns_of(qp, request));

    if (qp->srq && qp->srq->limit)
        reached |= room(RF_BOUND_SRQ_LIMIT, qp->srq->limit, queue->count);
    return reached;
}

void rf_model_report_bounds(const struct rf_model *model, enum roce_event_type type)
{
    struct model_qp *qp = model->qp;
    bool is_packet = type == ROCE_EVENT_PACKET_TAKEN;
    /* What comes at the bound matters too: which packet, or a timer, or a new request. */
    uint8_t occasion = is_packet ? model->packet.action : RF_ACTION_CNP + type;

    if (qp->object.destroyed || !qp->send_cq || !qp->recv_cq)
        return;
    if (is_packet && !(model->packet.traits & RF_IS_RESPONSE))
        rf_sim_bounds_reached(receiving(qp, &model->packet), occasion);
    else
        rf_sim_bounds_reached(sending(qp), occasion);
}
