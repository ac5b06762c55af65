/* The names of the API's enums, for traces. */
#include "base/core.h"

#define STATE(name) ROCE_NAMED(ROCE_QPS_, name)
#define ASYNC(name) ROCE_NAMED(ROCE_ASYNC_, name)
#define STATUS(name) ROCE_NAMED(ROCE_WC_, name)

const char *roce_verb_name(enum roce_verb verb)
{
    static const char *const names[] = {
        [ROCE_VERB_DEVICE_ADD] = "device_add",
        [ROCE_VERB_DEVICE_REMOVE] = "device_remove",
        [ROCE_VERB_PD_ALLOC] = "pd_alloc",
        [ROCE_VERB_PD_DEALLOC] = "pd_dealloc",
        [ROCE_VERB_MR_REGISTER] = "mr_register",
        [ROCE_VERB_MR_REGISTER_DMA] = "mr_register_dma",
        [ROCE_VERB_MR_REREGISTER] = "mr_reregister",
        [ROCE_VERB_MR_ALLOC] = "mr_alloc",
        [ROCE_VERB_MR_MAP_PAGES] = "mr_map_pages",
        [ROCE_VERB_MR_DEREGISTER] = "mr_deregister",
        [ROCE_VERB_MW_ALLOC] = "mw_alloc",
        [ROCE_VERB_MW_DEALLOC] = "mw_dealloc",
        [ROCE_VERB_CQ_CREATE] = "cq_create",
        [ROCE_VERB_CQ_RESIZE] = "cq_resize",
        [ROCE_VERB_CQ_ARM] = "cq_arm",
        [ROCE_VERB_CQ_DESTROY] = "cq_destroy",
        [ROCE_VERB_SRQ_CREATE] = "srq_create",
        [ROCE_VERB_SRQ_MODIFY] = "srq_modify",
        [ROCE_VERB_SRQ_DESTROY] = "srq_destroy",
        [ROCE_VERB_AH_CREATE] = "ah_create",
        [ROCE_VERB_AH_DESTROY] = "ah_destroy",
        [ROCE_VERB_QP_CREATE] = "qp_create",
        [ROCE_VERB_QP_MODIFY] = "qp_modify",
        [ROCE_VERB_QP_DESTROY] = "qp_destroy",
        [ROCE_VERB_QP_ATTACH] = "qp_attach",
        [ROCE_VERB_QP_DETACH] = "qp_detach",
    };

    return ROCE_NAME_IN(names, verb);
}

const char *roce_role_name(enum roce_role role)
{
    static const char *const names[] = {
        [ROCE_ROLE_PORT] = "port",
        [ROCE_ROLE_REQUESTER] = "requester",
        [ROCE_ROLE_RESPONDER] = "responder",
        [ROCE_ROLE_COMPLETER] = "completer",
        [ROCE_ROLE_CM] = "cm",
    };

    return ROCE_NAME_IN(names, role);
}

const char *roce_outcome_name(enum roce_outcome outcome)
{
    static const char *const names[] = {
        [ROCE_OUTCOME_OK] = "ok",
        [ROCE_OUTCOME_MALFORMED] = "malformed",
        [ROCE_OUTCOME_BAD_ICRC] = "bad_icrc",
        [ROCE_OUTCOME_BAD_ADDRESS] = "bad_address",
        [ROCE_OUTCOME_BAD_PKEY] = "bad_pkey",
        [ROCE_OUTCOME_BAD_QKEY] = "bad_qkey",
        [ROCE_OUTCOME_NO_RECIPIENT] = "no_recipient",
        [ROCE_OUTCOME_WRONG_TRANSPORT] = "wrong_transport",
        [ROCE_OUTCOME_WRONG_STATE] = "wrong_state",
        [ROCE_OUTCOME_NO_MEMORY] = "no_memory",
        [ROCE_OUTCOME_REFUSED] = "refused",
        [ROCE_OUTCOME_CONGESTION] = "congestion",
        [ROCE_OUTCOME_DUPLICATE] = "duplicate",
        [ROCE_OUTCOME_REPLAYED] = "replayed",
        [ROCE_OUTCOME_OUT_OF_SEQUENCE] = "out_of_sequence",
        [ROCE_OUTCOME_NOT_READY] = "not_ready",
        [ROCE_OUTCOME_BAD_OPCODE] = "bad_opcode",
        [ROCE_OUTCOME_BAD_OPCODE_ORDER] = "bad_opcode_order",
        [ROCE_OUTCOME_BAD_LENGTH] = "bad_length",
        [ROCE_OUTCOME_TOO_LONG] = "too_long",
        [ROCE_OUTCOME_MISALIGNED] = "misaligned",
        [ROCE_OUTCOME_TOO_MANY_READS] = "too_many_reads",
        [ROCE_OUTCOME_NOT_ENABLED] = "not_enabled",
        [ROCE_OUTCOME_BAD_RKEY] = "bad_rkey",
        [ROCE_OUTCOME_BAD_LKEY] = "bad_lkey",
        [ROCE_OUTCOME_BAD_INVALIDATE] = "bad_invalidate",
        [ROCE_OUTCOME_MEMORY_FAULT] = "memory_fault",
        [ROCE_OUTCOME_RETRY] = "retry",
        [ROCE_OUTCOME_FAILED] = "failed",
        [ROCE_OUTCOME_STALE] = "stale",
        [ROCE_OUTCOME_REJECTED] = "rejected",
    };

    return ROCE_NAME_IN(names, outcome);
}

const char *roce_timer_name(enum roce_timer_kind timer)
{
    static const char *const names[] = {
        [ROCE_TIMER_ACK] = "ack",
        [ROCE_TIMER_RNR] = "rnr",
        [ROCE_TIMER_STALL] = "stall",
        [ROCE_TIMER_CM_RETRY] = "cm_retry",
        [ROCE_TIMER_CM_TIMEWAIT] = "cm_timewait",
        [ROCE_TIMER_CM_RESOLVE] = "cm_resolve",
    };

    return ROCE_NAME_IN(names, timer);
}

const char *roce_object_name(enum roce_object_kind kind)
{
    static const char *const names[] = {
        [ROCE_OBJECT_DEVICE] = "device",
        [ROCE_OBJECT_PD] = "pd",
        [ROCE_OBJECT_MR] = "mr",
        [ROCE_OBJECT_MW] = "mw",
        [ROCE_OBJECT_AH] = "ah",
        [ROCE_OBJECT_CQ] = "cq",
        [ROCE_OBJECT_SRQ] = "srq",
        [ROCE_OBJECT_QP] = "qp",
        [ROCE_OBJECT_CM_ID] = "cm_id",
        [ROCE_OBJECT_CM_CONNECTION] = "cm_connection",
        [ROCE_OBJECT_CM_RESOLUTION] = "cm_resolution",
        [ROCE_OBJECT_PACKET] = "packet",
    };

    return ROCE_NAME_IN(names, kind);
}

const char *roce_qp_state_name(enum roce_qp_state state)
{
    static const char *const names[] = {
        STATE(RESET), STATE(INIT), STATE(RTR), STATE(RTS), STATE(SQD), STATE(SQE), STATE(ERR),
    };

    return ROCE_NAME_IN(names, state);
}

const char *roce_async_name(enum roce_async_type type)
{
    static const char *const names[] = {
        ASYNC(CQ_ERR),        ASYNC(QP_FATAL),          ASYNC(QP_REQ_ERR),
        ASYNC(QP_ACCESS_ERR), ASYNC(COMM_EST),          ASYNC(SQ_DRAINED),
        ASYNC(DEVICE_FATAL),  ASYNC(SRQ_LIMIT_REACHED), ASYNC(QP_LAST_WQE_REACHED),
    };

    return ROCE_NAME_IN(names, type);
}

const char *roce_wc_status_name(enum roce_wc_status status)
{
    static const char *const names[] = {
        STATUS(SUCCESS),           STATUS(LOC_LEN_ERR),    STATUS(LOC_QP_OP_ERR),
        STATUS(LOC_PROT_ERR),      STATUS(WR_FLUSH_ERR),   STATUS(MW_BIND_ERR),
        STATUS(BAD_RESP_ERR),      STATUS(LOC_ACCESS_ERR), STATUS(REM_INV_REQ_ERR),
        STATUS(REM_ACCESS_ERR),    STATUS(REM_OP_ERR),     STATUS(RETRY_EXC_ERR),
        STATUS(RNR_RETRY_EXC_ERR),
    };

    return ROCE_NAME_IN(names, status);
}

const char *roce_counter_name(enum roce_counter counter)
{
    static const char *const names[] = {
        [ROCE_COUNTER_SENT_PACKETS] = "sent_packets",
        [ROCE_COUNTER_RECEIVED_PACKETS] = "received_packets",
        [ROCE_COUNTER_SENT_BYTES] = "sent_bytes",
        [ROCE_COUNTER_RECEIVED_BYTES] = "received_bytes",
        [ROCE_COUNTER_DUPLICATE_REQUESTS] = "duplicate_requests",
        [ROCE_COUNTER_OUT_OF_SEQUENCE_REQUESTS] = "out_of_sequence_requests",
        [ROCE_COUNTER_RNR_NAKS_RECEIVED] = "rnr_naks_received",
        [ROCE_COUNTER_RNR_NAKS_SENT] = "rnr_naks_sent",
        [ROCE_COUNTER_SEQUENCE_NAKS_RECEIVED] = "sequence_naks_received",
        [ROCE_COUNTER_ACKS_COALESCED] = "acks_coalesced",
        [ROCE_COUNTER_RETRIES] = "retries",
        [ROCE_COUNTER_RETRIES_EXCEEDED] = "retries_exceeded",
        [ROCE_COUNTER_RNR_RETRIES_EXCEEDED] = "rnr_retries_exceeded",
        [ROCE_COUNTER_TRANSMITS_REFUSED] = "transmits_refused",
        [ROCE_COUNTER_MESSAGES_SENT] = "messages_sent",
        [ROCE_COUNTER_MESSAGES_RECEIVED] = "messages_received",
        [ROCE_COUNTER_MALFORMED_PACKETS] = "malformed_packets",
        [ROCE_COUNTER_BAD_ICRC] = "bad_icrc",
        [ROCE_COUNTER_BAD_PKEY] = "bad_pkey",
        [ROCE_COUNTER_BAD_QKEY] = "bad_qkey",
        [ROCE_COUNTER_UNDELIVERABLE_PACKETS] = "undeliverable_packets",
        [ROCE_COUNTER_CNPS_RECEIVED] = "cnps_received",
        [ROCE_COUNTER_ECN_MARKS_RECEIVED] = "ecn_marks_received",
    };

    return (unsigned)counter < ROCE_COUNT_OF(names) ? names[counter] : NULL;
}
