#include "sim/arguments.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS " ,\t\n"

enum {
    MAX_MESSAGE = 1024,
    MAX_QUOTED = 64,
    DECIMAL = 10,
};

struct word {
    const char *start;
    size_t length;
};

static rf_value_namer *name_value;
static char message[MAX_MESSAGE];

void rf_set_value_namer(rf_value_namer *namer)
{
    name_value = namer;
}

const char *rf_value_name(const struct rf_operation *operation, size_t argument, uint64_t value)
{
    return name_value ? name_value(operation, argument, value) : NULL;
}

static bool spells(struct word word, const char *name)
{
    return strlen(name) == word.length && strncmp(word.start, name, word.length) == 0;
}

static void complain(const char *owner, const char *lacks, struct word word)
{
    snprintf(message, sizeof(message), "%s %s '%.*s'; it takes", owner, lacks,
             word.length < MAX_QUOTED ? (int)word.length : MAX_QUOTED, word.start);
}

static void offer(const char *choice, bool is_first)
{
    size_t used = strlen(message);

    snprintf(message + used, sizeof(message) - used, "%s %s", is_first ? "" : ",", choice);
}

static bool read_value(const struct rf_operation *operation, size_t argument, struct word word,
                       uint64_t *value)
{
    const char *name;

    complain(operation->arguments[argument].name, "cannot be", word);
    for (*value = 0; (name = rf_value_name(operation, argument, *value)); ++*value) {
        if (spells(word, name))
            return true;
        offer(name, !*value);
    }
    if (!*value)
        offer("a whole number", true);
    errno = 0;
    *value = strtoull(word.start, NULL, DECIMAL);
    return word.length && strspn(word.start, "0123456789") == word.length && !errno;
}

static bool read_argument(const struct rf_operation *operation, struct word word,
                          uint64_t *arguments)
{
    struct word name = {word.start, strcspn(word.start, "=" SEPARATORS)};
    size_t taken = name.length + (name.length < word.length);

    complain(operation->name, "has no argument", name);
    for (size_t i = 0; i < RF_MAX_ARGUMENTS && operation->arguments[i].name; i++) {
        if (spells(name, operation->arguments[i].name))
            return read_value(operation, i, (struct word){word.start + taken, word.length - taken},
                              &arguments[i]);
        offer(operation->arguments[i].name, !i);
    }
    return false;
}

const char *rf_read_arguments(const struct rf_operation *operation, const char *text,
                              uint64_t *arguments)
{
    while (text && *(text += strspn(text, SEPARATORS))) {
        struct word word = {text, strcspn(text, SEPARATORS)};

        if (!read_argument(operation, word, arguments))
            return message;
        text += word.length;
    }
    return NULL;
}
