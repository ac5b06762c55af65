/* The rules on a stream that is watched from the network. A packet that a capture shows may have
 * been lost afterwards, and one that it lacks may have been sent, so each of these needs evidence
 * that no loss explains what is seen. */
#ifndef ROCEFUZZ_CAPTURE_CONNECTION_H
#define ROCEFUZZ_CAPTURE_CONNECTION_H

#include "oracles/wire/stream.h"
#include "reader.h"

/* A judge that knows which frame it is looking at. */
struct rf_frame_judge {
    struct rf_judge judge;
    uint64_t frame;
};

/* Enough of a packet to know it again. */
struct rf_frame_summary {
    uint64_t frame; /* 0 if there is none */
    uint64_t time;
    int64_t position;
    uint32_t icrc;
    uint16_t ip_id;
    uint16_t source_port;
    uint16_t pkey;
    uint8_t opcode;
    uint8_t service;
};

/* Start from zeroes. */
struct rf_conntrack {
    struct rf_stream stream;
    struct rf_frame_summary last_request;
    struct rf_frame_summary last_response;

    /* The request that followed the latest run of missing PSNs. */
    struct {
        struct rf_frame_summary after;
        int64_t from;
        bool proven; /* the sender skipped them */
        bool holds_message;
        int64_t msn_base;
    } gap;

    /* A response to a PSN that was not yet seen in a request. */
    struct {
        struct rf_frame_summary response;
        bool credible;
        bool lost_tail; /* it suits requests that the capture dropped */
    } ahead;

    struct rf_frame_summary sequence_nak; /* until the requester goes back */
    struct rf_frame_summary rnr_nak;
    uint64_t rnr_delay;
    int64_t retry_position; /* the lowest that was sent again since the latest response */
    uint32_t retries;
};

/* What is known of a packet's flow. */
struct rf_view {
    bool both_directions;
    bool ip_ids_vary;
};

void rf_connection_request(struct rf_frame_judge *judge, struct rf_conntrack *connection,
                           const struct rf_captured *captured, struct rf_view view);
void rf_connection_response(struct rf_frame_judge *judge, struct rf_conntrack *connection,
                            const struct rf_captured *captured, struct rf_view view);

/* Reports what later packets could still have explained, and forgets the connection but its MTU. */
void rf_connection_end(struct rf_frame_judge *judge, struct rf_conntrack *connection);

#endif
