/* A process's threads. Its C library makes all their locks and joins of futexes. */
#include "verbs/checks.h"
#include "verbs/libc/real.h"
#include "verbs/spawned/spawned.h"

#include <sys/random.h>
#include <sys/syscall.h>

struct rf_sp_thread *rf_sp_thread_create(struct rf_sp_process *process, struct rf_vb_task *task,
                                         unsigned index)
{
    struct rf_sp_thread *thread = rf_scratch(rf_vb_run(task), sizeof(*thread));

    thread->process = process;
    thread->task = task;
    thread->index = index;
    thread->request.kind = UINT32_MAX;
    thread->request.blocked_signals = UINT64_MAX;
    process->threads[index] = thread;
    process->thread_count++;
    return task->thread = thread;
}

static void *run_thread(void *unused)
{
    (void)unused;
    rf_sp_serve(rf_vb_enter()->thread);
}

/* The real thread is waiting for its first turn. */
static void start_thread(struct rf_sp_thread *parent, unsigned index)
{
    struct rf_vb_task *task =
        index < RF_VB_MAX_TASKS ? rf_vb_task_start(parent->task->side, run_thread, NULL) : NULL;

    if (!task)
        rf_vb_unserved(parent->task, "pthread_create for more than 64 threads in all");
    rf_sp_thread_create(parent->process, task, index);
    rf_vb_fault_point(parent->task);
}

static long wake(struct rf_sp_process *process, long word, uint64_t mask, long most)
{
    long woken = 0;

    for (struct rf_vb_task *task = process->side->world->tasks; task && woken < most;
         task = task->next) {
        if (task->side == process->side && task->cond && (long)task->cond == word &&
            (task->thread->futex_mask & mask)) {
            task->cond = NULL;
            woken++;
        }
    }
    if (woken)
        rf_vb_note_activity(process->side);
    return woken;
}

static bool is_woken(void *task)
{
    return !((const struct rf_vb_task *)task)->cond;
}

static struct rf_vb_task *task_at(const struct rf_sp_process *process, long index)
{
    return index >= 0 && index < RF_VB_MAX_TASKS && process->threads[index]
               ? process->threads[index]->task
               : NULL;
}

/* Its arguments are the word, the mask, the timeout, and what the word is: the index of the thread
 * that is joined, or -1; and whether it is a mutex, with the index of the thread that holds that.
 */
static long await_futex(struct rf_sp_thread *thread, const long *args)
{
    const struct rf_vb_stack *stack = &thread->request.stack;
    struct rf_vb_task *task = thread->task;
    const struct rf_vb_task *holder = task_at(thread->process, args[5]);
    const char *call = args[4]        ? "pthread_mutex_lock"
                       : args[3] >= 0 ? "pthread_join"
                                      : "a condition variable, semaphore or futex";

    /* Besides its mutexes, rdma-core waits only for acknowledgements. */
    if (args[4] || !stack->depth || !rf_vb_in_rdma_core(stack->frames[0]))
        task->destroyed.handle = 0;
    thread->futex_mask = args[1];
    thread->mutex_owner = holder ? (int)holder->number + 1 : INT_MAX;
    task->mutex_owner = args[4] ? &thread->mutex_owner : NULL;
    task->joins = task_at(thread->process, args[3]);
    task->cond = rf_sp_pointer(args[0]);

    bool woken = rf_vb_wait(
        task, (struct rf_vb_wait){call, is_woken, task, .cancellable = true, .local = true},
        args[2] ? (uint64_t)args[2] : 1);

    task->cond = NULL;
    task->mutex_owner = NULL;
    return woken ? 0 : -ETIMEDOUT;
}

/* The kernel clears the word by which it is joined, and the process waits for that by itself. */
__attribute__((noreturn)) static void end_thread(struct rf_sp_thread *thread, long word)
{
    struct rf_sp_process *process = thread->process;

    process->threads[thread->index] = NULL;
    process->thread_count--;
    wake(process, word, UINT64_MAX, LONG_MAX);
    rf_vb_task_end(thread->task, NULL);
    __builtin_unreachable();
}

void rf_vb_end_thread(struct rf_vb_task *task, void *result)
{
    (void)result;
    end_thread(task->thread, 0);
}

static long draw(struct rf_sp_thread *thread, long address, size_t length)
{
    char bytes[RF_SP_OUTPUT_ROOM];
    long drawn =
        RF_SP_CALL(thread, getrandom(bytes, length < sizeof(bytes) ? length : sizeof(bytes), 0));

    return rf_sp_write(thread->process, address, bytes, drawn) ? -EFAULT : drawn;
}

bool rf_sp_serve_threads(struct rf_sp_thread *thread, const long *args, long *result)
{
    switch (thread->request.kind) {
    case SYS_clone:
        start_thread(thread, args[0]);
        return true;
    case SYS_exit:
        end_thread(thread, args[0]);
    case SYS_futex:
        *result = await_futex(thread, args);
        return true;
    case RF_SP_WAKE:
        *result = wake(thread->process, args[0], args[1], args[2]);
        rf_vb_fault_point(thread->task);
        return true;
    case RF_SP_LOCK:
        rf_vb_maybe_switch(thread->task);
        return true;
    case SYS_getrandom:
        *result = draw(thread, args[0], args[1]);
        return true;
    default:
        return false;
    }
}
