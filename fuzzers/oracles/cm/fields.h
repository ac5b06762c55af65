/* Where the specification puts each field of a CM message. The engine's codec is not used. */
#ifndef ROCEFUZZ_ORACLES_CM_FIELDS_H
#define ROCEFUZZ_ORACLES_CM_FIELDS_H

#include "oracles/wire/mad.h"

#include <roce/cm.h>

enum {
    CM_MAD_BYTES = 256,
    CM_BODY_AT = 24,
    CM_REQ_LOCAL_GID_AT = CM_BODY_AT + 56,
    CM_REQ_REMOTE_GID_AT = CM_BODY_AT + 72,
    CM_SIGNATURE_VALUE = 0x01070203, /* the base version, the class, its version, and Send */

    /* A request's private data starts with a header of its IP addresses (A11.4). */
    CM_IP_VERSION_AT = 1,
    CM_IP_SOURCE_PORT_AT = 2,
    CM_IP_SOURCE_AT = 4,
    CM_IP_DESTINATION_AT = 20,
    CM_IP_HEADER_BYTES = 36,
    CM_IPV4_IN_GID = 12,
};

enum cm_subject {
    CM_ABOUT_REQ,
    CM_ABOUT_REP,
    CM_ABOUT_OTHER,
};

/* A REJ's reason (12.6.7.2), and the status of a SIDR_REP and of an APR. */
enum {
    CM_REJ_NO_RESOURCES = 3,
    CM_REJ_TIMEOUT = 4,
    CM_REJ_INVALID_COMM_ID = 6,
    CM_REJ_INVALID_SERVICE_ID = 8,
    CM_REJ_INVALID_TRANSPORT = 9,
    CM_REJ_STALE = 10,
    CM_REJ_INVALID_GID = 12,
    CM_REJ_INVALID_MTU = 26,
    CM_REJ_CONSUMER = 28,
    CM_SIDR_UNSUPPORTED = 1,
    CM_SIDR_REJECTED = 2,
    CM_APR_INVALID_COMM_ID = 1,
    CM_APR_UNSUPPORTED = 2,
};

struct cm_field {
    const char *name;
    uint8_t at;
    uint8_t bytes;
    uint8_t shift;
    uint8_t width;
};

/* A field starts `bit` bits after the most significant one of its first byte. */
#define CM_HEADER_FIELD(name, at, bit, width)                                                      \
    ((struct cm_field){#name, at, ((bit) + (width) + 7) / 8, (64 - (bit) - (width)) % 8, width})
#define CM_BODY_FIELD(name, at, bit, width) CM_HEADER_FIELD(name, CM_BODY_AT + (at), bit, width)

/* The common header (13.4.3). */
#define CM_SIGNATURE CM_HEADER_FIELD(SIGNATURE, 0, 0, 32)
#define CM_TRANSACTION CM_HEADER_FIELD(TRANSACTION, 8, 0, 64)
#define CM_ATTRIBUTE CM_HEADER_FIELD(ATTRIBUTE, 16, 0, 16)

/* All but the REQ and the two SIDR messages have both of these. */
#define CM_LOCAL_ID CM_BODY_FIELD(LOCAL_ID, 0, 0, 32)
#define CM_REMOTE_ID CM_BODY_FIELD(REMOTE_ID, 4, 0, 32)

/* 12.6.5; a SIDR_REQ has the same service id. */
#define CM_SERVICE_ID CM_BODY_FIELD(SERVICE_ID, 8, 0, 64)
#define CM_REQ_GUID CM_BODY_FIELD(REQ_GUID, 16, 0, 64)
#define CM_REQ_QKEY CM_BODY_FIELD(REQ_QKEY, 28, 0, 32)
#define CM_REQ_QPN CM_BODY_FIELD(REQ_QPN, 32, 0, 24)
#define CM_REQ_RESPONDER_RESOURCES CM_BODY_FIELD(REQ_RESPONDER_RESOURCES, 35, 0, 8)
#define CM_REQ_INITIATOR_DEPTH CM_BODY_FIELD(REQ_INITIATOR_DEPTH, 39, 0, 8)
#define CM_REQ_REMOTE_RESPONSE_TIMEOUT CM_BODY_FIELD(REQ_REMOTE_RESPONSE_TIMEOUT, 43, 0, 5)
#define CM_REQ_TRANSPORT CM_BODY_FIELD(REQ_TRANSPORT, 43, 5, 2)
#define CM_REQ_FLOW_CONTROL CM_BODY_FIELD(REQ_FLOW_CONTROL, 43, 7, 1)
#define CM_REQ_PSN CM_BODY_FIELD(REQ_PSN, 44, 0, 24)
#define CM_REQ_LOCAL_RESPONSE_TIMEOUT CM_BODY_FIELD(REQ_LOCAL_RESPONSE_TIMEOUT, 47, 0, 5)
#define CM_REQ_RETRY_COUNT CM_BODY_FIELD(REQ_RETRY_COUNT, 47, 5, 3)
#define CM_REQ_PKEY CM_BODY_FIELD(REQ_PKEY, 48, 0, 16)
#define CM_REQ_MTU CM_BODY_FIELD(REQ_MTU, 50, 0, 4)
#define CM_REQ_RNR_RETRY_COUNT CM_BODY_FIELD(REQ_RNR_RETRY_COUNT, 50, 5, 3)
#define CM_REQ_MAX_RETRIES CM_BODY_FIELD(REQ_MAX_RETRIES, 51, 0, 4)
#define CM_REQ_SRQ CM_BODY_FIELD(REQ_SRQ, 51, 4, 1)
#define CM_REQ_LIDS CM_BODY_FIELD(REQ_LIDS, 52, 0, 32)
#define CM_REQ_FLOW_LABEL CM_BODY_FIELD(REQ_FLOW_LABEL, 88, 0, 20)
#define CM_REQ_TRAFFIC_CLASS CM_BODY_FIELD(REQ_TRAFFIC_CLASS, 92, 0, 8)
#define CM_REQ_HOP_LIMIT CM_BODY_FIELD(REQ_HOP_LIMIT, 93, 0, 8)
#define CM_REQ_ACK_TIMEOUT CM_BODY_FIELD(REQ_ACK_TIMEOUT, 95, 0, 5)

/* 12.6.6 and 12.6.7. */
#define CM_SUBJECT CM_BODY_FIELD(SUBJECT, 8, 0, 2)
#define CM_MRA_SERVICE_TIMEOUT CM_BODY_FIELD(MRA_SERVICE_TIMEOUT, 9, 0, 5)
#define CM_REJ_INFO_LENGTH CM_BODY_FIELD(REJ_INFO_LENGTH, 9, 0, 7)
#define CM_REJ_REASON CM_BODY_FIELD(REJ_REASON, 10, 0, 16)
#define CM_REJ_GUID CM_BODY_FIELD(REJ_GUID, 12, 0, 64)
#define CM_REJ_MTU CM_BODY_FIELD(REJ_MTU, 12, 0, 4)

/* 12.6.8. */
#define CM_REP_QKEY CM_BODY_FIELD(REP_QKEY, 8, 0, 32)
#define CM_REP_QPN CM_BODY_FIELD(REP_QPN, 12, 0, 24)
#define CM_REP_PSN CM_BODY_FIELD(REP_PSN, 20, 0, 24)
#define CM_REP_RESPONDER_RESOURCES CM_BODY_FIELD(REP_RESPONDER_RESOURCES, 24, 0, 8)
#define CM_REP_INITIATOR_DEPTH CM_BODY_FIELD(REP_INITIATOR_DEPTH, 25, 0, 8)
#define CM_REP_ACK_DELAY CM_BODY_FIELD(REP_ACK_DELAY, 26, 0, 5)
#define CM_REP_FLOW_CONTROL CM_BODY_FIELD(REP_FLOW_CONTROL, 26, 7, 1)
#define CM_REP_RNR_RETRY_COUNT CM_BODY_FIELD(REP_RNR_RETRY_COUNT, 27, 0, 3)
#define CM_REP_SRQ CM_BODY_FIELD(REP_SRQ, 27, 3, 1)
#define CM_REP_GUID CM_BODY_FIELD(REP_GUID, 28, 0, 64)

/* The other messages. */
#define CM_DREQ_QPN CM_BODY_FIELD(DREQ_QPN, 8, 0, 24)
#define CM_APR_STATUS CM_BODY_FIELD(APR_STATUS, 9, 0, 8)
#define CM_SIDR_REQ_PKEY CM_BODY_FIELD(SIDR_REQ_PKEY, 4, 0, 16)
#define CM_SIDR_REP_STATUS CM_BODY_FIELD(SIDR_REP_STATUS, 4, 0, 8)
#define CM_SIDR_REP_QPN CM_BODY_FIELD(SIDR_REP_QPN, 8, 0, 24)
#define CM_SIDR_REP_SERVICE_ID CM_BODY_FIELD(SIDR_REP_SERVICE_ID, 12, 0, 64)
#define CM_SIDR_REP_QKEY CM_BODY_FIELD(SIDR_REP_QKEY, 20, 0, 32)

static inline uint64_t cm_read(const uint8_t *mad, struct cm_field field)
{
    return rf_big_endian(mad + field.at, field.bytes) >> field.shift &
           UINT64_MAX >> (64 - field.width);
}

/* Private data fills the end of a message. This is where it starts, if the application gets it. */
static inline unsigned cm_private_data_at(enum rf_cm_kind kind)
{
    switch (kind) {
    case RF_CM_REQ:
        return CM_BODY_AT + 140;
    case RF_CM_REJ:
        return CM_BODY_AT + 84;
    case RF_CM_REP:
        return CM_BODY_AT + 36;
    case RF_CM_SIDR_REQ:
        return CM_BODY_AT + 16;
    case RF_CM_SIDR_REP:
        return CM_BODY_AT + 96;
    default:
        return CM_MAD_BYTES;
    }
}

static inline unsigned cm_application_data_at(enum rf_cm_kind kind)
{
    return cm_private_data_at(kind) +
           (kind == RF_CM_REQ || kind == RF_CM_SIDR_REQ ? CM_IP_HEADER_BYTES : 0);
}

#endif
