/* The codec of the CM's messages. */
#include "cm/scene.h"

static void fill(void *memory, size_t size, uint64_t *seed)
{
    for (size_t i = 0; i < size; i++) {
        *seed = *seed * 6364136223846793005U + 1442695040888963407U;
        ((uint8_t *)memory)[i] = (uint8_t)(*seed >> 56);
    }
}

static void what_was_decoded_encodes_to_the_same_bytes(void **unused)
{
    uint64_t seed = 1;

    (void)unused;
    for (unsigned round = 0; round < 2000; round++) {
        struct roce_mad mad;
        struct roce_mad decoded;
        uint8_t first[ROCE_MAD_BYTES];
        uint8_t second[ROCE_MAD_BYTES];

        fill(&mad, sizeof(mad), &seed);
        mad.kind = ROCE_MAD_REQ + round % (ROCE_MAD_APR + 1 - ROCE_MAD_REQ);
        roce_mad_encode(&mad, first);
        assert_ok(roce_mad_decode(first, sizeof(first), &decoded));
        roce_mad_encode(&decoded, second);
        assert_memory_equal(first, second, sizeof(first));
        assert_int_equal(decoded.local_comm_id, mad.local_comm_id);
        assert_memory_equal(decoded.private_data, mad.private_data,
                            roce_mad_private_bytes(mad.kind));
    }
}

static void a_wide_value_does_not_spill_into_its_neighbours(void **unused)
{
    struct roce_mad mad = {ROCE_MAD_REQ, .transport = 0xff, .qp_num = UINT32_MAX};
    uint8_t bytes[ROCE_MAD_BYTES];

    (void)unused;
    roce_mad_encode(&mad, bytes);
    assert_ok(roce_mad_decode(bytes, sizeof(bytes), &mad));
    assert_true(mad.transport == 3 && mad.qp_num == 0xffffff);
    assert_false(mad.remote_response_timeout || mad.flow_control || mad.qkey);
}

static void other_lengths_classes_and_kinds_are_refused(void **unused)
{
    static const size_t telling_bytes[] = {0, 1, 2, 3, 16, 17};
    struct roce_mad mad = {.kind = ROCE_MAD_RTU};
    uint8_t bytes[ROCE_MAD_BYTES + 1];

    (void)unused;
    roce_mad_encode(&mad, bytes);
    for (size_t length = 0; length <= sizeof(bytes); length++)
        assert_int_equal(roce_mad_decode(bytes, length, &mad),
                         length == ROCE_MAD_BYTES ? 0 : -EBADMSG);
    for (size_t i = 0; i < COUNT_OF(telling_bytes); i++) {
        bytes[telling_bytes[i]] ^= 0x10;
        assert_int_equal(roce_mad_decode(bytes, ROCE_MAD_BYTES, &mad), -EBADMSG);
        bytes[telling_bytes[i]] ^= 0x10;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_decoded_encodes_to_the_same_bytes),
        cmocka_unit_test(a_wide_value_does_not_spill_into_its_neighbours),
        cmocka_unit_test(other_lengths_classes_and_kinds_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
