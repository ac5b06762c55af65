#include "flows.h"

#include <string.h>

static const struct rf_map flow_map = {sizeof(struct rf_flow_key), sizeof(struct rf_flow)};

struct rf_flow_key rf_flow_key(const uint8_t *source, const uint8_t *destination, uint32_t dest_qp)
{
    struct rf_flow_key key = {.dest_qp = dest_qp};
    memcpy(key.source, source, RF_ADDRESS_BYTES);
    memcpy(key.destination, destination, RF_ADDRESS_BYTES);
    return key;
}

struct rf_flow *rf_flow_of(struct rf_flows *flows, const uint8_t *source,
                           const uint8_t *destination, uint32_t dest_qp)
{
    struct rf_flow_key key = rf_flow_key(source, destination, dest_qp);
    struct rf_flow *flow = rf_map_entry(flows->memory, &flow_map, &key);
    if (flow->next || flow == flows->last)
        return flow;

    flow->number = flows->count++;
    *(flows->last ? &flows->last->next : &flows->first) = flow;
    flows->last = flow;
    return flow;
}

bool rf_is_connected(const struct rf_packet *packet)
{
    return (packet->parsed == RF_PARSED_WHOLE || packet->parsed == RF_PARSED_CUT_AFTER_BTH) &&
           packet->service != RF_SERVICE_UD && packet->action != RF_ACTION_CNP;
}

static void extend(struct rf_extent *extent, const struct rf_captured *captured, uint32_t span)
{
    uint32_t psn = captured->packet.psn;
    if (!extent->seen)
        *extent =
            (struct rf_extent){.seen = true, .low = psn, .high = psn, .first_time = captured->time};
    int64_t position = rf_position(extent->high, psn);
    if (position < extent->low)
        extent->low = position;
    if (position + span - 1 > extent->high)
        extent->high = position + span - 1;
    extent->last_time = captured->time;
}

static void survey_packet(void *context, const struct rf_captured *captured)
{
    const struct rf_packet *packet = &captured->packet;
    if (!rf_is_connected(packet))
        return;
    struct rf_flow *flow =
        rf_flow_of(context, packet->source, packet->destination, packet->dest_qp);
    if (!flow->source_port) {
        flow->source_port = packet->source_port;
        flow->first_ip_id = packet->ip_id;
    }
    flow->ip_ids_vary |= packet->ip_id != flow->first_ip_id;
    if (!flow->mtu)
        flow->mtu = rf_packet_mtu(packet);
    uint32_t least_span = packet->action == RF_ACTION_READ ? packet->dma_length / RF_MAX_MTU : 0;
    if (packet->service != RF_SERVICE_UC)
        extend(packet->traits & RF_IS_REQUEST ? &flow->requests : &flow->responses, captured,
               least_span ? least_span : 1);
}

int rf_flows_survey(struct rf_flows *flows, struct rf_capture *capture)
{
    int result = rf_capture_read(capture, survey_packet, flows);
    rf_flows_pair(flows);
    for (struct rf_flow *flow = flows->first; flow; flow = flow->next)
        if (!flow->mtu && flow->partner)
            flow->mtu = flow->partner->mtu;
    return result;
}
