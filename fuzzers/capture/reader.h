/* Reads the RoCEv2 packets of a pcap or pcapng file. */
#ifndef ROCEFUZZ_CAPTURE_READER_H
#define ROCEFUZZ_CAPTURE_READER_H

#include "oracles/wire/parse.h"

enum {
    RF_CAPTURE_ERROR_BYTES = 512,
};

struct rf_capture {
    const char *path;
    uint16_t port; /* RoCEv2's UDP port */

    /* Filled in by each reading. */
    uint64_t frames;
    uint64_t packets;    /* of RoCEv2 */
    uint64_t roce_v1;    /* frames of the older protocol, which has no IP header */
    uint64_t unreadable; /* frames that the snap length cuts before their UDP port */
    char error[RF_CAPTURE_ERROR_BYTES];
};

/* It is valid only during the visit. */
struct rf_captured {
    uint64_t frame; /* from 1, as Wireshark counts */
    uint64_t time;  /* nanoseconds; it never falls */
    struct rf_packet packet;
};

typedef void rf_capture_visitor(void *context, const struct rf_captured *captured);

/* Visits each RoCEv2 packet, well-formed or not. Fails with -EINVAL for a file that cannot be read
 * as a capture, and with -EIO, after the packets before that, for one that is cut off or damaged.
 * capture->error then names the cause. */
int rf_capture_read(struct rf_capture *capture, rf_capture_visitor *visit, void *context);

#endif
