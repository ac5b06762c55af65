/* The oracles' opinion of a packet, for code that must not see their parser. */
#ifndef ROCEFUZZ_ORACLES_MODEL_INTACT_H
#define ROCEFUZZ_ORACLES_MODEL_INTACT_H

#include <roce/wire.h>

/* As rf_model_packet_is_intact. */
bool rf_model_bytes_are_intact(const uint8_t *bytes, size_t length);
/* The name of a header field that the engine has read otherwise, or NULL. */
const char *rf_model_misread_field(const uint8_t *bytes, size_t length,
                                   const struct roce_headers *theirs);

#endif
