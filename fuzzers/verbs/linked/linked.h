/* The backend for a client and a server that are linked into the target. Each side has its own copy
 * of the globals, and the target defines the calls of the C library that would block. */
#ifndef RF_VERBS_LINKED_LINKED_H
#define RF_VERBS_LINKED_LINKED_H

#include "verbs/backend.h"

/* globals.c: the writable data of the workload and of rdma-core. */

void rf_vb_globals_reset(void);
/* Puts a side's copy in place. */
void rf_vb_globals_use(unsigned node);
const void *rf_vb_globals_of(unsigned node, size_t *size);

/* locals.c: what each task has of its own, though there is only one real thread. */

/* Exchanges the task's with those that are in place: once before its turn, and once after. */
void rf_vb_locals_swap(struct rf_vb_task *task);
/* The thread_local variables of a task that is not running. */
const void *rf_vb_locals_of(const struct rf_vb_task *task, size_t *size);
bool rf_vb_is_thread_local(uint64_t address);

/* crashes.c: for the end of each run. */
void rf_vb_crashes_end(void);

/* heap.c */

void rf_vb_heap_begin(struct rf_vb_world *world);
/* As rf_vb_heap_keep, for all that a task holds as it stands, which its side's end is about to
 * take. */
void rf_vb_heap_keep_task(const struct rf_vb_task *task);
/* Frees what the sides' ends would have. What they have lost is left for LeakSanitizer. */
void rf_vb_heap_end(struct rf_vb_world *world);

/* libc/endings.c: as rf_vb_end_thread, for the whole side. */
__attribute__((noreturn)) void rf_vb_end_process(struct rf_vb_task *task, int status);

/* The same for a thread, from within its entry function. It passes C++ frames over unless it
 * `unwinds`. */
__attribute__((noreturn)) void rf_vb_quit_thread(struct rf_vb_task *task, void *result,
                                                 bool unwinds);

/* libc/locks.c: takes the mutex again, if the task has waited on a condition variable. */
void rf_vb_leave_cond(struct rf_vb_task *task);

/* stack.c */

/* As rf_vb_stack_take, many times faster, for a frame that the workload has called itself. It
 * follows frame pointers, up to the stack's top. */
void rf_vb_stack_walk(struct rf_vb_stack *stack, const void *frame, const void *top);
/* Where AddressSanitizer saw a block freed; false for any other address. */
bool rf_vb_stack_of_free(void *address, struct rf_vb_stack *stack);
/* Adds the whole stack of a block's allocation to the message, as LeakSanitizer would print it. */
void rf_vb_say_allocation(void *address);

#endif
