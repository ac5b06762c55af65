/* What is done once: by pthread_once, and for C++'s static variables. The first task may wait in
 * the middle of it, and then the libraries would block the real thread for the second. */
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <pthread.h>

/* As the C library has them. */
enum {
    NOT_BEGUN,
    UNDER_WAY,
    DONE,
};

struct watch {
    unsigned node;
    void *flag;
};

static bool is_settled(void *subject)
{
    const struct watch *watch = subject;

    return *(const pthread_once_t *)rf_vb_locate(watch->node, watch->flag) != UNDER_WAY;
}

/* A guard's first byte says that it is done, and until then its second that it is under way. */
static bool is_guard_settled(void *subject)
{
    const struct watch *watch = subject;
    const char *guard = rf_vb_locate(watch->node, watch->flag);

    return guard[0] || !guard[1];
}

static void await(struct rf_vb_task *task, const char *call, bool (*settled)(void *), void *flag)
{
    struct watch watch = {task->side->node, flag};

    rf_vb_wait(task, (struct rf_vb_wait){call, settled, &watch, .local = true}, ROCE_NEVER);
}

/* std::call_once leaves its function in two thread-local variables of libstdc++, which the tasks
 * share. */
static void await_once(pthread_once_t *flag)
{
    RF_VB_CALL(task);
    void **function = dlsym(RTLD_DEFAULT, "_ZSt11__once_call");
    void **argument = dlsym(RTLD_DEFAULT, "_ZSt15__once_callable");
    void *kept[] = {function ? *function : NULL, argument ? *argument : NULL};

    await(task, "pthread_once", is_settled, flag);
    if (function && argument) {
        *function = kept[0];
        *argument = kept[1];
    }
}

/* After an exception, the next caller tries again. */
static void give_up(pthread_once_t *const *flag)
{
    if (**flag == UNDER_WAY)
        **flag = NOT_BEGUN;
}

int pthread_once(pthread_once_t *flag, void (*routine)(void))
{
    if (!rf_vb_caller)
        return RF_VB_REAL(pthread_once)(flag, routine);
    while (*flag == UNDER_WAY)
        await_once(flag);
    if (*flag == NOT_BEGUN) {
        pthread_once_t *const begun __attribute__((cleanup(give_up))) = flag;

        *begun = UNDER_WAY;
        routine();
        *begun = DONE;
    }
    return 0;
}

__attribute__((weak)) int __real___cxa_guard_acquire(void *guard);
int __wrap___cxa_guard_acquire(void *guard);

int __wrap___cxa_guard_acquire(void *guard)
{
    RF_VB_CALL(task);

    if (task)
        await(task, "the initialization of a static variable", is_guard_settled, guard);
    rf_vb_leave(&task); /* its locks are the task's, as those of its counterpart are */
    return __real___cxa_guard_acquire(guard);
}
