#include "objects/packet.h"

#include "objects/qp.h"
#include "wire/ip.h"

int roce_packet_create(struct roce_engine *engine, size_t length, struct roce_packet **packet)
{
    if (length > ROCE_MAX_PACKET_BYTES)
        return -EINVAL;

    struct roce_packet *made = roce_alloc(engine, offsetof(struct roce_packet, data) + length);

    if (!made)
        return -ENOMEM;
    made->engine = engine;
    made->sender = NULL;
    made->receiver = NULL;
    made->references = 1;
    made->length = (uint32_t)length;
    engine->live[ROCE_OBJECT_PACKET]++;
    *packet = made;
    return 0;
}

struct roce_packet *roce_packet_clone(const struct roce_packet *packet)
{
    struct roce_device *device = packet->receiver;
    struct roce_packet *clone;

    if (roce_packet_create(device->object.engine, packet->length, &clone))
        return NULL;
    roce_get(&device->object);
    clone->receiver = device;
    clone->traits = packet->traits;
    clone->payload_offset = packet->payload_offset;
    clone->headers = packet->headers;
    memcpy(clone->data, packet->data, packet->length);
    return clone;
}

uint8_t *roce_packet_data(struct roce_packet *packet)
{
    return packet->data;
}

size_t roce_packet_length(const struct roce_packet *packet)
{
    return packet->length;
}

struct roce_device *roce_packet_sender(const struct roce_packet *packet)
{
    return packet->sender ? packet->sender->device : NULL;
}

void roce_packet_leave_sender(struct roce_packet *packet)
{
    struct roce_qp *qp = packet->sender;

    if (!qp)
        return;
    packet->sender = NULL;
    if (qp->packets_at_host-- == ROCE_MAX_PACKETS_AT_HOST) {
        roce_task_wake(&qp->requester_task);
        roce_task_wake(&qp->responder_task);
    }
    roce_put(&qp->object);
}

void roce_packet_release(struct roce_packet *packet)
{
    if (--packet->references)
        return;
    roce_packet_leave_sender(packet);
    if (packet->receiver)
        roce_put(&packet->receiver->object);
    packet->engine->live[ROCE_OBJECT_PACKET]--;
    roce_free(packet->engine, packet);
}

void roce_packet_emit(const struct roce_packet *packet, enum roce_event_type type,
                      const struct roce_object *object, bool refused)
{
    roce_emit(object->engine,
              &(struct roce_event){type, object->handle,
                                   .packet = {packet->data, packet->length, refused}});
}

void roce_packet_queue_init(struct roce_packet_queue *queue)
{
    roce_list_init(&queue->packets);
    queue->count = 0;
}

void roce_packet_queue_push(struct roce_packet_queue *queue, struct roce_packet *packet)
{
    roce_list_append(&queue->packets, &packet->link);
    queue->count++;
}

static struct roce_packet *oldest(const struct roce_packet_queue *queue)
{
    return queue->count ? ROCE_CONTAINER_OF(queue->packets.next, struct roce_packet, link) : NULL;
}

const struct roce_packet *roce_packet_queue_peek(const struct roce_packet_queue *queue)
{
    return oldest(queue);
}

struct roce_packet *roce_packet_queue_pop(struct roce_packet_queue *queue)
{
    struct roce_packet *packet = oldest(queue);

    if (packet) {
        roce_list_remove(&packet->link);
        queue->count--;
    }
    return packet;
}

void roce_packet_queue_clear(struct roce_packet_queue *queue)
{
    struct roce_packet *packet;

    while ((packet = roce_packet_queue_pop(queue)))
        roce_packet_release(packet);
}
