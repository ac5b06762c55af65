#include "targets/uverbs_host.h"

#include "targets/harness.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

RF_CHECK(uverbs_result, "uverbs-result-is-no-errno")
RF_CHECK(uverbs_readiness, "uverbs-readiness-wrong")
RF_CHECK(uverbs_left_over, "uverbs-left-over")

enum {
    MAX_ALLOCATION = 1 << 18,
    MAX_STEPS = 2000, /* a QP may retry for ever */
    MAX_ERRNO = 4095,
    WHY_BYTES = 96,
};

static void *allocate(void *context, size_t size)
{
    struct rf_uverbs_host *host = context;

    if (host->allocations_until_failure && --host->allocations_until_failure == 0)
        return NULL;
    return size > MAX_ALLOCATION ? NULL : malloc(size);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static int transmit(void *context, struct roce_packet *packet)
{
    struct rf_uverbs_host *host = context;

    if (host->packet_count == RF_UVERBS_PACKETS)
        return -ENOBUFS;
    host->packets[host->packet_count++] = packet;
    return 0;
}

static uint8_t *locate(struct rf_uverbs_host *host, uint64_t address, size_t length)
{
    bool inside = address <= RF_UVERBS_MEMORY && length <= RF_UVERBS_MEMORY - address;

    return inside ? host->memory + address : NULL;
}

static int copy(void *to, const void *from, size_t length)
{
    if (!to || !from)
        return -EFAULT;
    memcpy(to, from, length);
    return 0;
}

static int read_user(void *context, uint64_t address, void *bytes, size_t length)
{
    return copy(bytes, locate(context, address, length), length);
}

static int write_user(void *context, uint64_t address, const void *bytes, size_t length)
{
    return copy(locate(context, address, length), bytes, length);
}

static int read_memory(void *context, const struct roce_memory_access *access, void *bytes)
{
    if (access->region)
        return read_user(context, access->address, bytes, access->length);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): inline data comes by pointer */
    return copy(bytes, (const void *)(uintptr_t)access->address, access->length);
}

static int write_memory(void *context, const struct roce_memory_access *access, const void *bytes)
{
    return write_user(context, access->address, bytes, access->length);
}

static void refill(void *context, struct roce_qp *qp, struct roce_srq *srq)
{
    struct rf_uverbs_host *host = context;

    if (host->uverbs)
        roce_uverbs_refill(host->uverbs, qp, srq);
}

static void observe(void *context, const struct roce_event *event)
{
    struct rf_uverbs_host *host = context;

    if (host->uverbs)
        roce_uverbs_event(host->uverbs, event);
}

static void check_failed(void *context, const char *name, uint64_t value)
{
    (void)context;
    fprintf(stderr, "ASSERTION FAILED: %s\nvalue=%#" PRIx64 "\n", name, value);
}

static int open_channel(void *context, enum roce_file_kind kind, int *fd)
{
    struct rf_uverbs_host *host = context;

    (void)kind;
    for (*fd = RF_CM_FILE + 2; *fd < RF_UVERBS_FILES; ++*fd) {
        if (!host->open[*fd]) {
            host->open[*fd] = true;
            return 0;
        }
    }
    return -EMFILE;
}

static void set_ready(void *context, int fd, bool ready)
{
    struct rf_uverbs_host *host = context;

    if (!host->open[fd])
        rf_check_uverbs_readiness(NULL, "fd=%d is closed", fd);
    host->ready[fd] = ready;
}

static int map(void *context, int fd, struct roce_mapping *mapping)
{
    struct rf_uverbs_host *host = context;

    (void)fd;
    for (mapping->offset = 0; mapping->offset < RF_UVERBS_RINGS; mapping->offset++) {
        if (host->rings[mapping->offset].memory)
            continue;
        if (!(mapping->memory = allocate(host, mapping->size)))
            break;
        memset(mapping->memory, 0, mapping->size);
        host->rings[mapping->offset] = *mapping;
        return 0;
    }
    return -ENOMEM;
}

static void unmap(void *context, int fd, const struct roce_mapping *mapping)
{
    (void)fd;
    ((struct rf_uverbs_host *)context)->rings[mapping->offset].memory = NULL;
    free(mapping->memory);
}

void rf_uverbs_begin(struct rf_uverbs_host *host)
{
    static const struct roce_host engine_hooks = {
        .version = ROCE_HOST_VERSION,
        .allocate = allocate,
        .release = release,
        .transmit = transmit,
        .read_memory = read_memory,
        .write_memory = write_memory,
        .refill = refill,
        .event = observe,
        .check_failed = check_failed,
    };
    static const struct roce_uverbs_host hooks = {
        .open_channel = open_channel,
        .set_ready = set_ready,
        .map = map,
        .unmap = unmap,
        .read_user = read_user,
        .write_user = write_user,
    };
    const struct roce_device_attr attr = {
        .guid = 1, .gids = {roce_gid_from_ipv4(INADDR_LOOPBACK)}, .gid_count = 1};

    memset(host, 0, sizeof(*host));
    host->steps_left = MAX_STEPS;
    if (roce_engine_create(&engine_hooks, host, &host->engine) ||
        roce_device_add(host->engine, &attr, &host->device) ||
        roce_uverbs_create(host->engine, host->device, &hooks, host, &host->uverbs))
        rf_fatal("out of memory");
    for (int fd = RF_VERBS_FILE; fd < RF_CM_FILE + 2; fd++)
        rf_uverbs_reopen(host, fd);
}

static void deliver(struct rf_uverbs_host *host)
{
    for (size_t i = 0; i < host->packet_count; i++)
        roce_packet_loop_back(host->packets[i]);
    host->packet_count = 0;
}

void rf_uverbs_run(struct rf_uverbs_host *host, uint64_t nanoseconds)
{
    roce_engine_set_time(host->engine, host->now += nanoseconds);
    for (deliver(host); host->steps_left && roce_engine_step(host->engine, ROCE_WORK_ALL, 0);
         host->steps_left--)
        deliver(host);
    roce_uverbs_publish(host->uverbs);
}

void rf_uverbs_end(struct rf_uverbs_host *host)
{
    rf_uverbs_run(host, 0);
    roce_uverbs_destroy(host->uverbs);
    host->uverbs = NULL;
    deliver(host);
    roce_device_remove(host->device);
    do {
        while (host->packet_count)
            roce_packet_release(host->packets[--host->packet_count]);
    } while (roce_engine_step(host->engine, ROCE_WORK_ALL, 0));
    for (size_t i = 0; i < RF_UVERBS_RINGS; i++)
        if (host->rings[i].memory)
            rf_check_uverbs_left_over(NULL, "ring=%zu", i);
    if (roce_engine_destroy(host->engine))
        rf_check_uverbs_left_over(NULL, "objects of the engine");
}

void rf_uverbs_write(struct rf_uverbs_host *host, int fd, const uint8_t *bytes, size_t length)
{
    uint8_t *exact = malloc(length ? length : 1);

    if (!exact)
        rf_fatal("out of memory");

    int result = roce_uverbs_write(host->uverbs, fd, memcpy(exact, bytes, length), length);

    free(exact);
    if (result) {
        char why[WHY_BYTES];

        snprintf(why, sizeof(why), "command %d on file %d: %s", length ? bytes[0] : -1, fd,
                 strerror(-result));
        rf_harness_explain("failed", why);
    }
    if (result > 0 || result < -MAX_ERRNO)
        rf_check_uverbs_result(NULL, "result=%d", result);
    if (result == -EAGAIN && host->ready[fd])
        rf_check_uverbs_readiness(NULL, "fd=%d is ready, and would block", fd);
}

void rf_uverbs_read(struct rf_uverbs_host *host, int fd, size_t room)
{
    bool ready = host->ready[fd];
    int result = roce_uverbs_read(host->uverbs, fd, host->memory + RF_UVERBS_MEMORY - room, &room);

    if (result == (ready ? -EAGAIN : 0))
        rf_check_uverbs_readiness(NULL, "fd=%d ready=%d result=%d", fd, ready, result);
}

void rf_uverbs_reopen(struct rf_uverbs_host *host, int fd)
{
    enum roce_file_kind kind = fd == RF_VERBS_FILE ? ROCE_FILE_VERBS : ROCE_FILE_CM;

    roce_uverbs_close(host->uverbs, fd);
    host->ready[fd] = false;
    host->open[fd] = fd < RF_CM_FILE + 2 && roce_uverbs_open(host->uverbs, kind, fd) == 0;
}

void rf_uverbs_scribble(struct rf_uverbs_host *host, size_t ring, size_t offset,
                        const uint8_t *bytes, size_t length)
{
    const struct roce_mapping *mapping = &host->rings[ring % RF_UVERBS_RINGS];

    if (mapping->memory && offset < mapping->size)
        memcpy((uint8_t *)mapping->memory + offset, bytes,
               length < mapping->size - offset ? length : mapping->size - offset);
}

void rf_uverbs_append(struct rf_uverbs_host *host, size_t ring, const uint8_t *bytes, size_t length)
{
    struct rxe_queue_buf *queue = host->rings[ring % RF_UVERBS_RINGS].memory;

    if (!queue)
        return;

    size_t slot = queue->producer_index & queue->index_mask;

    rf_uverbs_scribble(host, ring, sizeof(*queue) + (slot << queue->log2_elem_size % 16), bytes,
                       length);
    queue->producer_index = (slot + 1) & queue->index_mask;
}
