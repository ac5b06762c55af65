/* An RDMA netlink socket is a connection to the daemon, which plays the kernel's side. Sending
 * needs no help, since such a connection ignores the address. */
#include "exec/link/settings.h"
#include "exec/preload/preload.h"

#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static bool name_daemon(struct sockaddr_un *name)
{
    const char *folder = getenv("ROCEFUZZ_EXEC_FOLDER");

    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return folder && snprintf(name->sun_path, sizeof(name->sun_path), "%s" ROCE_NETLINK_SOCKET,
                              folder) < (int)sizeof(name->sun_path);
}

/* Asking the kernel each time also holds for a copy of the descriptor. */
static bool is_netlink(int fd)
{
    struct sockaddr_un daemon;
    struct sockaddr_un peer = {0};
    socklen_t length = sizeof(peer);
    int saved_errno = errno;
    bool connected = getpeername(fd, (struct sockaddr *)&peer, &length) == 0;

    errno = saved_errno;
    return connected && name_daemon(&daemon) && memcmp(&peer, &daemon, sizeof(peer)) == 0;
}

/* Replaces the address that the kernel has given for a socket of ours. */
static void disguise(int fd, void *address, socklen_t room, socklen_t *length, bool own)
{
    struct sockaddr_nl netlink = {.nl_family = AF_NETLINK};
    sa_family_t family;

    if (room < sizeof(netlink) || *length < sizeof(family))
        return;
    memcpy(&family, address, sizeof(family));
    if (family != AF_UNIX || !is_netlink(fd))
        return;
    netlink.nl_pid = own ? getpid() : 0;
    memcpy(address, &netlink, sizeof(netlink));
    *length = sizeof(netlink);
}

/* The kernel's own would list the kernel's devices. Without any, rdma-core looks in sysfs. */
ROCE_EXPORT int socket(int family, int type, int protocol)
{
    struct sockaddr_un daemon;

    if (family != AF_NETLINK || protocol != NETLINK_RDMA)
        return ROCE_NEXT(socket)(family, type, protocol);

    int fd =
        ROCE_NEXT(socket)(AF_UNIX, SOCK_SEQPACKET | (type & (SOCK_CLOEXEC | SOCK_NONBLOCK)), 0);

    if (fd < 0 ||
        (name_daemon(&daemon) && !connect(fd, (struct sockaddr *)&daemon, sizeof(daemon))))
        return fd;
    close(fd);
    errno = EPROTONOSUPPORT;
    return -1;
}

ROCE_EXPORT int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    int result = ROCE_NEXT(bind)(fd, address, length);

    return result && errno == EINVAL && is_netlink(fd) ? 0 : result;
}

ROCE_EXPORT int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *volatile length)
{
    socklen_t room = length ? *length : 0;
    int result = ROCE_NEXT(getsockname)(fd, address, length);

    if (result == 0)
        disguise(fd, address.__sockaddr__, room, length, true);
    return result;
}

ROCE_EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    socklen_t room = message && message->msg_name ? message->msg_namelen : 0;
    ssize_t result = ROCE_NEXT(recvmsg)(fd, message, flags);

    if (result >= 0 && room)
        disguise(fd, message->msg_name, room, &message->msg_namelen, false);
    return result;
}
