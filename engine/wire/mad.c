/* The CM's messages, as tables of fields (InfiniBand volume 1, 12.6 to 12.11, and annex A11). */
#include "base/bytes.h"
#include "base/core.h"

#include <roce/mad.h>

enum {
    HEADER_BYTES = 24,
    BODY_BYTES = ROCE_MAD_BYTES - HEADER_BYTES,
    TRANSACTION_OFFSET = 8,
    KIND_OFFSET = 16,
};

/* Base version 1, the CM's class, class version 2, and the method Send. */
static const uint8_t signature[] = {0x01, 0x07, 0x02, 0x03};

/* Where a member of struct roce_mad lies in the body. */
struct field {
    uint8_t byte;
    uint8_t bit;   /* counted from the byte's most significant one */
    uint8_t width; /* in bits; 0 for an array, which is copied whole */
    uint8_t member_size;
    uint16_t member_offset;
};

#define FIELD(member, byte, bit, width)                                                            \
    {                                                                                              \
        byte, bit, width, sizeof(((struct roce_mad *)0)->member),                                  \
            offsetof(struct roce_mad, member)                                                      \
    }
#define ARRAY(member, byte) FIELD(member, byte, 0, 0)
#define BOTH_COMM_IDS FIELD(local_comm_id, 0, 0, 32), FIELD(remote_comm_id, 4, 0, 32)

static const struct field req[] = {
    FIELD(local_comm_id, 0, 0, 32),
    FIELD(service_id, 8, 0, 64),
    FIELD(guid, 16, 0, 64),
    FIELD(qkey, 28, 0, 32),
    FIELD(qp_num, 32, 0, 24),
    FIELD(responder_resources, 35, 0, 8),
    FIELD(initiator_depth, 39, 0, 8),
    FIELD(remote_response_timeout, 43, 0, 5),
    FIELD(transport, 43, 5, 2),
    FIELD(flow_control, 43, 7, 1),
    FIELD(starting_psn, 44, 0, 24),
    FIELD(local_response_timeout, 47, 0, 5),
    FIELD(retry_count, 47, 5, 3),
    FIELD(pkey, 48, 0, 16),
    FIELD(mtu, 50, 0, 4),
    FIELD(rnr_retry_count, 50, 5, 3),
    FIELD(max_retries, 51, 0, 4),
    FIELD(srq, 51, 4, 1),
    FIELD(local_lid, 52, 0, 16),
    FIELD(remote_lid, 54, 0, 16),
    ARRAY(local_gid, 56),
    ARRAY(remote_gid, 72),
    FIELD(flow_label, 88, 0, 20),
    FIELD(packet_rate, 91, 2, 6),
    FIELD(traffic_class, 92, 0, 8),
    FIELD(hop_limit, 93, 0, 8),
    FIELD(ack_timeout, 95, 0, 5),
};

static const struct field mra[] = {
    BOTH_COMM_IDS,
    FIELD(subject, 8, 0, 2),
    FIELD(service_timeout, 9, 0, 5),
};

static const struct field rej[] = {
    BOTH_COMM_IDS,   FIELD(subject, 8, 0, 2), FIELD(info_length, 9, 0, 7), FIELD(status, 10, 0, 16),
    ARRAY(info, 12),
};

static const struct field rep[] = {
    BOTH_COMM_IDS,
    FIELD(qkey, 8, 0, 32),
    FIELD(qp_num, 12, 0, 24),
    FIELD(starting_psn, 20, 0, 24),
    FIELD(responder_resources, 24, 0, 8),
    FIELD(initiator_depth, 25, 0, 8),
    FIELD(target_ack_delay, 26, 0, 5),
    FIELD(failover, 26, 5, 2),
    FIELD(flow_control, 26, 7, 1),
    FIELD(rnr_retry_count, 27, 0, 3),
    FIELD(srq, 27, 3, 1),
    FIELD(guid, 28, 0, 64),
};

static const struct field ids_only[] = {BOTH_COMM_IDS};

static const struct field dreq[] = {BOTH_COMM_IDS, FIELD(qp_num, 8, 0, 24)};

static const struct field sidr_req[] = {
    FIELD(local_comm_id, 0, 0, 32),
    FIELD(pkey, 4, 0, 16),
    FIELD(service_id, 8, 0, 64),
};

static const struct field sidr_rep[] = {
    FIELD(local_comm_id, 0, 0, 32),
    FIELD(status, 4, 0, 8),
    FIELD(info_length, 5, 0, 8),
    FIELD(qp_num, 8, 0, 24),
    FIELD(service_id, 12, 0, 64),
    FIELD(qkey, 20, 0, 32),
    ARRAY(info, 24),
};

static const struct field lap[] = {BOTH_COMM_IDS, FIELD(qp_num, 12, 0, 24)};

static const struct field apr[] = {
    BOTH_COMM_IDS,
    FIELD(info_length, 8, 0, 8),
    FIELD(status, 9, 0, 8),
    ARRAY(info, 12),
};

/* Private data fills the end of every message. */
static const struct layout {
    const char *name;
    const struct field *fields;
    size_t field_count;
    size_t private_bytes;
} layouts[] = {
    [ROCE_MAD_REQ] = {"REQ", req, ROCE_COUNT_OF(req), 92},
    [ROCE_MAD_MRA] = {"MRA", mra, ROCE_COUNT_OF(mra), 222},
    [ROCE_MAD_REJ] = {"REJ", rej, ROCE_COUNT_OF(rej), 148},
    [ROCE_MAD_REP] = {"REP", rep, ROCE_COUNT_OF(rep), 196},
    [ROCE_MAD_RTU] = {"RTU", ids_only, ROCE_COUNT_OF(ids_only), 224},
    [ROCE_MAD_DREQ] = {"DREQ", dreq, ROCE_COUNT_OF(dreq), 220},
    [ROCE_MAD_DREP] = {"DREP", ids_only, ROCE_COUNT_OF(ids_only), 224},
    [ROCE_MAD_SIDR_REQ] = {"SIDR_REQ", sidr_req, ROCE_COUNT_OF(sidr_req), 216},
    [ROCE_MAD_SIDR_REP] = {"SIDR_REP", sidr_rep, ROCE_COUNT_OF(sidr_rep), 136},
    [ROCE_MAD_LAP] = {"LAP", lap, ROCE_COUNT_OF(lap), 168},
    [ROCE_MAD_APR] = {"APR", apr, ROCE_COUNT_OF(apr), 148},
};

/* An unknown kind has an empty layout. */
static const struct layout *layout_of(uint16_t kind)
{
    return &layouts[kind < ROCE_COUNT_OF(layouts) ? kind : 0];
}

size_t roce_mad_private_bytes(uint16_t kind)
{
    return layout_of(kind)->private_bytes;
}

const char *roce_mad_name(uint16_t kind)
{
    return layout_of(kind)->name;
}

static uint64_t load_member(const void *member, size_t size)
{
    switch (size) {
    case sizeof(uint8_t):
        return *(const uint8_t *)member;
    case sizeof(uint16_t):
        return *(const uint16_t *)member;
    case sizeof(uint32_t):
        return *(const uint32_t *)member;
    default:
        return *(const uint64_t *)member;
    }
}

static void store_member(void *member, size_t size, uint64_t value)
{
    switch (size) {
    case sizeof(uint8_t):
        *(uint8_t *)member = (uint8_t)value;
        break;
    case sizeof(uint16_t):
        *(uint16_t *)member = (uint16_t)value;
        break;
    case sizeof(uint32_t):
        *(uint32_t *)member = (uint32_t)value;
        break;
    default:
        *(uint64_t *)member = value;
    }
}

/* A number is reached through the 64 bits that start at its first byte. Private data follows every
 * field, so they are always inside the body. */
static void encode_field(const struct field *field, const struct roce_mad *mad, uint8_t *body)
{
    const uint8_t *member = (const uint8_t *)mad + field->member_offset;
    uint8_t *at = body + field->byte;

    if (!field->width) {
        memcpy(at, member, field->member_size);
        return;
    }
    uint64_t value = load_member(member, field->member_size);
    roce_store64(at, roce_load64(at) | (value << (64 - field->width) >> field->bit));
}

static void decode_field(const struct field *field, const uint8_t *body, struct roce_mad *mad)
{
    uint8_t *member = (uint8_t *)mad + field->member_offset;
    const uint8_t *at = body + field->byte;

    if (field->width)
        store_member(member, field->member_size,
                     roce_load64(at) << field->bit >> (64 - field->width));
    else
        memcpy(member, at, field->member_size);
}

void roce_mad_encode(const struct roce_mad *mad, uint8_t *bytes)
{
    const struct layout *layout = layout_of(mad->kind);
    uint8_t *body = bytes + HEADER_BYTES;

    memset(bytes, 0, ROCE_MAD_BYTES);
    memcpy(bytes, signature, sizeof(signature));
    roce_store64(bytes + TRANSACTION_OFFSET, mad->transaction_id);
    roce_store16(bytes + KIND_OFFSET, mad->kind);
    for (size_t i = 0; i < layout->field_count; i++)
        encode_field(&layout->fields[i], mad, body);
    memcpy(body + BODY_BYTES - layout->private_bytes, mad->private_data, layout->private_bytes);
}

int roce_mad_decode(const uint8_t *bytes, size_t length, struct roce_mad *mad)
{
    struct roce_cursor cursor = {bytes, length};
    const uint8_t *header = roce_cursor_take(&cursor, HEADER_BYTES);
    const uint8_t *body = roce_cursor_take(&cursor, BODY_BYTES);

    if (!header || !body || cursor.left || memcmp(header, signature, sizeof(signature)) != 0)
        return -EBADMSG;
    uint16_t kind = roce_load16(header + KIND_OFFSET);
    const struct layout *layout = layout_of(kind);
    if (!layout->name)
        return -EBADMSG;

    *mad = (struct roce_mad){kind, .transaction_id = roce_load64(header + TRANSACTION_OFFSET)};
    for (size_t i = 0; i < layout->field_count; i++)
        decode_field(&layout->fields[i], body, mad);
    memcpy(mad->private_data, body + BODY_BYTES - layout->private_bytes, layout->private_bytes);
    return 0;
}

/* The IP header of a request. An IPv4 address takes the last four bytes of its place. */
enum {
    IP_HEADER_VERSION = 0,
    IP_FAMILY = 1, /* in the upper four bits */
    IP_SOURCE_PORT = 2,
    IP_SOURCE = 4,
    IP_DESTINATION = 20,
    IPV4_PADDING = 12,
    PORT_BITS = 16,
};

static void store_ip(uint8_t *at, const struct roce_gid *ip, bool ipv4)
{
    memcpy(at, ip->raw, sizeof(ip->raw));
    if (ipv4)
        memset(at, 0, IPV4_PADDING);
}

static struct roce_gid load_ip(const uint8_t *at, bool ipv4)
{
    struct roce_gid ip;

    if (ipv4)
        return roce_gid_from_ipv4(roce_load32(at + IPV4_PADDING));
    memcpy(ip.raw, at, sizeof(ip.raw));
    return ip;
}

void roce_mad_set_addresses(struct roce_mad *mad, enum roce_cm_port_space port_space,
                            const struct roce_cm_address *source,
                            const struct roce_cm_address *destination)
{
    bool ipv4 = roce_gid_is_ipv4(&source->ip);
    uint8_t *header = mad->private_data;

    mad->service_id = (uint64_t)port_space << PORT_BITS | destination->port;
    header[IP_HEADER_VERSION] = 0;
    header[IP_FAMILY] = (ipv4 ? 4 : 6) << 4;
    roce_store16(header + IP_SOURCE_PORT, source->port);
    store_ip(header + IP_SOURCE, &source->ip, ipv4);
    store_ip(header + IP_DESTINATION, &destination->ip, ipv4);
}

int roce_mad_get_addresses(const struct roce_mad *mad, enum roce_cm_port_space *port_space,
                           struct roce_cm_address *source, struct roce_cm_address *destination)
{
    const uint8_t *header = mad->private_data;
    uint64_t space = mad->service_id >> PORT_BITS;
    unsigned family = header[IP_FAMILY] >> 4;

    if (space != ROCE_CM_PS_TCP && space != ROCE_CM_PS_UDP)
        return -EBADMSG;
    if (header[IP_HEADER_VERSION] != 0 || (family != 4 && family != 6))
        return -EBADMSG;
    *port_space = (enum roce_cm_port_space)space;
    source->ip = load_ip(header + IP_SOURCE, family == 4);
    source->port = roce_load16(header + IP_SOURCE_PORT);
    destination->ip = load_ip(header + IP_DESTINATION, family == 4);
    destination->port = (uint16_t)mad->service_id;
    return 0;
}
