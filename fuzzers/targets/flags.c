/* libFuzzer's defaults make a target for programs half as fast as `rocefuzz fuzz` does. */
#include "targets/harness.h"

#include <stdlib.h>
#include <string.h>

/* rocefuzz_add_executable defines it, except for another engine, which takes flags for files. */
extern const char rf_target_has_libfuzzer[] __attribute__((weak));

enum {
    MAX_ADDED = 2
};

static bool has_seed(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        if (strncmp(words[i], "-seed=", strlen("-seed=")) == 0)
            return true;
    }
    return false;
}

void rf_add_default_flags(int *argc, char ***argv)
{
    static char **words;
    int count = 1;

    if (!rf_target_has_libfuzzer || !argc || *argc < 1)
        return;
    words = (char **)calloc(*argc + MAX_ADDED + 1, sizeof(*words));
    if (!words)
        rf_fatal("out of memory");
    words[0] = (*argv)[0];
    words[count++] = "-entropic_feature_frequency_threshold=8";
    /* With this, two runs drift apart, and whoever gives a seed wants them alike. */
    if (!has_seed(*argc, *argv))
        words[count++] = "-entropic_scale_per_exec_time=1";
    memcpy((void *)(words + count), (const void *)(*argv + 1), (*argc - 1) * sizeof(*words));
    *argc += count - 1;
    *argv = words;
}
