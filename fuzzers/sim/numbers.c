/* The host's register of QP numbers, keys, CM ids and ports. */
#include "sim/run.h"

#include <errno.h>

RF_CHECK(number_not_claimed, "number-released-but-not-claimed")

/* The nodes count from different numbers, so that taking one's for the other's does not work. */
static const struct {
    uint32_t first;
    uint32_t stride; /* from one node's first to the next one's */
    uint32_t min;
    uint32_t max;
} ranges[RF_NUMBER_KINDS] = {
    [ROCE_NUMBER_QP] = {0x11, 0x10, 2, ROCE_MULTICAST_QPN - 1},
    [ROCE_NUMBER_KEY] = {0xa01, 0x100, 1, 0xffffff},
    [ROCE_NUMBER_CM_ID] = {0xa001, 0x1000, 1, UINT32_MAX},
    [ROCE_NUMBER_TCP_PORT] = {40001, 10000, 1, UINT16_MAX},
    [ROCE_NUMBER_UDP_PORT] = {40001, 10000, 1, UINT16_MAX},
};

void rf_numbers_init(struct rf_node *node)
{
    for (unsigned kind = 0; kind < RF_NUMBER_KINDS; kind++)
        node->next_number[kind] =
            (ranges[kind].first + node->index * ranges[kind].stride) % ranges[kind].max;
}

void rf_sim_next_number(struct rf_run *run, unsigned node, enum roce_number_kind kind,
                        uint32_t number)
{
    run->nodes[node].next_number[kind] = number;
}

/* The link that points at the number, or at NULL. */
static struct rf_number **find(struct rf_node *node, enum roce_number_kind kind, uint32_t value)
{
    struct rf_number **link = &node->numbers[kind];

    while (*link && (*link)->value != value)
        link = &(*link)->next;
    return link;
}

static uint32_t next_free(struct rf_node *node, enum roce_number_kind kind)
{
    uint32_t *next = &node->next_number[kind];

    for (uint32_t tries = 0; tries < ranges[kind].max; tries++, ++*next) {
        if (*next < ranges[kind].min || *next > ranges[kind].max)
            *next = ranges[kind].min;
        if (!*find(node, kind, *next))
            return (*next)++;
    }
    return 0;
}

int rf_hook_claim_number(void *context, enum roce_number_kind kind, uint32_t *number)
{
    struct rf_node *node = context;
    struct rf_run *run = node->run;

    if (rf_hook_fails(node, RF_FAULT_NUMBER))
        return *number ? -EADDRINUSE : -ENOSPC;

    uint32_t value = *number ? *number : next_free(node, kind);

    if (!value || (*number && *find(node, kind, value))) {
        rf_announce_fault(node, RF_FAULT_NUMBER);
        return value ? -EADDRINUSE : -ENOSPC;
    }

    struct rf_number *entry = run->spare_numbers;

    if (entry)
        run->spare_numbers = entry->next;
    else
        entry = rf_scratch(run, sizeof(*entry));
    *entry = (struct rf_number){node->numbers[kind], value};
    node->numbers[kind] = entry;
    *number = value;
    return 0;
}

void rf_hook_release_number(void *context, enum roce_number_kind kind, uint32_t number)
{
    struct rf_node *node = context;
    struct rf_number **link = find(node, kind, number);
    struct rf_number *entry = *link;

    if (!entry)
        rf_check_number_not_claimed(node->run, "kind=%u number=%#x", kind, number);
    *link = entry->next;
    entry->next = node->run->spare_numbers;
    node->run->spare_numbers = entry;
}
