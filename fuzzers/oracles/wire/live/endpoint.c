/* A QP's attributes, and the header fields that follow from them. */
#include "endpoint.h"

#include <string.h>

enum {
    DEFAULT_HOP_LIMIT = 64,
    FULL_MEMBER = 0x8000,
};

void rf_endpoint_enter(struct rf_endpoint *endpoint, enum roce_qp_state state)
{
    if (state == ROCE_QPS_RESET) {
        endpoint->attr = (struct roce_qp_attr){0};
        endpoint->keys_changed = false;
        endpoint->sending = (struct rf_sending){.stream = endpoint->sending.stream};
        endpoint->receiving = (struct rf_receiving){.stream = endpoint->receiving.stream};
    }
    endpoint->state = state;
}

static void start_streams(struct rf_endpoint *endpoint, const struct roce_qp_attr *attr,
                          unsigned mask)
{
    struct rf_sending *sending = &endpoint->sending;
    if (mask & ROCE_QP_PATH_MTU)
        endpoint->mtu = roce_mtu_bytes(attr->path_mtu);
    sending->stream.mtu = endpoint->receiving.stream.mtu = endpoint->mtu;
    if (mask & ROCE_QP_RQ_PSN)
        rf_stream_begin(&endpoint->receiving.stream, attr->rq_psn & RF_SERIAL_MASK, true);
    if (mask & ROCE_QP_SQ_PSN) {
        rf_stream_begin(&sending->stream, attr->sq_psn & RF_SERIAL_MASK, true);
        sending->cursor = sending->oldest = sending->stream.start;
    }
}

#define TAKE(bit, field) (endpoint->attr.field = mask & (bit) ? attr->field : endpoint->attr.field)

void rf_endpoint_modify(struct rf_endpoint *endpoint, const struct roce_qp_attr *attr,
                        unsigned mask)
{
    if (endpoint->state == ROCE_QPS_RESET)
        return;
    TAKE(ROCE_QP_ACCESS_FLAGS, qp_access_flags);
    TAKE(ROCE_QP_PKEY_INDEX, pkey_index);
    TAKE(ROCE_QP_QKEY, qkey);
    TAKE(ROCE_QP_AV, ah_attr);
    TAKE(ROCE_QP_DEST_QPN, dest_qp_num);
    TAKE(ROCE_QP_TIMEOUT, timeout);
    TAKE(ROCE_QP_RETRY_CNT, retry_cnt);
    TAKE(ROCE_QP_RNR_RETRY, rnr_retry);
    TAKE(ROCE_QP_MIN_RNR_TIMER, min_rnr_timer);
    TAKE(ROCE_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(ROCE_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    if (endpoint->state > ROCE_QPS_RTR && mask & (ROCE_QP_PKEY_INDEX | ROCE_QP_QKEY))
        endpoint->keys_changed = true;
    start_streams(endpoint, attr, mask);
}

void rf_judge_route(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                    const struct rf_packet *packet, const struct roce_ah_attr *path,
                    uint32_t dest_qp)
{
    const struct roce_device_attr *device = endpoint->device;
    const enum rf_rule rule = RF_RULE_addressing;
    if (memcmp(packet->source, device->gids[path->sgid_index].raw, RF_ADDRESS_BYTES) != 0 ||
        memcmp(packet->destination, path->dgid.raw, RF_ADDRESS_BYTES) != 0)
        rf_breach(judge, rule, packet, "its IP addresses are not those of its path");
    rf_expect_field(judge, rule, packet, "the service", packet->service, endpoint->service);
    rf_expect_field(judge, rule, packet, "the QP", packet->dest_qp, dest_qp);
    rf_expect_field(judge, rule, packet, "the UDP port", packet->dest_port, device->udp_port);
    rf_expect_field(judge, rule, packet, "the P_Key", packet->pkey,
                    device->pkeys[endpoint->attr.pkey_index]);
    rf_expect_field(judge, rule, packet, "the traffic class", packet->traffic_class,
                    path->traffic_class);
    rf_expect_field(judge, rule, packet, "the hop limit", packet->hop_limit,
                    path->hop_limit ? path->hop_limit : DEFAULT_HOP_LIMIT);
    if (packet->ip_version == 6)
        rf_expect_field(judge, rule, packet, "the flow label", packet->flow_label,
                        path->flow_label);
}

/* Two keys match if they are of one partition, and one is that of a full member (10.9.3). */
static bool pkeys_match(uint16_t one, uint16_t other)
{
    return !((one ^ other) & ~FULL_MEMBER) && (one | other) & FULL_MEMBER;
}

static const char *why_inadmissible(const struct rf_endpoint *endpoint,
                                    const struct rf_packet *packet)
{
    bool datagram = endpoint->service == RF_SERVICE_UD;
    if (packet->parsed != RF_PARSED_WHOLE && packet->parsed != RF_PARSED_UNKNOWN_OPCODE)
        return "it is malformed";
    if (rf_packet_icrc(packet) != rf_packet_stored_icrc(packet))
        return "its ICRC is wrong";
    if (packet->version || packet->service != endpoint->service)
        return "it is of another transport or version";
    if (packet->dest_qp != endpoint->number && !(datagram && packet->dest_qp == RF_MULTICAST_QP))
        return "it is for another QP";
    if (endpoint->state < ROCE_QPS_RTR || endpoint->state == ROCE_QPS_ERR)
        return "the QP's state takes no packets";
    if (endpoint->keys_changed)
        return NULL;
    if (!pkeys_match(packet->pkey, endpoint->device->pkeys[endpoint->attr.pkey_index]))
        return "its P_Key does not match";
    if (packet->traits & RF_HAS_DETH && packet->qkey != endpoint->attr.qkey)
        return "its Q_Key does not match";
    return NULL;
}

void rf_judge_admission(struct rf_judge *judge, const struct rf_endpoint *endpoint,
                        const struct rf_packet *packet)
{
    const char *why = why_inadmissible(endpoint, packet);
    if (why)
        rf_breach(judge, RF_RULE_bad_packet_taken, packet, "QP %#x takes it, but %s",
                  endpoint->number, why);
}
