/* Comparing texts without the C library, whose comparisons would feed the fuzzer. */
#ifndef RF_VERBS_TEXT_H
#define RF_VERBS_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* What follows `start` in a text, or NULL. */
static inline const char *rf_vb_after(const char *text, const char *start)
{
    while (*start && *text == *start)
        text++, start++;
    return *start ? NULL : text;
}

static inline bool rf_vb_same(const char *text, const char *other)
{
    const char *rest = rf_vb_after(text, other);

    return rest && !*rest;
}

#endif
