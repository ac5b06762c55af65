/* The daemon's connections. It never waits for one, since its process may be stopped. */
#include "exec/daemon/daemon.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_OUTBOX = 1 << 20, /* messages */
};

struct letter {
    struct roce_list link;
    size_t size;
    uint8_t bytes[];
};

struct roce_client *roce_client_add(struct roce_daemon *daemon, int fd, enum roce_client_role role)
{
    struct roce_client *client =
        daemon->client_count < ROCE_MAX_CLIENTS ? malloc(sizeof(*client)) : NULL;

    if (!client) {
        close(fd);
        return NULL;
    }
    *client = (struct roce_client){.fd = fd, .role = role, .listing = -1};
    roce_list_init(&client->outbox);
    daemon->clients[daemon->client_count++] = client;
    return client;
}

/* What is for a client that has gone counts as sent. */
static bool try_to_send(const struct roce_client *client, const void *bytes, size_t size)
{
    return send(client->fd, bytes, size, MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

void roce_client_send(struct roce_client *client, const void *bytes, size_t size)
{
    if (!client->outbox_count && try_to_send(client, bytes, size))
        return;

    struct letter *letter =
        client->outbox_count < MAX_OUTBOX ? malloc(sizeof(*letter) + size) : NULL;

    if (!letter)
        return;
    letter->size = size;
    memcpy(letter->bytes, bytes, size);
    roce_list_append(&client->outbox, &letter->link);
    client->outbox_count++;
}

void roce_client_flush(struct roce_client *client)
{
    for (struct roce_list *link = client->outbox.next; link != &client->outbox;) {
        struct letter *letter = ROCE_CONTAINER_OF(link, struct letter, link);

        if (!try_to_send(client, letter->bytes, letter->size))
            return;
        link = link->next;
        roce_list_remove(&letter->link);
        client->outbox_count--;
        free(letter);
    }
}

void roce_client_close(struct roce_client *client)
{
    close(client->fd);
    if (client->listing >= 0)
        close(client->listing);
    client->fd = client->listing = -1;
    client->role = ROCE_CLIENT_NEW;
    roce_client_flush(client);
}

struct roce_client *roce_client_neighbour(struct roce_daemon *daemon,
                                          const struct roce_gid *address)
{
    for (size_t i = 0; i < daemon->client_count; i++)
        if (daemon->clients[i]->role == ROCE_CLIENT_NEIGHBOUR &&
            roce_gid_equal(&daemon->clients[i]->address, address))
            return daemon->clients[i];

    int fd = roce_daemon_socket(SOCK_NONBLOCK);

    if (fd < 0)
        return NULL;
    if (roce_daemon_connect(fd, &daemon->settings, address)) {
        close(fd);
        return NULL;
    }

    struct roce_client *neighbour = roce_client_add(daemon, fd, ROCE_CLIENT_NEIGHBOUR);

    if (neighbour)
        neighbour->address = *address;
    return neighbour;
}
