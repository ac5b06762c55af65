/* Mixed RC operations, both ways, while the link loses, duplicates and reorders 10% each. */
#include "engine/scenario.h"

enum {
    SEEDS = 40,
    BATCHES = 8,
    BATCH = 16,
    SLOT = 5 * MTU,
    COUNTER = 2 * BATCH * SLOT
};

/* Each request of a batch has a slot of its own, at the same offset on both sides. */
struct operation {
    struct request request;
    uint64_t id;
    uint64_t receive; /* 0 if it takes none */
    uint8_t data[SLOT];
};

struct direction {
    struct side *from;
    uint64_t first_slot;
    uint64_t counter; /* what the peer's word holds once the atomics so far have run */
    struct operation operations[BATCH];
};

static void be_patient(struct fixture *f)
{
    f->a.attr.retry_cnt = f->b.attr.retry_cnt = 7;
    f->a.attr.sq_psn = ROCE_PSN_MASK - 100;
}

static void post_operation(struct direction *direction, unsigned index, uint64_t *seed)
{
    struct operation *operation = &direction->operations[index];
    struct request *request = &operation->request;
    struct side *from = direction->from;
    struct side *to = side_other(from);
    uint64_t slot = direction->first_slot + index * SLOT;

    *request = (struct request){next_random(seed) % (ROCE_WR_ATOMIC_FETCH_AND_ADD + 1), slot,
                                next_random(seed) % SLOT, slot, .immediate = index};
    for (size_t i = 0; i < SLOT; i++)
        operation->data[i] = (uint8_t)next_random(seed);

    const struct side *source = request->opcode == ROCE_WR_RDMA_READ ? to : from;

    rf_memory_write(from->fixture->run, source->node, source->address + slot, operation->data,
                    SLOT);
    if (request->opcode >= ROCE_WR_ATOMIC_CMP_AND_SWP) {
        bool adds = request->opcode == ROCE_WR_ATOMIC_FETCH_AND_ADD;

        memcpy(operation->data, &direction->counter, sizeof(uint64_t));
        *request = (struct request){request->opcode,
                                    slot,
                                    sizeof(uint64_t),
                                    COUNTER,
                                    .compare_add = adds ? 1 : direction->counter,
                                    .swap = direction->counter + 1};
        direction->counter++;
    }
    operation->receive = 0;
    if (request->opcode >= ROCE_WR_RDMA_WRITE_WITH_IMM && request->opcode <= ROCE_WR_SEND_WITH_IMM)
        operation->receive = post_recv(to, slot, SLOT);
    operation->id = post_request(from, request);
}

/* A side's sends and receives share its CQ, and each kind is in order. */
static struct roce_wc next_of_kind(const struct roce_wc *all, size_t count, size_t *position,
                                   bool receive)
{
    while (*position < count && !!(all[*position].opcode & ROCE_WC_RECV) != receive)
        ++*position;
    assert_true(*position < count);
    assert_int_equal(all[*position].status, ROCE_WC_SUCCESS);
    return all[(*position)++];
}

struct polled {
    struct roce_wc all[2 * BATCH + 1];
    size_t count;
};

/* Returns how many completions the direction accounts for. */
static size_t check_direction(const struct direction *direction, const struct polled *sender,
                              const struct polled *receiver)
{
    const struct side *to = side_other(direction->from);
    size_t send = 0;
    size_t receive = 0;
    size_t completions = BATCH;

    for (unsigned i = 0; i < BATCH; i++) {
        const struct operation *operation = &direction->operations[i];
        const struct request *request = &operation->request;
        const struct side *target = request->opcode >= ROCE_WR_RDMA_READ ? direction->from : to;

        assert_int_equal(next_of_kind(sender->all, sender->count, &send, false).wr_id,
                         operation->id);
        assert_memory_equal(side_bytes(target, request->offset, SLOT), operation->data,
                            request->length);
        if (operation->receive) {
            struct roce_wc wc = next_of_kind(receiver->all, receiver->count, &receive, true);

            assert_int_equal(wc.wr_id, operation->receive);
            assert_int_equal(wc.byte_len, request->length);
            assert_int_equal(wc.imm_data, request->opcode == ROCE_WR_SEND ? 0 : i);
            completions++;
        }
    }
    assert_int_equal(word_at(to, COUNTER), direction->counter);
    return completions;
}

static void run_seed(uint64_t seed)
{
    static struct direction forth;
    static struct direction back;
    struct fixture *f =
        OPEN(.region_length = COUNTER + sizeof(uint64_t), .adjust = be_patient,
             .limits = {.work = UINT32_MAX, .bytes_moved = UINT32_MAX}, .unrecorded = true);
    struct polled a;
    struct polled b;

    forth = (struct direction){&f->a, 0, .counter = word_at(&f->b, COUNTER)};
    back = (struct direction){&f->b, BATCH * SLOT, .counter = word_at(&f->a, COUNTER)};
    rf_link_set_rates(
        f->run, &(struct rf_link_rates){
                    seed, {[RF_FATE_DROP] = 10, [RF_FATE_DUPLICATE] = 10, [RF_FATE_DELAY] = 10}});
    rf_sim_schedule(f->run, &(struct rf_schedule){.random = seed % 2, .seed = seed});
    for (int batch = 0; batch < BATCHES; batch++) {
        for (unsigned i = 0; i < BATCH; i++) {
            post_operation(&forth, i, &seed);
            post_operation(&back, i, &seed);
        }
        fixture_advance(f, RF_SECOND);
        a.count = roce_cq_poll(f->a.cq, COUNT_OF(a.all), a.all);
        b.count = roce_cq_poll(f->b.cq, COUNT_OF(b.all), b.all);
        assert_int_equal(check_direction(&forth, &a, &b) + check_direction(&back, &b, &a),
                         a.count + b.count);
    }
    assert_true(side_counter(&f->a, ROCE_COUNTER_RETRIES) > BATCHES);
    fixture_close(f);
}

TEST(each_operation_completes_once_in_order_and_with_the_right_data)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        run_seed(seed * 0x9e3779b97f4a7c15U);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_operation_completes_once_in_order_and_with_the_right_data),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
