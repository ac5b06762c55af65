/* After the specification's table of QP state transition properties (11.2.4.2), without alternate
 * paths, which RoCE lacks. */
#include "objects/qp_transitions.h"

enum {
    STATES = ROCE_QPS_ERR + 1,
    TYPES = ROCE_QPT_UD + 1
};

enum {
    PARTITION = ROCE_QP_PKEY_INDEX,
    RIGHTS = ROCE_QP_ACCESS_FLAGS,
    PORT = PARTITION | ROCE_QP_PORT,
    PEER = ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN | ROCE_QP_RQ_PSN,
    RESPONDER = ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER,
    REQUESTER = ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT | ROCE_QP_RNR_RETRY | ROCE_QP_MAX_QP_RD_ATOMIC,
};

#define BY_TYPE(rc, uc, ud)                                                                        \
    {                                                                                              \
        [ROCE_QPT_RC] = (rc), [ROCE_QPT_UC] = (uc), [ROCE_QPT_UD] = (ud)                           \
    }
#define FOR_INIT BY_TYPE(PORT | RIGHTS, PORT | RIGHTS, PORT | ROCE_QP_QKEY)
#define FOR_RTS                                                                                    \
    BY_TYPE(ROCE_QP_CUR_STATE | RIGHTS | ROCE_QP_MIN_RNR_TIMER, ROCE_QP_CUR_STATE | RIGHTS,        \
            ROCE_QP_CUR_STATE | ROCE_QP_QKEY)
#define TO_RESET_OR_ERR [ROCE_QPS_RESET] = {.exists = true}, [ROCE_QPS_ERR] = {.exists = true}

static const struct {
    bool exists;
    unsigned required[TYPES];
    unsigned optional[TYPES];
} transitions[STATES][STATES] = {
    [ROCE_QPS_RESET] =
        {
            [ROCE_QPS_RESET] = {.exists = true},
            [ROCE_QPS_INIT] = {true, .required = FOR_INIT},
        },
    [ROCE_QPS_INIT] =
        {
            TO_RESET_OR_ERR,
            [ROCE_QPS_INIT] = {true, .optional = FOR_INIT},
            [ROCE_QPS_RTR] = {true, BY_TYPE(PEER | RESPONDER, PEER, 0),
                              BY_TYPE(PARTITION | RIGHTS, PARTITION | RIGHTS,
                                      PARTITION | ROCE_QP_QKEY)},
        },
    [ROCE_QPS_RTR] =
        {
            TO_RESET_OR_ERR,
            [ROCE_QPS_RTS] = {true,
                              BY_TYPE(ROCE_QP_SQ_PSN | REQUESTER, ROCE_QP_SQ_PSN, ROCE_QP_SQ_PSN),
                              FOR_RTS},
        },
    [ROCE_QPS_RTS] =
        {
            TO_RESET_OR_ERR,
            [ROCE_QPS_RTS] = {true, .optional = FOR_RTS},
            [ROCE_QPS_SQD] = {true, .optional = BY_TYPE(ROCE_QP_EN_SQD_ASYNC_NOTIFY,
                                                        ROCE_QP_EN_SQD_ASYNC_NOTIFY,
                                                        ROCE_QP_EN_SQD_ASYNC_NOTIFY)},
        },
    [ROCE_QPS_SQD] =
        {
            TO_RESET_OR_ERR,
            [ROCE_QPS_RTS] = {true, .optional = FOR_RTS},
            [ROCE_QPS_SQD] = {true, .optional = BY_TYPE(
                                        PORT | RIGHTS | ROCE_QP_AV | REQUESTER | RESPONDER,
                                        PARTITION | RIGHTS | ROCE_QP_AV, PARTITION | ROCE_QP_QKEY)},
        },
    [ROCE_QPS_SQE] =
        {
            TO_RESET_OR_ERR,
            [ROCE_QPS_RTS] = {true, .optional = FOR_RTS},
        },
    [ROCE_QPS_ERR] = {TO_RESET_OR_ERR},
};

bool roce_qp_transition_valid(enum roce_qp_type type, enum roce_qp_state from,
                              enum roce_qp_state to, unsigned mask)
{
    if ((unsigned)to >= STATES || !transitions[from][to].exists)
        return false;

    unsigned required = transitions[from][to].required[type];
    unsigned allowed = required | transitions[from][to].optional[type] | ROCE_QP_STATE;

    return (mask & required) == required && !(mask & ~allowed);
}
