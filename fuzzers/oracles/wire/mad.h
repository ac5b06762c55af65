/* The communication manager's messages, and the rules on them (chapter 12). */
#ifndef ROCEFUZZ_WIRE_MAD_H
#define ROCEFUZZ_WIRE_MAD_H

#include "rules.h"

/* Their attribute ids. */
enum rf_cm_kind {
    RF_CM_NONE = 0,
    RF_CM_REQ = 0x10,
    RF_CM_MRA,
    RF_CM_REJ,
    RF_CM_REP,
    RF_CM_RTU,
    RF_CM_DREQ,
    RF_CM_DREP,
    RF_CM_SIDR_REQ,
    RF_CM_SIDR_REP,
    RF_CM_LAP,
    RF_CM_APR,
};

/* What the messages of one chain have in common, besides their source. */
enum rf_cm_chain {
    RF_CM_SAME_ID,
    RF_CM_SAME_TRANSACTION,
    RF_CM_SAME_BOTH,
    RF_CM_CHAINS,
};

/* It has no padding. What does not count for the chain is 0. */
struct rf_cm_key {
    uint8_t source[RF_ADDRESS_BYTES];
    uint64_t transaction;
    uint32_t local_id;
    enum rf_cm_chain chain;
};

struct rf_cm_message {
    uint8_t source[RF_ADDRESS_BYTES];
    uint8_t destination[RF_ADDRESS_BYTES];
    enum rf_cm_kind kind;
    enum rf_cm_kind responds_to; /* the kind of message that it responds to, if any */
    uint64_t transaction;
    uint32_t local_id; /* a SIDR_REP has only a remote id: that of its request */
    uint32_t remote_id;
    uint32_t qp_num;     /* the sender's in a REQ or REP, and the recipient's in a DREQ */
    uint32_t psn;        /* the first that the recipient is to send */
    uint64_t guid;       /* the sender's, in a REQ or REP */
    uint16_t reason;     /* REJ */
    uint8_t mtu_code;    /* REQ */
    uint8_t timeout;     /* REQ: how long its recipient may take */
    uint8_t max_retries; /* REQ */

    bool may_be_forged; /* its source need not be the host that it speaks for */

    /* The log's own. */
    bool judged;
    uint32_t digest;
    uint32_t times_sent;
    uint64_t first_sent;
    uint64_t last_sent;
    struct rf_cm_message *older;
    struct rf_cm_message *older_in[RF_CM_CHAINS];
};

/* The messages so far. Start from zeroes. The judge owns its memory. */
struct rf_cm_log {
    struct rf_cm_message *newest;
    bool hindered; /* a message may have been sent late, or not at all */
    /* Optional, for a long log in which every message is judged: where the newest message of a key
     * is kept, which is NULL at first. Without it, each search goes through the whole log. */
    struct rf_cm_message **(*find_chain)(struct rf_judge *judge, const struct rf_cm_key *key);
};

/* Reads a CM message from a packet; false if it holds none, or is not wholly captured. */
bool rf_cm_parse(const struct rf_packet *packet, struct rf_cm_message *message);

/* Such as "REQ", in static storage. */
const char *rf_cm_name(enum rf_cm_kind kind);

/* Judges the form of any packet from QP1 to QP1. */
void rf_cm_judge_form(struct rf_judge *judge, const struct rf_packet *packet);

/* Logs a message that its recipient may have got, and does not judge it. */
void rf_cm_log_received(struct rf_judge *judge, struct rf_cm_log *log,
                        const struct rf_cm_message *message);

/* Judges a message by those before it, and logs it. Returns the one that it responds to, if that is
 * known and it is not a retry; the log owns it. */
const struct rf_cm_message *rf_cm_judge(struct rf_judge *judge, struct rf_cm_log *log,
                                        const struct rf_cm_message *message);

/* Once all is quiet, judges whether each connection that was found stale was disconnected. The log
 * must hold all that one host has sent and taken. */
void rf_cm_judge_stale(struct rf_judge *judge, const struct rf_cm_log *log);

#endif
