/* ROCEFUZZ_TRANSITIONS: which role has met which opcode, and what it made of it. */
#include "sim/trace.h"
#include "targets/harness.h"

#include <roce/wire.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROLES = ROCE_ROLE_CM + 1,
    OPCODES = UINT8_MAX + 1,
    OUTCOMES = 64,
};

static uint64_t counts[ROLES][OPCODES][OUTCOMES];
static FILE *output;

static void count(struct rf_run *run, void *state, const struct rf_event *event)
{
    (void)run;
    (void)state;
    if (event->type != RF_EVENT_ENGINE || event->engine->type != ROCE_EVENT_STEP)
        return;

    const struct roce_event *inner = event->engine;

    counts[inner->step.role % ROLES][inner->step.opcode][inner->step.outcome % OUTCOMES]++;
}

static bool is_known(const char *name)
{
    return name && strcmp(name, "unknown") != 0;
}

static bool is_response(uint8_t opcode)
{
    return opcode >= ROCE_OP_READ_RESPONSE_FIRST && opcode <= ROCE_OP_ATOMIC_ACK;
}

/* Whether the role exists to handle this, so that a corpus should see it succeed. */
static bool is_duty(enum roce_role role, uint8_t opcode)
{
    if (role == ROCE_ROLE_RESPONDER)
        return !is_response(opcode) && opcode != ROCE_OP_CNP;
    if (role == ROCE_ROLE_COMPLETER)
        return is_response(opcode);
    return role == ROCE_ROLE_REQUESTER;
}

static void write_role(enum roce_role role, uint64_t *by_outcome)
{
    for (unsigned opcode = 0; opcode < OPCODES; opcode++) {
        const char *subject = rf_trace_subject(role, opcode);

        for (unsigned outcome = 0; outcome < OUTCOMES; outcome++) {
            uint64_t times = counts[role][opcode][outcome];

            by_outcome[outcome] += times;
            if (is_known(subject) &&
                (times || (outcome == ROCE_OUTCOME_OK && is_duty(role, opcode))))
                fprintf(output, "%" PRIu64 "\t%s %s %s\n", times, roce_role_name(role), subject,
                        roce_outcome_name(outcome));
        }
    }
}

static void write_counts(void)
{
    uint64_t by_outcome[OUTCOMES] = {0};

    for (enum roce_role role = 0; (unsigned)role < ROLES; role++)
        write_role(role, by_outcome);
    for (unsigned outcome = 0; outcome < OUTCOMES && is_known(roce_outcome_name(outcome));
         outcome++)
        fprintf(output, "%" PRIu64 "\tany role %s\n", by_outcome[outcome],
                roce_outcome_name(outcome));
    rf_flush(output, "the transitions");
}

void rf_count_transitions(FILE *file)
{
    static const struct rf_plugin counter = {RF_PLUGIN_VERSION, "transitions", .observe = count};

    output = file;
    rf_plugin_register(&counter);
    atexit(write_counts);
}
