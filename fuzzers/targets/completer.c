/* fuzz_completer: the program plays the application, and a responder that may answer anything. */
#include "targets/target.h"

static const struct rf_weight weights[] = {
    {"post_send", 110},   {"peer_response", 130},    {"wait", 30},
    {"link_fault", 20},   {"preempt", 20},           {"fail", 10},
    {"modify_qp", 12},    {"schedule", 5},           {"destroy_qp", 8},
    {"drain_qp", 4},      {"peer_request", 4},       {"peer_raw", 3},
    {"deregister_mr", 3}, {"Pair.Partner.PEER", 40}, {"cm_*", 0},
    {"peer_cm", 2},
};

RF_TARGET(PEER, weights, 1);
