/* The calls that the preloaded library makes, and the node's life: joining, forking, breaking. */
#include "exec/node/node.h"

#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    FIRST_SOURCE_PORT = 0xc000,
};

static struct roce_node the_node;

/* The sanitizer's runtime arrives with this library, in a program that knows nothing of it. The
 * program's leaks and signals stay its own. */
ROCE_EXPORT const char *__asan_default_options(void);
ROCE_EXPORT const char *__ubsan_default_options(void);

const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0:detect_leaks=0:use_sigaltstack=0:allocator_may_return_null=1:"
           "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:quarantine_size_mb=16:malloc_context_"
           "size=8";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

static void close_file(struct roce_node *node, enum roce_node_file file)
{
    if (node->files[file] >= 0)
        close(node->files[file]);
    node->files[file] = -1;
}

static void close_files(struct roce_node *node)
{
    for (int file = 0; file < ROCE_NODE_FILES; file++)
        close_file(node, file);
    roce_groups_close(node);
    roce_peers_close_files(node);
}

static void drop_links(struct roce_node *node)
{
    roce_peers_detach(node);
    roce_inbox_close(node);
}

void roce_node_break(struct roce_node *node)
{
    roce_complain(0, "the daemon of this address has gone, and the device with it");
    node->state = ROCE_NODE_BROKEN;
    node->shm->closed = true;
    drop_links(node);
    close_file(node, ROCE_NODE_DAEMON);
    close_file(node, ROCE_NODE_RECEIVER);
    roce_groups_close(node);
    roce_device_remove(node->device);
}

/* Takes a descriptor or a negative errno, and returns 0 or that. */
static int keep_result(struct roce_node *node, enum roce_node_file file, int result)
{
    node->files[file] = result < 0 ? -1 : result;
    return result < 0 ? result : 0;
}

/* The same for the result of a system call. */
static int keep(struct roce_node *node, enum roce_node_file file, int fd)
{
    return keep_result(node, file, fd < 0 ? -errno : fd);
}

static int take_slot(struct roce_node *node)
{
    struct roce_message message = {.kind = ROCE_MESSAGE_JOIN};
    int error = keep(node, ROCE_NODE_RESOURCES, memfd_create("rocefuzz-resources", MFD_CLOEXEC));
    struct roce_passed_files files = {1, {node->files[ROCE_NODE_RESOURCES]}};

    if (!error)
        error = keep_result(node, ROCE_NODE_DAEMON, roce_daemon_socket(0));
    if (!error)
        error = roce_daemon_ask(node->files[ROCE_NODE_DAEMON], &node->settings,
                                &node->settings.address, &message, &files);
    if (error || !files.count)
        return error ? error : -EUSERS;
    node->files[ROCE_NODE_SHM] = files.fds[0];
    node->files[ROCE_NODE_RECEIVER] = files.count > 1 ? files.fds[1] : -1;
    roce_shm_unmap(node->shm);
    node->shm = roce_shm_map(files.fds[0]);
    node->slot = message.sender;
    node->source_port = FIRST_SOURCE_PORT + node->slot;
    return node->shm ? 0 : -ENOMEM;
}

/* As a NIC does, each process sends from a port of its own. */
static int open_sender(struct roce_node *node)
{
    int fd = roce_socket_open(&node->settings.address, 0, 0);
    struct roce_endpoint local = {.length = sizeof(local.ipv6)};
    int interface = (int)node->shm->interface_index;
    struct roce_gid address;

    if (fd < 0)
        return fd;
    node->files[ROCE_NODE_SENDER] = fd;
    if (getsockname(fd, &local.any, &local.length))
        return -errno;
    node->source_port = roce_endpoint_split(&local.any, &address);
    if (roce_gid_is_ipv4(&address))
        return setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &local.ipv4.sin_addr,
                          sizeof(local.ipv4.sin_addr))
                   ? -errno
                   : 0;
    return setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, &interface, sizeof(interface)) ? -errno
                                                                                          : 0;
}

static int open_own_files(struct roce_node *node)
{
    struct epoll_event daemon = {.events = EPOLLIN};
    int error = node->settings.uses_udp ? open_sender(node) : 0;

    if (!error)
        error =
            keep_result(node, ROCE_NODE_BELL, roce_bell_open(&node->shm->slots[node->slot].bell));
    if (!error)
        error = keep(node, ROCE_NODE_ALARM, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!error)
        error = keep(node, ROCE_NODE_OTHER_SOCKETS, epoll_create1(EPOLL_CLOEXEC));
    if (!error && epoll_ctl(node->files[ROCE_NODE_OTHER_SOCKETS], EPOLL_CTL_ADD,
                            node->files[ROCE_NODE_DAEMON], &daemon))
        error = -errno;
    return error ? error : roce_capture_open(node);
}

static void announce(struct roce_node *node)
{
    struct roce_slot *slot = &node->shm->slots[node->slot];

    slot->source_port = node->source_port;
    slot->capture = node->capture;
    slot->sleep = (slot->sleep | 1) + 1;
    /* What is left in the slot's FIFOs was for an earlier generation, and will be dropped. */
    node->inbox.incomplete = true;
    slot->generation = node->generation = slot->generation | 1;
    /* A peer's timewait remembers the ids of an earlier process in this slot. */
    node->next_number[ROCE_NUMBER_CM_ID] = roce_random();
    if (node->settings.uses_udp)
        node->next_number[ROCE_NUMBER_QP] = roce_random();
    node->resources_due = ROCE_NEVER;
}

static const char *why_not_joined(int error)
{
    if (error == -EUSERS)
        return "too many processes share its address; give some another with --addr";
    if (error == -ECONNREFUSED || error == -ECONNRESET)
        return "the `rocefuzz exec` that started this program has ended";
    return error == -EACCES ? "its address is another user's" : strerror(-error);
}

static int join(struct roce_node *node)
{
    int error = node->engine ? 0 : roce_settings_load(&node->settings);

    if (error)
        return error;
    error = take_slot(node);
    if (!error)
        error = open_own_files(node);
    if (!error && !node->engine)
        error = roce_node_make_engine(node);
    if (!error)
        error = roce_progress_start(node);
    if (error) {
        close_files(node);
        return roce_complain(-ENODEV, "cannot open %s: %s", node->settings.profile->device_name,
                             why_not_joined(error));
    }
    announce(node);
    node->state = ROCE_NODE_JOINED;
    return 0;
}

/* Put off from the fork, since most children never use the device. */
static void leave_parent(struct roce_node *node)
{
    drop_links(node);
    roce_channels_renew(node);
    roce_uverbs_disown(node->uverbs);
    roce_leftovers_disown(node);
    roce_faults_release_due(node, ROCE_NEVER);
    /* The parent's connections end here in silence, and their timers run out at once. */
    for (uint64_t due = 0; due != ROCE_NEVER; due = roce_engine_next_deadline(node->engine)) {
        uint64_t now = roce_clock() + node->clock_offset;

        if (due > now)
            node->clock_offset += due - now;
        roce_engine_set_time(node->engine, due);
        while (roce_engine_step(node->engine, ROCE_WORK_ALL, 0))
            continue;
    }
    node->state = ROCE_NODE_APART;
}

/* Locks, whether or not it succeeds. */
static int enter(struct roce_node *node, bool needs_network)
{
    roce_node_lock(node);
    if (node->state == ROCE_NODE_FORKED)
        leave_parent(node);
    if (node->state == ROCE_NODE_APART && needs_network) {
        int error = join(node);

        if (error)
            return error;
    }
    if (node->engine)
        roce_engine_set_time(node->engine, roce_clock() + node->clock_offset);
    return 0;
}

static int leave(struct roce_node *node, int result)
{
    node->vain_polls = 0;
    if (node->state >= ROCE_NODE_JOINED)
        roce_progress_round(node, false);
    roce_progress_unlock(node);
    return result;
}

static int open_file(enum roce_file_kind kind, int *fd)
{
    struct roce_node *node = &the_node;
    int error = enter(node, true);

    if (!error && kind == ROCE_FILE_CM)
        error = roce_faults_admit(node, "rdma_create_event_channel");
    if (!error)
        error = node->state == ROCE_NODE_BROKEN ? -ENODEV : roce_channel_open(node, kind, fd);
    if (error)
        return leave(node, error);
    roce_uverbs_close(node->uverbs, *fd);
    /* Without memory, the descriptor is one on which every command fails. */
    if (roce_uverbs_open(node->uverbs, kind, *fd))
        roce_channel_forget(node, *fd);
    return leave(node, 0);
}

static void close_program_file(int fd)
{
    struct roce_node *node = &the_node;

    (void)enter(node, false);
    roce_uverbs_close(node->uverbs, fd);
    roce_channel_forget(node, fd);
    node->resources_changed = true;
    leave(node, 0);
}

static int write_command(int fd, const void *bytes, size_t length)
{
    struct roce_node *node = &the_node;
    int error = enter(node, true);

    return leave(node, error ? error : roce_uverbs_write(node->uverbs, fd, bytes, length));
}

static int read_event(int fd, void *bytes, size_t *length)
{
    struct roce_node *node = &the_node;

    (void)enter(node, false);

    int error = roce_uverbs_read(node->uverbs, fd, bytes, length);

    roce_node_unlock(node);
    return error;
}

static int admit(const char *call)
{
    return roce_faults_admit(&the_node, call);
}

static void polled(bool found)
{
    if (found)
        atomic_store_explicit(&the_node.vain_polls, 0, memory_order_relaxed);
    else
        roce_progress_poll(&the_node);
}

static uint32_t completions(uint32_t cq_handle)
{
    struct roce_node *node = &the_node;

    (void)enter(node, false);

    uint32_t count = roce_uverbs_completions(node->uverbs, cq_handle);

    roce_node_unlock(node);
    return count;
}

static void posted_receive(int fd, uint32_t qp_handle)
{
    struct roce_node *node = &the_node;

    /* Either we see the failure here, or the flush that follows it sees the new request. */
    atomic_thread_fence(memory_order_seq_cst);
    if (!node->has_failed_qp)
        return;
    (void)enter(node, false);
    roce_uverbs_posted_receive(node->uverbs, fd, qp_handle);
    leave(node, 0);
}

static void send_refused(uint32_t qp_handle, const char *call, uint64_t wr_id)
{
    struct roce_node *node = &the_node;

    (void)enter(node, false);
    roce_uverbs_send_refused(node->uverbs, qp_handle, call, wr_id);
    roce_node_unlock(node);
}

static int prefetch(uint32_t pd_handle, const struct roce_sge *entry, bool writing, bool fault)
{
    struct roce_node *node = &the_node;
    uint64_t address;

    (void)enter(node, false);

    int error = roce_uverbs_find_on_demand(node->uverbs, pd_handle, entry, writing, &address);

    roce_node_unlock(node);
    return error || !fault ? error : roce_node_pin(node, address, entry->length, writing);
}

static void before_fork(void)
{
    roce_node_lock(&the_node);
}

static void after_fork(bool in_child)
{
    struct roce_node *node = &the_node;

    /* The daemon learns of the parent's death only if no child holds its connection. */
    if (in_child && node->state == ROCE_NODE_JOINED) {
        close_files(node);
        node->state = ROCE_NODE_FORKED;
        node->is_child = true;
        node->lock_waiters = 0;
        node->sleepers = 0;
    }
    roce_node_unlock(node);
}

static void finish(void)
{
    struct roce_node *node = &the_node;

    roce_node_lock(node);
    if (node->state == ROCE_NODE_JOINED) {
        roce_uverbs_check_end(node->uverbs);
        roce_leftovers_report(node);
    }
    roce_node_unlock(node);
    roce_progress_finish(node);
}

const struct roce_calls *roce_exec_start(const struct roce_services *services)
{
    static const struct roce_calls calls = {
        .open = open_file,
        .close = close_program_file,
        .write = write_command,
        .read = read_event,
        .admit = admit,
        .polled = polled,
        .completions = completions,
        .posted_receive = posted_receive,
        .send_refused = send_refused,
        .prefetch = prefetch,
        .before_fork = before_fork,
        .after_fork = after_fork,
        .finish = finish,
    };
    struct roce_node *node = &the_node;

    pthread_mutex_init(&node->lock, NULL);
    node->services = services;
    for (int file = 0; file < ROCE_NODE_FILES; file++)
        node->files[file] = -1;
    roce_list_init(&node->channels);
    roce_list_init(&node->origins);
    roce_list_init(&node->groups);
    roce_list_init(&node->peers);
    roce_list_init(&node->tx_queues);
    roce_list_init(&node->delayed);
    return &calls;
}
