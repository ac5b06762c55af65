/* Judges a side that ends with a status other than 0.
 *
 * Most RDMA programs print an error and exit. That is the right answer to a fault, and may be to
 * the data. So if no fault has struck, the program runs again with its data alone, in the plain
 * order. If all sides then pass, the order or the timing was the cause, and that is a finding. */
#include "sim/registry.h"
#include "verbs/excuses.h"
#include "verbs/failures.h"
#include "verbs/peer/hints.h"
#include "verbs/text.h"

static struct rf_vb_history given, plain, again;
static struct rf_vb_history *next_history;
static unsigned node_count;

struct rf_vb_history *rf_vb_next_history(void)
{
    return next_history;
}

static const char *run_for(struct rf_vb_history *history, struct rf_run *run,
                           const Rocefuzz__Program *program)
{
    next_history = history;
    rf_vb_hints_begin(program);

    const char *cut = rf_program_run(run, program, rf_target.partner);

    rf_vb_hints_end();
    if (!cut && history->hang_was_passed_over)
        return "it ends in a hang that is allowed or muted";
    if (!cut && history->client_never_ended)
        return "a client was still asleep after 4 days of virtual time";
    return cut ? rf_vb_explain_cut(cut) : NULL;
}

static bool is_record(const Rocefuzz__Step *step)
{
    return step->action_case == ROCEFUZZ__STEP__ACTION_PLUGIN &&
           rf_vb_same(step->plugin->operation, "input");
}

static bool is_plain(const Rocefuzz__Program *program)
{
    for (size_t i = 0; i < program->n_steps; i++) {
        if (!is_record(program->steps[i]) || program->steps[i]->has_then_run)
            return false;
    }
    return !program->setup;
}

/* The program's records, and nothing else. The run owns the result. */
static Rocefuzz__Program data_of(struct rf_run *run, const Rocefuzz__Program *program)
{
    Rocefuzz__Program data = ROCEFUZZ__PROGRAM__INIT;

    data.steps = (Rocefuzz__Step **)rf_scratch(run, program->n_steps * sizeof(Rocefuzz__Step *));
    for (size_t i = 0; i < program->n_steps; i++) {
        const Rocefuzz__Step *step = program->steps[i];

        if (!is_record(step))
            continue;

        Rocefuzz__Step *copy = rf_scratch(run, sizeof(*copy));

        *copy = *step;
        copy->has_then_run = false;
        data.steps[data.n_steps++] = copy;
    }
    return data;
}

/* In a run of its own, which leaves no trace and which no oracle watches. */
static bool passes(struct rf_vb_history *history, const Rocefuzz__Program *program,
                   const char *what)
{
    const struct rf_plugin *workload = rf_plugin_find("workload");
    struct rf_run *run = rf_sim_create(&(struct rf_sim_options){
        .plugins = &workload, .plugin_count = 1, .node_count = node_count});

    if (what)
        rf_harness_explain("running again", what);

    const char *cut = run_for(history, run, program);

    rf_sim_finish(run);
    return !cut && !history->failed_side;
}

void rf_vb_run_unwatched(unsigned nodes, const Rocefuzz__Program *program)
{
    node_count = nodes;
    passes(&plain, program, NULL);
}

/* What also happens in a run that passes, such as a flush at the end, is not the cause. */
static bool is_usual(const struct rf_vb_failure *failure)
{
    for (unsigned i = 0; i < plain.failure_count; i++) {
        if (rf_vb_same_failure(failure, &plain.failures[i]))
            return failure->rounds <= plain.failures[i].rounds;
    }
    return false;
}

/* The first call or completion that failed; or else the last timeout; or NULL. */
static const struct rf_vb_failure *find_cause(bool (*is_harmless)(const struct rf_vb_failure *))
{
    const struct rf_vb_failure *timeout = NULL;

    for (unsigned i = 0; i < given.failure_count; i++) {
        const struct rf_vb_failure *failure = &given.failures[i];

        if (is_harmless(failure))
            continue;
        if (failure->kind != RF_VB_WAIT_EXPIRED)
            return timeout && timeout->node == given.failed_node ? timeout : failure;
        timeout = failure->is_sleep ? timeout : failure;
    }
    return timeout;
}

/* After a long delay the code may give up by rights, and much may fail in the wake of that. So
 * only a failure of its own counts against a side. Where the time was looked at, it must also come
 * before any teardown: a side that has given up tears down. */
static bool is_earned(const struct rf_vb_failure *cause)
{
    if (given.delay < RF_VB_LONG_DELAY)
        return false;
    for (unsigned i = 0; i < given.failure_count; i++) {
        if (given.failures[i].is_timeout && !is_usual(&given.failures[i]))
            return true;
    }
    if (given.lost_timeout || (cause && cause->node != given.failed_node))
        return true;
    return given.read_clock_after_delay && !(cause && cause->before_teardown);
}

/* As RF_CHECK makes them, but the failure is part of the name: a bucket holds one kind. */
__attribute__((noinline, noreturn, cold, format(printf, 3, 4))) static void
rf_check_timing(struct rf_run *run, const char *name, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    rf_report(run, name, format, values);
    va_end(values);
    __builtin_trap();
}

static void report_timing(struct rf_run *run, const struct rf_vb_failure *cause)
{
    const struct rf_vb_world *world = rf_state_of(run, rf_plugin_find("workload"));
    char name[RF_VB_TEXT_BYTES];

    snprintf(name, sizeof(name), "fails-by-timing-%s", cause ? rf_vb_failure_name(cause) : "exit");
    rf_vb_say("the %s ends with status %u, though no fault has struck, and it passes with the same "
              "data in the plain order; %s here:\n%s",
              given.failed_side, given.status,
              cause ? rf_vb_failure_text(cause) : "no call has failed, and it was last seen",
              rf_vb_stack_text(cause ? &cause->stack : &given.ending));

    const char *message = rf_vb_take_message();

    if (!rf_vb_passes_over(&world->sides[given.failed_node], name, message))
        rf_check_timing(run, name, "%s", message);
}

static void check_timing(struct rf_run *run, const Rocefuzz__Program *program)
{
    if (given.faulted || is_plain(program))
        return;

    Rocefuzz__Program data = data_of(run, program);

    if (!passes(&plain, &data, "with the same data, in the plain order"))
        return;

    const struct rf_vb_failure *cause = find_cause(is_usual);

    /* Real files outlive a run, and so the first may have failed by what an earlier one left. */
    if (!is_earned(cause) && !passes(&again, program, "as at first"))
        report_timing(run, cause);
}

static bool is_anothers(const struct rf_vb_failure *failure)
{
    return failure->node != given.failed_node;
}

static const char *describe_failure(void)
{
    static char text[2 * RF_VB_TEXT_BYTES];
    const struct rf_vb_failure *cause = given.faulted ? NULL : find_cause(is_anothers);

    snprintf(text, sizeof(text), "the %s ends with status %u%s%s", given.failed_side, given.status,
             given.faulted ? " after a fault"
             : cause       ? "; before that, "
                           : "",
             cause ? rf_vb_failure_text(cause) : "");
    return text;
}

enum rf_ending rf_vb_run_program(struct rf_run *run, const Rocefuzz__Program *program,
                                 const char **why)
{
    node_count = rf_node_count(run);
    *why = run_for(&given, run, program);
    if (!given.failed_side)
        return *why ? RF_CUT_SHORT : RF_NORMAL;
    check_timing(run, program);
    *why = describe_failure();
    return RF_SIDE_FAILED;
}
