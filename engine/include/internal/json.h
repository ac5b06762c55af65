/* Writes JSON objects to a stream, one a line. The caller checks the stream for errors.
 *
 * `key` is a member's name, which needs no escaping. It is NULL for an element of an array, and for
 * the outermost object. */
#ifndef ROCE_INTERNAL_JSON_H
#define ROCE_INTERNAL_JSON_H

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

/* Start from zeroes, and set `file`. */
struct json {
    FILE *file;
    unsigned depth;
    bool needs_comma;
};

static inline void json_key(struct json *json, const char *key)
{
    if (json->needs_comma)
        fputc(',', json->file);
    if (key)
        fprintf(json->file, "\"%s\":", key);
    json->needs_comma = true;
}

/* `bracket` is '{' or '['. */
static inline void json_open(struct json *json, const char *key, char bracket)
{
    json_key(json, key);
    fputc(bracket, json->file);
    json->depth++;
    json->needs_comma = false;
}

/* `bracket` is '}' or ']'. Closing the outermost object ends the line. */
static inline void json_close(struct json *json, char bracket)
{
    fputc(bracket, json->file);
    json->needs_comma = --json->depth > 0;
    if (!json->depth)
        fputc('\n', json->file);
}

static inline void json_number(struct json *json, const char *key, uint64_t value)
{
    json_key(json, key);
    fprintf(json->file, "%" PRIu64, value);
}

/* Each byte that is not printable ASCII is escaped by itself, so any bytes give valid JSON. */
static inline void json_string(struct json *json, const char *key, const char *value)
{
    json_key(json, key);
    fputc('"', json->file);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            fprintf(json->file, "\\u%04x", *c);
        else
            fputc(*c, json->file);
    }
    fputc('"', json->file);
}

/* A string of two hexadecimal digits for each byte. It is empty if `bytes` is NULL. */
static inline void json_hex(struct json *json, const char *key, const uint8_t *bytes, size_t length)
{
    json_key(json, key);
    fputc('"', json->file);
    for (size_t i = 0; bytes && i < length; i++) {
        fputc("0123456789abcdef"[bytes[i] >> 4], json -> file);
        fputc("0123456789abcdef"[bytes[i] & 0xf], json -> file);
    }
    fputc('"', json->file);
}

/* A member of a struct, under its own name. */
#define JSON_FIELD(json, from, name) json_number(json, #name, (from)->name)

#endif
