/* A run of the programs. */
#include "verbs/failures.h"
#include "verbs/fiber.h"
#include "verbs/peer/hints.h"
#include "verbs/spawned/spawned.h"

#include <string.h>

/* A server that listens nowhere is taken to be up after so long. */
#define LONGEST_START (10 * RF_SECOND)

const int rf_vb_first_fd = 0;
const char *const rf_vb_limit_remedies[] = {"raise --max-calls", "raise --max-bytes"};

static struct rf_vb_world *current;

struct rf_vb_task *rf_sp_running_task(void)
{
    return current ? current->running : NULL;
}

unsigned rf_vb_backend_prepare(void)
{
    rf_sp_read_commands();
    rf_sp_prepare_launch();
    rf_sp_watch_children();
    return rf_sp_target.program_count;
}

/* The first input is the run without faults, or else comes after it. */
enum rf_ending rf_vb_backend_run(struct rf_run *run, const Rocefuzz__Program *program,
                                 const char **why)
{
    static const Rocefuzz__Program no_steps = ROCEFUZZ__PROGRAM__INIT;
    static bool has_baseline;
    bool is_plain = !program->n_steps;

    rf_sp_choose_cpu();
    if (!has_baseline && !is_plain) {
        rf_sp_run_kind = (struct rf_sp_run_kind){.sets_baseline = true};
        rf_vb_run_unwatched(rf_node_count(run), &no_steps);
        memset(rf_sp_target.common->counters, 0, RF_SP_COUNTERS);
        has_baseline = true;
    }
    rf_sp_run_kind = (struct rf_sp_run_kind){!has_baseline, is_plain};
    has_baseline = true;

    enum rf_ending ending = rf_vb_run_program(run, program, why);

    rf_sp_fail_if_due();
    if (ending != RF_NORMAL && rf_harness_explains())
        rf_sp_print_outputs(rf_sp_failed_program);
    return ending;
}

void rf_vb_backend_begin_run(struct rf_vb_world *world)
{
    current = world;
    RF_VB_EACH_SIDE (side, world) {
        struct rf_sp_process *process = rf_scratch(world->run, sizeof(*process));

        process->program = &rf_sp_target.programs[side->node];
        process->program->shared->region_count = 0;
        process->side = side;
        process->random = (uint64_t)side->node << 32;
        side->random = &process->random;
        side->process = process;
        side->real_fds = process->real_fds;
        rf_sp_open_stdio(process);
    }
}

void rf_vb_backend_end_run(struct rf_vb_world *world)
{
    bool used_folder = false;

    RF_VB_EACH_SIDE (side, world) {
        used_folder |= side->process->program->shared->used_folder;
        side->process->program->shared->used_folder = false;
    }
    if (used_folder)
        rf_sp_empty_folder();
    rf_sp_suspect(NULL);
    current = NULL;
}

void rf_vb_backend_note_lie(struct rf_vb_world *world)
{
    (void)world;
}

struct rf_vb_comparisons *rf_vb_backend_comparisons(void)
{
    return &rf_sp_target.common->comparisons;
}

void rf_vb_backend_note_input(struct rf_vb_side *side)
{
    rf_sp_update_input(side->process);
}

static bool is_up(void *side)
{
    const struct rf_vb_side *server = side;

    return server->ended || server->process->listens;
}

/* People start their clients once the server is up. Each node's clock starts with its process. */
void *rf_vb_side_main(void *argument)
{
    struct rf_vb_task *task = rf_vb_enter();
    struct rf_vb_side *side = argument;
    struct rf_vb_world *world = side->world;

    if (side->node != RF_VB_SERVER && !world->clients_first)
        rf_vb_wait(task,
                   (struct rf_vb_wait){"start", is_up, .subject = &world->sides[RF_VB_SERVER]},
                   LONGEST_START);
    side->clock_skew -= rf_now(world->run);

    struct rf_sp_thread *thread = rf_sp_thread_create(side->process, task, 0);

    rf_sp_start(thread);
    rf_sp_serve(thread);
}

void rf_vb_backend_check_exit(struct rf_vb_side *side)
{
    rf_sp_check_leftovers(side->process);
}

void rf_vb_backend_end_side(struct rf_vb_side *side)
{
    struct rf_sp_process *process = side->process;

    if (rf_sp_run_kind.sets_baseline)
        rf_sp_learn_calls(side);
    if (process->thread_count && rf_sp_writes_profiles())
        rf_sp_run_errand(process, RF_SP_WRITE_PROFILE, 0);
    if (process->thread_count)
        rf_sp_stop(process);
    rf_sp_timers_stop(process);
    rf_timer_stop(side->world->run, &process->ending);
    rf_sp_plan_servers_end(side->world);
}

void rf_vb_backend_add_task(struct rf_vb_task *task)
{
    (void)task;
}

void rf_vb_backend_run_task(struct rf_vb_task *task)
{
    rf_sp_suspect(task->side->process);
    rf_vb_fiber_run(task->fiber);
}
