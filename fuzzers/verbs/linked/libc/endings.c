/* The ends of threads and of sides, and the code that has asked to run then. */
#include "verbs/fiber.h"
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"

#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>
#include <unwind.h>

enum {
    LIBFUZZER_OUT_OF_MEMORY = 71, /* its exit status */
};

struct rf_vb_handler {
    struct rf_vb_handler *next;
    void (*call)(void *argument);
    void *argument;
};

extern char rf_vb_globals_start[], rf_vb_globals_end[];
extern void *__dso_handle;

int __cxa_atexit(void (*call)(void *), void *argument, void *module);
int __cxa_thread_atexit_impl(void (*call)(void *), void *argument, void *module);

static void add_handler(struct rf_vb_task *task, struct rf_vb_handler **list, void (*call)(void *),
                        void *argument)
{
    struct rf_vb_handler *handler = rf_scratch(rf_vb_run(task), sizeof(*handler));

    *handler = (struct rf_vb_handler){*list, call, argument};
    *list = handler;
}

/* A handler of atexit takes no argument, and a destructor takes its own type. */
__attribute__((no_sanitize("undefined"))) static void
call_workload(struct rf_vb_task *task, void (*call)(void *), void *argument)
{
    rf_vb_leave(&task);
    call(argument);
    rf_vb_enter();
}

static void run_handlers(struct rf_vb_task *task, struct rf_vb_handler **list)
{
    while (*list) {
        const struct rf_vb_handler *handler = *list;

        *list = handler->next;
        call_workload(task, handler->call, handler->argument);
    }
}

/* A handler of atexit, or an array's destructor, has no object by which to tell whose it is. */
static bool is_programs(const void *argument, const void *module)
{
    return !argument && (!module || module == &__dso_handle);
}

/* An object outside the side's own globals is made only once, and so must outlive the run. */
int __cxa_atexit(void (*call)(void *), void *argument, void *module)
{
    RF_VB_CALL(task);
    uintptr_t object = (uintptr_t)argument;
    bool is_global =
        object >= (uintptr_t)rf_vb_globals_start && object < (uintptr_t)rf_vb_globals_end;

    if (!task)
        return RF_VB_REAL(__cxa_atexit)(call, argument, module);
    if (is_global || is_programs(argument, module))
        add_handler(task, &task->side->exit_handlers, call, argument);
    return 0;
}

int __cxa_thread_atexit_impl(void (*call)(void *), void *argument, void *module)
{
    RF_VB_CALL(task);

    if (!task || !(rf_vb_is_thread_local((uintptr_t)argument) || is_programs(argument, module)))
        return RF_VB_REAL(__cxa_thread_atexit_impl)(call, argument, module);
    add_handler(task, &task->destructors, call, argument);
    return 0;
}

/* Sides */

static int statuses[RF_NODES]; /* with which each side is ending */

struct status_handler {
    void (*call)(int status, void *argument);
    void *argument;
    const int *status;
};

static void call_with_status(void *argument)
{
    const struct status_handler *handler = argument;

    handler->call(*handler->status, handler->argument);
}

RF_VB_REPLACEABLE int on_exit(void (*call)(int status, void *argument), void *argument)
{
    RF_VB_CALL(task);

    if (!task)
        return RF_VB_REAL(on_exit)(call, argument);

    struct status_handler *handler = rf_scratch(rf_vb_run(task), sizeof(*handler));

    *handler = (struct status_handler){call, argument, &statuses[task->side->node]};
    add_handler(task, &task->side->exit_handlers, call_with_status, handler);
    return 0;
}

void rf_vb_end_process(struct rf_vb_task *task, int status)
{
    statuses[task->side->node] = status;
    run_handlers(task, &task->destructors);
    run_handlers(task, &task->side->exit_handlers);
    rf_vb_exit(task, status);
}

void exit(int status)
{
    struct rf_vb_task *task = rf_vb_enter();

    if (task) {
        task->side->exits_in_place = true;
        rf_vb_end_process(task, status);
    }
    RF_VB_REAL(exit)(status);
    __builtin_unreachable();
}

void _exit(int status)
{
    struct rf_vb_task *task = rf_vb_enter();

    if (task) {
        task->side->exits_in_place = true;
        rf_vb_exit(task, status);
    }
    if (status == LIBFUZZER_OUT_OF_MEMORY)
        rf_after_fatal_report();
    RF_VB_REAL(_exit)(status);
    __builtin_unreachable();
}

void _Exit(int status)
{
    _exit(status);
}

/* Threads */

static void destroy_specifics(struct rf_vb_task *task)
{
    for (unsigned round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS; round++) {
        for (unsigned key = 0; key < task->side->key_count; key++) {
            void *value = (void *)task->specifics[key];

            task->specifics[key] = NULL;
            if (value && task->side->key_destructors[key])
                call_workload(task, task->side->key_destructors[key], value);
        }
    }
}

static bool is_last(const struct rf_vb_task *task)
{
    for (const struct rf_vb_task *other = task->side->world->tasks; other; other = other->next) {
        if (other->side == task->side && other != task)
            return false;
    }
    return true;
}

void rf_vb_end_thread(struct rf_vb_task *task, void *result)
{
    task->uncancellable = true;
    run_handlers(task, &task->destructors);
    destroy_specifics(task);
    if (is_last(task)) {
        task->side->skips_leak_check = true;
        rf_vb_end_process(task, 0);
    }
    rf_vb_task_end(task, result);
    __builtin_unreachable();
}

/* In C, pthread_cleanup_push sets a place to jump to. The code there calls the handler, and then
 * __pthread_unwind_next. */
__attribute__((noreturn)) static void run_next_cleanup(struct rf_vb_task *task)
{
    __pthread_unwind_buf_t *cleanup = task->cleanup;

    if (!cleanup)
        rf_vb_end_thread(rf_vb_enter(), task->result);
    task->cleanup = cleanup->__pad[0];
    RF_VB_REAL(_longjmp)((void *)cleanup->__cancel_jmp_buf, 1);
    __builtin_unreachable();
}

static _Unwind_Reason_Code before_frame(int version, _Unwind_Action actions,
                                        _Unwind_Exception_Class kind,
                                        struct _Unwind_Exception *exception,
                                        struct _Unwind_Context *frame, void *argument)
{
    struct rf_vb_task *task = argument;

    (void)version, (void)kind, (void)exception;
    if ((actions & _UA_END_OF_STACK) ||
        (task->cleanup && _Unwind_GetCFA(frame) > (uintptr_t)task->cleanup))
        run_next_cleanup(task);
    return _URC_NO_REASON;
}

void rf_vb_quit_thread(struct rf_vb_task *task, void *result, bool unwinds)
{
    struct _Unwind_Exception *exception = rf_scratch(rf_vb_run(task), sizeof(*exception));

    task->uncancellable = true;
    task->result = result;
    task->unwinds = unwinds;
    rf_vb_leave_cond(task);
    rf_vb_fiber_forget_frames();
    rf_vb_leave(&task);
    if (unwinds)
        _Unwind_ForcedUnwind(exception, before_frame, task);
    run_next_cleanup(task);
}

void pthread_exit(void *result)
{
    struct rf_vb_task *task = rf_vb_enter();

    if (task)
        rf_vb_quit_thread(task, result, true);
    RF_VB_REAL(pthread_exit)(result);
    __builtin_unreachable();
}

void __pthread_register_cancel(__pthread_unwind_buf_t *cleanup)
{
    struct rf_vb_task *task = rf_vb_caller;

    if (!task) {
        RF_VB_REAL(__pthread_register_cancel)(cleanup);
        return;
    }
    cleanup->__pad[0] = task->cleanup;
    task->cleanup = cleanup;
}

void __pthread_unregister_cancel(__pthread_unwind_buf_t *cleanup)
{
    if (rf_vb_caller)
        rf_vb_caller->cleanup = cleanup->__pad[0];
    else
        RF_VB_REAL(__pthread_unregister_cancel)(cleanup);
}

void __pthread_unwind_next(__pthread_unwind_buf_t *cleanup)
{
    struct rf_vb_task *task = rf_vb_enter();

    if (task)
        rf_vb_quit_thread(task, task->result, task->unwinds);
    RF_VB_REAL(__pthread_unwind_next)(cleanup);
    __builtin_unreachable();
}
