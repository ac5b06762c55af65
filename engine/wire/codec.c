/* The transport headers, to and from the wire. */
#include "wire/ip.h"

#include <errno.h>
#include <internal/opcodes.h>

enum {
    DETH_BYTES = 8,
    FETH_BYTES = 4,
    RETH_BYTES = 16,
    ATOMIC_ETH_BYTES = 28,
    AETH_BYTES = 4,
    ATOMIC_ACK_ETH_BYTES = 8,
    IMMEDIATE_BYTES = 4,

    BTH_SOLICITED = 0x80,
    BTH_MIGRATED = 0x40,
    BTH_PAD_SHIFT = 4,
    BTH_VERSION_MASK = 0x0f,
    BTH_ACK_REQUEST = 0x80,
    PAD_MASK = 3,

    FETH_TYPE_MASK = 0x0f,
    FETH_LEVEL_SHIFT = 4,
    FETH_LEVEL_MASK = 3,
};

static size_t extension_length(uint32_t traits)
{
    return !!(traits & ROCE_HAS_DETH) * DETH_BYTES + !!(traits & ROCE_HAS_FETH) * FETH_BYTES +
           !!(traits & ROCE_HAS_RETH) * RETH_BYTES +
           !!(traits & ROCE_HAS_ATOMIC_ETH) * ATOMIC_ETH_BYTES +
           !!(traits & ROCE_HAS_AETH) * AETH_BYTES +
           !!(traits & ROCE_HAS_ATOMIC_ACK_ETH) * ATOMIC_ACK_ETH_BYTES +
           !!(traits & (ROCE_HAS_IMMEDIATE | ROCE_HAS_IETH)) * IMMEDIATE_BYTES;
}

static uint32_t pad_count(uint32_t payload_length)
{
    return -payload_length & PAD_MASK;
}

size_t roce_wire_length(const struct roce_headers *headers)
{
    return roce_ip_header_length(headers) + ROCE_UDP_BYTES + ROCE_BTH_BYTES +
           extension_length(roce_opcode_traits(headers->opcode)) + headers->payload_length +
           pad_count(headers->payload_length) + ROCE_ICRC_BYTES;
}

static void encode_bth(const struct roce_headers *headers, uint8_t *bth)
{
    bth[0] = headers->opcode;
    bth[1] = (uint8_t)(headers->solicited * BTH_SOLICITED | headers->migrated * BTH_MIGRATED |
                       pad_count(headers->payload_length) << BTH_PAD_SHIFT);
    roce_store16(bth + 2, headers->pkey);
    bth[4] = 0;
    roce_store24(bth + 5, headers->dest_qp);
    bth[8] = headers->ack_request * BTH_ACK_REQUEST;
    roce_store24(bth + 9, headers->psn);
}

static uint8_t *encode_extensions(const struct roce_headers *headers, uint8_t *at)
{
    uint32_t traits = roce_opcode_traits(headers->opcode);

    if (traits & ROCE_HAS_DETH) {
        roce_store32(at, headers->qkey);
        at[4] = 0;
        roce_store24(at + 5, headers->source_qp);
        at += DETH_BYTES;
    }
    if (traits & ROCE_HAS_FETH) {
        roce_store32(at, (headers->flush_level & FETH_LEVEL_MASK) << FETH_LEVEL_SHIFT |
                             (headers->flush_type & FETH_TYPE_MASK));
        at += FETH_BYTES;
    }
    if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMIC_ETH)) {
        roce_store64(at, headers->address);
        roce_store32(at + 8, headers->rkey);
    }
    if (traits & ROCE_HAS_RETH) {
        roce_store32(at + 12, headers->dma_length);
        at += RETH_BYTES;
    }
    if (traits & ROCE_HAS_ATOMIC_ETH) {
        roce_store64(at + 12, headers->swap_add);
        roce_store64(at + 20, headers->compare);
        at += ATOMIC_ETH_BYTES;
    }
    if (traits & ROCE_HAS_AETH) {
        at[0] = headers->syndrome;
        roce_store24(at + 1, headers->msn);
        at += AETH_BYTES;
    }
    if (traits & ROCE_HAS_ATOMIC_ACK_ETH) {
        roce_store64(at, headers->original);
        at += ATOMIC_ACK_ETH_BYTES;
    }
    if (traits & (ROCE_HAS_IMMEDIATE | ROCE_HAS_IETH)) {
        roce_store32(at, headers->immediate);
        at += IMMEDIATE_BYTES;
    }
    return at;
}

size_t roce_wire_encode(const struct roce_headers *headers, uint8_t *packet)
{
    uint8_t *bth = roce_ip_encode(headers, packet, roce_wire_length(headers));

    encode_bth(headers, bth);

    uint8_t *payload = encode_extensions(headers, bth + ROCE_BTH_BYTES);

    memset(payload + headers->payload_length, 0, pad_count(headers->payload_length));
    return (size_t)(payload - packet);
}

static void decode_bth(const uint8_t *bth, struct roce_headers *headers)
{
    headers->opcode = bth[0];
    headers->solicited = bth[1] & BTH_SOLICITED;
    headers->migrated = bth[1] & BTH_MIGRATED;
    headers->pkey = roce_load16(bth + 2);
    headers->dest_qp = roce_load24(bth + 5);
    headers->ack_request = bth[8] & BTH_ACK_REQUEST;
    headers->psn = roce_load24(bth + 9);
}

static void decode_extensions(const uint8_t *at, uint32_t traits, struct roce_headers *headers)
{
    if (traits & ROCE_HAS_DETH) {
        headers->qkey = roce_load32(at);
        headers->source_qp = roce_load24(at + 5);
        at += DETH_BYTES;
    }
    if (traits & ROCE_HAS_FETH) {
        headers->flush_type = at[3] & FETH_TYPE_MASK;
        headers->flush_level = at[3] >> FETH_LEVEL_SHIFT & FETH_LEVEL_MASK;
        at += FETH_BYTES;
    }
    if (traits & (ROCE_HAS_RETH | ROCE_HAS_ATOMIC_ETH)) {
        headers->address = roce_load64(at);
        headers->rkey = roce_load32(at + 8);
    }
    if (traits & ROCE_HAS_RETH) {
        headers->dma_length = roce_load32(at + 12);
        at += RETH_BYTES;
    }
    if (traits & ROCE_HAS_ATOMIC_ETH) {
        headers->swap_add = roce_load64(at + 12);
        headers->compare = roce_load64(at + 20);
    }
    if (traits & ROCE_HAS_AETH) {
        headers->syndrome = at[0];
        headers->msn = roce_load24(at + 1);
        at += AETH_BYTES;
    }
    if (traits & ROCE_HAS_ATOMIC_ACK_ETH)
        headers->original = roce_load64(at);
    if (traits & (ROCE_HAS_IMMEDIATE | ROCE_HAS_IETH))
        headers->immediate = roce_load32(at);
}

int roce_wire_decode(const uint8_t *packet, size_t length, struct roce_headers *headers,
                     size_t *payload_offset)
{
    struct roce_cursor cursor = {packet, length};

    *headers = (struct roce_headers){0};
    if (!roce_ip_decode(&cursor, headers))
        return -EBADMSG;

    const uint8_t *bth = roce_cursor_take(&cursor, ROCE_BTH_BYTES);

    if (!bth || (bth[1] & BTH_VERSION_MASK))
        return -EBADMSG;
    decode_bth(bth, headers);

    uint32_t traits = roce_opcode_traits(headers->opcode);
    size_t trailer = (bth[1] >> BTH_PAD_SHIFT & PAD_MASK) + ROCE_ICRC_BYTES;
    const uint8_t *extensions = roce_cursor_take(&cursor, extension_length(traits));

    if (!extensions || cursor.left < trailer || (cursor.left & PAD_MASK))
        return -EBADMSG;
    decode_extensions(extensions, traits, headers);
    headers->payload_length = (uint32_t)(cursor.left - trailer);
    *payload_offset = length - cursor.left;
    return 0;
}
