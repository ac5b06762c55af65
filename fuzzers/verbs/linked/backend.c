/* A run of the linked sides, and the calls of <rocefuzz/verbs.h>. */
#include "verbs/fiber.h"
#include "verbs/files.h"
#include "verbs/leftovers.h"
#include "verbs/libc/real.h"
#include "verbs/linked/linked.h"
#include "verbs/profile.h"

#include <getopt.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rocefuzz/verbs.h>
#include <stdlib.h>

/* rocefuzz_add_verbs_fuzzer defines it for ALLOW_LEFTOVERS. */
extern const char rf_vb_allow_leftovers __attribute__((weak));

/* Served descriptors lie above the real ones, and within an fd_set. */
const int rf_vb_first_fd = 640;
const char *const rf_vb_limit_remedies[] = {
    "define `const unsigned long long rf_verbs_max_calls` of <rocefuzz/verbs.h> as more",
    "define `const unsigned long long rf_verbs_max_bytes` of <rocefuzz/verbs.h> as more"};

unsigned rf_vb_backend_prepare(void)
{
    /* Naming a call from each part of the archives links that part, ahead of any shared library. */
    const void *const calls[] = {ibv_get_device_list, ibv_alloc_pd,   ibv_fork_init,
                                 ibv_wc_status_str,   rdma_create_id, rdma_getaddrinfo};

    for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
        if (!rf_vb_in_rdma_core(calls[i]))
            rf_fatal(
                "the target must get rdma-core from libibverbs.a and librdmacm.a, and be linked "
                "by GNU ld or lld without link-time optimization");
    }
    rf_vb_choose_profile(NULL, NULL);
    rf_vb_globals_reset();
    return RF_NODES;
}

enum rf_ending rf_vb_backend_run(struct rf_run *run, const Rocefuzz__Program *program,
                                 const char **why)
{
    return rf_vb_run_program(run, program, why);
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
size_t rf_vb_backend_suggest(uint8_t *data, size_t room, uint64_t seed)
{
    (void)data, (void)room, (void)seed;
    return 0;
}

static struct rf_vb_file *open_channel(struct rf_vb_side *side)
{
    struct rf_vb_file *end = rf_vb_stream_create(side);

    side->channel = rf_vb_file_install(end);
    return end;
}

void rf_vb_backend_begin_run(struct rf_vb_world *world)
{
    rf_vb_heap_begin(world);
    rf_vb_stream_join(open_channel(&world->sides[RF_VB_CLIENT]),
                      open_channel(&world->sides[RF_VB_SERVER]));
    srand(1);
    srand48(1);
}

void rf_vb_backend_end_run(struct rf_vb_world *world)
{
    RF_VB_EACH_SIDE (side, world)
        rf_vb_resources_end(side);
    rf_vb_crashes_end();
    rf_vb_heap_end(world);
    rf_vb_globals_reset();
}

void *rf_vb_side_main(void *side)
{
    bool is_server = ((const struct rf_vb_side *)side)->node == RF_VB_SERVER;

    optind = 0; /* starts getopt afresh */
    opterr = 1;

    int (*const side_main)(void) = is_server ? rf_verbs_server : rf_verbs_client;
    int status = side_main();
    struct rf_vb_task *task = rf_vb_enter();

    /* If it has neither posted nor polled, its own function is all that we know of its place. */
    if (!task->site.depth)
        task->site = (struct rf_vb_stack){1, {(char *)side_main + 1}};
    rf_vb_end_process(task, status);
}

void rf_vb_backend_note_input(struct rf_vb_side *side)
{
    (void)side;
}

static void report_left(void *side, const struct rf_vb_leftover *left)
{
    rf_vb_report_left(side, left);
}

void rf_vb_backend_check_exit(struct rf_vb_side *side)
{
    if (!&rf_vb_allow_leftovers)
        rf_vb_each_leftover(side, report_left, side);
}

void rf_vb_backend_end_side(struct rf_vb_side *side)
{
    const struct rf_vb_world *world = side->world;

    side->skips_leak_check |= &rf_vb_allow_leftovers != NULL;
    for (const struct rf_vb_task *task = world->tasks; task; task = task->next) {
        if (task->side == side && (task != world->running || side->exits_in_place))
            rf_vb_heap_keep_task(task);
    }
}

void rf_vb_backend_run_task(struct rf_vb_task *task)
{
    rf_vb_globals_use(task->side->node);
    rf_vb_locals_swap(task);
    rf_vb_fiber_run(task->fiber);
    rf_vb_locals_swap(task);
}

void rf_vb_backend_blame(struct rf_vb_task *task)
{
    (void)task;
}

void rf_vb_interrupt(struct rf_vb_task *task, bool blocks)
{
    rf_vb_quit_thread(task, PTHREAD_CANCELED, blocks); /* NOLINT(performance-no-int-to-ptr) */
}

static struct rf_vb_task *must_be_task(struct rf_vb_task *task)
{
    if (!task)
        rf_fatal(
            "<rocefuzz/verbs.h> is only for rf_verbs_client, rf_verbs_server and their threads");
    return task;
}

ssize_t rf_verbs_input(void *bytes, size_t room)
{
    RF_VB_CALL(task);

    return rf_vb_take_input(must_be_task(task), bytes, room);
}

int rf_verbs_peer_has_lied(void)
{
    return must_be_task(rf_vb_caller)->side->world->lies.liar != NULL;
}

int rf_verbs_channel(void)
{
    return must_be_task(rf_vb_caller)->side->channel;
}
