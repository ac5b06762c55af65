/* rocefuzz-capture check|list FILE PORT: the part of `rocefuzz pcap` that reads packets. */
#include "json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A program holds few steps, so only the start of each flow is listed. */
    PACKETS_PER_FLOW = 1024,
    MAX_LISTED_PACKETS = 65536,
};

struct listing {
    struct rf_flows flows;
    uint32_t total;
    struct rf_unlisted unlisted;
};

struct quota {
    struct rf_flow_key key;
    uint32_t used;
};

static void check(struct rf_capture *capture, struct rf_memory *memory)
{
    struct rf_verdict verdict;
    rf_capture_check(capture, memory, &verdict);
    rf_print_verdict(&verdict);
}

static bool fits(struct listing *listing, const struct rf_packet *packet)
{
    static const struct rf_map quotas = {sizeof(struct rf_flow_key), sizeof(struct quota)};
    struct rf_flow_key key = rf_flow_key(packet->source, packet->destination, packet->dest_qp);
    struct quota *quota = rf_map_entry(listing->flows.memory, &quotas, &key);
    if (quota->used == PACKETS_PER_FLOW) {
        listing->unlisted.past_flow_limit++;
        return false;
    }
    if (listing->total == MAX_LISTED_PACKETS) {
        listing->unlisted.past_total_limit++;
        return false;
    }
    quota->used++;
    listing->total++;
    return true;
}

static void list_packet(void *context, const struct rf_captured *captured)
{
    struct listing *listing = context;
    const struct rf_packet *packet = &captured->packet;
    if (packet->parsed != RF_PARSED_WHOLE) {
        listing->unlisted.unparsed++;
        return;
    }
    if (!fits(listing, packet))
        return;
    const struct rf_flow *flow = NULL;
    if (rf_is_connected(packet))
        flow = rf_flow_of(&listing->flows, packet->source, packet->destination, packet->dest_qp);
    rf_print_packet(captured, flow);
}

static void list(struct rf_capture *capture, struct rf_memory *memory)
{
    struct listing listing = {.flows.memory = memory};
    if (rf_flows_survey(&listing.flows, capture))
        return;
    rf_capture_read(capture, list_packet, &listing);
    for (const struct rf_flow *flow = listing.flows.first; flow; flow = flow->next)
        rf_print_flow(flow);
    rf_print_unlisted(&listing.unlisted);
}

int main(int argc, char **argv)
{
    if (argc != 4 || (strcmp(argv[1], "check") != 0 && strcmp(argv[1], "list") != 0)) {
        fputs("usage: rocefuzz-capture check|list FILE PORT (it serves `rocefuzz pcap`)\n", stderr);
        return 2;
    }
    struct rf_capture capture = {.path = argv[2], .port = strtoul(argv[3], NULL, 10)};
    struct rf_memory memory = {0};
    if (strcmp(argv[1], "check") == 0)
        check(&capture, &memory);
    else
        list(&capture, &memory);
    rf_memory_free(&memory);
    rf_print_capture(&capture);
    return fflush(stdout) || ferror(stdout) ? 2 : 0;
}
