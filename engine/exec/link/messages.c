#include "exec/link/messages.h"

#include <errno.h>
#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    PROTOCOL_VERSION = 2,
    ANSWER_SECONDS = 10,
    LINE_BYTES = 256,
};

struct control {
    alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(ROCE_MAX_PASSED_FILES * sizeof(int))];
};

static int put_prefix(const struct roce_settings *settings, char *text, size_t room)
{
    return snprintf(text, room, "rocefuzz/%d/%u/%s/%u/", PROTOCOL_VERSION, settings->user,
                    settings->network, settings->port);
}

socklen_t roce_daemon_name(const struct roce_settings *settings, const struct roce_gid *address,
                           struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};

    char *text = name->sun_path + 1;

    roce_address_text(address, text + put_prefix(settings, text, sizeof(name->sun_path) - 1));
    return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text);
}

void roce_each_daemon(const struct roce_settings *settings,
                      void (*visit)(void *context, const struct roce_gid *address), void *context)
{
    static const char listening[] = " 00010000 "; /* the flags of such a socket */
    FILE *sockets = fopen("/proc/net/unix", "re");
    char prefix[LINE_BYTES] = " @";
    char line[LINE_BYTES];

    if (!sockets)
        return;
    put_prefix(settings, prefix + strlen(prefix), sizeof(prefix) - strlen(prefix));
    while (fgets(line, sizeof(line), sockets)) {
        const char *name = strstr(line, listening) ? strstr(line, prefix) : NULL;
        struct roce_gid address;

        line[strcspn(line, "\n")] = '\0';
        if (name && roce_parse_address(name + strlen(prefix), &address))
            visit(context, &address);
    }
    fclose(sockets);
}

int roce_daemon_socket(int flags)
{
    const struct timeval patience = {ANSWER_SECONDS, 0};
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);

    if (fd < 0)
        return -errno;
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    return fd;
}

bool roce_is_own_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

struct roce_message roce_message_with(enum roce_message_kind kind, struct roce_packet *packet)
{
    struct roce_message message = {.kind = kind};

    if (roce_packet_length(packet) <= sizeof(message.bytes))
        message.length = roce_packet_length(packet);
    memcpy(message.bytes, roce_packet_data(packet), message.length);
    return message;
}

int roce_message_send(int fd, const struct roce_message *message,
                      const struct roce_passed_files *files)
{
    struct control control = {{0}};
    struct iovec data = {(void *)message, sizeof(*message)};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};

    if (files && files->count) {
        struct cmsghdr *rights = (void *)control.bytes;

        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_SPACE(files->count * sizeof(int));
        rights->cmsg_len = CMSG_LEN(files->count * sizeof(int));
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), files->fds, files->count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &header, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

void roce_passed_files_close(struct roce_passed_files *files)
{
    while (files->count)
        close(files->fds[--files->count]);
}

int roce_message_receive(int fd, struct roce_message *message, struct roce_passed_files *files)
{
    struct control control;
    struct iovec data = {message, sizeof(*message)};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    ssize_t length;

    if (files) {
        header.msg_control = control.bytes;
        header.msg_controllen = CMSG_LEN(sizeof(files->fds));
        files->count = 0;
    }
    /* A peer that has left messages unread causes this error once, ahead of what it has sent. */
    do
        length = recvmsg(fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    while (length < 0 && errno == ECONNRESET);
    if (length < 0 && errno == EAGAIN)
        return -EAGAIN;
    if (length != sizeof(*message) || message->length > sizeof(message->bytes))
        return -ECONNRESET;

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);

    if (files && rights) {
        files->count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(files->fds, CMSG_DATA(rights), files->count * sizeof(int));
    }
    if (!files || !(header.msg_flags & MSG_CTRUNC))
        return 0;
    roce_passed_files_close(files);
    return -EMFILE;
}

int roce_daemon_connect(int fd, const struct roce_settings *settings,
                        const struct roce_gid *address)
{
    struct sockaddr_un name;
    socklen_t length = roce_daemon_name(settings, address, &name);

    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&name, length)))
        return -errno;
    return roce_is_own_user(fd) ? 0 : -EACCES;
}

int roce_daemon_ask(int fd, const struct roce_settings *settings, const struct roce_gid *address,
                    struct roce_message *message, struct roce_passed_files *files)
{
    struct pollfd answer = {.fd = fd, .events = POLLIN};
    int error = roce_daemon_connect(fd, settings, address);

    if (error)
        return error;
    if (roce_message_send(fd, message, files))
        return -ECONNRESET;
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, ANSWER_SECONDS * 1000)) <= 0)
        return -ETIMEDOUT;
    return roce_message_receive(fd, message, files);
}

int roce_daemon_settle(const struct roce_settings *settings)
{
    struct roce_message message = {.kind = ROCE_MESSAGE_SETTLE};
    int fd = roce_daemon_socket(0);

    if (fd < 0)
        return fd;

    int error = roce_daemon_ask(fd, settings, &settings->address, &message, NULL);

    close(fd);
    return error;
}
