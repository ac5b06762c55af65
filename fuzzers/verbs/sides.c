#include "verbs/device.h"
#include "verbs/devices/devices.h"
#include "verbs/failures.h"
#include "verbs/files.h"
#include "verbs/hosts.h"
#include "verbs/story.h"

#include <string.h>

struct rf_vb_record {
    struct rf_vb_record *next;
    size_t length;
    uint8_t bytes[];
};

static unsigned side_count;

void rf_vb_set_side_count(unsigned count)
{
    side_count = count;
}

const char *rf_vb_side_name(unsigned node)
{
    return node == RF_VB_CLIENT && side_count == RF_NODES ? "client" : rf_vb_host_name(node);
}

void rf_vb_sides_create(struct rf_vb_world *world)
{
    world->side_count = side_count;
    world->sides = rf_scratch(world->run, side_count * sizeof(*world->sides));
    RF_VB_EACH_SIDE (side, world) {
        side->world = world;
        side->node = side - world->sides;
        side->name = rf_vb_side_name(side->node);
        side->random = &world->random;
        side->records_end = &side->records;
        rf_vb_device_create(side);
    }
}

static void start_role(struct rf_vb_world *world, bool server, uint64_t delay)
{
    RF_VB_EACH_SIDE (side, world) {
        if ((side->node == RF_VB_SERVER) != server || side->ended)
            continue;
        if (delay)
            side->paused_until = rf_now(world->run) + delay;
        side->main_task = rf_vb_task_start(side, rf_vb_side_main, side);
    }
}

void rf_vb_sides_start(struct rf_vb_world *world, bool clients_first, uint64_t delay)
{
    if (world->started)
        return;
    world->started = true;
    world->clients_first = clients_first;
    rf_vb_note_delay(world, delay);
    start_role(world, !clients_first, 0);
    start_role(world, clients_first, delay);
}

bool rf_vb_clients_have_ended(const struct rf_vb_world *world)
{
    RF_VB_EACH_SIDE (side, world) {
        if (side->node != RF_VB_SERVER && !side->ended)
            return false;
    }
    return true;
}

void rf_vb_side_end(struct rf_vb_side *side)
{
    struct rf_vb_world *world = side->world;

    if (side->ended)
        return;
    side->ended = true;
    side->skips_leak_check |= rf_vb_is_unjudged(side);
    rf_vb_note_progress(world);
    rf_vb_note_teardown(world);
    rf_vb_backend_end_side(side);
    for (struct rf_vb_task *task = world->tasks, *next; task; task = next) {
        next = task->next;
        if (task->side == side && task != world->running)
            rf_vb_task_end(task, NULL);
    }
    for (int fd = rf_vb_first_fd; fd < rf_vb_first_fd + RF_VB_MAX_FILES; fd++)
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
    rf_vb_tell_call(task, "exit", "(%d)", status);
    roce_uverbs_check_end(side->uverbs);
    rf_vb_note_exit(task, shown);
    if (shown != 0 || rf_vb_is_unjudged(side))
        side->skips_leak_check = true;
    else
        rf_vb_backend_check_exit(side);
    rf_vb_await_last_messages(side);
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
    rf_vb_backend_note_input(side);
    rf_vb_wake(side->world);
}

ssize_t rf_vb_take_record(struct rf_vb_side *side, void *bytes, size_t room, bool keeps_rest)
{
    struct rf_vb_record *record = side->records;

    room = room < record->length ? room : record->length;
    if (room)
        memcpy(bytes, record->bytes, room);
    record->length = keeps_rest ? record->length - room : 0;
    memmove(record->bytes, record->bytes + room, record->length);
    if (!record->length && !(side->records = record->next))
        side->records_end = &side->records;
    rf_vb_note_activity(side);
    rf_vb_note_progress(side->world);
    return (ssize_t)room;
}

static bool has_record_or_end(void *subject)
{
    const struct rf_vb_side *side = subject;

    return side->records || side->world->input_over;
}

ssize_t rf_vb_take_input(struct rf_vb_task *task, void *bytes, size_t room)
{
    struct rf_vb_side *side = task->side;

    task->awaits_input = true;
    task->awaits_input_since = rf_now(rf_vb_run(task));
    rf_vb_wait(task, (struct rf_vb_wait){"rf_verbs_input", has_record_or_end, .subject = side},
               ROCE_NEVER);
    task->awaits_input = false;
    rf_vb_note_delay(side->world, rf_now(rf_vb_run(task)) - task->awaits_input_since);

    if (side->records) {
        rf_vb_tell_call(task, "rf_verbs_input", ": length=%zu", side->records->length);
        return rf_vb_take_record(side, bytes, room, false);
    }
    rf_vb_idle(task, (struct rf_vb_wait){"rf_verbs_input", .subject = side});
    return -1;
}
