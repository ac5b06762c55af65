#include "objects/pd.h"

#include "objects/call.h"

static void finalize_pd(struct roce_object *object)
{
    roce_put(&((struct roce_pd *)object)->device->object);
}

int roce_pd_alloc(struct roce_device *device, struct roce_pd **pd)
{
    struct roce_call call = {.verb = ROCE_VERB_PD_ALLOC, .target = device};
    struct roce_pd *made =
        roce_device_create_object(device, ROCE_OBJECT_PD, sizeof(*made), finalize_pd, &call.result);

    if (made) {
        roce_get(&device->object);
        made->device = device;
        call.created = *pd = made;
    }
    return roce_emit_call(device->object.engine, call);
}

int roce_pd_dealloc(struct roce_pd *pd)
{
    struct roce_call call = {ROCE_VERB_PD_DEALLOC, pd->users ? -EBUSY : 0, .target = pd};

    if (!roce_emit_call(pd->object.engine, call))
        roce_object_kill(&pd->object);
    return call.result;
}

struct roce_device *roce_pd_device(const struct roce_pd *pd)
{
    return pd->device;
}

struct roce_pd *roce_pd_join(struct roce_pd *pd)
{
    roce_get(&pd->object);
    pd->users++;
    return pd;
}

void roce_pd_leave(struct roce_pd *pd)
{
    pd->users--;
    roce_put(&pd->object);
}
