/* A block storage protocol in the shape of SRP.
 *
 * An initiator logs in to the target over the CM, once for each channel. The target answers with a
 * zero-length WRITE, and serves the channel once that has completed. A command goes by SEND and
 * names a fast-registered buffer; the target moves the data by READ or WRITE and sends a response,
 * and the initiator invalidates the buffer. When a channel is lost, its commands are sent again. */
#ifndef ROCEFUZZ_PLUGINS_STORAGE_H
#define ROCEFUZZ_PLUGINS_STORAGE_H

#include "ulp/ulp.h"

enum {
    RF_STORAGE_BLOCK_SIZE = 512,
    RF_STORAGE_DISK_BLOCKS = 32,
    RF_STORAGE_MAX_BLOCKS = 17, /* of a command: more than two packets at the largest MTU */
    RF_STORAGE_MAX_BYTES = RF_STORAGE_MAX_BLOCKS * RF_STORAGE_BLOCK_SIZE,
    RF_STORAGE_QUEUE_DEPTH = 3, /* commands in flight on a channel */
    RF_STORAGE_TARGET_NODE = 1,
};

enum rf_storage_opcode {
    RF_STORAGE_READ = 1,
    RF_STORAGE_WRITE,
};

enum rf_storage_status {
    RF_STORAGE_GOOD,
    RF_STORAGE_OUT_OF_RANGE,
};

struct rf_storage_command {
    struct rf_ulp_remote data;
    uint32_t tag;
    uint16_t opcode;
    uint16_t block;
};

struct rf_storage_response {
    uint32_t tag;
    uint32_t status;
};

struct rf_storage_target {
    struct rf_ulp_listener listener;
    uint8_t disk[RF_STORAGE_DISK_BLOCKS * RF_STORAGE_BLOCK_SIZE];
};

/* The struct must be zeroed. It listens once a channel needs it. */
void rf_storage_target_init(struct rf_storage_target *target, struct rf_ulp_stack *stack);

struct rf_storage_request {
    unsigned channel;
    enum rf_storage_opcode opcode;
    uint32_t block;
    uint32_t blocks;
    uint64_t address; /* on the channel's node */
    void (*done)(struct rf_storage_request *request, uint32_t status);

    struct rf_storage_request *next; /* these three are the initiator's */
    bool eligible;                   /* it has no earlier request to wait for */
    bool sent;
};

struct rf_storage_channel {
    struct rf_ulp_dialer dialer;
    struct rf_storage_initiator *initiator;
};

struct rf_storage_initiator {
    struct rf_storage_channel channels[RF_ULP_CHANNELS];
    struct rf_storage_request *requests; /* oldest first */
};

/* Channels 0 and 1 start on node a, 2 and 3 on the target's own node; the odd ones use IPv6. */
void rf_storage_initiator_init(struct rf_storage_initiator *initiator, struct rf_ulp_stack *stack,
                               struct rf_storage_target *target);

/* The request stays the caller's, and must live until `done`. Requests that overlap take effect in
 * the order of submission, on whatever channel. */
void rf_storage_submit(struct rf_storage_initiator *initiator, struct rf_storage_request *request);

extern const struct rf_plugin rf_storage_plugin;

#endif
