/* The life of an id, its options, and which rule judges each call. */
#include "oracles/cm/cm.h"

enum {
    MAX_EXPONENT = 31,
    MAX_RETRIES = 15,
    USUAL_RESPONSE_TIMEOUT = 20,
};

struct cm_id *rf_cm_id_add(struct cm_node *node, const struct roce_cm_id *real, bool datagram)
{
    struct cm_id *id = rf_scratch(node->run, sizeof(*id));
    struct cm_id **link = &node->ids;

    id->real = real;
    id->handle = roce_handle(real);
    id->datagram = datagram;
    id->owner = rf_sim_owner(node->run, node->index);
    id->options[ROCE_CM_OPTION_RESPONSE_TIMEOUT] = USUAL_RESPONSE_TIMEOUT;
    id->options[ROCE_CM_OPTION_MAX_RETRIES] = MAX_RETRIES;
    while (*link)
        link = &(*link)->next;
    return node->subject = *link = id;
}

struct cm_id *rf_cm_id_find(const struct cm_node *node, uint32_t handle)
{
    struct cm_id *id = handle ? node->ids : NULL;

    while (id && id->handle != handle)
        id = id->next;
    return id;
}

static int create_rule(struct cm_node *node)
{
    uint32_t port_space = node->cause->value;

    if (port_space != ROCE_CM_PS_TCP && port_space != ROCE_CM_PS_UDP)
        return -EINVAL;
    if (cm_call_starved(node))
        return node->result;
    if (!node->result)
        rf_cm_id_add(node, node->cause->id, port_space == ROCE_CM_PS_UDP);
    return 0;
}

static void forget(struct cm_node *node, struct cm_id *id)
{
    struct cm_id **link = &node->ids;

    if (id->connection)
        rf_cm_abandon(node, id->connection);
    rf_cm_detach(node, id);
    while (*link != id)
        link = &(*link)->next;
    *link = id->next;
}

/* The requests that the application has seen are its own, and outlive their listener. */
static int destroy_rule(struct cm_node *node, struct cm_id *id)
{
    for (struct cm_id *request = node->ids; request; request = request->next) {
        if (request->listener != id)
            continue;
        request->listener = NULL;
        if (request->unseen)
            forget(node, request);
    }
    forget(node, id);
    id->state = ROCE_CM_ID_DESTROYING;
    rf_cm_check_reported_state(node, id);
    node->subject = NULL;
    return 0;
}

static bool option_is_valid(const struct cm_id *id, enum roce_cm_option option, uint32_t value)
{
    bool idle = id->state == ROCE_CM_ID_IDLE;

    switch (option) {
    case ROCE_CM_OPTION_TOS:
        return value <= UINT8_MAX;
    case ROCE_CM_OPTION_REUSEADDR:
        return value ? value == 1 && id->state != ROCE_CM_ID_LISTEN : idle;
    case ROCE_CM_OPTION_AFONLY:
        return value <= 1 && (idle || id->state == ROCE_CM_ID_ADDR_BOUND);
    case ROCE_CM_OPTION_ACK_TIMEOUT:
        return value <= MAX_EXPONENT && !id->datagram;
    case ROCE_CM_OPTION_RESPONSE_TIMEOUT:
        return value <= MAX_EXPONENT;
    case ROCE_CM_OPTION_MAX_RETRIES:
        return value <= MAX_RETRIES;
    default:
        return false;
    }
}

static int set_option_rule(struct cm_node *node, struct cm_id *id)
{
    const struct roce_cm_cause *call = node->cause;

    if (!option_is_valid(id, call->option, call->value))
        return -EINVAL;
    id->options[call->option] = (uint8_t)call->value;
    id->has_ack_timeout |= call->option == ROCE_CM_OPTION_ACK_TIMEOUT;
    return 0;
}

static int bind_rule(struct cm_node *node, struct cm_id *id)
{
    return rf_cm_bind_rule(node, id, node->cause->source);
}

static int leave_backlog_rule(struct cm_node *node, struct cm_id *id)
{
    (void)node;
    id->listener = NULL;
    return 0;
}

static int detach_rule(struct cm_node *node, struct cm_id *id)
{
    rf_cm_detach(node, id);
    return 0;
}

static const struct {
    int (*rule)(struct cm_node *node, struct cm_id *id);
    bool cleans_up; /* so it still works once the device is removed */
} calls[] = {
    [ROCE_CM_CAUSE_DESTROY_ID] = {destroy_rule, true},
    [ROCE_CM_CAUSE_SET_OPTION] = {set_option_rule, false},
    [ROCE_CM_CAUSE_BIND] = {bind_rule, false},
    [ROCE_CM_CAUSE_RESOLVE_ADDR] = {rf_cm_resolve_addr_rule, false},
    [ROCE_CM_CAUSE_RESOLVE_ROUTE] = {rf_cm_resolve_route_rule, false},
    [ROCE_CM_CAUSE_LISTEN] = {rf_cm_listen_rule, false},
    [ROCE_CM_CAUSE_LEAVE_BACKLOG] = {leave_backlog_rule, true},
    [ROCE_CM_CAUSE_ATTACH_QP] = {rf_cm_attach_rule, false},
    [ROCE_CM_CAUSE_DETACH_QP] = {detach_rule, true},
    [ROCE_CM_CAUSE_CONNECT] = {rf_cm_connect_rule, false},
    [ROCE_CM_CAUSE_ACCEPT] = {rf_cm_accept_rule, false},
    [ROCE_CM_CAUSE_REJECT] = {rf_cm_reject_rule, false},
    [ROCE_CM_CAUSE_ESTABLISH] = {rf_cm_establish_rule, false},
    [ROCE_CM_CAUSE_NOTIFY] = {rf_cm_notify_rule, false},
    [ROCE_CM_CAUSE_DISCONNECT] = {rf_cm_disconnect_rule, false},
    [ROCE_CM_CAUSE_JOIN] = {rf_cm_join_rule, false},
    [ROCE_CM_CAUSE_LEAVE] = {rf_cm_leave_rule, true},
};

int rf_cm_call_rule(struct cm_node *node, struct cm_id *id)
{
    enum roce_cm_cause_type type = node->cause->type;

    if (type == ROCE_CM_CAUSE_CREATE_ID)
        return create_rule(node);
    if (!id)
        return -EBADF; /* which no call gives */
    if (id->state == ROCE_CM_ID_DEVICE_REMOVAL && !calls[type].cleans_up)
        return -ENODEV;
    return calls[type].rule(node, id);
}

/* Nothing can be sent any more. The ids keep their ports, QPs and groups until they are destroyed.
 */
void rf_cm_device_removed(struct cm_node *node, struct cm_device *device)
{
    struct cm_device **link = &node->devices;

    while (*link != device)
        link = &(*link)->next;
    *link = device->next;
    for (struct cm_connection *each = node->connections; each; each = each->next)
        if (each->route.device == device)
            rf_cm_advance(node, each, CM_OVER);
    for (struct cm_id *id = node->ids; id; id = id->next) {
        if (id->device != device)
            continue;
        id->connection = NULL;
        id->resolution.running = false;
        id->state = ROCE_CM_ID_DEVICE_REMOVAL;
        if (id->unseen)
            forget(node, id);
        else
            rf_cm_expect_event(node, id, ROCE_CM_EVENT_DEVICE_REMOVAL, 0);
    }
}
