/* The process's CM ids and QPs, as JSON in a memfd that `rocefuzz resources` finds through /proc.
 * So a stopped process is listed too, and a dead one leaves nothing behind. */
#include "exec/node/node.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1,
    ROW_BYTES = 384,
    /* A longer listing is too dear to rewrite at every change. */
    PROMPT_ROWS = 64,
};

#define REFRESH_INTERVAL (250 * ROCE_MILLISECONDS)

struct listing {
    char *text;
    size_t length;
    size_t room;
    const char *separator;
};

__attribute__((format(printf, 2, 3))) static void add(struct listing *listing, const char *format,
                                                      ...)
{
    size_t left = listing->room - listing->length;
    va_list arguments;

    va_start(arguments, format);

    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses va_start after one file */
    size_t length = vsnprintf(listing->text + listing->length, left, format, arguments);

    va_end(arguments);
    listing->length += length < left ? length : 0;
}

static void add_qp(void *context, const struct roce_qp *qp)
{
    struct listing *listing = context;
    struct roce_qp_attr attr;
    struct roce_qp_init_attr init;

    roce_qp_query(qp, &attr, &init);
    add(listing,
        "%s{\"lqpn\":%u,\"rqpn\":%u,\"type\":%d,\"state\":\"%s\",\"rq-psn\":%u,\"sq-psn\":%u,"
        "\"pdn\":%u}",
        listing->separator, roce_qp_num(qp), attr.dest_qp_num, init.qp_type,
        roce_qp_state_name(attr.qp_state), attr.rq_psn, attr.sq_psn, roce_handle(roce_qp_pd(qp)));
    listing->separator = ",";
}

static void add_id(struct listing *listing, const struct roce_cm_id *id)
{
    char source[INET6_ADDRSTRLEN];
    char destination[INET6_ADDRSTRLEN];
    struct roce_cm_info info;

    roce_cm_query(id, &info);
    add(listing,
        "%s{\"cm-idn\":%u,\"lqpn\":%u,\"state\":\"%s\",\"ps\":\"%s\",\"src\":[\"%s\",%u],"
        "\"dst\":[\"%s\",%u]}",
        listing->separator, roce_handle(id), info.qp_num, roce_cm_id_state_name(info.state),
        info.port_space == ROCE_CM_PS_TCP ? "TCP" : "UDP",
        roce_address_text(&info.source.ip, source), info.source.port,
        roce_address_text(&info.destination.ip, destination), info.destination.port);
    listing->separator = ",";
}

static bool write_listing(const struct roce_node *node, size_t rows)
{
    struct listing listing = {.room = (rows + 1) * ROW_BYTES, .separator = ""};
    int file = node->files[ROCE_NODE_RESOURCES];

    if (!(listing.text = malloc(listing.room)))
        return false;
    add(&listing, "{\"version\":%d,\"private_port\":%u,\"qps\":[", FORMAT_VERSION,
        node->settings.port_is_private ? node->settings.port : 0);
    roce_uverbs_each_qp(node->uverbs, add_qp, &listing);
    add(&listing, "],\"cm_ids\":[");
    listing.separator = "";
    for (const struct roce_cm_id *id = NULL; (id = roce_cm_next_id(node->engine, id));)
        add_id(&listing, id);
    /* The reader stops at the end of the line; an older, longer listing may follow. */
    add(&listing, "]}\n");

    bool whole = pwrite(file, listing.text, listing.length, 0) == (ssize_t)listing.length;

    free(listing.text);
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
