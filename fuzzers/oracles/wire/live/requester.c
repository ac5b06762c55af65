/* When a requester may send what: PSNs, the window, and the causes, delays and counts of retries.
 */
#include "endpoint.h"

#include <inttypes.h>

enum {
    ENDLESS_RNR_RETRIES = 7,
    TIMEOUT_LATITUDE = 4, /* a timeout is detected within four times its length (9.7.6.1.3) */
};

static void judge_new_request(struct rf_judge *judge, struct rf_endpoint *endpoint,
                              const struct rf_packet *packet)
{
    struct rf_sending *sending = &endpoint->sending;
    int64_t position = sending->stream.end;
    if (sending->oldest == position)
        sending->timer_from = judge->now;
    rf_stream_request(judge, &sending->stream, packet, position);
    rf_posted_judge(judge, endpoint, packet);

    if (position - sending->oldest >= ROCE_SEND_WINDOW ||
        sending->stream.end - sending->oldest > RF_SERIAL_HALF)
        rf_breach(judge, RF_RULE_send_window, packet, "PSN %#x is still unacknowledged",
                  rf_psn(sending->oldest));
    if (packet->action != RF_ACTION_SEND && packet->action != RF_ACTION_WRITE &&
        ++sending->unanswered > endpoint->attr.max_rd_atomic)
        rf_breach(judge, RF_RULE_read_depth, packet, "%u are unanswered, and the QP allows %u",
                  sending->unanswered, endpoint->attr.max_rd_atomic);
    sending->cursor = sending->stream.end;
}

/* The responder is there if it sends RNR NAKs, so one may renew the count for losses. */
static void count_retry(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        const struct rf_packet *packet)
{
    struct rf_setbacks *setbacks = &endpoint->sending.setbacks;
    const struct roce_qp_attr *attr = &endpoint->attr;
    if (setbacks->not_ready) {
        setbacks->retries = 0;
        if (++setbacks->rnr_retries > attr->rnr_retry && attr->rnr_retry != ENDLESS_RNR_RETRIES)
            rf_breach(judge, RF_RULE_retry_count, packet, "RNR retry %u, and the QP allows %u",
                      setbacks->rnr_retries, attr->rnr_retry);
    } else if (!endpoint->sending.may_go_back) {
        rf_breach(judge, RF_RULE_retry_uncaused, packet, "no timeout or NAK came before it");
    } else if (setbacks->lost && ++setbacks->retries > attr->retry_cnt) {
        rf_breach(judge, RF_RULE_retry_count, packet, "retry %u, and the QP allows %u",
                  setbacks->retries, attr->retry_cnt);
    }
    setbacks->lost = setbacks->not_ready = endpoint->sending.may_go_back = false;
}

static void judge_retry(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        const struct rf_packet *packet, int64_t position)
{
    struct rf_sending *sending = &endpoint->sending;
    const struct rf_request *first = rf_ledger_find(&sending->stream.ledger, position);
    if (!first || position < sending->oldest) {
        rf_breach(judge, RF_RULE_retry_psn, packet, "all before PSN %#x is acknowledged",
                  rf_psn(sending->oldest));
        return;
    }
    if (position < sending->cursor)
        count_retry(judge, endpoint, packet);
    rf_stream_request(judge, &sending->stream, packet, position);
    sending->cursor = position + rf_request_of(judge, packet, position, endpoint->mtu).span;
}

static void judge_reliable(struct rf_judge *judge, struct rf_endpoint *endpoint,
                           const struct rf_packet *packet, int64_t position)
{
    struct rf_sending *sending = &endpoint->sending;
    if (judge->now < sending->setbacks.wait_until)
        rf_breach(judge, RF_RULE_rnr_delay, packet, "the RNR delay has %" PRIu64 " ns to run",
                  sending->setbacks.wait_until - judge->now);
    if (position != sending->cursor && position > sending->oldest)
        rf_breach(judge, RF_RULE_retry_psn, packet, "it passes over the unacknowledged PSN %#x",
                  rf_psn(sending->oldest));
    if (position == sending->stream.end)
        judge_new_request(judge, endpoint, packet);
    else
        judge_retry(judge, endpoint, packet, position);
    sending->active_at = judge->now;
}

void rf_requester_sends(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        const struct rf_packet *packet)
{
    struct rf_sending *sending = &endpoint->sending;
    bool reliable = endpoint->service == RF_SERVICE_RC;
    int64_t position = rf_position(sending->oldest, packet->psn);
    if (endpoint->state != ROCE_QPS_RTS && endpoint->state != ROCE_QPS_SQD)
        rf_breach(judge, RF_RULE_qp_state, packet, "it is sent in the state %s",
                  roce_qp_state_name(endpoint->state));
    if (position > sending->stream.end || (!reliable && position != sending->stream.end))
        rf_breach(judge, RF_RULE_psn_order, packet, "the next PSN is %#x",
                  rf_psn(sending->stream.end));
    if (reliable) {
        judge_reliable(judge, endpoint, packet, position);
        return;
    }
    sending->oldest = ++sending->stream.end;
    rf_posted_judge(judge, endpoint, packet);
}

static void acknowledge(struct rf_judge *judge, struct rf_sending *sending,
                        const struct rf_request *request)
{
    if (++sending->oldest == rf_request_end(request) && rf_request_fetches(request))
        sending->unanswered--;
    sending->setbacks = (struct rf_setbacks){0};
    sending->timer_from = judge->now;
}

/* A response confirms all before it, up to a request that only its own response completes. Returns
 * that request, or the one at `end`. */
static const struct rf_request *acknowledge_until(struct rf_judge *judge,
                                                  struct rf_sending *sending, int64_t end)
{
    for (;;) {
        const struct rf_request *request = rf_ledger_find(&sending->stream.ledger, sending->oldest);
        if (sending->oldest == end || rf_request_fetches(request))
            return request;
        acknowledge(judge, sending, request);
    }
}

/* A requester that is about to go back anyway need not pay for that a second time. */
static void suffer_loss(struct rf_sending *sending)
{
    sending->setbacks.losses++;
    sending->setbacks.lost |= !sending->may_go_back;
    sending->may_go_back = true;
}

/* Further RNR NAKs during the wait answer packets that were sent before it. */
static void take_rnr_nak(struct rf_judge *judge, struct rf_sending *sending, uint8_t syndrome)
{
    struct rf_setbacks *setbacks = &sending->setbacks;
    setbacks->rnr_naks++;
    setbacks->not_ready = sending->may_go_back = true;
    if (!setbacks->waiting)
        setbacks->wait_until = judge->now + rf_rnr_delay_ns(rf_syndrome_value(syndrome));
    setbacks->waiting = true;
}

void rf_requester_takes(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        const struct rf_packet *response)
{
    struct rf_sending *sending = &endpoint->sending;
    int64_t position = rf_position(sending->oldest, response->psn);
    if (endpoint->state < ROCE_QPS_RTS || position < sending->oldest ||
        position >= sending->stream.end || rf_syndrome_fault(response) ||
        (response->payload_length && !(response->traits & RF_HAS_PAYLOAD)))
        return;
    sending->active_at = judge->now;

    int64_t end = position + (response->action == RF_ACTION_ACK && rf_is_positive(response));
    const struct rf_request *request = acknowledge_until(judge, sending, end);
    if (sending->oldest != end || rf_is_nak(response, RF_NAK_SEQUENCE))
        suffer_loss(sending);
    else if (rf_is_rnr_nak(response))
        take_rnr_nak(judge, sending, response->syndrome);
    else if (response->action != RF_ACTION_ACK && rf_response_completes(response, request))
        acknowledge(judge, sending, request);
}

static void judge_timeout(struct rf_judge *judge, struct rf_endpoint *endpoint, bool punctual)
{
    struct rf_sending *sending = &endpoint->sending;
    uint64_t timeout = rf_timeout_ns(endpoint->attr.timeout);
    if (!endpoint->attr.timeout || judge->now - sending->timer_from < timeout ||
        (punctual && judge->now - sending->active_at > TIMEOUT_LATITUDE * timeout))
        rf_breach(judge, RF_RULE_ack_timeout, NULL,
                  "QP %#x times out after %" PRIu64 " ns, and its timeout has the code %u",
                  endpoint->number, judge->now - sending->timer_from, endpoint->attr.timeout);
    sending->timer_from = sending->active_at = judge->now;
    suffer_loss(sending);
}

void rf_requester_timer(struct rf_judge *judge, struct rf_endpoint *endpoint,
                        enum roce_timer_kind timer, bool punctual)
{
    if (timer == ROCE_TIMER_ACK)
        judge_timeout(judge, endpoint, punctual);
    else if (timer == ROCE_TIMER_RNR)
        endpoint->sending.setbacks.waiting = false;
}

void rf_requester_gives_up(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                           enum roce_wc_status status)
{
    const struct rf_setbacks *setbacks = &endpoint->sending.setbacks;
    const struct roce_qp_attr *attr = &endpoint->attr;
    if (status == ROCE_WC_RETRY_EXC_ERR && setbacks->losses <= attr->retry_cnt)
        rf_breach(judge, RF_RULE_gave_up_early, NULL,
                  "QP %#x gives up after %u losses, and has %u retries", endpoint->number,
                  setbacks->losses, attr->retry_cnt);
    if (status == ROCE_WC_RNR_RETRY_EXC_ERR &&
        (setbacks->rnr_naks <= attr->rnr_retry || attr->rnr_retry == ENDLESS_RNR_RETRIES))
        rf_breach(judge, RF_RULE_gave_up_early, NULL,
                  "QP %#x gives up after %u RNR NAKs, and its rnr_retry is %u", endpoint->number,
                  setbacks->rnr_naks, attr->rnr_retry);
}
