/* A verbs workload: a client and a server that call libibverbs and librdmacm. Define the first two
 * functions, and build them with rocefuzz_add_verbs_fuzzer. docs/verbs.md is the manual. */
#ifndef ROCEFUZZ_VERBS_H
#define ROCEFUZZ_VERBS_H

#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RF_VERBS_CLIENT_ADDRESS "192.0.2.1"
#define RF_VERBS_SERVER_ADDRESS "192.0.2.2"

/* Each is the main function of a process of its own, and is called once for each input. After a
 * status of 0, an object that it has left is a finding. Another status is one if nothing but the
 * order or the timing of the run has caused it. */
int rf_verbs_client(void);
int rf_verbs_server(void);

/* Waits for the next record that the program has for this side, copies at most `room` bytes of it,
 * and returns their number. Returns -1 once the program has no more. */
ssize_t rf_verbs_input(void *bytes, size_t room);

/* This side's end of a connected stream socket to the other. It is open until the side closes it or
 * ends, and link faults do not touch it. */
int rf_verbs_channel(void);

enum {
    RF_VERBS_FAILED_CALLS = 1 << 0,
    RF_VERBS_CM_ERRORS = 1 << 1,
    RF_VERBS_DEATHS = 1 << 2,
    RF_VERBS_LINK_FAULTS = 1 << 3,
    RF_VERBS_OTHER_DEVICES = 1 << 4,
};

/* Optional: define it as the kinds of fault that the mutator is to leave out. */
extern const unsigned rf_verbs_without;

enum {
    RF_VERBS_BAD_CLIENT = 1 << 0,
    RF_VERBS_BAD_SERVER = 1 << 1,
};

/* Optional: define it as the sides whose messages the search may change, as with --bad-peer. */
extern const unsigned rf_verbs_bad_peer;

/* Whether a message of this run has been changed. No code can know that a well-formed answer is
 * false, so a check that the answers are right must ask this first. */
int rf_verbs_peer_has_lied(void);

/* Optional: define either as another limit on one run. The first counts the sides' calls and the
 * device's pieces of work; the second, each byte that is read, sent or written. */
extern const unsigned long long rf_verbs_max_calls;
extern const unsigned long long rf_verbs_max_bytes;

#ifdef __cplusplus
}
#endif

#endif
