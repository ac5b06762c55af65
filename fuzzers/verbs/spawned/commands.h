/* The programs that a target runs. */
#ifndef RF_SPAWNED_COMMANDS_H
#define RF_SPAWNED_COMMANDS_H

#include "verbs/spawned/protocol.h"

enum {
    RF_SP_OUTPUT_BYTES = 64 << 10,
};

/* A command of the target. It lasts from run to run. */
struct rf_sp_program {
    unsigned node;
    const char *path;
    char **arguments;
    char **variables; /* VAR=value, that stood in front of the command */
    struct rf_sp_shared *shared;
    struct rf_sp_recording *recording;

    /* The end of what it has written in the latest run. */
    char output[RF_SP_OUTPUT_BYTES];
    size_t output_length;
};

extern struct rf_sp_target {
    struct rf_sp_program programs[RF_MAX_NODES];
    unsigned program_count;
    const char *origin;
    bool allows_leftovers;
    unsigned timeout; /* libFuzzer's, in seconds */
    unsigned rss_limit;
    struct rf_sp_common *common;
} rf_sp_target;

void rf_sp_read_commands(void);

#endif
