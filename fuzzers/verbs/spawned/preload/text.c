/* A sanitizer would check the C library's, and cannot do so while it starts or reports. */
#include "verbs/spawned/preload/preload.h"

enum {
    DECIMAL = 10,
};

__asm__(".hidden memcpy, memset, memcmp, strlen");

void *memcpy(void *to, const void *from, size_t length)
{
    void *at = to;

    __asm__ volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(length) : : "memory");
    return to;
}

void *memset(void *to, int value, size_t length)
{
    void *at = to;

    __asm__ volatile("rep stosb" : "+D"(at), "+c"(length) : "a"(value) : "memory");
    return to;
}

int memcmp(const void *one, const void *other, size_t length)
{
    const uint8_t *a = one;
    const uint8_t *b = other;

    while (length && *a == *b)
        a++, b++, length--;
    return length ? *a - *b : 0;
}

size_t strlen(const char *text)
{
    size_t length = 0;

    while (text[length])
        length++;
    return length;
}

char *rf_pl_append(char *buffer, const char *text)
{
    char *end = buffer + strlen(buffer);

    while (*text && end < buffer + PATH_MAX - 1)
        *end++ = *text++;
    *end = '\0';
    return buffer;
}

char *rf_pl_append_number(char *buffer, unsigned long number)
{
    char digits[sizeof("18446744073709551615")] = "";
    char *first = digits + sizeof(digits) - 1;

    do
        *--first = (char)('0' + number % DECIMAL);
    while (number /= DECIMAL);
    return rf_pl_append(buffer, first);
}
