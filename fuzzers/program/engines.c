/* The step that makes an engine of its own, on a host with only the hooks that are required. The
 * oracles see no events of it, so it checks the results itself. */
#include "program/steps.h"

#include <errno.h>
#include <stdlib.h>

RF_CHECK(engine_life, "verbs-wrong-engine-life")

struct host {
    struct rf_run *run;
    uint32_t allocations_left; /* before the one that fails; 0 if none is to */
    bool has_failed;
    size_t blocks;
};

static void *allocate(void *context, size_t size)
{
    struct host *host = context;
    bool fails = host->allocations_left && !--host->allocations_left;
    void *memory = fails ? NULL : malloc(size);

    host->has_failed |= !memory;
    host->blocks += memory != NULL;
    return memory;
}

static void release(void *context, void *memory)
{
    ((struct host *)context)->blocks--;
    free(memory);
}

static int transmit(void *context, struct roce_packet *packet)
{
    (void)context;
    (void)packet;
    return -ENETDOWN;
}

static int read_memory(void *context, const struct roce_memory_access *access, void *bytes)
{
    (void)context;
    (void)access;
    (void)bytes;
    return -EFAULT;
}

static int write_memory(void *context, const struct roce_memory_access *access, const void *bytes)
{
    return read_memory(context, access, (void *)bytes);
}

static struct roce_host hooks_with(Rocefuzz__CreateEngine__Flaw flaw)
{
#define UNLESS(name, value) (flaw == ROCEFUZZ__CREATE_ENGINE__FLAW__##name ? 0 : (value))
    return (struct roce_host){.version = UNLESS(NO_VERSION, ROCE_HOST_VERSION),
                              .allocate = UNLESS(NO_ALLOCATE, allocate),
                              .release = UNLESS(NO_RELEASE, release),
                              .transmit = UNLESS(NO_TRANSMIT, transmit),
                              .read_memory = UNLESS(NO_READ_MEMORY, read_memory),
                              .write_memory = UNLESS(NO_WRITE_MEMORY, write_memory)};
#undef UNLESS
}

static void expect(const struct host *host, const char *what, bool holds)
{
    if (!holds)
        rf_check_engine_life(host->run, "not so: %s", what);
}

/* Returns whether the call has succeeded. */
static bool judge(struct host *host, int error)
{
    expect(host, "a call fails just if an allocation has",
           error == (host->has_failed ? -ENOMEM : 0));
    host->has_failed = false;
    return !error;
}

/* Without a host's numbers, the engine counts its keys itself. */
static void use_pd(struct host *host, struct roce_pd *pd)
{
    struct roce_mr *mrs[2];
    size_t count = 0;

    while (count < 2 && judge(host, roce_mr_register_dma(pd, 0, &mrs[count])))
        count++;
    expect(host, "keys differ", count < 2 || roce_mr_key(mrs[0]) != roce_mr_key(mrs[1]));
    while (count)
        judge(host, roce_mr_deregister(mrs[--count]));
}

static void use_engine(struct host *host, struct roce_engine *engine)
{
    const struct roce_device_attr attr = {.gids = {rf_host_gid(RF_HOST_A, false)}, .gid_count = 1};
    struct roce_device *device;
    struct roce_pd *pd;

    if (judge(host, roce_device_add(engine, &attr, &device))) {
        if (judge(host, roce_pd_alloc(device, &pd))) {
            use_pd(host, pd);
            judge(host, roce_pd_dealloc(pd));
        }
        expect(host, "an engine with a device is busy", roce_engine_destroy(engine) == -EBUSY);
        roce_device_remove(device);
    }
    while (roce_engine_step(engine, ROCE_WORK_ALL, 0))
        continue;
    judge(host, roce_engine_destroy(engine));
}

void rf_do_create_engine(struct rf_app *app, const Rocefuzz__CreateEngine *step)
{
    struct host host = {app->run, step->failing_allocation, false, 0};
    const struct roce_host hooks = hooks_with(step->flaw);
    struct roce_engine *engine;
    int error = roce_engine_create(&hooks, &host, &engine);

    if (step->flaw > ROCEFUZZ__CREATE_ENGINE__FLAW__NONE &&
        step->flaw <= ROCEFUZZ__CREATE_ENGINE__FLAW__NO_WRITE_MEMORY)
        expect(&host, "a flawed host is refused", error == -EINVAL);
    else if (judge(&host, error))
        use_engine(&host, engine);
    expect(&host, "all memory is given back", !host.blocks);
}
