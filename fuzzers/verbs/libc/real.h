/* This folder defines functions of the C library, for the whole target. They serve a workload's
 * tasks, and pass everyone else's calls on. */
#ifndef RF_VERBS_LIBC_REAL_H
#define RF_VERBS_LIBC_REAL_H

#include "verbs/world.h"

#include <dlfcn.h>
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

/* Turns a negative errno into -1, and sets errno. */
static inline long rf_vb_result(long result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

/* In nanoseconds; NULL, and a time beyond any run, give ROCE_NEVER. */
uint64_t rf_vb_span(const struct timespec *time);
/* How long it is until a time. */
uint64_t rf_vb_until(const struct rf_vb_task *task, const struct timespec *time);

#endif
