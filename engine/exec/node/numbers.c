/* Numbers that no other process of the address has. */
#include "exec/node/node.h"

#include <stdlib.h>

enum {
    QPS_PER_SLOT = 1 << ROCE_QP_SLOT_SHIFT,
    IDS_PER_SLOT = 1 << ROCE_CM_SLOT_SHIFT,
    FIRST_QP = 0x11,
    KEYS = (1 << 24) - 1,
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORTS = 28232,
};

static uint8_t *qp_byte(struct roce_node *node, uint32_t number)
{
    return &node->used_qps[number % QPS_PER_SLOT / 8];
}

static int claim_qp(struct roce_node *node, uint32_t *number)
{
    for (uint32_t tries = 0; tries < QPS_PER_SLOT; tries++) {
        uint32_t index = (FIRST_QP + node->next_number[ROCE_NUMBER_QP]++) % QPS_PER_SLOT;
        uint8_t bit = 1U << index % 8;

        if (!(*qp_byte(node, index) & bit)) {
            *qp_byte(node, index) |= bit;
            *number = node->slot << ROCE_QP_SLOT_SHIFT | index;
            return 0;
        }
    }
    return -ENOSPC;
}

/* Keys and ids are too many for a bit each. An id has its slot above a key's 24 bits. */
static int claim_counted(struct roce_node *node, enum roce_number_kind kind, uint32_t *number)
{
    struct roce_entry *entry = node->counted.count < KEYS ? malloc(sizeof(*entry)) : NULL;

    if (!entry)
        return -ENOSPC;
    do {
        /* Whoever can guess a key can read or write its region from the network. */
        bool secret = kind == ROCE_NUMBER_KEY && node->settings.uses_udp;
        uint32_t next = secret ? roce_random() : node->next_number[kind]++;

        *number = kind == ROCE_NUMBER_KEY ? next % KEYS + 1
                                          : node->slot << ROCE_CM_SLOT_SHIFT | next % IDS_PER_SLOT;
    } while (roce_table_has(&node->counted, *number));
    roce_table_insert(node->engine, &node->counted, entry, *number);
    return 0;
}

static _Atomic uint8_t *port_owner(const struct roce_node *node, enum roce_number_kind kind,
                                   uint32_t port)
{
    return &node->shm->ports[kind == ROCE_NUMBER_UDP_PORT][port % ROCE_PORTS];
}

static bool take_port(const struct roce_node *node, enum roce_number_kind kind, uint32_t port)
{
    uint8_t nobody = 0;

    return atomic_compare_exchange_strong(port_owner(node, kind, port), &nobody, node->slot);
}

void roce_node_announce_listener(struct roce_node *node, uint32_t handle)
{
    const struct roce_cm_id *id = NULL;
    struct roce_cm_info info;

    while ((id = roce_cm_next_id(node->engine, id)) && roce_handle(id) != handle)
        continue;
    if (!id)
        return;
    roce_cm_query(id, &info);
    node->shm->listening[info.port_space == ROCE_CM_PS_UDP][info.source.port] = true;
}

static int claim_given_port(const struct roce_node *node, enum roce_number_kind kind, uint32_t port)
{
    if (take_port(node, kind, port))
        return 0;
    /* Its owner may have died a moment ago. */
    if (roce_daemon_settle(&node->settings))
        return -EADDRINUSE;
    return take_port(node, kind, port) ? 0 : -EADDRINUSE;
}

static int claim_any_port(struct roce_node *node, enum roce_number_kind kind, uint32_t *port)
{
    uint32_t start = node->slot * (EPHEMERAL_PORTS / ROCE_SLOTS);

    for (uint32_t tries = 0; tries < EPHEMERAL_PORTS; tries++) {
        uint32_t next =
            FIRST_EPHEMERAL_PORT + (start + node->next_number[kind]++) % EPHEMERAL_PORTS;

        if (take_port(node, kind, next)) {
            *port = next;
            return 0;
        }
    }
    return -ENOSPC;
}

int roce_node_claim(void *context, enum roce_number_kind kind, uint32_t *number)
{
    struct roce_node *node = context;

    if (kind == ROCE_NUMBER_TCP_PORT || kind == ROCE_NUMBER_UDP_PORT)
        return *number ? claim_given_port(node, kind, *number) : claim_any_port(node, kind, number);
    return kind == ROCE_NUMBER_QP ? claim_qp(node, number) : claim_counted(node, kind, number);
}

void roce_node_release(void *context, enum roce_number_kind kind, uint32_t number)
{
    struct roce_node *node = context;

    if (kind == ROCE_NUMBER_QP) {
        *qp_byte(node, number) &= ~(1U << number % 8);
    } else if (kind == ROCE_NUMBER_KEY || kind == ROCE_NUMBER_CM_ID) {
        struct roce_entry *entry = roce_table_find(&node->counted, number);

        roce_table_remove(node->engine, &node->counted, entry);
        free(entry);
    } else if (node->state == ROCE_NODE_JOINED) { /* after a fork, the port is the parent's */
        node->shm->listening[kind == ROCE_NUMBER_UDP_PORT][number % ROCE_PORTS] = false;
        *port_owner(node, kind, number) = 0;
    }
}
