/* What the daemon must know to end a dead process's connections: it reads their CM messages. */
#include "exec/daemon/daemon.h"

#include <stdlib.h>
#include <string.h>

enum {
    GOODBYE_TRIES = 6,
    DEFAULT_PKEY = 0xffff,
    HOP_LIMIT = 64,
};

#define GOODBYE_INTERVAL (100 * ROCE_MILLISECONDS)

/* The message that the peer has sent last, and that the process has yet to answer. */
enum debt {
    OWES_NOTHING,
    OWES_DREP,
    OWES_SIDR_REP,
};

struct connection {
    struct roce_list link; /* in the list of its slot */
    struct roce_gid peer;
    /* Their numbers are the communication ids. Either is 0, and in no table, until that side has
     * spoken. */
    struct roce_entry local;
    struct roce_entry remote;
    uint32_t remote_qp_num;
    bool replied;
    enum debt debt;
    uint64_t transaction_id; /* of the debt */
    uint64_t service_id;
    unsigned tries;
    uint64_t next_try;
};

static struct connection *find(const struct roce_daemon *daemon, const struct roce_gid *peer,
                               uint32_t local_id, uint32_t remote_id)
{
    const struct roce_entry *at = roce_table_find(&daemon->by_local_id, local_id);

    for (; at; at = roce_table_next(at)) {
        struct connection *known = ROCE_CONTAINER_OF(at, struct connection, local);

        if (roce_gid_equal(&known->peer, peer))
            return known;
    }
    for (at = roce_table_find(&daemon->by_remote_id, remote_id); at; at = roce_table_next(at)) {
        struct connection *known = ROCE_CONTAINER_OF(at, struct connection, remote);

        if ((!known->local.number || !local_id) && roce_gid_equal(&known->peer, peer))
            return known;
    }
    return NULL;
}

static void set_id(struct roce_daemon *daemon, struct roce_table *table, struct roce_entry *entry,
                   uint32_t id)
{
    if (entry->number)
        roce_table_remove(daemon->engine, table, entry);
    entry->number = id;
    if (id)
        roce_table_insert(daemon->engine, table, entry, id);
}

static void set_ids(struct roce_daemon *daemon, struct connection *connection, uint32_t local_id,
                    uint32_t remote_id)
{
    set_id(daemon, &daemon->by_local_id, &connection->local, local_id);
    set_id(daemon, &daemon->by_remote_id, &connection->remote, remote_id);
}

static void forget(struct roce_daemon *daemon, struct connection *connection)
{
    set_ids(daemon, connection, 0, 0);
    roce_list_remove(&connection->link);
    free(connection);
}

/* A DREQ that was sent may have been lost, so only its answer ends the matter. */
static bool ends_connection(const struct roce_mad *mad, bool has_process)
{
    return mad->kind == ROCE_MAD_REJ || mad->kind == ROCE_MAD_DREP ||
           mad->kind == ROCE_MAD_SIDR_REP || (mad->kind == ROCE_MAD_DREQ && !has_process);
}

void roce_connections_note(struct roce_daemon *daemon, size_t slot, bool sent,
                           const struct roce_headers *headers, const struct roce_mad *mad)
{
    /* Both SIDR messages carry only the asker's id. */
    bool own_id_first = sent != (mad->kind == ROCE_MAD_SIDR_REP);
    const struct roce_gid *peer = sent ? &headers->destination : &headers->source;
    uint32_t local_id = own_id_first ? mad->local_comm_id : mad->remote_comm_id;
    uint32_t remote_id = own_id_first ? mad->remote_comm_id : mad->local_comm_id;
    struct connection *known = find(daemon, peer, local_id, remote_id);
    bool asks = mad->kind == ROCE_MAD_REQ || (mad->kind == ROCE_MAD_SIDR_REQ && !sent);

    if (!known && slot && asks && (local_id || remote_id) && (known = calloc(1, sizeof(*known)))) {
        known->peer = *peer;
        set_ids(daemon, known, local_id, remote_id);
        roce_list_append(&daemon->connections[slot], &known->link);
    }
    if (!known)
        return;
    if (!sent && (mad->kind == ROCE_MAD_REQ || mad->kind == ROCE_MAD_REP))
        known->remote_qp_num = mad->qp_num;
    if (mad->kind == ROCE_MAD_REP) {
        set_ids(daemon, known, local_id, remote_id);
        known->replied = true;
    }
    if (!sent && (mad->kind == ROCE_MAD_DREQ || mad->kind == ROCE_MAD_SIDR_REQ)) {
        known->debt = mad->kind == ROCE_MAD_DREQ ? OWES_DREP : OWES_SIDR_REP;
        known->transaction_id = mad->transaction_id;
        known->service_id = mad->service_id;
    }
    if (ends_connection(mad, slot != 0))
        forget(daemon, known);
}

void roce_connections_orphan(struct roce_daemon *daemon, size_t slot)
{
    while (!roce_list_empty(&daemon->connections[slot])) {
        struct roce_list *first = daemon->connections[slot].next;

        roce_list_remove(first);
        roce_list_append(&daemon->connections[0], first);
    }
}

static struct roce_mad goodbye(const struct roce_daemon *daemon,
                               const struct connection *connection)
{
    struct roce_mad mad = {
        .kind = connection->replied ? ROCE_MAD_DREQ : ROCE_MAD_REJ,
        .transaction_id = connection->debt ? connection->transaction_id : connection->local.number,
        .local_comm_id = connection->local.number,
        .remote_comm_id = connection->remote.number,
        .service_id = connection->service_id,
        .qp_num = connection->remote_qp_num,
        .status = ROCE_REJECT_CONSUMER,
    };

    if (connection->debt == OWES_DREP)
        mad.kind = ROCE_MAD_DREP;
    if (connection->debt == OWES_SIDR_REP) {
        mad.kind = ROCE_MAD_SIDR_REP;
        mad.local_comm_id = connection->remote.number;
        mad.status = ROCE_SIDR_REJECT;
    }
    /* Whoever gives up its own request knows no id of the peer, and names itself by its GUID. */
    if (!connection->remote.number) {
        uint64_t guid = htobe64(daemon->shm->guid);

        mad.subject = ROCE_SUBJECT_OTHER;
        mad.status = ROCE_REJECT_TIMEOUT;
        mad.info_length = sizeof(guid);
        memcpy(mad.info, &guid, sizeof(guid));
    }
    return mad;
}

static void send_goodbye(struct roce_daemon *daemon, const struct connection *connection)
{
    const struct roce_mad mad = goodbye(daemon, connection);
    const struct roce_headers headers = {
        .source = daemon->settings.address,
        .destination = connection->peer,
        .hop_limit = HOP_LIMIT,
        .source_port = daemon->settings.port,
        .dest_port = daemon->settings.port,
        .opcode = ROCE_TRANSPORT_UD | ROCE_OP_SEND_ONLY,
        .pkey = DEFAULT_PKEY,
        .dest_qp = ROCE_GSI_QPN,
        .qkey = ROCE_GSI_QKEY,
        .source_qp = ROCE_GSI_QPN,
        .payload_length = ROCE_MAD_BYTES,
    };
    struct roce_packet *packet;

    if (roce_packet_create(daemon->engine, roce_wire_length(&headers), &packet))
        return;

    uint8_t *bytes = roce_packet_data(packet);

    roce_mad_encode(&mad, bytes + roce_wire_encode(&headers, bytes));
    roce_wire_seal(bytes, roce_packet_length(packet));
    roce_routing_send(daemon, packet);
}

uint64_t roce_connections_say_goodbye(struct roce_daemon *daemon)
{
    uint64_t now = roce_clock();
    uint64_t next = ROCE_NEVER;
    const struct roce_list *orphans = &daemon->connections[0];

    for (struct roce_list *link = orphans->next; link != orphans;) {
        struct connection *connection = ROCE_CONTAINER_OF(link, struct connection, link);

        link = link->next;
        if (connection->next_try <= now) {
            send_goodbye(daemon, connection);
            connection->next_try = now + GOODBYE_INTERVAL;
            connection->tries++;
        }
        if (!connection->replied || connection->debt || connection->tries == GOODBYE_TRIES)
            forget(daemon, connection);
        else if (connection->next_try < next)
            next = connection->next_try;
    }
    return next;
}
