/* What a run means to the author of the code: its calls and their results, and the faults that were
 * injected. These are lines of the trace, and cost nothing unless ROCEFUZZ_TRACE_CALLS is set. */
#ifndef RF_VERBS_STORY_H
#define RF_VERBS_STORY_H

#include "verbs/world.h"

struct rf_vb_file;

/* story.c */

/* A fault or a choice takes effect. The text is a clause in the present tense. If the side is
 * running, the line also has the place of its call. */
__attribute__((format(printf, 2, 3))) void rf_vb_tell_fault(const struct rf_vb_side *side,
                                                            const char *format, ...);
/* The text follows the name of the call: that of rdma-core's if the task is in one, or `call`. */
__attribute__((format(printf, 3, 4))) void
rf_vb_tell_call(struct rf_vb_task *task, const char *call, const char *format, ...);
/* It says nothing of what rdma-core reads and writes by itself. */
void rf_vb_tell_transfer(struct rf_vb_task *task, const char *call, const struct rf_vb_file *file,
                         size_t length);
/* Says that the task has to wait, unless that was its last line too. */
void rf_vb_tell_wait(struct rf_vb_task *task, const struct rf_vb_wait *wait);
/* What happens from now on is this side's doing. */
void rf_vb_tell_side(const struct rf_vb_side *side);
/* Such as "1.5 ms", in static storage. */
const char *rf_vb_span_text(uint64_t nanoseconds);

/* call_trace.c: the details of each call. */

void rf_vb_trace_event(struct rf_vb_world *world, const struct rf_event *event);
/* A command to the device has succeeded. */
void rf_vb_trace_command(struct rf_vb_task *task);
void rf_vb_trace_cm_event(struct rf_vb_task *task, unsigned type, int status);
/* Comes before the device hears that the CQ's oldest completions are taken. */
void rf_vb_trace_completions(struct rf_vb_task *task, const char *call, uint32_t cq,
                             uint32_t count);

#endif
