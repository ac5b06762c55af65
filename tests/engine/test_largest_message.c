/* Messages of 2 GiB. At the smallest MTU one takes half of all PSNs. */
#include "engine/scenario.h"

enum {
    STAMP_INTERVAL = 251
};

static void check_largest(enum roce_wr_opcode opcode, enum roce_mtu mtu)
{
    struct fixture *f =
        OPEN(.mtu = mtu, .region_length = ROCE_MAX_MESSAGE, .unrecorded = true,
             .limits = {.work = UINT64_MAX, .bytes_moved = UINT64_MAX, .memory = UINT64_MAX});
    const struct side *source = opcode == ROCE_WR_RDMA_READ ? &f->b : &f->a;
    uint64_t receive = post_recv(&f->b, 0, ROCE_MAX_MESSAGE);

    /* The buffers' pattern repeats, so every packet's worth is stamped with its offset. */
    for (uint64_t offset = 0; offset + sizeof(offset) <= ROCE_MAX_MESSAGE; offset += STAMP_INTERVAL)
        rf_memory_write(f->run, source->node, source->address + offset, &offset, sizeof(offset));
    fault_packet(f, source->node, 100000, RF_FATE_DROP);

    uint64_t id = POST(&f->a, opcode, .length = ROCE_MAX_MESSAGE);

    assert_int_equal(expect_outcome(&f->a, id, ROCE_WC_SUCCESS).byte_len, ROCE_MAX_MESSAGE);
    if (opcode == ROCE_WR_SEND)
        assert_int_equal(expect_success(&f->b, receive).byte_len, ROCE_MAX_MESSAGE);
    assert_int_equal(memcmp(side_bytes(&f->a, 0, ROCE_MAX_MESSAGE),
                            side_bytes(&f->b, 0, ROCE_MAX_MESSAGE), ROCE_MAX_MESSAGE),
                     0);
    assert_int_equal(word_at(side_other(source), STAMP_INTERVAL), STAMP_INTERVAL);
    fixture_close(f);
}

TEST(the_largest_send_write_and_read_arrive_whole_despite_a_loss)
{
    check_largest(ROCE_WR_SEND, ROCE_MTU_4096);
    check_largest(ROCE_WR_RDMA_WRITE, ROCE_MTU_256);
    check_largest(ROCE_WR_RDMA_READ, ROCE_MTU_256);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_largest_send_write_and_read_arrive_whole_despite_a_loss),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
