/* What a side takes from the real process: descriptors, streams and mappings. All go back when
 * the run ends. */
#include "verbs/device.h"
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum resource_kind {
    DESCRIPTOR,
    STREAM,
    MAPPING,
    HOLE, /* a part of a mapping that the side has unmapped, and that we keep for the check */
};

struct rf_vb_resource {
    struct rf_vb_resource *next;
    enum resource_kind kind;
    int fd;
    void *start; /* or the stream */
    size_t length;
    struct rf_vb_stack unmapped;
};

static struct rf_vb_resource *track(struct rf_vb_side *side, struct rf_vb_resource what)
{
    struct rf_vb_resource *resource = rf_scratch(side->world->run, sizeof(*resource));

    *resource = what;
    resource->next = side->resources;
    side->resources = resource;
    return resource;
}

static bool untrack(struct rf_vb_side *side, struct rf_vb_resource what)
{
    for (struct rf_vb_resource **link = &side->resources; *link; link = &(*link)->next) {
        if ((*link)->kind == what.kind && (*link)->fd == what.fd && (*link)->start == what.start) {
            *link = (*link)->next;
            return true;
        }
    }
    return false;
}

void rf_vb_track_fd(struct rf_vb_side *side, int fd)
{
    if (fd >= rf_vb_first_fd)
        rf_fatal("the process has too many open files for a verbs workload");
    track(side, (struct rf_vb_resource){.kind = DESCRIPTOR, .fd = fd});
}

void rf_vb_untrack_fd(struct rf_vb_side *side, int fd)
{
    untrack(side, (struct rf_vb_resource){.kind = DESCRIPTOR, .fd = fd});
}

static ssize_t read_served(void *cookie, char *bytes, size_t length)
{
    struct rf_vb_file *file = cookie;

    return rf_vb_result(file->type->read(file, bytes, length, false));
}

static int close_served(void *cookie)
{
    const struct rf_vb_file *file = cookie;

    rf_vb_file_close(file->side, file->fd);
    return 0;
}

/* The files that come here never block. */
static FILE *open_served(struct rf_vb_task *task, const char *path)
{
    struct rf_vb_side *side = task->side;
    int kind = rf_vb_is_random_path(path) ? 0 : rf_vb_sysfs_kind(side, AT_FDCWD, path);
    int fd = kind < 0 ? kind : -EACCES;

    if (kind == 0 || kind == S_IFREG)
        fd = kind ? rf_vb_sysfs_open(task, AT_FDCWD, path) : rf_vb_random_open(side);

    struct rf_vb_file *file = rf_vb_file(side, (int)rf_vb_result(fd));
    cookie_io_functions_t calls = {.read = read_served, .close = close_served};
    FILE *stream = file ? fopencookie(file, "r", calls) : NULL;

    if (stream)
        stream->_fileno = fd; /* C++'s streams read from it */
    return stream;
}

FILE *fopen(const char *path, const char *mode)
{
    RF_VB_CALL(task);
    FILE *stream = task && (rf_vb_is_random_path(path) || rf_vb_is_device_path(path))
                       ? open_served(task, path)
                       : RF_VB_REAL(fopen)(path, mode);

    if (task && stream)
        track(task->side, (struct rf_vb_resource){.kind = STREAM, .start = stream});
    return stream;
}

int fclose(FILE *stream)
{
    RF_VB_CALL(task);

    if (task && (stream == stdin || stream == stdout || stream == stderr))
        return 0;
    if (task && !untrack(task->side, (struct rf_vb_resource){.kind = STREAM, .start = stream}))
        rf_vb_untrack_fd(task->side, fileno(stream));
    return RF_VB_REAL(fclose)(stream);
}

void *mmap(void *hint, size_t length, int protection, int flags, int fd, off_t offset)
{
    RF_VB_CALL(task);

    if (rf_vb_serves(task, fd)) {
        void *ring = rf_vb_ring(task->side, offset);

        if (!ring)
            errno = EINVAL;
        return ring ? ring : MAP_FAILED;
    }

    void *start = RF_VB_REAL(mmap)(hint, length, protection, flags, fd, offset);

    if (task && start != MAP_FAILED && !(flags & MAP_FIXED))
        track(task->side,
              (struct rf_vb_resource){.kind = MAPPING, .start = start, .length = length});
    return start;
}

static const struct rf_vb_resource *find_range(const struct rf_vb_side *side,
                                               enum resource_kind kind, uint64_t address,
                                               uint64_t length)
{
    for (const struct rf_vb_resource *resource = side->resources; resource;
         resource = resource->next) {
        uint64_t start = (uintptr_t)resource->start;

        if (resource->kind == kind && start < address + length &&
            address < start + resource->length)
            return resource;
    }
    return NULL;
}

int munmap(void *start, size_t length)
{
    RF_VB_CALL(task);

    /* A ring goes with its queue. */
    if (task && rf_vb_in_rdma_core(__builtin_return_address(0)))
        return 0;
    if (!task || !find_range(task->side, MAPPING, (uintptr_t)start, length))
        return RF_VB_REAL(munmap)(start, length);
    if (mmap(start, length, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
        MAP_FAILED)
        return -1;

    struct rf_vb_resource hole = {.kind = HOLE, .start = start, .length = length};

    rf_vb_stack_take(&hole.unmapped);
    track(task->side, hole);
    return 0;
}

const struct rf_vb_stack *rf_vb_unmapped(const struct rf_vb_side *side, uint64_t address,
                                         uint64_t length)
{
    const struct rf_vb_resource *hole = find_range(side, HOLE, address, length);

    return hole ? &hole->unmapped : NULL;
}

void rf_vb_resources_end(struct rf_vb_side *side)
{
    for (const struct rf_vb_resource *resource = side->resources; resource;
         resource = resource->next) {
        if (resource->kind == DESCRIPTOR)
            close(resource->fd);
        else if (resource->kind == STREAM)
            fclose(resource->start);
        else if (resource->kind == MAPPING)
            munmap(resource->start, resource->length);
    }
    side->resources = NULL;
}
