/* The plugins of this process: those that are linked in, and those loaded from files. */
#ifndef RF_SIM_REGISTRY_H
#define RF_SIM_REGISTRY_H

#include <rocefuzz/plugin.h>

/* All of them, by name, so that the order of linking and loading does not change a run. */
const struct rf_plugin *const *rf_plugins(size_t *count);

/* These give NULL for an unknown or NULL name. */
const struct rf_plugin *rf_plugin_find(const char *name);
const struct rf_operation *rf_operation_find(const struct rf_plugin *plugin, const char *name);

/* Loads a shared object for good. Fails with -EINVAL if it cannot be loaded, holds no plugin, or
 * holds one that is refused. */
ROCE_MUST_USE int rf_plugin_load(const char *path);

/* Why the first plugin was refused or not loaded, in static storage; NULL if all is well. */
const char *rf_plugin_error(void);

#endif
