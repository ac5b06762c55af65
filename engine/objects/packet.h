/* Packets, and the queues in which they wait for a QP's tasks. */
#ifndef ROCE_OBJECTS_PACKET_H
#define ROCE_OBJECTS_PACKET_H

#include "objects/device.h"

#include <roce/wire.h>

struct roce_packet {
    struct roce_list link;
    struct roce_engine *engine;   /* whose memory it is */
    struct roce_qp *sender;       /* referenced while the host has the packet */
    struct roce_device *receiver; /* referenced once the packet has arrived */
    uint32_t references;
    uint32_t length;
    bool host_seals;

    /* These are filled in by the receiving port. */
    uint32_t traits;
    uint32_t payload_offset;
    uint16_t pkey_index;
    struct roce_headers headers;

    /* Most payloads follow 40 bytes of headers. Copies and the CRC are fastest if they then start
     * at a multiple of 16. */
    uint64_t skew;
    uint8_t data[];
};

static inline const uint8_t *roce_packet_payload(const struct roce_packet *packet)
{
    return packet->data + packet->payload_offset;
}

/* A second packet like one that has arrived, or NULL. */
ROCE_MUST_USE struct roce_packet *roce_packet_clone(const struct roce_packet *packet);

/* The host is done with a transmitted packet, so its QP may send another. May yield. */
void roce_packet_leave_sender(struct roce_packet *packet);

/* Emits a packet event about it. */
void roce_packet_emit(const struct roce_packet *packet, enum roce_event_type type,
                      const struct roce_object *object, bool refused);

struct roce_packet_queue {
    struct roce_list packets;
    uint32_t count;
};

void roce_packet_queue_init(struct roce_packet_queue *queue);
void roce_packet_queue_push(struct roce_packet_queue *queue, struct roce_packet *packet);
/* Both give the oldest packet or NULL; the caller owns one that it has popped. */
const struct roce_packet *roce_packet_queue_peek(const struct roce_packet_queue *queue);
ROCE_MUST_USE struct roce_packet *roce_packet_queue_pop(struct roce_packet_queue *queue);
void roce_packet_queue_clear(struct roce_packet_queue *queue);

#endif
