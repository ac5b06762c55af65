/* The callers, and the check that each call gets one answer, its own. */
#include "rpc/rpc.h"

#include <string.h>

enum {
    MAX_PENDING = 16 /* further calls are left out */
};

enum argument {
    ARGUMENT_LENGTH,
    RESULT_LENGTH,
    SERVICE_US,
    WAKE_US
};

RF_CHECK(wrong_answer, "rpc-call-gets-wrong-answer")
RF_CHECK(extra_answer, "rpc-answer-without-call")
RF_CHECK(no_answer, "rpc-call-gets-no-answer")

struct caller {
    uint32_t xid; /* 0 while nobody waits here */
    uint32_t result_length;
    uint64_t argument_digest;
};

struct rpc {
    struct rf_rpc_client client;
    struct rf_ulp_stack stack;
    struct rf_ulp_listener server;
    struct caller callers[MAX_PENDING];
    uint32_t last_xid;
};

static struct caller *find_caller(struct rpc *rpc, uint32_t xid)
{
    for (struct caller *caller = rpc->callers; caller < rpc->callers + MAX_PENDING; caller++)
        if (caller->xid == xid)
            return caller;
    return NULL;
}

static void answer(struct rf_rpc_client *client, uint32_t xid, const uint8_t *results,
                   size_t length)
{
    struct rpc *rpc = ROCE_CONTAINER_OF(client, struct rpc, client);
    const struct rf_ulp_host *host = client->dialer.host;
    struct caller *caller = find_caller(rpc, xid);
    uint8_t expected[RF_RPC_MAX_BYTES];
    rf_note(host->run, host->node, "answer", (uint64_t[]){xid, length}, 2);
    if (!caller)
        rf_check_extra_answer(host->run, "xid=%u", xid);
    rf_rpc_procedure(xid, caller->argument_digest, expected, caller->result_length);
    if (!rpc->stack.forged &&
        (length != caller->result_length || memcmp(results, expected, length) != 0))
        rf_check_wrong_answer(host->run, "xid=%u length=%zu", xid, length);
    caller->xid = 0;
}

static void call(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    struct rpc *rpc = state;
    struct caller *caller = find_caller(rpc, 0);
    if (!caller)
        return;
    uint8_t arguments[RF_RPC_MAX_BYTES];
    struct rf_rpc_request request = {.xid = ++rpc->last_xid,
                                     .arguments = arguments,
                                     .argument_length = (uint32_t)step->arguments[ARGUMENT_LENGTH],
                                     .result_length = (uint32_t)step->arguments[RESULT_LENGTH],
                                     .service_us = (uint32_t)step->arguments[SERVICE_US],
                                     .wake_us = (uint32_t)step->arguments[WAKE_US]};
    rf_ulp_pattern(request.xid, arguments, request.argument_length);
    if (rf_rpc_call(&rpc->client, &request) == 0)
        *caller = (struct caller){request.xid, request.result_length,
                                  rf_ulp_digest(arguments, request.argument_length)};
}

static void expire(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    rf_rpc_expire(&((struct rpc *)state)->client, step->arguments[0]);
}

static void grant(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    ((struct rpc *)state)->server.credits = (uint32_t)step->arguments[0];
}

static void connect_client(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    struct rf_ulp_dialer *dialer = &((struct rpc *)state)->client.dialer;
    dialer->ipv6 = step->arguments[0];
    rf_ulp_dial(dialer);
}

static void disconnect(struct rf_run *run, void *state, const struct rf_step *step)
{
    (void)run;
    struct rpc *rpc = state;
    rf_ulp_close(step->arguments[0] ? rpc->server.channels[0] : rpc->client.dialer.connection);
}

static void start(struct rf_run *run, void *state)
{
    struct rpc *rpc = state;
    rf_ulp_start(&rpc->stack, run);
    rf_rpc_server_init(&rpc->server, &rpc->stack);
    rf_rpc_client_init(&rpc->client, &rpc->stack, &rpc->server);
    rpc->client.answer = answer;
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    (void)run;
    rf_ulp_observe(&((struct rpc *)state)->stack, &rf_rpc_plugin, event);
}

static void settled(struct rf_run *run, void *state)
{
    const struct rpc *rpc = state;
    for (unsigned i = 0; i < MAX_PENDING && !rpc->stack.forged && !rpc->stack.blocked; i++)
        if (rpc->callers[i].xid)
            rf_check_no_answer(run, "xid=%u", rpc->callers[i].xid);
}

static void stop(struct rf_run *run, void *state)
{
    (void)run;
    struct rpc *rpc = state;
    rf_ulp_listener_close(&rpc->server);
    rf_ulp_stop(&rpc->stack);
    rf_rpc_client_stop(&rpc->client);
}

static const struct rf_operation operations[] = {
    {.name = "call",
     .run = call,
     .arguments = {{"argument_length", RF_ARGUMENT_LENGTH, RF_RPC_MAX_BYTES},
                   {"result_length", RF_ARGUMENT_LENGTH, RF_RPC_MAX_BYTES},
                   {"service_us", RF_ARGUMENT_NUMBER, RF_RPC_MAX_DELAY_US},
                   {"wake_us", RF_ARGUMENT_NUMBER, RF_RPC_MAX_DELAY_US}}},
    {.name = "expire", .run = expire, .arguments = {{"call", RF_ARGUMENT_INDEX, 3}}},
    {.name = "grant",
     .run = grant,
     .arguments = {{"credits", RF_ARGUMENT_NUMBER, RF_RPC_MAX_CREDITS + 1}}},
    {.name = "connect", .run = connect_client, .arguments = {{"ipv6", RF_ARGUMENT_FLAG, 1}}},
    {.name = "disconnect", .run = disconnect, .arguments = {{"by_server", RF_ARGUMENT_FLAG, 1}}},
};

const struct rf_plugin rf_rpc_plugin = {
    .version = RF_PLUGIN_VERSION,
    .name = "rpc",
    .state_size = sizeof(struct rpc),
    .start = start,
    .settled = settled,
    .stop = stop,
    .operations = operations,
    .operation_count = sizeof(operations) / sizeof(*operations),
    .observe = observe,
};

RF_PLUGIN(rf_rpc_plugin)
