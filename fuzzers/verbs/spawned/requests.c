/* The loop in which a task serves its thread. */
#include "verbs/checks.h"
#include "verbs/device.h"
#include "verbs/failures.h"
#include "verbs/files.h"
#include "verbs/spawned/spawned.h"

#include <internal/splitmix64.h>
#include <string.h>

enum {
    MAX_REQUESTS = 1024, /* in a row, that do not wait; more make a loop that waits by itself */
};

/* A program that was not built for coverage shows at least where it makes which calls. */
static void give_feedback(const struct rf_sp_request *request, long result)
{
    uint64_t key = request->kind + (result < 0 ? (uint64_t)result << 32 : 0);

    for (unsigned i = 0; i < request->stack.depth; i++)
        key = splitmix64(&key) + (uintptr_t)request->stack.frames[i];
    rf_sp_target.common->counters[splitmix64(&key) % RF_SP_COUNTERS] |= 1;
}

void rf_vb_interrupt(struct rf_vb_task *task, bool blocks)
{
    if (blocks && task->thread->may_be_interrupted)
        _longjmp(task->thread->interrupted, 1);
}

static long dispatch(struct rf_sp_thread *thread)
{
    static rf_sp_server *const servers[] = {
        rf_sp_serve_device,  rf_sp_serve_files,   rf_sp_serve_waits,  rf_sp_serve_threads,
        rf_sp_serve_sockets, rf_sp_serve_signals, rf_sp_serve_timers, rf_sp_serve_endings};
    long result = 0;

    for (size_t i = 0; i < sizeof(servers) / sizeof(*servers); i++) {
        if (servers[i](thread, thread->request.args, &result))
            return result;
    }
    rf_fatal("a program has overwritten the memory that it shares with the target");
}

static long serve_one(struct rf_sp_thread *thread)
{
    if (_setjmp(thread->interrupted)) {
        rf_vb_enter();
        thread->may_be_interrupted = false;
        thread->task->cond = NULL;
        thread->task->mutex_owner = NULL;
        return -EINTR;
    }
    thread->may_be_interrupted = thread->request.kind < RF_SP_PATH_KIND;

    long result = dispatch(thread);

    thread->may_be_interrupted = false;
    return result;
}

static void take_note(struct rf_sp_thread *thread)
{
    const struct rf_sp_request *request = &thread->request;
    struct rf_sp_process *process = thread->process;
    struct rf_vb_task *task = thread->task;

    memcpy(process->real_fds, request->real_fds, sizeof(process->real_fds));
    process->ignored_signals = request->ignored_signals;
    rf_sp_interrupt_waits(process);
    if (request->clock_reads) {
        task->side->clock_skew += (uint64_t)request->clock_reads * RF_VB_CLOCK_READ_TAKES;
        rf_vb_note_clock(task->side);
    }
    if (request->after_call)
        rf_vb_on_call(task, ROCE_SHIM_POLL_CQ);
    if (task->extra_rounds >= RF_SP_ROUND_COST)
        task->extra_rounds -= RF_SP_ROUND_COST - 1;
    rf_vb_spin(task, "a loop of calls that do not wait", MAX_REQUESTS);
}

void rf_sp_note_fds(struct rf_sp_process *process)
{
    memset(process->served_fds, 0, sizeof(process->served_fds));
    for (unsigned fd = 0; fd < RF_VB_MAX_FILES; fd++)
        process->served_fds[fd / 64] |= (uint64_t)(process->side->files[fd] != NULL) << fd % 64;
}

/* The run without faults counts all calls. A reply that is recorded says nothing of its run. */
static bool has_no_faults(const struct rf_sp_process *process)
{
    const struct rf_vb_world *world = process->side->world;

    for (size_t i = 0; i < RF_VB_MAX_FAULTS; i++) {
        if (world->faults[i].kind != RF_VB_NO_FAULT && world->faults[i].side == process->side)
            return false;
    }
    return process->has_rings && !world->switch_percent && !rf_sp_run_kind.sets_baseline;
}

void rf_sp_serve(struct rf_sp_thread *thread)
{
    struct rf_sp_process *process = thread->process;
    struct rf_vb_task *task = thread->task;
    struct rf_vb_side *side = task->side;
    /* A further thread begins as it comes back from clone. */
    struct rf_sp_reply reply = {0};

    for (bool has_request = thread->request.kind != UINT32_MAX;; has_request = true) {
        if (has_request) {
            take_note(thread);
            reply.result = serve_one(thread);
            give_feedback(&thread->request, reply.result);
            reply.signal = rf_sp_take_signal(thread);
        }
        for (unsigned i = 0; i < thread->output_count; i++)
            rf_sp_write(process, thread->outputs[i].address, thread->outputs[i].bytes,
                        thread->outputs[i].length);
        thread->output_count = 0;
        if (side->fds_changed)
            rf_sp_note_fds(process);
        side->fds_changed = false;
        memcpy(reply.served_fds, process->served_fds, sizeof(reply.served_fds));
        reply.has_pending = process->pending != NULL;
        reply.has_no_faults = has_no_faults(process);
        reply.thread_count = process->thread_count;
        reply.offers_locks = side->world->switch_percent && process->thread_count > 1;
        reply.is_in_no_hurry = task->extra_rounds && task->activity == side->activity;
        reply.now = RF_VB_START_TIME + rf_now(side->world->run) + side->clock_skew;
        rf_sp_resume(thread, &reply);
    }
}
