/* The library's destroying calls wait on a condition variable, until the program has acknowledged
 * each event that it has read. */
#include "exec/preload/preload.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 10, /* with another thread, which may yet acknowledge */
    OWN_THREADS = 2,       /* the one that waits, and the engine's */
    TEXT_BYTES = 256,
};

static __thread struct {
    struct roce_uverbs_object object;
    const char *noun;
    const char *call; /* NULL unless a wait may follow */
} destroyed __attribute__((tls_model("initial-exec")));

void roce_note_destroyed(const struct roce_uverbs_object *object, const char *noun,
                         const char *call)
{
    destroyed.object = *object;
    destroyed.noun = noun;
    destroyed.call = call;
}

static bool is_only_thread(void)
{
    DIR *folder = opendir("/proc/self/task");
    int count = 0;

    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count <= OWN_THREADS;
}

static void report(const char *how_long)
{
    struct roce_visit visit = roce_visit_begin();
    char text[TEXT_BYTES];
    struct roce_stack call;

    snprintf(text, sizeof(text),
             "%s %s: %s #%u has given %u events, and another number was acknowledged",
             destroyed.call, how_long, destroyed.noun, destroyed.object.handle,
             destroyed.object.events);
    roce_trace_call(&call);
    roce_report_misuse(ROCE_CHECK_UNACKNOWLEDGED, text, &call);
    destroyed.call = NULL;
    roce_visit_end(visit);
}

/* Some C libraries have an older kind of condition variable too, which dlsym may prefer. */
static __typeof__(&pthread_cond_wait) next_wait(void)
{
    static void *found;

    if (!__atomic_load_n(&found, __ATOMIC_RELAXED))
        __atomic_store_n(&found, dlvsym(RTLD_NEXT, "pthread_cond_wait", "GLIBC_2.3.2"),
                         __ATOMIC_RELAXED);
    return roce_next(&found, "pthread_cond_wait");
}

ROCE_EXPORT int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    struct timespec end;

    if (destroyed.call && !roce_is_in_rdma_core(__builtin_return_address(0)))
        destroyed.call = NULL;
    if (!destroyed.call)
        return next_wait()(cond, mutex);
    if (is_only_thread()) {
        report("waits for ever");
        fflush(NULL);
        _exit(EXIT_FAILURE);
    }
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += PATIENCE_SECONDS;
    /* To the library, a return is only a reason to count again. */
    if (pthread_cond_timedwait(cond, mutex, &end) == ETIMEDOUT)
        report("has waited for 10 s");
    return 0;
}
