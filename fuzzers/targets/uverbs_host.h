/* A host for the uverbs layer with no system beneath it. Its one device, 127.0.0.1, gets back all
 * that it sends. Each ring is an allocation of its exact size. */
#ifndef RF_TARGETS_UVERBS_HOST_H
#define RF_TARGETS_UVERBS_HOST_H

#include "uverbs/uverbs.h"

enum {
    RF_VERBS_FILE = 0,
    RF_CM_FILE = 1, /* and the next; the others are channels */
    RF_UVERBS_FILES = 8,
    RF_UVERBS_RINGS = 32,
    RF_UVERBS_PACKETS = 16,
    RF_UVERBS_MEMORY = 1 << 14, /* the program's addresses start at 0 */
};

struct rf_uverbs_host {
    struct roce_engine *engine;
    struct roce_device *device;
    struct roce_uverbs *uverbs;
    uint64_t now;
    unsigned allocations_until_failure; /* 0 for never */
    size_t steps_left;
    bool open[RF_UVERBS_FILES];
    bool ready[RF_UVERBS_FILES];
    struct roce_mapping rings[RF_UVERBS_RINGS]; /* a new one takes the first free place */
    struct roce_packet *packets[RF_UVERBS_PACKETS];
    size_t packet_count;
    uint8_t memory[RF_UVERBS_MEMORY];
};

/* Starts with the verbs file and both CM files open. Ending checks that nothing is left. */
void rf_uverbs_begin(struct rf_uverbs_host *host);
void rf_uverbs_end(struct rf_uverbs_host *host);

/* What a program can do. None fails, and a file or ring that does not exist is passed over. */
void rf_uverbs_write(struct rf_uverbs_host *host, int fd, const uint8_t *bytes, size_t length);
void rf_uverbs_read(struct rf_uverbs_host *host, int fd, size_t room);
void rf_uverbs_reopen(struct rf_uverbs_host *host, int fd);
void rf_uverbs_append(struct rf_uverbs_host *host, size_t ring, const uint8_t *bytes,
                      size_t length);
void rf_uverbs_scribble(struct rf_uverbs_host *host, size_t ring, size_t offset,
                        const uint8_t *bytes, size_t length);

/* Lets the time pass, and the engine work. */
void rf_uverbs_run(struct rf_uverbs_host *host, uint64_t nanoseconds);

#endif
