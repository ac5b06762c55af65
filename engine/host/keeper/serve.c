/* The keeper's loop: its clients come, talk and go. */
#include "host/keeper/keeper.h"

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
    struct roce_keeper *keeper;
    struct client clients[MAX_CLIENTS];
    size_t client_count;
};

static void vacate(struct roce_keeper *keeper, size_t slot)
{
    keeper->members[slot] = -1;
    keeper->board->slots[slot].room = 0;
    for (size_t space = 0; space < 2; space++)
        for (size_t port = 0; port < ROCE_PORTS; port++)
            if (keeper->board->ports[space][port] == slot) {
                keeper->board->listening[space][port] = false;
                keeper->board->ports[space][port] = 0;
            }
    roce_connections_orphan(keeper, slot);
}

static void dismiss(struct roce_keeper *keeper, struct client *client)
{
    if (client->role == MEMBER)
        vacate(keeper, client->slot);
    close(client->fd);
    *client = (struct client){.fd = -1};
}

/* Slots go round, so that a late packet for a dead process finds no new QP of the same number. */
static size_t free_slot(struct roce_keeper *keeper)
{
    for (size_t tries = 1; tries < ROCE_SLOTS; tries++) {
        size_t slot = keeper->last_slot = keeper->last_slot % (ROCE_SLOTS - 1) + 1;

        if (slot == keeper->socket_count && roce_keeper_add_socket(keeper))
            continue;
        if (slot < keeper->socket_count && keeper->members[slot] < 0)
            return slot;
    }
    return 0;
}

static void admit(struct roce_keeper *keeper, struct client *client)
{
    struct roce_message answer = {.kind = ROCE_MESSAGE_JOIN, .slot = free_slot(keeper)};
    int files[] = {keeper->board_file, keeper->sockets[answer.slot]};

    if (answer.slot) {
        client->role = MEMBER;
        client->slot = answer.slot;
        keeper->members[answer.slot] = client->fd;
    }
    roce_message_send(client->fd, &answer, files, answer.slot ? 2 : 0, MSG_DONTWAIT);
}

static void greet(struct roce_keeper *keeper, struct client *client, enum roce_message_kind kind)
{
    struct roce_message answer = {.kind = kind};

    if (kind == ROCE_MESSAGE_JOIN) {
        admit(keeper, client);
    } else if (kind == ROCE_MESSAGE_LEASE) {
        client->role = LESSEE;
        answer.length = snprintf((char *)answer.bytes, sizeof(answer.bytes), "%s", keeper->folder);
        roce_message_send(client->fd, &answer, NULL, 0, MSG_DONTWAIT);
    } else if (kind == ROCE_MESSAGE_LOOK) {
        roce_message_send(client->fd, &answer, &keeper->board_file, 1, MSG_DONTWAIT);
    } else {
        client->role = SETTLER;
    }
}

static void hear(struct roce_keeper *keeper, struct client *client)
{
    struct roce_message message;
    struct roce_headers headers;
    struct roce_mad mad;
    int error;

    while (!(error = roce_message_receive(client->fd, &message))) {
        if (client->role == NEWCOMER)
            greet(keeper, client, message.kind);
        else if (client->role == MEMBER &&
                 roce_cm_packet_decode(message.bytes, message.length, &headers, &mad))
            roce_connections_note(keeper, client->slot, message.kind == ROCE_MESSAGE_SENT, &headers,
                                  &mad);
    }
    if (error != -EAGAIN)
        dismiss(keeper, client);
}

static void accept_clients(struct server *server)
{
    for (int fd; (fd = accept4(server->keeper->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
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
    struct roce_keeper *keeper = server->keeper;
    size_t sockets = keeper->socket_count;
    size_t clients = server->client_count;

    for (size_t slot = 0; slot < sockets; slot++)
        watched[slot] =
            (struct pollfd){keeper->members[slot] < 0 ? keeper->sockets[slot] : -1, POLLIN, 0};
    for (size_t i = 0; i < clients; i++)
        watched[sockets + i] = (struct pollfd){server->clients[i].fd, POLLIN, 0};
    watched[sockets + clients] = (struct pollfd){keeper->listener, POLLIN, 0};
    poll(watched, sockets + clients + 1, milliseconds_until(deadline));

    /* Older clients come first, so that a newcomer finds free what a dead one had. */
    for (size_t i = 0; i < clients; i++)
        if (watched[sockets + i].revents)
            hear(keeper, &server->clients[i]);
    for (size_t slot = 0; slot < sockets; slot++)
        if (watched[slot].revents && keeper->members[slot] < 0)
            roce_routing_receive(keeper, slot);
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
static void leave(struct roce_keeper *keeper)
{
    keeper->board->closed = true;
    for (size_t slot = 0; slot < keeper->socket_count; slot++)
        close(keeper->sockets[slot]);
    roce_folder_remove(keeper);
    close(keeper->listener);
}

void roce_keeper_serve(struct roce_keeper *keeper)
{
    static struct server server;
    /* Whoever started us is about to ask for a lease, unless it has been killed. */
    uint64_t patience = roce_clock() + 5 * ROCE_SECONDS;

    server.keeper = keeper;
    for (;;) {
        uint64_t timer = roce_routing_run(keeper);
        uint64_t deadline = roce_connections_say_goodbye(keeper);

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
    leave(keeper);
}
