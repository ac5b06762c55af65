#include "shim/calls.h"
#include "verbs/devices/devices.h"
#include "verbs/failures.h"
#include "verbs/story.h"
#include "verbs/text.h"

#include <rdma/rdma_cma.h>

/* Its number as programs store it, or 0. */
static unsigned number_of(const char *call)
{
    unsigned number = ROCE_SHIM_FUZZED_CALLS;

    while (number && !rf_vb_same(roce_shim_failable_calls[number - 1], call))
        number--;
    return number;
}

int rf_vb_admit(struct rf_vb_side *side, const char *call)
{
    struct rf_vb_world *world = side->world;
    unsigned number = number_of(call);

    if (!number)
        return 0;
    side->calls.failable[number - 1]++;
    for (struct rf_vb_fault *fault = world->faults; fault < world->faults + RF_VB_MAX_FAULTS;
         fault++) {
        if (fault->kind != RF_VB_FAIL || fault->side != side ||
            (fault->which && fault->which != number))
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
        rf_vb_tell_fault(side, "%s fails with ENOMEM", call);
        rf_vb_note_fault(world);
        return -ENOMEM;
    }
    return 0;
}

/* The side learns of a reject in these states, as its answer fails. In the others it would wait for
 * an event, and Linux never ends a handshake without one. */
static bool owes_answer(enum roce_cm_state state)
{
    return state == ROCE_CM_REQ_RCVD || state == ROCE_CM_MRA_REQ_SENT ||
           state == ROCE_CM_REP_RCVD || state == ROCE_CM_MRA_REP_SENT ||
           state == ROCE_CM_SIDR_REQ_RCVD;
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
        if (fault->which == RF_VB_CM_DISCONNECT ? info.connection_state == ROCE_CM_ESTABLISHED
                                                : owes_answer(info.connection_state))
            fitting[count++] = id;
    }
    return count ? fitting[fault->count % count] : NULL;
}

/* The side's kernel acts by itself, and the application hears of it as it would from there. */
static void cause_cm_error(const struct rf_vb_fault *fault)
{
    static const char *const effects[] = {
        [RF_VB_CM_DISCONNECT] = "the kernel disconnects a connection",
        [RF_VB_CM_REJECT] = "the kernel rejects a connection that is being set up",
        [RF_VB_CM_NO_ADDRESS] = "the next address resolution is made to fail",
        [RF_VB_CM_REMOVE_DEVICE] = "the device is removed",
    };
    struct rf_vb_side *side = fault->side;
    struct rf_run *run = side->world->run;
    struct roce_cm_id *id = fault->which <= RF_VB_CM_REJECT ? pick_id(fault) : NULL;
    int error = 0;

    rf_note(run, side->node, "cm_error", &fault->which, 1);
    if (id || fault->which == RF_VB_CM_NO_ADDRESS || fault->which == RF_VB_CM_REMOVE_DEVICE)
        rf_vb_tell_fault(side, "%s", effects[fault->which]);
    if (fault->which == RF_VB_CM_NO_ADDRESS)
        side->fails_resolution = true;
    else if (fault->which == RF_VB_CM_FAIL_EVENT)
        side->fail_next_cm_event = true;
    else if (fault->which == RF_VB_CM_REMOVE_DEVICE)
        rf_vb_remove_device(side);
    else if (id && fault->which == RF_VB_CM_DISCONNECT)
        error = roce_cm_disconnect(id);
    else if (id)
        error = roce_cm_reject(id, 0, NULL, 0);
    (void)error; /* the id is in a state that has no such error */
}

const char *rf_vb_cm_event_name(unsigned type)
{
#define NAME(name) [RDMA_CM_EVENT_##name] = "RDMA_CM_EVENT_" #name
    static const char *const names[] = {
        NAME(ADDR_ERROR),    NAME(ROUTE_ERROR),    NAME(CONNECT_ERROR),   NAME(UNREACHABLE),
        NAME(REJECTED),      NAME(DISCONNECTED),   NAME(DEVICE_REMOVAL),  NAME(MULTICAST_ERROR),
        NAME(ADDR_RESOLVED), NAME(ROUTE_RESOLVED), NAME(CONNECT_REQUEST), NAME(CONNECT_RESPONSE),
        NAME(ESTABLISHED),   NAME(MULTICAST_JOIN), NAME(ADDR_CHANGE),     NAME(TIMEWAIT_EXIT)};
#undef NAME

    return type < sizeof(names) / sizeof(*names) && names[type] ? names[type] : "another CM event";
}

void rf_vb_fail_cm_event(struct rf_vb_side *side, uint32_t *event, uint32_t *status)
{
    if (!side->fail_next_cm_event)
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
    side->fail_next_cm_event = false;
    rf_note(side->world->run, side->node, rf_vb_cm_event_name(*event), NULL, 0);
    rf_vb_tell_fault(side, "%s comes in place of the event that it expects",
                     rf_vb_cm_event_name(*event));
}

static void inject(const struct rf_vb_fault *fault)
{
    struct rf_vb_side *side = fault->side;
    struct rf_run *run = side->world->run;

    if (side->ended)
        return;
    if (fault->kind != RF_VB_PAUSE && fault->kind != RF_VB_EVENT)
        rf_vb_note_fault(side->world);
    if (fault->kind == RF_VB_CM_ERROR) {
        cause_cm_error(fault);
    } else if (fault->kind == RF_VB_EVENT) {
        rf_vb_cause_event(fault);
    } else if (fault->kind == RF_VB_PAUSE) {
        rf_note(run, side->node, "pause", &fault->which, 1);
        rf_vb_tell_fault(side, "it is paused for %s", rf_vb_span_text(fault->which));
        side->paused_until = rf_now(run) + fault->which;
        rf_vb_note_delay(side->world, fault->which);
    } else {
        rf_note(run, side->node, "killed", NULL, 0);
        rf_vb_tell_fault(side, "it is killed");
        side->skips_leak_check = true;
        rf_vb_side_end(side);
    }
    rf_vb_wake(side->world);
}

void rf_vb_add_fault(struct rf_vb_world *world, struct rf_vb_fault fault)
{
    if (fault.kind != RF_VB_FAIL && !fault.after) {
        inject(&fault);
        return;
    }
    for (size_t i = 0; i < RF_VB_MAX_FAULTS; i++) {
        if (world->faults[i].kind == RF_VB_NO_FAULT) {
            world->faults[i] = fault;
            return;
        }
    }
}

void rf_vb_fault_point(struct rf_vb_task *task)
{
    struct rf_vb_side *side = task->side;
    struct rf_vb_world *world = side->world;

    if (task->extra_rounds && task->activity == side->activity)
        return;
    task->extra_rounds = 0;
    side->calls.fault_points++;
    for (size_t i = 0; i < RF_VB_MAX_FAULTS; i++) {
        struct rf_vb_fault fault = world->faults[i];

        if (fault.kind > RF_VB_FAIL && fault.side == side && --world->faults[i].after == 0) {
            world->faults[i].kind = RF_VB_NO_FAULT;
            inject(&fault);
        }
    }
    /* A run that is cut short gives no more turns. */
    if (!rf_sim_spend(world->run) || side->paused_until > rf_now(world->run))
        rf_vb_suspend(task, &(struct rf_vb_wait){.call = "pause"});
    else
        rf_vb_maybe_switch(task);
}
