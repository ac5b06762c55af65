/* The initiator: one queue of requests, sent over several channels. */
#include "storage/storage.h"

enum {
    REQUESTS_PER_COMMAND = 3 /* register, send, invalidate */
};

/* A command in flight. Its tag is its index. */
struct slot {
    struct session *session;
    struct rf_storage_request *request;
    struct rf_ulp_region region;
    struct roce_cqe invalidated;
    bool responded;
    uint32_t status;
};

/* One login of a channel. */
struct session {
    struct rf_ulp_connection connection;
    struct slot slots[RF_STORAGE_QUEUE_DEPTH];
};

static struct session *session_of(struct rf_ulp_connection *connection)
{
    return ROCE_CONTAINER_OF(connection, struct session, connection);
}

static struct rf_storage_initiator *initiator_of(struct rf_ulp_dialer *dialer)
{
    return ROCE_CONTAINER_OF(dialer, struct rf_storage_channel, dialer)->initiator;
}

static struct slot *free_slot(struct rf_ulp_connection *connection)
{
    struct session *session = session_of(connection);
    for (uint32_t tag = 0; tag < RF_STORAGE_QUEUE_DEPTH && tag < connection->welcome.credits; tag++)
        if (!session->slots[tag].request)
            return &session->slots[tag];
    return NULL;
}

static void send_command(struct rf_ulp_connection *connection, struct slot *slot,
                         struct rf_storage_request *request)
{
    struct rf_storage_command command = {
        .data = {.address = request->address, .length = request->blocks * RF_STORAGE_BLOCK_SIZE},
        .tag = (uint32_t)(slot - session_of(connection)->slots),
        .opcode = request->opcode,
        .block = (uint16_t)request->block};
    uint32_t access = request->opcode == RF_STORAGE_WRITE
                          ? ROCE_ACCESS_REMOTE_READ
                          : ROCE_ACCESS_REMOTE_WRITE | ROCE_ACCESS_LOCAL_WRITE;
    slot->session = session_of(connection);
    slot->request = request;
    slot->responded = false;
    request->sent = true;
    rf_ulp_region_register(connection, &slot->region, access, &command.data);
    rf_ulp_send(connection, &(struct rf_ulp_message){.bytes = &command, .length = sizeof(command)});
}

static bool conflict(const struct rf_storage_request *a, const struct rf_storage_request *b)
{
    return (a->opcode == RF_STORAGE_WRITE || b->opcode == RF_STORAGE_WRITE) &&
           a->block < b->block + b->blocks && b->block < a->block + a->blocks;
}

static bool must_wait(const struct rf_storage_initiator *initiator,
                      const struct rf_storage_request *request)
{
    for (const struct rf_storage_request *earlier = initiator->requests; earlier != request;
         earlier = earlier->next)
        if (conflict(earlier, request))
            return true;
    return false;
}

static void dispatch(struct rf_storage_initiator *initiator)
{
    for (struct rf_storage_request *request = initiator->requests; request;
         request = request->next) {
        if (request->sent || (!request->eligible && must_wait(initiator, request)))
            continue;
        struct rf_ulp_dialer *dialer = &initiator->channels[request->channel].dialer;
        request->eligible = true;
        rf_ulp_dial(dialer);
        struct rf_ulp_connection *connection = dialer->connection;
        struct slot *slot = rf_ulp_is_established(connection) ? free_slot(connection) : NULL;
        if (slot)
            send_command(connection, slot, request);
    }
}

void rf_storage_submit(struct rf_storage_initiator *initiator, struct rf_storage_request *request)
{
    struct rf_storage_request **end = &initiator->requests;
    while (*end)
        end = &(*end)->next;
    *end = request;
    dispatch(initiator);
}

static void complete(struct slot *slot)
{
    struct rf_ulp_dialer *dialer = slot->session->connection.dialer;
    struct rf_storage_initiator *initiator = initiator_of(dialer);
    struct rf_storage_request *request = slot->request;
    struct rf_storage_request **link = &initiator->requests;
    while (*link != request)
        link = &(*link)->next;
    *link = request->next;
    slot->request = NULL;
    request->done(request, slot->status);
    rf_ulp_progress(dialer);
    dispatch(initiator);
}

/* Only now is the buffer beyond the target's reach, and the user's again. */
static void invalidate_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct slot *slot = ROCE_CONTAINER_OF(wc->cqe, struct slot, invalidated);
    rf_ulp_send_done(cq, wc);
    if (wc->status != ROCE_WC_SUCCESS || !rf_ulp_is_open(&slot->session->connection))
        return;
    slot->region.valid = false;
    complete(slot);
}

static void received(struct rf_ulp_connection *connection, unsigned buffer,
                     const struct roce_wc *wc)
{
    struct slot *slots = session_of(connection)->slots;
    struct rf_storage_response response;
    if (!rf_ulp_read(connection, buffer, wc, &response, sizeof(response)) ||
        response.tag >= RF_STORAGE_QUEUE_DEPTH || !slots[response.tag].request ||
        slots[response.tag].responded) {
        rf_ulp_fail(connection, RF_ULP_BROKEN, "a bad response");
        return;
    }
    struct slot *slot = &slots[response.tag];
    slot->responded = true;
    slot->status = response.status;
    slot->invalidated.done = invalidate_done;
    rf_ulp_receive(connection, buffer);
    rf_ulp_region_invalidate(connection, &slot->region, &slot->invalidated);
}

static void established(struct rf_ulp_connection *connection)
{
    dispatch(initiator_of(connection->dialer));
}

static void released(struct rf_ulp_connection *connection)
{
    for (unsigned tag = 0; tag < RF_STORAGE_QUEUE_DEPTH; tag++) {
        struct slot *slot = &session_of(connection)->slots[tag];
        rf_ulp_region_free(connection->host, &slot->region);
        if (slot->request)
            slot->request->sent = false;
    }
}

static bool has_work(struct rf_ulp_dialer *dialer)
{
    for (const struct rf_storage_request *request = initiator_of(dialer)->requests; request;
         request = request->next)
        if (request->channel == dialer->channel && request->eligible)
            return true;
    return false;
}

static const struct rf_ulp_role initiator_role = {
    .size = sizeof(struct session),
    .send_depth = RF_STORAGE_QUEUE_DEPTH * REQUESTS_PER_COMMAND,
    .receive_depth = RF_STORAGE_QUEUE_DEPTH,
    .message_size = sizeof(struct rf_storage_command),
    .established = established,
    .received = received,
    .released = released,
};

void rf_storage_initiator_init(struct rf_storage_initiator *initiator, struct rf_ulp_stack *stack,
                               struct rf_storage_target *target)
{
    for (uint32_t i = 0; i < RF_ULP_CHANNELS; i++)
        initiator->channels[i] = (struct rf_storage_channel){
            .dialer = {.host = &stack->hosts[i * RF_NODES / RF_ULP_CHANNELS],
                       .role = &initiator_role,
                       .listener = &target->listener,
                       .channel = i,
                       .ipv6 = i % 2,
                       .has_work = has_work},
            .initiator = initiator};
}
