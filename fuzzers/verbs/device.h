/* A side's device, and the objects that it has made there. */
#ifndef RF_VERBS_DEVICE_H
#define RF_VERBS_DEVICE_H

#include "shim/provider.h"
#include "verbs/world.h"

struct rf_vb_post {
    struct rf_vb_post *next;
    struct rf_vb_stack site;
};

/* A verbs object that a side has made and not destroyed. */
struct rf_vb_object {
    struct rf_vb_object *next;
    enum roce_object_kind kind;
    uint32_t handle;
    uint32_t uses[RF_VB_MAX_USES];             /* the handles of the objects that it holds on to */
    struct rf_vb_failed_destroy *last_destroy; /* NULL unless that has failed */
    struct rf_vb_stack made;
    struct rf_vb_stack refused; /* of a QP: the last post that found no room */
    struct rf_vb_post *posts;   /* of a QP: the send requests that are not over, oldest first */
    struct rf_vb_post *last_post;
    struct rf_vb_reads *reads; /* of a QP: those that it has answered */
};

/* device.c */

void rf_vb_device_create(struct rf_vb_side *side);
void rf_vb_device_destroy(struct rf_vb_side *side);
/* Frees the rings that the side had at its end. */
void rf_vb_rings_end(struct rf_vb_side *side);
void rf_vb_guest_init(struct rf_vb_world *world);
/* Shows the side what has come about, and returns when to do so again at the latest. */
uint64_t rf_vb_publish(struct rf_vb_side *side);
/* Returns a descriptor. */
int rf_vb_device_open(struct rf_vb_task *task, enum roce_file_kind kind);
/* The ring at an offset of a verbs file, or NULL. */
void *rf_vb_ring(struct rf_vb_side *side, uint64_t offset);
struct rf_vb_object *rf_vb_object(const struct rf_vb_side *side, uint32_t handle);

/* provider.c: the shim's hooks, for the calling task, whose `site` is up to date. */

int rf_vb_on_call(struct rf_vb_task *task, enum roce_shim_call call);
void rf_vb_on_poll(struct rf_vb_task *task, const struct roce_shim_poll *poll);
void rf_vb_on_post(struct rf_vb_task *task, const struct roce_shim_post *post);

#endif
