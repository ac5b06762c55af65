/* The target: a RAM disk. Each receive buffer of a channel has a task, which holds it from the
 * command's arrival until the response is acknowledged. */
#include "storage/storage.h"

enum {
    PORT = 5555,
    /* The next command may come before the last response's ACK. */
    TASKS = RF_STORAGE_QUEUE_DEPTH + 1,
    REQUESTS_PER_TASK = 2,
    PROBES = 1,
};

struct task {
    struct channel *channel;
    struct rf_storage_command command;
    uint64_t buffer;
    struct roce_cqe fetched;
    struct roce_cqe responded;
    bool waiting; /* for the probe */
};

struct channel {
    struct rf_ulp_connection connection;
    struct roce_cqe probed;
    bool live;
    struct task tasks[TASKS];
};

static struct channel *channel_of(struct rf_ulp_connection *connection)
{
    return ROCE_CONTAINER_OF(connection, struct channel, connection);
}

static uint8_t *blocks_of(const struct task *task)
{
    struct rf_storage_target *target =
        ROCE_CONTAINER_OF(task->channel->connection.listener, struct rf_storage_target, listener);
    return target->disk + (size_t)task->command.block * RF_STORAGE_BLOCK_SIZE;
}

static void response_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    if (wc->status != ROCE_WC_SUCCESS) {
        rf_ulp_send_done(cq, wc);
        return;
    }
    struct task *task = ROCE_CONTAINER_OF(wc->cqe, struct task, responded);
    struct channel *channel = task->channel;
    rf_ulp_buffer_free(channel->connection.host, &task->buffer);
    rf_ulp_receive(&channel->connection, (unsigned)(task - channel->tasks));
}

static void respond(struct task *task, enum rf_storage_status status, struct roce_send_wr *data)
{
    struct rf_storage_response response = {task->command.tag, status};
    task->responded.done = response_done;
    rf_ulp_send(&task->channel->connection,
                &(struct rf_ulp_message){&response, sizeof(response), &task->responded, 0, data});
}

static void fetch_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct task *task = ROCE_CONTAINER_OF(wc->cqe, struct task, fetched);
    const struct rf_ulp_connection *connection = &task->channel->connection;
    rf_ulp_send_done(cq, wc);
    /* A closing channel's successor may already have written something newer. */
    if (wc->status != ROCE_WC_SUCCESS || !rf_ulp_is_open(connection))
        return;
    rf_memory_read(connection->host->run, connection->host->node, task->buffer, blocks_of(task),
                   task->command.data.length);
    respond(task, RF_STORAGE_GOOD, NULL);
}

static void move_data(struct task *task)
{
    struct rf_ulp_connection *connection = &task->channel->connection;
    const struct rf_ulp_remote *data = &task->command.data;
    struct roce_sge sge = rf_ulp_sge(connection->host, task->buffer, data->length);
    if (task->command.opcode == RF_STORAGE_WRITE) {
        task->fetched.done = fetch_done;
        struct roce_rdma_wr read = rf_ulp_rdma(ROCE_WR_RDMA_READ, &sge, data, &task->fetched);
        rf_ulp_post(connection, &read.wr);
    } else {
        rf_memory_write(connection->host->run, connection->host->node, task->buffer,
                        blocks_of(task), data->length);
        struct roce_rdma_wr write = rf_ulp_rdma(ROCE_WR_RDMA_WRITE, &sge, data, &connection->sent);
        respond(task, RF_STORAGE_GOOD, &write.wr);
    }
}

static void execute(struct task *task)
{
    const struct rf_storage_command *command = &task->command;
    struct rf_ulp_connection *connection = &task->channel->connection;
    task->waiting = false;
    if (command->block + command->data.length / RF_STORAGE_BLOCK_SIZE > RF_STORAGE_DISK_BLOCKS)
        respond(task, RF_STORAGE_OUT_OF_RANGE, NULL);
    else if (rf_ulp_buffer_create(connection->host, command->data.length, &task->buffer))
        rf_ulp_close(connection);
    else
        move_data(task);
}

static bool is_well_formed(const struct rf_storage_command *command)
{
    return (command->opcode == RF_STORAGE_READ || command->opcode == RF_STORAGE_WRITE) &&
           command->data.length > 0 && command->data.length <= RF_STORAGE_MAX_BYTES &&
           command->data.length % RF_STORAGE_BLOCK_SIZE == 0;
}

static void received(struct rf_ulp_connection *connection, unsigned slot, const struct roce_wc *wc)
{
    struct channel *channel = channel_of(connection);
    struct task *task = &channel->tasks[slot];
    task->channel = channel;
    if (!rf_ulp_read(connection, slot, wc, &task->command, sizeof(task->command)) ||
        !is_well_formed(&task->command))
        rf_ulp_fail(connection, RF_ULP_BROKEN, "a bad command");
    else if (channel->live)
        execute(task);
    else
        task->waiting = true;
}

static void probe_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct channel *channel = ROCE_CONTAINER_OF(wc->cqe, struct channel, probed);
    rf_ulp_send_done(cq, wc);
    channel->live = wc->status == ROCE_WC_SUCCESS;
    for (unsigned slot = 0; slot < TASKS && channel->live; slot++)
        if (channel->tasks[slot].waiting)
            execute(&channel->tasks[slot]);
}

/* A WRITE of no bytes needs no key and no receive, and shows that the path works both ways. */
static void post_probe(struct rf_ulp_connection *connection)
{
    struct channel *channel = channel_of(connection);
    struct roce_rdma_wr probe = {.wr = {.cqe = &channel->probed,
                                        .opcode = ROCE_WR_RDMA_WRITE,
                                        .send_flags = ROCE_SEND_SIGNALED}};
    channel->probed.done = probe_done;
    rf_ulp_post(connection, &probe.wr);
}

static void released(struct rf_ulp_connection *connection)
{
    for (unsigned slot = 0; slot < TASKS; slot++)
        rf_ulp_buffer_free(connection->host, &channel_of(connection)->tasks[slot].buffer);
}

static const struct rf_ulp_role target_role = {
    .size = sizeof(struct channel),
    .send_depth = TASKS * REQUESTS_PER_TASK + PROBES,
    .receive_depth = TASKS,
    .message_size = sizeof(struct rf_storage_command),
    .established = post_probe,
    .received = received,
    .released = released,
};

void rf_storage_target_init(struct rf_storage_target *target, struct rf_ulp_stack *stack)
{
    target->listener = (struct rf_ulp_listener){.host = &stack->hosts[RF_STORAGE_TARGET_NODE],
                                                .role = &target_role,
                                                .port = PORT,
                                                .credits = RF_STORAGE_QUEUE_DEPTH};
}
