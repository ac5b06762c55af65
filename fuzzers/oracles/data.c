/* The data oracle. The engine writes exactly what each packet calls for, where the keys allow it,
 * and once; and each packet carries what the shadow copy of memory holds at its source. */
#include "oracles/model/model.h"

#include <inttypes.h>
#include <string.h>

RF_CHECK(stray_write, "data-stray-write")
RF_CHECK(wrong_bytes_written, "data-wrong-bytes-written")
RF_CHECK(write_missing, "data-write-missing")
RF_CHECK(stray_read, "data-read-without-grant")
RF_CHECK(stray_request, "data-packet-without-request")
RF_CHECK(sent_without_grant, "data-sent-without-grant")
RF_CHECK(wrong_bytes_sent, "data-wrong-bytes-sent")
RF_CHECK(stray_response, "data-response-without-request")
RF_CHECK(wrong_atomic_result, "data-wrong-atomic-result")

static size_t first_difference(const uint8_t *a, const uint8_t *b)
{
    size_t offset = 0;

    while (a[offset] == b[offset])
        offset++;
    return offset;
}

/* Whether the range is the next part of the plan. Extents that touch may be written as one. */
static bool is_planned(const struct model_plan *plan, uint64_t address, size_t length)
{
    for (unsigned i = plan->next; i < plan->extents.count; i++) {
        const struct model_extent *extent = &plan->extents.items[i];

        if (extent->address != address)
            return false;
        if (length <= extent->length)
            return true;
        address += extent->length;
        length -= extent->length;
    }
    return false;
}

static void check_write(const struct rf_model *model, const struct rf_event *event)
{
    const struct model_plan *plan = model->node->plan;
    const uint8_t *expected = plan->bytes + plan->written;
    const uint8_t *bytes = event->memory.bytes;
    uint64_t address = event->memory.address;

    if (!is_planned(plan, address, event->memory.length))
        rf_check_stray_write(model->run, "QP 0x%x wrote %zu bytes at 0x%" PRIx64,
                             event->memory.access->qp_num, event->memory.length, address);
    if (memcmp(bytes, expected, event->memory.length) != 0) {
        size_t offset = first_difference(bytes, expected);

        rf_check_wrong_bytes_written(model->run, "QP 0x%x at 0x%" PRIx64 ": 0x%02x, not 0x%02x",
                                     plan->qp->number, address + offset, bytes[offset],
                                     expected[offset]);
    }
}

static void check_plan_done(const struct rf_model *model, const struct model_plan *plan)
{
    if (plan->next < plan->extents.count && !plan->optional) {
        const struct model_extent *extent = &plan->extents.items[plan->next];

        rf_check_write_missing(model->run, "QP 0x%x: %u bytes at 0x%" PRIx64, plan->qp->number,
                               extent->length, extent->address);
    }
}

/* The application may reuse its memory once the region has gone, whatever becomes of the bytes. */
static void check_read(const struct rf_model *model, const struct roce_memory_access *access)
{
    const struct model_object *object = rf_model_find(model, access->region);
    const struct model_region *mr = (const struct model_region *)object;

    if (access->region == 0)
        return;
    if (!object || object->kind != ROCE_OBJECT_MR || object->destroyed || !mr->valid ||
        (mr->kind == MODEL_REGION_PLAIN &&
         !model_within(mr->address, mr->length, access->address, access->length)))
        rf_check_stray_read(model->run, "QP 0x%x read %u bytes at 0x%" PRIx64 " through MR %u",
                            access->qp_num, access->length, access->address, access->region);
}

static void compare_payload(const struct rf_model *model, size_t offset, const uint8_t *expected,
                            size_t length)
{
    const uint8_t *bytes = model->packet.payload + offset;

    if (length > 0 && memcmp(bytes, expected, length) != 0) {
        size_t at = first_difference(bytes, expected);

        rf_check_wrong_bytes_sent(model->run, "QP 0x%x PSN 0x%x byte %zu: 0x%02x, not 0x%02x",
                                  model->qp->number, model->packet.psn, offset + at, bytes[at],
                                  expected[at]);
    }
}

/* The packet must carry the bytes of a list from offset on, or an MTU of them. */
static void check_payload(const struct rf_model *model, const struct model_list *list,
                          const uint8_t *inline_data, uint64_t offset, uint32_t mtu)
{
    const struct rf_packet *packet = &model->packet;
    uint32_t length = list->length - offset < mtu ? (uint32_t)(list->length - offset) : mtu;
    struct model_extents extents;

    if (packet->payload_length != length)
        rf_check_wrong_bytes_sent(model->run, "QP 0x%x PSN 0x%x: %u bytes, not %u",
                                  model->qp->number, packet->psn, packet->payload_length, length);
    if (inline_data) {
        compare_payload(model, 0, inline_data + offset, length);
        return;
    }
    extents.count = 0;
    if (rf_model_translate(model->qp, list, offset, length, &extents) != MODEL_MAPPED)
        rf_check_sent_without_grant(model->run, "QP 0x%x PSN 0x%x, %s", model->qp->number,
                                    packet->psn, rf_opcode_name(packet->opcode));
    size_t done = 0;
    for (unsigned i = 0; i < extents.count; i++) {
        compare_payload(model, done, extents.items[i].shadow, extents.items[i].length);
        done += extents.items[i].length;
    }
}

static void check_request(const struct rf_model *model)
{
    const struct rf_packet *packet = &model->packet;
    uint64_t index;
    const struct model_send *send = rf_model_send_of(model->qp, packet, &index);

    if (!send)
        rf_check_stray_request(model->run, "QP 0x%x PSN 0x%x, %s", model->qp->number, packet->psn,
                               rf_opcode_name(packet->opcode));
    if (send->operation->gathers)
        check_payload(model, &send->list, send->inline_data, index * send->mtu, send->mtu);
}

static void check_reply(const struct rf_model *model)
{
    const struct model_response *due = &model->qp->responder.response;
    const struct rf_packet *packet = &model->packet;
    bool atomic = due->action == RF_ACTION_COMPARE_SWAP || due->action == RF_ACTION_FETCH_ADD;

    if (!due->active || due->psn != packet->psn ||
        atomic != (packet->action == RF_ACTION_ATOMIC_ACK))
        rf_check_stray_response(model->run, "QP 0x%x PSN 0x%x, %s", model->qp->number, packet->psn,
                                rf_opcode_name(packet->opcode));
    if (!atomic) {
        struct model_list list = rf_model_remote_list(&due->range, ROCE_ACCESS_REMOTE_READ);

        check_payload(model, &list, NULL, 0, rf_model_mtu(model->qp));
    } else if (packet->original != due->original) {
        rf_check_wrong_atomic_result(model->run, "QP 0x%x PSN 0x%x: 0x%" PRIx64 ", not 0x%" PRIx64,
                                     model->qp->number, packet->psn, packet->original,
                                     due->original);
    }
}

static void check_sent(const struct rf_model *model)
{
    const struct rf_packet *packet = &model->packet;

    if (packet->parsed != RF_PARSED_WHOLE)
        return; /* the wire oracle's finding */
    if (packet->traits & RF_IS_REQUEST)
        check_request(model);
    else if (packet->action == RF_ACTION_READ_RESPONSE || packet->action == RF_ACTION_ATOMIC_ACK)
        check_reply(model);
}

/* By these events, all the writes of the packet before them must be in memory. */
static bool ends_plan(enum roce_event_type type)
{
    return type == ROCE_EVENT_PACKET_TAKEN || type == ROCE_EVENT_PACKET_OUT ||
           type == ROCE_EVENT_COMPLETION || type == ROCE_EVENT_CALL;
}

static void judge(const struct rf_model *model, const struct rf_event *event)
{
    if (model->object) {
        if (ends_plan(event->engine->type))
            check_plan_done(model, model->node->plan);
        if (model->qp && event->engine->type == ROCE_EVENT_PACKET_OUT)
            check_sent(model);
    } else if (event->type == RF_EVENT_ENGINE_WRITE && event->memory.bytes) {
        check_write(model, event);
    } else if (event->type == RF_EVENT_ENGINE_READ) {
        check_read(model, event->memory.access);
    } else if (rf_model_settled(event)) {
        for (unsigned node = 0; node < model->node_count; node++)
            check_plan_done(model, model->nodes[node].plan);
    }
}

RF_MODEL_ORACLE(data_oracle, "data", judge)
