/* A process's calls on its served descriptors and paths. */
#include "verbs/checks.h"
#include "verbs/device.h"
#include "verbs/spawned/spawned.h"
#include "verbs/streams.h"

#include <dirent.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static size_t at_most(size_t length, size_t most)
{
    return length < most ? length : most;
}

/* Tasks wait with their buffers in use, so each has one on its stack. It needs no red zones. */
__attribute__((no_sanitize("address"))) static long serve_read(struct rf_sp_thread *thread,
                                                               const long *args, int flags)
{
    char bytes[RF_SP_MAX_TRANSFER];
    long length =
        RF_SP_CALL(thread, recv((int)args[0], bytes, at_most(args[2], sizeof(bytes)), flags));

    return length > 0 && rf_sp_write(thread->process, args[1], bytes, length) ? -EFAULT : length;
}

static bool is_listen_command(const struct rf_vb_file *file, const void *bytes, size_t length)
{
    struct rdma_ucm_cmd_hdr header = {0};

    memcpy(&header, bytes, at_most(length, sizeof(header)));
    return file->type->waiting_call && header.cmd == RDMA_USER_CM_CMD_LISTEN;
}

__attribute__((no_sanitize("address"))) static long serve_write(struct rf_sp_thread *thread,
                                                                const long *args, int flags)
{
    const struct rf_vb_file *file = rf_vb_file(thread->task->side, (int)args[0]);
    char bytes[RF_SP_MAX_TRANSFER];
    size_t length = at_most(args[2], sizeof(bytes));

    if (rf_sp_read(thread->process, args[1], bytes, length))
        return -EFAULT;

    long result = RF_SP_CALL(thread, write((int)args[0], bytes, length));

    if (result > 0 && is_listen_command(file, bytes, length))
        thread->process->listens = true;
    if (result == -EPIPE && !(flags & MSG_NOSIGNAL))
        rf_sp_raise(thread->process, thread, (struct rf_sp_signal){.number = SIGPIPE});
    return result;
}

static long serve_path(struct rf_sp_thread *thread, const long *args, bool opening)
{
    struct rf_vb_side *side = thread->task->side;
    char path[PATH_MAX] = "";
    int at = (int)args[0];
    int error;

    if (rf_sp_read(thread->process, args[1], path, at_most(args[2], sizeof(path) - 1)))
        return -EFAULT;
    if (rf_vb_is_random_path(path))
        return opening ? rf_vb_random_open(side) : S_IFCHR;
    if (opening)
        return rf_vb_sysfs_open(thread->task, at, path);
    if (path[0])
        return rf_vb_sysfs_kind(side, at, path);
    if (rf_vb_stream(side, at, &error))
        return S_IFSOCK;
    return rf_vb_sysfs_is_folder(rf_vb_file(side, at)) ? S_IFDIR : S_IFCHR;
}

/* It gives one entry at a time. */
static long list_folder(struct rf_sp_thread *thread, const long *args)
{
    struct rf_vb_file *folder = rf_vb_file(thread->task->side, (int)args[0]);

    if (!rf_vb_sysfs_is_folder(folder))
        return -ENOTDIR;
    if ((size_t)args[2] < sizeof(struct dirent))
        return -EINVAL;

    struct dirent *entry = rf_vb_sysfs_next(folder);

    if (!entry)
        return 0;
    entry->d_reclen = sizeof(*entry);
    return rf_sp_write(thread->process, args[1], entry, sizeof(*entry)) ? -EFAULT
                                                                        : (long)sizeof(*entry);
}

static long seek(struct rf_sp_thread *thread, const long *args)
{
    struct rf_vb_file *file = rf_vb_file(thread->task->side, (int)args[0]);

    if (!rf_vb_sysfs_is_folder(file) || args[1] || args[2] != SEEK_SET)
        return -ESPIPE;
    rf_vb_sysfs_rewind(file);
    return 0;
}

static long count_waiting(struct rf_sp_thread *thread, int fd)
{
    int error;
    const struct rf_vb_stream *stream = rf_vb_stream(thread->task->side, fd, &error);

    return stream ? (long)rf_vb_stream_waiting(stream) : error;
}

static long give_pair(struct rf_sp_thread *thread, long error, const int *fds, long address)
{
    return error ? error : rf_sp_write(thread->process, address, fds, 2 * sizeof(*fds));
}

/* The process has all the rings mapped, and gets the offset of this one among them. */
static long map_ring(struct rf_sp_thread *thread, long offset)
{
    const char *ring = rf_vb_ring(thread->task->side, offset);

    thread->process->has_rings = true;
    return ring ? ring - (const char *)thread->process->program->shared : -EINVAL;
}

bool rf_sp_serve_files(struct rf_sp_thread *thread, const long *args, long *result)
{
    int fd = (int)args[0];
    int fds[2];

    switch (thread->request.kind) {
    case SYS_recvfrom:
        *result = serve_read(thread, args, (int)args[3]);
        return true;
    case SYS_sendto:
        *result = serve_write(thread, args, (int)args[3]);
        return true;
    case SYS_close:
        *result = RF_SP_CALL(thread, close(fd));
        return true;
    case RF_SP_OPEN:
    case RF_SP_PATH_KIND:
        *result = serve_path(thread, args, thread->request.kind == RF_SP_OPEN);
        return true;
    case SYS_getdents64:
        *result = list_folder(thread, args);
        return true;
    case SYS_lseek:
        *result = seek(thread, args);
        return true;
    case SYS_fcntl:
        *result = RF_SP_CALL(thread, fcntl(fd, (int)args[1], args[2]));
        return true;
    case SYS_ioctl:
        *result = count_waiting(thread, fd);
        return true;
    case SYS_pipe2:
        *result = give_pair(thread, RF_SP_CALL(thread, pipe2(fds, (int)args[1])), fds, args[0]);
        return true;
    case SYS_socketpair:
        *result =
            give_pair(thread, RF_SP_CALL(thread, socketpair(fd, (int)args[1], (int)args[2], fds)),
                      fds, args[3]);
        return true;
    case SYS_eventfd2:
        *result = RF_SP_CALL(thread, eventfd(args[0], (int)args[1]));
        return true;
    case SYS_mmap:
        *result = map_ring(thread, args[5]);
        return true;
    case RF_SP_WROTE_FILE:
        RF_VB_EACH_SIDE (side, thread->task->side->world) {
            if (side != thread->task->side)
                rf_vb_note_activity(side);
        }
        return true;
    default:
        return thread->request.kind == RF_SP_LAST_SNAPSHOT;
    }
}
