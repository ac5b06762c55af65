/* The arguments of a plugin's operation, by their names and the names of their values. */
#ifndef RF_SIM_ARGUMENTS_H
#define RF_SIM_ARGUMENTS_H

#include <rocefuzz/plugin.h>

/* Gives the name of an argument's value. The names end at the first value that gives NULL. */
typedef const char *rf_value_namer(const struct rf_operation *operation, size_t argument,
                                   uint64_t value);

/* A target that has names for values sets this, before its plugins are listed. */
void rf_set_value_namer(rf_value_namer *namer);
rf_value_namer rf_value_name;

/* Sets the arguments that a text such as "side=client after=3" names; NULL names none. Returns
 * NULL, or what is wrong with the text, in static storage. */
const char *rf_read_arguments(const struct rf_operation *operation, const char *text,
                              uint64_t *arguments);

#endif
