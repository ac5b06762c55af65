#include "verbs/libc/real.h"

/* A sanitizer that is starting up calls this, so it must not need one. */
__attribute__((no_sanitize("address"))) void *rf_vb_look_up(void *first, const char *name)
{
    struct rf_vb_task *task = rf_vb_enter(); /* what dlsym allocates is no side's */
    void *found = first ? first : dlsym(RTLD_NEXT, name);

    rf_vb_caller = task;
    return found;
}
