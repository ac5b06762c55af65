/* A device need not place the bytes of a message in order. Here the last cache line of each packet
 * comes first, and the rest follows before anything says that the message is there. */
#include "sim/ip.h"
#include "verbs/backend.h"
#include "verbs/devices/devices.h"

#include <internal/opcodes.h>
#include <string.h>

enum {
    CACHE_LINE = 64,
    MAX_BYTES = 64 << 10,
};

struct rf_vb_placement {
    struct rf_vb_side *side;
    struct rf_timer timer;
    struct roce_memory_access message; /* as far as it has come; its length is 0 if there is none */
    uint32_t unplaced;                 /* of its first bytes */
    uint8_t bytes[MAX_BYTES];
};

static void place_rest(struct rf_vb_placement *placement)
{
    struct rf_vb_side *side = placement->side;
    struct roce_memory_access rest = placement->message;

    rest.length = placement->unplaced;
    placement->message.length = placement->unplaced = 0;
    if (!rest.length || side->ended)
        return;
    roce_uverbs_written(side->uverbs, &rest);
    rf_vb_note_activity(side);
    rf_vb_write_registered(side, &rest, placement->bytes);
}

static void place_in_time(struct rf_run *run, struct rf_timer *timer)
{
    (void)run;
    place_rest(ROCE_CONTAINER_OF(timer, struct rf_vb_placement, timer));
}

void rf_vb_place_out_of_order(struct rf_vb_side *side)
{
    struct rf_vb_placement **placement = &side->choices->placement;

    if (!*placement)
        *placement = rf_scratch(side->world->run, sizeof(**placement));
    (*placement)->side = side;
    (*placement)->timer.fire = place_in_time;
}

void rf_vb_place(struct rf_vb_side *side, const struct roce_memory_access *access,
                 const void *bytes)
{
    struct rf_vb_placement *placement = side->choices->placement;

    if (!placement) {
        rf_vb_write_registered(side, access, bytes);
        return;
    }

    struct roce_memory_access *message = &placement->message;
    struct roce_memory_access tail = *access;
    uint32_t in_last_line = (access->address + access->length - 1) % CACHE_LINE + 1;

    if (message->address + message->length != access->address ||
        message->length + access->length > MAX_BYTES)
        place_rest(placement);
    if (!message->length) {
        *message = *access;
        message->length = 0;
    }
    memcpy(placement->bytes + message->length, bytes, access->length);
    message->length += access->length;
    tail.length = in_last_line < access->length ? in_last_line : access->length;
    tail.address += access->length - tail.length;
    placement->unplaced = message->length - tail.length;
    rf_vb_write_registered(side, &tail, placement->bytes + placement->unplaced);
    rf_timer_start(side->world->run, &placement->timer, RF_LINK_LATENCY / 2);
}

static bool begins_message(const struct roce_event *event)
{
    const uint8_t *packet = event->packet.data;
    uint8_t opcode = packet[rf_ip_header_bytes(packet, event->packet.length) + RF_UDP_BYTES];

    return roce_opcode_traits(opcode) & ROCE_IS_FIRST;
}

void rf_vb_place_before(struct rf_vb_side *side, const struct roce_event *event)
{
    if (!side->choices->placement)
        return;
    if (event->type == ROCE_EVENT_SEND_RETIRED) {
        RF_VB_EACH_SIDE (each, side->world)
            place_rest(each->choices->placement);
    } else if (event->type == ROCE_EVENT_COMPLETION || event->type == ROCE_EVENT_CALL ||
               (event->type == ROCE_EVENT_PACKET_TAKEN && begins_message(event))) {
        place_rest(side->choices->placement);
    }
}
