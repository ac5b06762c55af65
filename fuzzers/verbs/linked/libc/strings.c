/* The strings that the C library would allocate for its caller. They come from the side's heap, so
 * that they go with a side that is killed. Each that stayed would cost a search for leaks, and
 * libFuzzer gives those up after 1,000 in vain. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A shared library keeps the C library's, since it may cache the result. */
__asm__(".hidden asprintf, vasprintf, __asprintf, __asprintf_chk, __vasprintf_chk");

__attribute__((format(printf, 3, 4))) int __asprintf_chk(char **text, int level, const char *format,
                                                         ...);
__attribute__((format(printf, 3, 0))) int __vasprintf_chk(char **text, int level,
                                                          const char *format, va_list values);

int vasprintf(char **text, const char *format, va_list values)
{
    va_list copy;

    va_copy(copy, values);

    int length = vsnprintf(NULL, 0, format, copy);

    va_end(copy);
    *text = length < 0 ? NULL : malloc((size_t)length + 1);
    return *text ? vsnprintf(*text, (size_t)length + 1, format, values) : -1;
}

int __vasprintf_chk(char **text, int level, const char *format, va_list values)
{
    (void)level;
    return vasprintf(text, format, values);
}

int asprintf(char **text, const char *format, ...)
{
    va_list values;

    va_start(values, format);

    int length = vasprintf(text, format, values);

    va_end(values);
    return length;
}

int __asprintf(char **text, const char *format, ...) __attribute__((alias("asprintf")));

int __asprintf_chk(char **text, int level, const char *format, ...)
{
    va_list values;

    (void)level;
    va_start(values, format);

    int length = vasprintf(text, format, values);

    va_end(values);
    return length;
}
