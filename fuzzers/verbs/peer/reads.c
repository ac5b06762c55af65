/* The response to a READ comes from memory, packet by packet, and again if the READ is repeated. So
 * we follow which READ each QP is answering, and change the bytes as the device fetches them. */
#include "verbs/device.h"
#include "verbs/peer/hints.h"

#include <internal/opcodes.h>
#include <string.h>

struct read {
    struct read *earlier;
    struct rf_vb_message message;
    uint32_t psn;
    uint64_t address; /* as the peer names it */
    bool is_sampled;
};

struct rf_vb_reads {
    struct roce_headers request; /* the last that the QP has taken */
    struct read *latest;
    struct read *answered; /* NULL during any other request */
    uint32_t skipped;      /* bytes that a repeated READ does not ask for again */
    uint64_t start;        /* the address of the message's first byte, or 0 until it is known */
};

static void take_request(struct rf_vb_side *side, struct rf_vb_object *qp,
                         const struct roce_event *event)
{
    struct roce_headers headers;
    size_t payload;

    if (roce_wire_decode(event->packet.data, event->packet.length, &headers, &payload) ||
        (roce_opcode_traits(headers.opcode) & ROCE_IS_RESPONSE))
        return;
    if (!qp->reads)
        qp->reads = rf_scratch(side->world->run, sizeof(*qp->reads));
    qp->reads->request = headers;
    qp->reads->answered = NULL;
}

static void add_read(struct rf_vb_side *side, struct rf_vb_reads *reads, uint32_t number)
{
    struct read *read = rf_scratch(side->world->run, sizeof(*read));

    read->earlier = reads->latest;
    read->psn = reads->request.psn;
    read->address = reads->request.address;
    read->message = (struct rf_vb_message){
        .noun = "response to an RDMA READ",
        .node = side->node,
        .receivers = rf_vb_receivers_at(side, &reads->request.source),
        .is_read = true,
        .number = number,
        .length = reads->request.dma_length,
        .given = reads->request.dma_length,
    };
    reads->latest = read;
}

/* The request is for the latest READ that began no later than its PSN, or for the rest of that. */
static void answer(struct rf_vb_reads *reads)
{
    struct read *read = reads->latest;

    while (read && roce_psn_distance(read->psn, reads->request.psn) > ROCE_PSN_MASK / 2)
        read = read->earlier;
    reads->answered = read;
    reads->skipped = read ? (uint32_t)(reads->request.address - read->address) : 0;
    reads->start = 0;
}

void rf_vb_follow_reads(struct rf_vb_side *side, const struct roce_event *event)
{
    bool is_read = event->type == ROCE_EVENT_STEP && event->step.role == ROCE_ROLE_RESPONDER &&
                   event->step.opcode == ROCE_OP_READ_REQUEST;
    bool is_new = is_read && event->step.outcome == ROCE_OUTCOME_OK;
    uint32_t number = is_new ? side->world->lies.sent[side->node][0]++ : 0;

    if (!(is_read || event->type == ROCE_EVENT_PACKET_TAKEN) || !rf_vb_follows_messages(side))
        return;

    struct rf_vb_object *qp = rf_vb_object(side, event->object);

    if (qp && !is_read)
        take_request(side, qp, event);
    if (!qp || !qp->reads || !is_read)
        return;
    if (is_new)
        add_read(side, qp->reads, number);
    answer(qp->reads);
}

void rf_vb_rewrite_response(struct rf_vb_side *side, const struct roce_memory_access *access,
                            void *bytes)
{
    struct rf_vb_reads *reads = access->remote ? rf_vb_object(side, access->qp)->reads : NULL;
    struct read *read = reads ? reads->answered : NULL;

    if (!read)
        return;
    if (!reads->start)
        reads->start = access->address - reads->skipped;
    rf_vb_overwrite(side, &read->message, access->address - reads->start, bytes, access->length);
    if (read->is_sampled || reads->skipped)
        return;
    read->is_sampled = true;

    struct rf_vb_sample *sample = rf_vb_begin_sample(&read->message);

    if (!sample)
        return;
    sample->count = rf_min(sample->count, access->length);
    memcpy(sample->bytes, bytes, sample->count);
    rf_vb_end_sample(sample);
}
