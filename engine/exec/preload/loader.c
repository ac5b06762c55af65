/* Loading the engine, and telling it of forks and of the exit. */
#include "exec/preload/preload.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__thread bool roce_inside;
const struct roce_calls *_Atomic roce_engine_calls;

static pid_t own_process;
static __thread struct roce_visit forking __attribute__((tls_model("initial-exec")));
static __thread bool holds_fork_locks __attribute__((tls_model("initial-exec")));

extern size_t __sanitizer_get_allocated_size(const volatile void *memory) __attribute__((weak));

void *roce_next(void **cache, const char *name)
{
    void *next = __atomic_load_n(cache, __ATOMIC_RELAXED);

    if (!next) {
        int saved_errno = errno;

        next = dlsym(RTLD_NEXT, name);
        __atomic_store_n(cache, next, __ATOMIC_RELAXED);
        errno = saved_errno;
    }
    return next;
}

struct roce_visit roce_visit_begin(void)
{
    struct roce_visit visit = {.saved_errno = errno};

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit.cancel_state);
    roce_inside = true;
    return visit;
}

void roce_visit_end(struct roce_visit visit)
{
    roce_inside = false;
    pthread_setcancelstate(visit.cancel_state, NULL);
    errno = visit.saved_errno;
}

bool roce_in_own_process(void)
{
    return getpid() == own_process;
}

bool roce_program_is_sanitized(void)
{
    return __sanitizer_get_allocated_size != NULL;
}

/* A sanitizer that forks its symbolizer from within the engine holds the locks already. */
static void before_fork(void)
{
    holds_fork_locks = !roce_inside;
    if (!holds_fork_locks)
        return;
    forking = roce_visit_begin();
    roce_engine_calls->before_fork();
    roce_regions_lock();
}

static void after_fork(bool in_child)
{
    if (!holds_fork_locks)
        return;
    if (in_child)
        own_process = getpid();
    roce_regions_unlock();
    roce_engine_calls->after_fork(in_child);
    roce_visit_end(forking);
}

static void after_fork_in_parent(void)
{
    after_fork(false);
}

static void after_fork_in_child(void)
{
    after_fork(true);
}

static void finish(int status, void *unused)
{
    struct roce_visit visit = roce_visit_begin();

    (void)status;
    (void)unused;
    roce_engine_calls->finish();
    roce_visit_end(visit);
}

/* The destructors of the program's libraries come after ours, and may still use the device. A
 * handler that is added now runs after them all. */
__attribute__((destructor)) static void finish_last(void)
{
    if (roce_engine_calls && !roce_inside && roce_in_own_process() && on_exit(finish, NULL))
        finish(0, NULL);
}

static void adopt_thread(void)
{
    roce_inside = true;
}

static void *open_neighbour(const char *name, int flags)
{
    char path[PATH_MAX];
    Dl_info self;

    if (!dladdr(&own_process, &self))
        return NULL;

    const char *slash = strrchr(self.dli_fname, '/');

    snprintf(path, sizeof(path), "%.*s%s", slash ? (int)(slash + 1 - self.dli_fname) : 0,
             self.dli_fname, name);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL | flags);
}

static void load(void)
{
    static const struct roce_services services = {
        .claim_file = roce_claim_file,
        .adopt_thread = adopt_thread,
        .watch = roce_watch,
        .unwatch = roce_unwatch,
        .copy_from = roce_copy_from,
        .copy_to = roce_copy_to,
        .report = roce_report_misuse,
        .trace_call = roce_trace_call,
        .fail_run = roce_fail_run,
        .has_failed = roce_has_failed,
        .destroyed = roce_note_destroyed,
    };
    bool sanitize = ROCE_SANITIZED_ENGINE[0] && !roce_program_is_sanitized();
    /* Deep binding gives the engine, and only the engine, the sanitizer's allocator and
     * interceptors. */
    void *library = sanitize ? open_neighbour(ROCE_SANITIZED_ENGINE, RTLD_DEEPBIND)
                             : open_neighbour(ROCE_PLAIN_ENGINE, 0);
    __typeof__(&roce_exec_start) start = library ? dlsym(library, "roce_exec_start") : NULL;
    void *frame;

    if (!start) {
        dprintf(STDERR_FILENO, "rocefuzz exec: cannot load the engine: %s\n", dlerror());
        return;
    }

    int error = roce_record_open();

    if (error) {
        dprintf(STDERR_FILENO, "rocefuzz exec: cannot open the record of findings: %s\n",
                strerror(-error));
        return;
    }
    /* Its first call loads a library, which must not happen inside free. */
    backtrace(&frame, 1);
    own_process = getpid();
    roce_engine_calls = start(&services);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

const struct roce_calls *roce_load_engine(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return roce_engine_calls;
}
