/* All that passes between the target and a process, and how its start-up is paid only once.
 *
 * What a process does follows from what it is told. So the first run records the dialogue with each
 * process, for as long as a fork could copy it, and has it leave snapshots on the way. In a later
 * run the recording stands in for the process, while the target says just what it said then. At the
 * first difference, or at the recording's end, the latest snapshot is forked, and told the rest. */
#include "verbs/spawned/spawned.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

enum {
    MAX_STEPS = 16 << 10,
    /* The CPU time for which a snapshot pays. The later ones are kept for the long stretches. */
    FIRST_WORTH_NS = 1000 * 1000,
    LATER_WORTH_NS = 10 * 1000 * 1000,
};

struct step {
    enum {
        READ,
        WRITE,
        RESUME,
    } kind;
    uint64_t address;
    size_t length;
    void *bytes;
    struct rf_sp_reply reply;
    struct rf_sp_request request; /* that followed it */
};

struct rf_sp_recording {
    bool is_over;
    struct rf_sp_request first;
    struct step *steps;
    size_t step_count;
    struct snapshot {
        pid_t pid;
        size_t step; /* the first that it has not had */
    } snapshots[RF_SP_MAX_SNAPSHOTS];
    unsigned snapshot_count;
    uint64_t cpu_time; /* of the process, at the last snapshot */
};

static void *must_have(void *memory)
{
    if (!memory)
        rf_fatal("out of memory");
    return memory;
}

__attribute__((noreturn)) static void lose(const struct rf_sp_process *process, const char *what)
{
    char text[PATH_MAX];

    snprintf(text, sizeof(text), "the %s, %s, %s", process->side->name, process->program->path,
             what);
    rf_sp_remove_folder();
    rf_fatal(text);
}

/* A process that dies without a word is taken to have said so. */
static void run_thread(struct rf_sp_process *process, unsigned index, struct rf_sp_request *request)
{
    struct rf_sp_shared *shared = process->program->shared;
    int status;

    if (rf_sp_hand_over(shared, &shared->threads_turn[index], process->pid, &status)) {
        *request = shared->request;
        return;
    }
    process->pid = 0;
    process->program->recording->is_over = true;
    *request = WIFEXITED(status)
                   ? (struct rf_sp_request){SYS_exit_group, .args = {WEXITSTATUS(status)}}
                   : (struct rf_sp_request){RF_SP_KILLED, .args = {WTERMSIG(status), true}};
}

static int64_t send_errand(struct rf_sp_process *process, enum rf_sp_errand errand,
                           uint64_t argument)
{
    struct rf_sp_shared *shared = process->program->shared;
    struct rf_sp_request unused;
    unsigned index = 0;

    while (index + 1 < RF_VB_MAX_TASKS && !process->threads[index])
        index++;
    shared->errand = errand;
    shared->errand_argument = argument;
    shared->errand_result = -ESRCH;
    if (process->pid)
        run_thread(process, index, &unused);
    shared->errand = RF_SP_NO_ERRAND;
    return shared->errand_result;
}

static uint64_t cpu_time_of(pid_t pid)
{
    struct timespec time = {0};
    clockid_t clock;

    if (!clock_getcpuclockid(pid, &clock))
        clock_gettime(clock, &time);
    return time.tv_sec * RF_SECOND + time.tv_nsec;
}

static void consider_snapshot(struct rf_sp_process *process, const struct rf_sp_request *request)
{
    struct rf_sp_recording *recording = process->program->recording;
    unsigned count = recording->snapshot_count;
    uint64_t worth = count < RF_SP_MAX_SNAPSHOTS / 2 ? FIRST_WORTH_NS : LATER_WORTH_NS;

    if (recording->is_over)
        return;
    recording->is_over = request->kind == RF_SP_LAST_SNAPSHOT || recording->step_count >= MAX_STEPS;
    if (count && !recording->is_over &&
        (count + 1 == RF_SP_MAX_SNAPSHOTS ||
         cpu_time_of(process->pid) - recording->cpu_time < worth))
        return;

    int64_t pid = send_errand(process, RF_SP_TAKE_SNAPSHOT, count);

    if (pid < 0)
        lose(process, "cannot be forked; there may be a limit on processes or memory");
    recording->snapshots[recording->snapshot_count++] =
        (struct snapshot){(pid_t)pid, recording->step_count};
    recording->cpu_time = cpu_time_of(process->pid);
}

static void record(struct rf_sp_recording *recording, struct step step)
{
    size_t count = recording->step_count;

    if (recording->is_over)
        return;
    if (!(count & (count - 1)))
        recording->steps =
            must_have(realloc(recording->steps, (count ? 2 * count : 1) * sizeof(step)));
    if (step.length)
        step.bytes = memcpy(must_have(malloc(step.length)), step.bytes, step.length);
    recording->steps[recording->step_count++] = step;
}

/* The recording's next step, if it stands in for the process and has one of this kind. */
static const struct step *next_step(const struct rf_sp_process *process, struct step wanted)
{
    const struct rf_sp_recording *recording = process->program->recording;

    if (process->pid || process->played >= recording->step_count)
        return NULL;

    const struct step *step = &recording->steps[process->played];

    return step->kind == wanted.kind && step->address == wanted.address &&
                   step->length == wanted.length
               ? step
               : NULL;
}

static void fork_snapshot(struct rf_sp_process *process)
{
    const struct rf_sp_recording *recording = process->program->recording;
    struct rf_sp_shared *shared = process->program->shared;
    unsigned index = recording->snapshot_count - 1;
    const struct rf_sp_request *expected = NULL;
    struct rf_sp_request request;
    int status;

    while (recording->snapshots[index].step > process->played)
        index--;
    memset((void *)shared->threads_turn, 0, sizeof(shared->threads_turn));
    if (!rf_sp_hand_over(shared, &shared->snapshots_turn[index], recording->snapshots[index].pid,
                         &status) ||
        shared->errand_result < 0)
        lose(process, "cannot be forked; it may have been killed, or there may be a limit on "
                      "processes or memory");
    process->pid = (pid_t)shared->errand_result;
    for (size_t i = recording->snapshots[index].step; i < process->played; i++) {
        const struct step *step = &recording->steps[i];

        if (step->kind == WRITE)
            rf_sp_copy(process->pid, step->address, step->bytes, step->length, true);
        if (step->kind != RESUME)
            continue;
        shared->reply = step->reply;
        expected = &step->request;
        run_thread(process, 0, &request);
        if (request.kind != expected->kind)
            lose(process, "does not start up in the same way each time; it may depend on a file "
                          "that changes");
    }
    process->played = SIZE_MAX;
}

/* Gives 0 if the process has died. */
static pid_t ensure_process(struct rf_sp_process *process)
{
    if (!process->pid && process->played != SIZE_MAX)
        fork_snapshot(process);
    return process->pid;
}

pid_t rf_sp_make_real(struct rf_sp_process *process)
{
    process->program->recording->is_over = true;
    return ensure_process(process);
}

int64_t rf_sp_run_errand(struct rf_sp_process *process, enum rf_sp_errand errand, uint64_t argument)
{
    rf_sp_make_real(process);
    return send_errand(process, errand, argument);
}

void rf_sp_start(struct rf_sp_thread *thread)
{
    struct rf_sp_process *process = thread->process;
    struct rf_sp_program *program = process->program;
    int status;

    if (!program->recording) {
        program->recording = must_have(calloc(1, sizeof(*program->recording)));
        process->played = SIZE_MAX;
        process->pid = rf_sp_launch(program);
        if (!rf_sp_hand_over(program->shared, NULL, process->pid, &status))
            lose(process,
                 "has ended before it could be taken over; see above why, or run it by itself");
        program->recording->first = program->shared->request;
        consider_snapshot(process, &program->recording->first);
    }
    thread->request = program->recording->first;
}

void rf_sp_resume(struct rf_sp_thread *thread, const struct rf_sp_reply *reply)
{
    struct rf_sp_process *process = thread->process;
    const struct step *step = next_step(process, (struct step){.kind = RESUME});

    /* The time makes a difference only to a process that then reads it. */
    if (step &&
        !memcmp(reply, &step->reply,
                step->request.clock_reads ? sizeof(*reply) : offsetof(struct rf_sp_reply, now))) {
        thread->request = step->request;
        process->played++;
        return;
    }
    ensure_process(process);
    process->program->shared->reply = *reply;
    run_thread(process, thread->index, &thread->request);
    record(process->program->recording,
           (struct step){RESUME, .reply = *reply, .request = thread->request});
    consider_snapshot(process, &thread->request);
}

static int transfer(struct rf_sp_process *process, struct step step)
{
    if (rf_sp_copy(ensure_process(process), step.address, step.bytes, step.length,
                   step.kind == WRITE) < step.length) {
        process->program->recording->is_over = true;
        return -EFAULT;
    }
    record(process->program->recording, step);
    return 0;
}

int rf_sp_read(struct rf_sp_process *process, uint64_t address, void *bytes, size_t length)
{
    const struct step wanted = {READ, address, length, .bytes = bytes};
    const struct step *step = next_step(process, wanted);

    if (!step)
        return length ? transfer(process, wanted) : 0;
    memcpy(bytes, step->bytes, length);
    process->played++;
    return 0;
}

int rf_sp_write(struct rf_sp_process *process, uint64_t address, const void *bytes, size_t length)
{
    const struct step wanted = {WRITE, address, length, .bytes = (void *)bytes};
    const struct step *step = next_step(process, wanted);

    if (!step || memcmp(bytes, step->bytes, length) != 0)
        return length ? transfer(process, wanted) : 0;
    process->played++;
    return 0;
}

void rf_sp_stop(struct rf_sp_process *process)
{
    if (process->program->recording)
        process->program->recording->is_over = true;
    if (process->pid)
        rf_sp_kill(process->pid);
    process->pid = 0;
    process->played = SIZE_MAX;
}
