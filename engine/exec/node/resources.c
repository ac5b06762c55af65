/* The process's CM ids and QPs, as JSON in a memfd that `rocefuzz resources` finds through /proc.
 * So a stopped process is listed too, and a dead one leaves nothing behind. */
#include "exec/node/node.h"

#include <internal/json.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1,
    ROW_BYTES = 384,
    /* A longer listing is too dear to rewrite at every change. */
    PROMPT_ROWS = 64,
};

#define REFRESH_INTERVAL (250 * ROCE_MILLISECONDS)

static void add_qp(void *out, const struct roce_qp *qp)
{
    struct roce_qp_attr attr;
    struct roce_qp_init_attr init;

    roce_qp_query(qp, &attr, &init);
    json_open(out, NULL, '{');
    json_number(out, "lqpn", roce_qp_num(qp));
    json_number(out, "rqpn", attr.dest_qp_num);
    json_number(out, "type", init.qp_type);
    json_string(out, "state", roce_qp_state_name(attr.qp_state));
    json_number(out, "rq-psn", attr.rq_psn);
    json_number(out, "sq-psn", attr.sq_psn);
    json_number(out, "pdn", roce_handle(roce_qp_pd(qp)));
    json_close(out, '}');
}

static void add_address(struct json *out, const char *key, const struct roce_cm_address *address)
{
    char text[INET6_ADDRSTRLEN];

    json_open(out, key, '[');
    json_string(out, NULL, roce_address_text(&address->ip, text));
    json_number(out, NULL, address->port);
    json_close(out, ']');
}

static void add_id(struct json *out, const struct roce_cm_id *id)
{
    struct roce_cm_info info;

    roce_cm_query(id, &info);
    json_open(out, NULL, '{');
    json_number(out, "cm-idn", roce_handle(id));
    json_number(out, "lqpn", info.qp_num);
    json_string(out, "state", roce_cm_id_state_name(info.state));
    json_string(out, "ps", info.port_space == ROCE_CM_PS_TCP ? "TCP" : "UDP");
    add_address(out, "src", &info.source);
    add_address(out, "dst", &info.destination);
    json_close(out, '}');
}

/* The reader stops at the end of the line, so an older, longer listing may follow it. */
static bool write_listing(const struct roce_node *node, size_t rows)
{
    /* Not open_memstream: its buffer comes from the program's allocator, which may not be ours. */
    size_t room = (rows + 1) * ROW_BYTES;
    char *text = malloc(room);
    struct json out = {.file = text ? fmemopen(text, room, "w") : NULL};

    if (!out.file) {
        free(text);
        return false;
    }
    json_open(&out, NULL, '{');
    json_number(&out, "version", FORMAT_VERSION);
    json_number(&out, "private_port", node->settings.port_is_private ? node->settings.port : 0);
    json_open(&out, "qps", '[');
    roce_uverbs_each_qp(node->uverbs, add_qp, &out);
    json_close(&out, ']');
    json_open(&out, "cm_ids", '[');
    for (const struct roce_cm_id *id = NULL; (id = roce_cm_next_id(node->engine, id));)
        add_id(&out, id);
    json_close(&out, ']');
    json_close(&out, '}');

    long length = ftell(out.file);
    bool failed = ferror(out.file);
    bool whole = fclose(out.file) == 0 && !failed &&
                 pwrite(node->files[ROCE_NODE_RESOURCES], text, (size_t)length, 0) == length;

    free(text);
    return whole;
}

/* An old listing must not pass for the present one, so a failure leaves a line that is none. */
static void rewrite(struct roce_node *node, size_t rows, uint64_t now)
{
    bool whole = write_listing(node, rows);

    if (!whole && pwrite(node->files[ROCE_NODE_RESOURCES], "?\n", 2, 0) != 2 &&
        node->resources_changed)
        roce_complain(0, "cannot keep the listing for `rocefuzz resources`: %m");
    node->resources_changed = false;
    node->resources_due = whole ? ROCE_NEVER : now + REFRESH_INTERVAL;
}

void roce_resources_update(struct roce_node *node, uint64_t now, bool traffic)
{
    if (!traffic && !node->resources_changed && now < node->resources_due)
        return;

    size_t rows = roce_engine_live_objects(node->engine, ROCE_OBJECT_QP) +
                  roce_engine_live_objects(node->engine, ROCE_OBJECT_CM_ID);

    if (now >= node->resources_due || (node->resources_changed && rows <= PROMPT_ROWS))
        rewrite(node, rows, now);
    else if (node->resources_due == ROCE_NEVER) /* traffic moves the PSNs */
        node->resources_due = now + REFRESH_INTERVAL;
}
