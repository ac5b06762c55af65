#include "exec/link/shm.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PROTOCOL_VERSION = 1,
    ANSWER_MILLISECONDS = 10000,
};

struct passed_files {
    alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(ROCE_MAX_PASSED_FILES * sizeof(int))];
};

socklen_t roce_daemon_name(const struct roce_gid *address, uint16_t port, struct sockaddr_un *name)
{
    char text[INET6_ADDRSTRLEN];

    *name = (struct sockaddr_un){.sun_family = AF_UNIX};

    int length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "rocefuzz/%d/%s/%u",
                          PROTOCOL_VERSION, roce_address_text(address, text), port);

    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

int roce_daemon_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    return fd < 0 ? -errno : fd;
}

bool roce_is_own_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

int roce_message_send(int fd, const struct roce_message *message, const int *files, size_t count,
                      int flags)
{
    struct passed_files control = {{0}};
    struct iovec data = {(void *)message, sizeof(*message)};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};

    if (count) {
        struct cmsghdr *rights = (void *)control.bytes;

        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_SPACE(count * sizeof(int));
        rights->cmsg_len = CMSG_LEN(count * sizeof(int));
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), files, count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &header, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int roce_message_send_packet(int fd, enum roce_message_kind kind, struct roce_packet *packet,
                             int flags)
{
    struct roce_message message = {.kind = kind, .length = roce_packet_length(packet)};

    if (message.length > sizeof(message.bytes))
        return -EMSGSIZE;
    memcpy(message.bytes, roce_packet_data(packet), message.length);
    return roce_message_send(fd, &message, NULL, 0, flags);
}

static int receive(int fd, struct roce_message *message, int *files, size_t count)
{
    struct passed_files control;
    struct iovec data = {message, sizeof(*message)};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};

    if (count) {
        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_LEN(count * sizeof(int));
    }

    ssize_t length = recvmsg(fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (length < 0 && errno == EAGAIN)
        return -EAGAIN;
    if (length != sizeof(*message) || message->length > sizeof(message->bytes))
        return -ECONNRESET;
    if (!count)
        return 0;

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);

    if (header.msg_flags & MSG_CTRUNC)
        return -EMFILE;
    if (!rights || rights->cmsg_len != CMSG_LEN(count * sizeof(int)))
        return -EUSERS;
    memcpy(files, CMSG_DATA(rights), count * sizeof(int));
    return 0;
}

int roce_message_receive(int fd, struct roce_message *message)
{
    return receive(fd, message, NULL, 0);
}

int roce_daemon_ask(int fd, const struct roce_gid *address, uint16_t port,
                    struct roce_message *message, int *files, size_t count)
{
    struct sockaddr_un name;
    socklen_t length = roce_daemon_name(address, port, &name);
    struct pollfd answer = {.fd = fd, .events = POLLIN};

    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&name, length)))
        return -errno;
    if (!roce_is_own_user(fd))
        return -EACCES;
    if (roce_message_send(fd, message, NULL, 0, 0))
        return -ECONNRESET;
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, ANSWER_MILLISECONDS)) <= 0)
        return -ETIMEDOUT;
    return receive(fd, message, files, count);
}

int roce_daemon_ask_once(const struct roce_gid *address, uint16_t port, enum roce_message_kind kind,
                         int *file)
{
    struct roce_message message = {.kind = kind};
    int fd = roce_daemon_socket();

    if (fd < 0)
        return fd;

    int error = roce_daemon_ask(fd, address, port, &message, file, file != NULL);

    close(fd);
    return error;
}

struct roce_shm *roce_shm_map(int file)
{
    void *shm = mmap(NULL, sizeof(struct roce_shm), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    return shm == MAP_FAILED ? NULL : shm;
}

void roce_shm_unmap(struct roce_shm *shm)
{
    if (shm)
        munmap(shm, sizeof(*shm));
}
