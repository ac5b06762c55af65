#include "program/requests.h"

#include <stdlib.h>

struct rf_heap_request {
    struct roce_cqe cqe;
    struct rf_heap_request *next;
    struct rf_heap_request **link; /* what points at this one */
    void *request;
    struct roce_sge *entries;
};

void rf_build_scatter(struct rf_app *app, struct rf_object *pd, const struct rf_scatter_plan *plan,
                      struct rf_scale scale, struct rf_scatter *scatter)
{
    scatter->count = rf_min(plan->range_count ? plan->range_count : 1, RF_MAX_LISTED_SGES);
    scatter->total = 0;
    scatter->first_memory = 0;
    if (plan->none)
        scatter->count = 0;
    for (uint32_t i = 0; i < scatter->count; i++) {
        const Rocefuzz__Range *range = plan->range_count ? plan->ranges[i] : NULL;
        struct rf_place place =
            rf_place_in(app, rf_region_of(app, range, pd), range, plan->length, scale);

        scatter->entries[i] = (struct roce_sge){plan->by_memory ? place.memory : place.address,
                                                place.length, place.key};
        scatter->total += place.length;
        if (!i)
            scatter->first_memory = place.memory;
    }
}

static void *must_allocate(size_t size)
{
    void *memory = malloc(size);

    if (!memory)
        rf_fatal("out of memory");
    return memory;
}

static void discard(struct rf_heap_request *record)
{
    free(record->request);
    free(record->entries);
    free(record);
}

static void rf_request_done(struct roce_cq *cq, const struct roce_wc *wc)
{
    struct rf_heap_request *record = ROCE_CONTAINER_OF(wc->cqe, struct rf_heap_request, cqe);

    (void)cq;
    *record->link = record->next;
    if (record->next)
        record->next->link = record->link;
    discard(record);
}

struct rf_request_memory rf_heap_request(struct rf_app *app, size_t size, uint32_t entries)
{
    struct rf_heap_request *record = must_allocate(sizeof(*record));

    *record = (struct rf_heap_request){
        .cqe = {rf_request_done},
        .next = app->heap_requests,
        .link = &app->heap_requests,
        .request = must_allocate(size),
        .entries = entries ? must_allocate(entries * sizeof(struct roce_sge)) : NULL,
    };
    if (record->next)
        record->next->link = &record->next;
    app->heap_requests = record;
    return (struct rf_request_memory){record->request, record->entries, &record->cqe};
}

void rf_free_heap_requests(struct rf_app *app)
{
    while (app->heap_requests) {
        struct rf_heap_request *record = app->heap_requests;

        app->heap_requests = record->next;
        discard(record);
    }
}

RF_CHECK(wrong_bad_wr, "verbs-wrong-bad-wr")

void rf_check_post(struct rf_app *app, int error, const void *bad_wr)
{
    if (error ? error != app->post_error || bad_wr != app->refused_wr : bad_wr != NULL)
        rf_check_wrong_bad_wr(app->run, "a post gives %d, and %s", error,
                              bad_wr ? "blames another request" : "blames no request");
}
