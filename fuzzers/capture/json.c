#include "json.h"

#include <internal/json.h>
#include <roce/mad.h>

#define MASKED_BIT(mask)                                                                           \
    {                                                                                              \
        "masked-reserved-bit", "reserved bit " #mask                                               \
                               " of BTH byte 4 is set, which the ICRC masks and receivers ignore"  \
    }

static const struct {
    const char *name;
    const char *meaning;
} remarks[RF_REMARK_COUNT] = {
    [RF_NOTE_READ_RESUMES] = {"rxe-read-resumes-in-middle",
                              "the answer to a retried READ does not start with First or Only"},
    [RF_NOTE_SEND_NAK] = {"rxe-send-too-long-nak",
                          "NAK 0x63 answers a SEND; for one that is too long, 0x61 is right"},
    [RF_NOTE_FLOW_LABEL] = {"rxe-flow-label-zero",
                            "the IPv6 flow label is 0, which rxe sends whatever the QP asks for"},
    [RF_NOTE_PAD_BYTES] = {"pad-bytes-not-zero", "the padding holds data, which receivers ignore"},
    [RF_NOTE_VENDOR_BIT] = {"adaptive-routing-bit",
                            "reserved bit 0x40 of BTH byte 8, after AckReq, is set"},
    [RF_NOTE_MASKED_BIT] = MASKED_BIT(0x01),
    MASKED_BIT(0x02),
    MASKED_BIT(0x04),
    MASKED_BIT(0x08),
    MASKED_BIT(0x10),
    MASKED_BIT(0x20),
    [RF_UNJUDGED_HEADERS_CUT] = {"headers-cut", "the snap length cuts the transport headers"},
    [RF_UNJUDGED_PAYLOAD_CUT] = {"payload-cut", "the snap length cuts the payload and the ICRC"},
    [RF_UNJUDGED_FOREIGN_OPCODE] = {"foreign-opcode", "an RD or manufacturer-specific opcode"},
    [RF_UNJUDGED_NO_PREDECESSOR] = {"no-predecessor",
                                    "the request before it is not in the capture"},
    [RF_UNJUDGED_NO_REQUEST] = {"no-request", "what it answers was not found in the capture"},
    [RF_UNJUDGED_NO_RESPONSES] = {"no-responses",
                                  "the connection's other direction was not found in the capture"},
    [RF_UNJUDGED_NO_MTU] = {"no-mtu", "no packet shows the path MTU, which a READ's PSNs follow"},
    [RF_UNJUDGED_MAYBE_TIMEOUT] = {"maybe-timeout",
                                   "a retry within an RNR delay, which a lost NAK would explain"},
};

static struct json out;

static void begin(const char *record)
{
    out.file = stdout;
    json_open(&out, NULL, '{');
    json_string(&out, "record", record);
}

static void print_finding(const struct rf_finding *finding)
{
    begin("finding");
    json_string(&out, "check", rf_rule_name(finding->rule));
    json_number(&out, "frame", finding->frames[0]);
    json_string(&out, "details", finding->details);
    JSON_FIELD(&out, finding, packets);
    json_open(&out, "frames", '[');
    for (uint64_t i = 0; i < finding->packets && i < RF_FRAMES_PER_FINDING; i++)
        json_number(&out, NULL, finding->frames[i]);
    json_close(&out, ']');
    json_close(&out, '}');
}

void rf_print_verdict(const struct rf_verdict *verdict)
{
    for (const struct rf_finding *finding = verdict->findings.first; finding;
         finding = finding->next)
        print_finding(finding);
    for (unsigned i = 0; i < RF_REMARK_COUNT; i++) {
        if (!verdict->remarks[i].packets)
            continue;
        begin(i < RF_FIRST_UNJUDGED ? "note" : "unjudged");
        json_string(&out, "name", remarks[i].name);
        json_string(&out, "meaning", remarks[i].meaning);
        json_number(&out, "packets", verdict->remarks[i].packets);
        json_number(&out, "first_frame", verdict->remarks[i].first_frame);
        json_close(&out, '}');
    }
    begin("verdict");
    json_number(&out, "findings", verdict->findings.packets);
    JSON_FIELD(&out, verdict, judged);
    JSON_FIELD(&out, verdict, partly_judged);
    json_close(&out, '}');
}

void rf_print_unlisted(const struct rf_unlisted *unlisted)
{
    begin("unlisted");
    JSON_FIELD(&out, unlisted, unparsed);
    JSON_FIELD(&out, unlisted, past_flow_limit);
    JSON_FIELD(&out, unlisted, past_total_limit);
    json_close(&out, '}');
}

void rf_print_flow(const struct rf_flow *flow)
{
    begin("flow");
    JSON_FIELD(&out, flow, number);
    JSON_FIELD(&out, flow, mtu);
    if (flow->partner)
        json_number(&out, "partner", flow->partner->number);
    json_close(&out, '}');
}

static void print_extended_headers(const struct rf_packet *packet)
{
    JSON_FIELD(&out, packet, qkey);
    JSON_FIELD(&out, packet, source_qp);
    JSON_FIELD(&out, packet, flush_type);
    JSON_FIELD(&out, packet, flush_level);
    JSON_FIELD(&out, packet, address);
    JSON_FIELD(&out, packet, rkey);
    JSON_FIELD(&out, packet, dma_length);
    JSON_FIELD(&out, packet, swap_add);
    JSON_FIELD(&out, packet, compare);
    JSON_FIELD(&out, packet, syndrome);
    JSON_FIELD(&out, packet, msn);
    JSON_FIELD(&out, packet, original);
    JSON_FIELD(&out, packet, immediate);
}

/* The engine's decoder serves here because a seed is for the engine. No verdict rests on it. */
static void print_cm_message(const struct rf_packet *packet)
{
    struct roce_mad mad;

    if (packet->dest_qp != ROCE_GSI_QPN || !packet->payload ||
        roce_mad_decode(packet->payload, packet->payload_length, &mad) != 0)
        return;
    bool is_request = mad.kind == ROCE_MAD_REQ || mad.kind == ROCE_MAD_SIDR_REQ;
    size_t start = is_request ? ROCE_MAD_IP_HEADER_BYTES : 0;
    size_t end = roce_mad_private_bytes(mad.kind);

    while (end > start && !mad.private_data[end - 1])
        end--;
    json_open(&out, "cm", '{');
    json_string(&out, "kind", roce_mad_name(mad.kind));
    JSON_FIELD(&out, &mad, local_comm_id);
    JSON_FIELD(&out, &mad, remote_comm_id);
    JSON_FIELD(&out, &mad, starting_psn);
    JSON_FIELD(&out, &mad, responder_resources);
    JSON_FIELD(&out, &mad, initiator_depth);
    JSON_FIELD(&out, &mad, retry_count);
    JSON_FIELD(&out, &mad, rnr_retry_count);
    JSON_FIELD(&out, &mad, mtu);
    JSON_FIELD(&out, &mad, remote_response_timeout);
    JSON_FIELD(&out, &mad, max_retries);
    JSON_FIELD(&out, &mad, service_timeout);
    JSON_FIELD(&out, &mad, status);
    json_hex(&out, "data", mad.private_data + start, end - start);
    json_close(&out, '}');
}

void rf_print_packet(const struct rf_captured *captured, const struct rf_flow *flow)
{
    const struct rf_packet *packet = &captured->packet;
    begin("packet");
    JSON_FIELD(&out, captured, frame);
    JSON_FIELD(&out, captured, time);
    if (flow)
        json_number(&out, "flow", flow->number);
    json_hex(&out, "source", packet->source, RF_ADDRESS_BYTES);
    json_hex(&out, "destination", packet->destination, RF_ADDRESS_BYTES);
    JSON_FIELD(&out, packet, ip_version);
    JSON_FIELD(&out, packet, traffic_class);
    JSON_FIELD(&out, packet, opcode);
    json_string(&out, "name", rf_opcode_name(packet->opcode));
    JSON_FIELD(&out, packet, solicited);
    JSON_FIELD(&out, packet, ack_request);
    JSON_FIELD(&out, packet, dest_qp);
    JSON_FIELD(&out, packet, psn);
    print_extended_headers(packet);
    JSON_FIELD(&out, packet, payload_length);
    json_hex(&out, "payload", packet->payload, packet->payload_length);
    print_cm_message(packet);
    json_close(&out, '}');
}

void rf_print_capture(const struct rf_capture *capture)
{
    begin("capture");
    JSON_FIELD(&out, capture, frames);
    JSON_FIELD(&out, capture, packets);
    JSON_FIELD(&out, capture, roce_v1);
    JSON_FIELD(&out, capture, unreadable);
    json_string(&out, "error", capture->error);
    json_close(&out, '}');
}
