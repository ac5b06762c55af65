/* What each message that the CM sends must hold. Each field that is checked is crossed out, and
 * whatever is left of the message must be zero. */
#include "oracles/cm/cm.h"

#include <inttypes.h>
#include <string.h>

RF_CHECK(message_missing, "cm-message-missing")
RF_CHECK(wrong_message_field, "cm-wrong-message-field")

enum {
    SERVICE_TIMEOUT = 24, /* Linux's */
    ACK_DELAY = 15,
};

struct reading {
    struct cm_node *node;
    enum rf_cm_kind kind;
    const struct cm_datagram *datagram;
    uint8_t rest[CM_MAD_BYTES];
};

static void expect_value(const struct reading *reading, const char *name, uint64_t actual,
                         uint64_t expected)
{
    if (actual != expected)
        rf_check_wrong_message_field(
            reading->node->run, "the %s has `%s` %#" PRIx64 ", not %#" PRIx64 ", after %s",
            rf_cm_name(reading->kind), name, actual, expected, rf_cm_cause_text(reading->node));
}

static uint64_t take(struct reading *reading, struct cm_field field)
{
    uint64_t value = cm_read(reading->rest, field);

    for (unsigned i = 0; i < field.bytes; i++)
        reading->rest[field.at + field.bytes - 1 - i] ^= (uint8_t)(value << field.shift >> 8 * i);
    return value;
}

static void expect(struct reading *reading, struct cm_field field, uint64_t expected)
{
    expect_value(reading, field.name, take(reading, field), expected);
}

static void expect_choice(struct reading *reading, struct cm_field field, struct cm_choice *choice)
{
    expect(reading, field, cm_choose(choice, cm_read(reading->rest, field)));
}

static void expect_bytes(struct reading *reading, const char *name, size_t at, const void *bytes,
                         size_t length)
{
    if (!length)
        return;
    expect_value(reading, name, !memcmp(reading->rest + at, bytes, length), true);
    memset(reading->rest + at, 0, length);
}

static void begin(struct reading *reading, struct cm_node *node, const struct cm_route *route,
                  enum rf_cm_kind kind)
{
    const struct cm_effect *effect = rf_cm_claim(node, CM_SENT, route->device->handle);

    if (!effect)
        rf_check_message_missing(node->run, "a `%s` is due after %s", rf_cm_name(kind),
                                 rf_cm_cause_text(node));

    const struct roce_ah_attr *to = &effect->sent->to;

    reading->node = node;
    reading->kind = kind;
    reading->datagram = effect->sent;
    memcpy(reading->rest, effect->sent->mad, CM_MAD_BYTES);
    expect(reading, CM_ATTRIBUTE, kind);
    expect(reading, CM_SIGNATURE, CM_SIGNATURE_VALUE);
    expect_value(reading, "the right recipient", rf_cm_same_ip(&to->dgid, &route->to.dgid), true);
    expect_value(reading, "sgid_index", to->sgid_index, route->to.sgid_index);
    expect_value(reading, "flow_label", to->flow_label, route->to.flow_label);
    expect_value(reading, "hop_limit", to->hop_limit, route->to.hop_limit);
    expect_value(reading, "traffic_class", to->traffic_class, route->to.traffic_class);
    expect_value(reading, "pkey_index", effect->sent->pkey_index, route->pkey_index);
}

static const struct cm_datagram *finish(struct reading *reading, const struct roce_cm_param *data)
{
    uint8_t set = 0;
    size_t at = 0;

    if (data)
        expect_bytes(reading, "the right private data", cm_application_data_at(reading->kind),
                     data->private_data, data->private_data_len);
    for (size_t i = 0; i < CM_MAD_BYTES; i++)
        set |= reading->rest[i];
    while (set && !reading->rest[at])
        at++;
    if (set)
        rf_check_wrong_message_field(reading->node->run, "the %s has `unused` bits %#x in byte %zu",
                                     rf_cm_name(reading->kind), reading->rest[at], at);
    return reading->datagram;
}

static void begin_on(struct reading *reading, struct cm_node *node,
                     const struct cm_connection *connection, enum rf_cm_kind kind)
{
    begin(reading, node, &connection->route, kind);
    expect(reading, CM_LOCAL_ID, connection->local_id);
    expect(reading, CM_REMOTE_ID, connection->remote_id);
    expect(reading, CM_TRANSACTION, connection->transaction);
}

/* An IPv4 address has only zeroes before it. */
static void expect_ip(struct reading *reading, const char *name, size_t at,
                      const struct roce_gid *ip)
{
    size_t skipped = rf_cm_is_ipv4(ip) ? CM_IPV4_IN_GID : 0;

    expect_bytes(reading, name, at + skipped, ip->raw + skipped, sizeof(ip->raw) - skipped);
}

static void expect_addresses(struct reading *reading, const struct cm_id *id)
{
    uint64_t port_space = id->datagram ? ROCE_CM_PS_UDP : ROCE_CM_PS_TCP;
    unsigned at = cm_private_data_at(reading->kind);

    expect(reading, CM_SERVICE_ID, port_space << 16 | id->destination.port);
    expect(reading, CM_HEADER_FIELD(IP_VERSION, at + CM_IP_VERSION_AT, 0, 4),
           rf_cm_is_ipv4(&id->source.ip) ? 4 : 6);
    expect(reading, CM_HEADER_FIELD(SOURCE_PORT, at + CM_IP_SOURCE_PORT_AT, 0, 16),
           id->source.port);
    expect_ip(reading, "the right source", at + CM_IP_SOURCE_AT, &id->source.ip);
    expect_ip(reading, "the right destination", at + CM_IP_DESTINATION_AT, &id->destination.ip);
}

/* RoCE has no LIDs, so both are the permissive one. */
static void expect_path(struct reading *reading, const struct roce_cm_path *path)
{
    expect(reading, CM_REQ_PKEY, path->pkey);
    expect(reading, CM_REQ_MTU, path->mtu);
    expect(reading, CM_REQ_LIDS, UINT32_MAX);
    expect_bytes(reading, "the right local GID", CM_REQ_LOCAL_GID_AT, &path->sgid,
                 RF_ADDRESS_BYTES);
    expect_bytes(reading, "the right remote GID", CM_REQ_REMOTE_GID_AT, &path->ah_attr.dgid,
                 RF_ADDRESS_BYTES);
    expect(reading, CM_REQ_FLOW_LABEL, path->ah_attr.flow_label);
    expect(reading, CM_REQ_TRAFFIC_CLASS, path->ah_attr.traffic_class);
    expect(reading, CM_REQ_HOP_LIMIT, path->ah_attr.hop_limit);
    expect(reading, CM_REQ_ACK_TIMEOUT, path->packet_life_time + 1);
}

/* A request starts a transaction, whose id must tell it from all others that are open. */
static void take_transaction(struct reading *reading, struct cm_connection *connection)
{
    uint64_t transaction = take(reading, CM_TRANSACTION);
    bool is_new =
        !connection->active || !connection->unanswered || transaction != connection->transaction;

    for (const struct cm_connection *other = reading->node->connections; other; other = other->next)
        is_new &= other == connection || other->transaction != transaction ||
                  other->progress != (other->active ? CM_REQUESTED : CM_LEAVING);
    expect_value(reading, "a new TRANSACTION", is_new, true);
    connection->transaction = transaction;
}

const struct cm_datagram *rf_cm_expect_request(struct cm_node *node, struct cm_id *id,
                                               const struct roce_cm_param *offer)
{
    struct cm_connection *connection = id->connection;
    struct reading reading;

    begin(&reading, node, &connection->route, id->datagram ? RF_CM_SIDR_REQ : RF_CM_REQ);
    take_transaction(&reading, connection);
    expect(&reading, CM_LOCAL_ID, connection->local_id);
    expect_addresses(&reading, id);
    if (id->datagram) {
        expect(&reading, CM_SIDR_REQ_PKEY, id->path.pkey);
        return finish(&reading, offer);
    }
    expect(&reading, CM_REQ_GUID, id->device->attr.guid);
    expect(&reading, CM_REQ_QPN, offer->qp_num);
    expect_choice(&reading, CM_REQ_PSN, &connection->psn);
    expect(&reading, CM_REQ_RESPONDER_RESOURCES, offer->responder_resources);
    expect(&reading, CM_REQ_INITIATOR_DEPTH, offer->initiator_depth);
    expect(&reading, CM_REQ_FLOW_CONTROL, offer->flow_control);
    expect(&reading, CM_REQ_SRQ, offer->srq);
    expect(&reading, CM_REQ_RETRY_COUNT, connection->retry_count);
    expect(&reading, CM_REQ_RNR_RETRY_COUNT,
           cm_at_most(offer->rnr_retry_count, CM_MAX_RETRY_COUNT));
    expect(&reading, CM_REQ_REMOTE_RESPONSE_TIMEOUT, connection->response_timeout);
    expect(&reading, CM_REQ_LOCAL_RESPONSE_TIMEOUT, connection->response_timeout);
    expect(&reading, CM_REQ_MAX_RETRIES, connection->max_retries);
    expect_path(&reading, &id->path);
    return finish(&reading, offer);
}

const struct cm_datagram *rf_cm_expect_rep(struct cm_node *node, struct cm_connection *connection,
                                           const struct roce_cm_param *offer)
{
    struct reading reading;

    begin_on(&reading, node, connection, RF_CM_REP);
    expect(&reading, CM_REP_GUID, connection->route.device->attr.guid);
    expect(&reading, CM_REP_QPN, offer->qp_num);
    expect_choice(&reading, CM_REP_PSN, &connection->psn);
    expect(&reading, CM_REP_RESPONDER_RESOURCES, offer->responder_resources);
    expect(&reading, CM_REP_INITIATOR_DEPTH, offer->initiator_depth);
    expect(&reading, CM_REP_FLOW_CONTROL, offer->flow_control);
    expect(&reading, CM_REP_SRQ, offer->srq);
    expect(&reading, CM_REP_RNR_RETRY_COUNT,
           cm_at_most(offer->rnr_retry_count, CM_MAX_RETRY_COUNT));
    expect(&reading, CM_REP_ACK_DELAY, ACK_DELAY);
    return finish(&reading, offer);
}

const struct cm_datagram *rf_cm_expect_dreq(struct cm_node *node, struct cm_connection *connection)
{
    struct reading reading;

    begin(&reading, node, &connection->route, RF_CM_DREQ);
    take_transaction(&reading, connection);
    expect(&reading, CM_LOCAL_ID, connection->local_id);
    expect(&reading, CM_REMOTE_ID, connection->remote_id);
    expect(&reading, CM_DREQ_QPN, connection->remote_qp_num);
    return finish(&reading, NULL);
}

void rf_cm_expect_sidr_rep(struct cm_node *node, const struct cm_connection *connection,
                           uint8_t status, const struct roce_cm_param *data)
{
    struct reading reading;

    begin(&reading, node, &connection->route, RF_CM_SIDR_REP);
    expect(&reading, CM_TRANSACTION, connection->transaction);
    expect(&reading, CM_LOCAL_ID, connection->remote_id);
    expect(&reading, CM_SIDR_REP_STATUS, status);
    expect(&reading, CM_SIDR_REP_SERVICE_ID, connection->service_id);
    if (!status) {
        expect(&reading, CM_SIDR_REP_QPN, data->qp_num);
        expect(&reading, CM_SIDR_REP_QKEY, data->qkey);
    }
    finish(&reading, data);
}

static enum cm_subject subject_of(const struct cm_connection *connection)
{
    if (!cm_owes_answer(connection))
        return CM_ABOUT_OTHER;
    return connection->active ? CM_ABOUT_REP : CM_ABOUT_REQ;
}

void rf_cm_expect_rej(struct cm_node *node, const struct cm_connection *connection, uint16_t reason,
                      const struct roce_cm_param *data)
{
    struct reading reading;

    begin_on(&reading, node, connection, RF_CM_REJ);
    expect(&reading, CM_SUBJECT, subject_of(connection));
    expect(&reading, CM_REJ_REASON, reason);
    if (reason == CM_REJ_TIMEOUT) {
        expect(&reading, CM_REJ_INFO_LENGTH, sizeof(uint64_t));
        expect(&reading, CM_REJ_GUID, connection->route.device->attr.guid);
    }
    finish(&reading, data);
}

void rf_cm_expect_plain(struct cm_node *node, const struct cm_connection *connection,
                        enum rf_cm_kind kind)
{
    struct reading reading;

    begin_on(&reading, node, connection, kind);
    if (kind == RF_CM_MRA) {
        expect(&reading, CM_SUBJECT, subject_of(connection));
        expect(&reading, CM_MRA_SERVICE_TIMEOUT, SERVICE_TIMEOUT);
    }
    finish(&reading, NULL);
}

void rf_cm_expect_retry(struct cm_node *node, const struct cm_connection *connection)
{
    const uint8_t *first = connection->unanswered->mad;
    struct reading reading;

    begin(&reading, node, &connection->route, cm_read(first, CM_ATTRIBUTE));
    expect_value(&reading, "the bytes of the first try",
                 !memcmp(reading.datagram->mad, first, CM_MAD_BYTES), true);
}

static void expect_rejection(struct reading *reading, const struct cm_arrival *arrival,
                             uint16_t reason)
{
    expect(reading, CM_SUBJECT, arrival->kind == RF_CM_REQ ? CM_ABOUT_REQ : CM_ABOUT_REP);
    expect(reading, CM_REJ_REASON, reason);
    if (reason == CM_REJ_INVALID_MTU) {
        expect(reading, CM_REJ_INFO_LENGTH, 1);
        expect(reading, CM_REJ_MTU, arrival->back.device->attr.mtu);
    }
}

void rf_cm_expect_response(struct cm_node *node, const struct cm_arrival *arrival, uint16_t status)
{
    static const enum rf_cm_kind responses[] = {
        [RF_CM_REQ] = RF_CM_REJ,           [RF_CM_REP] = RF_CM_REJ, [RF_CM_DREQ] = RF_CM_DREP,
        [RF_CM_SIDR_REQ] = RF_CM_SIDR_REP, [RF_CM_LAP] = RF_CM_APR,
    };
    const uint8_t *mad = arrival->mad;
    struct reading reading;

    begin(&reading, node, &arrival->back, responses[arrival->kind]);
    expect(&reading, CM_TRANSACTION, cm_read(mad, CM_TRANSACTION));
    if (reading.kind == RF_CM_SIDR_REP) {
        expect(&reading, CM_LOCAL_ID, cm_read(mad, CM_LOCAL_ID));
        expect(&reading, CM_SIDR_REP_STATUS, status);
        expect(&reading, CM_SIDR_REP_SERVICE_ID, cm_read(mad, CM_SERVICE_ID));
    } else {
        expect(&reading, CM_LOCAL_ID, arrival->kind == RF_CM_REQ ? 0 : cm_read(mad, CM_REMOTE_ID));
        expect(&reading, CM_REMOTE_ID, cm_read(mad, CM_LOCAL_ID));
    }
    if (reading.kind == RF_CM_REJ)
        expect_rejection(&reading, arrival, status);
    if (reading.kind == RF_CM_APR)
        expect(&reading, CM_APR_STATUS, status);
    finish(&reading, NULL);
}
