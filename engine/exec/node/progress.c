/* Who runs the engine: the thread that makes a call or polls an empty CQ, since it is awake
 * anyway, and otherwise the progress thread. */
#include "exec/node/node.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STEPS_PER_ROUND = 8 * ROCE_BATCH,
    MAX_ROUNDS_WITHOUT_TIMERS = 64,
    TIMER_SLACK = 5000,
    HANDOVER_YIELDS = 100,
    /* A program that polls in vain may share its core with the very peer that it waits for. So it
     * yields now and then, and in the end sleeps in the poll, for a nap at most. */
    POLLS_PER_YIELD = 16,
    SPIN_POLLS = 200,
    STREAM_PACKETS = 8,
};

#define NAP (200 * ROCE_MICROSECONDS)
/* A program that spins on a CQ has the engine to itself for this long after each poll, since to
 * wake the progress thread costs more than a packet does. */
#define LEASE ROCE_MILLISECONDS
/* One that has let packets wait for the end of its lease gets none for this long. */
#define LEASE_BAN (50 * LEASE)
/* A stream of packets goes on, most likely, and to be woken costs its sender more than a packet. */
#define LINGER (20 * ROCE_MICROSECONDS)
#define EXIT_PATIENCE (500 * ROCE_MILLISECONDS)

static const unsigned ready_work = ROCE_WORK_TASKS | ROCE_WORK_CALLBACKS;

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static struct timespec as_timespec(uint64_t time)
{
    return (struct timespec){(time_t)(time / ROCE_SECONDS), (long)(time % ROCE_SECONDS)};
}

static size_t run_steps(struct roce_node *node, unsigned kinds, uint64_t now)
{
    size_t steps = 0;

    if (roce_tx_queues_congested(node, now))
        return 0;
    while (steps < STEPS_PER_ROUND && roce_engine_step(node->engine, kinds, 0)) {
        steps++;
        if (node->unflushed >= ROCE_BATCH) {
            roce_tx_queues_flush(node);
            if (roce_tx_queues_congested(node, now))
                break;
        }
    }
    return steps;
}

static void wake_pollers(struct roce_node *node)
{
    node->vain_polls = 0;
    node->activity++;
    if (node->sleepers)
        syscall(SYS_futex, &node->activity, FUTEX_WAKE_PRIVATE, INT_MAX);
}

bool roce_progress_round(struct roce_node *node, bool receive)
{
    uint64_t now = roce_clock();
    size_t received = 0;

    roce_engine_set_time(node->engine, now + node->clock_offset);
    roce_faults_release_due(node, now);
    roce_tx_queues_flush(node);
    if (receive)
        received = roce_receive(node);
    node->packets_since_sleep += received;

    size_t steps = run_steps(node, ready_work, now);
    bool caught_up = received < ROCE_BATCH && steps < STEPS_PER_ROUND;

    /* If this process was held up, the answer that a timer waits for may have come. */
    if (receive && (caught_up || ++node->rounds_without_timers == MAX_ROUNDS_WITHOUT_TIMERS)) {
        node->rounds_without_timers = 0;
        steps += run_steps(node, ROCE_WORK_TIMERS, now);
    }
    roce_tx_queues_flush(node);
    roce_uverbs_publish(node->uverbs);
    roce_resources_update(node, now, steps > 0);
    if (steps)
        wake_pollers(node);
    return steps || received;
}

static uint64_t next_work(const struct roce_node *node)
{
    uint64_t now = roce_clock();
    uint64_t due = earlier(roce_tx_queues_deadline(node, now), roce_faults_deadline(node));
    uint64_t timer = roce_engine_next_deadline(node->engine);

    due = earlier(due, node->resources_due);
    if (roce_tx_queues_congested(node, now))
        return due;
    if (roce_engine_pending(node->engine, ready_work))
        return 0;
    if (timer == ROCE_NEVER)
        return due;
    return earlier(due, timer - earlier(timer, node->clock_offset));
}

void roce_progress_unlock(struct roce_node *node)
{
    bool ring = false;

    if (node->state >= ROCE_NODE_JOINED && node->alarm_at && !node->leased) {
        uint64_t due = next_work(node);

        ring = due < node->alarm_at;
        node->alarm_at = earlier(node->alarm_at, due);
    }
    roce_node_unlock(node);
    if (ring)
        eventfd_write(node->files[ROCE_NODE_ALARM], 1);
}

static void nap(struct roce_node *node, uint32_t activity)
{
    struct timespec length = as_timespec(NAP);

    node->sleepers++;
    if (atomic_exchange(&node->leased, false))
        eventfd_write(node->files[ROCE_NODE_ALARM], 1);
    syscall(SYS_futex, &node->activity, FUTEX_WAIT_PRIVATE, activity, &length);
    node->sleepers--;
    node->vain_polls = 0;
}

void roce_progress_poll(struct roce_node *node)
{
    uint32_t activity = node->activity;
    uint32_t vain_polls = node->vain_polls++;

    if (roce_node_try_lock(node)) {
        bool worked = node->state >= ROCE_NODE_JOINED && roce_progress_round(node, true);

        roce_uverbs_polled(node->uverbs, 0, 0);
        /* A program that goes on to wait for an event polls in vain only once. */
        if (vain_polls || node->leased)
            node->lease_end = roce_clock() + LEASE;
        roce_progress_unlock(node);
        if (worked)
            return;
    }
    if (vain_polls >= SPIN_POLLS)
        nap(node, activity);
    else if (vain_polls % POLLS_PER_YIELD == POLLS_PER_YIELD - 1)
        sched_yield();
}

void roce_progress_finish(struct roce_node *node)
{
    roce_node_lock(node);

    uint64_t end = roce_clock() + EXIT_PATIENCE + node->settings.faults.delay;

    while (node->state == ROCE_NODE_JOINED) {
        uint64_t now = roce_clock();

        roce_faults_release_due(node, now);
        roce_tx_queues_flush(node);

        uint64_t due = earlier(roce_tx_queues_deadline(node, now), roce_faults_deadline(node));
        struct timespec until = as_timespec(due);

        if (due > end)
            break;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    }
    roce_node_unlock(node);
}

static int poll_until(struct pollfd *watched, size_t count, uint64_t due)
{
    uint64_t now = roce_clock();
    struct timespec wait = as_timespec(due > now ? due - now : 0);

    return ppoll(watched, count, due == ROCE_NEVER ? NULL : &wait, NULL);
}

/* Unlocks meanwhile. Returns whether one of the other sockets has something. */
static bool sleep_until(struct roce_node *node, uint64_t due, bool for_packets)
{
    struct pollfd watched[] = {
        {node->files[ROCE_NODE_ALARM], POLLIN, 0},
        {node->files[ROCE_NODE_OTHER_SOCKETS], POLLIN, 0},
        {node->files[ROCE_NODE_BELL], POLLIN, 0},
        {for_packets ? node->files[ROCE_NODE_RECEIVER] : -1, POLLIN, 0},
    };
    _Atomic uint32_t *sleep = &node->shm->slots[node->slot].sleep;
    bool wants_bell = for_packets && due && node->state == ROCE_NODE_JOINED;
    eventfd_t rings;

    /* Either we see a sender's packet here, or it sees that we sleep. */
    if (wants_bell) {
        ++*sleep;
        due = roce_inbox_is_empty(node) ? due : 0;
    }
    node->alarm_at = due;
    roce_node_unlock(node);
    while (!poll_until(watched, ROCE_COUNT_OF(watched), due) && node->leased &&
           node->lease_end > due)
        due = node->lease_end;
    if (wants_bell)
        ++*sleep;
    if (watched[0].revents & POLLIN)
        eventfd_read(watched[0].fd, &rings);
    if (watched[2].revents & POLLIN)
        roce_bell_silence(watched[2].fd);
    for (size_t i = 0; i < ROCE_COUNT_OF(watched); i++) {
        if (watched[i].revents & POLLNVAL) {
            roce_complain(0, "the program has closed the device's own descriptors");
            pthread_exit(NULL);
        }
    }
    /* A mutex is not fair, and a busy engine would keep the program out for ever. */
    for (int i = 0; i < HANDOVER_YIELDS && node->lock_waiters; i++)
        sched_yield();
    roce_node_lock_last(node);
    node->alarm_at = 0;
    return watched[1].revents;
}

/* Either we see a poller that has begun to nap, or it sees the lease and ends it. */
static bool grant_lease(struct roce_node *node)
{
    uint64_t now = roce_clock();

    node->leased = now < node->lease_end && now >= node->lease_ban_end;
    if (node->sleepers)
        node->leased = false;
    return node->leased;
}

/* Returns whether more packets have come soon after a stream of them. */
static bool linger(struct roce_node *node)
{
    if (node->packets_since_sleep < STREAM_PACKETS || node->state != ROCE_NODE_JOINED)
        return false;
    for (uint64_t end = roce_clock() + LINGER; !node->lock_waiters && roce_clock() < end;)
        if (!roce_inbox_is_empty(node))
            return true;
    node->packets_since_sleep = 0;
    return false;
}

static void *progress(void *context)
{
    struct roce_node *node = context;

    node->services->adopt_thread();
    prctl(PR_SET_NAME, "rocefuzz");
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK);
    roce_node_lock_last(node);
    for (;;) {
        bool was_leased = node->leased;
        bool leased = grant_lease(node);

        if (!leased && roce_progress_round(node, true) && was_leased)
            node->lease_ban_end = roce_clock() + LEASE_BAN;

        uint64_t due = leased ? node->lease_end : next_work(node);

        if (!leased && due && linger(node))
            due = 0;
        if (sleep_until(node, due, !leased))
            roce_receive_other_sockets(node);
    }
    return NULL;
}

int roce_progress_start(struct roce_node *node)
{
    sigset_t blocked;
    sigset_t before;
    pthread_t thread;

    /* The program's signals are for the program's threads. */
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    node->alarm_at = 0;
    pthread_sigmask(SIG_SETMASK, &blocked, &before);

    int error = pthread_create(&thread, NULL, progress, node);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_detach(thread);
    return -error;
}
