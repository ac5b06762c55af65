#define _DEFAULT_SOURCE
#include <infiniband/verbs.h>

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* How long a completion may take, and how long the device gets for work that gives none. */
#ifndef PATIENCE_MS
#define PATIENCE_MS 1500
#endif
#ifndef QUIET_MS
#define QUIET_MS 8
#endif

/* Of each kind. */
#ifndef MAX_OBJECTS
#define MAX_OBJECTS 256
#endif

#define HELPER static __attribute__((unused))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

enum {
    OUTPUT_VERSION = 1,
    PORT = 1,
    NO_SUCH_GID = 255,
    PAGE = 4096,
    REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    /* In the simulator no timer runs out between two steps. These are long enough for that. */
    ACK_TIMEOUT = 14, /* 67 ms */
    RNR_TIMER = 26,   /* 82 ms */
    TIMER_MS = 90,
};

/* Both of the simulator's nodes are this one device. */
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static union ibv_gid gid;
static int gid_index;

HELPER struct ibv_pd *pd[MAX_OBJECTS];
HELPER struct ibv_ah *ah[MAX_OBJECTS];
static struct ibv_mr *mr[MAX_OBJECTS];
HELPER struct ibv_mw *mw[MAX_OBJECTS];
static struct ibv_cq *cq[MAX_OBJECTS];
static struct ibv_srq *srq[MAX_OBJECTS];
static struct ibv_qp *qp[MAX_OBJECTS];
static uintptr_t buf[MAX_OBJECTS];

/* What outlasts its object. A window's key is the one that it was allocated with. */
HELPER struct ibv_mr old_mr[MAX_OBJECTS];
static uint32_t mw_key[MAX_OBJECTS];
static uint32_t qpn[MAX_OBJECTS];
static size_t buf_length[MAX_OBJECTS];

/* A QP that stays in RESET. What is meant for nobody goes there, and not to a stranger's QP. */
static struct ibv_qp *nobody;

/* Names */

HELPER const char *name_in(const char *const *names, size_t count, unsigned value)
{
    static char numbers[4][16];
    static unsigned turn;
    char *number = numbers[turn++ % COUNT(numbers)];

    if (value < count && names[value])
        return names[value];
    snprintf(number, sizeof(*numbers), "%u", value);
    return number;
}

#define NAME(names, value) name_in(names, COUNT(names), value)

/* clang-format off */
static const char *const errors[] = {
    [0] = "ok", [EPERM] = "EPERM", [ENOENT] = "ENOENT", [ENOMEM] = "ENOMEM", [EFAULT] = "EFAULT",
    [EBUSY] = "EBUSY", [EINVAL] = "EINVAL", [ENOSPC] = "ENOSPC", [EOPNOTSUPP] = "EOPNOTSUPP"};
static const char *const statuses[] = {
    "SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR", "WR_FLUSH_ERR",
    "MW_BIND_ERR", "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR", "REM_ACCESS_ERR",
    "REM_OP_ERR", "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR", "REM_INV_RD_REQ_ERR",
    "REM_ABORT_ERR", "INV_EECN_ERR", "INV_EEC_STATE_ERR", "FATAL_ERR", "RESP_TIMEOUT_ERR",
    "GENERAL_ERR"};
static const char *const opcodes[] = {
    "SEND", "RDMA_WRITE", "RDMA_READ", "COMP_SWAP", "FETCH_ADD", "BIND_MW", "LOCAL_INV", "TSO",
    "FLUSH", "ATOMIC_WRITE", [IBV_WC_RECV] = "RECV", "RECV_RDMA_WITH_IMM"};
static const char *const states[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
static const char *const events[] = {
    "CQ_ERR", "QP_FATAL", "QP_REQ_ERR", "QP_ACCESS_ERR", "COMM_EST", "SQ_DRAINED", "PATH_MIG",
    "PATH_MIG_ERR", [IBV_EVENT_SRQ_ERR] = "SRQ_ERR", "SRQ_LIMIT_REACHED", "QP_LAST_WQE_REACHED"};
/* clang-format on */

/* Some providers return an error's negative. */
#define ERROR_NAME(error) NAME(errors, abs(error))

/* The device */

__attribute__((noreturn)) static void give_up(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    exit(2);
}

static void choose_gid(const char *index, int family)
{
    struct ibv_port_attr port;
    int best = 0;

    if (ibv_query_port(context, PORT, &port) || port.state != IBV_PORT_ACTIVE)
        give_up(context->device->name, "its first port is not active");
    for (int i = 0; i < port.gid_tbl_len && i < NO_SUCH_GID; i++) {
        struct ibv_gid_entry entry;
        struct in6_addr address;
        char text[16];

        snprintf(text, sizeof(text), "%d", i);
        if ((index && strcmp(index, text) != 0) || ibv_query_gid_ex(context, PORT, i, &entry, 0) ||
            entry.gid_type != IBV_GID_TYPE_ROCE_V2)
            continue;
        memcpy(&address, entry.gid.raw, sizeof(address));

        bool fits = !IN6_IS_ADDR_V4MAPPED(&address) == (family == AF_INET6);
        int merit = IN6_IS_ADDR_LINKLOCAL(&address) ? 1 : 2 + fits;

        if (merit > best) {
            best = merit;
            gid = entry.gid;
            gid_index = i;
        }
    }
    if (!best)
        give_up(context->device->name, index ? "that is no RoCEv2 GID" : "it has no RoCEv2 GID");

    struct ibv_device_attr device;

    if (ibv_query_device(context, &device))
        give_up("ibv_query_device", strerror(errno));
    printf("device %s version=%d vendor=%#x gid=%d mtu=%d\n", context->device->name, OUTPUT_VERSION,
           device.vendor_id, gid_index, 128 << port.active_mtu);
}

static void make_nobody(void)
{
    struct ibv_pd *own_pd = ibv_alloc_pd(context);
    struct ibv_cq *own_cq = own_pd ? ibv_create_cq(context, 1, NULL, NULL, 0) : NULL;
    struct ibv_qp_init_attr attr = {
        .send_cq = own_cq, .recv_cq = own_cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};

    nobody = own_cq ? ibv_create_qp(own_pd, &attr) : NULL;
    if (!nobody)
        give_up("cannot make a QP", strerror(errno));
}

HELPER void open_device(int argc, char **argv, int family)
{
    if (argc > 3 || (argc > 1 && argv[1][0] == '-'))
        give_up("usage", "PROGRAM [DEVICE [GID_INDEX]]");

    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_device **device = list;

    setvbuf(stdout, NULL, _IOLBF, 0);
    while (argc > 1 && device && *device && strcmp((*device)->name, argv[1]) != 0)
        device++;
    if (!device || !*device)
        give_up(argc > 1 ? argv[1] : "libibverbs", "this host has no such RDMA device");
    if (!(context = ibv_open_device(*device)) || !(channel = ibv_create_comp_channel(context)))
        give_up((*device)->name, strerror(errno));
    ibv_free_device_list(list);
    choose_gid(argc > 2 ? argv[2] : NULL, family);
    make_nobody();
}

/* The address of this device. No request goes anywhere else. */
#define ROUTE(...)                                                                                 \
    {                                                                                              \
        .grh = {.dgid = gid, __VA_ARGS__}, .is_global = 1, .port_num = PORT                        \
    }

/* Calls */

HELPER void step(const char *name)
{
    printf("step %s\n", name);
}

HELPER void left_out(const char *what)
{
    fprintf(stderr, "left out: %s\n", what);
}

/* The later calls need the objects that the simulator had. */
HELPER void stop_unless(bool as_planned)
{
    if (as_planned)
        return;
    puts("end early");
    exit(0);
}

HELPER int report(const char *object, const char *call, int error)
{
    printf("call %s verb=%.*s result=%s\n", object, (int)strcspn(call, "("), call,
           ERROR_NAME(error));
    return error;
}

HELPER int error_of(const void *made)
{
    return made ? 0 : errno ? errno : EINVAL;
}

#define CALL(object, ...) report(#object, #__VA_ARGS__, __VA_ARGS__)
#define MAKE(object, ...)                                                                          \
    stop_unless(!report(#object, #__VA_ARGS__, error_of((object) = __VA_ARGS__)))
#define DESTROY(object, verb) (report(#object, #verb, verb(object)) ? 0 : ((object) = NULL))

/* For calls that the simulator refused. */
#define MAKE_IN_VAIN(destroy, ...)                                                                 \
    do {                                                                                           \
        void *made = __VA_ARGS__;                                                                  \
        if (!report("-", #__VA_ARGS__, error_of(made)))                                            \
            destroy(made);                                                                         \
    } while (0)
#define DESTROY_IN_VAIN(object, verb) stop_unless(report(#object, #verb, verb(object)))

/* Returns an error number, as the other calls do. */
HELPER int rereg_mr(struct ibv_mr *region, int flags, struct ibv_pd *to, uintptr_t address,
                    size_t length, int access)
{
    void *start = (void *)address; /* NOLINT(performance-no-int-to-ptr) */

    errno = 0;
    return ibv_rereg_mr(region, flags, to, start, length, access) ? error_of(NULL) : 0;
}

/* Keys */

/* A key with `delta` added to its low 8 bits. */
HELPER uint32_t retag(uint32_t key, int delta)
{
    return (key & ~0xffU) | ((key + delta) & 0xff);
}

/* This key, or the next that no region or window of the program has. */
HELPER uint32_t unused_key(uint32_t key)
{
    for (int i = 0; i < MAX_OBJECTS; i++) {
        if ((mr[i] && (mr[i]->lkey >> 8 == key >> 8 || mr[i]->rkey >> 8 == key >> 8)) ||
            (mw_key[i] && mw_key[i] >> 8 == key >> 8)) {
            key += 0x100;
            i = -1;
        }
    }
    return key;
}

/* Memory */

#define AT(address) ((unsigned char *)(address)) /* NOLINT(performance-no-int-to-ptr) */

/* The simulator's pattern: the low bytes of SplitMix64, from the one at `phase`. */
HELPER void fill(uintptr_t address, size_t length, uint64_t phase)
{
    for (size_t i = 0; i < length; i++) {
        uint64_t value = ((phase + i) % 65521 + 1) * UINT64_C(0x9e3779b97f4a7c15);

        value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
        value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
        AT(address)[i] = (unsigned char)(value ^ value >> 31);
    }
}

/* It takes whole pages, and the page after them cannot be touched. */
HELPER void make_buffer(int index, size_t length, uint64_t phase)
{
    size_t size = (length + PAGE - 1) / PAGE * PAGE;
    void *start = mmap(NULL, size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED || mprotect(start, size, PROT_READ | PROT_WRITE))
        give_up("cannot make a buffer", strerror(errno));
    buf[index] = (uintptr_t)start;
    buf_length[index] = size;
    fill(buf[index], length, phase);
}

/* Zeroes bytes that may differ between correct devices, so that the digest does not. */
HELPER void forget(uintptr_t address, size_t length)
{
    memset(AT(address), 0, length);
}

/* 64-bit FNV-1a. */
HELPER uint64_t digest(uintptr_t address, size_t length)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < length; i++)
        hash = (hash ^ AT(address)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* Requests */

#define LIST(...)                                                                                  \
    .sg_list = (struct ibv_sge[]){__VA_ARGS__}, .num_sge = COUNT(((struct ibv_sge[]){__VA_ARGS__}))

HELPER void report_post(const char *queue, const char *verb, uint64_t id, int error)
{
    printf("post %s verb=%s id=%" PRIu64 " result=%s\n", queue, verb, id, ERROR_NAME(error));
}

/* Posts the requests as one chain, and reports each up to the first that is refused. */
#define POST(verb, type, queue, name, ...)                                                         \
    do {                                                                                           \
        struct type chain[] = {__VA_ARGS__}, *bad = chain;                                         \
        for (size_t i = 1; i < COUNT(chain); i++)                                                  \
            chain[i - 1].next = &chain[i];                                                         \
        int error = verb(queue, chain, &bad);                                                      \
        bad = !error ? NULL : bad ? bad : chain;                                                   \
        for (struct type *wr = chain; wr; wr = wr == bad ? NULL : wr->next)                        \
            report_post(name, #verb, wr->wr_id, wr == bad ? error : 0);                            \
    } while (0)
#define POST_SEND(queue, ...) POST(ibv_post_send, ibv_send_wr, queue, #queue, __VA_ARGS__)
#define POST_RECV(queue, ...) POST(ibv_post_recv, ibv_recv_wr, queue, #queue, __VA_ARGS__)
#define POST_SRQ_RECV(queue, ...) POST(ibv_post_srq_recv, ibv_recv_wr, queue, #queue, __VA_ARGS__)

#define BIND_TYPE_1(queue, window, ...)                                                            \
    do {                                                                                           \
        struct ibv_mw_bind bind = {__VA_ARGS__};                                                   \
        report_post(#queue, "ibv_bind_mw", bind.wr_id, ibv_bind_mw(queue, window, &bind));         \
    } while (0)

/* For the opcodes that ibv_post_send lacks. */
#define POST_EXTENDED(queue, id, flags, verb, ...)                                                 \
    do {                                                                                           \
        struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(queue);                                       \
        ibv_wr_start(extended);                                                                    \
        extended->wr_id = (id);                                                                    \
        extended->wr_flags = (flags);                                                              \
        verb(extended, __VA_ARGS__);                                                               \
        report_post(#queue, #verb, id, ibv_wr_complete(extended));                                 \
    } while (0)

/* Results */

HELPER void pause_ms(long ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};

    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
}

HELPER void print_qp(const char *label, uint32_t number)
{
    int i = MAX_OBJECTS - 1;

    while (i >= 0 && (!qpn[i] || qpn[i] != number))
        i--;
    printf(i < 0 ? " %s=unknown" : " %s=qp[%d]", label, i);
}

HELPER void print_window_key(const char *label, uint32_t key)
{
    int i = MAX_OBJECTS - 1;

    while (i >= 0 && (!mw_key[i] || mw_key[i] >> 8 != key >> 8))
        i--;
    if (i < 0)
        printf(" %s=unknown", label);
    else
        printf(" %s=mw[%d]+%u", label, i, (key - mw_key[i]) & 0xff);
}

/* After an error, only the id, the status and the QP are valid. */
HELPER void print_completion(int index, const struct ibv_wc *wc)
{
    printf("completion cq[%d]", index);
    print_qp("qp", wc->qp_num);
    printf(" id=%" PRIu64 " status=%s", wc->wr_id, NAME(statuses, wc->status));
    if (wc->status == IBV_WC_SUCCESS) {
        bool receive = wc->opcode & IBV_WC_RECV;

        printf(" opcode=%s length=%u flags=%#x", NAME(opcodes, wc->opcode), wc->byte_len,
               wc->wc_flags);
        if (receive && (wc->wc_flags & IBV_WC_WITH_IMM))
            printf(" immediate=%#x", ntohl(wc->imm_data));
        if (receive && (wc->wc_flags & IBV_WC_WITH_INV))
            print_window_key("invalidated", wc->invalidated_rkey);
        for (int i = 0; receive && i < MAX_OBJECTS; i++) {
            if (qp[i] && qpn[i] == wc->qp_num && qp[i]->qp_type == IBV_QPT_UD)
                print_qp("from", wc->src_qp);
        }
    }
    putchar('\n');
}

HELPER bool take_one(int index)
{
    struct ibv_wc wc;

    if (!cq[index] || ibv_poll_cq(cq[index], 1, &wc) != 1)
        return false;
    print_completion(index, &wc);
    return true;
}

/* Takes as many completions as the simulator did here, or those that come in time. */
HELPER void take(int index, int count)
{
    for (int waited = 0; count && waited < PATIENCE_MS; waited++) {
        for (; count && take_one(index); count--)
            waited = 0;
        if (count)
            pause_ms(1);
    }
}

HELPER bool readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1;
}

HELPER void print_event(const struct ibv_async_event *event)
{
    const char *type = NAME(events, event->event_type);

    for (int i = 0; i < MAX_OBJECTS; i++) {
        if (qp[i] && qp[i] == event->element.qp)
            printf("event qp[%d] type=%s\n", i, type);
        if (cq[i] && cq[i] == event->element.cq)
            printf("event cq[%d] type=%s\n", i, type);
        if (srq[i] && srq[i] == event->element.srq)
            printf("event srq[%d] type=%s\n", i, type);
    }
}

/* Lets the device finish what it can, and prints the events that it has raised. */
HELPER void settle(void)
{
    struct ibv_async_event event;
    struct ibv_cq *notified;
    void *unused;

    pause_ms(QUIET_MS);
    while (readable(context->async_fd) && !ibv_get_async_event(context, &event)) {
        print_event(&event);
        ibv_ack_async_event(&event);
    }
    while (readable(channel->fd) && !ibv_get_cq_event(channel, &notified, &unused)) {
        for (int i = 0; i < MAX_OBJECTS; i++) {
            if (cq[i] == notified)
                printf("event cq[%d] type=COMPLETION\n", i);
        }
        ibv_ack_cq_events(notified, 1);
    }
}

HELPER void print_states(void)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;

    for (int i = 0; i < MAX_OBJECTS; i++) {
        if (qp[i] && !ibv_query_qp(qp[i], &attr, IBV_QP_STATE, &init))
            printf("state qp[%d] state=%s\n", i, NAME(states, attr.qp_state));
    }
}

/* Prints the completions that are left, the QPs' states, and a digest of each buffer. */
HELPER void print_results(void)
{
    settle();
    for (int i = 0; i < MAX_OBJECTS; i++) {
        while (take_one(i))
            continue;
    }
    print_states();
    for (int i = 0; i < MAX_OBJECTS && buf[i]; i++)
        printf("memory buf[%d] digest=%016" PRIx64 "\n", i, digest(buf[i], buf_length[i]));
}

HELPER int close_device(void)
{
    struct ibv_pd *own_pd = nobody->pd;
    struct ibv_cq *own_cq = nobody->send_cq;

    ibv_destroy_qp(nobody);
    ibv_destroy_cq(own_cq);
    ibv_dealloc_pd(own_pd);
    ibv_destroy_comp_channel(channel);
    ibv_close_device(context);
    puts("end whole");
    return 0;
}
