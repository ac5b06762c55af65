/* Programs with mistakes, most of which show only once a call has failed. */
#include "cases.h"

#include <assert.h>
#include <execinfo.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

enum {
    BYTES = 4096,
    ROUNDS_AT_ONCE = 100 * 1000,
};

static void *volatile kept;
static volatile int number = INT_MAX;

void unexpected(const char *condition, int line)
{
    fprintf(stderr, "line %d: %s\n", line, condition);
    exit(1);
}

static struct ibv_context *open_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

    MUST(context);
    ibv_free_device_list(devices);
    return context;
}

static void does_nothing(const char *word)
{
    (void)word;
}

__attribute__((noinline)) static void lose_a_block(void)
{
    for (int i = 0; i < 4; i++)
        kept = malloc(BYTES);
    kept = NULL;
}

__attribute__((noinline)) static void count_on(void)
{
    number = (int)((unsigned)number + 1);
}

__attribute__((noinline)) static void loop_for_ever(void)
{
    for (unsigned long i = 1; i; i++)
        count_on();
}

static void report_crash(int signal)
{
    (void)signal;
    _exit(0);
}

/* NOLINTBEGIN(clang-analyzer-*,bugprone-signal-handler,cert-sig30-c) */
static void trace_crash(int signal)
{
    void *frames[16];

    fprintf(stderr, "We have crashed by signal %d\n", signal);
    backtrace_symbols_fd(frames, backtrace(frames, 16), STDERR_FILENO);
    ((volatile char *)(kept = malloc(1)))[1] = 1;
    _exit(0);
}

/* NOLINTEND(clang-analyzer-*,bugprone-signal-handler,cert-sig30-c) */

/* NOLINTBEGIN(clang-analyzer-*) */
__attribute__((noinline)) static void make_mistake(const char *word, struct ibv_context *context)
{
    if (!strcmp(word, "handled-crash"))
        signal(SIGSEGV, report_crash);
    if (strstr(word, "traced")) {
        kept = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        signal(SIGSEGV, trace_crash);
        signal(SIGABRT, trace_crash);
    }
    if (strstr(word, "crash"))
        *(volatile int *)kept = 1;
    assert(!strstr(word, "assertion"));
    if (!strcmp(word, "object"))
        ibv_create_comp_channel(context);
    if (!strcmp(word, "block"))
        lose_a_block();
    if (!strcmp(word, "overflow"))
        ((volatile char *)(kept = malloc(1)))[1] = 1;
    if (!strcmp(word, "behaviour"))
        number = number + 2;
    if (!strcmp(word, "loop"))
        loop_for_ever();
    while (!strcmp(word, "memory"))
        memset(kept = malloc(BYTES), 1, BYTES);
    if (!strcmp(word, "hang"))
        pause();
}
/* NOLINTEND(clang-analyzer-*) */

/* It always leaves a context, a PD and some blocks to its exit. */
static void errs_after_a_fault(const char *word)
{
    struct ibv_context *context = open_device();

    lose_a_block();
    if (!ibv_alloc_pd(context))
        make_mistake(word, context);
}

static void always_overflows(const char *word)
{
    number = number + 1;
    number = INT_MAX;
    errs_after_a_fault(word);
}

static void destroys_in_wrong_order(const char *word)
{
    struct ibv_pd *pd = ibv_alloc_pd(open_device());
    struct ibv_mr *mr = ibv_reg_mr(pd, (void *)word, 1, 0);

    ibv_dealloc_pd(pd);
    ibv_dereg_mr(mr);
}

/* It sends to itself from memory that it has given back. */
static void sends_lost_memory(const char *word)
{
    struct ibv_pd *pd = ibv_alloc_pd(open_device());
    struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
    struct ibv_qp *qp = ibv_create_qp(
        pd, &(struct ibv_qp_init_attr){
                .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_UD});
    bool maps = !strcmp(word, "unmapped");
    void *buffer =
        maps ? mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : calloc(1, BYTES);
    struct ibv_sge entry = {(uintptr_t)buffer, 1, ibv_reg_mr(pd, buffer, BYTES, 0)->lkey};
    struct ibv_ah_attr route = {.is_global = true, .port_num = 1};
    struct ibv_send_wr wr = {.sg_list = &entry, .num_sge = 1, .opcode = IBV_WR_SEND};
    struct ibv_send_wr *bad;

    MUST(!ibv_query_gid(pd->context, 1, 0, &route.grh.dgid) &&
         (wr.wr.ud.ah = ibv_create_ah(pd, &route)));
    MUST(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT, .port_num = 1},
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    MUST(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, IBV_QP_STATE));
    MUST(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS},
                        IBV_QP_STATE | IBV_QP_SQ_PSN));
    if (maps)
        munmap(buffer, BYTES);
    else
        free(buffer);
    MUST(!ibv_post_send(qp, &wr, &bad) && !usleep(1));
}

static void read_line(const char *path, char *line)
{
    FILE *file = fopen(path, "r");

    MUST(file && fgets(line, BUFSIZ, file) && !fclose(file));
}

/* It reads the clock and looks for the device, and only then computes for so many milliseconds. It
 * then shows something that differs in each real start. */
static void starts_slowly(const char *word)
{
    char unique[BUFSIZ] = "";
    long long ran = 0;

    MUST(time(NULL));
    ibv_free_device_list(ibv_get_device_list(NULL));
    while (ran < strtol(word, NULL, 0) * 1000 * 1000) {
        for (int i = 0; i < ROUNDS_AT_ONCE; i++)
            count_on();
        read_line("/proc/self/schedstat", unique);
        ran = strtoll(unique, NULL, 0);
    }
    read_line("/proc/sys/kernel/random/uuid", unique);

    struct ibv_context *context = open_device();
    struct ibv_pd *pd = ibv_alloc_pd(context);

    printf("started as %s", unique);
    MUST(pd && !ibv_dealloc_pd(pd) && !ibv_close_device(context));
}

static const struct whole_case cases[] = {
    {"does-nothing", does_nothing},
    {"errs-after-a-fault", errs_after_a_fault},
    {"always-overflows", always_overflows},
    {"destroys-in-wrong-order", destroys_in_wrong_order},
    {"sends-lost-memory", sends_lost_memory},
    {"starts-slowly", starts_slowly},
    {NULL, NULL},
};

int main(int count, char **words)
{
    const struct whole_case *const tables[] = {cases, system_cases};

    for (int i = 0; count > 1 && i < 2; i++) {
        for (const struct whole_case *one = tables[i]; one->name; one++) {
            if (!strcmp(one->name, words[1])) {
                one->run(words[2]);
                return 0;
            }
        }
    }
    return 2;
}
