#include "verbs/files.h"
#include "verbs/story.h"

#include <sys/socket.h>

void *rf_vb_file_create(struct rf_vb_side *side, const struct rf_vb_file_type *type, size_t size,
                        const char *noun)
{
    struct rf_vb_file *file = rf_scratch(side->world->run, size);

    file->type = type;
    file->side = side;
    file->timeout = ROCE_NEVER;
    file->noun = noun;
    return file;
}

static int take_fd(struct rf_vb_file *file, int least)
{
    struct rf_vb_side *side = file->side;

    for (int i = least > rf_vb_first_fd ? least - rf_vb_first_fd : 0; i < RF_VB_MAX_FILES; i++) {
        if (!side->files[i] && !rf_vb_is_real_fd(side, i)) {
            side->files[i] = file;
            side->fds_changed = true;
            return rf_vb_first_fd + i;
        }
    }
    return -EMFILE;
}

int rf_vb_file_install(struct rf_vb_file *file)
{
    int fd = take_fd(file, 0);

    file->fd = fd < 0 ? 0 : fd;
    return fd;
}

struct rf_vb_file *rf_vb_file(const struct rf_vb_side *side, int fd)
{
    unsigned index = (unsigned)fd - rf_vb_first_fd;

    return index < RF_VB_MAX_FILES ? side->files[index] : NULL;
}

int rf_vb_file_close(struct rf_vb_side *side, int fd)
{
    struct rf_vb_file *file = rf_vb_file(side, fd);

    if (!file)
        return -EBADF;
    side->fds_changed = true;
    if (file->copies) {
        file->copies--;
        side->files[fd - rf_vb_first_fd] = NULL;
        for (file->fd = rf_vb_first_fd; rf_vb_file(side, file->fd) != file;)
            file->fd++;
        return 0;
    }
    if (file->type->close)
        file->type->close(file);
    side->files[fd - rf_vb_first_fd] = NULL;
    /* As in the kernel, a task that waits on it goes on waiting. */
    file->fd = 0;
    file->events = 0;
    return 0;
}

int rf_vb_file_copy(struct rf_vb_side *side, int fd, int least)
{
    struct rf_vb_file *file = rf_vb_file(side, fd);
    int copy = file ? take_fd(file, least) : -EBADF;

    if (copy >= 0)
        file->copies++;
    return copy;
}

void rf_vb_file_set(struct rf_vb_file *file, short events)
{
    file->events = events;
    file->changes++;
    rf_vb_note_activity(file->side);
}

static bool is_readable(void *file)
{
    return ((const struct rf_vb_file *)file)->events & POLLIN;
}

int rf_vb_file_wait(struct rf_vb_task *task, struct rf_vb_file *file, const char *call,
                    bool nonblocking)
{
    struct rf_vb_wait wait = {call, .subject = file, .fd = file->fd};

    if (nonblocking || file->nonblocking) {
        rf_vb_idle(task, wait);
        return -EAGAIN;
    }
    wait.ready = is_readable;
    return rf_vb_wait(task, wait, file->timeout) ? 0 : -EAGAIN;
}

/* A loop that takes the end of a stream for a short transfer waits for what cannot come. */
static void meet_end(struct rf_vb_task *task, struct rf_vb_file *file, const char *call)
{
    rf_vb_idle(task, (struct rf_vb_wait){call, .subject = &file->events, .fd = file->fd});
}

static ssize_t tell_transfer(struct rf_vb_task *task, const struct rf_vb_file *file,
                             const char *call, ssize_t result)
{
    if (result >= 0 && !file->destructor)
        rf_vb_tell_transfer(task, call, file, result);
    return result;
}

static ssize_t read_once(struct rf_vb_task *task, struct rf_vb_file *file, void *bytes,
                         size_t length, int flags)
{
    const char *call = file->type->waiting_call ? file->type->waiting_call : "read";

    for (;;) {
        ssize_t result = file->type->read(file, bytes, length, flags & MSG_PEEK);

        if (result == 0 && length)
            meet_end(task, file, "read, past the end,");
        if (result != -EAGAIN || rf_vb_file_wait(task, file, call, flags & MSG_DONTWAIT))
            return tell_transfer(task, file, "read", result);
    }
}

ssize_t rf_vb_file_read(struct rf_vb_task *task, int fd, void *bytes, size_t length, int flags)
{
    struct rf_vb_file *file = rf_vb_file(task->side, fd);
    size_t done = 0;

    if (!file || !file->uncounted)
        rf_vb_fault_point(task);
    file = rf_vb_file(task->side, fd); /* another task may have closed it */
    if (!file || !file->type->read)
        return file ? -EINVAL : -EBADF;
    do {
        ssize_t result = read_once(task, file, (char *)bytes + done, length - done, flags);

        if (result <= 0)
            return done ? (ssize_t)done : result;
        done += result;
    } while ((flags & MSG_WAITALL) && !(flags & MSG_PEEK) && done < length);
    return (ssize_t)done;
}

ssize_t rf_vb_file_write(struct rf_vb_task *task, int fd, const void *bytes, size_t length)
{
    struct rf_vb_file *file = rf_vb_file(task->side, fd);

    if (!file || !file->uncounted)
        rf_vb_fault_point(task);
    file = rf_vb_file(task->side, fd);
    if (!file || !file->type->write)
        return file ? -EINVAL : -EBADF;
    for (;;) {
        ssize_t result = file->type->write(file, bytes, length);

        if (result == -EPIPE)
            meet_end(task, file, "write, past the end,");
        if (result != -EAGAIN || rf_vb_file_wait(task, file, file->type->waiting_call, false))
            return tell_transfer(task, file, "write", result);
    }
}
