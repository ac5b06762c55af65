/* When a requester may send what: PSNs, the window, and each retry's cause, delay and count. */
#include "oracles/transport/transport.h"

#include <inttypes.h>

static void judge_new_request(struct rf_judge *judge, struct model_qp *qp,
                              const struct rf_packet *packet)
{
    struct model_requester *requester = &qp->requester;
    rf_stream_request(judge, &requester->stream, packet, requester->sent);
    rf_posted_judge(judge, qp, packet);
    if (requester->sent - requester->acknowledged >= ROCE_SEND_WINDOW ||
        requester->stream.end - requester->acknowledged > RF_SERIAL_HALF)
        rf_breach(judge, RF_RULE_send_window, packet, "PSN %#x is still unacknowledged",
                  rf_psn(requester->acknowledged));
    if (rf_needs_response(packet->action) && requester->outstanding_reads >= qp->attr.max_rd_atomic)
        rf_breach(judge, RF_RULE_read_depth, packet, "%u are unanswered, and the QP allows %u",
                  requester->outstanding_reads + 1, qp->attr.max_rd_atomic);
}

static void count_retry(struct rf_judge *judge, const struct model_qp *qp,
                        const struct rf_packet *packet)
{
    const struct model_retry *retry = &qp->requester.retry;
    const struct roce_qp_attr *attr = &qp->attr;
    if (retry->after_rnr_nak) {
        if (retry->rnr_resends >= attr->rnr_retry && attr->rnr_retry != MODEL_INFINITE_RNR_RETRY)
            rf_breach(judge, RF_RULE_retry_count, packet, "RNR retry %u, and the QP allows %u",
                      retry->rnr_resends + 1, attr->rnr_retry);
    } else if (!qp->requester.may_go_back) {
        rf_breach(judge, RF_RULE_retry_uncaused, packet, "no timeout or NAK came before it");
    } else if (retry->after_loss && retry->resends >= attr->retry_cnt) {
        rf_breach(judge, RF_RULE_retry_count, packet, "retry %u, and the QP allows %u",
                  retry->resends + 1, attr->retry_cnt);
    }
}

static void judge_retry(struct rf_judge *judge, struct model_qp *qp, const struct rf_packet *packet,
                        int64_t position)
{
    struct model_requester *requester = &qp->requester;
    if (position < requester->acknowledged ||
        !rf_history_find(&requester->stream.history, position)) {
        rf_breach(judge, RF_RULE_retry_psn, packet, "all before PSN %#x is acknowledged",
                  rf_psn(requester->acknowledged));
        return;
    }
    if (position < requester->cursor)
        count_retry(judge, qp, packet);
    rf_stream_request(judge, &requester->stream, packet, position);
}

static void judge_reliable(struct rf_judge *judge, struct model_qp *qp,
                           const struct rf_packet *packet, int64_t position)
{
    const struct model_requester *requester = &qp->requester;
    if (judge->now < requester->retry.rnr_deadline)
        rf_breach(judge, RF_RULE_rnr_delay, packet, "the RNR delay has %" PRIu64 " ns to run",
                  requester->retry.rnr_deadline - judge->now);
    if (position != requester->cursor && position > requester->acknowledged)
        rf_breach(judge, RF_RULE_retry_psn, packet, "it passes over the unacknowledged PSN %#x",
                  rf_psn(requester->acknowledged));
    if (position == requester->sent)
        judge_new_request(judge, qp, packet);
    else
        judge_retry(judge, qp, packet, position);
}

void rf_requester_sends(struct rf_judge *judge, struct model_qp *qp, const struct rf_packet *packet)
{
    const struct model_requester *requester = &qp->requester;
    bool reliable = qp->type == ROCE_QPT_RC;
    int64_t position =
        rf_position(reliable ? requester->acknowledged : requester->sent, packet->psn);
    if (!model_sends(qp))
        rf_breach(judge, RF_RULE_qp_state, packet, "it is sent in the state %s",
                  roce_qp_state_name(qp->attr.qp_state));
    if (position > requester->sent || (!reliable && position != requester->sent))
        rf_breach(judge, RF_RULE_psn_order, packet, "the next PSN is %#x", rf_psn(requester->sent));
    if (reliable)
        judge_reliable(judge, qp, packet, position);
    else
        rf_posted_judge(judge, qp, packet);
}

static void judge_timeout(struct rf_judge *judge, const struct model_qp *qp, bool punctual)
{
    uint64_t timeout = rf_timeout_ns(qp->attr.timeout);
    uint64_t longest = judge->now - qp->requester.timer_earliest_start;
    uint64_t shortest = judge->now - qp->requester.timer_latest_start;
    if (!qp->attr.timeout || longest < timeout ||
        (punctual && shortest > MODEL_TIMEOUT_TOLERANCE * timeout))
        rf_breach(judge, RF_RULE_ack_timeout, NULL,
                  "QP %#x times out after %" PRIu64 " ns, and its timeout has the code %u",
                  qp->number, longest, qp->attr.timeout);
}

void rf_requester_timer(struct rf_judge *judge, const struct model_qp *qp,
                        enum roce_timer_kind timer, bool punctual)
{
    if (timer == ROCE_TIMER_ACK)
        judge_timeout(judge, qp, punctual);
}

void rf_requester_gives_up(struct rf_judge *judge, const struct model_qp *qp,
                           enum roce_wc_status status)
{
    const struct model_retry *retry = &qp->requester.retry;
    if (status == ROCE_WC_RETRY_EXC_ERR && retry->losses <= qp->attr.retry_cnt)
        rf_breach(judge, RF_RULE_gave_up_early, NULL,
                  "QP %#x gives up after %u losses, and has %u retries", qp->number, retry->losses,
                  qp->attr.retry_cnt);
    if (status == ROCE_WC_RNR_RETRY_EXC_ERR &&
        !(qp->requester.oldest->failures & MODEL_BIT(status)))
        rf_breach(judge, RF_RULE_gave_up_early, NULL,
                  "QP %#x gives up after %u RNR NAKs, and its rnr_retry is %u", qp->number,
                  retry->rnr_naks, qp->attr.rnr_retry);
}
