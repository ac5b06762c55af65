/* What all fuzz targets share: their environment variables, and a run with all plugins. */
#ifndef RF_TARGETS_HARNESS_H
#define RF_TARGETS_HARNESS_H

#include "sim/sim.h"

/* How a run ends, short of a finding. ROCEFUZZ_COUNTS has a counter for each, in this order. */
enum rf_ending {
    RF_NORMAL,
    RF_SIDE_FAILED, /* a side of a verbs workload has ended with a status other than 0 */
    RF_REFUSED,
    RF_CUT_SHORT,
    RF_ENDINGS,
};

/* The entry points that fuzzing engines call. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The commit that was built, or "unknown". */
extern const char rf_commit[];

/* The build gives each target its name, without "fuzz_". */
extern const char rf_target_name[];

/* Loads the plugins and opens the trace and the pcap file. It exits after ROCEFUZZ_DESCRIBE, and
 * on a broken set-up. `input` is "program" or "raw". */
void rf_harness_init(const char *name, const char *input, size_t max_len);

/* Puts flags that suit programs before the user's own, which therefore win. */
void rf_add_default_flags(int *argc, char ***argv);

/* The number of nodes of all runs from now on. */
void rf_harness_set_nodes(unsigned count);

/* The caller ends the run with rf_harness_end. */
struct rf_run *rf_harness_begin(void);
void rf_harness_end(struct rf_run *run);

/* For an input that is not run: one that is refused, or with NULL the empty one. libFuzzer starts
 * every process with that, so a bug in the usual set-up would otherwise block all other inputs. */
void rf_harness_pass_over(const char *why);

/* Counts a run, and explains any ending but the normal one. */
void rf_harness_conclude(enum rf_ending ending, const char *why);

/* Says, if asked to, what has become of an input. */
void rf_harness_explain(const char *verdict, const char *why);
bool rf_harness_explains(void);

/* Counts the runs' endings in a file from now on. It sets errno if it returns false. */
bool rf_count_endings(FILE *file);

/* Counts the protocol's transitions from now on, and appends them to a file at exit. */
void rf_count_transitions(FILE *file);

/* Logs the application's calls from now on, for `rocefuzz export-c`. */
void rf_log_calls(FILE *file);

/* A target may define this, to have it called when a sanitizer or libFuzzer is about to end it. */
void rf_after_fatal_report(void);

#endif
