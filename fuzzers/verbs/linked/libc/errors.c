/* The calls that print an error and exit. The C library's would go round our exit, and end the
 * fuzzer. Many programs use these names for something of their own, so the linker script gives each
 * to the function here only if nothing else has it. */
#include "verbs/libc/real.h"

#include <err.h>
#include <error.h>
#include <stdarg.h>
#include <stdlib.h>

/* Only the linker script refers to these. */
#pragma clang diagnostic ignored "-Wmissing-prototypes"
#pragma clang diagnostic ignored "-Wformat-nonliteral"

/* NOLINTBEGIN(clang-analyzer-valist.Unterminated) */

void rf_vb_verr(int status, const char *format, va_list values)
{
    vwarn(format, values);
    exit(status);
}

void rf_vb_verrx(int status, const char *format, va_list values)
{
    vwarnx(format, values);
    exit(status);
}

void rf_vb_err(int status, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    rf_vb_verr(status, format, values);
}

void rf_vb_errx(int status, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    rf_vb_verrx(status, format, values);
}

/* NOLINTEND(clang-analyzer-valist.Unterminated) */

static void report(int status, int number, const char *file, unsigned line, const char *format,
                   va_list values)
{
    char *text;

    if (vasprintf(&text, format, values) < 0)
        text = NULL;
    if (file)
        RF_VB_UNCHECKED(error_at_line)(0, number, file, line, "%s", text ? text : format);
    else
        RF_VB_UNCHECKED(error)(0, number, "%s", text ? text : format);
    free(text);
    if (status)
        exit(status);
}

void rf_vb_error(int status, int number, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    report(status, number, NULL, 0, format, values);
    va_end(values);
}

void rf_vb_error_at_line(int status, int number, const char *file, unsigned line,
                         const char *format, ...)
{
    va_list values;

    va_start(values, format);
    report(status, number, file, line, format, values);
    va_end(values);
}
