/* The usual profile of a workload's target: the program plays the plugin's users, and the link. */
#include "targets/target.h"

static const struct rf_weight weights[] = {
    {"wait", 30},    {"link_fault", 25}, {"link_state", 10}, {"link_rates", 6},
    {"preempt", 15}, {"schedule", 8},    {"fail", 15},       {"remove_device", 2},
};

RF_TARGET(NONE, weights, 0);
