/* Runs one workload plugin on a bare fixture, and watches it. */
#ifndef TESTS_PLUGINS_WORKLOAD_H
#define TESTS_PLUGINS_WORKLOAD_H

#include "support/fixture.h"

struct fixture *workload_open(const struct rf_plugin *plugin);

/* Calls an operation with up to RF_MAX_ARGUMENTS numbers, and runs nothing. */
#define OPERATE(fixture, name, ...)                                                                \
    workload_operate(fixture, name, &(struct rf_step){.arguments = {__VA_ARGS__}})
void workload_operate(struct fixture *fixture, const char *name, const struct rf_step *step);

/* How often the plugin has traced this note. */
unsigned workload_notes(struct fixture *fixture, const char *name);

/* How many packets with this opcode have been sent. */
unsigned workload_packets(struct fixture *fixture, uint8_t opcode);

/* Inverts a bit in this byte of the payload of the sender's next packet with this opcode, and
 * mends the ICRC, so that only an end-to-end check can tell. */
void workload_falsify(struct fixture *fixture, unsigned sender, uint8_t opcode, size_t offset);

/* Runs the scenario with one fault after another: a lost, doubled or late packet, a failed
 * allocation, and a device's removal, each at every place. Each run must settle with `expected`
 * notes of the name `done`, unless an allocation or a device was missing. */
void workload_under_each_fault(const struct rf_plugin *plugin, void (*scenario)(struct fixture *),
                               const char *done, unsigned expected);

/* A run that has a finding is abandoned, and with it what the plugin has allocated. */
#define FINDING_TEST(test)                                                                         \
    cmocka_unit_test_setup_teardown(test, workload_allow_leaks, workload_forbid_leaks)
int workload_allow_leaks(void **state);
int workload_forbid_leaks(void **state);

#endif
