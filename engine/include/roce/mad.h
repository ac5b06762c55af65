/* The codec of the CM's messages, for hosts that trace them, route them or play a peer. Each is a
 * management datagram (MAD): the payload of a UD SEND from QP1 to QP1. */
#ifndef ROCE_MAD_H
#define ROCE_MAD_H

#include <roce/cm.h>

#define ROCE_GSI_QKEY 0x80010000U

enum {
    ROCE_GSI_QPN = 1,
    ROCE_MAD_BYTES = 256,
    ROCE_MAD_MAX_PRIVATE_DATA = 224,
    ROCE_MAD_INFO_BYTES = 72,
    /* A request's private data starts with the two IP addresses and the source port. */
    ROCE_MAD_IP_HEADER_BYTES = 36,
};

/* The attribute id. */
enum roce_mad_kind {
    ROCE_MAD_REQ = 0x10,
    ROCE_MAD_MRA,
    ROCE_MAD_REJ,
    ROCE_MAD_REP,
    ROCE_MAD_RTU,
    ROCE_MAD_DREQ,
    ROCE_MAD_DREP,
    ROCE_MAD_SIDR_REQ,
    ROCE_MAD_SIDR_REP,
    ROCE_MAD_LAP,
    ROCE_MAD_APR,
};

/* Which message an MRA or a REJ answers. */
enum roce_mad_subject {
    ROCE_SUBJECT_REQ,
    ROCE_SUBJECT_REP,
    ROCE_SUBJECT_OTHER,
};

/* The reasons that the engine gives; a peer may give others. */
enum roce_reject_reason {
    ROCE_REJECT_NO_RESOURCES = 3,
    ROCE_REJECT_TIMEOUT = 4,
    ROCE_REJECT_INVALID_COMM_ID = 6,
    ROCE_REJECT_INVALID_SERVICE_ID = 8,
    ROCE_REJECT_INVALID_TRANSPORT = 9,
    ROCE_REJECT_STALE_CONNECTION = 10,
    ROCE_REJECT_INVALID_GID = 12,
    ROCE_REJECT_INVALID_MTU = 26,
    ROCE_REJECT_CONSUMER = 28,
};

enum roce_sidr_status {
    ROCE_SIDR_SUCCESS,
    ROCE_SIDR_UNSUPPORTED,
    ROCE_SIDR_REJECT,
};

enum roce_apr_status {
    ROCE_APR_INVALID_COMM_ID = 1,
    ROCE_APR_UNSUPPORTED = 2,
};

/* All fields of a message, in host byte order; local means the sender's. The kind says which of
 * them it carries. Encoding cuts each to its width. Times are 4.096 us * 2^value. */
struct roce_mad {
    uint16_t kind;   /* a roce_mad_kind */
    uint16_t pkey;   /* REQ, SIDR_REQ */
    uint32_t qp_num; /* the sender's in REQ, REP and SIDR_REP; the receiver's in DREQ and LAP */
    uint64_t transaction_id;
    uint32_t local_comm_id; /* in both SIDR messages, the request id */
    uint32_t remote_comm_id;
    uint64_t service_id; /* REQ, SIDR_REQ, SIDR_REP */

    uint64_t guid;         /* REQ and REP */
    uint32_t qkey;         /* SIDR_REP too */
    uint32_t starting_psn; /* the first that the message's sender expects to receive */
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t rnr_retry_count;
    uint8_t flow_control;
    uint8_t srq;

    uint8_t transport; /* REQ; 0 is RC */
    uint8_t retry_count;
    uint8_t mtu;
    uint8_t remote_response_timeout;
    uint8_t local_response_timeout;
    uint8_t max_retries;
    uint16_t local_lid; /* its primary path */
    uint16_t remote_lid;
    struct roce_gid local_gid;
    struct roce_gid remote_gid;
    uint32_t flow_label;
    uint8_t packet_rate;
    uint8_t traffic_class;
    uint8_t hop_limit;
    uint8_t ack_timeout;

    uint8_t target_ack_delay; /* REP */
    uint8_t failover;

    uint8_t subject;         /* MRA and REJ: a roce_mad_subject */
    uint8_t service_timeout; /* MRA */
    uint16_t status;         /* the reason of a REJ; the status of a SIDR_REP or an APR */
    uint8_t info_length;     /* of the same three; a decoded one may exceed the array */
    uint8_t info[ROCE_MAD_INFO_BYTES];

    uint8_t private_data[ROCE_MAD_MAX_PRIVATE_DATA]; /* roce_mad_private_bytes of it */
};

/* Writes ROCE_MAD_BYTES. An unknown kind gets the common header, and zeroes. */
void roce_mad_encode(const struct roce_mad *mad, uint8_t *bytes);

/* Fields that the kind lacks become 0. Fails with -EBADMSG unless these are ROCE_MAD_BYTES of the
 * CM's class, version and method, and of a known kind. */
ROCE_MUST_USE int roce_mad_decode(const uint8_t *bytes, size_t length, struct roce_mad *mad);

/* How much private data a kind carries, and its name, such as "REQ"; 0 and NULL if unknown. */
size_t roce_mad_private_bytes(uint16_t kind);
const char *roce_mad_name(uint16_t kind);

/* Addresses a REQ or SIDR_REQ: sets its service id and the IP header in its private data. The
 * source's family decides between IPv4 and IPv6. */
void roce_mad_set_addresses(struct roce_mad *mad, enum roce_cm_port_space port_space,
                            const struct roce_cm_address *source,
                            const struct roce_cm_address *destination);

/* The reverse. Fails with -EBADMSG for a service outside the two port spaces, or an IP header of
 * an unknown version. */
ROCE_MUST_USE int roce_mad_get_addresses(const struct roce_mad *mad,
                                         enum roce_cm_port_space *port_space,
                                         struct roce_cm_address *source,
                                         struct roce_cm_address *destination);

#endif
