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
    TURNS = 25,
    NS_PER_SECOND = 1000000000
};

/* Two pairs of engines: with one connection, and with many. */
static struct endpoint pair[2];
static struct roce_qp *qps[2];
static struct endpoint crowded_pair[2];
static struct roce_qp *many[MANY_QPS][2];

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

struct figure {
    const char *name;
    void (*operation)(void);
    double seconds;
    double count;
};

/* The figures take turns, so that whatever else the machine does hits them alike. */
static void measure(struct figure *figures, size_t count, double seconds)
{
    for (double end = cpu_seconds() + seconds * (double)count; cpu_seconds() < end;) {
        for (struct figure *figure = figures; figure < figures + count; figure++) {
            double start = cpu_seconds();

            do {
                for (int i = 0; i < BATCH; i++)
                    figure->operation();
                figure->count += BATCH;
            } while (cpu_seconds() - start < seconds / TURNS);
            figure->seconds += cpu_seconds() - start;
        }
    }
}

/* The least that any RoCE engine must do: into a packet and out of it, and a CRC on either side. */
static void copy_and_sum_twice(void)
{
    static uint8_t room[2 * MTU];
    /* A copy can be several times slower between addresses that are close modulo the page size. */
    uint8_t *packet = room + ((uintptr_t)pair[0].memory + MTU / 2 - (uintptr_t)room) % MTU;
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

static void send_small(struct endpoint ends[2], struct roce_qp *const connection[2])
{
    const struct roce_sge data = {0, SMALL, ends[0].region.lkey};
    const struct roce_send_wr send = {.sg_list = &data, .num_sge = 1, .opcode = ROCE_WR_SEND};
    const struct roce_recv_wr receive = {.sg_list = &ends[1].region, .num_sge = 1};

    require(!roce_post_recv(connection[1], &receive, NULL) &&
                !roce_post_send(connection[0], &send, NULL),
            "posting");
    pair_run(ends);
    endpoint_complete(&ends[0]);
    endpoint_complete(&ends[1]);
}

static void send_on_only_qp(void)
{
    send_small(pair, qps);
}

static void send_on_one_of_many(void)
{
    send_small(crowded_pair, many[MANY_QPS / 2]);
}

/* Each QP takes its turn, so that their state is as cold as it would be in use. */
static void send_on_next_of_many(void)
{
    static size_t next;

    send_small(crowded_pair, many[next++ % MANY_QPS]);
}

int main(int argc, char **argv)
{
    double seconds = argc == 2 ? strtod(argv[1], NULL) : 0;
    struct figure figures[] = {
        {"write_ns", .operation = write_region},
        {"write_baseline_ns", .operation = copy_and_sum_twice},
        {"send_one_qp_ns", .operation = send_on_only_qp},
        {"send_among_many_ns", .operation = send_on_one_of_many},
        {"send_on_each_of_many_ns", .operation = send_on_next_of_many},
    };
    size_t count = sizeof(figures) / sizeof(*figures);

    require(seconds > 0, "reading SECONDS");
    pair_open(pair);
    pair_connect(pair, qps);
    pair_open(crowded_pair);
    for (size_t i = 0; i < MANY_QPS; i++)
        pair_connect(crowded_pair, many[i]);
    write_region();
    require(!memcmp(pair[0].memory, pair[1].memory, PAIR_REGION_BYTES), "the WRITE");
    measure(figures, count, seconds);
    for (size_t i = 0; i < count; i++)
        printf("%s\"%s\": %.1f", i ? ", " : "{", figures[i].name,
               figures[i].seconds / figures[i].count * NS_PER_SECOND);
    puts("}");
    return 0;
}
