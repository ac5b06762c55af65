/* The parts of the text trace. None of these ends the line. */
#ifndef RF_SIM_TRACE_H
#define RF_SIM_TRACE_H

#include "sim/sim.h"

void rf_trace_gid(FILE *file, const struct roce_gid *gid);
void rf_trace_packet(FILE *file, const char *kind, const uint8_t *packet, size_t length);
void rf_trace_engine_event(FILE *file, const struct roce_event *event);

/* What a role's step is about, by the opcode in its event; NULL or "unknown" if it has no name. */
const char *rf_trace_subject(enum roce_role role, uint8_t opcode);

#endif
