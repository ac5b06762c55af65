/* The signals that are pending in a process. It keeps its handlers and masks itself. */
#include "verbs/files.h"
#include "verbs/spawned/spawned.h"

#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

struct rf_sp_pending {
    struct rf_sp_pending *next;
    const struct rf_sp_thread *thread; /* NULL for any */
    struct rf_sp_signal signal;
};

struct signal_file {
    struct rf_vb_file file;
    struct rf_vb_file *next;
    uint64_t mask;
};

/* The link to the first of these signals that the thread can take; with NULL, that any can. */
static struct rf_sp_pending **find(struct rf_sp_process *process, const struct rf_sp_thread *thread,
                                   uint64_t wanted)
{
    struct rf_sp_pending **link = &process->pending;

    while (*link && !((wanted & rf_sp_signal_bit((*link)->signal.number)) &&
                      (!thread || !(*link)->thread || (*link)->thread == thread)))
        link = &(*link)->next;
    return link;
}

static uint64_t unblocked(const struct rf_sp_thread *thread)
{
    return ~(thread->request.blocked_signals | thread->awaited_signals);
}

static void update_files(struct rf_sp_process *process)
{
    for (struct rf_vb_file *file = process->signal_files; file;
         file = ((struct signal_file *)file)->next) {
        short events = *find(process, NULL, ((struct signal_file *)file)->mask) ? POLLIN : 0;

        if (events != file->events)
            rf_vb_file_set(file, events);
    }
}

/* As in Linux, a signal for the process goes to its first thread that does not block it. */
void rf_sp_interrupt_waits(struct rf_sp_process *process)
{
    uint64_t taken = 0;

    if (!process->pending && !process->interrupts)
        return;
    process->interrupts = process->pending;
    for (unsigned i = 0; i < RF_VB_MAX_TASKS; i++) {
        struct rf_sp_thread *thread = process->threads[i];

        if (!thread)
            continue;
        thread->task->cancelled = false;
        for (const struct rf_sp_pending *one = process->pending; one; one = one->next) {
            uint64_t bit = rf_sp_signal_bit(one->signal.number) & unblocked(thread);

            if (one->thread ? one->thread == thread && bit : bit & ~taken) {
                thread->task->cancelled = true;
                taken |= one->thread ? 0 : bit;
            }
        }
    }
}

void rf_sp_raise(struct rf_sp_process *process, struct rf_sp_thread *thread,
                 struct rf_sp_signal signal)
{
    uint64_t bit = rf_sp_signal_bit(signal.number);
    struct rf_sp_pending **link =
        signal.number < __SIGRTMIN ? find(process, thread, bit) : find(process, NULL, 0);
    const struct rf_sp_thread *first = thread ? thread : process->threads[0];

    if (*link || ((process->ignored_signals & bit) && (!first || (unblocked(first) & bit))))
        return;
    *link = rf_scratch(process->side->world->run, sizeof(**link));
    **link = (struct rf_sp_pending){NULL, thread, signal};
    update_files(process);
    rf_sp_interrupt_waits(process);
    rf_vb_note_activity(process->side);
}

static struct rf_sp_signal take(struct rf_sp_process *process, const struct rf_sp_thread *thread,
                                uint64_t wanted)
{
    struct rf_sp_pending **link = find(process, thread, wanted);
    const struct rf_sp_pending *pending = *link;

    if (!pending)
        return (struct rf_sp_signal){0};
    *link = pending->next;
    update_files(process);
    rf_sp_interrupt_waits(process);
    rf_sp_timers_resume(process, pending->signal.number);
    return pending->signal;
}

struct rf_sp_signal rf_sp_take_signal(struct rf_sp_thread *thread)
{
    thread->awaited_signals = 0;
    return take(thread->process, thread, unblocked(thread));
}

static bool has_awaited(void *subject)
{
    struct rf_sp_thread *thread = subject;

    return *find(thread->process, thread, thread->awaited_signals);
}

/* Its arguments are the set, where the signal goes, and the timeout. */
static long await_signal(struct rf_sp_thread *thread, const long *args)
{
    thread->awaited_signals = args[0];
    rf_sp_interrupt_waits(thread->process);
    if (!rf_vb_wait(thread->task, (struct rf_vb_wait){"sigwait", has_awaited, .subject = thread},
                    args[2]))
        return -EAGAIN;

    struct rf_sp_signal signal = take(thread->process, thread, args[0]);

    return rf_sp_write(thread->process, args[1], &signal, sizeof(signal)) ? -EFAULT : signal.number;
}

static ssize_t read_signal(struct rf_vb_file *file, void *bytes, size_t length, bool peek)
{
    struct signalfd_siginfo info = {0};

    if (peek || length < sizeof(info))
        return -EINVAL;

    struct rf_sp_signal signal =
        take(file->side->process, NULL, ((struct signal_file *)file)->mask);

    if (!signal.number)
        return -EAGAIN;
    info.ssi_signo = signal.number;
    info.ssi_code = signal.code;
    info.ssi_ptr = signal.value;
    memcpy(bytes, &info, sizeof(info));
    return sizeof(info);
}

static long set_signal_file(struct rf_sp_process *process, int fd, uint64_t mask, long flags)
{
    static const struct rf_vb_file_type type = {.read = read_signal};
    struct signal_file *file = (struct signal_file *)rf_vb_file(process->side, fd);

    if (fd >= 0 && (!file || file->file.type != &type))
        return -EINVAL;
    if (fd < 0) {
        file = rf_vb_file_create(process->side, &type, sizeof(*file), "signalfd");
        file->file.nonblocking = flags & SFD_NONBLOCK;
        file->next = process->signal_files;
        process->signal_files = &file->file;
        fd = rf_vb_file_install(&file->file);
    }
    file->mask = mask;
    update_files(process);
    return fd;
}

bool rf_sp_serve_signals(struct rf_sp_thread *thread, const long *args, long *result)
{
    struct rf_sp_process *process = thread->process;

    switch (thread->request.kind) {
    case RF_SP_SIGNAL:
        if (args[0])
            rf_sp_raise(process, args[1] < 0 ? NULL : process->threads[args[1] % RF_VB_MAX_TASKS],
                        (struct rf_sp_signal){(int)args[0], (int)args[2], args[3]});
        return true;
    case SYS_rt_sigtimedwait:
        *result = await_signal(thread, args);
        return true;
    case SYS_rt_sigpending:
        for (const struct rf_sp_pending *one = process->pending; one; one = one->next)
            *result |= one->thread && one->thread != thread
                           ? 0
                           : (long)rf_sp_signal_bit(one->signal.number);
        return true;
    case SYS_signalfd4:
        *result = set_signal_file(process, (int)args[0], args[1], args[3]);
        return true;
    default:
        return false;
    }
}
