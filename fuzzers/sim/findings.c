/* How a finding is reported, or caught by a test. */
#include "sim/run.h"

#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#pragma weak rf_before_finding

enum {
    BROKEN_SETUP_STATUS = 2
};

static _Thread_local jmp_buf *catcher;
static _Thread_local const char *caught;

const char *rf_sim_catch(void (*action)(void *context), void *context)
{
    jmp_buf *outer = catcher;
    jmp_buf here;

    catcher = &here;
    if (!setjmp(here)) {
        action(context);
        caught = NULL;
    }
    catcher = outer;
    return caught;
}

void rf_report(struct rf_run *run, const char *name, const char *format, va_list values)
{
    if (catcher) {
        caught = name;
        longjmp(*catcher, 1);
    }
    fflush(stdout);
    if (rf_before_finding)
        rf_before_finding();
    fprintf(stderr, "ASSERTION FAILED: %s\n", name);
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wformat-nonliteral"
    vfprintf(stderr, format, values);
#pragma clang diagnostic pop
    fputc('\n', stderr);
    if (run)
        rf_sim_trace_finding(run, name);
}

__attribute__((format(printf, 3, 4))) static void report(struct rf_run *run, const char *name,
                                                         const char *format, ...)
{
    va_list values;

    va_start(values, format);
    rf_report(run, name, format, values);
    va_end(values);
}

void rf_hook_check_failed(void *context, const char *name, uint64_t value)
{
    struct rf_node *node = context;

    report(node->run, name, "node=%u value=%#" PRIx64, node->index, value);
}

__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

void rf_show_leaks(void)
{
    if (__lsan_do_recoverable_leak_check && !catcher)
        __lsan_do_recoverable_leak_check();
}

void rf_flush(FILE *file, const char *what)
{
    if (!fflush(file) && !ferror(file))
        return;

    char text[BUFSIZ];

    snprintf(text, sizeof(text), "cannot write %s: %s", what, strerror(errno));
    rf_fatal(text);
}

void rf_fatal(const char *why)
{
    fflush(stdout);
    fprintf(stderr, "rocefuzz: broken set-up: %s\n", why);
    /* libFuzzer would take a call of exit for a finding. */
    _Exit(BROKEN_SETUP_STATUS);
}
