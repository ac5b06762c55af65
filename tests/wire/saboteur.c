#include "saboteur.h"

#include "sim/registry.h"

#include <string.h>

struct saboteur {
    void *oracle;
    unsigned seen;
};

static const struct sabotage *planned;

static bool has_packet(const struct roce_event *event)
{
    return event->type == ROCE_EVENT_PACKET_OUT || event->type == ROCE_EVENT_PACKET_TAKEN;
}

static bool is_target(struct saboteur *saboteur, const struct roce_event *event)
{
    struct roce_headers headers;
    size_t payload;
    if (!planned->deed || event->type != planned->event)
        return false;
    if (event->type == ROCE_EVENT_CALL)
        return event->call.verb == ROCE_VERB_QP_MODIFY;
    if (event->type == ROCE_EVENT_STEP &&
        (event->step.role != ROCE_ROLE_RESPONDER || event->step.opcode != planned->opcode))
        return false;
    if (has_packet(event) &&
        (roce_wire_decode(event->packet.data, event->packet.length, &headers, &payload) ||
         headers.opcode != planned->opcode))
        return false;
    return saboteur->seen++ == planned->skip;
}

static void *copy_of(struct rf_run *run, const void *bytes, size_t size)
{
    return memcpy(rf_scratch(run, size), bytes, size);
}

static void set_field(void *object)
{
    memcpy((char *)object + planned->offset, &planned->value, planned->size);
}

static void change_header(struct rf_run *run, struct roce_event *event)
{
    struct roce_headers headers;
    size_t payload;
    assert_int_equal(roce_wire_decode(event->packet.data, event->packet.length, &headers, &payload),
                     0);
    set_field(&headers);
    event->packet.length = roce_wire_length(&headers);
    uint8_t *data = rf_scratch(run, event->packet.length);
    roce_wire_encode(&headers, data);
    roce_wire_seal(data, event->packet.length);
    event->packet.data = data;
}

static void change_byte(struct rf_run *run, struct roce_event *event)
{
    size_t length = event->packet.length;
    size_t at = planned->offset < 0 ? length + planned->offset : (size_t)planned->offset;
    uint8_t *data = copy_of(run, event->packet.data, length);
    data[at] ^= 1;
    if (at < length - ROCE_ICRC_BYTES)
        roce_wire_seal(data, length);
    event->packet.data = data;
}

static void change(struct rf_run *run, struct rf_event *outer, struct roce_event *event)
{
    struct roce_qp_attr *attr;
    struct roce_send_wr *wr;
    switch (planned->deed) {
    case DEED_HEADER:
        change_header(run, event);
        break;
    case DEED_BYTE:
        change_byte(run, event);
        break;
    case DEED_ATTRIBUTE:
        event->call.qp = attr = copy_of(run, event->call.qp, sizeof *attr);
        set_field(attr);
        break;
    case DEED_OUTCOME:
        event->step.outcome = planned->value;
        break;
    case DEED_FENCE:
        event->post_send.wr = wr = copy_of(run, event->post_send.wr, sizeof(struct roce_rdma_wr));
        wr->send_flags |= ROCE_SEND_FENCE;
        break;
    case DEED_EARLY:
        outer->time -= planned->value;
        break;
    default:
        break;
    }
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    const struct rf_plugin *wire = rf_plugin_find("wire");
    struct saboteur *saboteur = state;
    if (!saboteur->oracle)
        saboteur->oracle = rf_scratch(run, wire->state_size);
    if (event->type != RF_EVENT_ENGINE || !is_target(saboteur, event->engine)) {
        wire->observe(run, saboteur->oracle, event);
        return;
    }
    struct rf_event outer = *event;
    struct roce_event inner = *event->engine;
    outer.engine = &inner;
    change(run, &outer, &inner);
    if (planned->deed == DEED_TWICE)
        wire->observe(run, saboteur->oracle, &outer);
    if (planned->deed != DEED_HIDE)
        wire->observe(run, saboteur->oracle, &outer);
}

struct fixture *open_sabotaged(const struct sabotage *sabotage, bool ipv6)
{
    static const struct rf_plugin plugin = {RF_PLUGIN_VERSION, "saboteur", sizeof(struct saboteur),
                                            .observe = observe};
    static const struct rf_plugin *plugins[] = {NULL, &plugin};
    plugins[0] = rf_plugin_find("model");
    planned = sabotage;
    return fixture_open(&(struct fixture_options){
        .ipv6 = ipv6, .region_length = 64 * 1024, .plugins = plugins, .plugin_count = 2});
}
