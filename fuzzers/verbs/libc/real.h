/* This folder defines functions of the C library, for the whole target. They serve a workload's
 * tasks, and pass everyone else's calls on. */
#ifndef RF_VERBS_LIBC_REAL_H
#define RF_VERBS_LIBC_REAL_H

#include "verbs/backend.h"
#include "verbs/failures.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <time.h>

#define RF_VB_LOOK_UP(name, first)                                                                 \
    (__extension__({                                                                               \
        static void *found;                                                                        \
        (__typeof__(&(name)))(found ? found : (found = rf_vb_look_up(first, #name)));              \
    }))

/* The function that ours hides: a sanitizer's, or else the C library's. */
#define RF_VB_REAL(name)                                                                           \
    (__extension__({                                                                               \
        extern char __interceptor_##name[] __attribute__((weak));                                  \
        RF_VB_LOOK_UP(name, __interceptor_##name);                                                 \
    }))

/* The C library's, in any case. */
#define RF_VB_UNCHECKED(name) RF_VB_LOOK_UP(name, NULL)

/* Some C libraries have an older kind of condition variable too, which dlsym may prefer. */
#define RF_VB_REAL_COND(name) RF_VB_LOOK_UP(name, dlvsym(RTLD_NEXT, #name, "GLIBC_2.3.2"))

void *rf_vb_look_up(void *first, const char *name);

/* For a name that programs may well define themselves. Their definition then counts. A sanitizer's
 * would too, so this does not suit a function that one intercepts. */
#define RF_VB_REPLACEABLE __attribute__((weak))

/* The form of a function that only passes its call on. Its name in C differs from its symbol, so
 * that no prototype is in its way. The first six integers or pointers are in registers. */
typedef long rf_vb_untyped(long, long, long, long, long, long);

#define RF_VB_DEFINE_UNTYPED(name)                                                                 \
    rf_vb_untyped rf_vb_untyped_##name __asm__(#name);                                             \
    long rf_vb_untyped_##name(long a, long b, long c, long d, long e, long f)

#define RF_VB_REAL_UNTYPED(name)                                                                   \
    (__extension__({                                                                               \
        extern char __interceptor_##name[] __attribute__((weak));                                  \
        static void *found;                                                                        \
        (rf_vb_untyped *)(found ? found : (found = rf_vb_look_up(__interceptor_##name, #name)));   \
    }))

/* Leaves no frame, so the callee finds the caller's return address and further arguments. */
#define RF_VB_JUMP(function) __attribute__((musttail)) return (function)(a, b, c, d, e, f)

static inline bool rf_vb_needs_mode(int open_flags)
{
    return (open_flags & O_CREAT) || (open_flags & O_TMPFILE) == O_TMPFILE;
}

static inline long rf_vb_result_of(const char *call, long result)
{
    if (result >= 0)
        return result;
    rf_vb_note_error(call, (int)-result);
    errno = (int)-result;
    return -1;
}

/* Turns a negative errno into -1, and sets errno. */
#define rf_vb_result(result) rf_vb_result_of(__func__, result)

/* resources.c: real descriptors, streams and mappings. */

void rf_vb_track_fd(struct rf_vb_side *side, int fd);
void rf_vb_untrack_fd(struct rf_vb_side *side, int fd);
void rf_vb_resources_end(struct rf_vb_side *side);
/* Where the side unmapped a part of this range, or NULL. */
const struct rf_vb_stack *rf_vb_unmapped(const struct rf_vb_side *side, uint64_t address,
                                         uint64_t length);

/* process.c: keeps the fuzzing engine's signal handlers out of the workload's world. */
void rf_vb_guard_signals(void);

/* In nanoseconds; NULL, and a time beyond any run, give ROCE_NEVER. */
uint64_t rf_vb_span(const struct timespec *time);
/* How long it is until a time. */
uint64_t rf_vb_until(const struct rf_vb_task *task, const struct timespec *time);

#endif
