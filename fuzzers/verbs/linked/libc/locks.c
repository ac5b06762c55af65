/* Locks, condition variables, semaphores and barriers for tasks. Their state is kept in the
 * application's own objects, in a form of ours. */
#include "verbs/checks.h"
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    KIND_MASK = 3,
    WRITER = -1,
    MAX_LOCKS = 1024, /* in a row */
};

/* A wait for an int of a side's memory. */
struct watch {
    unsigned node;
    volatile int *word;
    enum {
        ZERO,
        POSITIVE,
        NOT_NEGATIVE,
        CHANGED,
    } until;
    int before;
};

static bool has_come(void *subject)
{
    const struct watch *watch = subject;
    int value = *(int *)rf_vb_locate(watch->node, (void *)watch->word);

    if (watch->until == CHANGED)
        return value != watch->before;
    return watch->until == ZERO ? value == 0 : watch->until == POSITIVE ? value > 0 : value >= 0;
}

/* Returns 0, or the error of a call that only tries or that times out. */
static int await(struct rf_vb_task *task, const char *call, struct watch watch, uint64_t timeout)
{
    struct rf_vb_wait wait = {call, has_come, &watch, .cancellable = watch.until == POSITIVE,
                              .local = true};

    watch.node = task->side->node;
    if (timeout)
        return rf_vb_wait(task, wait, timeout) ? 0 : ETIMEDOUT;
    if (has_come(&watch))
        return 0;
    rf_vb_idle(task, (struct rf_vb_wait){call, .subject = (void *)watch.word, .local = true});
    return EBUSY;
}

static uint64_t time_left(const struct rf_vb_task *task, const struct timespec *end)
{
    uint64_t left = rf_vb_until(task, end);

    return left ? left : 1;
}

/* A workload's own locks are places where another of its threads may come in. */
static void offer_switch(struct rf_vb_task *task, const void *caller)
{
    if (!rf_vb_in_rdma_core(caller) &&
        task->side->world->task_count > task->side->world->side_count)
        rf_vb_maybe_switch(task);
}

/* A loop may wait for another thread by taking a lock and looking, over and over. */
static void before_lock(struct rf_vb_task *task, const char *call, const void *caller)
{
    if (!rf_vb_in_rdma_core(caller) &&
        task->side->world->task_count > task->side->world->side_count)
        rf_vb_spin(task, call, MAX_LOCKS);
    offer_switch(task, caller);
}

/* Mutexes */

static int lock(struct rf_vb_task *task, pthread_mutex_t *mutex, uint64_t timeout)
{
    int self = (int)task->number + 1;
    int kind = mutex->__data.__kind & KIND_MASK;

    if (mutex->__data.__owner == self && kind == PTHREAD_MUTEX_ERRORCHECK)
        return EDEADLK;
    if (mutex->__data.__owner != self || kind != PTHREAD_MUTEX_RECURSIVE) {
        task->mutex_owner = &mutex->__data.__owner;

        int error = await(task, "pthread_mutex_lock",
                          (struct watch){.word = &mutex->__data.__owner, .until = ZERO}, timeout);

        task->mutex_owner = NULL;
        if (error)
            return error;
    }
    mutex->__data.__owner = self;
    mutex->__data.__count++;
    return 0;
}

static int unlock(pthread_mutex_t *mutex)
{
    if (!mutex->__data.__count)
        return EPERM;
    if (--mutex->__data.__count == 0)
        mutex->__data.__owner = 0;
    return 0;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(pthread_mutex_lock)(mutex);
    before_lock(task, "pthread_mutex_lock", __builtin_return_address(0));
    return lock(task, mutex, ROCE_NEVER);
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    RF_VB_CALL(task);

    return task ? lock(task, mutex, 0) : RF_VB_REAL(pthread_mutex_trylock)(mutex);
}

int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *end)
{
    RF_VB_CALL(task);

    return task ? lock(task, mutex, time_left(task, end))
                : RF_VB_REAL(pthread_mutex_timedlock)(mutex, end);
}

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *end)
{
    return rf_vb_caller ? pthread_mutex_timedlock(mutex, end)
                        : RF_VB_REAL(pthread_mutex_clocklock)(mutex, clock, end);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(pthread_mutex_unlock)(mutex);

    int error = unlock(mutex);

    offer_switch(task, __builtin_return_address(0));
    return error;
}

/* Condition variables */

static bool is_signalled(void *task)
{
    return !((const struct rf_vb_task *)task)->cond;
}

void rf_vb_leave_cond(struct rf_vb_task *task)
{
    pthread_mutex_t *mutex = task->cond_mutex;

    task->cond = task->cond_mutex = NULL;
    if (mutex)
        lock(task, mutex, ROCE_NEVER);
}

static int wait_for_signal(struct rf_vb_task *task, pthread_cond_t *cond, pthread_mutex_t *mutex,
                           uint64_t timeout, const void *caller)
{
    struct rf_vb_wait wait = {"pthread_cond_wait", is_signalled, task, .cancellable = true,
                              .local = true};

    /* rdma-core waits only for acknowledgements. */
    if (!rf_vb_in_rdma_core(caller))
        task->destroyed.handle = 0;
    unlock(mutex);
    task->cond = cond;
    task->cond_mutex = mutex;

    bool signalled = rf_vb_wait(task, wait, timeout);

    rf_vb_leave_cond(task);
    return signalled ? 0 : ETIMEDOUT;
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    RF_VB_CALL(task);

    return task ? wait_for_signal(task, cond, mutex, ROCE_NEVER, __builtin_return_address(0))
                : RF_VB_REAL_COND(pthread_cond_wait)(cond, mutex);
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *end)
{
    RF_VB_CALL(task);

    return task ? wait_for_signal(task, cond, mutex, time_left(task, end), NULL)
                : RF_VB_REAL_COND(pthread_cond_timedwait)(cond, mutex, end);
}

int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *end)
{
    RF_VB_CALL(task);

    return task ? wait_for_signal(task, cond, mutex, time_left(task, end), NULL)
                : RF_VB_REAL(pthread_cond_clockwait)(cond, mutex, clock, end);
}

/* Returns how many it woke. */
static unsigned wake(struct rf_vb_side *side, const void *cond, unsigned most)
{
    unsigned woken = 0;

    for (struct rf_vb_task *task = side->world->tasks; task && woken < most; task = task->next) {
        if (task->side == side && task->cond == cond) {
            task->cond = NULL;
            rf_vb_note_activity(side);
            woken++;
        }
    }
    return woken;
}

static int signal_waiters(struct rf_vb_side *side, const pthread_cond_t *cond, unsigned most)
{
    wake(side, cond, most);
    return 0;
}

int pthread_cond_signal(pthread_cond_t *cond)
{
    RF_VB_CALL(task);

    return task ? signal_waiters(task->side, cond, 1) : RF_VB_REAL_COND(pthread_cond_signal)(cond);
}

int pthread_cond_broadcast(pthread_cond_t *cond)
{
    RF_VB_CALL(task);

    return task ? signal_waiters(task->side, cond, RF_VB_MAX_TASKS)
                : RF_VB_REAL_COND(pthread_cond_broadcast)(cond);
}

/* Futexes, on which C++ builds its futures, latches and atomic waits */

static long use_futex(struct rf_vb_task *task, const int *word, int operation, int value,
                      const struct timespec *time)
{
    if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET)
        return wake(task->side, word, value);
    if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET)
        rf_vb_unserved(task, "futex, for anything but waiting and waking");
    if (*word != value)
        return -EAGAIN;
    task->destroyed.handle = 0;
    task->cond = word;

    bool woken = rf_vb_wait(task, (struct rf_vb_wait){"futex", is_signalled, task, .local = true},
                            operation == FUTEX_WAIT ? rf_vb_span(time) : rf_vb_until(task, time));

    task->cond = NULL;
    return woken ? 0 : -ETIMEDOUT;
}

/* Like the C library's, this takes six arguments whether or not there are as many. */
long rf_vb_syscall(long number, void *a, long b, long c, void *d, long e,
                   long f) __asm__("syscall");

__attribute__((no_sanitize("address"))) long rf_vb_syscall(long number, void *a, long b, long c,
                                                           void *d, long e, long f)
{
    if (!rf_vb_caller || number != SYS_futex)
        return RF_VB_REAL(syscall)(number, a, b, c, d, e, f);

    RF_VB_CALL(task);

    return rf_vb_result(use_futex(task, a, (int)b & FUTEX_CMD_MASK, (int)c, d));
}

/* Spin locks and read-write locks. An int holds the number of readers, or WRITER. */

static int take(struct rf_vb_task *task, const char *call, volatile void *lock_word, bool shared,
                uint64_t timeout)
{
    struct watch watch = {.word = lock_word, .until = shared ? NOT_NEGATIVE : ZERO};
    int error = await(task, call, watch, timeout);

    if (!error)
        *watch.word = shared ? *watch.word + 1 : WRITER;
    return error;
}

static int give(volatile void *lock_word)
{
    volatile int *word = lock_word;

    *word = *word > 0 ? *word - 1 : 0;
    return 0;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define TAKING(name, type, shared, timeout)                                                        \
    int name(type *object)                                                                         \
    {                                                                                              \
        RF_VB_CALL(task);                                                                          \
                                                                                                   \
        if (!task)                                                                                 \
            return RF_VB_REAL(name)(object);                                                       \
        before_lock(task, #name, __builtin_return_address(0));                                     \
        return take(task, #name, object, shared, timeout);                                         \
    }

#define TAKING_UNTIL(timed_name, clock_name, shared)                                               \
    int timed_name(pthread_rwlock_t *object, const struct timespec *end)                           \
    {                                                                                              \
        RF_VB_CALL(task);                                                                          \
                                                                                                   \
        return task ? take(task, #timed_name, object, shared, time_left(task, end))                \
                    : RF_VB_REAL(timed_name)(object, end);                                         \
    }                                                                                              \
                                                                                                   \
    int clock_name(pthread_rwlock_t *object, clockid_t clock, const struct timespec *end)          \
    {                                                                                              \
        return rf_vb_caller ? timed_name(object, end)                                              \
                            : RF_VB_REAL(clock_name)(object, clock, end);                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

TAKING(pthread_rwlock_rdlock, pthread_rwlock_t, true, ROCE_NEVER)
TAKING(pthread_rwlock_tryrdlock, pthread_rwlock_t, true, 0)
TAKING(pthread_rwlock_wrlock, pthread_rwlock_t, false, ROCE_NEVER)
TAKING(pthread_rwlock_trywrlock, pthread_rwlock_t, false, 0)
TAKING_UNTIL(pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock, true)
TAKING_UNTIL(pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock, false)
TAKING(pthread_spin_lock, pthread_spinlock_t, false, ROCE_NEVER)
TAKING(pthread_spin_trylock, pthread_spinlock_t, false, 0)

int pthread_rwlock_unlock(pthread_rwlock_t *object)
{
    return rf_vb_caller ? give(object) : RF_VB_REAL(pthread_rwlock_unlock)(object);
}

int pthread_spin_unlock(pthread_spinlock_t *object)
{
    return rf_vb_caller ? give(object) : RF_VB_REAL(pthread_spin_unlock)(object);
}

int pthread_spin_init(pthread_spinlock_t *object, int shared)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(pthread_spin_init)(object, shared);
    *object = 0;
    return 0;
}

/* Semaphores. sem_init leaves the value in the first int of a little-endian one. */

static int lower(struct rf_vb_task *task, sem_t *semaphore, uint64_t timeout)
{
    struct watch watch = {.word = (int *)semaphore, .until = POSITIVE};
    int error = await(task, "sem_wait", watch, timeout);

    if (!error)
        --*watch.word;
    return rf_vb_result(error == EBUSY ? -EAGAIN : -error);
}

int sem_wait(sem_t *semaphore)
{
    RF_VB_CALL(task);

    return task ? lower(task, semaphore, ROCE_NEVER) : RF_VB_REAL(sem_wait)(semaphore);
}

int sem_trywait(sem_t *semaphore)
{
    RF_VB_CALL(task);

    return task ? lower(task, semaphore, 0) : RF_VB_REAL(sem_trywait)(semaphore);
}

int sem_timedwait(sem_t *semaphore, const struct timespec *end)
{
    RF_VB_CALL(task);

    return task ? lower(task, semaphore, time_left(task, end))
                : RF_VB_REAL(sem_timedwait)(semaphore, end);
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *end)
{
    return rf_vb_caller ? sem_timedwait(semaphore, end)
                        : RF_VB_REAL(sem_clockwait)(semaphore, clock, end);
}

int sem_post(sem_t *semaphore)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(sem_post)(semaphore);
    ++*(int *)semaphore;
    rf_vb_note_activity(task->side);
    rf_vb_fault_point(task);
    return 0;
}

/* Barriers */

struct barrier {
    unsigned size;
    unsigned arrived;
    int round;
};

int pthread_barrier_init(pthread_barrier_t *object, const pthread_barrierattr_t *attr,
                         unsigned size)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(pthread_barrier_init)(object, attr, size);
    *(struct barrier *)object = (struct barrier){.size = size};
    return size ? 0 : EINVAL;
}

int pthread_barrier_destroy(pthread_barrier_t *object)
{
    return rf_vb_caller ? 0 : RF_VB_REAL(pthread_barrier_destroy)(object);
}

int pthread_barrier_wait(pthread_barrier_t *object)
{
    RF_VB_CALL(task);
    struct barrier *barrier = (struct barrier *)object;

    if (!task)
        return RF_VB_REAL(pthread_barrier_wait)(object);
    if (++barrier->arrived < barrier->size)
        return await(task, "pthread_barrier_wait",
                     (struct watch){.word = &barrier->round, CHANGED, barrier->round}, ROCE_NEVER);
    barrier->arrived = 0;
    barrier->round++;
    rf_vb_note_activity(task->side);
    return PTHREAD_BARRIER_SERIAL_THREAD;
}
