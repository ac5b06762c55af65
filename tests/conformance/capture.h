/* One of Linux's captures, with the completions and final states that its .txt file reports. */
#ifndef TESTS_CONFORMANCE_CAPTURE_H
#define TESTS_CONFORMANCE_CAPTURE_H

#include "oracles/wire/parse.h"
#include "support/fixture.h"

enum role {
    REQUESTER,
    RESPONDER,
    ROLES,
};

enum {
    MAX_FRAMES = 32,
    MAX_COMPLETIONS = 8,
    MAX_REGIONS = 2,
    RECEIVE_WR_ID = 100, /* the reports' own; sends count from 1 */
    MAX_FILE_BYTES = 16384,
    CAPTURE_MTU = 1024,
};

struct frame {
    enum role sender;
    bool repeats; /* it is a request whose PSN was sent before */
    struct rf_packet packet;
};

struct region {
    uint32_t key; /* 0 if there is none */
    uint64_t address;
};

struct party {
    unsigned node; /* that has its address */
    uint32_t qp_num;
    struct region regions[MAX_REGIONS];
    enum roce_qp_state final_state;
    struct roce_wc completions[MAX_COMPLETIONS];
    size_t completion_count;
    bool has_grh;
    uint8_t grh[ROCE_GRH_BYTES];
};

struct capture {
    uint8_t file[MAX_FILE_BYTES];
    struct frame frames[MAX_FRAMES];
    size_t frame_count;
    struct party parties[ROLES];
};

/* Each fails the test if its file cannot be read. */
void capture_read_frames(struct capture *capture, const char *name);
void capture_read_report(struct capture *capture, const char *name);

/* A capture of the CM has requests in both directions, and no report. This keeps one node's
 * requests and their responses, and takes each request to have succeeded. */
void capture_select_stream(struct capture *capture, unsigned requesting_node);

/* Joins the payloads of the message that starts at a frame, and returns its last packet. */
const struct rf_packet *capture_message(const struct capture *capture, size_t first, uint8_t *bytes,
                                        uint32_t *length);

#endif
