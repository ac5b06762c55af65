/* What runs the sides' own code. A target links one backend, which defines all of this: `linked/`
 * for code that is part of the target, or `spawned/` for programs that run as real processes. */
#ifndef RF_VERBS_BACKEND_H
#define RF_VERBS_BACKEND_H

#include "targets/target.h"
#include "verbs/world.h"

/* The lowest of a side's served descriptors. */
extern const int rf_vb_first_fd;
/* How a user raises the limit on calls, and that on bytes. */
extern const char *const rf_vb_limit_remedies[2];

/* Is called once, and returns the number of sides. */
unsigned rf_vb_backend_prepare(void);
/* Runs an input, by way of rf_vb_run_program. */
enum rf_ending rf_vb_backend_run(struct rf_run *run, const Rocefuzz__Program *program,
                                 const char **why);
/* As rf_target.suggest, for an input that is made afresh. */
size_t rf_vb_backend_suggest(uint8_t *data, size_t room, uint64_t seed);
/* The first comes after the sides are made, and the second after all have ended. */
void rf_vb_backend_begin_run(struct rf_vb_world *world);
void rf_vb_backend_end_run(struct rf_vb_world *world);
/* A side has lied, so that from now on some are not judged. */
void rf_vb_backend_note_lie(struct rf_vb_world *world);

/* Sides and tasks */

/* The entry of a side's main task. */
void *rf_vb_side_main(void *side);
/* The program has given a side a record, or has no more. */
void rf_vb_backend_note_input(struct rf_vb_side *side);
/* A side has ended with status 0. */
void rf_vb_backend_check_exit(struct rf_vb_side *side);
/* A side is about to lose its tasks and descriptors. */
void rf_vb_backend_end_side(struct rf_vb_side *side);
void rf_vb_backend_add_task(struct rf_vb_task *task);
/* Runs a task's fiber until it yields. */
void rf_vb_backend_run_task(struct rf_vb_task *task);
/* A finding that lies in this task comes next, from outside any task. */
void rf_vb_backend_blame(struct rf_vb_task *task);
/* Runs the handlers and destructors that are due, in the running task, and ends it. */
__attribute__((noreturn)) void rf_vb_end_thread(struct rf_vb_task *task, void *result);
/* A wait has ended because the task is marked as cancelled. It returns if the call is to go on. */
void rf_vb_interrupt(struct rf_vb_task *task, bool blocks);

/* Memory */

/* Where a side's bytes are now, at an address that one of its tasks has passed to a served call. */
void *rf_vb_locate(unsigned node, void *address);
/* The running task's memory, which a command to the device points to. The second gives the place
 * that stands for it until the task goes on. */
void rf_vb_read_user(struct rf_vb_side *side, uint64_t address, void *bytes, size_t length);
void *rf_vb_user_output(struct rf_vb_side *side, uint64_t address, size_t length);
/* Registered memory. To use memory that is gone is a finding. */
bool rf_vb_can_pin(struct rf_vb_task *task, uint64_t address, uint64_t length);
void rf_vb_read_registered(struct rf_vb_side *side, const struct roce_memory_access *access,
                           void *bytes);
void rf_vb_write_registered(struct rf_vb_side *side, const struct roce_memory_access *access,
                            const void *bytes);
/* Zeroed memory that the side shares with the device, or NULL. */
void *rf_vb_ring_allocate(struct rf_vb_side *side, size_t size);
void rf_vb_ring_free(void *ring, size_t size);
/* No block is a leak to which this memory of an ended side points. It must last until the run ends.
 */
void rf_vb_heap_keep(struct rf_vb_side *side, const void *start, size_t size);

#endif
