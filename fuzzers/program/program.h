/* Reads and runs programs. */
#ifndef RF_PROGRAM_PROGRAM_H
#define RF_PROGRAM_PROGRAM_H

#include "program.pb-c.h"
#include "sim/sim.h"

#define RF_PROGRAM_VERSION 1

/* Decodes and checks a program, which stays valid until the next call. Fails with -EBADMSG, -E2BIG
 * past a limit, -ENOTSUP for an unknown version, or -ENOENT for a plugin or an operation that is
 * not registered; *why then names the cause, in static storage. For one thread only. */
ROCE_MUST_USE int rf_program_decode(const uint8_t *data, size_t size,
                                    const Rocefuzz__Program **program, const char **why);

/* Runs a program in a new run, from its set-up until its objects are destroyed; the caller then
 * calls rf_sim_finish. `partner` is for a set-up that names none. Returns why the run was cut
 * short, in static storage, or NULL. */
const char *rf_program_run(struct rf_run *run, const Rocefuzz__Program *program,
                           Rocefuzz__Pair__Partner partner);

#endif
