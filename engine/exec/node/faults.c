/* What --faults does to the packets that this process sends, and to its calls. */
#include "exec/node/node.h"

#include <internal/splitmix64.h>
#include <stdlib.h>
#include <string.h>

/* How long a reordered packet waits for another to overtake it. */
#define REORDER_PATIENCE (2 * ROCE_MILLISECONDS)

struct delayed {
    struct roce_list link;
    struct roce_packet *packet;
    uint64_t due;
};

static bool happens(struct roce_node *node, double probability)
{
    return probability > 0 && (double)(splitmix64(&node->random) >> 11) * 0x1p-53 < probability;
}

static void send_on(struct roce_node *node, struct roce_packet *packet)
{
    uint64_t delay = node->settings.faults.delay;

    if (!packet)
        return;
    if (!delay) {
        roce_tx_queues_add(node, packet);
        return;
    }

    struct delayed *delayed = malloc(sizeof(*delayed));

    if (!delayed) {
        roce_packet_release(packet);
        return;
    }
    *delayed = (struct delayed){.packet = packet, .due = roce_clock() + delay};
    roce_list_append(&node->delayed, &delayed->link);
}

static void release_overtaken(struct roce_node *node)
{
    send_on(node, node->overtaken);
    node->overtaken = NULL;
}

/* Packets on their way are copies: the engine stops a QP of which the host holds too many. */
static void disturb(struct roce_node *node, struct roce_packet *packet)
{
    const struct roce_faults *faults = &node->settings.faults;
    bool lost = happens(node, faults->loss);
    bool duplicated = happens(node, faults->duplication);
    bool reordered = happens(node, faults->reordering);

    if (lost)
        return;
    if (duplicated)
        send_on(node, roce_packet_copy(node->engine, packet));
    if (reordered && !node->overtaken) {
        node->overtaken = roce_packet_copy(node->engine, packet);
        node->overtaken_until = roce_clock() + REORDER_PATIENCE;
    } else {
        send_on(node, roce_packet_copy(node->engine, packet));
        release_overtaken(node);
    }
}

void roce_faults_pass(struct roce_node *node, struct roce_packet *packet)
{
    const struct roce_faults *faults = &node->settings.faults;

    if (faults->loss > 0 || faults->duplication > 0 || faults->reordering > 0 || faults->delay) {
        disturb(node, packet);
        roce_packet_release(packet);
    } else {
        roce_tx_queues_add(node, packet);
    }
}

void roce_faults_release_due(struct roce_node *node, uint64_t now)
{
    if (node->overtaken && node->overtaken_until <= now)
        release_overtaken(node);
    for (struct roce_list *link = node->delayed.next; link != &node->delayed;) {
        struct delayed *first = ROCE_CONTAINER_OF(link, struct delayed, link);

        if (first->due > now)
            break;
        link = link->next;
        roce_tx_queues_add(node, first->packet);
        roce_list_remove(&first->link);
        free(first);
    }
}

uint64_t roce_faults_deadline(const struct roce_node *node)
{
    uint64_t due = ROCE_NEVER;

    if (!roce_list_empty(&node->delayed))
        due = ROCE_CONTAINER_OF(node->delayed.next, struct delayed, link)->due;
    return node->overtaken && node->overtaken_until < due ? node->overtaken_until : due;
}

int roce_faults_admit(void *context, const char *call)
{
    struct roce_node *node = context;
    const struct roce_faults *faults = &node->settings.faults;
    int error = 0;

    for (size_t i = 0; i < faults->failure_count; i++) {
        const struct roce_failure *failure = &faults->failures[i];

        if (strcmp(failure->call, call) == 0 && ++node->calls[i] == failure->ordinal)
            error = roce_complain(-ENOMEM, "call %llu of %s fails, as --faults asks",
                                  (unsigned long long)failure->ordinal, call);
    }
    return error;
}
