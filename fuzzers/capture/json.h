/* What rocefuzz-capture prints for the Python command: one JSON object a line, with a "record". */
#ifndef ROCEFUZZ_CAPTURE_JSON_H
#define ROCEFUZZ_CAPTURE_JSON_H

#include "check.h"

/* The packets that a listing leaves out. */
struct rf_unlisted {
    uint64_t unparsed;
    uint64_t past_flow_limit;
    uint64_t past_total_limit;
};

void rf_print_verdict(const struct rf_verdict *verdict);
void rf_print_unlisted(const struct rf_unlisted *unlisted);
void rf_print_flow(const struct rf_flow *flow);

/* flow is NULL for a packet outside a connection. */
void rf_print_packet(const struct rf_captured *captured, const struct rf_flow *flow);

/* The counts of a reading, and its error if it had one. */
void rf_print_capture(const struct rf_capture *capture);

#endif
