/* The store as a verbs workload. Each record of input is a batch: a byte that gives the window, if
 * the client has to connect, and then a byte for each request. */
#include "kv.h"

#include <rocefuzz/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PORT "7471"

enum {
    MAX_BATCH = 12,
};

int rf_verbs_server(void)
{
    struct kv_server *server = kv_listen(PORT);

    if (!server)
        return 0;
    /* The client waits for this byte, and its end closes the channel. */
    if (write(rf_verbs_channel(), "", 1) == 1)
        kv_serve(server, rf_verbs_channel());
    kv_stop(server);
    return 0;
}

/* What each key holds, as far as the replies on this connection have shown. */
static struct kv_message known[KV_KEYS];
static bool is_known[KV_KEYS];

static void check_reply(void *context, const struct kv_message *reply)
{
    const struct kv_message *request = context;
    const struct kv_message *expected =
        request->operation == KV_PUT ? request : &known[request->key];

    /* A server that lies may give any value. */
    if (!rf_verbs_peer_has_lied() && (request->operation == KV_PUT || is_known[request->key]) &&
        (reply->length != expected->length ||
         memcmp(reply->value, expected->value, reply->length) != 0))
        abort();
    known[request->key] = *reply;
    is_known[request->key] = true;
}

static int run_batch(struct kv_client *client, const uint8_t *bytes, ssize_t count)
{
    struct kv_message requests[MAX_BATCH];

    for (ssize_t i = 0; i < count; i++) {
        requests[i] = (struct kv_message){.operation = bytes[i] % 2 ? KV_PUT : KV_GET,
                                          .key = bytes[i] / 2 % KV_KEYS,
                                          .length = bytes[i] % (KV_MAX_VALUE + 1)};
        memset(requests[i].value, bytes[i], requests[i].length);
        if (kv_submit(client, &requests[i], check_reply, &requests[i]))
            return -1;
    }
    return kv_flush(client);
}

int rf_verbs_client(void)
{
    struct kv_client *client = NULL;
    uint8_t record[1 + MAX_BATCH];
    ssize_t length;

    if (read(rf_verbs_channel(), record, 1) != 1)
        return 0;
    while ((length = rf_verbs_input(record, sizeof(record))) >= 0) {
        if (!client && length > 0) {
            client = kv_connect(RF_VERBS_SERVER_ADDRESS, PORT, 1 + record[0] % (KV_MAX_WINDOW + 1));
            memset(is_known, 0, sizeof(is_known));
        }
        if (client && (length == 0 || run_batch(client, record + 1, length - 1))) {
            kv_close(client);
            client = NULL;
        }
    }
    if (client)
        kv_close(client);
    return 0;
}
