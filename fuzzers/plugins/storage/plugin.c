/* The disk's users, and the check that a read returns what was last written. */
#include "storage/storage.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_PENDING = 16 /* further reads and writes are left out */
};

enum argument {
    CHANNEL,
    BLOCK,
    LENGTH,
    PAGE_OFFSET
};

RF_CHECK(wrong_data, "storage-read-returns-wrong-data")
RF_CHECK(wrong_status, "storage-wrong-status")
RF_CHECK(wrong_disk, "storage-disk-holds-wrong-data")
RF_CHECK(never_completes, "storage-command-never-completes")

struct storage {
    struct rf_ulp_stack stack;
    struct rf_storage_initiator initiator;
    unsigned pending;
    uint32_t writes;
    uint32_t last_write[RF_STORAGE_DISK_BLOCKS]; /* counting from 1, in the order of submission */
    struct rf_storage_target target;
};

struct io {
    struct rf_storage_request request;
    struct storage *storage;
    struct rf_ulp_host *host;
    uint64_t buffer;
    uint32_t last_write[RF_STORAGE_MAX_BLOCKS]; /* of its blocks, when it was submitted */
};

static void make_block(uint32_t write, uint32_t block, uint8_t *bytes)
{
    if (write)
        rf_ulp_pattern((uint64_t)write * RF_STORAGE_DISK_BLOCKS + block, bytes,
                       RF_STORAGE_BLOCK_SIZE);
    else
        memset(bytes, 0, RF_STORAGE_BLOCK_SIZE);
}

static bool holds(const uint8_t *bytes, uint32_t write, uint32_t block)
{
    uint8_t expected[RF_STORAGE_BLOCK_SIZE];
    make_block(write, block, expected);
    return memcmp(bytes, expected, sizeof(expected)) == 0;
}

static bool fits_on_disk(const struct rf_storage_request *request)
{
    return request->block + request->blocks <= RF_STORAGE_DISK_BLOCKS;
}

static void check_result(const struct io *io, uint32_t status)
{
    const struct rf_storage_request *request = &io->request;
    struct rf_run *run = io->host->run;
    if (status != (fits_on_disk(request) ? RF_STORAGE_GOOD : RF_STORAGE_OUT_OF_RANGE))
        rf_check_wrong_status(run, "block=%u blocks=%u status=%u", request->block, request->blocks,
                              status);
    if (request->opcode != RF_STORAGE_READ || status != RF_STORAGE_GOOD)
        return;
    for (uint32_t i = 0; i < request->blocks; i++) {
        uint8_t bytes[RF_STORAGE_BLOCK_SIZE];
        rf_memory_read(run, io->host->node, request->address + i * sizeof(bytes), bytes,
                       sizeof(bytes));
        if (!holds(bytes, io->last_write[i], request->block + i))
            rf_check_wrong_data(run, "channel=%u block=%u write=%u", request->channel,
                                request->block + i, io->last_write[i]);
    }
}

static void free_io(struct io *io)
{
    io->storage->pending--;
    rf_ulp_buffer_free(io->host, &io->buffer);
    free(io);
}

static void io_done(struct rf_storage_request *request, uint32_t status)
{
    struct io *io = ROCE_CONTAINER_OF(request, struct io, request);
    uint64_t values[] = {request->channel, request->block, request->blocks, status};
    rf_note(io->host->run, io->host->node,
            request->opcode == RF_STORAGE_READ ? "read-done" : "write-done", values, 4);
    if (!io->storage->stack.forged)
        check_result(io, status);
    free_io(io);
}

static struct io *create_io(struct storage *storage, const struct rf_step *step,
                            enum rf_storage_opcode opcode)
{
    const uint64_t *arguments = step->arguments;
    struct rf_ulp_host *host = storage->initiator.channels[arguments[CHANNEL]].dialer.host;
    uint64_t bytes = arguments[LENGTH] ? arguments[LENGTH] : 1;
    uint32_t blocks = (uint32_t)((bytes + RF_STORAGE_BLOCK_SIZE - 1) / RF_STORAGE_BLOCK_SIZE);
    struct io *io = storage->pending < MAX_PENDING ? rf_allocate(host->run, sizeof(*io)) : NULL;
    if (!io || rf_ulp_buffer_create(host, arguments[PAGE_OFFSET] + blocks * RF_STORAGE_BLOCK_SIZE,
                                    &io->buffer)) {
        free(io);
        return NULL;
    }
    storage->pending++;
    io->storage = storage;
    io->host = host;
    io->request = (struct rf_storage_request){.channel = (unsigned)arguments[CHANNEL],
                                              .opcode = opcode,
                                              .block = (uint32_t)arguments[BLOCK],
                                              .blocks = blocks,
                                              .address = io->buffer + arguments[PAGE_OFFSET],
                                              .done = io_done};
    return io;
}

static void read_blocks(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    struct storage *storage = state;
    struct io *io = create_io(storage, step, RF_STORAGE_READ);
    if (!io)
        return;
    if (fits_on_disk(&io->request))
        memcpy(io->last_write, &storage->last_write[io->request.block],
               io->request.blocks * sizeof(*io->last_write));
    rf_storage_submit(&storage->initiator, &io->request);
}

static void write_blocks(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct storage *storage = state;
    struct io *io = create_io(storage, step, RF_STORAGE_WRITE);
    if (!io)
        return;
    const struct rf_storage_request *request = &io->request;
    storage->writes++;
    for (uint32_t i = 0; i < request->blocks && fits_on_disk(request); i++) {
        uint8_t bytes[RF_STORAGE_BLOCK_SIZE];
        make_block(storage->writes, request->block + i, bytes);
        rf_memory_write(run, io->host->node, request->address + i * sizeof(bytes), bytes,
                        sizeof(bytes));
        storage->last_write[request->block + i] = storage->writes;
    }
    rf_storage_submit(&storage->initiator, &io->request);
}

static struct rf_ulp_dialer *dialer_of(struct storage *storage, const struct rf_step *step)
{
    return &storage->initiator.channels[step->arguments[CHANNEL]].dialer;
}

static void log_in(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    rf_ulp_dial(dialer_of(state, step));
}

static void log_out(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    rf_ulp_close(dialer_of(state, step)->connection);
}

static void evict(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    struct storage *storage = state;
    rf_ulp_close(storage->target.listener.channels[step->arguments[CHANNEL]]);
}

static void stop_listening(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    (void)step;
    struct storage *storage = state;
    rf_ulp_listener_close(&storage->target.listener);
}

static void start(struct rf_run *run, void *state)
{
    struct storage *storage = state;
    rf_ulp_start(&storage->stack, run);
    rf_storage_target_init(&storage->target, &storage->stack);
    rf_storage_initiator_init(&storage->initiator, &storage->stack, &storage->target);
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    (void)run;
    rf_ulp_observe(&((struct storage *)state)->stack, &rf_storage_plugin, event);
}

static void settled(struct rf_run *run, void *state)
{
    const struct storage *storage = state;
    if (storage->stack.forged || (storage->pending && storage->stack.blocked))
        return;
    if (storage->pending)
        rf_check_never_completes(run, "pending=%u", storage->pending);
    for (uint32_t block = 0; block < RF_STORAGE_DISK_BLOCKS; block++)
        if (!holds(storage->target.disk + (size_t)block * RF_STORAGE_BLOCK_SIZE,
                   storage->last_write[block], block))
            rf_check_wrong_disk(run, "block=%u write=%u", block, storage->last_write[block]);
}

static void stop(struct rf_run *run, void *state)
{
    (void)run;
    struct storage *storage = state;
    rf_ulp_listener_close(&storage->target.listener);
    for (unsigned i = 0; i < RF_ULP_CHANNELS; i++)
        rf_ulp_dialer_stop(&storage->initiator.channels[i].dialer);
    rf_ulp_stop(&storage->stack);
    while (storage->initiator.requests) {
        struct rf_storage_request *request = storage->initiator.requests;
        storage->initiator.requests = request->next;
        free_io(ROCE_CONTAINER_OF(request, struct io, request));
    }
}

/* clang-format off */
#define CHANNEL_ARGUMENT {"channel", RF_ARGUMENT_INDEX, RF_ULP_CHANNELS - 1}
#define IO_ARGUMENTS                                                                               \
    CHANNEL_ARGUMENT,                                                                              \
    {"block", RF_ARGUMENT_INDEX, RF_STORAGE_DISK_BLOCKS - 1},                                      \
    {"length", RF_ARGUMENT_LENGTH, RF_STORAGE_MAX_BYTES},                                          \
    {"page_offset", RF_ARGUMENT_NUMBER, ROCE_MIN_PAGE_SIZE - 1}
/* clang-format on */

static const struct rf_operation operations[] = {
    {.name = "write", .run = write_blocks, .arguments = {IO_ARGUMENTS}},
    {.name = "read", .run = read_blocks, .arguments = {IO_ARGUMENTS}},
    {.name = "login", .run = log_in, .arguments = {CHANNEL_ARGUMENT}},
    {.name = "logout", .run = log_out, .arguments = {CHANNEL_ARGUMENT}},
    {.name = "evict", .run = evict, .arguments = {CHANNEL_ARGUMENT}},
    {.name = "stop_listening", .run = stop_listening},
};

const struct rf_plugin rf_storage_plugin = {
    .version = RF_PLUGIN_VERSION,
    .name = "storage",
    .state_size = sizeof(struct storage),
    .start = start,
    .settled = settled,
    .stop = stop,
    .operations = operations,
    .operation_count = sizeof(operations) / sizeof(*operations),
    .observe = observe,
};

RF_PLUGIN(rf_storage_plugin)
