/* fuzz_post_send: the program plays the application on both nodes, and the link. */
#include "targets/target.h"

static const struct rf_weight weights[] = {
    {"post_send", 160},   {"post_recv", 20},
    {"link_fault", 35},   {"wait", 20},
    {"preempt", 20},      {"fail", 15},
    {"modify_qp", 20},    {"register_mr", 10},
    {"link_rates", 8},    {"schedule", 8},
    {"poll_cq", 8},       {"arm_cq", 8},
    {"create_pair", 8},   {"drain_qp", 8},
    {"destroy_qp", 8},    {"peer_request", 0},
    {"peer_response", 0}, {"peer_resend", 0},
    {"peer_raw", 0},      {"peer_cnp", 0},
    {"peer_datagram", 0}, {"Pair.Partner.PEER", 0},
    {"cm_*", 0},          {"peer_cm", 0},
    {"cm_open", 4},       {"cm_disconnect", 2},
};

RF_TARGET(NODE_B, weights, 4);
