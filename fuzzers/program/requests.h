/* What posting sends and posting receives share: scatter lists, and where a request lives. Each
 * request and each scatter list has memory of exactly its size, so that ASan sees a stray read. */
#ifndef RF_PROGRAM_REQUESTS_H
#define RF_PROGRAM_REQUESTS_H

#include "program/values.h"

#include <alloca.h>

enum {
    RF_MAX_LISTED_SGES = ROCE_MAX_SGE + 2
};

struct rf_scatter {
    struct roce_sge entries[RF_MAX_LISTED_SGES];
    uint32_t count;
    uint64_t total;
    uint64_t first_memory;
};

/* How a request describes its scatter list. With no ranges it has one entry, unless `none`. */
struct rf_scatter_plan {
    Rocefuzz__Range *const *ranges;
    size_t range_count;
    const Rocefuzz__Length *length;
    bool none;
    bool by_memory; /* for inline data, whose addresses are not a region's */
};

void rf_build_scatter(struct rf_app *app, struct rf_object *pd, const struct rf_scatter_plan *plan,
                      struct rf_scale scale, struct rf_scatter *scatter);

/* Memory for one request and its scatter list. */
struct rf_request_memory {
    void *request;
    struct roce_sge *entries; /* NULL for an empty list */
    struct roce_cqe *cqe;     /* of a heap request: its done frees all three */
};

/* The application frees what no completion has freed when the run ends. */
struct rf_request_memory rf_heap_request(struct rf_app *app, size_t size, uint32_t entries);
void rf_free_heap_requests(struct rf_app *app);

/* The memory of a stack request lasts until the calling function returns. */
#define RF_REQUEST_MEMORY(app, storage, size, count)                                               \
    ((storage) == ROCEFUZZ__STORAGE__HEAP                                                          \
         ? rf_heap_request(app, size, count)                                                       \
         : (struct rf_request_memory){                                                             \
               alloca(size), (count) ? alloca((count) * sizeof(struct roce_sge)) : NULL, NULL})

/* Checks what a post has just returned against what the event stream has said of it. */
void rf_check_post(struct rf_app *app, int error, const void *bad_wr);

#endif
