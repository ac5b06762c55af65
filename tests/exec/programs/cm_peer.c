/* usage: cm_peer listen|connect ADDRESS PORT. Prints its PID and then each CM event, until its
 * standard input ends; it then exits without cleaning up. A line of input makes it disconnect. */
#include "support.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void give_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    static char memory[MESSAGE_BYTES];

    EXPECT(!rdma_create_qp(id, NULL, &init) && ibv_reg_mr(id->pd, memory, sizeof(memory), 0));
}

static void handle(const struct rdma_cm_event *event)
{
    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        EXPECT(!rdma_resolve_route(event->id, 1000));
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        give_qp(event->id);
        EXPECT(!rdma_connect(event->id, NULL));
        break;
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        give_qp(event->id);
        EXPECT(!rdma_accept(event->id, NULL));
        break;
    default:
        puts(rdma_event_str(event->event) + strlen("RDMA_CM_EVENT_"));
    }
}

static void start(struct rdma_cm_id *id, char **argv)
{
    struct sockaddr_in address = {
        AF_INET, htons(strtol(argv[3], NULL, 10)), {inet_addr(argv[2])}, {0}};

    if (strcmp(argv[1], "listen") == 0)
        EXPECT(!rdma_bind_addr(id, (struct sockaddr *)&address) && !rdma_listen(id, 1));
    else
        EXPECT(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 1000));
}

int main(int argc, char **argv)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_event *event;
    struct rdma_cm_id *id;

    EXPECT(argc == 4 && channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    EXPECT(!fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    setvbuf(stdout, NULL, _IOLBF, 0);
    start(id, argv);
    printf("%d\n", getpid());
    for (struct pollfd ready[] = {{channel->fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};;
         poll(ready, 2, -1)) {
        char line[32];

        if (ready[1].revents && !fgets(line, sizeof(line), stdin))
            return 0;
        EXPECT(!ready[1].revents || !rdma_disconnect(id));
        while (!rdma_get_cm_event(channel, &event)) {
            handle(event);
            rdma_ack_cm_event(event);
        }
        EXPECT(errno == EAGAIN);
    }
}
