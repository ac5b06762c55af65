#include "cm/agent.h"

#include "cm/id.h"
#include "cm/transitions.h"
#include "objects/cq.h"
#include "objects/device.h"
#include "transport/gsi.h"

enum {
    QUEUE_DEPTH = 16,
    MAX_WAITING = 1024,
    RECEIVE_BYTES = ROCE_GRH_BYTES + ROCE_MAD_BYTES,
};

struct buffer {
    struct roce_list link;
    struct roce_cqe cqe;
    struct roce_cm *cm;
    struct roce_ah_attr to; /* these two are a send's */
    uint16_t pkey_index;
    uint8_t bytes[];
};

static struct buffer *buffer_create(struct roce_cm *cm, size_t length,
                                    void (*done)(struct roce_cq *, const struct roce_wc *))
{
    struct buffer *buffer =
        roce_alloc(cm->device->object.engine, offsetof(struct buffer, bytes) + length);

    if (!buffer)
        return NULL;
    buffer->cqe.done = done;
    buffer->cm = cm;
    roce_list_init(&buffer->link);
    return buffer;
}

static void buffer_free(struct buffer *buffer)
{
    roce_list_remove(&buffer->link);
    roce_free(buffer->cm->device->object.engine, buffer);
}

static struct buffer *first_buffer(const struct roce_list *list)
{
    return roce_list_empty(list) ? NULL : ROCE_CONTAINER_OF(list->next, struct buffer, link);
}

static void post_waiting_sends(struct roce_cm *cm)
{
    struct buffer *buffer;

    while (cm->sends < QUEUE_DEPTH && (buffer = first_buffer(&cm->waiting))) {
        struct roce_sge sge = {(uintptr_t)buffer->bytes, ROCE_MAD_BYTES, 0};

        /* A QP sends in one partition at a time, so a change waits for an empty queue. */
        if (cm->sends && buffer->pkey_index != cm->qp->attr.pkey_index)
            return;
        cm->qp->attr.pkey_index = buffer->pkey_index;
        cm->waiting_count--;
        if (roce_gsi_send(cm->qp, &buffer->cqe, &sge, &buffer->to, ROCE_GSI_QPN)) {
            buffer_free(buffer);
            continue;
        }
        roce_list_remove(&buffer->link);
        roce_list_append(&cm->posted, &buffer->link);
        cm->sends++;
    }
}

static void send_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct buffer *buffer = ROCE_CONTAINER_OF(wc->cqe, struct buffer, cqe);
    struct roce_cm *cm = buffer->cm;

    (void)cq;
    buffer_free(buffer);
    cm->sends--;
    post_waiting_sends(cm);
}

void roce_cm_agent_send(struct roce_cm *cm, const struct roce_ah_attr *to, uint16_t pkey_index,
                        const struct roce_mad *mad)
{
    struct buffer *buffer =
        cm->waiting_count < MAX_WAITING ? buffer_create(cm, ROCE_MAD_BYTES, send_done) : NULL;
    uint8_t unsent[ROCE_MAD_BYTES];
    uint8_t *bytes = buffer ? buffer->bytes : unsent;

    roce_mad_encode(mad, bytes);
    roce_emit(cm->device->object.engine,
              &(struct roce_event){ROCE_EVENT_CM_SEND, cm->device->object.handle,
                                   .cm_send = {bytes, to, pkey_index, !buffer}});
    if (!buffer)
        return;
    buffer->to = *to;
    buffer->pkey_index = pkey_index;
    cm->waiting_count++;
    roce_list_append(&cm->waiting, &buffer->link);
    post_waiting_sends(cm);
}

static bool take_message(const struct buffer *buffer, uint16_t pkey_index)
{
    const struct roce_device *device = buffer->cm->device;
    struct roce_cm_arrival arrival = {.cm = buffer->cm, .pkey_index = pkey_index};

    roce_cm_begin(device->object.engine,
                  &(struct roce_cm_cause){ROCE_CM_CAUSE_MESSAGE, pkey_index, .device = device,
                                          .datagram = buffer->bytes});
    bool well_formed =
        !roce_ah_attr_from_grh(device, buffer->bytes, &arrival.sender) &&
        !roce_mad_decode(buffer->bytes + ROCE_GRH_BYTES, ROCE_MAD_BYTES, &arrival.mad);
    if (well_formed)
        roce_cm_receive(&arrival);
    roce_cm_end(device->object.engine, 0);
    return well_formed;
}

static void receive_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct buffer *buffer = ROCE_CONTAINER_OF(wc->cqe, struct buffer, cqe);
    const struct roce_object *device = &buffer->cm->device->object;

    (void)cq;
    buffer->cm->receives--;
    if (wc->status != ROCE_WC_SUCCESS || wc->byte_len != RECEIVE_BYTES ||
        !take_message(buffer, wc->pkey_index))
        roce_emit_step(device->engine, device->handle, ROCE_ROLE_CM, ROCE_CM_IDLE, 0,
                       ROCE_OUTCOME_MALFORMED);
    buffer_free(buffer);
}

/* Buffers are made as messages come, so a device that gets none pays for none. */
static void refill(struct roce_device *device)
{
    struct roce_cm *cm = device->cm;

    if (cm->receives == QUEUE_DEPTH)
        return;
    struct buffer *buffer = buffer_create(cm, RECEIVE_BYTES, receive_done);
    if (!buffer)
        return;
    struct roce_sge sge = {(uintptr_t)buffer->bytes, RECEIVE_BYTES, 0};
    struct roce_recv_wr wr = {.cqe = &buffer->cqe, .sg_list = &sge, .num_sge = 1};

    roce_lock(device->object.engine);
    roce_list_append(&cm->posted, &buffer->link);
    if (roce_post_recv(cm->qp, &wr, NULL))
        buffer_free(buffer);
    else
        cm->receives++;
    roce_unlock(device->object.engine);
}

/* A step ends with one received message. Were the sends' completions to take steps of their own,
 * the task would fall behind the responder, and a burst would overrun the queue. */
static bool handle_completion(struct roce_object *owner)
{
    struct roce_cm *cm = ROCE_CONTAINER_OF(owner, struct roce_device, object)->cm;
    uint32_t receives = cm->receives;
    bool more = cm->cq;

    roce_lock(owner->engine);
    while (more && cm->receives == receives)
        more = roce_cq_process(cm->cq, 1);
    roce_unlock(owner->engine);
    return more;
}

int roce_cm_agent_start(struct roce_device *device)
{
    struct roce_cm *cm = roce_alloc_zeroed(device->object.engine, sizeof(*cm));

    if (!cm)
        return -ENOMEM;
    device->cm = cm;
    cm->device = device;
    roce_list_init(&cm->posted);
    roce_list_init(&cm->waiting);
    roce_list_init(&cm->connections);
    roce_task_init(&cm->task, &device->object, ROCE_WORK_TASKS, handle_completion);

    int error = roce_cq_create_internal(device, 2 * QUEUE_DEPTH, &cm->task, &cm->cq);
    return error ? error : roce_gsi_create(device, cm->cq, QUEUE_DEPTH, refill, &cm->qp);
}

ROCE_CHECK(agent_queue_busy, "cm-agent-queue-busy")

void roce_cm_agent_stop(struct roce_cm *cm)
{
    const struct roce_object *device = &cm->device->object;
    struct buffer *buffer;

    if ((cm->qp && roce_qp_destroy(cm->qp)) || (cm->cq && roce_cq_destroy(cm->cq)))
        roce_check_agent_queue_busy(device->engine, device->handle);
    cm->qp = NULL;
    cm->cq = NULL;
    roce_task_cancel(&cm->task);
    while ((buffer = first_buffer(&cm->posted)) || (buffer = first_buffer(&cm->waiting)))
        buffer_free(buffer);
}
