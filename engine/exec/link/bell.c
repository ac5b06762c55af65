#include "exec/link/bell.h"

#include "base/core.h"
#include "exec/link/settings.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    /* A ring counts against its sender until it is heard, and many peers may be stopped. */
    SEND_BUFFER = 1 << 20,
    RINGS_AT_ONCE = 16,
};

int roce_bell_open(struct roce_bell *bell)
{
    bell->secret = roce_random();

    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(bell->secret), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, sizeof(bell->secret)),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {ROCE_COUNT_OF(steps), steps};
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof(name);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -errno;
    /* Without the filter, a stranger could wake the process, and learn or change nothing. */
    (void)setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter));
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&name, sizeof(name.sun_family)) ||
        getsockname(fd, (struct sockaddr *)&name, &length)) {
        int error = -errno;

        close(fd);
        return error;
    }
    memcpy(bell->name, name.sun_path, sizeof(bell->name));
    return fd;
}

bool roce_bell_ring(int own, const struct roce_bell *bell)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    memcpy(name.sun_path, bell->name, sizeof(bell->name));
    return sendto(own, &bell->secret, sizeof(bell->secret), MSG_NOSIGNAL, (struct sockaddr *)&name,
                  offsetof(struct sockaddr_un, sun_path) + sizeof(bell->name)) > 0;
}

void roce_bell_silence(int own)
{
    struct mmsghdr rings[RINGS_AT_ONCE] = {0};

    recvmmsg(own, rings, RINGS_AT_ONCE, 0, NULL);
}
