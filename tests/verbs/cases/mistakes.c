/* A mistake for each check. The client makes it, and the server only keeps it company. */
#include "cases.h"

#include <stdio.h>
#include <sys/mman.h>

static struct end open_plain(void)
{
    struct end end = {0};

    open_end(&end, rf_verbs_channel());
    return end;
}

static void both_spin(bool server)
{
    struct end end = open_plain();

    (void)server;
    spin(&end);
}

static void never_armed(bool server)
{
    struct end end = open_plain();
    struct ibv_cq *cq;
    void *context;

    MUST(server || !post(&end, IBV_WR_SEND, 1));
    ibv_get_cq_event(end.channel, &cq, &context);
}

static void locks_twice(bool server)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    for (int i = 0; server && i < 2; i++)
        pthread_mutex_lock(&lock);
}

static void outlives_server(bool server)
{
    struct end end = open_plain();

    if (server)
        exit(1);
    spin(&end);
}

static void unacknowledged_cq(bool server)
{
    struct end end = open_plain();
    struct ibv_cq *cq;
    void *context;

    if (!server) {
        MUST(!ibv_req_notify_cq(end.cq, 0) && !post(&end, IBV_WR_SEND, 1));
        MUST(!ibv_get_cq_event(end.channel, &cq, &context));
    }
    close_end(&end);
}

static void unacknowledged_id(bool server)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(0xc0000202)}};
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_event *event;
    struct rdma_cm_id *id;

    MUST(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    if (!server) {
        MUST(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 1000));
        MUST(!rdma_get_cm_event(channel, &event));
    }
    rdma_destroy_id(id);
    rdma_destroy_event_channel(channel);
}

/* Closing the context takes the object along, and must not hide it. */
static void leaves_pd(bool server)
{
    struct end end = open_plain();

    MUST(server || ibv_alloc_pd(end.context));
    close_end(&end);
}

static void leaves_channel(bool server)
{
    MUST(server || rdma_create_event_channel());
}

static void leaves_memory(bool server)
{
    static char *volatile lost;

    MUST(server || (lost = malloc(BYTES)));
    lost = NULL;
}

/* A stale pointer on a stack that is still there can hide one block, but not all. */
static void lose_blocks(void)
{
    for (int i = 0; i < DEPTH; i++)
        leaves_memory(false);
}

static void leaks_and_exits(bool server)
{
    if (!server)
        lose_blocks();
    exit(0);
}

static void leaks_and_serves_on(bool server)
{
    if (server)
        lose_blocks();
    if (server)
        pause();
}

static void changes_buffer(bool server)
{
    struct end end = open_plain();

    if (!server) {
        MUST(!post(&end, IBV_WR_SEND, 0xbeef));
        end.buffer[BYTES / 2] = 1;
        spin(&end);
    }
    close_end(&end);
}

/* The server's message has arrived, and the client overwrites its last byte. */
static void clear_too_late(const struct end *end, bool server)
{
    if (server) {
        memset(end->buffer, 1, BYTES);
        MUST(!post(end, IBV_WR_SEND, 1));
        spin(end);
    }
    meet();
    end->buffer[2 * BYTES - 1] = 0;
}

static void clears_message(bool server)
{
    struct end end = open_plain();

    clear_too_late(&end, server);
    MUST(server || spin(&end).opcode == IBV_WC_RECV);
    close_end(&end);
}

static void clears_shared_message(bool server)
{
    struct end end = {0};

    open_device(&end);
    MUST(end.srq = ibv_create_srq(end.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}));
    open_end(&end, rf_verbs_channel());
    clear_too_late(&end, server);
    MUST(server || spin(&end).opcode == IBV_WC_RECV);
    close_end(&end);
}

static void frees_buffer(bool server)
{
    struct end end = open_plain();

    if (!server) {
        MUST(!post(&end, IBV_WR_SEND, 0xbeef));
        free(end.buffer);
        spin(&end);
    }
    meet();
}

static void unmaps_buffer(bool server)
{
    struct end end = {.buffer = mmap(NULL, 2 * BYTES, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};

    open_end(&end, rf_verbs_channel());
    MUST(server ? !post(&end, IBV_WR_RDMA_WRITE, 1) : !munmap(end.buffer, 2 * BYTES));
    spin(&end);
}

static void registers_too_much(bool server)
{
    struct end end = {.buffer = calloc(1, server ? 2 * BYTES : 2 * BYTES - 1)};

    open_end(&end, rf_verbs_channel());
    MUST(!server || !post(&end, IBV_WR_SEND, 1));
    spin(&end);
}

static void overruns_cq(bool server)
{
    struct end end = {0};

    open_device(&end);
    end.cq = ibv_create_cq(end.context, 2, NULL, NULL, 0);
    open_end(&end, rf_verbs_channel());
    for (int i = 0; !server && i < 3; i++)
        MUST(!post(&end, IBV_WR_RDMA_WRITE, i));
    sleep(1);
    close_end(&end);
}

/* The requests are long over, but their slots are not free before they are polled. */
static void overruns_send_queue(bool server)
{
    struct end end = open_plain();

    for (int i = 0; !server && i <= DEPTH; i++) {
        post(&end, IBV_WR_RDMA_WRITE, i);
        sleep(1);
    }
    close_end(&end);
}

static void overruns_extended_queue(bool server)
{
    struct end end = open_plain();
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end.qp);

    ibv_wr_start(qp);
    for (int i = 0; !server && i <= DEPTH; i++)
        ibv_wr_send(qp);
    ibv_wr_complete(qp);
    close_end(&end);
}

static void forks(bool server)
{
    MUST(server || fork() >= 0);
}

static void spins_without_a_call(bool server)
{
    for (volatile uint64_t rounds = !server; rounds;)
        rounds++;
}

static void ignores_end(bool server)
{
    char byte;

    while (!server && read(rf_verbs_channel(), &byte, 1) < 1)
        continue;
}

static void prompts(bool server)
{
    char line[8];

    MUST(server || fgets(line, sizeof(line), stdin));
}

static void *hangs_in_thread(void *argument)
{
    pause();
    return argument;
}

static void joins_hanging_thread(bool server)
{
    pthread_t thread;

    (void)server;
    MUST(!pthread_create(&thread, NULL, hangs_in_thread, NULL) && !pthread_join(thread, NULL));
}

static void *serves_completions(void *argument)
{
    struct end *end = argument;
    struct ibv_cq *cq;
    void *context;

    ibv_get_cq_event(end->channel, &cq, &context);
    return NULL;
}

/* These two leave the same idle thread behind, on two different paths. */
#define FORGETS_ITS_HELPER(name)                                                                   \
    static void name(bool server)                                                                  \
    {                                                                                              \
        struct end end = open_plain();                                                             \
        pthread_t thread;                                                                          \
        MUST(!pthread_create(&thread, NULL, serves_completions, &end));                            \
        post_receive(&end);                                                                        \
        MUST(server || !pthread_join(thread, NULL));                                               \
        pause();                                                                                   \
    }

FORGETS_ITS_HELPER(joins_helper)
FORGETS_ITS_HELPER(joins_helper_elsewhere)

static void *locks_itself_out(void *argument)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
    return argument;
}

static void awaits_locked_server(bool server)
{
    struct end end = open_plain();
    pthread_t thread;

    MUST(!server || !pthread_create(&thread, NULL, locks_itself_out, NULL));
    spin(&end);
}

static void *awaits_reply(void *end)
{
    spin(end);
    return NULL;
}

static void sleeps_beside_worker(bool server)
{
    struct end end = open_plain();
    pthread_t thread;

    MUST(server || !pthread_create(&thread, NULL, awaits_reply, &end));
    pause();
}

static void awaits_flag(bool server)
{
    static volatile bool flags[2];

    while (!flags[server])
        continue;
}

const struct verbs_case mistakes[] = {
    {"both-spin", both_spin},
    {"never-armed", never_armed},
    {"locks-twice", locks_twice},
    {"outlives-server", outlives_server},
    {"unacknowledged-cq", unacknowledged_cq},
    {"unacknowledged-id", unacknowledged_id},
    {"leaves-pd", leaves_pd},
    {"leaves-channel", leaves_channel},
    {"leaves-memory", leaves_memory},
    {"leaks-and-exits", leaks_and_exits},
    {"leaks-and-serves-on", leaks_and_serves_on},
    {"changes-buffer", changes_buffer},
    {"clears-message", clears_message},
    {"clears-shared-message", clears_shared_message},
    {"frees-buffer", frees_buffer},
    {"unmaps-buffer", unmaps_buffer},
    {"registers-too-much", registers_too_much},
    {"overruns-cq", overruns_cq},
    {"overruns-send-queue", overruns_send_queue},
    {"overruns-extended-queue", overruns_extended_queue},
    {"forks", forks},
    {"ignores-end", ignores_end},
    {"prompts", prompts},
    {"joins-hanging-thread", joins_hanging_thread},
    {"joins-helper", joins_helper},
    {"joins-helper-elsewhere", joins_helper_elsewhere},
    {"awaits-locked-server", awaits_locked_server},
    {"sleeps-beside-worker", sleeps_beside_worker},
    {"awaits-flag", awaits_flag},
    {"spins-without-a-call", spins_without_a_call},
    {NULL, NULL},
};
