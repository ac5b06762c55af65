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

struct connection {
    struct roce_list link;
    size_t slot; /* 0 once the process has gone */
    struct roce_gid peer;
    uint32_t local_id; /* either is 0 until that side has spoken */
    uint32_t remote_id;
    uint32_t remote_qp_num;
    bool replied;
    unsigned tries;
    uint64_t next_try;
};

static struct connection *find(const struct roce_daemon *daemon, const struct connection *wanted)
{
    ROCE_LIST_EACH (link, &daemon->connections) {
        struct connection *known = ROCE_CONTAINER_OF(link, struct connection, link);
        bool same = known->local_id && wanted->local_id ? known->local_id == wanted->local_id
                                                        : known->remote_id == wanted->remote_id;

        if (same && (known->remote_id || wanted->local_id) &&
            roce_gid_equal(&known->peer, &wanted->peer))
            return known;
    }
    return NULL;
}

static void forget(struct connection *connection)
{
    roce_list_remove(&connection->link);
    free(connection);
}

void roce_connections_note(struct roce_daemon *daemon, size_t slot, bool sent,
                           const struct roce_headers *headers, const struct roce_mad *mad)
{
    const struct connection seen = {
        .slot = slot,
        .peer = sent ? headers->destination : headers->source,
        .local_id = sent ? mad->local_comm_id : mad->remote_comm_id,
        .remote_id = sent ? mad->remote_comm_id : mad->local_comm_id,
    };
    struct connection *known = find(daemon, &seen);

    if (!known && slot && mad->kind == ROCE_MAD_REQ && (known = malloc(sizeof(*known)))) {
        *known = seen;
        roce_list_append(&daemon->connections, &known->link);
    }
    if (!known)
        return;
    if (!sent && (mad->kind == ROCE_MAD_REQ || mad->kind == ROCE_MAD_REP))
        known->remote_qp_num = mad->qp_num;
    if (mad->kind == ROCE_MAD_REP) {
        known->local_id = seen.local_id;
        known->remote_id = seen.remote_id;
        known->replied = true;
    }
    /* A DREQ that was sent may have been lost, so only its answer ends the matter. */
    if (mad->kind == ROCE_MAD_REJ ||
        (!sent && (mad->kind == ROCE_MAD_DREQ || mad->kind == ROCE_MAD_DREP)))
        forget(known);
}

void roce_connections_orphan(struct roce_daemon *daemon, size_t slot)
{
    ROCE_LIST_EACH (link, &daemon->connections) {
        struct connection *connection = ROCE_CONTAINER_OF(link, struct connection, link);

        if (connection->slot == slot)
            connection->slot = 0;
    }
}

static struct roce_mad goodbye(const struct roce_daemon *daemon,
                               const struct connection *connection)
{
    struct roce_mad mad = {
        .kind = connection->replied ? ROCE_MAD_DREQ : ROCE_MAD_REJ,
        .transaction_id = connection->local_id,
        .local_comm_id = connection->local_id,
        .remote_comm_id = connection->remote_id,
        .qp_num = connection->remote_qp_num,
        .status = ROCE_REJECT_CONSUMER,
    };

    /* Whoever gives up its own request knows no id of the peer, and names itself by its GUID. */
    if (!connection->remote_id) {
        uint64_t guid = htobe64(daemon->shm->guid);

        mad.subject = ROCE_SUBJECT_OTHER;
        mad.status = ROCE_REJECT_TIMEOUT;
        mad.info_length = sizeof(guid);
        memcpy(mad.info, &guid, sizeof(guid));
    }
    return mad;
}

static void send_goodbye(const struct roce_daemon *daemon, const struct connection *connection)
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
    roce_socket_send(daemon->sockets[0], &packet, 1);
    roce_packet_release(packet);
}

uint64_t roce_connections_say_goodbye(struct roce_daemon *daemon)
{
    uint64_t now = roce_clock();
    uint64_t next = ROCE_NEVER;

    for (struct roce_list *link = daemon->connections.next; link != &daemon->connections;) {
        struct connection *connection = ROCE_CONTAINER_OF(link, struct connection, link);

        link = link->next;
        if (connection->slot)
            continue;
        if (connection->next_try <= now) {
            send_goodbye(daemon, connection);
            connection->next_try = now + GOODBYE_INTERVAL;
            connection->tries++;
        }
        if (!connection->replied || connection->tries == GOODBYE_TRIES)
            forget(connection);
        else if (connection->next_try < next)
            next = connection->next_try;
    }
    return next;
}
