/* Tells libFuzzer of the protocol's transitions. One branch of the engine serves many opcodes and
 * states, so code coverage alone would not keep an input that is first to combine them. */
#include "sim/run.h"

enum {
    COUNTER_BITS = 14 /* libFuzzer clears and scans them all for each input */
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
};

__attribute__((section("__libfuzzer_extra_counters"), used,
               aligned(64))) static uint8_t counters[1 << COUNTER_BITS];

/* How often a transition happens is left out: it would fill the corpus with longer programs. */
static void mark(enum family family, uint32_t value)
{
    uint64_t key = (uint64_t)family << 32 | value;

    counters[rf_next_random(&key) >> (64 - COUNTER_BITS)] = 1;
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

static void mark_step(struct rf_node *node, const struct roce_event *event)
{
    uint8_t *last = &node->last_outcome[event->step.role % RF_ROLES];

    /* The port sees any byte as an opcode, and treats all alike. */
    mark_parts(TRANSITION, event->step.role, event->step.state,
               event->step.role == ROCE_ROLE_PORT ? 0 : event->step.opcode, event->step.outcome);
    mark_parts(OUTCOME_PAIR, event->step.role, *last, event->step.outcome, 0);
    *last = event->step.outcome;
}

void rf_feedback(struct rf_node *node, const struct roce_event *event)
{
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
