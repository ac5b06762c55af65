/* The client keeps a window of requests under way, and has one CQ for sends and receives. */
#include "link.h"

#include <poll.h>
#include <stdlib.h>

enum {
    TIMEOUT_MS = 10000,
    RETRIES = 7,
    BATCH = 8,
};

struct request {
    kv_callback *callback;
    void *context;
};

struct kv_client {
    struct rdma_event_channel *events;
    struct link link;
    struct request *requests; /* by number, modulo the window; NULL after a failure */
    unsigned submitted;
    unsigned answered;
    unsigned sending; /* requests whose send completion is not yet polled */
};

static int expect(struct kv_client *client, enum rdma_cm_event_type wanted)
{
    struct pollfd watched = {client->events->fd, POLLIN, 0};
    struct rdma_cm_event *event;

    if (poll(&watched, 1, TIMEOUT_MS) != 1 || rdma_get_cm_event(client->events, &event))
        return -1;

    bool right = event->event == wanted;

    rdma_ack_cm_event(event);
    return right ? 0 : -1;
}

static int resolve(struct kv_client *client, const char *host, const char *port)
{
    const struct rdma_addrinfo hints = {.ai_port_space = RDMA_PS_TCP};
    struct rdma_addrinfo *found;

    if (rdma_getaddrinfo(host, port, &hints, &found))
        return -1;

    int error = rdma_resolve_addr(client->link.id, NULL, found->ai_dst_addr, TIMEOUT_MS / 2);

    rdma_freeaddrinfo(found);
    if (error || expect(client, RDMA_CM_EVENT_ADDR_RESOLVED) ||
        rdma_resolve_route(client->link.id, TIMEOUT_MS / 2))
        return -1;
    return expect(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

struct kv_client *kv_connect(const char *host, const char *port, uint8_t window)
{
    struct kv_client *client = window ? calloc(1, sizeof(*client)) : NULL;
    struct rdma_conn_param offer = {.private_data = &window,
                                    .private_data_len = sizeof(window),
                                    .retry_count = RETRIES,
                                    .rnr_retry_count = RETRIES};

    if (!client)
        return NULL;
    client->link.window = window;
    client->requests = calloc(window, sizeof(*client->requests));
    client->events = rdma_create_event_channel();
    if (!client->requests || !client->events ||
        rdma_create_id(client->events, &client->link.id, NULL, RDMA_PS_TCP) ||
        resolve(client, host, port) || link_open(&client->link, true) ||
        rdma_connect(client->link.id, &offer) || expect(client, RDMA_CM_EVENT_ESTABLISHED)) {
        kv_close(client);
        return NULL;
    }
    return client;
}

/* Gives up the requests that are under way. */
static int fail(struct kv_client *client)
{
    free(client->requests);
    client->requests = NULL;
    return -1;
}

static int take_reply(struct kv_client *client, uint64_t slot)
{
    const struct request *request = &client->requests[client->answered % client->link.window];
    struct kv_message reply = client->link.slots[slot];

    if (client->answered == client->submitted || reply.tag != (uint8_t)client->answered ||
        reply.key >= KV_KEYS || reply.length > KV_MAX_VALUE)
        return fail(client);
    if (link_receive(&client->link, slot))
        return fail(client);
    client->answered++;
    request->callback(request->context, &reply);
    return 0;
}

static int take_completions(struct kv_client *client, const struct ibv_wc *wcs, int count)
{
    for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        if (wc->status != IBV_WC_SUCCESS ||
            (wc->wr_id != LINK_SEND && wc->byte_len != sizeof(struct kv_message)))
            return fail(client);
        if (wc->wr_id == LINK_SEND)
            client->sending--;
        else if (take_reply(client, wc->wr_id))
            return -1;
    }
    return 0;
}

/* Takes what has come, or else waits for more. Any CM event is the connection's end. */
static int make_progress(struct kv_client *client)
{
    struct pollfd watched[] = {{client->link.channel->fd, POLLIN, 0},
                               {client->events->fd, POLLIN, 0}};
    struct ibv_wc wcs[BATCH];
    int count = ibv_poll_cq(client->link.recv_cq, BATCH, wcs);

    if (count > 0)
        return take_completions(client, wcs, count);
    if (count < 0 || poll(watched, 2, TIMEOUT_MS) < 1 || !watched[0].revents ||
        link_take_event(&client->link))
        return fail(client);
    return 0;
}

/* A reply may come before its request's send completion, and frees no slot of the send queue. */
static bool has_room(const struct kv_client *client)
{
    return client->submitted - client->answered < client->link.window &&
           client->sending < client->link.window;
}

int kv_submit(struct kv_client *client, const struct kv_message *request, kv_callback *callback,
              void *context)
{
    struct kv_message message = *request;

    while (client->requests && !has_room(client))
        make_progress(client);
    if (!client->requests)
        return -1;
    message.tag = (uint8_t)client->submitted;
    if (link_send(&client->link, &message))
        return fail(client);
    client->requests[client->submitted++ % client->link.window] =
        (struct request){callback, context};
    client->sending++;
    return 0;
}

int kv_flush(struct kv_client *client)
{
    while (client->requests && client->answered != client->submitted)
        make_progress(client);
    return client->requests ? 0 : -1;
}

void kv_close(struct kv_client *client)
{
    link_close(&client->link);
    if (client->link.id)
        rdma_destroy_id(client->link.id);
    if (client->events)
        rdma_destroy_event_channel(client->events);
    free(client->requests);
    free(client);
}
