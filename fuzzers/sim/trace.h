/* The parts of the text trace. Each of these prints the rest of one line, from its kind on. */
#ifndef RF_SIM_TRACE_H
#define RF_SIM_TRACE_H

#include "sim/sim.h"

void rf_trace_gid(FILE *file, const struct roce_gid *gid);
void rf_trace_packet(FILE *file, const char *kind, const uint8_t *packet, size_t length);
void rf_trace_engine_event(FILE *file, const struct roce_event *event);

#endif
