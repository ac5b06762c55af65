/* The making and unmaking of an engine. */
#include "base/core.h"
#include "cm/manager.h"

/* It would show in nothing else, and only put an end to all hand-offs. */
ROCE_CHECK(lock_left_held, "lock-held-at-destruction")

static bool host_valid(const struct roce_host *host)
{
    return host->version == ROCE_HOST_VERSION && host->allocate && host->release &&
           host->transmit && host->read_memory && host->write_memory;
}

int roce_engine_create(const struct roce_host *host, void *context, struct roce_engine **engine)
{
    if (!host_valid(host))
        return -EINVAL;

    struct roce_engine *made = host->allocate(context, sizeof(*made));

    if (!made)
        return -ENOMEM;
    *made = (struct roce_engine){.host = *host, .context = context};
    roce_list_init(&made->ready);
    roce_list_init(&made->devices);

    int error = roce_cm_engine_init(made);

    if (error)
        host->release(context, made);
    else
        *engine = made;
    return error;
}

int roce_engine_destroy(struct roce_engine *engine)
{
    for (size_t kind = 0; kind < ROCE_OBJECT_KINDS; kind++)
        if (engine->live[kind])
            return -EBUSY;
    if (engine->locks)
        roce_check_lock_left_held(engine, engine->locks);
    roce_cm_engine_free(engine);
    engine->host.release(engine->context, engine);
    return 0;
}
