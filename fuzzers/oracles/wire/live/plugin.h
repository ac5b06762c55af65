/* The wire oracle: it holds every packet that an engine sends to the rules of the wire. */
#ifndef ROCEFUZZ_WIRE_LIVE_PLUGIN_H
#define ROCEFUZZ_WIRE_LIVE_PLUGIN_H

#include <rocefuzz/plugin.h>

extern const struct rf_plugin rf_wire_oracle;

#endif
