#include "verbs/backend.h"
#include "verbs/failures.h"
#include "verbs/peer/hints.h"
#include "verbs/story.h"
#include "verbs/text.h"

#include <string.h>

enum {
    SHOWN_BYTES = 8,
};

struct rf_vb_planned_lie {
    struct rf_vb_planned_lie *next;
    struct rf_vb_lie lie;
    bool is_told;
};

const char *const rf_vb_lie_names[] = {
    [RF_VB_CHANGE_BYTES] = "change_bytes",
    [RF_VB_CHANGE_LENGTH] = "change_length",
    [RF_VB_CHANGE_IMMEDIATE] = "change_immediate",
    [RF_VB_CHANGE_PRIVATE_DATA] = "change_private_data",
};

enum rf_vb_lie_kind rf_vb_lie_kind(const char *operation)
{
    enum rf_vb_lie_kind kind = 0;

    while (kind < RF_VB_NO_LIE && !rf_vb_same(operation, rf_vb_lie_names[kind]))
        kind++;
    return kind;
}

/* Steps */

static void plan(struct rf_vb_world *world, enum rf_vb_lie_kind kind, const struct rf_step *step)
{
    struct rf_vb_planned_lie *planned = rf_scratch(world->run, sizeof(*planned) + step->length);
    struct rf_vb_planned_lie **link = &world->lies.planned;

    planned->lie = (struct rf_vb_lie){kind,
                                      step->arguments[0],
                                      step->arguments[1],
                                      step->arguments[2],
                                      step->arguments[3],
                                      memcpy(planned + 1, step->data, step->length),
                                      step->length};
    while (*link)
        link = &(*link)->next;
    *link = planned;
}

void rf_vb_change_bytes(struct rf_run *run, void *world, const struct rf_step *step)
{
    (void)run;
    plan(world, RF_VB_CHANGE_BYTES, step);
}

void rf_vb_change_length(struct rf_run *run, void *world, const struct rf_step *step)
{
    (void)run;
    plan(world, RF_VB_CHANGE_LENGTH, step);
}

void rf_vb_change_immediate(struct rf_run *run, void *world, const struct rf_step *step)
{
    (void)run;
    plan(world, RF_VB_CHANGE_IMMEDIATE, step);
}

void rf_vb_change_private_data(struct rf_run *run, void *world, const struct rf_step *step)
{
    (void)run;
    plan(world, RF_VB_CHANGE_PRIVATE_DATA, step);
}

/* Who is judged */

bool rf_vb_is_unjudged(const struct rf_vb_side *side)
{
    const struct rf_vb_lies *lies = &side->world->lies;

    return lies->liar && !(lies->deceived & 1U << side->node);
}

void rf_vb_kill_unjudged(struct rf_vb_side *side)
{
    rf_note(side->world->run, side->node, "killed", NULL, 0);
    rf_vb_tell_fault(side, "it cannot go on after the changed message, and counts as killed");
    rf_vb_side_end(side);
}

/* A step that changes nothing is no lie, and so leaves all sides to be judged. Returns whether this
 * is its first effect. */
static bool take_effect(struct rf_vb_side *side, struct rf_vb_message *message,
                        struct rf_vb_planned_lie *planned)
{
    struct rf_vb_world *world = side->world;
    const uint64_t values[] = {message->number, planned->lie.value};

    message->is_changed = true;
    if (planned->is_told)
        return false;
    planned->is_told = true;
    world->lies.liar = side;
    world->lies.deceived |= message->receivers;
    rf_vb_note_fault(world);
    rf_vb_backend_note_lie(world);
    rf_note(world->run, side->node, rf_vb_lie_names[planned->lie.kind], values, 2);
    return true;
}

/* Changing a message */

/* The next lie of this kind about the message, from `planned` on; or NULL. */
static struct rf_vb_planned_lie *find(struct rf_vb_planned_lie *planned,
                                      const struct rf_vb_message *message, enum rf_vb_lie_kind kind)
{
    while (planned && !(planned->lie.kind == kind && planned->lie.node == message->node &&
                        planned->lie.number == message->number))
        planned = planned->next;
    return planned;
}

static struct rf_vb_planned_lie *first_lie(const struct rf_vb_side *side,
                                           const struct rf_vb_message *message,
                                           enum rf_vb_lie_kind kind)
{
    const struct rf_vb_lies *lies = &side->world->lies;

    if (!message->receivers || (lies->liar && lies->liar != side) ||
        message->is_private_data != (kind == RF_VB_CHANGE_PRIVATE_DATA))
        return NULL;
    return find(lies->planned, message, kind);
}

static struct rf_vb_planned_lie *last_lie(const struct rf_vb_side *side,
                                          const struct rf_vb_message *message,
                                          enum rf_vb_lie_kind kind)
{
    struct rf_vb_planned_lie *last = first_lie(side, message, kind);

    while (last && find(last->next, message, kind))
        last = find(last->next, message, kind);
    return last;
}

enum rf_vb_lie_kind rf_vb_kind_for_bytes(const struct rf_vb_message *message)
{
    return message->is_private_data ? RF_VB_CHANGE_PRIVATE_DATA : RF_VB_CHANGE_BYTES;
}

struct hex {
    char text[SHOWN_BYTES * sizeof("ff") + sizeof("...")];
};

static struct hex hex_of(const uint8_t *bytes, size_t count)
{
    struct hex hex = {""};
    size_t used = 0;

    for (size_t i = 0; i < count && i < SHOWN_BYTES; i++)
        used +=
            snprintf(hex.text + used, sizeof(hex.text) - used, "%s%02x", i ? " " : "", bytes[i]);
    if (count > SHOWN_BYTES)
        snprintf(hex.text + used, sizeof(hex.text) - used, " ...");
    return hex;
}

/* Writes the data over and over, from `skipped` bytes into it. Returns whether that changes any. */
static bool fill(uint8_t *bytes, size_t count, const struct rf_vb_lie *lie, size_t skipped)
{
    bool differs = false;

    for (size_t i = 0, at = skipped % lie->length; i < count; i++, at = (at + 1) % lie->length) {
        differs |= bytes[i] != lie->data[at];
        bytes[i] = lie->data[at];
    }
    return differs;
}

void rf_vb_overwrite(struct rf_vb_side *side, struct rf_vb_message *message, uint32_t start,
                     uint8_t *bytes, uint32_t count)
{
    enum rf_vb_lie_kind kind = rf_vb_kind_for_bytes(message);

    for (struct rf_vb_planned_lie *planned = first_lie(side, message, kind); planned;
         planned = find(planned->next, message, kind)) {
        const struct rf_vb_lie *lie = &planned->lie;
        uint64_t from = lie->value > start ? lie->value : start;
        uint64_t last =
            rf_min(lie->value + lie->length * (lie->more + UINT64_C(1)), message->length);
        uint64_t to = rf_min(last, (uint64_t)start + count);

        if (from >= to)
            continue;

        uint8_t *place = bytes + (from - start);
        struct hex before = hex_of(place, to - from);

        message->changed_from = lie->value;
        message->changed_to = last;
        if (fill(place, to - from, lie, from - lie->value) && take_effect(side, message, planned))
            rf_vb_tell_fault(side, "its %s of %u bytes has %s in place of %s, in bytes %u to %u",
                             message->noun, message->length, hex_of(place, to - from).text,
                             before.text, (unsigned)from, (unsigned)last - 1);
    }
}

static void change_immediate(struct rf_vb_side *side, struct rf_vb_message *message)
{
    struct rf_vb_planned_lie *planned = last_lie(side, message, RF_VB_CHANGE_IMMEDIATE);

    if (!planned || !message->has_immediate || planned->lie.value == message->immediate)
        return;
    take_effect(side, message, planned);
    rf_vb_tell_fault(side, "its %s has the immediate data 0x%x in place of 0x%x", message->noun,
                     planned->lie.value, message->immediate);
    message->immediate = planned->lie.value;
}

/* Fetches the first `count` bytes, or as many as there are. */
static void fetch(struct rf_vb_side *side, const struct roce_uverbs_message *posted, uint8_t *bytes,
                  uint32_t count)
{
    for (uint32_t i = 0, done = 0; i < posted->part_count && done < count; i++) {
        struct roce_memory_access part = posted->parts[i];

        part.length = rf_min(part.length, count - done);
        rf_vb_read_registered(side, &part, bytes + done);
        done += part.length;
    }
}

/* Gives the message's bytes after all lies, or NULL if none is about them. */
static const uint8_t *change_content(struct rf_vb_side *side, struct rf_vb_message *message,
                                     const struct roce_uverbs_message *posted)
{
    struct rf_vb_planned_lie *resize = last_lie(side, message, RF_VB_CHANGE_LENGTH);
    uint32_t length = resize ? resize->lie.value : message->length;

    if (length == message->length &&
        (length > RF_VB_LONGEST_LIE || !first_lie(side, message, rf_vb_kind_for_bytes(message))))
        return NULL;

    uint8_t *bytes = rf_scratch(side->world->run, length);

    fetch(side, posted, bytes, length);
    if (length > message->length && resize->lie.length)
        fill(bytes + message->length, length - message->length, &resize->lie, 0);
    if (length != message->length) {
        take_effect(side, message, resize);
        rf_vb_tell_fault(side, "its %s has %u bytes in place of %u", message->noun, length,
                         message->length);
        message->length = message->given = length;
    }
    rf_vb_overwrite(side, message, 0, bytes, length);
    return message->is_changed ? bytes : NULL;
}

bool rf_vb_follows_messages(const struct rf_vb_side *side)
{
    return side->world->lies.planned || rf_vb_wants_hints();
}

/* An address that is nobody's own may be a multicast group's. */
unsigned rf_vb_receivers_at(const struct rf_vb_side *sender, const struct roce_gid *address)
{
    struct rf_vb_world *world = sender->world;
    unsigned others = ((1U << world->side_count) - 1) & ~(1U << sender->node);

    RF_VB_EACH_SIDE (side, world) {
        const struct roce_device *device = rf_device(world->run, side->node);

        for (uint32_t i = 0; device && i < roce_device_attr(device)->gid_count; i++) {
            if (roce_gid_equal(&roce_device_attr(device)->gids[i], address))
                return others & 1U << side->node;
        }
    }
    return roce_gid_is_multicast(address) ? others : 0;
}

void rf_vb_rewrite(void *context, struct roce_uverbs_message *posted)
{
    static const char *const nouns[] = {
        [ROCE_CARRIER_SEND] = "SEND",
        [ROCE_CARRIER_DATAGRAM] = "datagram",
        [ROCE_CARRIER_WRITE] = "RDMA WRITE",
        [ROCE_CARRIER_CONNECT] = "private data for rdma_connect",
        [ROCE_CARRIER_ACCEPT] = "private data for rdma_accept",
        [ROCE_CARRIER_REJECT] = "private data for rdma_reject",
    };
    struct rf_vb_side *side = context;
    uint32_t number = side->world->lies.sent[side->node][posted->room > 0]++;

    if (!rf_vb_follows_messages(side))
        return;

    struct rf_vb_message message = {
        .noun = nouns[posted->carrier],
        .node = side->node,
        .receivers = rf_vb_receivers_at(side, &posted->destination),
        .is_private_data = posted->room,
        .is_datagram = posted->carrier == ROCE_CARRIER_DATAGRAM,
        .has_immediate = posted->has_immediate,
        .number = number,
        .immediate = posted->immediate,
        .length = posted->room ? posted->room : posted->length,
        .given = posted->length,
    };

    posted->bytes = change_content(side, &message, posted);
    if (posted->bytes)
        posted->length = message.length;
    change_immediate(side, &message);
    posted->immediate = message.immediate;

    struct rf_vb_sample *sample = rf_vb_begin_sample(&message);

    if (!sample)
        return;
    if (posted->bytes)
        memcpy(sample->bytes, posted->bytes, sample->count);
    else
        fetch(side, posted, sample->bytes, sample->count);
    rf_vb_end_sample(sample);
}
