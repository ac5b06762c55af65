/* The objects and channels that a side leaves behind, and its attempts to destroy them. */
#ifndef RF_VERBS_LEFTOVERS_H
#define RF_VERBS_LEFTOVERS_H

#include "verbs/world.h"

struct rf_vb_leftover {
    const char *what; /* the text before its number */
    unsigned number;
    const char *destructor;
    const struct rf_vb_failed_destroy *last_destroy; /* NULL unless that has failed */
    const struct rf_vb_stack *made;
};

/* The engine has made an object, for the command that is under way. */
void rf_vb_note_uses(struct rf_vb_side *side, const struct roce_event *event);
/* The running task has failed to destroy one of these, with EBUSY. */
void rf_vb_note_object_in_use(struct rf_vb_side *side, uint32_t handle);
void rf_vb_note_channel_in_use(struct rf_vb_task *task, int fd);

/* The most dependent comes first. */
void rf_vb_each_leftover(const struct rf_vb_side *side,
                         void (*visit)(void *context, const struct rf_vb_leftover *left),
                         void *context);
/* It returns only if the finding is passed over. */
void rf_vb_report_left(const struct rf_vb_side *side, const struct rf_vb_leftover *left);

#endif
