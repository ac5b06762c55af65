/* Reads CM messages, and judges their form. */
#include "mad.h"

#include <libdeflate.h>
#include <string.h>

#define GSI_QKEY 0x80010000U

enum {
    MAD_BYTES = 256,
    MAD_BASE_VERSION = 1,
    CM_CLASS = 7,
    CM_CLASS_VERSION = 2,
    METHOD_SEND = 3,
    CLASS_PORT_INFO = 1,
    LARGEST_MTU_CODE = 5,
};

/* Offsets in the common MAD header (13.4.3). */
enum {
    AT_BASE_VERSION = 0,
    AT_CLASS = 1,
    AT_CLASS_VERSION = 2,
    AT_METHOD = 3,
    AT_STATUS = 4,
    AT_TRANSACTION = 8,
    AT_ATTRIBUTE = 16,
    AT_MESSAGE = 24,
};

/* Offsets in the messages (12.6). */
enum {
    AT_LOCAL_ID = 0,
    AT_REMOTE_ID = 4,
    AT_MESSAGE_NAMED = 8, /* MRA and REJ */
    AT_DREQ_QP = 8,
    AT_REJ_REASON = 10,
    AT_REP_QP = 12,
    AT_REQ_GUID = 16,
    AT_REP_PSN = 20,
    AT_REP_GUID = 28,
    AT_REQ_QP = 32,
    AT_REQ_TIMEOUT = 43,
    AT_REQ_PSN = 44,
    AT_REQ_MTU = 50,
    AT_REQ_RETRIES = 51,
};

const char *rf_cm_name(enum rf_cm_kind kind)
{
    static const char *const names[] = {"REQ",  "MRA",      "REJ",      "REP", "RTU", "DREQ",
                                        "DREP", "SIDR_REQ", "SIDR_REP", "LAP", "APR"};
    return names[kind - RF_CM_REQ];
}

static enum rf_cm_kind kind_responded_to(enum rf_cm_kind kind, const uint8_t *body)
{
    static const enum rf_cm_kind by_mra[] = {RF_CM_REQ, RF_CM_REP, RF_CM_LAP, RF_CM_NONE};
    static const enum rf_cm_kind by_rej[] = {RF_CM_REQ, RF_CM_REP, RF_CM_NONE, RF_CM_NONE};
    switch (kind) {
    case RF_CM_MRA:
        return by_mra[body[AT_MESSAGE_NAMED] >> 6];
    case RF_CM_REJ:
        return by_rej[body[AT_MESSAGE_NAMED] >> 6];
    case RF_CM_REP:
        return RF_CM_REQ;
    case RF_CM_RTU:
        return RF_CM_REP;
    case RF_CM_DREP:
        return RF_CM_DREQ;
    case RF_CM_SIDR_REP:
        return RF_CM_SIDR_REQ;
    case RF_CM_APR:
        return RF_CM_LAP;
    default:
        return RF_CM_NONE;
    }
}

static void read_body(struct rf_cm_message *message, const uint8_t *body)
{
    message->responds_to = kind_responded_to(message->kind, body);
    if (message->kind == RF_CM_SIDR_REP) {
        message->remote_id = rf_big_endian(body + AT_LOCAL_ID, 4);
        return;
    }
    message->local_id = rf_big_endian(body + AT_LOCAL_ID, 4);
    if (message->kind != RF_CM_REQ && message->kind != RF_CM_SIDR_REQ)
        message->remote_id = rf_big_endian(body + AT_REMOTE_ID, 4);
    if (message->kind == RF_CM_REQ) {
        message->qp_num = rf_big_endian(body + AT_REQ_QP, 3);
        message->psn = rf_big_endian(body + AT_REQ_PSN, 3);
        message->guid = rf_big_endian(body + AT_REQ_GUID, 8);
        message->timeout = body[AT_REQ_TIMEOUT] >> 3;
        message->mtu_code = body[AT_REQ_MTU] >> 4;
        message->max_retries = body[AT_REQ_RETRIES] >> 4;
    } else if (message->kind == RF_CM_REP) {
        message->qp_num = rf_big_endian(body + AT_REP_QP, 3);
        message->psn = rf_big_endian(body + AT_REP_PSN, 3);
        message->guid = rf_big_endian(body + AT_REP_GUID, 8);
    } else if (message->kind == RF_CM_REJ) {
        message->reason = rf_big_endian(body + AT_REJ_REASON, 2);
    } else if (message->kind == RF_CM_DREQ) {
        message->qp_num = rf_big_endian(body + AT_DREQ_QP, 3);
    }
}

bool rf_cm_parse(const struct rf_packet *packet, struct rf_cm_message *message)
{
    const uint8_t *mad = packet->payload;
    if (packet->service != RF_SERVICE_UD || packet->dest_qp != RF_GSI_QP || !mad ||
        packet->payload_length < MAD_BYTES || mad[AT_CLASS] != CM_CLASS)
        return false;
    unsigned attribute = rf_big_endian(mad + AT_ATTRIBUTE, 2);
    if (attribute < RF_CM_REQ || attribute > RF_CM_APR)
        return false;
    *message = (struct rf_cm_message){
        .kind = (enum rf_cm_kind)attribute,
        .transaction = rf_big_endian(mad + AT_TRANSACTION, 8),
        .digest = libdeflate_crc32(0, mad, MAD_BYTES),
    };
    memcpy(message->source, packet->source, RF_ADDRESS_BYTES);
    memcpy(message->destination, packet->destination, RF_ADDRESS_BYTES);
    read_body(message, mad + AT_MESSAGE);
    return true;
}

static const char *fault_of_cm_message(const struct rf_packet *packet)
{
    const uint8_t *mad = packet->payload;
    struct rf_cm_message message;
    /* A status tells the sender of a MAD that its version, method or attribute is unknown. */
    if (rf_big_endian(mad + AT_ATTRIBUTE, 2) == CLASS_PORT_INFO ||
        (mad[AT_METHOD] != METHOD_SEND && rf_big_endian(mad + AT_STATUS, 2)))
        return NULL;
    if (!rf_cm_parse(packet, &message))
        return "the attribute is no CM message";
    if (mad[AT_BASE_VERSION] != MAD_BASE_VERSION || mad[AT_CLASS_VERSION] != CM_CLASS_VERSION)
        return "the MAD's base version is not 1, or its class version not 2";
    if (mad[AT_METHOD] != METHOD_SEND)
        return "the method is not Send";
    if (message.kind == RF_CM_REQ && (!message.mtu_code || message.mtu_code > LARGEST_MTU_CODE))
        return "the REQ's path MTU is reserved";
    if (message.kind == RF_CM_MRA && !message.responds_to)
        return "the MRA names no message";
    return NULL;
}

void rf_cm_judge_form(struct rf_judge *judge, const struct rf_packet *packet)
{
    const char *fault = NULL;
    if (packet->payload_length != MAD_BYTES)
        fault = "a MAD has 256 bytes";
    else if (packet->parsed == RF_PARSED_WHOLE && packet->qkey != GSI_QKEY)
        fault = "the Q_Key is not that of QP1";
    else if (packet->payload && packet->payload[AT_CLASS] == CM_CLASS)
        fault = fault_of_cm_message(packet);
    if (fault)
        rf_breach(judge, RF_RULE_cm_format, packet, "%s", fault);
}
