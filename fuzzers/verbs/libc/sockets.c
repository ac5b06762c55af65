/* TCP between the sides. An address that is no side's stands for any side.
 *
 * Code also makes UDP sockets, to ask for routes and interfaces, and looks for daemons by AF_UNIX.
 * These carry no data, and find nobody. */
#include "verbs/checks.h"
#include "verbs/hosts.h"
#include "verbs/libc/real.h"
#include "verbs/story.h"
#include "verbs/streams.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    FIRST_PORT = 32768,
    BUFFER_BYTES = 208 << 10, /* as it claims to have */
};

/* With _GNU_SOURCE, the C library's prototypes take unions of pointers. */
#define PLAIN(address) ((address).__sockaddr__)

int socket(int family, int type, int protocol)
{
    RF_VB_CALL(task);
    int kind = type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (!task)
        return RF_VB_REAL(socket)(family, type, protocol);
    /* rdma-core tries netlink and the ibacm daemon first, and does without. */
    if (family == AF_NETLINK || rf_vb_in_rdma_core(__builtin_return_address(0)))
        return rf_vb_result(-EAFNOSUPPORT);
    if ((family != AF_INET && family != AF_INET6 && family != AF_UNIX) ||
        (kind != SOCK_STREAM && kind != SOCK_DGRAM))
        rf_vb_unserved(task, "socket, for anything but TCP, UDP and AF_UNIX");

    struct rf_vb_file *file = rf_vb_stream_create(task->side);

    file->nonblocking = type & SOCK_NONBLOCK;
    ((struct rf_vb_stream *)file)->family = family;
    ((struct rf_vb_stream *)file)->for_datagrams = kind == SOCK_DGRAM;
    return rf_vb_result(rf_vb_file_install(file));
}

/* Both families have it in one place. */
static uint16_t port_of(const struct sockaddr *address)
{
    uint16_t port;

    memcpy(&port, (const char *)address + offsetof(struct sockaddr_in, sin_port), sizeof(port));
    return ntohs(port);
}

/* One of this family, if there is one. */
static struct rf_vb_stream *find_listener(const struct rf_vb_side *side,
                                          const struct sockaddr *address)
{
    struct rf_vb_stream *found = NULL;

    for (int fd = rf_vb_first_fd; fd < rf_vb_first_fd + RF_VB_MAX_FILES; fd++) {
        int error;
        struct rf_vb_stream *stream = rf_vb_stream(side, fd, &error);

        if (stream && stream->listening && stream->family != AF_UNIX &&
            stream->port == port_of(address) && (!found || stream->family == address->sa_family))
            found = stream;
    }
    return found;
}

static void ensure_port(struct rf_vb_stream *stream)
{
    if (!stream->port)
        stream->port = FIRST_PORT + stream->file.side->world->last_port++ % FIRST_PORT;
}

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    RF_VB_CALL(task);
    int error;

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(bind)(fd, address, length);

    struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);

    if (!stream || stream->family == AF_UNIX)
        return rf_vb_result(error);

    const struct rf_vb_stream *listener = find_listener(task->side, PLAIN(address));

    if (listener && listener->family == stream->family && !stream->for_datagrams)
        return rf_vb_result(-EADDRINUSE);
    stream->port = port_of(PLAIN(address));
    ensure_port(stream);
    return 0;
}

int listen(int fd, int backlog)
{
    RF_VB_CALL(task);
    int error;

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(listen)(fd, backlog);

    struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);

    if (stream) {
        ensure_port(stream);
        stream->listening = true;
        rf_vb_tell_call(task, "listen", ": descriptor %d, port %u", fd, stream->port);
    }
    return rf_vb_result(error);
}

/* At the side that has the address; or else at another side; or else at the caller's own. */
static struct rf_vb_stream *find_service(struct rf_vb_side *own, const struct sockaddr *address)
{
    struct rf_vb_stream *found = NULL;

    RF_VB_EACH_SIDE (side, own->world) {
        struct rf_vb_stream *listener = find_listener(side, address);

        if (listener &&
            (!found || found->file.side == own || rf_vb_is_address_of(side->node, address)) &&
            !(found && rf_vb_is_address_of(found->file.side->node, address)))
            found = listener;
    }
    return found;
}

static int connect_stream(struct rf_vb_task *task, int fd, const struct sockaddr *address)
{
    int error;

    rf_vb_fault_point(task);

    struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);
    struct rf_vb_stream *listener = find_service(task->side, address);

    if (!stream || stream->peer)
        return stream ? -EISCONN : error;
    if (stream->family == AF_UNIX || stream->for_datagrams)
        return stream->family == AF_UNIX ? -ENOENT : 0;
    if (!listener) {
        rf_vb_idle(task, (struct rf_vb_wait){.call = "connect"});
        return -ECONNREFUSED;
    }

    struct rf_vb_stream *other = (struct rf_vb_stream *)rf_vb_stream_create(listener->file.side);
    struct rf_vb_stream **end = &listener->backlog;

    ensure_port(stream);
    other->family = listener->family;
    other->port = listener->port;
    rf_vb_stream_join(&stream->file, &other->file);
    while (*end)
        end = &(*end)->backlog;
    *end = other;
    rf_vb_file_set(&listener->file, POLLIN);
    rf_vb_note_activity(task->side);
    return 0;
}

int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    RF_VB_CALL(task);

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(connect)(fd, address, length);

    int error = connect_stream(task, fd, PLAIN(address));

    if (!error)
        rf_vb_tell_call(task, "connect", ": descriptor %d", fd);
    return rf_vb_result(error);
}

static void give_name(const struct rf_vb_stream *stream, int family, struct sockaddr *out,
                      socklen_t *length)
{
    union rf_vb_address address;
    struct roce_gid gid = rf_vb_gid_of(stream->file.side->node, family);
    socklen_t size = rf_vb_make_address(family, gid, stream->port, &address);

    if (!out)
        return;
    memcpy(out, &address, size < *length ? size : *length);
    *length = size;
}

static int accept_stream(struct rf_vb_task *task, int fd, struct sockaddr *address,
                         socklen_t *length, int flags)
{
    int error;

    rf_vb_fault_point(task);

    struct rf_vb_stream *listener = rf_vb_stream(task->side, fd, &error);

    if (!listener || !listener->listening)
        return listener ? -EINVAL : error;
    if (!listener->backlog && rf_vb_file_wait(task, &listener->file, "accept", false))
        return -EAGAIN;

    struct rf_vb_stream *stream = listener->backlog;
    int accepted = rf_vb_file_install(&stream->file);

    if (accepted < 0)
        return accepted;
    listener->backlog = stream->backlog;
    stream->backlog = NULL;
    stream->file.nonblocking = flags & SOCK_NONBLOCK;
    rf_vb_file_set(&listener->file, listener->backlog ? POLLIN : 0);
    give_name(stream->peer, stream->family, address, length);
    return accepted;
}

int accept4(int fd, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    RF_VB_CALL(task);

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(accept4)(fd, address, length, flags);

    int accepted = accept_stream(task, fd, PLAIN(address), length, flags);

    if (accepted >= 0)
        rf_vb_tell_call(task, "accept", ": descriptor %d", accepted);
    return rf_vb_result(accepted);
}

int accept(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    return accept4(fd, address, length, 0);
}

int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    RF_VB_CALL(task);
    int error;

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(getsockname)(fd, address, length);

    const struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);

    if (stream)
        give_name(stream, stream->family, PLAIN(address), length);
    return rf_vb_result(error);
}

int getpeername(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    RF_VB_CALL(task);
    int error;

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(getpeername)(fd, address, length);

    const struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);

    if (stream && stream->peer)
        give_name(stream->peer, stream->family, PLAIN(address), length);
    return rf_vb_result(stream && !stream->peer ? -ENOTCONN : error);
}

int shutdown(int fd, int how)
{
    RF_VB_CALL(task);
    int error;

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(shutdown)(fd, how);

    struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);

    if (!stream || !stream->peer)
        return rf_vb_result(stream ? -ENOTCONN : error);
    if (how != SHUT_RD)
        rf_vb_stream_shut(stream);
    if (how != SHUT_WR)
        rf_vb_stream_shut(stream->peer);
    return 0;
}

/* Of the options, only the time that a read may take makes a difference here. */
int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    RF_VB_CALL(task);
    int error;

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(setsockopt)(fd, level, name, value, length);

    struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);
    const struct timeval *time = value;

    if (stream && level == SOL_SOCKET && name == SO_RCVTIMEO) {
        uint64_t span = time->tv_sec * RF_SECOND + time->tv_usec * RF_MICROSECOND;

        stream->file.timeout = span ? span : ROCE_NEVER;
    }
    return rf_vb_result(error);
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    RF_VB_CALL(task);

    if (!rf_vb_serves(task, fd))
        return RF_VB_REAL(getsockopt)(fd, level, name, value, length);

    int error;
    const struct rf_vb_stream *stream = rf_vb_stream(task->side, fd, &error);
    int number = 0;

    if (stream && level == SOL_SOCKET && name == SO_TYPE)
        number = stream->for_datagrams ? SOCK_DGRAM : SOCK_STREAM;
    else if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF))
        number = BUFFER_BYTES;
    memset(value, 0, *length);
    memcpy(value, &number, *length < sizeof(number) ? *length : sizeof(number));
    return rf_vb_result(error);
}

ssize_t recv(int fd, void *bytes, size_t length, int flags)
{
    RF_VB_CALL(task);

    return rf_vb_serves(task, fd) ? rf_vb_result(rf_vb_file_read(task, fd, bytes, length, flags))
                                  : RF_VB_REAL(recv)(fd, bytes, length, flags);
}

ssize_t send(int fd, const void *bytes, size_t length, int flags)
{
    RF_VB_CALL(task);

    return rf_vb_serves(task, fd) ? rf_vb_result(rf_vb_file_write(task, fd, bytes, length))
                                  : RF_VB_REAL(send)(fd, bytes, length, flags);
}

/* A stream has no use for the addresses of these two. */

ssize_t recvfrom(int fd, void *bytes, size_t length, int flags, __SOCKADDR_ARG address,
                 socklen_t *size)
{
    if (!rf_vb_serves(rf_vb_caller, fd))
        return RF_VB_REAL(recvfrom)(fd, bytes, length, flags, address, size);
    if (PLAIN(address))
        *size = 0;
    return recv(fd, bytes, length, flags);
}

ssize_t sendto(int fd, const void *bytes, size_t length, int flags, __CONST_SOCKADDR_ARG address,
               socklen_t size)
{
    return rf_vb_serves(rf_vb_caller, fd)
               ? send(fd, bytes, length, flags)
               : RF_VB_REAL(sendto)(fd, bytes, length, flags, address, size);
}
