/* kv_client HOST PORT KEY[=VALUE]... puts or gets each key, and prints what it then holds. */
#include "kv.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_reply(void *context, const struct kv_message *reply)
{
    (void)context;
    printf("%u=%.*s\n", reply->key, reply->length, (const char *)reply->value);
}

static int parse(const char *word, struct kv_message *request)
{
    char *end;
    unsigned long key = strtoul(word, &end, 0);
    size_t length = *end ? strlen(end + 1) : 0;

    if (end == word || key >= KV_KEYS || (*end && *end != '=') || length > KV_MAX_VALUE) {
        fprintf(stderr, "kv_client: %s: keys are below %d, and values have up to %d bytes\n", word,
                KV_KEYS, KV_MAX_VALUE);
        return -1;
    }
    *request =
        (struct kv_message){.operation = *end ? KV_PUT : KV_GET, .key = key, .length = length};
    memcpy(request->value, end + 1, length);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: kv_client HOST PORT KEY[=VALUE]...\n", stderr);
        return 2;
    }

    struct kv_client *client = kv_connect(argv[1], argv[2], KV_MAX_WINDOW);
    struct kv_message request;
    int error = 0;

    if (!client) {
        fputs("kv_client: cannot connect\n", stderr);
        return 1;
    }
    for (int i = 3; i < argc && !error; i++)
        error = parse(argv[i], &request) || kv_submit(client, &request, print_reply, NULL);
    if (kv_flush(client)) {
        fputs("kv_client: the connection is lost\n", stderr);
        error = 1;
    }
    kv_close(client);
    return error;
}
