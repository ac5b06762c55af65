/* The wire rules, applied to a capture. */
#ifndef ROCEFUZZ_CAPTURE_CHECK_H
#define ROCEFUZZ_CAPTURE_CHECK_H

#include "findings.h"

struct rf_tally {
    uint64_t packets;
    uint64_t first_frame;
};

struct rf_verdict {
    struct rf_findings findings;
    uint64_t judged;        /* packets that at least one rule was applied to */
    uint64_t partly_judged; /* those of them that another rule could not be applied to */
    struct rf_tally remarks[RF_REMARK_COUNT];
};

/* Fills in the verdict, whose findings the memory owns. Fails as rf_capture_read does; after -EIO
 * the verdict is that on the frames before the damage. */
int rf_capture_check(struct rf_capture *capture, struct rf_memory *memory,
                     struct rf_verdict *verdict);

#endif
