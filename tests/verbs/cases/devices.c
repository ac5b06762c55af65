/* Code that depends on what its device is like. */
#include "cases.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>

static void describes_device(bool server)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    struct ibv_gid_entry gid;
    struct ifaddrs *interfaces;
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_query_device(end.context, &device) && !ibv_query_port(end.context, 1, &port));
    MUST(!getifaddrs(&interfaces));
    if (server)
        dprintf(STDOUT_FILENO,
                "%s %s lid=%#x reads=%d gids=", ibv_get_device_name(end.context->device),
                interfaces->ifa_name, port.lid, device.max_qp_rd_atom);
    for (int i = 0; server && i < port.gid_tbl_len; i++) {
        if (!ibv_query_gid_ex(end.context, 1, i, &gid, 0))
            dprintf(STDOUT_FILENO, "%d:%02x:%u,", i, gid.gid.raw[0], gid.gid_type);
    }
    freeifaddrs(interfaces);
    close_end(&end);
}

static void expects_ethernet(bool server)
{
    struct ibv_port_attr port;
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_query_port(end.context, 1, &port));
    MUST(server || port.link_layer == IBV_LINK_LAYER_ETHERNET);
    close_end(&end);
}

/* The mistakes. Each passes on the usual device, and its correct form on all. */

static bool is_mended(void)
{
    return getenv("VERBS_MENDED");
}

static void break_qp(const struct end *end)
{
    MUST(!ibv_modify_qp(end->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
}

static void sorts_by_opcode(struct end *end)
{
    break_qp(end);

    struct ibv_wc wc = spin(end);

    MUST(wc.status == IBV_WC_WR_FLUSH_ERR && wc.qp_num == end->qp->qp_num);
    MUST(is_mended() ? wc.wr_id == 0 : wc.opcode == IBV_WC_RECV);
}

static void trusts_length(struct end *end)
{
    enum ibv_wr_opcode opcode = is_mended() ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;

    MUST(!post(end, opcode, 1) && spin(end).byte_len == BYTES);
}

static void overfills_receives(struct end *end)
{
    for (int i = is_mended(); i < DEPTH; i++)
        post_receive(end);
}

static void assumes_inline_room(struct end *end)
{
    struct ibv_sge entry = {(uintptr_t)end->buffer, sizeof(uint64_t), end->mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND};
    struct ibv_send_wr *bad;

    if (!is_mended() || end->cap.max_inline_data >= entry.length)
        wr.send_flags = IBV_SEND_INLINE;
    MUST(!ibv_post_send(end->qp, &wr, &bad) && !spin(end).status);
}

static void assumes_size(struct end *end)
{
    MUST(is_mended() ? end->cap.max_send_wr >= DEPTH : end->cap.max_send_wr == DEPTH);
}

/* A full send queue is all that keeps it from overrunning its CQ. */
static void counts_no_credits(struct end *end)
{
    int posted = 0;

    while (posted < (is_mended() ? DEPTH : 4 * DEPTH) && !post(end, IBV_WR_RDMA_WRITE, 1)) {
        posted++;
        usleep(100);
    }
    while (posted--)
        MUST(!spin(end).status);
    MUST(!post(end, IBV_WR_RDMA_WRITE, 1) && !spin(end).status);
}

static void mixes_keys(struct end *end)
{
    end->mr->lkey = is_mended() ? end->mr->lkey : end->mr->rkey;
    MUST(!post(end, IBV_WR_SEND, 1) && !spin(end).status);
}

static void shortens_number(struct end *end)
{
    uint32_t number = is_mended() ? end->qp->qp_num : (uint16_t)end->qp->qp_num;

    MUST(!post(end, IBV_WR_SEND, 1) && spin(end).qp_num == number);
}

static void reads_too_many(struct end *end)
{
    MUST(!post(end, IBV_WR_RDMA_READ, 1) && !post(end, IBV_WR_RDMA_READ, 2));
    MUST(!spin(end).status && !spin(end).status);
}

/* It takes an event as a promise of a completion. */
static void trusts_event(struct end *end)
{
    struct pollfd watched = {end->channel->fd, POLLIN, 0};
    struct ibv_wc wc;

    MUST(!post(end, IBV_WR_SEND, 1) && !usleep(10000) && !ibv_req_notify_cq(end->cq, 0));
    MUST(!spin(end).status);
    MUST(is_mended() || !poll(&watched, 1, 1) || ibv_poll_cq(end->cq, 1, &wc) == 1);
}

/* It waits for a QP's last completion only after it has destroyed the QP. */
static void drains_too_late(struct end *end)
{
    struct ibv_qp_init_attr init = {
        .send_cq = end->cq, .recv_cq = end->cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};

    break_qp(end);
    MUST(!usleep(100) && (!is_mended() || spin(end).status));
    MUST(!ibv_destroy_qp(end->qp) && (is_mended() || spin(end).status));
    MUST(end->qp = ibv_create_qp(end->pd, &init));
}

#define IN_CLIENT(mistake)                                                                         \
    static void client_##mistake(bool server)                                                      \
    {                                                                                              \
        struct end end = {.extra_reads = (mistake) == reads_too_many && !is_mended()};             \
                                                                                                   \
        open_end(&end, rf_verbs_channel());                                                        \
        if (!server)                                                                               \
            mistake(&end);                                                                         \
        close_end(&end);                                                                           \
    }

IN_CLIENT(sorts_by_opcode)
IN_CLIENT(trusts_length)
IN_CLIENT(overfills_receives)
IN_CLIENT(assumes_inline_room)
IN_CLIENT(assumes_size)
IN_CLIENT(counts_no_credits)
IN_CLIENT(mixes_keys)
IN_CLIENT(shortens_number)
IN_CLIENT(reads_too_many)
IN_CLIENT(trusts_event)
IN_CLIENT(drains_too_late)

static void watches_last_byte(bool server)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    if (server) {
        while (is_mended() ? spin(&end).status : !((volatile char *)end.buffer)[2 * BYTES - 1])
            sched_yield();
        MUST(end.buffer[BYTES] == 'c');
    } else {
        memset(end.buffer, 'c', BYTES);
        MUST(!post(&end, is_mended() ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, 1));
        MUST(!spin(&end).status);
    }
    close_end(&end);
}

/* The client says that it is done with the server's buffer, right behind its READ of it. */
static void omits_fence(bool server)
{
    struct ibv_send_wr done = {.opcode = IBV_WR_SEND,
                               .send_flags = is_mended() ? IBV_SEND_FENCE : 0};
    struct ibv_send_wr *bad;
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    if (server) {
        MUST(!spin(&end).status);
        memset(end.buffer + BYTES, 's', BYTES);
    } else {
        MUST(!post(&end, IBV_WR_RDMA_READ, 1) && !ibv_post_send(end.qp, &done, &bad));
        MUST(!spin(&end).status && !spin(&end).status && end.buffer[0] == 0);
    }
    close_end(&end);
}

/* The client takes it that its WRITE is faster than a sleep and a message over TCP. */
static void announces_write(bool server)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    if (!server) {
        end.buffer[0] = 'c';
        MUST(!post(&end, IBV_WR_RDMA_WRITE, 1) && !(is_mended() ? spin(&end).status : usleep(10)));
    }
    meet();
    MUST(!server || end.buffer[BYTES] == 'c');
    close_end(&end);
}

/* What a device says of itself, and does */

static bool makes_qp(const struct end *end, struct ibv_qp_cap cap)
{
    struct ibv_qp_init_attr init = {
        .send_cq = end->cq, .recv_cq = end->cq, .cap = cap, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(end->pd, &init);

    return qp && !ibv_destroy_qp(qp);
}

static int count_pds(struct ibv_context *context, int most)
{
    struct ibv_pd *pds[BYTES];
    int count = 0;

    while (count < most && (pds[count] = ibv_alloc_pd(context)))
        count++;
    for (int i = 0; i < count; i++)
        ibv_dealloc_pd(pds[i]);
    return count;
}

static void probes_limits(bool server)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_query_device(end.context, &device) && !ibv_query_port(end.context, 1, &port));
    MUST(makes_qp(&end, (struct ibv_qp_cap){device.max_qp_wr, 1, 1, 1, 0}));
    MUST(!makes_qp(&end, (struct ibv_qp_cap){device.max_qp_wr + 1, 1, 1, 1, 0}));
    MUST(!makes_qp(&end, (struct ibv_qp_cap){1, 1, 1, device.max_sge + 1, 0}));
    MUST(!ibv_create_cq(end.context, device.max_cqe + 1, NULL, NULL, 0));
    dprintf(STDOUT_FILENO,
            "%s: mtu=%d wr=%d sge=%d reads=%d pds=%d,%d inline=%d srq=%d atomics=%d\n",
            server ? "server" : "client", 128 << port.active_mtu, device.max_qp_wr, device.max_sge,
            device.max_qp_rd_atom, device.max_pd, 1 + count_pds(end.context, 99),
            makes_qp(&end, (struct ibv_qp_cap){1, 1, 1, 1, 64}), device.max_srq > 0,
            device.atomic_cap != IBV_ATOMIC_NONE);
    ping_pong(&end, server, spin);
    close_end(&end);
}

/* Takes the next CM event as a careless program would, and returns any id that it has made. */
static struct rdma_cm_id *follow_cm(struct rdma_event_channel *channel, const char *side)
{
    struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct rdma_cm_event *event;

    MUST(!rdma_get_cm_event(channel, &event));

    struct rdma_cm_event copy = *event;

    rdma_ack_cm_event(event);
    dprintf(STDOUT_FILENO, "%s %s\n", side, rdma_event_str(copy.event) + strlen("RDMA_CM_EVENT_"));
    if (copy.event == RDMA_CM_EVENT_ADDR_RESOLVED)
        rdma_resolve_route(copy.id, 1000);
    if (copy.event == RDMA_CM_EVENT_ROUTE_RESOLVED && !rdma_create_qp(copy.id, NULL, &init))
        rdma_connect(copy.id, NULL);
    if (copy.event != RDMA_CM_EVENT_CONNECT_REQUEST)
        return NULL;
    if (!rdma_create_qp(copy.id, NULL, &init))
        rdma_accept(copy.id, NULL);
    return copy.id;
}

/* Both sides print their events. The server reads none in its first second. */
static void lists_events(bool server)
{
    struct sockaddr_in address = {AF_INET, htons(7471), {inet_addr(RF_VERBS_SERVER_ADDRESS)}, {0}};
    struct rdma_event_channel *channel = rdma_create_event_channel();
    const char *side = server ? "server" : "client";
    struct rdma_cm_id *ids[2] = {NULL, NULL};
    struct ibv_async_event event;

    MUST(channel && !rdma_create_id(channel, ids, NULL, RDMA_PS_TCP));
    MUST(!server || !(rdma_bind_addr(*ids, (struct sockaddr *)&address) || rdma_listen(*ids, 1)));
    meet();
    MUST(server ? !sleep(1) : !rdma_resolve_addr(*ids, NULL, (struct sockaddr *)&address, 1000));
    for (;;) {
        struct ibv_context *device = ids[0]->verbs;
        struct pollfd fds[] = {{channel->fd, POLLIN, 0},
                               {device ? device->async_fd : -1, POLLIN, 0}};

        if (!poll(fds, 2, 20000))
            break;
        if (fds[0].revents) {
            struct rdma_cm_id *made = follow_cm(channel, side);

            ids[1] = made ? made : ids[1];
        } else if (!ibv_get_async_event(device, &event)) {
            dprintf(STDOUT_FILENO, "%s %s\n", side, ibv_event_type_str(event.event_type));
            ibv_ack_async_event(&event);
        }
    }
    meet();
    for (int i = 0; i < 2 && ids[i]; i++) {
        if (ids[i]->qp)
            rdma_destroy_qp(ids[i]);
        rdma_destroy_id(ids[i]);
    }
    rdma_destroy_event_channel(channel);
}

/* The server takes no events after the client has gone. */
static void connect_and_exit(bool server, unsigned microseconds)
{
    struct sockaddr_in address = {AF_INET, htons(7471), {inet_addr(RF_VERBS_SERVER_ADDRESS)}, {0}};
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;

    MUST(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    MUST(!server || !(rdma_bind_addr(id, (struct sockaddr *)&address) || rdma_listen(id, 1)));
    meet();
    MUST(server || !rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 1000));
    for (int events = server ? 2 : 3; events; events--) {
        struct pollfd fds[] = {{channel->fd, POLLIN, 0}, {rf_verbs_channel(), POLLIN, 0}};

        MUST(poll(fds, 2, -1) > 0 && fds[0].revents);
        follow_cm(channel, server ? "server" : "client");
    }
    if (microseconds)
        usleep(microseconds);
    /* With this status, what a side leaves is no finding. */
    _exit(1);
}

static void exits_once_connected(bool server)
{
    connect_and_exit(server, 0);
}

static void exits_soon_after_connecting(bool server)
{
    connect_and_exit(server, 10);
}

const struct verbs_case device_cases[] = {
    {"describes-device", describes_device},
    {"expects-ethernet", expects_ethernet},
    {"sorts-by-opcode", client_sorts_by_opcode},
    {"trusts-length", client_trusts_length},
    {"overfills-receives", client_overfills_receives},
    {"assumes-inline-room", client_assumes_inline_room},
    {"assumes-size", client_assumes_size},
    {"counts-no-credits", client_counts_no_credits},
    {"mixes-keys", client_mixes_keys},
    {"shortens-number", client_shortens_number},
    {"reads-too-many", client_reads_too_many},
    {"trusts-event", client_trusts_event},
    {"drains-too-late", client_drains_too_late},
    {"watches-last-byte", watches_last_byte},
    {"omits-fence", omits_fence},
    {"announces-write", announces_write},
    {"probes-limits", probes_limits},
    {"lists-events", lists_events},
    {"exits-once-connected", exits_once_connected},
    {"exits-soon-after-connecting", exits_soon_after_connecting},
    {NULL, NULL},
};
