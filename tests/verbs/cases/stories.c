/* Mistakes whose reports must lead to the cause, which lies elsewhere than the symptom. */
#include "cases.h"

#include <poll.h>
#include <stdio.h>

static void sleep_in_poll(const struct end *end)
{
    struct pollfd fds[] = {{rf_verbs_channel(), POLLIN, 0}, {end->channel->fd, POLLIN, 0}};

    poll(fds, 2, -1);
}

/* The client's message comes before the server arms its CQ, and the client waits for the answer. */
static void arms_late(bool server)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    if (server) {
        sleep(1);
        MUST(!ibv_req_notify_cq(end.cq, 0));
        sleep_in_poll(&end);
    }
    MUST(!post(&end, IBV_WR_SEND, 1));
    spin(&end);
    spin(&end);
}

static void forget_receives(void)
{
    pause();
}

static void starves(bool server)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    if (server)
        forget_receives();
    for (;;) {
        MUST(!post(&end, IBV_WR_SEND, 1));
        spin(&end);
    }
}

static void destroys_cq_first(bool server)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    if (!server) {
        MUST(ibv_destroy_cq(end.cq) && !ibv_destroy_qp(end.qp) && !ibv_dereg_mr(end.mr));
        exit(0);
    }
    close_end(&end);
}

static void destroys_channel_first(bool server)
{
    struct end end = {0};

    if (server)
        return;
    open_device(&end);
    end.channel = ibv_create_comp_channel(end.context);
    end.cq = ibv_create_cq(end.context, 1, NULL, end.channel, 0);
    MUST(ibv_destroy_comp_channel(end.channel) && !ibv_destroy_cq(end.cq));
    MUST(!ibv_dealloc_pd(end.pd) && !ibv_close_device(end.context));
}

static __attribute__((noinline)) void lose_list(void)
{
    static void **volatile list;

    MUST((list = malloc(BYTES)) && (*list = malloc(1)));
    list = NULL;
}

static void lose_channel(void)
{
    MUST(rdma_create_event_channel());
}

/* The server makes two mistakes in every run. Only after that can a record reach the client's. */
static void hides_one(bool server)
{
    char record[2];
    char *volatile block;

    if (server) {
        lose_list();
        lose_channel();
        return;
    }
    puts("the client starts");
    fflush(stdout);
    sleep(1);
    if (rf_verbs_input(record, sizeof(record)) < 0)
        return;
    block = malloc(1);
    free(block);
    *block = 0; /* NOLINT(clang-analyzer-unix.Malloc) */
}

const struct verbs_case stories[] = {
    {"arms-late", arms_late},
    {"starves", starves},
    {"destroys-cq-first", destroys_cq_first},
    {"destroys-channel-first", destroys_channel_first},
    {"hides-one", hides_one},
    {NULL, NULL},
};
