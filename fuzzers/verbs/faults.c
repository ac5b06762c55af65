/* What a program does to a side at a moment of its choice: failures, pauses, CM errors, death. */
#include "verbs/world.h"

#include <rdma/rdma_cma.h>

/* Programs store the numbers, which count from 1: add only at the end. Calls that give something
 * back are left out, since no code can do anything about their failure. */
static const char *const failable_calls[RF_VB_FAILABLE_CALLS] = {
    "ibv_open_device",    "ibv_query_device",    "ibv_query_port",
    "ibv_alloc_pd",       "ibv_reg_mr",          "ibv_rereg_mr",
    "ibv_alloc_mw",       "ibv_create_ah",       "ibv_create_comp_channel",
    "ibv_create_cq",      "ibv_resize_cq",       "ibv_create_qp",
    "ibv_modify_qp",      "ibv_query_qp",        "ibv_create_srq",
    "ibv_modify_srq",     "ibv_attach_mcast",    "ibv_post_send",
    "ibv_post_recv",      "ibv_post_srq_recv",   "rdma_create_event_channel",
    "rdma_create_id",     "rdma_bind_addr",      "rdma_resolve_addr",
    "rdma_resolve_route", "rdma_listen",         "rdma_connect",
    "rdma_accept",        "rdma_join_multicast", "rdma_set_option",
};

static bool matches(const struct rf_vb_fault *fault, const char *call)
{
    if (fault->which)
        return rf_vb_same(failable_calls[fault->which - 1], call);
    for (size_t i = 0; i < RF_VB_FAILABLE_CALLS; i++) {
        if (rf_vb_same(failable_calls[i], call))
            return true;
    }
    return false;
}

int rf_vb_admit(struct rf_vb_side *side, const char *call)
{
    struct rf_vb_world *world = side->world;

    for (struct rf_vb_fault *fault = world->faults; fault < world->faults + RF_VB_MAX_FAULTS;
         fault++) {
        if (fault->kind != RF_VB_FAIL || fault->side != side || !matches(fault, call))
            continue;
        if (fault->after) {
            fault->after--;
            continue;
        }
        if (--fault->count == 0)
            fault->kind = RF_VB_NO_FAULT;

        char name[sizeof("fail rdma_create_event_channel")];

        snprintf(name, sizeof(name), "fail %s", call);
        rf_note(world->run, side->node, name, NULL, 0);
        rf_vb_note_fault(world);
        return -ENOMEM;
    }
    return 0;
}

/* Of the ids that the error applies to, counting round from the oldest; or NULL. */
static struct roce_cm_id *pick_id(const struct rf_vb_fault *fault)
{
    const struct roce_engine *engine = rf_engine(fault->side->world->run, fault->side->node);
    struct roce_cm_id *fitting[RF_VB_MAX_TASKS];
    size_t count = 0;

    for (struct roce_cm_id *id = NULL;
         count < RF_VB_MAX_TASKS && (id = roce_cm_next_id(engine, id));) {
        struct roce_cm_info info;

        roce_cm_query(id, &info);
        if (fault->which == RF_VB_CM_DISCONNECT
                ? info.connection_state == ROCE_CM_ESTABLISHED
                : info.state == ROCE_CM_ID_CONNECT && info.connection_state != ROCE_CM_ESTABLISHED)
            fitting[count++] = id;
    }
    return count ? fitting[fault->count % count] : NULL;
}

/* The side's kernel acts by itself, and the application hears of it as it would from there. */
static void cause_cm_error(const struct rf_vb_fault *fault)
{
    struct rf_vb_side *side = fault->side;
    struct rf_run *run = side->world->run;
    struct roce_cm_id *id = fault->which <= RF_VB_CM_REJECT ? pick_id(fault) : NULL;
    int error = 0;

    rf_note(run, side->node, "cm_error", &fault->which, 1);
    if (fault->which == RF_VB_CM_NO_ADDRESS)
        side->unresolving = true;
    else if (fault->which == RF_VB_CM_SPOIL)
        side->spoil_cm_event = true;
    else if (fault->which == RF_VB_CM_REMOVE_DEVICE)
        rf_sim_remove_device(run, side->node);
    else if (id && fault->which == RF_VB_CM_DISCONNECT)
        error = roce_cm_disconnect(id);
    else if (id)
        error = roce_cm_reject(id, 0, NULL, 0);
    (void)error; /* the id is in a state that has no such error */
}

void rf_vb_spoil_event(struct rf_vb_side *side, uint32_t *event, uint32_t *status)
{
    if (!side->spoil_cm_event)
        return;
    if (*event == RDMA_CM_EVENT_ROUTE_RESOLVED)
        *event = RDMA_CM_EVENT_ROUTE_ERROR;
    else if (*event == RDMA_CM_EVENT_CONNECT_RESPONSE || *event == RDMA_CM_EVENT_ESTABLISHED)
        *event = RDMA_CM_EVENT_CONNECT_ERROR;
    else if (*event == RDMA_CM_EVENT_MULTICAST_JOIN)
        *event = RDMA_CM_EVENT_MULTICAST_ERROR;
    else
        return;
    *status = (uint32_t)-ETIMEDOUT;
    side->spoil_cm_event = false;
    rf_note(side->world->run, side->node, rdma_event_str(*event), NULL, 0);
}

static void strike(const struct rf_vb_fault *fault)
{
    struct rf_vb_side *side = fault->side;
    struct rf_run *run = side->world->run;

    if (side->ended)
        return;
    if (fault->kind != RF_VB_PAUSE)
        rf_vb_note_fault(side->world);
    if (fault->kind == RF_VB_CM_ERROR) {
        cause_cm_error(fault);
    } else if (fault->kind == RF_VB_PAUSE) {
        rf_note(run, side->node, "pause", &fault->which, 1);
        side->paused_until = rf_now(run) + fault->which;
        rf_vb_note_delay(side->world, fault->which);
    } else {
        rf_note(run, side->node, "killed", NULL, 0);
        side->cut_off = true;
        rf_vb_side_end(side);
    }
    rf_vb_wake(side->world);
}

void rf_vb_add_fault(struct rf_vb_world *world, struct rf_vb_fault fault)
{
    if (fault.kind != RF_VB_FAIL && !fault.after) {
        strike(&fault);
        return;
    }
    for (size_t i = 0; i < RF_VB_MAX_FAULTS; i++) {
        if (world->faults[i].kind == RF_VB_NO_FAULT) {
            world->faults[i] = fault;
            return;
        }
    }
}

void rf_vb_moment(struct rf_vb_task *task)
{
    struct rf_vb_side *side = task->side;
    struct rf_vb_world *world = side->world;

    if (task->grace && task->activity == side->activity)
        return;
    task->grace = 0;
    for (size_t i = 0; i < RF_VB_MAX_FAULTS; i++) {
        struct rf_vb_fault fault = world->faults[i];

        if (fault.kind > RF_VB_FAIL && fault.side == side && --world->faults[i].after == 0) {
            world->faults[i].kind = RF_VB_NO_FAULT;
            strike(&fault);
        }
    }
    /* A run that is cut short gives no more turns. */
    if (!rf_sim_spend(world->run) || side->paused_until > rf_now(world->run))
        rf_vb_suspend(task, &(struct rf_vb_wait){.call = "pause"});
    else
        rf_vb_maybe_switch(task);
}
