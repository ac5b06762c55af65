/* Builds the scripted peer's packets, and those of its steps that need no memory of others. */
#include "program/peer.h"
#include "program/steps.h"
#include "sim/ip.h"

#include <string.h>

enum {
    MAX_PAYLOAD = 2 * 4096,
    MAX_GROWTH = 64,
    MAX_PACKET = MAX_PAYLOAD + 256,
    SOURCE_PORT = 0xc0de,
    HOP_LIMIT = 64,
    DEFAULT_PKEY = 0xffff,
    FULL_MEMBER = 0x8000,
    CNP_PAYLOAD = 16,

    BTH_FLAGS_AT = 1,
    BTH_PAD_SHIFT = 4,
    BTH_PAD_MASK = 3 << BTH_PAD_SHIFT,
    BTH_VERSION_MASK = 0x0f,
    BTH_QP_AT = 5,
    BTH_PSN_AT = 9,
    BTH_NUMBER_BYTES = 3,
};

/* A packet in the making. */
struct bytes {
    uint8_t *data;
    size_t length;
    size_t bth; /* its offset */
};

struct roce_headers rf_peer_headers(struct roce_gid source, struct roce_gid destination,
                                    uint32_t dest_qp)
{
    return (struct roce_headers){
        .source = source,
        .destination = destination,
        .hop_limit = HOP_LIMIT,
        .source_port = SOURCE_PORT,
        .dest_port = ROCE_UDP_PORT,
        .pkey = DEFAULT_PKEY,
        .dest_qp = dest_qp,
    };
}

struct rf_outgoing rf_peer_packet_to(const struct rf_connection *connection)
{
    const struct rf_qp *qp = connection->qp;
    const struct roce_device_attr *device = roce_device_attr(roce_pd_device(qp->object.pd->live));
    struct rf_outgoing packet = {
        .headers = rf_peer_headers(connection->remote, connection->local, qp->number),
        .mtu = connection->mtu,
    };

    packet.headers.pkey = device->pkeys[connection->attr.pkey_index] | FULL_MEMBER;
    return packet;
}

/* An IP header has one family, which is that of the address given, if only one is. */
static void change_addresses(struct roce_headers *headers, const Rocefuzz__Header *header)
{
    headers->source = rf_address(header->source, headers->source);
    headers->destination = rf_address(header->destination, headers->destination);

    bool ipv4 = roce_gid_is_ipv4(header->source ? &headers->source : &headers->destination);
    struct roce_gid *other = header->source ? &headers->destination : &headers->source;

    if (roce_gid_is_ipv4(other) != ipv4)
        *other = rf_host_gid(rf_host_of(other), !ipv4);
}

static void change_headers(struct rf_app *app, const struct rf_outgoing *packet,
                           const Rocefuzz__Header *header, struct roce_headers *headers)
{
    const struct rf_scale scale = {headers->payload_length, .mtu = packet->mtu};

    if (header->has_position && packet->family)
        headers->opcode = (headers->opcode & ROCE_TRANSPORT_MASK) |
                          packet->family[(unsigned)header->position % ROCE_PLACES];
    if (header->has_raw_opcode)
        headers->opcode = header->raw_opcode;
    if (header->has_ack_request)
        headers->ack_request = header->ack_request;
    if (header->has_solicited)
        headers->solicited = header->solicited;
    if (header->ecn_mark)
        headers->traffic_class |= RF_ECN_CONGESTION;
    headers->migrated = header->migrated;
    headers->payload_length = rf_length(header->payload, &scale);
    headers->pkey = rf_value(header->pkey, headers->pkey);
    headers->dest_qp = rf_qp_number(app, header->dest_qp, headers->dest_qp);
    headers->dest_port = rf_value(header->udp_port, headers->dest_port);
    headers->psn = rf_psn(header->psn, headers->psn, packet->newest_psn);
    change_addresses(headers, header);
}

static struct bytes encode(struct rf_app *app, const struct rf_outgoing *packet,
                           struct roce_headers *headers)
{
    if (!app->peer_packet)
        app->peer_packet = rf_scratch(app->run, MAX_PACKET);
    headers->payload_length = rf_min(headers->payload_length, MAX_PAYLOAD);

    struct bytes bytes = {app->peer_packet, roce_wire_length(headers), 0};
    uint8_t *payload = bytes.data + roce_wire_encode(headers, bytes.data);

    bytes.bth = rf_ip_header_bytes(bytes.data, bytes.length) + RF_UDP_BYTES;
    rf_pattern(packet->pattern, payload, headers->payload_length);
    if (packet->data.len)
        memcpy(payload, packet->data.data, rf_min(packet->data.len, headers->payload_length));
    return bytes;
}

static void add_to_field(uint8_t *field, uint32_t amount)
{
    uint32_t sum = (field[0] << 8 | field[1]) + amount;

    field[0] = sum >> 8;
    field[1] = sum;
}

static void add_to_lengths(struct bytes *bytes, uint32_t to_ip, uint32_t to_udp)
{
    size_t udp = bytes->bth - RF_UDP_BYTES;

    add_to_field(bytes->data + (udp == RF_IPV4_BYTES ? RF_IPV4_LENGTH_AT : RF_IPV6_LENGTH_AT),
                 to_ip);
    add_to_field(bytes->data + udp + RF_UDP_LENGTH_AT, to_udp);
}

/* The UDP header always stays, and all that is added is zeroes. */
static void resize(struct bytes *bytes, int64_t change)
{
    int64_t least = (int64_t)bytes->bth - (int64_t)bytes->length;

    change = change < least ? least : change;
    if (change > 0)
        memset(bytes->data + bytes->length - ROCE_ICRC_BYTES, 0, change + ROCE_ICRC_BYTES);
    bytes->length += change;
    add_to_lengths(bytes, change, change);
}

static void break_form(struct bytes *bytes, const Rocefuzz__Header *header)
{
    uint8_t *flags = bytes->data + bytes->bth + BTH_FLAGS_AT;

    if (header->has_pad_count)
        *flags = (*flags & ~BTH_PAD_MASK) | (header->pad_count << BTH_PAD_SHIFT & BTH_PAD_MASK);
    *flags |= header->transport_version & BTH_VERSION_MASK;
    resize(bytes, header->resize < MAX_GROWTH ? header->resize : MAX_GROWTH);
    add_to_lengths(bytes, header->ip_length, header->udp_length);
    for (size_t i = 0; i < header->n_patches; i++)
        bytes->data[(bytes->bth + header->patches[i]->at) % bytes->length] ^=
            header->patches[i]->flip;
}

static void seal(struct bytes *bytes)
{
    rf_ip_fix_checksum(bytes->data, bytes->length);
    roce_wire_seal(bytes->data, bytes->length);
}

void rf_peer_send(struct rf_app *app, const struct rf_outgoing *packet,
                  const Rocefuzz__Header *header, uint32_t index)
{
    struct roce_headers headers = packet->headers;

    if (header && header->has_packet && header->packet != index)
        header = NULL;
    if (header)
        change_headers(app, packet, header, &headers);

    struct bytes bytes = encode(app, packet, &headers);

    if (header)
        break_form(&bytes, header);
    seal(&bytes);
    if (header && header->bad_icrc)
        bytes.data[bytes.length - 1] ^= 1;
    if (header && header->bad_ip_checksum)
        bytes.data[RF_IPV4_CHECKSUM_AT] ^= 1;

    /* A switch would bring a packet with a wrong address to nobody; a hub brings it here. */
    unsigned device = rf_host_of(&packet->headers.destination);

    if (header && device < RF_DEVICES && rf_host_of(&headers.destination) != RF_HOST_GROUP_1)
        rf_link_inject_at(app->run, device, bytes.data, bytes.length);
    else
        rf_link_inject(app->run, bytes.data, bytes.length);
}

void rf_do_peer_datagram(struct rf_app *app, const Rocefuzz__PeerDatagram *step)
{
    struct rf_connection connection;

    if (!rf_find_connection(app, RF_REF(step, qp), &connection))
        return;

    struct rf_outgoing packet = rf_peer_packet_to(&connection);
    struct roce_headers *headers = &packet.headers;
    bool ipv6 = !roce_gid_is_ipv4(&connection.local);

    headers->opcode =
        ROCE_TRANSPORT_UD | (step->has_immediate ? ROCE_OP_SEND_ONLY_IMM : ROCE_OP_SEND_ONLY);
    headers->immediate = step->immediate;
    headers->qkey = rf_value(step->qkey, connection.attr.qkey);
    headers->source_qp = rf_qp_number(app, step->source_qp, connection.remote_number);
    headers->payload_length =
        rf_length(step->length, &(struct rf_scale){RF_USUAL_LENGTH, .mtu = connection.mtu});
    packet.data = step->data;
    if (step->group) {
        headers->destination = rf_address(step->group, rf_host_gid(RF_HOST_GROUP_1, ipv6));
        headers->source = rf_host_gid(RF_HOST_PEER, !roce_gid_is_ipv4(&headers->destination));
        headers->dest_qp = ROCE_MULTICAST_QPN;
    }
    if (step->with_receive && step->group)
        rf_expect_multicast(app, &headers->destination, headers->payload_length);
    else if (step->with_receive)
        rf_expect_message(app, connection.qp, headers->payload_length);
    rf_peer_send(app, &packet, step->header, 0);
}

void rf_do_peer_cnp(struct rf_app *app, const Rocefuzz__PeerCnp *step)
{
    static uint8_t reserved[CNP_PAYLOAD];
    struct rf_connection connection;

    if (!rf_find_connection(app, RF_REF(step, qp), &connection))
        return;

    struct rf_outgoing packet = rf_peer_packet_to(&connection);

    packet.headers.opcode = ROCE_OP_CNP;
    packet.headers.payload_length = sizeof(reserved);
    packet.data = (ProtobufCBinaryData){sizeof(reserved), reserved};
    rf_peer_send(app, &packet, step->header, 0);
}

static void send_transport_bytes(struct rf_app *app, const struct rf_connection *connection,
                                 const Rocefuzz__PeerRaw *step)
{
    struct rf_outgoing packet = rf_peer_packet_to(connection);
    size_t length = rf_min(step->data.len, MAX_PAYLOAD);
    uint8_t own[RF_BTH_BYTES];

    packet.headers.opcode = ROCE_TRANSPORT_RC | ROCE_OP_SEND_ONLY; /* a BTH, and nothing more */
    packet.headers.psn = connection->attr.rq_psn;

    struct bytes bytes = encode(app, &packet, &packet.headers);
    uint8_t *bth = bytes.data + bytes.bth;

    memcpy(own, bth, sizeof(own));
    resize(&bytes, (int64_t)length - RF_BTH_BYTES);
    if (length)
        memcpy(bth, step->data.data, length);
    if (!step->keep_numbers && length >= RF_BTH_BYTES) {
        memcpy(bth + BTH_QP_AT, own + BTH_QP_AT, BTH_NUMBER_BYTES);
        memcpy(bth + BTH_PSN_AT, own + BTH_PSN_AT, BTH_NUMBER_BYTES);
    }
    seal(&bytes);
    rf_link_inject(app->run, bytes.data, bytes.length);
}

void rf_do_peer_raw(struct rf_app *app, const Rocefuzz__PeerRaw *step)
{
    static const uint8_t nothing[1];
    struct rf_connection connection;
    bool found = rf_find_connection(app, RF_REF(step, qp), &connection);

    if (step->layer == ROCEFUZZ__PEER_RAW__LAYER__IP)
        rf_link_inject_at(app->run, found ? connection.qp->object.device : 0,
                          step->data.len ? step->data.data : nothing, step->data.len);
    else if (found)
        send_transport_bytes(app, &connection, step);
}
