/* What one node's connections share: a PD, a key for local memory, and a CQ. */
#include "ulp/ulp.h"

#include <errno.h>
#include <string.h>

enum {
    POLL_BUDGET = 16
};

RF_CHECK(resource_in_use, "ulp-resource-still-in-use")

void rf_ulp_start(struct rf_ulp_stack *stack, struct rf_run *run)
{
    for (unsigned node = 0; node < RF_NODES; node++)
        stack->hosts[node] = (struct rf_ulp_host){.stack = stack, .run = run, .node = node};
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

/* Faults count when they strike, but a link that holds packets back gives no event. */
static void observe_step(struct rf_ulp_stack *stack, const struct rf_plugin *plugin,
                         const char *name)
{
    static const char *const harmless[] = {"wait",       "schedule",   "preempt",    "fail",
                                           "link_fault", "link_rates", "link_state", NULL};
    for (size_t i = 0; i < plugin->operation_count; i++)
        if (strcmp(plugin->operations[i].name, name) == 0)
            return;
    stack->disturbed |= strcmp(name, "link_state") == 0;
    stack->meddled |= !is_among(name, harmless);
}

/* It sees every event, and its branches say nothing about the workload. */
__attribute__((no_sanitize("coverage"))) void rf_ulp_observe(struct rf_ulp_stack *stack,
                                                             const struct rf_plugin *plugin,
                                                             const struct rf_event *event)
{
    switch (event->type) {
    case RF_EVENT_ENGINE:
        stack->disturbed |= event->engine->type == ROCE_EVENT_CALL &&
                            event->engine->call.verb == ROCE_VERB_DEVICE_REMOVE;
        break;
    case RF_EVENT_LINK:
        stack->forged |= event->node == RF_PEER;
        stack->disturbed |= event->link.fate != RF_FATE_DELIVER;
        break;
    case RF_EVENT_FAULT:
        stack->disturbed = true;
        break;
    case RF_EVENT_STEP:
        observe_step(stack, plugin, event->step.name);
        break;
    default:
        stack->healed |= event->type == RF_EVENT_PHASE && event->phase == RF_PHASE_HEAL;
    }
}

void rf_ulp_expect_destroyed(const struct rf_ulp_host *host, int error)
{
    if (error)
        rf_check_resource_in_use(host->run, "node=%u error=%d", host->node, error);
}

static void free_resources(struct rf_ulp_host *host)
{
    if (host->cq)
        rf_ulp_expect_destroyed(host, roce_cq_destroy(host->cq));
    if (host->local_memory)
        rf_ulp_expect_destroyed(host, roce_mr_deregister(host->local_memory));
    if (host->pd)
        rf_ulp_expect_destroyed(host, roce_pd_dealloc(host->pd));
    *host = (struct rf_ulp_host){.stack = host->stack, .run = host->run, .node = host->node};
}

void rf_ulp_stop(struct rf_ulp_stack *stack)
{
    stack->stopping = true;
    for (unsigned node = 0; node < RF_NODES; node++) {
        while (stack->hosts[node].connections)
            rf_ulp_release(stack->hosts[node].connections);
        free_resources(&stack->hosts[node]);
    }
}

int rf_ulp_host_open(struct rf_ulp_host *host)
{
    struct roce_device *device = rf_device(host->run, host->node);
    if (!device)
        return -ENODEV;
    if (host->pd && roce_pd_device(host->pd) != device) {
        if (host->connections)
            return -EBUSY;
        free_resources(host);
    }
    int error = host->pd ? 0 : roce_pd_alloc(device, &host->pd);
    if (!error && !host->local_memory)
        error = roce_mr_register_dma(host->pd, ROCE_ACCESS_LOCAL_WRITE, &host->local_memory);
    return error;
}

/* A completion that comes before the CQ is armed again gives no call, so look once more. */
static void on_completion(struct roce_cq *cq, void *context)
{
    (void)context;
    do {
        while (roce_cq_process(cq, POLL_BUDGET) == POLL_BUDGET)
            continue;
    } while (roce_cq_arm(cq, false));
}

int rf_ulp_reserve_completions(struct rf_ulp_host *host, uint32_t count)
{
    uint32_t needed = host->cq_reserved + count;
    if (needed > host->cq_size) {
        struct roce_cq_attr attr = {.cqe = needed, .on_completion = on_completion};
        int error = host->cq ? roce_cq_resize(host->cq, needed)
                             : roce_cq_create(roce_pd_device(host->pd), &attr, &host->cq);
        if (error)
            return error;
        if (host->cq_size == 0)
            roce_cq_arm(host->cq, false);
        host->cq_size = needed;
    }
    host->cq_reserved = needed;
    return 0;
}

int rf_ulp_buffer_create(struct rf_ulp_host *host, size_t length, uint64_t *address)
{
    int error = rf_buffer_create(host->run, host->node, length, address);
    host->stack->blocked |= error != 0;
    return error;
}

void rf_ulp_buffer_free(struct rf_ulp_host *host, uint64_t *address)
{
    if (*address)
        rf_buffer_free(host->run, host->node, *address);
    *address = 0;
}

struct roce_sge rf_ulp_sge(const struct rf_ulp_host *host, uint64_t address, uint32_t length)
{
    return (struct roce_sge){address, length, roce_mr_key(host->local_memory)};
}
