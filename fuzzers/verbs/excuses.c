#include "verbs/excuses.h"

#include "targets/harness.h"
#include "verbs/story.h"
#include "verbs/text.h"

#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>

#define OFFSET "+0x"

enum {
    MESSAGE_BYTES = 16 * RF_VB_STACK_TEXT,
    HEXADECIMAL = 16,
};

static char next_message[MESSAGE_BYTES];
static size_t used;

void rf_vb_say(const char *format, ...)
{
    va_list values;

    if (used >= sizeof(next_message))
        return;
    va_start(values, format);
    used += vsnprintf(next_message + used, sizeof(next_message) - used, format, values);
    va_end(values);
}

const char *rf_vb_take_message(void)
{
    const char *message = used ? next_message : "";

    used = 0;
    return message;
}

/* A workload may change the environment. */
static const char *keys;

__attribute__((constructor)) static void read_keys(void)
{
    const char *given = getenv("ROCEFUZZ_PASS_OVER");

    keys = given ? strdup(given) : NULL;
}

bool rf_vb_has_excuses(void)
{
    return keys && *keys;
}

static uint32_t key_of(const char *name, const char *message)
{
    uint32_t key = libdeflate_crc32(0, name, strlen(name));

    for (const char *at = message; *at && !rf_vb_after(at, "\n" RF_VB_ASIDE); at++) {
        const char *digits = *at == *OFFSET ? rf_vb_after(at, OFFSET) : NULL;
        size_t count = digits ? strspn(digits, "0123456789abcdef") : 0;

        if (count && digits[count] == ')')
            key = libdeflate_crc32(key, digits, count);
    }
    return key;
}

static bool is_listed(uint32_t key)
{
    char *end;

    for (const char *at = keys;; at = end) {
        unsigned long listed = strtoul(at, &end, HEXADECIMAL);

        if (end == at || listed == key)
            return end != at;
    }
}

bool rf_vb_passes_over(const struct rf_vb_side *side, const char *name, const char *message)
{
    if (rf_vb_is_unjudged(side))
        return true;

    uint32_t key = rf_vb_has_excuses() ? key_of(name, message) : 0;
    char text[sizeof("ffffffff")];

    if (!rf_vb_has_excuses() || !is_listed(key)) {
        rf_vb_tell_side(side);
        return false;
    }
    snprintf(text, sizeof(text), "%x", key);
    rf_harness_explain("passed over", text);
    return true;
}
