/* The server. Each receive buffer has a task, which holds it until the reply is acknowledged. It
 * remembers no call, since the procedure can safely run again. */
#include "rpc/rpc.h"

enum {
    NODE = 1,
    PORT = 20049,
    /* The next call may come before the last reply's ACK. */
    TASKS = RF_RPC_MAX_CREDITS + 1,
    REQUESTS_PER_TASK = 2, /* a READ is over before the WRITE and the SEND are posted */
};

struct task {
    struct transport *transport;
    struct rf_rpc_header call;
    uint64_t digest;
    uint64_t chunk; /* holds the arguments, and then the results */
    struct rf_timer service;
    struct roce_cqe fetched;
    struct roce_cqe replied;
};

struct transport {
    struct rf_ulp_connection connection;
    struct task tasks[TASKS];
};

static struct transport *transport_of(struct rf_ulp_connection *connection)
{
    return ROCE_CONTAINER_OF(connection, struct transport, connection);
}

void rf_rpc_procedure(uint32_t xid, uint64_t argument_digest, uint8_t *results, size_t length)
{
    rf_ulp_pattern(argument_digest + xid, results, length);
}

static void reply_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct task *task = ROCE_CONTAINER_OF(wc->cqe, struct task, replied);
    struct transport *transport = task->transport;
    rf_ulp_send_done(cq, wc);
    if (wc->status != ROCE_WC_SUCCESS)
        return;
    rf_ulp_buffer_free(transport->connection.host, &task->chunk);
    rf_ulp_receive(&transport->connection, (unsigned)(task - transport->tasks));
}

static void store_results(const struct task *task)
{
    const struct rf_ulp_host *host = task->transport->connection.host;
    uint8_t results[RF_RPC_MAX_BYTES];
    rf_rpc_procedure(task->call.xid, task->digest, results, task->call.results.length);
    rf_memory_write(host->run, host->node, task->chunk, results, task->call.results.length);
}

/* The reply invalidates one of the call's chunks, which saves the client a request. */
static void send_reply(struct rf_run *run, struct rf_timer *timer)
{
    (void)run;
    struct task *task = ROCE_CONTAINER_OF(timer, struct task, service);
    struct rf_ulp_connection *connection = &task->transport->connection;
    const struct rf_ulp_remote *results = &task->call.results;
    struct rf_rpc_message reply = {.header = task->call};
    struct rf_ulp_message message = {.bytes = &reply,
                                     .length = sizeof(reply.header) + rf_rpc_inline_length(results),
                                     .done = &task->replied,
                                     .invalidate = task->call.arguments.key};
    struct roce_sge sge = rf_ulp_sge(connection->host, task->chunk, results->length);
    struct roce_rdma_wr write = rf_ulp_rdma(ROCE_WR_RDMA_WRITE, &sge, results, &connection->sent);
    reply.header.credits = connection->listener->credits;
    if (rf_rpc_is_chunk(results)) {
        store_results(task);
        message.before = &write.wr;
        message.invalidate = results->key;
    } else {
        rf_rpc_procedure(task->call.xid, task->digest, reply.data, results->length);
    }
    rf_ulp_send(connection, &message);
}

static void serve(struct task *task, uint64_t address)
{
    const struct rf_ulp_host *host = task->transport->connection.host;
    uint8_t arguments[RF_RPC_MAX_BYTES];
    rf_memory_read(host->run, host->node, address, arguments, task->call.arguments.length);
    task->digest = rf_ulp_digest(arguments, task->call.arguments.length);
    rf_timer_start(host->run, &task->service, task->call.service_us * RF_ULP_MICROSECOND);
}

static void fetch_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct task *task = ROCE_CONTAINER_OF(wc->cqe, struct task, fetched);
    rf_ulp_send_done(cq, wc);
    if (wc->status == ROCE_WC_SUCCESS)
        serve(task, task->chunk);
}

static void fetch_arguments(struct task *task)
{
    struct rf_ulp_connection *connection = &task->transport->connection;
    const struct rf_ulp_remote *arguments = &task->call.arguments;
    struct roce_sge sge = rf_ulp_sge(connection->host, task->chunk, arguments->length);
    struct roce_rdma_wr read = rf_ulp_rdma(ROCE_WR_RDMA_READ, &sge, arguments, &task->fetched);
    rf_ulp_post(connection, &read.wr);
}

static bool is_well_formed(const struct rf_rpc_header *call, uint32_t message_length)
{
    return call->arguments.length <= RF_RPC_MAX_BYTES && call->results.length <= RF_RPC_MAX_BYTES &&
           call->service_us <= RF_RPC_MAX_DELAY_US &&
           message_length == sizeof(*call) + rf_rpc_inline_length(&call->arguments);
}

static int create_chunk(struct task *task)
{
    const struct rf_rpc_header *call = &task->call;
    const struct rf_ulp_remote *longer =
        call->arguments.length > call->results.length ? &call->arguments : &call->results;
    if (!rf_rpc_is_chunk(longer))
        return 0;
    return rf_ulp_buffer_create(task->transport->connection.host, longer->length, &task->chunk);
}

static void received(struct rf_ulp_connection *connection, unsigned slot, const struct roce_wc *wc)
{
    struct task *task = &transport_of(connection)->tasks[slot];
    *task = (struct task){.transport = transport_of(connection),
                          .service = {.fire = send_reply},
                          .fetched = {fetch_done},
                          .replied = {reply_done}};
    if (!rf_ulp_read(connection, slot, wc, &task->call, sizeof(task->call)) ||
        !is_well_formed(&task->call, wc->byte_len))
        rf_ulp_fail(connection, RF_ULP_BROKEN, "a bad call");
    else if (create_chunk(task))
        rf_ulp_close(connection);
    else if (rf_rpc_is_chunk(&task->call.arguments))
        fetch_arguments(task);
    else
        serve(task, rf_ulp_slot_address(connection, slot) + sizeof(task->call));
}

static void released(struct rf_ulp_connection *connection)
{
    for (unsigned slot = 0; slot < TASKS; slot++) {
        struct task *task = &transport_of(connection)->tasks[slot];
        rf_timer_stop(connection->host->run, &task->service);
        rf_ulp_buffer_free(connection->host, &task->chunk);
    }
}

static const struct rf_ulp_role server_role = {
    .size = sizeof(struct transport),
    .send_depth = TASKS * REQUESTS_PER_TASK,
    .receive_depth = TASKS,
    .message_size = sizeof(struct rf_rpc_message),
    .received = received,
    .released = released,
};

void rf_rpc_server_init(struct rf_ulp_listener *server, struct rf_ulp_stack *stack)
{
    *server = (struct rf_ulp_listener){.host = &stack->hosts[NODE],
                                       .role = &server_role,
                                       .port = PORT,
                                       .credits = RF_RPC_MAX_CREDITS};
}
