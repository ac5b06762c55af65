/* rocefuzz-capture check|list FILE PORT: the part of `rocefuzz pcap` that reads packets. */
#include "json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FINDINGS_PER_RULE = 100, /* more are only counted */
    /* A program holds few steps, so only the start of each flow is listed, and of the datagrams. */
    PACKETS_PER_FLOW = 1024,
    MAX_LISTED_PACKETS = 65536,
};

struct listing {
    struct rf_flows flows;
    uint32_t *listed; /* for each flow, and last for the packets outside connections */
    uint32_t flow_count;
    uint32_t total;
};

static void print_finding(void *context, enum rf_rule rule, uint64_t frame, const char *details)
{
    uint64_t *printed = context;
    if (printed[rule]++ < FINDINGS_PER_RULE)
        rf_print_finding(rule, frame, details);
}

static void check(struct rf_capture *capture)
{
    uint64_t printed[RF_RULE_COUNT] = {0};
    struct rf_verdict verdict = {.finding = print_finding, .context = printed};
    rf_capture_check(capture, &verdict);
    rf_print_verdict(&verdict);
}

static void list_packet(void *context, const struct rf_captured *captured)
{
    struct listing *listing = context;
    const struct rf_packet *packet = &captured->packet;
    if (packet->parsed != RF_PARSED_WHOLE || listing->total == MAX_LISTED_PACKETS)
        return;
    const struct rf_flow *flow = NULL;
    if (rf_is_connected(packet))
        flow = rf_flow_of(&listing->flows, packet->source, packet->destination, packet->dest_qp);
    /* A file that is still being written may have gained flows since the survey. */
    uint32_t index =
        flow && flow->number < listing->flow_count ? flow->number : listing->flow_count;
    if (listing->listed[index] == PACKETS_PER_FLOW)
        return;
    listing->listed[index]++;
    listing->total++;
    rf_print_packet(captured, flow);
}

static void list(struct rf_capture *capture)
{
    struct listing listing = {0};
    if (!rf_flows_survey(&listing.flows, capture)) {
        listing.flow_count = listing.flows.count;
        listing.listed =
            rf_flows_allocate(&listing.flows, (listing.flow_count + 1) * sizeof *listing.listed);
        rf_capture_read(capture, list_packet, &listing);
        for (const struct rf_flow *flow = listing.flows.first; flow; flow = flow->next)
            rf_print_flow(flow);
    }
    rf_flows_free(&listing.flows);
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[1], "check") != 0 && strcmp(argv[1], "list") != 0)) {
        fputs("usage: rocefuzz-capture check|list FILE PORT (it serves `rocefuzz pcap`)\n", stderr);
        return 2;
    }
    struct rf_capture capture = {.path = argv[2], .port = strtoul(argv[3], NULL, 10)};
    if (strcmp(argv[1], "check") == 0)
        check(&capture);
    else
        list(&capture);
    rf_print_capture(&capture);
    return fflush(stdout) ? 2 : 0;
}
