/* The findings of a verbs workload. */
#ifndef RF_VERBS_CHECKS_H
#define RF_VERBS_CHECKS_H

#include "verbs/world.h"

/* checks.c */

__attribute__((noreturn)) void rf_vb_unserved(struct rf_vb_task *task, const char *call);

void rf_vb_report_misuse(void *side, enum roce_misuse misuse, uint32_t handle, const char *text);

/* A request uses memory that was unmapped or freed at these places, or that is poisoned. */
__attribute__((noreturn)) void rf_vb_report_lost_memory(const struct rf_vb_side *side,
                                                        const struct roce_memory_access *access,
                                                        bool writing,
                                                        const struct rf_vb_stack *unmapped,
                                                        const struct rf_vb_stack *freed);

/* deadlocks.c */

/* For a run that has settled: nothing is in flight, and no timer is left. */
void rf_vb_check_blocked(struct rf_vb_world *world);
/* The task gives its part of the report, and then never runs again. */
__attribute__((noreturn)) void rf_vb_report_wait(struct rf_vb_task *task);

#endif
