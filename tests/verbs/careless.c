/* A workload whose client leaves everything to the end of its process, and which has limits of its
 * own. CARELESS_WRITES and CARELESS_BYTES say how often and how much the server writes. */
#include <rdma/rdma_cma.h>
#include <rocefuzz/verbs.h>
#include <stdlib.h>
#include <unistd.h>

const unsigned long long rf_verbs_max_calls = 1000;
const unsigned long long rf_verbs_max_bytes = 100000;

int rf_verbs_client(void)
{
    void *volatile block = malloc(1);

    return !block || !rdma_create_event_channel(); /* NOLINT(clang-analyzer-unix.Malloc) */
}

static long setting(const char *name)
{
    const char *value = getenv(name);

    return value ? strtol(value, NULL, 0) : 0;
}

int rf_verbs_server(void)
{
    static const char block[1000];
    int ends[2];

    if (pipe(ends))
        return 1;
    for (long i = setting("CARELESS_WRITES"); i > 0; i--)
        (void)!write(ends[1], block, setting("CARELESS_BYTES"));
    return 0;
}
