/* A client and a server that exchange each kind of message once:
 *
 *     client                                     server
 *     private data 0: a hello                    private data 0: it rejects that
 *     private data 1: the hello again            private data 1: it accepts, and names its memory
 *     message 0: an inline WRITE
 *     it READs twice                             messages 0 and 1: the responses
 *     message 1: a SEND of a parcel              message 2: a SEND of the parcel's header
 *
 * Each side adds what it gets to the file COURIER_LOG. COURIER_MISTAKE names a mistake that only
 * the right lie shows. Without one, a parcel's header can order either side to misbehave. */
#include <arpa/inet.h>
#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BYTES = 5000, /* two packets */
    ROOM = 6000,
    NOTE_BYTES = 16,
    IMMEDIATE = 0x01020304,
};

struct header {
    uint8_t orders[2]; /* for the client, and for the server */
    uint16_t padding;
    uint32_t type; /* in network byte order */
    uint32_t sequence;
    uint32_t length;
    char command[NOTE_BYTES];
};

struct memory {
    struct header header;
    char body[BYTES - sizeof(struct header)];
    char received[ROOM];
    char note[ROOM];
};

struct offer {
    char greeting[8];
    uint64_t address;
    uint64_t key;
};

struct end {
    struct rdma_cm_id *id;
    struct ibv_mr *mr;
    struct memory *memory;
};

static void *volatile kept;
static volatile int number = INT_MAX;

static void must(bool condition)
{
    if (!condition)
        exit(1);
}

static void show(const char *what, const void *bytes, size_t length)
{
    FILE *file = getenv("COURIER_LOG") ? fopen(getenv("COURIER_LOG"), "a") : NULL;

    if (!file)
        return;
    fprintf(file, "%s ", what);
    for (size_t i = 0; i < length; i++)
        fprintf(file, "%02x", ((const uint8_t *)bytes)[i]);
    fputc('\n', file);
    fclose(file);
}

static bool has_mistake(const char *name)
{
    const char *mistake = getenv("COURIER_MISTAKE");

    return mistake && !strcmp(mistake, name);
}

static void stumble(bool condition, const char *mistake)
{
    if (!condition || !has_mistake(mistake))
        return;
    fprintf(stderr, "mistake: %s\n", mistake);
    abort();
}

/* NOLINTBEGIN(clang-analyzer-*) */
__attribute__((noinline)) static void obey(char order, struct end *end)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct ibv_wc wc;

    if (getenv("COURIER_MISTAKE"))
        return;
    assert(order != 'a');
    if (order == 'b')
        abort();
    if (order == 'c')
        *(volatile int *)(uintptr_t)NOTE_BYTES = 1; /* NOLINT(performance-no-int-to-ptr) */
    if (order == 'e')
        exit(1);
    if (order == 'f')
        fork();
    for (int i = 0; order == 'h' && i < 4; i++)
        kept = malloc(BYTES);
    kept = NULL;
    while (order == 'l') /* NOLINT(bugprone-infinite-loop): it is meant to hang */
        pthread_mutex_lock(&mutex);
    if (order == 'm') {
        free(end->memory);
        rdma_post_send(end->id, NULL, end->mr->addr, 1, end->mr, 0);
        exit(1);
    }
    if (order == 'o')
        ibv_alloc_pd(end->id->verbs);
    if (order == 'r')
        ((volatile char *)(kept = malloc(1)))[1] = 1;
    while (order == 's') /* NOLINT(bugprone-infinite-loop): it is meant to spin */
        number = (int)((unsigned)number + 1);
    if (order == 'u')
        number = number + 1;
    if (order == 'w')
        rdma_get_recv_comp(end->id, &wc);
}

/* NOLINTEND(clang-analyzer-*) */

static void unpack(const struct header *header, const struct ibv_wc *wc)
{
    /* No comparison gives the length away. */
    if (has_mistake("magic") && ntohl(header->type) == 0x5eed1e55) {
        kept = malloc(sizeof(*header));
        memcpy(kept, header, header->length);
        free(kept);
    }
    stumble(!strncmp(header->command, "self-destruct", NOTE_BYTES), "command");
    stumble(ntohl(wc->imm_data) == 0x7ea0fa11, "immediate");
    stumble(wc->byte_len == 3217, "length");
}

static struct rdma_cm_id *make_endpoint(const char *host)
{
    struct rdma_addrinfo hints = {.ai_flags = host ? 0 : RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP};
    struct ibv_qp_init_attr attr = {.cap = {4, 4, 2, 1, NOTE_BYTES}, .sq_sig_all = 1};
    struct rdma_addrinfo *found;
    struct rdma_cm_id *id;

    must(!rdma_getaddrinfo(host, "7471", &hints, &found));
    must(!rdma_create_ep(&id, found, NULL, &attr));
    rdma_freeaddrinfo(found);
    return id;
}

static void prepare(struct end *end)
{
    must((end->memory = calloc(1, sizeof(*end->memory))));
    end->memory->header = (struct header){.type = htonl(1), .length = 8, .command = "deliver"};
    memset(end->memory->body, '.', sizeof(end->memory->body));
    end->mr = ibv_reg_mr(end->id->pd, end->memory, sizeof(*end->memory),
                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    must(end->mr && !rdma_post_recv(end->id, NULL, end->memory->received, ROOM, end->mr));
}

static void finish(struct end *end)
{
    rdma_disconnect(end->id);
    ibv_dereg_mr(end->mr);
    rdma_destroy_ep(end->id);
    free(end->memory);
}

static void await_send(const struct end *end, int error)
{
    struct ibv_wc wc;

    must(!error && rdma_get_send_comp(end->id, &wc) == 1 && !wc.status);
}

static struct header receive(const struct end *end, const char *what, struct ibv_wc *wc)
{
    struct header header;

    must(rdma_get_recv_comp(end->id, wc) == 1 && !wc->status);
    show(what, end->memory->received, wc->byte_len);
    memcpy(&header, end->memory->received, sizeof(header));
    return header;
}

static void show_private_data(const char *what, const struct rdma_cm_id *id)
{
    must(id->event);
    show(what, id->event->param.conn.private_data, id->event->param.conn.private_data_len);
}

static int serve(void)
{
    struct rdma_cm_id *listener = make_endpoint(NULL);
    struct end end;
    struct ibv_wc wc;

    must(!rdma_listen(listener, 1) && !rdma_get_request(listener, &end.id));
    show_private_data("hello", end.id);
    stumble(!memcmp(end.id->event->param.conn.private_data, "open sesame", 11), "hello");
    must(!rdma_reject(end.id, "later", sizeof("later")));
    rdma_destroy_ep(end.id);
    must(!rdma_get_request(listener, &end.id));
    prepare(&end);

    struct offer offer = {"welcome", (uintptr_t)end.memory, end.mr->rkey};

    must(!rdma_accept(end.id,
                      &(struct rdma_conn_param){&offer, sizeof(offer), 1, .initiator_depth = 1}));
    end.memory->header = receive(&end, "parcel", &wc);
    show("immediate", &wc.imm_data, sizeof(wc.imm_data));
    show("note", end.memory->note, 2 * NOTE_BYTES);
    unpack(&end.memory->header, &wc);
    obey((char)end.memory->header.orders[1], &end);
    await_send(&end, rdma_post_send(end.id, NULL, end.memory, sizeof(struct header), end.mr, 0));
    finish(&end);
    rdma_destroy_ep(listener);
    return 0;
}

static int send_parcel(const struct end *end)
{
    struct ibv_sge parts[] = {
        {(uintptr_t)&end->memory->header, sizeof(end->memory->header), end->mr->lkey},
        {(uintptr_t)end->memory->body, sizeof(end->memory->body), end->mr->lkey}};
    struct ibv_send_wr wr = {.sg_list = parts,
                             .num_sge = 2,
                             .opcode = IBV_WR_SEND_WITH_IMM,
                             .imm_data = htonl(IMMEDIATE)};
    struct ibv_send_wr *bad;

    return ibv_post_send(end->id->qp, &wr, &bad);
}

static int visit(void)
{
    struct rdma_conn_param hello = {"hello", sizeof("hello"), 1, 1, .retry_count = 7};
    struct end end = {.id = make_endpoint("server")};
    struct offer offer;
    struct ibv_wc wc;

    must(rdma_connect(end.id, &hello));
    show_private_data("rejection", end.id);
    rdma_destroy_ep(end.id);
    end.id = make_endpoint("server");
    prepare(&end);
    must(!rdma_connect(end.id, &hello));
    show_private_data("offer", end.id);
    memcpy(&offer, end.id->event->param.conn.private_data, sizeof(offer));
    stumble(!strncmp(offer.greeting, "go away", sizeof(offer.greeting)), "offer");
    await_send(&end,
               rdma_post_write(end.id, NULL, "a note, inline.", NOTE_BYTES, NULL, IBV_SEND_INLINE,
                               offer.address + offsetof(struct memory, note), offer.key));
    for (int i = 0; i < 2; i++) {
        await_send(&end, rdma_post_read(end.id, NULL, end.memory->note, BYTES, end.mr, 0,
                                        offer.address, offer.key));
        show(i ? "second-read" : "first-read", end.memory->note, BYTES);
    }
    await_send(&end, send_parcel(&end));
    show("source", end.memory, BYTES);
    obey((char)receive(&end, "receipt", &wc).orders[0], &end);
    finish(&end);
    return 0;
}

#ifdef LINKED

#include <rocefuzz/verbs.h>

const unsigned rf_verbs_without =
    RF_VERBS_FAILED_CALLS | RF_VERBS_CM_ERRORS | RF_VERBS_DEATHS | RF_VERBS_LINK_FAULTS;
const unsigned rf_verbs_bad_peer = RF_VERBS_BAD_CLIENT;

int rf_verbs_server(void)
{
    return serve();
}

int rf_verbs_client(void)
{
    return visit();
}

#else

int main(int count, char **words)
{
    return count > 1 && !strcmp(words[1], "server") ? serve() : visit();
}

#endif
