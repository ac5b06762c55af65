/* What the engine and the uverbs layer get from the process. */
#include "exec/node/node.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

enum {
    /* Touching all of a huge region would hold the engine up until its peers time out. */
    TOUCHED_BYTES = 8 << 20,
    /* Programs for Linux's rxe expect the IP address at index 1, and others at index 0. */
    GID_COUNT = 2,
    /* Checking all of each buffer would cost as much as sending it. */
    CHECKED_BYTES = 256,
    USUAL_MAX_MAPPINGS = 65530,
    PROGRAMS_MAPPINGS = 5530, /* that we leave to it */
};

static void *pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): the ABI has numbers */
}

static int transmit(void *context, struct roce_packet *packet)
{
    struct roce_node *node = context;

    if (node->state == ROCE_NODE_JOINED) {
        roce_capture_sent(node, packet);
        roce_tell_daemon(node, ROCE_MESSAGE_SENT, packet);
        roce_faults_pass(node, packet);
    } else {
        roce_packet_release(packet);
    }
    return 0;
}

static int read_memory(void *context, const struct roce_memory_access *access, void *bytes)
{
    return ((struct roce_node *)context)->services->copy_from(access, bytes);
}

static int write_memory(void *context, const struct roce_memory_access *access, const void *bytes)
{
    const struct roce_node *node = context;

    roce_uverbs_written(node->uverbs, access);
    return node->services->copy_to(access, bytes);
}

/* Nothing is really pinned, but a range that the kernel could not pin is refused. */
int roce_node_pin(void *context, uint64_t address, uint64_t length, bool writable)
{
    uint64_t page = sysconf(_SC_PAGESIZE);
    uint64_t start = address & ~(page - 1);
    uint64_t span = address + length - start;
    int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

    (void)context;
    if (!span)
        return 0;
    if (span > INT64_MAX || msync(pointer(start), span, MS_ASYNC))
        return -EFAULT;
    if (madvise(pointer(start), 0, advice)) /* a kernel before 5.14 */
        return 0;
    if (madvise(pointer(start), span < TOUCHED_BYTES ? span : TOUCHED_BYTES, advice) ||
        madvise(pointer((address + length - 1) & ~(page - 1)), page, advice))
        return -EFAULT;
    return 0;
}

static void unpin(void *context, uint64_t address, uint64_t length)
{
    (void)context;
    (void)address;
    (void)length;
}

static void route(void *context, struct roce_route *packet)
{
    packet->source_port = ((struct roce_node *)context)->source_port;
    packet->ip_id = 0;
    packet->host_seals = true;
}

/* Connecting a UDP socket asks the routing table, and sends nothing. */
static int resolve(void *context, const struct roce_gid *destination, struct roce_gid *source)
{
    struct roce_node *node = context;
    const struct roce_settings *settings = &node->settings;
    struct roce_endpoint peer = roce_endpoint(destination, settings->port);

    *source = settings->address;
    if (roce_gid_is_ipv4(destination) != roce_gid_is_ipv4(source))
        return -EHOSTUNREACH;
    if (roce_gid_is_multicast(destination) || roce_is_loopback(destination))
        return 0;
    if (!settings->uses_udp) {
        const struct roce_peer *neighbour = roce_peer_at(node, destination);

        return neighbour && neighbour->shm ? 0 : -EHOSTUNREACH;
    }

    int fd = roce_socket_open(source, 0, 0);

    if (fd < 0)
        return -EHOSTUNREACH;

    int error = connect(fd, &peer.any, peer.length) ? -EHOSTUNREACH : 0;

    close(fd);
    return error;
}

static uint32_t owner(void *context)
{
    (void)context;
    return getpid();
}

static void refill(void *context, struct roce_qp *qp, struct roce_srq *srq)
{
    struct roce_node *node = context;

    if (node->uverbs)
        roce_uverbs_refill(node->uverbs, qp, srq);
}

static void note_call(struct roce_node *node, uint32_t object, const struct roce_call *call)
{
    switch (call->verb) {
    case ROCE_VERB_MR_REGISTER:
        node->services->watch(roce_handle(call->created), call->mr->addr, call->mr->length,
                              call->value);
        break;
    case ROCE_VERB_MR_REREGISTER:
        node->resources_changed = true;
        if (call->value & ROCE_REREG_TRANSLATION) {
            node->services->unwatch(object);
            node->services->watch(object, call->mr->addr, call->mr->length, false);
        }
        break;
    case ROCE_VERB_MR_DEREGISTER:
        node->services->unwatch(object);
        break;
    case ROCE_VERB_QP_ATTACH:
        roce_group_join(node, call->group);
        break;
    case ROCE_VERB_QP_DETACH:
        roce_group_leave(node, call->group);
        break;
    case ROCE_VERB_CQ_RESIZE:
        node->resources_changed = true;
        break;
    default:
        break;
    }
}

static void observe(void *context, const struct roce_event *event)
{
    struct roce_node *node = context;

    if (!node->uverbs)
        return;
    roce_uverbs_event(node->uverbs, event);
    if (event->type == ROCE_EVENT_CALL && !event->call.result)
        note_call(node, event->object, &event->call);
    if (event->type == ROCE_EVENT_QP_STATE && event->state.to == ROCE_QPS_ERR)
        node->has_failed_qp = true;
    if (event->type == ROCE_EVENT_CM_STATE && event->state.kind == ROCE_OBJECT_CM_ID &&
        event->state.to == ROCE_CM_ID_LISTEN)
        roce_node_announce_listener(node, event->object);
    if (event->type == ROCE_EVENT_QP_STATE || event->type == ROCE_EVENT_CM_STATE)
        node->resources_changed = true;
}

static void check_failed(void *context, const char *name, uint64_t value)
{
    (void)context;
    dprintf(STDERR_FILENO, "ASSERTION FAILED: %s\nvalue=%#" PRIx64 "\n", name, value);
}

/* Lets the kernel follow the pointer. Where a sandbox forbids that, only NULL is caught. */
static int copy_checked(void *to, const void *from, size_t length, bool to_user)
{
    struct iovec ours = {to_user ? (void *)from : to, length};
    struct iovec theirs = {to_user ? to : (void *)from, length};
    ssize_t copied =
        (to_user ? process_vm_writev : process_vm_readv)(getpid(), &ours, 1, &theirs, 1, 0);

    if (copied >= 0 || errno == EFAULT || !theirs.iov_base)
        return copied == (ssize_t)length ? 0 : -EFAULT;
    memcpy(to, from, length);
    return 0;
}

static int read_user(void *context, uint64_t address, void *bytes, size_t length)
{
    (void)context;
    return copy_checked(bytes, pointer(address), length, false);
}

static int write_user(void *context, uint64_t address, const void *bytes, size_t length)
{
    (void)context;
    return copy_checked(pointer(address), bytes, length, true);
}

static void created(void *context, const struct roce_uverbs_object *object)
{
    struct roce_node *node = context;

    node->resources_changed = true;
    roce_leftovers_add(node, object);
}

static void destroyed(void *context, const struct roce_uverbs_object *object)
{
    struct roce_node *node = context;

    node->resources_changed = true;
    roce_leftovers_remove(node, object->handle);
    node->services->destroyed(object, roce_uverbs_noun(object->kind),
                              roce_uverbs_destructor(object->kind));
}

static void misuse(void *context, enum roce_misuse kind, uint32_t handle, const char *text)
{
    static const char *const names[] = {
        [ROCE_MISUSE_CQ_OVERRUN] = ROCE_CHECK_CQ_OVERRUN,
        [ROCE_MISUSE_SEND_QUEUE_OVERRUN] = ROCE_CHECK_SEND_QUEUE_OVERRUN,
        [ROCE_MISUSE_BUFFER_CHANGED] = ROCE_CHECK_BUFFER_CHANGED,
    };
    const struct roce_node *node = context;
    struct roce_stack call = {0};

    (void)handle;
    if (kind == ROCE_MISUSE_SEND_QUEUE_OVERRUN)
        node->services->trace_call(&call);
    node->services->report(names[kind], text, &call);
}

static const struct roce_host engine_hooks = {
    .version = ROCE_HOST_VERSION,
    .allocate = roce_node_allocate,
    .release = roce_node_free,
    .transmit = transmit,
    .read_memory = read_memory,
    .write_memory = write_memory,
    .pin = roce_node_pin,
    .unpin = unpin,
    .claim_number = roce_node_claim,
    .release_number = roce_node_release,
    .route = route,
    .resolve = resolve,
    .owner = owner,
    .refill = refill,
    .event = observe,
    .check_failed = check_failed,
};

static const struct roce_uverbs_host uverbs_hooks = {
    .open_channel = roce_channel_open,
    .set_ready = roce_channel_set_ready,
    .map = roce_channel_map,
    .unmap = roce_channel_unmap,
    .read_user = read_user,
    .write_user = write_user,
    .admit = roce_faults_admit,
    .created = created,
    .destroyed = destroyed,
    .misuse = misuse,
    .read_registered = read_memory,
    .checked_bytes = CHECKED_BYTES,
    .pages_on_demand = true,
};

/* Each ring is mapped twice, and the kernel limits the mappings of a process. A QP has two rings,
 * but ours are made together, and count as one. */
static void fit_limits_to_host(struct roce_profile *profile)
{
    FILE *setting = fopen("/proc/sys/vm/max_map_count", "re");
    char text[sizeof("4294967295\n")];
    uint32_t mappings = USUAL_MAX_MAPPINGS;
    uint32_t *limits = profile->limits;

    if (setting && fgets(text, sizeof(text), setting))
        mappings = strtoul(text, NULL, 10);
    if (setting)
        fclose(setting);
    mappings -= roce_min(PROGRAMS_MAPPINGS, mappings / 2);
    limits[ROCE_LIMIT_QP] = roce_min(limits[ROCE_LIMIT_QP], mappings / 3);
    limits[ROCE_LIMIT_CQ] = roce_min(limits[ROCE_LIMIT_CQ], mappings / 2);
    limits[ROCE_LIMIT_SRQ] = roce_min(limits[ROCE_LIMIT_SRQ], mappings / 2);
}

int roce_node_make_engine(struct roce_node *node)
{
    const struct roce_device_attr attr = {
        .guid = node->shm->guid,
        .gids = {node->settings.address, node->settings.address},
        .gid_count = GID_COUNT,
        .mtu = node->shm->mtu,
        .udp_port = node->settings.port,
    };
    int error = roce_engine_create(&engine_hooks, node, &node->engine);

    node->profile = *node->settings.profile;
    fit_limits_to_host(&node->profile);
    if (!error)
        error = roce_device_add(node->engine, &attr, &node->device);
    if (!error)
        error = roce_uverbs_create(node->engine, node->device, &uverbs_hooks, node, &node->uverbs);
    if (error)
        node->engine = NULL;
    else
        roce_uverbs_set_profile(node->uverbs, &node->profile);
    node->random = node->settings.faults.seed;
    return error;
}
