/* usage: bench_connect COUNT, under `rocefuzz exec`. Connects that many ids with a QP each to
 * another process, one after the other, and prints the nanoseconds of wall time for each. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    PORT = 7000,
    TIMEOUT_MS = 1000,
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        _exit(2);
    }
}

static void give_qp(struct rdma_cm_id *id)
{
    static struct ibv_cq *cq;

    if (!cq)
        cq = ibv_create_cq(id->verbs, 1, NULL, NULL, 0);

    struct ibv_qp_init_attr init = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};

    require(cq && !rdma_create_qp(id, NULL, &init), "rdma_create_qp");
}

/* Does the next step of either side, and returns whether a connection is established. */
static bool handle_event(struct rdma_event_channel *channel)
{
    struct rdma_cm_event *event;

    require(!rdma_get_cm_event(channel, &event), "rdma_get_cm_event");

    enum rdma_cm_event_type type = event->event;

    if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
        require(!rdma_resolve_route(event->id, TIMEOUT_MS), "rdma_resolve_route");
    } else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
        give_qp(event->id);
        require(!rdma_connect(event->id, NULL), "rdma_connect");
    } else if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        give_qp(event->id);
        require(!rdma_accept(event->id, NULL), "rdma_accept");
    } else {
        require(type == RDMA_CM_EVENT_ESTABLISHED || type == RDMA_CM_EVENT_DISCONNECTED,
                rdma_event_str(type));
    }
    rdma_ack_cm_event(event);
    return type == RDMA_CM_EVENT_ESTABLISHED;
}

static struct rdma_cm_id *new_id(struct rdma_event_channel *channel)
{
    struct rdma_cm_id *id = NULL;

    require(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), "rdma_create_id");
    return id;
}

static void connect_ids(struct rdma_event_channel *channel, struct sockaddr *server, long count)
{
    for (long i = 0; i < count; i++) {
        require(!rdma_resolve_addr(new_id(channel), NULL, server, TIMEOUT_MS), "rdma_resolve_addr");
        while (!handle_event(channel))
            continue;
    }
}

static double nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    pid_t child = count > 0 ? fork() : -1;

    require(child >= 0, "bench_connect COUNT");

    struct rdma_event_channel *channel = rdma_create_event_channel();

    if (!child) {
        struct rdma_cm_id *id = new_id(channel);

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        require(!rdma_bind_addr(id, (struct sockaddr *)&address) && !rdma_listen(id, 1), "listen");
        for (;;)
            handle_event(channel);
    }
    /* The first one pays for the start of both processes. */
    connect_ids(channel, (struct sockaddr *)&address, 1);

    double start = nanoseconds();

    connect_ids(channel, (struct sockaddr *)&address, count);
    printf("%.0f\n", (nanoseconds() - start) / (double)count);
    fflush(stdout);
    _exit(0);
}
