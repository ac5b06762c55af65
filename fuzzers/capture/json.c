#include "json.h"

#include <inttypes.h>
#include <stdio.h>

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

static void begin(const char *record)
{
    printf("{\"record\":\"%s\"", record);
}

static void end(void)
{
    puts("}");
}

static void number(const char *name, uint64_t value)
{
    printf(",\"%s\":%" PRIu64, name, value);
}

static void text(const char *name, const char *value)
{
    printf(",\"%s\":\"", name);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++)
        printf(*c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    putchar('"');
}

static void hex(const char *name, const uint8_t *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    printf(",\"%s\":\"", name);
    for (size_t i = 0; i < length; i++) {
        putchar(digits[bytes[i] >> 4]);
        putchar(digits[bytes[i] & 0xf]);
    }
    putchar('"');
}

static void print_finding(const struct rf_finding *finding)
{
    begin("finding");
    text("check", rf_rule_name(finding->rule));
    number("frame", finding->frames[0]);
    text("details", finding->details);
    number("packets", finding->packets);
    for (uint64_t i = 0; i < finding->packets && i < RF_FRAMES_PER_FINDING; i++)
        printf("%s%" PRIu64, i ? "," : ",\"frames\":[", finding->frames[i]);
    putchar(']');
    end();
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
        text("name", remarks[i].name);
        text("meaning", remarks[i].meaning);
        number("packets", verdict->remarks[i].packets);
        number("first_frame", verdict->remarks[i].first_frame);
        end();
    }
    begin("verdict");
    number("findings", verdict->findings.packets);
    number("judged", verdict->judged);
    number("partly_judged", verdict->partly_judged);
    end();
}

void rf_print_unlisted(const struct rf_unlisted *unlisted)
{
    begin("unlisted");
    number("unparsed", unlisted->unparsed);
    number("past_flow_limit", unlisted->past_flow_limit);
    number("past_total_limit", unlisted->past_total_limit);
    end();
}

void rf_print_flow(const struct rf_flow *flow)
{
    begin("flow");
    number("number", flow->number);
    number("mtu", flow->mtu);
    if (flow->partner)
        number("partner", flow->partner->number);
    end();
}

static void print_extended_headers(const struct rf_packet *packet)
{
    number("qkey", packet->qkey);
    number("source_qp", packet->source_qp);
    number("flush_type", packet->flush_type);
    number("flush_level", packet->flush_level);
    number("address", packet->address);
    number("rkey", packet->rkey);
    number("dma_length", packet->dma_length);
    number("swap_add", packet->swap_add);
    number("compare", packet->compare);
    number("syndrome", packet->syndrome);
    number("msn", packet->msn);
    number("original", packet->original);
    number("immediate", packet->immediate);
}

void rf_print_packet(const struct rf_captured *captured, const struct rf_flow *flow)
{
    const struct rf_packet *packet = &captured->packet;
    begin("packet");
    number("frame", captured->frame);
    number("time", captured->time);
    if (flow)
        number("flow", flow->number);
    hex("source", packet->source, RF_ADDRESS_BYTES);
    hex("destination", packet->destination, RF_ADDRESS_BYTES);
    number("ip_version", packet->ip_version);
    number("traffic_class", packet->traffic_class);
    number("opcode", packet->opcode);
    text("name", rf_opcode_name(packet->opcode));
    number("solicited", packet->solicited);
    number("ack_request", packet->ack_request);
    number("dest_qp", packet->dest_qp);
    number("psn", packet->psn);
    print_extended_headers(packet);
    number("payload_length", packet->payload_length);
    hex("payload", packet->payload, packet->payload ? packet->payload_length : 0);
    end();
}

void rf_print_capture(const struct rf_capture *capture)
{
    begin("capture");
    number("frames", capture->frames);
    number("packets", capture->packets);
    number("roce_v1", capture->roce_v1);
    number("unreadable", capture->unreadable);
    text("error", capture->error);
    end();
}
