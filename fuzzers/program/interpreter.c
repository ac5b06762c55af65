/* Runs a program: its set-up, its steps, and its end. */
#include "program/cm.h"
#include "program/peer.h"
#include "program/requests.h"
#include "program/steps.h"
#include "sim/arguments.h"
#include "sim/registry.h"

#include <string.h>

#define PEER_MEMORY UINT64_C(0x3000000000)

enum {
    PEER_KEY = 0xc0100
};

void rf_do_plugin(struct rf_app *app, const Rocefuzz__PluginStep *step)
{
    const struct rf_plugin *plugin = rf_plugin_find(step->plugin);
    const struct rf_operation *operation = rf_operation_find(plugin, step->operation);
    struct rf_step call = {.data = step->data.data, .length = step->data.len};

    for (size_t i = 0; i < rf_min(step->n_arguments, RF_MAX_ARGUMENTS); i++)
        call.arguments[i] = step->arguments[i];
    if (operation && !rf_read_arguments(operation, step->with, call.arguments) &&
        rf_state_of(app->run, plugin))
        rf_sim_operate(app->run, plugin, operation, &call);
}

static void act(struct rf_app *app, const Rocefuzz__Step *step)
{
#define DISPATCH(label, field, message, nesting)                                                   \
    case ROCEFUZZ__STEP__ACTION_##label:                                                           \
        rf_do_##field(app, step->field);                                                           \
        break;

    switch (step->action_case) {
        RF_STEPS(DISPATCH)
    default:
        break;
    }
#undef DISPATCH
}

struct step_kind {
    const char *name;
    enum rf_nesting nesting;
};

static struct step_kind kind_of(const Rocefuzz__Step *step)
{
#define ENTRY(label, field, message, nesting) [ROCEFUZZ__STEP__ACTION_##label] = {#field, nesting},
    static const struct step_kind kinds[] = {RF_STEPS(ENTRY)};
#undef ENTRY
    size_t index = step->action_case;

    if (index < sizeof(kinds) / sizeof(*kinds) && kinds[index].name)
        return kinds[index];
    return (struct step_kind){"run", RF_NEVER_NESTED};
}

static const Rocefuzz__Step *next_step(const struct rf_app *app)
{
    bool over = app->next_step == app->program->n_steps || rf_sim_cut_reason(app->run);

    return over ? NULL : app->program->steps[app->next_step];
}

static void take_step(struct rf_app *app, const Rocefuzz__Step *step)
{
    const char *name = step->action_case == ROCEFUZZ__STEP__ACTION_PLUGIN ? step->plugin->operation
                                                                          : kind_of(step).name;

    rf_sim_emit(app->run, &(struct rf_event){RF_EVENT_STEP, .step = {app->next_step++, name}});
    for (uint64_t i = 0; i <= rf_min(step->repeat, RF_MAX_REPEAT) && rf_sim_spend(app->run); i++)
        act(app, step);
}

static void on_preempted(void *context, unsigned steps, bool in_call)
{
    struct rf_app *app = context;
    enum rf_nesting needed = in_call ? RF_ANYWHERE : RF_IN_TASKS;

    rf_poll_cqs(app, false);
    for (; steps && next_step(app) && kind_of(next_step(app)).nesting >= needed; steps--)
        take_step(app, next_step(app));
}

static void on_peer_receive(void *context, const uint8_t *packet, size_t length)
{
    struct roce_headers headers;
    size_t payload;

    if (roce_wire_decode(packet, length, &headers, &payload))
        return;
    rf_peer_receive(context, &headers);
    rf_cm_peer_receive(context, &headers, packet + payload);
}

/* The CM moves QPs too, so the peer learns their PSNs here and not in the steps. */
static void watch_psns(struct rf_app *app, unsigned node, const struct roce_event *event)
{
    const struct roce_call *call = &event->call;

    if (call->verb != ROCE_VERB_QP_MODIFY || call->result)
        return;

    struct rf_qp *qp = rf_qp_by_handle(app, node, event->object);

    if (qp && (call->value & ROCE_QP_SQ_PSN))
        rf_peer_expect_from(qp, call->qp->sq_psn);
    if (qp && (call->value & ROCE_QP_RQ_PSN))
        rf_peer_send_from(qp, call->qp->rq_psn);
}

static void watch_post(struct rf_app *app, const void *wr, int error)
{
    app->refused_wr = wr;
    app->post_error = error;
}

static void on_event(void *context, unsigned node, const struct roce_event *event)
{
    struct rf_app *app = context;

    app->completions_added |= event->type == ROCE_EVENT_COMPLETION;
    if (event->type == ROCE_EVENT_CALL)
        watch_psns(app, node, event);
    else if (event->type == ROCE_EVENT_POST_SEND)
        watch_post(app, event->post_send.wr, event->post_send.result);
    else if (event->type == ROCE_EVENT_POST_RECV)
        watch_post(app, event->post_recv.wr, event->post_recv.result);
    else
        rf_watch_receives(app, node, event);
}

static struct rf_app *set_up(struct rf_run *run, const Rocefuzz__Program *program,
                             Rocefuzz__Pair__Partner partner)
{
    static const Rocefuzz__Setup plain_setup = ROCEFUZZ__SETUP__INIT;
    static const Rocefuzz__Pair plain_pair = ROCEFUZZ__PAIR__INIT;
    const Rocefuzz__Setup *setup = program->setup ? program->setup : &plain_setup;
    const Rocefuzz__Pair *pair = setup->pair ? setup->pair : &plain_pair;
    struct rf_app *app = rf_scratch(run, sizeof(*app));

    app->run = run;
    app->program = program;
    app->setup = setup;
    app->usual_partner = partner;
    app->setup_mtu = roce_mtu_bytes(rf_mtu(pair->mtu));
    app->peer_region =
        (struct rf_region){.iova = PEER_MEMORY, .length = RF_MAX_REGION_BYTES, .key = PEER_KEY};
    rf_sim_set_driver(run, &(struct rf_driver){app, on_peer_receive, on_preempted, on_event});
    for (unsigned device = RF_NODES; setup->second_devices && device < RF_DEVICES; device++)
        rf_ignore(rf_sim_add_device(run, device, 0));
    rf_make_pair(app, pair, partner);
    rf_sim_start(run);
    return app;
}

static void run_steps(struct rf_app *app)
{
    uint64_t usual_work = app->setup->paused ? 0 : RF_ALL_WORK;

    for (const Rocefuzz__Step *step; (step = next_step(app));) {
        take_step(app, step);
        rf_sim_run(app->run, step->has_then_run ? step->then_run : usual_work);
        rf_poll_cqs(app, false);
    }
}

const char *rf_program_run(struct rf_run *run, const Rocefuzz__Program *program,
                           Rocefuzz__Pair__Partner partner)
{
    struct rf_app *app = set_up(run, program, partner);

    run_steps(app);

    rf_sim_heal(run);
    app->healed = true;
    rf_poll_cqs(app, true);
    rf_peer_respond_to_all(app);
    rf_sim_settle(run);
    rf_poll_cqs(app, true);

    const char *cut_reason = rf_sim_cut_reason(run);

    rf_sim_begin_teardown(run);
    rf_destroy_all(app);
    rf_free_heap_requests(app);
    return cut_reason;
}
