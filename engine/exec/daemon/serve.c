/* The daemon's loop: its clients come, talk and go. */
#include "exec/daemon/daemon.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_CLIENTS = 2048,
};

enum role {
    NEWCOMER,
    LESSEE,
    MEMBER,
    SETTLER,
};

struct client {
    int fd; /* -1 once it has gone */
    enum role role;
    size_t slot;
};

struct server {
    struct roce_daemon *daemon;
    struct client clients[MAX_CLIENTS];
    size_t client_count;
};

static void vacate(struct roce_daemon *daemon, size_t slot)
{
    daemon->members[slot] = -1;
    daemon->shm->slots[slot].room = 0;
    for (size_t space = 0; space < 2; space++)
        for (size_t port = 0; port < ROCE_PORTS; port++)
            if (daemon->shm->ports[space][port] == slot) {
                daemon->shm->listening[space][port] = false;
                daemon->shm->ports[space][port] = 0;
            }
    roce_connections_orphan(daemon, slot);
}

static void dismiss(struct roce_daemon *daemon, struct client *client)
{
    if (client->role == MEMBER)
        vacate(daemon, client->slot);
    close(client->fd);
    *client = (struct client){.fd = -1};
}

/* Slots go round, so that a late packet for a dead process finds no new QP of the same number. */
static size_t free_slot(struct roce_daemon *daemon)
{
    for (size_t tries = 1; tries < ROCE_SLOTS; tries++) {
        size_t slot = daemon->last_slot = daemon->last_slot % (ROCE_SLOTS - 1) + 1;

        if (slot == daemon->socket_count && roce_daemon_add_socket(daemon))
            continue;
        if (slot < daemon->socket_count && daemon->members[slot] < 0)
            return slot;
    }
    return 0;
}

static void admit(struct roce_daemon *daemon, struct client *client)
{
    struct roce_message answer = {.kind = ROCE_MESSAGE_JOIN, .slot = free_slot(daemon)};
    int files[] = {daemon->shm_file, daemon->sockets[answer.slot]};

    if (answer.slot) {
        client->role = MEMBER;
        client->slot = answer.slot;
        daemon->members[answer.slot] = client->fd;
    }
    roce_message_send(client->fd, &answer, files, answer.slot ? 2 : 0, MSG_DONTWAIT);
}

static void greet(struct roce_daemon *daemon, struct client *client, enum roce_message_kind kind)
{
    struct roce_message answer = {.kind = kind};

    if (kind == ROCE_MESSAGE_JOIN) {
        admit(daemon, client);
    } else if (kind == ROCE_MESSAGE_LEASE) {
        client->role = LESSEE;
        answer.length = snprintf((char *)answer.bytes, sizeof(answer.bytes), "%s", daemon->folder);
        roce_message_send(client->fd, &answer, NULL, 0, MSG_DONTWAIT);
    } else if (kind == ROCE_MESSAGE_LOOK) {
        roce_message_send(client->fd, &answer, &daemon->shm_file, 1, MSG_DONTWAIT);
    } else {
        client->role = SETTLER;
    }
}

static void hear(struct roce_daemon *daemon, struct client *client)
{
    struct roce_message message;
    struct roce_headers headers;
    struct roce_mad mad;
    int error;

    while (!(error = roce_message_receive(client->fd, &message))) {
        if (client->role == NEWCOMER)
            greet(daemon, client, message.kind);
        else if (client->role == MEMBER &&
                 roce_cm_packet_decode(message.bytes, message.length, &headers, &mad))
            roce_connections_note(daemon, client->slot, message.kind == ROCE_MESSAGE_SENT, &headers,
                                  &mad);
    }
    if (error != -EAGAIN)
        dismiss(daemon, client);
}

static void accept_clients(struct server *server)
{
    for (int fd; (fd = accept4(server->daemon->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        if (server->client_count == MAX_CLIENTS || !roce_is_own_user(fd))
            close(fd);
        else
            server->clients[server->client_count++] = (struct client){.fd = fd};
    }
}

static int milliseconds_until(uint64_t deadline)
{
    uint64_t now = roce_clock();

    if (deadline == ROCE_NEVER)
        return -1;
    return deadline > now ? (int)((deadline - now) / ROCE_MILLISECONDS) + 1 : 0;
}

static void wait_and_handle(struct server *server, uint64_t deadline)
{
    static struct pollfd watched[ROCE_SLOTS + MAX_CLIENTS + 1];
    struct roce_daemon *daemon = server->daemon;
    size_t sockets = daemon->socket_count;
    size_t clients = server->client_count;

    for (size_t slot = 0; slot < sockets; slot++)
        watched[slot] =
            (struct pollfd){daemon->members[slot] < 0 ? daemon->sockets[slot] : -1, POLLIN, 0};
    for (size_t i = 0; i < clients; i++)
        watched[sockets + i] = (struct pollfd){server->clients[i].fd, POLLIN, 0};
    watched[sockets + clients] = (struct pollfd){daemon->listener, POLLIN, 0};
    poll(watched, sockets + clients + 1, milliseconds_until(deadline));

    /* Older clients come first, so that a newcomer finds free what a dead one had. */
    for (size_t i = 0; i < clients; i++)
        if (watched[sockets + i].revents)
            hear(daemon, &server->clients[i]);
    for (size_t slot = 0; slot < sockets; slot++)
        if (watched[slot].revents && daemon->members[slot] < 0)
            roce_routing_receive(daemon, slot);
    if (watched[sockets + clients].revents)
        accept_clients(server);
}

/* Drops the clients that have gone, and returns whether any of the others needs the address. */
static bool review_clients(struct server *server)
{
    size_t kept = 0;
    bool needed = false;

    for (size_t i = 0; i < server->client_count; i++) {
        const struct client *client = &server->clients[i];

        needed |= client->role == LESSEE || client->role == MEMBER;
        if (client->fd >= 0)
            server->clients[kept++] = *client;
    }
    server->client_count = kept;
    return needed;
}

static void answer_settlers(struct server *server)
{
    const struct roce_message answer = {.kind = ROCE_MESSAGE_SETTLE};

    for (size_t i = 0; i < server->client_count; i++) {
        if (server->clients[i].role == SETTLER) {
            roce_message_send(server->clients[i].fd, &answer, NULL, 0, MSG_DONTWAIT);
            server->clients[i].role = NEWCOMER;
        }
    }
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
    static struct server server;
    /* Whoever started us is about to ask for a lease, unless it has been killed. */
    uint64_t patience = roce_clock() + 5 * ROCE_SECONDS;

    server.daemon = daemon;
    for (;;) {
        uint64_t timer = roce_routing_run(daemon);
        uint64_t deadline = roce_connections_say_goodbye(daemon);

        if (review_clients(&server)) {
            patience = 0;
            answer_settlers(&server);
        } else if (patience > roce_clock()) {
            deadline = patience;
        } else if (deadline == ROCE_NEVER) {
            break;
        }
        wait_and_handle(&server, timer < deadline ? timer : deadline);
    }
    leave(daemon);
}
