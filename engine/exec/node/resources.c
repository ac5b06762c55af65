/* Writing the process's listing. */
#include "exec/node/node.h"

#include "exec/link/listing.h"
#include "objects/cq.h"
#include "objects/mr.h"
#include "objects/srq.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A longer listing is too dear to rewrite at every change. */
    PROMPT_ROWS = 256,
    PROMPT_IDS_AND_QPS = 64,
    HANDLE_MASK = (1 << ROCE_CM_SLOT_SHIFT) - 1,
};

#define REFRESH_INTERVAL (250 * ROCE_MILLISECONDS)

/* A very long listing is rewritten less often, so that it takes a small share of the time. */
#define INTERVAL_PER_ROW (10 * ROCE_MICROSECONDS)

static const enum roce_object_kind listed_kinds[] = {
    ROCE_OBJECT_PD,  ROCE_OBJECT_MR, ROCE_OBJECT_CQ,
    ROCE_OBJECT_SRQ, ROCE_OBJECT_QP, ROCE_OBJECT_CM_ID,
};

struct writer {
    struct roce_listing *listing;
    uint32_t slot;
};

static uint32_t number_of(const struct writer *writer, const void *object)
{
    return object ? writer->slot << ROCE_CM_SLOT_SHIFT | (roce_handle(object) & HANDLE_MASK) : 0;
}

static void describe_qp(const struct roce_qp *qp, struct roce_listed *row)
{
    struct roce_qp_attr attr;
    struct roce_qp_init_attr init;

    roce_qp_query(qp, &attr, &init);
    row->type = init.qp_type;
    row->state = attr.qp_state;
    row->qp_num = roce_qp_num(qp);
    row->remote_qp_num = attr.dest_qp_num;
    row->rq_psn = attr.rq_psn;
    row->sq_psn = attr.sq_psn;
}

static void describe_id(const struct roce_cm_id *id, struct roce_listed *row)
{
    struct roce_cm_info info;

    roce_cm_query(id, &info);
    row->type = info.port_space;
    row->state = info.state;
    row->qp_num = info.qp_num;
    row->source = info.source.ip;
    row->source_port = info.source.port;
    row->destination = info.destination.ip;
    row->destination_port = info.destination.port;
    if (roce_gid_is_any(&row->destination) && roce_gid_is_ipv4(&row->source))
        row->destination = roce_gid_from_ipv4(0);
}

static void add_row(void *context, const void *object)
{
    const struct writer *writer = context;
    struct roce_listed *row = &writer->listing->rows[writer->listing->count++];
    const struct roce_region *region = object;
    const struct roce_cq *cq = object;
    const struct roce_pd *pd = NULL;

    row->kind = ((const struct roce_object *)object)->kind;
    row->number = number_of(writer, object);
    switch (row->kind) {
    case ROCE_OBJECT_PD:
        row->users = ((const struct roce_pd *)object)->users;
        break;
    case ROCE_OBJECT_MR:
        pd = region->pd;
        row->key = region->key;
        row->iova = region->iova;
        row->length = region->length;
        break;
    case ROCE_OBJECT_CQ:
        row->users = cq->users;
        row->length = cq->completions.capacity;
        break;
    case ROCE_OBJECT_SRQ:
        pd = ((const struct roce_srq *)object)->pd;
        break;
    case ROCE_OBJECT_QP:
        pd = roce_qp_pd(object);
        describe_qp(object, row);
        break;
    default:
        describe_id(object, row);
    }
    row->pd = number_of(writer, pd);
}

static bool write_listing(const struct roce_node *node, size_t rows)
{
    struct roce_listing *listing = calloc(1, roce_listing_size(rows));

    if (!listing)
        return false;
    listing->version = ROCE_LISTING_VERSION;
    memcpy(listing->network, node->settings.network, sizeof(listing->network));
    strncpy(listing->device, node->profile.device_name, sizeof(listing->device) - 1);
    for (size_t i = 0; i < ROCE_COUNT_OF(listed_kinds); i++)
        if (listed_kinds[i] != ROCE_OBJECT_CM_ID)
            roce_uverbs_each(node->uverbs, listed_kinds[i], add_row,
                             &(struct writer){listing, node->slot});
    /* The uverbs layer lacks the ids of requests that the program has not read. */
    for (const struct roce_cm_id *id = NULL; (id = roce_cm_next_id(node->engine, id));)
        add_row(&(struct writer){listing, node->slot}, id);
    listing->crc = roce_listing_crc(listing);

    size_t size = roce_listing_size(listing->count);
    bool whole = pwrite(node->files[ROCE_NODE_RESOURCES], listing, size, 0) == (ssize_t)size;

    free(listing);
    return whole;
}

/* An old listing must not pass for the present one, so a failure spoils it. */
static void rewrite(struct roce_node *node, size_t rows, uint64_t now)
{
    static const uint64_t spoiled;
    bool whole = write_listing(node, rows);

    if (!whole && pwrite(node->files[ROCE_NODE_RESOURCES], &spoiled, sizeof(spoiled), 0) < 0 &&
        node->resources_changed)
        roce_complain(0, "cannot keep the listing of this process's objects: %m");
    node->resources_changed = false;
    node->resources_due = whole ? ROCE_NEVER : now + REFRESH_INTERVAL;
}

void roce_resources_update(struct roce_node *node, uint64_t now, bool traffic)
{
    size_t rows = 0;

    /* Traffic moves the PSNs. */
    if (!node->resources_changed && now < node->resources_due &&
        !(traffic && node->resources_due == ROCE_NEVER))
        return;
    for (size_t i = 0; i < ROCE_COUNT_OF(listed_kinds); i++)
        rows += roce_engine_live_objects(node->engine, listed_kinds[i]);

    size_t ids_and_qps = roce_engine_live_objects(node->engine, ROCE_OBJECT_QP) +
                         roce_engine_live_objects(node->engine, ROCE_OBJECT_CM_ID);
    /* Those without a row must be passed too. */
    size_t objects = rows + roce_engine_live_objects(node->engine, ROCE_OBJECT_AH) +
                     roce_engine_live_objects(node->engine, ROCE_OBJECT_MW);
    bool prompt = objects <= PROMPT_ROWS && ids_and_qps <= PROMPT_IDS_AND_QPS;
    uint64_t interval = objects * INTERVAL_PER_ROW;

    if (now >= node->resources_due || (node->resources_changed && prompt))
        rewrite(node, rows, now);
    else if (node->resources_due == ROCE_NEVER)
        node->resources_due = now + (interval > REFRESH_INTERVAL ? interval : REFRESH_INTERVAL);
}
