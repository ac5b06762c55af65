/* What a program does to a side at a call of its choice: failures, pauses, CM errors, death. */
#ifndef RF_VERBS_FAULTS_H
#define RF_VERBS_FAULTS_H

#include "verbs/task.h"

enum {
    RF_VB_MAX_FAULTS = 8, /* that wait for their call; a further one is dropped */
};

enum rf_vb_cm_error {
    RF_VB_CM_DISCONNECT,
    RF_VB_CM_REJECT,
    RF_VB_CM_NO_ADDRESS,
    RF_VB_CM_FAIL_EVENT,
    RF_VB_CM_REMOVE_DEVICE,
};

struct rf_vb_fault {
    enum {
        RF_VB_NO_FAULT,
        RF_VB_FAIL,
        RF_VB_PAUSE,
        RF_VB_CM_ERROR,
        RF_VB_KILL,
        RF_VB_EVENT,
    } kind;
    struct rf_vb_side *side;
    uint64_t after; /* calls that pass first */
    uint64_t which; /* call, error, event or nanoseconds */
    uint64_t count; /* of failures; which id; or an event's value */
};

void rf_vb_add_fault(struct rf_vb_world *world, struct rf_vb_fault fault);
/* Each of the task's calls to the device or a socket begins with this. It may wait, or never end.
 */
void rf_vb_fault_point(struct rf_vb_task *task);
/* 0, or the error with which the program makes this call fail. */
int rf_vb_admit(struct rf_vb_side *side, const char *call);
/* As rdma_event_str. A target need not have librdmacm. */
const char *rf_vb_cm_event_name(unsigned type);
/* Turns a CM event that the side has read into its failure, if the program has asked for that. */
void rf_vb_fail_cm_event(struct rf_vb_side *side, uint32_t *event, uint32_t *status);

#endif
