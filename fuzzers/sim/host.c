/* A node: the host of one engine, and its devices. */
#include "sim/run.h"

#include <errno.h>
#include <stdlib.h>

RF_CHECK(object_left, "object-left-after-teardown")
RF_CHECK(packet_left, "packet-left-after-teardown")
RF_CHECK(device_left, "device-referenced-after-teardown")
RF_CHECK(pin_left, "memory-pinned-after-teardown")
RF_CHECK(number_left, "number-claimed-after-teardown")

#define FIRST_GUID UINT64_C(0x020000fffe000001)

enum {
    FIRST_PID = 1000,
    DEFAULT_PKEY = 0xffff,
    OTHER_PKEY = 0x0001,
    FULL_MEMBER = 0x8000,
};

void rf_announce_fault(struct rf_node *node, enum rf_fault fault)
{
    rf_sim_emit(node->run, &(struct rf_event){RF_EVENT_FAULT, node->index, .fault = fault});
}

bool rf_hook_fails(struct rf_node *node, enum rf_fault hook)
{
    bool fails = rf_countdown_hits(&node->run->failures[hook]);

    rf_feedback_hook(node->run, hook, fails);
    if (fails)
        rf_announce_fault(node, hook);
    return fails;
}

void rf_sim_fail(struct rf_run *run, enum rf_fault what, uint32_t skip, uint32_t count)
{
    if ((unsigned)what < RF_FAILABLE_HOOKS)
        run->failures[what] = (struct rf_countdown){skip, count};
}

static bool allocation_fails(struct rf_node *node, size_t size)
{
    if (size <= node->run->options.limits.memory)
        return rf_hook_fails(node, RF_FAULT_ALLOCATION);
    rf_announce_fault(node, RF_FAULT_ALLOCATION);
    return true;
}

void *rf_allocate(struct rf_run *run, size_t size)
{
    return allocation_fails(&run->nodes[0], size) ? NULL : calloc(1, size);
}

static void *rf_hook_allocate(void *context, size_t size)
{
    struct rf_node *node = context;

    if (!node->run->own_allocation && allocation_fails(node, size))
        return NULL;
    return rf_heap_allocate(node->run, size);
}

static void rf_hook_release(void *context, void *memory)
{
    rf_heap_free(((struct rf_node *)context)->run, memory);
}

/* The device that has the address, or else the one on the same tier, or else the other. */
static unsigned nearest_device(const struct rf_node *node, enum rf_host destination)
{
    bool second = destination == RF_HOST_A2 || destination == RF_HOST_B2;
    unsigned device = node->index + (second ? RF_NODES : 0);

    if (node->index >= RF_NODES)
        return rf_host_of_node(node->index);
    return node->run->devices[device] ? device : (device + RF_NODES) % RF_DEVICES;
}

static int rf_hook_resolve(void *context, const struct roce_gid *destination,
                           struct roce_gid *source)
{
    struct rf_node *node = context;
    const struct rf_guest *guest = node->run->guest;
    enum rf_host host = rf_find_host(node->run, destination);
    unsigned device = nearest_device(node, host);

    if (rf_hook_fails(node, RF_FAULT_RESOLVE))
        return -EHOSTUNREACH;
    if (host == RF_HOST_NOWHERE || !node->run->devices[device] ||
        (guest && !guest->resolves(guest->context, node->index))) {
        rf_announce_fault(node, RF_FAULT_RESOLVE);
        return -EHOSTUNREACH;
    }
    *source = rf_host_gid(device, !roce_gid_is_ipv4(destination));
    return 0;
}

static uint32_t rf_hook_owner(void *context)
{
    return ((const struct rf_node *)context)->owner;
}

void rf_sim_set_owner(struct rf_run *run, unsigned node, uint32_t pid)
{
    run->nodes[node].owner = pid;
}

uint32_t rf_sim_owner(const struct rf_run *run, unsigned node)
{
    return run->nodes[node].owner;
}

static bool hands_off(const struct rf_run *run, const struct roce_event *event)
{
    if (event->type == ROCE_EVENT_STEP)
        return event->step.role == ROCE_ROLE_REQUESTER && event->step.outcome == ROCE_OUTCOME_OK &&
               run->context.latest[run->scheduler.yield_depth] == ROCE_EVENT_PACKET_OUT;
    if (event->type == ROCE_EVENT_POST_SEND)
        return !event->post_send.result;
    return event->type == ROCE_EVENT_COMPLETION && !event->completion.lost;
}

static void rf_hook_event(void *context, const struct roce_event *event)
{
    struct rf_node *node = context;
    struct rf_run *run = node->run;

    run->scheduler.hand_off_due |= hands_off(run, event);
    rf_feedback(node, event);
    rf_sim_emit(run, &(struct rf_event){RF_EVENT_ENGINE, node->index, .engine = event});
    if (run->driver.event)
        run->driver.event(run->driver.context, node->index, event);
    if (run->guest)
        run->guest->event(run->guest->context, node->index, event);
}

static void rf_hook_refill(void *context, struct roce_qp *qp, struct roce_srq *srq)
{
    const struct rf_node *node = context;
    const struct rf_guest *guest = node->run->guest;

    if (guest)
        guest->refill(guest->context, node->index, qp, srq);
}

static const struct roce_host hooks = {
    .version = ROCE_HOST_VERSION,
    .allocate = rf_hook_allocate,
    .release = rf_hook_release,
    .transmit = rf_hook_transmit,
    .read_memory = rf_hook_read_memory,
    .write_memory = rf_hook_write_memory,
    .pin = rf_hook_pin,
    .unpin = rf_hook_unpin,
    .claim_number = rf_hook_claim_number,
    .release_number = rf_hook_release_number,
    .resolve = rf_hook_resolve,
    .owner = rf_hook_owner,
    .refill = rf_hook_refill,
    .yield = rf_hook_yield,
    .event = rf_hook_event,
    .check_failed = rf_hook_check_failed,
};

void rf_node_create(struct rf_run *run, unsigned index)
{
    struct rf_node *node = &run->nodes[index];

    node->run = run;
    node->index = index;
    node->owner = FIRST_PID * (index + 1);
    rf_numbers_init(node);
    rf_memory_init(node);
    if (roce_engine_create(&hooks, node, &node->engine))
        rf_fatal("the engine cannot be created");
}

/* Most objects keep others alive, so the most dependent kind is the one to name. */
static void check_no_objects(const struct rf_node *node)
{
    for (int kind = ROCE_OBJECT_PACKET; kind >= ROCE_OBJECT_DEVICE; kind--) {
        size_t count = roce_engine_live_objects(node->engine, kind);

        if (!count)
            continue;
        rf_show_leaks();
        if (kind == ROCE_OBJECT_PACKET)
            rf_check_packet_left(node->run, "node=%u count=%zu", node->index, count);
        if (kind == ROCE_OBJECT_DEVICE)
            rf_check_device_left(node->run, "node=%u count=%zu", node->index, count);
        rf_check_object_left(node->run, "node=%u kind=`%s` count=%zu", node->index,
                             roce_object_name(kind), count);
    }
}

void rf_node_destroy(struct rf_node *node)
{
    check_no_objects(node);
    if (roce_engine_destroy(node->engine))
        rf_check_object_left(node->run, "node=%u kind=unknown", node->index);
    node->engine = NULL;
    if (node->pins)
        rf_check_pin_left(node->run, "node=%u count=%zu", node->index, node->pins);
    for (unsigned kind = 0; kind < RF_NUMBER_KINDS; kind++) {
        if (node->numbers[kind])
            rf_check_number_left(node->run, "node=%u kind=%u number=%#x", node->index, kind,
                                 node->numbers[kind]->value);
    }
    rf_memory_free_all(node);
}

struct roce_engine *rf_engine(struct rf_run *run, unsigned node)
{
    return run->nodes[node].engine;
}

struct roce_device *rf_device(struct rf_run *run, unsigned node)
{
    return run->devices[rf_host_of_node(node)];
}

struct roce_device *rf_sim_device(struct rf_run *run, unsigned index)
{
    return run->devices[index];
}

int rf_sim_add_device(struct rf_run *run, unsigned index, enum roce_mtu mtu)
{
    const struct roce_device_attr attr = {
        .guid = FIRST_GUID + index,
        .gids =
            {[RF_GID_IPV4] = rf_host_gid(index, false), [RF_GID_IPV6] = rf_host_gid(index, true)},
        .gid_count = 2,
        .pkeys = {DEFAULT_PKEY, FULL_MEMBER | OTHER_PKEY, OTHER_PKEY},
        .pkey_count = 3,
        .mtu = mtu,
    };
    struct roce_device *device;

    if (run->devices[index])
        return -EEXIST;

    int error = roce_device_add(rf_engine(run, rf_node_of_host(index)), &attr, &device);

    if (!error)
        run->devices[index] = device;
    return error;
}

void rf_sim_remove_device(struct rf_run *run, unsigned index)
{
    struct roce_device *device = run->devices[index];

    run->devices[index] = NULL;
    if (device)
        roce_device_remove(device);
}
