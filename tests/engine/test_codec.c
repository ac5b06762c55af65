/* Seeded properties of the packet codec. */
#include "engine/scenario.h"

#include <stdlib.h>

enum {
    ROUNDS = 5000,
    MAX_PAYLOAD = 300
};

struct sample {
    struct roce_headers headers;
    uint8_t *packet; /* of its exact size */
    size_t length;
    size_t payload;
};

static void fill_randomly(void *bytes, size_t length, uint64_t *seed)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)next_random(seed);
}

static struct sample make_sample(uint64_t *seed)
{
    struct sample sample;
    struct roce_headers *headers = &sample.headers;
    bool ipv6 = next_random(seed) % 2;

    fill_randomly(headers, sizeof(*headers), seed);
    headers->source = rf_host_gid(RF_HOST_A, ipv6);
    headers->destination = rf_host_gid(RF_HOST_B, ipv6);
    headers->solicited = next_random(seed) % 2;
    headers->migrated = next_random(seed) % 2;
    headers->ack_request = next_random(seed) % 2;
    headers->payload_length %= MAX_PAYLOAD;
    while (next_random(seed) % 16 && !roce_wire_opcode_name(headers->opcode))
        headers->opcode = next_random(seed) % 0x82;

    sample.length = roce_wire_length(headers);
    sample.packet = malloc(sample.length);
    assert_non_null(sample.packet);
    sample.payload = roce_wire_encode(headers, sample.packet);
    fill_randomly(sample.packet + sample.payload, headers->payload_length, seed);
    roce_wire_seal(sample.packet, sample.length);
    return sample;
}

static void for_each_sample(uint64_t seed, void (*check)(const struct sample *, uint64_t *seed))
{
    for (int round = 0; round < ROUNDS; round++) {
        struct sample sample = make_sample(&seed);

        check(&sample, &seed);
        free(sample.packet);
    }
}

static void check_round_trip(const struct sample *sample, uint64_t *seed)
{
    struct roce_headers decoded;
    uint8_t again[MAX_PAYLOAD * 2];
    size_t payload;

    fill_randomly(again, sizeof(again), seed);
    assert_int_equal(roce_wire_decode(sample->packet, sample->length, &decoded, &payload), 0);
    assert_int_equal(payload, sample->payload);
    assert_int_equal(decoded.payload_length, sample->headers.payload_length);
    assert_int_equal(decoded.opcode, sample->headers.opcode);
    assert_int_equal(decoded.psn, sample->headers.psn & ROCE_PSN_MASK);
    assert_int_equal(roce_wire_encode(&decoded, again), payload);
    memcpy(again + payload, sample->packet + payload, decoded.payload_length);
    roce_wire_seal(again, sample->length);
    assert_memory_equal(again, sample->packet, sample->length);
}

TEST(what_is_decoded_encodes_to_the_same_bytes)
{
    for_each_sample(1, check_round_trip);
}

static void check_truncation(const struct sample *sample, uint64_t *seed)
{
    size_t length = 1 + next_random(seed) % (sample->length - 1);
    uint8_t *cut = malloc(length);
    struct roce_headers decoded;
    size_t payload;

    assert_non_null(cut);
    memcpy(cut, sample->packet, length);
    roce_wire_seal(cut, length);
    assert_int_equal(roce_wire_decode(cut, length, &decoded, &payload), -EBADMSG);
    free(cut);
}

TEST(a_packet_that_is_cut_short_is_refused)
{
    for_each_sample(2, check_truncation);
}

/* The bits of a byte that a router may change, by the RoCEv2 annex. */
static uint8_t variant_bits(const uint8_t *packet, size_t offset)
{
    static const uint8_t ipv4[] = {
        [1] = 0xff, [8] = 0xff, [10] = 0xff, [11] = 0xff, [26] = 0xff, [27] = 0xff, [32] = 0xff};
    static const uint8_t ipv6[] = {
        0x0f, 0xff, 0xff, 0xff, [7] = 0xff, [46] = 0xff, [47] = 0xff, [52] = 0xff};

    if (packet[0] >> 4 == 4)
        return offset < sizeof(ipv4) ? ipv4[offset] : 0;
    return offset < sizeof(ipv6) ? ipv6[offset] : 0;
}

static void check_flipped_bit(const struct sample *sample, uint64_t *seed)
{
    size_t offset = next_random(seed) % (sample->length - ROCE_ICRC_BYTES);
    uint8_t bit = 1U << next_random(seed) % 8;
    bool variant = variant_bits(sample->packet, offset) & bit;
    uint32_t before = roce_wire_icrc(sample->packet, sample->length);

    sample->packet[offset] ^= bit;
    assert_int_equal(roce_wire_icrc(sample->packet, sample->length) == before, variant);
}

TEST(the_icrc_covers_every_bit_that_a_router_must_keep_and_no_other)
{
    for_each_sample(3, check_flipped_bit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_decoded_encodes_to_the_same_bytes),
        cmocka_unit_test(a_packet_that_is_cut_short_is_refused),
        cmocka_unit_test(the_icrc_covers_every_bit_that_a_router_must_keep_and_no_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
