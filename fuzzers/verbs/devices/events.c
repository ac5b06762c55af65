/* The events that Linux gives a side although neither it nor its peer has done anything. */
#include "verbs/devices/devices.h"
#include "verbs/failures.h"
#include "verbs/profile.h"
#include "verbs/story.h"

#include <rocefuzz/verbs.h>

const char *const rf_vb_event_names[RF_VB_EVENTS + 1] = {
    "unreachable",     "addr-change", "port-down", "gid-change",        "qp-fatal",
    "multicast-error", "pkey-change", "sm-change", "client-reregister",
};

/* clang-format off */
static const struct kind {
    unsigned fault; /* of <rocefuzz/verbs.h> */
    bool needs_infiniband;
    enum roce_port_event port_event;
    enum roce_network_event network_event;
    const char *effect;
} kinds[RF_VB_EVENTS] = {
    [RF_VB_UNREACHABLE] = {RF_VERBS_CM_ERRORS, .network_event = ROCE_NEIGHBOUR_CHANGES,
        "its peer's MAC address changes, which gives RDMA_CM_EVENT_UNREACHABLE in any state"},
    [RF_VB_ADDR_CHANGE] = {RF_VERBS_CM_ERRORS, .network_event = ROCE_ADDRESS_CHANGES,
        "its bond fails over, which gives RDMA_CM_EVENT_ADDR_CHANGE"},
    [RF_VB_MULTICAST_ERROR] = {RF_VERBS_CM_ERRORS, .network_event = ROCE_GROUPS_FAIL,
        "its multicast groups are lost, which gives RDMA_CM_EVENT_MULTICAST_ERROR"},
    [RF_VB_PORT_DOWN] = {.fault = RF_VERBS_LINK_FAULTS},
    [RF_VB_QP_FATAL] = {.fault = RF_VERBS_CM_ERRORS},
    [RF_VB_GID_CHANGE] = {RF_VERBS_OTHER_DEVICES, false, ROCE_PORT_GID_CHANGE,
        .effect = "its port gives IBV_EVENT_GID_CHANGE"},
    [RF_VB_PKEY_CHANGE] = {RF_VERBS_OTHER_DEVICES, true, ROCE_PORT_PKEY_CHANGE,
        .effect = "its port gives IBV_EVENT_PKEY_CHANGE"},
    [RF_VB_SM_CHANGE] = {RF_VERBS_OTHER_DEVICES, true, ROCE_PORT_SM_CHANGE,
        .effect = "its port gives IBV_EVENT_SM_CHANGE"},
    [RF_VB_CLIENT_REREGISTER] = {RF_VERBS_OTHER_DEVICES, true, ROCE_PORT_CLIENT_REREGISTER,
        .effect = "its port gives IBV_EVENT_CLIENT_REREGISTER"},
};
/* clang-format on */

bool rf_vb_event_can_come(enum rf_vb_event event)
{
    return !rf_vb_does_without(kinds[event].fault) &&
           (!kinds[event].needs_infiniband || rf_vb_profile()->infiniband);
}

void rf_vb_add_event(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_world *world = state;

    (void)run;
    if (rf_vb_event_can_come(step->arguments[2]))
        rf_vb_add_fault(world, (struct rf_vb_fault){RF_VB_EVENT, &world->sides[step->arguments[0]],
                                                    .after = step->arguments[1],
                                                    .which = step->arguments[2],
                                                    .count = step->arguments[3]});
}

static void bring_port_up(struct rf_run *run, struct rf_timer *timer)
{
    struct rf_vb_side *side = ROCE_CONTAINER_OF(timer, struct rf_vb_choices, port_returns)->side;

    if (!side->ended && rf_device(run, side->node))
        roce_uverbs_port_event(side->uverbs, ROCE_PORT_ACTIVE);
}

static bool take_port_down(struct rf_vb_side *side, uint64_t span)
{
    struct rf_timer *timer = &side->choices->port_returns;

    if (timer->running)
        return false;
    rf_vb_tell_fault(side, "its port goes down for %s", rf_vb_span_text(span));
    roce_uverbs_port_event(side->uverbs, ROCE_PORT_ERR);
    timer->fire = bring_port_up;
    rf_timer_start(side->world->run, timer, span);
    return true;
}

/* Returns whether anything has happened. */
static bool strike(struct rf_vb_side *side, enum rf_vb_event event, uint64_t value)
{
    const struct kind *kind = &kinds[event];

    if (event == RF_VB_PORT_DOWN)
        return take_port_down(side, (value + 1) * RF_MICROSECOND);
    if (event == RF_VB_QP_FATAL) {
        uint32_t number = roce_uverbs_break_qp(side->uverbs, value);

        if (number)
            rf_vb_tell_fault(side, "QP 0x%x fails with IBV_EVENT_QP_FATAL", number);
        return number;
    }
    if (kind->port_event)
        roce_uverbs_port_event(side->uverbs, kind->port_event);
    else if (!roce_uverbs_network_event(side->uverbs, kind->network_event))
        return false;
    rf_vb_tell_fault(side, "%s", kind->effect);
    return true;
}

void rf_vb_cause_event(const struct rf_vb_fault *fault)
{
    struct rf_vb_side *side = fault->side;
    struct rf_run *run = side->world->run;

    if (!rf_device(run, side->node) || !strike(side, fault->which, fault->count))
        return;
    rf_note(run, side->node, rf_vb_event_names[fault->which], NULL, 0);
    rf_vb_note_fault(side->world);
}

static void finish_removal(struct rf_run *run, struct rf_timer *timer)
{
    const struct rf_vb_side *side = ROCE_CONTAINER_OF(timer, struct rf_vb_choices, removal)->side;

    rf_sim_remove_device(run, rf_host_of_node(side->node));
}

/* The clock moves on only once the CM's last messages have left. */
void rf_vb_remove_device(struct rf_vb_side *side)
{
    struct rf_run *run = side->world->run;
    struct rf_timer *timer = &side->choices->removal;

    if (timer->fire)
        return;
    timer->fire = finish_removal;
    if (roce_uverbs_prepare_removal(side->uverbs))
        rf_timer_start(run, timer, 1);
    else
        finish_removal(run, timer);
}
