/* RNR retries without end, a periodic timer or a loop that reconnects would use up a run's work in
 * seconds of virtual time, and hide that it hangs. So once no message has moved for long, the clock
 * leaps ahead whenever nothing is in flight. The run then comes to its end in time, where a client
 * that still waits is a finding. */
#include "verbs/backend.h"

#include <inttypes.h>
#include <rocefuzz/verbs.h>

#pragma weak rf_verbs_max_calls
#pragma weak rf_verbs_max_bytes

#define DEFAULT_MAX_CALLS (UINT64_C(4) << 20)
#define DEFAULT_MAX_BYTES (UINT64_C(2) << 30)
/* A loop that counts its rounds thus gets many thousands of them, in which to give up. */
#define LONGEST_LEAP (60 * RF_SECOND)

enum {
    /* Calls and pieces of work without progress, after which the clock begins to leap. */
    PATIENCE = 16 * 1024,
    PATIENCE_AFTER_THE_CLIENT = 256,
    WORK_BETWEEN_LEAPS = 8,
    /* A leap is at most this part of the time without progress, so no timeout comes much late. */
    LEAP_DIVISOR = 8,
    MAX_ALLOCATION = 256 << 20, /* enough for the largest queues that the device offers */
};

static uint64_t max_calls(void)
{
    return &rf_verbs_max_calls && rf_verbs_max_calls ? rf_verbs_max_calls : DEFAULT_MAX_CALLS;
}

static uint64_t max_bytes(void)
{
    return &rf_verbs_max_bytes && rf_verbs_max_bytes ? rf_verbs_max_bytes : DEFAULT_MAX_BYTES;
}

const char *rf_vb_explain_cut(const char *reason)
{
    static char text[RF_VB_TEXT_BYTES];
    bool by_work = reason == rf_cut_by_work;

    if (!by_work && reason != rf_cut_by_bytes)
        return reason;
    snprintf(text, sizeof(text),
             "it reached the limit of %" PRIu64 " %s; make the workload shorter, or %s",
             by_work ? max_calls() : max_bytes(),
             by_work ? "calls and pieces of work" : "bytes moved", rf_vb_limit_remedies[!by_work]);
    return text;
}

void rf_vb_note_progress(struct rf_vb_world *world)
{
    world->stall.since_work = rf_sim_work_done(world->run);
    world->stall.since_time = rf_now(world->run);
    world->stall.leaped = false;
}

static bool may_leap(const struct rf_vb_world *world)
{
    const struct rf_vb_stall *stall = &world->stall;
    uint64_t work = rf_sim_work_done(world->run);
    /* To tear down takes as long as to set up, and a workload with higher limits is larger. */
    uint64_t patience = stall->since_work + PATIENCE * (1 + max_calls() / DEFAULT_MAX_CALLS) / 2;

    if (rf_vb_clients_have_ended(world))
        patience = PATIENCE_AFTER_THE_CLIENT;
    return !world->stopping && work - stall->since_work > patience && work >= stall->next_work;
}

void rf_vb_leap_if_stalled(struct rf_vb_world *world)
{
    struct rf_run *run = world->run;
    uint64_t leap = (rf_now(run) - world->stall.since_time) / LEAP_DIVISOR;

    /* Tasks that only compute leave the clock where it is, and wait for nothing. */
    if (!leap || rf_now(run) == world->stall.last_leap_end || !may_leap(world) ||
        rf_sim_in_flight(run))
        return;
    if (leap > LONGEST_LEAP && !rf_vb_clients_have_ended(world))
        leap = LONGEST_LEAP;
    if (!world->stall.leaped)
        rf_note(run, RF_VB_CLIENT, "no_progress", NULL, 0);
    world->stall.leaped = true;
    world->stall.next_work = rf_sim_work_done(run) + WORK_BETWEEN_LEAPS;
    rf_set_clock(run, rf_now(run) + leap);
    world->stall.last_leap_end = rf_now(run);
}

static void leap_between_retries(struct rf_run *run, struct rf_timer *timer)
{
    (void)run;
    rf_vb_leap_if_stalled(ROCE_CONTAINER_OF(timer, struct rf_vb_world, stall.timer));
}

void rf_vb_note_rnr_retry(struct rf_vb_world *world)
{
    /* By then the next NAK is back, and the shortest RNR timer has not run out. */
    if (may_leap(world))
        rf_timer_start(world->run, &world->stall.timer, RF_REORDER_DELAY);
}

bool rf_vb_is_stalled(const struct rf_vb_world *world)
{
    return world->stall.leaped && rf_now(world->run) - world->stall.since_time > RF_SETTLE_TIME / 2;
}

void rf_vb_limits_init(struct rf_vb_world *world)
{
    rf_sim_set_limits(world->run, &(struct rf_limits){max_calls(), max_bytes(), MAX_ALLOCATION, 0});
    world->stall.timer.fire = leap_between_retries;
}
