#include "verbs/libc/real.h"

/* A sanitizer that is starting up calls this, so it must not need one. */
__attribute__((no_sanitize("address"))) void *rf_vb_look_up(void *first, const char *name)
{
    return first ? first : dlsym(RTLD_NEXT, name);
}
