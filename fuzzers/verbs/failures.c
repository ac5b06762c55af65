/* Writes a run's history. */
#include "verbs/failures.h"
#include "verbs/story.h"
#include "verbs/text.h"

#include <rdma/rdma_cma.h>
#include <roce/mad.h>
#include <string.h>

static _Thread_local struct rf_vb_world *watched;

void rf_vb_history_begin(struct rf_vb_world *world, struct rf_vb_history *history)
{
    *history = (struct rf_vb_history){0};
    world->history = history;
    watched = world;
}

void rf_vb_history_end(struct rf_vb_world *world)
{
    world->history->client_never_ended = !rf_vb_clients_have_ended(world) && !world->lies.liar;
    watched = NULL;
}

static struct rf_vb_history *open_history(const struct rf_vb_world *world)
{
    return world->history->closed ? NULL : world->history;
}

void rf_vb_note_fault(struct rf_vb_world *world)
{
    struct rf_vb_history *history = open_history(world);

    if (history)
        history->closed = history->faulted = true;
}

void rf_vb_note_delay(struct rf_vb_world *world, uint64_t span)
{
    if (open_history(world))
        world->history->delay += span;
}

/* With the time for which a side has been waiting for its next record. */
static uint64_t delay_so_far(const struct rf_vb_world *world)
{
    uint64_t delay = world->history->delay;

    for (const struct rf_vb_task *task = world->tasks; task; task = task->next) {
        if (task->awaits_input)
            delay += rf_now(world->run) - task->awaits_input_since;
    }
    return delay;
}

void rf_vb_note_teardown(struct rf_vb_world *world)
{
    world->history->teardown_began = true;
}

void rf_vb_note_clock(const struct rf_vb_side *side)
{
    const struct rf_vb_world *world = side->world;

    if (open_history(world) && delay_so_far(world) >= RF_VB_LONG_DELAY)
        world->history->read_clock_after_delay = true;
}

void rf_vb_note_arrival(const struct rf_vb_side *side)
{
    side->world->history->has_received[side->node] = true;
    side->world->history->came_early[side->node] = false;
    rf_vb_note_progress(side->world);
}

bool rf_vb_same_failure(const struct rf_vb_failure *one, const struct rf_vb_failure *other)
{
    bool same = one->kind == other->kind && one->code == other->code && one->node == other->node &&
                one->call == other->call && one->stack.depth == other->stack.depth;

    for (unsigned i = 0; same && i < one->stack.depth; i++)
        same = one->stack.frames[i] == other->stack.frames[i];
    return same;
}

static void add(struct rf_vb_history *history, const struct rf_vb_failure *failure)
{
    for (unsigned i = 0; i < history->failure_count; i++) {
        struct rf_vb_failure *known = &history->failures[i];

        if (rf_vb_same_failure(known, failure)) {
            known->rounds = known->rounds > failure->rounds ? known->rounds : failure->rounds;
            return;
        }
    }
    if (history->failure_count == RF_VB_MAX_FAILURES) {
        history->lost_timeout |= failure->is_timeout;
        return;
    }
    history->failures[history->failure_count] = *failure;
    history->failures[history->failure_count++].before_teardown = !history->teardown_began;
}

/* People start a client once its server is up. Until the server has said something, the client
 * cannot know whether it is, so to find nobody listening is the fault of whoever started it. */
static bool came_too_early(struct rf_vb_task *task)
{
    struct rf_vb_history *history = task->side->world->history;
    unsigned node = task->side->node;

    return history->came_early[node] = !history->has_received[node];
}

static void add_here(struct rf_vb_task *task, struct rf_vb_failure failure)
{
    failure.node = task->side->node;
    rf_vb_stack_take(&failure.stack);
    add(task->side->world->history, &failure);
}

void rf_vb_note_error(const char *call, int error)
{
    RF_VB_CALL(caller);
    struct rf_vb_task *task = watched ? watched->running : NULL;

    /* These are answers, and rdma-core looks for files and daemons that are not there. */
    if (!task || error == EAGAIN || error == EINPROGRESS || error == ENOENT || error == ENOTTY ||
        error == EAFNOSUPPORT)
        return;
    if (!task->is_probing)
        rf_vb_tell_call(task, task->command ? task->command : call, " fails with %s",
                        strerrorname_np(error));
    task->command = NULL;
    task->is_probing = false;
    if (!open_history(task->side->world) || (error == ECONNREFUSED && came_too_early(task)))
        return;
    add_here(task, (struct rf_vb_failure){RF_VB_CALL_FAILED, error, .call = call,
                                          .is_timeout = error == ETIMEDOUT});
}

void rf_vb_note_completion(struct rf_vb_task *task, const char *call, int status)
{
    struct rf_vb_history *history = open_history(task->side->world);
    unsigned node = task->side->node;

    if (!history || status == IBV_WC_SUCCESS)
        return;

    /* With rnr_retry 0 nothing has waited. */
    bool is_timeout = status == IBV_WC_RETRY_EXC_ERR ||
                      (status == IBV_WC_RNR_RETRY_EXC_ERR && history->retried_rnr[node]);

    add(history, &(struct rf_vb_failure){RF_VB_COMPLETION_FAILED, status, node, call, task->site,
                                         .is_timeout = is_timeout});
}

void rf_vb_note_cm_event(struct rf_vb_task *task, int type, int status)
{
    bool rejected = type == RDMA_CM_EVENT_REJECTED;
    bool unreachable = type == RDMA_CM_EVENT_UNREACHABLE;

    if (type == RDMA_CM_EVENT_CONNECT_RESPONSE || type == RDMA_CM_EVENT_ESTABLISHED)
        rf_vb_note_arrival(task->side);
    if (!status || !open_history(task->side->world))
        return;
    if (((rejected && status == ROCE_REJECT_INVALID_SERVICE_ID) ||
         (unreachable && status == ROCE_SIDR_UNSUPPORTED)) &&
        came_too_early(task))
        return;
    add_here(task,
             (struct rf_vb_failure){RF_VB_CM_EVENT_FAILED, type, .call = "rdma_get_cm_event",
                                    .is_timeout = status == -ETIMEDOUT ||
                                                  (rejected && status == ROCE_REJECT_TIMEOUT)});
}

void rf_vb_note_expiry(struct rf_vb_task *task, const struct rf_vb_wait *wait, uint64_t span)
{
    /* A sleep, or one round of a loop that polls, names no failure. */
    if (open_history(task->side->world))
        add_here(task, (struct rf_vb_failure){RF_VB_WAIT_EXPIRED, .call = wait->call,
                                              .is_timeout = true, .is_sleep = !wait->ready || !span,
                                              .rounds = task->idle_rounds});
}

void rf_vb_note_exit(struct rf_vb_task *task, unsigned status)
{
    struct rf_vb_world *world = task->side->world;
    struct rf_vb_history *history = world->history;

    if (!status || history->failed_side)
        return;
    RF_VB_EACH_SIDE (side, world) {
        if (history->came_early[side->node])
            rf_vb_note_fault(world);
    }
    history->failed_side = task->side->name;
    history->failed_node = task->side->node;
    history->status = status;
    if (history->closed)
        return;
    history->delay = delay_so_far(world) + (world->stall.leaped ? RF_VB_LONG_DELAY : 0);
    history->closed = true;
    history->ending = task->site;
    if (task->side->exits_in_place)
        rf_vb_stack_take(&history->ending);
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && !rf_vb_same(name, *names))
        names++;
    return *names;
}

void rf_vb_note_event(struct rf_vb_world *world, const struct rf_event *event)
{
    /* The workload's own faults count when they strike, and the link's when a packet meets one. */
    static const char *const harmless[] = {
        "input",     "start",    "order", "pause", "hold",  "wait", "run",   "schedule",
        "fail_call", "cm_error", "kill",  "trait", "limit", "lag",  "event", NULL};
    struct rf_vb_history *history = world->history;

    if (event->type == RF_EVENT_ENGINE) {
        if (event->engine->type == ROCE_EVENT_TIMER && event->engine->timer == ROCE_TIMER_RNR)
            history->retried_rnr[event->node] = true;
    } else if (event->type == RF_EVENT_STEP && rf_vb_after(event->step.name, "link_")) {
        history->link_has_faults = true;
    } else if (event->type == RF_EVENT_FAULT ||
               (event->type == RF_EVENT_STEP && !is_among(event->step.name, harmless) &&
                rf_vb_lie_kind(event->step.name) == RF_VB_NO_LIE) ||
               (event->type == RF_EVENT_LINK && event->link.fate != RF_FATE_DELIVER &&
                (history->link_has_faults || rf_link_is_filtered(world->run)))) {
        rf_vb_note_fault(world);
    }
}

const char *rf_vb_failure_name(const struct rf_vb_failure *failure)
{
    if (failure->kind == RF_VB_COMPLETION_FAILED)
        return roce_wc_status_name(failure->code);
    if (failure->kind == RF_VB_CM_EVENT_FAILED)
        return rf_vb_cm_event_name(failure->code);
    return failure->kind == RF_VB_CALL_FAILED ? strerrorname_np(failure->code) : "timeout";
}

const char *rf_vb_failure_text(const struct rf_vb_failure *failure)
{
    static const char *const verbs[] = {
        [RF_VB_CALL_FAILED] = "fails with",
        [RF_VB_COMPLETION_FAILED] = "gives a completion with the status",
        [RF_VB_CM_EVENT_FAILED] = "gives",
        [RF_VB_WAIT_EXPIRED] = "ends by its",
    };
    static char text[RF_VB_TEXT_BYTES];

    snprintf(text, sizeof(text), "in the %s, %s %s %s", rf_vb_side_name(failure->node),
             rf_vb_stack_call(&failure->stack, failure->call), verbs[failure->kind],
             rf_vb_failure_name(failure));
    return text;
}
