/* Tells libFuzzer of the protocol's transitions, and of where failures and preemptions fall. One
 * branch of the engine serves many opcodes, states and callers, so code coverage alone would not
 * keep an input that is first to combine them. */
#include "sim/run.h"

#include <roce/wire.h>

enum {
    COUNTER_BITS = 14, /* libFuzzer clears and scans them all for each input */
    MAX_HOOK_CALLS = 8,
};

enum family {
    PLUGIN_FEATURE,
    TRANSITION,
    OUTCOME_PAIR,
    COMPLETION,
    STATE_CHANGE,
    FAILED_CALL,
    POST,
    CM_EVENT,
    SIGNAL,
    INTERRUPTED_MESSAGE,
    FAILURE_SITE,
    INTERLEAVING,
    REACTION,
    CM_CAUSE,
    NEARNESS,
    BOUNDS_REACHED,
};

__attribute__((section("__libfuzzer_extra_counters"), used,
               aligned(64))) static uint8_t counters[1 << COUNTER_BITS];

/* How often a transition happens is left out: it would fill the corpus with longer programs. */
static void mark(enum family family, uint32_t value)
{
    uint64_t key = (uint64_t)family << 32 | value;

    counters[splitmix64(&key) >> (64 - COUNTER_BITS)] = 1;
}

static void mark_parts(enum family family, uint8_t a, uint8_t b, uint8_t c, uint8_t d)
{
    mark(family, (uint32_t)a << 24 | (uint32_t)b << 16 | (uint32_t)c << 8 | d);
}

void rf_feature(struct rf_run *run, uint32_t feature)
{
    (void)run;
    mark(PLUGIN_FEATURE, feature);
}

static bool leaves_message_open(uint8_t opcode)
{
    switch (opcode & ~ROCE_TRANSPORT_MASK) {
    case ROCE_OP_SEND_FIRST:
    case ROCE_OP_SEND_MIDDLE:
    case ROCE_OP_WRITE_FIRST:
    case ROCE_OP_WRITE_MIDDLE:
    case ROCE_OP_READ_RESPONSE_FIRST:
    case ROCE_OP_READ_RESPONSE_MIDDLE:
        return true;
    default:
        return false;
    }
}

/* What comes between the packets of a message, and whether the message goes on after it. */
static void mark_interruption(struct rf_role_history *history, const struct roce_event *event)
{
    if (event->step.outcome != ROCE_OUTCOME_OK) {
        history->interrupter = event->step.opcode;
        if (history->in_message)
            mark_parts(INTERRUPTED_MESSAGE, event->step.role, event->step.opcode,
                       event->step.outcome, false);
        return;
    }
    if (history->in_message && history->outcome != ROCE_OUTCOME_OK)
        mark_parts(INTERRUPTED_MESSAGE, event->step.role, history->interrupter, history->outcome,
                   true);
    history->in_message = leaves_message_open(event->step.opcode);
}

static void mark_step(struct rf_node *node, const struct roce_event *event)
{
    struct rf_role_history *history = &node->roles[event->step.role % RF_ROLES];

    /* The port sees any byte as an opcode, and treats all alike. */
    mark_parts(TRANSITION, event->step.role, event->step.state,
               event->step.role == ROCE_ROLE_PORT ? 0 : event->step.opcode, event->step.outcome);
    mark_parts(OUTCOME_PAIR, event->step.role, history->outcome, event->step.outcome, 0);
    if (event->step.role == ROCE_ROLE_RESPONDER || event->step.role == ROCE_ROLE_COMPLETER)
        mark_interruption(history, event);
    history->outcome = event->step.outcome;
}

/* Which of its kind an event is, if it shows that some activity is under way; or else -1. */
static int activity_of(const struct roce_event *event)
{
    switch (event->type) {
    case ROCE_EVENT_CALL:
        return event->call.verb;
    case ROCE_EVENT_STEP:
        return event->step.role;
    case ROCE_EVENT_TIMER:
        return event->timer;
    case ROCE_EVENT_CM_EVENT:
        return (int)event->cm.type;
    case ROCE_EVENT_FREE:
        return event->kind;
    default:
        return -1;
    }
}

static void mark_context(struct rf_run *run, const struct roce_event *event)
{
    struct rf_context *context = &run->context;
    unsigned depth = run->scheduler.yield_depth;
    int activity = activity_of(event);

    if (depth && activity >= 0)
        mark_parts(INTERLEAVING, context->latest[depth - 1], event->type, activity, 0);
    context->latest[depth] = event->type;
}

void rf_feedback_step(struct rf_run *run, const char *name)
{
    uint8_t digest = 0;

    while (*name)
        digest = (uint8_t)(digest * 31 + *name++);
    run->context.step = digest;
    run->context.hook_calls = 0;
}

void rf_sim_reaction(struct rf_run *run, uint8_t event, uint8_t previous, uint8_t action)
{
    mark_parts(REACTION, event, previous, action, run->scheduler.yield_depth > 0);
}

void rf_sim_cm_cause(uint8_t cause, uint16_t situation, uint8_t result)
{
    mark_parts(CM_CAUSE, cause, situation >> 8, (uint8_t)situation, result);
}

/* Each halving of the room is a step towards the bound. */
void rf_sim_nearness(enum rf_bound bound, uint64_t room)
{
    if (room <= UINT8_MAX)
        mark_parts(NEARNESS, bound, __builtin_clz(2 * (unsigned)room + 1), 0, 0);
}

/* Pairs are few enough to keep an input for each, and the mutator combines those. */
void rf_sim_bounds_reached(uint32_t bounds, uint8_t occasion)
{
    for (; bounds; bounds &= bounds - 1)
        for (uint32_t others = bounds; others; others &= others - 1)
            mark_parts(BOUNDS_REACHED, __builtin_ctz(bounds), __builtin_ctz(others), occasion, 0);
}

void rf_feedback_hook(struct rf_run *run, enum rf_fault hook, bool fails)
{
    struct rf_context *context = &run->context;

    if (fails)
        mark_parts(FAILURE_SITE, context->step, context->hook_calls, hook, 0);
    context->hook_calls += context->hook_calls < MAX_HOOK_CALLS;
}

void rf_feedback(struct rf_node *node, const struct roce_event *event)
{
    mark_context(node->run, event);
    switch (event->type) {
    case ROCE_EVENT_STEP:
        mark_step(node, event);
        break;
    case ROCE_EVENT_COMPLETION:
        mark_parts(COMPLETION, event->completion.wc->opcode, event->completion.wc->status,
                   event->completion.wc->wc_flags, event->completion.lost);
        break;
    case ROCE_EVENT_QP_STATE:
    case ROCE_EVENT_CM_STATE:
        mark_parts(STATE_CHANGE, event->state.kind, event->state.from, event->state.to, 0);
        break;
    case ROCE_EVENT_CALL:
        if (event->call.result)
            mark_parts(FAILED_CALL, event->call.verb, event->call.result, 0, 0);
        break;
    case ROCE_EVENT_POST_SEND:
        if (!event->post_send.result)
            mark_parts(POST, event->post_send.wr->opcode,
                       event->post_send.wr->send_flags & (ROCE_SEND_FENCE | ROCE_SEND_INLINE), 0,
                       0);
        break;
    case ROCE_EVENT_CM_EVENT:
        mark_parts(CM_EVENT, event->cm.type, event->cm.status != 0, 0, 0);
        break;
    case ROCE_EVENT_ASYNC:
        mark_parts(SIGNAL, event->type, event->async, 0, 0);
        break;
    case ROCE_EVENT_TIMER:
        mark_parts(SIGNAL, event->type, event->timer, node->run->scheduler.yield_depth, 0);
        break;
    default:
        break;
    }
}
