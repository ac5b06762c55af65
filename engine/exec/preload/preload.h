/* The library that stands between a program and its C library. It is loaded into every process of
 * the tree, so until the device is opened it only passes calls on. */
#ifndef ROCE_EXEC_PRELOAD_H
#define ROCE_EXEC_PRELOAD_H

#include "exec/bridge.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

/* The definition of a function that ours hides. */
#define ROCE_NEXT(name)                                                                            \
    (__extension__({                                                                               \
        static void *found;                                                                        \
        (__typeof__(&(name)))roce_next(&found, #name);                                             \
    }))

void *roce_next(void **cache, const char *name);

/* Exports a function of this file under another name that the C library has for it. */
#define ROCE_ALIAS(name, usual)                                                                    \
    ROCE_EXPORT extern __typeof__(usual) roce_alias_##name __asm__(#name)                          \
        __attribute__((alias(#usual)))

/* Set while a thread runs our own code, whose calls of the C library are left alone. */
extern __thread bool roce_inside __attribute__((tls_model("initial-exec")));

/* A visit to the engine keeps errno, and cannot be cancelled. */
struct roce_visit {
    int saved_errno;
    int cancel_state;
};

struct roce_visit roce_visit_begin(void);
void roce_visit_end(struct roce_visit visit);

/* NULL until the engine is loaded. */
extern const struct roce_calls *_Atomic roce_engine_calls;
/* Loads it, during a visit. Gives NULL after saying why it cannot. */
const struct roce_calls *roce_load_engine(void);
/* False in the child of a vfork, whose memory is its parent's. */
bool roce_in_own_process(void);
/* Whether the program itself was built with a sanitizer. */
bool roce_program_is_sanitized(void);

/* files.c. Opening returns a descriptor, or -1 with errno set. */
int roce_open_device(enum roce_file_kind kind);
int roce_claim_file(int fd);
bool roce_is_device(int fd);
/* The C library is about to close a stream's descriptor. */
void roce_release_stream(FILE *stream);

/* regions.c: the services of the same names, and their part in a fork. */
void roce_watch(uint32_t region, uint64_t address, uint64_t length, bool on_demand);
void roce_unwatch(uint32_t region);
int roce_copy_from(const struct roce_memory_access *access, void *bytes);
int roce_copy_to(const struct roce_memory_access *access, const void *bytes);
void roce_regions_lock(void);
void roce_regions_unlock(void);

/* A part of a region that the program has given back, and where it did so. */
struct roce_loss {
    struct roce_loss *next;
    uint64_t start;
    uint64_t end;
    bool unmapped;
    int depth;
    void *stack[ROCE_STACK_DEPTH];
};

/* record.c. Opening fails with a negative errno; the last two are the services of these names. */
int roce_record_open(void);
void roce_fail_run_at(const char *name, const char *stack);
void roce_fail_run(const char *name);
bool roce_has_failed(const char *name);

/* report.c: prints a finding and fails the run. Without a loss, the program's ASan objects. */
void roce_report(const struct roce_memory_access *access, bool writing, uint64_t region_start,
                 uint64_t region_end, const struct roce_loss *loss);
/* The services `report` and `trace_call`. */
void roce_report_misuse(const char *name, const char *text, const struct roce_stack *call);
void roce_trace_call(struct roce_stack *call);
bool roce_is_in_rdma_core(const void *code);

/* waits.c: the service `destroyed`. */
void roce_note_destroyed(const struct roce_uverbs_object *object, const char *noun,
                         const char *call);

#endif
