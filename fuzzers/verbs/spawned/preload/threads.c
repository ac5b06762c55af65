/* Threads are real, and each waits for its turn. Their ids follow the process's, as in every run.
 */
#include "verbs/spawned/preload/preload.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>

enum {
    /* The C library's record of a thread begins at the thread pointer, and is at least so long. */
    RECORD_BYTES = 2048,
    SPARED_STACK_BYTES = 256,
    TRAP_FLAG = 0x100,
};

/* It lies on the new thread's stack. */
struct birth {
    ucontext_t context;
    unsigned index;
    uint64_t blocked_signals;
};

static int id_of(unsigned index)
{
    return rf_pl.shared->settings.pid + (int)index;
}

long rf_pl_thread_index(long id)
{
    long index = (int)id - id_of(0);

    return index >= 0 && index < RF_VB_MAX_TASKS && rf_pl.threads[index].exists ? index : -1;
}

void rf_pl_adopt_main_thread(const void *stack_top)
{
    int *record = RF_PL_AS(int, pthread_self());
    int *word = record;
    long real_id = RF_PL_KERNEL(SYS_gettid);

    while (*word != real_id && word < record + RECORD_BYTES / sizeof(int))
        word++;
    rf_pl_require(*word == real_id ? 0 : -ENOTSUP, "use this C library, which is not glibc");
    *word = id_of(0);
    rf_pl.threads[0] = (struct rf_pl_thread){true, word, .stack_top = stack_top};
}

ucontext_t *rf_pl_thread_begin(void *stack)
{
    struct birth *birth = stack;

    rf_pl_self.index = birth->index;
    rf_pl_self.blocked_signals = birth->blocked_signals;
    rf_pl_self.depth = 1;
    if (rf_pl.shared->settings.may_be_debugged)
        rf_pl.shared->thread_ids[birth->index] = (pid_t)RF_PL_KERNEL(SYS_gettid);
    rf_pl_await_reply();
    rf_pl_self.depth = 0;
    return &birth->context;
}

long rf_pl_start_thread(long number, long *args)
{
    const long needed = CLONE_THREAD | CLONE_SETTLS | CLONE_CHILD_CLEARTID | CLONE_PARENT_SETTID;
    unsigned index = 1;

    if ((args[0] & needed) != needed)
        rf_pl_unserved(args[0] & CLONE_THREAD ? "clone for a thread that is not the C library's"
                                              : "fork");
    rf_pl_end_snapshots();
    while (index < RF_VB_MAX_TASKS && rf_pl.threads[index].exists)
        index++;
    if (index == RF_VB_MAX_TASKS)
        return RF_PL_ASK(number, index);

    struct birth *birth = RF_PL_AS(struct birth, (args[1] - SPARED_STACK_BYTES - sizeof(*birth)) &
                                                     -(uintptr_t) _Alignof(max_align_t));
    greg_t *registers = birth->context.uc_mcontext.gregs;

    *birth = (struct birth){.index = index, .blocked_signals = rf_pl_self.blocked_signals};
    memcpy(&birth->context, rf_pl_self.context,
           offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t));
    birth->context.uc_stack = (stack_t){.ss_flags = SS_DISABLE};
    birth->context.uc_mcontext.fpregs = NULL;
    registers[REG_RAX] = 0;
    registers[REG_RSP] = args[1];
    registers[REG_EFL] &= ~TRAP_FLAG;

    long error = rf_pl_clone(args[0], birth, args[2], args[3], args[4]);

    if (error < 0)
        return error;
    rf_pl.threads[index] = (struct rf_pl_thread){true, RF_PL_AS(int, args[3]), birth,
                                                 RF_PL_AS(void, args[4] + RECORD_BYTES), NULL};
    *RF_PL_AS(int, args[2]) = id_of(index);
    RF_PL_ASK(number, index);
    return id_of(index);
}

/* The kernel knows a process by its main thread, so that one only goes to sleep. */
long rf_pl_end_thread(long number, long *args)
{
    struct rf_pl_thread *thread = &rf_pl.threads[rf_pl_self.index];
    _Atomic uint32_t never = 0;

    if (rf_pl.latest.thread_count <= 1)
        rf_pl_end(0, args[0]);
    thread->exists = false;
    if (rf_pl_self.index)
        rf_pl.ending_thread = thread->id_word;
    else
        *thread->id_word = 0;
    rf_pl_post(&(struct rf_sp_request){number, .args = {(long)thread->id_word}});
    if (!rf_pl_self.index)
        rf_pl_wait(&never);
    return RF_PL_KERNEL(SYS_exit, args[0]);
}

static long await_futex(const int *word, long mask, long timeout)
{
    const pthread_mutex_t *mutex = rf_pl_self.mutex;
    bool is_mutex = mutex && word == &mutex->__data.__lock;
    long joined = rf_pl_thread_index(*word);

    if (joined >= 0 && rf_pl.threads[joined].id_word != word)
        joined = -1;

    long result = RF_PL_ASK(SYS_futex, word, mask, timeout, joined, is_mutex,
                            is_mutex ? rf_pl_thread_index(mutex->__data.__owner) : -1);

    /* A futex may wake for no reason, and its caller then waits again. */
    return result == -EINTR && rf_pl_self.may_restart ? 0 : result;
}

long rf_pl_futex(long number, long *args)
{
    const int *word = RF_PL_AS(int, args[0]);
    int operation = (int)args[1] & FUTEX_CMD_MASK;
    long mask =
        (uint32_t)(operation == FUTEX_WAIT || operation == FUTEX_WAKE ? FUTEX_BITSET_MATCH_ANY
                                                                      : args[5]);

    (void)number;
    if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET)
        return rf_pl.latest.thread_count > 1 ? RF_PL_ASK(RF_SP_WAKE, word, mask, (int)args[2]) : 0;
    if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET)
        rf_pl_unserved("futex, for anything but waiting and waking");

    /* To read the clock may let another thread run. */
    long timeout =
        rf_pl_timeout(RF_PL_AS(struct timespec, args[3]), operation == FUTEX_WAIT_BITSET);

    return *word == (int)args[2] ? await_futex(word, mask, timeout) : -EAGAIN;
}

/* A lock that is free makes no call, but is a place where another thread may come in. */
static void offer_switch(void)
{
    if (rf_pl.latest.offers_locks && !rf_pl_self.depth && !rf_pl.passes_calls)
        RF_PL_ASK(RF_SP_LOCK);
}

RF_PL_EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    offer_switch();
    rf_pl_self.mutex = mutex;

    int error = RF_PL_NEXT(pthread_mutex_lock)(mutex);

    rf_pl_self.mutex = NULL;
    return error;
}

RF_PL_EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int error = RF_PL_NEXT(pthread_mutex_unlock)(mutex);

    offer_switch();
    return error;
}

RF_PL_EXPORT int pthread_spin_lock(pthread_spinlock_t *lock)
{
    while (pthread_spin_trylock(lock))
        RF_PL_ASK(SYS_sched_yield);
    return 0;
}
