/* Decides what becomes of each packet. */
#include "sim/run.h"

#include <string.h>

void rf_link_add_fault(struct rf_run *run, const struct rf_link_fault *fault)
{
    struct rf_link *link = &run->link;

    if (link->fault_count == RF_MAX_LINK_FAULTS)
        memmove(link->faults, link->faults + 1, --link->fault_count * sizeof(*fault));
    link->faults[link->fault_count] = *fault;
    link->faults[link->fault_count++].count = fault->count ? fault->count : 1;
}

void rf_link_set_rates(struct rf_run *run, const struct rf_link_rates *rates)
{
    run->link.rates = *rates;
    run->link.random_faults = true;
}

/* Every waiting fault counts the packet, and the oldest that is due gets it. */
static bool take_aimed_fault(struct rf_link *link, unsigned sender, struct rf_link_fault *taken)
{
    bool found = false;
    size_t kept = 0;

    for (size_t i = 0; i < link->fault_count; i++) {
        struct rf_link_fault *fault = &link->faults[i];
        bool matches = fault->sender == sender || fault->sender == RF_ANY_SENDER;

        if (matches && fault->skip) {
            fault->skip--;
        } else if (matches && !found) {
            *taken = *fault;
            found = true;
            fault->count--;
        }
        if (fault->count)
            link->faults[kept++] = *fault;
    }
    link->fault_count = kept;
    return found;
}

static struct rf_link_fault draw_fault(struct rf_link_rates *rates)
{
    enum {
        MAX_LATENCIES = 8
    };
    uint64_t roll = splitmix64(&rates->seed) % RF_PERCENT;

    for (enum rf_fate fate = RF_FATE_DROP; fate <= RF_FATE_MARK; fate++) {
        if (roll < rates->percent[fate]) {
            uint64_t detail = splitmix64(&rates->seed);

            return (struct rf_link_fault){.fate = fate,
                                          .delay = detail % MAX_LATENCIES * RF_LINK_LATENCY,
                                          .bit = (uint32_t)(detail >> 32)};
        }
        roll -= rates->percent[fate];
    }
    return (struct rf_link_fault){.fate = RF_FATE_DELIVER};
}

static enum rf_fate ask_filters(struct rf_run *run, struct rf_frame *frame)
{
    enum rf_fate fate = RF_FATE_DELIVER;

    for (size_t i = 0; i < run->options.plugin_count && fate == RF_FATE_DELIVER; i++) {
        const struct rf_instance *instance = &run->instances[i];

        if (instance->plugin->filter)
            fate = instance->plugin->filter(run, instance->state, frame);
    }
    return (unsigned)fate <= RF_FATE_MARK ? fate : RF_FATE_DELIVER;
}

struct rf_link_fault rf_link_judge(struct rf_run *run, struct rf_frame *frame, bool *by_filter)
{
    struct rf_link *link = &run->link;
    struct rf_link_fault fault = {.fate = RF_FATE_DELIVER};

    *by_filter = false;
    if (link->states[frame->node] == RF_LINK_CUT)
        return (struct rf_link_fault){.fate = RF_FATE_DROP};
    if (link->states[frame->node] == RF_LINK_HOLD)
        return (struct rf_link_fault){.fate = RF_FATE_DELAY, .delay = ROCE_NEVER};
    if (link->fault_count && take_aimed_fault(link, frame->node, &fault))
        return fault;
    if (link->random_faults)
        fault = draw_fault(&link->rates);
    if (fault.fate == RF_FATE_DELIVER && link->filtered) {
        fault.fate = ask_filters(run, frame);
        *by_filter = true;
    }
    return fault;
}
