/* ROCEFUZZ_COUNTS: how the runs have ended, in a mapped file, which is up to date after a crash. */
#include "targets/harness.h"

#include <sys/mman.h>
#include <unistd.h>

static uint64_t *counts;

bool rf_count_endings(FILE *file)
{
    const size_t size = RF_ENDINGS * sizeof(*counts);

    if (ftruncate(fileno(file), size))
        return false;

    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);

    counts = mapped == MAP_FAILED ? NULL : mapped;
    return counts;
}

void rf_harness_conclude(enum rf_ending ending, const char *why)
{
    static const char *const names[RF_ENDINGS] = {
        [RF_SIDE_FAILED] = "side failed", [RF_REFUSED] = "refused", [RF_CUT_SHORT] = "cut short"};

    if (counts)
        counts[ending]++;
    if (ending != RF_NORMAL)
        rf_harness_explain(names[ending], why);
}
