/* The server is one loop for all connections. Each has a CQ for sends and one for receives. */
#include "link.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CLIENTS = 4,
    RETRIES = 7,
};

struct connection {
    struct link link; /* its id is NULL while the place is free */
    unsigned sending;
};

struct kv_server {
    struct rdma_event_channel *events;
    struct rdma_cm_id *listener;
    struct connection connections[MAX_CLIENTS];
    struct kv_message store[KV_KEYS];
};

struct kv_server *kv_listen(const char *port)
{
    const struct rdma_addrinfo hints = {
        .ai_flags = RAI_PASSIVE, .ai_family = AF_INET, .ai_port_space = RDMA_PS_TCP};
    struct kv_server *server = calloc(1, sizeof(*server));
    struct rdma_addrinfo *found = NULL;

    if (!server)
        return NULL;
    server->events = rdma_create_event_channel();
    if (!server->events || rdma_create_id(server->events, &server->listener, NULL, RDMA_PS_TCP) ||
        rdma_getaddrinfo(NULL, port, &hints, &found) ||
        rdma_bind_addr(server->listener, found->ai_src_addr) ||
        rdma_listen(server->listener, MAX_CLIENTS)) {
        kv_stop(server);
        server = NULL;
    }
    rdma_freeaddrinfo(found);
    return server;
}

static void drop(struct connection *connection)
{
    link_close(&connection->link);
    if (connection->link.id)
        rdma_destroy_id(connection->link.id);
    *connection = (struct connection){0};
}

static int open_connection(struct connection *connection, struct rdma_cm_id *id, uint8_t window)
{
    id->context = connection;
    connection->link = (struct link){.id = id, .window = window};
    if (link_open(&connection->link, false) == 0)
        return 0;
    link_close(&connection->link);
    *connection = (struct connection){0};
    return -1;
}

static void admit(struct kv_server *server, struct rdma_cm_id *id, uint8_t window)
{
    struct rdma_conn_param answer = {.rnr_retry_count = RETRIES};
    struct connection *connection = server->connections;

    while (connection < server->connections + MAX_CLIENTS && connection->link.id)
        connection++;
    if (connection == server->connections + MAX_CLIENTS || !window || window > KV_MAX_WINDOW ||
        open_connection(connection, id, window)) {
        rdma_reject(id, NULL, 0);
        rdma_destroy_id(id);
        return;
    }
    if (rdma_accept(id, &answer))
        drop(connection);
}

static int take_cm_event(struct kv_server *server)
{
    struct rdma_cm_event *event;

    if (rdma_get_cm_event(server->events, &event))
        return -1;

    /* An id cannot be destroyed before its event is acknowledged. */
    enum rdma_cm_event_type type = event->event;
    struct rdma_cm_id *id = event->id;
    const uint8_t *hello = event->param.conn.private_data;
    uint8_t window = event->param.conn.private_data_len ? hello[0] : 0;

    rdma_ack_cm_event(event);
    if (id == server->listener)
        return -1;
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
        admit(server, id, window);
    else if (type != RDMA_CM_EVENT_ESTABLISHED)
        drop(id->context);
    return 0;
}

static int answer(struct kv_server *server, struct connection *connection, uint64_t slot)
{
    struct kv_message message = connection->link.slots[slot];

    if (message.key >= KV_KEYS || message.length > KV_MAX_VALUE)
        return -1;

    struct kv_message *stored = &server->store[message.key];

    if (message.operation == KV_PUT)
        *stored = message;
    message.length = stored->length;
    memcpy(message.value, stored->value, sizeof(message.value));
    connection->sending++;
    return link_receive(&connection->link, slot) ? -1 : link_send(&connection->link, &message);
}

/* A request stays in its CQ until the send queue has room for the reply. */
static int serve(struct kv_server *server, struct connection *connection)
{
    struct link *link = &connection->link;
    struct ibv_wc wc;

    if (link_take_event(link))
        return -1;
    for (;;) {
        int count = ibv_poll_cq(link->send_cq, 1, &wc);

        if (count == 0 && connection->sending < link->window)
            count = ibv_poll_cq(link->recv_cq, 1, &wc);
        if (count == 0)
            return 0;
        if (count < 0 || wc.status != IBV_WC_SUCCESS)
            return -1;
        if (wc.wr_id == LINK_SEND)
            connection->sending--;
        else if (wc.byte_len != sizeof(struct kv_message) || answer(server, connection, wc.wr_id))
            return -1;
    }
}

int kv_serve(struct kv_server *server, int stop_fd)
{
    enum {
        STOP = MAX_CLIENTS,
        EVENTS,
    };
    struct pollfd watched[] = {
        [STOP] = {stop_fd, POLLIN, 0}, [EVENTS] = {server->events->fd, POLLIN, 0}};

    for (;;) {
        for (int i = 0; i < MAX_CLIENTS; i++) {
            const struct ibv_comp_channel *channel = server->connections[i].link.channel;

            watched[i] = (struct pollfd){channel ? channel->fd : -1, POLLIN, 0};
        }
        if (poll(watched, EVENTS + 1, -1) < 0)
            return -1;
        if (watched[STOP].revents)
            return 0;
        for (int i = 0; i < MAX_CLIENTS; i++) {
            if (watched[i].revents && serve(server, &server->connections[i]))
                drop(&server->connections[i]);
        }
        /* Dropping a connection takes its events away, so that reading one could block. */
        if (watched[EVENTS].revents && poll(&watched[EVENTS], 1, 0) == 1 && take_cm_event(server))
            return -1;
    }
}

void kv_stop(struct kv_server *server)
{
    for (int i = 0; i < MAX_CLIENTS; i++)
        drop(&server->connections[i]);
    if (server->listener)
        rdma_destroy_id(server->listener);
    if (server->events)
        rdma_destroy_event_channel(server->events);
    free(server);
}
