/* `whole_cases NAME [WORD]` runs one of these. It ends with status 0 if all is as on a real system.
 */
#ifndef TESTS_SPAWNED_CASES_H
#define TESTS_SPAWNED_CASES_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : unexpected(#condition, __LINE__))
__attribute__((noreturn)) void unexpected(const char *condition, int line);

struct whole_case {
    const char *name; /* NULL ends a table */
    void (*run)(const char *word);
};

extern const struct whole_case system_cases[];

#endif
