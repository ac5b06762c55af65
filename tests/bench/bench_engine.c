/* The engine's speed beside its baselines, as one JSON object of CPU nanoseconds for each
 * operation. usage: bench_engine SECONDS, which is the time that each figure gets. */
#include "pair.h"

#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MTU = 4096,
    SMALL = 64,
    MANY_QPS = 10000,
    BATCH = 256,
    NS_PER_SECOND = 1000000000
};

static struct endpoint pair[2];
static struct roce_qp *qps[2];

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static double measure(void (*operation)(void), double seconds)
{
    double start = cpu_seconds();
    double count = 0;

    do {
        for (int i = 0; i < BATCH; i++)
            operation();
        count += BATCH;
    } while (cpu_seconds() - start < seconds);
    return (cpu_seconds() - start) / count * NS_PER_SECOND;
}

/* The least that any RoCE engine must do: into a packet and out of it, and a CRC on either side. */
static void copy_and_sum_twice(void)
{
    static uint8_t packet[MTU];
    static void *(*volatile copy)(void *, const void *, size_t) = memcpy;

    for (size_t offset = 0; offset < PAIR_REGION_BYTES; offset += MTU) {
        copy(packet, pair[0].memory + offset, MTU);

        uint32_t made = libdeflate_crc32(0, packet, MTU);

        require(libdeflate_crc32(0, packet, MTU) == made, "the baseline");
        copy(pair[1].memory + offset, packet, MTU);
    }
}

static void write_region(void)
{
    const struct roce_rdma_wr write = {
        {.sg_list = &pair[0].region, .num_sge = 1}, 0, pair[1].region.lkey};

    require(!roce_post_send(qps[0], &write.wr, NULL), "posting");
    pair_run(pair);
    endpoint_complete(&pair[0]);
}

static void send_small(void)
{
    const struct roce_sge data = {0, SMALL, pair[0].region.lkey};
    const struct roce_send_wr send = {.sg_list = &data, .num_sge = 1, .opcode = ROCE_WR_SEND};
    const struct roce_recv_wr receive = {.sg_list = &pair[1].region, .num_sge = 1};

    require(!roce_post_recv(qps[1], &receive, NULL) && !roce_post_send(qps[0], &send, NULL),
            "posting");
    pair_run(pair);
    endpoint_complete(&pair[0]);
    endpoint_complete(&pair[1]);
}

static struct roce_qp *many[MANY_QPS][2];

/* Each QP takes its turn, so that their state is as cold as it would be in use. */
static void send_small_on_next_qp(void)
{
    static size_t next;

    memcpy(qps, many[next++ % MANY_QPS], sizeof(qps));
    send_small();
}

int main(int argc, char **argv)
{
    double seconds = argc == 2 ? strtod(argv[1], NULL) : 0;

    require(seconds > 0, "reading SECONDS");
    pair_open(pair);
    pair_connect(pair, qps);
    printf("{\"write_ns\": %.1f", measure(write_region, seconds));
    require(!memcmp(pair[0].memory, pair[1].memory, PAIR_REGION_BYTES), "the WRITE");
    printf(", \"write_baseline_ns\": %.1f", measure(copy_and_sum_twice, seconds));
    printf(", \"send_one_qp_ns\": %.1f", measure(send_small, seconds));
    memcpy(many[0], qps, sizeof(qps));
    for (size_t i = 1; i < MANY_QPS; i++)
        pair_connect(pair, many[i]);
    printf(", \"send_among_many_ns\": %.1f", measure(send_small, seconds));
    printf(", \"send_on_each_of_many_ns\": %.1f}\n", measure(send_small_on_next_qp, seconds));
    return 0;
}
