/* fuzz_responder: the program plays the application, and a requester that may send anything. */
#include "targets/target.h"

static const struct rf_weight weights[] = {
    {"peer_request", 170}, {"peer_resend", 35}, {"peer_datagram", 15}, {"peer_raw", 8},
    {"post_recv", 20},     {"post_send", 15},   {"register_mr", 12},   {"deregister_mr", 6},
    {"link_fault", 12},    {"preempt", 15},     {"fail", 15},          {"modify_qp", 12},
    {"wait", 6},           {"destroy_qp", 5},   {"attach_qp", 5},      {"Pair.Partner.PEER", 40},
    {"cm_*", 0},           {"peer_cm", 2},
};

RF_TARGET(PEER, weights, 2);
