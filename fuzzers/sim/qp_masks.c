/* What an application must pass to roce_qp_modify, from the table in ibv_modify_qp(3). */
#include "sim/sim.h"

unsigned rf_required_attributes(enum roce_qp_type type, enum roce_qp_state from,
                                enum roce_qp_state to)
{
    bool connected = type != ROCE_QPT_UD;
    bool reliable = type == ROCE_QPT_RC;
    unsigned mask = ROCE_QP_STATE;

    if (from == ROCE_QPS_RESET && to == ROCE_QPS_INIT)
        mask |=
            ROCE_QP_PKEY_INDEX | ROCE_QP_PORT | (connected ? ROCE_QP_ACCESS_FLAGS : ROCE_QP_QKEY);
    if (from == ROCE_QPS_INIT && to == ROCE_QPS_RTR && connected)
        mask |= ROCE_QP_AV | ROCE_QP_PATH_MTU | ROCE_QP_DEST_QPN | ROCE_QP_RQ_PSN;
    if (from == ROCE_QPS_INIT && to == ROCE_QPS_RTR && reliable)
        mask |= ROCE_QP_MAX_DEST_RD_ATOMIC | ROCE_QP_MIN_RNR_TIMER;
    if (from == ROCE_QPS_RTR && to == ROCE_QPS_RTS)
        mask |= ROCE_QP_SQ_PSN;
    if (from == ROCE_QPS_RTR && to == ROCE_QPS_RTS && reliable)
        mask |= ROCE_QP_TIMEOUT | ROCE_QP_RETRY_CNT | ROCE_QP_RNR_RETRY | ROCE_QP_MAX_QP_RD_ATOMIC;
    return mask;
}
