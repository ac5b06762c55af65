/* The link: it carries packets between the devices and the scripted peer. */
#include "sim/ip.h"
#include "sim/run.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

/* One packet in the link. An engine's stays its own allocation until it arrives, even if it is
 * lost or only a copy will arrive, so that the engine sees it released late, as from a NIC. */
struct rf_parcel {
    struct rf_parcel *next;
    uint64_t due;
    enum rf_host destination; /* RF_HOST_NOWHERE if it is lost */
    struct roce_packet *packet;
    uint8_t *copy; /* if there is one, this is what arrives */
    size_t length;
};

static struct rf_parcel *new_parcel(struct rf_run *run, enum rf_host destination, size_t length)
{
    struct rf_parcel *parcel = run->link.spare;

    if (parcel)
        run->link.spare = parcel->next;
    else
        parcel = rf_scratch(run, sizeof(*parcel));
    *parcel = (struct rf_parcel){.destination = destination, .length = length};
    return parcel;
}

/* Releasing a packet may let other work run, so it comes last. */
static void discard(struct rf_run *run, struct rf_parcel *parcel)
{
    struct roce_packet *packet = parcel->packet;

    if (parcel->copy)
        rf_heap_free(run, parcel->copy);
    parcel->next = run->link.spare;
    run->link.spare = parcel;
    if (packet)
        roce_packet_release(packet);
}

static uint8_t *own_copy(struct rf_run *run, struct rf_parcel *parcel, const uint8_t *bytes)
{
    if (!parcel->copy) {
        parcel->copy = rf_heap_allocate(run, parcel->length ? parcel->length : 1);
        if (parcel->length)
            memcpy(parcel->copy, bytes, parcel->length);
    }
    return parcel->copy;
}

static void append(struct rf_parcel_queue *queue, struct rf_parcel *parcel)
{
    parcel->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = parcel;
    queue->last = parcel;
}

static struct rf_parcel *take_first(struct rf_parcel_queue *queue)
{
    struct rf_parcel *parcel = queue->first;

    queue->first = parcel->next;
    return parcel;
}

static void insert_by_time(struct rf_parcel_queue *queue, struct rf_parcel *parcel)
{
    struct rf_parcel **link = &queue->first;

    if (!*link || queue->last->due <= parcel->due) {
        append(queue, parcel);
        return;
    }
    while ((*link)->due <= parcel->due)
        link = &(*link)->next;
    parcel->next = *link;
    *link = parcel;
}

static void dispatch(struct rf_run *run, struct rf_parcel *parcel, uint64_t delay)
{
    parcel->due = run->now + RF_LINK_LATENCY + delay;
    if (delay)
        insert_by_time(&run->link.delayed, parcel);
    else
        append(&run->link.moving, parcel);
}

static void dispatch_all(struct rf_run *run, struct rf_parcel_queue *queue)
{
    while (queue->first)
        dispatch(run, take_first(queue), 0);
}

static void invert_bit(uint8_t *bytes, size_t length, uint32_t bit)
{
    if (length)
        bytes[length - 1 - bit / CHAR_BIT % length] ^= 1U << bit % CHAR_BIT;
}

static void carry_out(struct rf_run *run, struct rf_parcel *parcel, const uint8_t *bytes,
                      const struct rf_link_fault *fault, bool by_filter)
{
    if (fault->fate == RF_FATE_DROP)
        parcel->destination = RF_HOST_NOWHERE;
    if (fault->fate == RF_FATE_CORRUPT && !by_filter)
        invert_bit(own_copy(run, parcel, bytes), parcel->length, fault->bit);
    if (fault->fate == RF_FATE_MARK)
        rf_ip_mark_congestion(own_copy(run, parcel, bytes), parcel->length);

    if (fault->fate == RF_FATE_DELAY)
        dispatch(run, parcel, fault->delay ? fault->delay : RF_REORDER_DELAY);
    else
        dispatch(run, parcel, 0);

    if (fault->fate == RF_FATE_DUPLICATE) {
        struct rf_parcel *twin = new_parcel(run, parcel->destination, parcel->length);

        own_copy(run, twin, bytes);
        dispatch(run, twin, fault->delay);
    }
}

static bool somebody_has(const struct rf_run *run, enum rf_host host)
{
    return run->devices[host] || host == RF_HOST_PEER || host == RF_HOST_GROUP_1;
}

static uint64_t ask_guest(const struct rf_run *run, const struct rf_parcel *parcel, unsigned sender,
                          const uint8_t *bytes)
{
    enum rf_host to = parcel->destination;

    if (!run->guest || sender == run->node_count)
        return 0;
    return run->guest->arrival(run->guest->context, sender,
                               run->devices[to] ? rf_node_of_host(to) : RF_MAX_NODES, bytes,
                               parcel->length);
}

static enum rf_fate send_parcel(struct rf_run *run, struct rf_parcel *parcel, unsigned sender,
                                const uint8_t *bytes)
{
    struct rf_frame frame = {sender, parcel->copy, parcel->length};
    struct rf_link_fault fault = {.fate = RF_FATE_DROP};
    bool by_filter = false;

    if (run->link.filtered)
        frame.data = own_copy(run, parcel, bytes);
    if (somebody_has(run, parcel->destination))
        fault = rf_link_judge(run, &frame, &by_filter);
    if (fault.fate == RF_FATE_REFUSE && sender == run->node_count)
        fault.fate = RF_FATE_DROP; /* the peer has nobody to try again */
    parcel->due = ask_guest(run, parcel, sender, bytes);
    if (parcel->due == ROCE_NEVER)
        fault.fate = RF_FATE_DROP;
    if (parcel->packet && parcel->copy && !(by_filter && fault.fate == RF_FATE_CORRUPT)) {
        rf_heap_free(run, parcel->copy);
        parcel->copy = NULL;
    }

    rf_count_bytes(run, parcel->length);
    rf_sim_emit(run, &(struct rf_event){RF_EVENT_LINK, sender,
                                        .link = {bytes, parcel->length, fault.fate}});
    if (fault.fate == RF_FATE_DELAY && fault.delay == ROCE_NEVER)
        append(&run->link.held[sender], parcel);
    else if (fault.fate == RF_FATE_DELIVER && parcel->due)
        insert_by_time(&run->link.delayed, parcel);
    else if (fault.fate != RF_FATE_REFUSE)
        carry_out(run, parcel, bytes, &fault, by_filter);
    return fault.fate;
}

int rf_hook_transmit(void *context, struct roce_packet *packet)
{
    struct rf_node *node = context;
    const uint8_t *bytes = roce_packet_data(packet);
    size_t length = roce_packet_length(packet);
    struct rf_parcel *parcel =
        new_parcel(node->run, rf_packet_destination(node->run, bytes, length), length);

    parcel->packet = packet;
    if (send_parcel(node->run, parcel, node->index, bytes) != RF_FATE_REFUSE)
        return 0;
    parcel->packet = NULL;
    discard(node->run, parcel);
    return -EAGAIN;
}

static void inject(struct rf_run *run, enum rf_host to, const uint8_t *packet, size_t length)
{
    struct rf_parcel *parcel = new_parcel(run, to, length);

    own_copy(run, parcel, packet);
    send_parcel(run, parcel, run->node_count, packet);
}

void rf_link_inject(struct rf_run *run, const uint8_t *packet, size_t length)
{
    inject(run, rf_packet_destination(run, packet, length), packet, length);
}

void rf_link_inject_at(struct rf_run *run, unsigned device, const uint8_t *packet, size_t length)
{
    inject(run, device, packet, length);
}

static void deliver_copy(struct rf_run *run, unsigned device, const uint8_t *bytes, size_t length)
{
    struct roce_packet *packet;

    if (!run->devices[device])
        return;
    run->own_allocation = true;

    int error = roce_packet_create(rf_engine(run, rf_node_of_host(device)), length, &packet);

    run->own_allocation = false;
    if (error)
        return; /* IP cannot carry it */
    memcpy(roce_packet_data(packet), bytes, length);
    roce_device_receive(run->devices[device], packet, 0);
}

static void deliver_to_peer(struct rf_run *run, const uint8_t *bytes, size_t length)
{
    rf_sim_emit(run, &(struct rf_event){RF_EVENT_PEER_RECEIVE, run->node_count,
                                        .link = {bytes, length, RF_FATE_DELIVER}});
    if (run->driver.peer_receive)
        run->driver.peer_receive(run->driver.context, bytes, length);
}

static void hand_over(struct roce_device *device, struct rf_parcel *parcel)
{
    struct roce_packet *packet = parcel->packet;

    parcel->packet = NULL;
    if (roce_packet_sender(packet) == device)
        roce_packet_loop_back(packet);
    else
        roce_device_receive(device, packet, 0);
}

void rf_link_deliver(struct rf_run *run)
{
    struct rf_link *link = &run->link;
    struct rf_parcel *parcel =
        take_first(rf_link_next_delayed(link) <= run->now ? &link->delayed : &link->moving);
    const uint8_t *bytes = parcel->copy ? parcel->copy : roce_packet_data(parcel->packet);
    unsigned to = parcel->destination;

    if (to == RF_HOST_PEER) {
        deliver_to_peer(run, bytes, parcel->length);
    } else if (to == RF_HOST_GROUP_1) {
        for (unsigned device = 0; device < RF_HOSTS; device++)
            deliver_copy(run, device, bytes, parcel->length);
    } else if (parcel->copy) {
        deliver_copy(run, to, bytes, parcel->length);
    } else if (run->devices[to]) {
        hand_over(run->devices[to], parcel);
    }
    discard(run, parcel);
}

uint64_t rf_link_next_arrival(const struct rf_link *link)
{
    return link->moving.first ? link->moving.first->due : ROCE_NEVER;
}

uint64_t rf_link_next_delayed(const struct rf_link *link)
{
    return link->delayed.first ? link->delayed.first->due : ROCE_NEVER;
}

void rf_link_set_state(struct rf_run *run, unsigned sender, enum rf_link_state state)
{
    for (unsigned each = 0; each <= run->node_count; each++) {
        if (sender != each && sender != RF_ANY_SENDER)
            continue;
        run->link.states[each] = state;
        if (state == RF_LINK_UP)
            dispatch_all(run, &run->link.held[each]);
    }
}

bool rf_link_is_filtered(const struct rf_run *run)
{
    return run->link.filtered;
}

void rf_link_heal(struct rf_run *run)
{
    struct rf_link *link = &run->link;

    link->fault_count = 0;
    link->random_faults = false;
    link->filtered = false;
    dispatch_all(run, &link->delayed);
    rf_link_set_state(run, RF_ANY_SENDER, RF_LINK_UP);
}
