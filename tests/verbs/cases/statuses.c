/* Workloads that print an error and exit with 1, as most programs do; and long or endless ones. */
#include "cases.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

enum {
    PORT = 7471,
    MESSAGES = 10000,
    TICK_NS = 1000 * 1000,
    TICKS_OF_PATIENCE = 10000,
};

static void quit_unless(bool fine, const char *what)
{
    if (fine)
        return;
    fprintf(stderr, "%s failed\n", what);
    exit(1);
}

static struct rdma_cm_id *make_id(bool server)
{
    const struct rdma_addrinfo hints = {.ai_flags = server ? RAI_PASSIVE : 0,
                                        .ai_port_space = RDMA_PS_TCP};
    struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 0}, .sq_sig_all = 1};
    struct rdma_addrinfo *found;
    struct rdma_cm_id *id;

    MUST(!rdma_getaddrinfo(RF_VERBS_SERVER_ADDRESS, "7471", &hints, &found));
    quit_unless(!rdma_create_ep(&id, found, NULL, &attr), "rdma_create_ep");
    rdma_freeaddrinfo(found);
    return id;
}

/* Both sides end together: one that outlives a failed peer gives up too. */
static void part(void)
{
    char token = 0;

    quit_unless(send(rf_verbs_channel(), &token, 1, MSG_NOSIGNAL) == 1 &&
                    read(rf_verbs_channel(), &token, 1) == 1,
                "parting");
}

enum flaw {
    NO_FLAW,
    RECEIVES_LATE,
    LISTENS_LATE,
};

static bool logs_time;

static void send_one(bool server, enum flaw flaw, useconds_t head_start)
{
    struct rdma_cm_id *first = make_id(server);
    struct rdma_cm_id *id = first;
    struct rdma_conn_param param = {.retry_count = 7, .rnr_retry_count = 0};
    char message[8] = "hello";
    struct ibv_wc wc;

    if (flaw == LISTENS_LATE)
        part();
    if (flaw == LISTENS_LATE && !server)
        usleep(head_start);
    if (server)
        quit_unless(!rdma_listen(first, 0) && !rdma_get_request(first, &id), "listening");

    struct ibv_mr *mr = rdma_reg_msgs(id, message, sizeof(message));

    quit_unless(mr, "rdma_reg_msgs");
    if (server && flaw != RECEIVES_LATE)
        MUST(!rdma_post_recv(id, NULL, message, sizeof(message), mr));
    quit_unless(!(server ? rdma_accept : rdma_connect)(id, &param), "connecting");
    if (server && flaw == RECEIVES_LATE)
        MUST(!rdma_post_recv(id, NULL, message, sizeof(message), mr));
    if (!server) {
        if (logs_time)
            printf("%ld\n", (long)time(NULL));
        usleep(head_start);
        MUST(!rdma_post_send(id, NULL, message, sizeof(message), mr, 0));
        quit_unless(rdma_get_send_comp(id, &wc) == 1 && !wc.status, "sending");
    }
    part();
    MUST(!rdma_dereg_mr(mr));
    rdma_destroy_ep(id);
    if (server)
        rdma_destroy_ep(first);
}

static void connects(bool server)
{
    send_one(server, NO_FLAW, 0);
}

static void receives_late(bool server)
{
    send_one(server, RECEIVES_LATE, 50);
}

static void sleeps_and_hopes(bool server)
{
    send_one(server, RECEIVES_LATE, 1000 * 1000);
}

static void logs_the_time(bool server)
{
    logs_time = true;
    send_one(server, RECEIVES_LATE, 0);
    logs_time = false;
}

static void listens_late(bool server)
{
    send_one(server, LISTENS_LATE, 50);
}

static void meet_by_tcp(bool server, bool announce_first)
{
    struct sockaddr_in address = {AF_INET, htons(PORT), {inet_addr(RF_VERBS_SERVER_ADDRESS)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char token = 0;

    for (int i = 0; announce_first && server && i < 2; i++)
        quit_unless(send(rf_verbs_channel(), &token, 1, MSG_NOSIGNAL) == 1, "announcing");
    if (announce_first && !server)
        MUST(read(rf_verbs_channel(), &token, 1) == 1 && !usleep(50));
    if (server)
        MUST(!bind(fd, (struct sockaddr *)&address, sizeof(address)) && !listen(fd, 1));
    else
        quit_unless(!connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
    if (announce_first && !server)
        MUST(read(rf_verbs_channel(), &token, 1) == 1);
    part();
    close(fd);
}

static void dials(bool server)
{
    meet_by_tcp(server, false);
}

static void announces_early(bool server)
{
    meet_by_tcp(server, true);
}

static bool is_readable_within(int milliseconds)
{
    return poll(&(struct pollfd){rf_verbs_channel(), POLLIN, 0}, 1, milliseconds) == 1;
}

static void times_out(bool server)
{
    quit_unless(server || is_readable_within(100), "waiting");
    part();
}

static void watches_clock(bool server)
{
    time_t start = time(NULL);

    while (!server && !is_readable_within(0))
        quit_unless(time(NULL) - start < 2, "waiting");
    part();
}

static void sets_a_timer(bool server)
{
    struct pollfd watched[] = {{rf_verbs_channel(), POLLIN, 0},
                               {timerfd_create(CLOCK_MONOTONIC, 0), POLLIN, 0}};

    MUST(!timerfd_settime(watched[1].fd, 0, &(struct itimerspec){{0, 0}, {1, 0}}, NULL));
    quit_unless(server || (poll(watched, 2, -1) > 0 && watched[0].revents), "waiting");
    part();
}

static void redials_and_looks_once(bool server)
{
    struct sockaddr_in address = {AF_INET, htons(PORT), {inet_addr(RF_VERBS_SERVER_ADDRESS)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (server)
        MUST(!bind(fd, (struct sockaddr *)&address, sizeof(address)) && !listen(fd, 1));
    while (!server && connect(fd, (struct sockaddr *)&address, sizeof(address)))
        usleep(1);
    for (int i = 0; server && i < 2; i++)
        quit_unless(write(rf_verbs_channel(), "", 1) == 1, "writing");
    quit_unless(server || (read(rf_verbs_channel(), &address, 1) == 1 && is_readable_within(0)),
                "looking");
    if (server)
        pause();
}

static void fails_long_after_the_client(bool server)
{
    for (int i = 0; server && i < 100; i++)
        usleep(1);
    MUST(!server);
}

static void looks_once(bool server)
{
    quit_unless(server || is_readable_within(0), "looking");
    part();
}

static void looks_once_and_returns(bool server)
{
    case_status = !server && !is_readable_within(0);
    part();
}

static void rejects_data(bool server)
{
    char record;

    quit_unless(server || rf_verbs_input(&record, 1) < 0, "parsing");
}

static void fails_at_once(bool server)
{
    if (server)
        printf("no device mlx5_0\n");
    quit_unless(!server, "set-up");
}

/* The client exits, and the server is still waiting, with blocks that they have in each place. */
static void holds_memory(bool server)
{
    struct end end = {0};
    char *volatile in_local = malloc(1);
    struct epoll_event watched = {EPOLLIN, {.ptr = NULL}};
    struct ibv_recv_wr wr = {0};
    struct ibv_recv_wr *bad;
    struct {
        void *block;
    } in_frame = {malloc(1)};

    open_end(&end, rf_verbs_channel());
    if (server) {
        wr.wr_id = (uintptr_t)malloc(1);
        watched.data.ptr = malloc(1);
        MUST(!ibv_post_recv(end.qp, &wr, &bad));
        MUST(!epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, end.channel->fd, &watched));
        explicit_bzero(&wr, sizeof(wr));
        explicit_bzero(&watched, sizeof(watched));
        meet();
    } else {
        close_end(&end);
    }
    MUST(write(rf_verbs_channel(), &in_frame, 0) <= 0);
    if (server)
        pause();
    else if (in_local)
        exit(0);
    free(in_local);
    free(in_frame.block);
}

/* Long and endless runs */

static void many_messages(bool server)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    for (int i = 0; i < MESSAGES; i++) {
        if (!server)
            MUST(!post(&end, IBV_WR_SEND, i));
        MUST(spin(&end).status == IBV_WC_SUCCESS);
        if (server)
            post_receive(&end);
    }
    close_end(&end);
}

static void send_two(bool server, unsigned seconds)
{
    struct end end = {0};
    struct ibv_qp_attr shortest = {.min_rnr_timer = 1};

    open_end(&end, rf_verbs_channel());
    MUST(!ibv_modify_qp(end.qp, &shortest, IBV_QP_MIN_RNR_TIMER));
    if (server && seconds) {
        sleep(seconds);
        post_receive(&end);
    }
    for (int i = 0; i < 2 && !server; i++)
        MUST(!post(&end, IBV_WR_SEND, i) && spin(&end).status == IBV_WC_SUCCESS);
    close_end(&end);
}

static void receives_after_a_minute(bool server)
{
    send_two(server, 60);
}

static void never_receives(bool server)
{
    send_two(server, 0);
}

static void tick(unsigned most)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t count;

    MUST(!timerfd_settime(timer, 0, &(struct itimerspec){{0, TICK_NS}, {0, TICK_NS}}, NULL));
    for (unsigned i = 0; !most || i < most; i++)
        MUST(read(timer, &count, sizeof(count)) == sizeof(count));
    close(timer);
}

static void server_ticks(bool server)
{
    if (server)
        tick(0);
}

static void counts_ticks(bool server)
{
    if (!server)
        tick(TICKS_OF_PATIENCE);
}

static void ticks_over_a_deadlock(bool server)
{
    char token;

    if (server)
        tick(0);
    MUST(read(rf_verbs_channel(), &token, 1) == 1);
}

static void oversleeps(bool server)
{
    if (!server)
        sleep(10 * 24 * 60 * 60);
}

const struct verbs_case statuses[] = {
    {"connects", connects},
    {"receives-late", receives_late},
    {"sleeps-and-hopes", sleeps_and_hopes},
    {"listens-late", listens_late},
    {"dials", dials},
    {"announces-early", announces_early},
    {"times-out", times_out},
    {"watches-clock", watches_clock},
    {"logs-the-time", logs_the_time},
    {"sets-a-timer", sets_a_timer},
    {"redials-and-looks-once", redials_and_looks_once},
    {"fails-long-after-the-client", fails_long_after_the_client},
    {"looks-once", looks_once},
    {"looks-once-and-returns", looks_once_and_returns},
    {"rejects-data", rejects_data},
    {"fails-at-once", fails_at_once},
    {"holds-memory", holds_memory},
    {"many-messages", many_messages},
    {"receives-after-a-minute", receives_after_a_minute},
    {"never-receives", never_receives},
    {"server-ticks", server_ticks},
    {"counts-ticks", counts_ticks},
    {"ticks-over-a-deadlock", ticks_over_a_deadlock},
    {"oversleeps", oversleeps},
    {NULL, NULL},
};
