/* The rules on CM messages that need earlier ones: responses, and retries. */
#include "mad.h"

#include <inttypes.h>
#include <string.h>

enum {
    LOG_DEPTH = 4096, /* how many messages back the log, or a chain, is searched */
    REASON_STALE = 10,
};

typedef bool matcher(const struct rf_cm_message *old, const struct rf_cm_message *message);

static struct rf_cm_message *find(const struct rf_cm_log *log, matcher *matches,
                                  const struct rf_cm_message *message)
{
    struct rf_cm_message *old = log->newest;
    for (unsigned depth = 0; old && depth < LOG_DEPTH; old = old->older, depth++)
        if (matches(old, message))
            return old;
    return NULL;
}

static struct rf_cm_message **head_of(struct rf_judge *judge, const struct rf_cm_log *log,
                                      enum rf_cm_chain chain, const uint8_t *source, uint32_t id,
                                      uint64_t transaction)
{
    struct rf_cm_key key = {.transaction = chain == RF_CM_SAME_ID ? 0 : transaction,
                            .local_id = chain == RF_CM_SAME_TRANSACTION ? 0 : id,
                            .chain = chain};
    memcpy(key.source, source, RF_ADDRESS_BYTES);
    return log->find_chain(judge, &key);
}

enum sender {
    OWN,  /* the message's source, under its local id */
    PEER, /* its destination, under its remote id */
};

/* The same as find, where each match has this sender, and shares with the message what the chain
 * says. */
static struct rf_cm_message *find_from(struct rf_judge *judge, const struct rf_cm_log *log,
                                       enum sender sender, enum rf_cm_chain chain, matcher *matches,
                                       const struct rf_cm_message *message)
{
    if (!log->find_chain)
        return find(log, matches, message);
    struct rf_cm_message *old =
        *head_of(judge, log, chain, sender == OWN ? message->source : message->destination,
                 sender == OWN ? message->local_id : message->remote_id, message->transaction);
    for (unsigned depth = 0; old && depth < LOG_DEPTH; old = old->older_in[chain], depth++)
        if (matches(old, message))
            return old;
    return NULL;
}

static bool same_sender(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return old->judged && old->local_id == message->local_id &&
           !memcmp(old->source, message->source, RF_ADDRESS_BYTES) &&
           !memcmp(old->destination, message->destination, RF_ADDRESS_BYTES);
}

/* Responses follow the path that a REQ names, and a lying peer may send it from elsewhere. */
static bool from_recipient(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return old->may_be_forged || !memcmp(old->source, message->destination, RF_ADDRESS_BYTES);
}

static bool is_first_try(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return old->kind == message->kind && old->transaction == message->transaction &&
           old->remote_id == message->remote_id && same_sender(old, message);
}

/* A request does not know the id that its response will bring. */
static bool has_ids(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    bool opens = old->kind == RF_CM_REQ || old->kind == RF_CM_SIDR_REQ;
    return old->kind == message->responds_to && old->local_id == message->remote_id &&
           (opens || old->remote_id == message->local_id) && from_recipient(old, message);
}

static bool has_transaction(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return old->kind == message->responds_to && old->transaction == message->transaction &&
           from_recipient(old, message);
}

static bool is_its_request(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return has_ids(old, message) && old->transaction == message->transaction;
}

static bool is_own_request(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return old->kind == RF_CM_REQ && same_sender(old, message);
}

/* Linux rejects a stale REP, but keeps its own request open, and may take that REP's retry. */
static bool is_own_rejection(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    if (old->responds_to == RF_CM_REP && old->reason == REASON_STALE)
        return false;
    return old->kind == RF_CM_REJ && old->remote_id == message->remote_id &&
           old->transaction == message->transaction && same_sender(old, message);
}

static bool names_peer_qp(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return (old->kind == RF_CM_REQ || old->kind == RF_CM_REP) &&
           old->local_id == message->remote_id && from_recipient(old, message);
}

static bool names_same_qp(const struct rf_cm_message *old, const struct rf_cm_message *message)
{
    return names_peer_qp(old, message) && old->qp_num == message->qp_num;
}

/* The whole handshake keeps the REQ's transaction id, even if a REP has strayed from it. A forged
 * REP may even respond to a REQ that has not got out yet. */
static bool keeps_own_transaction(struct rf_judge *judge, const struct rf_cm_log *log,
                                  const struct rf_cm_message *message)
{
    const struct rf_cm_message *request =
        find_from(judge, log, OWN, RF_CM_SAME_ID, is_own_request, message);
    return request ? request->transaction == message->transaction : judge->exact;
}

static const struct rf_cm_message *judge_answer(struct rf_judge *judge, const struct rf_cm_log *log,
                                                const struct rf_cm_message *message)
{
    const struct rf_cm_message *request =
        find_from(judge, log, PEER, RF_CM_SAME_BOTH, is_its_request, message);
    if (request)
        return request;
    request = find_from(judge, log, PEER, RF_CM_SAME_ID, has_ids, message);
    if (request && message->responds_to == RF_CM_REP && keeps_own_transaction(judge, log, message))
        return request;
    if (request || judge->exact ||
        find_from(judge, log, PEER, RF_CM_SAME_TRANSACTION, has_transaction, message))
        rf_breach(judge, RF_RULE_cm_answer, NULL,
                  "a %s from id %#x to id %#x in transaction %#" PRIx64 " matches no %s",
                  rf_cm_name(message->kind), message->local_id, message->remote_id,
                  message->transaction, rf_cm_name(message->responds_to));
    else
        judge->remark(judge, RF_UNJUDGED_NO_REQUEST);
    return NULL;
}

static void judge_disconnect(struct rf_judge *judge, const struct rf_cm_log *log,
                             const struct rf_cm_message *message)
{
    if (find_from(judge, log, PEER, RF_CM_SAME_ID, names_same_qp, message))
        return;
    if (judge->exact || find_from(judge, log, PEER, RF_CM_SAME_ID, names_peer_qp, message))
        rf_breach(judge, RF_RULE_cm_answer, NULL,
                  "a DREQ names QP %#x, which id %#x did not announce", message->qp_num,
                  message->remote_id);
    else
        judge->remark(judge, RF_UNJUDGED_NO_REQUEST);
}

/* A REQ says how often, and how soon, it may be sent again. Linux rounds the time down by 5%. */
static void judge_request_retry(struct rf_judge *judge, const struct rf_cm_log *log,
                                const struct rf_cm_message *first)
{
    uint64_t due = rf_timeout_ns(first->timeout) * first->times_sent;
    if (first->times_sent > first->max_retries)
        rf_breach(judge, RF_RULE_cm_retry, NULL, "retry %u of the REQ of id %#x, which allows %u",
                  first->times_sent, first->local_id, first->max_retries);
    else if (!log->hindered && judge->now - first->first_sent < due - due / 10)
        rf_breach(judge, RF_RULE_cm_retry, NULL,
                  "retry %u of the REQ of id %#x comes after %" PRIu64 " ns, not %" PRIu64,
                  first->times_sent, first->local_id, judge->now - first->first_sent, due);
}

static void judge_retry(struct rf_judge *judge, const struct rf_cm_log *log,
                        struct rf_cm_message *first, const struct rf_cm_message *message)
{
    bool awaits_response = message->kind == RF_CM_REQ || message->kind == RF_CM_REP ||
                           message->kind == RF_CM_DREQ || message->kind == RF_CM_SIDR_REQ;
    if (awaits_response && first->digest != message->digest)
        rf_breach(judge, RF_RULE_cm_retry, NULL, "the %s of id %#x differs from the first time",
                  rf_cm_name(message->kind), message->local_id);
    else if (message->kind == RF_CM_REQ)
        judge_request_retry(judge, log, first);
    first->times_sent++;
    first->last_sent = judge->now;
}

static struct rf_cm_message *append(struct rf_judge *judge, struct rf_cm_log *log,
                                    const struct rf_cm_message *message)
{
    struct rf_cm_message *entry = judge->allocate(judge, sizeof *entry);
    *entry = *message;
    entry->times_sent = 1;
    entry->first_sent = entry->last_sent = judge->now;
    entry->older = log->newest;
    log->newest = entry;
    for (unsigned chain = 0; log->find_chain && chain < RF_CM_CHAINS; chain++) {
        struct rf_cm_message **head =
            head_of(judge, log, chain, entry->source, entry->local_id, entry->transaction);
        entry->older_in[chain] = *head;
        *head = entry;
    }
    return entry;
}

void rf_cm_log_received(struct rf_judge *judge, struct rf_cm_log *log,
                        const struct rf_cm_message *message)
{
    append(judge, log, message);
}

const struct rf_cm_message *rf_cm_judge(struct rf_judge *judge, struct rf_cm_log *log,
                                        const struct rf_cm_message *message)
{
    if ((message->kind == RF_CM_REP || message->kind == RF_CM_RTU) &&
        find_from(judge, log, OWN, RF_CM_SAME_BOTH, is_own_rejection, message))
        rf_breach(judge, RF_RULE_cm_answer, NULL, "id %#x sends a %s after its REJ",
                  message->local_id, rf_cm_name(message->kind));
    struct rf_cm_message *first =
        find_from(judge, log, OWN, RF_CM_SAME_BOTH, is_first_try, message);
    if (first) {
        judge_retry(judge, log, first, message);
        return NULL;
    }
    const struct rf_cm_message *request = NULL;
    if (message->responds_to)
        request = judge_answer(judge, log, message);
    else if (message->kind == RF_CM_DREQ)
        judge_disconnect(judge, log, message);
    append(judge, log, message)->judged = true;
    return request;
}

/* Each host chooses its own ids, so two peers may use the same one. */
static bool concerns(const struct rf_cm_message *old, const struct rf_cm_message *offer)
{
    const uint8_t *peer = old->judged ? old->destination : old->source;
    return (old->judged ? old->remote_id : old->local_id) == offer->local_id &&
           (old->may_be_forged || offer->may_be_forged ||
            !memcmp(peer, offer->source, RF_ADDRESS_BYTES));
}

static bool establishes(const struct rf_cm_message *old, const struct rf_cm_message *offer)
{
    return old->kind == RF_CM_RTU && concerns(old, offer);
}

static bool accepts(const struct rf_cm_message *old, const struct rf_cm_message *offer)
{
    return old->judged && (old->kind == RF_CM_REP || old->kind == RF_CM_RTU) &&
           concerns(old, offer);
}

static bool ends(const struct rf_cm_message *old, const struct rf_cm_message *offer)
{
    return (old->kind == RF_CM_DREQ || old->kind == RF_CM_REJ) && concerns(old, offer);
}

/* A second offer of a QP shows that its owner has forgotten the first connection (12.9.8.3.1). */
static void judge_stale(struct rf_judge *judge, const struct rf_cm_log *log,
                        const struct rf_cm_message *rejection)
{
    const struct rf_cm_log before = {.newest = rejection->older};
    const struct rf_cm_message *second = find(&before, is_its_request, rejection);
    /* A late copy of the offer of a connection that has ended says nothing about a newer one. */
    if (second && find(&(struct rf_cm_log){.newest = second->older}, ends, second))
        return;
    for (const struct rf_cm_message *first = second; first; first = first->older)
        if (!first->judged && (first->kind == RF_CM_REQ || first->kind == RF_CM_REP) &&
            first->qp_num == second->qp_num && first->guid == second->guid &&
            find(&before, accepts, first) && find(&before, establishes, first) &&
            !find(log, ends, first))
            rf_breach(judge, RF_RULE_cm_stale, NULL,
                      "id %#x is rejected as stale, but id %#x, which had QP %#x, gets no DREQ",
                      second->local_id, first->local_id, first->qp_num);
}

void rf_cm_judge_stale(struct rf_judge *judge, const struct rf_cm_log *log)
{
    for (const struct rf_cm_message *message = log->newest; message; message = message->older)
        if (message->judged && message->reason == REASON_STALE && !log->hindered)
            judge_stale(judge, log, message);
}
