/* Blocking and polling in virtual time.
 *
 * A loop that polls, sleeps or times out would use up a run while it waits for a retry that is
 * seconds away. So each round of it in which nothing has happened lasts twice as long as the one
 * before, and after the last it waits for ever. Any activity in its side ends such a round. */
#include "verbs/failures.h"
#include "verbs/story.h"

#include <internal/splitmix64.h>

enum {
    MAX_IDLE_ROUNDS = 32, /* over an hour together */
};

uint64_t rf_vb_clock(const struct rf_vb_task *task)
{
    rf_vb_note_clock(task->side);
    return rf_now(rf_vb_run(task)) + task->side->clock_skew;
}

static void notice_activity(struct rf_vb_task *task)
{
    if (task->activity == task->side->activity)
        return;
    task->activity = task->side->activity;
    task->idle_rounds = 0;
    task->extra_rounds = 0;
}

static void spend_round(struct rf_vb_task *task, struct rf_vb_wait *wait, uint64_t least)
{
    uint64_t now = rf_now(rf_vb_run(task));

    notice_activity(task);
    task->polled_count = 0;
    if (task->extra_rounds) {
        task->extra_rounds--;
        task->side->clock_skew += least > RF_MILLISECOND ? least : RF_MILLISECOND;
        return;
    }
    if (!task->idle_rounds)
        rf_vb_tell_wait(task, wait);
    wait->earliest = now + least;
    wait->deadline = ROCE_NEVER;
    if (task->idle_rounds < MAX_IDLE_ROUNDS) {
        uint64_t stretched = RF_MICROSECOND << task->idle_rounds++;

        wait->deadline = now + (stretched > least ? stretched : least);
    }
    rf_vb_suspend(task, wait);
    /* Activity in its side may have ended the round early; a pause may have drawn it out. */
    if (rf_now(rf_vb_run(task)) - now >= RF_VB_LONG_DELAY / 2 &&
        !(wait->ready && wait->ready(wait->subject)))
        rf_vb_note_expiry(task, wait, least);
}

bool rf_vb_wait(struct rf_vb_task *task, struct rf_vb_wait wait, uint64_t timeout)
{
    if (wait.ready && wait.ready(wait.subject))
        return true;
    wait.cancellable |= !wait.local;
    wait.unwinds = timeout != 0;
    if (timeout == ROCE_NEVER) {
        task->extra_rounds = 0;
        wait.deadline = wait.earliest = ROCE_NEVER;
        rf_vb_tell_wait(task, &wait);
        rf_vb_suspend(task, &wait);
    } else {
        spend_round(task, &wait, timeout);
    }
    return wait.ready && wait.ready(wait.subject);
}

/* A round is over once the task comes back to something that it has already looked at. */
void rf_vb_idle(struct rf_vb_task *task, struct rf_vb_wait wait)
{
    bool again = task->polled_count == RF_VB_MAX_POLLED;

    for (unsigned i = 0; i < task->polled_count; i++)
        again |= task->polled[i] == wait.subject;
    wait.cancellable = true;
    if (again)
        spend_round(task, &wait, 0);
    task->polled[task->polled_count++] = wait.subject;
}

void rf_vb_spin(struct rf_vb_task *task, const char *call, unsigned most)
{
    if (task->spin_activity != task->side->activity)
        task->spins = 0;
    task->spin_activity = task->side->activity;
    if (++task->spins < most)
        return;
    task->spins = 0;
    spend_round(task, &(struct rf_vb_wait){.call = call}, 0);
}

void rf_vb_maybe_switch(struct rf_vb_task *task)
{
    struct rf_vb_world *world = task->side->world;

    if (world->switch_percent && !task->extra_rounds &&
        splitmix64(&world->order_seed) % RF_PERCENT < world->switch_percent) {
        rf_vb_tell_fault(task->side, "other threads and processes may run first");
        rf_vb_suspend(task, &(struct rf_vb_wait){.call = "switch"});
    }
}
