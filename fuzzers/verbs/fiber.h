/* Stacks that take turns on one thread, as AddressSanitizer needs to be told. */
#ifndef RF_VERBS_FIBER_H
#define RF_VERBS_FIBER_H

#include <stdbool.h>
#include <stddef.h>

struct rf_vb_fiber;

/* A fiber that will call entry, which must not return. The caller releases it, in any state, once
 * it is not running. It cannot fail. */
struct rf_vb_fiber *rf_vb_fiber_create(void (*entry)(void *argument), void *argument);
void rf_vb_fiber_release(struct rf_vb_fiber *fiber);

/* The address above its stack. */
const void *rf_vb_fiber_top(const struct rf_vb_fiber *fiber);

/* Shows `visit` all the memory in which a fiber has its locals and registers. */
void rf_vb_fiber_visit(const struct rf_vb_fiber *fiber, bool is_running,
                       void (*visit)(void *context, const void *start, size_t size), void *context);

/* Runs a fiber until it yields. Only the thread's own stack may call this. */
void rf_vb_fiber_run(struct rf_vb_fiber *fiber);
void rf_vb_fiber_yield(struct rf_vb_fiber *fiber);

/* Gives up all frames of the running fiber, and calls another entry with its argument. A signal's
 * handler may do so too. */
__attribute__((noreturn)) void rf_vb_fiber_start_over(struct rf_vb_fiber *fiber,
                                                      void (*entry)(void *argument));

/* Clears the red zones of the running stack, whose frames will be left without a return. */
void rf_vb_fiber_forget_frames(void);

#endif
