/* Children stream numbered messages to their parent, which kills and stops some at any moment.
 * Exits 0 if each message that came was whole and in order, and the rest went on. */
#include "support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    VICTIMS = 6,
    MESSAGES = 50,
    MORE_THAN_A_FIFO_HOLDS = 200,
};

struct child {
    pid_t pid;
    uint32_t qp_num;
    struct loop link; /* the parent's end */
    struct ibv_mr *mr;
    uint8_t next;
};

static void connect_through(int socket, struct loop *link, uint32_t *peer)
{
    make_qp(link, 2 * QUEUE_DEPTH, NULL);
    EXPECT(write(socket, &link->qp->qp_num, sizeof(*peer)) == sizeof(*peer));
    EXPECT(read(socket, peer, sizeof(*peer)) == sizeof(*peer));
    connect_qp(link->qp, *peer);
    EXPECT(write(socket, "", 1) == 1 && read(socket, &(char){0}, 1) == 1);
}

static void stream(struct loop link, int socket)
{
    struct ibv_mr *mr = share(&link, malloc(MESSAGE_BYTES));

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    connect_through(socket, &link, &(uint32_t){0});
    for (uint8_t number = 0;; number++) {
        memset(mr->addr, number, MESSAGE_BYTES);
        EXPECT(!post(&link, IBV_WR_SEND, mr, NULL, number) && !next_completion(&link).status);
    }
}

static struct child start_child(const struct loop *loop)
{
    struct child child = {.link = *loop, .mr = share(loop, malloc(MESSAGE_BYTES))};
    int sockets[2];

    EXPECT(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) && (child.pid = fork()) >= 0);
    if (!child.pid)
        stream(*loop, sockets[1]);
    connect_through(sockets[0], &child.link, &child.qp_num);
    post_receive(&child.link, child.mr, 0);
    return child;
}

static void take_messages(struct child *child, int count)
{
    const uint8_t *bytes = child->mr->addr;

    for (int i = 0; i < count; i++) {
        struct ibv_wc wc = next_completion(&child->link);

        EXPECT(wc.status == IBV_WC_SUCCESS && wc.byte_len == MESSAGE_BYTES);
        EXPECT(bytes[0] == child->next++ && !memcmp(bytes, bytes + 1, MESSAGE_BYTES - 1));
        post_receive(&child->link, child->mr, 0);
    }
}

/* The datagrams are for the child's process, whether or not it has such a QP. */
static void flood(const struct loop *loop, const struct child *child)
{
    struct loop own = open_datagram_qp(loop);
    struct ibv_mr *mr = share(loop, calloc(1, MESSAGE_BYTES));
    union ibv_gid gid;

    EXPECT(!ibv_query_gid(loop->context, 1, 0, &gid));
    for (int i = 0; i < MORE_THAN_A_FIFO_HOLDS; i++) {
        post_datagram(&own, mr, address_of(loop, &gid), child->qp_num);
        EXPECT(next_completion(&own).status == IBV_WC_SUCCESS);
    }
}

int main(void)
{
    struct loop loop = open_loop();
    struct child steady = start_child(&loop);

    for (int i = 0; i < VICTIMS; i++) {
        struct child victim = start_child(&loop);

        take_messages(&victim, MESSAGES + i);
        EXPECT(!kill(victim.pid, SIGSTOP) && waitpid(victim.pid, NULL, WUNTRACED) > 0);
        if (i == 0)
            flood(&loop, &victim);
        take_messages(&steady, MESSAGES);
        EXPECT(!kill(victim.pid, SIGCONT));
        take_messages(&victim, MESSAGES + i);
        EXPECT(!kill(victim.pid, SIGKILL) && waitpid(victim.pid, NULL, 0) > 0);
        take_messages(&steady, MESSAGES);
    }
    _exit(0);
}
