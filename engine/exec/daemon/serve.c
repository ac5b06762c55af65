/* The daemon's loop: its clients come, talk and go. */
#include "exec/daemon/daemon.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Whoever has started us is about to ask for a lease, unless it has been killed. */
#define FIRST_PATIENCE (5 * ROCE_SECONDS)
/* For a neighbour that has yet to take our last goodbyes. */
#define LAST_PATIENCE ROCE_SECONDS

static void dismiss(struct roce_daemon *daemon, struct roce_client *client)
{
    if (client->role == ROCE_CLIENT_MEMBER) {
        roce_shm_vacate(daemon->shm, daemon->shm_file, client->sender);
        roce_connections_orphan(daemon, client->sender);
    }
    daemon->senders[client->sender] = NULL;
    roce_client_close(client);
}

/* Slots go round, so that a late packet for a dead process finds no new QP of the same number. */
static size_t free_slot(struct roce_daemon *daemon)
{
    for (size_t tries = 1; tries < ROCE_SLOTS; tries++) {
        size_t slot = daemon->last_slot = daemon->last_slot % (ROCE_SLOTS - 1) + 1;

        if (slot == daemon->socket_count && roce_daemon_add_socket(daemon))
            continue;
        if ((!daemon->settings.uses_udp || slot < daemon->socket_count) && !daemon->senders[slot])
            return slot;
    }
    return 0;
}

static size_t free_guest(const struct roce_daemon *daemon)
{
    for (size_t sender = ROCE_SLOTS; sender < ROCE_SENDERS; sender++)
        if (!daemon->senders[sender])
            return sender;
    return 0;
}

static void admit(struct roce_daemon *daemon, struct roce_client *client,
                  enum roce_message_kind kind)
{
    bool joins = kind == ROCE_MESSAGE_JOIN;
    struct roce_message answer = {.kind = kind,
                                  .sender = joins ? free_slot(daemon) : free_guest(daemon)};
    struct roce_passed_files files = {0};

    if (answer.sender) {
        client->role = joins ? ROCE_CLIENT_MEMBER : ROCE_CLIENT_GUEST;
        client->sender = answer.sender;
        daemon->senders[answer.sender] = client;
        files.fds[files.count++] = daemon->shm_file;
        if (joins && daemon->settings.uses_udp)
            files.fds[files.count++] = daemon->sockets[answer.sender];
    }
    roce_message_send(client->fd, &answer, &files);
}

static void greet(struct roce_daemon *daemon, struct roce_client *client,
                  enum roce_message_kind kind, struct roce_passed_files *files)
{
    struct roce_message answer = {.kind = kind};

    if (kind == ROCE_MESSAGE_JOIN && files->count && client->listing < 0)
        client->listing = files->fds[--files->count];
    if (kind == ROCE_MESSAGE_JOIN || kind == ROCE_MESSAGE_VISIT) {
        admit(daemon, client, kind);
    } else if (kind == ROCE_MESSAGE_LEASE) {
        client->role = ROCE_CLIENT_LESSEE;
        answer.length = snprintf((char *)answer.bytes, sizeof(answer.bytes), "%s", daemon->folder);
        roce_client_send(client, &answer, sizeof(answer));
    } else if (kind == ROCE_MESSAGE_SETTLE) {
        client->role = ROCE_CLIENT_SETTLER;
    } else if (kind == ROCE_MESSAGE_HELLO) {
        daemon->shm->newcomers++;
    }
}

/* Returns false if the client has gone. */
static bool hear(struct roce_daemon *daemon, struct roce_client *client)
{
    struct roce_passed_files files;
    struct roce_message message;
    struct roce_headers headers;
    struct roce_mad mad;
    int error;

    if (client->role == ROCE_CLIENT_NETLINK)
        return roce_netlink_hear(daemon, client);
    while (!(error = roce_message_receive(client->fd, &message, &files))) {
        if (message.kind == ROCE_MESSAGE_PACKET)
            roce_routing_take(daemon,
                              roce_packet_from(daemon->engine, message.bytes, message.length));
        else if (client->role == ROCE_CLIENT_NEW)
            greet(daemon, client, message.kind, &files);
        else if (client->role == ROCE_CLIENT_MEMBER &&
                 roce_cm_packet_decode(message.bytes, message.length, &headers, &mad))
            roce_connections_note(daemon, client->sender, message.kind == ROCE_MESSAGE_SENT,
                                  &headers, &mad);
        roce_passed_files_close(&files);
    }
    return error == -EAGAIN;
}

static void accept_clients(struct roce_daemon *daemon, int listener, enum roce_client_role role)
{
    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
        if (roce_is_own_user(fd))
            roce_client_add(daemon, fd, role);
        else
            close(fd);
    }
}

static int milliseconds_until(uint64_t deadline)
{
    uint64_t now = roce_clock();

    if (deadline == ROCE_NEVER)
        return -1;
    return deadline > now ? (int)((deadline - now) / ROCE_MILLISECONDS) + 1 : 0;
}

static void wait_and_handle(struct roce_daemon *daemon, uint64_t deadline)
{
    static struct pollfd watched[ROCE_MAX_CLIENTS + ROCE_SLOTS + 2];
    size_t client_count = daemon->client_count;
    size_t socket_count = daemon->socket_count;
    struct pollfd *sockets = watched + client_count;
    struct pollfd *listeners = sockets + socket_count;

    for (size_t i = 0; i < client_count; i++)
        watched[i] =
            (struct pollfd){daemon->clients[i]->fd,
                            daemon->clients[i]->outbox_count ? POLLIN | POLLOUT : POLLIN, 0};
    for (size_t slot = 0; slot < socket_count; slot++)
        sockets[slot] =
            (struct pollfd){daemon->senders[slot] ? -1 : daemon->sockets[slot], POLLIN, 0};
    listeners[0] = (struct pollfd){daemon->listener, POLLIN, 0};
    listeners[1] = (struct pollfd){daemon->netlink_listener, POLLIN, 0};
    poll(watched, listeners + 2 - watched, milliseconds_until(deadline));

    /* Older clients come first, so that a newcomer finds free what a dead one had. */
    for (size_t i = 0; i < client_count; i++) {
        if (watched[i].revents & POLLOUT)
            roce_client_flush(daemon->clients[i]);
        if ((watched[i].revents & ~POLLOUT) && !hear(daemon, daemon->clients[i]))
            dismiss(daemon, daemon->clients[i]);
    }
    for (size_t slot = 0; slot < socket_count; slot++)
        if (sockets[slot].revents && !daemon->senders[slot])
            roce_routing_receive(daemon, slot);
    if (listeners[0].revents)
        accept_clients(daemon, daemon->listener, ROCE_CLIENT_NEW);
    if (listeners[1].revents)
        accept_clients(daemon, daemon->netlink_listener, ROCE_CLIENT_NETLINK);
}

/* Drops the clients that have gone, and returns whether any of the others needs the address. */
static bool review_clients(struct roce_daemon *daemon, bool *has_unsent)
{
    size_t kept = 0;
    bool needed = false;

    for (size_t i = 0; i < daemon->client_count; i++) {
        struct roce_client *client = daemon->clients[i];

        needed |= client->role == ROCE_CLIENT_LESSEE || client->role == ROCE_CLIENT_MEMBER;
        *has_unsent |= client->outbox_count > 0;
        if (client->fd >= 0)
            daemon->clients[kept++] = client;
        else
            free(client);
    }
    daemon->client_count = kept;
    return needed;
}

static void answer_settlers(struct roce_daemon *daemon)
{
    const struct roce_message answer = {.kind = ROCE_MESSAGE_SETTLE};

    for (size_t i = 0; i < daemon->client_count; i++) {
        if (daemon->clients[i]->role == ROCE_CLIENT_SETTLER) {
            roce_client_send(daemon->clients[i], &answer, sizeof(answer));
            daemon->clients[i]->role = ROCE_CLIENT_NEW;
        }
    }
}

/* The processes of another address may have multicast packets for ours. */
static void say_hello(void *context, const struct roce_gid *address)
{
    const struct roce_message hello = {.kind = ROCE_MESSAGE_HELLO};
    struct roce_client *neighbour = roce_client_neighbour(context, address);

    if (neighbour)
        roce_client_send(neighbour, &hello, sizeof(hello));
}

/* Settlers learn of the end when their connections close, which is last of all. */
static void leave(struct roce_daemon *daemon)
{
    daemon->shm->closed = true;
    for (size_t slot = 0; slot < daemon->socket_count; slot++)
        close(daemon->sockets[slot]);
    roce_sysfs_remove(daemon);
    close(daemon->listener);
}

void roce_daemon_serve(struct roce_daemon *daemon)
{
    uint64_t patience = roce_clock() + FIRST_PATIENCE;
    bool was_needed = false;

    roce_each_daemon(&daemon->settings, say_hello, daemon);
    for (;;) {
        uint64_t timer = roce_routing_run(daemon);
        uint64_t deadline = roce_connections_say_goodbye(daemon);
        bool has_unsent = false;

        if (review_clients(daemon, &has_unsent)) {
            was_needed = true;
            patience = 0;
            answer_settlers(daemon);
        } else if (deadline == ROCE_NEVER) {
            deadline = patience = patience ? patience : roce_clock() + LAST_PATIENCE;
            if (patience <= roce_clock() || (was_needed && !has_unsent))
                break;
        }
        wait_and_handle(daemon, timer < deadline ? timer : deadline);
    }
    leave(daemon);
}
