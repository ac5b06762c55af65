/* The rules of the wire, and the judge that they report to. The fuzzing plugin and the capture
 * checker each supply a judge. */
#ifndef ROCEFUZZ_WIRE_RULES_H
#define ROCEFUZZ_WIRE_RULES_H

#include "parse.h"

/* Each rule's identifier, and its stable name. */
#define RF_WIRE_RULES(X)                                                                           \
    X(ip_header, "wire-ip-header")                                                                 \
    X(malformed, "wire-malformed")                                                                 \
    X(unknown_opcode, "wire-unknown-opcode")                                                       \
    X(icrc, "wire-icrc")                                                                           \
    X(padding, "wire-padding")                                                                     \
    X(payload_length, "wire-payload-length")                                                       \
    X(dma_length, "wire-dma-length")                                                               \
    X(header_bits, "wire-header-bits")                                                             \
    X(syndrome, "wire-syndrome")                                                                   \
    X(addressing, "wire-addressing")                                                               \
    X(opcode_order, "wire-opcode-order")                                                           \
    X(psn_order, "wire-psn-order")                                                                 \
    X(retry_differs, "wire-retry-differs")                                                         \
    X(retry_range, "wire-read-retry-range")                                                        \
    X(retry_count, "wire-retry-count")                                                             \
    X(rnr_delay, "wire-rnr-delay")                                                                 \
    X(ack_unsent, "wire-ack-unsent")                                                               \
    X(nak_psn, "wire-nak-psn")                                                                     \
    X(nak_repeated, "wire-nak-repeated")                                                           \
    X(after_fatal_nak, "wire-after-fatal-nak")                                                     \
    X(response_kind, "wire-response-kind")                                                         \
    X(read_order, "wire-read-response-order")                                                      \
    X(read_length, "wire-read-response-length")                                                    \
    X(atomic_replay, "wire-atomic-replay")                                                         \
    X(msn, "wire-msn")                                                                             \
    X(bad_request_accepted, "wire-bad-request-accepted")                                           \
    X(cm_format, "wire-cm-format")                                                                 \
    X(cm_answer, "wire-cm-answer")                                                                 \
    X(cm_retry, "wire-cm-retry")                                                                   \
    X(cm_stale, "wire-cm-stale-kept")                                                              \
    X(bad_packet_taken, "wire-bad-packet-taken")                                                   \
    X(qp_state, "wire-qp-state")                                                                   \
    X(not_as_posted, "wire-not-as-posted")                                                         \
    X(send_window, "wire-send-window")                                                             \
    X(read_depth, "wire-read-depth")                                                               \
    X(fence, "wire-fence")                                                                         \
    X(retry_psn, "wire-retry-psn")                                                                 \
    X(retry_uncaused, "wire-retry-uncaused")                                                       \
    X(ack_timeout, "wire-ack-timeout")                                                             \
    X(gave_up_early, "wire-gave-up-early")                                                         \
    X(unacknowledged, "wire-success-unacknowledged")                                               \
    X(good_request_refused, "wire-good-request-refused")                                           \
    X(nak_code, "wire-nak-code")                                                                   \
    X(response_order, "wire-response-order")                                                       \
    X(response_missing, "wire-response-missing")

#define RF_RULE_ENUMERATOR(id, name) RF_RULE_##id,
enum rf_rule {
    RF_WIRE_RULES(RF_RULE_ENUMERATOR)
};

/* What a capture may show without a finding. */
enum rf_remark {
    /* Notes: what other implementations are known to do. From our own engine they are findings. */
    RF_NOTE_READ_RESUMES,
    RF_NOTE_SEND_NAK,
    RF_NOTE_FLOW_LABEL,
    RF_NOTE_PAD_BYTES,
    RF_NOTE_VENDOR_BIT,
    RF_NOTE_MASKED_BIT, /* the lowest of the six reserved bits after FECN and BECN */
    RF_NOTE_LAST_MASKED_BIT = RF_NOTE_MASKED_BIT + 5,
    /* Why a rule could not be applied to a packet. */
    RF_UNJUDGED_HEADERS_CUT,
    RF_UNJUDGED_PAYLOAD_CUT,
    RF_UNJUDGED_FOREIGN_OPCODE,
    RF_UNJUDGED_NO_PREDECESSOR,
    RF_UNJUDGED_NO_REQUEST,
    RF_UNJUDGED_NO_RESPONSES,
    RF_UNJUDGED_NO_MTU,
    RF_UNJUDGED_MAYBE_TIMEOUT,
    RF_REMARK_COUNT,
    RF_FIRST_UNJUDGED = RF_UNJUDGED_HEADERS_CUT,
};

enum {
    RF_DETAILS_BYTES = 320,
};

struct rf_breach {
    enum rf_rule rule;
    const char *details; /* which packet it is, and what is wrong with it */
    const char *fault;   /* the second part of that */
};

struct rf_judge {
    /* The sender is our own engine, and all that it sent and took is known. */
    bool exact;
    uint64_t now; /* nanoseconds */
    void (*breach)(struct rf_judge *judge, const struct rf_breach *breach);
    void (*remark)(struct rf_judge *judge, enum rf_remark remark);
    /* Zeroed memory that the judge owns. It cannot fail. */
    void *(*allocate)(struct rf_judge *judge, size_t size);
};

/* A rule's stable name, in static storage. */
const char *rf_rule_name(enum rf_rule rule);

/* Reports that a packet (which may be NULL) breaks a rule. It returns if the judge's hook does. */
__attribute__((cold, format(printf, 4, 5))) void rf_breach(struct rf_judge *judge,
                                                           enum rf_rule rule,
                                                           const struct rf_packet *packet,
                                                           const char *format, ...);

/* The time that a 5-bit timeout code stands for (4.096 us * 2^code), and an RNR NAK's code. */
uint64_t rf_timeout_ns(uint8_t code);
uint64_t rf_rnr_delay_ns(uint8_t code);

/* Applies the rules that need only this packet. False if a receiver would drop it, or if too little
 * of it was captured to place it in a connection. */
bool rf_judge_form(struct rf_judge *judge, const struct rf_packet *packet);

/* Applies the rules on lengths, with the path MTU or 0 if that is unknown. */
void rf_judge_lengths(struct rf_judge *judge, const struct rf_packet *packet, uint32_t mtu);

bool rf_ipv4_checksum_holds(const struct rf_packet *packet);

/* What is wrong with a packet's syndrome, in static storage, or NULL. */
const char *rf_syndrome_fault(const struct rf_packet *packet);

/* The path MTU that a First or Middle packet shows; 0 for others, or if it is no MTU. */
uint32_t rf_packet_mtu(const struct rf_packet *packet);

#endif
