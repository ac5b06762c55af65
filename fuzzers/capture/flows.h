/* The flows of a capture. A packet names only the QP that it goes to, so a flow is all that one
 * host sends to one QP: the requests of one stream, and the responses of the opposite one. */
#ifndef ROCEFUZZ_CAPTURE_FLOWS_H
#define ROCEFUZZ_CAPTURE_FLOWS_H

#include "connection.h"
#include "maps.h"
#include "reader.h"

struct rf_flow_key {
    uint8_t source[RF_ADDRESS_BYTES];
    uint8_t destination[RF_ADDRESS_BYTES];
    uint32_t dest_qp;
};

/* What the first reading saw of a flow's requests, or of its responses. */
struct rf_extent {
    bool seen;
    int64_t low;
    int64_t high;
    uint64_t first_time;
    uint64_t last_time;
};

struct rf_flow {
    struct rf_flow_key key;
    uint32_t number; /* from 0, in order of appearance */
    struct rf_flow *next;
    struct rf_flow *partner; /* the connection's other direction, if that is known */

    struct rf_extent requests;
    struct rf_extent responses;
    uint32_t mtu;
    uint16_t source_port;
    uint16_t first_ip_id;
    bool ip_ids_vary;

    struct rf_conntrack connection; /* of its requests, and of the partner's responses */
};

/* Start from zeroes, and set `memory`, which owns the flows. */
struct rf_flows {
    struct rf_memory *memory;
    struct rf_flow *first;
    struct rf_flow *last;
    uint32_t count;
};

struct rf_flow_key rf_flow_key(const uint8_t *source, const uint8_t *destination, uint32_t dest_qp);

/* Finds a flow, or makes it. */
struct rf_flow *rf_flow_of(struct rf_flows *flows, const uint8_t *source,
                           const uint8_t *destination, uint32_t dest_qp);

/* Whether a packet belongs to an RC, UC or XRC connection. */
bool rf_is_connected(const struct rf_packet *packet);

/* Reads a capture for the first time, to learn its flows, their MTUs and their partners. Fails as
 * rf_capture_read does. */
int rf_flows_survey(struct rf_flows *flows, struct rf_capture *capture);

/* Makes two flows partners, and parts each from an earlier partner. */
void rf_flows_join(struct rf_flow *one, struct rf_flow *other);

/* Finds partners by their PSNs, times and UDP ports. Where two are as likely, it takes neither. */
void rf_flows_pair(struct rf_flows *flows);

#endif
