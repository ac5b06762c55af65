/* The clock, and the order in which work runs. */
#include "sim/run.h"

#include <string.h>

RF_CHECK(spinning, "progress-work-spins")
RF_CHECK(no_hand_off, "progress-hand-off-missing")

#define ENGINE_WORK (ROCE_WORK_TASKS | ROCE_WORK_TIMERS)

/* Where work comes from, in the order of a fair schedule. */
enum source_kind {
    HANDLERS, /* one source for each node */
    APPLICATION_TIMER,
    TASKS, /* one source for each node */
    LINK,
};

struct source {
    enum source_kind kind;
    unsigned node;
};

enum {
    MAX_SOURCES = 2 * RF_MAX_NODES + 2
};

static unsigned source_count(const struct rf_run *run)
{
    return 2 * run->node_count + 2;
}

static struct source nth_source(const struct rf_run *run, unsigned index)
{
    unsigned nodes = run->node_count;

    if (index <= nodes)
        return (struct source){index < nodes ? HANDLERS : APPLICATION_TIMER, index};
    return (struct source){index <= 2 * nodes ? TASKS : LINK, index - nodes - 1};
}

uint64_t rf_now(const struct rf_run *run)
{
    return run->now;
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t after(const struct rf_run *run, uint64_t delay)
{
    return run->now + earlier(delay, ROCE_NEVER - 1 - run->now);
}

void rf_set_clock(struct rf_run *run, uint64_t now)
{
    if (now <= run->now)
        return;
    if (now > run->options.limits.time) {
        rf_cut(run, "it reached the limit on virtual time");
        return;
    }
    run->now = now;
    run->scheduler.silent_work = 0;
    for (unsigned node = 0; node < run->node_count; node++)
        roce_engine_set_time(run->nodes[node].engine, now);
}

void rf_timer_stop(struct rf_run *run, struct rf_timer *timer)
{
    struct rf_timer **link = &run->scheduler.timers;

    if (!timer->running)
        return;
    while (*link && *link != timer)
        link = &(*link)->next;
    if (*link)
        *link = timer->next;
    timer->running = false;
}

void rf_timer_start(struct rf_run *run, struct rf_timer *timer, uint64_t delay_ns)
{
    struct rf_timer **link = &run->scheduler.timers;

    rf_timer_stop(run, timer);
    timer->deadline = after(run, delay_ns);
    timer->running = true;
    while (*link && (*link)->deadline <= timer->deadline)
        link = &(*link)->next;
    timer->next = *link;
    *link = timer;
}

void rf_sim_allow_preemption(struct rf_run *run)
{
    run->scheduler.thread.preemptible++;
}

void rf_preempt_enable(struct rf_run *run)
{
    rf_sim_allow_preemption(run);
    rf_hook_yield(&run->nodes[0]);
}

void rf_preempt_disable(struct rf_run *run)
{
    if (run->scheduler.thread.preemptible)
        run->scheduler.thread.preemptible--;
}

void rf_sim_schedule(struct rf_run *run, const struct rf_schedule *schedule)
{
    struct rf_scheduler *scheduler = &run->scheduler;

    scheduler->choice_count = earlier(schedule->choice_count, RF_MAX_CHOICES);
    if (scheduler->choice_count)
        memcpy(scheduler->choices, schedule->choices, scheduler->choice_count * sizeof(uint32_t));
    scheduler->next_choice = 0;
    scheduler->random = schedule->random;
    scheduler->seed = schedule->seed;
    scheduler->preempt_percent = schedule->preempt_percent;
    scheduler->timer_percent = schedule->timer_percent;
}

void rf_sim_preempt(struct rf_run *run, const struct rf_preemption *preemption)
{
    run->scheduler.preemption = *preemption;
}

__attribute__((always_inline)) static inline size_t
ready_at(const struct rf_run *run, struct source source, bool early_delivery)
{
    const struct rf_scheduler *scheduler = &run->scheduler;

    if (source.kind == LINK)
        return rf_link_next_delayed(&run->link) <= run->now ||
               rf_link_next_arrival(&run->link) <= (early_delivery ? ROCE_NEVER - 1 : run->now);
    if (source.kind == TASKS)
        return roce_engine_pending(run->nodes[source.node].engine, ENGINE_WORK);
    if (!scheduler->thread.preemptible)
        return 0;
    if (source.kind == APPLICATION_TIMER)
        return scheduler->timers && scheduler->timers->deadline <= run->now;
    return roce_engine_pending(run->nodes[source.node].engine, ROCE_WORK_CALLBACKS);
}

static void run_application(struct rf_run *run, struct source source, size_t choice)
{
    struct rf_thread outer = rf_enter_application(run);
    struct rf_timer *timer = run->scheduler.timers;

    if (source.kind == APPLICATION_TIMER) {
        rf_timer_stop(run, timer);
        timer->fire(run, timer);
    } else {
        roce_engine_step(run->nodes[source.node].engine, ROCE_WORK_CALLBACKS, choice);
    }
    rf_leave_application(run, outer);
}

static bool run_from(struct rf_run *run, struct source source, size_t choice)
{
    /* Without its yields, no order that the fuzzer chooses could find a race in the engine. */
    if (run->scheduler.hand_off_due)
        rf_check_no_hand_off(run, "a post, a packet or a completion is followed by no yield");
    if (!rf_sim_spend(run))
        return false;
    /* No oracle can see this, and the limit on work would only cut the run short. A delivery uses
     * up its packet, so it is progress even if nobody is there to take it. */
    if (source.kind != LINK && ++run->scheduler.silent_work > RF_MAX_SILENT_WORK)
        rf_check_spinning(run, "%d pieces of work in a row did nothing", RF_MAX_SILENT_WORK);
    if (source.kind == LINK)
        rf_link_deliver(run);
    else if (source.kind == TASKS)
        roce_engine_step(run->nodes[source.node].engine, ENGINE_WORK, choice);
    else
        run_application(run, source, choice);
    return true;
}

static size_t next_choice(struct rf_scheduler *scheduler)
{
    if (scheduler->next_choice < scheduler->choice_count)
        return scheduler->choices[scheduler->next_choice++];
    return (uint32_t)splitmix64(&scheduler->seed);
}

/* A packet that is chosen over other work arrives early, because the clock stands still. */
static bool run_chosen(struct rf_run *run)
{
    size_t ready[MAX_SOURCES];
    size_t total = 0;

    for (unsigned i = 0; i < source_count(run); i++) {
        ready[i] = ready_at(run, nth_source(run, i), total || run->scheduler.yield_depth);
        total += ready[i];
    }
    if (!total)
        return false;

    size_t choice = total > 1 ? next_choice(&run->scheduler) % total : 0;
    unsigned chosen = 0;

    while (chosen + 1 < source_count(run) && choice >= ready[chosen])
        choice -= ready[chosen++];
    return run_from(run, nth_source(run, chosen), choice);
}

/* Runs one piece of work without moving the clock. */
static bool run_one(struct rf_run *run)
{
    const struct rf_scheduler *scheduler = &run->scheduler;

    if (scheduler->random || scheduler->next_choice < scheduler->choice_count)
        return run_chosen(run);
    for (unsigned node = 0; node < run->node_count; node++) {
        if (ready_at(run, (struct source){HANDLERS, node}, false))
            return run_from(run, (struct source){HANDLERS, node}, 0);
    }
    if (ready_at(run, (struct source){APPLICATION_TIMER, 0}, false))
        return run_from(run, (struct source){APPLICATION_TIMER, 0}, 0);
    for (unsigned node = 0; node < run->node_count; node++) {
        if (ready_at(run, (struct source){TASKS, node}, false))
            return run_from(run, (struct source){TASKS, node}, 0);
    }
    return ready_at(run, (struct source){LINK, 0}, scheduler->yield_depth) &&
           run_from(run, (struct source){LINK, 0}, 0);
}

uint64_t rf_sim_next_deadline(struct rf_run *run)
{
    uint64_t next = rf_link_next_delayed(&run->link);

    if (run->scheduler.timers)
        next = earlier(next, run->scheduler.timers->deadline);
    for (unsigned node = 0; node < run->node_count; node++)
        next = earlier(next, roce_engine_next_deadline(run->nodes[node].engine));
    return next;
}

/* The clock may move up to `end`; if `while_moving`, only as long as packets are under way. */
static uint64_t run_work(struct rf_run *run, uint64_t pieces, uint64_t end, bool while_moving)
{
    struct rf_thread outer = run->scheduler.thread;
    uint64_t done = 0;

    run->scheduler.thread = (struct rf_thread){.in_task = true, .preemptible = 1};
    while (done < pieces && !run->cut_reason) {
        if (run_one(run)) {
            done++;
            continue;
        }

        uint64_t arrival = rf_link_next_arrival(&run->link);

        if (while_moving && arrival == ROCE_NEVER)
            break;

        uint64_t next = earlier(arrival, rf_sim_next_deadline(run));

        if (next > end || next <= run->now)
            break;
        rf_set_clock(run, next);
    }
    run->scheduler.thread = outer;
    return done;
}

uint64_t rf_sim_run(struct rf_run *run, uint64_t pieces)
{
    return run_work(run, pieces, ROCE_NEVER - 1, true);
}

void rf_run_until(struct rf_run *run, uint64_t end)
{
    run_work(run, RF_ALL_WORK, earlier(end, ROCE_NEVER - 1), false);
}

void rf_sim_advance(struct rf_run *run, uint64_t ns)
{
    uint64_t end = after(run, ns);

    rf_run_until(run, end);
    if (!run->cut_reason)
        rf_set_clock(run, end);
}

static bool engines_are_idle(const struct rf_run *run)
{
    for (unsigned node = 0; node < run->node_count; node++) {
        if (roce_engine_pending(run->nodes[node].engine, ROCE_WORK_ALL))
            return false;
    }
    return true;
}

bool rf_sim_idle(struct rf_run *run)
{
    return engines_are_idle(run) && rf_link_next_arrival(&run->link) == ROCE_NEVER &&
           rf_sim_next_deadline(run) > run->now;
}

bool rf_sim_in_flight(struct rf_run *run)
{
    return !engines_are_idle(run) || rf_link_next_arrival(&run->link) != ROCE_NEVER ||
           rf_link_next_delayed(&run->link) != ROCE_NEVER;
}

void rf_sim_stall(struct rf_run *run, uint64_t ns)
{
    if (!ns)
        return;
    for (unsigned node = 0; node < run->node_count; node++)
        rf_announce_fault(&run->nodes[node], RF_FAULT_STALL);
    rf_set_clock(run, after(run, ns));
}

/* Whether other work is to run at this hand-off, and which. */
static bool preemption_due(struct rf_scheduler *scheduler, struct rf_preemption *due)
{
    struct rf_preemption *waiting = &scheduler->preemption;

    if (waiting->count && waiting->skip) {
        waiting->skip--;
    } else if (waiting->count) {
        waiting->count--;
        *due = *waiting;
        return true;
    }
    if (!scheduler->preempt_percent ||
        splitmix64(&scheduler->seed) % RF_PERCENT >= scheduler->preempt_percent)
        return false;
    /* Short and long interruptions are equally likely: 1, 2, 4 ... RF_MAX_YIELD_WORK pieces. */
    *due = (struct rf_preemption){.work = RF_MAX_YIELD_WORK >> splitmix64(&scheduler->seed) % 7};
    due->fire_timer = scheduler->timer_percent &&
                      splitmix64(&scheduler->seed) % RF_PERCENT < scheduler->timer_percent;
    return true;
}

static void preempt(struct rf_run *run, const struct rf_preemption *preemption)
{
    struct rf_thread thread = run->scheduler.thread;
    uint64_t deadline = preemption->fire_timer ? rf_sim_next_deadline(run) : ROCE_NEVER;
    uint64_t pieces = earlier(preemption->work, RF_MAX_YIELD_WORK);

    if (deadline != ROCE_NEVER && deadline > run->now)
        rf_sim_stall(run, deadline - run->now);
    while (pieces && run_one(run))
        pieces--;
    if (thread.preemptible && run->driver.preempted && !run->cut_reason) {
        rf_enter_application(run);
        run->driver.preempted(run->driver.context, preemption->steps, !thread.in_task);
        rf_leave_application(run, thread);
    }
}

void rf_hook_yield(void *context)
{
    struct rf_run *run = ((struct rf_node *)context)->run;
    struct rf_scheduler *scheduler = &run->scheduler;
    struct rf_preemption preemption;

    scheduler->hand_off_due = false;
    if (run->guest || scheduler->yield_depth == RF_MAX_YIELD_DEPTH ||
        !preemption_due(scheduler, &preemption))
        return;
    scheduler->yield_depth++;
    preempt(run, &preemption);
    scheduler->yield_depth--;
}
