/* How processes end, and how the target ends with a finding in one of them. */
#include "targets/harness.h"
#include "verbs/checks.h"
#include "verbs/failures.h"
#include "verbs/spawned/spawned.h"
#include "verbs/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

RF_CHECK(endless_loop, "endless-loop")
RF_CHECK(out_of_memory, "out-of-memory")

/* How long the server gets by itself, once nothing is left for its device to do. */
#define SHORT_PATIENCE (2 * RF_SECOND)
#define LONG_PATIENCE (100 * RF_SECOND)

enum {
    FINDING_STATUS = 77,
    SIGNAL_STATUS = 128, /* as a shell has it */
    NAME_BYTES = 64,
};

/* libFuzzer's way to save the input when a sanitizer has ended the process. */
__attribute__((weak)) void
rf_sp_save_input(void) __asm__("_ZN6fuzzer6Fuzzer19StaticDeathCallbackEv");

const struct rf_sp_program *rf_sp_failed_program;
static struct rf_sp_process *suspect;
static unsigned suspect_thread;
static bool is_failing;

void rf_sp_suspect(struct rf_sp_process *process)
{
    suspect = process;
    suspect_thread = 0;
}

void rf_vb_backend_blame(struct rf_vb_task *task)
{
    suspect = task->side->process;
    suspect_thread = task->thread ? task->thread->index : 0;
}

static struct rf_sp_process *at_fault(void)
{
    const struct rf_vb_task *task = rf_sp_running_task();

    return task ? task->side->process : suspect;
}

/* With ROCEFUZZ_HOLD, the process stays as it is for a debugger, until the target is killed. */
static void hold(const char *occasion)
{
    const char *wanted = getenv("ROCEFUZZ_HOLD");
    const struct rf_vb_task *task = rf_sp_running_task();
    struct rf_sp_process *process = at_fault();

    if (!wanted || !rf_vb_same(wanted, occasion) || !process || !rf_sp_make_real(process))
        return;
    fprintf(stderr, "rocefuzz: holding process %d, thread %d, the %s\n", process->pid,
            process->program->shared->thread_ids[task ? task->thread->index : suspect_thread],
            process->side->name);
    signal(SIGALRM, SIG_IGN); /* libFuzzer's timeout */
    for (;;)
        pause();
}

void rf_before_finding(void)
{
    rf_sp_print_outputs(at_fault() ? at_fault()->program : NULL);
    hold("finding");
    rf_sp_remove_folder();
}

__attribute__((noreturn)) static void end_target(const char *name)
{
    if (rf_sp_running_task())
        rf_sim_trace_finding(rf_vb_run(rf_sp_running_task()), name);
    if (!rf_sp_save_input)
        abort();
    rf_sp_save_input();
    _exit(FINDING_STATUS);
}

void rf_sp_fail(void)
{
    rf_before_finding();
    end_target("sanitizer-report");
}

void rf_sp_fail_after_run(void)
{
    hold("finding");
    is_failing = true;
}

void rf_sp_fail_if_due(void)
{
    if (is_failing)
        rf_sp_fail();
}

static bool is_crash(long number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

__attribute__((noreturn)) static void report_crash(struct rf_sp_thread *thread, int number)
{
    rf_before_finding();
    fprintf(stderr, "Caught signal %d (%s) in the %s\n%s\n", number, strsignal(number),
            thread->task->side->name, rf_vb_stack_text(&thread->request.stack));
    end_target("signal");
}

/* A server that is told to end may do so with any status. */
__attribute__((noreturn)) static void end_process(struct rf_sp_thread *thread, long status)
{
    thread->process->heap_bytes = thread->request.args[2];
    status = thread->process->told_to_end ? 0 : (uint8_t)status;
    if (status && !thread->task->side->world->history->failed_side) {
        rf_sp_failed_program = thread->process->program;
        hold("failure");
    }
    thread->task->side->exits_in_place = true;
    rf_vb_exit(thread->task, (int)status);
}

static bool is_finding(const struct rf_sp_request *request)
{
    return request->kind == RF_SP_SANITIZER_DIED || request->kind == RF_SP_ENDLESS_LOOP ||
           request->kind == RF_SP_OUT_OF_MEMORY ||
           (request->kind == RF_SP_KILLED && (is_crash(request->args[0]) || request->args[1]));
}

bool rf_sp_serve_endings(struct rf_sp_thread *thread, const long *args, long *result)
{
    const char *side = thread->task->side->name;
    const struct rf_vb_stack *stack = &thread->request.stack;
    char name[NAME_BYTES] = "";

    (void)result;
    if (is_finding(&thread->request) && rf_vb_is_unjudged(thread->task->side))
        rf_vb_kill_unjudged(thread->task->side);
    switch (thread->request.kind) {
    case SYS_exit_group:
        end_process(thread, args[0]);
    case RF_SP_KILLED: /* the second argument is set if we have not seen it coming */
        if (is_crash(args[0]) || args[1])
            report_crash(thread, (int)args[0]);
        end_process(thread, SIGNAL_STATUS + args[0]);
    case RF_SP_SANITIZER_DIED:
        rf_sp_fail();
    case RF_SP_UNSERVED:
        rf_sp_read(thread->process, args[0], name,
                   (size_t)args[1] < sizeof(name) ? (size_t)args[1] : sizeof(name) - 1);
        rf_vb_unserved(thread->task, name);
    case RF_SP_ENDLESS_LOOP:
        rf_check_endless_loop(rf_vb_run(thread->task),
                              "the %s has computed for %u ms without a call, which is two fifths "
                              "of the timeout, in:\n%s",
                              side, thread->process->program->shared->settings.longest_loop,
                              rf_vb_stack_text(stack));
    case RF_SP_OUT_OF_MEMORY:
        rf_check_out_of_memory(rf_vb_run(thread->task),
                               "the %s uses more than the %u MB of -rss_limit_mb, in:\n%s", side,
                               rf_sp_target.rss_limit, rf_vb_stack_text(stack));
    default:
        return false;
    }
}

static bool device_has_work(struct rf_vb_world *world)
{
    RF_VB_EACH_SIDE (side, world) {
        if (roce_engine_next_deadline(rf_engine(world->run, side->node)) != ROCE_NEVER)
            return true;
    }
    return rf_sim_in_flight(world->run);
}

/* A server that had to be told in the run without faults is not waited for, unless it may yet tidy
 * up by a timer. */
static void nudge_server(struct rf_run *run, struct rf_timer *timer)
{
    struct rf_sp_process *server = ROCE_CONTAINER_OF(timer, struct rf_sp_process, ending);
    struct rf_vb_world *world = server->side->world;
    uint64_t now = rf_now(run);

    if (!world->input_over || server->side->paused_until + SHORT_PATIENCE / 2 > now ||
        device_has_work(world)) {
        server->quiet_since = now;
        rf_timer_start(run, timer, SHORT_PATIENCE + (now - server->alone_since) / 2);
        return;
    }
    if (!server->told_to_end && now - server->quiet_since < LONG_PATIENCE &&
        (!rf_sp_usually_told_to_end(server) || rf_sp_has_more_than_usual(server))) {
        rf_timer_start(run, timer, LONG_PATIENCE);
        return;
    }
    rf_vb_note_progress(world);
    if (server->told_to_end) {
        server->told_to_end = RF_SP_SENT_SIGTERM;
        rf_note(run, RF_VB_SERVER, "SIGTERM", NULL, 0);
        rf_sp_raise(server, NULL, (struct rf_sp_signal){.number = SIGTERM});
        return;
    }
    server->told_to_end = RF_SP_INPUT_CLOSED;
    rf_sp_update_input(server);
    rf_timer_start(run, timer, RF_MILLISECOND);
}

void rf_sp_plan_servers_end(struct rf_vb_world *world)
{
    struct rf_sp_process *server = world->sides[RF_VB_SERVER].process;

    if (world->stopping || server->side->ended || !rf_vb_clients_have_ended(world))
        return;
    server->alone_since = server->quiet_since = rf_now(world->run);
    server->ending.fire = nudge_server;
    rf_timer_start(world->run, &server->ending, SHORT_PATIENCE);
}
