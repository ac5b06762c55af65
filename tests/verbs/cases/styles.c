/* Correct code, in the ways that people wait. */
#include "cases.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <time.h>

static void exchange(bool server, struct ibv_wc (*next)(const struct end *end))
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_req_notify_cq(end.cq, 0));
    ping_pong(&end, server, next);
    close_end(&end);
}

static void busy(bool server)
{
    exchange(server, spin);
}

/* The client writes each request in the buffer that already waits for the reply. */
static void one_buffer(bool server)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());

    char *message = end.buffer + BYTES;
    struct ibv_sge entry = {(uintptr_t)message, BYTES, end.mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND};
    struct ibv_send_wr *bad;

    for (int round = 1; round <= ROUNDS; round++) {
        if (server) {
            MUST(spin(&end).opcode == IBV_WC_RECV && message[0] == round);
            post_receive(&end);
        }
        message[0] = (char)(server ? -round : round);
        MUST(!ibv_post_send(end.qp, &wr, &bad) && spin(&end).status == IBV_WC_SUCCESS);
        if (!server) {
            MUST(spin(&end).status == IBV_WC_SUCCESS && message[0] == (char)-round);
            post_receive(&end);
        }
        meet();
    }
    close_end(&end);
}

static bool take_event(const struct end *end)
{
    struct ibv_cq *cq;
    void *context;

    if (ibv_get_cq_event(end->channel, &cq, &context))
        return false;
    ibv_ack_cq_events(cq, 1);
    MUST(!ibv_req_notify_cq(cq, 0));
    return true;
}

static struct ibv_wc block(const struct end *end)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(end->cq, 1, &wc))
        MUST(take_event(end));
    return wc;
}

static void blocking(bool server)
{
    exchange(server, block);
}

static struct ibv_wc by_poll_and_select(const struct end *end)
{
    struct pollfd watched = {end->channel->fd, POLLIN, 0};
    struct ibv_wc wc;
    fd_set set;

    while (!ibv_poll_cq(end->cq, 1, &wc)) {
        while (poll(&watched, 1, 1) == 0)
            continue;
        FD_ZERO(&set);
        FD_SET(watched.fd, &set);
        MUST(select(watched.fd + 1, &set, NULL, NULL, NULL) == 1 && take_event(end));
    }
    return wc;
}

static void polling(bool server)
{
    exchange(server, by_poll_and_select);
}

static struct ibv_wc by_epoll(const struct end *end)
{
    static int set; /* each side has its own, and each run a fresh one */
    struct epoll_event event = {EPOLLIN | EPOLLET, {.u32 = 7}};
    struct ibv_wc wc;

    if (!set) {
        set = epoll_create1(0);
        MUST(!fcntl(end->channel->fd, F_SETFL, fcntl(end->channel->fd, F_GETFL) | O_NONBLOCK));
        MUST(!epoll_ctl(set, EPOLL_CTL_ADD, end->channel->fd, &event));
    }
    while (!ibv_poll_cq(end->cq, 1, &wc)) {
        MUST(epoll_wait(set, &event, 1, -1) == 1 && event.data.u32 == 7);
        while (take_event(end))
            continue;
        MUST(errno == EAGAIN);
    }
    return wc;
}

static void edges(bool server)
{
    exchange(server, by_epoll);
}

static struct ibv_wc doze(const struct end *end)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(end->cq, 1, &wc))
        usleep(100);
    return wc;
}

static double now(void)
{
    struct timespec time;

    MUST(!clock_gettime(CLOCK_MONOTONIC, &time));
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void sleeping(bool server)
{
    double start = now();

    MUST(sleep(server ? 600 : 1) == 0 && now() - start >= (server ? 599.9 : 0.9));
    start = now();
    while (now() - start < 2)
        continue;
    exchange(server, doze);
}

/* Both wait for what never comes, and give up by a count or by the clock. */
static void giving_up(bool server)
{
    struct end end = {0};
    struct ibv_wc wc;

    open_end(&end, rf_verbs_channel());

    double start = now();

    for (int i = 0; server ? now() - start < 30 : i < 100000; i++)
        MUST(ibv_poll_cq(end.cq, 1, &wc) == 0);
    close_end(&end);
}

static void extended(bool server)
{
    struct ibv_cq_init_attr_ex attr = {.cqe = 2 * DEPTH};
    struct end end = {.inline_bytes = sizeof("hello")};
    int left = server ? 1 : 2;

    open_device(&end);

    struct ibv_cq_ex *cq = ibv_create_cq_ex(end.context, &attr);

    end.cq = ibv_cq_ex_to_cq(cq);
    open_end(&end, rf_verbs_channel());

    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end.qp);

    if (!server) {
        ibv_wr_start(qp);
        ibv_wr_send(qp);
        if (end.cap.max_inline_data >= sizeof("hello"))
            ibv_wr_set_inline_data(qp, "hello", sizeof("hello"));
        else
            ibv_wr_set_sge(qp, end.mr->lkey,
                           (uintptr_t)memcpy(end.buffer, "hello", sizeof("hello")),
                           sizeof("hello"));
        MUST(!ibv_wr_complete(qp) && !post(&end, IBV_WR_RDMA_READ, 1));
    }
    while (left) {
        if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}))
            continue;
        do
            MUST(cq->status == IBV_WC_SUCCESS && left--);
        while (!ibv_next_poll(cq));
        ibv_end_poll(cq);
    }
    MUST(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == ENOENT);
    MUST(!server || strcmp(end.buffer + BYTES, "hello") == 0);
    close_end(&end);
}

/* The client posts until the queue is full, and makes room whenever it is. Its CQ has room for all.
 */
static void full_queue(bool server)
{
    struct end end = {0};
    int polled = 0;

    open_device(&end);
    MUST(end.cq = ibv_create_cq(end.context, 3 * DEPTH, NULL, NULL, 0));
    open_end(&end, rf_verbs_channel());
    for (int i = 0; !server && i < 3 * DEPTH; i++) {
        while (post(&end, IBV_WR_RDMA_WRITE, i) == ENOMEM) {
            MUST(i - polled >= (int)end.cap.max_send_wr && spin(&end).status == IBV_WC_SUCCESS);
            polled++;
        }
    }
    MUST(server || polled > 0);
    close_end(&end);
}

static void largest_queues(bool server)
{
    struct ibv_device_attr limits;
    struct end end = {0};

    open_device(&end);
    MUST(!ibv_query_device(end.context, &limits));
    MUST(end.cq = ibv_create_cq(end.context, limits.max_cqe, NULL, NULL, 0));

    struct ibv_qp_init_attr init = {
        .send_cq = end.cq,
        .recv_cq = end.cq,
        .cap = {limits.max_qp_wr, limits.max_qp_wr, limits.max_sge, limits.max_sge, 0},
        .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(end.pd, &init);

    MUST(qp && !ibv_destroy_qp(qp));
    open_end(&end, rf_verbs_channel());
    ping_pong(&end, server, spin);
    close_end(&end);
}

/* A WRITE lands in a global of the server, whose copy is not the client's. */
static void watching_memory(bool server)
{
    static char buffer[2 * BYTES];
    static int calls;
    struct end end = {.buffer = buffer};

    MUST(calls++ == 0 && buffer[2 * BYTES - 1] == 0);
    open_end(&end, rf_verbs_channel());
    if (server) {
        while (((volatile char *)buffer)[2 * BYTES - 1] != 'c')
            sched_yield();
        MUST(buffer[0] == 0);
    } else {
        memset(buffer, 'c', BYTES);
        MUST(!post(&end, IBV_WR_RDMA_WRITE, 1) && spin(&end).status == IBV_WC_SUCCESS);
        MUST(buffer[BYTES] == 0);
    }
    end.buffer = NULL;
    close_end(&end);
}

static struct {
    pthread_mutex_t lock;
    pthread_cond_t taken;
    sem_t given;
    struct ibv_wc wc;
    bool full;
} mailbox = {.lock = PTHREAD_MUTEX_INITIALIZER, .taken = PTHREAD_COND_INITIALIZER};

static void *fill_mailbox(void *end)
{
    for (;;) {
        struct ibv_wc wc = block(end);

        pthread_mutex_lock(&mailbox.lock);
        while (mailbox.full)
            pthread_cond_wait(&mailbox.taken, &mailbox.lock);
        mailbox.wc = wc;
        mailbox.full = true;
        pthread_mutex_unlock(&mailbox.lock);
        sem_post(&mailbox.given);
    }
}

static struct ibv_wc from_mailbox(const struct end *end)
{
    (void)end;
    MUST(!sem_wait(&mailbox.given) && !pthread_mutex_lock(&mailbox.lock));

    struct ibv_wc wc = mailbox.wc;

    mailbox.full = false;
    pthread_cond_signal(&mailbox.taken);
    pthread_mutex_unlock(&mailbox.lock);
    return wc;
}

static void threads(bool server)
{
    struct end end = {0};
    pthread_t thread;
    void *result;

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_req_notify_cq(end.cq, 0) && !sem_init(&mailbox.given, 0, 0));
    MUST(!pthread_create(&thread, NULL, fill_mailbox, &end));
    ping_pong(&end, server, from_mailbox);
    MUST(!pthread_cancel(thread) && !pthread_join(thread, &result));
    MUST(result == PTHREAD_CANCELED); /* NOLINT(performance-no-int-to-ptr) */
    close_end(&end);
}

struct relay {
    int pipe[2];
    int counter;
    pthread_barrier_t barrier;
    pthread_mutex_t lock;
    pthread_key_t key;
    bool over;
};

static void *pass_on(void *argument)
{
    struct relay *relay = argument;
    char byte;

    pthread_barrier_wait(&relay->barrier);
    MUST(!pthread_getspecific(relay->key));
    while (read(relay->pipe[0], &byte, 1) == 1)
        MUST(!eventfd_write(relay->counter, byte));
    pthread_mutex_lock(&relay->lock);
    relay->over = true;
    pthread_mutex_unlock(&relay->lock);
    pthread_exit(relay);
}

static void wakeups(bool server)
{
    struct relay relay = {.counter = eventfd(0, 0)};
    pthread_t thread;
    eventfd_t value;
    void *result;

    (void)server;
    MUST(!pipe(relay.pipe) && !pthread_barrier_init(&relay.barrier, NULL, 2));
    MUST(!pthread_key_create(&relay.key, NULL) && !pthread_setspecific(relay.key, &relay));
    MUST(!pthread_create(&thread, NULL, pass_on, &relay));
    pthread_barrier_wait(&relay.barrier);
    MUST(write(relay.pipe[1], "\2\3", 2) == 2 && !close(relay.pipe[1]));
    for (bool over = false; !over; pthread_mutex_unlock(&relay.lock)) {
        pthread_mutex_lock(&relay.lock);
        over = relay.over;
    }
    MUST(!pthread_join(thread, &result) && result == pthread_getspecific(relay.key));
    MUST(!eventfd_read(relay.counter, &value) && value == 5);
}

static void tcp(bool server)
{
    const struct addrinfo hints = {.ai_flags = server ? AI_PASSIVE : 0, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    char host[NI_MAXHOST];
    struct end end = {0};

    MUST(!getaddrinfo(server ? NULL : "some-host", "18515", &hints, &found));

    int fd = socket(found->ai_family, found->ai_socktype, 0);

    if (server) {
        MUST(!bind(fd, found->ai_addr, found->ai_addrlen) && !listen(fd, 1));
        fd = accept(fd, NULL, NULL);
    }
    while (!server && connect(fd, found->ai_addr, found->ai_addrlen))
        MUST(errno == ECONNREFUSED);
    MUST(!getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof(host), NULL, 0, 0));
    MUST(strcmp(host, server ? "0.0.0.0" : RF_VERBS_SERVER_ADDRESS) == 0);
    freeaddrinfo(found);
    open_end(&end, fd);
    ping_pong(&end, server, spin);
    close_end(&end);
}

/* A process's end gives all this back, and the server's blocks for ever. */
static void untidy(bool server)
{
    static void *kept;
    struct end end = {0};

    MUST(!kept && (kept = malloc(1 << 16)) && fopen("/dev/null", "r") && open("/dev/null", 0) >= 0);
    MUST(mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    open_end(&end, rf_verbs_channel());
    if (server)
        spin(&end);
    exit(1);
}

const struct verbs_case styles[] = {
    {"busy", busy},
    {"one-buffer", one_buffer},
    {"blocking", blocking},
    {"polling", polling},
    {"edges", edges},
    {"sleeping", sleeping},
    {"giving-up", giving_up},
    {"extended", extended},
    {"full-queue", full_queue},
    {"largest-queues", largest_queues},
    {"watching-memory", watching_memory},
    {"threads", threads},
    {"wakeups", wakeups},
    {"tcp", tcp},
    {"standard-library", standard_library},
    {"untidy", untidy},
    {NULL, NULL},
};
