/* The checks of fuzz_packet, fuzz_uverbs, the interpreter and the example plugin are silent on the
 * real engine, and fire on one with a mistake. The linker puts the wrappers below between them and
 * the engine. */
#include "base/core.h"
#include "program/program.h"
#include "sim/registry.h"
#include "support/fixture.h"
#include "targets/harness.h"
#include "targets/uverbs_host.h"

#include <rdma/ib_user_verbs.h>
#include <roce/mad.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char rf_target_name[] = "test";

static enum mistake {
    NONE,
    DECODER_ADDS_TO_PSN,
    DECODER_COUNTS_THE_ICRC,
    MAD_DECODER_ADDS_TO_ID,
    WRITE_RETURNS_A_LENGTH,
    READ_NEVER_BLOCKS,
    PD_STAYS_BUSY,
    PD_IS_NEVER_FREED,
    ALLOCATION_FAILS,
    POST_BLAMES_A_GOOD_REQUEST,
    DECODER_REFUSES_ALL,
    PROCESSING_COUNTS_ONE_MORE,
    REPLY_LEAVES_FROM_NEXT_GID,
    DECODER_DROPS_IP_ID,
    NOTHING_YIELDS,
    KEY_STAYS,
} planted;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
#define WRAP(function) __typeof__(function) __real_##function, __wrap_##function
WRAP(roce_wire_decode);
WRAP(roce_mad_decode);
WRAP(roce_uverbs_write);
WRAP(roce_uverbs_read);
WRAP(roce_pd_dealloc);
WRAP(roce_post_send);
WRAP(roce_cq_process);
WRAP(roce_yield);
WRAP(roce_mr_advance_key);
WRAP(roce_ah_attr_from_grh);

int __wrap_roce_wire_decode(const uint8_t *packet, size_t length, struct roce_headers *headers,
                            size_t *payload_offset)
{
    int error = __real_roce_wire_decode(packet, length, headers, payload_offset);

    headers->psn += planted == DECODER_ADDS_TO_PSN;
    headers->payload_length += planted == DECODER_COUNTS_THE_ICRC ? ROCE_ICRC_BYTES : 0;
    headers->ip_id = planted == DECODER_DROPS_IP_ID ? 0 : headers->ip_id;
    return planted == DECODER_REFUSES_ALL ? -EBADMSG : error;
}

int __wrap_roce_mad_decode(const uint8_t *bytes, size_t length, struct roce_mad *mad)
{
    int error = __real_roce_mad_decode(bytes, length, mad);

    if (!error && planted == MAD_DECODER_ADDS_TO_ID)
        mad->local_comm_id++;
    return error;
}

int __wrap_roce_uverbs_write(struct roce_uverbs *uverbs, int fd, const void *bytes, size_t length)
{
    int error = __real_roce_uverbs_write(uverbs, fd, bytes, length);

    return planted == WRITE_RETURNS_A_LENGTH ? (int)length : error;
}

int __wrap_roce_uverbs_read(struct roce_uverbs *uverbs, int fd, void *bytes, size_t *length)
{
    return planted == READ_NEVER_BLOCKS ? 0 : __real_roce_uverbs_read(uverbs, fd, bytes, length);
}

int __wrap_roce_pd_dealloc(struct roce_pd *pd)
{
    if (planted == PD_STAYS_BUSY)
        return -EBUSY;
    return planted == PD_IS_NEVER_FREED ? 0 : __real_roce_pd_dealloc(pd);
}

int __wrap_roce_post_send(struct roce_qp *qp, const struct roce_send_wr *wr,
                          const struct roce_send_wr **bad_wr)
{
    if (planted == POST_BLAMES_A_GOOD_REQUEST)
        *bad_wr = wr;
    return __real_roce_post_send(qp, wr, bad_wr);
}

size_t __wrap_roce_cq_process(struct roce_cq *cq, size_t budget)
{
    return __real_roce_cq_process(cq, budget) + (planted == PROCESSING_COUNTS_ONE_MORE);
}

int __wrap_roce_ah_attr_from_grh(const struct roce_device *device, const uint8_t *grh,
                                 struct roce_ah_attr *attr)
{
    int error = __real_roce_ah_attr_from_grh(device, grh, attr);

    attr->sgid_index += planted == REPLY_LEAVES_FROM_NEXT_GID;
    return error;
}

void __wrap_roce_yield(struct roce_engine *engine)
{
    if (planted != NOTHING_YIELDS)
        __real_roce_yield(engine);
}

uint32_t __wrap_roce_mr_advance_key(struct roce_mr *mr)
{
    return planted == KEY_STAYS ? roce_mr_key(mr) : __real_roce_mr_advance_key(mr);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void parse_a_cm_message(void)
{
    uint8_t packet[2 * ROCE_MAD_BYTES];
    struct roce_headers headers = {.source = rf_host_gid(RF_HOST_PEER, false),
                                   .destination = rf_host_gid(RF_HOST_A, false),
                                   .ip_id = 1,
                                   .opcode = ROCE_TRANSPORT_UD | ROCE_OP_SEND_ONLY,
                                   .payload_length = ROCE_MAD_BYTES};

    roce_mad_encode(&(struct roce_mad){.kind = ROCE_MAD_RTU},
                    packet + roce_wire_encode(&headers, packet));
    roce_wire_seal(packet, roce_wire_length(&headers));
    LLVMFuzzerTestOneInput(packet, roce_wire_length(&headers));
}

/* Both commands that are used here take only the address of their response. */
static void write_command(struct rf_uverbs_host *host, uint32_t command, size_t response_bytes)
{
    struct {
        struct ib_uverbs_cmd_hdr header;
        uint64_t response;
    } message = {{command, sizeof(message) / 4, response_bytes / 4}, .response = 64};

    rf_uverbs_write(host, RF_VERBS_FILE, (const uint8_t *)&message, sizeof(message));
}

static void allocate_a_pd(void)
{
    static struct rf_uverbs_host host;

    rf_uverbs_begin(&host);
    write_command(&host, IB_USER_VERBS_CMD_GET_CONTEXT, sizeof(struct ib_uverbs_get_context_resp));
    write_command(&host, IB_USER_VERBS_CMD_ALLOC_PD, sizeof(struct ib_uverbs_alloc_pd_resp));
    rf_uverbs_read(&host, RF_CM_FILE + 2, sizeof(struct ib_uverbs_async_event_desc));
    rf_uverbs_end(&host);
}

static void start_the_ring(void)
{
    const struct rf_plugin *ring = rf_plugin_find("ring");
    struct rf_run *run =
        rf_sim_create(&(struct rf_sim_options){.plugins = &ring, .plugin_count = 1});

    rf_sim_fail(run, RF_FAULT_ALLOCATION, 0, planted == ALLOCATION_FAILS);
    rf_sim_start(run);
    rf_sim_finish(run);
}

#define STEP(label, field, message)                                                                \
    (&(Rocefuzz__Step){PROTOBUF_C_MESSAGE_INIT(&rocefuzz__step__descriptor),                       \
                       .action_case = ROCEFUZZ__STEP__ACTION_##label, .field = (message)})

static void run_steps(Rocefuzz__Step **steps, size_t count)
{
    Rocefuzz__Program program = ROCEFUZZ__PROGRAM__INIT;
    struct rf_run *run = rf_sim_create(&(struct rf_sim_options){0});

    program.steps = steps;
    program.n_steps = count;
    assert_null(rf_program_run(run, &program, ROCEFUZZ__PAIR__PARTNER__NODE_B));
    rf_sim_finish(run);
}

static void post_a_send(void)
{
    Rocefuzz__PostSend send = ROCEFUZZ__POST_SEND__INIT;

    run_steps((Rocefuzz__Step *[]){STEP(POST_SEND, post_send, &send)}, 1);
}

static void register_a_fast_mr(void)
{
    Rocefuzz__RegisterMr mr = ROCEFUZZ__REGISTER_MR__INIT;
    Rocefuzz__SendRequest request = ROCEFUZZ__SEND_REQUEST__INIT;
    Rocefuzz__PostSend send = ROCEFUZZ__POST_SEND__INIT;

    mr.has_kind = request.has_operation = true;
    mr.kind = ROCEFUZZ__REGISTER_MR__KIND__FAST;
    request.operation = ROCEFUZZ__OPERATION__REG_MR;
    send.requests = (Rocefuzz__SendRequest *[]){&request};
    send.n_requests = 1;
    run_steps((Rocefuzz__Step *[]){STEP(REGISTER_MR, register_mr, &mr),
                                   STEP(POST_SEND, post_send, &send)},
              2);
}

static void process_nothing(void)
{
    Rocefuzz__PollCq poll = ROCEFUZZ__POLL_CQ__INIT;

    poll.has_count = true;
    poll.method = ROCEFUZZ__POLL_CQ__METHOD__PROCESS;
    run_steps((Rocefuzz__Step *[]){STEP(POLL_CQ, poll_cq, &poll)}, 1);
}

static void create_an_engine(void)
{
    Rocefuzz__CreateEngine engine = ROCEFUZZ__CREATE_ENGINE__INIT;

    run_steps((Rocefuzz__Step *[]){STEP(CREATE_ENGINE, create_engine, &engine)}, 1);
}

static void reply_to_a_datagram(void)
{
    Rocefuzz__Pair pair = ROCEFUZZ__PAIR__INIT;
    Rocefuzz__PostSend send = ROCEFUZZ__POST_SEND__INIT;
    Rocefuzz__CreateAh ah = ROCEFUZZ__CREATE_AH__INIT;

    pair.type = ROCEFUZZ__QP_TYPE__UD;
    ah.has_pd = ah.reply = true;
    ah.pd = ROCEFUZZ__PD_REF__PD_B;
    run_steps((Rocefuzz__Step *[]){STEP(CREATE_PAIR, create_pair, &pair),
                                   STEP(POST_SEND, post_send, &send),
                                   STEP(CREATE_AH, create_ah, &ah)},
              3);
}

static const struct fault {
    const char *check;
    void (*scenario)(void);
    enum mistake mistake;
} faults[] = {
    {"packet-changed-by-round-trip", parse_a_cm_message, DECODER_ADDS_TO_PSN},
    {"payload-outside-packet", parse_a_cm_message, DECODER_COUNTS_THE_ICRC},
    {"cm-message-changed-by-round-trip", parse_a_cm_message, MAD_DECODER_ADDS_TO_ID},
    {"uverbs-result-is-no-errno", allocate_a_pd, WRITE_RETURNS_A_LENGTH},
    {"uverbs-readiness-wrong", allocate_a_pd, READ_NEVER_BLOCKS},
    {"uverbs-object-busy-at-close", allocate_a_pd, PD_STAYS_BUSY},
    {"uverbs-left-over", allocate_a_pd, PD_IS_NEVER_FREED},
    {"ring-call-failed", start_the_ring, ALLOCATION_FAILS},
    {"verbs-wrong-bad-wr", post_a_send, POST_BLAMES_A_GOOD_REQUEST},
    {"packet-parsers-disagree", parse_a_cm_message, DECODER_REFUSES_ALL},
    {"packet-parsers-disagree", parse_a_cm_message, DECODER_DROPS_IP_ID},
    {"progress-hand-off-missing", post_a_send, NOTHING_YIELDS},
    {"verbs-budget-exceeded", process_nothing, PROCESSING_COUNTS_ONE_MORE},
    {"verbs-wrong-next-key", register_a_fast_mr, KEY_STAYS},
    {"verbs-wrong-engine-life", create_an_engine, PD_STAYS_BUSY},
    {"verbs-wrong-reply-address", reply_to_a_datagram, REPLY_LEAVES_FROM_NEXT_GID},
};

/* A check prints its name and traps, so the mistake is made in a child, which exits at the trap. */
static void a_mistake_fires_its_check(void **state)
{
    const struct fault *fault = *state;
    FILE *log = tmpfile();
    char name[64] = "";
    int status;

    fault->scenario();
    assert_non_null(log);
    fflush(NULL);

    pid_t child = fork();

    if (child == 0) {
        signal(SIGILL, _exit);
        signal(SIGTRAP, _exit);
        dup2(fileno(log), STDERR_FILENO);
        planted = fault->mistake;
        fault->scenario();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    rewind(log);
    assert_int_equal(fscanf(log, "ASSERTION FAILED: %63s", name), 1);
    fclose(log);
    assert_string_equal(name, fault->check);
    assert_true(WEXITSTATUS(status) == SIGILL || WEXITSTATUS(status) == SIGTRAP);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(faults)];

    for (size_t i = 0; i < COUNT_OF(faults); i++)
        tests[i] = (struct CMUnitTest){.name = faults[i].check,
                                       .test_func = a_mistake_fires_its_check,
                                       .initial_state = (void *)&faults[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
