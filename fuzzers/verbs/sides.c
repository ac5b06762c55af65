/* A side's life, and the calls of <rocefuzz/verbs.h>. */
#include "verbs/files.h"

#include <getopt.h>
#include <rocefuzz/verbs.h>
#include <stdlib.h>
#include <string.h>

/* rocefuzz_add_verbs_fuzzer defines it for ALLOW_LEFTOVERS. */
extern const char rf_vb_allow_leftovers __attribute__((weak));

struct rf_vb_record {
    struct rf_vb_record *next;
    size_t length;
    uint8_t bytes[];
};

void rf_vb_sides_create(struct rf_vb_world *world)
{
    struct rf_vb_file *ends[RF_NODES];

    for (unsigned node = 0; node < RF_NODES; node++) {
        struct rf_vb_side *side = &world->sides[node];

        side->world = world;
        side->node = node;
        side->name = node == RF_VB_CLIENT ? "client" : "server";
        side->records_end = &side->records;
        rf_vb_device_create(side);
        ends[node] = rf_vb_stream_create(side);
        side->channel = rf_vb_file_install(ends[node]);
    }
    rf_vb_stream_join(ends[RF_VB_CLIENT], ends[RF_VB_SERVER]);
}

static void *run_main(void *argument)
{
    const struct rf_vb_side *side = argument;

    optind = 0; /* starts getopt afresh */
    opterr = 1;

    int status = side->node == RF_VB_CLIENT ? rf_verbs_client() : rf_verbs_server();

    rf_vb_end_process(rf_vb_enter(), status);
}

void rf_vb_sides_start(struct rf_vb_world *world, unsigned first, uint64_t delay)
{
    struct rf_vb_side *order[] = {&world->sides[first], rf_vb_peer(&world->sides[first])};

    if (world->started)
        return;
    world->started = true;
    srand(1);
    srand48(1);
    if (delay)
        order[1]->paused_until = rf_now(world->run) + delay;
    rf_vb_note_delay(world, delay);
    for (unsigned i = 0; i < RF_NODES; i++) {
        if (!order[i]->ended)
            order[i]->main_task = rf_vb_task_start(order[i], run_main, order[i]);
    }
}

void rf_vb_side_end(struct rf_vb_side *side)
{
    struct rf_vb_world *world = side->world;

    if (side->ended)
        return;
    side->ended = true;
    rf_vb_note_progress(world);
    side->cut_off |= &rf_vb_allow_leftovers != NULL;
    for (struct rf_vb_task *task = world->tasks, *next; task; task = next) {
        next = task->next;
        if (task->side == side && (task != world->running || side->exits_in_place))
            rf_vb_heap_keep_task(task);
        if (task->side == side && task != world->running)
            rf_vb_task_end(task, NULL);
    }
    for (int fd = RF_VB_FIRST_FD; fd < RF_VB_FIRST_FD + RF_VB_MAX_FILES; fd++)
        (void)rf_vb_file_close(side, fd);
    rf_vb_device_destroy(side);
    rf_vb_wake(world);
    if (world->running && world->running->side == side)
        rf_vb_task_end(world->running, NULL);
}

void rf_vb_exit(struct rf_vb_task *task, int status)
{
    struct rf_vb_side *side = task->side;
    uint64_t shown = (uint8_t)status;

    rf_note(rf_vb_run(task), side->node, "exit", &shown, 1);
    roce_uverbs_check_end(side->uverbs);
    rf_vb_note_exit(task, shown);
    if (shown != 0)
        side->cut_off = true;
    else if (!&rf_vb_allow_leftovers)
        rf_vb_check_leftovers(side);
    rf_vb_side_end(side);
    __builtin_unreachable();
}

void rf_vb_add_input(struct rf_vb_side *side, const uint8_t *bytes, size_t length)
{
    struct rf_vb_record *record = rf_scratch(side->world->run, sizeof(*record) + length);

    record->length = length;
    memcpy(record->bytes, bytes, length);
    *side->records_end = record;
    side->records_end = &record->next;
    rf_vb_wake(side->world);
}

static struct rf_vb_side *side_of(const struct rf_vb_task *task)
{
    if (!task)
        rf_fatal(
            "<rocefuzz/verbs.h> is only for rf_verbs_client, rf_verbs_server and their threads");
    return task->side;
}

static bool has_answer(void *subject)
{
    const struct rf_vb_side *side = subject;

    return side->records || side->world->input_over;
}

ssize_t rf_verbs_input(void *bytes, size_t room)
{
    RF_VB_CALL(task);
    struct rf_vb_side *side = side_of(task);

    task->awaits_input = true;
    task->awaits_input_since = rf_now(rf_vb_run(task));
    rf_vb_wait(task, (struct rf_vb_wait){"rf_verbs_input", has_answer, .subject = side},
               ROCE_NEVER);
    task->awaits_input = false;
    rf_vb_note_delay(side->world, rf_now(rf_vb_run(task)) - task->awaits_input_since);

    const struct rf_vb_record *record = side->records;

    if (!record) {
        rf_vb_idle(task, (struct rf_vb_wait){"rf_verbs_input", .subject = side});
        return -1;
    }
    side->records = record->next;
    if (!side->records)
        side->records_end = &side->records;
    rf_vb_stir(side);
    rf_vb_note_progress(side->world);
    room = room < record->length ? room : record->length;
    if (room)
        memcpy(bytes, record->bytes, room);
    return (ssize_t)room;
}

int rf_verbs_channel(void)
{
    return side_of(rf_vb_caller)->channel;
}
