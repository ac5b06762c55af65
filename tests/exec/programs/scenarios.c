/* usage: scenarios NAME. Each exits 0 if the device behaved. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static char spare[MESSAGE_BYTES];

static void plain_echo(struct loop *loop)
{
    echo(loop);
    EXPECT(ibv_qp_to_qp_ex(loop->qp) == NULL);
}

static void *echo_often(void *shared)
{
    struct loop loop = *(struct loop *)shared;

    make_qp(&loop, 2, NULL);
    connect_qp(loop.qp, loop.qp->qp_num);
    for (int i = 0; i < 50; i++)
        echo(&loop);
    EXPECT(!ibv_destroy_qp(loop.qp) && !ibv_destroy_cq(loop.cq));
    EXPECT(!ibv_destroy_comp_channel(loop.channel));
    return NULL;
}

static void threads(struct loop *loop)
{
    pthread_t workers[4];

    for (int i = 0; i < 4; i++)
        EXPECT(!pthread_create(&workers[i], NULL, echo_often, loop));
    for (int i = 0; i < 4; i++)
        EXPECT(!pthread_join(workers[i], NULL));
}

/* The child makes a QP on the context that it inherits, and cleans up all, as destructors do. */
static void forks(struct loop *loop)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7000)};
    struct rdma_cm_id *listener;
    struct rdma_cm_id *rival;
    int status;

    EXPECT(channel && !rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
    EXPECT(!rdma_bind_addr(listener, (struct sockaddr *)&address) && !rdma_listen(listener, 1));
    if (fork() == 0) {
        echo_often(loop);
        EXPECT(!rdma_destroy_id(listener));
        EXPECT(!rdma_create_id(channel, &rival, NULL, RDMA_PS_TCP));
        EXPECT(rdma_bind_addr(rival, (struct sockaddr *)&address) && errno == EADDRINUSE);
        close_loop(loop);
        _exit(0);
    }
    echo(loop);
    EXPECT(wait(&status) > 0 && status == 0);
    echo(loop);
    EXPECT(!rdma_destroy_id(listener));
    rdma_destroy_event_channel(channel);
}

/* Each batch ends because the CQ has no more. */
static void batches(struct loop *loop)
{
    struct ibv_cq_init_attr_ex attr = {.cqe = QUEUE_DEPTH};
    struct ibv_cq_ex *cq = ibv_create_cq_ex(loop->context, &attr);
    struct ibv_qp_init_attr init = {.send_cq = ibv_cq_ex_to_cq(cq),
                                    .recv_cq = ibv_cq_ex_to_cq(cq),
                                    .cap = {QUEUE_DEPTH, 1, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC,
                                    .sq_sig_all = 1};
    struct loop own = {.qp = ibv_create_qp(loop->pd, &init)};
    struct ibv_mr *mr = share(loop, spare);
    uint64_t posted = 0;
    uint64_t polled = 0;

    EXPECT(own.qp);
    connect_qp(own.qp, own.qp->qp_num);
    for (int size = 1; size <= QUEUE_DEPTH; size++) {
        for (int i = 0; i < size; i++)
            EXPECT(!post(&own, IBV_WR_RDMA_WRITE, mr, mr, ++posted));
        while (polled < posted) {
            if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}))
                continue;
            do
                EXPECT(cq->status == IBV_WC_SUCCESS && cq->wr_id == ++polled);
            while (!ibv_next_poll(cq));
            ibv_end_poll(cq);
        }
    }
    EXPECT(!ibv_destroy_qp(own.qp) && !ibv_destroy_cq(init.send_cq) && !ibv_dereg_mr(mr));
}

static void unknown_handles(struct loop *loop)
{
    struct ibv_pd pd = {loop->context, UINT32_MAX};

    EXPECT(ibv_dealloc_pd(&pd) == ENOENT);
    loop->cq->handle = ~loop->cq->handle;
    EXPECT(ibv_destroy_cq(loop->cq) == ENOENT);
    loop->cq->handle = ~loop->cq->handle;
}

static void events(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, spare);
    struct pollfd ready = {loop->channel->fd, POLLIN, 0};
    struct ibv_cq *cq;
    void *context;

    EXPECT(!ibv_req_notify_cq(loop->cq, 0) && !post(loop, IBV_WR_RDMA_READ, mr, mr, 1));
    EXPECT(!ibv_get_cq_event(loop->channel, &cq, &context) && cq == loop->cq);
    ibv_ack_cq_events(cq, 1);
    EXPECT(!fcntl(ready.fd, F_SETFL, O_NONBLOCK));
    EXPECT(ibv_get_cq_event(loop->channel, &cq, &context) && errno == EAGAIN);
    EXPECT(poll(&ready, 1, 0) == 0);
    /* This event stays unread, which must not hold up the CQ's destruction. */
    EXPECT(!ibv_req_notify_cq(loop->cq, 0) && !post(loop, IBV_WR_RDMA_READ, mr, mr, 2));
    EXPECT(poll(&ready, 1, -1) == 1);
    EXPECT(!ibv_dereg_mr(mr));
}

/* The engine's own thread must take over from one that has stopped polling. */
static void spin_then_wait(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, spare);
    struct pollfd ready = {loop->channel->fd, POLLIN, 0};
    struct ibv_wc wc;
    struct ibv_cq *cq;
    void *context;

    for (uint64_t round = 0; round < 20; round++) {
        for (int i = 0; i < 100; i++)
            EXPECT(!ibv_poll_cq(loop->cq, 1, &wc));
        EXPECT(!ibv_req_notify_cq(loop->cq, 0) && !post(loop, IBV_WR_RDMA_READ, mr, mr, round));
        EXPECT(poll(&ready, 1, -1) == 1 && !ibv_get_cq_event(loop->channel, &cq, &context));
        ibv_ack_cq_events(cq, 1);
        wc = next_completion(loop);
        EXPECT(wc.status == IBV_WC_SUCCESS && wc.wr_id == round);
    }
    EXPECT(!ibv_dereg_mr(mr));
}

static void drain(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, spare);

    EXPECT(!ibv_modify_qp(loop->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
    for (uint64_t i = 0; i < 3 * QUEUE_DEPTH; i++) {
        post_receive(loop, mr, i);

        struct ibv_wc wc = next_completion(loop);

        EXPECT(wc.status == IBV_WC_WR_FLUSH_ERR && wc.wr_id == i);
    }
    EXPECT(!ibv_dereg_mr(mr));
}

static void expect_async(const struct loop *loop, enum ibv_event_type type)
{
    struct ibv_async_event event;

    EXPECT(!ibv_get_async_event(loop->context, &event) && event.event_type == type);
    ibv_ack_async_event(&event);
}

static void overrun(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, spare);

    EXPECT(!ibv_resize_cq(loop->cq, 1) && loop->cq->cqe == 1);
    EXPECT(!post(loop, IBV_WR_RDMA_READ, mr, mr, 1) && !post(loop, IBV_WR_RDMA_READ, mr, mr, 2));
    expect_async(loop, IBV_EVENT_CQ_ERR);
    expect_async(loop, IBV_EVENT_QP_FATAL);
    EXPECT(!ibv_dereg_mr(mr));
}

/* A list is posted at once, so the engine completes it all before the program could poll. */
static void overrun_at_once(struct loop *loop)
{
    struct ibv_send_wr list[4] = {{0}};
    struct ibv_send_wr *bad;
    struct ibv_wc wc[4];

    for (int i = 0; i < 4; i++)
        list[i] = (struct ibv_send_wr){i, i < 3 ? &list[i + 1] : NULL, .opcode = IBV_WR_RDMA_WRITE};
    EXPECT(!ibv_resize_cq(loop->cq, 3) && !ibv_post_send(loop->qp, list, &bad));
    expect_async(loop, IBV_EVENT_CQ_ERR);
    EXPECT(ibv_poll_cq(loop->cq, 4, wc) == 3 && wc[2].wr_id == 2 && !wc[2].status);
}

static void migration_state(struct loop *loop)
{
    struct ibv_qp_attr attr = {.path_mig_state = IBV_MIG_REARM};
    struct ibv_qp_init_attr init;

    EXPECT(!ibv_modify_qp(loop->qp, &attr, IBV_QP_PATH_MIG_STATE));
    attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_ERR};
    EXPECT(ibv_modify_qp(loop->qp, &attr, IBV_QP_STATE | IBV_QP_PATH_MIG_STATE) == EINVAL);
    EXPECT(!ibv_query_qp(loop->qp, &attr, IBV_QP_PATH_MIG_STATE, &init));
    EXPECT(attr.path_mig_state == IBV_MIG_REARM);
}

/* The command that rdma_write_cm_event writes, from rdma-core 61 on. */
static void user_event(struct loop *loop)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_event *event;
    struct rdma_cm_id *id;
    struct {
        uint32_t command;
        uint16_t in, out;
        uint32_t id, reserved, event, status;
        uint64_t argument;
    } command = {24, 24, 0, .event = 18, .status = 7, .argument = 1};

    EXPECT(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    /* The library hides the id's handle, which is among the next few after the QP's. */
    for (command.id = loop->qp->handle; write(channel->fd, &command, sizeof(command)) < 0;)
        EXPECT(errno == EINVAL && ++command.id < loop->qp->handle + 8);
    EXPECT(!rdma_get_cm_event(channel, &event) && event->id == id);
    EXPECT(event->event == command.event && event->status == 7);
    EXPECT(!rdma_ack_cm_event(event) && !rdma_destroy_id(id));
    rdma_destroy_event_channel(channel);
}

static void shared_queue(struct loop *outer)
{
    struct loop loop = *outer;
    struct ibv_srq *srq = ibv_create_srq(loop.pd, &(struct ibv_srq_init_attr){.attr = {3, 1, 0}});
    struct ibv_mr *mr = share(&loop, spare);

    EXPECT(srq);
    make_qp(&loop, 2, srq);
    connect_qp(loop.qp, loop.qp->qp_num);
    for (int i = 0; i < 7; i++) {
        if (i == 3)
            EXPECT(!ibv_modify_srq(srq, &(struct ibv_srq_attr){.max_wr = 7, .srq_limit = 2},
                                   IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
        post_receive(&loop, mr, i);
    }
    for (uint64_t i = 0; i < 7; i++) {
        EXPECT(!post(&loop, IBV_WR_SEND, mr, NULL, i));
        EXPECT(next_completion(&loop).wr_id == i && next_completion(&loop).wr_id == i);
    }
    expect_async(&loop, IBV_EVENT_SRQ_LIMIT_REACHED);
    EXPECT(!ibv_destroy_qp(loop.qp) && !ibv_destroy_cq(loop.cq) && !ibv_destroy_srq(srq));
    EXPECT(!ibv_destroy_comp_channel(loop.channel) && !ibv_dereg_mr(mr));
}

static void malformed(struct loop *loop)
{
    const struct {
        uint32_t command;
        uint16_t in_words, out_words;
        uint64_t response;
    } alloc_pd = {3, 4, 1, 8};
    struct ibv_mr *mr = share(loop, spare);
    int fd = loop->context->cmd_fd;

    EXPECT(write(fd, &alloc_pd, 3) < 0 && errno == EINVAL);
    EXPECT(write(fd, &alloc_pd, sizeof(alloc_pd)) < 0 && errno == EFAULT);
    EXPECT(!ibv_reg_mr(loop->pd, (void *)4096, 1, 0) && errno == EFAULT);
    EXPECT(!ibv_reg_mr(loop->pd, "constant", 1, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
    echo(loop);
    EXPECT(!post(loop, (enum ibv_wr_opcode)77, mr, NULL, 5));
    EXPECT(next_completion(loop).status == IBV_WC_LOC_QP_OP_ERR);
    EXPECT(!ibv_dereg_mr(mr));
}

/* Prints for each call whether it worked. */
static void five_calls(struct loop *loop)
{
    struct ibv_mr *mr = NULL;

    for (int i = 0; i < 5; i++) {
        struct ibv_mr *next = ibv_reg_mr(loop->pd, spare, sizeof(spare), IBV_ACCESS_LOCAL_WRITE);

        putchar(next ? '+' : '-');
        EXPECT(!next || !mr || !ibv_dereg_mr(mr));
        mr = next ? next : mr;
    }
    EXPECT(mr);
    for (int i = 0; i < 5; i++)
        putchar(post(loop, IBV_WR_SEND, mr, NULL, i) ? '-' : '+');
    EXPECT(!ibv_dereg_mr(mr));
}

static void use_and_expect(const struct loop *loop, struct ibv_mr *local, struct ibv_mr *remote,
                           bool works)
{
    EXPECT(!post(loop, IBV_WR_RDMA_WRITE, local, remote, 0xbeef));
    EXPECT((next_completion(loop).status == IBV_WC_SUCCESS) == works);
    EXPECT(!ibv_dereg_mr(local) && !ibv_dereg_mr(remote));
}

static struct ibv_mr *share_and_free(const struct loop *loop)
{
    struct ibv_mr *mr = share(loop, calloc(1, MESSAGE_BYTES));

    free(mr->addr);
    return mr;
}

static void freed(struct loop *loop)
{
    use_and_expect(loop, share_and_free(loop), share(loop, spare), false);
}

static void unmapped(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, mmap(NULL, MESSAGE_BYTES, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

    EXPECT(!munmap(mr->addr, MESSAGE_BYTES));
    use_and_expect(loop, share(loop, spare), mr, false);
}

static int prefetch(const struct ibv_mr *mr)
{
    struct ibv_sge all = {(uintptr_t)mr->addr, mr->length, mr->lkey};

    return ibv_advise_mr(mr->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, &all, 1);
}

/* The region follows its addresses through munmap and mmap, and a hole only fails the request. */
static void on_demand(struct loop *loop)
{
    const int access = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *memory = mmap(NULL, MESSAGE_BYTES, PROT_NONE, flags, -1, 0);
    struct ibv_mr *mr = ibv_reg_mr(loop->pd, memory, MESSAGE_BYTES, access);
    struct ibv_mr *source = share(loop, memset(spare, 'x', MESSAGE_BYTES));
    struct ibv_device_attr_ex device;

    EXPECT(mr && !ibv_query_device_ex(loop->context, NULL, &device));
    EXPECT(device.odp_caps.per_transport_caps.rc_odp_caps & IBV_ODP_SUPPORT_WRITE);
    EXPECT(!munmap(memory, MESSAGE_BYTES) && prefetch(mr) == EFAULT);
    EXPECT(mmap(memory, MESSAGE_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0) == memory);
    EXPECT(!prefetch(mr) && prefetch(source) == EINVAL);
    EXPECT(!ibv_modify_qp(loop->qp, &(struct ibv_qp_attr){.qp_access_flags = access},
                          IBV_QP_ACCESS_FLAGS));
    EXPECT(!post(loop, IBV_WR_RDMA_WRITE, source, mr, 1) && !next_completion(loop).status);
    EXPECT(!memcmp(memory, spare, MESSAGE_BYTES) && !mprotect(memory, MESSAGE_BYTES, PROT_NONE));
    use_and_expect(loop, source, mr, false);
}

static void freed_unused(struct loop *loop)
{
    struct ibv_mr *stale = share_and_free(loop);
    void *reused = calloc(1, MESSAGE_BYTES);

    use_and_expect(loop, share(loop, reused), share(loop, spare), true);
    EXPECT(!ibv_dereg_mr(stale));
    free(reused);
}

/* With no receive posted, a SEND stays under way for as long as we like. */
static void changed(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, calloc(1, MESSAGE_BYTES));
    struct ibv_mr *target = share(loop, spare);
    char *bytes = mr->addr;

    EXPECT(!post(loop, IBV_WR_SEND, mr, NULL, 0xbeef));
    bytes[MESSAGE_BYTES - 1] = 1;
    post_receive(loop, target, 0);
    EXPECT(!next_completion(loop).status && !next_completion(loop).status);
    EXPECT(!ibv_dereg_mr(mr) && !ibv_dereg_mr(target));
    free(bytes);
}

static void fill_send_queue(const struct loop *loop, const struct ibv_mr *mr)
{
    for (int i = 0; i < QUEUE_DEPTH; i++)
        EXPECT(!post(loop, IBV_WR_SEND, mr, NULL, i));
    EXPECT(post(loop, IBV_WR_SEND, mr, NULL, 0xbeef) == ENOMEM);
}

static void full(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, spare);

    fill_send_queue(loop, mr);
    EXPECT(!ibv_destroy_qp(loop->qp));
    _exit(0);
}

static void full_retried(struct loop *loop)
{
    struct ibv_mr *mr = share(loop, spare);

    fill_send_queue(loop, mr);
    post_receive(loop, mr, 0);
    EXPECT(!next_completion(loop).status && !next_completion(loop).status);
    EXPECT(!post(loop, IBV_WR_SEND, mr, NULL, 0xbeef));
    EXPECT(
        !ibv_modify_qp(loop->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
    EXPECT(!ibv_dereg_mr(mr));
}

static void unacknowledged(struct loop *loop)
{
    struct ibv_cq *cq;
    void *context;

    EXPECT(!ibv_req_notify_cq(loop->cq, 0));
    echo(loop);
    EXPECT(!ibv_get_cq_event(loop->channel, &cq, &context));
}

static void *acknowledge_later(void *cq)
{
    usleep(100000);
    ibv_ack_cq_events(cq, 1);
    return NULL;
}

static void acknowledged_late(struct loop *loop)
{
    pthread_t thread;

    unacknowledged(loop);
    EXPECT(!pthread_create(&thread, NULL, acknowledge_later, loop->cq) && !pthread_detach(thread));
}

static void untidy(struct loop *loop)
{
    share(loop, spare);
    exit(0);
}

static void closed_untidily(struct loop *loop)
{
    EXPECT(!ibv_close_device(loop->context));
    exit(0);
}

/* Prints its QP's number and reads the peer's. Then "send" sends, and "receive" takes a message
 * and dies at once. */
static void remote(struct loop *outer)
{
    struct loop loop = *outer;
    struct ibv_mr *mr = share(&loop, spare);
    char line[32];

    make_qp(&loop, 2, NULL);
    printf("%u\n", loop.qp->qp_num);
    EXPECT(fgets(line, sizeof(line), stdin));
    connect_qp(loop.qp, strtoul(line, NULL, 10));
    post_receive(&loop, mr, 0);
    puts("connected");
    while (fgets(line, sizeof(line), stdin) && strcmp(line, "send\n") == 0) {
        EXPECT(!post(&loop, IBV_WR_SEND, mr, NULL, 1));
        puts(ibv_wc_status_str(next_completion(&loop).status));
    }
    if (!feof(stdin))
        EXPECT(next_completion(&loop).status == IBV_WC_SUCCESS);
    _exit(0);
}

/* Joins a group. Each line of input then awaits one datagram, which "send" sends first. */
static void group(struct loop *outer)
{
    const union ibv_gid gid = {.raw = {[10] = 0xff, 0xff, 239, 1, 2, 3}};
    struct loop loop = open_datagram_qp(outer);
    struct ibv_mr *source = share(&loop, calloc(1, MESSAGE_BYTES));
    struct ibv_mr *mr = share(&loop, spare);
    char line[32];

    for (int i = 0; i < QUEUE_DEPTH; i++)
        post_receive(&loop, mr, i);
    EXPECT(!ibv_attach_mcast(loop.qp, &gid, 0));
    puts("joined");
    while (fgets(line, sizeof(line), stdin)) {
        struct ibv_wc wc;

        if (strcmp(line, "send\n") == 0)
            post_datagram(&loop, source, address_of(&loop, &gid), 0xffffff);
        while ((wc = next_completion(&loop)).opcode != IBV_WC_RECV)
            continue;
        puts(ibv_wc_status_str(wc.status));
    }
    _exit(0);
}

static void keys(struct loop *loop)
{
    for (int i = 0; i < 4; i++) {
        struct ibv_mr *mr = share(loop, spare);

        printf("%u\n", mr->rkey);
        EXPECT(!ibv_dereg_mr(mr));
    }
}

/* As a daemon may, it gives up its environment and the right to open files. */
static void overrun_confined(struct loop *loop)
{
    EXPECT(!clearenv() && !setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
    overrun(loop);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct loop *loop);
    } scenarios[] = {
        {"echo", plain_echo},
        {"threads", threads},
        {"fork", forks},
        {"batches", batches},
        {"unknown-handles", unknown_handles},
        {"events", events},
        {"spin-then-wait", spin_then_wait},
        {"drain", drain},
        {"overrun", overrun},
        {"overrun-confined", overrun_confined},
        {"overrun-at-once", overrun_at_once},
        {"migration-state", migration_state},
        {"user-event", user_event},
        {"on-demand", on_demand},
        {"srq", shared_queue},
        {"malformed", malformed},
        {"five-calls", five_calls},
        {"freed", freed},
        {"unmapped", unmapped},
        {"freed-unused", freed_unused},
        {"remote", remote},
        {"group", group},
        {"keys", keys},
        {"changed", changed},
        {"full", full},
        {"full-retried", full_retried},
        {"unacknowledged", unacknowledged},
        {"acknowledged-late", acknowledged_late},
        {"untidy", untidy},
        {"closed-untidily", closed_untidily},
    };

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; argc == 2 && i < sizeof(scenarios) / sizeof(scenarios[0]); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            struct loop loop = open_loop();

            scenarios[i].run(&loop);
            close_loop(&loop);
            return 0;
        }
    }
    return 2;
}
