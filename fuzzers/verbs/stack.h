/* Where a workload's code stood, without our frames and those inside rdma-core. The backend
 * defines these functions. */
#ifndef RF_VERBS_STACK_H
#define RF_VERBS_STACK_H

#include <stdbool.h>
#include <stddef.h>

enum {
    RF_VB_STACK_DEPTH = 5,
    RF_VB_STACK_TEXT = 4096,
};

/* The first frame is the library's call, if the workload is in one. */
struct rf_vb_stack {
    unsigned depth;
    void *frames[RF_VB_STACK_DEPTH];
};

void rf_vb_stack_take(struct rf_vb_stack *stack);

/* The name of the library's call, in static storage, or else the fallback. */
const char *rf_vb_stack_call(const struct rf_vb_stack *stack, const char *fallback);
/* Its lines, as a sanitizer prints them, in storage that the next call reuses. */
const char *rf_vb_stack_text(const struct rf_vb_stack *stack);

/* Whose code is at an address. */
bool rf_vb_in_rdma_core(const void *code);
bool rf_vb_in_librdmacm(const void *code);
bool rf_vb_in_sanitizer(const void *code);

#endif
