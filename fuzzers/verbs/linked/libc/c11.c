/* The locks, keys and sleeps of <threads.h>. The C library makes them of its own POSIX calls, and
 * would go round ours. */
#include "verbs/libc/real.h"

#include <pthread.h>
#include <sched.h>
#include <threads.h>

static int outcome(int error)
{
    if (error == EBUSY || error == ETIMEDOUT)
        return error == EBUSY ? thrd_busy : thrd_timedout;
    return error ? thrd_error : thrd_success;
}

RF_VB_REPLACEABLE int mtx_lock(mtx_t *mutex)
{
    return outcome(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

RF_VB_REPLACEABLE int mtx_trylock(mtx_t *mutex)
{
    return outcome(pthread_mutex_trylock((pthread_mutex_t *)mutex));
}

RF_VB_REPLACEABLE int mtx_timedlock(mtx_t *mutex, const struct timespec *end)
{
    return outcome(pthread_mutex_timedlock((pthread_mutex_t *)mutex, end));
}

RF_VB_REPLACEABLE int mtx_unlock(mtx_t *mutex)
{
    return outcome(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

RF_VB_REPLACEABLE int cnd_wait(cnd_t *cond, mtx_t *mutex)
{
    return outcome(pthread_cond_wait((pthread_cond_t *)cond, (pthread_mutex_t *)mutex));
}

RF_VB_REPLACEABLE int cnd_timedwait(cnd_t *cond, mtx_t *mutex, const struct timespec *end)
{
    return outcome(pthread_cond_timedwait((pthread_cond_t *)cond, (pthread_mutex_t *)mutex, end));
}

RF_VB_REPLACEABLE int cnd_signal(cnd_t *cond)
{
    return outcome(pthread_cond_signal((pthread_cond_t *)cond));
}

RF_VB_REPLACEABLE int cnd_broadcast(cnd_t *cond)
{
    return outcome(pthread_cond_broadcast((pthread_cond_t *)cond));
}

RF_VB_REPLACEABLE void call_once(once_flag *flag, void (*routine)(void))
{
    pthread_once((pthread_once_t *)flag, routine);
}

RF_VB_REPLACEABLE int tss_create(tss_t *key, tss_dtor_t destructor)
{
    return outcome(pthread_key_create(key, destructor));
}

RF_VB_REPLACEABLE void tss_delete(tss_t key)
{
    pthread_key_delete(key);
}

RF_VB_REPLACEABLE void *tss_get(tss_t key)
{
    return pthread_getspecific(key);
}

RF_VB_REPLACEABLE int tss_set(tss_t key, void *value)
{
    return outcome(pthread_setspecific(key, value));
}

RF_VB_REPLACEABLE thrd_t thrd_current(void)
{
    return pthread_self();
}

RF_VB_REPLACEABLE int thrd_sleep(const struct timespec *time, struct timespec *left)
{
    return rf_vb_caller ? nanosleep(time, left) : RF_VB_REAL(thrd_sleep)(time, left);
}

RF_VB_REPLACEABLE void thrd_yield(void)
{
    sched_yield();
}
