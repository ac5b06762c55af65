/* fuzz_cm: the program plays both applications, and a peer that may send any CM message. */
#include "targets/target.h"

static const struct rf_weight weights[] = {
    {"wait", 30},      {"link_fault", 30},   {"fail", 25},      {"preempt", 15},
    {"post_send", 12}, {"schedule", 6},      {"link_state", 6}, {"link_rates", 4},
    {"add_device", 8}, {"remove_device", 8}, {"modify_qp", 4},  {"destroy_qp", 4},
};

RF_TARGET(NONE, weights, 1);
