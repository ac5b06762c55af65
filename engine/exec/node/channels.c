/* The descriptors that the program gets. A verbs file is a memfd, so that mmap needs no help.
 * Each other is a socket connected to itself, which holds one byte while an event waits: poll,
 * epoll, O_NONBLOCK, signals and a blocking read then all behave as on the kernel's files. */
#include "exec/node/node.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct channel {
    struct roce_entry entry; /* its number is the descriptor */
    struct roce_list link;
    enum roce_file_kind kind;
    uint64_t size; /* of a verbs file; an offset is never used twice */
};

static struct channel *find(const struct roce_node *node, int fd)
{
    struct roce_entry *entry = roce_table_find(&node->channels_by_fd, fd);

    return entry ? ROCE_CONTAINER_OF(entry, struct channel, entry) : NULL;
}

/* Returns -1 and sets errno on failure. */
static int make_descriptor(enum roce_file_kind kind)
{
    if (kind == ROCE_FILE_VERBS) {
        int file = memfd_create("rocefuzz-uverbs", MFD_CLOEXEC);

        if (file >= 0)
            fchmod(file, ROCE_VERBS_FILE_MODE);
        return file;
    }

    struct sockaddr_un name = {.sun_family = AF_UNIX};
    struct sockaddr *address = (struct sockaddr *)&name;
    socklen_t length = sizeof(name);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && (bind(fd, address, sizeof(name.sun_family)) ||
                    getsockname(fd, address, &length) || connect(fd, address, length))) {
        close(fd);
        return -1;
    }
    return fd;
}

int roce_channel_open(void *context, enum roce_file_kind kind, int *fd)
{
    struct roce_node *node = context;

    *fd = make_descriptor(kind);
    if (*fd < 0)
        return -errno;

    struct channel *channel = malloc(sizeof(*channel));
    int error = channel ? node->services->claim_file(*fd) : -ENOMEM;

    if (error) {
        free(channel);
        close(*fd);
        return error;
    }
    roce_channel_forget(node, *fd);
    *channel = (struct channel){.kind = kind};
    roce_table_insert(node->engine, &node->channels_by_fd, &channel->entry, *fd);
    roce_list_append(&node->channels, &channel->link);
    return 0;
}

void roce_channel_forget(struct roce_node *node, int fd)
{
    struct channel *channel = find(node, fd);

    if (!channel)
        return;
    roce_table_remove(node->engine, &node->channels_by_fd, &channel->entry);
    roce_list_remove(&channel->link);
    free(channel);
}

/* A fresh byte each time wakes the next reader, and gives epoll its edge. */
void roce_channel_set_ready(void *context, int fd, bool ready)
{
    char token = 0;

    (void)context;
    recv(fd, &token, sizeof(token), MSG_DONTWAIT);
    if (ready)
        send(fd, &token, sizeof(token), MSG_DONTWAIT | MSG_NOSIGNAL);
}

int roce_channel_map(void *context, int fd, struct roce_mapping *mapping)
{
    struct channel *channel = find(context, fd);
    uint32_t page = sysconf(_SC_PAGESIZE);

    mapping->size = (mapping->size + page - 1) & ~(page - 1);
    mapping->offset = channel->size;
    if (ftruncate(fd, (off_t)(mapping->offset + mapping->size)))
        return -ENOMEM;
    mapping->memory =
        mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)mapping->offset);
    if (mapping->memory == MAP_FAILED)
        return -ENOMEM;
    channel->size += mapping->size;
    return 0;
}

void roce_channel_unmap(void *context, int fd, const struct roce_mapping *mapping)
{
    const struct roce_node *node = context;

    munmap(mapping->memory, mapping->size);
    if (node->state != ROCE_NODE_FORKED)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)mapping->offset,
                  mapping->size);
}

void roce_channels_renew(struct roce_node *node)
{
    ROCE_LIST_EACH (link, &node->channels) {
        const struct channel *channel = ROCE_CONTAINER_OF(link, struct channel, link);
        int fd = (int)channel->entry.number;
        int fresh = make_descriptor(channel->kind);

        if (fresh < 0) {
            close(fd);
            continue;
        }
        fcntl(fresh, F_SETFL, fcntl(fd, F_GETFL));
        dup3(fresh, fd, O_CLOEXEC);
        close(fresh);
    }
}
