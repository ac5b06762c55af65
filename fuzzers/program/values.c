#include "program/values.h"

#include <string.h>

enum {
    KEY_VARIANT_MASK = 0xff,
    IPV4_BYTES = 4,
};

static uint64_t length_base(const Rocefuzz__Length *length, const struct rf_scale *scale)
{
    switch (length->from) {
    case ROCEFUZZ__LENGTH__BASE__USUAL:
        return scale->usual;
    case ROCEFUZZ__LENGTH__BASE__REST_OF_REGION:
        return rf_min(scale->rest, UINT32_MAX);
    case ROCEFUZZ__LENGTH__BASE__INLINE_LIMIT:
        return scale->inline_limit;
    default:
        return 0;
    }
}

uint32_t rf_length(const Rocefuzz__Length *length, const struct rf_scale *scale)
{
    if (!length)
        return scale->usual;
    if (length->has_raw)
        return length->raw;

    int64_t sum =
        (int64_t)length_base(length, scale) + (int64_t)length->mtus * scale->mtu + length->bytes;

    return sum < 0 ? 0 : rf_min(sum, UINT32_MAX);
}

uint64_t rf_value(const Rocefuzz__Value *value, uint64_t usual)
{
    if (!value)
        return usual;
    return value->has_raw ? value->raw : usual + value->delta;
}

uint32_t rf_psn(const Rocefuzz__Psn *psn, uint32_t expected, uint32_t newest)
{
    uint32_t base = expected;

    if (!psn)
        return expected & ROCE_PSN_MASK;
    if (psn->has_raw)
        return psn->raw & ROCE_PSN_MASK;
    if (psn->from == ROCEFUZZ__PSN__BASE__WRAP)
        base = 0;
    else if (psn->from == ROCEFUZZ__PSN__BASE__FAR)
        base = expected + (ROCE_PSN_MASK + 1) / 2;
    else if (psn->from == ROCEFUZZ__PSN__BASE__NEWEST)
        base = newest;
    return (base + psn->delta) & ROCE_PSN_MASK;
}

uint64_t rf_duration(const Rocefuzz__Duration *duration)
{
    return duration ? duration->us * RF_MICROSECOND + duration->ms * RF_MILLISECOND : 0;
}

enum roce_mtu rf_mtu(Rocefuzz__Mtu mtu)
{
    return ((unsigned)mtu - ROCE_MTU_256) % ROCE_MTU_4096 + ROCE_MTU_256;
}

uint32_t rf_qp_number(struct rf_app *app, const Rocefuzz__QpNumber *number, uint32_t usual)
{
    if (!number)
        return usual;
    if (number->has_raw)
        return number->raw;

    const struct rf_qp *qp =
        number->has_qp ? rf_find_any(app, RF_QP, RF_REF(number, qp), NULL) : NULL;

    return (qp ? qp->number : usual) + number->delta;
}

uint32_t rf_key(struct rf_app *app, const Rocefuzz__Key *key, uint32_t usual)
{
    const struct rf_region *region = NULL;

    if (!key)
        return usual;
    if (key->has_raw)
        return key->raw;
    if (key->has_mw)
        region = rf_find_any(app, RF_MW, RF_REF(key, mw), NULL);
    if (key->has_mr && !region)
        region = rf_find_any(app, RF_MR, RF_REF(key, mr), NULL);
    if (region)
        usual = region->key;
    return (usual & ~KEY_VARIANT_MASK) | ((usual + key->delta) & KEY_VARIANT_MASK);
}

static struct roce_gid raw_address(const ProtobufCBinaryData *raw)
{
    struct roce_gid gid = rf_host_gid(RF_HOST_ANY, raw->len != IPV4_BYTES);
    size_t at = raw->len == IPV4_BYTES ? sizeof(gid.raw) - IPV4_BYTES : 0;

    if (raw->len)
        memcpy(gid.raw + at, raw->data, rf_min(raw->len, sizeof(gid.raw)));
    return gid;
}

struct roce_gid rf_address(const Rocefuzz__Address *address, struct roce_gid usual)
{
    if (!address)
        return usual;
    if (address->has_raw)
        return raw_address(&address->raw);

    bool ipv6 = address->has_ipv6 ? address->ipv6 : !roce_gid_is_ipv4(&usual);

    unsigned host = address->has_host ? (unsigned)address->host : rf_host_of(&usual);

    return rf_host_gid(host <= RF_HOST_ANY ? host : RF_HOST_NOWHERE, ipv6);
}

struct roce_ah_attr rf_route(const Rocefuzz__Route *route, struct roce_gid usual)
{
    static const Rocefuzz__Route plain = ROCEFUZZ__ROUTE__INIT;

    route = route ? route : &plain;

    struct roce_ah_attr attr = {
        .dgid = rf_address(route->to, usual),
        .flow_label = route->flow_label,
        .sgid_index = route->raw_source_index,
        .hop_limit = route->hop_limit,
        .traffic_class = route->traffic_class,
    };

    if (!route->has_raw_source_index)
        attr.sgid_index = roce_gid_is_ipv4(&attr.dgid) ? RF_GID_IPV4 : RF_GID_IPV6;
    return attr;
}

uint32_t rf_access(const Rocefuzz__Access *access, uint32_t applicable)
{
    if (!access)
        return applicable;
    if (access->has_raw)
        return access->raw;

#define FLAG(field, bit) (access->has_##field ? (access->field ? (bit) : 0) : applicable & (bit))
    return FLAG(local_write, ROCE_ACCESS_LOCAL_WRITE) |
           FLAG(remote_write, ROCE_ACCESS_REMOTE_WRITE) |
           FLAG(remote_read, ROCE_ACCESS_REMOTE_READ) |
           FLAG(remote_atomic, ROCE_ACCESS_REMOTE_ATOMIC) | FLAG(mw_bind, ROCE_ACCESS_MW_BIND) |
           FLAG(flush_global, ROCE_ACCESS_FLUSH_GLOBAL) |
           FLAG(flush_persistent, ROCE_ACCESS_FLUSH_PERSISTENT) |
           FLAG(zero_based, ROCE_ACCESS_ZERO_BASED);
#undef FLAG
}

uint32_t rf_queue_size(uint32_t size, uint32_t engine_limit)
{
    return size > engine_limit ? size : rf_min(size, RF_MAX_QUEUE_SIZE);
}

struct rf_region *rf_region_of(struct rf_app *app, const Rocefuzz__Range *range,
                               struct rf_object *pd)
{
    struct rf_region *region = NULL;

    if (range && range->has_mw)
        region = rf_find_any(app, RF_MW, RF_REF(range, mw), pd);
    if (range && range->has_mr && !region)
        region = rf_find_any(app, RF_MR, RF_REF(range, mr), pd);
    if (pd && !region)
        region = rf_usual_mr(app, pd);
    return region ? region : &app->peer_region;
}

static uint64_t take_unused(struct rf_region *region, uint32_t length)
{
    uint64_t offset = region->unused + length <= region->length ? region->unused : 0;

    region->unused =
        (offset + length + ROCE_ATOMIC_BYTES - 1) / ROCE_ATOMIC_BYTES * ROCE_ATOMIC_BYTES;
    return offset;
}

/* Modulo 2^64, so that a place before the region or far beyond it works out. */
static uint64_t offset_in(struct rf_region *region, const Rocefuzz__Offset *offset, uint32_t length)
{
    if (!offset)
        return take_unused(region, length);
    if (offset->has_raw)
        return offset->raw - region->iova;
    switch (offset->from) {
    case ROCEFUZZ__OFFSET__BASE__END:
        return region->length + offset->bytes;
    case ROCEFUZZ__OFFSET__BASE__LAST_FIT:
        return region->length - length + offset->bytes;
    case ROCEFUZZ__OFFSET__BASE__PREVIOUS:
        return region->previous + offset->bytes;
    case ROCEFUZZ__OFFSET__BASE__ADDRESS_WRAP:
        return offset->bytes - region->iova;
    default:
        return offset->bytes;
    }
}

struct rf_place rf_place_in(struct rf_app *app, struct rf_region *region,
                            const Rocefuzz__Range *range, const Rocefuzz__Length *length,
                            struct rf_scale scale)
{
    static const Rocefuzz__Range plain = ROCEFUZZ__RANGE__INIT;

    range = range ? range : &plain;
    length = range->length ? range->length : length;

    /* The offset may depend on the length, and the length on what the offset leaves. */
    scale.rest = 0;

    uint64_t offset = offset_in(region, range->offset, rf_length(length, &scale));

    scale.rest = offset < region->length ? region->length - offset : 0;
    region->previous = offset;
    return (struct rf_place){region, region->iova + offset, region->memory + offset,
                             rf_length(length, &scale), rf_key(app, range->key, region->key)};
}

enum roce_wr_opcode rf_wr_opcode(Rocefuzz__Operation operation)
{
    static const enum roce_wr_opcode opcodes[] = {
        [ROCEFUZZ__OPERATION__SEND] = ROCE_WR_SEND,
        [ROCEFUZZ__OPERATION__SEND_WITH_IMM] = ROCE_WR_SEND_WITH_IMM,
        [ROCEFUZZ__OPERATION__SEND_WITH_INV] = ROCE_WR_SEND_WITH_INV,
        [ROCEFUZZ__OPERATION__WRITE] = ROCE_WR_RDMA_WRITE,
        [ROCEFUZZ__OPERATION__WRITE_WITH_IMM] = ROCE_WR_RDMA_WRITE_WITH_IMM,
        [ROCEFUZZ__OPERATION__READ] = ROCE_WR_RDMA_READ,
        [ROCEFUZZ__OPERATION__COMPARE_SWAP] = ROCE_WR_ATOMIC_CMP_AND_SWP,
        [ROCEFUZZ__OPERATION__FETCH_ADD] = ROCE_WR_ATOMIC_FETCH_AND_ADD,
        [ROCEFUZZ__OPERATION__FLUSH] = ROCE_WR_FLUSH,
        [ROCEFUZZ__OPERATION__ATOMIC_WRITE] = ROCE_WR_ATOMIC_WRITE,
        [ROCEFUZZ__OPERATION__LOCAL_INV] = ROCE_WR_LOCAL_INV,
        [ROCEFUZZ__OPERATION__BIND_MW] = ROCE_WR_BIND_MW,
        [ROCEFUZZ__OPERATION__REG_MR] = ROCE_WR_REG_MR,
    };

    return RF_PICK(opcodes, operation);
}

const Rocefuzz__Operands *rf_operands(const Rocefuzz__Operands *operands)
{
    static const Rocefuzz__Operands plain = ROCEFUZZ__OPERANDS__INIT;

    return operands ? operands : &plain;
}

uint32_t rf_key_to_invalidate(struct rf_app *app, const Rocefuzz__Operands *operands,
                              struct rf_object *pd)
{
    const struct rf_region *region = pd ? rf_newest_mw(app, pd, false) : NULL;

    if (pd && !region)
        region = rf_newest_fast_mr(app, pd, !operands->invalidate);
    return rf_key(app, operands->invalidate, (region ? region : &app->peer_region)->key);
}

uint64_t rf_compare_value(struct rf_app *app, const Rocefuzz__Operands *operands,
                          const struct rf_place *target)
{
    uint64_t value = operands->compare;
    const uint8_t *bytes =
        rf_sim_peek(app->run, target->region->buffer.node, target->memory, sizeof(value));

    if (bytes && !operands->has_compare)
        memcpy(&value, bytes, sizeof(value));
    return value;
}
