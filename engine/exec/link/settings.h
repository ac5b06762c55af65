/* What `rocefuzz exec` tells a process tree through its environment. */
#ifndef ROCE_EXEC_SETTINGS_H
#define ROCE_EXEC_SETTINGS_H

#include "shim/profiles.h"

/* In the folder that ROCEFUZZ_EXEC_FOLDER names. */
#define ROCE_NETLINK_SOCKET "/netlink"

enum {
    ROCE_MAX_FAILURES = 16,
    ROCE_NETWORK_BYTES = 20,
};

struct roce_faults {
    double loss; /* each a probability */
    double duplication;
    double reordering;
    uint64_t delay; /* nanoseconds */
    uint64_t seed;
    size_t failure_count;
    struct roce_failure {
        const char *call; /* in static storage */
        uint64_t ordinal; /* counting from 1 */
    } failures[ROCE_MAX_FAILURES];
};

struct roce_settings {
    struct roce_gid address;
    uint16_t port;
    /* Devices meet through shared memory only if these two and the port are the same. */
    uint32_t user;
    char network[ROCE_NETWORK_BYTES]; /* --isolate names one, for want of a network namespace */
    bool uses_udp;                    /* so other hosts and users can reach the device */
    int receive_buffer;               /* bytes, as the kernel counts them */
    bool fail_on_leftovers;
    struct roce_faults faults;
    const struct roce_profile *profile;
    const char *interface; /* what programs are to call it, or NULL for its real name */
};

/* Fails with -EINVAL, after saying why on standard error. */
ROCE_MUST_USE int roce_settings_load(struct roce_settings *settings);

/* Takes the usual text of one host's address. */
bool roce_parse_address(const char *text, struct roce_gid *gid);
bool roce_is_loopback(const struct roce_gid *address);

/* A number that nobody can predict. */
uint32_t roce_random(void);

/* Prints one line on standard error, and returns `error`. */
__attribute__((format(printf, 2, 3))) int roce_complain(int error, const char *format, ...);

/* Nanoseconds of the monotonic clock. */
uint64_t roce_clock(void);

#define ROCE_MICROSECONDS UINT64_C(1000)
#define ROCE_MILLISECONDS (1000 * ROCE_MICROSECONDS)
#define ROCE_SECONDS (1000 * ROCE_MILLISECONDS)

#endif
