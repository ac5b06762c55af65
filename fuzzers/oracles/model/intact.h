/* The oracles' opinion of a packet, for code that must not see their parser. */
#ifndef ROCEFUZZ_ORACLES_MODEL_INTACT_H
#define ROCEFUZZ_ORACLES_MODEL_INTACT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As rf_model_packet_is_intact. */
bool rf_model_bytes_are_intact(const uint8_t *bytes, size_t length);

#endif
