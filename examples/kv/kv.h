/* A key-value store over RDMA. Calls that can fail return -1, or NULL. */
#ifndef KV_H
#define KV_H

#include <stdint.h>

enum {
    KV_KEYS = 16,
    KV_MAX_VALUE = 60,
    KV_MAX_WINDOW = 4, /* the server rejects a client that wants more requests under way */
};

enum kv_operation {
    KV_GET,
    KV_PUT,
};

/* A request, or its reply, which has the value that the key then has. */
struct kv_message {
    uint8_t tag;
    uint8_t operation;
    uint8_t key;
    uint8_t length;
    uint8_t value[KV_MAX_VALUE];
};

struct kv_server;
struct kv_client;

struct kv_server *kv_listen(const char *port);
/* Serves until stop_fd is readable. */
int kv_serve(struct kv_server *server, int stop_fd);
void kv_stop(struct kv_server *server);

typedef void kv_callback(void *context, const struct kv_message *reply);

struct kv_client *kv_connect(const char *host, const char *port, uint8_t window);
/* Waits for room in the window, and sends. Replies come in order, within this call and the next.
 * After a failure of either, the client can only be closed. */
int kv_submit(struct kv_client *client, const struct kv_message *request, kv_callback *callback,
              void *context);
int kv_flush(struct kv_client *client);
void kv_close(struct kv_client *client);

#endif
