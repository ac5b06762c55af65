/* The records of the application's objects, and what a reference means. */
#include "program/cm.h"
#include "program/steps.h"

#include <errno.h>

static const struct {
    size_t record_size;
    unsigned slots; /* as many as the kind's Ref enum has values */
} kinds[RF_KINDS] = {
    [RF_CM] = {sizeof(struct rf_cm_id), RF_SLOTS},
    [RF_QP] = {sizeof(struct rf_qp), RF_SLOTS},
    [RF_AH] = {sizeof(struct rf_ah), RF_SLOTS / 2},
    [RF_MW] = {sizeof(struct rf_region), RF_SLOTS / 2},
    [RF_SRQ] = {sizeof(struct rf_srq), RF_SLOTS / 2},
    [RF_MR] = {sizeof(struct rf_region), RF_SLOTS},
    [RF_CQ] = {sizeof(struct rf_cq), RF_SLOTS},
    [RF_PD] = {sizeof(struct rf_object), RF_SLOTS / 2},
};

bool rf_room_for_object(const struct rf_app *app)
{
    return app->object_count < RF_MAX_OBJECTS;
}

/* A slot that was never used comes first, so that stale keys and numbers stay in reach. The search
 * starts at the node's own, which puts node b's first objects in the slots *_B. */
static unsigned free_slot(const struct rf_app *app, enum rf_kind kind, unsigned node)
{
    struct rf_object *const *slots = app->slots[kind];

    for (unsigned slot = node; slot < kinds[kind].slots; slot++) {
        if (!slots[slot])
            return slot;
    }
    for (unsigned slot = 0; slot < kinds[kind].slots; slot++) {
        if (!slots[slot] || !slots[slot]->live)
            return slot;
    }
    return kinds[kind].slots - 1;
}

void *rf_add_object(struct rf_app *app, enum rf_kind kind, int name, void *live, unsigned device,
                    struct rf_object *pd)
{
    struct rf_object *object = rf_scratch(app->run, kinds[kind].record_size);
    unsigned slot = name == RF_ABSENT ? free_slot(app, kind, device % RF_NODES) : (unsigned)name;

    *object = (struct rf_object){app->all[kind], kind, live, device, pd};
    app->all[kind] = object;
    app->slots[kind][slot] = object;
    app->object_count++;
    return object;
}

void rf_set_newest(struct rf_app *app, void *record)
{
    struct rf_object *object = record;

    if (object)
        app->newest[object->kind] = object;
}

static struct rf_object *next_live(struct rf_app *app, enum rf_kind kind, unsigned from,
                                   const struct rf_object *pd)
{
    for (unsigned i = 0; i < RF_SLOTS; i++) {
        struct rf_object *object = app->slots[kind][(from + i) % RF_SLOTS];

        if (object && object->live && (!pd || object->pd == pd))
            return object;
    }
    return NULL;
}

void *rf_find(struct rf_app *app, enum rf_kind kind, int ref)
{
    if (ref == RF_ABSENT && app->newest[kind] && app->newest[kind]->live)
        return app->newest[kind];
    return next_live(app, kind, ref == RF_ABSENT ? 0 : ref, NULL);
}

void *rf_find_any(struct rf_app *app, enum rf_kind kind, int ref, const struct rf_object *pd)
{
    if (ref == RF_ABSENT)
        return rf_find(app, kind, ref);
    return app->slots[kind][ref] ? app->slots[kind][ref] : next_live(app, kind, ref, pd);
}

void *rf_find_on_node(struct rf_app *app, enum rf_kind kind, int ref, unsigned node)
{
    for (int i = 0; ref != RF_ABSENT && i < RF_SLOTS; i++) {
        struct rf_object *object = app->slots[kind][(ref + i) % RF_SLOTS];

        if (object && object->live && rf_node_of(object) == node)
            return object;
    }
    return NULL;
}

struct rf_qp *rf_qp_by_handle(struct rf_app *app, unsigned node, uint32_t handle)
{
    for (struct rf_object *object = app->all[RF_QP]; object; object = object->next) {
        if (object->live && ((struct rf_qp *)object)->handle == handle &&
            rf_node_of(object) == node)
            return (struct rf_qp *)object;
    }
    return NULL;
}

struct roce_device *rf_app_device(struct rf_app *app, unsigned device)
{
    if (rf_sim_device(app->run, device))
        return rf_sim_device(app->run, device);
    for (const struct rf_object *pd = app->all[RF_PD]; pd; pd = pd->next) {
        if (pd->live && pd->device == device)
            return roce_pd_device(pd->live);
    }
    return NULL;
}

static int call_destroy(enum rf_kind kind, void *live)
{
    switch (kind) {
    case RF_CM:
        rf_cm_destroy(live);
        return 0;
    case RF_QP:
        return roce_qp_destroy(live);
    case RF_AH:
        roce_ah_destroy(live);
        return 0;
    case RF_MW:
        roce_mw_dealloc(live);
        return 0;
    case RF_SRQ:
        return roce_srq_destroy(live);
    case RF_MR:
        return roce_mr_deregister(live);
    case RF_CQ:
        return roce_cq_destroy(live);
    default:
        return roce_pd_dealloc(live);
    }
}

int rf_destroy(struct rf_app *app, void *record)
{
    struct rf_object *object = record;

    if (!object || !object->live)
        return 0;
    if (app->calls)
        return -EBUSY;

    /* Work that runs during the call must not find the object. */
    void *live = object->live;

    object->live = NULL;

    int error = call_destroy(object->kind, live);

    if (error)
        object->live = live;
    return error;
}

#define DESTROYING_STEP(name, message, kind, field)                                                \
    void rf_do_##name(struct rf_app *app, const Rocefuzz__##message *step)                         \
    {                                                                                              \
        rf_destroy(app, rf_find(app, kind, RF_REF(step, field)));                                  \
    }

DESTROYING_STEP(destroy_qp, DestroyQp, RF_QP, qp)
DESTROYING_STEP(destroy_ah, DestroyAh, RF_AH, ah)
DESTROYING_STEP(dealloc_mw, DeallocMw, RF_MW, mw)
DESTROYING_STEP(destroy_srq, DestroySrq, RF_SRQ, srq)
DESTROYING_STEP(deregister_mr, DeregisterMr, RF_MR, mr)
DESTROYING_STEP(destroy_cq, DestroyCq, RF_CQ, cq)
DESTROYING_STEP(dealloc_pd, DeallocPd, RF_PD, pd)

void rf_destroy_all(struct rf_app *app)
{
    for (enum rf_kind kind = 0; kind < RF_KINDS; kind++) {
        for (struct rf_object *object = app->all[kind]; object; object = object->next) {
            if (kind == RF_QP && object->live)
                rf_leave_groups((struct rf_qp *)object);
            /* If that fails, the simulator reports the object that is left. */
            rf_destroy(app, object);
        }
    }
}
