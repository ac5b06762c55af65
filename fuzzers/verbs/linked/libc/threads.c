/* A side's threads are tasks, and a pthread_t points at one. */
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <limits.h>
#include <pthread.h>

enum {
    MAX_TESTS = 1024, /* in a row; more make a loop that waits to be cancelled */
};

static struct rf_vb_task *task_of(pthread_t thread)
{
    return (struct rf_vb_task *)thread; /* NOLINT(performance-no-int-to-ptr) */
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*entry)(void *),
                   void *argument)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(pthread_create)(thread, attr, entry, argument);

    const struct rf_vb_task *started = rf_vb_task_start(task->side, entry, argument);

    if (!started)
        return EAGAIN;
    *thread = (pthread_t)started;
    rf_vb_fault_point(task);
    return 0;
}

static bool is_over(void *task)
{
    return ((const struct rf_vb_task *)task)->over;
}

int pthread_join(pthread_t thread, void **result)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(pthread_join)(thread, result);
    if (!thread || task_of(thread) == task)
        return thread ? EDEADLK : ESRCH;
    task->joins = task_of(thread);
    rf_vb_wait(task,
               (struct rf_vb_wait){"pthread_join", is_over, task_of(thread), .cancellable = true,
                                   .local = true},
               ROCE_NEVER);
    if (result)
        *result = task_of(thread)->result;
    return 0;
}

int pthread_detach(pthread_t thread)
{
    return rf_vb_caller ? 0 : RF_VB_REAL(pthread_detach)(thread);
}

pthread_t pthread_self(void)
{
    return rf_vb_caller && !rf_vb_in_sanitizer(__builtin_return_address(0))
               ? (pthread_t)rf_vb_caller
               : RF_VB_REAL(pthread_self)();
}

/* The task ends in its next wait that is not for a lock. */
int pthread_cancel(pthread_t thread)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(pthread_cancel)(thread);
    if (!thread)
        return ESRCH;
    task->side->skips_leak_check |= !task_of(thread)->over;
    task_of(thread)->cancelled = true;
    rf_vb_note_activity(task->side);
    return 0;
}

int pthread_setcancelstate(int state, int *old)
{
    struct rf_vb_task *task = rf_vb_caller;

    if (!task)
        return RF_VB_REAL(pthread_setcancelstate)(state, old);
    if (old)
        *old = task->uncancellable ? PTHREAD_CANCEL_DISABLE : PTHREAD_CANCEL_ENABLE;
    task->uncancellable = state == PTHREAD_CANCEL_DISABLE;
    return 0;
}

int pthread_setcanceltype(int type, int *old)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(pthread_setcanceltype)(type, old);
    if (old)
        *old = PTHREAD_CANCEL_DEFERRED;
    return 0;
}

void pthread_testcancel(void)
{
    RF_VB_CALL(task);

    if (!task)
        RF_VB_REAL(pthread_testcancel)();
    else if (rf_vb_must_cancel(task))
        rf_vb_quit_thread(task, PTHREAD_CANCELED, true); /* NOLINT(performance-no-int-to-ptr) */
    else
        rf_vb_spin(task, "pthread_testcancel", MAX_TESTS);
}

/* A side's keys come after all real ones. */

static bool is_sides_key(pthread_key_t key)
{
    return key - PTHREAD_KEYS_MAX < RF_VB_MAX_KEYS && rf_vb_caller;
}

int pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
    const struct rf_vb_task *task = rf_vb_caller;

    if (!task)
        return RF_VB_REAL(pthread_key_create)(key, destructor);
    if (task->side->key_count == RF_VB_MAX_KEYS)
        return EAGAIN;
    task->side->key_destructors[task->side->key_count] = destructor;
    *key = PTHREAD_KEYS_MAX + task->side->key_count++;
    return 0;
}

int pthread_key_delete(pthread_key_t key)
{
    if (!is_sides_key(key))
        return RF_VB_REAL(pthread_key_delete)(key);
    rf_vb_caller->side->key_destructors[key - PTHREAD_KEYS_MAX] = NULL;
    return 0;
}

void *pthread_getspecific(pthread_key_t key)
{
    return is_sides_key(key) ? (void *)rf_vb_caller->specifics[key - PTHREAD_KEYS_MAX]
                             : RF_VB_REAL(pthread_getspecific)(key);
}

int pthread_setspecific(pthread_key_t key, const void *value)
{
    if (!is_sides_key(key))
        return RF_VB_REAL(pthread_setspecific)(key, value);
    rf_vb_caller->specifics[key - PTHREAD_KEYS_MAX] = value;
    rf_vb_caller->side->skips_leak_check = true;
    return 0;
}

/* These would follow a pthread_t, and have nothing to change. */

int pthread_setname_np(pthread_t thread, const char *name)
{
    return rf_vb_caller ? 0 : RF_VB_REAL(pthread_setname_np)(thread, name);
}

int pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t *set)
{
    return rf_vb_caller ? 0 : RF_VB_REAL(pthread_setaffinity_np)(thread, size, set);
}

int pthread_setschedparam(pthread_t thread, int policy, const struct sched_param *parameters)
{
    return rf_vb_caller ? 0 : RF_VB_REAL(pthread_setschedparam)(thread, policy, parameters);
}

int pthread_getname_np(pthread_t thread, char *name, size_t room)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(pthread_getname_np)(thread, name, room);
    snprintf(name, room, "%s", rf_vb_caller->side->name);
    return 0;
}

int pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *set)
{
    if (rf_vb_caller)
        return sched_getaffinity(0, size, set) ? errno : 0;
    return RF_VB_REAL(pthread_getaffinity_np)(thread, size, set);
}

int pthread_getschedparam(pthread_t thread, int *policy, struct sched_param *parameters)
{
    if (!rf_vb_caller)
        return RF_VB_REAL(pthread_getschedparam)(thread, policy, parameters);
    *policy = SCHED_OTHER;
    *parameters = (struct sched_param){0};
    return 0;
}

/* This would tie the whole fuzzer to a core, for good. */
int sched_setaffinity(pid_t process, size_t size, const cpu_set_t *set)
{
    return rf_vb_caller ? 0 : RF_VB_REAL(sched_setaffinity)(process, size, set);
}
